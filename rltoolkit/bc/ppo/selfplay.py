"""What PPO steps: the learning seats with their pasts, some of them lent to earlier versions."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnvWrapper

from rltoolkit.bc.model import MEMORY, Model
from rltoolkit.bc.past import Past
from rltoolkit.bc.ppo.vectors import Batched, Looped

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

# Who plays a side. A learner that met only itself could go round in circles, or come to need a
# partner with its own conventions. So in these shares of the episodes one side is not the learner.
_LEARNER, _CLONE, _EARLIER = range(3)
_SHARES = 0.6, 0.2, 0.2
_MOST_VERSIONS = 16
#: A seat of the learner's that is not due a decision, and one that another version has.
IDLE, LENT = -1, -2


class PolicyView(spaces.Box):
    """PPO's observations: the states to act on, which are ``delay`` steps old; the newest state,
    for the critic; the last decisions; and how many of those there are, or `IDLE` or `LENT`.

    It equals no plain space, so Stable-Baselines3 refuses an environment without the policy's past.
    """

    def __init__(self, policy: Policy) -> None:
        width, heads = policy.spec.width, len(policy.spec.heads)
        self.window_shape, self.delay = (policy.history, width), policy.delay
        self._sizes = [policy.history * width, width, MEMORY * heads, 1]
        self.newest = slice(self._sizes[0], self._sizes[0] + width)
        super().__init__(-np.inf, np.inf, (sum(self._sizes),))

    def of(self, past: Past, states: np.ndarray, due: np.ndarray, lent: np.ndarray) -> np.ndarray:
        count = np.where(lent, LENT, np.where(due, np.minimum(past.seen - 1, MEMORY), IDLE))
        parts = past.windows, states, np.nan_to_num(past.memory), count
        return np.concatenate([p.reshape(len(states), -1) for p in parts], axis=1, dtype=np.float32)

    def parts(self, observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The windows and memories, as a `Model` takes them."""
        windows, _, memory, count = observations.split(self._sizes, dim=1)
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


class SelfPlay(VecEnvWrapper):
    """An episode of the learner's ends with an ``"episode"`` in its info, as from a ``Monitor``.

    That also says whether it was played ``with_clone`` on another side.

    Attributes:
        decisions: how many of the last step's actions were the learner's, and were taken.
    """

    venv: Looped | Batched
    observation_space: PolicyView

    def __init__(self, seats: Looped | Batched) -> None:
        super().__init__(seats, PolicyView(seats.policy))
        self._random, self._seats_a_match = np.random.default_rng(), sum(map(len, seats.sides))
        self._versions = [seats.policy.model]
        self._playing = dict.fromkeys((_CLONE, _EARLIER), seats.policy.model)
        self._offered, self.decisions = 1, 0
        self.in_bfloat16 = seats.policy.model.suits_bfloat16(self.num_envs)

    def seed(self, seed: int | None = None) -> Any:
        self._random = np.random.default_rng(seed)
        return self.venv.seed(seed)

    def offer(self, actor: Model) -> None:
        """Keep an even sample of the versions so far, and let another of them play."""
        if len(self.venv.sides) < 2:
            return
        self._offered += 1
        full = len(self._versions) == _MOST_VERSIONS
        place = int(self._random.integers(self._offered)) if full else len(self._versions)
        if place < _MOST_VERSIONS:
            self._versions[place : place + 1] = [copy.deepcopy(actor).cpu().eval()]
        self._playing[_EARLIER] = self._versions[self._random.integers(len(self._versions))]

    def reset(self) -> np.ndarray:
        self._past = Past(self.venv.policy, self._random, self.num_envs)
        self._who = np.zeros((self.num_envs // self._seats_a_match, self._seats_a_match), int)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        return self._observed(np.asarray(self.venv.reset()), np.ones(self.num_envs, bool))

    def _observed(self, states: np.ndarray, ended: np.ndarray) -> np.ndarray:
        sides, self._due = self.venv.sides, self.venv.due
        restarted = ended.reshape(self._who.shape).all(axis=1) & (len(sides) > 1)
        for match in np.flatnonzero(restarted):
            side, self._who[match] = sides[self._random.integers(len(sides))], _LEARNER
            self._who[match, side] = self._random.choice(len(_SHARES), p=_SHARES)
        self._past.forget(ended | self.venv.respawned)
        self._past.see(states[self._due], self._due)
        lent = self._who.ravel() != _LEARNER
        self._learning = self._due & ~lent
        self._last = self.observation_space.of(self._past, states, self._due, lent)
        return self._last

    @torch.inference_mode()
    def step_async(self, actions: np.ndarray) -> None:
        past, labels = self._past, np.array(actions).reshape(self.num_envs, -1)
        guidance = self.venv.policy.guidance
        for who, model in self._playing.items():
            if len(rows := np.flatnonzero(self._due & (self._who.ravel() == who))):
                # Each new size of batch costs the matrix library a new kernel.
                rows = np.resize(rows, len(rows) + -len(rows) % 16)
                noise = self._random.standard_normal((len(rows), model.noise_width), np.float32)
                seen, memory = (torch.from_numpy(a[rows]) for a in (past.windows, past.memory))
                with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
                    step = model.step(seen, memory, torch.from_numpy(noise), guidance)
                labels[rows] = step.actions.numpy()
        due = self._due
        past.memory[due] = np.concatenate([past.memory[due, 1:], labels[due, None]], axis=1)
        self.venv.step_async(labels)

    def step_wait(self) -> Any:
        states, rewards, ended, infos = self.venv.step_wait()
        self.decisions = int(self._learning.sum())
        self._returns += rewards
        self._lengths += self._learning
        for member in np.flatnonzero(ended):
            info, match = infos[member], member // self._seats_a_match
            if (state := info.get("terminal_observation")) is not None:
                info["terminal_observation"] = last = self._last[member].copy()
                last[self.observation_space.newest] = state
            own = {"r": self._returns[member], "l": self._lengths[member]} | info.pop("episode", {})
            if self._lengths[member]:
                info["episode"] = own | {"with_clone": _CLONE in self._who[match]}
        self._returns[ended] = self._lengths[ended] = 0
        return self._observed(np.asarray(states), ended), rewards, ended, infos

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [wrapper_class is Monitor] * self.num_envs
