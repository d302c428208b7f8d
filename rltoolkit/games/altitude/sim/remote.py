"""A match on a bot server, seen through the members of `Match` that the environment uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.bot.config import BotConfig
from rltoolkit.games.altitude.live import LiveMatch
from rltoolkit.games.altitude.sim.pilot import SIGHT, decide


class LiveBots:
    """A live match, seen by bots' keys."""

    def __init__(self, config: BotConfig) -> None:
        self.live, self._nicks = LiveMatch(), [bot.nick for bot in config.bots]

    def wire_id(self, bot: int) -> int:
        return self.live.ids.get(self._nicks[bot], bot)

    def flying(self, bot: int) -> bool:
        return self.live.flying(self.wire_id(bot))

    def observation(self, bot: int, on_screen: bool = True) -> np.ndarray:
        return self.live.observation(self.wire_id(bot), on_screen)

    def script(self, bot: int) -> int:
        keys = np.zeros(1, np.int64)
        decide(self.observation(bot).view(SIGHT), keys)
        return int(keys[0])

    def opening_update(self) -> bytes:
        return self.live.opening_update()


class RemoteMatch(LiveBots):
    """Steps a server, and follows its updates."""

    def __init__(self, server: BotServer, config: BotConfig) -> None:
        super().__init__(config)
        self.server = server
        self.score: Counter[int] = Counter()
        self.live.follow(server.first_update)

    @property
    def tick(self) -> int:
        return self.live.tick

    def step(self, keys: Mapping[int, int]) -> None:
        self.live.follow(self.server.step(keys))
        self.score.update(self._scoring_teams())

    def _scoring_teams(self) -> list[int]:
        teams = self.live.teams
        found: list[int] = []
        for goal in (event.goal for event in self.live.update.events if event.HasField("goal")):
            scorers = [teams[id_] for id_ in goal.who_scored if id_ in teams]
            found += [goal.team] if goal.team else scorers[:1]
        return found

    def team(self, bot: int) -> int | None:
        return self.live.teams.get(self.wire_id(bot))

    def reward(self, bot: int) -> float:
        player, teams, total = self.wire_id(bot), self.live.teams, 0
        for event in self.live.update.events:
            if event.HasField("kill"):
                kill = event.kill
                if kill.who_died == player:
                    total -= 1
                elif kill.HasField("who_killed") and kill.who_killed == player:
                    total += teams.get(kill.who_died) != teams.get(player)
        return float(total + sum(1 if t == self.team(bot) else -1 for t in self._scoring_teams()))

    def update(self) -> bytes:
        return self.live.update.SerializeToString()
