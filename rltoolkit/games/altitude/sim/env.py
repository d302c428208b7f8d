"""``rltoolkit/Flight-v0``: one seat of a `FlightMatch`, with players in the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.bc.play.loop import Loop
from rltoolkit.bc.play.seat import Player, checked_player
from rltoolkit.episode import Episode
from rltoolkit.games.altitude.bot.config import Bot, BotConfig, controlled_keys
from rltoolkit.games.altitude.cockpits import keys_of
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM
from rltoolkit.games.altitude.sim.match import PLANES, Match, Pilot, check_match, draw_map
from rltoolkit.games.altitude.sim.parallel import FlightMatch
from rltoolkit.spec import Spec


class FlightEnv(gymnasium.Env[np.ndarray, np.ndarray]):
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
        check_match(team_size, ticks)
        self._plane, self._remote = (
            Pilot("agent", RED_TEAM, plane.lower()).plane,
            server is not None,
        )
        if config is not None and [bot.type for bot in config.bots[:1]] != ["CONTROLLED"]:
            raise ValueError("The agent is the first of config's bots, which must be CONTROLLED.")
        own, other = _other_seats(team_size, config)
        seated = _seated("teammates", teammates, own) | _seated("opponents", opponents, other)
        if config is not None and opponents is not None and not other:
            raise ValueError("To fly opponents, config needs a CONTROLLED bot on another team.")
        if config is not None and server is None:
            raise ValueError("config is for a bot server; give its program as server=.")
        config = config or BotConfig([self._bot(seat, seated) for seat in range(2 * team_size)])
        self._bots, self._agent = config.bots, config.bots[0].nick
        self._game = FlightMatch(ticks=ticks, server=server, config=config, home=home)
        players = {self._bots[seat].nick: player for seat, player in seated.items()}
        self._game.keep_only([self._agent, *players])
        self._loop = Loop(self._game, {self._agent: lambda _: self._action, **players})
        self.observation_space = self._game.observation_space(self._agent)
        self.action_space = self._game.action_space(self._agent)

    def _bot(self, seat: int, seated: dict[int, Player]) -> Bot:
        team = BLUE_TEAM if seat % 2 else RED_TEAM
        if seat and seat not in seated:
            return Bot(f"{'expert' if self._remote else 'scripted'} {seat}", team, "EXPERT")
        nick = f"{'opponent' if seat % 2 else 'teammate'} {seat}" if seat else "agent"
        return Bot(nick, team, plane=self._plane)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """``options={"record": True}`` keeps the play for `episode`."""
        super().reset(seed=seed)
        given = {
            "record": (options or {}).get("record"),
            "match": self._remote or self._new_match(),
        }
        # From a stream of its own, so that a seed gives the same maps whoever flies.
        self._loop.reset(int(self.np_random.spawn(1)[0].integers(2**63)), given)
        self._return = 0.0
        return self._loop.seats[self._agent].observation, {}

    def _new_match(self) -> Match:
        rng = self.np_random
        teams = [RED_TEAM, BLUE_TEAM] if rng.integers(2) else [BLUE_TEAM, RED_TEAM]
        pilots = [Pilot(self._agent, teams[0], self._plane)]
        for seat, bot in enumerate(self._bots[1:], 1):
            drawn = str(rng.choice(list(PLANES)))
            pilots.append(
                Pilot(bot.nick, teams[seat % 2], drawn if bot.type == "EXPERT" else self._plane)
            )
        return Match(pilots, draw_map(rng))

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._game.started()
        keys_of(action)  # A bad one is refused before any seat has decided.
        self._action, loop, seat, reward = action, self._loop, self._loop.seats[self._agent], 0.0
        while True:
            loop.decide()
            loop.advance()
            reward += seat.reward
            if seat.due or loop.over:
                break
        self._return += reward
        info = {"respawned": True} if seat.info.get("respawned") else {}
        return seat.observation, reward, False, loop.over, info

    @property
    def feature_spec(self) -> Spec:
        return self._game.feature_spec(self._agent)

    def adapt(self, spec: Spec) -> None:
        self._game.adapt(spec, self._agent)

    def scripted_action(self) -> np.ndarray:
        """What the scripted pilot would do in this seat."""
        return self._game.scripted_action(self._agent)

    def present(self) -> tuple[Episode, Any]:
        return self._game.present(self._agent)

    def episode(self) -> Episode:
        """The play since a `reset` with ``options={"record": True}``."""
        episode = self._game.episode()
        episode.meta |= {"return": self._return, "agent": episode.meta.pop("actors")[self._agent]}
        return episode

    def close(self) -> None:
        self._game.close()


def _other_seats(team_size: int, config: BotConfig | None) -> tuple[list[int], list[int]]:
    """The seats that players can be given: on the agent's team, and against it."""
    if config is None:
        return list(range(2, 2 * team_size, 2)), list(range(1, 2 * team_size, 2))
    seats = controlled_keys(config)[1:]
    own = [seat for seat in seats if config.bots[seat].team == config.bots[0].team]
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
        seat: checked_player(player, name)
        for seat, player in zip(seats, players, strict=True)
        if player is not None
    }
