"""What each recorder sees of the arena, and the live observation that follows from it."""

from __future__ import annotations

import math
from functools import cache
from typing import TypeVar

import numpy as np

from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import VERSION, kernel
from rltoolkit.games.ntt.features.coarse import coarse_portals, coarse_shots
from rltoolkit.games.ntt.features.frame import observe_frame
from rltoolkit.games.ntt.sim.level import wall_rays
from rltoolkit.games.ntt.sim.things import (
    ITEM_KINDS,
    SLEEPER,
    SPECIES,
    WEAPONS,
    Enemy,
    Item,
    Player,
    Shot,
)
from rltoolkit.games.ntt.sim.world import World
from rltoolkit.spec import category_code

T = TypeVar("T", Enemy, Shot)

SHOT_NAME = "EnemyBullet1"
_code = cache(category_code)


def nearest_first(things: list[T], player: Player) -> list[T]:
    return sorted(things, key=lambda thing: math.hypot(thing.x - player.x, thing.y - player.y))


def hostile_shots(world: World) -> list[Shot]:
    return [shot for shot in world.shots if shot.shooter]


def walls_round(world: World, player: Player) -> tuple[float, ...]:
    return (math.inf,) * 4 if world.between_levels else wall_rays(world.floor, player.x, player.y)


def logged_shots(world: World, player: Player) -> list[tuple[float, ...]]:
    """The exact `coarse.SHOT_COLUMNS` of those that the original recorder logs."""
    shots = nearest_first(hostile_shots(world), player)[: constants.MOST_LOGGED]
    return [(shot.x, shot.y, shot.hspeed, shot.vspeed, shot.damage) for shot in shots]


def recorded_place(item: Item) -> tuple[float, float]:
    return (round(item.x), round(item.y)) if item.name == "Rad" else (item.x, item.y)


def observation(
    world: World, original: bool, version: int = VERSION, portal: bool = False
) -> np.ndarray:
    """The first player's features, as they would be had this frame been recorded and read.

    ``original`` and ``portal`` are the view, as for `tracks`.
    """
    me = world.players[0]
    held, back = WEAPONS[me.weapon], WEAPONS[me.back_weapon]
    left = len(world.enemies)
    if version > 2 and not original:
        left += sum(item.name == SLEEPER for item in world.items)
    can_pick = not original and world.weapon_in_reach(me) is not None
    state = (
        *(me.x, me.y, me.health, me.max_health, me.hspeed, me.vspeed, me.gun_angle),
        *(me.reload, me.reload <= 0, False, *me.ammo[1:], *walls_round(world, me)),
        *(me.weapon, me.back_weapon, _code(me.race)),
        _code(constants.AREAS[world.progress["area"]]),
        *(held.ammo_kind, held.automatic, back.ammo_kind, back.automatic, can_pick),
        min(left, constants.MOST_LOGGED) if original and not portal else left,
    )
    seen = _as_original(world, me, portal) if original else _as_ours(world, version)
    return observe_frame(state, seen, version, None if original else world.ground, decimals=2)


def _as_original(world: World, me: Player, portal: bool) -> list[tuple[float, ...]]:
    seen: list[tuple[float, ...]] = []
    for enemy in nearest_first(world.enemies, me)[: constants.MOST_LOGGED]:
        kind = SPECIES[enemy.name]
        life = (enemy.health, kind.health)
        seen.append((enemy.x, enemy.y, 0, 0, *life, 0, kind.object_number, False, kernel.ENEMY))
    if shots := logged_shots(world, me):
        for *motion, damage in coarse_shots(shots).tolist():
            seen.append((*motion, 0, 0, damage, 0, True, kernel.PROJECTILE))
    for item in world.items if portal else ():
        if item.name == "Portal":
            dx, dy = coarse_portals(item.x - me.x, item.y - me.y)
            seen.append(_item(me.x + dx, me.y + dy, item, me, VERSION))
    return seen


def _as_ours(world: World, version: int) -> list[tuple[float, ...]]:
    seen: list[tuple[float, ...]] = []
    for e in world.enemies:
        life = (e.health, SPECIES[e.name].health)
        kind = _code(e.name)
        seen.append((e.x, e.y, e.hspeed, e.vspeed, *life, 0, kind, False, kernel.ENEMY))
    for s in hostile_shots(world):
        seen.append((s.x, s.y, s.hspeed, s.vspeed, 0, 0, s.damage, 0, False, kernel.PROJECTILE))
    return seen + [
        _item(*recorded_place(item), item, world.players[0], version) for item in world.items
    ]


def _item(x: float, y: float, item: Item, me: Player, version: int) -> tuple[float, ...]:
    kind, group = _code(item.name), kernel.group_of(ITEM_KINDS[item.name], item.name, version)
    if group == kernel.WEAPON:
        better = version > 2 and WEAPONS[item.weapon].tier > WEAPONS[me.weapon].tier
        kind, group = item.weapon, kernel.UPGRADE if better else group
    return x, y, 0, 0, 0, 0, 0, kind, False, group
