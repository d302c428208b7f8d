"""A recording counts once, from its fullest copy. Runs that only begin alike stay two."""

import gzip
import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.identity import identity_of
from rltoolkit.loading.registry import game_of
from tests.places import DATA

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


def id_of(episode):
    return identity_of(episode, game_of(episode)).id


def listed(folder, tmp_path):
    """Each episode's name and frames, which `load`, `scan` and an index must agree on."""
    index = rl.Index(tmp_path / "index.duckdb")
    index.add(folder)
    loaded = [(each.name, each.frames) for each in rl.load(folder)]
    assert [(each.name, each.frames) for each in rl.scan(folder)] == loaded
    assert sorted(index.sql("SELECT name, frames FROM replays").itertuples(False)) == sorted(loaded)
    return loaded


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "archive").mkdir()
    return tmp_path / "archive"


@pytest.mark.parametrize("game", ["ntt", "altitude", "battle", "xenon"])
def test_an_export_is_its_source(game, tmp_path):
    first = next(rl.scan(DATA / game))
    rl.convert(rl.load(first.files)[:1], tmp_path / "tables", to="parquet")
    assert id_of(rl.load(tmp_path)[0]) == id_of(first)
    (kept,) = rl.load([tmp_path, *first.files]).filter(lambda each: each.name == first.name)
    assert kept.files == first.files


def test_ids_never_change(cases):
    paths = "ntt/chunked", "altitude/game.pb", "battle/b-17.json"
    assert [id_of(rl.load(cases / path)[0]) for path in paths] == [
        "82b674b8856c2366",
        "19ef9162b448d766",
        "afd0cb502b415890",
    ]


@pytest.mark.parametrize("lost", [slice(-1, None), slice(1), slice(1, 2), slice(1, None)])
@pytest.mark.parametrize("to", [None, "stored"])
def test_a_backup_that_lacks_parts_is_not_learned_twice(cases, folder, tmp_path, lost, to):
    for name in "backup", "run":
        shutil.copytree(cases / "ntt/chunked", folder / name)
    for part in sorted((folder / "backup").iterdir())[lost]:
        part.unlink()
    assert [frames for _, frames in listed(folder, tmp_path)] == [200]
    (problem,) = rl.load(folder).problems
    assert "part of the recording" in problem.what and problem.lost == "nothing"
    alone = rl.featurize(rl.load(folder / "run"), delay=0, history=2)
    sources = rl.scan(folder), rl.load(folder / "backup") + rl.load(folder / "run")
    for number, demos in enumerate(sources):
        data = rl.featurize(demos, delay=0, history=2, to=to and tmp_path / f"{to}{number}")
        np.testing.assert_array_equal(data.arrays()[0], alone.arrays()[0])
        pd.testing.assert_frame_equal(data.steps, alone.steps)


def test_runs_that_overlap_stay_on_one_side_of_a_split(tmp_path):
    demos = rl.load(rl.sample("ntt"))[:4]
    parts = demos[0].files
    halves = [rl.featurize(rl.load(each), delay=0) for each in (parts[:-2], parts[2:])]
    data = rl.featurize(demos[1:], delay=0) + halves[0] + halves[1]
    assert len(data.episodes) == 5
    for seed in range(8):
        assert len({3, 4} & set(data.split(0.4, seed=seed)[1].episodes.index)) != 1


def test_cut_rewritten_and_joined_copies(cases, folder, tmp_path):
    game, quirks = ((cases / f"altitude/{name}.pb").read_bytes() for name in ("game", "quirks"))
    (folder / "all.pb").write_bytes(game + quirks)
    (folder / "cut.pb").write_bytes(game[: len(game) * 9 // 10])
    (folder / "even.pb").write_bytes(gzip.decompress(game)[:-1000])
    (folder / "game.pb").write_bytes(game)
    (folder / "quirks.pb").write_bytes(quirks)
    battle = json.loads(Path(shutil.copy(cases / "battle/b-17.json", folder)).read_bytes())
    (folder / "pretty.json").write_text(json.dumps(battle, indent=7, sort_keys=True), "utf-8")
    assert [name for name, _ in listed(folder, tmp_path)] == ["b-17", "game", "quirks"]


def test_campaigns_that_begin_alike_stay_two(folder, tmp_path):
    for name in "a", "b", "c":
        shutil.copytree(rl.sample("xenon") / "baseline.validation", folder / f"{name}.validation")
    trace = folder / "b.validation/baseline.jsonl"
    rows = trace.read_text("utf-8").splitlines()[:2000]
    trace.write_text("\n".join([*rows[:-1], json.dumps(json.loads(rows[-1]) | {"x": 1})]), "utf-8")
    (folder / "c.validation/manifest.json").unlink()
    assert [name for name, _ in listed(folder, tmp_path)] == ["a", "b"]


def test_rollouts_of_one_name_and_seed_stay_apart(tmp_path):
    first, second = (
        rl.rollout(lambda _, key=key: key, "CartPole-v1", episodes=2, seed=0) for key in (0, 1)
    )
    returns = (first + second).summary()["return"].tolist()
    joined = rl.featurize(first, delay=0) + rl.featurize(second, delay=0)
    rl.convert(first + second + first, tmp_path, to="parquet")
    for data in joined, rl.featurize(first + second, delay=0), rl.featurize(rl.load(tmp_path)):
        assert data.episodes["return"].tolist() == returns and data.episodes["name"].is_unique


def test_rollouts_of_a_fixed_game_are_all_kept(tmp_path):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    rl.convert(rl.rollout(lambda _: 1, env, episodes=5), tmp_path, to="parquet")
    assert len(rl.load(tmp_path, strict=True)) == 5


@pytest.mark.parametrize(("length", "kept"), [(9, ["1a", "1b", "2a"]), (90, ["1a", "2a"])])
def test_a_users_game_is_known_by_its_rows_unless_they_could_recur(tmp_path, length, kept):
    def read(recording):
        x = np.arange(length) * float(recording.name[0])
        steps = pd.DataFrame({"frame": range(length), "actor": 0, "duration": 1, "reward": x})
        yield rl.Episode("mine", recording.name, frames=length, fps=None, steps=steps)

    for name in "1a", "1b", "2a":
        (tmp_path / name).write_bytes(b"marker")
    game = rl.Game("mine", lambda files: [rl.Recording(f.name, (f,)) for f in files], read)
    assert [episode.name for episode in rl.load(tmp_path, game=game)] == kept


def test_converting_writes_a_run_once_whatever_its_copies_are_called(cases, folder, tmp_path):
    parts = sorted((cases / "ntt/chunked").iterdir())
    for name, own in ("a", parts[1:]), ("b", parts):
        (folder / f"{name}.jsonl").write_bytes(b"".join(map(Path.read_bytes, own)))
    (written,) = rl.convert(rl.scan(folder), tmp_path / "npz")
    assert list((tmp_path / "npz").iterdir()) == [written] and written.name.startswith("b")
