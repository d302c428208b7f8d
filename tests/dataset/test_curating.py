"""Joining datasets, and curating them by step."""

import numpy as np
import pytest

import rltoolkit as rl
from tests.dataset.test_dataset import counting


def test_steps_describes_each_example_s_action():
    states = [np.zeros((3, 1)), np.zeros((2, 1))]
    rewards = [[1, 2, 3], [4, 5]]
    data = rl.Dataset.from_arrays(states, [[0, 1, 0], [1, 1]], rewards=rewards, delay=1)
    assert data.weight([1, 2]).steps.to_dict("list") == {
        "episode": [0, 0, 1],
        "actor": [0, 0, 0],
        "frame": [1, 2, 1],
        "reward": [2, 3, 5],
        "weight": [1, 1, 2],
        "actor_return": [6, 6, 9],
    }


def test_filter_and_weight_go_by_step_or_by_episode():
    data = counting(3, 4, history=2)
    for keep in "frame >= 2 and examples > 3", np.arange(7) >= 5:
        assert data.filter(keep).arrays()[0][..., 0].tolist() == [[1001, 1002], [1002, 1003]]
    assert len(data.filter([False, True])) == len(data.filter("episode == 1")) == 4
    assert data.weight(data.steps["frame"]).episodes["weight"].tolist() == [1, 1.5]
    for curate in data.filter, data.weight:
        with pytest.raises(ValueError, match="one an episode, or 7, one a step"):
            curate([1, 1, 1])


def test_weights_by_step_decide_what_is_played():
    actions = (np.arange(4000) // 50) % 2
    data = rl.Dataset.from_arrays([np.zeros((4000, 1))], [actions], delay=0)
    for favoured in 0, 1:
        train = data.weight(actions == favoured)
        policy = rl.clone(
            train, train.filter("frame >= 0 and weight > 0"), epochs=2, hidden=8
        ).policy
        assert np.mean([policy.act([0]) == favoured for _ in range(200)]) > 0.9


def test_joined_arrays_keep_their_examples_weights_and_episodes_apart():
    first, second = counting(3, 2, history=2), counting(4, history=2).weight([5])
    joined = first + second
    for mine, *theirs in zip(joined.arrays(), first.arrays(), second.arrays(), strict=True):
        np.testing.assert_equal(mine, np.concatenate(theirs))
    assert joined.episodes[["name", "examples", "weight"]].to_numpy().tolist() == [
        ["episode 0", 3, 1],
        ["episode 1", 2, 1],
        ["episode 2", 4, 5],
    ]
    assert joined.spec.heads == first.spec.heads == (second + first).spec.heads


def test_two_views_join_without_a_copy(ntt_split):
    train, val = ntt_split
    joined = train.mirror() + val
    assert joined.store is train.store
    np.testing.assert_equal(
        joined[len(train) :][0], np.r_[train.mirror()[len(train) :][0], val[:][0]]
    )


def test_two_pilots_of_one_match_stay_in_one_episode():
    demos = rl.load(rl.sample("altitude"))[:2]
    nicks = demos[0].table("players")["nick"][:2]
    first, second = (rl.featurize(demos[0], nick=nick, delay=0) for nick in nicks)
    joined = first + second
    assert (len(joined.episodes), joined.steps["actor"].nunique()) == (1, 2)
    assert len((joined + rl.featurize(demos[1], delay=0)).episodes) == 2


def test_unlike_datasets_do_not_join(ntt, ntt_split):
    with pytest.raises(ValueError, match="delay or history"):
        ntt_split[0] + rl.featurize(ntt[0], delay=0)
    with pytest.raises(ValueError, match=r"differ in their omitted.*like="):
        ntt_split[0] + rl.featurize(ntt[0], delay=6, history=2, omit=())


def test_arrays_like_a_policy_s_take_all_its_settings(ntt, ntt_policy):
    observations, actions = rl.featurize(ntt[0], delay=0).arrays()
    data = rl.Dataset.from_arrays([observations], [actions], like=ntt_policy)
    assert (data.spec, data.delay, data.history) == (ntt_policy.spec, 6, 2)
    np.testing.assert_equal(data.arrays()[1], actions[6:])
    assert len(rl.evaluate(ntt_policy, data)) == 6
    with pytest.raises(ValueError, match="There are 3 features, not 284"):
        rl.Dataset.from_arrays([observations[:, :3]], [actions], like=ntt_policy)
    with pytest.raises(ValueError, match="from 0 to 8"):
        rl.Dataset.from_arrays([observations], [actions + 9], like=ntt_policy)
