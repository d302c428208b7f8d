"""`Dataset`: examples to learn from, as a view of shared arrays."""

from __future__ import annotations

import html
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from gymnasium import spaces
from numpy.typing import ArrayLike

from rltoolkit._files.atomic import StrPath, atomic_folder
from rltoolkit._progress import notice
from rltoolkit.dataset.arrays import (
    as_episodes,
    featurized_arrays,
    read_episodes,
    with_inferred_spec,
)
from rltoolkit.dataset.idle import IDLE_SECONDS
from rltoolkit.dataset.inference import Hints
from rltoolkit.dataset.joining import LIKE_REMEDY, joined_spec, joined_store
from rltoolkit.dataset.labels import as_labels, unmirrored_categories
from rltoolkit.dataset.mapping import given_spaces
from rltoolkit.dataset.merging import Featurized, Merger
from rltoolkit.dataset.minari import read_minari, write_minari
from rltoolkit.dataset.naming import ARRAYS
from rltoolkit.dataset.origin import Origin
from rltoolkit.dataset.pairs import Pairs
from rltoolkit.dataset.plain_episodes import stored_episode
from rltoolkit.dataset.store import Store, build_store, finish_folder, mapped, open_folder
from rltoolkit.episode import Episode, count_of, matching
from rltoolkit.errors import DataWarning, NoExamplesError
from rltoolkit.game import resolve
from rltoolkit.loading.registry import NPZ_CONVERTER
from rltoolkit.spec import Spec

Delay = int | Literal["auto"]
DelayBasis = Literal["peak", "hump", "assumed"]

#: What torch's ``cross_entropy`` leaves out by default.
UNKNOWN_CLASS = -100
_GAP_STEPS = 30


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Pairs):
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
        rows: (N,) for the example at each *position*, its newest state's step in ``store``.
        mirrored, weights: (N,), or None if no example is mirrored, or weighted.
    """

    delay_curve: pd.Series | None = None
    delay_basis: DelayBasis | None = None

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        *,
        rewards: Any = None,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
        episodes: Any = None,
        fps: float | None = None,
        sizes: int | Sequence[int] | None = None,
        continuous: bool | Collection[str] | None = None,
        names: Sequence[str] | None = None,
        heads: Sequence[str] | None = None,
        delay: Delay = "auto",
        history: int = 1,
        like: Any = None,
        to: StrPath | None = None,
    ) -> Dataset:
        """A dataset from a list of each, with an entry an episode, or from one bare episode.

        An episode is an array, a DataFrame, a list of steps, or a dict or tuple of those. Columns
        go by name and rows by pandas index, wherever they have them. docs/your-data.md has more.

        Args:
            observations: T steps each. With T + 1, as Gymnasium gives, the last is left out.
            actions: T steps each. Without a space, a column of integers, booleans or words has
                classes, and one of floats has values. A step that their index lacks is not learned.
            rewards: T numbers each.
            observation_space, action_space: how they are laid out. `Policy.act` then gives members
                of ``action_space``. Columns that a Dict space does not name are left out.
            episodes: a table with a row an episode, in their order, and any of ``name``, ``nick``,
                ``group``, which `split` keeps on one side, and ``terminated``.
            fps: steps a second. Nothing is thinned.
            sizes: each head's number of classes; by default its largest label + 1.
            continuous: the names of heads that are values, or True or False for all.
            names, heads: names for the features and the heads, where nothing else gives them.
            delay, history, to: as for `featurize`.
            like: a `Policy` or `Dataset` whose spaces, rate, features, heads, delay and history
                replace those arguments. A game's actions are then as `arrays` gives them.
        """
        if not (fps is None or 0 < fps < np.inf):
            raise ValueError(f"fps must be positive, not {fps}.")
        hints = Hints(observation_space, action_space, sizes, continuous, names, heads, fps)
        if like is not None:
            delay, history = like.delay, like.history
            hints = Hints(*given_spaces(like.spec))
        check_window(delay, history)
        played = read_episodes(as_episodes(observations, actions, rewards, hints), episodes, hints)
        played, spec = with_inferred_spec(played, hints) if like is None else (played, like.spec)
        return gathered(featurized_arrays(played, spec), Merger(None, {}), delay, history, to)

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
        episodes = featurized_arrays(*with_inferred_spec(*read_minari(dataset)))
        return gathered(episodes, Merger(None, {}), delay, history, None)

    def to_minari(self, dataset_id: str) -> Any:
        """Write a Minari dataset (HDF5), such as ``"ntt/human-v0"``, and return it.

        Minari cannot mark a label as unknown, so a step that has one is left out.
        """
        return write_minari(self.fully_labelled(), dataset_id, repr(self)[1:-1])

    def __add__(self, more: Dataset) -> Dataset:
        """Both datasets' examples, with their weights. Unless they are views of one dataset,
        their features are copied into memory.
        """
        if not isinstance(more, Dataset):
            return NotImplemented
        if (self.delay, self.history) != (more.delay, more.history):
            raise ValueError(f"{self!r} and {more!r} differ in delay or history. {LIKE_REMEDY}")
        spec, store, offset = joined_spec(self.spec, more.spec), self.store, 0
        if more.store is not store:
            store, offset = joined_store(store, more.store, spec), len(store)

        def joined(name: str, default: np.generic) -> np.ndarray | None:
            parts = [(getattr(data, name), len(data)) for data in (self, more)]
            if all(part is None for part, _ in parts):
                return None
            return np.concatenate([np.full(n, default) if p is None else p for p, n in parts])

        rows, origin = np.r_[self.rows, more.rows + offset], self.origin + more.origin
        mirrored, weights = joined("mirrored", np.False_), joined("weights", np.float32(1))
        return Dataset(spec, self.delay, self.history, store, rows, origin, mirrored, weights)

    def __getitem__(self, key: Any) -> tuple[np.ndarray, np.ndarray]:
        """Observations and actions, shaped as in `arrays`, for a position or several."""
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
            actions = np.nan_to_num(actions, nan=UNKNOWN_CLASS).astype(np.int64)
        return (observations, actions) if positions.ndim else (observations[0], actions[0])

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of every example, unscaled.

        Observations are float32 (N, D), or (N, history, D). Actions are (N, heads): int64
        classes, or float32 if any head is continuous. A label that is unknown, as some inferred
        ones are, is then -100, which torch's ``cross_entropy`` ignores, or NaN.
        """
        return self[:]

    @property
    def episodes(self) -> pd.DataFrame:
        """A row an episode that has examples: ``name``, ``examples``, ``return``, ``weight``, and
        any ``nick`` and ``group`` from `from_arrays`.

        ``return`` is of all its actors together, both teams included. `steps` has each one's own.
        """
        store, numbers = self.store, self.episode_numbers
        counts = np.bincount(numbers)
        present = np.flatnonzero(counts)
        weights = counts if self.weights is None else np.bincount(numbers, self.weights)
        notes = [store.notes[number] for number in present]
        said = {"group": [note.group for note in notes]}
        if self.spec.game == ARRAYS:
            said = {"nick": [next(iter(note.nicks), None) for note in notes], **said}
        return pd.DataFrame(
            {
                "name": [store.episode_names[number] for number in present],
                "examples": counts[present],
                "return": np.bincount(store.episodes, store.rewards)[present],
                "weight": weights[present] / counts[present],
                **{key: values for key, values in said.items() if any(values)},
            },
            index=pd.Index(present, name="episode"),
        )

    @property
    def steps(self) -> pd.DataFrame:
        """A row an example: ``episode`` (as in the index of `episodes`), ``actor``, the ``frame``
        and ``reward`` of its action, its ``weight``, and ``actor_return``: all that this actor
        earned in this episode.
        """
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

    def episode(self, name: str) -> Episode:
        """One episode of your own arrays, with all its steps, for `replay` and the plots."""
        if self.spec.game != ARRAYS:
            raise ValueError("This dataset has only the features of a game. Use demos[name].")
        if name not in self.store.episode_names:
            raise KeyError(f"No episode is named {name!r}; see episodes.")
        return stored_episode(self.store, self.spec, name)

    def split(self, fraction: float = 0.2, *, seed: int = 0) -> tuple[Dataset, Dataset]:
        """(rest, held out), with about ``fraction`` of the examples held out.

        Whole episodes are held out, with their groups and any that share much of their play. If
        there is only one, it is cut by time, with a gap so that neither part sees the other.
        """
        if not 0 < fraction < 1:
            raise ValueError(f"fraction must be between 0 and 1, not {fraction}.")
        units = self.store.families()[self.episode_numbers]
        counts = np.bincount(units)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        if len(order) > 1:
            taken = np.abs(counts[order].cumsum()[:-1] - fraction * len(self)).argmin() + 1
            held_out = np.isin(units, order[:taken])
            rest = ~held_out
        else:
            _, moments = np.unique(self.store.frames[self.rows], return_inverse=True)
            cut = np.sort(moments)[min(round((1 - fraction) * len(self)), len(self) - 1)]
            gap = self.delay + self.history + min(_GAP_STEPS, cut // 10)
            if cut <= gap:
                raise ValueError(f"One episode of {len(self)} examples is too short to split.")
            rest, held_out = moments < cut - gap, moments >= cut
        return (
            self.subset(rest)._made_by(f"split({fraction})[0]"),
            self.subset(held_out)._made_by(f"split({fraction})[1]"),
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
            kept = self.subset(chosen)
            count = count_of(len(np.unique(kept.episode_numbers)), "episode")
            return kept._made_by(f"filter({count})", chosen)
        try:
            found = matching(self.episodes, keep)
        except pd.errors.UndefinedVariableError:
            about = self.episodes.drop(columns="weight")
            found = matching(self.steps.join(about, on="episode"), keep)
        return self.subset(self._by_step(found, "booleans"))._made_by(f"filter({keep!r})")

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
        return replace(self, weights=given)._made_by("weight(...)", given)

    def _by_step(self, values: np.ndarray, what: str) -> np.ndarray:
        """(N,) from a value an episode or a value an example."""
        numbers, places = np.unique(self.episode_numbers, return_inverse=True)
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
        return self.subset(~self.idle(seconds))._made_by(f"trim_idle({seconds:g})")

    def mirror(self) -> Dataset:
        """Add each example's left-right mirror image, of state and label, unless it is there."""
        if not any(group.mirror for group in self.spec.groups):
            raise ValueError(f"The {self.spec.game} features do not say how to mirror them.")
        flipped = np.zeros(len(self), bool) if self.mirrored is None else self.mirrored
        lacking = np.flatnonzero(~np.isin(2 * self.rows + ~flipped, 2 * self.rows + flipped))
        if not len(lacking):
            return self
        if silent := unmirrored_categories(self.spec):
            warnings.warn(
                f"The categories in {', '.join(silent)} are left as they are. In the Group's "
                "mirror, give each the values that trade places, or its own name if none do.",
                DataWarning,
                stacklevel=2,
            )
        doubled = self.subset(np.r_[: len(self), lacking])
        return replace(doubled, mirrored=np.r_[flipped, ~flipped[lacking]])._made_by("mirror()")

    def _made_by(self, call: str, *values: np.ndarray) -> Dataset:
        return replace(self, origin=self.origin.then(call, *values))

    def __repr__(self) -> str:
        heads = ", ".join(head.name for head in self.spec.heads)
        episodes = count_of(len(np.unique(self.episode_numbers)), "episode")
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


def checked_dataset(data: Dataset) -> Dataset:
    if not isinstance(data, Dataset):
        raise TypeError(f"This takes a Dataset, not a {type(data).__name__}. Use featurize first.")
    return data


def check_window(delay: Delay, history: int) -> None:
    if delay != "auto" and not (isinstance(delay, int | np.integer) and delay >= 0):
        raise ValueError(f"delay must be a whole number of steps, 0 or more, or 'auto': {delay!r}.")
    if not (isinstance(history, int | np.integer) and history >= 1):
        raise ValueError(f"history must be a whole number of steps, 1 or more: {history!r}.")


def gathered(
    episodes: Iterable[Featurized], merger: Merger, delay: Delay, history: int, to: StrPath | None
) -> Dataset:
    """A dataset in memory, or in the new folder ``to``."""
    with atomic_folder(to) if to is not None else nullcontext() as folder:
        store, spec = merger.finish(build_store(merger.pieces(episodes), folder), folder)
        if folder is None:
            return dataset_of(store, spec, delay, history)
        # The mapping ends with this statement, since Windows cannot rename a folder in use.
        settings = _settings(dataset_of(mapped(store, folder), spec, delay, history))
        finish_folder(store, folder, settings)
    assert to is not None
    return Dataset.load(to)


def _settings(data: Dataset) -> dict[str, Any]:
    return {
        "spec": data.spec.to_json(),
        "delay_and_history": [data.delay, data.history],
        "delay_curve": None if data.delay_curve is None else data.delay_curve.tolist(),
        "delay_basis": data.delay_basis,
    }


def dataset_of(store: Store, spec: Spec, delay: Delay, history: int) -> Dataset:
    """Every state in ``store`` whose action ``delay`` steps later is known, for some head."""
    check_window(delay, history)
    if delay == "auto":
        with notice("Loading PyTorch, to estimate the delay."):
            from rltoolkit.dataset.delay import estimate_delay

        steps, curve, basis = estimate_delay(dataset_of(store, spec, 0, 1))
        data = dataset_of(store, spec, steps, history)
        return replace(data, delay_curve=curve, delay_basis=basis)
    known = ~np.isnan(store.inputs)
    # Inputs that are inferred need the next step, so a stretch's last is often a mere remnant.
    last = np.r_[store.starts[1:] != store.starts[:-1], True]
    labelled = np.where(last, known.all(axis=1), known.any(axis=1))
    rows = np.flatnonzero(labelled & (np.arange(len(store)) - delay >= store.starts))
    never = [head.name for head, seen in zip(spec.heads, known.any(0), strict=True) if not seen]
    if never or not len(rows):
        cause = f"{', '.join(never)} is never known" if never else "the episodes are too short"
        raise NoExamplesError(f"There are no examples with delay={delay}: {cause}.")
    return Dataset(spec, int(delay), int(history), store, rows - delay, Origin.of(store))
