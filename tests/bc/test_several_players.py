"""`rollout` and `round_robin` in PettingZoo's parallel environments."""

import copy
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
from pettingzoo.utils import parallel_to_aec

import rltoolkit as rl
from tests.bc.toys import Guessing, compass

COMING_AND_GOING = partial(Guessing, {"red_0": (0, 4), "red_1": (2, 99), "blue_0": (0, 99)})


@pytest.fixture(scope="module")
def policy():
    names = ["east", "north", "c", "d"]
    data = rl.Dataset.from_arrays(*compass(3, 100), delay=1, history=2, names=names)
    return rl.clone(data, data, epochs=2, hidden=16).policy


def actions_of(episode, actor):
    return episode.steps.query("actor == @actor")["action"].tolist()


def test_each_seat_has_its_own_memory_and_is_an_actor_while_it_plays(policy):
    (episode,) = rl.rollout(policy, COMING_AND_GOING(), episodes=1, sample=False)
    spans = episode.steps.groupby("actor")["frame"].agg(list).to_dict()
    assert spans == {"red_0": [0, 1, 2, 3], "red_1": [2, 3, 4, 5], "blue_0": [0, 1, 2, 3, 4, 5]}
    for actor, steps in episode.steps.groupby("actor"):
        policy.reset()
        states = steps[["east", "north", "c", "d"]].to_numpy()
        assert [policy.act(state, sample=False) for state in states] == actions_of(episode, actor)
        assert episode.meta[f"return_{actor}"] == pytest.approx(steps["reward"].sum())
    assert (episode.frames, episode.meta["terminated_agents"]) == (6, ["red_0"])


def test_seats_and_episodes_make_one_batch_and_play_as_they_do_alone(policy, monkeypatch):
    sizes, step = [], policy.model.step
    monkeypatch.setattr(policy.model, "step", lambda w, *a: sizes.append(len(w)) or step(w, *a))
    together = rl.rollout(policy, Guessing, episodes=4, seed=3)
    assert sizes == [8] * 6
    alone = rl.rollout(policy, env := Guessing(), episodes=4, seed=3)
    for one, other in zip(together, alone, strict=True):
        pd.testing.assert_frame_equal(one.steps, other.steps)
    assert not env.closed


def test_each_seat_draws_for_itself_although_they_share_a_space():
    first, again = (rl.rollout("random", Guessing(length=30), episodes=1)[0] for _ in range(2))
    assert actions_of(first, "red_0") == actions_of(again, "red_0") != actions_of(first, "blue_0")


def test_agents_that_nothing_foretold_get_a_seat(policy):
    env = COMING_AND_GOING()
    del env.possible_agents
    assert rl.rollout(policy, env, episodes=2)[1].steps["actor"].nunique() == 3


def test_a_match_is_learned_from_scored_stored_and_shown(policy, tmp_path):
    players = {"red_0": policy, "red_1": "random", "blue_0": lambda seen: 3}
    played = rl.rollout(players, COMING_AND_GOING, episodes=3)
    assert played.summary()["return"].abs().max() < 1e-9 < played.summary()["return_blue_0"].min()
    rl.convert(played, tmp_path, to="parquet")
    for demos in played, rl.load(tmp_path):
        data = rl.featurize(demos, delay=0)
        assert data.spec.names == policy.spec.names
        assert data.steps.groupby("actor")["frame"].min().to_dict()["red_1"] == 2
        assert (len(data), data.store.terminal.sum()) == (3 * 14, 3)
        assert set(rl.featurize(demos, delay=0, actor="blue_0").arrays()[1].ravel()) == {3}
    assert set(policy.predict(played[0], actor="red_1")["frame"]) == {3, 4, 5}
    assert rl.evaluate(policy, played)["nll"].notna().all()
    assert rl.replay(played[0], policy=policy).frame == 0


def test_a_policy_with_its_own_act_has_a_copy_for_each_seat(policy):
    class Own(rl.Policy):
        def act(self, observation, **options):
            return super().act(observation, **options)

    own = copy.copy(policy)
    own.__class__ = Own
    called, batched = (rl.rollout(each, Guessing, episodes=1)[0].steps for each in (own, policy))
    pd.testing.assert_frame_equal(called, batched)


def test_a_round_robin_s_margins_and_intervals():
    players = {"low": lambda _: 0, "high": lambda _: 3, "random": "random"}
    table = rl.round_robin(players, Guessing, rounds=10)
    assert table.index.tolist() == ["high", "random", "low"]
    assert table.loc["high", ["games", "wins", "vs low"]].tolist() == [40, 40, 9]
    assert table.loc["random", "low"] < 0 < table.loc["random", "high"] < table.loc["high", "low"]
    assert table["margin"].sum() == pytest.approx(0)
    ax = rl.plot.round_robin(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == table.index.tolist()
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), table["margin"])


def test_rounds_that_end_alike_still_leave_doubt():
    table = rl.round_robin({"a": lambda _: 1, "b": lambda _: 1}, Guessing, rounds=2)
    assert table["high"].tolist() == pytest.approx([12.706 / 4] * 2, rel=1e-3)


def test_sides_go_by_name_or_as_given():
    players, stays = {"low": lambda _: 0, "high": lambda _: 3}, (0, 99)
    env = Guessing(dict.fromkeys(["a_0", "b_0", "a_1", "b_1"], stays), length=1)
    rl.round_robin(players, env, rounds=2)
    assert env.given[0] == {"a_0": 0, "a_1": 0, "b_0": 3, "b_1": 3}
    env = Guessing(dict.fromkeys(["p_0", "p_1", "p_2"], stays), length=1)
    with pytest.raises(ValueError, match=r"one of two sides, as in sides=\[\['p_0'\]"):
        rl.round_robin(players, env)
    rl.round_robin(players, env, rounds=2, sides=[["p_0", "p_2"], ["p_1"]])
    assert env.given[0] == {"p_0": 0, "p_1": 3, "p_2": 0}


TWO = {"a": "random", "b": "random"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.rollout({"red_0": "random"}, Guessing), "nobody for 'blue_0'"),
        (lambda: rl.rollout({"red": "random"}, Guessing), "agents are 'red_0', 'blue_0'"),
        (lambda: rl.rollout({"red_0": "random", "blue_0": 3}, Guessing), "player of 'blue_0'"),
        (lambda: rl.rollout("scripted", Guessing), "seat of 'red_0'.*scripted_action"),
        (lambda: rl.rollout({0: "random"}, "CartPole-v1"), "one seat"),
        (lambda: rl.rollout("random", lambda: None), "function that makes either"),
        (lambda: rl.round_robin(TWO, gymnasium.make("CartPole-v1")), "needs a ParallelEnv"),
        (lambda: rl.round_robin({"a": "random", "b": {"red_0": "random"}}, Guessing), "both sides"),
    ],
)
def test_mistakes_say_what_to_do(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_an_environment_of_turns_is_refused():
    env = Guessing()
    env.metadata, env.render_mode = {}, None
    with pytest.raises(TypeError, match="Give its parallel_env"):
        rl.rollout("random", parallel_to_aec(env))
