"""What the arena holds. Pixels with y down; speeds and timers per 30 Hz tick."""

from __future__ import annotations

from ctypes import Structure, c_uint8, c_uint32
from typing import Annotated, Any

from rltoolkit.games.ntt.constants import AMMO, RACES
from rltoolkit.games.ntt.sim.level import CELLS
from rltoolkit.games.ntt.sim.structs import struct


@struct()
class Physics(Structure):
    """How players walk, and how many frames make a second."""

    fps: float = 30
    push: float = 3.0
    friction: float = 0.45
    #: The share of its speed that a player keeps each tick, before friction.
    drag: float = 1.0
    speed_limit: float = 4.0


@struct()
class Weapon(Structure):
    #: As NTT's ``weapon_get_area``: how late in a run it begins to drop.
    tier: int
    reload: float
    ammo_kind: int
    damage: int
    #: Degrees off the aim, for each bullet of a shot.
    fan: Annotated[tuple[float, ...], 5]
    automatic: bool = False


REVOLVER, TRIPLE_MACHINEGUN, MACHINEGUN, SHOTGUN, RUSTY_REVOLVER = 1, 2, 4, 5, 56
WEAPONS = {
    RUSTY_REVOLVER: Weapon(0, 9, 1, 1, (0,)),
    SHOTGUN: Weapon(1, 17, 2, 2, (-12, -6, 0, 6, 12)),
    REVOLVER: Weapon(1, 6, 1, 3, (0,)),
    MACHINEGUN: Weapon(2, 5, 1, 3, (0,), automatic=True),
    TRIPLE_MACHINEGUN: Weapon(3, 6, 1, 3, (-7, 0, 7), automatic=True),
}


@struct()
class Species(Structure):
    object_number: int
    health: int
    speed: float
    #: It closes in to this distance, and then circles.
    keeps_off: float
    #: Ticks between shots; 0 for one that bites instead.
    reload: float
    shot_speed: float
    rads: int


SPECIES = {
    "Bandit": Species(14, 4, 0.8, 100, 80, 4.0, 2),
    "Maggot": Species(15, 2, 1.1, 0, 0, 0.0, 1),
    "Scorpion": Species(21, 9, 0.6, 120, 55, 3.0, 10),
    "ScrapBoss": Species(80, 30, 0.5, 110, 35, 3.0, 15),
}
#: The boss asleep. It is no enemy yet, but it holds the portal back.
SLEEPER = "BecomeScrapBoss"
#: The kind of entity that each item is.
ITEM_KINDS = {
    **dict.fromkeys(("AmmoPickup", "HPPickup", "WepPickup", "Rad"), "pickup"),
    **dict.fromkeys(("AmmoChest", "WeaponChest"), "chest"),
    "Portal": "portal",
    SLEEPER: "blocker",
}
#: Compiled code knows a name by its position here. Species come first, to index `State.species`.
NAMES = (*SPECIES, "", *ITEM_KINDS, *RACES.values())


@struct(NAMES)
class Player(Structure):
    x: float
    y: float
    race: str = "fish"
    hspeed: float = 0.0
    vspeed: float = 0.0
    gun_angle: float = 0.0
    health: int = 8
    max_health: int = 8
    weapon: int = REVOLVER
    back_weapon: int = SHOTGUN
    ammo: Annotated[tuple[int, ...], len(AMMO)] = (999, 120, 10, 0, 0, 0)
    reload: float = 0.0
    back_reload: float = 0.0
    holds_fire: bool = False
    #: Whether a click during the reload is waiting to be fired.
    clicked: bool = False
    rads: int = 0
    #: The frame until which nothing hurts.
    next_hurt: int = 0
    #: Ticks that Chicken has left at 0 health.
    headless_for: float = 0.0
    alive: bool = True
    wall_contact: bool = False


@struct(NAMES)
class Enemy(Structure):
    id: int
    name: str
    x: float
    y: float
    health: int
    reload: float
    hspeed: float = 0.0
    vspeed: float = 0.0
    #: Ticks until it picks a new heading.
    decides_in: float = 0.0


@struct(NAMES)
class Shot(Structure):
    id: int
    #: The species that fired it, or "" for a player.
    shooter: str
    x: float
    y: float
    hspeed: float
    vspeed: float
    damage: int


@struct(NAMES)
class Item(Structure):
    """``name`` is one of `ITEM_KINDS`. A WepPickup has a ``weapon``."""

    id: int
    name: str
    x: float
    y: float
    weapon: int = 0


@struct(NAMES)
class State(Structure):
    """A whole run, in one block of memory. There is room for more than its rules can make."""

    physics: Physics
    frame: int
    #: 1 for the first level, and rising.
    stage: int
    kills: int
    last_id: int
    #: Ticks left inside the portal, once a player has reached it.
    portal_in: float
    #: Ticks left of the loading screen, during which there is no map.
    loading_for: float
    #: Whether it waits, between two levels, for someone to choose from the ``offer``.
    halted: bool
    #: Mutations that are due, of the ``points_earned`` with rads.
    points: int
    points_earned: int
    offer: Annotated[tuple[int, ...], 4]
    mutations: Annotated[tuple[int, ...], 32]
    #: Who hurt a player in the last step.
    damage_sources: Annotated[tuple[str, ...], 64]
    players: Annotated[tuple[Player, ...], 4]
    enemies: Annotated[tuple[Enemy, ...], 32]
    shots: Annotated[tuple[Shot, ...], 512]
    items: Annotated[tuple[Item, ...], 320]
    #: The map, as `Ground.cells`.
    cells: Annotated[Any, c_uint8 * CELLS * CELLS]
    #: The words of a `random.Random`'s state.
    twister: Annotated[Any, c_uint32 * 625]
    #: `WEAPONS` and `SPECIES`. Were they compiled in, numba's cache would miss a change to them.
    weapons: Annotated[Any, Weapon * (max(WEAPONS) + 1)]
    species: Annotated[Any, Species * len(SPECIES)]
