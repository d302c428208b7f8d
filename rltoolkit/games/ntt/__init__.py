"""Nuclear Throne Together: recordings of the original recorder mod and of ours."""

from collections.abc import Iterator, Mapping
from functools import partial

from rltoolkit.episode import Episode
from rltoolkit.game import Game, Recording
from rltoolkit.games.ntt.constants import Rewards
from rltoolkit.games.ntt.features import FEATURES
from rltoolkit.games.ntt.files import find
from rltoolkit.games.ntt.install import install_mod, recordings_folder
from rltoolkit.games.ntt.live import observe

__all__ = ["NTT", "Rewards", "install_mod", "observe", "recordings_folder"]


def _read(recording: Recording, rewards: Rewards) -> Iterator[Episode]:
    from rltoolkit.games.ntt.reader import read  # It loads numba.

    return read(recording, rewards)


def NTT(*, rewards: Rewards | Mapping[str, float] | None = None) -> Game:
    """The game, for ``load(source, game=NTT(rewards={"kill": 1}))``."""
    weights = rewards if isinstance(rewards, Rewards) else Rewards(**(rewards or {}))
    return Game(
        "ntt",
        find,
        partial(_read, rewards=weights),
        features=FEATURES,
        scene="rltoolkit.games.ntt.scene:scene",
        sample="rltoolkit.games.ntt.sim.sample:write_sample",
        folder=recordings_folder,
        version=1,
    )
