"""`evaluate`'s baselines, style and cautions, and `explain`."""

import warnings

import gymnasium
import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.bc.evaluation.heads import _presses
from tests.bc.toys import compass, keyboard_player, wandering
from tests.places import DATA


def button_player(episodes, seed=0):
    """Holds a button for 4 steps in every 20, and never the second. The state shows nothing."""
    random = np.random.default_rng(seed)
    keys = np.c_[np.arange(400) % 20 >= 16, np.zeros(400)].astype(int)
    return [wandering(random, 400, 3) for _ in range(episodes)], [keys] * episodes


@pytest.fixture(scope="module")
def blind():
    data = rl.Dataset.from_arrays(
        *button_player(10), heads=["jump", "taunt"], sizes=[2, 2], delay=0
    )
    train, val = data.split()
    return rl.clone(train, val, epochs=25, hidden=32).policy, val


def entropy(chance):
    return -chance * np.log(chance) - (1 - chance) * np.log(1 - chance)


def test_a_player_who_ignores_the_state_is_explained_by_habit_alone(blind):
    scores = rl.evaluate(*blind).loc["jump"]
    assert scores["majority_change_accuracy"] == pytest.approx(19 / 39)
    assert scores["majority_nll"] == pytest.approx(entropy(0.2), abs=1e-3)
    table = 0.8 * entropy(1 / 16) + 0.2 * entropy(1 / 4)
    assert scores["repeat_last_nll"] == pytest.approx(table, abs=0.01)
    assert scores["nll"] == pytest.approx(scores["habit_nll"], abs=0.02)
    assert scores["habit_nll"] < table / 2


def test_the_baselines_are_the_training_data_s_and_are_stored(blind, tmp_path):
    blind[0].save(tmp_path)
    states, keys = button_player(2, seed=1)
    inverted = rl.Dataset.from_arrays(states, [each ^ [1, 0] for each in keys], like=blind[0])
    scores = rl.evaluate(rl.load_policy(tmp_path), inverted).loc["jump"]
    assert scores["majority_nll"] == pytest.approx(-0.8 * np.log(0.2) - 0.2 * np.log(0.8), abs=1e-3)


@pytest.mark.parametrize("kind", ["continuous", "angle"])
def test_baselines_of_values_and_angles(kind):
    random = np.random.default_rng(0)
    if kind == "angle":  # Every direction alike, in Cauchy steps of 2 degrees.
        actions = [np.cumsum(2 * random.standard_cauchy(1000)) % 360 for _ in range(20)]
        expected = np.log(2 * np.pi), np.log(4 * np.pi * np.radians(2))
    else:
        actions = [wandering(random, 1000, 1) for _ in range(20)]
        expected = np.log(np.sqrt(2 * np.pi * np.e) * np.array([0.96, 0.304]))
    data = rl.Dataset.from_arrays(list(random.normal(size=(20, 1000, 2))), actions, delay=0)
    like = type("Like", (), {"delay": 0, "history": 1})
    like.spec = rl.Spec("arrays", 1, data.spec.groups, (rl.Head("action", 1, kind),))
    train, val = rl.Dataset.from_arrays(
        list(random.normal(size=(20, 1000, 2))), actions, like=like
    ).split()
    scores = rl.evaluate(rl.clone(train, val, epochs=1, hidden=8).policy, val)
    assert scores.loc["action", ["majority_nll", "repeat_last_nll"]].tolist() == pytest.approx(
        expected, abs=0.08
    )


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("..11......11....", (1, 1)),
        ("....11.......1..", (1, 1)),
        ("......11..1.....", (0.5, 0.5)),
        (".1.1.1....1.1.1.", (1 / 3, 1)),
        ("..22......11....", (0.5, 0.5)),
    ],
    ids=["exact", "late", "too late", "jitter", "another key"],
)
def test_presses_are_matched_one_to_one_within_the_tolerance(chosen, expected):
    given, chosen = (
        np.array([int(c) for c in s.replace(".", "0")]) for s in ("..11......11....", chosen)
    )
    data = rl.Dataset.from_arrays([np.zeros((16, 1))], [given], delay=0)
    assert _presses(data, given, chosen, 0, 3) == pytest.approx(expected)


def test_style_of_a_clone_that_keeps_the_player_s_rhythm(blind):
    style = rl.evaluate(*blind, by="style").loc["jump"]
    player, own = (style.filter(like=side).tolist() for side in ("player", "policy"))
    assert player == pytest.approx([0.1, 4, 0.2, 16], rel=0.05)
    assert own[:3] == pytest.approx(player[:3], rel=0.3)


@pytest.mark.slow
def test_a_clone_that_copies_an_echo_is_seen_to_freeze_in_a_still_state():
    """Along the recordings it follows the echo, and so changes just as often as the player."""
    states, keys = (np.array(each) for each in keyboard_player())
    keys = (keys[..., 0] == 2).astype(int)
    echoing = np.dstack([states, np.roll(keys, 1, axis=1)])
    for features, frozen in (states, False), (echoing, True):
        train, val = rl.Dataset.from_arrays(features, keys, delay=0).split()
        policy = rl.clone(train, val, epochs=10, hidden=32).policy
        style = rl.evaluate(policy, val, by="style", sample=not frozen).iloc[0]
        assert style["policy_changes"] > style["player_changes"] / 2
        assert (style["policy_wait"] > 1.75 * style["player_wait"]) == frozen


def test_explain_names_why_a_clone_waits():
    random = np.random.default_rng(0)
    states, keys = random.normal(size=(10, 300, 2)), (random.random((10, 300)) < 0.3).astype(int)
    train, val = rl.Dataset.from_arrays(states, keys, delay=0).split()
    settings = {"epochs": 10, "hidden": 8, "learning_rate": 0.02}
    assert "no sign of freezing" in rl.explain(rl.clone(train, val, **settings).policy, val)
    idle = rl.clone(train, val, class_weights={"action": [1, 0.01]}, guidance=8, **settings).policy
    text = rl.explain(idle, val)
    assert "likely to freeze in play" in text
    assert "likely cause is its guidance of 8" in text


def test_style_in_rollouts_of_a_plain_environment():
    env = gymnasium.make("CartPole-v1")
    states, labels = compass()
    train, val = rl.Dataset.from_arrays(states, [each % 2 for each in labels], delay=0).split()
    policy = rl.clone(train, val, epochs=1, hidden=8).policy
    played = rl.rollout("random", env, episodes=40)
    style = rl.evaluate(policy, val, by="style", played=played).loc["action"]
    assert style[["policy_changes", "policy_use"]].tolist() == pytest.approx([0.5, 0.5], abs=0.06)
    with pytest.raises(ValueError, match="played and sample are for by='style'"):
        rl.evaluate(policy, val, played=played)
    with pytest.raises(ValueError, match="not a rollout of this policy"):
        rl.evaluate(policy, val, by="style", played=rl.load(DATA / "ntt"))


def test_calibration_tells_a_clone_that_is_too_sure(run, split):
    table = rl.evaluate(run.policy, split[1], by="calibration")
    assert table["count"].sum() == len(split[1])
    assert rl.evaluate(run.policy, split[1])["calibration_error"].item() < 0.07
    states, labels = split[1].arrays()
    labels[::2] = (labels[::2] + 1) % 4
    noisy = rl.Dataset.from_arrays([states], [labels], like=run.policy)
    surest = rl.evaluate(run.policy, noisy, by="calibration").loc["action"].iloc[-1]
    assert surest["confidence"] > 0.9
    assert surest["accuracy"] == pytest.approx(0.5, abs=0.05)


def test_scoring_what_was_trained_on_is_said_and_nothing_else_is(run, split, tmp_path):
    run.policy.save(tmp_path)
    train, val = split
    with warnings.catch_warnings(action="error"):
        rl.evaluate(run.policy, val)
    with pytest.warns(rl.DataWarning, match="trained on 8 episodes of these"):
        rl.evaluate(rl.load_policy(tmp_path), train + val)
    one = train.filter(np.arange(8) == 2).arrays()
    renamed = rl.Dataset.from_arrays([one[0].astype(np.float16)], [one[1]], like=train)
    with pytest.warns(rl.DataWarning, match=r"trained on 1 episode of these \(episode 0\)"):
        rl.evaluate(rl.clone(val, val, init=run.policy, epochs=1).policy, renamed)


def test_the_end_of_a_single_episode_is_not_taken_for_its_start():
    train, val = rl.Dataset.from_arrays(*compass(1, 3000), delay=0).split()
    policy = rl.clone(train, val, epochs=1, hidden=8).policy
    with warnings.catch_warnings(action="error"):
        assert len(rl.evaluate(policy, val)) == 1


def test_later_data_unlike_the_training_data_is_warned_of(run, split):
    states, labels = split[1].arrays()
    moved = rl.Dataset.from_arrays([states + np.array([0, 0, 1000, 0])], [labels], like=run.policy)
    with pytest.warns(rl.DataWarning, match="observation.x2 is about (99|100)"):
        rl.evaluate(run.policy, moved)


def test_explain_says_what_was_learned_and_what_was_not(run, split, blind):
    good = rl.explain(run.policy, split[1], findings=rl.audit(*split))
    assert "predicts action better from the right one than a wrong one" in good
    assert "only 2 episodes" in good
    assert "audit" not in good
    poor = rl.explain(*blind)
    assert "little or nothing about jump" in poor
    assert poor.count("taunt") == 1
    assert "Run audit" in poor
    assert "trained on 8 episodes" in rl.explain(run.policy, split[0])


def test_explain_puts_the_audit_first_and_keeps_names_as_text():
    states, labels = compass()
    states = [np.c_[pair] for pair in zip(states, labels, strict=True)]
    train, val = rl.Dataset.from_arrays(states, labels, heads=["<b>"], delay=0).split()
    policy = rl.clone(train, val, epochs=1, hidden=8).policy
    text = rl.explain(policy, val, findings=rl.audit(train, val))
    assert "The audit flags leak (<b>)" in text
    assert text.endswith("and train again.")
    assert "<b>" not in text._repr_html_()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
@pytest.mark.parametrize("folder", ["v1/policy", "v2/run"])
def test_stored_policies_of_classes_and_angles_get_every_table(cases, folder):
    policy, demos = rl.load_policy(cases.parent / "stored" / folder), rl.load(cases / "ntt/chunked")
    scores = rl.evaluate(policy, demos)
    assert scores[["majority_nll", "repeat_last_nll"]].notna().all(axis=None)
    assert scores["press_recall"].isna().tolist()[:2] == [False, True]
    style = rl.evaluate(policy, demos, by="style")
    assert style.loc["aim", "player_changes"] > 0
    assert style["policy_use"].isna().tolist()[:2] == [False, True]
    assert "only 1 episode" in rl.explain(policy, demos)
