"""The PPO that `Policy.to_ppo` gives: its defaults, its warm-up, and its record of progress."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from rltoolkit._progress import bar
from rltoolkit.bc.network import takes_two
from rltoolkit.bc.ppo.actor import ClonedPolicy
from rltoolkit.bc.ppo.selfplay import LENT, SelfPlay
from rltoolkit.bc.ppo.vectors import seats_of

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

_KL_COEF = 0.01
# The actor's rate is for the smallest batch, and grows with the root of its size.
_RATE, _LAST_SHARE, _CRITIC_RATE = 3e-4, 0.1, 5e-4
# A wide vector's steps are cheap, so each is learned from fewer times, and in larger batches.
_ROLLOUT_STEPS, _FEWEST_STEPS, _BATCHES, _BATCH_SIZES, _MOST_EPOCHS = 4096, 32, 8, (512, 2048), 4
# How far ahead rewards count. A slower policy, or one with no rate, gets 100 steps.
_HORIZON_SECONDS, _LEAST_FPS = 10, 10
_WARMUP_SHARE, _MOST_WARMUP = 0.2, 40_000
_COLUMNS = [
    *("steps", "episodes", "return", "episodes_with_clone", "return_with_clone"),
    *("divergence", "seconds"),
]


class LearnersBuffer(RolloutBuffer):
    """Its batches leave out the seats that were lent to other versions."""

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        own = np.flatnonzero(self.observations[..., -1] != LENT)
        given = self.observations, self.actions, self.values, self.log_probs
        fields = *given, self.advantages, self.returns
        flat = [each.reshape(self.rewards.size, *each.shape[2:]) for each in fields]
        size = min(batch_size or len(own), len(own))
        # Batches of one size, since each new size costs the matrix library a new kernel.
        for rows in np.resize(np.random.permutation(own), (round(len(own) / size), size)):
            yield RolloutBufferSamples(*(self.to_torch(each[rows], copy=False) for each in flat))


class WarmedPPO(PPO):
    """PPO whose actor waits for ``warmup`` more steps. None is a share of the first `learn`.

    Attributes:
        stopped: as in `Run`, of the last `learn`.
    """

    policy: Any
    warmup: float | None = None
    critic_coef, stopped = 0.5, "finished"
    rows: tuple[list[float], ...] = ()

    @property
    def history(self) -> pd.DataFrame:
        """A row an update: the ``steps`` so far; the learner's ``episodes`` that ended since the
        last and their mean ``return``, and both again ``_with_clone`` on another side; the
        ``divergence`` from the clone, in nats a step; and its ``seconds``.
        """
        return pd.DataFrame(self.rows, columns=_COLUMNS)

    def learn(self, total_timesteps: int, callback: Any = None, *more: Any, **named: Any) -> Any:
        """As Stable-Baselines3's, counting the learner's decisions. An interrupt keeps them.

        A ``callback`` of one argument, such as ``plot.live()``, gets the model after each update.
        """
        given = callback if isinstance(callback, list) else [callback] * (callback is not None)
        # Stable-Baselines3's own functions take two arguments.
        watchers = [f for f in given if not (isinstance(f, BaseCallback) or takes_two(f))]
        theirs = [
            each if isinstance(each, BaseCallback) else ConvertCallback(each)
            for each in given
            if each not in watchers
        ]
        self.stopped = "running"
        with bar("Learning", "step", total_timesteps) as shown:
            recorder = _Recorder(shown, watchers)
            try:
                super().learn(total_timesteps, [recorder, *theirs], *more, **named)
                self.stopped = "finished"
            except KeyboardInterrupt:
                warnings.warn("Learning was interrupted; keeping what it has.", stacklevel=2)
                # The environment may be in the middle of a step, so the next call resets it.
                self.stopped, self._last_obs = "interrupted", None
        recorder.on_rollout_start()
        for watcher in watchers:
            watcher(self)
        return self

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        # The actor's rate is far too low for a critic that knows nothing.
        self.policy.optimizer.param_groups[1]["lr"] = _CRITIC_RATE

    def train(self) -> None:
        if self.warmup is None:
            self.warmup = min(_WARMUP_SHARE * self._total_timesteps, _MOST_WARMUP)
        self.policy.warming_up = self.warmup > 0
        self.warmup = max(self.warmup - (self.rollout_buffer.observations[..., -1] >= 0).sum(), 0)
        # With large returns, the critic's gradient would crowd out the actor's as both are clipped.
        self.vf_coef = self.critic_coef / self.policy.critic.cover(self.rollout_buffer.returns) ** 2
        try:
            super().train()
        finally:
            self.policy.warming_up = False
        self.logger.record("train/kl_to_clone", self.policy.divergence)
        self.env.offer(self.policy.actor)  # type: ignore[union-attr]


class _Recorder(BaseCallback):
    """Counts only the steps that the learner decided, and adds a row after each update."""

    model: Any

    def __init__(self, shown: Any, watchers: list[Any]) -> None:
        super().__init__()
        self._shown, self._watchers, self._updated = shown, watchers, False
        self._begin_row()

    def _begin_row(self) -> None:
        self._episodes: list[dict[str, Any]] = []
        self._steps, self._began = 0, time.perf_counter()

    def _on_step(self) -> bool:
        env = self.model.env
        self.model.num_timesteps -= env.num_envs - env.decisions
        self._steps += env.decisions
        self._shown.update(min(env.decisions, self._shown.total - self._shown.n))
        ended = (self.locals["infos"][member] for member in np.flatnonzero(self.locals["dones"]))
        self._episodes += [info["episode"] for info in ended if "episode" in info]
        return True

    def _on_rollout_end(self) -> None:
        self._updated = True

    def _on_rollout_start(self) -> None:
        if not self._updated:
            return
        model, self._updated = self.model, False
        with_clone = [each for each in self._episodes if each.get("with_clone")]
        returns: list[float] = []
        for ended in self._episodes, with_clone:
            returns += len(ended), float(pd.Series([each["r"] for each in ended]).mean())
        steps = self._steps + (model.rows[-1][0] if model.rows else 0)
        seconds = time.perf_counter() - self._began
        model.rows = (*model.rows, [steps, *returns, model.policy.divergence, seconds])
        self._begin_row()
        for watcher in self._watchers if model.stopped == "running" else ():
            watcher(model)


def falling_rate(first: float, share_left: float) -> float:
    """A rate that stayed high would leave the noise of the last few updates in the actor."""
    return first * max(share_left, _LAST_SHARE)


def warm_start(
    policy: Policy,
    document: dict[str, Any],
    env: Any,
    others: Mapping[Any, Any],
    *,
    kl_coef: float = _KL_COEF,
    warmup: int | None = None,
    ent_coef: float = 0.0,
    policy_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> PPO:
    """``options`` go to ``PPO``."""
    if not (0 <= kl_coef < math.inf and (warmup is None or warmup >= 0)):
        raise ValueError(f"kl_coef and warmup must be 0 or more, not {kl_coef} and {warmup}.")
    env = SelfPlay(seats_of(env, policy, others))
    count = env.num_envs
    steps = options.setdefault("n_steps", max(_ROLLOUT_STEPS // count, _FEWEST_STEPS)) * count
    batch_size = options.pop("batch_size", int(np.clip(steps / _BATCHES, *_BATCH_SIZES)))
    defaults: dict[str, Any] = {
        "batch_size": steps,
        "rollout_buffer_class": LearnersBuffer,
        "learning_rate": partial(
            falling_rate, _RATE * math.sqrt(max(batch_size / _BATCH_SIZES[0], 1))
        ),
        "n_epochs": int(np.clip(_MOST_EPOCHS * _ROLLOUT_STEPS // steps, 1, _MOST_EPOCHS)),
        "gamma": 1 - 1 / (_HORIZON_SECONDS * max(policy.spec.fps or 0, _LEAST_FPS)),
        "gae_lambda": 0.95,
    }
    own = {"model": policy.model, "document": document, "kl_coef": kl_coef, "ent_coef": ent_coef}
    arguments: Any = {"policy_kwargs": own | (policy_kwargs or {}), **defaults, **options}
    # The actor weighs its own bonus.
    model = WarmedPPO(ClonedPolicy, env, ent_coef=1.0, **arguments)  # type: ignore[arg-type]
    model.warmup, model.critic_coef = warmup, model.vf_coef
    # Set now, or PPO would warn of a short last batch, which this buffer never gives.
    model.batch_size = batch_size
    model.policy.in_bfloat16 = env.in_bfloat16
    return model
