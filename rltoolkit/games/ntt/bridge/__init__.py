"""Playing the real game through the bridge mod. mods/README.md gives the protocol."""
