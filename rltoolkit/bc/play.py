"""The one play loop, for `rollout`, campaigns and PPO."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.mapping import Actions, labels_in, state_in
from rltoolkit.dataset.naming import ARRAYS
from rltoolkit.dataset.table import Table
from rltoolkit.dataset.tracks import added_features, added_groups
from rltoolkit.environment import GameEnv, ShowsPresent, TakesDelay, as_game_env
from rltoolkit.game import AddedGroup
from rltoolkit.spec import Spec


def make_env(env: gymnasium.Env | str) -> gymnasium.Env:
    try:
        return gymnasium.make(env) if isinstance(env, str) else env
    except gymnasium.error.Error as error:
        raise ValueError(f"Cannot make the environment {env!r}: {error}") from error


class Loop:
    """An environment played a frame at a time: `decide`, then `advance`, until `over`.

    Given a policy's ``spec``, it shows the environment as that policy learned it, and holds each
    decision for as many frames as make one of the policy's steps.

    Attributes:
        observation, info, terminated, truncated: as the environment last gave them.
        game: the environment as a `GameEnv`, if it is one.
        actions: turns the policy's labels into the environment's actions.
        respawned: whether a new life has begun since the last decision. A player must then forget
            the past, since no training example reaches across a death.
    """

    def __init__(self, env: gymnasium.Env, spec: Spec | None = None) -> None:
        self.env, self.game, self._spec = env, as_game_env(env), spec
        self._frames_a_step = 1
        self._chosen: Any = None
        self._action: Any = None
        self.actions: Actions | None = None
        self._added: tuple[AddedGroup, ...] = ()
        if spec is not None:
            if self.game is not None and spec.game != ARRAYS:
                self._adapt(self.game, spec)
            self.actions = Actions(spec, env.action_space)

    def _adapt(self, game: GameEnv, spec: Spec) -> None:
        if game.feature_spec.game == spec.game:
            game.adapt(spec)
            self._added = added_groups(spec)
        offered = game.feature_spec
        groups = (*offered.groups, *(added.group for added in self._added))
        check_features(spec, replace(offered, groups=groups), "this environment", live=True)
        if self._added and not isinstance(game, ShowsPresent):
            raise ValueError("The policy has added features, so the environment needs present().")
        frames = offered.fps / spec.fps if offered.fps and spec.fps else 1
        if frames != round(frames):
            raise ValueError(
                f"The policy acts {spec.fps:g} times a second, so the environment's "
                f"{offered.fps:g} fps must be a multiple of that."
            )
        self._frames_a_step = round(frames)
        self._presses = [head.press for head in offered.heads]

    def sharing_delay(self, policy: Any) -> Any:
        """The `Policy` to play here: without its delay, if the environment takes that over."""
        if not isinstance(self.game, TakesDelay):
            return policy
        self.game.take_delay(policy.delay * self._frames_a_step)
        prompt = copy.copy(policy)
        prompt.delay = 0
        prompt.reset()
        return prompt

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.resume(*self.env.reset(seed=seed, options=options))

    def resume(self, observation: Any, info: dict[str, Any], *, respawned: bool = False) -> None:
        """Go on from a state that the environment was put into by other means."""
        self.observation, self.info, self.respawned = observation, info, respawned
        self.terminated = self.truncated = False
        self._frames_left = 0

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated

    @property
    def due(self) -> bool:
        """Whether this frame needs a new decision."""
        return not self._frames_left

    @property
    def direct(self) -> bool:
        """Whether the policy takes every frame just as the environment gives it."""
        return self._frames_a_step == 1 and not self._added

    @property
    def added_width(self) -> int:
        return sum(added.group.width for added in self._added)

    def state(self) -> np.ndarray:
        """(D,) float32: the observation as the policy's features, and then any added ones."""
        assert self._spec is not None
        state = state_in(self.observation, self._spec, getattr(self.env, "observation_space", None))
        if not self._added:
            return state
        assert isinstance(self.game, ShowsPresent)
        episode, actor = self.game.present()
        return np.append(state, added_features(episode, actor, [episode.first_frame], self._added))

    def decide(self, choose: Callable[[Loop], Any]) -> Any:
        """This frame's action: a new one from ``choose`` if one is `due`, or else the held one.

        With a spec, ``choose`` gives a label for each head. Without, it gives the action itself.
        """
        if self.due:
            self._chosen = choose(self)
            self.respawned, self._frames_left = False, self._frames_a_step
        else:
            self._chosen = np.where(self._presses, 0, self._chosen)
        self._action = self.actions(self._chosen) if self.actions else self._chosen
        return self._action

    def advance(self) -> float:
        """Apply the action that `decide` gave, and return its reward."""
        self.observation, reward, self.terminated, self.truncated, self.info = self.env.step(
            self._action
        )
        self.respawned = self.game is not None and bool(self.info.get("respawned"))
        self._frames_left = 0 if self.respawned else self._frames_left - 1
        return float(reward)


def policy_choice(policy: Any, sample: bool | None = True) -> Callable[[Loop], Any]:
    """A `Policy` as the ``choose`` of `Loop.decide`."""

    def choose(loop: Loop) -> Any:
        if loop.respawned:
            policy.reset()
        action = policy.act(loop.state(), sample=sample)
        return labels_in(Table.of([action], policy.action_space), policy.spec)[0]

    return choose
