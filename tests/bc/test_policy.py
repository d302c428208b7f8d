import dataclasses
import json

import gymnasium
import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.viz.manifest import manifest_of
from tests.bc.toys import Script, compass

ARENA = "rltoolkit/Arena-v1"


def test_a_saved_policy_is_the_same_policy(ntt_policy, ntt_split, run, tmp_path):
    run.policy.save(tmp_path)
    ntt_policy.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]
    loaded = rl.load_policy(tmp_path)
    assert (loaded.spec, loaded.delay, loaded.history) == (ntt_policy.spec, 6, 2)
    assert rl.evaluate(loaded, ntt_split[1]).equals(rl.evaluate(ntt_policy, ntt_split[1]))


def test_damaged_and_newer_policies_are_explained(run, tmp_path):
    with pytest.raises(rl.FormatError, match=r"no policy\.json"):
        rl.load_policy(tmp_path)
    run.policy.save(tmp_path)
    path = tmp_path / "policy.json"
    document = json.loads(path.read_bytes())
    path.write_text(json.dumps(document), encoding="utf-16")
    assert rl.load_policy(path).spec == run.policy.spec
    (tmp_path / document["weights"]).write_bytes(b"cut")
    with pytest.raises(rl.FormatError, match="Copy the whole folder"):
        rl.load_policy(tmp_path)
    path.write_text(json.dumps({**document, "version": 99}), encoding="utf-8")
    with pytest.raises(rl.FormatError, match="Upgrade"):
        rl.load_policy(tmp_path)


def test_other_features_are_refused(ntt_policy, ntt, ntt_split, split):
    val = ntt_split[1]
    for data, message in (
        (split[1], "its game is 'ntt'"),
        (rl.featurize(ntt, delay=6, history=2, omit=()), "omitted groups"),
        (rl.featurize(ntt, delay=0), "like=policy"),
        (
            dataclasses.replace(val, spec=dataclasses.replace(val.spec, version=1)),
            "feature version",
        ),
    ):
        with pytest.raises(ValueError, match=message):
            rl.evaluate(ntt_policy, data)
    with pytest.raises(ValueError, match="takes 284 features, not 3"):
        ntt_policy.act([1, 2, 3])
    with pytest.raises(ValueError, match="do not fit"):
        rl.rollout(ntt_policy, "CartPole-v1")
    with pytest.raises(ValueError, match="its game is 'ntt'"):
        rl.rollout(ntt_policy, "rltoolkit/Flight-v0")


def test_rollout_honours_delay_and_history():
    observations, actions = compass(delay=3)
    data = rl.Dataset.from_arrays(observations, actions, delay=3, history=4)
    policy = rl.clone(*data.split(), epochs=3, hidden=16).policy
    env = Script(observations[0], gymnasium.spaces.Discrete(4))
    played = rl.rollout(policy, env, episodes=2, sample=False)
    for episode in played:
        own = rl.Dataset.from_arrays(observations[0], episode.steps["action"], like=policy)
        assert policy.predict(own)["policy"].tolist() == episode.steps["action"][3:].tolist()
    assert played.summary()["return"].tolist() == [299, 299]


def test_sampled_rollouts_repeat_from_their_seed(run):
    env = Script(compass()[0][0], gymnasium.spaces.Discrete(4))
    first, again, other = (
        rl.rollout(run.policy, env, episodes=1, seed=seed)[0].steps for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_the_arena_shows_a_policy_the_view_it_learned_at_its_own_rate(coarse_policy):
    env = gymnasium.make(ARENA, recorder="rltoolkit", fps=60, seconds=2)
    (played,) = rl.rollout(coarse_policy, env, episodes=1)
    assert env.unwrapped.feature_spec.view["recorder"] == "original"
    moves = played.steps["move"][:120].to_numpy(int)
    assert (moves[::2] == moves[1::2]).all()
    assert len(coarse_policy.predict(played)) == 6 * (61 - 6)
    assert len(rl.featurize(played, like=coarse_policy)) == 61 - 6


def test_the_baselines_by_hand():
    train = rl.Dataset.from_arrays(
        [np.tile([[0.0], [1], [1]], (300, 1))], [np.tile([0, 1, 1], 300)], delay=0
    )
    policy = rl.clone(train, train, epochs=30, hidden=8).policy
    states = [np.array([[0.0], [0], [1], [0]]), np.array([[1.0], [1]])]
    held_out = rl.Dataset.from_arrays(states, [[0, 0, 1, 1], [0, 0]], delay=0)
    scores = rl.evaluate(policy, held_out).loc["action"]
    assert scores[["accuracy", "majority", "repeat_last"]].tolist() == pytest.approx(
        [3 / 6, 2 / 6, 3 / 4]
    )
    assert scores[["change_accuracy", "changes", "accuracy_low", "accuracy_high"]].tolist() == [
        1,
        1,
        0,
        0.75,
    ]
    assert rl.evaluate(policy, held_out, by="episode")["action"].tolist() == [0.75, 0]
    classes = rl.evaluate(policy, held_out, by="class")
    np.testing.assert_allclose(classes, [[4, 1 / 2, 2 / 3], [2, 1 / 2, 1 / 3]])


def test_importance_finds_the_features_that_matter(run, split):
    rises = rl.evaluate(run.policy, split[1], by="group")["action"]
    assert rises[["x0", "x1"]].min() > 0.5 > 0.1 > rises[["x2", "x3"]].max()


@pytest.mark.slow
def test_the_worst_moments_open_in_replay(ntt_policy, ntt):
    moments = rl.evaluate(ntt_policy, ntt, by="moment")
    assert moments["nll"].is_monotonic_decreasing
    for name, own in moments.groupby("episode"):
        lane = manifest_of(ntt[name], ntt_policy).contents["policy"]["moments"][0][0]
        assert all(lane.rows_at(frame) for frame in own["frame"])
    worst = moments.iloc[0]
    widget = rl.replay(ntt[worst.episode], frame=worst.frame, actor=worst.actor, policy=ntt_policy)
    assert widget.frame == worst.frame
