"""The arena's maps: floor tiles round the spawn, with pillars and dividing walls."""

from __future__ import annotations

import math
from random import Random

import numpy as np

from rltoolkit._compile import compiled
from rltoolkit.games.ntt.constants import RAY_RANGE, RAY_STEP
from rltoolkit.games.ntt.features.way import CELL, Ground

TILE = 32
SPAWN = 10016.0
_TILES, _DOOR_TILES = 27, 3
#: Where tile (0, 0) starts, so that the spawn is the middle of the middle tile.
ORIGIN = SPAWN - TILE * _TILES / 2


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


def ground_of_floor(floor: np.ndarray) -> Ground:
    return Ground(floor.repeat(TILE // CELL, 0).repeat(TILE // CELL, 1), ORIGIN, ORIGIN)


def floor_tiles(floor: np.ndarray) -> list[tuple[float, float]]:
    """Each tile's top-left corner."""
    return [(ORIGIN + TILE * x, ORIGIN + TILE * y) for y, x in np.argwhere(floor).tolist()]


@compiled
def is_free(floor: np.ndarray, x: float, y: float, radius: float) -> bool:
    """Whether a square of this half-width, at most half a tile, lies on floor."""
    for corner_x in (x - radius, x + radius):
        for corner_y in (y - radius, y + radius):
            row = math.floor((corner_y - ORIGIN) / TILE)
            column = math.floor((corner_x - ORIGIN) / TILE)
            if not (0 <= row < _TILES and 0 <= column < _TILES and floor[row, column]):
                return False
    return True


@compiled
def slide(
    floor: np.ndarray, x: float, y: float, dx: float, dy: float, radius: float
) -> tuple[bool, bool]:
    """Whether such a square can move east by ``dx``, and whether it can then move south."""
    across = is_free(floor, x + dx, y, radius)
    return across, is_free(floor, x + dx * across, y + dy, radius)


@compiled
def _ray(floor: np.ndarray, x: float, y: float, east: int, south: int) -> float:
    for distance in range(RAY_STEP, RAY_RANGE + 1, RAY_STEP):
        if not is_free(floor, x + east * distance, y + south * distance, 0.0):
            return float(distance)
    return math.inf


@compiled
def wall_rays(floor: np.ndarray, x: float, y: float) -> tuple[float, float, float, float]:
    """Pixels to the wall east, north, west and south as the recorder measures; inf if none."""
    return (
        _ray(floor, x, y, 1, 0),
        _ray(floor, x, y, 0, -1),
        _ray(floor, x, y, -1, 0),
        _ray(floor, x, y, 0, 1),
    )
