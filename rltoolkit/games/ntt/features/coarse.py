"""Exact entities reduced to what the original recorder logs, for recordings and the arena alike."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from rltoolkit.games.ntt.constants import DAMAGE_SCALE, POSITION_SCALE, SPEED_SCALE
from rltoolkit.games.ntt.features.kernel import ITEM, PROJECTILE, Columns

SHOT_COLUMNS = ("x", "y", "hspeed", "vspeed", "damage")
_SCALES = np.array([POSITION_SCALE] * 2 + [SPEED_SCALE] * 2 + [DAMAGE_SCALE], np.float32)
_LIMITS = np.array([np.inf, np.inf, 1, 1, 1], np.float32)


def scaled_shots(shots: ArrayLike) -> np.ndarray:
    """(N, `SHOT_COLUMNS`) as the original recorder divides and clips them, before it prints."""
    return (np.reshape(shots, (-1, len(SHOT_COLUMNS))) / _SCALES).clip(-_LIMITS, _LIMITS)


def coarse_shots(shots: ArrayLike) -> np.ndarray:
    """(N, `SHOT_COLUMNS`) as they are read back from its two decimals."""
    return scaled_shots(shots).round(2) * _SCALES


def coarsened(player: Columns, entities: Columns, spans: np.ndarray) -> tuple[Columns, np.ndarray]:
    """Exact entities and their spans, reduced to what the original recorder logs."""
    counts = spans[1] - spans[0]
    rows = np.repeat(np.arange(len(counts)), counts)
    chosen = (spans[1] - counts.cumsum())[rows] + np.arange(len(rows))
    logged_at_all = entities["group"][chosen] != ITEM
    rows, chosen = rows[logged_at_all], chosen[logged_at_all]
    dx, dy = (entities[axis][chosen] - player[axis][rows] for axis in "xy")
    chosen = chosen[np.lexsort((np.hypot(dx, dy), rows))]
    seen = {name: values[chosen] for name, values in entities.items()}
    shot = seen["group"] == PROJECTILE
    logged = coarse_shots(np.column_stack([seen[name] for name in SHOT_COLUMNS]))
    for name, values in zip(SHOT_COLUMNS, logged.T, strict=True):
        seen[name] = np.where(shot, values, seen[name] if name in ("x", "y") else 0)
    edges = np.searchsorted(rows, np.arange(len(counts) + 1))
    return {**seen, "coarse": shot.astype(np.float32)}, np.stack([edges[:-1], edges[1:]])
