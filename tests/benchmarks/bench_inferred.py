"""Clones from inferred keys, beside clones from recorded keys.

Eight stand-in matches of 90 seconds are written twice, with and without their ``controls``. Each
set is cloned with default settings, and the clone flies 48 episodes of ``Flight-v0``. A weapon's
rate is its shots in a minute alive, counted from the energy that they cost. Figures are the mean of
seeds 0, 1 and 2. The rules of inference were tried on seed 10.
"""

import numpy as np

import rltoolkit as rl
from rltoolkit.games.altitude.sim.sample import record_match
from tests.benchmarks.measure import Figure, standard_error
from tests.people import suite

SEEDS, EPISODES, SIZES = (0, 1, 2), 48, (4, 2, 3, 1, 4, 2, 3, 2)
_WEAPONS = {"primary": 130, "secondary": 380}  # What a shot costs in the stand-in.


def trial(scratch, source, seed):
    """Each episode's return, and its shots a minute from each weapon."""
    folder = scratch / f"keys-{source}"
    folder.mkdir(exist_ok=True)
    for number, size in enumerate(SIZES):
        if not (path := folder / f"{number}.pb").exists():
            record_match(
                path, seed=number, ticks=2700, team_size=size, controls=source == "recorded"
            )
    parts = rl.featurize(rl.load(folder)).split(seed=seed)
    policy = suite.cloned(*parts, seed, scratch / f"keys-{source}-{seed}")[0]
    rows = []
    for episode in rl.rollout(
        policy, "rltoolkit/Flight-v0", episodes=EPISODES, seed=9000 + 100 * seed
    ):
        own = episode.steps[episode.steps["actor"] == episode.meta["agent"]]
        spent = -np.diff(own["energy"].to_numpy(float))[np.diff(own["frame"]) == 1]
        heavy = spent > 300
        light = spent - _WEAPONS["secondary"] * heavy > 100
        rows.append([episode.meta["return"], *(1800 * shots.mean() for shots in (light, heavy))])
    return np.array(rows)


def run(scratch):
    recorded, inferred = (
        np.array([trial(scratch, source, seed) for seed in SEEDS])
        for source in ("recorded", "inferred")
    )
    for column, name in enumerate(["return", *_WEAPONS]):
        own, theirs = inferred[..., column], recorded[..., column]
        detail = " against ".join(
            f"{s.mean():.2f} +- {standard_error(s):.2f}" for s in (own, theirs)
        )
        if name == "return":
            least = -2 * np.hypot(standard_error(own), standard_error(theirs))
            yield Figure(
                "return, less the recorded's", own.mean() - theirs.mean(), least, "", detail=detail
            )
        else:
            yield Figure(f"{name}: shots", 100 * own.mean() / theirs.mean(), 85, "%", detail=detail)
