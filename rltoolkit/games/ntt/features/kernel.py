"""`observe`: from states to the columns that `features` names, for training and live play alike."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rltoolkit._compile import allocation_free, compiled, inlined
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import GROUPS, NAMES, WIDTHS

Columns = Mapping[str, np.ndarray]

#: The columns of ``steps`` and ``entities`` that `observe` reads, and those that version 2 adds.
PLAYER_COLUMNS = (
    *("x", "y", "health", "max_health", "hspeed", "vspeed", "gun_angle"),
    *("reload", "can_shoot", "roll", *constants.AMMO[1:], *constants.WALLS, *NAMES),
)
VERSION_2_COLUMNS = (
    *("weapon_kind", "automatic", "back_weapon_kind", "back_automatic", "can_pick"),
    "enemies_left",
)
ENTITY_COLUMNS = ("x", "y", "hspeed", "vspeed", "health", "max_health", "damage", "type", "coarse")
#: The values of the entities' ``group`` column. Version 1 has three sets, and version 2 eight.
UNSEEN, ENEMY, PROJECTILE, ITEM, PORTAL, HEALTH, AMMO, WEAPON, RAD = range(-1, 8)
#: An upgrade is a weapon of a higher tier than the one in hand, which so is not among the weapons.
CHEST, BLOCKER, UPGRADE = range(8, 11)
_GROUP_OF_TYPE = {
    **dict.fromkeys(("HPPickup", "HealthChest"), HEALTH),
    **dict.fromkeys(("AmmoPickup", "CursedPickup", "AmmoChest", "AmmoChestMystery"), AMMO),
    **dict.fromkeys(("GiantAmmoChest", "IDPDChest"), AMMO),
    **dict.fromkeys(("Rad", "BigRad"), RAD),
    **dict.fromkeys(("Portal", "BigPortal"), PORTAL),
    "WepPickup": WEAPON,
}

UNIT = 100.0
_FAR = 30.0
#: By version and name, each group's first column.
STARTS = {
    version: {group.name: sum(g.width for g in groups[:n]) for n, group in enumerate(groups)}
    for version, groups in GROUPS.items()
}
#: By version, for each set: its first column, its slots and a slot's width.
_SETS = {
    version: np.array(
        [(STARTS[version][g.name], g.slots, len(g.columns)) for g in groups if g.slots]
    )
    for version, groups in GROUPS.items()
}
_MOST_SLOTS = max(group.slots for groups in GROUPS.values() for group in groups)
STATE_COLUMNS = (*PLAYER_COLUMNS, *VERSION_2_COLUMNS)
_HEALTH, _GUN, _RELOAD, _AMMO, _WALLS, _KIND, _LEFT = map(
    STATE_COLUMNS.index,
    (
        *("health", "gun_angle", "reload", constants.AMMO[1], constants.WALLS[0]),
        *("weapon_kind", "enemies_left"),
    ),
)
_AMMO_KINDS = len(constants.AMMO[1:])
#: What `_fill_player` works out: a feature in the place of each of `STATE_COLUMNS`, and then more.
_DERIVED = (
    *STATE_COLUMNS[:_WALLS],
    *("east", "north", "west", "south", *NAMES),
    *("kind", "automatic", "back_kind", "back_automatic", "can_pick", "enemies_left"),
    *("health_share", "known", "gun_x", "gun_y", "rounds", "back_rounds", "cleared"),
)
_MORE, _DERIVED_COUNT = len(STATE_COLUMNS), len(_DERIVED)
#: By version, for each feature that describes the player: its column, and its place in those.
_PLAIN = {
    version: np.array(
        [
            (column, _DERIVED.index(name))
            for group in groups
            if group.name in ("player", "walls", "weapon", "level", "echo")
            for column, name in enumerate(group.columns, STARTS[version][group.name])
        ]
    )
    for version, groups in GROUPS.items()
}


@functools.cache
def group_of(kind: str, name: str | None, version: int) -> int:
    """The set for an entity of this kind and object."""
    if kind == "enemy":  # A police van stays for good, and does not hold the portal back.
        return ITEM if name == "Van" and version > 2 else ENEMY
    if kind == "projectile":
        return PROJECTILE
    if kind in ("chest", "blocker") and version > 2:
        return CHEST if kind == "chest" else BLOCKER
    if kind == "blocker":
        return UNSEEN
    return (
        ITEM
        if version == 1
        else PORTAL
        if kind == "portal"
        else _GROUP_OF_TYPE.get(name or "", ITEM)
    )


def observe(player: Columns, entities: Columns, spans: np.ndarray, version: int) -> np.ndarray:
    """(T, width) float32 features. Row t depends on row t's state alone.

    What needs the floor is left at zero, for `way.add_ways`.

    Args:
        player: (T,) float32 for each of `PLAYER_COLUMNS`, names as `category_code`; for version 2
            also `VERSION_2_COLUMNS`, kinds as positions in `constants.WEAPON_KINDS`.
        entities: (N,) float32 for each of `ENTITY_COLUMNS`, and an int8 ``group``.
        spans: (2, T), where each row's entities start and end.
    """
    state = np.array([player[name] for name in STATE_COLUMNS if name in player], np.float32)
    columns = tuple(frozen(entities[name]) for name in ENTITY_COLUMNS)
    spans = np.ascontiguousarray(spans)
    return observe_arrays(frozen(state), columns, entities["group"], spans, version)


def observe_arrays(
    state: np.ndarray,
    columns: tuple[np.ndarray, ...],
    groups: np.ndarray,
    spans: np.ndarray,
    version: int,
) -> np.ndarray:
    """`observe` from `frozen` arrays: (`STATE_COLUMNS`, T), and each of `ENTITY_COLUMNS`."""
    out = np.zeros((state.shape[1], WIDTHS[version]), np.float32)
    _fill(state, columns, groups, spans, _PLAIN[version], _SETS[version], out)
    return out


@compiled
def _fill(
    state: np.ndarray,
    columns: tuple[np.ndarray, ...],
    groups: np.ndarray,
    spans: np.ndarray,
    plain: np.ndarray,
    sets: np.ndarray,
    out: np.ndarray,
) -> None:
    _fill_player(state, plain, out, np.zeros(_DERIVED_COUNT, np.float32))
    room = len(sets), _MOST_SLOTS + 1
    nearest, ranks, counts = (
        np.empty(room, np.uint64),
        np.empty(room),
        np.empty(len(sets), np.int64),
    )
    _fill_sets(state[0], state[1], columns, groups, spans, sets, out, nearest, ranks, counts)


def frozen(array: np.ndarray) -> np.ndarray:
    """pandas gives read-only arrays and others do not, and numba would compile for each mix."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@inlined
def _finite(value: float) -> float:
    return value if abs(value) < 1e30 else 0.0


@inlined
def _ratio(top: float, bottom: float) -> float:
    return _finite(top / bottom) if bottom != 0 else 0.0


@allocation_free
def _fill_player(state: np.ndarray, plain: np.ndarray, out: np.ndarray, value: np.ndarray) -> None:
    """``value`` is room for one row's `_DERIVED`."""
    near: Any = np.float32(32)
    for row in range(len(out)):
        for column in range(len(state)):
            value[column] = state[column, row]
        gun = math.radians(value[_GUN])
        value[_MORE] = _ratio(value[_HEALTH], value[_HEALTH + 1])
        value[_MORE + 1] = not math.isnan(value[_WALLS])
        value[_MORE + 2], value[_MORE + 3] = math.cos(gun), -math.sin(gun)
        value[_RELOAD] = value[_RELOAD] if value[_RELOAD] > 0 else 0
        for at in range(_AMMO, _AMMO + _AMMO_KINDS):
            value[at] = math.log1p(value[at])  # Ammunition matters most when it is nearly gone.
        for at in range(_WALLS, _WALLS + 4):
            # Nearness, so that no wall and no record are both 0 and a near wall stands out.
            value[at] = _ratio(near, near + value[at])
        for hand in range(2):
            kind = value[_KIND + 2 * hand]
            value[_MORE + 4 + hand] = (
                value[_AMMO + int(kind) - 1] if 1 <= kind <= _AMMO_KINDS else 0
            )
            value[_KIND + 2 * hand] = kind + 1  # So a kind of 0 is unknown.
        value[_MORE + 6], value[_LEFT] = value[_LEFT] == 0, math.log1p(value[_LEFT])
        for feature in range(len(plain)):
            found = value[plain[feature, 1]]
            out[row, plain[feature, 0]] = found if math.isfinite(found) else 0


@inlined
def _describe(
    slot: np.ndarray,
    group: int,
    dx: float,
    dy: float,
    columns: tuple[np.ndarray, ...],
    entity: np.uint64,
) -> None:
    """Fill one slot, in the order of its group's columns."""
    _, _, hspeed, vspeed, health, max_health, damage, kind, coarse = columns
    distance = math.sqrt(dx * dx + dy * dy)
    slot[0], slot[1], slot[2] = 1, min(max(dx, -_FAR), _FAR), min(max(dy, -_FAR), _FAR)
    slot[3], slot[4], slot[5] = min(distance, _FAR), _ratio(dx, distance), _ratio(dy, distance)
    vx, vy = _finite(hspeed[entity]), _finite(vspeed[entity])
    if group >= ITEM:
        slot[6] = kind[entity]
    elif group == ENEMY:
        slot[6], slot[7] = vx, vy
        slot[8], slot[9] = _ratio(health[entity], max_health[entity]), kind[entity]
    else:
        # Where its path passes closest to the player, and how fast the gap shrinks.
        receding = dx * vx + dy * vy
        along = _ratio(receding, vx * vx + vy * vy)
        slot[6], slot[7] = vx, vy
        slot[8], slot[9] = _finite(dx - along * vx), _finite(dy - along * vy)
        slot[10], slot[11] = _ratio(-receding, distance), _finite(damage[entity])
        slot[12] = coarse[entity]


@allocation_free
def _fill_sets(
    x: np.ndarray,
    y: np.ndarray,
    columns: tuple[np.ndarray, ...],
    groups: np.ndarray,
    spans: np.ndarray,
    sets: np.ndarray,
    out: np.ndarray,
    nearest: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
) -> None:
    entity_x, entity_y, coarse = columns[0], columns[1], columns[-1]
    for row in range(len(x)):
        for group in range(len(sets)):
            counts[group] = 0
        for position in range(spans[0, row], spans[1, row]):
            entity = np.uint64(position)
            squared = (entity_x[entity] - x[row]) ** 2 + (entity_y[entity] - y[row]) ** 2
            # Its place, or the player's, may be unknown.
            if not squared < 1e30 or groups[entity] == UNSEEN:
                continue
            # Coarse entities come nearest first, and that order says more than their positions do.
            rank, group = 0.0 if coarse[entity] else squared, groups[entity]
            at = counts[group]
            while at > 0 and ranks[group, at - 1] > rank:
                ranks[group, at], nearest[group, at] = ranks[group, at - 1], nearest[group, at - 1]
                at -= 1
            ranks[group, at], nearest[group, at] = rank, entity
            counts[group] = min(counts[group] + 1, sets[group, 1])
        for group in range(len(sets)):
            for number in range(counts[group]):
                entity, start = nearest[group, number], sets[group, 0] + number * sets[group, 2]
                dx, dy = (entity_x[entity] - x[row]) / UNIT, (entity_y[entity] - y[row]) / UNIT
                _describe(out[row, start:], group, dx, dy, columns, entity)
