"""`Examples`: which steps of a store are paired with which actions, and gathering them.

This is what training and scoring read. Users meet it only inside a `Dataset`.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from rltoolkit.dataset.idle import IDLE_SECONDS, idle_steps
from rltoolkit.dataset.labels import Mirror, as_labels, mirrored_inputs
from rltoolkit.dataset.store import Store
from rltoolkit.errors import NoExamplesError
from rltoolkit.spec import Spec

Delay = int | Literal["auto"]
DelayBasis = Literal["peak", "hump", "assumed"]

_GAP_STEPS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """N examples. A position is a number below N, and a row is a step of the store.

    Attributes:
        spec, delay, history: as in `Dataset`.
        rows: (N,) the row of each one's newest state.
        mirrored, weights: (N,), or None if no example is mirrored, or weighted.
    """

    spec: Spec
    delay: int
    history: int
    store: Store
    rows: np.ndarray
    mirrored: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> tuple[np.ndarray, np.ndarray]:
        """As for `Dataset`."""
        positions = (
            np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        )
        if positions.dtype == bool and positions.shape != (len(self),):
            raise IndexError(
                f"A mask needs a boolean for each of the {len(self):,} examples, but this has "
                f"shape {positions.shape}."
            )
        chosen = np.flatnonzero(positions) if positions.dtype == bool else positions.reshape(-1)
        observations = self.windows(chosen)
        if self.history == 1:
            observations = observations[:, 0]
        actions = as_labels(self.actions(chosen), self.spec.heads)
        if all(head.discrete for head in self.spec.heads):
            actions = actions.astype(np.int64)
        return (observations, actions) if positions.ndim else (observations[0], actions[0])

    def episodes(self) -> pd.DataFrame:
        """`Dataset.episodes`."""
        store, numbers = self.store, self.episode_numbers
        counts = np.bincount(numbers)
        present = np.flatnonzero(counts)
        weights = counts if self.weights is None else np.bincount(numbers, self.weights)
        return pd.DataFrame(
            {
                "name": [store.episode_names[number] for number in present],
                "examples": counts[present],
                "return": np.bincount(store.episodes, store.rewards)[present],
                "weight": weights[present] / counts[present],
            },
            index=pd.Index(present, name="episode"),
        )

    def steps(self) -> pd.DataFrame:
        """`Dataset.steps`."""
        store, rows = self.store, self.rows + self.delay
        owners, _ = pd.factorize(store.episodes.astype(np.int64) << 32 | store.actors)
        return pd.DataFrame(
            {
                "episode": self.episode_numbers,
                "actor": pd.Index(store.actor_names).take(store.actors[rows]),
                "frame": store.frames[rows],
                "reward": store.rewards[rows],
                "weight": np.float32(1) if self.weights is None else self.weights,
                "actor_return": np.bincount(owners, store.rewards)[owners[rows]],
            }
        )

    def split(self, fraction: float, seed: int) -> tuple[Examples, Examples]:
        """`Dataset.split`."""
        counts = np.bincount(self.episode_numbers)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        if len(order) > 1:
            taken = np.abs(counts[order].cumsum()[:-1] - fraction * len(self)).argmin() + 1
            held_out = np.isin(self.episode_numbers, order[:taken])
            return self.subset(~held_out), self.subset(held_out)
        _, moments = np.unique(self.store.frames[self.rows], return_inverse=True)
        cut = np.sort(moments)[min(round((1 - fraction) * len(self)), len(self) - 1)]
        gap = self.delay + self.history + min(_GAP_STEPS, cut // 10)
        if cut <= gap:
            raise ValueError(f"One episode of {len(self)} examples is too short to split.")
        return self.subset(moments < cut - gap), self.subset(moments >= cut)

    def players(self) -> pd.Index:
        """(N,) whose each example is: their nick if the episode gives one, or else the actor."""
        store = self.store
        owners, pairs = pd.factorize(
            self.episode_numbers.astype(np.int64) << 32 | store.actors[self.rows]
        )
        actors = ((pair >> 32, store.actor_names[pair & 0xFFFFFFFF]) for pair in pairs.tolist())
        return pd.Index([store.notes[n].nicks.get(str(actor), actor) for n, actor in actors])[
            owners
        ]

    def paired_anew(self, delay: int, history: int) -> Examples:
        """The same actions, paired with the states of another ``delay`` where there are any."""
        check_window(delay, history)
        rows = self.rows + self.delay - delay
        moved = replace(self, delay=int(delay), history=int(history), rows=rows)
        return moved.subset(rows >= self.store.starts[self.rows])

    def subset(self, chosen: np.ndarray) -> Examples:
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

    def fingerprint(self) -> str:
        """Tells whether a run is being resumed on the data that it began with."""
        digest = hashlib.sha256(f"{self.spec.names} {self.delay} {self.history}".encode())
        # Rounded, since another processor may differ in a feature's last bit.
        means = self.states(slice(None, None, len(self) // 1024 + 1)).mean(axis=0, dtype=float)
        for values in (self.labels(), means):
            digest.update(np.round(values * 100).astype("<i8"))
        digest.update(b"" if self.weights is None else self.weights)
        return digest.hexdigest()[:16]


def check_window(delay: Delay, history: int) -> None:
    if delay != "auto" and not (isinstance(delay, int | np.integer) and delay >= 0):
        raise ValueError(f"delay must be a whole number of steps, 0 or more, or 'auto': {delay!r}.")
    if not (isinstance(history, int | np.integer) and history >= 1):
        raise ValueError(f"history must be a whole number of steps, 1 or more: {history!r}.")


def pair(store: Store, spec: Spec, delay: int, history: int) -> Examples:
    """Every state in ``store`` whose action ``delay`` steps later is wholly known."""
    known = ~np.isnan(store.inputs)
    rows = np.flatnonzero(known.all(axis=1) & (np.arange(len(store)) - delay >= store.starts))
    if not len(rows):
        never = [head.name for head, seen in zip(spec.heads, known.any(0), strict=True) if not seen]
        cause = f"{', '.join(never)} is never known" if never else "the episodes are too short"
        raise NoExamplesError(f"There are no examples with delay={delay}: {cause}.")
    return Examples(spec, int(delay), int(history), store, rows - delay)
