"""The scripted pilot. It decides from a row of on-screen features and has no memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rltoolkit._compile import compiled
from rltoolkit.games.altitude.features import GROUPS
from rltoolkit.games.altitude.features.kernel import LAYOUT, WIDTH

LEFT, RIGHT, UP, DOWN, PRIMARY, SECONDARY, POWERUP = 1, 2, 4, 8, 16, 32, 64

_COLUMNS = {
    f"{group.name}_{column}": 4 * (int(start) + offset)
    for group, start in zip(GROUPS, LAYOUT[:, 0], strict=True)
    for offset, column in enumerate(group.columns)
}
#: Views a row of features as a record, with a field such as ``enemies_ahead`` for the nearest.
SIGHT = np.dtype(
    {
        "names": list(_COLUMNS),
        "formats": ["f4"] * len(_COLUMNS),
        "offsets": list(_COLUMNS.values()),
        "itemsize": 4 * WIDTH,
    }
)


@compiled
def _keys(sight: Any) -> int:
    """Avoid walls; else score or pass the ball, or fetch it, or hunt, or go to the middle."""
    enemy, carrying = sight.enemies_present > 0, sight.plane_has_ball > 0
    if sight.plane_stalled:
        ahead, left = -sight.plane_heading_sin, -sight.plane_heading_cos  # Straight down.
    elif carrying and sight.enemy_goal_present:
        ahead, left = sight.enemy_goal_ahead, sight.enemy_goal_left
    elif carrying:
        # Toward the far end, and toward the height of the goal.
        ahead = sight.plane_attack_ahead - sight.plane_y * sight.plane_heading_sin
        left = sight.plane_attack_left - sight.plane_y * sight.plane_heading_cos
    elif sight.ball_present and not sight.ball_with_ally:
        ahead, left = sight.ball_ahead, sight.ball_left
    elif enemy:
        ahead, left = sight.enemies_ahead, sight.enemies_left
    else:
        ahead, left = sight.plane_centre_ahead, sight.plane_centre_left
    bearing = math.degrees(math.atan2(left, ahead))
    keys = LEFT if bearing > 5 else RIGHT if bearing < -5 else 0

    near_wall = sight.walls_ray_0 < 0.45 or min(sight.walls_ray_1, sight.walls_ray_15) < 0.3
    if near_wall:
        room_left = sight.walls_ray_1 + sight.walls_ray_2 + sight.walls_ray_4
        room_right = sight.walls_ray_15 + sight.walls_ray_14 + sight.walls_ray_12
        keys = LEFT if room_left > room_right else RIGHT

    # A slow plane turns in a tighter circle.
    if near_wall or abs(bearing) > 70:
        keys |= DOWN if sight.plane_throttle > 0.62 else 0
    elif sight.plane_throttle < 1 or (carrying and sight.plane_energy > 0.4):
        keys |= UP

    if enemy and sight.enemies_bearing_cos > 0.96 and sight.enemies_distance < 0.65:
        keys |= PRIMARY
        keys |= SECONDARY if sight.enemies_distance < 0.3 else 0
    if carrying and sight.enemy_goal_bearing_cos > 0.97 and sight.enemy_goal_distance < 0.5:
        keys |= POWERUP
    ally_in_front = sight.allies_bearing_cos > 0.9 and sight.plane_attack_ahead > 0
    if carrying and ally_in_front and sight.allies_distance < 0.6:
        keys |= POWERUP
    return keys


@compiled
def decide(sights: np.ndarray, keys: np.ndarray) -> None:
    """Fill ``keys`` with the `Controls` bits for each of ``sights``, an array of `SIGHT`."""
    for pilot in range(len(sights)):
        keys[pilot] = _keys(sights[pilot])
