"""Load game recordings, watch them, clone a policy and find out whether it learned.

The public API is the names in ``__all__`` here, in ``rltoolkit.plot``, ``rltoolkit.scene`` and each
``rltoolkit.games.<name>``. Every other module is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rltoolkit import games  # noqa: F401 (it registers the Gymnasium environments)

__version__ = "0.2.0"

if TYPE_CHECKING:
    from rltoolkit import plot, scene
    from rltoolkit._files.inputs import File
    from rltoolkit.bc.audit import audit
    from rltoolkit.bc.clone import clone
    from rltoolkit.bc.comparison import compare, sweep
    from rltoolkit.bc.evaluation import evaluate
    from rltoolkit.bc.explanation import explain
    from rltoolkit.bc.policy import Policy, load_policy
    from rltoolkit.bc.rollout import rollout
    from rltoolkit.bc.run import Run
    from rltoolkit.dataset.conversion import convert
    from rltoolkit.dataset.dataset import Dataset
    from rltoolkit.dataset.featurize import featurize
    from rltoolkit.environment import GameEnv
    from rltoolkit.episode import Demos, Episode
    from rltoolkit.errors import DataWarning, FormatError, Problem
    from rltoolkit.game import Features, Game, Recording, Track
    from rltoolkit.index import Index
    from rltoolkit.loading.reading import Scan, load, scan
    from rltoolkit.loading.registry import register
    from rltoolkit.loading.samples import sample
    from rltoolkit.spec import Group, Head, Spec, category_code
    from rltoolkit.viz.explore import explore
    from rltoolkit.viz.replay import replay

__all__ = [
    "DataWarning",
    "Dataset",
    "Demos",
    "Episode",
    "Features",
    "File",
    "FormatError",
    "Game",
    "GameEnv",
    "Group",
    "Head",
    "Index",
    "Policy",
    "Problem",
    "Recording",
    "Run",
    "Scan",
    "Spec",
    "Track",
    "audit",
    "category_code",
    "clone",
    "compare",
    "convert",
    "evaluate",
    "explain",
    "explore",
    "featurize",
    "load",
    "load_policy",
    "plot",
    "register",
    "replay",
    "rollout",
    "sample",
    "scan",
    "scene",
    "sweep",
]

# Imported on first use, so that `import rltoolkit` loads no torch, numba, duckdb or matplotlib.
_HOMES = {
    "DataWarning": "errors",
    "Dataset": "dataset.dataset",
    "Demos": "episode",
    "Episode": "episode",
    "Features": "game",
    "File": "_files.inputs",
    "FormatError": "errors",
    "Game": "game",
    "GameEnv": "environment",
    "Group": "spec",
    "Head": "spec",
    "Index": "index",
    "Policy": "bc.policy",
    "Problem": "errors",
    "Recording": "game",
    "Run": "bc.run",
    "Scan": "loading.reading",
    "Spec": "spec",
    "Track": "game",
    "audit": "bc.audit",
    "category_code": "spec",
    "clone": "bc.clone",
    "compare": "bc.comparison",
    "convert": "dataset.conversion",
    "evaluate": "bc.evaluation",
    "explain": "bc.explanation",
    "explore": "viz.explore",
    "featurize": "dataset.featurize",
    "load": "loading.reading",
    "load_policy": "bc.policy",
    "register": "loading.registry",
    "replay": "viz.replay",
    "rollout": "bc.rollout",
    "sample": "loading.samples",
    "scan": "loading.reading",
    "sweep": "bc.comparison",
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "scene"):
        return importlib.import_module(f"rltoolkit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'rltoolkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rltoolkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "games"]
