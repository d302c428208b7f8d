"""The live observation: what a recorder would log of the arena, made into features."""

from __future__ import annotations

from functools import cache

import numpy as np

from rltoolkit._compile import allocation_free, inlined
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import VERSION, kernel
from rltoolkit.games.ntt.features.frame import THING_COLUMNS, as_original, observe_frames
from rltoolkit.games.ntt.features.kernel import BLOCKER, PROJECTILE, UNSEEN, UPGRADE, WEAPON
from rltoolkit.games.ntt.features.way import Ground
from rltoolkit.games.ntt.sim.level import ORIGIN
from rltoolkit.games.ntt.sim.things import ITEM_KINDS, NAMES, SPECIES
from rltoolkit.games.ntt.sim.world import Worlds
from rltoolkit.spec import category_code

# Where each run of columns begins.
_PLACE, _MOTION, _AMMO, _WALLS, _WEAPON, _AREA, _KIND, _BACK_KIND, _CAN_PICK, _LEFT = map(
    kernel.STATE_COLUMNS.index,
    (
        *("x", "hspeed", constants.AMMO[1], constants.WALLS[0], "weapon", "area"),
        *("weapon_kind", "back_weapon_kind", "can_pick", "enemies_left"),
    ),
)
_X, _HEALTH, _DAMAGE, _TYPE, _GROUP = map(
    THING_COLUMNS.index, ("x", "health", "damage", "type", "group")
)
_RAD = NAMES.index("Rad")
_AREA_CODES = {number: category_code(name) for number, name in constants.AREAS.items()}


def observations(
    worlds: Worlds, original: bool = False, version: int = VERSION, portal: bool = False
) -> np.ndarray:
    """(worlds, D): each first player's features, had this frame been recorded and read.

    ``original`` and ``portal`` are the view, as for `tracks`.
    """
    members = worlds.members
    room = sum(each.enemies_count + each.shots_count + each.items_count for each in members)
    state = np.zeros((len(kernel.STATE_COLUMNS), len(members)))
    things, spans = np.zeros((len(THING_COLUMNS), room)), np.empty((2, len(members)), np.int64)
    legend, upgrades = _legend(original, version, portal), version > 2
    _log(worlds.states, worlds.surroundings(), legend, upgrades, state, things, spans)
    state[_AREA] = [_AREA_CODES[each.area] for each in members]
    ground: Ground | None = None
    if original:
        things, spans = as_original(state, things, spans)
        state[_CAN_PICK] = 0
        state[_LEFT] = state[_LEFT] if portal else np.minimum(state[_LEFT], constants.MOST_LOGGED)
    else:
        ground = Ground(worlds.states["cells"].view(bool), ORIGIN, ORIGIN)
    return observe_frames(state.round(2), things.round(2), spans, version, ground)


@cache
def _legend(original: bool, version: int, portal: bool) -> np.ndarray:
    """For each of `NAMES`: its code, its group, and the group of what it shoots."""

    def entry(name: str) -> tuple[float, int, int]:
        if name in SPECIES:
            code = SPECIES[name].object_number if original else category_code(name)
            return code, kernel.ENEMY, PROJECTILE
        seen = name in ITEM_KINDS and (not original or (portal and name == "Portal"))
        group = kernel.group_of(ITEM_KINDS[name], name, version) if seen else UNSEEN
        return category_code(name), group, UNSEEN

    return np.array(list(map(entry, NAMES)), float)


@allocation_free
def _log(
    worlds: np.ndarray,
    surroundings: np.ndarray,
    legend: np.ndarray,
    upgrades: bool,
    state: np.ndarray,
    things: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill the last three, as `observe_frames` takes them, but for the area."""
    at = 0
    for row in range(len(worlds)):
        world, spans[0, row] = worlds[row], at
        me, left = world.players[0], world.enemies_count
        held, back = world.weapons[me.weapon], world.weapons[me.back_weapon]
        for number in range(world.enemies_count):
            enemy = world.enemies[number]
            _put(things, _X, at, (enemy.x, enemy.y, enemy.hspeed, enemy.vspeed))
            _put(things, _HEALTH, at, (enemy.health, world.species[enemy.name].health))
            things[_TYPE, at], things[_GROUP, at] = legend[enemy.name, 0], legend[enemy.name, 1]
            at += 1
        for number in range(world.shots_count):
            shot = world.shots[number]
            _put(things, _X, at, (shot.x, shot.y, shot.hspeed, shot.vspeed))
            things[_DAMAGE, at], things[_GROUP, at] = shot.damage, legend[shot.shooter, 2]
            at += 1
        for number in range(world.items_count):
            item = world.items[number]
            code, group, whole = legend[item.name, 0], legend[item.name, 1], item.name == _RAD
            if group == WEAPON:
                better = upgrades and world.weapons[item.weapon].tier > held.tier
                code, group = item.weapon, UPGRADE if better else WEAPON
            left += group == BLOCKER
            _put(things, _X, at, (np.rint(item.x), np.rint(item.y)) if whole else (item.x, item.y))
            things[_TYPE, at], things[_GROUP, at] = code, group
            at += 1
        spans[1, row], ammo, near = at, me.ammo, surroundings[row]
        ready = 1.0 if me.reload <= 0 else 0.0
        _put(state, _PLACE, row, (me.x, me.y, float(me.health), float(me.max_health)))
        _put(state, _MOTION, row, (me.hspeed, me.vspeed, me.gun_angle, me.reload, ready))
        _put(state, _AMMO, row, (ammo[1], ammo[2], ammo[3], ammo[4], ammo[5]))
        _put(state, _WALLS, row, (near[0], near[1], near[2], near[3]))
        _put(state, _WEAPON, row, (float(me.weapon), float(me.back_weapon), legend[me.race, 0]))
        _put(state, _KIND, row, (held.ammo_kind, int(held.automatic)))
        _put(state, _BACK_KIND, row, (back.ammo_kind, int(back.automatic)))
        state[_CAN_PICK, row], state[_LEFT, row] = near[4] > 0, left


@inlined
def _put(table: np.ndarray, first: int, row: int, values: tuple[float, ...]) -> None:
    for offset in range(len(values)):
        table[first + offset, row] = values[offset]
