"""Each plot on a million rows of ``steps``, from the call to a finished PNG.

The episodes are the first of each synthetic sample, repeated end to end with every table, so they
have a long recording's entities, events and levels too. A figure is the best of two runs, and
includes building the game's scene. The target is what still feels interactive in a notebook.
"""

import io

import numpy as np
import pandas as pd

import rltoolkit as rl
from rltoolkit.viz.plot import style
from tests.benchmarks.measure import Figure, best_seconds

ROWS, TARGET_SECONDS = 1_000_000, 2.0
PLOTS = {
    "ntt": ("timeline", "path", "heatmap", "inputs", "score"),
    "altitude": ("timeline", "path", "heatmap", "inputs", "score", "kills", "possession"),
}


def repeated(episode, rows):
    """``episode`` played over and over, until its ``steps`` has at least ``rows``."""
    times = -(-rows // len(episode.steps))
    tables = {}
    for name in episode.table_names:
        table = episode.table(name)
        if "frame" in table:
            shifts = np.arange(times).repeat(len(table)) * episode.frames
            table = pd.concat([table] * times, ignore_index=True)
            table["frame"] += shifts
        tables[name] = table
    standard = {name: tables.pop(name) for name in ("steps", "entities", "events")}
    span = {"frames": episode.frames * times, "fps": episode.fps}
    return rl.Episode(episode.game, "long", **span, **standard, tables=tables, meta=episode.meta)


def png(name, episode):
    with style.off_screen():
        drawn = getattr(rl.plot, name)(episode)
    ax = next(iter(drawn.values())) if isinstance(drawn, dict) else drawn
    buffer = io.BytesIO()
    ax.figure.savefig(buffer, format="png")
    return buffer.getvalue()


def run(scratch):
    for game, names in PLOTS.items():
        episode = repeated(rl.load(rl.sample(game))[0], ROWS)
        detail = f"{len(episode.steps):,} steps, {len(episode.entities):,} entities"
        for name in names:
            (seconds,) = best_seconds(lambda name=name, e=episode: png(name, e), repeats=2)
            yield Figure(f"plot.{name}, {game}", seconds, TARGET_SECONDS, "s", True, detail)
