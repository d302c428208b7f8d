"""The one function that computes Altitude's features, for recordings and for live play.

The order in which it writes columns is that of `features.GROUPS`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rltoolkit._compile import allocation_free, inlined
from rltoolkit.games.altitude.features import GROUPS

WIDTH = sum(group.width for group in GROUPS)
#: A row a group: its first column, its slots and the columns in one slot.
LAYOUT = np.array(
    [
        (sum(earlier.width for earlier in GROUPS[:position]), group.slots, len(group.columns))
        for position, group in enumerate(GROUPS)
    ]
)

# Rows of LAYOUT, columns of the objects, and numbers from the schema.
_PLANE, _ECHO, _WALLS, _ALLIES, _ENEMIES, _SHOTS, _BALL, _ENEMY_GOAL, _OWN_GOAL = range(9)
_UID, _TYPE, _OWNER, _TEAM, _X, _Y, _ANGLE, _HEALTH, _ENERGY, _THROTTLE, _POWERUP, _STALLED = range(
    12
)
_PLANE_TYPES, _BALL_TYPE, _GOAL_TYPE, _BASE_TYPE, _TURRET_BULLET_TYPE = 5, 14, 74, 75, 77
_FIRST_SHOT_TYPE, _RED, _BLUE = 20, 3, 4

HALF_SCREEN_WIDTH, HALF_SCREEN_HEIGHT = 640.0, 360.0
#: No longer than this, a ray stays on the screen in every direction.
RAY_LENGTH = 360.0
# Pixels a tick. A longer step is a respawn, a teleport or a reused uid.
_LONGEST_PLANE_STEP, _LONGEST_SHOT_STEP = 25.0, 60.0


def wall_segments(
    outlines: Iterable[tuple[Sequence[float], Sequence[float]]], width: float, height: float
) -> np.ndarray:
    """(S, 4) x0, y0, x1, y1: the edges of closed (xs, ys) outlines, and the map's if known."""
    border = [((0, width, width, 0), (0, 0, height, height))] if width and height else []
    edges = [np.empty((0, 4))]
    for xs, ys in [*outlines, *border]:
        corners = np.array(list(zip(xs, ys, strict=False)), dtype=float).reshape(-1, 2)
        edges.append(np.hstack([corners, np.roll(corners, -1, axis=0)]))
    return np.concatenate(edges)


def geometry_walls(geometry: Any) -> np.ndarray:
    """`wall_segments` of a `MapGeometry` message."""
    outlines = [(obstacle.vertices_x, obstacle.vertices_y) for obstacle in geometry.obstacles]
    return wall_segments(outlines, geometry.max_x, geometry.max_y)


@inlined
def _rows(first: int, stop: int) -> range:
    """Unsigned, which spares numba's test for a negative index."""
    return range(np.uint64(first), np.uint64(stop))


@inlined
def _known(value: float) -> float:
    return 0.0 if math.isnan(value) else value


@inlined
def _plane_of(objects: np.ndarray, first: int, stop: int, owner: float) -> Any:
    for row in _rows(first, stop):
        if objects[row, _OWNER] == owner and 0 <= objects[row, _TYPE] < _PLANE_TYPES:
            return np.int64(row)
    return -1


@inlined
def _motion(
    now: np.ndarray, row: int, before: np.ndarray, first: int, stop: int, ticks: int
) -> tuple[Any, float, float]:
    """An object's row in the update before, and its velocity; or -1 and zeros if it is new."""
    longest = _LONGEST_PLANE_STEP if now[row, _TYPE] < _PLANE_TYPES else _LONGEST_SHOT_STEP
    for old in _rows(first, stop):
        if before[old, _UID] == now[row, _UID] and before[old, _TYPE] == now[row, _TYPE]:
            vx = (now[row, _X] - before[old, _X]) / ticks
            vy = (now[row, _Y] - before[old, _Y]) / ticks
            if vx * vx + vy * vy <= longest * longest:
                return np.int64(old), vx, vy
    return -1, 0.0, 0.0


@inlined
def _cast_rays(
    out: np.ndarray, at: int, rays: int, walls: np.ndarray, pose: tuple[float, float, float, float]
) -> None:
    x, y, cos, sin = pose
    turn_cos, turn_sin = math.cos(2 * math.pi / rays), math.sin(2 * math.pi / rays)
    for ray in range(rays):
        out[at + ray] = 1
    for wall in range(len(walls)):
        x0, y0 = walls[wall, 0] - x, walls[wall, 1] - y
        x1, y1 = walls[wall, 2] - x, walls[wall, 3] - y
        if max(min(x0, x1), min(y0, y1), -max(x0, x1), -max(y0, y1)) > RAY_LENGTH:
            continue
        dx, dy = cos, sin
        for ray in range(rays):
            # How far each end lies to the ray's side. The margin catches a ray through a corner.
            side0, side1 = dx * y0 - dy * x0, dx * y1 - dy * x1
            if side0 * side1 <= 1e-9 and abs(side1 - side0) > 1e-9:
                reach = (x0 * y1 - y0 * x1) / (side1 - side0) / RAY_LENGTH
                if 0 <= reach < out[at + ray]:
                    out[at + ray] = reach
            dx, dy = dx * turn_cos - dy * turn_sin, dx * turn_sin + dy * turn_cos


@inlined
def _place(out: np.ndarray, layout: np.ndarray, group: Any, ahead: float, left: float) -> int:
    """Make room for a thing among the nearest of its group, and write where it is.

    Returns the slot's first column, or -1 if every slot holds something nearer.
    """
    start, slots, width = layout[group, 0], layout[group, 1], layout[group, 2]
    distance, end = math.sqrt(ahead * ahead + left * left), start + slots * width
    for at in range(start, end, width):
        if out[at] == 0 or np.float32(distance) < out[at + 3]:
            for column in range(end - 1 if out[at] else 0, at + width - 1, -1):
                out[np.uint64(column)] = out[np.uint64(column - width)]
            out[at], out[at + 1], out[at + 2], out[at + 3] = 1.0, ahead, left, distance
            out[at + 4] = ahead / distance if distance else 1.0
            out[at + 5] = left / distance if distance else 0.0
            return at
    return -1


@allocation_free
def observe(
    now: np.ndarray,
    before: np.ndarray,
    spans: np.ndarray,
    walls: np.ndarray,
    width: float,
    height: float,
    on_screen: bool,
    layout: np.ndarray,
    observations: np.ndarray,
) -> None:
    """Fill (T, `WIDTH`) float32 ``observations``; a pilot with no plane gets zeros.

    Args:
        now, before: float64 matrices that start with `features.OBJECT_COLUMNS`.
        spans: (T, 6) int64. The pilot, as in the ``owner`` column; the first and stop rows of an
            update in ``now``; those of the update before it in ``before``; the ticks between.
        walls: from `wall_segments`.
        width, height: the map's, or 0 if unknown.
        on_screen: whether to hide what a 1280 by 720 screen centred on the plane would not show.
        layout: `LAYOUT`.
    """
    for step in range(len(spans)):
        out = observations[step]
        for column in _rows(0, len(out)):
            out[column] = 0
        pilot, ticks = float(spans[step, 0]), max(spans[step, 5], 1)
        first, stop = spans[step, 1], min(spans[step, 2], len(now))
        old_first, old_stop = spans[step, 3], min(spans[step, 4], len(before))
        own = _plane_of(now, first, stop, pilot)
        if own < 0:
            continue

        x, y, angle = _known(now[own, _X]), _known(now[own, _Y]), _known(now[own, _ANGLE])
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        team = now[own, _TEAM]
        attack = 1.0 if team == _RED else -1.0 if team == _BLUE else 0.0
        old, vx, vy = _motion(now, own, before, old_first, old_stop, ticks)
        at = layout[_PLANE, 0]
        out[at], out[at + 1] = now[own, _TYPE], _known(now[own, _POWERUP])
        out[at + 2] = now[own, _POWERUP] == _BALL_TYPE
        for gauge in range(3):
            out[at + 3 + gauge] = _known(now[own, _HEALTH + gauge]) / 1000
        out[at + 6], out[at + 7] = _known(now[own, _STALLED]), math.sqrt(vx * vx + vy * vy) / 10
        out[at + 8], out[at + 9] = cos, sin
        if width > 0 and height > 0:
            out[at + 10], out[at + 11] = 2 * x / width - 1, 2 * y / height - 1
            dx, dy = (width / 2 - x) / HALF_SCREEN_WIDTH, (height / 2 - y) / HALF_SCREEN_WIDTH
            out[at + 12], out[at + 13] = dx * cos + dy * sin, dy * cos - dx * sin
        out[at + 14], out[at + 15] = attack * cos, -attack * sin
        if old >= 0:
            at = layout[_ECHO, 0]
            out[at] = _known((angle - before[old, _ANGLE] + 180) % 360 - 180) / ticks / 10
            out[at + 1] = _known(now[own, _THROTTLE] - before[old, _THROTTLE]) / ticks / 100
            out[at + 2] = _known(now[own, _ENERGY] - before[old, _ENERGY]) / ticks / 100
        _cast_rays(out, layout[_WALLS, 0], layout[_WALLS, 2], walls, (x, y, cos, sin))

        for row in _rows(first, stop):
            kind, dx, dy = now[row, _TYPE], now[row, _X] - x, now[row, _Y] - y
            hidden = on_screen and (abs(dx) > HALF_SCREEN_WIDTH or abs(dy) > HALF_SCREEN_HEIGHT)
            if np.int64(row) == own or hidden or math.isnan(kind + dx + dy):
                continue
            ahead = (dx * cos + dy * sin) / HALF_SCREEN_WIDTH
            left = (dy * cos - dx * sin) / HALF_SCREEN_WIDTH
            its_team = now[row, _TEAM]
            if math.isnan(its_team):
                owners_plane = _plane_of(now, first, stop, now[row, _OWNER])
                its_team = now[owners_plane, _TEAM] if owners_plane >= 0 else its_team
            hostile = its_team != team and now[row, _OWNER] != pilot
            is_plane = 0 <= kind < _PLANE_TYPES
            carries = is_plane and now[row, _POWERUP] == _BALL_TYPE

            if kind in (_GOAL_TYPE, _BASE_TYPE):
                # Whose team a goal names is not documented, but red does defend the left.
                if attack != 0 and width > 0:
                    hostile = attack * (now[row, _X] - width / 2) > 0
                _place(out, layout, _ENEMY_GOAL if hostile else _OWN_GOAL, ahead, left)
                continue
            is_shot = _FIRST_SHOT_TYPE <= kind < _GOAL_TYPE or kind == _TURRET_BULLET_TYPE
            if not (is_plane or kind == _BALL_TYPE or (is_shot and hostile)):
                continue
            _, vx, vy = _motion(now, row, before, old_first, old_stop, ticks)
            forward, sideways = (vx * cos + vy * sin) / 10, (vy * cos - vx * sin) / 10
            if carries or kind == _BALL_TYPE:
                at = _place(out, layout, _BALL, ahead, left)
                if at >= 0:
                    out[at + 6], out[at + 7] = forward, sideways
                    out[at + 8], out[at + 9] = carries and not hostile, carries and hostile
            if kind != _BALL_TYPE:
                group = _SHOTS if is_shot else _ENEMIES if hostile else _ALLIES
                at = _place(out, layout, group, ahead, left)
                if at >= 0:
                    out[at + 6], out[at + 7], out[at + 8] = forward, sideways, kind
                if at >= 0 and is_plane:
                    heading = math.radians(_known(now[row, _ANGLE]) - angle)
                    out[at + 9], out[at + 10] = math.cos(heading), math.sin(heading)
                    out[at + 11] = carries
