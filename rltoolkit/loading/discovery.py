"""From a source to jobs: which game reads which files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rltoolkit import limits
from rltoolkit._files.content import READ_ERRORS
from rltoolkit._files.inputs import File, Source, list_files, natural_key
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem
from rltoolkit.game import Game, Recording
from rltoolkit.loading import parquet
from rltoolkit.loading.registry import game_named, get_game, known_games

# An unclaimed file of these types was probably meant to be read; a README or a video was not.
_RECORDING_EXTENSIONS = (".jsonl", ".pb")


@dataclass(frozen=True)
class Job:
    """One recording and its game. It can be sent to another process."""

    game: Game
    recording: Recording
    #: Identical copies of its files, which were passed over.
    copies: tuple[Problem, ...] = ()
    #: Whether the user passed this very game, so that its episodes keep it whatever is registered.
    pinned: bool = False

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
        for episode in episodes:
            episode.files = episode.files or tuple(map(str, self.recording.files))
            if self.pinned and episode.game == self.game.name:
                episode._definition = self.game
        if not episodes:
            return [], [*failures, *self.copies]
        episodes[0].problems += self.copies
        return episodes, failures

    def game_of(self, episode: Episode) -> Game | None:
        """As `registry.game_of`, but also in a worker, where nothing has been registered."""
        return self.game if episode.game == self.game.name else game_named(episode.game)


def find_jobs(source: Source, game: Game | str | None = None) -> tuple[list[Job], list[Problem]]:
    """The recordings under ``source`` in a stable order, and problems with files in none."""
    games = known_games() if game is None else [get_game(game)]
    listing = list_files(source)
    files, copies = _without_identical_copies(listing.files)
    jobs, claimed = [], set[File]()
    for reader, recording in _stored_episodes(files, None if game is None else games[0]):
        claimed.update(recording.files)
        if reader is not None:
            jobs.append(Job(reader, recording))
    unclaimed = [file for file in files if file not in claimed]
    for candidate in games:
        for recording in candidate.find(unclaimed):
            claimed.update(recording.files)
            jobs.append(Job(candidate, recording))
        unclaimed = [file for file in unclaimed if file not in claimed]
    for number, job in enumerate(jobs):
        passed_over = tuple(p for file in job.recording.files for p in copies.get(file, ()))
        jobs[number] = Job(job.game, job.recording, passed_over, isinstance(game, Game))
    what = f"not a recording of {' or '.join(candidate.name for candidate in games)}"
    remedy = "Check that it is the right file. Dataset.load opens .npz files."
    problems = listing.problems + [
        Problem(str(file), "start", what, "the whole file", remedy)
        for file in unclaimed
        if file in listing.named or (game is None and file.name.endswith(_RECORDING_EXTENSIONS))
    ]
    jobs.sort(key=lambda job: natural_key(job.recording.files[0]))
    return jobs, problems


def _stored_episodes(
    files: Sequence[File], wanted: Game | None
) -> Iterator[tuple[Game | None, Recording]]:
    """Episodes stored as Parquet, each with its game made to read that; None if it is unwanted."""
    for name, recording in parquet.find_episodes(files):
        if wanted is not None and name not in ("", wanted.name):
            yield None, recording
        else:
            game = wanted or game_named(name) or Game(name or "Parquet", _none, _none)
            yield replace(game, read=parquet.read_episode), recording


def _none(_: object) -> tuple[()]:
    return ()


def _without_identical_copies(files: list[File]) -> tuple[list[File], dict[File, list[Problem]]]:
    namesakes: dict[str, list[File]] = defaultdict(list)
    for file in files:
        namesakes[file.folder + file.name].append(file)
    copies: dict[File, list[Problem]] = defaultdict(list)
    dropped = set()
    for group in namesakes.values():
        if len(group) > 1:
            original, *others = sorted(group, key=lambda file: len(file.path.name))
            for other in filter(lambda other: _same_bytes(original, other), others):
                what = f"a duplicate of {original.path.name}, which was read instead"
                copies[original].append(Problem(str(other), "name", what, "nothing", "Delete it."))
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
