import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit import plot
from rltoolkit.viz.plot import learning
from tests.viz.plot.episodes import labels, texts

STATES = list(np.random.default_rng(0).normal(size=(4, 200, 2)))


@pytest.fixture(scope="module")
def data():
    actions = [np.column_stack([s[:, 0] > 0, np.digitize(s[:, 1], [-1, 1])]) for s in STATES]
    return rl.Dataset.from_arrays(STATES, actions, heads=["$jump^$", "lane"], delay=0)


@pytest.fixture(scope="module")
def trained(data):
    return rl.clone(*data.split(), epochs=4, hidden=8, guidance=0)


def test_training_curves_are_the_historys(trained):
    train, val, habit, kept = plot.training(trained).lines
    assert train.get_ydata().tolist() == trained.history.train_loss.tolist()
    assert val.get_ydata().tolist() == trained.history.val_loss.tolist()
    assert habit.get_ydata().tolist() == trained.history.val_habit_loss.tolist()
    assert kept.get_xdata()[0] == trained.kept == 4
    assert {"$jump^$", "lane"} <= set(texts(plot.training(trained, "accuracy")))
    interrupted = replace(trained, history=trained.history[:0], stopped="interrupted")
    assert "No epoch has ended." in texts(plot.training(interrupted))


def test_confusion_has_the_player_down_and_the_policy_across(trained, data):
    rows = trained.policy.predict(data).query("head == 'lane'")
    expected = pd.crosstab(rows.human, rows.policy, normalize="index")
    expected = expected.reindex(columns=range(3), fill_value=0)
    ax = plot.confusion(trained.policy, data, head="lane")
    assert ax.images[0].get_array().data == pytest.approx(expected.to_numpy())
    assert ax.get_title("left") == f"lane: accuracy {(rows.human == rows.policy).mean():.1%}"
    with pytest.raises(ValueError, match="no head 'aim'"):
        plot.confusion(trained.policy, data, head="aim")


def test_continuous_heads_are_binned():
    values = rl.Dataset.from_arrays(STATES, [states[:, 0] for states in STATES], delay=0)
    policy = rl.clone(*values.split(), epochs=1, hidden=8).policy
    ax = plot.confusion(policy, values)
    assert ax.images[0].get_array().sum(axis=1).compressed() == pytest.approx(1)
    assert "mean error" in ax.get_title("left")
    assert plot.inputs(values, "action").patches[0].get_data().values.sum() == pytest.approx(1)


def test_a_datasets_inputs_are_its_labels(data):
    shares = np.bincount(data.arrays()[1][:, 1]) / len(data)
    ax = plot.inputs(data)["lane"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(shares)
    assert labels(ax.get_yticklabels()) == ["0", "1", "2"]


def test_the_delay_plot_claims_only_the_peak_that_was_used(data):
    curve, timed = pd.Series([0.1, 0.2, 0.6, 0.1]), replace(data.spec, fps=20)
    for basis, words in (
        ("peak", "Reaction delay: 2 steps, 100 ms"),
        ("hump", "varies, from about 2 steps, 100 ms"),
        ("assumed", "2 steps assumed"),
    ):
        estimated = replace(data, spec=timed, delay=2, delay_curve=curve, delay_basis=basis)
        ax = plot.delay(estimated)
        assert ax.get_title("left").endswith(words)
        assert ax.lines[0].get_ydata().tolist() == curve.tolist()
    unknown = replace(estimated, delay_curve=curve * np.nan)
    assert "too few" in plot.delay(unknown).texts[0].get_text()
    with pytest.raises(ValueError, match="delay='auto'"):
        plot.delay(data)


@pytest.mark.parametrize(("jumps", "basis"), [([0.6, 0.1], "peak"), ([0.1, 0.6], "assumed")])
def test_a_stored_curve_without_its_basis_is_judged_by_its_peak(cases, tmp_path, jumps, basis):
    rl.featurize(rl.load(cases / "ntt/modded"), delay=0, to=tmp_path / "data")
    path = tmp_path / "data/dataset.json"
    document = json.loads(path.read_bytes()) | {"delay_curve": jumps}
    del document["delay_basis"]
    path.write_text(json.dumps(document), "utf-8")
    assert rl.Dataset.load(path.parent).delay_basis == basis


def test_live_curves_replace_one_picture_and_end_on_the_last_epoch(data, monkeypatch):
    outputs, titles = [], []

    def display(picture, **_):
        outputs.append([picture])
        return SimpleNamespace(update=lambda picture, **_: outputs[-1].append(picture))

    callback = plot.live()
    monkeypatch.setattr(learning, "display", display)
    monkeypatch.setattr(learning, "png_of", lambda f, _: titles.append(f.axes[0].get_title("left")))
    rl.clone(*data.split(), epochs=1, hidden=8, callback=callback)
    assert outputs == []  # There is no notebook.

    monkeypatch.setattr(learning, "get_ipython", lambda: SimpleNamespace(kernel=object()))
    monkeypatch.setattr(learning, "_REST", 1e9)
    for _ in range(2):
        rl.clone(*data.split(), epochs=3, hidden=8, callback=callback)
    assert [len(pictures) for pictures in outputs] == [2, 2]
    assert titles == ["Loss: epoch 1 of 3", "Loss: epoch 3 of 3"] * 2
