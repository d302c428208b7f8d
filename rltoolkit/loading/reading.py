"""`load` and `scan`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from rltoolkit._files.inputs import Source
from rltoolkit._files.listing import list_files
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.episode import Demos, Episode, count_of
from rltoolkit.errors import DataWarning, FormatError, Problem
from rltoolkit.game import Game
from rltoolkit.identity import Identity, fullest_copies
from rltoolkit.loading.discovery import Job, as_duplicate, fault_in, find_jobs
from rltoolkit.loading.registry import recordings_folder

T = TypeVar("T")


class Reading:
    """A source's jobs, and the account of what went wrong in them.

    Attributes:
        problems: all that have been met so far.
        loose_problems: those of them that belong to no episode.
    """

    def __init__(self, source: Source | None, game: Game | str | None, strict: bool) -> None:
        source = recordings_folder(game) if source is None else source
        entries = [source] if isinstance(source, str | os.PathLike) else list(source)
        self._label = ", ".join(map(str, entries[:3])) or "an empty list"
        self.game, self._strict = game, strict
        self.listing = list_files(entries)
        self.jobs, self.loose_problems = find_jobs(self.listing, game)
        self.problems: list[Problem] = []
        self.copies: set[int] = set()
        self.report(self.loose_problems)
        self._in_listing = len(self.problems)

    def gather(self, work: Callable[[Job, Episode], T], label: str = "Reading") -> list[T]:
        """``work`` for each episode in order, less the copies. The files are read once."""
        outcomes = list(self._outcomes(work, label))
        return list(self._account(outcomes, _copies_among(outcomes)))

    def stream(
        self,
        work: Callable[[Job, Episode], T],
        label: str = "Reading",
        executor: Executor | None = None,
        *,
        with_copies: bool = False,
    ) -> Iterator[T]:
        """As `gather`, a few at a time. ``work`` runs where the file is read, so that only its
        result has to travel.

        The fullest copy may come last, so the files are read once beforehand to find the copies,
        unless the caller takes them too. Their positions are in ``copies`` afterwards.
        """
        if with_copies:
            outcomes = []
            for worked, failures in self._outcomes(work, label, executor):
                yield from (each.result for each in worked)
                outcomes.append(([each._replace(result=None) for each in worked], failures))
            list(self._account(outcomes, copies := _copies_among(outcomes)))
            places = ((j, n) for j, (own, _) in enumerate(outcomes) for n in range(len(own)))
            self.copies = {position for position, place in enumerate(places) if place in copies}
        elif len(self.jobs) == 1:
            yield from self.gather(work, label)
        else:
            copies = _copies_among(self._outcomes(_nothing, "Looking for copies", executor))
            yield from self._account(self._outcomes(work, label, executor), copies)

    def _outcomes(
        self, work: Callable[[Job, Episode], T], label: str, executor: Executor | None = None
    ) -> Iterator[_Outcome]:
        outcomes = ordered_map(partial(_read_and_work, work), self.jobs, executor)
        for worked, failures in progress(outcomes, label, "recording", len(self.jobs)):
            if self._strict:
                self.report([*(problem for each in worked for problem in each.problems), *failures])
            yield worked, failures

    def _account(
        self, outcomes: Iterable[_Outcome], copies: dict[tuple[int, int], Problem]
    ) -> Iterator[Any]:
        """The results that are no copies. It lists problems as it goes, and warns at the end."""
        count = 0
        del self.problems[self._in_listing :], self.loose_problems[self._in_listing :]
        for job, (worked, failures) in enumerate(outcomes):
            found = [copies.get((job, number)) for number in range(len(worked))]
            kept = [each for each, copy in zip(worked, found, strict=True) if not copy]
            loose = [*filter(None, found), *failures]
            self.loose_problems += loose
            self.report([*(problem for each in kept for problem in each.problems), *loose])
            count += len(kept)
            yield from (each.result for each in kept)
        if not count:
            raise self.nothing_readable()
        if self.problems:
            warnings.warn(
                f"{count_of(len(self.problems), 'problem')} in reading; everything else was kept. "
                f"See .problems. The first: {self.problems[0]}",
                DataWarning,
                stacklevel=4,
            )

    def report(self, problems: Iterable[Problem]) -> None:
        """List them, or raise the first if reading is strict."""
        for problem in problems:
            if self._strict:
                raise problem.as_error()
            self.problems.append(problem)

    def nothing_readable(self) -> FormatError:
        if self.problems:
            return self.problems[0].as_error()
        remedy = "Give the folder that the game wrote to, or try rltoolkit.sample('ntt')."
        return FormatError(self._label, "contents", "no recording was found", remedy)


class _Worked(NamedTuple, Generic[T]):
    result: T
    name: str
    path: str
    identity: Identity
    rank: str
    problems: tuple[Problem, ...]


#: A job's episodes, and the problems that belong to none of them.
_Outcome = tuple[list[_Worked[Any]], list[Problem]]


def _read_and_work(work: Callable[[Job, Episode], Any], job: Job) -> _Outcome:
    found, failures = job.read()
    worked = [
        _Worked(work(job, episode), episode.name, episode.files[0], known, rank, episode.problems)
        for episode, known, rank in found
    ]
    return worked, failures


def _nothing(_job: Job, _episode: Episode) -> None:
    return None


def _copies_among(outcomes: Iterable[_Outcome]) -> dict[tuple[int, int], Problem]:
    """By the number of the job, and of the episode in it."""
    placed = {(j, n): each for j, (own, _) in enumerate(outcomes) for n, each in enumerate(own)}
    places, found = list(placed), list(placed.values())
    pairs = fullest_copies([each.identity for each in found], [each.rank for each in found])
    return {
        places[copy]: as_duplicate(
            found[copy].path,
            found[copy].name,
            found[kept].path,
            fault_in(found[copy].problems),
            whole=found[copy].identity.id == found[kept].identity.id,
        )
        for copy, kept in pairs.items()
    }


class Scan(Iterator[Episode]):
    """The episodes of a source, read a few at a time. ``problems`` grows as they are read."""

    def __init__(self, source: Source | None, game: Game | str | None, strict: bool) -> None:
        self._reading = Reading(source, game, strict)
        if not self._reading.jobs:
            raise self._reading.nothing_readable()
        self._episodes: Iterator[Episode] | None = None
        self.problems = self._reading.problems

    def __next__(self) -> Episode:
        if self._episodes is None:
            self._episodes = self._reading.stream(lambda _, episode: episode)
        return next(self._episodes)

    def __repr__(self) -> str:
        return f"<Scan of {len(self._reading.jobs):,} recordings>"


def take_over(episodes: object) -> Reading | None:
    """The reading behind a `Scan` that has not begun, which is then used up; otherwise None."""
    if not isinstance(episodes, Scan) or episodes._episodes is not None:
        return None
    episodes._episodes = iter(())
    return episodes._reading


def scan(
    source: Source | None = None, *, game: Game | str | None = None, strict: bool = False
) -> Scan:
    """The episodes that `load` would give, one at a time, for archives larger than memory.

    A loop over it reads each file twice, first to find the copies. `featurize`, `Index.add` and
    `convert` to ``.npz`` need only one pass.
    """
    return Scan(source, game, strict)


def load(
    source: Source | None = None, *, game: Game | str | None = None, strict: bool = False
) -> Demos:
    """Read recordings.

    A file that no game recognises is a problem if you named it, or if it might be a recording: a
    ``.jsonl``, ``.ndjson`` or ``.pb`` file, a compressed file with no other extension, an empty or
    broken ``.json`` file, or a recording or archive with a further ending, such as ``.bak``. So is
    a link that leads nowhere, or a folder that you may not open. With ``game``, other games'
    recordings are passed over; and if it is your own, its ``find`` says what is a recording.

    Args:
        source: a file, a folder (searched deep), a zip or tar, a glob, or a list of those. A
            path that exists is never taken for a glob. By default, the folder where NTT saves
            recordings.
        game: read only this game's files, with its options; by default each file's is detected.
        strict: raise `FormatError` at the first problem. Otherwise everything readable is kept,
            each loss is listed in ``problems``, and there is one `DataWarning`.
    """
    reading = Reading(source, game, strict)
    return Demos(reading.gather(lambda _, episode: episode), reading.loose_problems)
