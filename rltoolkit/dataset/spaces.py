"""A Gymnasium space as a row of columns, and as JSON.

The columns are in the order of ``gymnasium.spaces.flatten``. That function cannot serve here: it
takes one step at a time, and spreads a class over one-hot columns.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from rltoolkit.dataset.naming import Keys


class Column(NamedTuple):
    """One number or word in a space's members, and the ``leaf`` of the space that has it."""

    keys: Keys
    kind: Literal["class", "value", "word"]
    low: float
    high: float
    leaf: spaces.Space


def columns_in(space: spaces.Space, keys: Keys = ()) -> list[Column]:
    """Any space that is not of numbers, such as Text, is taken to hold one word."""
    if isinstance(space, spaces.Dict):
        return [c for key, part in space.spaces.items() for c in columns_in(part, (*keys, key))]
    if isinstance(space, spaces.Tuple):
        return [column for part in space.spaces for column in columns_in(part, keys)]
    if not isinstance(space, spaces.Space):
        raise TypeError(f"This takes a Gymnasium space, such as env.action_space, not {space!r}.")
    if isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
        raise ValueError(f"{space} has no fixed columns. Wrap the environment so that it has.")
    kind: Any = "class"
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        kind, low, high = "value", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        low, high = int(space.start), int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        kind, low, high = "word", np.array(-np.inf), np.array(np.inf)
    bounds = zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
    return [Column(keys, kind, *each, space) for each in bounds]


def member_of(space: spaces.Space, columns: Iterator[Any]) -> Any:
    """A member from each column's entry in turn. From (T,) entries, T members in a batch."""
    if isinstance(space, spaces.Dict):
        return {key: member_of(part, columns) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(member_of(part, columns) for part in space.spaces)
    if isinstance(space, spaces.Discrete):
        entry = next(columns)
        return entry.astype(np.int64) if np.ndim(entry) else int(entry)
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return next(columns)
    entries = np.array([next(columns) for _ in range(math.prod(space.shape))]).T
    entries = entries if np.dtype(space.dtype).kind == "f" else entries.round()
    return entries.astype(space.dtype).reshape((*entries.shape[:-1], *space.shape))


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    """Bounds are text, since JSON has no infinity."""
    if isinstance(space, spaces.Dict):
        return {"Dict": [[key, space_to_json(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": list(map(space_to_json, space.spaces))}
    if isinstance(space, spaces.Box):
        low, high = (
            str(each.flat[0].item()) if (each == each.flat[0]).all() else each.astype(str).tolist()
            for each in (space.low.astype(float), space.high.astype(float))
        )
        return {"Box": [low, high, list(space.shape), str(space.dtype)]}
    if isinstance(space, spaces.Discrete):
        return {"Discrete": [int(space.n), int(space.start)]}
    if isinstance(space, spaces.MultiDiscrete):
        return {"MultiDiscrete": [space.nvec.tolist(), space.start.tolist(), str(space.dtype)]}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": np.array(space.n).tolist()}
    if not isinstance(space, spaces.Text):
        raise ValueError(f"A {type(space).__name__} cannot be stored. Leave that space out.")
    return {"Text": [space.max_length, space.min_length, space.characters]}


def space_from_json(document: dict[str, Any]) -> spaces.Space:
    ((kind, given),) = document.items()
    if kind == "Dict":  # As pairs, so that it does not sort them.
        return spaces.Dict([(key, space_from_json(part)) for key, part in given])
    if kind == "Tuple":
        return spaces.Tuple(map(space_from_json, given))
    if kind == "Box":
        *bounds, shape, dtype = given
        low, high = (np.full(shape, np.array(each, float)) for each in bounds)
        if np.dtype(dtype).kind != "f":  # As a float, the largest integer would overflow.
            low, high = (each.clip(-(2.0**62), 2.0**62) for each in (low, high))
        return spaces.Box(low.astype(dtype), high.astype(dtype), tuple(shape), dtype)
    if kind == "Discrete":
        return spaces.Discrete(given[0], start=given[1])
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(given[0], given[2], start=given[1])
    if kind == "MultiBinary":
        return spaces.MultiBinary(given)
    return spaces.Text(given[0], min_length=given[1], charset=given[2])
