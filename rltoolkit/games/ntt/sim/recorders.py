"""Writing the arena as the original recorder would, and as ours does."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from rltoolkit._files.atomic import write_bytes
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.features.coarse import scaled_shots
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.level import TILE, floor_tiles
from rltoolkit.games.ntt.sim.things import SPECIES, WEAPONS, Enemy, Player
from rltoolkit.games.ntt.sim.world import World

FRAMES_A_PART = 60

_KEYS = constants.MOVE_KEYS.tolist()
_CURSOR_DISTANCE = 100
_VIEW = (320, 240)
_ITEM_LISTS = {"pickups": "Pickup", "chests": "Chest", "portals": "Portal"}


@lru_cache(maxsize=4096)  # Most numbers were also in the frame before.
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
        self._floor: object = None
        self._before: dict[int, tuple[int, int, int]] = {}

    def record(self, world: World, inputs: Sequence[Input], played_by: str = "person") -> None:
        if self._frame % FRAMES_A_PART == 0:
            self._parts.append([] if self._original else [_header(world)])
        lines = self._parts[-1]
        if not self._original and world.floor is not self._floor:
            self._floor = world.floor
            lines.append(_floor_line(world, self._frame))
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
                who = f'"played_by":"{played_by}",' * (world.format_version > 1)
                body = f'"slot":{slot},{who}{_our_row(world, player, given, with_entities=first)}'
            lines.append(f'{{"frame":{self._frame},{body},{signals}}}')
            if self._original:
                break
            first = False
        self._frame += 1

    def copy(self) -> Recorder:
        """One that can go on without changing this one."""
        twin = copy.copy(self)
        twin._parts, twin._before = list(map(list, self._parts)), dict(self._before)
        return twin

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


def _header(world: World) -> str:
    return (
        f'{{"format":"{constants.FORMAT_NAME}","version":{world.format_version},'
        f'"fps":{world.physics.fps},"game_version":"synthetic arena",'
        f'"view":[{_VIEW[0]},{_VIEW[1]}]}}'
    )


def _floor_line(world: World, frame: int) -> str:
    tiles = (
        f'{{"x":{_text(x)},"y":{_text(y)},"size":{TILE}}}' for x, y in floor_tiles(world.floor)
    )
    return f'{{"frame":{frame},"floor":[{",".join(tiles)}]}}'


def _player(world: World, me: Player, race: str, further: str = "") -> str:
    walls = ",".join(
        f'"wall_dist_{side}":{_text(min(distance / constants.RAY_RANGE, 1))}'
        for side, distance in zip("enws", sight.walls_round(world, me), strict=True)
    )
    return (
        f'"player":{{"x":{_text(me.x)},"y":{_text(me.y)},"my_health":{me.health},'
        f'"maxhealth":{me.max_health},"hspeed":{_text(me.hspeed)},"vspeed":{_text(me.vspeed)},'
        f'"gunangle":{_text(me.gun_angle)},"wep":{me.weapon},"bwep":{me.back_weapon},'
        f'"ammo":[{",".join(map(str, me.ammo))}],"reload":{_text(me.reload)},'
        f'"can_shoot":{_flag(me.reload <= 0)},"roll":false,"race":{race},'
        f'"nexthurt":{me.next_hurt},{walls}{further}}}'
    )


def _enemy(enemy: Enemy) -> str:
    return (
        f'"x":{_text(enemy.x)},"y":{_text(enemy.y)},"my_health":{enemy.health},'
        f'"maxhealth":{SPECIES[enemy.name].health}'
    )


def _game(world: World) -> str:
    return '"game":{' + ",".join(f'"{key}":{value}' for key, value in world.progress.items()) + "}"


def _buttons(given: Input) -> str:
    return ",".join(f'"{name}":{_flag(getattr(given, name))}' for name in constants.BUTTONS)


def _original_row(world: World, me: Player, given: Input) -> str:
    enemies = ",".join(
        f'{{{_enemy(enemy)},"type_id":ref object {SPECIES[enemy.name].object_number}}}'
        for enemy in sight.nearest_first(world.enemies, me)[: constants.MOST_LOGGED]
    )
    projectiles = ",".join(
        '{{"x":{},"y":{},"hspeed":{},"vspeed":{},"damage":{},"lifetime":0}}'.format(
            *map(_text, shot)
        )
        for shot in scaled_shots(sight.logged_shots(world, me)).tolist()
    )
    east, _ = _KEYS[given.move]  # It polls north and south by the wrong names.
    return (
        f'{_player(world, me, me.race)},"enemies":[{enemies}],"projectiles":[{projectiles}],'
        f'{_game(world)},"human_action":{{"move_dir":{180 * (east < 0)},"moving":{_flag(east)},'
        f'"aim_dir":{_text(me.gun_angle)},{_buttons(given)}}}'
    )


def _weapons(me: Player) -> str:
    facts = "".join(
        f',"{hand}_type":{weapon.ammo_kind},"{hand}_auto":{_flag(weapon.automatic)}'
        for hand, weapon in (("wep", WEAPONS[me.weapon]), ("bwep", WEAPONS[me.back_weapon]))
    )
    return f'{facts},"nearwep":null,"mutations":"0"'


def _our_row(world: World, me: Player, given: Input, with_entities: bool) -> str:
    east, south = _KEYS[given.move]
    cursor_x = me.x + _CURSOR_DISTANCE * math.cos(math.radians(given.aim))
    cursor_y = me.y - _CURSOR_DISTANCE * math.sin(math.radians(given.aim))
    race = f'"{me.race}"'
    died = "" if me.alive else '"died":true,'
    menu = _flag(world.loading_for > 0 or world.in_portal)
    further = _weapons(me) if world.format_version > 1 else ""
    return (
        f'"menu":{menu},{died}{_player(world, me, race, further)},'
        f"{_our_entities(world) if with_entities else ''}{_game(world)},"
        f'"camera":{{"x":{_text(me.x - _VIEW[0] / 2)},"y":{_text(me.y - _VIEW[1] / 2)}}},'
        f'"human_action":{{"move_dir":{given.move % constants.NO_MOVE * 45},'
        f'"moving":{_flag(east or south)},"nort":{_flag(south < 0)},"sout":{_flag(south > 0)},'
        f'"west":{_flag(east < 0)},"east":{_flag(east > 0)},"aim_dir":{_text(me.gun_angle)},'
        f'"cursor_x":{_text(cursor_x)},"cursor_y":{_text(cursor_y)},{_buttons(given)}}}'
    )


def _our_entities(world: World) -> str:
    lists = {
        "enemies": [
            f'{{{_enemy(e)},"type_id":{SPECIES[e.name].object_number},"id":{e.id},'
            f'"name":"{e.name}","hspeed":{_text(e.hspeed)},"vspeed":{_text(e.vspeed)}}}'
            for e in world.enemies
        ],
        "shots": [
            f'{{"id":{s.id},"name":"{sight.SHOT_NAME}","x":{_text(s.x)},"y":{_text(s.y)},'
            f'"hspeed":{_text(s.hspeed)},"vspeed":{_text(s.vspeed)},"damage":{s.damage}}}'
            for s in sight.hostile_shots(world)
        ],
    }
    for key, suffix in _ITEM_LISTS.items():
        lists[key] = [
            f'{{"id":{item.id},"name":"{item.name}","x":{_text(item.x)},"y":{_text(item.y)}}}'
            for item in world.items
            if item.name.endswith(suffix)
        ]
    if world.format_version > 1:
        rads = (sight.recorded_place(item) for item in world.items if item.name == "Rad")
        lists["rads"] = [f'{{"x":{x},"y":{y}}}' for x, y in rads]
    return "".join(f'"{key}":[{",".join(things)}],' for key, things in lists.items())
