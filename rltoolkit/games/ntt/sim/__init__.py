"""A small synthetic top-down shooter in NTT's units. It is a stand-in, not the game."""
