"""Load game recordings, watch them, clone a policy and find out whether it learned.

The public API is the names in ``__all__`` here, in ``rltoolkit.plot`` and in each
``rltoolkit.games.<name>``. Every other module is private and may change.
"""

import importlib
from typing import Any

import rltoolkit.sim  # noqa: F401 (registers the Gymnasium environments)

__version__ = "0.1.0"

# Imported on first use, so that `import rltoolkit` loads no torch, numba, duckdb or matplotlib.
_HOMES = {
    "DataWarning": "errors",
    "Dataset": "dataset.dataset",
    "Demos": "episode",
    "Episode": "episode",
    "Features": "game",
    "FormatError": "errors",
    "Game": "game",
    "Group": "spec",
    "Head": "spec",
    "Index": "index",
    "Policy": "bc.policy",
    "Problem": "errors",
    "Recording": "game",
    "Run": "bc.run",
    "Track": "game",
    "audit": "bc.audit",
    "clone": "bc.training",
    "compare": "bc.comparison",
    "evaluate": "bc.evaluation",
    "explore": "viz.explore",
    "featurize": "dataset.featurize",
    "load": "games.loading",
    "load_policy": "bc.policy",
    "replay": "viz.replay",
    "rollout": "bc.rollout",
    "sample": "sim.samples",
    "scan": "games.loading",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("rltoolkit.viz.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'rltoolkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rltoolkit.{_HOMES[name]}"), name)
