"""A folder a game, each with its reader, features and tables; the registry; `load`."""
