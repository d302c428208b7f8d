"""The spec of a user's own data: from their spaces, or else from the data, column by column."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces

from rltoolkit.dataset.mapping import space_for
from rltoolkit.dataset.naming import ARRAYS, Keys, Names, names_of
from rltoolkit.dataset.spaces import Column, columns_in, space_to_json
from rltoolkit.dataset.table import Table
from rltoolkit.episode import some_of
from rltoolkit.spec import MOST_CATEGORIES, Group, Head, Spec

_MOST_CLASSES = 65_536


@dataclass(frozen=True)
class Hints:
    """What the user has said of their data, as the arguments of `Dataset.from_arrays`."""

    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    sizes: int | Sequence[int] | None = None
    continuous: bool | Collection[str] | None = None
    names: Sequence[str] | None = None
    heads: Sequence[str] | None = None
    fps: float | None = None


def source_names(tables: Sequence[Table], space: Any, given: Any, stem: str) -> Names:
    """The columns to take from each table, in order: the space's keys, or the first table's."""
    keys = [] if space is None else [column.keys for column in columns_in(space)]
    if any(keys):
        if given is not None:
            raise ValueError(f"The keys of {space} name the columns, so leave {list(given)} out.")
        return names_of(keys, stem)
    first = max(tables, key=lambda table: (len(table) > 0, any(table.keys)))
    own = first.names(stem)
    if keys and len(keys) != len(own):
        raise ValueError(f"{space} has {len(keys)} columns, but the data has {len(own)}.")
    if given is None:
        return own
    if not len(set(given)) == len(given) == len(own):
        raise ValueError(f"Give {len(own)} different names, not {list(given)}.")
    renamed = all(a == b or a not in given for a, b in zip(own, given, strict=True))
    return own if renamed or not any(first.keys) else tuple(map(str, given))


def spec_of(
    observations: Sequence[Table],
    actions: Sequence[Table],
    names: Names,
    heads: Names,
    hints: Hints,
) -> Spec:
    """The tables have just the columns that `source_names` gave as ``names`` and ``heads``."""
    names = names if hints.names is None else tuple(map(str, hints.names))
    heads = heads if hints.heads is None else tuple(map(str, hints.heads))
    words = _words_in(observations, names)
    classes = [False] * len(names)
    if hints.observation_space is not None:
        classes = [column.kind != "value" for column in columns_in(hints.observation_space)]
    categories = tuple(n for n, coded in zip(names, classes, strict=True) if coded or n in words)
    found, action_space = _heads(actions, heads, hints), hints.action_space
    if action_space is None and actions[0].unordered:
        action_space = _dict_space(actions[0], found)
    given = {"observation": hints.observation_space, "action": action_space}
    known: dict[str, Any] = {k: space_to_json(s) for k, s in given.items() if s is not None}
    known |= {"words": {name: sorted(each) for name, each in words.items()}} if words else {}
    group = Group("observation", names, categories=categories)
    return Spec(ARRAYS, 1, (group,), found, fps=hints.fps, spaces=known)


def _words_in(tables: Sequence[Table], names: Names) -> dict[str, tuple[str, ...]]:
    """By the name of each column that has words. They keep their order if they have one."""
    found: dict[str, list[pd.Categorical]] = {}
    for table in tables:
        if not all(isinstance(block, np.ndarray) for block in table.blocks):
            for name, column in zip(names, table.columns(), strict=True):
                if isinstance(column, pd.Categorical):
                    found.setdefault(name, []).append(column)
    return {name: _words(name, parts) for name, parts in found.items()}


def _words(name: str, parts: list[pd.Categorical]) -> tuple[str, ...]:
    if _are_numbered(parts):
        return tuple(parts[0].categories)
    words = pd.Series(sorted({word for part in parts for word in part.categories}), dtype=str)
    numeric = words.str.fullmatch(r"\s*-?[\d.,]*\d\s*")
    if numeric.mean() > 0.5:
        raise ValueError(
            f"{name} holds numbers as text, such as {words[numeric.argmin()]!r}. Make them "
            "numbers, as with read_csv(decimal=, na_values=) or pandas.to_numeric. If they are "
            "words, make it an ordered pandas.Categorical."
        )
    if len(words) > MOST_CATEGORIES:
        raise ValueError(
            f"{name} has {len(words):,} different words, and the most is {MOST_CATEGORIES:,}. "
            "Leave it out, or make it numbers."
        )
    folded = words.str.normalize("NFKC").str.strip().str.casefold()
    if (alike := folded.duplicated(keep=False)).any():
        raise ValueError(
            f"{name} has {some_of(map(repr, words[alike]))}, which differ only in case or form. "
            "Spell them alike or, if they do differ, make it an ordered pandas.Categorical."
        )
    return tuple(words)


def _are_numbered(parts: Sequence[Any]) -> bool:
    """Whether they are words in one order that the user chose."""
    return all(
        isinstance(part, pd.Categorical) and part.ordered and part.dtype == parts[0].dtype
        for part in parts
    )


def _heads(tables: Sequence[Table], names: Names, hints: Hints) -> tuple[Head, ...]:
    words = _words_in(tables, names)
    parts = dict(zip(names, zip(*(table.columns() for table in tables), strict=True), strict=True))
    declared: dict[str, Column] = {}
    if hints.action_space is not None:
        if not (hints.sizes is None and hints.continuous is None):
            raise ValueError("action_space says what sizes and continuous would. Leave those out.")
        declared = dict(zip(names, columns_in(hints.action_space), strict=True))
    numbers = {name: np.concatenate(parts[name]) for name in names if name not in words}
    values = [] if declared else _continuous(numbers, hints)
    sizes: dict[str, int] = {}
    if hints.sizes is not None:
        given, classes = np.ravel(hints.sizes).tolist(), [n for n in names if n not in values]
        if len(given) not in (len(names), len(classes)):
            raise ValueError(f"sizes must hold a number for each of the {len(classes)} heads.")
        sizes = dict(zip(names if len(given) == len(names) else classes, given, strict=True))

    def head(name: str) -> Head:
        column = declared.get(name)
        if name in words:
            start = int(column.low) if column and column.kind == "class" else 0
            numbered = _are_numbered(parts[name])
            return Head(
                name, len(words[name]), labels=words[name], start=start if numbered else None
            )
        if name in values or (column and column.kind == "value"):
            return Head(name, 1, "continuous")
        if column and column.kind == "class":
            return _classes(name, int(column.low), int(column.high), int(column.low))
        seen = numbers[name][np.isfinite(numbers[name])]
        low, high = (int(seen.min()), int(seen.max())) if len(seen) else (0, 0)
        if name in sizes:
            return _classes(name, 0, int(sizes[name]) - 1, 0)
        return _classes(name, min(low, 0), high, low)

    return tuple(map(head, names))


def _classes(name: str, start: int, last: int, lowest: int) -> Head:
    if last - start >= _MOST_CLASSES:
        raise ValueError(
            f"{name} goes from {start} to {last}, and the most classes are {_MOST_CLASSES:,}. "
            f"Renumber them, or pass continuous=[{name!r}]."
        )
    return Head(name, last - start + 1, start=start, unused=lowest - start)


def _continuous(numbers: dict[str, np.ndarray], hints: Hints) -> list[str]:
    """The names of the heads that are values."""
    asked = [hints.continuous] if isinstance(hints.continuous, str) else hints.continuous
    if isinstance(asked, bool | np.bool_):
        return list(numbers) if asked else []
    floats = [name for name, column in numbers.items() if column.dtype.kind == "f"]
    fractional = [name for name in floats if (numbers[name][np.isfinite(numbers[name])] % 1).any()]
    if asked is not None:
        if unknown := set(asked) - set(numbers):
            raise ValueError(f"continuous can name {some_of(numbers, 12)}, not {some_of(unknown)}.")
        return [*asked, *fractional]
    if hints.sizes is not None:
        return []
    if floats and not fractional and all(np.isfinite(numbers[name]).all() for name in floats):
        raise ValueError(
            f"The actions ({some_of(floats)}) are floats that hold whole numbers. Pass "
            "continuous=False if they are classes, or continuous=True if they are values."
        )
    return floats


def _dict_space(table: Table, heads: Sequence[Head], within: Keys = ()) -> spaces.Space:
    """The space of actions that came as dicts, so that they go back as dicts."""
    own = [n for n, keys in enumerate(table.keys) if keys[: len(within)] == within]
    if all(table.keys[n] == within for n in own) or not all(table.keys):
        shape = table.shapes.get(within, ())
        return space_for(
            [heads[n] for n in own], shape if np.prod(shape) == len(own) else (len(own),)
        )
    keys = dict.fromkeys(table.keys[n][len(within)] for n in own)
    return spaces.Dict([(key, _dict_space(table, heads, (*within, key))) for key in keys])
