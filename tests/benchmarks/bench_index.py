"""Indexing archives of Altitude replays.

The games are synthetic: twenty ten-minute 4v4 matches, each the game of bench_altitude under other
nicks and another date. Archives of 200 and 2,000 are copies of them, each with a line of chat of
its own, so that none is a duplicate. The files come from the page cache.
The baseline is bench_altitude's, on one of them and on one thread: gunzip, parse with the protobuf
runtime, copy 16 fields an object.

Each archive goes into a new index, in a new process that has read one replay beforehand, with
`Index.add` on all cores. The time runs from finding the files to the last commit. Memory is the
process's peak resident size.
"""

import gzip
import json
import subprocess
import sys

from rltoolkit._parallel import thread_count
from rltoolkit.games.altitude import Update
from rltoolkit.games.altitude.stream import delimited
from tests.benchmarks.bench_altitude import baseline, game_updates
from tests.benchmarks.measure import Figure, best_seconds

DISTINCT, USUAL, LARGE = 20, 200, 2000

_INDEX = """
import json, sys, tempfile, time, psutil, rltoolkit as rl
rl.load(sys.argv[1] + "/0.pb")
with tempfile.TemporaryDirectory(dir=sys.argv[1] + "/..") as folder:
    index, start = rl.Index(folder), time.perf_counter()
    cpu = -time.process_time()
    added = index.add(sys.argv[1])
    cpu += time.process_time()
    seconds, start = time.perf_counter() - start, time.perf_counter()
    assert index.add(sys.argv[1]).skipped == added.replays == int(sys.argv[2])
    again = time.perf_counter() - start
if sys.platform == "linux":
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
else:
    peak = getattr(psutil.Process().memory_info(), "peak_wset", psutil.Process().memory_info().rss)
print(json.dumps([seconds, cpu, again, peak / 2**20]))
"""


def distinct_games(scratch):
    paths = [scratch / "index_games" / f"{number}.pb" for number in range(DISTINCT)]
    if not paths[-1].exists():
        paths[0].parent.mkdir(exist_ok=True)
        first, *others = game_updates()
        rest = b"".join(map(delimited, others))
        for number, path in enumerate(paths):
            load, *players = first.events
            load.map_load.datetime = f"2025_{number % 12 + 1:02}_{number + 1:02}T12_00_00Z"
            for seat, event in enumerate(players):
                event.set_player.name = f"pilot {3 * number + seat}"
            path.write_bytes(gzip.compress(delimited(first) + rest, 6))
    return paths


def archive(scratch, count):
    folder, games = scratch / f"index_{count}", distinct_games(scratch)
    folder.mkdir(exist_ok=True)
    for number in range(count):
        if not (path := folder / f"{number}.pb").exists():
            chat = Update(duration=0, events=[{"chat": {"message": str(number)}}])
            path.write_bytes(games[number % DISTINCT].read_bytes() + gzip.compress(delimited(chat)))
    return folder


def measure(scratch, count):
    """Seconds to index, CPU seconds in that, seconds to find nothing changed, and peak MB."""
    command = [sys.executable, "-c", _INDEX, str(archive(scratch, count)), str(count)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run(scratch):
    game = distinct_games(scratch)[0]
    (slow,) = best_seconds(lambda: baseline(game))
    usual, usual_cpu, _, usual_peak = measure(scratch, USUAL)
    each = usual / USUAL
    detail = (
        f"{each * 1000:.1f} ms a game on {thread_count()} threads, against {slow * 1000:.0f} ms"
    )
    yield Figure("index 200 games, against the protobuf runtime", slow / each, 12, detail=detail)
    large, large_cpu, again, large_peak = measure(scratch, LARGE)
    detail = f"{large / LARGE * 1000:.1f} ms a game; {again:.2f} s when none has changed; "
    detail += f"CPU a game {large_cpu / LARGE * 1000:.1f} against {usual_cpu / USUAL * 1000:.1f} ms"
    name = "time a frame, 2,000 games against 200"
    yield Figure(name, large / LARGE / each, 1.3, at_most=True, detail=detail)
    detail = f"{large_peak:.0f} MB against {usual_peak:.0f} MB"
    name = "peak memory, 2,000 games against 200"
    yield Figure(name, large_peak / usual_peak, 1.2, at_most=True, detail=detail)
