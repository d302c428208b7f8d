"""``rltoolkit/Flight-v0``: fly one plane, on the stand-in or on a bot server."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.bot.config import Bot, BotConfig, check_nicks, controlled_keys
from rltoolkit.games.altitude.live import actor_of
from rltoolkit.games.altitude.reader import episode_from_updates
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM, TICKS_PER_SECOND
from rltoolkit.games.altitude.seats import Cockpit, Crew, Player, check_player, keys_of
from rltoolkit.games.altitude.sim.match import PLANES, Match, Pilot, check_match, draw_map
from rltoolkit.games.altitude.sim.remote import RemoteMatch

_AGENT, _AGENT_NICK = 0, "agent"
_LONGEST_WAIT_FOR_A_PLANE = 60 * TICKS_PER_SECOND


class FlightEnv(Cockpit):
    """A ball game in which the agent is the pilot ``"agent"``, among scripts or policies.

    An observation is Altitude's full feature vector, and an action is a class for each of
    ``turn``, ``throttle``, ``primary``, ``secondary`` and ``powerup``. The reward is +1 for a
    kill, -1 for dying, and +1 or -1 for a goal by either team. A step is one tick, except that
    one which loses the plane lasts until the next spawns, and has ``info["respawned"]``.

    Args:
        team_size: pilots a team, from 1 to 4.
        plane: the agent's, and that of ``opponents`` and ``teammates``. On the stand-in the seed
            picks the other pilots' planes, the map and the side.
        ticks: the length of an episode, at 30 a second.
        server: a bot server's program, or a list of it and its arguments, to play on instead.
            It has no reset or seed, so each episode carries on from where the last one stopped.
        config: that server's settings, in place of ``team_size`` and ``plane``. The agent is
            its first bot. ``opponents`` and ``teammates`` fly its other ``CONTROLLED`` bots.
        home: that server's ``ALTI_HOME``, as for `BotServer`.
        opponents, teammates: who flies the other seats: a `Policy`, a function from an observation
            to an action, ``"scripted"`` or ``"random"``; or a list with one for each seat. Each
            seat has its own memory, so one policy may fill several, and the agent's too. A seat
            with None has the script, or on a server an expert bot. A function is called as it is,
            so one that keeps state needs a copy for each seat.
    """

    metadata = {"render_modes": []}  # noqa: RUF012 (Gymnasium's own declaration)

    def __init__(
        self,
        team_size: int = 2,
        plane: str = "loopy",
        ticks: int = 1800,
        server: StrPath | Sequence[StrPath] | None = None,
        config: BotConfig | None = None,
        render_mode: None = None,
        *,
        home: StrPath | None = None,
        opponents: Player | Sequence[Player | None] | None = None,
        teammates: Player | Sequence[Player | None] | None = None,
    ) -> None:
        super().__init__(_AGENT)
        check_match(team_size, ticks)
        if server is None and (config is not None or home is not None):
            raise ValueError("config and home are for a bot server; give its program as server=.")
        if config is not None and [bot.type for bot in config.bots[:1]] != ["CONTROLLED"]:
            raise ValueError("The agent is the first of config's bots, which must be CONTROLLED.")
        self._agent = Pilot(_AGENT_NICK, RED_TEAM, plane.lower())
        self._team_size, self._ticks = team_size, ticks
        self._server, self._config, self._home = server, config, home
        self._match: Match | RemoteMatch | None = None
        self._recorded: list[bytes] | None = None
        own, other = _other_seats(team_size, config)
        players = _seated("teammates", teammates, own) | _seated("opponents", opponents, other)
        self._crew = Crew(players)
        if config is not None and opponents is not None and not other:
            raise ValueError("To fly opponents, config needs a CONTROLLED bot on another team.")
        if config is not None and players:
            check_nicks(config)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """``options={"record": True}`` keeps the play for `episode`."""
        super().reset(seed=seed)
        record = bool(options and options.get("record"))
        if self._server is None:
            self._match = self._new_match()
            self._recorded = [self._match.update()] if record else None
        else:
            self._match = self._remote_match(self._server)
            self._recorded = [self._match.opening_update()] if record else None
        self._crew.begin(self._match, self._crew_seed())
        self._end, self._return = self._match.tick + self._ticks, 0.0
        return self._observation(), {}

    def _crew_seed(self) -> int:
        # From a stream of its own, so that a seed gives the same maps whoever flies.
        return int(self.np_random.spawn(1)[0].integers(2**63))

    def _nick(self, seat: int, otherwise: str) -> str:
        role = "opponent" if seat % 2 else "teammate"
        return f"{role if seat in self._crew.seats else otherwise} {seat}"

    def _new_match(self) -> Match:
        rng = self.np_random
        teams = [RED_TEAM, BLUE_TEAM] if rng.integers(2) else [BLUE_TEAM, RED_TEAM]
        pilots = [dataclasses.replace(self._agent, team=teams[0])]
        for seat in range(1, 2 * self._team_size):
            drawn = str(rng.choice(list(PLANES)))
            plane = self._agent.plane if seat in self._crew.seats else drawn
            pilots.append(Pilot(self._nick(seat, "scripted"), teams[seat % 2], plane))
        return Match(pilots, draw_map(rng))

    def _remote_match(self, server: StrPath | Sequence[StrPath]) -> RemoteMatch:
        match = self._match
        if not (isinstance(match, RemoteMatch) and match.server.running):
            bots = [Bot(_AGENT_NICK, RED_TEAM, plane=self._agent.plane)]
            for seat in range(1, 2 * self._team_size):
                nick, team = self._nick(seat, "expert"), BLUE_TEAM if seat % 2 else RED_TEAM
                ours = Bot(nick, team, plane=self._agent.plane)
                bots.append(ours if seat in self._crew.seats else Bot(nick, team, "EXPERT"))
            config = self._config or BotConfig(bots)
            match = RemoteMatch(BotServer(server, config, home=self._home), config)
        for _ in range(_LONGEST_WAIT_FOR_A_PLANE):
            if match.flying(_AGENT):
                return match
            match.step({_AGENT: 0})
        match.server.close()
        raise TimeoutError("The bot server gave the agent no plane in a minute. Check its team.")

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        match, keys = self._started(), keys_of(action)
        reward = self._tick(match, keys)
        lost_the_plane = not match.flying(_AGENT)
        while not match.flying(_AGENT) and match.tick < self._end:
            reward += self._tick(match, 0)
        self._return += reward
        info = {"respawned": True} if lost_the_plane and match.flying(_AGENT) else {}
        return self._observation(), reward, False, match.tick >= self._end, info

    def _tick(self, match: Match | RemoteMatch, keys: int) -> float:
        match.step({_AGENT: keys, **self._crew.keys()})
        if self._recorded is not None:
            self._recorded.append(match.update())
        return match.reward(_AGENT)

    def _started(self) -> Match | RemoteMatch:
        if self._match is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._match

    def episode(self) -> Episode:
        """The play since a `reset` with ``options={"record": True}``."""
        if self._recorded is None:
            raise ValueError('Nothing was recorded. Use reset(options={"record": True}).')
        name = "synthetic flight" if self._server is None else "bot server flight"
        episode = episode_from_updates(self._recorded, name, {"return": self._return})
        episode.meta["agent"] = actor_of(episode, self._started().wire_id(_AGENT))
        return episode

    def close(self) -> None:
        if isinstance(self._match, RemoteMatch):
            self._match.server.close()
        self._match = None


def _other_seats(team_size: int, config: BotConfig | None) -> tuple[list[int], list[int]]:
    """The seats that players can be given: on the agent's team, and against it."""
    if config is None:
        return list(range(2, 2 * team_size, 2)), list(range(1, 2 * team_size, 2))
    seats = controlled_keys(config)[1:]
    own = [seat for seat in seats if config.bots[seat].team == config.bots[_AGENT].team]
    return own, [seat for seat in seats if seat not in own]


def _seated(name: str, given: Any, seats: list[int]) -> dict[int, Player]:
    several = isinstance(given, list | tuple)
    players = given if several else [given] * len(seats)
    if len(players) != len(seats):
        raise ValueError(
            f"{name} lists {len(players)} for {len(seats)} seats. List one for each, or change "
            "team_size or the CONTROLLED bots of config."
        )
    return {
        seat: check_player(player, name)
        for seat, player in zip(seats, players, strict=True)
        if player is not None
    }
