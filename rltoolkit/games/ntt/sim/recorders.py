"""Writing the arena as the original recorder would, and as ours does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import orjson

from rltoolkit._files.atomic import write_bytes
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.features.coarse import scaled_shots
from rltoolkit.games.ntt.sim.level import TILE, floor_tiles
from rltoolkit.games.ntt.sim.things import ITEM_KINDS, SPECIES, WEAPONS, Enemy, Item, Player, Shot
from rltoolkit.games.ntt.sim.world import World

T = TypeVar("T", Enemy, Shot)

FRAMES_A_PART = 60

_SHOT_NAME = "EnemyBullet1"
_KEYS = constants.MOVE_KEYS.tolist()
_CURSOR_DISTANCE = 100
_VIEW = (320, 240)
_ITEM_LISTS = {name: "rads" if name == "Rad" else f"{kind}s" for name, kind in ITEM_KINDS.items()}


# Most of a row is as it was in the frame before, so its parts are cached.
_remembered = lru_cache(maxsize=4096)


@_remembered
def _text(value: float) -> str:
    """GameMaker's ``string()``: a whole number as it is, any other to two decimals."""
    return f"{value:.2f}" if value % 1 else str(int(value))


def _flag(value: object) -> str:
    return "true" if value else "false"


class Recorder:
    """Collects one run's chunk files, as the original recorder writes them or as ours does.

    Call `record` with each frame's world and the inputs given on seeing it, then `finish`.
    """

    def __init__(self, name: str, *, original: bool) -> None:
        self.name, self._original = name, original
        self._parts: list[list[str]] = []
        self._saved = self._frame = 0
        self._floor = b""
        self._before: dict[int, tuple[int, int, int]] = {}
        self._offer: tuple[Sequence[int], int, str] = (), 0, "person"

    def record(self, world: World, inputs: Sequence[Input], played_by: str = "person") -> None:
        if self._frame % FRAMES_A_PART == 0:
            self._parts.append([] if self._original else [header(world)])
        lines = self._parts[-1]
        if not self._original and (floor := bytes(world.cells)) != self._floor:
            self._floor = floor
            lines.append(_floor_line(world, self._frame))
        offered, taken, chooser = self._offer
        if offered and len(world.mutations) > taken and not self._original:
            choice = {"choice": "mutation", "offered": offered, "taken": world.mutations[-1]}
            lines.append(
                orjson.dumps({"frame": self._frame, **choice, "played_by": chooser}).decode()
            )
        self._offer = world.offer, len(world.mutations), played_by
        first = True
        for slot, (player, given) in enumerate(zip(world.players, inputs, strict=True)):
            kills, health, stage = self._before.get(slot, (world.kills, player.health, world.stage))
            if not player.alive and stage < 0:
                continue
            # A stage of -1 marks a player whose death has been written.
            self._before[slot] = (world.kills, player.health, world.stage if player.alive else -1)
            signals = (
                f'"reward_signals":{{"kills_this_frame":{world.kills - kills},'
                f'"damage_this_frame":{max(health - player.health, 0)},'
                f'"healed_this_frame":{_flag(player.health > health)},'
                f'"level_changed":{_flag(world.stage != stage)}}}'
            )
            if self._original:
                body = _original_row(world, player, given)
            else:
                row = _our_row(world, slot, given, with_entities=first)
                body = f'"slot":{slot},"played_by":"{played_by}",{row}'
            lines.append(f'{{"frame":{self._frame},{body},{signals}}}')
            if self._original:
                break
            first = False
        self._frame += 1

    def finish(self, ending: str) -> None:
        """``ending`` is "death", "restart", "quit" or the like; the original recorder has none."""
        if not self._original and self._parts:
            self._parts[-1].append(f'{{"end":"{ending}","frame":{self._frame}}}')

    def text(self) -> str:
        """The parts that it holds, joined."""
        return "".join(f"{line}\n" for lines in self._parts for line in lines)

    def save(self, folder: Path) -> None:
        """Write the parts collected so far, and let go of all but the one still growing."""
        for offset, lines in enumerate(self._parts):
            path = folder / f"{self.name}_part{self._saved + offset:04d}.jsonl"
            write_bytes(path, "".join(f"{line}\n" for line in lines).encode(), durable=False)
        self._saved += len(self._parts[:-1])
        del self._parts[:-1]


def header(world: World) -> str:
    return (
        f'{{"format":"{constants.FORMAT_NAME}","version":{constants.FORMAT_VERSION},'
        f'"fps":{world.physics.fps:g},"game_version":"synthetic arena",'
        f'"view":[{_VIEW[0]},{_VIEW[1]}]}}'
    )


def _floor_line(world: World, frame: int) -> str:
    tiles = (
        f'{{"x":{_text(x)},"y":{_text(y)},"size":{TILE}}}' for x, y in floor_tiles(world.floor)
    )
    return f'{{"frame":{frame},"floor":[{",".join(tiles)}]}}'


@_remembered
def _walls(*distances: float) -> str:
    return ",".join(
        f'"wall_dist_{side}":{_text(min(distance / constants.RAY_RANGE, 1))}'
        for side, distance in zip("enws", distances, strict=True)
    )


def _player(me: Player, walls: Sequence[float], race: str, further: str = "") -> str:
    return (
        f'"player":{{"x":{_text(me.x)},"y":{_text(me.y)},"my_health":{me.health},'
        f'"maxhealth":{me.max_health},"hspeed":{_text(me.hspeed)},"vspeed":{_text(me.vspeed)},'
        f'"gunangle":{_text(me.gun_angle)},"wep":{me.weapon},"bwep":{me.back_weapon},'
        f'"ammo":[{",".join(map(str, me.ammo))}],"reload":{_text(me.reload)},'
        f'"can_shoot":{_flag(me.reload <= 0)},"roll":false,"race":{race},'
        f'"nexthurt":{me.next_hurt},{_walls(*walls)}{further}}}'
    )


def _place(thing: Enemy | Shot) -> str:
    return f'"x":{_text(thing.x)},"y":{_text(thing.y)}'


def _health(name: str, health: int) -> str:
    return f'"my_health":{health},"maxhealth":{SPECIES[name].health}'


@_remembered
def _about_enemy(number: int, name: str, health: int, hspeed: float, vspeed: float) -> str:
    return (
        f'{_health(name, health)},"type_id":{SPECIES[name].object_number},"id":{number},'
        f'"name":"{name}","hspeed":{_text(hspeed)},"vspeed":{_text(vspeed)}'
    )


@_remembered
def _item(number: int, name: str, weapon: int, x: float, y: float) -> str:
    named = "" if name == "Rad" else f'"id":{number},"name":"{name}",'
    named += f'"wep":{weapon},{_armed("wep", weapon)},' if weapon else ""
    return f'{{{named}"x":{_text(x)},"y":{_text(y)}}}'


def _game(world: World) -> str:
    return '"game":' + orjson.dumps(world.progress).decode()


@_remembered
def _buttons(*pressed: bool) -> str:
    pairs = zip(constants.BUTTONS, pressed, strict=True)
    return ",".join(f'"{name}":{_flag(each)}' for name, each in pairs)


@_remembered
def _move(move: int) -> str:
    east, south = _KEYS[move]
    return (
        f'"move_dir":{move % constants.NO_MOVE * 45},"moving":{_flag(east or south)},'
        f'"nort":{_flag(south < 0)},"sout":{_flag(south > 0)},'
        f'"west":{_flag(east < 0)},"east":{_flag(east > 0)}'
    )


def hostile_shots(world: World) -> list[Shot]:
    return [shot for shot in world.shots if shot.shooter]


def recorded_place(item: Item) -> tuple[float, float]:
    return (round(item.x), round(item.y)) if item.name == "Rad" else (item.x, item.y)


def _logged(things: Sequence[T], me: Player) -> list[T]:
    """Those that the original recorder logs."""
    nearest_first = sorted(things, key=lambda thing: math.hypot(thing.x - me.x, thing.y - me.y))
    return nearest_first[: constants.MOST_LOGGED]


def _original_row(world: World, me: Player, given: Input) -> str:
    shots = [(s.x, s.y, s.hspeed, s.vspeed, s.damage) for s in _logged(hostile_shots(world), me)]
    walls, _ = world.surroundings(0)
    enemies = ",".join(
        f"{{{_place(enemy)},{_health(enemy.name, enemy.health)},"
        f'"type_id":ref object {SPECIES[enemy.name].object_number}}}'
        for enemy in _logged(world.enemies, me)
    )
    projectiles = ",".join(
        '{{"x":{},"y":{},"hspeed":{},"vspeed":{},"damage":{},"lifetime":0}}'.format(
            *map(_text, shot)
        )
        for shot in scaled_shots(shots).tolist()
    )
    east, _ = _KEYS[given.move]  # It polls north and south by the wrong names.
    return (
        f'{_player(me, walls, me.race)},"enemies":[{enemies}],"projectiles":[{projectiles}],'
        f'{_game(world)},"human_action":{{"move_dir":{180 * (east < 0)},"moving":{_flag(east)},'
        f'"aim_dir":{_text(me.gun_angle)},{_buttons(*given[2:])}}}'
    )


@_remembered
def _armed(hand: str, number: int) -> str:
    weapon = WEAPONS[number]
    kind = f'"{hand}_type":{weapon.ammo_kind},"{hand}_auto":{_flag(weapon.automatic)}'
    return f'{kind},"{hand}_tier":{weapon.tier}'


def _weapons(world: World, me: Player, in_reach: int) -> str:
    mutations = "|".join(map(str, world.mutations))
    return (
        f",{_armed('wep', me.weapon)},{_armed('bwep', me.back_weapon)},"
        f'"nearwep":{in_reach or "null"},"mutations":"{mutations or 0}"'
    )


def _our_row(world: World, slot: int, given: Input, with_entities: bool) -> str:
    me, (walls, in_reach) = world.players[slot], world.surroundings(slot)
    cursor_x = me.x + _CURSOR_DISTANCE * math.cos(math.radians(given.aim))
    cursor_y = me.y - _CURSOR_DISTANCE * math.sin(math.radians(given.aim))
    race = f'"{me.race}"'
    died = "" if me.alive else '"died":true,'
    menu = _flag(world.in_menu)
    return (
        f'"menu":{menu},{died}{_player(me, walls, race, _weapons(world, me, in_reach))},'
        f"{_our_entities(world) if with_entities else ''}{_game(world)},"
        f'"camera":{{"x":{_text(me.x - _VIEW[0] / 2)},"y":{_text(me.y - _VIEW[1] / 2)}}},'
        f'"human_action":{{{_move(given.move)},"aim_dir":{_text(me.gun_angle)},'
        f'"cursor_x":{_text(cursor_x)},"cursor_y":{_text(cursor_y)},{_buttons(*given[2:])}}}'
    )


def _our_entities(world: World) -> str:
    enemies = [
        f"{{{_place(e)},{_about_enemy(e.id, e.name, e.health, e.hspeed, e.vspeed)}}}"
        for e in world.enemies
    ]
    shots = [
        f'{{"id":{s.id},"name":"{_SHOT_NAME}",{_place(s)},'
        f'"hspeed":{_text(s.hspeed)},"vspeed":{_text(s.vspeed)},"damage":{s.damage}}}'
        for s in hostile_shots(world)
    ]
    lists = {"enemies": enemies, "shots": shots, **{key: [] for key in _ITEM_LISTS.values()}}
    for item in world.items:
        lists[_ITEM_LISTS[item.name]].append(
            _item(item.id, item.name, item.weapon, *recorded_place(item))
        )
    return "".join([f'"{key}":[{",".join(things)}],' for key, things in lists.items()])
