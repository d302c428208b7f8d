"""Regression runs of our own policies in the arena, monitored and stored as Xenon's are."""
