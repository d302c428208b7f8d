"""A clone's keys on recorded states, beside the player's."""

import copy

import numpy as np
import pytest

import rltoolkit as rl
from tests.bc.toys import change_rate, keyboard_player, play

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def person():
    return tuple(map(np.array, keyboard_player()))


@pytest.fixture(scope="module")
def parts(person):
    return rl.Dataset.from_arrays(*person, heads=["across", "along", "swap"], delay=0).split()


@pytest.fixture(scope="module")
def policy(parts):
    return rl.clone(*parts, epochs=15, hidden=32).policy


@pytest.fixture(scope="module")
def played(policy, person):
    return play(policy, person[0])


def agreement(actions, states):
    return ((actions[..., :2] - 1) * states[..., :2]).sum(axis=-1).mean()


def test_it_holds_keys_about_as_long_as_the_player(played, person):
    assert change_rate(played)[:2] == pytest.approx(change_rate(person[1])[:2], rel=0.25)


def test_it_follows_the_state_at_least_as_well_as_the_player(played, person):
    assert agreement(played, person[0]) > agreement(person[1], person[0]) > 0.5


def test_it_hardly_gives_a_combination_that_the_player_avoids(played):
    assert ((played[..., :2] == 1).sum(axis=-1) == 0).mean() < 0.01


def test_a_rare_press_comes_at_the_player_s_rate(played, policy, person):
    unguided, rate = copy.copy(policy), person[1][..., 2].mean()
    unguided.guidance = 0
    assert play(unguided, person[0])[..., 2].mean() == pytest.approx(rate, rel=0.3)
    # Guidance also strengthens what so small a model wrongly thinks the state says.
    assert played[..., 2].mean() == pytest.approx(rate, rel=0.6)
    assert not play(policy, person[0][:2], sample=False)[..., 2].any()


def test_the_state_adds_to_the_habit_only_where_the_player_looked(policy, parts):
    scores = rl.evaluate(policy, parts[1])
    added = scores["habit_nll"] - scores["nll"]
    assert added["across"] > 0.03 > 0.005 > abs(added["swap"])


def test_guidance_follows_the_state_more_closely_and_is_saved(played, policy, person, tmp_path):
    plain = copy.copy(policy)
    plain.guidance = 0
    plain.save(tmp_path)
    loaded = rl.load_policy(tmp_path)
    assert (loaded.guidance, policy.guidance) == (0, 2)
    assert "guidance 0," in repr(loaded)
    states = person[0][:6]
    assert agreement(played[:6], states) > agreement(play(loaded, states), states) + 0.05


def test_a_stored_policy_repeats_from_a_seed(played, policy, person, tmp_path):
    policy.save(tmp_path)
    np.testing.assert_equal(play(rl.load_policy(tmp_path), person[0][:2]), played[:2])
    first, second = play(policy, person[0][[0, 0]])
    assert (first != second).any()


def test_class_weights_reach_the_play(parts, person):
    policy = rl.clone(*parts, epochs=5, hidden=32, class_weights={"swap": [1, 5]}).policy
    assert play(policy, person[0][:4])[..., 2].mean() > 2 * person[1][..., 2].mean()


@pytest.mark.parametrize("sample", [True, False])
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


@pytest.mark.parametrize("sample", [True, False])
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


def test_probabilities_are_what_it_draws_from_even_for_a_later_head(policy):
    state, drawn = np.float32([0.4, 0.4, 0, 0]), []
    policy.reset()
    expected = policy.probabilities(state)
    for seed in range(1500):
        policy.reset(seed)
        drawn.append(policy.act(state))
    for given, chances in zip(np.transpose(drawn), expected.values(), strict=True):
        assert np.bincount(given, minlength=len(chances)) / 1500 == pytest.approx(chances, abs=0.05)


def test_probabilities_know_the_pending_actions_and_change_nothing(person):
    states, keys = person[0], person[1][..., 0]
    data = rl.Dataset.from_arrays(states, keys, delay=3)
    policy = rl.clone(*data.split(), epochs=4, hidden=16).policy
    (undisturbed,), chances, actions = play(policy, states[:1, :40])[..., 0], [], []
    policy.reset(0)
    for state in states[0, :40]:
        chances.append(policy.probabilities(state)["action"])
        actions.append(policy.act(state))
    assert actions == undisturbed.tolist()
    # The viewer's, given this very play as the recorded past.
    own = rl.Dataset.from_arrays(states[0, :40], actions, like=policy)
    shown = np.stack(policy.predict(own)["probabilities"])
    np.testing.assert_allclose(shown[1:], chances[1:37], atol=1e-5)


def test_sample_is_not_a_number(policy):
    with pytest.raises(TypeError, match=r"True or False, not 0\.9.*guidance"):
        policy.act(np.zeros(4), sample=0.9)
