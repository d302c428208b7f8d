"""Altitude as a `Game`. Looking for its files loads no numba."""

from collections.abc import Iterable, Iterator, Sequence

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.altitude.features import FEATURES


def Altitude() -> Game:
    """Altitude's replays: ``.pb`` or ``.pb.gz`` files, gzipped or not."""
    return Game(
        "altitude",
        _find,
        _read,
        features=FEATURES,
        scene="rltoolkit.games.altitude.scene:scene",
        sample="rltoolkit.games.altitude.sim.sample:write_sample",
        index_tables="rltoolkit.games.altitude.index_tables:index_tables",
        version=1,
    )


def _find(files: Sequence[File]) -> Iterator[Recording]:
    for file in files:
        if file.name.endswith(".pb"):
            # With its copy mark: a copy that differs is read too, and needs a name of its own.
            name = file.path.name
            yield Recording(name[: name.lower().rindex(".pb")], (file,))


def _read(recording: Recording) -> Iterable[Episode]:
    from rltoolkit.games.altitude.reader import read

    return read(recording)
