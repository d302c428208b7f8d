"""The compiled scanner of recorded lines."""
