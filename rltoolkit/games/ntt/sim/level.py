"""The arena's maps: floor tiles round the spawn, with pillars and dividing walls."""

from __future__ import annotations

from random import Random

import numpy as np

from rltoolkit.games.ntt.features.way import CELL

TILE = 32
SPAWN = 10016.0
_TILES, _DOOR_TILES = 27, 3
#: Where tile (0, 0) starts, so that the spawn is the middle of the middle tile.
ORIGIN = SPAWN - TILE * _TILES / 2
#: How many of a `Ground`'s cells make a tile's side, and the map's.
CELLS_A_TILE = TILE // CELL
CELLS = _TILES * CELLS_A_TILE


def _generate_hall(random: Random) -> np.ndarray:
    """(rows, columns), true on floor. Walls enclose it, and all of it is connected."""
    floor = np.zeros((_TILES, _TILES), dtype=bool)
    middle = _TILES // 2
    top, left = (middle - random.randint(6, 9) for _ in range(2))
    bottom, right = (middle + random.randint(7, 10) for _ in range(2))
    floor[top:bottom, left:right] = True
    for rows in (slice(None, top + 2), slice(bottom - 2, None)):
        for columns in (slice(None, left + 3), slice(right - 3, None)):
            if random.random() < 0.5:
                floor[rows, columns] = False
    for _ in range(6):
        row, column = random.randrange(top + 2, bottom - 2), random.randrange(left + 2, right - 2)
        clear_all_round = floor[row - 2 : row + 3, column - 2 : column + 3].all()
        if clear_all_round and max(abs(row - middle), abs(column - middle)) > 1:
            floor[row, column] = False
    return floor


def generate_rooms(random: Random) -> np.ndarray:
    """As `_generate_hall`, cut into four by two walls, with a doorway between neighbours."""
    middle = _TILES // 2
    while True:
        floor = _generate_hall(random)
        row, column = (middle + random.choice((-3, -2, 2, 3)) for _ in range(2))
        for wall, crossing in ((floor[row], column), (floor[:, column], row)):
            for arm in (wall[:crossing], wall[crossing + 1 :]):
                tiles = np.flatnonzero(arm)
                door = random.randint(0, max(len(tiles) - _DOOR_TILES, 0))
                arm[tiles[:door]] = arm[tiles[door + _DOOR_TILES :]] = False
        floor[row, column] = False
        if _is_connected(floor, middle):
            return floor


def _is_connected(floor: np.ndarray, middle: int) -> bool:
    reached, count = np.zeros_like(floor), 0
    reached[middle, middle] = True
    while count < (count := reached.sum()):
        for shift, axis in ((1, 0), (-1, 0), (1, 1), (-1, 1)):
            reached |= np.roll(reached, shift, axis) & floor
    return bool(count == floor.sum())


def floor_tiles(floor: np.ndarray) -> list[tuple[float, float]]:
    """Each tile's top-left corner."""
    return [(ORIGIN + TILE * x, ORIGIN + TILE * y) for y, x in np.argwhere(floor).tolist()]
