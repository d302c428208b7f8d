"""The original recorder's dialects, and what its two newest leave to be worked out."""

from __future__ import annotations

import numpy as np

from rltoolkit.games.ntt.constants import PORTAL_RANGE
from rltoolkit.games.ntt.files import part_number
from rltoolkit.games.ntt.reader.log import Log

Rows = dict[str, np.ndarray]

#: These write no row in a menu, and let ``frame`` run on.
SKIP_MENUS = ("D", "rebuild")

_PLACE = ("area", "subarea", "loops", "hard")
# Pixels in one frame, beyond what the player's speed explains. A shove is a few.
_JUMP = 32


def original_dialect(log: Log, rows: Rows) -> str:
    def has(*columns: str) -> bool:
        return any(np.isfinite(rows[column]).any() for column in columns)

    if has("hp", "done", "mutation_screen"):
        return "rebuild"
    if has("enemies_left", "portal_dist"):
        return "D"
    if not has("wall_east") and not np.isinf(rows["wall_east"]).any():
        return "A"
    return "B" if part_number(log.files[0]) is None else "C"


def _changes(rows: Rows, columns: tuple[str, ...]) -> np.ndarray:
    """(T,) true where a known value differs from that of the row before."""
    return np.r_[False, np.any([np.abs(np.diff(rows[c])) > 0 for c in columns], axis=0)]


def complete_rebuild(rows: Rows) -> bool:
    """Give a rebuild's rows the usual columns. Returns whether reward signals had to be derived."""
    for column, own in (("health", "hp"), ("max_health", "max_hp")):
        rows[column] = np.where(np.isnan(rows[own]), rows[column], rows[own])
    rows["menu"] = np.nan_to_num(rows["mutation_screen"])
    gained = np.diff(rows["health"], prepend=np.nan)
    derived = {
        "kills_gained": np.diff(rows["kills"], prepend=np.nan).clip(min=0),
        "damage_taken": (-gained).clip(min=0),
        "healed": gained > 0,
        "level_changed": _changes(rows, _PLACE[:3]),
    }
    missing = [signal for signal in derived if np.isnan(rows[signal]).all()]
    rows |= {signal: np.nan_to_num(derived[signal].astype(float)) for signal in missing}
    return bool(missing)


def hidden_breaks(rows: Rows) -> np.ndarray:
    """(T,) true at each row before which the game went on unrecorded.

    A pause or a boss's introduction changes no state, so it cannot be found.
    """
    speed = np.hypot(rows["hspeed"], rows["vspeed"])
    jumped = np.hypot(np.diff(rows["x"]), np.diff(rows["y"])) > speed[1:] + _JUMP
    menu, done = rows["mutation_screen"] > 0, rows["done"] > 0
    breaks = _changes(rows, _PLACE) | (rows["level_changed"] > 0)
    return np.r_[False, breaks[1:] | jumped | (menu[1:] != menu[:-1]) | done[:-1]]


def portals_of(rows: Rows) -> Rows:
    """The ``frame``, ``x`` and ``y`` of each portal that a row points to."""
    turns, reach = rows["portal_dir"], rows["portal_dist"]
    # Half a turn at full distance stands for no portal, and so hides a far one due west.
    seen = np.isfinite(turns + reach) & ~((turns == 0.5) & (reach >= 1))
    angle, distance = 2 * np.pi * turns[seen], PORTAL_RANGE * reach[seen]
    return {
        "frame": rows["frame"][seen].astype(np.int64),
        "x": (rows["x"][seen] + distance * np.cos(angle)).astype(np.float32),
        "y": (rows["y"][seen] - distance * np.sin(angle)).astype(np.float32),
    }
