"""What guidance and its limit are worth, on the suite's clones of seed 0.

Only the play changes, on the same episodes as in bench_suite.py, whose clones are kept in the
scratch folder. Errors are those of the episodes.
"""

import math
import os
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from tests.benchmarks.measure import Figure
from tests.people import suite

TASKS = ("haxball", "pusht-206", *(f"overcooked-{name}" for name in suite.KITCHENS))
#: The guidance, and the most that the state may say in an option's favour.
VARIANTS = {"no guidance": (0, math.inf), "guidance 1 with no limit": (1, math.inf)}
_cloned = suite.cloned


def _with_limit(limit, *arguments, **settings):
    policy, about = _cloned(*arguments, **settings)
    policy.model.recipe["model"]["most_favour"] = limit
    return policy, about


def run(scratch):
    if not (folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")):
        return
    torch.set_num_threads(1)
    for task in TASKS:
        for name, (guidance, limit) in VARIANTS.items():
            with patch.object(suite, "cloned", partial(_with_limit, limit)):
                result = suite.TASKS[task](
                    Path(folder), 0, kept=scratch / f"{task}-0", guidance=guidance
                )
            scores = result["scores"]
            detail = f"+- {scores.std(ddof=1) / len(scores) ** 0.5:.3f}"
            detail += "".join(
                f"; {k} {result[k]:.3g}" for k in ("changes", "waiting") if k in result
            )
            yield Figure(f"{task}: {name}", scores.mean(), 0, "", detail=detail)
