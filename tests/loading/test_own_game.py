"""A user's game is as good as ours."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from rltoolkit.games.ntt import NTT
from tests.paddle import GROUPS, HEADS, PADDLE, Rally, tracks
from tests.places import DATA, ROOT

pytestmark = pytest.mark.usefixtures("clean_registry")


def test_a_registered_game_is_detected_beside_ours_and_the_commands_know_it(capsys):
    with pytest.raises(ValueError, match="Unknown game 'paddle'"):
        rl.sample("paddle")
    rl.register(PADDLE)
    demos = rl.load([rl.sample("Paddle"), DATA / "battle"])
    assert demos.summary()["game"].value_counts().to_dict() == {"paddle": 4, "battle": 1}
    assert main(["info", "--game", "paddle"]) == 0
    assert "synthetic_3" in capsys.readouterr().out


def test_an_installed_game_is_found_and_a_broken_one_is_only_a_warning(tmp_path):
    (package := tmp_path / "paddle-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: paddle\nVersion: 1\n", "utf-8")
    entries = "[rltoolkit.games]\npaddle = tests.paddle:PADDLE\nbroken = tests.paddle:FPS\n"
    (package / "entry_points.txt").write_text(entries, "utf-8")
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
    command = [sys.executable, "-m", "rltoolkit", "info", rl.sample(PADDLE)]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    assert "synthetic_3" in result.stdout
    assert "broken (tests.paddle:FPS) was left out" in result.stderr


@pytest.mark.slow
def test_workers_featurize_a_game_that_only_this_process_registered():
    folder = rl.sample(rl.register(PADDLE))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for demos in rl.scan(folder), rl.load(folder):
            assert len(rl.featurize(demos, executor=pool, delay=0)) == 480


def test_parquet_is_a_container_of_any_game(tmp_path):
    rl.convert(
        rl.load(rl.sample(PADDLE), game=PADDLE) + rl.load(DATA / "ntt"), tmp_path, to="parquet"
    )
    assert len(rl.load(tmp_path, strict=True)) == 6
    assert len(rl.featurize(rl.load(tmp_path, game=PADDLE, strict=True), delay=0)) == 480
    for game in "ntt", NTT(rewards={"kill": 1}):
        assert [episode.game for episode in rl.load(tmp_path, game=game, strict=True)] == [
            "ntt"
        ] * 2


def test_a_sample_is_kept_for_as_long_as_the_game_s_version(tmp_path, monkeypatch):
    monkeypatch.setenv("RLTOOLKIT_CACHE", str(tmp_path))

    def sampled(word, **version):
        def write(folder):
            (folder / "a.txt").write_text(word, "utf-8")

        game = rl.Game("mine", list, list, sample=write, **version)
        assert rl.sample(game) == rl.sample(game)
        return (rl.sample(game) / "a.txt").read_text("utf-8")

    assert [sampled("a", version=1), sampled("b", version=1), sampled("c", version=2)] == [*"aac"]
    assert [sampled("d"), sampled("e")] == [*"de"]


def test_a_category_is_mirrored_also_after_being_stored(tmp_path):
    demos = rl.load(rl.sample(PADDLE), game=PADDLE)
    left, right = map(rl.category_code, ("left", "right"))
    for data in rl.featurize(demos, delay=0), rl.featurize(demos, to=tmp_path / "stored", delay=0):
        assert data.spec.groups == GROUPS
        plain, mirrored = np.split(data.mirror().arrays()[0], 2)
        np.testing.assert_array_equal(mirrored[:, 0], -plain[:, 0])
        np.testing.assert_array_equal(mirrored[:, 1], np.where(plain[:, 1] == left, right, left))


def test_empty_slots_and_other_codes_are_not_remapped():
    group = rl.Group("things", ("present", "side"), 3, ("side",), {"side": {0: 1}})
    like = rl.Dataset.from_arrays([np.ones((1, 6))], [[0]], delay=0)
    like = replace(like, spec=replace(like.spec, groups=(group,)))
    data = rl.Dataset.from_arrays([[[1, 0, 1, 7, 0, 0]]], [[0]], like=like)
    assert data.mirror()[1][0].tolist() == [1, 1, 1, 7, 0, 0]


def test_a_category_that_the_mirror_does_not_mention_is_named():
    features = rl.Features((GROUPS[0], replace(GROUPS[1], mirror={})), HEADS, tracks)
    data = rl.featurize(
        rl.load(rl.sample(PADDLE), game=replace(PADDLE, features=features)), delay=0
    )
    with pytest.warns(rl.DataWarning, match="paddle.facing are left as they are"):
        data.mirror()
    with pytest.raises(ValueError, match="two mirror images"):
        replace(GROUPS[1], mirror={"facing": {"left": "right", "up": "left"}})
    with pytest.raises(ValueError, match="list it in the group's categories"):
        replace(GROUPS[0], mirror={"gap": {0: 1}})


def test_its_clone_plays_its_environment_and_gives_its_tables():
    data = rl.featurize(rl.load(rl.sample(PADDLE), game=PADDLE), delay=0)
    policy = rl.clone(*data.split(), epochs=30, hidden=16, batch_size=32).policy
    played, scripted, random = (
        rl.rollout(who, Rally(), episodes=2) for who in (policy, "scripted", "random")
    )
    assert isinstance(Rally(), rl.GameEnv)
    assert (played[0].game, len(played[0].entities)) == ("paddle", 120)
    own, best, worst = (demos.summary()["return"].mean() for demos in (played, scripted, random))
    assert own > worst + 0.9 * (best - worst)


def test_half_of_the_environment_s_contract_is_refused():
    class Half(Rally):
        episode = None

    with pytest.raises(TypeError, match=r"needs adapt\(spec\) and episode\(\)"):
        rl.rollout("random", Half())
