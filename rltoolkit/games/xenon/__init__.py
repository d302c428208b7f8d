"""Xenon campaigns: long regression runs of an autopilot, each in a ``NAME.validation`` folder.

`rltoolkit.load` reads them. The functions here take the episode that it gives.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.xenon import consistency, layout, reader
from rltoolkit.games.xenon.analysis import (
    boss_sections,
    checkpoint_before,
    checkpoints,
    completion,
    damage,
    lives,
    shop_ledger,
    timeline,
    wall_stalls,
)
from rltoolkit.games.xenon.comparison import compare
from rltoolkit.games.xenon.evidence import rederive
from rltoolkit.games.xenon.keys import TRACE_KEYS, Spellings, Vocabulary
from rltoolkit.games.xenon.monitoring import monitor
from rltoolkit.games.xenon.timing import hotspots, profile, slowdowns

__all__ = [
    "Xenon",
    "boss_sections",
    "checkpoint_before",
    "checkpoints",
    "compare",
    "completion",
    "damage",
    "hotspots",
    "lives",
    "monitor",
    "profile",
    "rederive",
    "shop_ledger",
    "slowdowns",
    "timeline",
    "wall_stalls",
]


def Xenon(
    *,
    keys: Spellings | None = None,
    events: Spellings | None = None,
    columns: Sequence[str] | Literal["all"] | None = None,
) -> Game:
    """The reader of campaign folders.

    Older runs keep their trace and videos beside the folder, and are found there. Paths that were
    written on another machine are matched by name. The checkpoint index is ``index.json``, any
    ``checkpoint*.json``, their ``.jsonl`` forms, or any JSON file that names saves.

    An event's unknown keys become columns, with the prefix ``recorded_`` if the name is taken.
    Events that are repeated, as in a log that was joined twice, are read once.

    Args:
        keys: our name for a key, to its spelling or spellings in your files, which are tried
            before the built-in ones: ``{"frame": "tick", "x": "ship.position.x"}``.
        events: the same for the names of events: ``{"damage": "ouch"}``.
        columns: which of the trace's keys become columns of ``steps``, by our names or their own.
            By default, those that we know. ``"all"`` keeps every key, and is much slower.
    """
    if columns is not None and columns != "all":
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
    return Game(
        "xenon",
        find=layout.find,
        read=partial(_read, vocabulary=Vocabulary.of(keys, events), columns=columns),
        scene="rltoolkit.games.xenon.scene:scene",
        sample="rltoolkit.games.xenon.sim.sample:write_sample",
        version=2,
        identity={
            "steps": TRACE_KEYS,
            "events": ("type", "x", "y", "health", "damage", "cash_after"),
            "timings": ("decision_ms",),
            "meta": ("documents.manifest",),
        },
    )


def _read(recording: Recording, **options: Any) -> Iterator[Episode]:
    for run in reader.read(recording, **options):
        consistency.check(run, recording)
        yield run
