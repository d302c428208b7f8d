"""`Pairs`: gathering a store's states with their delayed actions, which every `Dataset` does."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rltoolkit.dataset.idle import IDLE_SECONDS, idle_steps
from rltoolkit.dataset.labels import Mirror, as_labels, mirrored_inputs
from rltoolkit.dataset.origin import Origin
from rltoolkit.dataset.store import Store
from rltoolkit.errors import NoExamplesError
from rltoolkit.spec import Spec


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """`Dataset` describes the attributes."""

    spec: Spec
    delay: int
    history: int
    store: Store
    rows: np.ndarray
    origin: Origin
    mirrored: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, chosen: np.ndarray) -> Self:
        """Those at some positions, or where a mask is true."""
        if not len(rows := self.rows[chosen]):
            raise ValueError("That would leave no examples.")
        return replace(
            self,
            rows=rows,
            mirrored=None if self.mirrored is None else self.mirrored[chosen],
            weights=None if self.weights is None else self.weights[chosen],
        )

    @cached_property
    def episode_numbers(self) -> np.ndarray:
        """(N,) positions in the store's ``episode_names``."""
        return self.store.episodes[self.rows]

    @cached_property
    def _mirror(self) -> Mirror:
        return Mirror(self.spec)

    def states(self, positions: np.ndarray | slice) -> np.ndarray:
        """(B, D): the newest state of each observation."""
        return self.windows(positions, 1)[:, 0]

    def windows(self, positions: np.ndarray | slice, history: int | None = None) -> np.ndarray:
        """(B, history, D) observations, gathered now."""
        rows, history = self.rows[positions][:, None], history or self.history
        if history > 1:
            rows = np.maximum(rows + np.arange(1 - history, 1), self.store.starts[rows])
        windows = self.store.observations.take(rows, axis=0)
        if self.mirrored is not None:
            flipped = self.mirrored[positions]
            windows[flipped] = self._mirror(windows[flipped])
        return windows

    def actions(self, positions: Any = slice(None), after: Any = None) -> np.ndarray:
        """(B, heads) actions ``after`` steps from each state, by default its label's.

        With K numbers for ``after`` it is (B, K, heads). NaN where that is in another stretch.
        Circular heads are in degrees.
        """
        store, rows = self.store, self.rows[positions]
        rows = rows[:, None] if np.ndim(after) else rows
        wanted = rows + (self.delay if after is None else after)
        nearest = wanted.clip(0, len(store) - 1)
        inputs = store.inputs.take(nearest, axis=0)
        inputs[(nearest != wanted) | (store.starts[nearest] != store.starts[rows])] = np.nan
        if self.mirrored is not None:
            flipped = self.mirrored[positions]
            inputs[flipped] = mirrored_inputs(inputs[flipped], self.spec.heads)
        return inputs

    def labels(self, after: int | None = None) -> np.ndarray:
        """As `actions` for every example, with circular heads as classes."""
        return as_labels(self.actions(after=after), self.spec.heads)

    def known_labels(self) -> list[np.ndarray]:
        """For each head, those of its `labels` that are known."""
        return [each[~np.isnan(each)] for each in self.labels().T]

    def fully_labelled(self) -> Self:
        """Those with no unknown label, for formats that cannot mark one."""
        if not (whole := ~np.isnan(self.actions()).any(axis=1)).any():
            raise NoExamplesError(f"No example of {self!r} has a label for every head.")
        return self.subset(whole)

    def stretch_ends(self) -> np.ndarray:
        """(N,) true at each example that the next does not follow on from."""
        same_stretch = np.diff(self.store.starts[self.rows]) == 0
        return np.r_[~(same_stretch & (np.diff(self.rows) == 1)), True]

    def stretch_begins(self) -> np.ndarray:
        """(N,) true at each example that does not follow on from the one before."""
        return np.roll(self.stretch_ends(), 1)

    def spread(self, most: int) -> np.ndarray:
        """At most ``most`` positions, from all over, the same each time."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))

    def idle(self, seconds: float = IDLE_SECONDS) -> np.ndarray:
        """(N,) true where nobody was playing."""
        return idle_steps(self.store, self.spec.fps, seconds)[self.rows + self.delay]
