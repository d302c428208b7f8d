"""Checking a user's own arrays on their way into a dataset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from numpy.typing import ArrayLike

from rltoolkit.dataset.labels import as_inputs
from rltoolkit.dataset.named_columns import ARRAYS, aligned, column_names, default_names
from rltoolkit.dataset.store import Piece, Store, build_store
from rltoolkit.spec import Group, Head, Spec

#: A list with an array or DataFrame for each episode, or a single episode's.
Episodes = Any
_MOST_CLASSES = 65_536


def class_limits(space: spaces.Space) -> list[int]:
    """For each head of a discrete action space, its largest label + 1. Empty for other spaces."""
    if isinstance(space, spaces.Discrete):
        return [int(space.start) + int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return np.add(space.start, space.nvec).ravel().tolist()
    return [2] * int(np.prod(space.shape)) if isinstance(space, spaces.MultiBinary) else []


def store_of_arrays(
    observations: Episodes,
    actions: Episodes,
    rewards: Episodes | None = None,
    sizes: int | Sequence[int] | None = None,
    continuous: bool | None = None,
    names: Sequence[str] | None = None,
    heads: Sequence[str] | None = None,
    episode_names: Sequence[str] | None = None,
) -> tuple[Store, Spec]:
    """The arguments are those of `Dataset.from_arrays`."""
    observations, actions, rewards = _as_lists(observations, actions, rewards)
    observations, names = aligned(observations, names, "observations")
    actions, heads = aligned(actions, heads, "actions")
    count = len(observations)
    if not count or len(actions) != count or (rewards is not None and len(rewards) != count):
        raise ValueError(
            f"Give an array for each episode in every list: there are {count} of observations "
            f"and {len(actions)} of actions."
        )
    episode_names = episode_names or [f"episode {number}" for number in range(count)]
    pieces = [
        _piece(name, observations[n], actions[n], None if rewards is None else rewards[n])
        for n, name in enumerate(episode_names)
    ]
    filled = [(name, piece) for name, piece in zip(episode_names, pieces, strict=True) if piece]
    for name, piece in filled:
        if (shape := _widths(piece)) != (first := _widths(filled[0][1])):
            raise ValueError(f"{name} has (features, heads) {shape}, but {filled[0][0]} {first}.")
    store = build_store(zip(episode_names, ([p] if p else [] for p in pieces), strict=True))
    if continuous is None:
        floats = any(np.asarray(a).dtype.kind == "f" and np.size(a) for a in actions)
        continuous = floats and sizes is None
        if continuous and (store.inputs == store.inputs.round()).all():
            raise ValueError(
                "The actions are floats that hold whole numbers. Pass continuous=False if they "
                "are classes, or continuous=True if they are values."
            )
    width, head_count = store.observations.shape[1], store.inputs.shape[1]
    columns = _names(names, width, "names", "x")
    head_names = _names(heads, head_count, "heads", "action")
    if continuous:
        head_specs = tuple(Head(name, 1, "continuous") for name in head_names)
    else:
        head_specs = _class_heads(store, head_names, sizes)
    return store, Spec(ARRAYS, 1, (Group("observation", columns),), head_specs)


def store_like(
    spec: Spec,
    observations: Episodes,
    actions: Episodes,
    rewards: Episodes | None,
) -> Store:
    """As `store_of_arrays`, for arrays that must fit ``spec``."""
    observations, actions, rewards = _as_lists(observations, actions, rewards)
    # Where nobody gave names, columns go by position.
    if (columns := column_names(spec)) != default_names("x", spec.width):
        observations, _ = aligned(observations, columns, "observations")
    if (heads := tuple(head.name for head in spec.heads)) != default_names("action", len(heads)):
        actions, _ = aligned(actions, heads, "actions")
    store, _ = store_of_arrays(observations, actions, rewards, continuous=True)
    found = store.observations.shape[1], store.inputs.shape[1]
    if found != (spec.width, len(spec.heads)):
        raise ValueError(
            f"The arrays have (features, heads) {found}, but like= has "
            f"{(spec.width, len(spec.heads))}: {spec!r}."
        )
    _check_classes(store, spec.heads)
    return replace(store, inputs=as_inputs(store.inputs, spec.heads))


def _as_lists(
    observations: Episodes, actions: Episodes, rewards: Episodes | None
) -> tuple[list[Any], list[Any], list[Any] | None]:
    """One episode is a table of numbers, or has a number where an episode's actions would be."""
    table = getattr(observations, "ndim", 0) == 2
    if isinstance(observations, np.ndarray) and observations.dtype == object:
        table = table and not any(map(np.ndim, observations.flat[:1]))
    if table or isinstance(actions, pd.DataFrame) or _is_number(next(iter(actions), [])):
        return [observations], [actions], None if rewards is None else [rewards]
    return list(observations), list(actions), None if rewards is None else list(rewards)


def _is_number(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "ndim", None) == 0


def _widths(piece: Piece) -> tuple[int, int]:
    return piece.observations.shape[1], piece.inputs.shape[1]


def _piece(
    name: str, observed: ArrayLike, acted: ArrayLike, earned: ArrayLike | None
) -> Piece | None:
    try:
        observations, inputs = np.asarray(observed, np.float32), np.asarray(acted, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
    if not (observations.ndim and inputs.ndim):
        raise ValueError(f"{name} is a single number. Give a list with an array for each episode.")
    steps = len(inputs)
    rewards = np.zeros(steps, np.float32) if earned is None else np.asarray(earned, np.float32)
    if len(observations) - steps not in (0, 1) or rewards.shape != (steps,):
        raise ValueError(
            f"{name} has {len(observations)} observations, {steps} actions and {rewards.size} "
            "rewards, which must be as many, but for one final observation."
        )
    if not steps:
        return None
    observations, inputs = observations[:steps].reshape(steps, -1), inputs.reshape(steps, -1)
    for what, values in (("observation", observations), ("action", inputs)):
        if not np.isfinite(values).all():
            step, column = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{name}, step {step}: {what} column {column} is not finite. Replace it, or cut "
                "the episode there."
            )
    frames = np.arange(steps)
    return Piece(observations, inputs, rewards, frames, np.zeros(steps, bool), frames == 0)


def _names(given: Sequence[str] | None, count: int, argument: str, stem: str) -> tuple[str, ...]:
    if given is None:
        return default_names(stem, count)
    if len(set(given)) != count or len(given) != count:
        raise ValueError(f"{argument} must hold {count} different names, not {list(given)}.")
    return tuple(map(str, given))


def _class_heads(
    store: Store, names: Sequence[str], sizes: int | Sequence[int] | None
) -> tuple[Head, ...]:
    limits = store.inputs.max(axis=0) + 1 if sizes is None else np.ravel(sizes)
    if len(limits) != len(names):
        raise ValueError(f"sizes must hold a number for each of the {len(names)} heads.")
    limits = np.minimum(limits, _MOST_CLASSES)
    heads = tuple(Head(name, int(size)) for name, size in zip(names, limits, strict=True))
    _check_classes(store, heads)
    return heads


def _check_classes(store: Store, heads: Sequence[Head]) -> None:
    inputs = store.inputs
    wrong = (inputs < 0) | (inputs >= [head.size for head in heads]) | (inputs % 1 != 0)
    wrong &= np.array([head.discrete for head in heads])
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{store.episode_names[store.episodes[row]]}, step {store.frames[row]}: "
            f"{heads[column].name} is {inputs[row, column]:g}, but classes are whole numbers "
            f"from 0 to {max(heads[column].size - 1, 0)}. Renumber them, or pass continuous=True."
        )
