"""`FlightMatch`: a match with an agent in each seat, on the stand-in or on a bot server."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.bot.config import Bot, BotConfig
from rltoolkit.games.altitude.cockpits import Cockpits
from rltoolkit.games.altitude.live import actor_of
from rltoolkit.games.altitude.reader import episode_from_updates
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM, TICKS_PER_SECOND
from rltoolkit.games.altitude.sim.match import Match, check_match, draw_map
from rltoolkit.games.altitude.sim.remote import RemoteMatch
from rltoolkit.games.altitude.sim.server import pilots_of

_LONGEST_WAIT_FOR_A_PLANE = 60 * TICKS_PER_SECOND
_SIDES = {"red": RED_TEAM, "blue": BLUE_TEAM}


class FlightMatch(Cockpits):
    """A PettingZoo ``ParallelEnv`` of the ball game, with the agents ``red_0``, ``blue_0``...

    Observations, actions and rewards are those of ``rltoolkit/Flight-v0``. A step is one tick. An
    agent with no plane stays in ``agents``, with ``info["waiting"]``, and its action is ignored.
    Its next life begins with ``info["respawned"]``. The last ``info`` has its team's ``"score"``.

    Args:
        team_size: pilots a team, from 1 to 4.
        plane: everyone's. On the stand-in, the seed picks the map.
        ticks: the length of an episode, at 30 a second.
        server: a bot server's program, or a list of it and its arguments, to play on instead.
            It has no reset or seed, so each episode carries on from where the last one stopped.
        config: the bots, in place of ``team_size`` and ``plane``. The agents are the nicks of its
            ``CONTROLLED`` ones.
        home: that server's ``ALTI_HOME``, as for `BotServer`.

    Attributes:
        recorded: the updates since a ``reset`` with ``options={"record": True}``.
    """

    def __init__(
        self,
        team_size: int = 1,
        plane: str = "loopy",
        ticks: int = 1800,
        *,
        server: StrPath | Sequence[StrPath] | None = None,
        config: BotConfig | None = None,
        home: StrPath | None = None,
    ) -> None:
        check_match(team_size, ticks)
        if server is None and home is not None:
            raise ValueError("home is for a bot server; give its program as server=.")
        self._config = config or BotConfig(
            [
                Bot(f"{side}_{number}", team, plane=plane)
                for number in range(team_size)
                for side, team in _SIDES.items()
            ]
        )
        super().__init__(self._config)
        if not self.agents:
            raise ValueError("config has no CONTROLLED bot, so there is no agent.")
        self._ticks, self._server, self._home = ticks, server, home
        # One server is enough: `rollout` must not start another for each episode.
        self.metadata = {**self.metadata, "nondeterministic": server is not None}
        self._random = np.random.default_rng()
        self.recorded: list[bytes] | None = None

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """``options`` may have ``record``, and on the stand-in ``nicks``, by agent."""
        options = options or {}
        self._random = self._random if seed is None else np.random.default_rng(seed)
        if self._server is not None:
            self.match = self._remote_match(self._server)
        else:
            self.match = options.get("match") or self._new_match(options.get("nicks", {}))
        first = self.match.update if self._server is None else self.match.opening_update
        self.recorded = [first()] if options.get("record") else None
        self._end, self._score = self.match.tick + self._ticks, dict(self.match.score)
        self.agents, self._waiting = list(self.seats), set()
        return self.look()

    def _new_match(self, nicks: dict[str, str]) -> Match:
        pilots = [
            replace(pilot, nick=str(nicks.get(pilot.nick, pilot.nick)))
            for pilot in pilots_of(self._config)
        ]
        return Match(pilots, draw_map(self._random))

    def _remote_match(self, server: StrPath | Sequence[StrPath]) -> RemoteMatch:
        match, first = self.match, self.seats[self.possible_agents[0]]
        if not (match and match.server.running):
            match = RemoteMatch(BotServer(server, self._config, home=self._home), self._config)
        for _ in range(_LONGEST_WAIT_FOR_A_PLANE):
            if match.flying(first):
                return match
            match.step(self.keys({}))
        match.server.close()
        raise TimeoutError("The bot server gave the agent no plane in a minute. Check its team.")

    def step(self, actions: dict[str, Any]) -> Any:
        match = self.started()
        match.step(self.keys(actions))
        if self.recorded is not None:
            self.recorded.append(match.update())
        (observations, infos), over = self.look(), match.tick >= self._end
        rewards = {agent: match.reward(seat) for agent, seat in self.seats.items()}
        if over:
            self.agents = []
            for agent, seat in self.seats.items():
                team = match.team(seat)
                infos[agent]["score"] = match.score[team] - self._score.get(team, 0)
        ended = (dict.fromkeys(self.seats, each) for each in (False, over))
        return observations, rewards, *ended, infos

    def episode(self) -> Episode:
        """The recorded play. Its ``meta["actors"]`` has each agent's ``actor``."""
        if self.recorded is None:
            raise ValueError('Nothing was recorded. Use reset(options={"record": True}).')
        name = "synthetic flight" if self._server is None else "bot server flight"
        episode = episode_from_updates(self.recorded, name)
        ids = {agent: self.started().wire_id(seat) for agent, seat in self.seats.items()}
        episode.meta["actors"] = {agent: actor_of(episode, id_) for agent, id_ in ids.items()}
        return episode

    def close(self) -> None:
        if isinstance(self.match, RemoteMatch):
            self.match.server.close()
        self.match = None

    def __enter__(self) -> FlightMatch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
