"""Taking a DataFrame's columns by name, where NumPy would take them by position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rltoolkit.spec import Group, Spec

#: The ``game`` of a spec whose observations are a user's own.
ARRAYS = "arrays"


def column_names(spec: Spec) -> Sequence[str]:
    """What a DataFrame calls the features: a user's own columns have no group before them."""
    return spec.groups[0].columns if spec.game == ARRAYS else spec.names


def default_names(stem: str, count: int) -> tuple[str, ...]:
    return (stem,) if count == 1 else tuple(f"{stem}{number}" for number in range(count))


def aligned(
    episodes: list[Any], names: Sequence[str] | None, what: str
) -> tuple[list[Any], Sequence[str] | None]:
    """The episodes with their columns in one order, and its names: ``names``, or their own.

    ``names`` that have nothing in common with the columns rename those of the first DataFrame.
    """
    named = {number: _labels(each) for number, each in enumerate(episodes)}
    named = {n: labels for n, labels in named.items() if labels and episodes[n].ndim == 2}
    if not named:
        return episodes, names
    order = next(iter(named.values()))
    if names is not None and set(names) == set(order):
        order = list(names)
    elif names is not None and any(
        a != b and a in names for a, b in zip(order, names, strict=False)
    ):
        raise _mismatch(f"The {what}", order, names)
    episodes = list(episodes)
    for number, labels in named.items():
        if set(labels) != set(order):
            raise _mismatch(f"The {what} of episode {number}", labels, order)
        episodes[number] = episodes[number][order]
    return episodes, order if names is None else names


def in_order_of(spec: Spec, observation: Any) -> Any:
    """A Series or DataFrame that has every feature by name, as just those. Others as they are."""
    if (labels := _labels(observation)) and set(labels).issuperset(column_names(spec)):
        return observation[list(column_names(spec))]
    return observation


def named_like(model: Spec, spec: Spec) -> Spec:
    """``spec`` under ``model``'s names, where either is of bare arrays, which go by position."""
    if (model.game, spec.game) != (ARRAYS, ARRAYS):
        return spec
    columns = column_names(model), column_names(spec)
    if default_names("x", model.width) in columns and model.width == spec.width:
        spec = replace(spec, groups=model.groups)
    ours, theirs = (tuple(head.name for head in each.heads) for each in (model, spec))
    if default_names("action", len(ours)) in (ours, theirs) and len(ours) == len(theirs):
        heads = (replace(head, name=name) for head, name in zip(spec.heads, ours, strict=True))
        spec = replace(spec, heads=tuple(heads))
    return spec


def unnamed(spec: Spec) -> Spec:
    """With the names that bare arrays get, as DataFrames did in the first release."""
    if spec.game != ARRAYS:
        return spec
    return replace(spec, groups=(Group("observation", default_names("x", spec.width)),))


def _labels(table: Any) -> list[str]:
    """Empty unless they are all different texts."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        return []
    labels = table.keys()
    return list(labels) if labels.inferred_type == "string" and labels.is_unique else []


def _mismatch(whose: str, found: Sequence[str], wanted: Sequence[str]) -> ValueError:
    lacking, further = sorted(set(wanted) - set(found)), sorted(set(found) - set(wanted))
    return ValueError(
        f"{whose} have other columns than expected: they lack {lacking}, and add {further}. "
        "Rename them, or pass .to_numpy() to go by position."
    )
