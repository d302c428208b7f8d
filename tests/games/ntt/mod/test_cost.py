"""The mod's work and memory, counted by the interpreter."""

import numpy as np
import pytest

from tests.games.ntt.mod.api import instance
from tests.games.ntt.mod.crowd import crowded_game, work
from tests.games.ntt.mod.gml import string
from tests.games.ntt.mod.session import load


def test_a_frames_work_grows_linearly_with_the_crowd(tmp_path):
    empty, single, double = (work(crowded_game(tmp_path, 40 * n, 100 * n)) for n in range(3))
    assert double[0] - single[0] == single[0] - empty[0]
    assert double[1] - single[1] == pytest.approx(single[1] - empty[1], rel=0.02)
    assert empty[0] < 3000
    assert (single[0] - empty[0]) / 140 < 80


def test_the_whole_crowd_is_recorded(tmp_path):
    (episode,) = load(crowded_game(tmp_path, 200, 500))
    assert sorted(episode.entities["id"]) == list(range(700))


@pytest.mark.slow
def test_each_part_costs_the_same_and_is_then_forgotten(tmp_path):
    game = crowded_game(tmp_path, 1, 1)
    work(game, 120)
    costs, held = [], []
    for _ in range(4):
        costs.append(work(game, 60))
        held.append(len(string(game.mod.names["global"])))
        assert not game.disk.cache
    assert len(set(costs)) == len(set(held)) == 1
    assert len(list(tmp_path.iterdir())) == 6


def test_a_rad_costs_far_less_than_a_pickup(tmp_path):
    def cost(name, count):
        game = crowded_game(tmp_path, 0, 0)
        game.extras = [instance(name, 5000 + i, x=10016.25 + i, y=9876.5) for i in range(count)]
        return work(game)[0], len(game.mod.names["global"]["lines"][-1])

    empty = np.array(cost("Rad", 0))
    assert ((cost("Rad", 50) - empty) < 0.4 * (cost("AmmoPickup", 50) - empty)).all()
