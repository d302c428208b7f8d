"""`compare` and `sweep` over different data."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch

import rltoolkit as rl
from tests.bc.toys import compass

QUICK = {"epochs": 1, "hidden": 4}


@pytest.mark.slow
def test_runs_on_other_data_are_not_seeds(split, tmp_path):
    train, val = split
    kinds = [
        train,
        train.weight(np.arange(8) + 1),
        train.weight(8 - np.arange(8)),
        train.filter("frame < 200"),
    ]
    for number, data in enumerate(kinds):
        for seed in 0, 1:
            rl.clone(data, val, seed=seed, folder=tmp_path / f"{number}{seed}", **QUICK)
    table = rl.compare(tmp_path)
    assert table["seeds"].tolist() == [2] * 4
    calls = [label.removeprefix("10 episodes.split(0.2)[0]") for label in table["data"]]
    assert calls == ["", ".weight(...)", ".weight(...)", ".filter('frame < 200')"]
    assert table.columns[:3].tolist() == ["data", "data_id", "seeds"]


def test_rows_are_named_by_the_data_and_not_by_the_defaults_that_follow_it(split):
    train, val = split
    with mock.patch("rltoolkit.bc.clone._default_epochs", lambda _, updates: 1 + 6 // updates):
        runs = [rl.clone(train.filter(np.arange(8) < n), val, hidden=8) for n in (1, 3, 8)]
    assert len({run.config["epochs"] for run in runs}) == 3
    table = rl.compare(runs)
    assert table.columns[:2].tolist() == ["data", "seeds"]
    assert table["data"].str.extract(r"filter\((\d)")[0].tolist() == ["1", "3", "8"]
    assert table["examples"].tolist() == [300, 900, 2400]


def test_other_splits_of_one_dataset_are_seeds():
    data = rl.Dataset.from_arrays(*compass(), delay=0)
    runs = [rl.clone(*data.split(seed=seed), seed=seed, **QUICK) for seed in range(3)]
    assert rl.compare(runs)["seeds"].tolist() == [3]


@pytest.mark.slow
def test_a_sweep_over_the_amount_of_data(split, tmp_path):
    settings = {"seeds": [0, 1], "epochs": 8, "hidden": 16, "batch_size": 64, "folder": tmp_path}
    sweep = partial(rl.sweep, *split, {"share": [0.02, 0.3, 1]}, **settings)
    runs, resumed = sweep(), sweep(callback=lambda _: pytest.fail("It trained again."))
    assert rl.compare(resumed).equals(rl.compare(runs))
    table = rl.compare(runs)
    assert table[["share", "seeds", "examples"]].to_numpy().tolist() == [
        [0.02, 2, 48],
        [0.3, 2, 720],
        [1, 2, 2400],
    ]
    assert table["val_loss"].is_monotonic_decreasing
    with pytest.raises(ValueError, match="Each share must be above 0"):
        rl.sweep(*split, {"share": [50]})


@pytest.mark.slow
def test_a_sweep_over_the_delay_and_the_history_finds_the_player_s():
    states, labels = compass(delay=4, noise=0)
    parts = rl.Dataset.from_arrays(states, labels, delay=2).split()
    runs = rl.sweep(*parts, {"delay": [0, 4], "history": [1, 2]}, seeds=[0], epochs=8, hidden=16)
    assert [(run.policy.delay, run.policy.history) for run in runs] == [
        (0, 1),
        (0, 2),
        (4, 1),
        (4, 2),
    ]
    losses = rl.compare(runs).set_index(["delay", "history"])["val_loss"]
    assert losses[4].max() < losses[0].min() / 2
    direct = rl.clone(*rl.Dataset.from_arrays(states, labels, delay=4).split(), epochs=8, hidden=16)
    assert direct.history["val_loss"].min() == losses[4, 1]


def wide(width):
    return lambda n, m: torch.nn.Sequential(torch.nn.Linear(n, width), torch.nn.Linear(width, m))


def smoothed(share):
    return lambda given, wanted: torch.nn.functional.cross_entropy(
        given, wanted, label_smoothing=share
    )


@pytest.mark.parametrize(
    ("key", "make", "sizes"), [("network", wide, (2, 9)), ("loss", smoothed, (0, 0.5))]
)
def test_functions_of_one_name_are_two_experiments_and_resume(split, tmp_path, key, make, sizes):
    grids = [{key: list(map(make, sizes))} for _ in range(2)]
    for grid in grids:
        runs = rl.sweep(*split, grid, seeds=(0, 1), epochs=1, hidden=4, folder=tmp_path)
    assert rl.compare(runs)["seeds"].tolist() == rl.compare(tmp_path)["seeds"].tolist() == [2, 2]


def test_runs_on_other_features_are_two_experiments():
    states, actions = compass(4, 50)
    runs = [
        rl.clone(
            *rl.Dataset.from_arrays(seen, actions, delay=0).split(seed=seed),
            epochs=1,
            hidden=4,
            seed=seed,
        )
        for seen in (states, [np.square(each) for each in states])
        for seed in (0, 1)
    ]
    assert rl.compare(runs)["seeds"].tolist() == [2, 2]
