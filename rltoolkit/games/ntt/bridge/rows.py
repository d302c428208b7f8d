"""Our recorder's newest rows, read without tables, which take longer to make than a frame lasts.

The tests hold this to what the reader and `tracks` give for the same lines.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import WIDTHS, kernel
from rltoolkit.games.ntt.features.frame import THING_COLUMNS, as_original, observe_frames
from rltoolkit.games.ntt.features.way import Ground, grounds_of
from rltoolkit.games.ntt.reader.fields import ENTITY_LISTS
from rltoolkit.games.ntt.reader.tables import floor_columns
from rltoolkit.spec import category_code

Row = Mapping[str, Any]

_STATE = "x", "y", "my_health", "maxhealth", "hspeed", "vspeed", "gunangle", "reload", "can_shoot"
_ENTITY = "x", "y", "hspeed", "vspeed", "my_health", "maxhealth", "damage"
_KEYS = "nort", "sout", "west", "east", *constants.BUTTONS
_REWARDS = constants.Rewards()


@lru_cache(maxsize=4096)
def _code(name: Any) -> int:
    return 0 if name is None else category_code(name)


def ground_in(lines: Sequence[bytes]) -> Ground | None:
    """A level's map as its floor lines leave it."""
    maps = list(grounds_of(floor_columns(list(map(orjson.loads, lines)))))
    return maps[-1][2] if maps else None


def observation_in(
    frame: Sequence[Row], ground: Ground | None, version: int, view: Mapping[str, Any]
) -> np.ndarray:
    """The first player's, from one frame's rows. It is all zeros while they lie dead."""
    if frame[0]["slot"] or "x" not in (me := frame[0]["player"]):
        return np.zeros(WIDTHS[version], np.float32)
    coarsen = view["recorder"] == "original"
    seen = _entities(frame[0], version, coarsen, not coarsen or view.get("portal", False))
    left = sum(entity[-1] in (kernel.ENEMY, kernel.BLOCKER) for entity in seen)
    area = frame[0]["game"].get("area")
    state = (
        *map(me.get, (*_STATE, "roll")),
        *me["ammo"][1:],
        *(_wall(me[f"wall_dist_{side}"]) for side in "enws"),
        *map(_code, (me["wep"], me["bwep"], constants.RACES.get(me["race"], me["race"]))),
        _code(constants.AREAS.get(area, area)),
        *(fact for hand in ("wep", "bwep") for fact in _weapon(me, hand, coarsen)),
        not coarsen and me["nearwep"] is not None,
        min(left, constants.MOST_LOGGED) if coarsen and not view.get("portal") else left,
    )
    return observation_of(state, seen, ground, version, coarsen)


def observation_of(
    state: Sequence[Any], seen: Sequence[Any], ground: Ground | None, version: int, coarsen: bool
) -> np.ndarray:
    """From the player's columns and each entity's, in which None is unknown."""
    player, spans = np.array(state, np.float32)[:, None], np.array([[0], [len(seen)]])
    things = np.array(seen, np.float32).reshape(-1, len(THING_COLUMNS)).T
    if coarsen:
        (things, spans), ground = as_original(player, things, spans), None
    return observe_frames(player, things, spans, version, ground)[0]


def _wall(share: float | None) -> float | None:
    if share is None or share >= 1:
        return share and math.inf
    return round(share * constants.RAY_RANGE / constants.RAY_STEP) * constants.RAY_STEP


def _weapon(me: Row, hand: str, by_number: bool) -> tuple[Any, Any]:
    if not by_number:
        return me[f"{hand}_type"], me[f"{hand}_auto"]
    own = isinstance(me[hand], int) and 0 < me[hand] < len(constants.WEAPON_FACTS)
    return constants.WEAPON_FACTS[me[hand]] if own else (None, None)


def _entities(row: Row, version: int, coarsen: bool, portal: bool) -> list[tuple[Any, ...]]:
    seen = []
    for key, kind in ENTITY_LISTS.items():
        for thing in row.get(key, ()) if portal or kind != "portal" else ():
            label = name = thing.get("name", "Rad")
            group = kernel.group_of(kind, name, version)
            if coarsen:
                label = "Portal" if kind == "portal" else thing.get("type_id")
                if kind == "blocker" or (
                    kind == "projectile" and name not in constants.LOGGED_SHOTS
                ):
                    continue
            elif group == kernel.WEAPON:
                label, tiers = thing.get("wep"), (thing.get("wep_tier"), row["player"]["wep_tier"])
                if version > 2 and None not in tiers and tiers[0] > tiers[1]:
                    group = kernel.UPGRADE
            seen.append((*map(thing.get, _ENTITY), _code(label), False, group))
    return seen


def reward_between(before: Row, after: Row) -> float:
    """What followed from one of a player's rows, which the next shows, but for a death."""
    reward = _REWARDS.row * (not before["menu"])
    if after["frame"] != before["frame"] + 1:
        return reward
    signals, me = after["reward_signals"], after["player"]
    return reward + constants.earned(
        _REWARDS,
        kills=signals["kills_this_frame"] or 0,
        damage=signals["damage_this_frame"] or 0,
        healed=signals["healed_this_frame"],
        levels=signals["level_changed"],
        health_share=(me["my_health"] or 0) / (me.get("maxhealth") or math.inf),
    )


def shows_progress(row: Row) -> bool:
    """A kill, a new level, or a person at the controls."""
    signals, keys = row["reward_signals"], row.get("human_action", {})
    by_person = row["played_by"] == "person" and any(map(keys.get, _KEYS))
    return bool(signals["kills_this_frame"] or signals["level_changed"] or by_person)


def nearest_threat(row: Row) -> str | None:
    """The object of the nearest enemy or shot."""
    me = row["player"]
    things = [
        (math.dist((thing["x"], thing["y"]), (me["x"], me["y"])), thing["name"])
        for thing in (*row.get("enemies", ()), *row.get("shots", ()))
        if None not in (thing["x"], thing["y"], me.get("x"), me.get("y"))
    ]
    return min(things)[1] if things else None
