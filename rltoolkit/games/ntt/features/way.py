"""The way round the walls, and what a wall hides, from a level's floor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rltoolkit._compile import compiled, inlined
from rltoolkit.games.ntt.features import GROUPS
from rltoolkit.games.ntt.features.kernel import (
    BLOCKER,
    CHEST,
    ENEMY,
    PORTAL,
    STARTS,
    UNIT,
    UPGRADE,
)

#: Pixels: a wall's width, and the smallest floor tile's.
CELL = 16
_MOST_CELLS = 1024 * 1024  # Far more than any level, so a wild tile takes no memory.
_LOOK_AHEAD = 12  # Cells of the path that may be cut short by a straight line.
_BODY = 0.45  # The room, in cells, that such a line must leave on each side.
_ENEMIES, _TARGET = (group for group in GROUPS[2] if group.name in ("enemies", "target"))
#: Each way, and the sets that it leads to: the nearest of the first that has any.
_WAYS = {
    "way": (PORTAL, ENEMY, BLOCKER),
    "chest_way": (CHEST,) * 3,
    "weapon_way": (UPGRADE,) * 3,
}
_LAYOUTS = {
    version: (
        np.array(
            [
                starts["target"],
                _TARGET.width,
                starts["enemies"],
                _ENEMIES.slots,
                len(_ENEMIES.columns),
            ]
        ),
        np.array([(starts[name], *sets) for name, sets in _WAYS.items() if name in starts]),
    )
    for version, starts in STARTS.items()
    if version > 1
}


class Ground(NamedTuple):
    """``cells`` is (rows, columns), true on floor, with a border of wall and its corner's place."""

    cells: np.ndarray
    left: float
    top: float


def grounds_of(floor: Mapping[str, Any]) -> Iterator[tuple[int, float, Ground]]:
    """From a ``floor`` table's columns, each usable map with its first frame and the next one's.

    A level's map is one array, which changes as ground is dug.
    """
    frames, x, y, size = (np.asarray(floor[name]) for name in ("frame", "x", "y", "size"))
    wall, dug = (np.asarray(floor.get(name, np.zeros(len(x))), bool) for name in ("wall", "dug"))
    known = np.isfinite(x + y) & (size > 0) & (size <= 4 * CELL)
    begins = (np.diff(frames, prepend=-1) != 0) & ~dug
    edges = np.r_[np.flatnonzero(begins), len(x)]
    for start, stop in itertools.pairwise(edges):
        own, end = start + np.flatnonzero(known[start:stop]), np.r_[frames[stop:][:1], np.inf][0]
        if not len(own):
            continue
        left, top = float(x[own].min()) - CELL, float(y[own].min()) - CELL
        if (float(x[own].max()) - left) * (float(y[own].max()) - top) > _MOST_CELLS * CELL**2:
            continue
        columns, rows, across = (
            np.round(each / CELL).astype(np.int64)
            for each in (x[own] - left, y[own] - top, size[own] + 0.49 * CELL)
        )
        cells = np.zeros(((rows + across).max() + 1, (columns + across).max() + 1), bool)
        changes = np.flatnonzero(np.diff(frames[own], prepend=-1, append=-1))
        for first, last in itertools.pairwise(changes):
            laid = (each[first:last] for each in (rows, columns, across, ~wall[own]))
            _lay(cells, *laid)
            until = frames[own[last]] if last < len(own) else end
            yield frames[own[first]], until, Ground(cells, left, top)


@compiled
def _lay(
    cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, across: np.ndarray, free: np.ndarray
) -> None:
    for tile in range(len(rows)):
        for row in range(rows[tile], rows[tile] + across[tile]):
            for column in range(columns[tile], columns[tile] + across[tile]):
                cells[row, column] = free[tile]


def add_ways(
    out: np.ndarray,
    version: int,
    ground: Ground,
    places: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    groups: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill in the ways, ``target`` and ``behind_wall``, after `kernel.observe`.

    ``places`` are the player's x and y and then the entities', all `kernel.frozen`. The ``ground``
    may have a stack of maps, one for each row.
    """
    maps = np.ascontiguousarray(ground.cells).reshape(-1, *ground.cells.shape[-2:])
    _fill_ways(maps, ground.left, ground.top, *places, groups, spans, *_LAYOUTS[version], out)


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
    free: np.ndarray,
    width: int,
    start: int,
    goals: np.ndarray,
    least: int,
    came_from: np.ndarray,
    queue: np.ndarray,
) -> tuple[int, int]:
    """Breadth first, to a cell whose goal is ``least`` or more: it or -1, and the cells queued."""
    queue[0], came_from[start], queued = start, start, 1
    for position in range(len(queue)):
        if position == queued:
            break
        here = queue[position]
        if goals[here] >= least:
            return here, queued
        for there in (here - width, here + width, here - 1, here + 1):
            if came_from[there] < 0 and free[there]:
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
    maps: np.ndarray,
    left: float,
    top: float,
    x: np.ndarray,
    y: np.ndarray,
    entity_x: np.ndarray,
    entity_y: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
    layout: np.ndarray,
    ways: np.ndarray,
    out: np.ndarray,
) -> None:
    target, target_width, enemies, slots, slot_width = layout
    size = maps.shape[1] * maps.shape[2]
    goals, came_from = np.full(size, -1), np.full(size, -1, np.int32)
    queue = np.empty(size, np.int32)
    for row in range(len(x)):
        cells = maps[row % len(maps)]
        free = cells.ravel()
        u, v = (x[row] - left) / CELL, (y[row] - top) / CELL
        start = _cell(cells, u, v)
        if start < 0:  # Before version 3, ground that was dug was not recorded.
            continue
        for slot in range(enemies, enemies + slots * slot_width, slot_width):
            du, dv = out[row, slot + 1] * UNIT / CELL, out[row, slot + 2] * UNIT / CELL
            if not _is_clear(cells, u, v, du, dv, 0.0):
                out[row, slot + slot_width - 1] = 1
            elif not out[row, target]:
                for column in range(target_width):  # They are an enemy's first.
                    out[row, target + column] = out[row, slot + column]
        for number in range(len(ways)):
            way, rank = ways[number, 0], 3
            for entity in range(spans[0, row], spans[1, row]):
                for place in range(1, 3):
                    if groups[entity] == ways[number, place] and place < rank:
                        rank = place
            # Each search makes its marks its own, so that none has to be rubbed out.
            least, marked = (row * len(ways) + number) * len(groups), False
            for entity in range(spans[0, row], spans[1, row]):
                if groups[entity] == ways[number, rank]:
                    at_u, at_v = (entity_x[entity] - left) / CELL, (entity_y[entity] - top) / CELL
                    cell = _cell(cells, at_u, at_v)
                    if cell >= 0:
                        goals[cell], marked = least + entity, True
            if not marked:
                continue
            end, queued = _search(free, cells.shape[1], start, goals, least, came_from, queue)
            if end >= 0:
                goal = goals[end] - least
                du, dv = (entity_x[goal] - x[row]) / CELL, (entity_y[goal] - y[row]) / CELL
                straight, length = _is_clear(cells, u, v, du, dv, _BODY), math.hypot(du, dv)
                if not straight:
                    du, dv, length = _first_leg(cells, u, v, end, came_from)
                leg = max(math.hypot(du, dv), 1e-6)
                out[row, way], out[row, way + 1], out[row, way + 2] = 1, du / leg, dv / leg
                out[row, way + 3], out[row, way + 4] = length * CELL / UNIT, straight
            for position in range(queued):
                came_from[queue[position]] = -1
