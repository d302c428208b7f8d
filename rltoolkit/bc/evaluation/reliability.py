"""Calibration: whether the model is right as often as it is sure."""

from __future__ import annotations

import numpy as np
import pandas as pd

from rltoolkit.bc.scores import Scored, misses

_BINS = 10


def _bins(scored: Scored, column: int) -> pd.DataFrame:
    """By the probability of the likeliest class, in tenths."""
    head, confidence = scored.policy.spec.heads[column], scored.confidence[:, column].astype(float)
    wrong, _ = misses(head, scored.chosen[:, column], scored.actions[:, column])
    steps = pd.DataFrame({"confidence": confidence, "accuracy": 1 - wrong}).dropna()
    bins = steps.groupby(np.minimum(steps["confidence"].to_numpy() * _BINS // 1, _BINS - 1) / _BINS)
    return bins.mean().assign(count=bins.size())


def calibration_table(scored: Scored) -> pd.DataFrame:
    """``evaluate(by="calibration")``."""
    tables = {head.name: _bins(scored, column) for column, head in scored.heads() if head.discrete}
    if not tables:
        raise ValueError("Calibration is measured for heads of classes, and this policy has none.")
    return pd.concat(tables, names=["head", "bin"])


def calibration_error(scored: Scored, column: int) -> float:
    """The expected calibration error; NaN unless the head is of classes."""
    if not scored.policy.spec.heads[column].discrete:
        return np.nan
    bins = _bins(scored, column)
    return float(
        (bins["confidence"] - bins["accuracy"]).abs() @ (bins["count"] / bins["count"].sum())
    )
