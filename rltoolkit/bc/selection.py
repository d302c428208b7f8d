"""``clone(play=)``: choosing among policies by playing them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rltoolkit._progress import progress
from rltoolkit.bc.default_sampling import TEMPERATURE
from rltoolkit.bc.player import Player
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.rollout import Instances, rewards_of
from rltoolkit.bc.sampling import Sampling

_TEMPERATURES, _CHUNK_STEPS = (1.0, TEMPERATURE, 0.4), (1, 4, 8)
# Far from `rollout`'s own, so that a user's later episodes had no part in the choice.
_FIRST_SEED = 1_000_000
_ROUND_STEPS, _FEWEST_EPISODES, _MOST_ROUND_EPISODES = 60_000, 2, 400


def other_samplings(player: Player, default: Sampling) -> Iterator[Sampling]:
    """Each differs from ``default`` in one way, and has yet to be calibrated."""
    others = [
        replace(default, temperature=each, decided=[]) for each in _TEMPERATURES if player.classes
    ]
    others += [replace(default, chunk_steps=each) for each in _CHUNK_STEPS if player.chunks]
    return (each for each in [*others, Sampling()] if each != default)


def race(policies: Sequence[Policy], env: Instances) -> pd.DataFrame:
    """A row a policy: ``episodes``, mean ``return``, its standard ``error``, and ``chosen``.

    All play the same seeds, and each round drops the worse half. The last one left then meets the
    first policy, the default, on new seeds. It must win by a standard error, since the best of
    many is often only the luckiest.
    """
    returns: list[list[float]] = [[] for _ in policies]
    left, seed = list(range(len(policies))), _FIRST_SEED
    trial = rewards_of(policies[0], env, range(seed - _FEWEST_EPISODES, seed))
    episodes_a_round = min(_ROUND_STEPS * len(trial) / sum(map(len, trial)), _MOST_ROUND_EPISODES)

    def play(numbers: list[int]) -> np.ndarray:
        nonlocal seed
        episodes = max(int(episodes_a_round / len(numbers)), _FEWEST_EPISODES)
        for number in progress(numbers, "Choosing by play", "policy"):
            played = rewards_of(policies[number], env, range(seed, seed + episodes))
            returns[number] += map(sum, played)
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
