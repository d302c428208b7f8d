"""What each pilot of a match is shown and may do, on the stand-in or on a bot server."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

from rltoolkit.episode import Episode
from rltoolkit.games.altitude.bot.config import BotConfig, check_nicks, controlled_keys
from rltoolkit.games.altitude.features import FEATURES
from rltoolkit.games.altitude.live import present_of
from rltoolkit.games.altitude.schema import TICKS_PER_SECOND
from rltoolkit.spec import Spec

# Each head's classes count up from its first bit of `Controls`: 1 is left and 2 is right, say.
_FIRST_BITS = (0, 2, 4, 5, 6)
_SIZES = [head.size for head in FEATURES.heads]
_KEYS = {
    action: sum(choice << bit for choice, bit in zip(action, _FIRST_BITS, strict=True))
    for action in itertools.product(*map(range, _SIZES))
}
_ACTIONS = {keys: action for action, keys in _KEYS.items()}


def keys_of(action: Any) -> int:
    """The `Controls` bits of an action."""
    choices = np.asarray(action)
    keys = _KEYS.get(tuple(choices.tolist())) if choices.ndim == 1 else None
    if keys is None:
        raise ValueError(f"The action {action!r} is not in MultiDiscrete({_SIZES}).")
    return keys


class Cockpits(ParallelEnv):
    """An agent for each ``CONTROLLED`` bot, named by its nick, in a match that is stepped apart.

    Attributes:
        seats: each agent's key in commands.
        match: a `Match` or `LiveBots`, which knows each pilot by that key.
    """

    metadata: dict[str, Any] = {"name": "altitude", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(self, config: BotConfig, match: Any = None) -> None:
        check_nicks(config)
        self.seats = {config.bots[key].nick: key for key in controlled_keys(config)}
        self.possible_agents, self.agents = list(self.seats), list(self.seats)
        self.match = match
        spec = Spec(
            "altitude",
            FEATURES.version,
            FEATURES.groups,
            FEATURES.heads,
            fps=TICKS_PER_SECOND,
            view={"on_screen": True},
        )
        self._specs = dict.fromkeys(self.seats, spec)
        # Nothing is clipped, but no feature comes near this, even on a far larger map.
        seen = gymnasium.spaces.Box(-1000, 1000, (spec.full_width,), np.float32)
        self.observation_spaces = dict.fromkeys(self.seats, seen)
        self.action_spaces = {agent: gymnasium.spaces.MultiDiscrete(_SIZES) for agent in self.seats}
        self._waiting: set[str] = set()

    def keep_only(self, agents: Collection[str]) -> None:
        """Leave the other bots to themselves."""
        self.seats = {agent: seat for agent, seat in self.seats.items() if agent in agents}
        self.possible_agents, self.agents = list(self.seats), list(self.seats)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def feature_spec(self, agent: str) -> Spec:
        return self._specs[agent]

    def adapt(self, spec: Spec, agent: str) -> None:
        """Show this agent the world as it was shown to the policy with this ``spec``."""
        view = {"on_screen": bool(spec.view.get("on_screen", True))}
        self._specs[agent] = dataclasses.replace(self._specs[agent], view=view)

    def started(self) -> Any:
        if self.match is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self.match

    def look(self) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
        """The observations and infos of this tick. Ask once a tick."""
        match, observations, infos = self.started(), {}, {}
        for agent, seat in self.seats.items():
            observations[agent] = match.observation(seat, self._specs[agent].view["on_screen"])
            if not match.flying(seat):
                self._waiting.add(agent)
                infos[agent] = {"waiting": True}
            else:
                infos[agent] = {"respawned": True} if agent in self._waiting else {}
                self._waiting.discard(agent)
        return observations, infos

    def keys(self, actions: dict[str, Any]) -> dict[int, int]:
        """Each seat's `Controls`. One with no action or no plane presses nothing."""
        return {
            seat: keys_of(actions[agent]) if agent in actions and agent not in self._waiting else 0
            for agent, seat in self.seats.items()
        }

    def scripted_action(self, agent: str) -> np.ndarray:
        """What the scripted pilot would do in this seat."""
        return np.array(_ACTIONS[self.started().script(self.seats[agent])], np.int64)

    def present(self, agent: str) -> tuple[Episode, Any]:
        """This tick as an episode, and this agent's actor in it."""
        match = self.started()
        return present_of(match.opening_update(), match.wire_id(self.seats[agent]))

    def episode(self) -> Episode:
        raise NotImplementedError
