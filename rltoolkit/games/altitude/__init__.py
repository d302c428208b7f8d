"""Altitude: replays, hitboxes and bots. docs/altitude.md describes the tables."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording

# Imported on first use, so that looking for another game's files loads no protobuf or numba.
_HOMES = {
    "Bot": "bot.config",
    "BotConfig": "bot.config",
    "BotController": "controller",
    "BotServer": "bot.client",
    "Controls": "schema",
    "Hitboxes": "hitboxes",
    "Observer": "live",
    "Update": "schema",
    "episode_from_updates": "reader",
    "iter_updates": "stream",
    "round_robin": "sim.league",
    "write_replay": "stream",
}

__all__ = ["Altitude", *_HOMES]


def Altitude() -> Game:
    """Altitude's replays: ``.pb`` or ``.pb.gz`` files, gzipped or not."""
    from rltoolkit.games.altitude.features import FEATURES

    return Game(
        "altitude",
        _find,
        _read,
        features=FEATURES,
        scene="rltoolkit.games.altitude.scene:scene",
        sample="rltoolkit.games.altitude.sim.sample:write_sample",
        index_tables="rltoolkit.games.altitude.index_tables:index_tables",
    )


def _find(files: Sequence[File]) -> Iterator[Recording]:
    for file in files:
        if file.name.endswith(".pb"):
            # With its copy mark: a copy that differs is read too, and needs a name of its own.
            name = file.path.name
            yield Recording(name[: name.lower().rindex(".pb")], (file,))


def _read(recording: Recording) -> Iterable[Episode]:
    from rltoolkit.games.altitude.reader import read

    return read(recording)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
