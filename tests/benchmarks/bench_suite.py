"""Clones with default settings, in closed loop, on every dataset that we have.

tests/people/suite.py has the tasks. The data is read from ``RLTOOLKIT_THIRD_PARTY_DATA``, and the
simulators are those of tests/people/requirements.txt. Each figure is the mean of seeds 0, 1 and 2,
and its error is the larger of those from the episodes and from the seeds. The defaults were tuned
with seeds 10 and 11, and for HaxBall on points from the training matches.

Two tasks run at once, on one thread each. Each result is kept in the scratch folder, so a benchmark
that was stopped goes on from there.
"""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from notebooks.overcooked import KITCHENS
from tests.benchmarks.measure import Figure, standard_error
from tests.people import suite

SEEDS = (0, 1, 2)
_TARGETS = {
    "haxball": 0.42,
    "pusht-206": 0.95,
    "pusht-90": 0.9,
    "mountaincar": -115,
    "cartpole": 475,
    **{f"overcooked-{name}": paper for name, (*_, paper) in KITCHENS.items()},
}


def trial(task, seed, scratch):
    path = scratch / f"{task}-{seed}.json"
    if not path.exists():
        torch.set_num_threads(1)
        folder = Path(os.environ["RLTOOLKIT_THIRD_PARTY_DATA"])
        # Other benchmarks go on from these.
        wanted = task == "haxball" or not seed
        result = suite.TASKS[task](
            folder, seed, kept=scratch / f"{task}-{seed}" if wanted else None
        )
        path.write_text(json.dumps(result, default=lambda each: each.tolist()), encoding="utf-8")
    return json.loads(path.read_bytes())


def _figures(task, trials):
    means = {key: np.mean([each[key] for each in trials]) for key in trials[0]}
    scores = [each["scores"] for each in trials]
    score, error = np.mean(scores), standard_error(scores)
    detail = f"{score:.3f} +- {error:.3f}, of {np.mean(scores, axis=1).round(3)}; "
    detail += ", ".join(f"{key} {value:.4g}" for key, value in means.items() if key != "scores")
    if "teacher" in means:
        share, error = np.array([score - means["random"], error]) / (
            means["teacher"] - means["random"]
        )
        yield Figure(task, 100 * share, 90, "%", detail=f"+- {100 * error:.1f}; {detail}")
    else:
        yield Figure(task, score, _TARGETS[task], "", detail=detail)
    if "waiting" in means:
        apart = abs(means["waiting"] - means["people"])
        yield Figure(f"{task}: waiting, from the people's", apart, 12, "points", at_most=True)
    if "table" in means:
        yield Figure(f"{task}: changes a second", means["changes"], 5.2, "")
        yield Figure(f"{task}: changes a second", means["changes"], 6.6, "", at_most=True)
        yield Figure(
            f"{task}: NLL under the table's", 100 * (1 - means["nll"] / means["table"]), 19, "%"
        )


def run(scratch):
    if not os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA"):
        return
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        started = {t: [pool.submit(trial, t, seed, scratch) for seed in SEEDS] for t in suite.TASKS}
        results = {task: [each.result() for each in futures] for task, futures in started.items()}
    for task, trials in results.items():
        yield from _figures(task, trials)
    kitchens = [
        [each["scores"] for each in results[f"overcooked-{name}"]] for name in suite.KITCHENS
    ]
    totals = np.sum(kitchens, axis=0)
    total, error = totals.mean(), standard_error(totals)
    yield Figure("overcooked, in all", total, 550, "", detail=f"+- {error:.0f}")
