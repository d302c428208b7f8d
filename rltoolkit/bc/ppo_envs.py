"""An environment, or a vector of them, as a policy plays it: at its rate, delay and history."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    unwrap_vec_normalize,
)

from rltoolkit.bc.model import Model
from rltoolkit.bc.playing import DelayLine, Loop, make_env, moved_on
from rltoolkit.spec import Spec


def as_the_policy_plays(env: Any, trained: Model) -> gymnasium.Env | VecEnv:
    """``env`` is an id, an environment, or a vector of Gymnasium's or Stable-Baselines3's."""
    if type(env) is SyncVectorEnv:
        return DummyVecEnv([partial(Monitor, _Played(each, trained)) for each in env.envs])
    if type(env) is DummyVecEnv:
        played = DummyVecEnv([partial(_Played, each, trained) for each in env.envs])
        played._seeds, played._options = env._seeds, env._options
        return played
    if isinstance(env, VectorEnv):
        return _PlayedTogether(FromGymnasium(env), trained)
    if isinstance(env, VecEnv):
        return _PlayedTogether(env, trained)
    return _Played(make_env(env), trained)


class _Past:
    """The history and the delay that `Policy.act` keeps, for one episode or life."""

    def __init__(self, trained: Model) -> None:
        self.actions: DelayLine[np.ndarray] = DelayLine(trained.delay)
        self._history = trained.history
        self._window: np.ndarray | None = None

    def seeing(self, state: np.ndarray, space: Any) -> np.ndarray:
        self._window = moved_on(self._window, state, self._history)
        return self._window.reshape(space.shape).astype(space.dtype)


def _observation_space(space: spaces.Space, added_width: int, trained: Model) -> spaces.Space:
    spec = trained.spec
    width = space.low.size + added_width if isinstance(space, spaces.Box) else 0
    if width not in (spec.width, spec.full_width):
        raise ValueError(f"The observations must be a Box of {spec.width} features, not {space}.")
    if added_width:
        space = spaces.Box(-np.inf, np.inf, (width,))
    return batch_space(space, trained.history) if trained.history > 1 else space


class _Played(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, trained: Model) -> None:
        super().__init__(env)
        self._loop, self._trained = Loop(env, trained.spec), trained
        added_width = self._loop.added_width
        self.observation_space = _observation_space(env.observation_space, added_width, trained)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._loop.reset(**arguments)
        return self._observation(forget=True), self._loop.info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        loop, delayed, reward = self._loop, self._past.actions.push(np.copy(action)), 0.0
        while True:
            loop.decide(lambda _: delayed)
            reward += loop.advance()
            if loop.due or loop.over:
                break
        return self._observation(loop.respawned), reward, loop.terminated, loop.truncated, loop.info

    def _observation(self, forget: bool) -> np.ndarray:
        if forget:
            self._past = _Past(self._trained)
        return self._past.seeing(self._loop.state(), self.observation_space)


class _PlayedTogether(VecEnvWrapper):
    """A vector whose members step only all at once, so that none can have a `Loop` of its own."""

    def __init__(self, vector: VecEnv, trained: Model) -> None:
        if (normalized := unwrap_vec_normalize(vector)) and normalized.norm_obs:
            raise ValueError(
                "The policy scales its own features: use VecNormalize(norm_obs=False)."
            )
        self._is_game = vector.has_attr("feature_spec")
        member = _GameMember(vector) if self._is_game else _Member(vector)
        if not Loop(member, trained.spec).direct:
            raise ValueError(
                "The policy has added features or a lower rate than this game. Give a plain "
                "DummyVecEnv or SyncVectorEnv, as make_vec_env(id, n_envs) makes."
            )
        super().__init__(vector, _observation_space(vector.observation_space, 0, trained))
        self._trained = trained

    def reset(self) -> np.ndarray:
        self._pasts = [_Past(self._trained) for _ in range(self.num_envs)]
        return self._windows(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        pairs = zip(self._pasts, np.copy(actions), strict=True)
        self.venv.step_async(np.array([past.actions.push(action) for past, action in pairs]))

    def step_wait(self) -> Any:
        states, rewards, ended, infos = self.venv.step_wait()
        for number, info in enumerate(infos):
            if (last := info.get("terminal_observation")) is not None:
                info["terminal_observation"] = self._window(self._pasts[number], last)
            if ended[number] or (self._is_game and info.get("respawned")):
                self._pasts[number] = _Past(self._trained)
        return self._windows(states), rewards, ended, infos

    def _window(self, past: _Past, state: np.ndarray) -> np.ndarray:
        return past.seeing(state.ravel(), self.observation_space)

    def _windows(self, states: Any) -> np.ndarray:
        return np.array(list(map(self._window, self._pasts, states)))


class _Member(gymnasium.Env):
    """Stands for each member of a vector, while `Loop` checks it against the policy."""

    def __init__(self, vector: VecEnv) -> None:
        self._vector, self.action_space = vector, vector.action_space


class _GameMember(_Member):
    @property
    def feature_spec(self) -> Spec:
        return self._vector.get_attr("feature_spec")[0]

    def adapt(self, spec: Spec) -> None:
        self._vector.env_method("adapt", spec)

    # `Loop` looks for these, and calls neither.
    episode = present = NotImplemented


class FromGymnasium(VecEnv):
    """A Gymnasium vector with Stable-Baselines3's interface, which resets in the step that ends.

    Gymnasium's default is to spend the next step on the reset. That step is shown as an episode of
    its own, cut short where it began, from which there is nothing to learn.
    """

    def __init__(self, vector: VectorEnv) -> None:
        self._vector = vector
        mode = vector.metadata.get("autoreset_mode", "NextStep")
        self._mode = getattr(mode, "value", mode)
        if self._mode == "Disabled":
            raise ValueError("The vector environment must reset itself. Leave autoreset_mode on.")
        spaces = vector.single_observation_space, vector.single_action_space
        super().__init__(vector.num_envs, *spaces)

    def reset(self) -> Any:
        self._states, _ = self._vector.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._resetting = np.zeros(self.num_envs, bool)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return self._states

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        before = np.copy(self._states)
        states, rewards, terminated, truncated, info = self._vector.step(self._actions)
        respawned = info.get("respawned", np.zeros(self.num_envs, bool))
        infos: list[dict[str, Any]] = [{"respawned": each} for each in respawned]
        over, resetting = np.logical_or(terminated, truncated), self._resetting
        self._returns += rewards
        self._lengths += ~resetting
        for n in np.flatnonzero(over):
            infos[n] |= {
                "terminal_observation": info.get("final_obs", states)[n],
                "TimeLimit.truncated": not terminated[n],
                "episode": {"r": self._returns[n], "l": self._lengths[n]},
            }
            self._returns[n] = self._lengths[n] = 0
        for n in np.flatnonzero(resetting):
            infos[n] |= {"terminal_observation": before[n], "TimeLimit.truncated": True}
        self._states, self._resetting = states, over & (self._mode == "NextStep")
        return states, np.array(rewards, np.float32), over | resetting, infos

    def has_attr(self, attr_name: str) -> bool:
        return self._can_call and all(self.env_method("has_wrapper_attr", attr_name))

    @property
    def _can_call(self) -> bool:
        """Whether it has members. One that is vectorised throughout has none."""
        return hasattr(self._vector.unwrapped, "call")

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **named: Any
    ) -> Any:
        call: Callable[..., Any] = self._vector.unwrapped.call
        return list(call(method_name, *arguments, **named))

    def get_attr(self, attr_name: str, indices: Any = None) -> Any:
        if self._can_call:
            return self.env_method(attr_name)
        return [getattr(self._vector, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("Set it on the Gymnasium vector itself.")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor] * self.num_envs  # It reports episodes as Monitor does.

    def close(self) -> None:
        self._vector.close()
