import numpy as np
import pytest

import rltoolkit as rl
from tests.bc.toys import compass


def flagged(observations, actions):
    table = rl.audit(*rl.Dataset.from_arrays(observations, actions).split())
    return dict(table[table["flagged"]][["check", "detail"]].to_numpy())


def with_columns(make):
    """The compass player with further columns, all in a shuffled order."""
    observations, actions = compass()
    joined = [np.c_[o, make(a)] for o, a in zip(observations, actions, strict=True)]
    order = np.random.default_rng(0).permutation(joined[0].shape[1])
    return [each[:, order] for each in joined], actions


def test_good_features_are_no_fault():
    assert flagged(*compass()) == {}


@pytest.mark.parametrize(
    "leak",
    [
        lambda a: 3 - 7 * a + np.random.default_rng(0).normal(0, 0.5, len(a)),
        lambda a: np.eye(4)[a],
        lambda a: np.c_[np.cos(a * np.pi / 2), np.sin(a * np.pi / 2)],
        lambda a: np.c_[a + (noise := np.random.default_rng(0).normal(0, 2, len(a))), noise],
    ],
    ids=["noisy copy", "one-hot", "direction", "difference of two"],
)
def test_a_planted_leak_is_found(leak):
    assert set(flagged(*with_columns(leak))) == {"leak"}


def test_the_previous_input_is_a_copycat_risk():
    findings = flagged(*with_columns(lambda a: np.roll(a, 1)))
    assert set(findings) == {"copycat"}
    assert "drop it" in findings["copycat"]


def test_a_leak_of_a_continuous_action():
    observations, _ = compass()
    actions = [np.random.default_rng(n).normal(size=300) for n in range(10)]
    assert flagged(observations, actions) == {}
    assert "leak" in flagged(
        [np.c_[pair] for pair in zip(observations, actions, strict=True)], actions
    )


def test_ntt_s_echo_is_flagged_and_its_default_features_are_not(ntt):
    def suspects(**options):
        table = rl.audit(*rl.featurize(ntt, **options).split())
        return set(table.query("flagged and check in ('leak', 'copycat')")["head"])

    assert "aim" in suspects(omit=())
    assert suspects(delay=6) == set()


def test_duplicates_within_and_across_the_split():
    observations, actions = compass()
    train = rl.Dataset.from_arrays(
        [*observations[:5], observations[0][50:]], [*actions[:5], actions[0][50:]]
    )
    table = rl.audit(train, rl.Dataset.from_arrays(observations[4:], actions[4:])).set_index(
        "check"
    )
    assert table.loc[["duplicate", "shared"], "flagged"].all()
    assert table.loc["duplicate", "detail"].startswith("episode 5:")
    assert table.loc["shared", "detail"].startswith("episode 0:")


def test_idle_stretches_rare_classes_and_dead_features():
    observations, actions = compass()
    for states, labels in zip(observations, actions, strict=True):
        states[:, 3], states[200:], labels[200:], labels[7] = 0, states[200], 0, 4
    findings = flagged(observations, actions)
    assert "33.3%" in findings["idle"]
    assert "4 (8)" in findings["rare_class"]
    assert "observation.x3" in findings["dead_feature"]
