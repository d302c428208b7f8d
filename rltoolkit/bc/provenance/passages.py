"""Recognising the same play again, even after its numbers were rounded.

A passage is 16 steps in a row, which chance does not repeat as it may one state. Its signature is a
few random projections of its scaled states, so two passages are as far apart as their signatures.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from rltoolkit.dataset.dataset import Dataset

_OFFSETS, _PROJECTIONS = (0, 8, 15), 4
WIDTH = len(_OFFSETS) * _PROJECTIONS
# In standard deviations of a feature. Rounding to float16 moves most features a tenth of this.
_TOLERANCE = 0.005
_CLIP, _CHUNK = 10, 16_384


def signatures(
    data: Dataset, positions: np.ndarray, centre: ArrayLike, gain: ArrayLike
) -> np.ndarray:
    """(B, WIDTH) of the passages that begin at ``positions``, with features scaled like this."""
    centre, gain = np.asarray(centre, np.float32), np.asarray(gain, np.float32)
    # These signatures are stored, so the directions must never change: they use no generator.
    turns = np.outer(np.arange(1, len(gain) + 1) ** 2, np.sqrt([2, 3, 5, 7])) % 1
    directions = (2 * turns - 1) * np.sqrt(3 / max(int(np.count_nonzero(gain)), 1))
    ends = np.flatnonzero(data.stretch_ends())
    steps = np.minimum(positions[:, None] + _OFFSETS, ends[np.searchsorted(ends, positions), None])
    needed, places = np.unique(steps, return_inverse=True)
    projected = [
        ((data.states(chunk) - centre) * gain).clip(-_CLIP, _CLIP) @ directions.astype(np.float32)
        for chunk in np.split(needed, range(_CHUNK, len(needed), _CHUNK))
    ]
    return np.concatenate(projected)[places].reshape(len(positions), WIDTH)


def probe_positions(data: Dataset, count: int, most_episodes: int | None = None) -> np.ndarray:
    """(episodes, count) positions, spread evenly over each episode's unmirrored examples."""
    plain = np.arange(len(data)) if data.mirrored is None else np.flatnonzero(~data.mirrored)
    order = plain[np.argsort(data.episode_numbers[plain], kind="stable")]
    _, firsts, sizes = np.unique(data.episode_numbers[order], return_index=True, return_counts=True)
    spaced = firsts[:, None] + (sizes[:, None] * (np.arange(count) + 0.5) / count).astype(int)
    return order[spaced[:: -(-len(firsts) // most_episodes) if most_episodes else 1]]


class Passages:
    """Every passage of a dataset, sorted so that those near a signature are quick to find."""

    def __init__(self, data: Dataset, centre: ArrayLike, gain: ArrayLike) -> None:
        found = signatures(data, np.arange(len(data)), centre, gain)
        # Frozen play is alike in every episode, and proves nothing.
        moving = np.flatnonzero((found[:, :_PROJECTIONS] != found[:, -_PROJECTIONS:]).any(axis=1))
        order = moving[np.argsort(found[moving, 0])]
        self._signatures, self._episodes = found[order], data.episode_numbers[order]
        self._keys = np.ascontiguousarray(self._signatures[:, 0])

    def episodes_with(self, probes: np.ndarray, share: float) -> np.ndarray:
        """The episodes that hold over ``share`` of these (B, WIDTH) passages."""
        reach = 3 * _TOLERANCE
        spans = np.searchsorted(self._keys, probes[:, :1] + np.array([-reach, reach], np.float32))
        holders = []
        for probe, (start, stop) in zip(probes, spans.tolist(), strict=True):
            apart = self._signatures[start:stop] - probe
            near = np.einsum("ij,ij->i", apart, apart) < WIDTH * _TOLERANCE**2
            holders.append(np.unique(self._episodes[start:stop][near]))
        episodes, counts = np.unique(np.concatenate(holders), return_counts=True)
        return episodes[counts > share * len(probes)]
