"""Xenon campaigns: long regression runs of an autopilot, each in a ``NAME.validation`` folder.

`rltoolkit.load` reads them. The functions here take the episode that it gives.
"""

import importlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal

from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.xenon import layout
from rltoolkit.games.xenon.keys import Spellings, Vocabulary

if TYPE_CHECKING:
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

# Imported on first use, since every `load` offers its files to this game first.
_HOMES = {
    **dict.fromkeys(__all__, "analysis"),
    **dict.fromkeys(("hotspots", "profile", "slowdowns"), "timing"),
    **{"compare": "comparison", "monitor": "monitoring", "rederive": "evidence"},
}
_usual_vocabulary = cache(Vocabulary.of)


def Xenon(
    *,
    keys: Spellings | None = None,
    events: Spellings | None = None,
    columns: Sequence[str] | Literal["all"] | None = None,
) -> Game:
    """The reader of campaign folders.

    Args:
        keys: our name for a key, to its spelling or spellings in your files, which are tried
            before the built-in ones: ``{"frame": "tick", "x": "ship.position.x"}``.
        events: the same for the names of events: ``{"damage": "ouch"}``.
        columns: which of the trace's keys become columns of ``steps``, by our names or their own.
            By default, those that we know. ``"all"`` keeps every key, and is much slower.
    """
    if columns is not None and columns != "all":
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
    usual = keys is None and events is None
    vocabulary = _usual_vocabulary() if usual else Vocabulary.of(keys, events)
    return Game(
        "xenon",
        find=layout.find,
        read=partial(_read, vocabulary=vocabulary, columns=columns),
        scene="rltoolkit.games.xenon.scene:scene",
        sample="rltoolkit.games.xenon.sim.sample:write_sample",
    )


def _read(recording: Recording, vocabulary: Vocabulary, columns: Any) -> Iterator[Episode]:
    from rltoolkit.games.xenon.reader import read

    return read(recording, vocabulary, columns)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
