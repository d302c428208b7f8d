"""What each recorder sees of the arena, and the live observation that follows from it."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features.coarse import coarse_shots
from rltoolkit.games.ntt.features.kernel import (
    ENEMY,
    ENTITY_COLUMNS,
    ITEM,
    PLAYER_COLUMNS,
    PROJECTILE,
    observe,
)
from rltoolkit.games.ntt.sim.level import wall_rays
from rltoolkit.games.ntt.sim.things import SPECIES, Enemy, Player, Shot
from rltoolkit.games.ntt.sim.world import World
from rltoolkit.spec import category_code

T = TypeVar("T", Enemy, Shot)

SHOT_NAME = "EnemyBullet1"


def nearest_first(things: list[T], player: Player) -> list[T]:
    return sorted(things, key=lambda thing: math.hypot(thing.x - player.x, thing.y - player.y))


def hostile_shots(world: World) -> list[Shot]:
    return [shot for shot in world.shots if shot.shooter]


def walls_round(world: World, player: Player) -> tuple[float, ...]:
    return (math.inf,) * 4 if world.loading_for > 0 else wall_rays(world.floor, player.x, player.y)


def logged_shots(world: World, player: Player) -> list[tuple[float, ...]]:
    """The exact `coarse.SHOT_COLUMNS` of those that the original recorder logs."""
    shots = nearest_first(hostile_shots(world), player)[: constants.MOST_LOGGED]
    return [(shot.x, shot.y, shot.hspeed, shot.vspeed, shot.damage) for shot in shots]


def observation(world: World, original: bool) -> np.ndarray:
    """The first player's features, as they would be had this frame been recorded and read."""
    me = world.players[0]
    state = (
        *(me.x, me.y, me.health, me.max_health, me.hspeed, me.vspeed, me.gun_angle),
        *(me.reload, me.reload <= 0, False, *me.ammo[1:], *walls_round(world, me)),
        *(me.weapon, me.back_weapon, category_code(me.race)),
        category_code(constants.AREAS[world.progress["area"]]),
    )
    seen = _as_original(world, me) if original else _as_ours(world)
    player = np.array(state).round(2).astype(np.float32)[:, None]
    table = np.array(seen).reshape(-1, len(ENTITY_COLUMNS) + 1).round(2)
    names = (*ENTITY_COLUMNS, "group")
    entities = dict(zip(names, table.astype(np.float32).T, strict=True))
    entities["group"] = entities["group"].astype(np.int8)
    spans = np.array([[0], [len(seen)]])
    return observe(dict(zip(PLAYER_COLUMNS, player, strict=True)), entities, spans)[0]


def _as_original(world: World, me: Player) -> list[tuple[float, ...]]:
    seen: list[tuple[float, ...]] = []
    for enemy in nearest_first(world.enemies, me)[: constants.MOST_LOGGED]:
        kind = SPECIES[enemy.name]
        life = (enemy.health, kind.health)
        seen.append((enemy.x, enemy.y, 0, 0, *life, 0, kind.object_number, False, ENEMY))
    if shots := logged_shots(world, me):
        for *motion, damage in coarse_shots(shots).tolist():
            seen.append((*motion, 0, 0, damage, 0, True, PROJECTILE))
    return seen


def _as_ours(world: World) -> list[tuple[float, ...]]:
    seen: list[tuple[float, ...]] = []
    for e in world.enemies:
        life = (e.health, SPECIES[e.name].health)
        kind = category_code(e.name)
        seen.append((e.x, e.y, e.hspeed, e.vspeed, *life, 0, kind, False, ENEMY))
    for s in hostile_shots(world):
        seen.append((s.x, s.y, s.hspeed, s.vspeed, 0, 0, s.damage, 0, False, PROJECTILE))
    for item in world.items:
        seen.append((item.x, item.y, 0, 0, 0, 0, 0, category_code(item.name), False, ITEM))
    return seen
