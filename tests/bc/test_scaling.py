import dataclasses

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.bc.encoder import Scaling
from rltoolkit.dataset.outliers import centres_and_spreads


@pytest.mark.parametrize("wild", [9999, -3e38])
def test_one_wild_cell_changes_nothing(wild):
    states = np.random.default_rng(0).normal(size=(8, 300, 3))
    actions = (states[..., 0] > 0).astype(int)
    states[0, 7, 0] = wild
    train, val = (
        rl.Dataset.from_arrays(states[at], actions[at], delay=0) for at in (slice(6), slice(6, 8))
    )
    policy = rl.clone(train, val, epochs=20, hidden=32).policy
    assert rl.evaluate(policy, val)["accuracy"].item() > 0.98


def test_rare_flags_and_long_tails_are_not_wild():
    flag, tail = np.arange(2000) < 3, np.random.default_rng(0).exponential(size=2000)
    clean = np.c_[flag, tail, np.zeros(2000)]
    np.testing.assert_allclose(centres_and_spreads(clean), [clean.mean(axis=0), clean.std(axis=0)])
    spoiled = clean.copy()
    spoiled[-1, 0] = spoiled[-100:, 1] = 9999
    np.testing.assert_allclose(centres_and_spreads(spoiled), centres_and_spreads(clean), rtol=0.05)


def coded(codes, labels):
    plain = rl.Dataset.from_arrays([codes[:, None]], [labels], delay=0)
    group = rl.Group("player", ("weapon",), categories=("weapon",))
    return dataclasses.replace(plain, spec=dataclasses.replace(plain.spec, groups=(group,)))


def test_each_of_128_weapons_is_told_apart():
    random = np.random.default_rng(0)
    codes, automatic = random.integers(128, size=5000), random.integers(2, size=128)
    data = coded(codes, automatic[codes])
    policy = rl.clone(data, data, epochs=8, hidden=32).policy
    assert rl.evaluate(policy, data)["accuracy"].item() == 1


def test_a_category_met_once_is_known_and_serial_numbers_are_named():
    once = coded(np.arange(100_000) == 5, np.zeros(100_000, int))
    assert Scaling.fit(once).vocabularies == {"player.weapon": [0, 1]}
    with pytest.warns(rl.DataWarning, match=r"player\.weapon has 3,000 categories"):
        scaling = Scaling.fit(coded(np.arange(3000), np.zeros(3000, int)))
    assert len(scaling.vocabularies["player.weapon"]) == 1024
