"""What each part of the policy is worth, on every task of the suite, with seed 0.

The episodes are those of bench_suite.py, whose clones are kept in the scratch folder. Errors are
those of the episodes.
"""

import math
import os
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from tests.benchmarks.measure import Figure
from tests.people import suite

_cloned = suite.cloned


def _without_limit(*arguments, **settings):
    policy, about = _cloned(*arguments, **settings)
    policy.model.recipe["model"]["most_favour"] = math.inf
    return policy, about


def _played_with(guidance, task, folder, scratch):
    with patch.object(suite, "cloned", _without_limit):
        return suite.TASKS[task](folder, 0, kept=scratch / f"{task}-0", guidance=guidance)


def _without_readout_loss(task, folder, scratch):
    with patch("rltoolkit.bc.train._READOUT_WEIGHT", 0):
        return suite.TASKS[task](folder, 0)


ABLATIONS = {
    "no guidance": partial(_played_with, 0),
    "guidance 1 with no limit": partial(_played_with, 1),
    "no loss on the read-out": _without_readout_loss,
}


def run(scratch, ablations=ABLATIONS):
    if not (folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")):
        return
    torch.set_num_threads(1)
    for task in suite.TASKS:
        for name in ablations:
            result = ABLATIONS[name](task, Path(folder), scratch)
            scores = result["scores"]
            detail = f"+- {scores.std(ddof=1) / len(scores) ** 0.5:.3f}"
            detail += "".join(
                f"; {k} {result[k]:.3g}" for k in ("changes", "waiting", "nll") if k in result
            )
            yield Figure(f"{task}: {name}", scores.mean(), 0, "", detail=detail)
