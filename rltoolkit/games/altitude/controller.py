"""`BotController`: from a bot server's updates to its bots' controls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rltoolkit.bc.play.loop import Loop
from rltoolkit.bc.play.seat import Player
from rltoolkit.games.altitude.bot.config import BotConfig
from rltoolkit.games.altitude.cockpits import Cockpits
from rltoolkit.games.altitude.sim.remote import LiveBots


class BotController:
    """Flies the ``CONTROLLED`` bots of a `BotServer`, each as `rollout` would fly it.

    Args:
        config: the server's.
        players: a `Policy` for them all, or a mapping from nicks to policies. Each bot has its own
            memory. A function of the observation, ``"scripted"`` or ``"random"`` will also do.
        seed: makes sampled actions repeatable.
    """

    def __init__(
        self, config: BotConfig, players: Player | Mapping[str, Player], *, seed: int | None = None
    ) -> None:
        self._cockpits = Cockpits(config, LiveBots(config))
        nicks = self._cockpits.agents
        flown = list(players) if isinstance(players, Mapping) else nicks
        if not flown or not set(flown) <= set(nicks):
            raise ValueError(
                f"Only CONTROLLED bots can be flown. In config those are {nicks}, and "
                f"players were given for {flown}."
            )
        self._cockpits.keep_only(flown)
        self._loop = Loop(self._cockpits, players)
        self._loop.begin(seed)

    def act(self, update: Any) -> dict[int, int]:
        """The controls for `BotServer.step`. Give it every `Update`, from ``first_update`` on."""
        live = self._cockpits.match.live
        live.follow(update)
        if not live.has_map:
            raise ValueError("No update has loaded a map. Begin with the server's first_update.")
        self._loop.show(*self._cockpits.look())
        self._loop.decide()
        return self._cockpits.keys(self._loop.actions)
