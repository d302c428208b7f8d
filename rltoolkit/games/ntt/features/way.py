"""The way round the walls, and what a wall hides, from a level's floor."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rltoolkit._compile import compiled, inlined
from rltoolkit.games.ntt.features import GROUPS
from rltoolkit.games.ntt.features.kernel import ENEMY, PORTAL, STARTS, UNIT, Columns, frozen

#: Pixels: a wall's width, and the smallest floor tile's.
CELL = 16
_MOST_CELLS = 1024 * 1024  # Far more than any level, so a wild tile takes no memory.
_LOOK_AHEAD = 12  # Cells of the path that may be cut short by a straight line.
_BODY = 0.45  # The room, in cells, that such a line must leave on each side.
_ENEMIES, _TARGET = (group for group in GROUPS[2] if group.name in ("enemies", "target"))
_WAY_AT, _TARGET_AT, _ENEMIES_AT = (STARTS[2][name] for name in ("way", "target", "enemies"))
_LAYOUT = np.array(
    [_WAY_AT, _TARGET_AT, _TARGET.width, _ENEMIES_AT, _ENEMIES.slots, len(_ENEMIES.columns)]
)


class Ground(NamedTuple):
    """``cells`` is (rows, columns), true on floor, with a border of wall and its corner's place."""

    cells: np.ndarray
    left: float
    top: float


def ground_of(x: np.ndarray, y: np.ndarray, size: np.ndarray) -> Ground | None:
    """From square tiles' corners and sizes. None if they make no usable map."""
    known = np.isfinite(x + y) & (size > 0) & (size <= 4 * CELL)
    if not known.any():
        return None
    x, y, across = x[known], y[known], np.ceil(size[known] / CELL).astype(np.int64)
    left, top = float(x.min()) - CELL, float(y.min()) - CELL
    if (float(x.max()) - left) * (float(y.max()) - top) > _MOST_CELLS * CELL**2:
        return None
    columns, rows = (np.round(each / CELL).astype(np.int64) for each in (x - left, y - top))
    cells = np.zeros(((rows + across).max() + 1, (columns + across).max() + 1), bool)
    for down, right in np.ndindex(across.max(), across.max()):
        covers = across > max(down, right)
        cells[rows[covers] + down, columns[covers] + right] = True
    return Ground(cells, left, top)


def add_ways(
    out: np.ndarray, ground: Ground, player: Columns, entities: Columns, spans: np.ndarray
) -> None:
    """Fill in ``way``, ``target`` and ``behind_wall``. The arguments are `kernel.observe`'s."""
    x, y, entity_x, entity_y = (frozen(each[axis]) for each in (player, entities) for axis in "xy")
    groups, spans = frozen(entities["group"]), np.ascontiguousarray(spans)
    _fill_ways(*ground, x, y, entity_x, entity_y, groups, spans, _LAYOUT, out)


def in_sight(ground: Ground, x: float, y: float, dx: float, dy: float) -> bool:
    """Whether no wall lies between a place and another at this offset from it."""
    u, v = (x - ground.left) / CELL, (y - ground.top) / CELL
    return _is_in_sight(ground.cells, u, v, dx / CELL, dy / CELL)


@compiled
def _is_in_sight(cells: np.ndarray, u: float, v: float, du: float, dv: float) -> bool:
    return _is_clear(cells, u, v, du, dv, 0.0)


@inlined
def _cell(cells: np.ndarray, u: float, v: float) -> int:
    """The floor cell at a place, as a position in the flattened grid; -1 for none."""
    if 0 <= u < cells.shape[1] and 0 <= v < cells.shape[0] and cells[int(v), int(u)]:
        return int(v) * cells.shape[1] + int(u)
    return -1


@inlined
def _is_clear(cells: np.ndarray, u: float, v: float, du: float, dv: float, room: float) -> bool:
    """Whether a square of half-width ``room`` can go straight there. The ends are not tested."""
    steps = int(2 * math.hypot(du, dv)) + 1
    for step in range(1, steps):
        at_u, at_v = u + du * step / steps, v + dv * step / steps
        for corner in range(4 if room else 1):
            right, down = room * (corner % 2 * 2 - 1), room * (corner // 2 * 2 - 1)
            if _cell(cells, at_u + right, at_v + down) < 0:
                return False
    return True


@inlined
def _search(
    cells: np.ndarray,
    start: int,
    goals: np.ndarray,
    least: int,
    came_from: np.ndarray,
    queue: np.ndarray,
) -> tuple[int, int]:
    """Breadth first, to a cell whose goal is ``least`` or more: it or -1, and the cells queued."""
    width = cells.shape[1]
    queue[0], came_from[start], queued = start, start, 1
    for position in range(len(queue)):
        if position == queued:
            break
        here = queue[position]
        if goals[here] >= least:
            return here, queued
        for there in (here - width, here + width, here - 1, here + 1):
            if came_from[there] < 0 and cells[there // width, there % width]:
                queue[queued], came_from[there] = there, here
                queued += 1
    return -1, queued


@inlined
def _first_leg(
    cells: np.ndarray, u: float, v: float, end: int, came_from: np.ndarray
) -> tuple[float, float, float]:
    """The offset of the path's furthest cell that lies straight ahead, and the whole length."""
    steps, here = 0, end
    while came_from[here] != here:
        steps, here = steps + 1, came_from[here]
    here, left = end, steps
    while True:
        du, dv = here % cells.shape[1] + 0.5 - u, here // cells.shape[1] + 0.5 - v
        if left <= 1 or (left <= _LOOK_AHEAD and _is_clear(cells, u, v, du, dv, _BODY)):
            return du, dv, math.hypot(du, dv) + steps - left
        here, left = came_from[here], left - 1


@compiled
def _fill_ways(
    cells: np.ndarray,
    left: float,
    top: float,
    x: np.ndarray,
    y: np.ndarray,
    entity_x: np.ndarray,
    entity_y: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
    layout: np.ndarray,
    out: np.ndarray,
) -> None:
    way, target, target_width, enemies, slots, slot_width = layout
    goals, came_from = np.full(cells.size, -1), np.full(cells.size, -1)
    queue = np.full(cells.size, -1)
    for row in range(len(x)):
        u, v = (x[row] - left) / CELL, (y[row] - top) / CELL
        start = _cell(cells, u, v)
        if start < 0:  # In a tunnel that was dug after the floor was recorded.
            continue
        for slot in range(enemies, enemies + slots * slot_width, slot_width):
            du, dv = out[row, slot + 1] * UNIT / CELL, out[row, slot + 2] * UNIT / CELL
            if not _is_clear(cells, u, v, du, dv, 0.0):
                out[row, slot + slot_width - 1] = 1
            elif not out[row, target]:
                for column in range(target_width):  # They are an enemy's first.
                    out[row, target + column] = out[row, slot + column]
        wanted = ENEMY
        for entity in range(spans[0, row], spans[1, row]):
            wanted = PORTAL if groups[entity] == PORTAL else wanted
        marked = False
        for entity in range(spans[0, row], spans[1, row]):
            cell = _cell(cells, (entity_x[entity] - left) / CELL, (entity_y[entity] - top) / CELL)
            if cell >= 0 and groups[entity] == wanted:
                # The row makes a mark its own, so that none has to be rubbed out.
                goals[cell], marked = row * len(groups) + entity, True
        if not marked:
            continue
        end, queued = _search(cells, start, goals, row * len(groups), came_from, queue)
        if end >= 0:
            goal = goals[end] % len(groups)
            du, dv = (entity_x[goal] - x[row]) / CELL, (entity_y[goal] - y[row]) / CELL
            straight, length = _is_clear(cells, u, v, du, dv, _BODY), math.hypot(du, dv)
            if not straight:
                du, dv, length = _first_leg(cells, u, v, end, came_from)
            leg = max(math.hypot(du, dv), 1e-6)
            out[row, way], out[row, way + 1], out[row, way + 2] = 1, du / leg, dv / leg
            out[row, way + 3], out[row, way + 4] = length * CELL / UNIT, straight
        for position in range(queued):
            came_from[queue[position]] = -1
