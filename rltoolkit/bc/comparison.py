"""`sweep` and `compare`: many runs, and one table of them."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from rltoolkit._files.atomic import StrPath
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.bc.clone import clone
from rltoolkit.bc.run import Run, read_progress
from rltoolkit.dataset.dataset import Dataset, check_window

# Runs that differ only in these are repeats of one experiment.
_NOT_SETTINGS = ("seed", "device", "examples", "automatic", "options")
_DATA_SETTINGS = ("share", "delay", "history")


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

    Beside `clone`'s arguments, ``grid`` may have ``"delay"``, ``"history"`` and ``"share"``: how
    much of ``train`` to learn from, up to 1. A share is whole episodes in an order that the seed
    picks, and the start of one more.

    Each run uses one thread, so that its result does not depend on where it ran. With ``folder``
    each is kept in a folder of its own there, and sweeping again resumes what is unfinished.
    """
    choices = {**(grid or {}), "seed": list(seeds)}
    if not all(0 < share <= 1 for share in choices.get("share", ())):
        raise ValueError("Each share must be above 0, and 1 at most.")
    if "auto" in choices.get("delay", ()):
        raise ValueError("Sweep the delay over numbers of steps. featurize estimates it.")
    trials = []
    for number, values in enumerate(itertools.product(*choices.values())):
        trial = dict(zip(choices, values, strict=True))
        if folder is not None:
            # A function's address is another in the next process.
            name = re.sub(r" at 0x\w+", "", " ".join(f"{k}={v}" for k, v in trial.items()))
            name = re.sub(r"[^\w.=]+", "-", name)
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
        rest = {key: value for key, value in settings.items() if key not in _DATA_SETTINGS}
        window = settings.get("delay", train.delay), settings.get("history", train.history)
        train, val = (_with_window(data, *window) for data in (train, val))
        return clone(_share_of(train, settings.get("share", 1), settings["seed"]), val, **rest)
    finally:
        torch.set_num_threads(threads)


def _with_window(data: Dataset, delay: int, history: int) -> Dataset:
    """The same actions, paired with the states of another ``delay`` where there are any."""
    check_window(delay, history)
    rows = data.rows + data.delay - delay
    moved = replace(data, delay=int(delay), history=int(history), rows=rows)
    return moved.subset(rows >= data.store.starts[data.rows])


def _share_of(data: Dataset, share: float, seed: int) -> Dataset:
    """With one seed, a smaller share is part of every larger one."""
    if share == 1:
        return data
    ranks = np.random.default_rng(seed).permutation(len(data.store.episode_names))
    order = np.lexsort((data.store.frames[data.rows], ranks[data.episode_numbers]))
    kept = data.subset(np.sort(order[: max(round(share * len(data)), 1)]))
    return replace(kept, origin=replace(data.origin, share=float(share)))


def compare(runs: Iterable[Run | StrPath] | Mapping[str, Run | StrPath] | StrPath) -> pd.DataFrame:
    """A row for each experiment: the mean over its seeds of each run's kept epoch.

    ``runs`` holds runs or their folders, perhaps by name, or is a folder of such folders. Runs are
    seeds of one experiment if they differ only in the seeds of training and of the split.

    The columns are the settings that differ, among them ``data``, which says how the training data
    was made. ``data_id`` and ``code_id`` tell apart data, or modules and losses, that nothing else
    does. Then come ``seeds``, ``val_loss`` and its ``val_loss_std``, each head's accuracy or
    error, ``best_epoch``, ``seconds`` and the training ``examples``.
    """
    if isinstance(runs, str | os.PathLike):
        runs = sorted(found.parent for found in Path(runs).expanduser().rglob("run.json"))
    named: Any = runs.items() if isinstance(runs, Mapping) else ((None, run) for run in runs)
    settings, scores = [], []
    for name, run in named:
        if isinstance(run, Run):
            history, config, best = run.history, run.config, run.kept
        else:
            config, stored = read_progress(Path(run).expanduser())
            history, best = stored.table(), stored.kept
        if len(history):
            score = history.loc[best].drop("train_loss").to_dict()
            score |= {"best_epoch": best, "seconds": history["seconds"].sum()}
            scores.append({**score, "examples": config["examples"]})
            settings.append({"run": name, **_settings_of(config)})
    if not scores:
        raise ValueError("There is no run with a finished epoch to compare.")
    table = pd.DataFrame(settings)
    differing = _naming_columns(table) or ["game"]
    grouped = pd.DataFrame(scores).groupby(
        [table[key] for key in differing], dropna=False, sort=False
    )
    means = grouped.mean()
    means.insert(0, "seeds", grouped.size())
    means.insert(2, "val_loss_std", grouped["val_loss"].std())
    return means.reset_index()


def _settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """What the user chose. A default that follows the amount of data is no choice of theirs."""
    settings = {**config["options"], **config, **dict.fromkeys(config["automatic"], "auto")}
    return {
        key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        for key, value in settings.items()
        if key not in _NOT_SETTINGS
    }


def _naming_columns(table: pd.DataFrame) -> list[str]:
    """Those that differ. Of the ones that mostly follow others, only as many as are needed."""
    differing = [key for key in table if table[key].nunique(dropna=False) > 1]
    experiments = len(table[differing].drop_duplicates())
    for key in filter(
        differing.copy().__contains__, ("code_id", "data_id", "val_data", "features")
    ):
        rest = [other for other in differing if other != key]
        if rest and len(table[rest].drop_duplicates()) == experiments:
            differing = rest
    return differing
