"""Altitude as a `Game`. Looking for its files loads no numba."""

from collections.abc import Iterable, Iterator, Sequence

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.altitude.features import FEATURES


def Altitude() -> Game:
    """Altitude's replays: ``.pb`` or ``.pb.gz`` files, gzipped or not.

    A replay may hold 10 million updates, of which 500,000 may be damaged; 20 million objects, with
    100 million elements of ``bot_data``; 2 million events, in 32 MiB; and 1,000 joined matches. Ten
    minutes of 4v4 have about 18,000 updates and 400,000 objects. A file with no object and no
    event is refused.

    Where inputs are inferred, a weapon's key counts as held between two shots that came as fast as
    reloading or energy allowed, and is unknown at other times when the weapon could not fire.
    Miranda fires when she lets go, so her key is held while her ``charge`` rises or stays up; in a
    life with no charge, her shots are used. Her warps, mines, EMP and acid capsules, tail guns and
    Biplane's second weapon count as ``secondary``. No rule has been checked against the real game.
    """
    return Game(
        "altitude",
        _find,
        _read,
        features=FEATURES,
        scene="rltoolkit.games.altitude.scene:scene",
        sample="rltoolkit.games.altitude.sim.sample:write_sample",
        index_tables="rltoolkit.games.altitude.index_tables:index_tables",
        version=2,
        identity={"entities": ("x", "y"), "events": ("type", "text"), "players": ("actor", "nick")},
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
