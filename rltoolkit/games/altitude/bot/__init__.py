"""The bot server's client and its configuration."""
