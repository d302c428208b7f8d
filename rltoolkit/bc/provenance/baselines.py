"""Likelihoods of two players who never look at the state.

One always draws from the training data's actions. The other draws from what followed the last
action there: a table for classes, and for a value or an angle a spread about the last one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.spec import Head

#: One head's, as JSON values. For classes: ``counts``, and ``pairs`` of (last, next, count).
#: Otherwise the ``centre`` and ``spread`` of its values, and the spread of a ``step``.
Baseline = dict[str, Any]

_LEAST_SPREAD = 1e-3


def _with_last(data: Dataset) -> Iterator[tuple[Head, np.ndarray, np.ndarray]]:
    labels, last = data.labels().astype(float), data.labels(data.delay - 1).astype(float)
    for head, given, before in zip(data.spec.heads, labels.T, last.T, strict=True):
        yield head, given[~np.isnan(given)], before[~np.isnan(given)]


def fit_baselines(data: Dataset) -> list[Baseline]:
    baselines: list[Baseline] = []
    for head, given, last in _with_last(data):
        follows = ~np.isnan(last)
        if head.discrete:
            keys = (last * head.size + given)[follows].astype(np.int64)
            pairs, counts = np.unique(keys, return_counts=True)
            table = [each.tolist() for each in (*np.divmod(pairs, head.size), counts)]
            baselines.append({"counts": np.bincount(given.astype(int)).tolist(), "pairs": table})
        else:
            centre = float(given.mean()) if head.kind == "continuous" else mean_direction(given)
            spread = _spread(head, given - centre)
            step = _spread(head, (given - last)[follows]) if follows.any() else spread
            step = max(step, _LEAST_SPREAD * spread)
            baselines.append({"centre": centre, "spread": spread, "step": step})
    return baselines


def mean_direction(degrees: np.ndarray) -> float:
    return float(np.angle(np.exp(1j * np.radians(degrees)).sum(), deg=True) % 360)


def _spread(head: Head, misses: np.ndarray) -> float:
    """The scale of the distribution that the network has for this kind of head."""
    if head.kind == "continuous":
        return float(np.sqrt(np.square(misses).mean())) or _LEAST_SPREAD
    half_angle = np.median(np.abs((misses + 180) % 360 - 180)) / 2
    return float(np.clip(math.tan(math.radians(half_angle)), _LEAST_SPREAD, 1))


def baseline_nlls(baselines: list[Baseline], data: Dataset) -> list[tuple[float, float]]:
    """For each head, the two players' mean negative log-likelihoods on ``data``, in nats.

    With no last action, as at an episode's start, the second falls back on the first.
    """
    means = []
    for fitted, (head, given, last) in zip(baselines, _with_last(data), strict=True):
        if not len(given):
            means.append((math.nan, math.nan))
            continue
        if head.discrete:
            blind, informed = _class_nlls(fitted, head.size, given.astype(int), last)
        else:
            blind = _value_nll(head, given - fitted["centre"], fitted["spread"])
            informed = _value_nll(head, given - last, fitted["step"])
        means.append((float(blind.mean()), float(np.where(np.isnan(last), blind, informed).mean())))
    return means


def _class_nlls(
    fitted: Baseline, size: int, given: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = max(size, len(fitted["counts"]))
    counts = np.bincount(np.arange(len(fitted["counts"])), fitted["counts"], size) + 0.5
    chances = (counts / counts.sum())[given]
    before, after, together = (np.array(each, np.int64) for each in fitted["pairs"])
    last = np.nan_to_num(last).astype(np.int64)
    seen = pd.Series(together, before * size + after).reindex(last * size + given, fill_value=0)
    # One imagined example drawn from the overall shares keeps an unseen pair possible.
    informed = (seen.to_numpy() + chances) / (np.bincount(before, together, size)[last] + 1)
    return -np.log(chances), -np.log(informed)


def _value_nll(head: Head, misses: np.ndarray, spread: float) -> np.ndarray:
    if head.kind == "continuous":
        return 0.5 * (misses / spread) ** 2 + math.log(spread * math.sqrt(2 * math.pi))
    half = np.radians(misses) / 2  # A wrapped Cauchy, per radian.
    return np.log(2 * math.pi * (spread * np.cos(half) ** 2 + np.sin(half) ** 2 / spread))
