"""From a recording to its rows in the index. This is the part that runs on workers."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from rltoolkit._files.inputs import state_of
from rltoolkit.episode import Episode
from rltoolkit.errors import Problem
from rltoolkit.game import Game, resolve, stamp_of
from rltoolkit.identity import Identity, identity_of
from rltoolkit.index.game_tables import as_arrow
from rltoolkit.index.paths import on_disk, storable
from rltoolkit.loading.discovery import Job, Read, rank_of
from rltoolkit.loading.registry import game_of

#: In ``_files``, the ``asked`` of a file whose game was detected.
DETECTED = ""
#: The scalars of an episode's ``meta`` that have a column in ``replays``, whatever its game.
_META_COLUMNS: dict[str, Any] = {
    "map": str,
    "server": str,
    "winner": str,
    "players": int,
    "kills": int,
    "goals": int,
}
_INT64 = range(-(2**63), 2**63)
# Problems at these places can pass with no change to the file, as when permissions are mended.
_PASSING_TROUBLE = ("reading", "indexing")


@dataclass
class Replay:
    """One episode's rows: its own in ``replays``, its game's tables, and its losses.

    Attributes:
        rank: its place among its copies, which no other episode has; None if it has no files.
        listed: false for a copy, which gets a row in ``errors`` and none in ``replays``.
    """

    facts: dict[str, Any]
    problems: list[Problem]
    identity: Identity
    rank: str | None
    tables: dict[str, pa.Table] = field(default_factory=dict)
    listed: bool = True

    @property
    def id(self) -> str:
        return self.identity.id

    def report(self, what: str, lost: str, remedy: str) -> None:
        file = self.facts["path"] or self.facts["name"]
        self.problems.append(Problem(file, "indexing", what, lost, remedy))


@dataclass
class Rows:
    """What one recording, one stray file or one episode in memory adds to the index.

    Attributes:
        paths: the files whose earlier rows these replace.
        files: rows for ``_files``.
        failures: the problems that belong to no episode, but to the first of ``paths``.
    """

    paths: list[str] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    replays: list[Replay] = field(default_factory=list)
    failures: list[Problem] = field(default_factory=list)

    @property
    def problems(self) -> list[Problem]:
        listed = (replay for replay in self.replays if replay.listed)
        return [*(each for replay in listed for each in replay.problems), *self.failures]

    @property
    def worth_retrying(self) -> bool:
        return any(problem.place in _PASSING_TROUBLE for problem in self.problems)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode("ascii"), digest_size=8).hexdigest()


def files_of(jobs: Iterable[Job], asked: str | None) -> Iterator[list[dict[str, Any]]]:
    """Each one's rows for ``_files``.

    Take them before reading, so that a file that grows meanwhile is read again the next time.
    """
    for job in jobs:
        game = job.game
        states = {storable(file): state_of(file.disk_path) for file in job.recording.files}
        stamp = _digest(game.name, stamp_of(game, game.read, game.index_tables), states)
        yield [
            {"path": path, "stamp": stamp, "state": state, "game": game.name, "asked": asked}
            for path, state in states.items()
        ]


def rows_of_job(job: Job) -> Rows:
    sources = list(dict.fromkeys(storable(file.disk_path) for file in job.recording.files))
    found, failures = job.read()
    replays = (_replay_of(read, job.game_of(read.episode), sources) for read in found)
    return Rows(replays=list({each.rank: each for each in replays}.values()), failures=failures)


def rows_of_episode(episode: Episode) -> Rows:
    """It leaves no stamp, because its files may have changed since it was loaded."""
    sources = [storable(file) for file in episode.files]
    read = Read(episode, identity_of(episode, game := game_of(episode)), rank_of(episode))
    return Rows(replays=[_replay_of(read, game, sources)])


def rows_of_problems(problems: Iterable[Problem], asked: str | None) -> Iterator[Rows]:
    """For problems that belong to no recording, such as a zip that cannot be opened."""
    by_path = defaultdict(list)
    for problem in problems:
        by_path[storable(problem.file)].append(problem)
    for path, failures in by_path.items():
        yield Rows([path], [{"path": path, "asked": asked}], failures=failures)


def rows_of_unread(paths: list[str], left: list[str], game: str | None) -> Rows:
    """Forgets a recording that cannot be read again, and reports any files that are ``left``."""
    what = "it has changed, or a copy of it has, and the game that read it is not at hand"
    remedy = "Add it to the index again, with game= or with the game registered."
    files = [
        {"path": path, "stamp": _digest(left), "state": state_of(found), "game": game}
        for path in left
        if (found := on_disk(path))
    ]
    failures = [Problem(path, "pruning", what, "its rows", remedy) for path in left[:1]]
    return Rows([*left, *paths], files, failures=failures)


def error_rows(
    problems: Iterable[Problem], replay: str | None, path: str | None
) -> list[dict[str, Any]]:
    columns = "file", "place", "reason", "lost", "remedy"
    texts = (map(storable, (p.file, p.place, p.what, p.lost, p.remedy)) for p in problems)
    owner = {"replay": replay, "path": path}
    return [dict(zip(columns, text, strict=True)) | owner for text in texts]


def _replay_of(read: Read, game: Game | None, sources: list[str]) -> Replay:
    episode, identity, rank = read
    facts = {
        column: storable(value) if kind is str else value
        for column, kind in _META_COLUMNS.items()
        if type(value := episode.meta.get(column)) is kind and (kind is str or value in _INT64)
    }
    facts |= {
        "replay": identity.id,
        "game": episode.game,
        "name": storable(episode.name),
        "started": _in_utc(episode.meta.get("started")),
        "frames": episode.frames,
        "fps": episode.fps,
        "seconds": episode.frames / episode.fps if episode.fps else None,
        "path": storable(episode.files[0]) if episode.files else None,
        "sources": sources,
        "meta": _meta_text(episode),
    }
    own_rank = f"{storable(rank)} {facts['name']} {identity.id}" if episode.files else None
    replay = Replay(facts, list(episode.problems), identity, own_rank)
    try:
        if game and game.index_tables:
            replay.tables = as_arrow(resolve(game.index_tables)(episode), replay.report)
    except Exception as error:  # As in reading, one bad file never stops a folder.
        what = f"making its rows failed with {type(error).__name__}: {error}"
        replay.report(what, "all but its row in replays", "Check the game's index_tables.")
    return replay


def _meta_text(episode: Episode) -> str:
    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)

    return storable(json.dumps(episode.meta, ensure_ascii=False, default=plain))


def _in_utc(started: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(started)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (TypeError, ValueError, OverflowError):
        return None
