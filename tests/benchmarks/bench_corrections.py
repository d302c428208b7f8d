"""Cloning in ``Arena-v1``, and what the scripted player's corrections are worth.

Every clone has default settings and the scripted player's delay of 6 steps. Each is played on the
same 64 unseen episodes of 60 seconds, as are the random and the scripted player.

A clone: 30 demonstrations, of which a fifth are held out.

Corrections: a first clone has 3 demonstrations, and a fourth to score it on. In each of 3
rounds it plays 2 episodes in which the scripted player takes over after its mistakes, and is then
tuned with ``clone(all so far, val, init=policy)``. Its rival has the same start and rounds,
but in each gets as many examples as that round's corrections gave, from further demonstrations.
"""

import gymnasium
import numpy as np

import rltoolkit as rl
from tests.benchmarks.measure import Figure

ARENA = "rltoolkit/Arena-v1"
DELAY = 6
SEEDS, FIRST_SCORED, EPISODES = (0, 1, 2), 0, 64
DEMONSTRATIONS, FEW, ROUNDS, EPISODES_A_ROUND = 30, 3, 3, 2


def returns(player):
    played = rl.rollout(player, ARENA, episodes=EPISODES, seed=FIRST_SCORED)
    return played.summary()["return"].to_numpy()


def demonstrations(seed, count=DEMONSTRATIONS):
    return rl.rollout("scripted", ARENA, episodes=count, seed=10_000 * (seed + 1))


def full_clone(demos, seed, delay=DELAY):
    return rl.clone(*rl.featurize(demos, delay=delay).split(0.2, seed=seed), seed=seed).policy


def rounds(demos, seed):
    """The first clone, the corrected one, its rival, and the examples that each of those gained."""
    old, val = rl.featurize(demos[:FEW], delay=DELAY), rl.featurize(demos[FEW], delay=DELAY)
    further = rl.featurize(demos[FEW + 1 :], delay=DELAY)
    first = corrected = rival = rl.clone(old, val, seed=seed).policy
    watched, taught = gymnasium.make(ARENA, corrections=True), old
    for number in range(ROUNDS):
        start = 10_000 * (seed + 1) + 1000 * (number + 1)
        played = rl.rollout(corrected, watched, episodes=EPISODES_A_ROUND, seed=start)
        taught += rl.featurize(played, like=first)
        corrected = rl.clone(taught, val, init=corrected, seed=seed).policy
        gained = len(taught) - len(old)
        plain = old + further.filter(np.arange(len(further)) < gained)
        assert len(plain) == len(taught)
        rival = rl.clone(plain, val, init=rival, seed=seed).policy
    return first, corrected, rival, gained


def with_error(by_seed):
    """The mean of (seeds, episodes) returns. Its error counts both seeds and episodes."""
    spreads = (by_seed.mean(axis=axis).var(ddof=1) / by_seed.shape[1 - axis] for axis in (0, 1))
    return f"{by_seed.mean():.0f} ± {sum(spreads) ** 0.5:.0f}"


def run(scratch):
    random, scripted = returns("random").mean(), returns("scripted").mean()
    scores, gains = [], []
    for seed in SEEDS:
        demos = demonstrations(seed)
        *policies, gained = rounds(demos, seed)
        scores.append([returns(policy) for policy in (full_clone(demos, seed), *policies)])
        gains.append(gained)
    full, first, corrected, rival = np.swapaxes(scores, 0, 1)
    yield Figure(
        "a clone in Arena-v1, random to scripted",
        100 * (full.mean() - random) / (scripted - random),
        80,
        "%",
        detail=f"{with_error(full)}, by seed {full.mean(axis=1).round()}; "
        f"random {random:.0f}, scripted {scripted:.0f}",
    )
    yield Figure(
        "return after corrections, to that after plain frames",
        corrected.mean() / rival.mean(),
        1,
        detail=f"{with_error(corrected)} against {with_error(rival)}, a lead of "
        f"{with_error(corrected - rival)}, by seed {(corrected - rival).mean(axis=1).round()}; "
        f"from {with_error(first)}; {gains} further examples",
    )
