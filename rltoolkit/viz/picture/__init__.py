"""Pictures of a replay that need no browser."""
