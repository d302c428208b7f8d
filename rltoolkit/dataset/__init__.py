"""Featurized arrays: building, splitting and curating them, and estimating the delay."""
