"""The suite in short, and checks of its simulators.

The floors allow for short training and few episodes. Each is far over what a clone does that has
frozen, stuck or lost its guidance.
"""

import numpy as np
import pytest

import rltoolkit as rl
from notebooks import overcooked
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


def test_overcooked_s_simulator_replays_every_game():
    games = rl.load(overcooked.fetch(), game=overcooked.GAME, strict=True)
    for game in games:
        env = overcooked.RecordedCooking(game.meta["kitchen"])
        env.reset()
        for both in game.steps["action"].to_numpy().reshape(-1, 2)[: overcooked.STEPS]:
            env.step(dict(zip(env.possible_agents, both, strict=True)))
        again, columns = env.episode(), ["frame", "x", "y", "right", "down", "reward"]
        np.testing.assert_array_equal(again.steps[columns], game.steps[columns][: len(again.steps)])
        state = env.state
        for both in game.steps["action"].to_numpy().reshape(-1, 2)[overcooked.STEPS : -1]:
            state, _ = env.kitchen.step(state, both)
        last = env.kitchen.state_of(game.steps["state"].iloc[-1])
        assert (state.players, state.objects) == (last.players, last.objects)
    assert len(games) == 76


def test_a_pickle_with_another_hash_is_not_opened(tmp_path):
    (tmp_path / "clean_test_trials.pickle").write_bytes(b"not the games")
    with pytest.raises(rl.FormatError, match="SHA-256"):
        rl.load(tmp_path, game=overcooked.GAME)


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
