"""Writing never harms what is there, and leaves nothing behind."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rltoolkit as rl
from rltoolkit._files import atomic
from rltoolkit._files.atomic import atomic_file, write_bytes

_DIES_WHILE_WRITING = """
import os, sys
from rltoolkit._files.atomic import atomic_file, atomic_folder
with atomic_file(sys.argv[1] + "/a.csv") as file, atomic_folder(sys.argv[1] + "/b") as folder:
    file.touch(), (folder / "c").touch(), os._exit(1)
"""


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "kept").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), atomic_file(tmp_path / "kept") as partial:
        partial.write_bytes(bytes(1 // 0))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="elsewhere they go after a day")
def test_the_next_write_clears_what_a_dead_process_left_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-c", _DIES_WHILE_WRITING, tmp_path])
    assert len(list(tmp_path.iterdir())) == 2
    mine, recent, old = ".partial-notes", ".partial-0123456789ab.npz", ".partial-ba9876543210"
    for name in mine, recent, old:
        (tmp_path / name).touch()
    for name in mine, old:
        os.utime(tmp_path / name, (0, 0))
    with atomic_file(tmp_path / "slow") as unfinished:
        unfinished.touch()
        write_bytes(tmp_path / "quick", b"")
    assert {path.name for path in tmp_path.iterdir()} == {mine, recent, "slow", "quick"}


def test_a_file_that_windows_holds_is_waited_for_and_then_named(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [2]

    def replace_unless_open(path, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(atomic, "_RETRY_SECONDS", (0, 0))
    write_bytes(tmp_path / "a.csv", b"first")
    refusals[0] = 3
    with pytest.raises(PermissionError, match=r"a\.csv cannot be replaced.*Close any program"):
        write_bytes(tmp_path / "a.csv", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_the_current_folder_is_refused_in_plain_words(cases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileExistsError, match=r"is the current folder.*Name a new folder"):
        rl.featurize(rl.load(cases / "ntt/chunked"), to=".", delay=0)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write_bytes(".", b"")
