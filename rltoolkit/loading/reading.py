"""`load` and `scan`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from rltoolkit._files.inputs import Source
from rltoolkit._files.listing import list_files
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.episode import Demos, Episode, count_of
from rltoolkit.errors import DataWarning, FormatError, Problem
from rltoolkit.game import Game
from rltoolkit.loading.discovery import Job, as_duplicate, find_jobs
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
        self.jobs, self.loose_problems = find_jobs(list_files(entries), game)
        self.problems: list[Problem] = []
        self.report(self.loose_problems)
        self._in_listing = len(self.problems)

    def results(
        self,
        work: Callable[[Job, Episode], T],
        label: str = "Reading",
        executor: Executor | None = None,
    ) -> Iterator[T]:
        """``work`` for each episode in order. It runs where the file is read, so that only its
        result has to travel. An episode with the content of an earlier one is left out.
        Each call reads the files anew.
        """
        count = 0
        del self.problems[self._in_listing :], self.loose_problems[self._in_listing :]
        originals: dict[str | None, str] = {}
        outcomes = ordered_map(partial(_read_and_work, work), self.jobs, executor)
        for worked, failures in progress(outcomes, label, "recording", len(self.jobs)):
            kept, duplicates = [], []
            for each in worked:
                if each.content and each.content in originals:
                    original = originals[each.content]
                    duplicates += as_duplicate(each.path, each.name, original, each.problems)
                else:
                    originals[each.content] = each.path
                    kept.append(each)
            loose = [*duplicates, *failures]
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
    content: str | None
    problems: tuple[Problem, ...]


def _read_and_work(
    work: Callable[[Job, Episode], T], job: Job
) -> tuple[list[_Worked[T]], list[Problem]]:
    episodes, failures = job.read()
    worked = [_Worked(work(job, e), e.name, e.files[0], e._content, e.problems) for e in episodes]
    return worked, failures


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
            self._episodes = self._reading.results(lambda _, episode: episode)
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
    """The episodes that `load` would give, one at a time, for archives larger than memory."""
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
    scanned = Scan(source, game, strict)
    episodes = list(scanned)
    return Demos(episodes, scanned._reading.loose_problems)
