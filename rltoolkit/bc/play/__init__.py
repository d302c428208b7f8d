"""Players in environments: the one play loop, and what is built on it."""
