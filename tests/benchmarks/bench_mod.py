"""Our NTT recorder: its work in a frame, and what its format is worth to a clone.

Work: the mod runs in the tests' GML interpreter, which counts the syntax nodes that it evaluates.
This is a count and no timing, since the game cannot run here.

Cloning: the arena's scripted player plays the same 30 runs under each recorder. ``featurize`` with
``delay="auto"``, ``split(0.2)`` and ``clone`` run with default settings, for three seeds. "Both"
takes half of the runs from each format, as they are and again with ours coarsened to the
original's view. Each clone plays the same 30 unseen episodes of ``Arena-v1``, seeing the world as
it did in training; a clone of both as they are sees it exactly. Its score is how far its mean
return goes from a uniformly random player's to the scripted player's.
"""

import tempfile
from pathlib import Path

import numpy as np

import rltoolkit as rl
from rltoolkit.games.ntt.sim.sample import record_run
from tests.benchmarks.measure import Figure
from tests.games.ntt.mod.crowd import crowded_game, work

ARENA = "rltoolkit/Arena-v1"
RUNS = 30
SEEDS = (0, 1, 2)
EPISODES = 30


def frame_work(folder):
    empty, crowded, doubled = (work(crowded_game(folder, 200 * n, 500 * n))[0] for n in range(3))
    yield Figure(
        "a frame's work, with twice 200 enemies and 500 shots",
        doubled / crowded,
        2,
        at_most=True,
        detail=f"{doubled:,} operations against {crowded:,}; {empty:,} in an empty level",
    )


def record(folder):
    for number in range(1, RUNS + 1):
        record_run(folder / "original", number, original=True)
        record_run(folder / "ours", number, original=False)


def settings(folder):
    """Each one's episodes, and its options for ``featurize``."""
    original, ours = (list(rl.load(folder / name)) for name in ("original", "ours"))
    both = original[::2] + ours[1::2]
    return {
        "the original's format": (original, {}),
        "our format": (ours, {}),
        "both": (both, {}),
        "both, ours coarsened": (both, {"recorder": "original"}),
    }


def returns(player):
    return rl.rollout(player, ARENA, episodes=EPISODES, seed=0).summary()["return"].to_numpy()


def trial(data, seed):
    """A clone's returns, and its held-out accuracy on the steps where the move changes."""
    train, val = data.split(0.2, seed=seed)
    policy = rl.clone(train, val, seed=seed).policy
    return returns(policy), rl.evaluate(policy, val).loc["move", "change_accuracy"]


def figure(name, trials, random, scripted):
    played, accuracies = map(np.array, zip(*trials, strict=True))
    error = played.mean(axis=0).std(ddof=1) / EPISODES**0.5
    means = " ".join(f"{mean:.0f}" for mean in played.mean(axis=1))
    return Figure(
        f"clone, random to scripted, from {name}",
        100 * (played.mean() - random) / (scripted - random),
        0,  # These are there to compare, and have no target.
        "%",
        detail=f"returns {means} (their mean's standard error {error:.0f}); "
        f"random {random:.0f}, scripted {scripted:.0f}; "
        f"move's change accuracy {accuracies.mean():.1%}",
    )


def cloning(folder):
    record(folder)
    random, scripted = returns("random").mean(), returns("scripted").mean()
    for name, (demos, options) in settings(folder).items():
        data = rl.featurize(demos, delay="auto", **options)
        yield figure(name, [trial(data, seed) for seed in SEEDS], random, scripted)


def run(scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield from frame_work(Path(folder, "crowd"))
        yield from cloning(Path(folder))
