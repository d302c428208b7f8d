"""The input that the player gave on seeing each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rltoolkit.games.ntt.constants import MOVE_OF_KEYS, WALLS
from rltoolkit.games.ntt.reader.motion import recover_vertical_key

Columns = Mapping[str, np.ndarray]


def recorded_inputs(rows: Columns) -> dict[str, np.ndarray]:
    """From our recorder, which logs all four keys and the cursor."""
    aim = np.degrees(np.arctan2(rows["y"] - rows["cursor_y"], rows["cursor_x"] - rows["x"])) % 360
    return _inputs(rows["east"] - rows["west"], rows["sout"] - rows["nort"], aim)


def recovered_inputs(
    rows: Columns, follows: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """From the original recorder, with what ``meta["inferred"]`` should say of them."""
    heading = np.radians(rows["move_dir"])
    east = np.round(np.cos(heading)) * rows["moving"]
    # The recorder negates dy, so a copy with corrected key names logs up as 270.
    south = np.round(np.sin(heading)) * rows["moving"]
    move: dict[str, Any]
    if np.nansum(np.abs(south)):
        with_motion = np.nansum(south[:-1] * np.sign(rows["vspeed"][1:]))
        sign_mended_too = with_motion < -0.5 * np.nansum(np.abs(south))
        south = -south if sign_mended_too else south
        move = {"how": f"logged by a mended recorder, with up as {90 if sign_mended_too else 270}"}
    else:
        velocity = rows["hspeed"] + 1j * rows["vspeed"]
        walls = np.stack([rows[wall] for wall in WALLS])
        south, calibration = recover_vertical_key(velocity, east, walls, follows)
        move = {"how": "the vertical key is inferred from the change in velocity", **calibration}
    # aim_dir copies the gun's angle, which is the aim of the frame before.
    aim = np.where(follows, np.roll(rows["gun_angle"], -1) % 360, np.nan)
    return _inputs(east, south, aim), {"move": move, "aim": "the next row's gun angle"}


def _inputs(east: np.ndarray, south: np.ndarray, aim: np.ndarray) -> dict[str, np.ndarray]:
    east, south = np.sign(east), np.sign(south)
    known = np.isfinite(east + south)
    move = np.full(len(east), np.nan)
    move[known] = MOVE_OF_KEYS[east[known].astype(int) + 1, south[known].astype(int) + 1]
    return {"move": move, "move_x": east, "move_y": south, "aim": aim}
