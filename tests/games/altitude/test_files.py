"""Replays as people bring them, damaged ones, and ones past the limits."""

import gc
import gzip
import pickle
import random
import subprocess
import sys
import tracemalloc
import zlib

import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Update, episode_from_updates, iter_updates, write_replay
from rltoolkit.games.altitude.reader import snapshots
from rltoolkit.games.altitude.stream import delimited
from tests.games.altitude.build import join, plane, tick
from tests.games.altitude.wire import varint


@pytest.fixture(scope="module")
def packed(cases):
    return (cases / "altitude" / "game.pb").read_bytes()


@pytest.fixture(scope="module")
def game(cases):
    return rl.load(cases / "altitude" / "game.pb")[0]


def assert_same(episode, expected):
    assert (episode.frames, episode.meta) == (expected.frames, expected.meta)
    for name in ("entities", "events"):
        pd.testing.assert_frame_equal(episode.table(name), expected.table(name))


def in_members(packed):
    raw = gzip.decompress(packed)
    return b"".join(gzip.compress(raw[at : at + 7001], 1) for at in range(0, len(raw), 7001))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("game.pb.gz", bytes),
        ("game.PB", bytes),
        ("game.Pb.GZ", bytes),
        ("game.pb", gzip.decompress),
        ("game.pb.gz", gzip.decompress),
        ("game.pb.gz", gzip.compress),
        ("game.pb", in_members),
        ("game.pb", lambda packed: packed + bytes(4096)),
        ("game.pb", lambda packed: gzip.decompress(packed) + bytes(4096)),
    ],
)
def test_forms_that_load_as_the_clean_file(tmp_path, packed, game, name, change):
    path = tmp_path / "[old] replays é" / name
    path.parent.mkdir()
    path.write_bytes(change(packed))
    path.with_name("._game.pb").write_bytes(b"\x00\x05\x16\x07")
    (episode,) = rl.load(tmp_path, strict=True)
    assert episode.name == "game"
    assert_same(episode, game)
    assert sum(1 for _ in iter_updates(path, strict=True)) == 300


def test_a_large_folder_is_not_all_held_decoded_and_needs_its_files_no_more(tmp_path, packed, game):
    for number in range(60):
        chat = Update(duration=0, events=[{"chat": {"message": str(number)}}])
        (tmp_path / f"{number}.pb").write_bytes(packed + gzip.compress(delimited(chat)))
    tracemalloc.start()
    demos = rl.load(tmp_path, strict=True)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20 * game.entities.memory_usage().sum()
    (tmp_path / "0.pb").unlink()
    pd.testing.assert_frame_equal(demos[0].entities, game.entities)


def test_featurizing_leaves_nothing_decoded_and_uses_the_tables_as_edited(tmp_path, packed, game):
    (tmp_path / "game.pb").write_bytes(packed)
    whole = len(rl.featurize(rl.load(tmp_path), delay=0))
    tracemalloc.start()
    (episode,) = rl.load(tmp_path)
    rl.featurize(episode, delay=0)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < game.entities.memory_usage().sum() / 2
    assert_same(pickle.loads(pickle.dumps(episode)), game)
    episode.steps.loc[:99, "turn":"powerup"] = None
    assert 0 < len(rl.featurize(episode, delay=0)) < whole


def test_replays_joined_with_cat_are_separate_matches(cases, tmp_path, packed, game):
    (tmp_path / "both.pb").write_bytes(packed + (cases / "altitude/quirks.pb").read_bytes())
    demos = rl.load(tmp_path, strict=True)
    assert [episode.name for episode in demos] == ["both#1", "both#2"]
    for episode, alone in zip(demos, [game, *rl.load(cases / "altitude/quirks.pb")], strict=True):
        assert_same(episode, alone)
        pd.testing.assert_frame_equal(episode.steps, alone.steps)


@pytest.mark.parametrize("form", [bytes, gzip.decompress])
@pytest.mark.parametrize("padding", [0, 4096])
def test_a_file_cut_anywhere_gives_its_whole_updates(tmp_path, packed, game, form, padding):
    content = form(packed)
    for end in random.Random(0).sample(range(2000, len(content) - 10), 4):
        (tmp_path / "cut.pb").write_bytes(content[:end] + bytes(padding))
        with pytest.warns(rl.DataWarning):
            (episode,) = rl.load(tmp_path)
        assert len(episode.problems) == 1
        whole = game.entities[game.entities.frame < episode.frames]
        pd.testing.assert_frame_equal(episode.entities, whole)
        with pytest.warns(rl.DataWarning):
            assert sum(1 for _ in iter_updates(tmp_path / "cut.pb")) == episode.frames


def test_an_unfinished_match_has_no_winner(tmp_path):
    goal = tick(plane(0), events=[join(0), {"goal": {"who_scored": [0]}}])
    path = write_replay(tmp_path / "game.pb", [goal])
    assert rl.load(path)[0].meta["winner"] == "red"
    path.write_bytes(delimited(goal) + b"\x09")
    with pytest.warns(rl.DataWarning):
        meta = rl.load(path)[0].meta
    assert (meta["winner"], meta["scores"]) == (None, {"red": 1})


@pytest.mark.parametrize(
    "content",
    [b"", gzip.compress(b""), b"\x1f\x8b", bytes(1000), b"<html>404</html>", b"\xff" * 50],
    # Named, since gzip holds the time: workers that collect a second apart must agree on the ids.
    ids=["empty", "empty gzip", "cut gzip", "zeros", "web page", "ones"],
)
def test_what_is_no_replay_is_refused_by_name(tmp_path, content):
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(rl.FormatError, match=r"model\.pb") as refusal:
        rl.load(tmp_path)
    assert "reader failed" not in str(refusal.value)


def test_writing_gives_back_the_same_messages_and_the_same_bytes(tmp_path, cases):
    updates = list(iter_updates(cases / "altitude" / "quirks.pb"))
    first, second = (write_replay(tmp_path / name, updates) for name in ("a.pb", "b.pb"))
    assert list(iter_updates(first)) == updates
    assert first.read_bytes() == second.read_bytes()
    assert gzip.decompress(first.read_bytes()) == b"".join(map(delimited, updates))
    assert_same(episode_from_updates(updates), rl.load(first)[0])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write_replay(tmp_path / "a.pb", [Update(duration=5)])
    with pytest.raises(TypeError, match="Update"):
        write_replay(path, [Update(), "no message"])
    assert [update.duration for update in iter_updates(path)] == [5]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "limit", ["UPDATES", "OBJECTS", "EVENTS", "EVENT_BYTES", "ITEMS", "UNUSUAL_UPDATES"]
)
def test_each_limit_is_named_in_its_refusal(tmp_path, monkeypatch, limit):
    body = tick(plane(0, clear_distances=[1]), events=[join(0)]).SerializeToString()
    path = write_replay(tmp_path / "big.pb", [body + b"\x7b\x7c"] * 3)  # With an empty group.
    assert rl.load(path, strict=True)[0].frames == 3
    monkeypatch.setattr(snapshots, f"MOST_{limit}", 2)
    with pytest.raises(rl.FormatError, match=r"big\.pb.*limit of 2 "):
        rl.load(path)


def repeated(record, mebibytes):
    """A gzip of about this size once inflated, made of one small member many times."""
    block = record * max((1 << 20) // len(record), 1)
    return zlib.compress(block, 1, wbits=31) * max((mebibytes << 20) // len(block), 1)


_CAPPED_LOAD = """
import resource, sys, rltoolkit as rl
rl.load(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[2:]:
    try:
        rl.load(path)
    except rl.FormatError as error:
        print(error.what)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and setrlimit")
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path, cases):
    def one_field(tag, size):
        return delimited(tag + varint(size) + bytes(size))

    bombs = {
        "10,000,000 updates": repeated(b"\x00", 2048),
        "20,000,000 objects": repeated(delimited(b"\x12\x00" * 5000), 200),
        "2,000,000 events": repeated(delimited(b"\x1a\x00" * 5000), 200),
        "bytes of events": repeated(one_field(b"\x1a", 100_000), 200),
        "elements of lists": repeated(
            delimited(b"\x12" + delimited(b"\xe2\x03" + delimited(bytes(9999)))), 200
        ),
        "oddly written": repeated(delimited(b"\x7b\x7c"), 20),
        "1,000 matches": repeated(delimited(tick(events=[{"map_load": {}}, join(0)])), 1),
        "limit of 8 MiB": gzip.compress(varint(2**40)) + repeated(b"\x01", 2048),
        "limit of 1,024 MiB": repeated(one_field(b"\x7a", 100_000), 2048),
    }
    paths = [tmp_path / f"{number}.pb" for number in range(len(bombs))]
    for path, content in zip(paths, bombs.values(), strict=True):
        path.write_bytes(content)
    command = [sys.executable, "-c", _CAPPED_LOAD, cases / "altitude" / "game.pb", *paths]
    refusals = subprocess.check_output(command, text=True).splitlines()
    for expected, refusal in zip(bombs, refusals, strict=True):
        assert expected in refusal
