"""``clone(play=)``: choosing a policy's guidance by playing it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rltoolkit._progress import progress
from rltoolkit.bc.play.loop import Instances
from rltoolkit.bc.play.rollout import returns_of

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

_GUIDANCES = (0.0, 0.5, 1.0, 2.0, 4.0)
# Far from `rollout`'s own, so that a user's later episodes had no part in the choice.
_FIRST_SEED = 1_000_000
_ROUND_STEPS, _FEWEST_EPISODES, _MOST_ROUND_EPISODES = 60_000, 2, 400


def choose_guidance(policy: Policy, env: Instances) -> pd.DataFrame:
    """Set the guidance that earns most, and return `Run.played`."""
    tried = list(dict.fromkeys([policy.guidance, *_GUIDANCES]))
    candidates = [copy.copy(policy) for _ in tried]
    for candidate, guidance in zip(candidates, tried, strict=True):
        candidate.guidance = guidance
    played = pd.DataFrame({"guidance": tried}).join(_race(candidates, env))
    policy.guidance = played.query("chosen")["guidance"].item()
    return played.sort_values("guidance", ignore_index=True)


def _race(policies: Sequence[Policy], env: Instances) -> pd.DataFrame:
    """A row a policy: ``episodes``, mean ``return``, its standard ``error``, and ``chosen``.

    All play the same seeds, and each round drops the worse half. The last one left then meets the
    first policy, the default, on new seeds. It must win by a standard error, since the best of
    many is often only the luckiest.
    """
    returns: list[list[float]] = [[] for _ in policies]
    left, seed = list(range(len(policies))), _FIRST_SEED
    trial = returns_of(policies[0], env, range(seed - _FEWEST_EPISODES, seed))
    length = sum(play.steps for play in trial) / len(trial)
    episodes_a_round = min(_ROUND_STEPS / length, _MOST_ROUND_EPISODES)

    def play(numbers: list[int]) -> np.ndarray:
        nonlocal seed
        episodes = max(int(episodes_a_round / len(numbers)), _FEWEST_EPISODES)
        for number in progress(numbers, "Choosing by play", "policy"):
            played = returns_of(policies[number], env, range(seed, seed + episodes))
            returns[number] += [each.mean_return for each in played]
        seed += episodes
        return np.array([returns[number][-episodes:] for number in numbers])

    while len(left) > 1:
        play(left)
        left = sorted(left, key=lambda number: -np.mean(returns[number]))[: len(left) // 2]
    (chosen,) = left
    if chosen:
        leads = np.subtract(*play([chosen, 0]))
        chosen *= leads.mean() > pd.Series(leads).sem()
    scores = pd.DataFrame(returns, dtype=float)
    return pd.DataFrame(
        {
            "episodes": scores.count(axis=1),
            "return": scores.mean(axis=1),
            "error": scores.sem(axis=1),
            "chosen": scores.index == chosen,
        }
    )
