"""How much more should I record? `sweep` over the amount of HaxBall play, and the margin of each.

The data is the 30 matches that `haxball.matches` gives for learning, at a delay of 4, with a fifth
held out. Clones have 128 hidden units, to keep this short, and default settings otherwise. Each
plays 1,000 points against the chaser from moments of the 9 test matches. Errors are standard
errors over the three seeds.
"""

import os
from pathlib import Path

import numpy as np

import rltoolkit as rl
from tests.benchmarks.measure import Figure
from tests.people import haxball, scoring

POINTS = 1000
SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


def run(scratch):
    if not (folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")):
        return
    learned, reported = haxball.matches(Path(folder))
    train, val = rl.featurize(learned, delay=4).split(0.2, seed=0)
    runs = rl.sweep(train, val, {"share": SHARES}, hidden=128, folder=scratch / "curve-share")
    margins = [
        scoring.haxball_play(each.policy, reported, POINTS, each.config["seed"])[0].mean()
        for each in runs
    ]
    table = rl.compare(runs).to_dict("records")
    for row, own in zip(table, np.reshape(margins, (len(SHARES), -1)), strict=True):
        detail = (
            f"+- {own.std(ddof=1) / len(own) ** 0.5:.3f}; {row['examples'] / 30 / 60:.0f} minutes; "
            f"val_loss {row['val_loss']:.3f}"
        )
        yield Figure(f"haxball, share {row['share']:g}: margin", own.mean(), 0, "", detail=detail)
