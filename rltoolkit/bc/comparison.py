"""`sweep` and `compare`: many runs, and one table of them."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from rltoolkit._files.atomic import StrPath
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.bc.run import Run, read_progress
from rltoolkit.bc.training import clone
from rltoolkit.dataset.dataset import Dataset

# Runs that differ only in these are repeats of one experiment.
_NOT_SETTINGS = ("seed", "device", "examples")


def sweep(
    train: Dataset,
    val: Dataset,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: Iterable[int] = (0, 1, 2),
    executor: Executor | None = None,
    folder: StrPath | None = None,
    **settings: Any,
) -> list[Run]:
    """`clone` for each seed and each combination in ``grid``, such as ``{"hidden": [64, 256]}``.

    Each run uses one thread, so that its result does not depend on where it ran. With ``folder``
    each is kept in a folder of its own there, and sweeping again resumes what is unfinished.
    """
    choices = {**(grid or {}), "seed": list(seeds)}
    trials = []
    for number, values in enumerate(itertools.product(*choices.values())):
        trial = dict(zip(choices, values, strict=True))
        if folder is not None:
            name = re.sub(r"[^\w.=]+", "-", " ".join(f"{k}={v}" for k, v in trial.items()))
            place = Path(folder).expanduser().absolute() / f"{number:03d}-{name[:80]}"
            trial |= {"folder": place, "resume": True}
        trials.append({**settings, **trial})
    work = partial(_clone_on_one_thread, train, val)
    results = ordered_map(work, trials, executor) if executor else map(work, trials)
    runs = []
    for run in progress(results, "Sweeping", "run", len(trials)):
        runs.append(run)
        if run.stopped == "interrupted":
            break
    return runs


def _clone_on_one_thread(train: Dataset, val: Dataset, settings: dict[str, Any]) -> Run:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return clone(train, val, **settings)
    finally:
        torch.set_num_threads(threads)


def compare(runs: Iterable[Run | StrPath] | Mapping[str, Run | StrPath] | StrPath) -> pd.DataFrame:
    """A row for each setting: the mean over its seeds of each run's best epoch.

    ``runs`` holds runs or their folders, perhaps by name, or is a folder of such folders. The
    columns are the settings that differ, ``seeds``, ``val_loss`` and its ``val_loss_std``, each
    head's accuracy or error, the lowest ``val_decoder_loss``, ``best_epoch`` and ``seconds``.
    """
    if isinstance(runs, str | os.PathLike):
        runs = sorted(found.parent for found in Path(runs).expanduser().rglob("run.json"))
    named: Any = runs.items() if isinstance(runs, Mapping) else ((None, run) for run in runs)
    settings, scores = [], []
    for name, run in named:
        if isinstance(run, Run):
            history, config = run.history, run.config
        else:
            history, config, *_ = read_progress(Path(run).expanduser())
        if len(history):
            best = history["val_loss"].idxmin()
            score = history.loc[best].drop("train_loss").to_dict()
            if "val_decoder_loss" in history:
                score["val_decoder_loss"] = history["val_decoder_loss"].min()
            scores.append({**score, "best_epoch": best, "seconds": history["seconds"].sum()})
            shown = {
                k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in config.items()
            }
            settings.append({"run": name, **shown})
    if not scores:
        raise ValueError("There is no run with a finished epoch to compare.")
    table = pd.DataFrame(settings).drop(columns=list(_NOT_SETTINGS), errors="ignore")
    differing = [key for key in table if table[key].nunique(dropna=False) > 1] or ["game"]
    grouped = pd.DataFrame(scores).groupby(
        [table[key] for key in differing], dropna=False, sort=False
    )
    means = grouped.mean()
    means.insert(0, "seeds", grouped.size())
    means.insert(2, "val_loss_std", grouped["val_loss"].std())
    return means.reset_index()
