"""From a source to jobs: which game reads which files."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from rltoolkit import limits
from rltoolkit._files import archives
from rltoolkit._files.content import READ_ERRORS, checksum_of
from rltoolkit._files.inputs import COPY_MARK, File, natural_key
from rltoolkit._files.listing import Listing
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem
from rltoolkit.game import Game, Recording
from rltoolkit.loading import parquet
from rltoolkit.loading.registry import game_named, get_game, is_built_in, known_games
from rltoolkit.loading.strays import problem_of_stray

#: The ``place`` of the problem that `as_duplicate` gives.
DUPLICATE_PLACE = "content"
# What makes `runs.zip` or `runs - Copy` of the folder `runs`.
_MARK_OF_FOLDER = re.compile(
    rf"(?:{COPY_MARK}|(?:{'|'.join(map(re.escape, archives.EXTENSIONS))})(?:\.\w+)?)[/\\]", re.I
)


class Copy(NamedTuple):
    file: File
    original: File

    @property
    def problem(self) -> Problem:
        what = f"a duplicate of {self.original.path.name}, which was read instead"
        return Problem(str(self.file), "name", what, "nothing", "Delete it.")


@dataclass(frozen=True)
class Job:
    """One recording and its game. It can be sent to another process."""

    game: Game
    recording: Recording
    #: Identical copies of its files, which were passed over.
    copies: tuple[Copy, ...] = ()
    #: Whether the user passed this very game, so that its episodes keep it whatever is registered.
    pinned: bool = False

    @property
    def all_files(self) -> tuple[File, ...]:
        return (*self.recording.files, *(copy.file for copy in self.copies))

    def read(self) -> tuple[list[Episode], list[Problem]]:
        """Its episodes, and the problem that stopped it if one did. Never raises."""
        episodes: list[Episode] = []
        failures: list[Problem] = []
        try:
            episodes.extend(self.game.read(self.recording))
        except FormatError as error:
            failures.append(error.as_problem("the rest of it" if episodes else "the whole file"))
        except Exception as error:  # One bad file never stops a folder, whatever it provokes.
            file = getattr(error, "filename", None) or self.recording.files[0]
            what = f"the {self.game.name} reader failed with {type(error).__name__}: {error}"
            remedy = "Check that the file is whole and that you may read it."
            failures.append(Problem(str(file), "reading", what, "the recording", remedy))
        files = {str(file): file for file in self.recording.files}
        # Whoever stored an episode twice as Parquet gets it back twice. Its folders are numbered.
        folder = self.recording.name if self.game.read is parquet.read_episode else ""
        numbers = Counter[tuple[str, ...]]()
        for episode in episodes:
            episode.files = episode.files or tuple(files)
            numbers[episode.files] += 1
            own = [files[path] for path in episode.files if path in files] or self.recording.files
            episode._content = _content_of(episode, own, f"{folder}#{numbers[episode.files]}")
            if self.pinned and episode.game == self.game.name:
                episode._definition = self.game
        copies = tuple(copy.problem for copy in self.copies)
        if not episodes:
            return [], [*failures, *copies]
        episodes[0].problems += copies
        return episodes, failures

    def game_of(self, episode: Episode) -> Game | None:
        """As `registry.game_of`, but also in a worker, where nothing has been registered."""
        return self.game if episode.game == self.game.name else game_named(episode.game)


def _content_of(episode: Episode, files: Sequence[File], which: str) -> str | None:
    """Names one episode of these files. None if one cannot be read through."""
    try:
        parts = [episode.game, episode.frames, which, *map(checksum_of, files)]
    except (FormatError, *READ_ERRORS):
        return None
    # A user's reader may take its rows from files that its recording does not list.
    if not is_built_in(episode.game) and isinstance(episode._tables["steps"], pd.DataFrame):
        parts.append(hash_of_steps(episode))
    return hashlib.sha256(ascii(parts).encode("ascii")).hexdigest()[:32]


def hash_of_steps(episode: Episode) -> int:
    return int(pd.util.hash_pandas_object(episode.steps.select_dtypes("number")).sum())


def reading_order(path: object) -> tuple[list[Any], str]:
    """Sort key for recordings. Of copies the first is kept, so a folder precedes its zip."""
    return natural_key(_MARK_OF_FOLDER.sub("/\U0010ffff\\g<0>", str(path))), str(path)


def as_duplicate(path: str, name: str, original: str, problems: Sequence[Problem]) -> list[Problem]:
    """What to report of an episode with ``problems`` that is left out for being a copy."""
    what = f"{name} is a duplicate of the recording at {original}, which was read instead"
    report = Problem(path, DUPLICATE_PLACE, what, "nothing", "Keep one of them, or give only one.")
    # Its losses are the original's too, but not the files that were passed over beside it.
    return [report, *(problem for problem in problems if problem.place == "name")]


def find_jobs(listing: Listing, game: Game | str | None = None) -> tuple[list[Job], list[Problem]]:
    """The recordings in ``listing`` in a stable order, and problems with files in none."""
    wanted = None if game is None else get_game(game)

    def games() -> Iterable[Game]:
        return known_games() if wanted is None else [wanted]

    files, copies = _without_identical_copies(listing.files)
    found, stored = [], set[File]()
    for reader, recording in _stored_episodes(files, wanted):
        stored.update(recording.files)
        if reader is not None:
            found.append((reader, recording))
    claimed, unclaimed = _offer([file for file in files if file not in stored], games())
    jobs = [
        Job(
            reader,
            recording,
            tuple(copy for file in recording.files for copy in copies.get(file, ())),
            isinstance(game, Game),
        )
        for reader, recording in (*found, *claimed)
    ]
    jobs.sort(key=lambda job: reading_order(job.recording.files[0]))
    problems = list(listing.problems)
    strays = _strays(unclaimed, listing.named, games(), alone=game is not None) if unclaimed else {}
    for file, problem in strays.items():
        problems += [problem, *(copy.problem for copy in copies.get(file, ()))]
    return jobs, problems


def _offer(
    files: list[File], games: Iterable[Game]
) -> tuple[list[tuple[Game, Recording]], list[File]]:
    """The recordings that each game in turn finds, and the files that are left."""
    found = []
    for game in games:
        recordings = list(game.find(files))
        found += [(game, recording) for recording in recordings]
        claimed = {file for recording in recordings for file in recording.files}
        files = [file for file in files if file not in claimed]
        if not files:
            break
    return found, files


def _strays(
    files: list[File], named: set[File], games: Iterable[Game], *, alone: bool
) -> dict[File, Problem]:
    """The unclaimed files that deserve a report. ``alone`` is for when one game was asked for."""
    names = [game.name for game in games]
    # Only its author knows what the files of a game that is not ours look like.
    guess = not alone or is_built_in(names[0])
    problems = {file: problem_of_stray(file, names, file in named, guess) for file in files}
    if alone and any(problem and file not in named for file, problem in problems.items()):
        others = [game for game in known_games() if game.name not in names]
        wanted = named.union(_offer(files, others)[1])
        problems = {file: problem for file, problem in problems.items() if file in wanted}
    return {file: problem for file, problem in problems.items() if problem}


def _stored_episodes(
    files: Sequence[File], wanted: Game | None
) -> Iterator[tuple[Game | None, Recording]]:
    """Episodes stored as Parquet, each with its game made to read that; None if it is unwanted."""
    for name, recording in parquet.find_episodes(files):
        if wanted is not None and name not in ("", wanted.name):
            yield None, recording
        else:
            game = wanted or game_named(name) or Game(name or "Parquet", _none, _none, version=1)
            yield replace(game, read=parquet.read_episode), recording


def _none(_: object) -> tuple[()]:
    return ()


def _without_identical_copies(files: list[File]) -> tuple[list[File], dict[File, list[Copy]]]:
    namesakes: dict[str, list[File]] = defaultdict(list)
    for file in files:
        namesakes[file.folder + file.name].append(file)
    copies: dict[File, list[Copy]] = defaultdict(list)
    dropped = set()
    for group in namesakes.values():
        if len(group) > 1:
            original, *others = sorted(group, key=lambda file: len(file.path.name))
            for other in filter(lambda other: _same_bytes(original, other), others):
                copies[original].append(Copy(other, original))
                dropped.add(other)
    return [file for file in files if file not in dropped], copies


def _same_bytes(first: File, second: File) -> bool:
    try:
        if first.size != second.size:
            return False
        with first.open() as one, second.open() as other:
            while chunk := one.read(limits.MIB):
                if chunk != other.read(limits.MIB):
                    return False
    except READ_ERRORS:  # The reader will report it.
        return False
    return True
