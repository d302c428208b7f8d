"""A clone's keys on recorded states, beside the player's."""

import numpy as np
import pytest

import rltoolkit as rl
from tests.bc.toys import change_rate, compass, keyboard_player, play

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def person():
    return tuple(map(np.array, keyboard_player()))


@pytest.fixture(scope="module")
def parts(person):
    return rl.Dataset.from_arrays(*person, heads=["across", "along", "swap"]).split()


@pytest.fixture(scope="module")
def policy(parts):
    return rl.clone(*parts, epochs=15, hidden=32).policy


@pytest.fixture(scope="module")
def played(policy, person):
    return play(policy, person[0])


def test_it_holds_keys_as_long_as_the_player_where_the_network_jitters(played, policy, person):
    own = change_rate(person[1])[:2]
    assert change_rate(played)[:2] == pytest.approx(own, rel=0.2)
    assert (change_rate(play(policy, person[0][:2], sample=True))[:2] > 3 * own).all()


def test_it_follows_the_state_at_least_as_well_as_the_player(played, person):
    def agreement(actions):
        return ((actions[..., :2] - 1) * person[0][..., :2]).sum(axis=-1).mean()

    assert agreement(played) > agreement(person[1]) > 0.5


def test_it_never_gives_a_combination_that_the_player_avoids(played, policy, person):
    assert ((played[..., :2] == 1).sum(axis=-1) >= 1).all()
    assert ((play(policy, person[0][:2], sample=True)[..., :2] == 1).sum(axis=-1) == 0).any()


def test_a_rare_press_comes_at_the_player_s_rate(played, policy, person):
    assert played[..., 2].mean() == pytest.approx(person[1][..., 2].mean(), rel=0.25)
    assert not play(policy, person[0][:2], sample=False)[..., 2].any()


def test_memory_explains_what_the_state_cannot(policy, parts):
    scores = rl.evaluate(policy, parts[1])[["nll", "nll_with_memory"]].sum()
    assert scores["nll_with_memory"] < 0.5 * scores["nll"]


def test_the_way_of_sampling_is_stored_and_repeats_from_a_seed(played, policy, person, tmp_path):
    policy.save(tmp_path)
    np.testing.assert_equal(play(rl.load_policy(tmp_path), person[0][:2]), played[:2])
    first, second = play(policy, person[0][[0, 0]])
    assert (first != second).any()


def test_a_head_that_the_state_decides_is_not_sampled(person):
    observations, actions = compass(episodes=20, steps=500, noise=0)
    both = np.stack([actions, person[1][..., 2]], axis=-1)
    policy = rl.clone(*rl.Dataset.from_arrays(observations, both).split(), epochs=8).policy
    own, likeliest = (play(policy, observations[:4], sample=each) for each in (None, False))
    assert (own[..., 0] == likeliest[..., 0]).mean() > 0.999
    assert own[..., 1].any()
    assert "action0 likeliest, temperature 0.7" in repr(policy)


def test_class_weights_reach_the_play(parts, person):
    policy = rl.clone(*parts, epochs=5, hidden=32, class_weights={"swap": [1, 5]}).policy
    assert play(policy, person[0][:4])[..., 2].mean() > 2 * person[1][..., 2].mean()


@pytest.mark.parametrize("sample", [None, False, True])
def test_a_mask_binds_the_action_that_is_returned_despite_a_delay(person, sample):
    data = rl.Dataset.from_arrays(*person, delay=3)
    policy = rl.clone(*data.split(), epochs=1, hidden=8).policy
    for step, state in enumerate(person[0][0][:60]):
        only = np.arange(3) == step % 3
        mask = ({"action0": only}, (only, None, None), np.r_[only, [1] * 5])[step // 20]
        assert policy.act(state, sample=sample, mask=mask)[0] == step % 3


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"swap": [0, 0]}, "forbids every class of swap"),
        ({"jump": [1, 0]}, "3 for across, 3 for along, 2 for swap"),
        ([1, 0, 1], "a boolean for each class"),
        ({"across": [0, 1, 2]}, "a boolean for each class"),
        (True, "a boolean for each class"),
    ],
)
def test_a_mask_that_does_not_fit_is_explained(policy, mask, message):
    with pytest.raises(ValueError, match=message):
        policy.act(np.zeros(4), mask=mask)


@pytest.mark.parametrize("sample", [None, False])
def test_act_keeps_neither_the_caller_s_observation_nor_its_own_result(person, sample):
    data = rl.Dataset.from_arrays(*person, delay=3, history=2)
    policy = rl.clone(*data.split(), epochs=1, hidden=8).policy
    expected, buffer = play(policy, person[0][:1, :30], sample=sample)[0], np.zeros(4, np.float32)
    policy.reset(0)
    for state, wanted in zip(person[0][0], expected, strict=False):
        buffer[:] = state
        action = policy.act(buffer, sample=sample)
        assert action.tolist() == wanted.tolist()
        action[:] = 99


def test_act_refuses_nan_and_carries_on(played, policy, person):
    policy.reset(0)
    with pytest.raises(ValueError, match=r"observation\.x2 is nan"):
        policy.act([0, 0, np.nan, 0])
    assert [policy.act(state).tolist() for state in person[0][0][:20]] == played[0, :20].tolist()


def test_probabilities_are_those_of_predict(ntt_policy, ntt_split):
    window = ntt_split[1][40][0]
    expected = ntt_policy.predict(ntt_split[1])["probabilities"][6 * 40 : 6 * 41]
    ntt_policy.reset()
    ntt_policy.act(window[0])
    for observation in window, window[1], window[1]:
        found = ntt_policy.probabilities(observation)
        assert list(found) == [head.name for head in ntt_policy.spec.heads]
        np.testing.assert_allclose(np.hstack([*found.values()]), np.hstack([*expected]), atol=1e-5)
