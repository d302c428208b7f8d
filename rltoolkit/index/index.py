"""`Index`: an archive of recordings as a DuckDB file."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rltoolkit._files.atomic import StrPath
from rltoolkit._files.inputs import Source
from rltoolkit._files.listing import list_files
from rltoolkit.episode import Demos, Episode
from rltoolkit.errors import FormatError
from rltoolkit.game import Game
from rltoolkit.identity import Identity
from rltoolkit.index import copies, database, links, ratings
from rltoolkit.index.paths import is_as_indexed, on_disk, storable
from rltoolkit.index.updating import Added, Update
from rltoolkit.loading.discovery import Read, find_jobs
from rltoolkit.loading.reading import Reading, Scan, take_over
from rltoolkit.loading.registry import game_named

_FILE_NAME = "index.duckdb"


class Index:
    """A DuckDB file that lists replays, with their players, kills, goals and so on.

    Args:
        path: the file, which `add` makes, or a folder for ``index.duckdb``. By default, that
            file in the folder ``DATA_DIR``, or else in ``data``.
        timeout: seconds to wait while another process holds the file, before a TimeoutError.

    No connection stays open between calls, so other processes can use the file meanwhile. The
    empty file ``<index>.lock`` keeps their turns fair.

    A game's own tables and columns may have any printable name, which is stored in lower case.
    Reserved are the tables ``replays`` and ``errors``, the views and names that start with ``_``;
    the columns ``replay`` and ``rowid``; and in ``players`` also ``player``, ``game`` and
    ``started``. A column holds booleans, numbers, text, categories, times (as UTC), dates or lists
    of those. It takes the type of its first value, but whole numbers become floats when needed.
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

        A recording is skipped if its game's ``version`` and options, and its files' paths, sizes
        and times, are as before. A changed one is replaced, and every loss is listed in the table
        ``errors``. Copies of one recording give one replay. What has gone from a folder is
        forgotten, unless the folder is missing or has no file at all, as when it is unplugged.
        Work is committed in batches, so after a crash the next call carries on. Episodes in memory
        are always written, since their files may have changed after they were loaded.

        Returns the counts ``replays``, ``replaced``, ``skipped``, ``failed``, ``problems`` and
        ``forgotten``.

        Args:
            game: as for `load`.
            executor: reads the files, instead of this process's threads. Its workers must see
                them at the same paths. Episodes in memory are never sent to it.
        """
        found = _reading_or_episodes(source, game)
        if isinstance(found, Reading) and not (found.jobs or database.exists(self.path)):
            raise found.nothing_readable()
        update = Update(self.path, self.timeout, executor)
        if isinstance(found, Reading):
            update.add_files(found)
        else:
            update.add_episodes(found)
        added = update.counts()
        # Only now, since what is broken may have been listed as whole.
        if (
            isinstance(found, Reading)
            and not found.jobs
            and (found.problems or not added.forgotten)
        ):
            raise found.nothing_readable()
        update.warn()
        return added

    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """The result of a query, which cannot change the index.

        Pass text such as nicks as ``parameters``, for ``?`` or ``$name`` in the query.
        """
        with database.reading(self.path, self.timeout) as connection:
            return connection.execute(query, parameters).df()

    def ratings(self, by: str = "player", *, game: str | None = None) -> pd.DataFrame:
        """Rate players from goals, allowing for team-mates, opponents, planes and sides.

        Each goal counts for a player's last spawn before it, until they have had no plane for 20
        seconds. A replay with no goals counts its winner as one, with each player weighted by their
        time alive. Whoever was at neither has no row. An outcome among more than two sides is split
        among the winner's contests, and a contest of over 128 players is left out.

        Ratings are pulled toward 0 by a normal prior whose spread is learned. If most players have
        only a match or two it comes out a little small, and so do the intervals. These widen if
        matches vary more than chance allows, and stay wide for players who are always together.
        Beyond the 1,000 busiest players they are approximated, by belief propagation.

        Args:
            by: ``"player"``, or ``"plane"`` for the planes' effects, allowing for their pilots.
            game: a game's name, if the index has outcomes of several.

        Returns:
            Best first: ``player`` and ``nick``, or else ``plane``; ``rating``, the log-odds of
            scoring the next goal, one against one with the average; ``low`` and ``high``, its 95%
            interval; and ``games``, the replays that counted.
        """
        if by not in ("player", "plane"):
            raise ValueError(f"by must be 'player' or 'plane', not {by!r}.")
        with database.reading(self.path, self.timeout) as connection:
            games = connection.execute("SELECT DISTINCT game FROM replays").df().game.tolist()
            if game is not None and game not in games:
                raise ValueError(f"{self.path} has replays of {sorted(games)}, not {game!r}.")
            members = ratings.read_contests(connection, game)
        if len(rated := sorted(set(members.game))) > 1:
            raise ValueError(f"Each game has its own ratings. Give game= as one of {rated}.")
        return ratings.rate(members)[by]

    def load(self, replay: str, *, game: Game | str | None = None) -> Episode:
        """Read the episode that has this ``replay`` id, or had it before it grew or was cut.

        ``game`` is as for `load`. A game of your own needs it, unless it is registered.
        """
        query = "SELECT replay, game, name, path, sources FROM replays WHERE replay = ?"
        if (found := self.sql(query, [current_id(self, replay)])).empty:
            raise KeyError(f"{self.path} has no replay {replay!r}; see the table replays.")
        replay, own_game, name, path, sources = found.iloc[0]
        if pd.isna(path):
            raise FormatError(name, "path", "it was indexed from memory", "Index its saved file.")
        known = state = None
        with database.reading(self.path, self.timeout) as connection:
            if database.is_current(connection):
                known = copies.stored(connection, [replay]).get(replay)
                query = "SELECT max(state) FROM _files WHERE path = ?"
                [(state,)] = connection.execute(query, [path]).fetchall()
        unchanged = known is None or (state is not None and is_as_indexed(path, state))
        pick = partial(_pick, known, name if unchanged else None)
        return _read_episode(own_game, name, path, sources, game, pick)

    def prune(self) -> int:
        """Bring every indexed file up to date, and return how many replays were forgotten.

        Files that have gone are forgotten, and those that have changed are read again. One that
        was added with a `Game` object, or whose game is not registered, cannot be: its rows go, and
        ``errors`` says to add it again.
        """
        self.sql("SELECT 1")  # A mistyped path must not become an empty index.
        update = Update(self.path, self.timeout)
        update.prune()
        update.warn()
        return update.counts().forgotten

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"


def current_id(index: Index, replay: str) -> str | None:
    """The id in ``replays`` that ``replay`` leads to: itself, or a fuller or shorter copy's."""
    if len(index.sql("SELECT 1 FROM replays WHERE replay = ?", [replay])):
        return replay
    database.prepare(index.path, index.timeout)
    with database.reading(index.path, index.timeout) as connection:
        return links.present_ids(connection, [replay]).get(replay)


def _pick(known: Identity | None, name: str | None, found: list[Read]) -> Episode | None:
    """The one that was indexed. Other options may change its identity, but not its ``name``."""
    for episode, own, _ in found:
        if known and (own.id == known.id or own.is_part_of(known) or known.is_part_of(own)):
            return episode
    named = (e for e, *_ in found if name and (storable(e.name) == name or len(found) == 1))
    return next(named, None)


def _reading_or_episodes(source: Any, game: Game | str | None) -> Reading | Iterable[Episode]:
    if isinstance(source, Scan | Demos):
        return take_over(source) or source
    if isinstance(source, Episode):
        return [source]
    if isinstance(source, str | os.PathLike):
        return Reading(source, game, strict=False)
    entries = iter(source)
    if (first := next(entries, None)) is None:
        return []
    entries = itertools.chain([first], entries)
    return entries if isinstance(first, Episode) else Reading(entries, game, strict=False)


def _read_episode(
    own_game: str,
    name: str,
    path: str,
    sources: Iterable[str],
    game: Game | str | None,
    pick: Callable[[list[Read]], Episode | None],
) -> Episode:
    remedy = "Put it back, or index its folder again."
    listing = list_files(filter(None, map(on_disk, sources)))
    present = set(map(storable, listing.files))
    if path not in present:
        cause = next(iter(listing.problems), None)
        raise cause.as_error() if cause else FormatError(path, "path", "the file has gone", remedy)
    known = game is not None or game_named(own_game) is not None
    # Detection comes last: Parquet needs no game, and a reader may give another game's episodes.
    readers: list[Game | str | None] = [game] if game else [own_game, None] if known else [None]
    for reader in readers:
        jobs, problems = find_jobs(listing, reader)
        failures = [problem for problem in problems if storable(problem.file) == path]
        for job in jobs:
            if path in map(storable, job.recording.files):
                found, failures = job.read()
                if episode := pick([r for r in found if game or r.episode.game == own_game]):
                    return episode
                failures = [problem for problem in failures if problem.lost != "nothing"]
                if failures and known:
                    raise failures[0].as_error()
    if known:
        gone = FormatError(path, "path", f"it no longer gives {name}", remedy)
        raise failures[0].as_error() if failures else gone
    raise FormatError(
        path,
        "game",
        f"this is a replay of {own_game}, a game that is not registered",
        "Pass game= to Index.load, or call rltoolkit.register first. For the replay browser, "
        "name the game under the entry-point group rltoolkit.games.",
    )
