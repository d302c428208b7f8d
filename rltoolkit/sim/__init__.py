"""Synthetic stand-ins for the games, their scripted players, and the samples they make."""

import gymnasium

gymnasium.register("rltoolkit/Arena-v0", entry_point="rltoolkit.sim.arena.env:ArenaEnv")
gymnasium.register("rltoolkit/Flight-v0", entry_point="rltoolkit.sim.flight.env:FlightEnv")
