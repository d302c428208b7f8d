"""Reading NTT recordings, on `ntt_archive`, with the files in the system's cache.

The baseline quotes every bare value of a line with one regular expression, and parses it with
``json.loads``. The narrow one is quicker, since it repairs only a race and ``ref object``: that is
all that this archive needs, but it fails on a modded weapon or ``undefined``. It is also timed with
orjson. The Arrow rival makes the narrow repair to a whole episode at once, and parses it with
``pyarrow.json`` on all cores. None builds tables or infers anything. Each time is the best of three
runs in a row: a virtual machine may hand idle memory back to its host, and taking turns would time
the fetching of it.

``convert`` is the whole command, into a new folder. Its baselines are processes too.
"""

import io
import subprocess
import sys
import tempfile
from itertools import groupby

import orjson
import pyarrow.json

import rltoolkit as rl
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb
from tests.benchmarks.ntt_archive import archive
from tests.benchmarks.ntt_baselines import parse_each_line, repaired
from tests.places import ROOT


def parse_with_arrow(folder):
    for _, parts in groupby(sorted(folder.iterdir()), lambda path: path.name.split("_part")[0]):
        pyarrow.json.read_json(io.BytesIO(repaired(b"".join(p.read_bytes() for p in parts))))


def load_tables(folder):
    return [(episode.steps, episode.entities, episode.events) for episode in rl.load(folder)]


def load_and_featurize(folder):
    return rl.featurize(rl.load(folder), delay=0)


def command(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, check=True, capture_output=True)


def converting(folder):
    with tempfile.TemporaryDirectory() as out:
        ours, plain, rust = best_seconds(
            lambda: command("rltoolkit", "convert", folder, "--out", tempfile.mkdtemp(dir=out)),
            lambda: command("tests.benchmarks.ntt_baselines", folder, "json"),
            lambda: command("tests.benchmarks.ntt_baselines", folder, "orjson"),
        )
    detail = f"{ours:.2f} s against {plain:.2f} s"
    yield Figure("convert, against the narrow repair", plain / ours, 2.5, detail=detail)
    yield Figure("convert, against that with orjson", rust / ours, 0, detail=f"{rust:.2f} s")


def run(scratch):
    folder = archive(scratch)
    frames = sum(len(steps) for steps, _, _ in load_tables(folder))
    size = sum(path.stat().st_size for path in folder.iterdir())
    jobs = (
        lambda: parse_each_line(folder),
        lambda: parse_each_line(folder, repaired),
        lambda: parse_each_line(folder, repaired, orjson.loads),
        lambda: parse_with_arrow(folder),
        lambda: load_tables(folder),
        lambda: load_and_featurize(folder),
    )
    lines, narrow, rust, arrow, load, both = (best_seconds(job)[0] for job in jobs)
    detail = f"{load:.2f} s against {lines:.1f} s; {frames:,} frames, {size / 1e6:.0f} MB"
    yield Figure("load, against json.loads", lines / load, 10, detail=detail)
    yield Figure("load, against the narrow repair", narrow / load, 0, detail=f"{narrow:.1f} s")
    yield Figure("load, against that with orjson", rust / load, 0, detail=f"{rust:.1f} s")
    yield Figure("load, against pyarrow.json", arrow / load, 4, detail=f"{arrow:.1f} s")
    yield Figure("load and featurize, against json.loads", lines / both, 6, detail=f"{both:.2f} s")
    yield Figure("load and featurize, against the narrow repair", narrow / both, 0)
    peak = peak_memory_gb(load_and_featurize, folder)
    yield Figure("load and featurize: peak memory", peak, 1.5, "GB", at_most=True)
    yield from converting(folder.absolute())
