"""A folder for each of our games, with its ``reader``, ``features``, ``scene`` and ``sim``.

Each ``sim`` is a synthetic stand-in for its game, with a scripted player and the sample.
"""

import importlib
import importlib.util
from typing import Any

import gymnasium

# Gymnasium tells whoever makes the first that it is out of date.
for _arena in ("rltoolkit/Arena-v0", "rltoolkit/Arena-v1"):
    gymnasium.register(_arena, entry_point="rltoolkit.games.ntt.sim.env:ArenaEnv")
gymnasium.register(
    "rltoolkit/NTT-v0",
    entry_point="rltoolkit.games.ntt.bridge.env:BridgeEnv",
    nondeterministic=True,
)
gymnasium.register("rltoolkit/Flight-v0", entry_point="rltoolkit.games.altitude.sim.env:FlightEnv")


def __getattr__(name: str) -> Any:
    """Lets ``rl.games.ntt`` work without an import of its own."""
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
