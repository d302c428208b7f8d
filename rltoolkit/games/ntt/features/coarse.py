"""Exact entities reduced to what the original recorder logs, for recordings and the arena alike."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rltoolkit.games.ntt.constants import DAMAGE_SCALE, PORTAL_RANGE, POSITION_SCALE, SPEED_SCALE
from rltoolkit.games.ntt.features.kernel import ENEMY, PORTAL, PROJECTILE, Columns

SHOT_COLUMNS = ("x", "y", "hspeed", "vspeed", "damage")
_SCALES = np.array([POSITION_SCALE] * 2 + [SPEED_SCALE] * 2 + [DAMAGE_SCALE], np.float32)
_LIMITS = np.array([np.inf, np.inf, 1, 1, 1], np.float32)
_FLOORS = -_LIMITS


def scaled_shots(shots: ArrayLike) -> np.ndarray:
    """(N, `SHOT_COLUMNS`) as the original recorder divides and clips them, before it prints."""
    scaled = np.asarray(shots).reshape(-1, len(SHOT_COLUMNS)) / _SCALES
    return np.minimum(np.maximum(scaled, _FLOORS), _LIMITS)  # Much quicker than clip for a few.


def coarse_shots(shots: ArrayLike) -> np.ndarray:
    """(N, `SHOT_COLUMNS`) as they are read back from its two decimals."""
    return scaled_shots(shots).round(2) * _SCALES


def coarse_portals(dx: Any, dy: Any) -> tuple[Any, Any]:
    """Offsets from the player, cut to the furthest that dialect D can tell."""
    share = PORTAL_RANGE / np.maximum(np.hypot(dx, dy), PORTAL_RANGE)
    return dx * share, dy * share


def coarsened(player: Columns, entities: Columns, spans: np.ndarray) -> tuple[Columns, np.ndarray]:
    """Exact entities and their spans, reduced to what the original recorder logs.

    The caller has marked as `UNSEEN` the shots that it misses, and the portal if that is too.
    """
    counts = spans[1] - spans[0]
    rows = np.repeat(np.arange(len(counts)), counts)
    chosen = (spans[1] - counts.cumsum())[rows] + np.arange(len(rows))
    groups = entities["group"][chosen]
    logged_at_all = (groups == ENEMY) | (groups == PROJECTILE) | (groups == PORTAL)
    rows, chosen = rows[logged_at_all], chosen[logged_at_all]
    dx, dy = (entities[axis][chosen] - player[axis][rows] for axis in "xy")
    chosen = chosen[np.lexsort((np.hypot(dx, dy), rows))]
    seen = {name: values[chosen] for name, values in entities.items()}
    shot = seen["group"] == PROJECTILE
    logged = coarse_shots(np.column_stack([seen[name] for name in SHOT_COLUMNS]))
    for name, values in zip(SHOT_COLUMNS, logged.T, strict=True):
        seen[name] = np.where(shot, values, seen[name] if name in ("x", "y") else 0)
    if (portal := seen["group"] == PORTAL).any():
        x, y = (player[axis][rows[portal]] for axis in "xy")
        dx, dy = coarse_portals(seen["x"][portal] - x, seen["y"][portal] - y)
        seen["x"][portal], seen["y"][portal] = x + dx, y + dy
    edges = np.searchsorted(rows, np.arange(len(counts) + 1))
    return {**seen, "coarse": shot.astype(np.float32)}, np.stack([edges[:-1], edges[1:]])
