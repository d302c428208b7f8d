"""The compiled scanner against Python's parser. For a long fuzz with bounds checks:

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.games.xenon.test_scanner SECONDS
"""

import itertools
import json
import random
import sys
import time
from pathlib import Path

import pandas as pd

from rltoolkit._files.inputs import File
from rltoolkit.games.xenon import Xenon
from rltoolkit.games.xenon.keys import Vocabulary
from rltoolkit.games.xenon.reader import trace
from rltoolkit.games.xenon.reader.records import Lines
from tests.games.xenon.folders import TRACE, assert_same, lines, load_one, write, write_run

KEYS = "frame gameFrame level x player shield hud boss active shop ack enemies source tactic item"
KEYS = [*KEYS.split(), "name", "decision_ms", "DECISION-MS", "page", "player.x", "é", 'a"b']
SCALARS = [
    *(None, True, False, 0, -0.0, 1, -17, 2.5, 0.1 + 0.2, 1e-7, 1e22, 1e308, 2**53, 10**30),
    *(123456789.012345, float("nan"), float("-inf"), "", "no", "12", "é\n\\", "\ud800", "😀"),
]
COLUMNS = [None, ["level", "page", "player.x"]]


def random_value(luck, depth):
    kind = luck.random()
    if depth < 3 and kind < 0.2:
        return {key: random_value(luck, depth + 1) for key in luck.sample(KEYS, luck.randrange(4))}
    if depth < 3 and kind < 0.3:
        return [random_value(luck, depth + 1) for _ in range(luck.randrange(3))]
    if kind < 0.5:
        return round(luck.uniform(-1e4, 1e4), luck.randrange(16))
    return luck.choice(SCALARS)


def random_block(luck):
    rows = [
        {key: random_value(luck, 0) for key in luck.sample(KEYS, luck.randrange(7))}
        for _ in range(luck.randint(1, 3))
    ]
    separators = luck.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    style = {"separators": separators, "ensure_ascii": luck.random() < 0.3}
    text = list("\n".join(json.dumps(row, **style) for row in rows))
    for _ in range(luck.choice([0, 1, 1, 2])):
        place = luck.randrange(len(text) + 1)
        text[place : place + luck.randrange(2)] = luck.choice(["", *'{}[]",:\\\n-+.eE0u9tN \x01'])
    return "".join(text).encode("utf-8", "replace") + b"\n"


def fuzz(seed, blocks):
    """Whenever the scanner accepts a block, Python finds it whole and reads the same from it."""
    luck, accepted = random.Random(seed), 0
    fast, slow = (trace._Gatherer(Vocabulary.of(), COLUMNS[seed % 2]) for _ in range(2))
    for _ in range(blocks):
        block = random_block(luck)
        if fast.scan(block, block.count(b"\n")):
            accepted += 1
            reference = Lines(File(Path("fuzz")), [])
            slow.add(reference.records(block))
            assert not reference._first_faults, block
            assert (fast.rows, +fast.unfit) == (slow.rows, +slow.unfit), block
    pd.testing.assert_frame_equal(fast.table(), slow.table(), check_exact=True)
    return accepted


def test_scanner_agrees_with_python_on_mangled_lines():
    assert fuzz(0, 1500) > 300
    assert fuzz(1, 500) > 100


def test_a_long_trace_loads_as_a_short_one_would(tmp_path, monkeypatch):
    folder = write_run(tmp_path)
    games = [Xenon(), Xenon(columns=["tactic", "page", "plan"])]
    expected = [load_one(folder, game=game) for game in games]
    monkeypatch.setattr(trace, "SCAN_FROM_BYTES", 0)
    monkeypatch.delattr(trace._Gatherer, "add")
    for game, clean in zip(games, expected, strict=True):
        assert_same(load_one(folder, game=game), clean)


def test_a_late_key_and_a_bad_line_deep_in_a_long_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "SCAN_FROM_BYTES", 0)
    rows = [{**TRACE[0], "game_frame": frame, "padding": "x" * 2000} for frame in range(1500)]
    rows[1400]["hit_sources"] = ["mine", "wall"]
    text = lines(rows[:700]) + "oops\n" + lines(rows[700:])
    problems = []
    file = File(write(tmp_path, {"a.jsonl": text}) / "a.jsonl")
    steps = trace.read_trace(file, Vocabulary.of(), None, problems).steps
    assert steps.frame.tolist() == list(range(1500))
    assert steps.source.dropna().to_dict() == {1400: "mine, wall"}
    assert [problem.place for problem in problems] == ["line 701"]


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count())
    counts = [fuzz(seed, 2000) for seed in seeds]
    print(f"{2000 * len(counts):,} blocks, {sum(counts):,} accepted, no difference")
