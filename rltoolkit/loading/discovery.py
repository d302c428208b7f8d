"""From a source to jobs: which game reads which files."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rltoolkit import limits
from rltoolkit._files.content import READ_ERRORS
from rltoolkit._files.inputs import File, natural_key
from rltoolkit._files.listing import Listing
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem
from rltoolkit.game import Game, Recording
from rltoolkit.identity import Identity, identity_of
from rltoolkit.loading import parquet
from rltoolkit.loading.registry import game_named, get_game, is_built_in, known_games
from rltoolkit.loading.strays import problem_of_stray

#: The ``place`` of the problem that `as_duplicate` gives.
DUPLICATE_PLACE = "content"
# As in `runs.zip/a`, `runs - Copy/a` and `a (1).pb`.
_SIGN_OF_A_COPY = re.compile(r"(?:\(\d+\)|\bcopy(?: \d+)?|\.zip|\.tar|\.tgz)[./\\]", re.IGNORECASE)


class Read(NamedTuple):
    """``rank`` is as `rank_of` gives it."""

    episode: Episode
    identity: Identity
    rank: str


@dataclass(frozen=True)
class Job:
    """One recording and its game. It can be sent to another process."""

    game: Game
    recording: Recording
    #: Whether the user passed this very game, so that its episodes keep it whatever is registered.
    pinned: bool = False

    def read(self) -> tuple[list[Read], list[Problem]]:
        """Its episodes, and the problems that belong to none of them. Never raises."""
        found: list[Read] = []
        files, passed_over = _without_identical_namesakes(self.recording.files)
        failures, repeats = [], Counter[str]()
        try:
            for episode in self.game.read(replace(self.recording, files=files)):
                episode.files = episode.files or tuple(map(str, files))
                if self.pinned and episode.game == self.game.name:
                    episode._definition = self.game
                identity = identity_of(episode, self.game_of(episode))
                repeats[identity.id] += 1
                if repeat := repeats[identity.id] - 1:
                    identity = identity_of(episode, self.game_of(episode), repeat)
                found.append(Read(episode, identity, rank_of(episode)))
        except FormatError as error:
            failures.append(error.as_problem("the rest of it" if found else "the whole file"))
        except Exception as error:  # One bad file never stops a folder, whatever it provokes.
            file = getattr(error, "filename", None) or files[0]
            what = f"the {self.game.name} reader failed with {type(error).__name__}: {error}"
            remedy = "Check that the file is whole and that you may read it."
            failures.append(Problem(str(file), "reading", what, "the recording", remedy))
        return found, [*failures, *passed_over]

    def game_of(self, episode: Episode) -> Game | None:
        """As `registry.game_of`, but also in a worker, where nothing has been registered."""
        return self.game if episode.game == self.game.name else game_named(episode.game)


def rank_of(episode: Episode) -> str:
    """Of equal copies the lowest is kept: the longest, no export, the soundest, the first by path.

    It is text so that an index can sort by it.
    """
    path = episode.files[0] if episode.files else ""
    exported, joined = File(path).name == parquet.DOCUMENT, "#" in episode.name
    numbers = -episode.frames, exported, len(episode.problems), -len(episode.files), joined
    order = [*numbers, len(_SIGN_OF_A_COPY.findall(path)), *natural_key(path)]
    return " ".join([*(n if isinstance(n, str) else f"{n + 10**18:019}" for n in order), path])


def fault_in(problems: Sequence[Problem]) -> str:
    return problems[0].what if problems else ""


def as_duplicate(path: str, name: str, original: str, fault: str, *, whole: bool) -> Problem:
    """What to report of an episode that is left out for being a copy. See `fault_in`."""
    what = f"{name} is a duplicate of {'' if whole else 'part of '}the recording at {original}"
    what += ", which was read instead" + f" (in this copy: {fault})" * bool(fault)
    return Problem(path, DUPLICATE_PLACE, what, "nothing", "Keep that one, or give only one.")


def find_jobs(listing: Listing, game: Game | str | None = None) -> tuple[list[Job], list[Problem]]:
    """The recordings in ``listing`` in a stable order, and problems with files in none."""
    wanted = None if game is None else get_game(game)

    def games() -> Iterable[Game]:
        return known_games() if wanted is None else [wanted]

    files = listing.files
    found, stored = [], set[File]()
    for reader, recording in _stored_episodes(files, wanted):
        stored.update(recording.files)
        if reader is not None:
            found.append((reader, recording))
    claimed, unclaimed = _offer([file for file in files if file not in stored], games())
    jobs = [Job(*each, isinstance(game, Game)) for each in (*found, *claimed)]
    jobs.sort(key=lambda job: (natural_key(first := job.recording.files[0]), str(first)))
    strays = _strays(unclaimed, listing.named, games(), alone=game is not None) if unclaimed else {}
    return jobs, [*listing.problems, *strays.values()]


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


def _without_identical_namesakes(files: Sequence[File]) -> tuple[tuple[File, ...], list[Problem]]:
    """One recording's files, less any such as ``part (1)`` that repeats ``part``."""
    namesakes: dict[str, list[File]] = defaultdict(list)
    for file in files:
        namesakes[file.folder + file.name].append(file)
    copies = {}
    for group in (group for group in namesakes.values() if len(group) > 1):
        original, *others = sorted(group, key=lambda file: len(file.path.name))
        for other in (other for other in others if _same_bytes(original, other)):
            what = f"a duplicate of {original.path.name}, which was read instead"
            copies[other] = Problem(str(other), "name", what, "nothing", "Delete it.")
    return tuple(file for file in files if file not in copies), list(copies.values())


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
