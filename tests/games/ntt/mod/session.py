"""Playing the arena under the mod, and checking what it wrote against what happened."""

import copy
import json
from random import Random

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.recorders import hostile_shots, recorded_place
from rltoolkit.games.ntt.sim.scripted import ScriptedPlayer
from rltoolkit.games.ntt.sim.things import ITEM_KINDS, Shot
from tests.games.ntt.mod.api import FIRST_ID, SHOTS, VIEW

BUTTONS = ("fire", "spec", "swap", "pick")
#: A float32 near the spawn is exact to this many pixels; two decimals are not.
EXACT = 0.001
assert FIRST_ID % 2**24 == 0, "recorded ids are then the arena's own"


def play(game, frames, *, seed=0):
    """Play on, pressing every kind of input. Returns each frame's world and inputs."""
    random = Random(seed)
    slots = range(len(game.world.players))
    players = [ScriptedPlayer(seed + slot, 0, slot=slot) for slot in slots]
    truth = []
    for _ in range(frames):
        inputs = [
            player.act(game.world)._replace(
                move=random.randrange(9), **{name: random.random() < 0.1 for name in BUTTONS[1:]}
            )
            for player in players
        ]
        truth.append((copy.copy(game.world), inputs))
        game.frame(inputs)
    return truth


def strike(player, *, headless_for=0):
    """Take a player's health, between two frames. Only a Chicken outlives it."""
    player.health, player.headless_for, player.alive = 0, headless_for, headless_for > 0


def shoot_every_enemy(world):
    while world.enemies:
        world.shots = [Shot(0, "", world.enemies[0].x, world.enemies[0].y, 0, 0, 99)]
        world.step([Input()])


def lines(folder):
    """Every saved line, read by a parser that takes nothing but JSON."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return [
        json.loads(line, parse_constant=refuse)
        for path in sorted(folder.glob("*.jsonl"))
        for line in path.read_bytes().decode("utf-8").removesuffix("\n").split("\n")
    ]


def load(game):
    """Unload the mod, and read what it has saved."""
    game.hook("cleanup")
    assert lines(game.folder)
    assert set(game.disk.cache) <= {"actions.mail"}
    return rl.load(game.folder, strict=True)


def assert_true_to(episode, truth):
    assert (episode.first_frame, episode.frames) == (0, len(truth))
    assert episode.meta["inferred"] == {}
    assert episode.fps == truth[0][0].physics.fps
    _assert_steps(episode.steps, truth)
    _assert_entities(episode.entities, truth)


def _assert_steps(steps, truth):
    rows = {(row.frame, row.actor): row for row in steps.itertuples()}
    for frame, (world, inputs) in enumerate(truth):
        for slot, (me, given) in enumerate(zip(world.players, inputs, strict=True)):
            if not (me.alive or truth[frame - 1][0].players[slot].alive):
                continue
            row = rows.pop((frame, slot))
            assert (row.move, row.race) == (given.move, me.race)
            assert row.menu == world.in_menu
            assert [getattr(row, name) for name in BUTTONS] == list(given[2:])
            assert abs((row.aim - given.aim + 180) % 360 - 180) < 0.001
            assert (row.weapon, row.back_weapon) == (str(me.weapon), str(me.back_weapon))
            walls = (row.wall_east, row.wall_north, row.wall_west, row.wall_south)
            assert list(walls) == world.surroundings(slot)[0]
            names = ("x", "y", "hspeed", "vspeed", "gun_angle", "health", "max_health", "reload")
            expected = {
                **{name: getattr(me, name) for name in (*names, "next_hurt")},
                **{name: value for name, value in world.progress.items() if name != "area"},
                **{"ammo_bullets": me.ammo[1], "ammo_shells": me.ammo[2]},
                **{"camera_x": me.x - VIEW[0] / 2, "camera_y": me.y - VIEW[1] / 2},
            }
            found = {name: getattr(row, name) for name in expected}
            assert found == pytest.approx(expected, abs=EXACT, rel=0)
    assert not rows


def _assert_entities(entities, truth):
    expected, rads, nothing = {}, [], (np.nan,) * 4
    for frame, (world, _) in enumerate(truth):
        for e in world.enemies:
            values = (e.x, e.y, e.hspeed, e.vspeed, e.health, np.nan)
            expected[frame, e.id, "enemy", e.name] = values
        for s in hostile_shots(world):
            values = (s.x, s.y, s.hspeed, s.vspeed, np.nan, s.damage)
            expected[frame, s.id, "projectile", SHOTS[s.shooter][0]] = values
        for item in world.items:
            kind = ITEM_KINDS[item.name]
            if item.name == "Rad":  # They have no id.
                rads.append([frame, *recorded_place(item)])
            else:
                expected[frame, item.id, kind, item.name] = (item.x, item.y, *nothing)
    is_rad = entities["type"] == "Rad"
    assert sorted(entities.loc[is_rad, ["frame", "x", "y"]].values.tolist()) == sorted(rads)
    entities = entities[~is_rad]
    keys = list(entities[["frame", "id", "kind", "type"]].itertuples(index=False, name=None))
    assert sorted(keys) == sorted(expected)
    found = entities[["x", "y", "hspeed", "vspeed", "health", "damage"]].to_numpy(float)
    np.testing.assert_allclose(found, [expected[key] for key in keys], rtol=0, atol=EXACT)
