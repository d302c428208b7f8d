"""`load` and `scan`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence

from rltoolkit._files.inputs import Source
from rltoolkit._parallel import ordered_map
from rltoolkit._progress import progress
from rltoolkit.episode import Demos, Episode
from rltoolkit.errors import DataWarning, FormatError, Problem
from rltoolkit.game import Game
from rltoolkit.loading.discovery import Job, find_jobs
from rltoolkit.loading.registry import recordings_folder


class Scan(Iterator[Episode]):
    """The episodes of a source, read a few at a time. ``problems`` grows as they are read."""

    def __init__(self, source: Source | None, game: Game | str | None, strict: bool) -> None:
        source = recordings_folder(game) if source is None else source
        entries = [source] if isinstance(source, str | os.PathLike) else list(source)
        self._label = ", ".join(map(str, entries[:3])) or "an empty list"
        self._strict = strict
        self._jobs, self._loose_problems = find_jobs(entries, game)
        self._episodes: Iterator[Episode] | None = None
        self.problems: list[Problem] = []
        self._report(self._loose_problems)
        if not self._jobs:
            raise self._nothing_readable()

    def __next__(self) -> Episode:
        if self._episodes is None:
            self._episodes = self._read()
        return next(self._episodes)

    def _read(self) -> Iterator[Episode]:
        count = 0
        results = ordered_map(Job.read, self._jobs)
        for episodes, failures in progress(results, "Reading", "recording", len(self._jobs)):
            self._loose_problems += failures
            self._report([*(p for episode in episodes for p in episode.problems), *failures])
            count += len(episodes)
            yield from episodes
        self._finish(count)

    def _take_jobs(self) -> Sequence[Job] | None:
        """Hand the reading over, unless it has begun. The taker calls `_report` and `_finish`."""
        if self._episodes is not None:
            return None
        self._episodes = iter(())
        return self._jobs

    def _report(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if self._strict:
                raise problem.as_error()
            self.problems.append(problem)

    def _finish(self, episode_count: int) -> None:
        if not episode_count:
            raise self._nothing_readable()
        if self.problems:
            count = len(self.problems)
            warnings.warn(
                f"{count} problem{'s' * (count > 1)} in reading; everything else was kept. "
                f"See .problems. The first: {self.problems[0]}",
                DataWarning,
                stacklevel=5,
            )

    def _nothing_readable(self) -> FormatError:
        if self.problems:
            return self.problems[0].as_error()
        remedy = "Give the folder that the game wrote to, or try rltoolkit.sample('ntt')."
        return FormatError(self._label, "contents", "no recording was found", remedy)

    def __repr__(self) -> str:
        return f"<Scan of {len(self._jobs):,} recordings>"


def scan(
    source: Source | None = None, *, game: Game | str | None = None, strict: bool = False
) -> Scan:
    """The episodes that `load` would give, one at a time, for archives larger than memory."""
    return Scan(source, game, strict)


def load(
    source: Source | None = None, *, game: Game | str | None = None, strict: bool = False
) -> Demos:
    """Read recordings.

    Args:
        source: a file, a folder (searched deep), a zip, a glob, or a list of those. A path that
            exists is never taken for a glob. By default, the folder where NTT saves recordings.
        game: read only this game's files, with its options; by default each file's is detected.
        strict: raise `FormatError` at the first problem. Otherwise everything readable is kept,
            each loss is listed in ``problems``, and there is one `DataWarning`.
    """
    reading = Scan(source, game, strict)
    episodes = list(reading)
    return Demos(episodes, reading._loose_problems)
