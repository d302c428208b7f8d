import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from tests.games.ntt.lines import row, write


def test_importing_the_package_loads_nothing_heavy():
    heavy = "{'torch', 'numba', 'duckdb', 'matplotlib'}"
    code = f"import sys, rltoolkit; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").strip() == "[]"


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(rl, name).__doc__ for name in rl.__all__)


@pytest.fixture
def folder(tmp_path):
    for number in (10, 2, 1):
        write(tmp_path / f"day {number}", map(row, range(number)), f"ntt_demo_{number}.jsonl")
    return tmp_path


def test_sources(folder):
    def frames(source):
        return [episode.frames for episode in rl.load(source)]

    assert frames(folder) == frames(f"{folder}/**/*.jsonl") == [1, 2, 10]
    assert frames([folder / "day 2", folder / "day 1", folder / "day 2"]) == [1, 2]
    write(folder / "day [12]", map(row, range(7)))
    assert frames(f"{folder}/day [12]") == [7]


def test_demos_can_be_sliced_filtered_and_joined(folder):
    demos = rl.load(folder)
    assert demos[1] is demos["ntt_demo_2"] is demos[np.int64(-2)]
    longer = demos[demos.summary()["frames"] > 1]
    assert (
        list(longer) == list(demos[1:]) == list(demos[[1, 2]]) == list(demos.filter("frames > 1"))
    )
    assert len(demos.filter(lambda episode: episode.frames > 99).summary()) == 0
    assert repr(demos + longer) == "<Demos: 5 episodes of ntt, 25 frames, 0 problems>"


def test_one_bad_file_never_stops_a_folder(folder):
    (folder / "ntt_demo_bad.jsonl").write_text("hello", encoding="utf-8")
    (folder / "other.pb").write_bytes(b"")
    (folder / "broken.zip").write_bytes(b"PK")
    (folder / "README.md").write_text("mine", encoding="utf-8")
    with pytest.warns(rl.DataWarning, match="3 problems") as warned:
        demos = rl.load(folder)
    assert (len(demos), len(warned), warned[0].filename) == (3, 1, __file__)
    assert len(pd.DataFrame(demos.problems)) == 3
    with pytest.raises(rl.FormatError):
        rl.load(folder, strict=True)


def test_nothing_readable_names_the_source_and_a_remedy(tmp_path):
    with pytest.raises(rl.FormatError, match=r"no recording was found\. Give the folder"):
        rl.load(tmp_path)
    with pytest.raises(rl.FormatError, match="typo, path: no such file"):
        rl.load(tmp_path / "typo")
    with pytest.raises(rl.FormatError, match=r"notes\.txt, start: not a recording of xenon or ntt"):
        rl.load(write(tmp_path, ["hello"], "notes.txt"))
    with pytest.raises(ValueError, match="Unknown game 'doom'"):
        rl.load(tmp_path, game="doom")


def test_names_stay_text_in_reprs(tmp_path):
    demos = rl.load(write(tmp_path, [row(0, race="<script>")]))
    for shown in (demos._repr_html_(), demos[0]._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown


def test_an_episode_checks_its_tables():
    with pytest.raises(ValueError, match="steps table lacks actor, duration, reward"):
        rl.Episode("mine", "one", frames=1, fps=None, steps=pd.DataFrame({"frame": [0]}))


def test_a_cache_that_cannot_be_written_names_its_variable(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("RLTOOLKIT_CACHE", str(tmp_path / "a file"))
    with pytest.raises(OSError, match="Set the environment variable RLTOOLKIT_CACHE"):
        rl.sample("battle")


def test_a_path_may_hold_a_variable_as_windows_writes_it(folder, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(folder))
    assert [episode.frames for episode in rl.load("%LOCALAPPDATA%/day 2")] == [2]
