"""A clone's sticks and angles on recorded states, beside the player's."""

import dataclasses
from functools import partial

import numpy as np
import pytest
import torch

import rltoolkit as rl
from rltoolkit.bc.model import recorded
from tests.bc.toys import change_rate, compass, play
from tests.people.scoring import together

clone = partial(rl.clone, epochs=40, hidden=64)


@pytest.fixture(scope="module")
def states():
    return np.array(compass(episodes=200, steps=40)[0])


def either_way(states, hold):
    """(episodes, T) of -1 or 1, drawn anew with the chance ``1 / hold`` a step."""
    random = np.random.default_rng(1)
    signs = random.choice([-1.0, 1.0], states.shape[:2])
    drawn = np.arange(states.shape[1]) * (random.random(signs.shape) < 1 / hold)
    return np.take_along_axis(signs, np.maximum.accumulate(drawn, axis=1), axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("hold", [1, 1000])
def test_a_player_who_goes_either_way_is_not_cloned_as_the_middle(states, hold):
    signs = either_way(states, hold)
    actions = signs + np.random.default_rng(0).normal(0, 0.05, signs.shape)
    policy = clone(*rl.Dataset.from_arrays(states, actions, delay=0).split()).policy
    played = play(policy, states[:30])
    assert (np.abs(np.abs(played) - 1) < 0.4).mean() > 0.85
    assert 0.25 < (played > 0).mean() < 0.75
    assert change_rate(played > 0) == pytest.approx(change_rate(signs[..., None] > 0), abs=0.05)


@pytest.mark.slow
def test_a_stick_rests_at_exactly_0_or_1(states):
    actions = (states[..., 0] + 0.6 * either_way(states, 8) + 0.5).clip(0, 1)
    played = play(
        clone(*rl.Dataset.from_arrays(states, actions, delay=0).split()).policy, states[:40]
    )
    for rest in (0, 1):
        assert (played == rest).mean() == pytest.approx((actions[:40] == rest).mean(), abs=0.08)
    assert len(np.unique(played)) > 200


@pytest.mark.slow
def test_an_angle_takes_one_of_two_targets_and_a_button_goes_with_it(states):
    signs = either_way(states, 10)
    noise = np.random.default_rng(0).normal(0, 3, signs.shape)
    actions = np.stack([signs > 0, (90 - 90 * signs + noise) % 360], axis=-1)
    plain = rl.Dataset.from_arrays(states, actions, delay=0)
    heads = rl.Head("fire", 2), rl.Head("aim", 1, "angle")
    like = dataclasses.replace(plain, spec=dataclasses.replace(plain.spec, heads=heads))
    policy = clone(*rl.Dataset.from_arrays(states, actions, like=like).split()).policy
    act = together(policy, seed=0)  # Mistakes come in runs, so a few episodes would be too few.
    fire, aim = np.concatenate([act(step) for step in states.swapaxes(0, 1).astype("float32")]).T
    east = np.cos(np.radians(aim))
    assert ((aim >= 0) & (aim < 360)).all()
    assert (np.abs(east) > 0.9).mean() > 0.9
    assert 0.25 < (east > 0).mean() < 0.75
    assert (fire == (east > 0)).mean() > 0.95


@pytest.mark.slow
def test_a_smooth_hand_stays_smooth(states):
    phases = np.random.default_rng(0).uniform(0, 7, (len(states), 1))
    actions = np.sin(phases + np.arange(states.shape[1]) / 20)
    policy = clone(*rl.Dataset.from_arrays(states, actions, delay=0).split(), epochs=20).policy
    assert np.abs(np.diff(play(policy, states[:10]), axis=1)).mean() < 0.1


@pytest.mark.slow
def test_a_rest_between_the_limits_comes_out_exactly(states):
    actions = np.where(np.abs(states[..., 0]) < 0.5, 0, states[..., 0])
    played = play(
        clone(*rl.Dataset.from_arrays(states, actions, delay=0).split()).policy, states[:20]
    )
    assert ((played[..., 0] == 0) == (actions[:20] == 0)).mean() > 0.93


@pytest.mark.parametrize("kind", ["continuous", "angle"])
def test_the_density_that_is_scored_is_the_one_that_is_drawn_from(states, kind):
    actions = np.round(40 * states[:20, :, 0]) % 360
    plain = rl.Dataset.from_arrays(states[:20], actions, continuous=True, delay=0)
    spec = dataclasses.replace(plain.spec, heads=(rl.Head("action", 1, kind),))
    data = rl.Dataset.from_arrays(states[:20], actions, like=dataclasses.replace(plain, spec=spec))
    model = rl.clone(data, data, epochs=3, hidden=8).policy.model
    levels = torch.tensor(model.recipe["model"]["values"][0]["levels"])
    windows, memory, _ = recorded(data, np.full(len(levels), 25))
    with torch.no_grad():
        density = model(windows, memory, levels[:, None])[0, :, 0].exp().numpy()
        drawn_from = model.step(windows, memory, None, 0).logits[0][0].softmax(dim=0)
    masses = density * np.gradient(
        np.radians(levels.numpy()) if kind == "angle" else levels.numpy()
    )
    assert masses.sum() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(masses / masses.sum(), drawn_from, atol=1e-4)
