"""`Origin`: how a dataset came to be, so that runs on different data are never averaged."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from rltoolkit.dataset.store import Store
from rltoolkit.episode import count_of

_SAMPLED_ROWS = 4096


@dataclass(frozen=True)
class Origin:
    """A split's seed is no part of it: runs that differ only in that are repeats.

    Attributes:
        label: the source and each call since, such as ``"30 episodes.split(0.2).mirror()"``.
        digest: also tells apart those whose labels are alike, as for two arrays of weights.
        share: how much of that a `sweep` has kept.
    """

    label: str
    digest: str
    share: float = 1.0

    @classmethod
    def of(cls, store: Store) -> Origin:
        rows = slice(None, None, len(store) // _SAMPLED_ROWS + 1)
        content = store.frames[rows], store.actors[rows], np.nan_to_num(store.inputs[rows]).round(2)
        # Coarsely, since another processor may differ in a feature's last bit.
        states = np.abs(store.observations[rows]).mean(axis=0, dtype=float)
        label = count_of(len(store.episode_names), "episode")
        return cls(label, _digest(repr(store.episode_names), *content, np.log1p(states).round(3)))

    def then(self, call: str, *values: np.ndarray) -> Origin:
        digest = _digest(self.digest + call, *values)
        return replace(self, label=f"{self.label}.{call}", digest=digest)

    def __add__(self, other: Origin) -> Origin:
        return Origin(f"({self.label} + {other.label})", _digest(self.digest + other.digest))


def _digest(text: str, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "backslashreplace"))
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:8]
