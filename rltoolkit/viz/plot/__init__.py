"""The plots that know no game. `rltoolkit.plot` lists them for users."""
