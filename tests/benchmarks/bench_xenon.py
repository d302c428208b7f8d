"""Loading a 200,000-row trace, against ``json.loads`` or orjson on each of its lines.

The rows are the sample's scripted ones. "Wide" rows add what Xenon is documented to log on every
frame (the shop's plan, page, cursor and quotes) and tracked objects, none of which becomes a
column. "Narrow" rows are the worst case: nearly every key does. The baseline only parses, and
keeps nothing; `load` builds ``steps``. Both use one thread.

Memory is the rise in a new process's peak resident size during `load`, after a short trace has
been loaded. If only the chosen columns take memory, rows three times as long cost no more.
"""

import itertools
import json
import subprocess
import sys
from functools import partial

import orjson

import rltoolkit as rl
from rltoolkit.games.xenon.sim.script import campaign
from tests.benchmarks.measure import Figure, best_seconds

ROWS = 200_000

MEASURE_MEMORY = """
import sys, threading, time, psutil
import rltoolkit as rl
from rltoolkit.games.xenon import Xenon

game = Xenon(columns=sys.argv[3:] or None)
rl.load(sys.argv[1], game=game)
process = psutil.Process()
before = peak = process.memory_info().rss
loaded = []
loading = threading.Thread(target=lambda: loaded.extend(rl.load(sys.argv[2], game=game)))
loading.start()
while loading.is_alive():
    time.sleep(0.001)
    peak = max(peak, process.memory_info().rss)
print(peak - before, loaded[0].steps.memory_usage(deep=True).sum())
"""


def widened(row):
    frame = row["frame"]
    return {
        **row,
        "plan": ["Double Shot", "Side Shot", "Power Up", "Health"],
        "page": frame % 2,
        "cursor": {"column": frame % 5, "row": frame % 4},
        "quotes": {str(item): 500 * item + frame % 3 * 100 for item in range(1, 9)},
        "objects": [
            {"id": frame + n, "kind": "enemy", "x": frame * n % 320, "y": n * 9.5, "vx": -1.25}
            for n in range(8)
        ],
    }


def write_trace(scratch, name, rows, change=dict):
    path = scratch / f"xenon-{name}.validation" / f"xenon-{name}.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        script = itertools.islice(campaign(regressed=False, levels=5, waves=300), rows)
        lines = [json.dumps(change(row)) + "\n" for row in script]
        assert len(lines) == rows
        path.write_text("".join(lines), encoding="utf-8")
    return path


def parse_each_line(path, loads=json.loads):
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            loads(line)


def load_steps(path):
    assert len(rl.load(path.parent, strict=True)[0].steps) == ROWS


def megabytes(short, path, *columns):
    command = [sys.executable, "-c", MEASURE_MEMORY, short.parent, path.parent, *columns]
    return [int(size) / 1e6 for size in subprocess.check_output(command).split()]


def run(scratch):
    short = write_trace(scratch, "warm-up", ROWS // 16)
    traces = {
        "wide": write_trace(scratch, "wide", ROWS, widened),
        "narrow": write_trace(scratch, "narrow", ROWS),
    }
    for name, path in traces.items():
        jobs = parse_each_line, partial(parse_each_line, loads=orjson.loads), load_steps
        theirs, rust, ours = best_seconds(*(partial(job, path) for job in jobs), repeats=2)
        detail = f"{ours:.2f} s against {theirs:.2f} s, {path.stat().st_size / 1e6:.0f} MB"
        yield Figure(f"load against json.loads, {name} rows", theirs / ours, 0, detail=detail)
        yield Figure(f"load against orjson, {name} rows", rust / ours, 0, detail=f"{rust:.2f} s")
    (wide, table), (narrow, _) = (megabytes(short, path) for path in traces.values())
    detail = f"{wide:.0f} MB against {narrow:.0f} MB, for a table of {table:.0f} MB"
    yield Figure("peak memory, wide rows against narrow", wide / narrow, 1.2, "x", True, detail)
    one, table = megabytes(short, traces["wide"], "decision_ms")
    detail = f"{one:.0f} MB, for a table of {table:.0f} MB"
    yield Figure("peak memory, one chosen column against all", one / wide, 0.5, "x", True, detail)
