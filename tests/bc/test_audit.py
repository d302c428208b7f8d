import gymnasium
import numpy as np
import pytest

import rltoolkit as rl
from tests.bc import faults
from tests.bc.toys import compass, wandering


def flagged(observations, actions):
    table = rl.audit(*rl.Dataset.from_arrays(observations, actions, delay=0).split())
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


@pytest.mark.slow
def test_ntt_s_echo_is_flagged_and_its_default_features_are_not(ntt):
    def flags(demos, **options):
        return rl.audit(*rl.featurize(demos, **options).split()).query("flagged")

    echoes = flags(ntt, omit=(), delay=0).query("check in ('leak', 'copycat')")
    assert "aim" in set(echoes["head"])
    # All of it, since a few runs have so few picks that the script's rule looks like a leak.
    assert set(flags(rl.load(rl.sample("ntt")), delay=6)["check"]) <= {"rare_class", "dead_feature"}


def test_duplicates_within_and_across_the_split():
    observations, actions = compass()
    train = rl.Dataset.from_arrays(
        [*observations[:5], observations[0][50:]], [*actions[:5], actions[0][50:]], delay=0
    )
    table = rl.audit(
        train, rl.Dataset.from_arrays(observations[4:], actions[4:], delay=0)
    ).set_index("check")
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


def noisy_balancing():
    """CartPole's observations, each before its action, under a rule that slips now and then."""
    env, random = gymnasium.make("CartPole-v1", max_episode_steps=200), np.random.default_rng(0)
    observations, actions = [], []
    for seed in range(20):
        (state, _), over, steps = env.reset(seed=seed), False, []
        while not over:
            action = int(state @ [0.02, 0.1, 1, 0.5] > 0) ^ (random.random() < 0.08)
            steps.append((state, action))
            state, _, *ends, _ = env.step(action)
            over = any(ends)
        for found, values in zip((observations, actions), zip(*steps, strict=True), strict=True):
            found.append(np.array(values))
    return observations, actions


@pytest.mark.parametrize("steps", [1, 2])
def test_a_late_state_is_found_with_the_shift_that_mends_it(steps):
    demos = faults.late(*noisy_balancing(), steps)
    assert f"delay={steps}" in flagged(*demos)["late_state"]
    assert not rl.audit(*rl.Dataset.from_arrays(*demos, delay=steps).split())["flagged"].any()


def test_a_player_who_reacts_at_once_or_late_is_no_late_state():
    assert flagged(*noisy_balancing()) == {}
    assert flagged(*compass(delay=2)) == {}


def controller_game():
    """A 60 Hz game of seven buttons, each held for a while, whose state has the last input."""
    buttons = [f"button{number}" for number in range(7)]

    def tracks(episode):
        random = np.random.default_rng(int(episode.name))
        keys = np.cumsum(random.random((3001, 7)) < 0.1, axis=0) % 2
        states = np.c_[wandering(random, 3000, 2), keys[:-1]].astype(np.float32)
        yield rl.Track(
            np.arange(3000), states, dict(zip(buttons, keys[1:].T, strict=True)), np.zeros(3000)
        )

    groups = rl.Group("world", ("x", "y")), rl.Group("last", tuple(buttons))
    return rl.Game(
        "pad", list, list, rl.Features(groups, tuple(rl.Head(b, 2) for b in buttons), tracks)
    )


@pytest.mark.slow
@pytest.mark.usefixtures("clean_registry")
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"fps": 60}, {"copycat": 7}),
        ({"fps": 30}, {"leak": 7, "copycat": 7}),
        ({"fps": 20}, {"leak": 7, "copycat": 7}),
        ({"fps": 30, "omit": ["last"]}, {}),
    ],
)
def test_the_last_input_is_flagged_on_every_head_at_any_rate(settings, expected):
    rl.register(controller_game())
    demos = [rl.Episode("pad", str(number), frames=3000, fps=60) for number in range(5)]
    table = rl.audit(*rl.featurize(demos, **{"delay": 0, **settings}).split())
    assert table.query("flagged")["check"].value_counts().to_dict() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [name for name in faults.FAULTS if "held-out" in name or "cell" in name]
)
def test_copies_shifts_and_glitches(fault):
    _, expected, excused = faults.FAULTS[fault]
    assert faults.flagged(fault, compass()) - set(excused) == {expected}


def test_an_outlier_is_named_with_its_place_and_a_long_tail_is_not():
    observations, actions = compass()
    for states in observations:
        states[:, 3] = np.exp(3 * states[:, 3])
    assert flagged(observations, actions) == {}
    observations[4][[17, 90], 2] = 1e9, 5e8
    detail = flagged(observations, actions)["outlier"]
    assert "observation.x2 has 2 wild values, such as 1e+09 in episode 4 at frame 17" in detail


def edited(episode, **tables):
    own = {"steps": episode.steps, "entities": episode.entities, **tables}
    return rl.Episode("ntt", episode.name, frames=episode.frames, fps=30, meta=episode.meta, **own)


@pytest.mark.slow
def test_enemies_renumbered_by_a_new_build(ntt, ntt_policy):
    def renumbered(episode):
        types = episode.entities["type"].cat.rename_categories(lambda name: f"New{name}")
        return edited(episode, entities=episode.entities.assign(type=types))

    later = rl.load(rl.sample("ntt"))[4:6]
    train = rl.featurize(ntt, like=ntt_policy)
    for demos, shifted in (later, False), (list(map(renumbered, later)), True):
        shift = rl.audit(train, rl.featurize(demos, like=train)).set_index("check").loc["shift"]
        assert shift["flagged"] == ("enemies.type has categories" in shift["detail"]) == shifted
    with pytest.warns(rl.DataWarning, match="enemies.type has categories"):
        rl.evaluate(ntt_policy, demos)


@pytest.mark.slow
@pytest.mark.parametrize("game", ["altitude", "battle"])
def test_no_sample_is_late_shifted_or_wild(game):
    data = rl.featurize(rl.scan(rl.sample(game)), delay=0)
    checks = rl.audit(*data.split()).query("flagged")["check"]
    assert set(checks) <= {"rare_class", "dead_feature"}


@pytest.mark.slow
def test_a_feature_that_is_null_in_a_recording_is_named(ntt, tmp_path):
    demos = [*ntt[:3], edited(ntt[3], steps=ntt[3].steps.assign(health=np.nan))]
    table = rl.audit(*rl.featurize(demos, to=tmp_path / "stored", delay=0).split()).set_index(
        "check"
    )
    assert table.loc["null_feature", "flagged"]
    assert (
        f"player.health in 100% of the steps of {ntt[3].name}"
        in table.loc["null_feature", "detail"]
    )
