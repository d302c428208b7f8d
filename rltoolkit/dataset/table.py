"""`Table`: a user's steps as columns, whether they came as arrays, DataFrames, dicts or tuples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces

from rltoolkit.dataset.naming import Keys, Names, default_names, names_of, places_in
from rltoolkit.dataset.spaces import columns_in


@dataclass
class Table:
    """T steps. Arrays are never copied, so they may be mapped from a file.

    Attributes:
        blocks: neighbouring columns: (T, columns) numbers, or one column of words. Words are
            ``ordered`` if the user gave them an order.
        keys: for each column.
        shapes: that of one step under each of a mapping's keys.
        index: the rows' pandas index, if they have one.
        unordered: whether only their keys say which column is which, as in a dict with no space.
    """

    blocks: list[np.ndarray | pd.Categorical] = field(default_factory=list)
    keys: list[Keys] = field(default_factory=list)
    shapes: dict[Keys, tuple[int, ...]] = field(default_factory=dict)
    index: pd.Index | None = None
    unordered: bool = False

    @classmethod
    def of(cls, steps: Any, space: spaces.Space | None = None) -> Table:
        """From a sequence of steps, or a mapping or tuple of such, as ``space`` is laid out."""
        table = cls()
        table._add(steps, space, ())
        if len(lengths := sorted(set(map(len, table.blocks)))) > 1:
            raise ValueError(f"Their parts must have as many steps, but they have {lengths}.")
        return table

    def __len__(self) -> int:
        return len(self.blocks[0]) if self.blocks else 0

    def names(self, stem: str) -> Names:
        return names_of(self.keys, stem) if any(self.keys) else default_names(stem, len(self.keys))

    def columns(self) -> Iterator[Any]:
        """Each one's (T,) numbers or words."""
        for block in self.blocks:
            yield from block.T if isinstance(block, np.ndarray) else [block]

    def select(self, wanted: Names, stem: str) -> Table:
        """Those columns, by name. If either side has no names, all of them as they are."""
        places = places_in(self.names(stem), wanted, stem) if any(self.keys) else None
        if places is None and self.unordered:
            raise ValueError(
                "A dict's keys cannot be matched to columns that have no names. Pass an array."
            )
        if places is None or places == tuple(range(len(self.keys))):
            return self
        columns = [c[:, None] if isinstance(c, np.ndarray) else c for c in self.columns()]
        blocks, keys = [columns[n] for n in places], [self.keys[n] for n in places]
        return replace(self, blocks=blocks, keys=keys)

    def _add(self, steps: Any, space: spaces.Space | None, keys: Keys) -> None:
        if isinstance(steps, pd.DataFrame | pd.Series):
            if self.index is not None and not self.index.equals(steps.index):
                raise ValueError("Their parts have different pandas indexes. Make one DataFrame.")
            self.index = steps.index
        if isinstance(steps, pd.DataFrame):
            self._add_frame(steps, space, keys)
        elif isinstance(steps, Mapping):
            self._add_mapping(steps, space, keys)
        elif is_batch_of(steps, space):
            for part, within in zip(steps, space.spaces, strict=True):  # type: ignore[union-attr]
                self._add(part, within, keys)
        elif isinstance(getattr(steps, "dtype", None), pd.CategoricalDtype):
            self._add_categorical(pd.Categorical(steps), keys)
        elif hasattr(steps, "__array__"):
            self._add_array(np.asarray(steps), space, keys)
        elif is_single(steps):
            raise ValueError(f"They are the single {steps!r}, where a list of steps should be.")
        else:
            self._add_steps(list(steps), space, keys)

    def _add_frame(self, frame: pd.DataFrame, space: spaces.Space | None, keys: Keys) -> None:
        named = not pd.api.types.is_integer_dtype(frame.columns)
        labels = (label if isinstance(label, tuple) else (label,) for label in frame.columns)
        own = [(*keys, *label[: len(label) * named]) for label in labels]
        types = set(frame.dtypes)
        if len(types) == 1 and isinstance(one := types.pop(), np.dtype) and one.kind in "biuf":
            self.blocks.append(frame.to_numpy())
            self.keys += own
            return
        for each, (label, column) in zip(own, frame.items(), strict=True):
            self._add(column, space.get(label) if isinstance(space, spaces.Dict) else None, each)

    def _add_mapping(self, parts: Mapping[Any, Any], space: Any, keys: Keys) -> None:
        within = space.spaces if isinstance(space, spaces.Dict) else {}
        self.unordered |= not within
        for key in dict.fromkeys([*filter(parts.__contains__, within), *parts]):
            self._add(parts[key], within.get(key), (*keys, key))
            self.shapes.setdefault((*keys, key), ())

    def _add_array(self, array: np.ndarray, space: spaces.Space | None, keys: Keys) -> None:
        if array.dtype.names:
            self._add_mapping({name: array[name] for name in array.dtype.names}, space, keys)
        elif not array.ndim or array.dtype.kind not in "biuf":
            if array.dtype.kind in "mM":
                raise ValueError(f"{_called(keys)} holds times. Leave it out, or give seconds.")
            self._add(array.tolist(), space, keys)
        else:
            self.blocks.append(array.reshape(len(array), int(np.prod(array.shape[1:]))))
            self.keys += [keys] * self.blocks[-1].shape[1]
            if keys in self.shapes or (keys and array.ndim > 1):
                self.shapes[keys] = array.shape[1:]

    def _add_categorical(self, words: pd.Categorical, keys: Keys) -> None:
        if words.categories.inferred_type != "string":
            self._add(np.asarray(words), None, keys)
            return
        # Alphabetical order is what pandas makes when nobody has chosen one.
        chosen = words.ordered or not words.categories.is_monotonic_increasing
        self.blocks.append(words.as_ordered() if chosen else words)
        self.keys.append(keys)

    def _add_steps(self, steps: list[Any], space: spaces.Space | None, keys: Keys) -> None:
        first: Any = steps[0] if steps else 0
        if has_keys(first):
            if any(not has_keys(s) or set(s.keys()) != set(first.keys()) for s in steps):
                raise ValueError(
                    f"Every step must have the first one's keys: {list(first.keys())}."
                )
            parts = {key: [step[key] for step in steps] for key in first.keys()}  # noqa: SIM118
            unordered = self.unordered
            self._add_mapping(parts, space, keys)
            self.unordered = unordered if isinstance(first, pd.Series) else self.unordered
        elif is_single(first):
            self._add_entries(steps, keys)
        elif any(is_single(step) or len(step) != len(first) for step in steps):
            raise ValueError(f"Every step of {_called(keys)} must have {len(first)} entries.")
        elif hasattr(first, "__array__") and np.asarray(first).dtype.kind in "biuf":
            self._add_array(np.array([np.asarray(step) for step in steps]), space, keys)
        else:  # Entry by entry, since one may be a class and the next a value or a word.
            fits = isinstance(space, spaces.Tuple) and len(space) == len(first)
            for number, part in enumerate(zip(*steps, strict=True)):
                self._add(list(part), space[number] if fits else None, keys)  # type: ignore[index]
            if keys:
                self.shapes[keys] = (self.keys.count(keys),)

    def _add_entries(self, entries: list[Any], keys: Keys) -> None:
        if any(isinstance(entry, str | bytes) for entry in entries):
            texts = [each.decode() if isinstance(each, bytes) else each for each in entries]
            words = pd.Series(texts, dtype=object).map(str, na_action="ignore")
            self._add_categorical(pd.Categorical(words), keys)
            return
        try:
            array = np.array(entries)
            if array.dtype.kind not in "biuf":
                array = np.array([np.nan if pd.isna(each) else each for each in entries], float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{_called(keys)} holds neither numbers nor words: {error}."
            ) from error
        self._add_array(array, None, keys)


def _called(keys: Keys) -> str:
    return repr(".".join(map(str, keys))) if keys else "a column"


def is_single(entry: Any) -> bool:
    """Whether it is one number or word."""
    return (
        isinstance(entry, str | bytes) or not np.iterable(entry) or getattr(entry, "ndim", 1) == 0
    )


def has_keys(step: Any) -> bool:
    """Whether it is a mapping, or a row of a DataFrame that has names."""
    labelled = isinstance(step, pd.Series) and step.index.inferred_type == "string"
    return labelled or isinstance(step, Mapping)


def size_of(data: Any) -> int:
    """How many numbers and words are in it."""
    if is_single(data):
        return 1
    if isinstance(data, pd.DataFrame) or (isinstance(data, np.ndarray) and data.dtype != object):
        return data.size
    return sum(map(size_of, data.values() if isinstance(data, Mapping) else data))


def is_batch_of(data: Any, space: spaces.Space | None) -> bool:
    """Whether it is a tuple with a sequence for each part of a Tuple space, as Minari gives."""
    if not (
        isinstance(space, spaces.Tuple) and isinstance(data, tuple) and len(data) == len(space)
    ):
        return False
    part, within = data[0], space[0]
    if isinstance(part, Mapping) or is_batch_of(part, within):
        return True
    return not is_single(part) and all(size_of(s) == len(columns_in(within)) for s in part[:1])
