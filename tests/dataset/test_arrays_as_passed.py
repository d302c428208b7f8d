"""Arrays and DataFrames as people pass them, and `.npz` files that share a name."""

import shutil
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from tests.games.ntt.lines import row, write

pytestmark = pytest.mark.filterwarnings("ignore:The policy was trained on")
from_arrays = rl.Dataset.from_arrays
quick = partial(rl.clone, epochs=2, hidden=8)
STATES = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["ball", "paddle"])
KEYS = pd.DataFrame({"left": STATES.ball > 0, "fire": STATES.paddle > 1}).astype(int)
SWAPPED = STATES[["paddle", "ball"]], KEYS[["fire", "left"]]


def assert_same_examples(first, second):
    np.testing.assert_equal(first.arrays(), second.arrays())


def test_columns_go_by_name_and_keep_it():
    data = from_arrays([STATES, SWAPPED[0]], [KEYS, SWAPPED[1]])
    assert_same_examples(data, from_arrays([STATES.to_numpy()] * 2, [KEYS.to_numpy()] * 2))
    assert data.spec.groups[0].columns == ("ball", "paddle")
    assert [head.name for head in data.spec.heads] == ["left", "fire"]
    plain = from_arrays(STATES, KEYS)
    assert_same_examples(from_arrays(*SWAPPED, like=data), plain)
    assert_same_examples(from_arrays(SWAPPED[0], KEYS, names=["ball", "paddle"]), plain)
    assert from_arrays(STATES, KEYS, names=["a", "b"]).spec.groups[0].columns == ("a", "b")
    with pytest.raises(ValueError, match=r"episode 1: There is no 'ball' among the columns puck"):
        from_arrays([STATES, STATES.rename(columns={"ball": "puck"})], [KEYS] * 2)


def test_a_policy_takes_columns_by_name_and_bare_arrays_by_position():
    named, bare = from_arrays(STATES, KEYS), from_arrays(STATES.to_numpy(), KEYS.to_numpy())
    policy = quick(named, bare).policy
    assert rl.evaluate(policy, bare).equals(rl.evaluate(policy, named))
    assert len(named + bare) == 600
    np.testing.assert_equal(
        *map(policy.probabilities, (SWAPPED[0].iloc[0], STATES.iloc[0].to_numpy()))
    )
    with pytest.raises(ValueError, match=r"another order.*like=policy"):
        rl.evaluate(policy, from_arrays(SWAPPED[0], KEYS))


def test_a_run_that_knew_no_names_resumes_and_scores_with_them(tmp_path):
    quick(*from_arrays(STATES.to_numpy(), KEYS.to_numpy()).split(), folder=tmp_path)
    train, val = from_arrays(STATES, KEYS).split()
    assert len(rl.evaluate(rl.load_policy(tmp_path), val)) == 2
    assert len(quick(train, val, folder=tmp_path, resume=True, epochs=3).history) == 3


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (STATES.to_numpy(), KEYS.to_numpy()),
        (STATES, KEYS.left[::-1]),
        (STATES.to_numpy().tolist(), KEYS.left.tolist()),
        (STATES.ball.to_numpy(), KEYS),
        (np.r_[STATES, [[9, 9]]], KEYS.to_numpy()),
        ([np.r_[STATES, [[9, 9]]]], [KEYS.left]),
        (STATES.to_numpy()[None], KEYS.to_numpy()[None]),
    ],
)
def test_one_episode_in_any_usual_form(observations, actions):
    data = from_arrays(observations, actions)
    states, keys = data.arrays()
    assert (len(data), len(data.episodes)) == (300, 1)
    np.testing.assert_equal(states[:, 0], STATES.ball.to_numpy("float32"))
    np.testing.assert_equal(keys[:, 0], KEYS.left)


def test_a_mask_must_fit():
    data = from_arrays(STATES, KEYS)
    assert len(data[np.arange(300) < 7][0]) == 7
    with pytest.raises(IndexError, match="each of the 300 examples"):
        data[np.ones(7, bool)]
    with pytest.raises(ValueError, match="not positions"):
        data.filter(np.arange(300))


@pytest.fixture
def dailies(tmp_path):
    """Two players' runs with one name and one first frame. Each lacks frame 10."""
    for speed, player in enumerate(["ann", "bob"], 1):
        rows = [row(f, x=speed * f, fire=str(f % 3 == 0).lower()) for f in range(20) if f != 10]
        write(tmp_path / "runs" / player, rows, "daily.jsonl")
    with pytest.warns(rl.DataWarning, match="missing"):
        return rl.load(tmp_path / "runs")


def test_namesakes_convert_to_files_of_their_own_and_keep_their_delay(dailies, tmp_path):
    paths = [rl.convert([daily], tmp_path / "out", delay=3)[0] for daily in dailies]
    assert rl.convert(dailies[::-1], tmp_path / "out", delay=3) == paths[::-1]
    for path, daily in zip(paths, dailies, strict=True):
        loaded, direct = rl.Dataset.load(path), rl.featurize(daily, delay=3)
        assert (loaded.delay, loaded.steps.reward.tolist()) == (3, direct.steps.reward.tolist())
        np.testing.assert_equal(loaded.arrays(), (direct[:][0], direct[:][1][:, :4]))
    rl.convert(dailies[:1], tmp_path / "out", delay=1)
    with pytest.raises(rl.FormatError, match=r"its delay is \d, but that of"):
        rl.Dataset.load(tmp_path / "out")


def test_rollouts_from_one_seed_each_get_a_file(tmp_path):
    played = [
        episode
        for player in ("scripted", "random")
        for episode in rl.rollout(
            player, gymnasium.make("rltoolkit/Arena-v1", max_episode_steps=30), episodes=2, seed=0
        )
    ]
    with pytest.warns(rl.DataWarning, match="policy_play=True"):
        assert len(rl.convert(played, tmp_path)) == 2
    paths = rl.convert(played, tmp_path, policy_play=True)
    assert len(paths) == len(rl.Dataset.load(tmp_path).episodes) == 4


def test_npz_namesakes_are_two_episodes_and_a_copy_is_none(dailies, tmp_path):
    for player, daily in zip(["ann", "bob"], dailies, strict=True):
        (path,) = rl.convert([daily], tmp_path / "out" / player)
        path.rename(path.with_name("demo.npz"))
    shutil.make_archive(tmp_path / "out" / "bob", "zip", tmp_path / "out" / "bob")
    with pytest.warns(rl.DataWarning, match=r"bob\.zip.*duplicate"):
        names = rl.Dataset.load(tmp_path / "out").episodes.name.tolist()
    assert names == ["ann/demo.npz", "bob/demo.npz"]
