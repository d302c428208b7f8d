"""Measuring whether each state was logged after the action on its row.

A new action changes how the state moves, on one exact step. In a sound recording that is the step
from the action's own row to the next. If it is the step that led to its row, the state already
shows the action.

So each feature's second difference is regressed on the changes of the action at several offsets. A
player who only reacts to the state gives no single strong offset: a reaction to a jump shows at two
neighbours alike, and a person's is spread over many.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.spec import Head

_ROWS, _FEWEST_CHANGES, _MOST_CLASSES = 30_000, 10, 12
# How many steps late the state may be. The negative ones keep slow effects from passing for those.
_LAGS = np.arange(-3, 5)
# Collisions and resets would drown an ordinary effect, but clipping hard would lose a rare one.
_CLIPPED_QUANTILES = (0.9, 0.995)
# An effect is this many times as large as at any other lag, and this many standard errors.
_SHARPNESS, _LEAST_ERRORS = 1.5, 8


@dataclass(frozen=True)
class Effect:
    """The clearest effect of one head on a feature.

    Attributes:
        lag: how many rows too early it shows. 0 is sound, and so is less.
        explained: the share that it explains of what the other lags leave.
    """

    feature: str
    lag: int
    explained: float


def find_effects(data: Dataset) -> list[Effect | None]:
    """For each head; None if it has no sharp effect."""
    positions = data.spread(_ROWS)
    actions = data.actions(positions, np.r_[_LAGS[0] - 1, _LAGS] - 1)
    known = np.isfinite(actions).all(axis=1)
    whole = known.any(axis=1)
    if whole.sum() < _FEWEST_CHANGES * len(_LAGS):
        return [None] * len(data.spec.heads)
    bends = np.diff(data.windows(positions[whole], 3).astype(float), 2, axis=1)[:, 0]
    limits = np.quantile(np.abs(bends), _CLIPPED_QUANTILES, axis=0)
    bends = np.hstack([bends.clip(-each, each) / np.maximum(each, 1e-30) for each in limits])
    return [
        max(
            _effects(_signals(head, actions[own, :, column]), bends[own[whole]], data.spec.names),
            key=lambda effect: effect.explained,
            default=None,
        )
        for column, (head, own) in enumerate(zip(data.spec.heads, known.T, strict=True))
    ]


def _signals(head: Head, actions: np.ndarray) -> list[np.ndarray]:
    """(N, steps) actions as numbers that their effect could be linear in."""
    if head.kind == "continuous":
        return [actions]
    if head.kind != "categorical":
        return [np.cos(np.radians(actions)), np.sin(np.radians(actions))]
    commonest = np.argsort(-np.bincount(actions[:, 0].astype(int), minlength=1))[:_MOST_CLASSES]
    return [actions == number for number in commonest]


def _effects(signals: list[np.ndarray], bends: np.ndarray, names: list[str]) -> Iterator[Effect]:
    totals = np.square(bends).sum(axis=0) + 1e-12
    for signal in signals:
        changes = np.diff(signal.astype(float), axis=1)
        if np.count_nonzero(changes, axis=0).min() < _FEWEST_CHANGES:
            continue
        gram = changes.T @ changes
        inverse = np.linalg.inv(gram + 1e-6 * np.trace(gram) * np.eye(len(gram)))
        slopes = inverse @ (changes.T @ bends)
        unexplained = np.maximum(totals - (slopes * (changes.T @ bends)).sum(axis=0), 0) + 1e-9
        # What the fit would lose without that one lag.
        gains = slopes**2 / np.diag(inverse)[:, None]
        second, first = np.sort(np.abs(slopes), axis=0)[-2:]
        lags = np.abs(slopes).argmax(axis=0)
        gain = gains[lags, np.arange(len(lags))]
        explained = (first > _SHARPNESS * second) * gain / (gain + unexplained)
        best = int(explained.argmax())
        if gain[best] > _LEAST_ERRORS**2 * unexplained[best] / len(bends) and explained[best]:
            yield Effect(names[best % len(names)], int(_LAGS[lags[best]]), float(explained[best]))
