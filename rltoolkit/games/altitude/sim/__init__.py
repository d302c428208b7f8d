"""A small synthetic stand-in for Altitude. Its physics are our own, not the real game's."""
