"""`Index`: an archive of recordings as a DuckDB file."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rltoolkit._files.atomic import StrPath
from rltoolkit._files.inputs import Source
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.episode import Demos, Episode
from rltoolkit.errors import DataWarning, FormatError
from rltoolkit.game import Game
from rltoolkit.index import database, rows, writing
from rltoolkit.index.rows import Rows
from rltoolkit.loading.discovery import Job, find_jobs
from rltoolkit.loading.reading import Scan, take_over
from rltoolkit.loading.registry import game_named

_FILE_NAME = "index.duckdb"


@dataclass
class Added:
    """What one `Index.add` did.

    Attributes:
        replays: episodes written. ``replaced`` earlier ones made way for them.
        skipped: recordings that had not changed.
        failed: recordings and stray files that gave no episode.
        problems: rows written to ``errors``.
    """

    replays: int = 0
    replaced: int = 0
    skipped: int = 0
    failed: int = 0
    problems: int = 0


class Index:
    """A DuckDB file that lists replays, with their players, kills, goals and so on.

    Args:
        path: the file, which `add` makes, or a folder for ``index.duckdb``. By default, that
            file in the folder ``DATA_DIR``, or else in ``data``.
        timeout: seconds to wait while another process holds the file, before a TimeoutError.

    No connection stays open between calls, so other processes can use the file meanwhile.
    """

    def __init__(self, path: StrPath | None = None, *, timeout: float = 15) -> None:
        if path is None:
            path = Path(os.environ.get("DATA_DIR") or "data", _FILE_NAME)
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir():
            self.path /= _FILE_NAME
        self.timeout = timeout

    def add(
        self,
        source: Source | Episode | Iterable[Episode],
        *,
        game: Game | str | None = None,
        executor: Executor | None = None,
    ) -> Added:
        """Index whatever `load` takes, a `scan`, or episodes already in memory.

        A recording is skipped if its reader, the reader's options and its files' paths, sizes
        and times are as before. A changed one is replaced, and every loss is listed in the table
        ``errors``. Work is committed in batches, so after a crash the next call carries on.

        Args:
            game: as for `load`.
            executor: reads the files, instead of this process's threads. Its workers must see
                them at the same paths. Episodes in memory are never sent to it.
        """
        added, first_problem = Added(), None
        for batch in writing.batches(self._read(source, game, executor, added)):
            with database.writing(self.path, self.timeout) as connection:
                added.replaced += writing.write(connection, batch)
            for result in batch:
                added.replays += len(result.replays)
                added.failed += not result.replays
                added.problems += len(result.problems)
                first_problem = first_problem or next(iter(result.problems), None)
        if first_problem:
            warnings.warn(
                f"{added.problems} problem{'s' * (added.problems > 1)} in indexing; everything "
                f"else was kept. See the table errors. The first: {first_problem}",
                DataWarning,
                stacklevel=2,
            )
        return added

    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """The result of a query, which cannot change the index.

        Pass text such as nicks as ``parameters``, for ``?`` or ``$name`` in the query.
        """
        with database.reading(self.path, self.timeout) as connection:
            return connection.execute(query, parameters).df()

    def load(self, replay: str, *, game: Game | str | None = None) -> Episode:
        """Read the episode with this ``replay`` id from its files. ``game`` is as for `load`."""
        query = "SELECT game, name, path, sources FROM replays WHERE replay = ?"
        if (found := self.sql(query, [replay])).empty:
            raise KeyError(f"{self.path} has no replay {replay!r}; see the table replays.")
        own_game, name, path, sources = found.iloc[0]
        if pd.isna(path):
            raise FormatError(name, "path", "it was indexed from memory", "Index its saved file.")
        remedy = "Put it back, or index its folder again and prune the index."
        if not (present := list(dict.fromkeys(filter(None, map(_on_disk, sources))))):
            raise FormatError(path, "path", "the file has gone", remedy)
        known = game is not None or game_named(own_game) is not None
        # Detection comes last: Parquet needs no game, and a reader may give another's episodes.
        readers: list[Game | str | None] = [game] if game else [own_game, None] if known else [None]
        for job in (job for reader in readers for job in find_jobs(present, reader)[0]):
            if path in map(str, job.recording.files):
                episodes, failures = job.read()
                for episode in episodes:
                    if (game or episode.game == own_game) and (
                        episode.name == name or len(episodes) == 1
                    ):
                        return episode
                if failures and known:
                    raise failures[0].as_error()
        if known:
            raise FormatError(path, "path", f"it no longer gives {name}", remedy)
        raise FormatError(
            path,
            "game",
            f"this is a replay of {own_game}, a game that is not registered",
            "Pass game= to Index.load, or call rltoolkit.register first. For the replay browser, "
            "name the game under the entry-point group rltoolkit.games.",
        )

    def prune(self) -> int:
        """Forget the replays whose files have been deleted or moved, and return how many."""
        query = "SELECT path FROM replays UNION SELECT path FROM errors"
        gone = [path for path in self.sql(query).path.dropna() if not _on_disk(path)]
        with database.writing(self.path, self.timeout) as connection:
            return writing.remove(connection, gone)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def _read(
        self, source: Any, game: Game | str | None, executor: Executor | None, added: Added
    ) -> Iterator[Rows]:
        if not isinstance(source, Scan | Demos):
            source = _as_scan_or_episodes(source, game)
        # This also meets a lock or a wrong path now, and not after a batch has been read.
        stamps = self._stamps()
        if (reading := take_over(source)) is None:
            yield from _read_episodes(source)
            return
        yield from map(rows.rows_of_problem, reading.loose_problems)
        stamped = zip(reading.jobs, rows.stamps_of(reading.jobs), strict=True)
        changed = [(job, stamp) for job, stamp in stamped if not _unchanged(job, stamp, stamps)]
        added.skipped = len(reading.jobs) - len(changed)
        del stamps
        results = ordered_map(rows.rows_of_job, [job for job, _ in changed], executor)
        results = progress(results, "Indexing", "recording", len(changed))
        for result, (_, stamp) in zip(results, changed, strict=True):
            result.files = [file | {"stamp": stamp} for file in result.files]
            reading.report(result.problems)
            yield result

    def _stamps(self) -> dict[str, str]:
        connect = database.reading if database.exists(self.path) else database.writing
        with connect(self.path, self.timeout) as connection:
            return dict(connection.execute("SELECT path, stamp FROM _files").fetchall())


def _as_scan_or_episodes(source: Any, game: Game | str | None) -> Iterable[Episode]:
    if isinstance(source, Episode):
        return [source]
    if isinstance(source, str | os.PathLike):
        return Scan(source, game, strict=False)
    entries = iter(source)
    if (first := next(entries, None)) is None:
        return []
    entries = itertools.chain([first], entries)
    return entries if isinstance(first, Episode) else Scan(entries, game, strict=False)


def _read_episodes(episodes: Iterable[Episode]) -> Iterator[Rows]:
    if isinstance(episodes, Demos):
        yield from map(rows.rows_of_problem, episodes._loose_problems)
    seen: set[str] = set()
    for result in progress(ordered_map(rows.rows_of_episode, episodes), "Indexing", "episode"):
        if (replay := result.replays[0].id) not in seen:
            seen.add(replay)
            yield result


def _unchanged(job: Job, stamp: str | None, stamps: Mapping[str, str]) -> bool:
    known = {stamps.get(rows.storable(file)) for file in job.recording.files}
    return None not in known and known == {stamp}


def _on_disk(path: str) -> Path | None:
    """The file or folder at ``path``, or the zip that it names a member of."""
    if Path(path).exists():
        return Path(path)
    return next((parent for parent in Path(path).parents if parent.is_file()), None)
