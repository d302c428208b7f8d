"""What a release stored opens in every later one. Nothing under tests/stored is ever rewritten."""

import gzip
import shutil
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import rltoolkit as rl
from rltoolkit.bc.evaluation.breakdowns import players_of
from rltoolkit.bc.policy import fingerprint_of
from rltoolkit.cli import main
from rltoolkit.web.app import create_app
from tests.bc.toys import Script, keyboard_player, play

V1, V2, V3, V4, V5, V6 = (
    Path(__file__).parent / "stored" / f"v{version}" for version in range(1, 7)
)


@pytest.mark.parametrize("folder", ["policy", "run"])
def test_a_policy_gives_the_scores_that_it_gave(cases, folder):
    scores = rl.evaluate(rl.load_policy(V1 / folder), rl.load(cases / "ntt/chunked"))
    expected = [2.2114, 3.1593, 0.5831, 0.2271, 0.4442, 1.1203]
    assert scores["nll"].tolist() == pytest.approx(expected, abs=2e-3)


def test_a_run_keeps_its_history_and_resumes_from_its_policy(cases, tmp_path):
    assert rl.compare([V1 / "run"])["seeds"].item() == 1
    old, folder = rl.Run.load(V1 / "run"), shutil.copytree(V1 / "run", tmp_path / "run")
    parts = rl.featurize(
        rl.load(cases / "ntt/chunked"), delay=4, history=2, feature_version=1
    ).split()
    resume = partial(rl.clone, *parts, hidden=8, batch_size=32, folder=folder, resume=True)
    assert fingerprint_of(resume().policy) == fingerprint_of(old.policy)  # It had finished.
    for epochs in 61, 63:  # The second goes on from what this release wrote.
        resumed = resume(epochs=epochs)
    assert resumed.history.loc[:60, old.history.columns].equals(old.history)
    assert (len(resumed.history), resumed.kept > 60) == (63, True)
    first = resumed.history["val_loss"][61]
    assert first == pytest.approx(old.history["val_loss"][old.kept], rel=0.1)
    assert fingerprint_of(rl.load_policy(folder / f"epoch{old.kept}")) == fingerprint_of(old.policy)


def test_a_policy_acts_as_it_did_even_when_saved_again(cases, tmp_path):
    rl.load_policy(V1 / "policy").save(tmp_path)
    states = rl.featurize(rl.load(cases / "ntt/chunked"), delay=0, feature_version=1).arrays()[0][
        None, ::20
    ]
    for folder in V1 / "policy", tmp_path:
        assert play(rl.load_policy(folder), states)[0, :, 0].tolist() == [5] * 7 + [8] * 3


def test_fine_tuning_begins_where_the_policy_was(cases):
    old = rl.load_policy(V1 / "policy")
    data = rl.featurize(rl.load(cases / "ntt/chunked"), like=old)
    scores = rl.evaluate(rl.clone(data, data, init=old, epochs=1).policy, data)
    assert scores["nll"].tolist() == pytest.approx(rl.evaluate(old, data)["nll"].tolist(), abs=0.05)
    assert scores["habit_nll"].notna().all()


STATES = keyboard_player(1, 60)[0]


def directions(policy):
    return "".join(map(str, play(policy, STATES)[0] @ [3, 1, 0]))


@pytest.mark.filterwarnings("ignore:The policy was trained on")
def test_a_policy_that_samples_keys_plays_and_scores_as_it_did():
    policy = rl.load_policy(V2 / "policy")
    assert directions(policy) == "555541111111111555555515511155557775" + "5" * 24
    scores = rl.evaluate(policy, rl.Dataset.from_arrays(*keyboard_player(6, 300), like=policy))
    assert scores["nll"].tolist() == pytest.approx([0.3115, 0.0905, 0.0861], abs=1e-3)


def test_a_saved_ppo_gives_up_its_policy_unopened(monkeypatch):
    pytest.importorskip("stable_baselines3")
    monkeypatch.setattr("cloudpickle.loads", pytest.fail)
    keys = rl.Policy.from_ppo(V2 / "ppo-keys.zip")
    assert directions(keys) == "333333311111111555555515511155557775" + "5" * 24
    assert play(keys, STATES)[..., 2].sum() == 7
    stick = play(rl.Policy.from_ppo(str(V2 / "ppo-stick")), STATES)[0, :30:6, 0]
    assert stick.tolist() == pytest.approx([5.182, 5.044, 5.053, 5.164, 5.052], abs=1e-3)


def test_an_earlier_policy_goes_on_to_ppo():
    pytest.importorskip("stable_baselines3")
    keys, settings = rl.load_policy(V2 / "policy"), {"n_steps": 32, "n_epochs": 1, "warmup": 0}
    model = keys.to_ppo(Script(STATES[0], spaces.MultiDiscrete([3, 3, 2])), **settings)
    assert directions(rl.Policy.from_ppo(model)) == directions(keys)
    assert fingerprint_of(rl.Policy.from_ppo(model.learn(1))) != fingerprint_of(keys)
    stick = rl.Policy.from_ppo(V2 / "ppo-stick.zip")
    back = rl.Policy.from_ppo(stick.to_ppo(Script(STATES[0], spaces.Box(0, 9, (1,))), **settings))
    back.guidance = 0
    np.testing.assert_allclose(play(back, STATES, sample=False), play(stick, STATES), atol=0.05)


def parts_of_the_second_version(cases):
    return rl.featurize(
        rl.load(cases / "ntt/chunked"), delay=1, continuous=["aim"], feature_version=1
    ).split()


def test_a_policy_with_both_decoders_plays_as_it_did(cases):
    states = parts_of_the_second_version(cases)[0].arrays()[0][None, ::20]
    played = play(rl.load_policy(V2 / "run"), states)[0]
    assert played[:, 0].tolist() == [3, 3, 3, 2, 6, 3, 3, 3]
    assert played[:, 1].tolist() == pytest.approx(
        [225.69, 226.65, 231.1, 236.24, 233.08, 229.77, 231.12, 227.82], abs=0.1
    )


def test_a_run_with_both_decoders_resumes(cases, tmp_path):
    folder = shutil.copytree(V2 / "run", tmp_path / "run")
    parts = parts_of_the_second_version(cases)
    resumed = rl.clone(*parts, epochs=21, hidden=[8], batch_size=32, folder=folder, resume=True)
    old = rl.Run.load(V2 / "run")
    assert resumed.history.loc[:20, old.history.columns].equals(old.history)
    assert rl.Run.load(folder).kept == 21
    with pytest.raises(ValueError, match="data or split was different"):
        rl.clone(*parts[::-1], folder=shutil.copytree(V2 / "run", tmp_path / "other"), resume=True)


@pytest.mark.parametrize("source", ["run", "ppo.zip"])
def test_a_guided_policy_of_keys_and_a_stick_plays_as_it_did(source):
    policy = (rl.load_policy if source == "run" else rl.Policy.from_ppo)(V3 / source)
    across, stick = play(policy, STATES)[0, ::6].T.tolist()
    assert (policy.guidance, across) == (1.5, [2, 0, 0, 2, 2, 1, 2, 2, 1, 2])
    assert stick == pytest.approx([-0.3, -0.4, 0.3, -0.6, 0.2, -1.0, -1.0, -1.0, -1.0, -1.0])
    assert len(rl.Run.load(V3 / "run").history) == 20


def test_a_run_of_version_3_is_bound_to_no_setting_that_has_gone(tmp_path):
    states, keys = keyboard_player(4, 100)
    actions = [np.c_[k[:, 0], s[:, 1]] for s, k in zip(states, keys, strict=True)]
    parts = rl.Dataset.from_arrays(
        states, actions, heads=["across", "stick"], continuous="stick", delay=1
    ).split()
    settings = {"hidden": [8], "batch_size": 32, "guidance": 1.5, "resume": True}
    with pytest.raises(ValueError, match="run: its data or split was different"):
        rl.clone(*parts, folder=shutil.copytree(V3 / "run", tmp_path / "run"), **settings)


def test_a_policy_and_a_dataset_with_spaces_words_and_groups(tmp_path):
    policy, data = rl.load_policy(V4 / "run"), rl.Dataset.load(V4 / "dataset")
    policy.reset(0)
    played = [policy.act({"y": -x, "x": x, "sky": "day"}) for x in (1, 1, -1, -1, -1)]
    assert [each["say"] for each in played] == ["yes"] * 4 + ["no"]
    assert [each["push"] for each in played] == pytest.approx([-0.6, -0.5, -0.4, -0.7, 0.2])
    assert data.episodes["group"].tolist() == ["1", "1", "2", "2"]
    assert data.episode("episode 2").meta["terminated"]
    settings = {"epochs": 41, "hidden": [8], "batch_size": 32, "resume": True}
    folder = shutil.copytree(V4 / "run", tmp_path / "run")
    assert rl.clone(*data.split(), folder=folder, **settings).kept == 41


def test_datasets():
    assert rl.Dataset.load(V1 / "dataset").arrays()[1][:, 0].tolist() == [8, 8, 8, 3, 3, 3]
    assert rl.Dataset.load(V1 / "npz").arrays()[1][:, 0].tolist() == [8, 8, 8, 8, 3, 3, 3]


def test_a_dataset_of_version_1_joins_a_new_one_and_mirrors_as_it_did(cases):
    old = rl.Dataset.load(V1 / "dataset")
    joined = old + rl.featurize(rl.load(cases / "ntt/chunked"), like=old)
    with warnings.catch_warnings(action="error"):
        assert len(joined.mirror()) == 2 * len(joined) > 2 * len(old)


def test_a_dataset_with_its_choice_of_pilot():
    data = rl.Dataset.load(V2 / "dataset")
    assert data.arrays()[1][:10, 0].tolist() == [1, 0, 0, 0, 0, 2, 0, 0, 0, 1]
    assert data.spec.options == {"nick": "[NJ] Nightjar"}
    assert set(players_of(data)) == {"[NJ] Nightjar"}


def test_an_npz_keeps_its_delay():
    data = rl.Dataset.load(V2 / "npz")
    assert (data.delay, data.arrays()[1][:, 0].tolist()) == (2, [8, 8, 3, 3, 3])


def test_converting_again_replaces_an_npz_of_the_first_version(cases, tmp_path):
    (old,) = shutil.copytree(V1 / "npz", tmp_path / "npz").iterdir()
    assert rl.convert(rl.load(cases / "ntt/modded"), old.parent, delay=2) == [old]


def test_an_episode_as_parquet():
    (episode,) = rl.load(V1 / "parquet", strict=True)
    assert (episode.steps.loc[0, "weapon"], len(episode.entities)) == ("laser-gun", 64)
    assert len(rl.featurize(episode, delay=0)) == 7


def test_a_recording_of_our_mod_s():
    (episode,) = rl.load(V1 / "recording", strict=True)
    assert (len(episode.entities), len(episode.table("floor"))) == (307, 326)
    assert (episode.steps["move"].sum(), episode.meta["ending"]) == (298, "quit")


def test_an_index_opens_and_grows(cases, tmp_path):
    index = rl.Index(tmp_path / "index.duckdb")
    index.path.write_bytes(gzip.decompress((V1 / "index.duckdb.gz").read_bytes()))
    assert (len(index.sql("FROM kills")), len(index.sql("FROM player_stats"))) == (3, 8)
    index.add(cases / "battle")
    assert len(index.sql("FROM replays")) == 3
    assert len(index.sql("FROM kills WHERE replay = 'd29111e833ed49b1'")) == 3
    assert create_app(index).test_client().get("/replays/d29111e833ed49b1").status_code == 200


def test_an_index_with_a_games_own_table_and_a_moved_replay(cases, tmp_path):
    index = rl.Index(tmp_path / "index.duckdb")
    index.path.write_bytes(gzip.decompress((V2 / "index.duckdb.gz").read_bytes()))
    assert index.sql("SELECT hits FROM combos").hits.tolist() == [3, 4]
    assert index.sql("SELECT sum(port) FROM appearances").squeeze() == 2
    index.add(cases / "altitude" / "game.pb")
    assert index.load("e0c7467cbf241539").files == (str(cases / "altitude" / "game.pb"),)
    assert (index.prune(), len(index.sql("FROM combos")), len(index.sql("FROM kills"))) == (1, 0, 3)


def test_the_ids_of_the_first_version_outlast_a_move_that_came_before_the_upgrade(cases, tmp_path):
    index = rl.Index(tmp_path / "index.duckdb")
    index.path.write_bytes(stored := gzip.decompress((V1 / "index.duckdb.gz").read_bytes()))
    assert create_app(index).test_client().get("/replays/d29111e833ed49b1").status_code == 200
    assert index.path.read_bytes() == stored
    index.add(cases / "altitude" / "game.pb")
    assert (index.load("d29111e833ed49b1").frames, len(index.sql("FROM kills"))) == (300, 3)


def test_an_index_and_a_dataset_that_know_their_recording_by_its_content(tmp_path):
    index = rl.Index(tmp_path / "index.duckdb")
    index.path.write_bytes(gzip.decompress((V6 / "index.duckdb.gz").read_bytes()))
    index.add(V6 / "match.pb")
    assert index.sql("FROM replays").replay.tolist() == ["fbc9c366d8d03aac"]
    assert index.load("92cb90adbbf25db4").frames == 150  # Its id while it was unfinished.
    data = rl.Dataset.load(V6 / "dataset")
    assert (len(data), (data.arrays()[1] == -100).sum()) == (298, 33)
    assert data.store.notes[0].identity["id"] == "fbc9c366d8d03aac"


def test_a_campaign_opens_and_resumes(tmp_path):
    assert [len(episode.steps) for episode in rl.load(V1 / "old.validation")] == [12, 12]
    flags = ["--runs", tmp_path, "--resume", V1 / "old.validation", "--minimum-free-gb", 0]
    assert main(["campaign", "run", "new", "--frames", "3", *map(str, flags)]) == 0
    assert rl.load(tmp_path, game="xenon")[0].first_frame == 11
    assert not rl.load(tmp_path, game="ntt")[0].steps["menu"].any()  # It is not inside a portal.


def test_a_recording_that_says_who_played():
    (episode,) = rl.load(V2 / "recording", strict=True)
    steps = episode.steps
    assert steps["played_by"].value_counts().to_dict() == {"person": 30, "policy": 25}
    assert steps.loc[0, ["mutations", "weapon_in_reach"]].tolist() == ["throne butt", "4"]
    data = rl.featurize(episode, delay=0, feature_version=2)
    assert list(data.steps["frame"]) == list(range(20, 32))
    # Version 2 of the features, which stored policies have learned.
    way = data[0][0][[data.spec.names.index(f"way.{name}") for name in ("toward_x", "length")]]
    assert (data.spec.width, way.tolist()) == (253, pytest.approx([0.627, 2.274], abs=1e-3))


def test_a_recording_with_choices_and_dug_ground_and_its_policy():
    (episode,), policy = rl.load(V5 / "recording", strict=True), rl.load_policy(V5 / "policy")
    assert episode.table("choices").query("taken")["option"].item() == policy.preferences.idxmax()
    data = rl.featurize(episode, like=policy)
    ways = [data.spec.names.index(f"{way}.length") for way in ("way", "chest_way", "weapon_way")]
    expected = [[1.723, 2.642, 0.753], [1.733, 2.641, 0.475]]
    np.testing.assert_allclose(data.arrays()[0][:2, ways], expected, atol=1e-3)
