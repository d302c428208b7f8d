"""From a recording to its rows in the index. This is the part that runs on workers."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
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
from rltoolkit.index.schema import ARROW_SCHEMAS, GAME_TABLES
from rltoolkit.loading.discovery import Job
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
class Rows:
    """What one recording, or one episode in memory, adds to the index.

    Attributes:
        paths: the files whose earlier rows these replace.
        replays: the ids of its episodes.
    """

    paths: list[str] = field(default_factory=list)
    replays: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    tables: dict[str, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))

    def append(self, table: str, records: list[dict[str, Any]]) -> None:
        if records:
            self.tables[table].append(pa.Table.from_pylist(records, ARROW_SCHEMAS[table]))


def storable(text: object) -> str:
    """A file's name may hold bytes that are no text, which DuckDB would refuse."""
    return str(text).encode("utf-8", "backslashreplace").decode("utf-8")


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode("ascii"), digest_size=8).hexdigest()


def stamp_of(job: Job) -> str | None:
    """A digest of its files' paths, sizes and times; None if one of them has gone."""
    try:
        states = [(str(f), f.size, f.disk_path.stat().st_mtime_ns) for f in job.recording.files]
    except READ_ERRORS:
        return None
    return _digest(job.game.name, states)


def rows_of_job(job: Job) -> Rows:
    # Taken before reading, so that a file that grows meanwhile is read again the next time.
    stamp = stamp_of(job)
    files = job.recording.files
    paths = [storable(file) for file in files]
    sources = list(dict.fromkeys(storable(file.disk_path) for file in files))
    # A zip that could not be opened before is listed under its own path.
    rows = Rows(paths=[*paths, *sources])
    episodes, failures = job.read()
    for episode in episodes:
        _add_episode(rows, episode, job.game_of(episode), sources)
    _add_problems(rows, failures, None, paths[0])
    if any(problem.place in _PASSING_TROUBLE for problem in rows.problems):
        stamp = None
    rows.append("_files", [{"path": path, "stamp": stamp} for path in paths])
    return rows


def rows_of_episode(episode: Episode) -> Rows:
    """It leaves no stamp, because its files may have changed since it was loaded."""
    rows = Rows()
    _add_episode(rows, episode, game_of(episode), [storable(file) for file in episode.files])
    return rows


def rows_of_problem(problem: Problem) -> Rows:
    """For a problem that belongs to no recording, such as a zip that cannot be opened."""
    rows = Rows(paths=[storable(problem.file)])
    _add_problems(rows, [problem], None, rows.paths[0])
    return rows


def replay_id(episode: Episode) -> str:
    """The same in every index and at every run, so that links to a replay last."""
    if episode.files:
        return _digest(episode.game, episode.name, episode.files[0])
    numbers = episode.steps.select_dtypes("number")
    content = int(pd.util.hash_pandas_object(numbers).sum())
    return _digest(episode.game, episode.name, _meta_text(episode), content)


def _add_episode(rows: Rows, episode: Episode, game: Game | None, sources: list[str]) -> None:
    replay = replay_id(episode)
    while replay in rows.replays:  # A game may give two episodes of one file the same name.
        replay = _digest(replay)
    path = storable(episode.files[0]) if episode.files else None
    problems = list(episode.problems)
    try:
        for table, content in _game_tables(episode, game, replay).items():
            rows.tables[table].append(content)
    except Exception as error:  # As in reading, one bad file never stops a folder.
        what = f"making its rows failed with {type(error).__name__}: {error}"
        lost, remedy = "all but its row in replays", "Check the game's index_tables."
        problems.append(Problem(path or episode.name, "indexing", what, lost, remedy))
    facts = {
        column: storable(value) if kind is str else value
        for column, kind in _META_COLUMNS.items()
        if type(value := episode.meta.get(column)) is kind and (kind is str or value in _INT64)
    }
    facts |= {
        "replay": replay,
        "game": episode.game,
        "name": storable(episode.name),
        "started": _in_utc(episode.meta.get("started")),
        "frames": episode.frames,
        "fps": episode.fps,
        "seconds": episode.frames / episode.fps if episode.fps else None,
        "problems": len(problems),
        "path": path,
        "sources": sources,
        "meta": _meta_text(episode),
    }
    rows.replays.append(replay)
    rows.append("replays", [facts])
    _add_problems(rows, problems, replay, path)


def _add_problems(
    rows: Rows, problems: Sequence[Problem], replay: str | None, path: str | None
) -> None:
    rows.problems += problems
    columns = "file", "place", "reason", "lost", "remedy"
    texts = (map(storable, (p.file, p.place, p.what, p.lost, p.remedy)) for p in problems)
    owner = {"replay": replay, "path": path}
    rows.append("errors", [dict(zip(columns, text, strict=True)) | owner for text in texts])


def _game_tables(episode: Episode, game: Game | None, replay: str) -> dict[str, pa.Table]:
    if game is None or game.index_tables is None:
        return {}
    tables = resolve(game.index_tables)(episode)
    return {name: _as_arrow(name, table, replay) for name, table in tables.items() if len(table)}


def _as_arrow(name: str, table: pd.DataFrame, replay: str) -> pa.Table:
    """``table`` in the stored types, with nulls for the columns that it lacks."""
    if name not in GAME_TABLES:
        raise ValueError(f"the index has no table {name!r}, only {', '.join(GAME_TABLES)}")
    schema = ARROW_SCHEMAS[name]
    if unknown := set(table.columns) - set(schema.names):
        raise ValueError(f"the table {name} has no column {', '.join(sorted(map(str, unknown)))}")
    columns = [pa.repeat(replay, len(table))] + [
        pa.array(table[column.name].array, from_pandas=True).cast(column.type)
        if column.name in table.columns
        else pa.nulls(len(table), column.type)
        for column in list(schema)[1:]
    ]
    return pa.Table.from_arrays(columns, schema=schema)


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
