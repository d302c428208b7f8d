"""Any environment as a vector whose members are the learning seats, in a policy's own terms.

Observations are the policy's features, and actions are its labels. Fixed players play inside.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    unwrap_vec_normalize,
)

from rltoolkit.bc.past import kept_features
from rltoolkit.bc.play.loop import (
    ONLY,
    Instances,
    Loop,
    advance,
    check_agents,
    is_parallel,
    sides_of,
)
from rltoolkit.bc.play.seat import Fit, Seat, decide
from rltoolkit.dataset.mapping import numbers_for, state_in, states_in
from rltoolkit.dataset.naming import feature_names, names_of, places_in
from rltoolkit.dataset.spaces import columns_in
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

# A function makes environments for about this many learning seats.
_SEATS = 128
_RESETTING = "rltoolkit.resetting"


def seats_of(env: Any, policy: Policy, others: Mapping[Any, Any]) -> Looped | Batched:
    if type(env) in (SyncVectorEnv, DummyVecEnv) and not hasattr(env, "possible_agents"):
        looped = Looped(env.envs, policy, others)
        if isinstance(env, DummyVecEnv):
            looped._seeds, looped._options = env._seeds, env._options
        return looped
    if isinstance(env, VectorEnv | VecEnv):
        return Batched(env, policy, others)
    instances = Instances(env)
    learning = len(_learning(instances.first, others))
    count = math.ceil(_SEATS / learning) if callable(env) else 1
    return Looped(instances.up_to(count), policy, others)


def _learning(env: Any, others: Mapping[Any, Any]) -> list[Any]:
    """The agents of one match that are not fixed."""
    if not isinstance(others, Mapping):
        raise TypeError("others maps agents to players, as in {'blue_0': 'scripted'}.")
    if (agents := getattr(env, "possible_agents", None)) is None:
        if others or is_parallel(env):
            raise ValueError(f"{env} needs possible_agents, a list of the agents of one match.")
        return [ONLY]
    check_agents(others, list(agents), "others")
    if not (learning := [agent for agent in agents if agent not in others]):
        raise ValueError("others has every agent, so nobody would learn. Leave one out.")
    return learning


def _sides(env: Any, learning: list[Any]) -> list[list[int]]:
    """Each side's positions among ``learning``, for those sides that have any."""
    sides = sides_of(getattr(env, "possible_agents", learning))
    places = [[learning.index(agent) for agent in side if agent in learning] for side in sides]
    return list(filter(None, places))


def _spaces(seen: spaces.Space, fit: Fit, spec: Spec) -> tuple[spaces.Box, spaces.Space]:
    """Values are left unclipped, so that the policy remembers what it drew."""
    columns = names_of([column.keys for column in columns_in(seen)], "x")
    width = len(places_in(columns, feature_names(spec), "x") or columns)
    width += sum(added.group.width for added in fit.added)
    if width not in (spec.width, spec.full_width):
        raise ValueError(
            f"The policy takes {spec.width} features, but {seen} has {width}. If that seat is not "
            "to learn, give it a player in others=."
        )
    actions = numbers_for([replace(head, start=0) for head in spec.heads])
    if isinstance(actions, spaces.Box):
        actions = spaces.Box(-1e30, 1e30, actions.shape)
    return spaces.Box(-np.inf, np.inf, (spec.width,)), actions


class Looped(VecEnv):
    """Environments that each have a `Loop`. A step plays each on until a learning seat is due.

    Attributes:
        policy: as the seats play it, so without a delay that the environment has taken over.
        sides: a match's members, by side. The vector has one match after another.
        due, respawned: for each member, as in `Seat`. The action of one that is not due is ignored.
    """

    def __init__(self, envs: list[Any], policy: Policy, others: Mapping[Any, Any]) -> None:
        learning = _learning(envs[0], others)
        players = dict.fromkeys(learning, policy) | dict(others) if is_parallel(envs[0]) else policy
        self.envs, self.sides = envs, _sides(envs[0], learning)
        self._loops = [Loop(env, players) for env in envs]
        self._learners = {loop: [loop.seats[agent] for agent in learning] for loop in self._loops}
        self._seats = [seat for seats in self._learners.values() for seat in seats]
        self.policy: Any = self._seats[0].policy
        own = [
            _spaces(s.env.observation_space, s.fit, policy.spec)
            for s in self._seats[: len(learning)]
        ]
        super().__init__(len(self._seats), *own[0])

    def reset(self) -> np.ndarray:
        for loop, seed, options in zip(self._loops, self._seeds, self._options, strict=False):
            loop.reset(seed, options or None)
        self._reset_seeds()
        self._reset_options()
        return self._states()

    def _states(self) -> np.ndarray:
        self.due = np.array([seat.due for seat in self._seats])
        self.respawned = np.array([seat.respawned for seat in self._seats])
        return self._states_of(self._seats)

    def _states_of(self, seats: list[Seat]) -> np.ndarray:
        """Zeros for an agent that has not yet joined."""
        states = np.zeros((len(seats), self.policy.spec.width), np.float32)
        if shown := [n for n, seat in enumerate(seats) if seat.observation is not None]:
            seen = np.array([seats[n].state() for n in shown])
            states[shown] = kept_features(self.policy.spec, seen)
        return states

    def step_async(self, actions: np.ndarray) -> None:
        for seat, labels in zip(self._seats, actions.reshape(self.num_envs, -1), strict=True):
            if seat.due:
                seat.take(labels)

    def step_wait(self) -> Any:
        rewards, left, going = dict.fromkeys(self._seats, 0.0), set(), self._loops
        while going:
            decide([seat for loop in going for seat in loop.playing.values()])
            advance(going)
            for loop in going:
                for agent, seat in loop.shown.items():
                    if seat in rewards:
                        rewards[seat] += seat.reward
                        if agent not in loop.playing:
                            left.add(seat)
            going = [
                loop
                for loop in going
                if not (loop.over or any(s.due for s in self._learners[loop]))
            ]
        infos = {seat: dict(seat.info) if seat.due or seat in left else {} for seat in self._seats}
        for seat in left:
            infos[seat]["terminal_observation"] = self._states_of([seat])[0]
            infos[seat]["TimeLimit.truncated"] = not seat.terminated
        for loop in self._loops:
            if loop.over:
                left.update(self._learners[loop])
                loop.reset()
        ended = np.array([seat in left for seat in self._seats])
        return (
            self._states(),
            np.array([*rewards.values()], np.float32),
            ended,
            list(infos.values()),
        )

    def _envs_of(self, indices: Any) -> list[Any]:
        a_match = self.num_envs // len(self.envs)
        return [self.envs[member // a_match] for member in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == "render_mode":
            return [getattr(env, attr_name, None) for env in self._envs_of(indices)]
        return [
            getattr(env, attr_name) if is_parallel(env) else env.get_wrapper_attr(attr_name)
            for env in self._envs_of(indices)
        ]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        for env in self._envs_of(indices):
            setattr(env, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: Any = None, **named: Any
    ) -> Any:
        return [method(*arguments, **named) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(self._envs_of(indices))

    def close(self) -> None:
        for env in self.envs:
            env.close()


class Batched(VecEnvWrapper):
    """A vector whose members step only all at once. Its attributes are as in `Looped`.

    If it has ``possible_agents``, its members are those seats of one match after another.
    """

    def __init__(self, vector: Any, policy: Policy, others: Mapping[Any, Any]) -> None:
        named = vector.unwrapped
        learning, agents = _learning(named, others), getattr(named, "possible_agents", [ONLY])
        if vector.num_envs % len(agents):
            raise ValueError(f"{vector.num_envs} members are not whole matches of {agents}.")
        vector = FromGymnasium(vector) if isinstance(vector, VectorEnv) else vector
        if (normalized := unwrap_vec_normalize(vector)) and normalized.norm_obs:
            raise ValueError(
                "The policy scales its own features: use VecNormalize(norm_obs=False)."
            )
        self._is_game = vector.has_attr("feature_spec")
        member = _GameMember(vector) if self._is_game else _Member(vector)
        seated = list(agents) * (vector.num_envs // len(agents))
        self._members = [n for n, agent in enumerate(seated) if agent in learning]
        self._fixed = {
            n: Seat(member, others[a], False) for n, a in enumerate(seated) if a in others
        }
        self.policy, self.sides, self._fit = (
            policy,
            _sides(named, learning),
            Fit(member, policy.spec),
        )
        if self._fit.added or self._fit.frames > 1:
            raise ValueError(
                "The policy has added features or a lower rate than this game. Give a function "
                "that makes the environment, or a plain DummyVecEnv or SyncVectorEnv."
            )
        super().__init__(vector, *_spaces(vector.observation_space, self._fit, policy.spec))
        self.num_envs = len(self._members)

    def seed(self, seed: int | None = None) -> Any:
        for number, seat in self._fixed.items():
            seat.begin(None if seed is None else seed + number)
        return self.venv.seed(seed)

    def reset(self) -> np.ndarray:
        count = self.venv.num_envs
        return self._shown(self.venv.reset(), np.ones(count, bool), [{}] * count)

    def step_async(self, actions: np.ndarray) -> None:
        labels, space = actions.reshape(self.num_envs, -1), self.venv.action_space
        plain = space.shape is not None
        given: Any = self._fit.actions(labels) if plain else list(map(self._fit.actions, labels))
        if self._fixed:
            decide(self._fixed.values())
            chosen = dict(zip(self._members, given, strict=True))
            chosen |= {n: space.sample() if s.waiting else s.action for n, s in self._fixed.items()}
            given = [chosen[number] for number in sorted(chosen)]
        self.venv.step_async(np.asarray(given) if plain else given)

    def step_wait(self) -> Any:
        observations, rewards, ended, infos = self.venv.step_wait()
        states, spec = self._shown(observations, ended, infos), self.policy.spec
        infos, ended = [infos[number] for number in self._members], ended[self._members]
        for info in (infos[number] for number in np.flatnonzero(ended)):
            if (last := info.get("terminal_observation")) is not None:
                last = state_in(last, spec, self.venv.observation_space)
                info["terminal_observation"] = kept_features(spec, last[None])[0]
        return states, rewards[self._members], ended, infos

    def _shown(self, observations: Any, ended: np.ndarray, infos: list[Any]) -> np.ndarray:
        space = self.venv.observation_space
        each = list(iterate(batch_space(space, len(ended)), observations)) if self._fixed else []
        for number, seat in self._fixed.items():
            if ended[number]:
                seat.begin(None)
            seat.see(each[number], {} if ended[number] else infos[number])

        def said(key: str) -> np.ndarray:
            return np.array([bool(infos[number].get(key)) for number in self._members])

        self.due, self.respawned = ~said(_RESETTING), np.zeros(self.num_envs, bool)
        if self._is_game:
            self.due &= ~said("waiting") | ended[self._members]
            self.respawned = said("respawned")
        states = states_in(observations, self.policy.spec, space)
        return kept_features(self.policy.spec, states[self._members])


class _Member:
    """Stands for each member of a vector, before a `Fit` or a `Seat`."""

    def __init__(self, vector: VecEnv) -> None:
        self._vector, self.unwrapped = vector, self
        self.observation_space, self.action_space = vector.observation_space, vector.action_space


class _GameMember(_Member):
    @property
    def feature_spec(self) -> Spec:
        return self._vector.get_attr("feature_spec")[0]

    def adapt(self, spec: Spec) -> None:
        self._vector.env_method("adapt", spec)

    # `Fit` looks for these, and calls neither.
    episode = present = NotImplemented


class FromGymnasium(VecEnv):
    """A Gymnasium vector with Stable-Baselines3's interface, which resets in the step that ends.

    Gymnasium's default is to spend the next step on the reset. That step is shown as an episode of
    its own, cut short where it began, in which nobody is due a decision.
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
        return self._states

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        if not isinstance(actions, np.ndarray):
            room = create_empty_array(self.action_space, self.num_envs)
            self._actions = concatenate(self.action_space, actions, room)

    def _members(self, states: Any) -> list[Any]:
        return list(iterate(self._batched, states))

    def step_wait(self) -> Any:
        before = copy.deepcopy(self._states)
        states, rewards, terminated, truncated, info = self._vector.step(self._actions)
        over, resetting = np.logical_or(terminated, truncated), self._resetting
        self._states, self._resetting = states, over & (self._mode == "NextStep")
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        flags = {key: info.get(key, ()) for key in ("respawned", "waiting")}
        for key, members in (flags | {_RESETTING: self._resetting}).items():
            for n in np.flatnonzero(members):
                infos[n][key] = True
        last = info.get("final_obs", self._members(states) if self._resetting.any() else None)
        for n in np.flatnonzero(over):
            infos[n] |= {
                "terminal_observation": None if last is None else copy.deepcopy(last[n]),
                "TimeLimit.truncated": not terminated[n],
            }
        for n in np.flatnonzero(resetting):
            infos[n] |= {
                "terminal_observation": self._members(before)[n],
                "TimeLimit.truncated": True,
            }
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
        return [False] * self.num_envs

    def close(self) -> None:
        self._vector.close()
