"""From a recording to its rows in the index. This is the part that runs on workers."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rltoolkit._files.content import READ_ERRORS
from rltoolkit.episode import Episode
from rltoolkit.errors import Problem
from rltoolkit.game import Game, resolve
from rltoolkit.index.game_tables import as_arrow
from rltoolkit.loading.discovery import Job
from rltoolkit.loading.fingerprint import fingerprint
from rltoolkit.loading.registry import game_of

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
    """One episode's rows: its own in ``replays``, its game's tables, and its losses."""

    facts: dict[str, Any]
    problems: list[Problem]
    tables: dict[str, pa.Table] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.facts["replay"])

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
        return [*(each for replay in self.replays for each in replay.problems), *self.failures]

    @property
    def worth_retrying(self) -> bool:
        return any(problem.place in _PASSING_TROUBLE for problem in self.problems)


def storable(text: object) -> str:
    """A file's name may hold bytes that are no text, which DuckDB would refuse."""
    return str(text).encode("utf-8", "backslashreplace").decode("utf-8")


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode("ascii"), digest_size=8).hexdigest()


def stamps_of(jobs: Iterable[Job]) -> Iterator[str | None]:
    """For each, a digest of its reader and its files' paths, sizes and times; None if unknown.

    Take them before reading, so that a file that grows meanwhile is read again the next time.
    """
    readers: dict[tuple[int, int], str | None] = {}
    for job in jobs:
        game, files = job.game, job.recording.files
        if (key := (id(game.read), id(game.index_tables))) not in readers:
            readers[key] = _fingerprint_of(game)
        try:
            states = [(str(f), f.size, f.disk_path.stat().st_mtime_ns) for f in files]
        except READ_ERRORS:
            yield None
        else:
            yield readers[key] and _digest(game.name, readers[key], states)


def _fingerprint_of(game: Game) -> str | None:
    try:
        return fingerprint(game.read, game.index_tables)
    except Exception:  # Such as a hook that cannot be imported, which making the rows reports.
        return None


def rows_of_job(job: Job) -> Rows:
    files = job.recording.files
    paths = [storable(file) for file in files]
    sources = list(dict.fromkeys(storable(file.disk_path) for file in files))
    # A zip that could not be opened before is listed under its own path.
    rows = Rows([*paths, *sources], [{"path": path} for path in paths])
    episodes, rows.failures = job.read()
    taken = set()
    for episode in episodes:
        replay = _replay_of(episode, job.game_of(episode), sources)
        while replay.id in taken:  # A game may give two episodes of one file the same name.
            replay.facts["replay"] = _digest(replay.id)
        taken.add(replay.id)
        rows.replays.append(replay)
    return rows


def rows_of_episode(episode: Episode) -> Rows:
    """It leaves no stamp, because its files may have changed since it was loaded."""
    sources = [storable(file) for file in episode.files]
    return Rows(replays=[_replay_of(episode, game_of(episode), sources)])


def rows_of_problem(problem: Problem) -> Rows:
    """For a problem that belongs to no recording, such as a zip that cannot be opened."""
    return Rows([storable(problem.file)], failures=[problem])


def replay_id(episode: Episode) -> str:
    """The same in every index and at every run, so that links to a replay last."""
    if episode.files:
        return _digest(episode.game, episode.name, episode.files[0])
    numbers = episode.steps.select_dtypes("number")
    content = int(pd.util.hash_pandas_object(numbers).sum())
    return _digest(episode.game, episode.name, _meta_text(episode), content)


def _replay_of(episode: Episode, game: Game | None, sources: list[str]) -> Replay:
    facts = {
        column: storable(value) if kind is str else value
        for column, kind in _META_COLUMNS.items()
        if type(value := episode.meta.get(column)) is kind and (kind is str or value in _INT64)
    }
    facts |= {
        "replay": replay_id(episode),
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
    replay = Replay(facts, list(episode.problems))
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
