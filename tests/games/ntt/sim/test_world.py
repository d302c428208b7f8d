"""The compiled rules, and the state that they share with Python."""

import json
import math
from random import Random

import pytest

import rltoolkit as rl
from rltoolkit.games.ntt.sim.things import Item
from rltoolkit.games.ntt.sim.world import World


def test_seeds_give_the_runs_that_the_documented_figures_came_from():
    played = rl.rollout("scripted", "rltoolkit/Arena-v1", episodes=2, seed=1)
    assert played.summary()["return"].tolist() == pytest.approx([158.52, 170.27])


def test_the_rules_draw_what_python_s_generator_would():
    world, random = World(5), Random()
    version, words = world.snapshot()["random"]
    random.setstate((version, tuple(words), None))
    for _ in range(400):  # More than the 624 words that are made at a time.
        world.fire(0, 0.0)
    headings = [-math.degrees(math.atan2(shot.vspeed, shot.hspeed)) for shot in world.shots]
    assert headings == pytest.approx([random.uniform(-4, 4) for _ in range(400)])
    assert world.snapshot()["random"] == [version, list(random.getstate()[1])]


def test_a_full_world_refuses_more_and_writes_over_nothing():
    world = World(0)
    items = world.snapshot()["items"]
    with pytest.raises(ValueError, match="no room"):
        for _ in range(1000):
            world.fire(0, 0.0)
    assert (len(world.shots), world.snapshot()["items"]) == (512, items)


def test_things_can_be_put_back_in_another_order():
    world = World(0)
    world.items = Item(1, "Rad", 0, 0), Item(2, "Portal", 0, 0)
    world.items = world.items[::-1]
    assert [(item.id, item.name) for item in world.items] == [(2, "Portal"), (1, "Rad")]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda save: save["players"][0].update(weapon=10**6), "no 'weapon 1000000'"),
        (lambda save: save["items"][0].update(weapon=-1), "no 'weapon -1'"),
        (lambda save: save["enemies"][0].update(name="Portal"), "no 'Portal'"),
        (lambda save: save["enemies"][0].update(name="Throne"), "'Throne' is unknown"),
        (lambda save: save.update(enemies=save["enemies"] * 9), "room for 32 enemies, not 54"),
        (lambda save: save.update(players=[]), "no player"),
        (lambda save: save.update(floor=save["floor"][1:]), "shape"),
        (lambda save: save["floor"].__setitem__(0, "." * 27), "no wall encloses"),
        (lambda save: save["players"][0]["ammo"].pop(), "ammunition"),
        (lambda save: save["physics"].update(fps=0), "frame rate is 0"),
        (lambda save: save["random"][1].__setitem__(-1, 700), "invalid state"),
    ],
)
def test_a_damaged_save_never_reaches_the_rules(damage, message):
    damage(save := json.loads(json.dumps(World(0).snapshot())))
    with pytest.raises(ValueError, match=message):
        World.restore(save)
