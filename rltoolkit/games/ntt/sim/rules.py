"""The arena's rules within a level, compiled. A ``world`` here is a `State` in an array of them.

They draw the very numbers that a `random.Random` would, since saves hold its state.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rltoolkit._compile import allocation_free, inlined, subroutine
from rltoolkit.games.ntt.constants import MOVE_KEYS, NATIVE_FPS, RAY_RANGE, RAY_STEP
from rltoolkit.games.ntt.features.way import CELL
from rltoolkit.games.ntt.sim.level import CELLS, CELLS_A_TILE, ORIGIN, TILE
from rltoolkit.games.ntt.sim.things import (
    MACHINEGUN,
    NAMES,
    RUSTY_REVOLVER,
    SLEEPER,
    TRIPLE_MACHINEGUN,
)

#: What a `step` may leave for `World` to do.
NOTHING, BUILD_LEVEL, LEAVE_LEVEL = range(3)
#: Pixels from the player to where enemies, chests and the portal may appear.
FAR = 170.0

_BODY = 5.0
_ENEMY_HITBOX, _PLAYER_HITBOX, _BITE_RANGE = 12.0, 6.0, 11.0
_BULLET_SPEED, _ENEMY_SIGHT = 16.0, 220.0
_MAGNET_RANGE, _RAD_MAGNET_RANGE, _MAGNET_SPEED = 190.0, 80.0, 6.0
_REACH, _PORTAL_REACH, _PICK_REACH, _WAKING_RANGE = 12.0, 24.0, 18.0, 110.0
_RAD_SCATTER, _THROW = 24.0, (50.0, 110.0)
_SAFE_TICKS, _PORTAL_TICKS, _HEADLESS_TICKS, _CLICK_TICKS = 5, 15, 150, 15
_AMMO_CAPS = (999, 255, 55, 55, 55, 55)
_IN_CHESTS = RUSTY_REVOLVER, MACHINEGUN, TRIPLE_MACHINEGUN
_NOBODY, _CHICKEN, _BOSS, _SLEEPER = map(NAMES.index, ("", "chicken", "ScrapBoss", SLEEPER))
_PORTAL, _RAD, _HEALTH, _AMMO = map(NAMES.index, ("Portal", "Rad", "HPPickup", "AmmoPickup"))
_WEAPON, _WEAPON_CHEST = map(NAMES.index, ("WepPickup", "WeaponChest"))


@allocation_free
def step(worlds: np.ndarray, inputs: np.ndarray, left_to_do: np.ndarray) -> None:
    """Play one frame in each world. ``inputs`` is (worlds, players, `Input`)."""
    for number in range(len(worlds)):
        left_to_do[number] = _step(worlds[number], inputs[number])


@inlined
def _step(world: Any, inputs: np.ndarray) -> int:
    ticks = NATIVE_FPS / world.physics.fps
    world.frame += 1
    world.damage_sources_count = 0
    if world.halted:
        return NOTHING
    if world.loading_for > 0:
        world.loading_for -= ticks
        return BUILD_LEVEL if world.loading_for <= 0 else NOTHING
    if _is_over(world):
        return NOTHING
    for slot in range(world.players_count):
        if world.players[slot].alive:
            _play(world, world.players[slot], inputs[slot], ticks)
    for at in range(world.enemies_count):
        _drive(world, world.enemies[at], ticks)
    kept = 0
    for at in range(world.shots_count):
        world.shots[kept] = world.shots[at]
        kept += _fly(world, world.shots[kept], ticks)
    world.shots_count, kept = kept, 0
    for at in range(world.items_count):
        world.items[kept] = world.items[at]
        kept += _drift(world, world.items[kept], ticks)
    world.items_count = kept
    for slot in range(world.players_count):
        player = world.players[slot]
        if player.alive and player.health <= 0:
            player.headless_for -= ticks
            player.alive = player.headless_for > 0
    if world.portal_in > 0 and not _is_over(world):
        world.portal_in -= ticks
        return LEAVE_LEVEL if world.portal_in <= 0 else NOTHING
    return NOTHING


@subroutine
def _play(world: Any, player: Any, given: np.ndarray, ticks: float) -> None:
    """A shot needs a press, and leaves before the player moves, as when a mod fires it."""
    move, aim, fires, swaps, picks = given[0], given[1], given[2] > 0, given[4] > 0, given[5] > 0
    if not 0 <= move < len(MOVE_KEYS):
        raise ValueError("A move is from 0, for east, to 8, for none.")
    pressed, player.holds_fire = fires and not player.holds_fire, fires
    if world.portal_in > 0:
        player.hspeed = player.vspeed = 0.0
        return
    player.gun_angle = aim % 360
    if swaps:
        player.weapon, player.back_weapon = player.back_weapon, player.weapon
        player.reload, player.back_reload = player.back_reload, player.reload
        player.clicked = False
    at = _weapon_in_reach(world, player.x, player.y) if picks else -1
    if at >= 0:
        x, y, taken = world.items[at].x, world.items[at].y, world.items[at].weapon
        world.items_count = _remove(world.items, world.items_count, at)
        _drop(world, _WEAPON, x, y).weapon = player.weapon
        player.weapon, player.reload, player.clicked = taken, 0.0, False
    weapon = world.weapons[player.weapon]
    if player.reload > 0:
        keeps = not weapon.automatic and weapon.ammo_kind <= 1 and player.reload < _CLICK_TICKS
        player.clicked |= pressed and keeps
    elif pressed or player.clicked or (fires and weapon.automatic):
        player.clicked = False
        if player.ammo[weapon.ammo_kind] > 0:
            _fire(world, player, aim)
    player.reload = max(player.reload - ticks, 0.0)
    _walk(world, player, int(move), ticks)


@inlined
def _walk(world: Any, player: Any, move: int, ticks: float) -> None:
    law = world.physics
    hspeed = player.hspeed + MOVE_KEYS[move, 0] * law.push * ticks
    vspeed = player.vspeed + MOVE_KEYS[move, 1] * law.push * ticks
    speed = math.hypot(hspeed, vspeed)
    slowed = min(speed, law.speed_limit) * law.drag**ticks - law.friction * ticks
    scale = slowed / speed if slowed > 0 else 0.0
    player.hspeed, player.vspeed = hspeed * scale, vspeed * scale
    player.wall_contact = _slide(world, player, ticks)


@allocation_free
def fire(worlds: np.ndarray, slot: int, aim: float) -> None:
    """Like NTT's ``player_fire``, it checks neither the reload nor the ammunition."""
    _fire(worlds[0], worlds[0].players[slot], aim)


@subroutine
def _fire(world: Any, player: Any, aim: float) -> None:
    weapon = world.weapons[player.weapon]
    player.reload += weapon.reload
    player.ammo[weapon.ammo_kind] -= 1
    for bullet in range(weapon.fan_count):
        heading = -math.radians(aim + weapon.fan[bullet] + _uniform(world, -4.0, 4.0))
        _shoot(world, player.x, player.y, heading, _BULLET_SPEED, weapon.damage, _NOBODY)


@subroutine
def _shoot(
    world: Any, x: float, y: float, heading: float, speed: float, damage: int, shooter: int
) -> None:
    shot = _place_after(world.shots, world.shots_count)
    world.shots_count += 1
    world.last_id += 1
    shot.id, shot.shooter, shot.x, shot.y, shot.damage = world.last_id, shooter, x, y, damage
    shot.hspeed, shot.vspeed = speed * math.cos(heading), speed * math.sin(heading)


@subroutine
def _drive(world: Any, enemy: Any, ticks: float) -> None:
    species = world.species[enemy.name]
    target = _nearest(world, enemy.x, enemy.y)
    distance = math.hypot(target.x - enemy.x, target.y - enemy.y)
    toward = math.atan2(target.y - enemy.y, target.x - enemy.x)
    enemy.decides_in -= ticks
    if enemy.decides_in <= 0:
        enemy.decides_in = _uniform(world, 15.0, 40.0)
        turn = _uniform(world, -0.8, 0.8)
        if distance < species.keeps_off:
            turn += math.copysign(math.pi / 2, turn)
        enemy.hspeed = species.speed * math.cos(toward + turn)
        enemy.vspeed = species.speed * math.sin(toward + turn)
    _slide(world, enemy, ticks)
    if distance < _BITE_RANGE:
        _hurt(world, target, 1, enemy.name)
    if species.reload and distance < _ENEMY_SIGHT:
        enemy.reload -= ticks
        if enemy.reload <= 0:
            enemy.reload = species.reload * _uniform(world, 0.7, 1.3)
            heading = toward + _uniform(world, -0.2, 0.2)
            _shoot(world, enemy.x, enemy.y, heading, species.shot_speed, 2, enemy.name)


@subroutine
def _fly(world: Any, shot: Any, ticks: float) -> bool:
    """Returns whether the shot flies on."""
    shot.x += shot.hspeed * ticks
    shot.y += shot.vspeed * ticks
    if shot.shooter != _NOBODY:
        for slot in range(world.players_count):
            player = world.players[slot]
            if player.alive and math.hypot(player.x - shot.x, player.y - shot.y) < _PLAYER_HITBOX:
                _hurt(world, player, shot.damage, shot.shooter)
                return False
    else:
        for at in range(world.enemies_count):
            enemy = world.enemies[at]
            if math.hypot(enemy.x - shot.x, enemy.y - shot.y) < _ENEMY_HITBOX:
                enemy.health -= shot.damage
                if enemy.health <= 0:
                    _kill(world, at)
                return False
    return is_floor(world, shot.x, shot.y)


@subroutine
def _kill(world: Any, at: int) -> None:
    enemy = world.enemies[at]
    x, y, rads = enemy.x, enemy.y, world.species[enemy.name].rads
    world.enemies_count = left = _remove(world.enemies, world.enemies_count, at)
    world.kills += 1
    for item in range(world.items_count):
        left += world.items[item].name == _SLEEPER
    luck = _uniform(world, 0.0, 1.0)
    if not left:
        far_x, far_y = _place_from(world, world.players[0], FAR, math.inf)
        _drop(world, _PORTAL, far_x, far_y)
    elif luck < 0.5:
        _drop(world, _HEALTH if luck < 0.1 else _AMMO, x, y)
    for _ in range(rads):
        rad_x = np.rint(x + _uniform(world, -1.0, 1.0) * _RAD_SCATTER)
        _drop(world, _RAD, rad_x, np.rint(y + _uniform(world, -1.0, 1.0) * _RAD_SCATTER))


@subroutine
def _drop(world: Any, name: int, x: float, y: float) -> Any:
    item = _place_after(world.items, world.items_count)
    world.items_count += 1
    world.last_id += 1
    item.id, item.name, item.x, item.y, item.weapon = world.last_id, name, x, y, 0
    return item


@subroutine
def _hurt(world: Any, player: Any, damage: int, source: int) -> None:
    if world.frame >= player.next_hurt and player.health > 0:
        player.health = max(player.health - damage, 0)
        player.next_hurt = world.frame + round(_SAFE_TICKS * world.physics.fps / NATIVE_FPS)
        player.headless_for = _HEADLESS_TICKS if player.race == _CHICKEN else 0
        _place_after(world.damage_sources, world.damage_sources_count)
        world.damage_sources[world.damage_sources_count] = source
        world.damage_sources_count += 1


@subroutine
def _drift(world: Any, item: Any, ticks: float) -> bool:
    """Pickups fly to a player nearby. Returns whether the item is still there."""
    player = _nearest(world, item.x, item.y)
    distance = math.hypot(player.x - item.x, player.y - item.y)
    if item.name == _PORTAL:
        if distance < _PORTAL_REACH and world.portal_in <= 0:
            world.portal_in = _PORTAL_TICKS
        return True
    if item.name == _SLEEPER and distance < _WAKING_RANGE:
        boss, species = _place_after(world.enemies, world.enemies_count), world.species[_BOSS]
        world.enemies_count += 1
        boss.id, boss.name, boss.x, boss.y = item.id, _BOSS, item.x, item.y
        boss.health, boss.reload = species.health, species.reload
        boss.hspeed = boss.vspeed = boss.decides_in = 0.0
        return False
    if item.name == _WEAPON_CHEST and distance < _PICK_REACH:
        # It lands a little way off, so that a player has to decide whether to go for it.
        item.name, item.weapon = _WEAPON, _IN_CHESTS[_below(world, len(_IN_CHESTS))]
        item.x, item.y = _place_from(world, player, _THROW[0], _THROW[1])
    if distance >= _REACH or item.weapon:
        pull = _RAD_MAGNET_RANGE if item.name == _RAD else _MAGNET_RANGE
        if item.name in (_RAD, _HEALTH, _AMMO) and distance < pull:
            item.x += (player.x - item.x) / distance * _MAGNET_SPEED * ticks
            item.y += (player.y - item.y) / distance * _MAGNET_SPEED * ticks
        return True
    if item.name == _RAD:
        player.rads += 1
    elif item.name == _HEALTH:
        player.health = min(player.health + 2, player.max_health)
    else:
        kind = world.weapons[player.weapon].ammo_kind
        player.ammo[kind] = min(player.ammo[kind] + _AMMO_CAPS[kind] // 8, _AMMO_CAPS[kind])
    return False


@allocation_free
def look_round(worlds: np.ndarray, slot: int, out: np.ndarray) -> None:
    """Fill (worlds, 5) for that player: pixels to the wall east, north, west and south as the
    recorder measures, or inf; and the weapon in reach, or 0.
    """
    for number in range(len(worlds)):
        world = worlds[number]
        x, y = world.players[slot].x, world.players[slot].y
        for side in range(4):
            east, south = MOVE_KEYS[2 * side, 0], MOVE_KEYS[2 * side, 1]
            out[number, side] = math.inf
            if world.halted or world.loading_for > 0:
                continue
            for distance in range(RAY_STEP, RAY_RANGE + 1, RAY_STEP):
                if not is_floor(world, x + east * distance, y + south * distance):
                    out[number, side] = distance
                    break
        at = _weapon_in_reach(world, x, y)
        out[number, 4] = world.items[at].weapon if at >= 0 else 0


@subroutine
def _weapon_in_reach(world: Any, x: float, y: float) -> int:
    """The nearest's position among the items, or -1."""
    found, least = -1, _PICK_REACH
    for at in range(world.items_count):
        item = world.items[at]
        distance = math.hypot(x - item.x, y - item.y) if item.weapon else math.inf
        if distance < least:
            found, least = at, distance
    return found


@subroutine
def _nearest(world: Any, x: float, y: float) -> Any:
    """Of the living players."""
    found, least = 0, math.inf
    for slot in range(world.players_count):
        player = world.players[slot]
        squared = (player.x - x) ** 2 + (player.y - y) ** 2
        if player.alive and squared < least:
            found, least = slot, squared
    return world.players[found]


@subroutine
def _is_over(world: Any) -> bool:
    living = 0
    for slot in range(world.players_count):
        living += world.players[slot].alive
    return not living


@subroutine
def is_floor(world: Any, x: float, y: float) -> bool:
    u, v = (x - ORIGIN) / CELL, (y - ORIGIN) / CELL
    return 0 <= u < CELLS and 0 <= v < CELLS and world.cells[int(v)][int(u)] > 0


@subroutine
def _fits(world: Any, x: float, y: float) -> bool:
    corners = 0
    for corner_x in (x - _BODY, x + _BODY):
        corners += is_floor(world, corner_x, y - _BODY) + is_floor(world, corner_x, y + _BODY)
    return corners == 4


@subroutine
def _slide(world: Any, body: Any, ticks: float) -> bool:
    """Move, stopping on each axis that meets a wall. Returns whether one did."""
    x, y = body.x + body.hspeed * ticks, body.y + body.vspeed * ticks
    across = _fits(world, x, body.y)
    body.x, body.hspeed = (x, body.hspeed) if across else (body.x, 0.0)
    along = _fits(world, body.x, y)
    body.y, body.vspeed = (y, body.vspeed) if along else (body.y, 0.0)
    return not (across and along)


@subroutine
def _place_from(world: Any, player: Any, least: float, most: float) -> tuple[float, float]:
    """The centre of a random floor tile that far away. One pass counts them, and one picks."""
    chosen = -1
    while True:
        count = 0
        for row in range(0, CELLS, CELLS_A_TILE):
            for column in range(0, CELLS, CELLS_A_TILE):
                x, y = ORIGIN + CELL * column + TILE / 2, ORIGIN + CELL * row + TILE / 2
                distance = math.hypot(x - player.x, y - player.y)
                if world.cells[row, column] and least < distance < most:
                    if count == chosen:
                        return x, y
                    count += 1
        if not count:
            return player.x, player.y
        chosen = _below(world, count)


@inlined
def _place_after(places: Any, count: int) -> Any:
    if count == len(places):
        raise ValueError("The arena has no room for one more thing of this kind.")
    return places[count]


@inlined
def _remove(places: Any, count: int, at: int) -> int:
    for later in range(at + 1, count):
        places[later - 1] = places[later]
    return count - 1


@subroutine
def _word(world: Any) -> int:
    """The next 32 bits of the Mersenne Twister. numba's own has one state for all worlds."""
    words = world.twister
    if words[624] == 624:
        for n in range(624):
            mixed = (words[n] & 0x80000000) | (words[(n + 1) % 624] & 0x7FFFFFFF)
            words[n] = words[(n + 397) % 624] ^ (mixed >> 1) ^ (mixed & 1) * 0x9908B0DF
        words[624] = 0
    word = np.int64(words[words[624]])
    words[624] += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)  # type: ignore[return-value]


@subroutine
def _uniform(world: Any, low: float, high: float) -> float:
    bits = (_word(world) >> 5 << 26) + (_word(world) >> 6)
    return low + (high - low) * (bits / 2.0**53)


@subroutine
def _below(world: Any, count: int) -> int:
    spare, drawn = 32 - math.frexp(count)[1], count
    while drawn >= count:
        drawn = _word(world) >> spare
    return drawn
