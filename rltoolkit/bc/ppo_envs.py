"""An environment, or a vector of them, as a policy plays it: at its rate, with its past."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    unwrap_vec_normalize,
)

from rltoolkit.bc.model import MEMORY
from rltoolkit.bc.past import kept_features
from rltoolkit.bc.play import Loop, make_env
from rltoolkit.dataset.mapping import Actions, numbers_for, state_in, states_in
from rltoolkit.dataset.naming import feature_names, names_of, places_in
from rltoolkit.dataset.spaces import columns_in
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy


def as_the_policy_plays(env: Any, policy: Policy) -> gymnasium.Env | VecEnv:
    """``env`` is an id, an environment, or a vector of Gymnasium's or Stable-Baselines3's."""
    if type(env) is SyncVectorEnv:
        return DummyVecEnv([partial(Monitor, _Played(each, policy)) for each in env.envs])
    if type(env) is DummyVecEnv:
        played = DummyVecEnv([partial(_Played, each, policy) for each in env.envs])
        played._seeds, played._options = env._seeds, env._options
        return played
    if isinstance(env, VectorEnv):
        return _PlayedTogether(FromGymnasium(env), policy)
    if isinstance(env, VecEnv):
        return _PlayedTogether(env, policy)
    return _Played(make_env(env), policy)


class PolicyView(spaces.Box):
    """PPO's observations: the last states, the last decisions, and how many of those there are.

    It equals no plain space, so Stable-Baselines3 refuses an environment without the policy's past.
    """

    def __init__(self, policy: Policy) -> None:
        self.window_shape, self.delay = (policy.history, policy.spec.width), policy.delay
        self._sizes = [policy.history * policy.spec.width, MEMORY * len(policy.spec.heads), 1]
        super().__init__(-np.inf, np.inf, (sum(self._sizes),))

    def parts(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The windows and memories, as a `Model` takes them."""
        windows, memory, count = observations.split(self._sizes, dim=1)
        unknown = torch.arange(MEMORY, device=count.device) < MEMORY - count
        memory = memory.unflatten(1, (MEMORY, -1)).masked_fill(unknown[..., None], torch.nan)
        return windows.unflatten(1, self.window_shape), memory

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PolicyView) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return (
            f"<a policy's {self.window_shape} states and its memory, with delay {self.delay}, as "
            "in the environment that policy.to_ppo(env).get_env() gives>"
        )


class _Life:
    """The states and decisions of one episode or life, as `Policy.act` keeps them."""

    def __init__(self, policy: Policy) -> None:
        self._spec, self._history = policy.spec, policy.history
        self._states: deque[np.ndarray] = deque(maxlen=policy.history)
        self._pending: deque[np.ndarray] = deque(maxlen=policy.delay + 1)
        self._memory, self._count = np.zeros((MEMORY, len(policy.spec.heads)), np.float32), 0

    def due_after(self, decision: np.ndarray) -> np.ndarray:
        """The action to apply now: the decision of ``delay`` steps ago, or the first."""
        self._memory[:-1], self._memory[-1] = self._memory[1:], np.ravel(decision)
        self._count = min(self._count + 1, MEMORY)
        self._pending.append(np.array(decision).ravel())
        return self._pending[0]

    def seeing(self, state: np.ndarray) -> np.ndarray:
        (state,) = kept_features(self._spec, np.array(state, np.float32).reshape(1, -1))
        self._states.extend([state] * (1 if self._states else self._history))
        return np.concatenate(
            [*self._states, self._memory.ravel(), [self._count]], dtype=np.float32
        )


def _spaces(env: Any, added_width: int, policy: Policy) -> tuple[PolicyView, spaces.Space]:
    """PPO's actions are labels. Values are left unclipped, so that it remembers what it drew."""
    spec, seen = policy.spec, env.observation_space
    columns = names_of([column.keys for column in columns_in(seen)], "x")
    width = len(places_in(columns, feature_names(spec), "x") or columns) + added_width
    if width not in (spec.width, spec.full_width):
        raise ValueError(f"The policy takes {spec.width} features, but {seen} has {width}.")
    actions = numbers_for([replace(head, start=0) for head in spec.heads])
    if isinstance(actions, spaces.Box):
        actions = spaces.Box(-1e30, 1e30, actions.shape)
    return PolicyView(policy), actions


class _Played(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, policy: Policy) -> None:
        super().__init__(env)
        self._loop, self._policy = Loop(env, policy.spec), policy
        self.observation_space, self.action_space = _spaces(env, self._loop.added_width, policy)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._loop.reset(**arguments)
        return self._observation(forget=True), self._loop.info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        loop, due, reward = self._loop, self._life.due_after(action), 0.0
        while True:
            loop.decide(lambda _: due)
            reward += loop.advance()
            if loop.due or loop.over:
                break
        return self._observation(loop.respawned), reward, loop.terminated, loop.truncated, loop.info

    def _observation(self, forget: bool) -> np.ndarray:
        if forget:
            self._life = _Life(self._policy)
        return self._life.seeing(self._loop.state())


class _PlayedTogether(VecEnvWrapper):
    """A vector whose members step only all at once, so that none can have a `Loop` of its own."""

    def __init__(self, vector: VecEnv, policy: Policy) -> None:
        if (normalized := unwrap_vec_normalize(vector)) and normalized.norm_obs:
            raise ValueError(
                "The policy scales its own features: use VecNormalize(norm_obs=False)."
            )
        self._is_game = vector.has_attr("feature_spec")
        member = _GameMember(vector) if self._is_game else _Member(vector)
        if not Loop(member, policy.spec).direct:
            raise ValueError(
                "The policy has added features or a lower rate than this game. Give a plain "
                "DummyVecEnv or SyncVectorEnv, as make_vec_env(id, n_envs) makes."
            )
        super().__init__(vector, *_spaces(vector, 0, policy))
        self._policy, self._actions = policy, Actions(policy.spec, vector.action_space)

    def reset(self) -> np.ndarray:
        self._lives = [_Life(self._policy) for _ in range(self.num_envs)]
        return self._observations(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        due: Any = list(map(self._actions, map(_Life.due_after, self._lives, actions)))
        self.venv.step_async(due if self.venv.action_space.shape is None else np.array(due))

    def step_wait(self) -> Any:
        states, rewards, ended, infos = self.venv.step_wait()
        for number, info in enumerate(infos):
            if (last := info.get("terminal_observation")) is not None:
                last = state_in(last, self._policy.spec, self.venv.observation_space)
                info["terminal_observation"] = self._lives[number].seeing(last)
            if ended[number] or (self._is_game and info.get("respawned")):
                self._lives[number] = _Life(self._policy)
        return self._observations(states), rewards, ended, infos

    def _observations(self, states: Any) -> np.ndarray:
        states = states_in(states, self._policy.spec, self.venv.observation_space)
        return np.array(list(map(_Life.seeing, self._lives, states)))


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
        self._batched = batch_space(vector.single_observation_space, vector.num_envs)
        spaces = vector.single_observation_space, vector.single_action_space
        super().__init__(vector.num_envs, *spaces)

    def reset(self) -> Any:
        self._states, _ = self._vector.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._resetting = np.zeros(self.num_envs, bool)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return self._states

    def step_async(self, actions: np.ndarray) -> None:
        room = create_empty_array(self.action_space, self.num_envs)
        self._actions = concatenate(self.action_space, actions, room)

    def _members(self, states: Any) -> list[Any]:
        return list(iterate(self._batched, states))

    def step_wait(self) -> Any:
        before = copy.deepcopy(self._states)
        states, rewards, terminated, truncated, info = self._vector.step(self._actions)
        respawned = info.get("respawned", np.zeros(self.num_envs, bool))
        infos: list[dict[str, Any]] = [{"respawned": each} for each in respawned]
        over, resetting = np.logical_or(terminated, truncated), self._resetting
        self._returns += rewards
        self._lengths += ~resetting
        last = info.get("final_obs", self._members(states) if over.any() else ())
        for n in np.flatnonzero(over):
            infos[n] |= {
                "terminal_observation": copy.deepcopy(last[n]),
                "TimeLimit.truncated": not terminated[n],
                "episode": {"r": self._returns[n], "l": self._lengths[n]},
            }
            self._returns[n] = self._lengths[n] = 0
        for n in np.flatnonzero(resetting):
            infos[n] |= {
                "terminal_observation": self._members(before)[n],
                "TimeLimit.truncated": True,
            }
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
