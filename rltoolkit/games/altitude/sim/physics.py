"""One tick of the stand-in, compiled. Units are pixels, degrees and ticks, with y up.

Health, energy and throttle run from 0 to 1000, as on the wire. The real game's turn rates and
stall speeds are not published, so every constant here is our own choice.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rltoolkit._compile import compiled
from rltoolkit.games.altitude.features import OBJECT_FIELDS

# Plain numbers, which numba freezes into the code; a test ties them to the schema.
LEFT, RIGHT, UP, DOWN, PRIMARY, SECONDARY, POWERUP = 1, 2, 4, 8, 16, 32, 64
BALL, GOAL, RED, BLUE = 14, 74, 3, 4
NOBODY = -1
#: In place of a secondary weapon's type: the plane jumps ahead, as Miranda does.
WARP, WARP_DISTANCE = -1, 120.0

#: The first column of an event row. Then come two players and an amount.
DAMAGE_EVENT, KILL_EVENT, GOAL_EVENT = 0, 1, 2

GRAVITY = 0.2
STALL_SPEED, RECOVERY_SPEED = 2.6, 4.0
THROTTLE_STEP, ENERGY_GAIN, AFTERBURNER_COST = 40, 12, 60
PLANE_RADIUS, CATCH_RADIUS, GOAL_HALF_WIDTH, GOAL_HALF_HEIGHT = 24.0, 50.0, 35.0, 76.0
GOAL_MARGIN = 170.0
BUMP_DAMAGE = 70  # Tenths of a hit point, for each pixel a tick.
BALL_RESET_TICKS = 240

#: By weapon, primary and then secondary. Damage is in tenths of a hit point.
WEAPON_ENERGY, WEAPON_RELOAD = (130, 380), (9, 50)
SHOT_SPEED, SHOT_TICKS, SHOT_DAMAGE = (19.0, 14.0), (24, 26), (190, 480)


def _record(floats: str, integers: str) -> np.dtype:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields, align=True)


PLANE = _record(
    "x y vx vy angle speed health cruise turn_rate hit_points",
    "type team alive respawn_in energy throttle stalled spin keys reload_primary reload_secondary "
    "primary_type secondary_type red_perk green_perk blue_perk",
)
SHOT = _record("x y vx vy angle", "type owner ticks_left damage")
#: The ball, and the rest of the match's own state.
WORLD = _record(
    "width height ball_x ball_y ball_vx ball_vy",
    "random respawn_ticks carrier thrower passer loose_for next_shot events",
)


@compiled
def _uniform(world: Any) -> float:
    world.random = (world.random * 48271) % 2147483647  # Lehmer's generator.
    return world.random / 2147483647


@compiled
def _report(world: Any, events: np.ndarray, row: tuple[int, int, int, int]) -> None:
    for column in range(4):
        events[world.events, column] = row[column]
    world.events += 1


@compiled
def _wall_in_path(walls: np.ndarray, x: float, y: float, dx: float, dy: float) -> int:
    """The first wall that the step from (x, y) by (dx, dy) crosses, or -1."""
    nearest, found = 1.0, -1
    for wall in range(len(walls)):
        to_x, to_y = walls[wall, 0] - x, walls[wall, 1] - y
        along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
        cross = dx * along_y - dy * along_x
        if cross != 0 and -1e-9 <= (to_x * dy - to_y * dx) / cross <= 1 + 1e-9:
            share = (to_x * along_y - to_y * along_x) / cross
            if 0 <= share <= nearest:
                nearest, found = share, wall
    return found


@compiled
def _bounced(walls: np.ndarray, wall: int, vx: float, vy: float) -> tuple[float, float]:
    along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
    share = 2 * (vx * along_x + vy * along_y) / (along_x * along_x + along_y * along_y)
    return share * along_x - vx, share * along_y - vy


@compiled
def _spawn(world: Any, plane: Any) -> None:
    depth = 280 + 160 * _uniform(world)
    plane.x = depth if plane.team == RED else world.width - depth
    plane.y = world.height * (0.35 + 0.4 * _uniform(world))
    plane.angle = ((0 if plane.team == RED else 180) + 60 * _uniform(world) - 30) % 360
    plane.speed, plane.health, plane.energy, plane.throttle = 0.8 * plane.cruise, 1000, 1000, 600
    plane.alive, plane.stalled, plane.spin, plane.keys = 1, 0, 0, 0
    plane.reload_primary = plane.reload_secondary = 0


@compiled
def _fly(plane: Any) -> None:
    """Turn the keys into an angle and a velocity."""
    turn = (plane.keys & LEFT != 0) - (plane.keys & RIGHT != 0)
    plane.angle = (plane.angle + turn * plane.turn_rate) % 360
    plane.spin += int(0.25 * (40 * turn - plane.spin))
    push = (plane.keys & UP != 0) - (plane.keys & DOWN != 0)
    wanted = plane.cruise * (0.3 + 0.0007 * plane.throttle)
    if push > 0 and plane.throttle == 1000 and plane.energy >= AFTERBURNER_COST:
        plane.energy -= AFTERBURNER_COST
        wanted *= 1.8
    else:
        plane.energy = min(plane.energy + ENERGY_GAIN, 1000)
    plane.throttle = min(max(plane.throttle + push * THROTTLE_STEP, 0), 1000)

    cos, sin = math.cos(math.radians(plane.angle)), math.sin(math.radians(plane.angle))
    if plane.stalled:
        # The wings give no lift: the plane falls until it moves fast enough along its nose.
        plane.vx = 0.98 * plane.vx + 0.015 * wanted * cos
        plane.vy = 0.98 * plane.vy + 0.015 * wanted * sin - GRAVITY
        plane.speed = plane.vx * cos + plane.vy * sin
        plane.stalled = plane.speed < RECOVERY_SPEED
    else:
        plane.speed += 0.07 * (wanted - plane.speed) - 0.7 * GRAVITY * sin
        plane.vx, plane.vy = plane.speed * cos, plane.speed * sin
        plane.stalled = plane.speed < STALL_SPEED


@compiled
def _shoot(world: Any, plane: Any, player: int, shots: np.ndarray, walls: np.ndarray) -> None:
    plane.reload_primary -= 1
    plane.reload_secondary -= 1
    cos, sin = math.cos(math.radians(plane.angle)), math.sin(math.radians(plane.angle))
    for weapon in range(2):
        loaded = (plane.reload_secondary if weapon else plane.reload_primary) <= 0
        if not (
            plane.keys & (PRIMARY << weapon) and loaded and plane.energy >= WEAPON_ENERGY[weapon]
        ):
            continue
        plane.energy -= WEAPON_ENERGY[weapon]
        if weapon:
            plane.reload_secondary, kind = WEAPON_RELOAD[1], plane.secondary_type
        else:
            plane.reload_primary, kind = WEAPON_RELOAD[0], plane.primary_type
        if kind != WARP:
            shot = shots[world.next_shot]
            world.next_shot = (world.next_shot + 1) % len(shots)
            shot.type, shot.owner, shot.angle = kind, player, plane.angle
            shot.x, shot.y = plane.x, plane.y
            shot.vx, shot.vy = SHOT_SPEED[weapon] * cos, SHOT_SPEED[weapon] * sin
            shot.ticks_left, shot.damage = SHOT_TICKS[weapon], SHOT_DAMAGE[weapon]
        elif _wall_in_path(walls, plane.x, plane.y, WARP_DISTANCE * cos, WARP_DISTANCE * sin) < 0:
            plane.x += WARP_DISTANCE * cos
            plane.y += WARP_DISTANCE * sin


@compiled
def _hurt(
    world: Any, plane: Any, events: np.ndarray, source: int, target: int, damage: int
) -> None:
    _report(world, events, (DAMAGE_EVENT, source, target, damage))
    plane.health -= 100 * damage / plane.hit_points
    if plane.health < 1:
        _report(world, events, (KILL_EVENT, NOBODY if source == target else source, target, 0))
        plane.alive, plane.respawn_in = 0, world.respawn_ticks


@compiled
def _centre_ball(world: Any) -> None:
    world.ball_x, world.ball_y = world.width / 2, 0.6 * world.height
    world.ball_vx = world.ball_vy = 0
    world.carrier = world.thrower = world.passer = NOBODY
    world.loose_for = 0


@compiled
def _move_ball(world: Any, planes: np.ndarray, walls: np.ndarray) -> None:
    if world.carrier != NOBODY:
        plane = planes[world.carrier]
        world.ball_x, world.ball_y = plane.x, plane.y
        if plane.keys & POWERUP or not plane.alive:
            speed = 17 if plane.alive else 3
            world.ball_vx = speed * math.cos(math.radians(plane.angle))
            world.ball_vy = speed * math.sin(math.radians(plane.angle))
            world.carrier, world.loose_for = NOBODY, 0
        return
    if world.thrower != NOBODY:  # Until its first touch the ball hangs in the middle.
        world.loose_for += 1
        world.ball_vx *= 0.985
        world.ball_vy = 0.985 * world.ball_vy - 0.25 * GRAVITY
        wall = _wall_in_path(walls, world.ball_x, world.ball_y, world.ball_vx, world.ball_vy)
        if wall >= 0:
            world.ball_vx, world.ball_vy = _bounced(walls, wall, world.ball_vx, world.ball_vy)
        else:
            world.ball_x += world.ball_vx
            world.ball_y += world.ball_vy
        if world.loose_for > BALL_RESET_TICKS:
            _centre_ball(world)
    catcher, nearest = NOBODY, CATCH_RADIUS
    for player in range(len(planes)):
        plane = planes[player]
        distance = math.hypot(plane.x - world.ball_x, plane.y - world.ball_y)
        if plane.alive and distance < nearest and (player != world.thrower or world.loose_for > 20):
            catcher, nearest = player, distance
    if catcher != NOBODY:
        if catcher != world.thrower:
            passed = world.thrower != NOBODY and planes[world.thrower].team == planes[catcher].team
            world.passer = world.thrower if passed else NOBODY
        world.carrier = world.thrower = catcher


@compiled
def advance(
    worlds: np.ndarray,
    planes: np.ndarray,
    shots: np.ndarray,
    walls: np.ndarray,
    keys: np.ndarray,
    events: np.ndarray,
) -> int:
    """Apply each player's ``keys`` for one tick. Returns how many rows of ``events`` it filled."""
    world = worlds[0]
    world.events = 0
    for player in range(len(planes)):
        plane = planes[player]
        if not plane.alive:
            plane.respawn_in -= 1
            if plane.respawn_in <= 0:
                _spawn(world, plane)
            continue
        plane.keys = keys[player]
        _fly(plane)
        # Looking two steps ahead keeps the nose out of the wall.
        wall = _wall_in_path(walls, plane.x, plane.y, 2 * plane.vx, 2 * plane.vy)
        if wall >= 0:
            plane.vx, plane.vy = _bounced(walls, wall, plane.vx, plane.vy)
            plane.angle = math.degrees(math.atan2(plane.vy, plane.vx)) % 360
            damage = int(BUMP_DAMAGE * (2 + math.hypot(plane.vx, plane.vy)))
            _hurt(world, plane, events, player, player, damage)
        else:
            plane.x += plane.vx
            plane.y += plane.vy
        if plane.alive:
            _shoot(world, plane, player, shots, walls)

    for slot in range(len(shots)):
        shot = shots[slot]
        if shot.ticks_left <= 0:
            continue
        shot.ticks_left -= 1
        if _wall_in_path(walls, shot.x, shot.y, shot.vx, shot.vy) >= 0:
            shot.ticks_left = 0
        shot.x += shot.vx
        shot.y += shot.vy
        for player in range(len(planes)):
            plane = planes[player]
            exposed = shot.ticks_left > 0 and plane.alive and plane.team != planes[shot.owner].team
            if exposed and math.hypot(plane.x - shot.x, plane.y - shot.y) < PLANE_RADIUS:
                shot.ticks_left = 0
                _hurt(world, plane, events, shot.owner, player, shot.damage)

    _move_ball(world, planes, walls)
    if world.thrower != NOBODY:
        red = planes[world.thrower].team == RED
        goal_x = world.width - GOAL_MARGIN if red else GOAL_MARGIN
        if (
            abs(world.ball_x - goal_x) < GOAL_HALF_WIDTH
            and abs(world.ball_y - world.height / 2) < GOAL_HALF_HEIGHT
        ):
            _report(world, events, (GOAL_EVENT, world.thrower, world.passer, 0))
            _centre_ball(world)
            for player in range(len(planes)):
                planes[player].alive, planes[player].respawn_in = 0, world.respawn_ticks
    return world.events


#: The `GameObject` field in each column of a snapshot, and its wire units in one of ours.
SNAPSHOT_FIELDS = {
    **OBJECT_FIELDS,
    **{"controls": 1, "spin": 1, "red_perk": 1, "green_perk": 1, "blue_perk": 1},
}


@compiled
def _put(objects: np.ndarray, row: int, head: tuple[float, ...]) -> None:
    """Write uid, type, owner, team, x, y and angle, rounded as the wire rounds them."""
    for column in range(objects.shape[1]):
        objects[row, column] = head[column] if column < 4 else np.nan
    objects[row, 4] = np.rint(2 * head[4]) / 2
    objects[row, 5] = np.rint(2 * head[5]) / 2
    objects[row, 6] = np.rint(10 * head[6]) % 3600 / 10


@compiled
def snapshot(worlds: np.ndarray, planes: np.ndarray, shots: np.ndarray, objects: np.ndarray) -> int:
    """Write a row an object, NaN where a field is absent. Returns how many."""
    world, row = worlds[0], 0
    for player in range(len(planes)):
        plane = planes[player]
        if plane.alive:
            kind, team = float(plane.type), float(plane.team)
            _put(
                objects,
                row,
                (10.0 + player, kind, float(player), team, plane.x, plane.y, plane.angle),
            )
            objects[row, 7], objects[row, 8] = np.rint(plane.health), plane.energy
            objects[row, 9], objects[row, 11] = plane.throttle, plane.stalled
            objects[row, 10] = BALL if world.carrier == player else np.nan
            objects[row, 12], objects[row, 13] = plane.keys, plane.spin
            objects[row, 14], objects[row, 15] = plane.red_perk, plane.green_perk
            objects[row, 16] = plane.blue_perk
            row += 1
    for side in range(2):
        x = world.width - GOAL_MARGIN if side else GOAL_MARGIN
        team = float(RED + side)
        _put(objects, row, (1.0 + side, float(GOAL), np.nan, team, x, world.height / 2, 0.0))
        row += 1
    if world.carrier == NOBODY:
        _put(objects, row, (3.0, float(BALL), np.nan, np.nan, world.ball_x, world.ball_y, 0.0))
        row += 1
    for slot in range(len(shots)):
        shot = shots[slot]
        if shot.ticks_left > 0:
            kind, owner, team = float(shot.type), float(shot.owner), float(planes[shot.owner].team)
            _put(objects, row, (100.0 + slot, kind, owner, team, shot.x, shot.y, shot.angle))
            row += 1
    return row
