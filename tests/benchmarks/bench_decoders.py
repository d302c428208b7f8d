"""Whether the decoders cost anything where the network alone already plays well.

For training seeds 0, 1 and 2, a default clone plays in its own way, and then as its network's
likeliest input (``sample=False``), on the same episodes. The figure is the first's mean return less
the second's, and its floor is minus the standard error of the second. The real demonstrations are
read from ``RLTOOLKIT_THIRD_PARTY_DATA``, and left out if that is not set.
"""

import os
from pathlib import Path

import numpy as np

import rltoolkit as rl
from tests.benchmarks.measure import Figure
from tests.third_party import cartpole, mountain_car


def _games():
    if folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA"):
        yield "MountainCar-v0", rl.Dataset.from_arrays(*mountain_car(Path(folder))), 100
        yield "CartPole-v1", rl.Dataset.from_arrays(*cartpole(Path(folder))), 100
    yield "rltoolkit/Arena-v0", rl.featurize(rl.load(rl.sample("ntt")), delay="auto"), 40
    yield "rltoolkit/Flight-v0", rl.featurize(rl.load(rl.sample("altitude"))), 100


def _returns(policies, env, episodes, sample):
    """(seeds, episodes)."""
    played = [rl.rollout(each, env, episodes=episodes, sample=sample) for each in policies]
    return np.array([each.summary()["return"] for each in played])


def run(scratch):
    for env, data, episodes in _games():
        policies = [rl.clone(*data.split(seed=seed), seed=seed).policy for seed in range(3)]
        own, network = (_returns(policies, env, episodes, sample) for sample in (None, False))
        error = network.mean(axis=0).std(ddof=1) / episodes**0.5
        detail = (
            f"{own.mean():.2f} of {own.mean(axis=1).round(2)} against {network.mean():.2f} of "
            f"{network.mean(axis=1).round(2)}; {repr(policies[0]).split('sampling: ')[1][:-1]}"
        )
        yield Figure(
            f"{env}: own way less the network's", (own - network).mean(), -error, "", detail=detail
        )
