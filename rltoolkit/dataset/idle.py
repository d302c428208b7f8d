"""Finding the steps at which nobody was playing."""

import numpy as np

from rltoolkit.dataset.store import Store

IDLE_SECONDS = 5.0
_FROZEN_STEPS = 30
_CHUNK = 16_384


def idle_steps(store: Store, fps: float | None, seconds: float) -> np.ndarray:
    """(N,) true in menus, where no input changes for ``seconds``, and where nothing changes."""
    follows = store.starts < np.arange(len(store))
    held = follows & np.r_[False, (store.inputs[1:] == store.inputs[:-1]).all(axis=1)]
    frozen = held.copy()
    for start in range(1, len(store), _CHUNK):
        block = store.observations[start - 1 : start + _CHUNK]
        frozen[start : start + _CHUNK] &= (block[1:] == block[:-1]).all(axis=1)
    idle = store.menu | (_run_lengths(frozen) >= _FROZEN_STEPS)
    return idle | (_run_lengths(held) >= seconds * fps) if fps else idle


def _run_lengths(continues: np.ndarray) -> np.ndarray:
    """For each step, the length of its run; ``continues`` is false where a run begins."""
    runs = np.cumsum(~continues)
    return np.bincount(runs)[runs]
