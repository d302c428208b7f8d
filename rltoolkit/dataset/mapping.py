"""The one mapping between a user's observations and actions, and a spec's features and heads.

Learning, acting, playing and exporting all go through it, so whatever has a name goes by name.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces

from rltoolkit.dataset.naming import ARRAYS, feature_names, head_names, names_of, places_in
from rltoolkit.dataset.spaces import Column, columns_in, member_of, space_from_json
from rltoolkit.dataset.table import Table
from rltoolkit.episode import some_of
from rltoolkit.spec import Head, Spec, category_code


def given_spaces(spec: Spec) -> tuple[Any, Any]:
    """The spaces of observations and of actions, each None unless it was given."""
    seen, done = (spec.spaces.get(key) for key in ("observation", "action"))
    return seen and space_from_json(seen), done and space_from_json(done)


def observation_space_of(spec: Spec) -> spaces.Space:
    """The one that was given, or else a Box of the features."""
    given = given_spaces(spec)[0]
    return spaces.Box(-np.inf, np.inf, (spec.width,)) if given is None else given


def action_space_of(spec: Spec) -> spaces.Space:
    """The one that was given, or else the plainest that holds the heads."""
    if (given := given_spaces(spec)[1]) is not None:
        return given
    if spec.game == ARRAYS and any(head.labels for head in spec.heads):
        return space_for(spec.heads, ())
    return numbers_for(spec.heads)


def numbers_for(heads: Sequence[Head], shape: tuple[int, ...] | None = None) -> spaces.Space:
    """Discrete, MultiDiscrete, or a Box if any head is not of classes."""
    starts, sizes = np.array([(head.start or 0, head.size) for head in heads]).T
    classes = [head.discrete for head in heads]
    if all(classes) and len(heads) == 1 and not shape:
        return spaces.Discrete(sizes[0], start=starts[0])
    shape = (len(heads),) if shape is None else shape
    if all(classes):
        return spaces.MultiDiscrete(sizes.reshape(shape), start=starts.reshape(shape))
    bounds = np.where(classes, [starts, starts + sizes - 1], [[-np.inf], [np.inf]])
    low, high = (each.reshape(shape) for each in bounds.astype(np.float32))
    return spaces.Box(low, high)


def space_for(heads: Sequence[Head], shape: tuple[int, ...]) -> spaces.Space:
    """As `numbers_for`, but Text for the words of a user's own heads."""
    if not any(head.labels for head in heads):
        return numbers_for(heads, shape)
    if len(heads) > 1:
        return spaces.Tuple([space_for([head], ()) for head in heads])
    words = heads[0].labels
    letters = "".join(sorted(set("".join(words))))
    return spaces.Text(max(map(len, words)), min_length=min(map(len, words)), charset=letters)


def features_in(table: Table, spec: Spec) -> list[np.ndarray]:
    """Runs of (T, columns) numbers that, side by side, are the spec's features."""
    names, runs, place = feature_names(spec), [], 0
    table = table.select(names, "x")
    for block in table.blocks:
        if isinstance(block, pd.Categorical):
            if not set(names[place : place + 1]) & set(spec.groups[0].categories):
                found = some_of(map(repr, block.categories), 3)
                raise ValueError(f"{some_of(names[place:][:1])} must be numbers, not {found}.")
            codes = np.array([*map(category_code, block.categories), np.nan], np.float32)
            block = codes[block.codes][:, None]
        runs.append(block)
        place += block.shape[1]
    return runs


def shown_features(states: np.ndarray, spec: Spec) -> list[Any]:
    """The reverse of `features_in`: a (T,) column a feature, with words in place of their codes."""
    columns = list(states.T)
    for name, words in spec.spaces.get("words", {}).items():
        place = feature_names(spec).index(name)
        codes = pd.Index([category_code(word) for word in words], float)
        columns[place] = pd.Categorical.from_codes(codes.get_indexer(columns[place]), words)
    return columns


def states_in(steps: Any, spec: Spec, space: spaces.Space | None = None) -> np.ndarray:
    """(T, D) float32, from any form that `Table.of` takes."""
    if isinstance(steps, np.ndarray) and steps.dtype.kind in "biuf":
        return steps.reshape(len(steps), -1).astype(np.float32)
    runs = features_in(Table.of(steps, space), spec)
    return np.concatenate(runs, axis=1, dtype=np.float32, casting="unsafe")


def state_in(observation: Any, spec: Spec, space: spaces.Space | None = None) -> np.ndarray:
    """(D,) float32, from one observation."""
    if isinstance(observation, pd.DataFrame):
        return states_in(observation, spec).ravel()
    steps = observation[None] if isinstance(observation, np.ndarray) else [observation]
    return states_in(steps, spec, space)[0]


def labels_in(table: Table, spec: Spec) -> np.ndarray:
    """(T, heads) float32: a value, or the position of a class among its head's."""
    table = table.select(head_names(spec), "action")
    if len(table.keys) != len(spec.heads):
        raise ValueError(f"There are {len(table.keys)} heads, not {len(spec.heads)}: {spec!r}.")
    labels = [_labels(*pair) for pair in zip(spec.heads, table.columns(), strict=True)]
    return np.stack(labels, axis=1, dtype=np.float32, casting="unsafe")


def _labels(head: Head, given: Any) -> np.ndarray:
    if isinstance(given, pd.Categorical) or head.start is None:
        given = pd.Categorical(given)
        blank, known = given.codes < 0, pd.Index(head.labels, object).get_indexer(given.categories)
        labels = np.append(known, -1)[given.codes].astype(float)
        wrong, rule = labels < 0, f"its words are {some_of(head.labels, 8) or 'none'}."
    else:
        labels = given.astype(float) - (head.start or 0)
        blank, last = ~np.isfinite(labels), (head.start or 0) + head.size - 1
        whole = np.where(blank, 0, labels) % 1 == 0
        wrong = ~(whole & (labels >= 0) & (labels < head.size)) & head.discrete
        rule = f"its classes are whole numbers from {head.start or 0} to {last}."
    if blank.any():
        raise ValueError(
            f"At step {blank.argmax()}, {head.name} is blank or not finite. Fill it in, or leave "
            "such steps out with actions.dropna()."
        )
    if wrong.any():
        step = wrong.argmax()
        raise ValueError(
            f"At step {step}, {head.name} is {given[step]}, but {rule} Mend it, or give the "
            "action_space that has it."
        )
    return labels


class Actions:
    """Turns a row with a label for each head into a member of an action space.

    Making one refuses a space in which some action of the player's would be illegal.

    Attributes:
        starts, low, high: for each head, the number of its first class, and the space's bounds.
    """

    def __init__(self, spec: Spec, space: spaces.Space | None = None) -> None:
        self.space = action_space_of(spec) if space is None else space
        columns, heads = columns_in(self.space), spec.heads
        try:
            names = names_of([column.keys for column in columns], "action")
            if len(columns) != len(heads):
                raise ValueError(f"They have {len(columns)} parts.")
            self._order = list(places_in(head_names(spec), names, "action") or range(len(heads)))
            columns = [columns[n] for n in np.argsort(self._order)]
            for head, column in zip(heads, columns, strict=True):
                _check(head, column, all(each.discrete for each in heads))
        except ValueError as error:
            raise ValueError(f"The actions {self.space} do not fit {spec!r}. {error}") from None
        self.starts = np.array([head.start or 0 for head in heads], float)
        self.low, self.high = np.array([(c.low, c.high) for c in columns], float).T
        self._words = {n: heads[n].labels for n, c in enumerate(columns) if c.kind == "word"}
        last = [head.size - 1 for head in heads]
        self._are_labels = (
            isinstance(self.space, spaces.MultiDiscrete)
            and self.space.shape == (len(heads),)
            and self._order == sorted(self._order)
            and not self.starts.any()
            and all((self.low <= 0) & (self.high >= last))
        )

    def __call__(self, labels: np.ndarray) -> Any:
        """From (heads,) labels, or from (T, heads) for a batch."""
        if self._are_labels:  # Play waits on this.
            return labels.astype(self.space.dtype)
        numbers = np.minimum(np.maximum(labels + self.starts, self.low), self.high)
        entries = list(numbers.T)
        for n, words in self._words.items():
            entries[n] = np.array(words)[entries[n].astype(int)].tolist()
        return member_of(self.space, (entries[n] for n in self._order))


def _check(head: Head, column: Column, only_classes: bool) -> None:
    if column.kind == "word":
        if not (head.labels and all(map(column.leaf.contains, head.labels))):
            raise ValueError(f"{column.leaf} does not hold the actions of {head.name}.")
    elif head.start is None:
        raise ValueError(
            f"{head.name} has words, and nothing says which number each is. Give them to "
            "from_arrays in the order of their numbers, as pandas.Categorical(words, "
            f"categories={list(head.labels[:3])}..., ordered=True)."
        )
    elif column.kind == "value":
        if only_classes and np.dtype(column.leaf.dtype).kind == "f":
            raise ValueError(f"{head.name} has classes, not values. Pass continuous=True.")
    elif not head.discrete:
        raise ValueError(f"{head.name} has values, not classes. Pass action_space= to from_arrays.")
    elif head.start + head.unused < column.low or head.start + head.size - 1 > column.high:
        raise ValueError(
            f"{head.name} goes from {head.start + head.unused} to {head.start + head.size - 1}, "
            f"but the space from {column.low:g} to {column.high:g}. Number the recorded actions "
            "as the environment does."
        )
