"""Which offline score tells which HaxBall clone plays best?

Sixteen deliberately varied clones learn from the 24 matches that `haxball.matches` gives for
learning, a fifth held out. Each trains for 3 epochs at a delay of 4, but for what `VARIANTS`
changes. Each is scored offline on the other 6 matches, and plays 1,000 points against the chaser
from their moments. A score's worth is its rank correlation with the margin over the clones, signed
so that +1 is a perfect guide.

All of that is done twice. The first seed chooses the score to recommend, and the second, with
another split and other points, gives the figure. Errors are from resampling the clones.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import rltoolkit as rl
from tests.benchmarks.measure import Figure
from tests.people import haxball, scoring

POINTS, SEEDS = 1000, (0, 1)
_RIVAL, _PAIRS = (
    ("rival", "rival_to_ball", "me_to_rival"),
    ("me_to_ball", "rival_to_ball", "me_to_rival"),
)
#: For each clone: what it changes in `featurize`, in its training part, and in `clone`.
VARIANTS = {
    "plain": ({}, None, {}),
    "delay 0": ({"delay": 0}, None, {}),
    "delay 2": ({"delay": 2}, None, {}),
    "delay 8": ({"delay": 8}, None, {}),
    "delay 14": ({"delay": 14}, None, {}),
    "history 4": ({"history": 4}, None, {}),
    "1 match": ({}, 1, {"epochs": None}),
    "3 matches": ({}, 3, {"epochs": None}),
    "8 matches": ({}, 8, {}),
    "16 units": ({}, None, {"hidden": 16}),
    "64 units": ({}, None, {"hidden": 64}),
    "1 epoch": ({}, None, {"epochs": 1}),
    "no relative features": ({"omit": _PAIRS}, None, {}),
    "no rival": ({"omit": _RIVAL}, None, {}),
    "balanced classes": ({}, None, {"class_weights": "balanced"}),
    "delay 0, history 2": ({"delay": 0, "history": 2}, None, {}),
}


def trained(name, seed, learned, reported, scratch):
    """(the policy, its mean margin), kept in ``scratch``."""
    folder = scratch / f"ranking-{seed}-{name}"
    if not (folder / "margin.json").exists():
        features, matches, settings = VARIANTS[name]
        train, val = rl.featurize(learned, **{"delay": 4, **features}).split(0.2, seed=seed)
        if matches:
            order = np.random.default_rng(seed).permutation(len(train.episodes))
            train = train.filter(order < matches)
        policy = rl.clone(train, val, seed=seed, **{"epochs": 3, **settings}).policy
        policy.save(folder)
        margins, *_ = scoring.haxball_play(policy, reported, POINTS, seed)
        (folder / "margin.json").write_text(json.dumps(margins.mean()), encoding="utf-8")
    return rl.load_policy(folder), json.loads((folder / "margin.json").read_bytes())


def offline_scores(policy, demos):
    """Over the three heads, and signed so that higher should be better."""
    data = rl.featurize(demos, like=policy)
    heads, style = rl.evaluate(policy, data), rl.evaluate(policy, data, by="style")
    precision, recall = heads["press_precision"].fillna(0), heads["press_recall"]
    return {
        "accuracy": heads["accuracy"].mean(),
        "nll": -heads["nll"].sum(),
        "nll_with_memory": -heads["nll_with_memory"].sum(),
        "change_accuracy": heads["change_accuracy"].mean(),
        "press F1": (2 * precision * recall / (precision + recall)).fillna(0).mean(),
        "calibration_error": -heads["calibration_error"].mean(),
        "style": -np.log(style["policy_changes"] / style["player_changes"]).abs().mean(),
    }


def correlations(table):
    """Each score's rank correlation with the margin, and its standard error."""

    def of(rows):
        return rows.corr("spearman")["margin"].drop("margin")

    resampled = [of(table.sample(frac=1, replace=True, random_state=n)) for n in range(500)]
    return of(table), pd.DataFrame(resampled).std()


def run(scratch):
    if not (folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")):
        return
    torch.set_num_threads(1)
    learned, reported = haxball.matches(Path(folder))
    same_delay = [name for name, (features, *_) in VARIANTS.items() if "delay" not in features]
    for seed in SEEDS:
        clones = {name: trained(name, seed, learned, reported, scratch) for name in VARIANTS}
        rows = [{"margin": m, **offline_scores(policy, reported)} for policy, m in clones.values()]
        table = pd.DataFrame(rows, list(clones))
        print(table.round(3).to_string(), flush=True)
        for which, part in ("all", table), ("one delay", table.loc[same_delay]):
            found, errors = correlations(part)
            for score, value in found.items():
                name = f"seed {seed}, {which} ({len(part)} clones): {score}"
                yield Figure(name, value, 0, "", detail=f"+- {errors[score]:.2f}")
