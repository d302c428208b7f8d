"""`BotController`: from a bot server's updates to its bots' controls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rltoolkit.games.altitude.bot.config import BotConfig, check_nicks, controlled_keys
from rltoolkit.games.altitude.seats import Crew, Player, check_player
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
        check_nicks(config)
        keys = {config.bots[key].nick: key for key in controlled_keys(config)}
        by_nick = players if isinstance(players, Mapping) else dict.fromkeys(keys, players)
        if not by_nick or not set(by_nick) <= set(keys):
            raise ValueError(
                f"Only CONTROLLED bots can be flown. In config those are {list(keys)}, and "
                f"players were given for {list(by_nick)}."
            )
        self._bots = LiveBots(config)
        self._crew = Crew(
            {keys[nick]: check_player(each, f"{nick}'s player") for nick, each in by_nick.items()}
        )
        self._crew.begin(self._bots, seed)

    def act(self, update: Any) -> dict[int, int]:
        """The controls for `BotServer.step`. Give it every `Update`, from ``first_update`` on."""
        self._bots.live.follow(update)
        if not self._bots.live.has_map:
            raise ValueError("No update has loaded a map. Begin with the server's first_update.")
        return self._crew.keys()
