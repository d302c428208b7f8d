"""Playing the real game through the bridge mod. docs/bridge.md gives the protocol."""
