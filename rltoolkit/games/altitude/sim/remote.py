"""A match on a bot server, seen through the members of `Match` that the environment uses."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.live import LiveMatch
from rltoolkit.games.altitude.sim.pilot import SIGHT, decide


class RemoteMatch:
    """Follows a server's updates for the bot whose key is 0, and whose nick is ``nick``."""

    def __init__(self, server: BotServer, nick: str) -> None:
        self.server, self._nick, self._live = server, nick, LiveMatch()
        self._live.follow(server.first_update)

    @property
    def tick(self) -> int:
        return self._live.tick

    def wire_id(self, _bot: int) -> int:
        return self._live.ids.get(self._nick, 0)

    def step(self, keys: Mapping[int, int]) -> None:
        self._live.follow(self.server.step(keys))

    def flying(self, bot: int) -> bool:
        return self._live.flying(self.wire_id(bot))

    def observation(self, bot: int, on_screen: bool = True) -> np.ndarray:
        return self._live.observation(self.wire_id(bot), on_screen)

    @property
    def scripted_keys(self) -> np.ndarray:
        keys = np.zeros(1, np.int64)
        decide(self.observation(0).view(SIGHT), keys)
        return keys

    def reward(self, bot: int) -> float:
        player, teams, total = self.wire_id(bot), self._live.teams, 0
        for event in self._live.update.events:
            if event.HasField("kill"):
                kill = event.kill
                if kill.who_died == player:
                    total -= 1
                elif kill.HasField("who_killed") and kill.who_killed == player:
                    total += teams.get(kill.who_died) != teams.get(player)
            elif event.HasField("goal"):
                scorers = [teams[id_] for id_ in event.goal.who_scored if id_ in teams]
                if team := event.goal.team or next(iter(scorers), None):
                    total += 1 if team == teams.get(player) else -1
        return float(total)

    def update(self) -> bytes:
        return self._live.update.SerializeToString()

    def opening_update(self) -> bytes:
        return self._live.opening_update()
