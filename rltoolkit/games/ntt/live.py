"""From lines that a recorder has just written to an observation."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from rltoolkit._files.memory import MemoryFile
from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning
from rltoolkit.games.ntt.constants import Rewards

if TYPE_CHECKING:
    import numpy as np


def episode_of_lines(lines: str | bytes, name: str) -> Episode:
    """The last run in ``lines``, as `load` would give it from a file. A bad line is an error."""
    from rltoolkit.games.ntt.reader import episodes_of  # It loads numba.
    from rltoolkit.games.ntt.reader.log import read_log
    from rltoolkit.games.ntt.reader.runs import fault_problems

    text = lines.encode("utf-8") if isinstance(lines, str) else lines
    log = read_log([MemoryFile(name, text)])
    if faults := fault_problems(log):
        raise faults[0].as_error()
    episode = episodes_of(log, name, Rewards())[-1]
    episode.files = ()
    return episode


def observe(lines: str | bytes, *, actor: int = 0, like: Any = None) -> np.ndarray:
    """(D,) features for `Policy.act`, from one frame's line of either recorder.

    The line goes through the reader and the feature function that recordings do.

    Args:
        lines: the frame's line; in co-op, those of all its players. With our recorder, put the
            level's floor line first.
        actor: the player's slot.
        like: the policy, so that it is shown the world as it learned it.
    """
    from rltoolkit.dataset.tracks import last_observation

    episode = episode_of_lines(lines, "the live row")
    wants_way = like is None or (like.spec.version > 1 and like.spec.view["recorder"] != "original")
    if wants_way and episode.meta["dialect"] == "rltoolkit" and "floor" not in episode.table_names:
        text = "The features way and target are zero. Put the level's floor line before the row."
        warnings.warn(text, DataWarning, stacklevel=2)
    return last_observation(episode, actor, like)
