"""A run of the arena: its levels and menus, and its saved form. `rules` plays each frame."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any

import numpy as np

from rltoolkit.games.ntt.constants import AMMO, Input
from rltoolkit.games.ntt.features.way import Ground
from rltoolkit.games.ntt.sim import rules
from rltoolkit.games.ntt.sim.level import (
    CELLS_A_TILE,
    ORIGIN,
    SPAWN,
    TILE,
    floor_tiles,
    generate_rooms,
)
from rltoolkit.games.ntt.sim.things import (
    ITEM_KINDS,
    SLEEPER,
    SPECIES,
    WEAPONS,
    Enemy,
    Item,
    Physics,
    Player,
    Shot,
    State,
)

_RADS_A_LEVEL, _LOADING_TICKS = 12, 10
#: Those that it deals, by NTT's numbers. Only the first, rhino skin, does anything here.
MUTATIONS, _OFFERED = (1, 7, 22, 2, 12, 19, 4, 3, 9, 10), 4
_COUNTERS = (
    *("frame", "stage", "kills", "portal_in", "loading_for", "last_id", "damage_sources"),
    *("halted", "points", "points_earned", "offer", "mutations"),
)
_THINGS = {"players": Player, "enemies": Enemy, "shots": Shot, "items": Item}
_STATE = np.dtype(State)


class World(State):
    """A seeded run. Killing every enemy in the four rooms opens a far portal to a harder stage.

    Each stage has a chest of ammunition and one with a weapon, and every third a sleeping boss.
    An enemy, shot or item is a view of a place, which another may take at the next step.
    """

    def __init__(
        self,
        seed: int,
        physics: Physics | None = None,
        *,
        stage: int = 1,
        races: Sequence[str] = ("fish",),
    ) -> None:
        self.physics, self.stage = physics or Physics(), stage
        self.twister = Random(seed).getstate()[1]
        self.species = tuple(SPECIES.values())
        for number, weapon in WEAPONS.items():
            self.weapons[number] = weapon
        self.players = tuple(Player(SPAWN, SPAWN, race) for race in races)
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
        return Ground(np.frombuffer(self.cells, bool).reshape(len(self.cells), -1), ORIGIN, ORIGIN)

    @property
    def floor(self) -> np.ndarray:
        """By tile, true on floor."""
        return self.ground.cells[::CELLS_A_TILE, ::CELLS_A_TILE].copy()

    @floor.setter
    def floor(self, tiles: np.ndarray) -> None:
        self.ground.cells[:] = tiles.repeat(CELLS_A_TILE, 0).repeat(CELLS_A_TILE, 1)

    @property
    def area(self) -> int:
        return (self.stage - 1) // 3 % 7 + 1

    @property
    def progress(self) -> dict[str, int]:
        """The counters of NTT's ``GameCont``."""
        return {
            "area": self.area,
            "subarea": (self.stage - 1) % 3 + 1,
            "level": min(1 + sum(player.rads for player in self.players) // _RADS_A_LEVEL, 10),
            "loops": (self.stage - 1) // 21,
            "kills": self.kills,
            "hard": self.stage,
        }

    @property
    def alone(self) -> Worlds:
        return Worlds((self,), np.frombuffer(self, _STATE))

    def step(self, inputs: Sequence[Input]) -> None:
        """Play one frame, with an input for each player."""
        self.alone.step([inputs])

    def surroundings(self, slot: int) -> tuple[list[float], int]:
        """That player's distances to the walls and weapon in reach, as in `rules.look_round`."""
        *walls, weapon = self.alone.surroundings(slot)[0].tolist()
        return walls, int(weapon)

    def fire(self, slot: int, aim: float) -> None:
        rules.fire(self.alone.states, slot, aim)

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
        with self._random() as random:
            self.offer = tuple(random.sample(left, min(len(left), _OFFERED) * (self.points > 0)))
        self.halted = bool(self.offer)
        self.loading_for = 0 if self.halted else _LOADING_TICKS

    def snapshot(self) -> dict[str, Any]:
        """The whole state as JSON values, for `restore`."""
        return {
            "physics": dataclasses.asdict(self.physics),
            "random": [Random.VERSION, list(self.twister)],
            "floor": ["".join(".#"[not tile] for tile in row) for row in self.floor.tolist()],
            **{name: getattr(self, name) for name in _COUNTERS},
            **{name: list(map(dataclasses.asdict, getattr(self, name))) for name in _THINGS},
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> World:
        world = cls(0, Physics(**snapshot["physics"]))
        version, words = snapshot["random"]
        with world._random() as random:
            random.setstate((version, tuple(words), None))
        world.floor = np.array([[tile == "." for tile in row] for row in snapshot["floor"]])
        for name in _COUNTERS:
            setattr(world, name, snapshot[name])
        for name, kind in _THINGS.items():
            setattr(world, name, [kind(**fields) for fields in snapshot[name]])
        world._check()
        return world

    def _check(self) -> None:
        """The rules take these on trust, and would read past their tables."""
        weapons = {item.weapon for item in self.items if item.weapon}
        weapons |= {each for player in self.players for each in (player.weapon, player.back_weapon)}
        unknown = {enemy.name for enemy in self.enemies} - SPECIES.keys()
        unknown |= {item.name for item in self.items} - ITEM_KINDS.keys()
        unknown |= {f"weapon {number}" for number in weapons - WEAPONS.keys()}
        if unknown:
            raise ValueError(f"the arena has no {min(unknown)!r}")
        if {len(player.ammo) for player in self.players} != {len(AMMO)}:
            raise ValueError("it has no player, or part of their ammunition is missing")
        if not 1 <= self.physics.fps < math.inf:
            raise ValueError(f"its frame rate is {self.physics.fps}")
        if (floor := self.floor).sum() > floor[1:-1, 1:-1].sum():
            raise ValueError("no wall encloses its floor")

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    @contextmanager
    def _random(self) -> Iterator[Random]:
        """It goes on from the rules' draws, and they go on from its."""
        random = Random(0)
        random.setstate((Random.VERSION, tuple(self.twister), None))
        yield random
        self.twister = random.getstate()[1]

    def _build_level(self) -> None:
        with self._random() as random:
            self.floor = generate_rooms(random)
            centres = [(x + TILE / 2, y + TILE / 2) for x, y in floor_tiles(self.floor)]
            far = [centre for centre in centres if math.dist(centre, (SPAWN, SPAWN)) > rules.FAR]
            names = ["AmmoChest", "WeaponChest", *[SLEEPER] * (self.stage % 3 == 0)]
            places = random.sample(far, len(names) + min(4 + 2 * self.stage, 24))
            self.items = tuple(Item(self.new_id(), name, *places.pop()) for name in names)
            for x, y in places:
                (name,) = random.choices(list(SPECIES)[:3], weights=(5, 3, min(self.stage - 1, 4)))
                wait = random.uniform(20, 80)
                self.enemies += (Enemy(self.new_id(), name, x, y, SPECIES[name].health, wait),)

    def _leave_level(self) -> None:
        self.stage += 1
        self.shots = self.items = ()
        earned = self.progress["level"] - 1
        self.points, self.points_earned = self.points + earned - self.points_earned, earned
        self.go_on()
        for player in self.players:
            player.x = player.y = SPAWN
            player.hspeed = player.vspeed = 0.0
            player.wall_contact = False


@dataclasses.dataclass
class Worlds:
    """Runs that lie side by side in ``states``, so that one call steps or observes them all."""

    members: Sequence[World]
    states: np.ndarray

    @classmethod
    def copies_of(cls, worlds: Sequence[World]) -> Worlds:
        block = (World * len(worlds)).from_buffer(bytearray().join(worlds))
        return cls(block[:], np.frombuffer(block, _STATE))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copied one by one, the members and the states would no longer be the same memory."""
        return self.copies_of, (self.members,)

    def step(self, inputs: Sequence[Sequence[Input]]) -> None:
        """Play one frame in each, with an input for each of its players."""
        given, left_to_do = np.array(inputs, float), np.empty(len(self.members), np.int64)
        if list(map(len, inputs)) != [world.players_count for world in self.members]:
            raise ValueError("Give an input for each player of each world.")
        rules.step(self.states, given, left_to_do)
        for world, task in zip(self.members, left_to_do.tolist(), strict=True):
            if task == rules.BUILD_LEVEL:
                world._build_level()
            elif task == rules.LEAVE_LEVEL:
                world._leave_level()

    def surroundings(self, slot: int = 0) -> np.ndarray:
        """What `rules.look_round` finds."""
        found = np.empty((len(self.members), 5))
        rules.look_round(self.states, slot, found)
        return found
