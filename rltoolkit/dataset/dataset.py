"""`Dataset`: examples to learn from, as a view of shared arrays."""

from __future__ import annotations

import hashlib
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rltoolkit._files.atomic import StrPath
from rltoolkit.dataset import labels
from rltoolkit.dataset.idle import IDLE_SECONDS, idle_steps
from rltoolkit.dataset.joining import LIKE_REMEDY, joined_spec, joined_store
from rltoolkit.dataset.store import Store, open_folder
from rltoolkit.episode import count_of, matching
from rltoolkit.errors import NoExamplesError
from rltoolkit.game import resolve
from rltoolkit.loading.registry import NPZ_CONVERTER
from rltoolkit.spec import Spec

Delay = int | Literal["auto"]
DelayBasis = Literal["peak", "hump", "assumed"]

_GAP_STEPS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Pairs of a state and the input given ``delay`` steps later.

    Make one with `featurize`, `from_arrays` or `load`. Splitting and curating give new views and
    copy no features. ``dataset[i]`` is (observation, action), so it suits a torch ``DataLoader``.

    Attributes:
        spec: the names of the features and heads.
        delay: steps from a state to its input.
        history: states in an observation, oldest first. At the start of an episode, and after a
            gap, the first state stands in for those before it.
        delay_curve: if the delay was estimated, for each candidate, how much a new input's
            predicted probability rises on the state that many steps before it.
        delay_basis: what an estimated delay rests on: a ``"peak"`` of that curve, the quick end of
            a ``"hump"``, or nothing, if it was ``"assumed"``.
    """

    spec: Spec
    delay: int
    history: int
    _store: Store
    #: For each example: its state's step in the store, whether it is mirrored, and its weight.
    _rows: np.ndarray
    _mirrored: np.ndarray | None = None
    _weights: np.ndarray | None = None
    delay_curve: pd.Series | None = None
    delay_basis: DelayBasis | None = None

    @classmethod
    def from_arrays(
        cls,
        observations: Sequence[ArrayLike],
        actions: Sequence[ArrayLike],
        *,
        rewards: Sequence[ArrayLike] | None = None,
        sizes: int | Sequence[int] | None = None,
        continuous: bool | None = None,
        names: Sequence[str] | None = None,
        heads: Sequence[str] | None = None,
        delay: Delay = 0,
        history: int = 1,
        like: Any = None,
    ) -> Dataset:
        """A dataset from lists of arrays, one an episode.

        Args:
            observations: (T, D) each.
            actions: (T,) or (T, heads) each: integers for classes, floats for a Box.
            rewards: (T,) each.
            sizes: each head's number of classes; by default its largest label + 1.
            continuous: whether actions are values or classes, where floats leave that unclear.
            names, heads: names for the D features and for the heads.
            like: a `Policy` or `Dataset` whose features, heads, delay and history replace all
                of those from ``sizes`` on. Actions are then as its `arrays` gives them.
        """
        from rltoolkit.dataset.arrays import store_like, store_of_arrays

        if like is not None:
            store = store_like(like.spec, observations, actions, rewards)
            return examples_of(store, like.spec, like.delay, like.history)
        store, spec = store_of_arrays(
            observations, actions, rewards, sizes, continuous, names, heads
        )
        return examples_of(store, spec, delay, history)

    @classmethod
    def load(cls, path: StrPath) -> Dataset:
        """Open a folder that ``featurize(..., to=)`` wrote, or the converter's ``.npz`` files."""
        if converted := resolve(f"{NPZ_CONVERTER}:read_npz")(Path(path).expanduser()):
            return converted
        store, document = open_folder(Path(path).expanduser())
        data = examples_of(store, Spec.from_json(document["spec"]), *document["delay_and_history"])
        if curve := document["delay_curve"]:
            curve = pd.Series(curve, name="jump").rename_axis("delay")
            return replace(data, delay_curve=curve, delay_basis=document.get("delay_basis"))
        return data

    @classmethod
    def from_minari(cls, dataset: Any, *, delay: Delay = 0, history: int = 1) -> Dataset:
        """From a Minari dataset or its id. Needs the ``minari`` extra."""
        from rltoolkit.dataset.minari import store_of_minari

        return examples_of(*store_of_minari(dataset), delay, history)

    def to_minari(self, dataset_id: str) -> Any:
        """Write a Minari dataset (HDF5), such as ``"ntt/human-v0"``, and return it."""
        from rltoolkit.dataset.minari import write_minari

        return write_minari(self, dataset_id)

    def __len__(self) -> int:
        return len(self._rows)

    def __add__(self, more: Dataset) -> Dataset:
        """Both datasets' examples, with their weights. Unless they are views of one dataset,
        their features are copied into memory.
        """
        if not isinstance(more, Dataset):
            return NotImplemented
        if (self.delay, self.history) != (more.delay, more.history):
            raise ValueError(f"{self!r} and {more!r} differ in delay or history. {LIKE_REMEDY}")
        spec, store, offset = joined_spec(self.spec, more.spec), self._store, 0
        if more._store is not store:
            store, offset = joined_store(store, more._store, spec), len(store)

        def joined(name: str, default: np.generic) -> np.ndarray | None:
            parts = [(getattr(data, name), len(data)) for data in (self, more)]
            if all(part is None for part, _ in parts):
                return None
            return np.concatenate([np.full(n, default) if p is None else p for p, n in parts])

        rows = np.r_[self._rows, more._rows + offset]
        mirrored, weights = joined("_mirrored", np.False_), joined("_weights", np.float32(1))
        return Dataset(spec, self.delay, self.history, store, rows, mirrored, weights)

    def __getitem__(self, key: Any) -> tuple[np.ndarray, np.ndarray]:
        """Observations and actions, shaped as in `arrays`, for a position or several."""
        positions = (
            np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        )
        chosen = np.flatnonzero(positions) if positions.dtype == bool else positions.reshape(-1)
        observations = self._windows(chosen)
        if self.history == 1:
            observations = observations[:, 0]
        actions = labels.as_labels(self._inputs(chosen), self.spec.heads)
        if all(head.discrete for head in self.spec.heads):
            actions = actions.astype(np.int64)
        return (observations, actions) if positions.ndim else (observations[0], actions[0])

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of every example, unscaled.

        Observations are float32 (N, D), or (N, history, D). Actions are (N, heads): int64
        classes, or float32 if any head is continuous.
        """
        return self[:]

    @property
    def episodes(self) -> pd.DataFrame:
        """A row an episode that has examples: ``name``, ``examples``, ``return``, ``weight``."""
        store, numbers = self._store, self._episode_numbers
        counts = np.bincount(numbers)
        present = np.flatnonzero(counts)
        weights = counts if self._weights is None else np.bincount(numbers, self._weights)
        return pd.DataFrame(
            {
                "name": [store.episode_names[number] for number in present],
                "examples": counts[present],
                "return": np.bincount(store.episodes, store.rewards)[present],
                "weight": weights[present] / counts[present],
            },
            index=pd.Index(present, name="episode"),
        )

    @property
    def steps(self) -> pd.DataFrame:
        """A row an example: ``episode`` (as in the index of `episodes`), ``actor``, the ``frame``
        and ``reward`` of its action, and its ``weight``.
        """
        store, rows = self._store, self._rows + self.delay
        return pd.DataFrame(
            {
                "episode": self._episode_numbers,
                "actor": pd.Index(store.actor_names).take(store.actors[rows]),
                "frame": store.frames[rows],
                "reward": store.rewards[rows],
                "weight": np.float32(1) if self._weights is None else self._weights,
            }
        )

    def split(self, fraction: float = 0.2, *, seed: int = 0) -> tuple[Dataset, Dataset]:
        """(rest, held out), with about ``fraction`` of the examples held out.

        Whole episodes are held out, so a match's pilots stay together. A single episode is cut
        by time, with a gap so that neither part sees the other's steps.
        """
        if not 0 < fraction < 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}.")
        counts = np.bincount(self._episode_numbers)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        if len(order) > 1:
            taken = np.abs(counts[order].cumsum()[:-1] - fraction * len(self)).argmin() + 1
            held_out = np.isin(self._episode_numbers, order[:taken])
            return self._subset(~held_out), self._subset(held_out)
        _, moments = np.unique(self._store.frames[self._rows], return_inverse=True)
        cut = np.sort(moments)[min(round((1 - fraction) * len(self)), len(self) - 1)]
        gap = self.delay + self.history + min(_GAP_STEPS, cut // 10)
        if cut <= gap:
            raise ValueError(f"One episode of {len(self)} examples is too short to split.")
        return self._subset(moments < cut - gap), self._subset(moments >= cut)

    def filter(self, keep: str | ArrayLike) -> Dataset:
        """Keep what matches a pandas query, or a boolean for each of `episodes` or of `steps`.

        A query that names ``actor``, ``frame`` or ``reward`` goes by step, and may name the
        columns of `episodes` too.
        """
        if isinstance(keep, str):
            try:
                keep = matching(self.episodes, keep)
            except pd.errors.UndefinedVariableError:
                about = self.episodes.drop(columns="weight")
                keep = matching(self.steps.join(about, on="episode"), str(keep))
        return self._subset(self._by_step(np.asarray(keep, bool), "booleans"))

    def weight(self, weights: ArrayLike | Mapping[str, float]) -> Dataset:
        """Weight the loss: a number for each of `episodes` or of `steps`, or for some episodes by
        name. This replaces any earlier weights.
        """
        if isinstance(weights, Mapping):
            names = self.episodes["name"]
            if unknown := set(weights) - set(names):
                raise ValueError(f"No episode here is named {', '.join(sorted(unknown))}.")
            weights = [weights.get(name, 1.0) for name in names]
        given = self._by_step(np.array(weights, np.float32), "weights")
        if not (given.min() >= 0 and 0 < given.sum() < np.inf):
            raise ValueError("Give finite weights, none negative and not all zero.")
        return replace(self, _weights=given)

    def _by_step(self, values: np.ndarray, what: str) -> np.ndarray:
        """(N,) from a value an episode or a value an example."""
        numbers, places = np.unique(self._episode_numbers, return_inverse=True)
        if values.shape == numbers.shape:
            return values[places]
        if values.shape != (len(self),):
            raise ValueError(
                f"Give {len(numbers)} {what}, one an episode, or {len(self)}, one a step; "
                f"not an array of shape {values.shape}."
            )
        return values

    def trim_idle(self, seconds: float = IDLE_SECONDS) -> Dataset:
        """Drop menus, stretches with no change of input for ``seconds``, and frozen ones."""
        return self._subset(~self._idle(seconds))

    def mirror(self) -> Dataset:
        """Add each example's left-right mirror image, state and label together."""
        if not any(group.mirror for group in self.spec.groups):
            raise ValueError(f"The {self.spec.game} features do not say how to mirror them.")
        if self._mirrored is not None:
            return self
        doubled = self._subset(np.tile(np.arange(len(self)), 2))
        return replace(doubled, _mirrored=np.arange(len(doubled)) >= len(self))

    def _subset(self, chosen: np.ndarray) -> Dataset:
        if not len(rows := self._rows[chosen]):
            raise ValueError("That would leave no examples.")
        return replace(
            self,
            _rows=rows,
            _mirrored=None if self._mirrored is None else self._mirrored[chosen],
            _weights=None if self._weights is None else self._weights[chosen],
        )

    @cached_property
    def _episode_numbers(self) -> np.ndarray:
        return self._store.episodes[self._rows]

    @cached_property
    def _mirror_map(self) -> tuple[np.ndarray, np.ndarray]:
        return labels.mirror_map(self.spec)

    def _states(self, positions: np.ndarray | slice) -> np.ndarray:
        """(B, D): the newest state of each observation."""
        return self._windows(positions, 1)[:, 0]

    def _windows(self, positions: np.ndarray | slice, history: int | None = None) -> np.ndarray:
        """(B, history, D) observations, gathered now."""
        rows, history = self._rows[positions][:, None], history or self.history
        if history > 1:
            rows = np.maximum(rows + np.arange(1 - history, 1), self._store.starts[rows])
        windows = self._store.observations.take(rows, axis=0)
        if self._mirrored is not None:
            columns, signs = self._mirror_map
            flipped = self._mirrored[positions]
            windows[flipped] = windows[flipped][..., columns] * signs
        return windows

    def _inputs(self, positions: Any = slice(None), after: Any = None) -> np.ndarray:
        """(B, heads) inputs ``after`` steps from each state, by default its label's.

        With K numbers for ``after`` it is (B, K, heads). NaN where that is in another stretch.
        Circular heads are in degrees.
        """
        store, rows = self._store, self._rows[positions]
        rows = rows[:, None] if np.ndim(after) else rows
        wanted = rows + (self.delay if after is None else after)
        nearest = wanted.clip(0, len(store) - 1)
        inputs = store.inputs.take(nearest, axis=0)
        inputs[(nearest != wanted) | (store.starts[nearest] != store.starts[rows])] = np.nan
        if self._mirrored is not None:
            flipped = self._mirrored[positions]
            inputs[flipped] = labels.mirrored_inputs(inputs[flipped], self.spec.heads)
        return inputs

    def _labels(self, after: int | None = None) -> np.ndarray:
        """As `_inputs` for every example, with circular heads as classes."""
        return labels.as_labels(self._inputs(after=after), self.spec.heads)

    def _stretch_ends(self) -> np.ndarray:
        """(N,) true at each example that the next does not follow on from."""
        same_stretch = np.diff(self._store.starts[self._rows]) == 0
        return np.r_[~(same_stretch & (np.diff(self._rows) == 1)), True]

    def _spread(self, most: int) -> np.ndarray:
        """At most ``most`` positions, from all over, the same each time."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))

    def _idle(self, seconds: float = IDLE_SECONDS) -> np.ndarray:
        return idle_steps(self._store, self.spec.fps, seconds)[self._rows + self.delay]

    def _fingerprint(self) -> str:
        """Tells whether a run is being resumed on the data that it began with."""
        digest = hashlib.sha256(f"{self.spec.names} {self.delay} {self.history}".encode())
        # Rounded, since another processor may differ in a feature's last bit.
        means = self._states(slice(None, None, len(self) // 1024 + 1)).mean(axis=0, dtype=float)
        for values in (self._labels(), means):
            digest.update(np.round(values * 100).astype("<i8"))
        digest.update(b"" if self._weights is None else self._weights)
        return digest.hexdigest()[:16]

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        episodes = count_of(len(np.unique(self._episode_numbers)), "episode")
        return (
            f"<Dataset {self.spec.game}: {len(self):,} examples from {episodes}, "
            f"{self.spec.width} features, heads ({heads}), "
            f"delay {self.delay}, history {self.history}>"
        )

    def _repr_html_(self) -> str:
        rows = [
            (g.name, f"{g.slots} x " * bool(g.slots) + str(len(g.columns)), ", ".join(g.columns))
            for g, _ in self.spec.layout()
        ]
        table = pd.DataFrame(rows, columns=["group", "shape", "columns"])
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table.to_html(index=False, border=0)}"


def check_window(delay: Delay, history: int) -> None:
    if delay != "auto" and not (isinstance(delay, int | np.integer) and delay >= 0):
        raise ValueError(f"delay must be a whole number of steps, 0 or more, or 'auto': {delay!r}.")
    if not (isinstance(history, int | np.integer) and history >= 1):
        raise ValueError(f"history must be a whole number of steps, 1 or more: {history!r}.")


def examples_of(store: Store, spec: Spec, delay: Delay, history: int) -> Dataset:
    """Every state in ``store`` whose input ``delay`` steps later is wholly known."""
    check_window(delay, history)
    if delay == "auto":
        from rltoolkit.dataset.delay import estimate_delay  # It loads torch.

        found, curve, basis = estimate_delay(examples_of(store, spec, 0, 1))
        return replace(
            examples_of(store, spec, found, history), delay_curve=curve, delay_basis=basis
        )
    known = ~np.isnan(store.inputs)
    rows = np.flatnonzero(known.all(axis=1) & (np.arange(len(store)) - delay >= store.starts))
    if not len(rows):
        never = [head.name for head, seen in zip(spec.heads, known.any(0), strict=True) if not seen]
        cause = f"{', '.join(never)} is never known" if never else "the episodes are too short"
        raise NoExamplesError(f"There are no examples with delay={delay}: {cause}.")
    return Dataset(spec, int(delay), int(history), store, rows - delay)
