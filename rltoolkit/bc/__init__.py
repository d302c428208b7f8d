"""Behaviour cloning: the network, training, evaluation, the audit and export."""
