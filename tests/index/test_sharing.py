"""The file under other processes, crashes and other releases."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest

import rltoolkit as rl
from rltoolkit.index import database
from tests.index.contents import assert_same_contents, copies

_HOLD = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1])
print("held", flush=True)
sys.stdin.read()
"""
# Stops, for the test to kill it, after the rows of its second batch are in but not committed.
_STALL = """
import sys, rltoolkit as rl
from rltoolkit.index import writing
writing._BATCH_RECORDINGS, write, written = 2, writing.write, []
def write_and_stall(connection, batch):
    written.append(write(connection, batch))
    if len(written) == 2:
        print("writing", flush=True)
        sys.stdin.read()
    return written[-1]
writing.write = write_and_stall
rl.Index(sys.argv[1]).add(sys.argv[2])
"""
_IN_SMALL_BATCHES = """
import sys, rltoolkit as rl
from rltoolkit.index import writing
writing._BATCH_RECORDINGS = 1
rl.load(sys.argv[2] + "/game-0.pb")
print("starting", flush=True)
rl.Index(sys.argv[1]).add(sys.argv[2])
"""


@contextmanager
def running(code, *arguments):
    """A process that has printed its first line. It is killed on the way out."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def index(cases, tmp_path):
    index = rl.Index(tmp_path / "index.duckdb")
    index.add(cases / "battle")
    return index


def test_a_held_lock_is_waited_for_and_then_explained(cases, index):
    with running(_HOLD, index.path) as holder:
        impatient = rl.Index(index.path, timeout=0.1)
        for call in lambda: impatient.sql("SELECT 1"), lambda: impatient.add(cases / "battle"):
            with pytest.raises(TimeoutError, match=r"is locked\. DuckDB lets one process write"):
                call()
        threading.Timer(0.2, holder.kill).start()
        assert len(index.sql("FROM replays")) == 2


def test_overlapping_readers_do_not_starve_a_writer(cases, index):
    done = threading.Event()

    def keep_reading():
        while not done.is_set():
            with database.reading(index.path, 30):
                time.sleep(0.05)

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(keep_reading) for _ in range(4)]
        try:
            assert index.add(cases / "altitude" / "game.pb").replays == 1
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None] * 4


@pytest.mark.slow
def test_a_kill_inside_a_transaction_leaves_whole_replays(cases, tmp_path):
    folder, index = copies(cases, tmp_path / "archive", 5), rl.Index(tmp_path)
    with running(_STALL, index.path, folder):
        pass
    assert index.sql("SELECT count(*) AS n FROM kills GROUP BY replay").n.tolist() == [3, 3]
    added = index.add(folder)
    assert (added.replays, added.skipped) == (3, 2)
    fresh = rl.Index(tmp_path / "fresh.duckdb")
    fresh.add(folder)
    assert_same_contents(index, fresh)


@pytest.mark.slow
def test_kills_at_any_moment_leave_an_index_that_the_next_run_completes(cases, tmp_path):
    folder, index = copies(cases, tmp_path / "archive", 20), rl.Index(tmp_path)
    for seconds in 0.05, 0.2, 0.45:
        with running(_IN_SMALL_BATCHES, index.path, folder):
            time.sleep(seconds)
        if index.path.exists():
            query = "SELECT (SELECT count(*) FROM kills) - 3 * count(*) AS strays FROM replays"
            assert index.sql(query).strays[0] == 0
    index.add(folder)
    fresh = rl.Index(tmp_path / "fresh.duckdb")
    fresh.add(folder)
    assert_same_contents(index, fresh)


def test_a_missing_index_says_how_to_make_one(tmp_path):
    with pytest.raises(FileNotFoundError, match="rltoolkit index FOLDER"):
        rl.Index(tmp_path).sql("SELECT 1")
    assert not any(tmp_path.iterdir())


def test_a_later_format_is_refused(index):
    with duckdb.connect(index.path) as connection:
        connection.execute("UPDATE _format SET version = 99")
    with pytest.raises(rl.FormatError, match=r"found 99.*Upgrade rltoolkit"):
        index.sql("SELECT 1")


@pytest.mark.parametrize("name", ["notes.txt", "table.csv", "theirs.duckdb"])
def test_another_file_is_refused_and_left_alone(cases, tmp_path, name):
    path = tmp_path / name
    if path.suffix == ".duckdb":
        duckdb.connect(path).execute("CREATE TABLE replays (id INT)").close()
    else:
        path.write_bytes(b"a,b\n1,2\n")
    before = path.read_bytes()
    with pytest.raises(rl.FormatError, match=name):
        rl.Index(path).add(cases / "battle")
    assert path.read_bytes() == before
