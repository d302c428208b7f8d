import pickle
import warnings

import numpy as np
import pytest
import torch

import rltoolkit as rl
from tests.bc.toys import compass


def counting(*lengths, delay=0, **options):
    """Each state is 1000 times its episode plus its step, and so is its label."""
    steps = [1000 * number + np.arange(length) for number, length in enumerate(lengths)]
    return rl.Dataset.from_arrays([each[:, None] for each in steps], steps, delay=delay, **options)


def test_delay_and_history_stay_inside_an_episode():
    observations, actions = counting(5, 1, 4, delay=2, history=2).arrays()
    assert observations[..., 0].tolist() == [[0, 0], [0, 1], [1, 2], [2000, 2000], [2000, 2001]]
    assert actions[:, 0].tolist() == [2, 3, 4, 2002, 2003]


def test_labels_are_never_renumbered():
    data = rl.Dataset.from_arrays(
        [np.zeros((2, 1))], [np.array([[0, 1], [2, 1]])], sizes=None, delay=0
    )
    assert [head.size for head in data.spec.heads] == [3, 2]
    assert data[1][1].tolist() == [2, 1]
    assert (
        rl.Dataset.from_arrays([np.zeros((2, 1))], [[0, 1]], sizes=5, delay=0).spec.heads[0].size
        == 5
    )


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        ([np.zeros((4, 2))], [[0, 1]], "episode 0: There are 4 observations and 2 actions"),
        ([np.zeros((1, 2)), np.zeros((1, 3))], [[0], [0]], "episode 1: They have 3 columns"),
        ([[[0.0], [np.nan]]], [[0, 1]], "episode 0: At step 1, x is blank or not finite"),
        ([np.zeros((2, 1))], [[0, 1 << 20]], "the most classes are 65,536"),
        ([np.zeros((2, 1))], [[0.0, 2.0]], "continuous=False"),
        ([[[1.0]], 1.0], [[0], [0]], "episode 1: They are the single 1.0"),
        ([], [], "an array for each episode"),
    ],
)
def test_bad_arrays_are_explained(observations, actions, message):
    with pytest.raises(ValueError, match=message):
        rl.Dataset.from_arrays(observations, actions, delay=0)


def test_a_split_holds_out_whole_episodes_repeatably():
    data = counting(*[50] * 10)
    train, val = data.split(0.2, seed=1)
    assert (len(train), len(val)) == (400, 100)
    assert set(train.episodes.index).isdisjoint(val.episodes.index)
    assert val.episodes.equals(data.split(0.2, seed=1)[1].episodes)
    assert not val.episodes.equals(data.split(0.2, seed=2)[1].episodes)


def test_a_single_episode_is_split_by_time_with_a_gap():
    train, val = counting(500, delay=5, history=8).split(0.2)
    assert train.arrays()[1].max() + 10 < val.arrays()[0].min()
    assert len(val) == 99


def test_a_data_loader_takes_it():
    observations, actions = next(iter(torch.utils.data.DataLoader(counting(9), batch_size=4)))
    assert (observations.shape, actions.dtype) == ((4, 1), torch.int64)


def test_history_and_splits_copy_no_features(ntt):
    data = rl.featurize(ntt, history=8, delay=0)
    assert data.split()[0].store.observations is data.store.observations
    assert data.store.observations.nbytes == rl.featurize(ntt, delay=0).store.observations.nbytes


def test_filtering_and_weighting_episodes():
    data = counting(10, 20, 30, rewards=[np.ones(10), np.zeros(20), np.ones(30)])
    assert data.filter("return > 5").episodes["examples"].tolist() == [10, 30]
    assert len(data.filter([False, True, False])) == 20
    assert data.weight({"episode 1": 3}).filter("examples > 10").episodes["weight"].tolist() == [
        3,
        1,
    ]
    with pytest.raises(ValueError, match="3 weights"):
        data.weight([1, 2])
    with pytest.raises(ValueError, match="mirror"):
        data.mirror()


def test_frozen_stretches_are_trimmed():
    states = np.r_[np.arange(20), np.full(50, 99), np.arange(20)]
    assert len(rl.Dataset.from_arrays([states], [np.zeros(90, int)], delay=0).trim_idle()) == 40


def test_a_press_between_two_steps_is_kept(ntt):
    steps = ntt[0].steps[:10].assign(swap=np.arange(10) == 5, fire=np.arange(10) == 5)
    fast = rl.Episode("ntt", "fast", frames=10, fps=60, steps=steps, entities=ntt[0].entities)
    _, actions = rl.featurize(fast, delay=0).arrays()
    assert actions[:, 4].tolist() == actions[:, 2].tolist() == [0, 0, 1, 0, 0]


def test_aim_s_bins_are_centred_on_multiples_of_15(ntt):
    steps = ntt[0].steps[:4].assign(aim=[352.6, 7.4, 7.6, 90])
    episode = rl.Episode("ntt", "aims", frames=4, fps=30, steps=steps, entities=ntt[0].entities)
    assert rl.featurize(episode, delay=0).arrays()[1][:, 1].tolist() == [0, 0, 1, 6]
    assert rl.featurize(episode, continuous=["aim"], delay=0)[3][1][1] == 90


@pytest.mark.parametrize(
    ("options", "message"),
    [({"omit": ["typo"]}, "player, walls"), ({"delay": -1}, "delay"), ({"nick": "a"}, "recorder")],
)
def test_bad_options_are_explained(ntt, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rl.featurize(ntt, **options)


def test_two_games_do_not_mix(ntt, cases):
    with pytest.raises(ValueError, match="one game at a time"):
        rl.featurize(ntt + rl.load(cases / "battle/b-17.json"), delay=0)


def test_a_folder_holds_the_same_dataset_mapped(cases, tmp_path):
    source = cases / "ntt/chunked"
    expected = rl.featurize(rl.load(source), delay=2, history=3)
    written = rl.featurize(rl.scan(source), delay=2, history=3, to=tmp_path / "features")
    assert len(pickle.dumps(written)) < 10_000
    for data in (
        written,
        rl.Dataset.load(tmp_path / "features"),
        pickle.loads(pickle.dumps(written)),
    ):
        assert data.spec == expected.spec
        assert isinstance(data.store.observations.base, np.memmap)
        np.testing.assert_equal(data.arrays(), expected.arrays())
    with pytest.raises(FileExistsError):
        rl.featurize(rl.scan(source), to=tmp_path / "features", delay=0)


@pytest.mark.parametrize("delay", [0, 3, 8])
def test_the_delay_is_found_despite_a_feature_that_echoes_the_last_input(delay):
    observations, actions = compass(delay=delay)
    echoing = [np.c_[o, np.roll(a, 1)] for o, a in zip(observations, actions, strict=True)]
    data = rl.Dataset.from_arrays(echoing, actions)
    assert data.delay == data.delay_curve.idxmax() == delay


def test_the_delay_is_0_without_evidence_and_nothing_warns(cases, tmp_path):
    observations, actions = compass()
    with warnings.catch_warnings(action="error"):
        found = [
            rl.featurize(rl.load(cases / "ntt/chunked"), to=tmp_path / "features"),
            rl.Dataset.from_arrays(observations, actions[::-1]),
            counting(9, delay="auto"),
            counting(300, 300, delay="auto"),  # It has over a thousand classes.
        ]
    assert [(data.delay, data.delay_basis) for data in found] == [(0, "assumed")] * 4
    assert "ms" not in rl.plot.delay(found[0]).get_title("left")


def test_mirror_adds_just_the_images_that_are_lacking(ntt):
    first, second = (rl.featurize(episode, delay=0) for episode in ntt[:2])
    joined = (first.mirror() + second).mirror()
    assert len(joined) == len(joined.mirror()) == 2 * (len(first) + len(second))
    np.testing.assert_equal(joined[-len(second) :], second.mirror()[len(second) :])
