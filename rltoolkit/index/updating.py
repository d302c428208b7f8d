"""Deciding which files to read, and bringing the index up to date with them."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rltoolkit._files import archives
from rltoolkit._files.inputs import File
from rltoolkit._files.listing import Listing, list_files
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.episode import Demos, Episode, count_of
from rltoolkit.errors import DataWarning, Problem
from rltoolkit.game import Game
from rltoolkit.index import copies, database, links, rows, writing
from rltoolkit.index.paths import is_as_indexed, on_disk, spellings, storable
from rltoolkit.index.rows import DETECTED, Rows
from rltoolkit.loading.discovery import DUPLICATE_PLACE, Job, find_jobs
from rltoolkit.loading.reading import Reading
from rltoolkit.loading.registry import game_named

# A copy that is read again may have changed, so that another must be read in turn.
_MOST_ROUNDS = 4
_KNOWN = f"""
SELECT path, stamp, state, game, asked, path IN ({copies.PENDING}) AS pending
FROM (
    SELECT path FROM _files UNION SELECT path FROM replays UNION SELECT path FROM errors
    UNION SELECT path FROM _sightings
) LEFT JOIN _files USING (path)
WHERE path IS NOT NULL
"""
_RIVALS = """
SELECT copy.path, kept.path, copy.replay = kept.replay
FROM _sightings copy JOIN _sightings kept ON kept.rank = copy.original
"""
# The places of problems that hide files without showing that they have gone.
_HIDING = ("link", "folder", "reading")


@dataclass
class Added:
    """What one `Index.add` did.

    Attributes:
        replays: episodes written. ``replaced`` earlier ones made way for them, or for a copy.
        skipped: recordings that had not changed.
        failed: recordings and stray files that gave no episode.
        problems: rows written to ``errors``, those of duplicates included.
        forgotten: replays that no file holds any more.
    """

    replays: int = 0
    replaced: int = 0
    skipped: int = 0
    failed: int = 0
    problems: int = 0
    forgotten: int = 0


class _Known(NamedTuple):
    """A path in the index, with its row in ``_files`` if it has one."""

    path: str
    stamp: str | None
    state: str | None
    game: str | None
    asked: str | None
    pending: bool

    @property
    def is_doubtful(self) -> bool:
        return self.state is None or not is_as_indexed(self.path, self.state)

    @property
    def is_readable(self) -> bool:
        """Whether this process can read it again as it was first read."""
        return self.asked is not None and (self.game is None or game_named(self.game) is not None)


class Update:
    """One call's changes to the index at ``path``, which is made or upgraded at once."""

    def __init__(self, path: Path, timeout: float, executor: Executor | None = None) -> None:
        self._path, self._timeout, self._executor = path, timeout, executor
        self.added = Added()
        self._first_problem: Problem | None = None
        # The file and reason of those that pruning meets again, which are no news.
        self._old_problems: set[tuple] = set()
        database.prepare(path, timeout)
        self._made_way: set[str] = set()

    def add_files(self, reading: Reading) -> None:
        """Afterwards the index is true for the folders that were given."""
        if strays := _no_longer_read(reading, known := self._known()):
            self._review(strays, known, reading.game)
            known = self._known()
        self._write(self._read_all(reading, known))
        self._settle_copies(reading.game)

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        self._write(_read_episodes(episodes))
        self._settle_copies(None)

    def prune(self) -> None:
        """Look again at every file that has changed or gone."""
        known = self._known()
        self._review([each for each in known if each.is_doubtful], known, None)
        self._settle_copies(None)

    def _review(self, doubted: list[_Known], known: list[_Known], game: Game | str | None) -> None:
        self._old_problems = set(self._rows("SELECT file, reason FROM errors"))
        self._look_again(doubted, known, game)
        self._old_problems = set()

    def counts(self) -> Added:
        if self._made_way:
            with database.reading(self._path, self._timeout) as connection:
                self.added.replaced = len(links.present_ids(connection, list(self._made_way)))
            self.added.forgotten = len(self._made_way) - self.added.replaced
        return self.added

    def warn(self) -> None:
        if self._first_problem:
            warnings.warn(
                f"{count_of(self.added.problems, 'problem')} in indexing; everything else was "
                f"kept. See the table errors. The first: {self._first_problem}",
                DataWarning,
                stacklevel=3,
            )

    def _rows(self, query: str) -> list[tuple]:
        with database.reading(self._path, self._timeout) as connection:
            return connection.execute(query).fetchall()

    def _known(self) -> list[_Known]:
        return [_Known(*row) for row in self._rows(_KNOWN)]

    def _write(self, results: Iterable[Rows]) -> None:
        for batch in writing.batches(results):
            with database.writing(self._path, self._timeout) as connection:
                made_way, duplicates = writing.write(connection, batch)
            self._made_way.update(made_way)
            met = [*(problem for result in batch for problem in result.problems), *duplicates]
            problems = [p for p in met if (p.file, p.what) not in self._old_problems]
            self.added.problems += len(problems)
            self._first_problem = self._first_problem or next(iter(problems), None)
            for result in batch:
                self.added.replays += sum(replay.listed for replay in result.replays)
                self.added.failed += bool(result.failures and not result.replays)

    def _read_all(self, reading: Reading, known: list[_Known]) -> Iterator[Rows]:
        # What a game that is not at hand has read is no stray, although nothing here claims it.
        loose = {storable(problem.file) for problem in reading.loose_problems}
        theirs = {
            k.path: k.state
            for k in known
            if k.path in loose and k.game and k.state and not k.is_readable
        }
        strays = [
            problem
            for problem in reading.loose_problems
            if (path := storable(problem.file)) not in theirs
            or not is_as_indexed(path, theirs[path])
        ]
        yield from rows.rows_of_problems(strays, _asked(reading.game))
        for result in self._read_changed(reading.jobs, known, reading.game, counted=True):
            reading.report(result.problems)
            yield result

    def _read_changed(
        self,
        jobs: Sequence[Job],
        known: list[_Known],
        game: Game | str | None,
        *,
        counted: bool = False,
    ) -> Iterator[Rows]:
        stamps = {k.path: k.stamp for k in known if k.state and not k.pending}
        changed = [
            (job, files)
            for job, files in zip(jobs, rows.files_of(jobs, _asked(game)), strict=True)
            if any(stamps.get(file["path"]) != file["stamp"] for file in files)
        ]
        self.added.skipped += (len(jobs) - len(changed)) * counted
        results = ordered_map(rows.rows_of_job, [job for job, _ in changed], self._executor)
        for result, (_, files) in zip(
            progress(results, "Indexing", "recording", len(changed)), changed, strict=True
        ):
            result.paths, result.files = [file["path"] for file in files], files
            yield result

    def _settle_copies(self, game: Game | str | None) -> None:
        """Let a copy take the place of an original that has gone, wherever that was."""
        for _ in range(_MOST_ROUNDS):
            if not (rivals := self._rows(_RIVALS)) and not self._rows(copies.PENDING):
                return
            by_path = {each.path: each for each in self._known()}
            doubted = {path for path, each in by_path.items() if each.pending}
            for *pair, equal in rivals:
                gone = [path for path in pair if not is_as_indexed(path, by_path[path].state)]
                # A drive that is unplugged may hold more than the copy that is left.
                if len(gone) == 1 and (equal or any(Path(gone[0]).parent.glob("*"))):
                    doubted.update(gone)
            if not doubted:
                return
            self._review([by_path[path] for path in sorted(doubted)], [*by_path.values()], game)

    def _look_again(
        self, doubted: list[_Known], known: list[_Known], given: Game | str | None
    ) -> None:
        """Read their recordings as they were first asked for, or else forget or report them."""
        stamps = {each.stamp for each in doubted} - {None}
        by_game: dict[str, list[_Known]] = defaultdict(list)
        of_given, unreadable = [], []
        for each in dict.fromkeys([*doubted, *(each for each in known if each.stamp in stamps)]):
            if each.is_readable:
                by_game[each.asked or DETECTED].append(each)
            elif isinstance(given, Game) and each.game == given.name:
                of_given.append(each)
            else:
                unreadable.append(each)
        self._write(_forget_or_report(unreadable))
        indexed = {each.path for each in known}
        for asked, group in by_game.items():
            self._write(self._read_again(group, indexed, asked or None))
        if of_given:
            self._write(self._read_again(of_given, indexed, given))

    def _read_again(
        self, doubted: list[_Known], indexed: set[str], game: Game | str | None
    ) -> Iterator[Rows]:
        paths = {each.path for each in doubted}
        namesakes = set(map(_name_in_folder, paths))

        def concerned(job: Job) -> bool:
            own = [path for path in map(storable, job.recording.files) if path in indexed]
            return bool(
                namesakes.intersection(map(_name_in_folder, own)) or paths & _folders_of([job])
            )

        jobs, problems = find_jobs(_surroundings(paths), game)
        jobs = list(filter(concerned, jobs))
        problems = [p for p in problems if paths & {storable(p.file), *_folders_above(p.file)}]
        yield from rows.rows_of_problems(problems, _asked(game))
        yield from self._read_changed(jobs, self._known(), game)
        paths -= {storable(file) for job in jobs for file in job.recording.files}
        if paths := paths.difference(storable(problem.file) for problem in problems):
            yield Rows(list(paths))


def _no_longer_read(reading: Reading, known: list[_Known]) -> list[_Known]:
    """What was indexed under the reading's folders, has changed or gone, and is not in it."""
    read = {storable(file) for job in reading.jobs for file in job.recording.files}
    stamps = {each.stamp for each in known if each.path in read} - {None}
    read |= {storable(problem.file) for problem in reading.loose_problems}
    tops = set(map(storable, reading.listing.tops))
    hidden = {storable(p.file) for p in reading.listing.problems if p.place in _HIDING}

    def is_within(path: str) -> bool:
        above = {path, *_folders_above(path)}
        return bool(above & tops) and not above & hidden

    left = (each for each in known if each.path not in read and each.stamp not in stamps)
    return [each for each in left if is_within(each.path) and each.is_doubtful]


def _asked(game: Game | str | None) -> str | None:
    return None if isinstance(game, Game) else game or DETECTED


def _name_in_folder(path: str) -> str:
    """The same for a file and for the copies that Explorer makes of it."""
    file = File(path)
    return file.folder + file.name


def _folders_above(path: object) -> Iterator[str]:
    return map(storable, Path(str(path)).parents)


def _folders_of(jobs: Iterable[Job]) -> set[str]:
    """Every folder and archive that their files lie in."""
    one_a_folder = {file.folder: file for job in jobs for file in job.recording.files}
    return {folder for file in one_a_folder.values() for folder in _folders_above(file)}


def _surroundings(paths: Iterable[str]) -> Listing:
    """What is left of these paths, and the files beside them, by which games group them."""
    entries: set[Path] = set()
    folders: set[Path] = set()
    for stored in paths:
        entries.update(filter(None, [on_disk(stored)]))
        folders.update(path.parent for path in spellings(stored))
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as beside:
            entries.update(
                Path(entry.path)
                for entry in beside
                if os.path.isfile(entry) and not File(entry).name.endswith(archives.EXTENSIONS)  # noqa: PTH113
            )
    listing = list_files(filter(os.path.lexists, entries))
    listing.named.clear()
    return listing


def _forget_or_report(doubted: list[_Known]) -> Iterator[Rows]:
    """For the files of a `Game` that is not at hand, and of episodes that were in memory."""
    listing = list_files(set(filter(None, (on_disk(each.path) for each in doubted))))
    present = {*map(storable, listing.files), *(storable(p.file) for p in listing.problems)}
    recordings = defaultdict(list)
    for each in doubted:
        recordings[each.stamp or each.path].append(each)
    for files in recordings.values():
        left = [each.path for each in files if each.path in present]
        same = all(not each.pending and is_as_indexed(each.path, each.state) for each in files)
        if len(left) < len(files) or not same:
            yield rows.rows_of_unread([each.path for each in files], left, files[0].game)


def _read_episodes(episodes: Iterable[Episode]) -> Iterator[Rows]:
    if isinstance(episodes, Demos):
        for problem_rows in rows.rows_of_problems(episodes._loose_problems, None):
            if problem_rows.failures[0].place == DUPLICATE_PLACE:  # Its original may go.
                problem_rows.files[0]["asked"] = DETECTED
            yield problem_rows
    seen: set[str] = set()
    for result in progress(ordered_map(rows.rows_of_episode, episodes), "Indexing", "episode"):
        if (key := result.replays[0].rank or result.replays[0].id) not in seen:
            seen.add(key)
            yield result
