"""A folder for each of our games, with its ``reader``, ``features``, ``scene`` and ``sim``.

Each ``sim`` is a synthetic stand-in for its game, with a scripted player and the sample.
"""

import gymnasium
import lazy_loader

# Gymnasium tells whoever makes the first that it is out of date. Its usual wrappers are left off,
# since a wrapped environment has to be stepped alone.
for _arena in ("rltoolkit/Arena-v0", "rltoolkit/Arena-v1"):
    gymnasium.register(
        _arena,
        entry_point="rltoolkit.games.ntt.sim.env:ArenaEnv",
        order_enforce=False,
        disable_env_checker=True,
    )
gymnasium.register(
    "rltoolkit/NTT-v0",
    entry_point="rltoolkit.games.ntt.bridge.env:BridgeEnv",
    nondeterministic=True,
)
gymnasium.register("rltoolkit/Flight-v0", entry_point="rltoolkit.games.altitude.sim.env:FlightEnv")

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["altitude", "battle", "ntt", "xenon"])
