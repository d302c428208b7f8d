"""The arena's rules."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from rltoolkit.games.ntt.constants import MOVE_KEYS, NATIVE_FPS, Input
from rltoolkit.games.ntt.features.way import Ground
from rltoolkit.games.ntt.sim.level import (
    SPAWN,
    TILE,
    floor_tiles,
    generate_rooms,
    ground_of_floor,
    is_free,
    slide,
)
from rltoolkit.games.ntt.sim.things import (
    MACHINEGUN,
    RUSTY_REVOLVER,
    SLEEPER,
    SPECIES,
    TRIPLE_MACHINEGUN,
    WEAPONS,
    Enemy,
    Item,
    Physics,
    Player,
    Shot,
)

_KEYS = MOVE_KEYS.tolist()
_BODY = 5.0
_ENEMY_HITBOX, _PLAYER_HITBOX, _BITE_RANGE = 12.0, 6.0, 11.0
_BULLET_SPEED, _ENEMY_SIGHT = 16.0, 220.0
_MAGNET_RANGES = {"HPPickup": 190.0, "AmmoPickup": 190.0, "Rad": 80.0}
_MAGNET_SPEED, _REACH, _PORTAL_REACH = 6.0, 12.0, 24.0
_RAD_SCATTER, _RADS_A_LEVEL = 24.0, 12
_SAFE_TICKS, _PORTAL_TICKS, _LOADING_TICKS, _HEADLESS_TICKS = 5, 15, 10, 150
_AMMO_CAPS = (999, 255, 55, 55, 55, 55)
_FAR, _THROW = (170, math.inf), (50, 110)
_PICK_REACH, _WAKING_RANGE, _CLICK_TICKS = 18.0, 110.0, 15
_IN_CHESTS = RUSTY_REVOLVER, MACHINEGUN, TRIPLE_MACHINEGUN
#: Those that it deals, by NTT's numbers. Only the first, rhino skin, does anything here.
MUTATIONS, _OFFERED = (1, 7, 22, 2, 12, 19, 4, 3, 9, 10), 4
_COUNTERS = (
    *("frame", "stage", "kills", "portal_in", "loading_for", "last_id", "damage_sources"),
    *("halted", "points", "points_earned", "offer", "mutations"),
)
_THINGS = {"players": Player, "enemies": Enemy, "shots": Shot, "items": Item}


class World:
    """A seeded run. Killing every enemy in the four rooms opens a far portal to a harder stage.

    Each stage has a chest of ammunition and one with a weapon, and every third a sleeping boss.

    Attributes:
        stage: 1 for the first level, and rising.
        portal_in: ticks left inside the portal, once a player has reached it.
        loading_for: ticks left of the loading screen, during which there is no map.
        halted: whether it waits, between two levels, for someone to `choose` from the ``offer``.
        points: mutations that are due, of the ``points_earned`` with rads.
        damage_sources: who hurt a player in the last step.
    """

    _ground: tuple[np.ndarray, Ground] | None = None

    def __init__(
        self,
        seed: int,
        physics: Physics | None = None,
        *,
        stage: int = 1,
        races: Sequence[str] = ("fish",),
    ) -> None:
        self.physics = physics or Physics()
        self.random = Random(seed)
        self.frame = self.kills = self.last_id = 0
        self.stage = stage
        self.portal_in = self.loading_for = 0.0
        self.damage_sources: list[str] = []
        self.halted, self.points, self.points_earned = False, 0, 0
        self.offer: Sequence[int] = ()
        self.mutations: Sequence[int] = ()
        self.players = [Player(SPAWN, SPAWN, race) for race in races]
        self.enemies: list[Enemy] = []
        self.shots: list[Shot] = []
        self.items: list[Item] = []
        self._build_level()

    @property
    def over(self) -> bool:
        return not any(player.alive for player in self.players)

    @property
    def in_portal(self) -> bool:
        return self.portal_in > 0

    @property
    def between_levels(self) -> bool:
        return self.halted or self.loading_for > 0

    @property
    def in_menu(self) -> bool:
        return self.between_levels or self.in_portal

    @property
    def ground(self) -> Ground:
        if self._ground is None or self._ground[0] is not self.floor:
            self._ground = self.floor, ground_of_floor(self.floor)
        return self._ground[1]

    @property
    def progress(self) -> dict[str, int]:
        """The counters of NTT's ``GameCont``."""
        return {
            "area": (self.stage - 1) // 3 % 7 + 1,
            "subarea": (self.stage - 1) % 3 + 1,
            "level": min(1 + sum(player.rads for player in self.players) // _RADS_A_LEVEL, 10),
            "loops": (self.stage - 1) // 21,
            "kills": self.kills,
            "hard": self.stage,
        }

    def step(self, inputs: Sequence[Input]) -> None:
        """Play one frame, with an input for each player."""
        ticks = NATIVE_FPS / self.physics.fps
        self.frame += 1
        self.damage_sources = []
        if self.halted:
            return
        if self.loading_for > 0:
            self.loading_for -= ticks
            if self.loading_for <= 0:
                self._build_level()
            return
        for player, given in zip(self.players, inputs, strict=True):
            if player.alive:
                self._play(player, given, ticks)
        if living := [player for player in self.players if player.alive]:
            for enemy in self.enemies:
                self._drive(enemy, _nearest(enemy, living), ticks)
            self.shots = [shot for shot in self.shots if self._fly(shot, living, ticks)]
            self.items = [i for i in self.items if self._drift(i, _nearest(i, living), ticks)]
        for player in living:
            if player.health <= 0:
                player.headless_for -= ticks
                player.alive = player.headless_for > 0
        if self.in_portal and not self.over:
            self.portal_in -= ticks
            if self.portal_in <= 0:
                self._leave_level()

    def choose(self, position: int) -> None:
        """Take that mutation of the ``offer``."""
        self.grant(self.offer[position])
        self.points -= 1
        self.go_on()

    def grant(self, mutation: int) -> None:
        self.mutations = (*self.mutations, mutation)
        for player in self.players if mutation == MUTATIONS[0] else ():
            player.max_health += 4
            player.health += 4

    def go_on(self) -> None:
        """Deal mutations if any is due, and otherwise load the level."""
        left = [each for each in MUTATIONS if each not in self.mutations]
        self.offer = (
            tuple(self.random.sample(left, min(len(left), _OFFERED))) if self.points > 0 else ()
        )
        self.halted = bool(self.offer)
        self.loading_for = 0 if self.halted else _LOADING_TICKS

    def weapon_in_reach(self, player: Player) -> Item | None:
        lying = [item for item in self.items if item.weapon]
        nearest = min(lying, key=lambda item: _apart(item, player), default=None)
        return nearest if nearest and _apart(nearest, player) < _PICK_REACH else None

    def snapshot(self) -> dict[str, Any]:
        """The whole state as JSON values, for `restore`."""
        version, words, _ = self.random.getstate()
        return {
            "physics": dataclasses.asdict(self.physics),
            "random": [version, list(words)],
            "floor": ["".join(".#"[not tile] for tile in row) for row in self.floor.tolist()],
            **{name: getattr(self, name) for name in _COUNTERS},
            **{name: list(map(dataclasses.asdict, getattr(self, name))) for name in _THINGS},
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> World:
        world = cls(0, Physics(**snapshot["physics"]))
        version, words = snapshot["random"]
        world.random.setstate((version, tuple(words), None))
        world.floor = np.array([[tile == "." for tile in row] for row in snapshot["floor"]])
        for name in _COUNTERS:
            setattr(world, name, snapshot[name])
        for name, kind in _THINGS.items():
            setattr(world, name, [kind(**fields) for fields in snapshot[name]])
        for player in world.players:
            player.ammo = list(player.ammo)
        return world

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def _places_from(self, player: Player, least: float, most: float) -> list[tuple[float, float]]:
        centres = [(x + TILE / 2, y + TILE / 2) for x, y in floor_tiles(self.floor)]
        return [(x, y) for x, y in centres if least < math.hypot(x - player.x, y - player.y) < most]

    def _build_level(self) -> None:
        self.floor = generate_rooms(self.random)
        far = self._places_from(Player(SPAWN, SPAWN), *_FAR)
        names = ["AmmoChest", "WeaponChest", *[SLEEPER] * (self.stage % 3 == 0)]
        places = self.random.sample(far, len(names) + min(4 + 2 * self.stage, 24))
        self.items = [Item(self.new_id(), name, *places.pop()) for name in names]
        for x, y in places:
            (name,) = self.random.choices(list(SPECIES)[:3], weights=(5, 3, min(self.stage - 1, 4)))
            wait = self.random.uniform(20, 80)
            self.enemies.append(Enemy(self.new_id(), name, x, y, SPECIES[name].health, wait))

    def _leave_level(self) -> None:
        self.stage += 1
        self.shots, self.items = [], []
        earned = self.progress["level"] - 1
        self.points, self.points_earned = self.points + earned - self.points_earned, earned
        self.go_on()
        for player in self.players:
            player.x = player.y = SPAWN
            player.hspeed = player.vspeed = 0.0
            player.wall_contact = False

    def _slide(self, body: Player | Enemy, ticks: float) -> bool:
        """Move, stopping on each axis that meets a wall. Returns whether one did."""
        dx, dy = body.hspeed * ticks, body.vspeed * ticks
        across, along = slide(self.floor, body.x, body.y, dx, dy, _BODY)
        body.x, body.hspeed = (body.x + dx, body.hspeed) if across else (body.x, 0.0)
        body.y, body.vspeed = (body.y + dy, body.vspeed) if along else (body.y, 0.0)
        return not (across and along)

    def _walk(self, player: Player, move: int, ticks: float) -> None:
        law = self.physics
        east, south = _KEYS[move]
        hspeed = player.hspeed + east * law.push * ticks
        vspeed = player.vspeed + south * law.push * ticks
        speed = math.hypot(hspeed, vspeed)
        slowed = min(speed, law.speed_limit) * law.drag**ticks - law.friction * ticks
        scale = slowed / speed if slowed > 0 else 0.0
        player.hspeed, player.vspeed = hspeed * scale, vspeed * scale
        player.wall_contact = self._slide(player, ticks)

    def _play(self, player: Player, given: Input, ticks: float) -> None:
        """A shot needs a press, and leaves before the player moves, as when a mod fires it."""
        pressed, player.holds_fire = given.fire and not player.holds_fire, given.fire
        if self.in_portal:
            player.hspeed = player.vspeed = 0.0
            return
        player.gun_angle = given.aim % 360
        if given.swap:
            player.weapon, player.back_weapon = player.back_weapon, player.weapon
            player.reload, player.back_reload = player.back_reload, player.reload
            player.clicked = False
        if given.pick and (lying := self.weapon_in_reach(player)):
            self.items.remove(lying)
            self.items.append(Item(self.new_id(), lying.name, lying.x, lying.y, player.weapon))
            player.weapon, player.reload, player.clicked = lying.weapon, 0.0, False
        weapon = WEAPONS[player.weapon]
        if player.reload > 0:
            keeps = not weapon.automatic and weapon.ammo_kind <= 1 and player.reload < _CLICK_TICKS
            player.clicked |= pressed and keeps
        elif pressed or player.clicked or (given.fire and weapon.automatic):
            player.clicked = False
            if player.ammo[weapon.ammo_kind] > 0:
                self.fire(player, given.aim)
        player.reload = max(player.reload - ticks, 0.0)
        self._walk(player, given.move, ticks)

    def fire(self, player: Player, aim: float) -> None:
        """Like NTT's ``player_fire``, it checks neither the reload nor the ammunition."""
        weapon = WEAPONS[player.weapon]
        player.reload += weapon.reload
        player.ammo[weapon.ammo_kind] -= 1
        for offset in weapon.fan:
            heading = -math.radians(aim + offset + self.random.uniform(-4, 4))
            self._shoot(player, "", heading, _BULLET_SPEED, weapon.damage)

    def _shoot(
        self, origin: Player | Enemy, shooter: str, heading: float, speed: float, damage: int
    ) -> None:
        hspeed, vspeed = speed * math.cos(heading), speed * math.sin(heading)
        self.shots.append(Shot(self.new_id(), shooter, origin.x, origin.y, hspeed, vspeed, damage))

    def _drive(self, enemy: Enemy, target: Player, ticks: float) -> None:
        species = SPECIES[enemy.name]
        distance = _apart(enemy, target)
        toward = math.atan2(target.y - enemy.y, target.x - enemy.x)
        enemy.decides_in -= ticks
        if enemy.decides_in <= 0:
            enemy.decides_in = self.random.uniform(15, 40)
            turn = self.random.uniform(-0.8, 0.8)
            if distance < species.keeps_off:
                turn += math.copysign(math.pi / 2, turn)
            enemy.hspeed = species.speed * math.cos(toward + turn)
            enemy.vspeed = species.speed * math.sin(toward + turn)
        self._slide(enemy, ticks)
        if distance < _BITE_RANGE:
            self._hurt(target, 1, enemy.name)
        if species.reload and distance < _ENEMY_SIGHT:
            enemy.reload -= ticks
            if enemy.reload <= 0:
                enemy.reload = species.reload * self.random.uniform(0.7, 1.3)
                heading = toward + self.random.uniform(-0.2, 0.2)
                self._shoot(enemy, enemy.name, heading, species.shot_speed, 2)

    def _fly(self, shot: Shot, living: list[Player], ticks: float) -> bool:
        """Returns whether the shot flies on."""
        shot.x += shot.hspeed * ticks
        shot.y += shot.vspeed * ticks
        if shot.shooter:
            for player in living:
                if math.hypot(player.x - shot.x, player.y - shot.y) < _PLAYER_HITBOX:
                    self._hurt(player, shot.damage, shot.shooter)
                    return False
        else:
            for enemy in self.enemies:
                if math.hypot(enemy.x - shot.x, enemy.y - shot.y) < _ENEMY_HITBOX:
                    enemy.health -= shot.damage
                    if enemy.health <= 0:
                        self._kill(enemy)
                    return False
        return is_free(self.floor, shot.x, shot.y, 0.0)

    def _kill(self, enemy: Enemy) -> None:
        self.enemies.remove(enemy)
        self.kills += 1
        luck = self.random.random()
        if not (self.enemies or any(item.name == SLEEPER for item in self.items)):
            place = self.random.choice(self._places_from(self.players[0], *_FAR))
            self.items.append(Item(self.new_id(), "Portal", *place))
        elif luck < 0.5:
            name = "HPPickup" if luck < 0.1 else "AmmoPickup"
            self.items.append(Item(self.new_id(), name, enemy.x, enemy.y))
        for _ in range(SPECIES[enemy.name].rads):
            x, y = (at + self.random.uniform(-1, 1) * _RAD_SCATTER for at in (enemy.x, enemy.y))
            self.items.append(Item(self.new_id(), "Rad", round(x), round(y)))

    def _hurt(self, player: Player, damage: int, source: str) -> None:
        if self.frame >= player.next_hurt and player.health > 0:
            player.health = max(player.health - damage, 0)
            player.next_hurt = self.frame + round(_SAFE_TICKS * self.physics.fps / NATIVE_FPS)
            player.headless_for = _HEADLESS_TICKS if player.race == "chicken" else 0.0
            self.damage_sources.append(source)

    def _drift(self, item: Item, player: Player, ticks: float) -> bool:
        """Pickups fly to a player nearby. Returns whether the item is still there."""
        distance = _apart(item, player)
        if item.name == "Portal":
            if distance < _PORTAL_REACH and not self.in_portal:
                self.portal_in = _PORTAL_TICKS
            return True
        if item.name == SLEEPER and distance < _WAKING_RANGE:
            boss = SPECIES["ScrapBoss"]
            self.enemies.append(
                Enemy(item.id, "ScrapBoss", item.x, item.y, boss.health, boss.reload)
            )
            return False
        if item.name == "WeaponChest" and distance < _PICK_REACH:
            # It lands a little way off, so that a player has to decide whether to go for it.
            item.name, item.weapon = "WepPickup", self.random.choice(_IN_CHESTS)
            item.x, item.y = self.random.choice(self._places_from(player, *_THROW))
        if distance >= _REACH or item.weapon:
            if distance < _MAGNET_RANGES.get(item.name, 0):
                item.x += (player.x - item.x) / distance * _MAGNET_SPEED * ticks
                item.y += (player.y - item.y) / distance * _MAGNET_SPEED * ticks
            return True
        if item.name == "Rad":
            player.rads += 1
        elif item.name == "HPPickup":
            player.health = min(player.health + 2, player.max_health)
        else:
            kind = WEAPONS[player.weapon].ammo_kind
            player.ammo[kind] = min(player.ammo[kind] + _AMMO_CAPS[kind] // 8, _AMMO_CAPS[kind])
        return False


def _apart(thing: Enemy | Item, player: Player) -> float:
    return math.hypot(player.x - thing.x, player.y - thing.y)


def _nearest(thing: Enemy | Item, players: list[Player]) -> Player:
    if len(players) == 1:
        return players[0]
    return min(players, key=lambda player: _apart(thing, player))
