"""A label that is unknown for one head is left out of that head's loss, memory and scores."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import rltoolkit as rl
from rltoolkit.bc.model import recorded
from rltoolkit.bc.objective import Objective

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture(scope="module")
def parts():
    """The key and the stick follow the state. Two thirds of each are unknown, on other steps."""
    random = np.random.default_rng(0)
    states = random.normal(size=(6, 400, 2))
    actions = [{"key": each[:, 0] > 0, "stick": each[:, 1]} for each in states]
    data = rl.Dataset.from_arrays(list(states), actions, delay=0)
    inputs = np.where(random.random((len(data), 2)) < 2 / 3, np.nan, data.store.inputs)
    labelled = np.flatnonzero(~np.isnan(inputs).all(axis=1))
    return replace(
        data, store=replace(data.store, inputs=np.float32(inputs)), rows=labelled
    ).split()


@pytest.fixture(scope="module")
def policy(parts):
    return rl.clone(*parts, epochs=40, hidden=32, class_weights={"key": "balanced"}).policy


def test_it_teaches_nothing(parts, policy):
    windows, memory, actions = recorded(parts[0], np.arange(200))
    losses = policy.model.loss(windows, memory, actions, Objective())[0]
    torch.testing.assert_close(losses, -policy.model(windows, memory, actions)[0].nansum(dim=1))
    assert memory.isnan().float().mean() > 0.6


def test_scores_are_of_the_known_labels(parts, policy):
    scores = rl.evaluate(policy, parts[1])
    assert scores.loc["key", "accuracy"] > 0.9 and 0.4 < scores.loc["key", "majority"] < 0.6
    assert scores.loc["stick", "error"] < 0.2 and scores[["nll", "habit_nll"]].notna().all(
        axis=None
    )
    known = [len(each) for each in parts[1].known_labels()]
    assert rl.evaluate(policy, parts[1], by="class")["count"].sum() == known[0]
    assert policy.predict(parts[1]).groupby("head").size().tolist() == known
    for by in "episode", "actor", "group", "moment", "calibration":
        assert rl.evaluate(policy, parts[1], by=by).notna().all(axis=None)
    style = rl.evaluate(policy, parts[1], by="style").loc["key"]
    assert style["policy_use"] == pytest.approx(style["player_use"], abs=0.1)
    assert rl.audit(*parts)["detail"].notna().all()


def test_inferred_keys_are_examples_for_the_other_heads():
    (match,) = rl.load(rl.sample("altitude")).filter("inputs == 'inferred'")
    data = rl.featurize(match)
    turn, *_, secondary, _ = data.arrays()[1].T
    assert data.delay == 0 and (turn >= 0).mean() > 0.99 and 0.1 < (secondary == -100).mean() < 0.9
