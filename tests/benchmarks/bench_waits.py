"""What people wait for, against release 0.1.0 from git's history. It needs Linux.

Each side is a copy of the package with its bytecode, as pip would leave it, and a numba cache of
its own. Every run is a new process. The rivals take turns, after one run each that is not timed,
and a figure is a ratio of their medians.

- `convert`: the whole command on `ntt_archive`, into a new folder. The baselines are processes
  that only make the narrow repair and parse each line; see `bench_ntt`.
- `info`: the whole command on `bench_altitude`'s ten minutes.
- Compiling: `convert` on 600 frames with an empty numba cache, less the same with a full one.
- Altitude's `load`, with `entities` and `events`, and `load` with `featurize`: these are shorter
  than the imports, so each process gives its best of several calls. They are timed on every
  core, and on one.
- Their memory: one process's peak on ten such replays. The features are 1.0 GB.
"""

import compileall
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

from isal import igzip

from rltoolkit._files.atomic import atomic_folder
from tests.benchmarks.bench_altitude import ten_minutes
from tests.benchmarks.measure import Figure
from tests.benchmarks.ntt_archive import archive
from tests.places import ROOT

_RELEASE = "06587a3"

_CALLS = """
import os, sys, time
if sys.argv[3] == "one core":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import rltoolkit as rl
def seconds():
    began = time.perf_counter()
    demos = rl.load(sys.argv[1])
    if sys.argv[2] == "load":
        demos[0].entities, demos[0].events
    else:
        rl.featurize(demos, delay=0)
    return time.perf_counter() - began
print(min(seconds() for _ in range(8)))
"""
_PEAK = """
import re, sys, rltoolkit as rl
data = rl.featurize(getattr(rl, sys.argv[2])(sys.argv[1]), delay=0)
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e9)
"""


class Side:
    """A folder that holds one version of the package."""

    def __init__(self, folder):
        self.folder = folder
        compileall.compile_dir(folder, quiet=1)

    def output(self, *arguments, cache="numba"):
        places = {"PYTHONPATH": str(self.folder), "NUMBA_CACHE_DIR": str(self.folder / cache)}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(
            command, cwd=self.folder, env=os.environ | places, stderr=subprocess.PIPE
        )

    def printed(self, script, *arguments):
        return float(self.output("-c", script, *arguments))

    def command_seconds(self, *arguments, cache="numba"):
        """``out`` and any cache but the usual one are gone afterwards."""
        seconds = timed(self.output, "-m", "rltoolkit", *arguments, cache=cache)
        for name in {"out", cache} - {"numba"}:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        return seconds


def timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def medians(*rivals, turns, warm_up=True):
    rounds = [[rival() for rival in rivals] for _ in range(turns + warm_up)]
    return [statistics.median(each) for each in zip(*rounds[warm_up:], strict=True)]


def sides(folder):
    """Ours and the release's."""
    shutil.copytree(
        ROOT / "rltoolkit", folder / "ours/rltoolkit", ignore=shutil.ignore_patterns("__pycache__")
    )
    packed = subprocess.check_output(["git", "archive", _RELEASE, "rltoolkit"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(packed)) as released:
        released.extractall(folder / "release", filter="data")
    return Side(folder / "ours"), Side(folder / "release")


def ten_replays(scratch):
    folder = scratch / "ten-replays"
    if not folder.exists():
        content = igzip.decompress(ten_minutes(scratch).read_bytes())
        with atomic_folder(folder) as made:
            for number in range(10):
                # Empty updates of its own keep each from being passed over as a duplicate.
                (made / f"{number}.pb").write_bytes(igzip.compress(content + bytes(number)))
    return folder


def against_release(name, ours, release, target, unit="s"):
    detail = f"{ours:.3g} {unit} against {release:.3g} {unit}"
    return Figure(f"{name}, against 0.1.0", release / ours, target, detail=detail)


def compiling(scratch, both):
    arguments = "convert", *sorted(archive(scratch).iterdir())[:10], "--out", "out"
    warm = medians(*(partial(side.command_seconds, *arguments) for side in both), turns=3)
    runs = (partial(side.command_seconds, *arguments, cache="empty") for side in both)
    cold = medians(*runs, turns=3, warm_up=False)
    yield against_release("compiling for NTT", cold[0] - warm[0], cold[1] - warm[1], 2)


def converting(scratch, both):
    folder = archive(scratch)
    baseline = [sys.executable, "-m", "tests.benchmarks.ntt_baselines", folder]
    ours, release, plain, rust = medians(
        *(partial(side.command_seconds, "convert", folder, "--out", "out") for side in both),
        *(
            partial(timed, subprocess.check_call, [*baseline, parser], cwd=ROOT)
            for parser in ("json", "orjson")
        ),
        turns=3,
    )
    detail = f"{ours:.2f} s against {plain:.2f} s"
    yield Figure("convert, against json.loads", plain / ours, 2.5, detail=detail)
    yield Figure("convert, against orjson", rust / ours, 0, detail=f"{rust:.2f} s")
    yield against_release("convert", ours, release, 0)


def altitude(scratch, both):
    path = ten_minutes(scratch)
    seconds = medians(*(partial(side.command_seconds, "info", path) for side in both), turns=7)
    yield against_release("info", *seconds, 2)
    for work, target in ("load", 1.35), ("featurize", 2):
        for cores in "every core", "one core":
            runs = (partial(side.printed, _CALLS, path, work, cores) for side in both)
            seconds = medians(*runs, turns=3, warm_up=cores == "every core")
            name = "load" if work == "load" else "load and featurize"
            yield against_release(
                f"Altitude {name} on {cores}", *seconds, target * (cores != "one core")
            )
    for read, target in ("load", 2), ("scan", 0):
        peaks = (side.printed(_PEAK, ten_replays(scratch), read) for side in both)
        yield against_release(f"memory to {read} and featurize ten", *peaks, target, "GB")


def run(scratch):
    with tempfile.TemporaryDirectory() as temporary:
        both = sides(Path(temporary))
        for rows in compiling, converting, altitude:
            yield from rows(scratch.absolute(), both)
