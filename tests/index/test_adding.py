import os
import shutil
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from rltoolkit.games.altitude import Altitude
from rltoolkit.index import rows
from rltoolkit.index.updating import Added
from tests.index.contents import assert_same_contents, copies

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture
def index(tmp_path):
    return rl.Index(tmp_path / "it's new" / "replays.duckdb")


def values(index, query):
    return index.sql(query).values.tolist()


def test_unchanged_is_skipped_grown_is_replaced_and_broken_is_listed(cases, index, tmp_path):
    folder = copies(cases, tmp_path / "archive", 1)
    shutil.copy(cases / "altitude" / "quirks.pb", folder / "game-0.pb")
    shutil.copy(cases / "altitude" / "unfinished.pb", folder / "live.pb")
    (folder / "broken.pb").write_bytes(b"")
    with pytest.warns(rl.DataWarning, match="2 problems") as caught:
        assert index.add(folder) == Added(replays=2, failed=1, problems=2)
    assert len(caught) == 1
    broken, live = values(index, "SELECT file, replay IS NULL, reason FROM errors ORDER BY file")
    assert broken[:2] == [str(folder / "broken.pb"), True] and broken[2]
    assert live == [str(folder / "live.pb"), False, "the gzip stream is unfinished"]
    ids = values(index, "SELECT replay FROM replays ORDER BY name")
    assert index.add(folder) == Added(skipped=3)

    shutil.copy(cases / "altitude" / "game.pb", folder / "live.pb")
    assert index.add(folder) == Added(replays=1, replaced=1, skipped=2)
    assert [index.load(replay).frames for (replay,) in ids][-1] == 300
    fresh = rl.Index(tmp_path / "fresh.duckdb")
    fresh.add(folder)
    assert_same_contents(index, fresh)

    os.utime(folder / "live.pb", (0, 0))
    assert index.add(folder).replaced == 1


def test_a_run_that_gains_or_loses_a_chunk_stays_one_replay(cases, index, tmp_path):
    folder = shutil.copytree(cases / "ntt" / "chunked", tmp_path / "run")
    first, *_, last = sorted(folder.iterdir())
    last.rename(tmp_path / "later")
    index.add(folder)
    (tmp_path / "later").rename(last)
    index.add(folder)
    assert values(index, "SELECT frames FROM replays") == [[200]]
    first.unlink()
    index.add(folder)
    assert values(index, "SELECT frames FROM replays") == [[140]]


@pytest.mark.slow
def test_paths_demos_and_scans_give_the_same_index(cases, index, tmp_path):
    folder = shutil.copytree(cases / "altitude", tmp_path / "archive")
    (folder / "broken.pb").write_bytes(b"")
    index.add(str(folder))
    for name, source in {"demos": rl.load, "scan": rl.scan, "list": lambda f: [f]}.items():
        other = rl.Index(tmp_path / f"{name}.duckdb")
        other.add(source(folder))
        other.add(source(folder))
        assert_same_contents(index, other)
    assert index.add(rl.scan(folder)) == Added(skipped=4)


def test_episodes_loaded_before_their_file_grew_do_not_hide_it(cases, index, tmp_path):
    path = shutil.copy(cases / "altitude" / "unfinished.pb", tmp_path / "live.pb")
    early = rl.load(path)
    shutil.copy(cases / "altitude" / "game.pb", path)
    index.add(path)
    index.add(early)
    index.add(path)
    assert values(index, "SELECT frames, problems FROM replays") == [[300, 0]]


def test_episodes_with_no_file_are_told_apart_by_their_steps(index):
    def played(reward):
        steps = pd.DataFrame({"frame": [0], "actor": 0, "duration": 1, "reward": reward})
        return rl.Episode("mine", "rollout", frames=1, fps=None, steps=steps, meta={"map": 3})

    assert index.add(played(reward) for reward in (1.0, 2.0, 1.0)).replays == 2
    assert index.add(played(2.0)) == Added(replays=1, replaced=1)
    with pytest.raises(rl.FormatError, match="indexed from memory"):
        index.load(index.sql("FROM replays").replay[0])


def test_a_strict_scan_stays_strict(cases, index):
    with pytest.raises(rl.FormatError, match=r"unfinished\.pb"):
        index.add(rl.scan(cases / "altitude", strict=True))
    assert values(index, "SELECT name FROM replays ORDER BY name") == [["game"], ["quirks"]]


def test_a_failing_hook_is_reported_and_tried_again(cases, index):
    path = cases / "altitude" / "game.pb"
    faulty = replace(Altitude(), index_tables=lambda _: {"kills": 1 / 0})
    index.add(path, game=faulty)
    assert "ZeroDivisionError" in index.sql("FROM errors").reason[0]
    index.add(path)
    assert values(index, "SELECT count(*) FROM kills UNION ALL SELECT count(*) FROM errors") == [
        [3],
        [0],
    ]


def test_an_interruption_keeps_what_was_read(cases, index, tmp_path, monkeypatch):
    folder, read = copies(cases, tmp_path / "archive", 4), rows.rows_of_job

    def interrupted(job):
        if job.recording.name == "game-2":
            raise KeyboardInterrupt
        return read(job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rows, "rows_of_job", interrupted)
        index.add(folder)
    assert index.add(folder) == Added(replays=2, skipped=2)


def test_a_zip_is_indexed_once_mended_and_its_replays_load(cases, index, tmp_path):
    folder = copies(cases, tmp_path / "archive", 1)
    (folder / "old.zip").write_bytes(b"PK, half downloaded")
    assert index.add(folder).failed == 1
    with zipfile.ZipFile(folder / "old.zip", "w") as archive:
        archive.write(cases / "altitude" / "quirks.pb", "2019/quirks.pb")
        archive.write(cases / "battle" / "b-17.json", "b-17.json")
    assert index.add(folder).replays == 2
    assert index.sql("FROM errors").empty
    for replay, frames in values(index, "SELECT replay, frames FROM replays"):
        assert index.load(replay).frames == frames
    assert index.prune() == 0


def test_prune_forgets_files_that_have_gone(cases, index, tmp_path):
    folder = copies(cases, tmp_path / "archive", 2)
    index.add(folder)
    ((replay,),) = values(index, "SELECT replay FROM replays WHERE name = 'game-1'")
    (folder / "game-1.pb").rename(tmp_path / "away.pb")
    with pytest.raises(rl.FormatError, match="the file has gone"):
        index.load(replay)
    assert index.prune() == 1
    assert values(index, "SELECT count(*) FROM kills") == [[3]]
    (tmp_path / "away.pb").rename(folder / "game-1.pb")
    assert index.add(folder) == Added(replays=1, skipped=1)


def test_the_command_uses_data_dir(cases, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DATA_DIR", str(copies(cases, tmp_path / "data", 2)))
    assert main(["index"]) == 0
    assert "2 indexed (0 replaced), 0 unchanged, 0 unreadable" in capsys.readouterr().out
    assert main(["index", str(tmp_path / "data"), "--prune"]) == 0
    assert "2 unchanged" in capsys.readouterr().out
    assert len(rl.Index(tmp_path / "data").sql("FROM replays")) == 2
    assert main(["index", str(tmp_path / "missing")]) == 2
    assert "no such file or folder" in capsys.readouterr().err
