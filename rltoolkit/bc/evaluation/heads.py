"""``evaluate(by="head")``: each head's scores beside its baselines."""

from __future__ import annotations

import numpy as np
import pandas as pd

from rltoolkit.bc.evaluation.reliability import calibration_error
from rltoolkit.bc.provenance.baselines import baseline_nlls, fit_baselines
from rltoolkit.bc.scores import Scored, mean_of, misses, rest_class
from rltoolkit.dataset.dataset import Dataset

_RESAMPLES = 1000


def head_table(scored: Scored, tolerance: int) -> pd.DataFrame:
    provenance, data = scored.policy.provenance, scored.data
    labels, previous = data.labels(), data.labels(after=data.delay - 1)
    # A policy may have stored none. Fitting them on the scored data can only flatter them.
    blind = baseline_nlls(provenance.baselines or fit_baselines(data), data)
    rows, later = [], []
    for column, head in scored.heads():
        given, last = scored.actions[:, column], previous[:, column]
        chosen, commonest = scored.chosen[:, column], provenance.commonest[column]
        follows = ~np.isnan(last + given)
        changes = follows & (last != labels[:, column])
        wrong, error = misses(head, chosen, given)
        constant = misses(head, np.full(len(given), commonest), given)
        repeated = misses(head, last[follows], given[follows])
        row = {
            "accuracy": 1 - mean_of(wrong),
            "nll": mean_of(scored.nll[:, column]),
            "majority": 1 - mean_of(constant[0]),
            "repeat_last": 1 - mean_of(repeated[0]),
            "change_accuracy": 1 - mean_of(wrong[changes]),
            "changes": int(changes.sum()),
        }
        row["accuracy_low"], row["accuracy_high"] = _interval(1 - wrong, data.episode_numbers)
        if head.kind != "categorical":
            row["error"] = mean_of(error)
            row["majority_error"], row["repeat_last_error"] = (
                mean_of(constant[1]),
                mean_of(repeated[1]),
            )
        if not head.discrete:
            row["error_low"], row["error_high"] = _interval(error, data.episode_numbers)
        rows.append(row)
        precision = recall = np.nan
        if (rest := rest_class(head, commonest)) is not None:
            precision, recall = _presses(data, labels[:, column], chosen, rest, tolerance)
        later.append(
            {
                "habit_nll": mean_of(scored.habit_nll[:, column]),
                "majority_nll": blind[column][0],
                "repeat_last_nll": blind[column][1],
                "majority_change_accuracy": 1 - mean_of(constant[0][changes]),
                "press_precision": precision,
                "press_recall": recall,
                "calibration_error": calibration_error(scored, column),
            }
        )
    # The headline scores come first, whichever of them these heads have.
    heads = pd.Index([head.name for _, head in scored.heads()], name="head")
    return pd.DataFrame(rows, heads).join(pd.DataFrame(later, heads))


def _interval(values: np.ndarray, episodes: np.ndarray) -> tuple[float, float]:
    """Of the mean, by resampling whole episodes: steps within one are far from independent."""
    episodes, values = episodes[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(episodes)
    sums, counts = np.bincount(episodes, values)[counts > 0], counts[counts > 0]
    if len(counts) < 2:
        return np.nan, np.nan
    picks = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    low, high = np.quantile(sums[picks].sum(axis=1) / counts[picks].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)


def _presses(
    data: Dataset, given: np.ndarray, chosen: np.ndarray, rest: int, tolerance: int
) -> tuple[float, float]:
    """(precision, recall). Each press can match only one, so that jitter earns nothing."""
    # A press shows only against a known step before it.
    begins = data.stretch_begins() | np.isnan(given + np.roll(given, 1))
    # A time at which no two classes, or stretches, are within the tolerance of one another.
    times = np.arange(len(data)) + (tolerance + 1) * np.cumsum(data.stretch_begins())

    def moments(classes: np.ndarray) -> list[int]:
        pressed = ~begins & (classes != np.roll(classes, 1)) & (classes != rest)
        apart = classes[pressed].astype(np.int64) * (times[-1] + tolerance + 1)
        return sorted((apart + times[pressed]).tolist())

    true, own = moments(given), moments(chosen)
    hits = position = 0
    for moment in true:
        while position < len(own) and own[position] < moment - tolerance:
            position += 1
        if position < len(own) and own[position] <= moment + tolerance:
            hits, position = hits + 1, position + 1
    return hits / len(own) if own else np.nan, hits / len(true) if true else np.nan
