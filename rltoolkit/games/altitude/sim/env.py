"""``rltoolkit/Flight-v0``: fly one plane, on the stand-in or on a bot server."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.bot.config import Bot, BotConfig
from rltoolkit.games.altitude.features import FEATURES
from rltoolkit.games.altitude.live import actor_of, present_of
from rltoolkit.games.altitude.reader import episode_from_updates
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM, TICKS_PER_SECOND
from rltoolkit.games.altitude.sim.match import MOST_A_TEAM, PLANES, Match, Pilot
from rltoolkit.games.altitude.sim.remote import RemoteMatch
from rltoolkit.spec import Spec

_AGENT, _AGENT_NICK = 0, "agent"
# Each head's classes count up from its first bit of `Controls`: 1 is left and 2 is right, say.
_FIRST_BITS = (0, 2, 4, 5, 6)
_KEYS = {
    action: sum(choice << bit for choice, bit in zip(action, _FIRST_BITS, strict=True))
    for action in itertools.product(*(range(head.size) for head in FEATURES.heads))
}
_ACTIONS = {keys: action for action, keys in _KEYS.items()}
_LONGEST_WAIT_FOR_A_PLANE = 60 * TICKS_PER_SECOND


class FlightEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A ball game in which the agent is the pilot ``"agent"`` and the others are scripted.

    An observation is Altitude's full feature vector, and an action is a class for each of
    ``turn``, ``throttle``, ``primary``, ``secondary`` and ``powerup``. The reward is +1 for a
    kill, -1 for dying, and +1 or -1 for a goal by either team. A step is one tick, except that
    one which loses the plane lasts until the next spawns, and has ``info["respawned"]``.

    Args:
        team_size: pilots a team, from 1 to 4.
        plane: the agent's. On the stand-in the seed picks the others', the map and the side.
        ticks: the length of an episode, at 30 a second.
        server: a bot server's program, or a list of it and its arguments, to play on instead.
            It has no reset or seed, so each episode carries on from where the last one stopped.
        config: that server's settings, in place of ``team_size`` and ``plane``. The agent is
            its first bot.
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
    ) -> None:
        if team_size not in range(1, MOST_A_TEAM + 1) or ticks < 1:
            raise ValueError(f"team_size must be from 1 to {MOST_A_TEAM}, and ticks 1 or more.")
        if config is not None and server is None:
            raise ValueError("config is for a bot server; give its program as server=.")
        if config is not None and [bot.type for bot in config.bots[:1]] != ["CONTROLLED"]:
            raise ValueError("The agent is the first of config's bots, which must be CONTROLLED.")
        self._agent = Pilot(_AGENT_NICK, RED_TEAM, plane.lower())
        self._team_size, self._ticks = team_size, ticks
        self._server, self._config = server, config
        self._match: Match | RemoteMatch | None = None
        self._recorded: list[bytes] | None = None
        self.feature_spec = Spec(
            "altitude",
            FEATURES.version,
            FEATURES.groups,
            FEATURES.heads,
            fps=TICKS_PER_SECOND,
            view={"on_screen": True},
        )
        # Nothing is clipped, but no feature comes near this, even on a far larger map.
        shape = (self.feature_spec.full_width,)
        self.observation_space = gymnasium.spaces.Box(-1000, 1000, shape, np.float32)
        self.action_space = gymnasium.spaces.MultiDiscrete([head.size for head in FEATURES.heads])

    def adapt(self, spec: Spec) -> None:
        """Show the world as it was shown to the policy with this ``spec``."""
        view = {"on_screen": bool(spec.view.get("on_screen", True))}
        self.feature_spec = dataclasses.replace(self.feature_spec, view=view)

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
        self._end, self._return = self._match.tick + self._ticks, 0.0
        return self._observation(), {}

    def _new_match(self) -> Match:
        rng = self.np_random
        teams = [RED_TEAM, BLUE_TEAM] if rng.integers(2) else [BLUE_TEAM, RED_TEAM]
        pilots = [dataclasses.replace(self._agent, team=teams[0])]
        for seat in range(1, 2 * self._team_size):
            pilots.append(Pilot(f"scripted {seat}", teams[seat % 2], str(rng.choice(list(PLANES)))))
        # The sample's maps have the smallest seeds, and are never drawn here.
        return Match(pilots, int(rng.integers(1_000_000, 2**31)))

    def _remote_match(self, server: StrPath | Sequence[StrPath]) -> RemoteMatch:
        match = self._match
        if not (isinstance(match, RemoteMatch) and match.server.running):
            bots = [Bot(_AGENT_NICK, RED_TEAM, plane=self._agent.plane)]
            for seat in range(1, 2 * self._team_size):
                bots.append(Bot(f"expert {seat}", BLUE_TEAM if seat % 2 else RED_TEAM, "EXPERT"))
            config = self._config or BotConfig(bots)
            match = RemoteMatch(BotServer(server, config), config.bots[0].nick)
        for _ in range(_LONGEST_WAIT_FOR_A_PLANE):
            if match.flying(_AGENT):
                return match
            match.step({_AGENT: 0})
        match.server.close()
        raise TimeoutError("The bot server gave the agent no plane in a minute. Check its team.")

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        match, choices = self._started(), np.asarray(action)
        keys = _KEYS.get(tuple(choices.tolist())) if choices.ndim == 1 else None
        if keys is None:
            raise ValueError(f"The action {action!r} is not in {self.action_space}.")
        reward = self._tick(match, keys)
        lost_the_plane = not match.flying(_AGENT)
        while not match.flying(_AGENT) and match.tick < self._end:
            reward += self._tick(match, 0)
        self._return += reward
        info = {"respawned": True} if lost_the_plane and match.flying(_AGENT) else {}
        return self._observation(), reward, False, match.tick >= self._end, info

    def _tick(self, match: Match | RemoteMatch, keys: int) -> float:
        match.step({_AGENT: keys})
        if self._recorded is not None:
            self._recorded.append(match.update())
        return match.reward(_AGENT)

    def _started(self) -> Match | RemoteMatch:
        if self._match is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._match

    def _observation(self) -> np.ndarray:
        return self._started().observation(_AGENT, self.feature_spec.view["on_screen"])

    def scripted_action(self) -> np.ndarray:
        """What the scripted pilot would do in the agent's place."""
        return np.array(_ACTIONS[self._started().scripted_keys[_AGENT]], np.int64)

    def present(self) -> tuple[Episode, Any]:
        """This tick as an episode, and the agent's actor in it."""
        match = self._started()
        return present_of(match.opening_update(), match.wire_id(_AGENT))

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
