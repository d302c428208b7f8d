"""The suite in short, and checks of its simulators.

The floors allow for short training and few episodes. Each is far over what a clone does that has
frozen, stuck or lost its guidance.
"""

import numpy as np
import pytest

import rltoolkit as rl
from tests.people import haxball, suite

pytestmark = pytest.mark.slow


def test_haxball_s_simulator_follows_the_recordings(third_party, monkeypatch):
    first = suite.haxball_data(third_party)[0][0]
    red, blue = (steps for _, steps in first.steps.groupby("actor", sort=False))
    keys, rival_keys = (side[["across", "along", "kick"]].to_numpy() for side in (red, blue))
    steady = ((keys[:-1] == keys[1:]) & (rival_keys[:-1] == rival_keys[1:])).all(axis=1)
    rows = np.flatnonzero(steady[:-2])[::50]
    monkeypatch.setattr(haxball, "chaser", lambda _: rival_keys[rows].astype(int))
    pitches = haxball.Pitches(haxball.bodies_of(red)[rows])
    pitches.step(keys[rows].astype(int))
    errors = np.abs(pitches.bodies - haxball.bodies_of(red)[rows + 2]).max(axis=(1, 2))
    assert (errors < 0.05).mean() > 0.85


def test_a_haxball_clone_beats_the_chaser_with_a_person_s_hands(third_party):
    result = suite.TASKS["haxball"](third_party, 0, episodes=500, epochs=2)
    assert 2 <= result["delay"] <= 4
    assert result["scores"].mean() > 0.15
    assert 4.5 < result["changes"] < 7
    assert result["nll"] < 0.85 * result["table"]


def test_one_haxball_match_is_enough_to_know_that_it_needs_a_delay(third_party):
    assert 2 <= rl.featurize(suite.haxball_data(third_party)[0][5]).delay <= 4


def test_a_push_t_clone_pushes_the_block_home(third_party):
    result = suite.TASKS["pusht-206"](third_party, 0, episodes=30, epochs=25)
    assert (result["delay"], result["scores"].mean() > 0.6) == (0, True)


def test_overcooked_s_simulator_replays_every_game(third_party):
    from tests.people import overcooked

    kitchens, games = map(overcooked.Kitchen, overcooked.LAYOUTS), 0
    for kitchen in kitchens:
        for states, actions in kitchen.games:
            state, games = overcooked.state_of(states[0]), games + 1
            for given in actions[:-1]:
                state, _ = kitchen.step(state, given)
            last = overcooked.state_of(states[-1])
            assert (state.players, state.objects) == (last.players, last.objects)
    assert games == 76


def test_two_overcooked_clones_cook_and_wait_as_people_do(third_party):
    result = suite.TASKS["overcooked-ring"](third_party, 0, episodes=16, epochs=8)
    assert (result["delay"], result["scores"].mean() > 60) == (0, True)
    assert result["waiting"] == pytest.approx(result["people"], abs=12)


@pytest.mark.parametrize("task", ["stick-2-2-16", "stick-1-5-16"])
def test_a_stick_leaves_its_limit(task):
    result = suite.TASKS[task](None, 0, epochs=60)
    gained = (result["scores"].mean() - result["random"]) / (result["teacher"] - result["random"])
    assert (result["delay"], gained > 0.9) == (0, True)


@pytest.mark.parametrize(
    ("task", "epochs", "least"), [("mountaincar", 60, -118), ("cartpole", 8, 450)]
)
def test_a_clone_plays_about_as_well_as_its_teacher(third_party, task, epochs, least):
    result = suite.TASKS[task](third_party, 0, episodes=30, epochs=epochs)
    assert (result["delay"], result["scores"].mean() > least) == (0, True)
