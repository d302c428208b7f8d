"""Reading NTT recordings, on `ntt_archive`, with the files in the system's cache.

The baseline repairs each line with regular expressions and parses it with ``json.loads``. The
Arrow rival repairs each episode's text at once and parses it with ``pyarrow.json`` on all cores.
Neither builds tables or infers anything. Each time is the best of two.
"""

import io
import json
import re
from itertools import groupby

import pyarrow.json

import rltoolkit as rl
from tests.benchmarks.measure import Figure, best_seconds, peak_memory_gb
from tests.benchmarks.ntt_archive import archive

_RACE, _OBJECT = re.compile(rb'"race":([^,]+)'), re.compile(rb"ref object ")


def _repaired(text):
    return _OBJECT.sub(b"", _RACE.sub(rb'"race":"\1"', text))


def parse_each_line(folder):
    for path in sorted(folder.iterdir()):
        for line in path.read_bytes().splitlines():
            json.loads(_repaired(line))


def parse_with_arrow(folder):
    for _, parts in groupby(sorted(folder.iterdir()), lambda path: path.name.split("_part")[0]):
        pyarrow.json.read_json(io.BytesIO(_repaired(b"".join(p.read_bytes() for p in parts))))


def load_tables(folder):
    return [(episode.steps, episode.entities, episode.events) for episode in rl.load(folder)]


def load_and_featurize(folder):
    return rl.featurize(rl.load(folder))


def run(scratch):
    folder = archive(scratch)
    frames = sum(len(steps) for steps, _, _ in load_tables(folder))
    size = sum(path.stat().st_size for path in folder.iterdir())
    jobs = (parse_each_line, parse_with_arrow, load_tables, load_and_featurize)
    lines, arrow, load, both = best_seconds(
        *(lambda job=job: job(folder) for job in jobs), repeats=2
    )
    detail = f"{load:.2f} s against {lines:.1f} s; {frames:,} frames, {size / 1e6:.0f} MB"
    yield Figure("load, against json.loads", lines / load, 10, detail=detail)
    yield Figure("load, against pyarrow.json", arrow / load, 4, detail=f"{arrow:.2f} s")
    yield Figure("load and featurize, against json.loads", lines / both, 6, detail=f"{both:.2f} s")
    peak = peak_memory_gb(load_and_featurize, folder)
    yield Figure("load and featurize: peak memory", peak, 1.5, "GB", at_most=True)
