"""`Dataset`: examples to learn from, as a view of shared arrays."""

from __future__ import annotations

import html
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rltoolkit._files.atomic import StrPath
from rltoolkit.dataset.arrays import Episodes, store_like, store_of_arrays
from rltoolkit.dataset.examples import Delay, DelayBasis, Examples, check_window, pair
from rltoolkit.dataset.idle import IDLE_SECONDS
from rltoolkit.dataset.joining import LIKE_REMEDY, joined_spec, joined_store
from rltoolkit.dataset.labels import unmirrored_categories
from rltoolkit.dataset.minari import store_of_minari, write_minari
from rltoolkit.dataset.origin import Origin
from rltoolkit.dataset.store import Store, open_folder
from rltoolkit.episode import count_of, matching
from rltoolkit.errors import DataWarning
from rltoolkit.game import resolve
from rltoolkit.loading.registry import NPZ_CONVERTER
from rltoolkit.spec import Spec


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
    #: None while it is the whole store.
    _origin: Origin | None = None

    @classmethod
    def from_arrays(
        cls,
        observations: Episodes,
        actions: Episodes,
        *,
        rewards: Episodes | None = None,
        sizes: int | Sequence[int] | None = None,
        continuous: bool | None = None,
        names: Sequence[str] | None = None,
        heads: Sequence[str] | None = None,
        delay: Delay = "auto",
        history: int = 1,
        like: Any = None,
    ) -> Dataset:
        """A dataset from lists of arrays or DataFrames, one an episode, or from one bare pair.

        DataFrames are matched by their columns' names, which become ``names`` and ``heads``.

        Args:
            observations: (T, D) each. With T + 1, as Gymnasium gives, the last is left out.
            actions: (T,) or (T, heads) each: integers for classes, floats for a Box.
            rewards: (T,) each.
            sizes: each head's number of classes; by default its largest label + 1.
            continuous: whether actions are values or classes, where floats leave that unclear.
            names, heads: names for the D features and for the heads.
            delay, history: as for `featurize`.
            like: a `Policy` or `Dataset` whose features, heads, delay and history replace all
                of those from ``sizes`` on. Actions are then as its `arrays` gives them.
        """
        if like is not None:
            store = store_like(like.spec, observations, actions, rewards)
            return dataset_of(store, like.spec, like.delay, like.history)
        store, spec = store_of_arrays(
            observations, actions, rewards, sizes, continuous, names, heads
        )
        return dataset_of(store, spec, delay, history)

    @classmethod
    def load(cls, path: StrPath) -> Dataset:
        """Open a folder that ``featurize(..., to=)`` wrote, or the converter's ``.npz`` files."""
        if converted := resolve(f"{NPZ_CONVERTER}:read_npz")(Path(path).expanduser()):
            return converted
        store, document = open_folder(Path(path).expanduser())
        data = dataset_of(store, Spec.from_json(document["spec"]), *document["delay_and_history"])
        if curve := document["delay_curve"]:
            curve = pd.Series(curve, name="jump").rename_axis("delay")
            return replace(data, delay_curve=curve, delay_basis=document.get("delay_basis"))
        return data

    @classmethod
    def from_minari(cls, dataset: Any, *, delay: Delay = "auto", history: int = 1) -> Dataset:
        """From a Minari dataset or its id. Needs the ``minari`` extra."""
        return dataset_of(*store_of_minari(dataset), delay, history)

    def to_minari(self, dataset_id: str) -> Any:
        """Write a Minari dataset (HDF5), such as ``"ntt/human-v0"``, and return it."""
        return write_minari(self._examples, dataset_id, repr(self)[1:-1])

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
        view, origin = (store, rows, mirrored, weights), origin_of(self) + origin_of(more)
        return Dataset(spec, self.delay, self.history, *view, _origin=origin)

    def __getitem__(self, key: Any) -> tuple[np.ndarray, np.ndarray]:
        """Observations and actions, shaped as in `arrays`, for a position or several."""
        return self._examples[key]

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of every example, unscaled.

        Observations are float32 (N, D), or (N, history, D). Actions are (N, heads): int64
        classes, or float32 if any head is continuous.
        """
        return self[:]

    @property
    def episodes(self) -> pd.DataFrame:
        """A row an episode that has examples: ``name``, ``examples``, ``return``, ``weight``.

        ``return`` is of all its actors together, both teams included. `steps` has each one's own.
        """
        return self._examples.episodes()

    @property
    def steps(self) -> pd.DataFrame:
        """A row an example: ``episode`` (as in the index of `episodes`), ``actor``, the ``frame``
        and ``reward`` of its action, its ``weight``, and ``actor_return``: all that this actor
        earned in this episode.
        """
        return self._examples.steps()

    def split(self, fraction: float = 0.2, *, seed: int = 0) -> tuple[Dataset, Dataset]:
        """(rest, held out), with about ``fraction`` of the examples held out.

        Whole episodes are held out, so a match's pilots stay together. A single episode is cut
        by time, with a gap so that neither part sees the other's steps.
        """
        if not 0 < fraction < 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}.")
        rest, held_out = self._examples.split(fraction, seed)
        return self._keeping(rest, f"split({fraction})[0]"), self._keeping(
            held_out, f"split({fraction})[1]"
        )

    def filter(self, keep: str | ArrayLike) -> Dataset:
        """Keep what matches a pandas query, or a boolean for each of `episodes` or of `steps`.

        A query that names ``actor``, ``frame`` or another column of `steps` goes by step, and may
        name the columns of `episodes` too.
        """
        if not isinstance(keep, str):
            if not np.isin(np.asarray(keep), (0, 1)).all():
                raise ValueError("filter takes a query or booleans, not positions or other values.")
            chosen = self._by_step(np.asarray(keep, bool), "booleans")
            kept = self._examples.subset(chosen)
            count = count_of(len(np.unique(kept.episode_numbers)), "episode")
            return self._keeping(kept, f"filter({count})", chosen)
        try:
            found = matching(self.episodes, keep)
        except pd.errors.UndefinedVariableError:
            about = self.episodes.drop(columns="weight")
            found = matching(self.steps.join(about, on="episode"), keep)
        kept = self._examples.subset(self._by_step(found, "booleans"))
        return self._keeping(kept, f"filter({keep!r})")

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
        return self._keeping(replace(self._examples, weights=given), "weight(...)", given)

    def _by_step(self, values: np.ndarray, what: str) -> np.ndarray:
        """(N,) from a value an episode or a value an example."""
        numbers, places = np.unique(self._examples.episode_numbers, return_inverse=True)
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
        return self._keeping(
            self._examples.subset(~self._examples.idle(seconds)), f"trim_idle({seconds:g})"
        )

    def mirror(self) -> Dataset:
        """Add each example's left-right mirror image, state and label together."""
        if not any(group.mirror for group in self.spec.groups):
            raise ValueError(f"The {self.spec.game} features do not say how to mirror them.")
        if self._mirrored is not None:
            return self
        if silent := unmirrored_categories(self.spec):
            warnings.warn(
                f"The categories in {', '.join(silent)} are left as they are. In the Group's "
                "mirror, give each the values that trade places, or its own name if none do.",
                DataWarning,
                stacklevel=2,
            )
        doubled = self._examples.subset(np.tile(np.arange(len(self)), 2))
        mirrored = np.arange(len(doubled)) >= len(self)
        return self._keeping(replace(doubled, mirrored=mirrored), "mirror()")

    @cached_property
    def _examples(self) -> Examples:
        view = self._store, self._rows, self._mirrored, self._weights
        return Examples(self.spec, self.delay, self.history, *view)

    def _keeping(self, kept: Examples, call: str, *values: np.ndarray) -> Dataset:
        return varied(self, kept, origin_of(self).then(call, *values))

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        episodes = count_of(len(np.unique(self._examples.episode_numbers)), "episode")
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


def examples_of(data: Dataset) -> Examples:
    """The form in which the rest of the package reads a dataset."""
    if not isinstance(data, Dataset):
        raise TypeError(f"This takes a Dataset, not a {type(data).__name__}. Use featurize first.")
    return data._examples


def origin_of(data: Dataset) -> Origin:
    return data._origin or Origin.of(data._store)


def varied(data: Dataset, examples: Examples, origin: Origin) -> Dataset:
    """``data`` with other examples from its store."""
    estimate = (
        (data.delay_curve, data.delay_basis) if examples.delay == data.delay else (None, None)
    )
    view = examples.store, examples.rows, examples.mirrored, examples.weights
    return Dataset(data.spec, examples.delay, examples.history, *view, *estimate, origin)


def dataset_of(store: Store, spec: Spec, delay: Delay, history: int) -> Dataset:
    """As `pair`, and with ``"auto"`` the delay is estimated first."""
    check_window(delay, history)
    curve = basis = None
    if delay == "auto":
        from rltoolkit.dataset.delay import estimate_delay  # It loads torch.

        delay, curve, basis = estimate_delay(pair(store, spec, 0, 1))
    found = pair(store, spec, delay, history)
    return Dataset(spec, found.delay, found.history, store, found.rows, None, None, curve, basis)
