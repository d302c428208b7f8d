"""The names of a user's columns, and matching one list of them to another."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rltoolkit.episode import some_of
from rltoolkit.spec import Group, Spec

#: The ``game`` of a spec whose observations are a user's own.
ARRAYS = "arrays"
#: The keys that lead to a column, through nested mappings. It is empty if nothing names it.
Keys = tuple[Any, ...]
Names = tuple[str, ...]


def feature_names(spec: Spec) -> Names:
    """What a table calls the features: a user's own columns have no group before them."""
    return spec.groups[0].columns if spec.game == ARRAYS else tuple(spec.names)


def head_names(spec: Spec) -> Names:
    return tuple(head.name for head in spec.heads)


@functools.lru_cache(64)
def default_names(stem: str, count: int) -> Names:
    return (stem,) if count == 1 else tuple(f"{stem}{number}" for number in range(count))


def names_of(columns: Sequence[Keys], stem: str) -> Names:
    """``arm.speed`` for a nested key, and ``joints[0]``... where one key has several columns."""
    keys = [".".join(map(str, each)) for each in columns]
    totals, seen, names = Counter(keys), Counter[str](), []
    for key in keys:
        if not key:
            names.append(default_names(stem, totals[key])[seen[key]])
        else:
            names.append(f"{key}[{seen[key]}]" if totals[key] > 1 else key)
        seen[key] += 1
    return tuple(names)


@functools.lru_cache(64)
def places_in(offered: Names, wanted: Names, stem: str) -> tuple[int, ...] | None:
    """Where each wanted column is. None if either side has no names, and so goes by position."""
    spelled = _respelled(offered, wanted)
    places = {name: place for place, name in enumerate(spelled)}
    asked = _respelled(wanted, spelled)
    if set(asked) <= set(places) and wanted != default_names(stem, len(wanted)):
        return tuple(places[name] for name in asked)
    if set(offered) == set(wanted):
        return tuple(map(offered.index, wanted))
    if any(names == default_names(stem, len(names)) for names in (offered, wanted)):
        return None
    lacking = [name for name in asked if name not in places]
    raise ValueError(
        f"There is no {some_of(map(repr, lacking))} among the columns {some_of(offered, 12)}. "
        "Rename them, or pass an array to go by position."
    )


def _respelled(names: Names, others: Sequence[str]) -> list[str]:
    """``names`` as ``others`` spell them: in their letter case, and ``pos_y`` as ``pos[1]``."""
    own, theirs = set(names), set(others)
    folded = {name.strip().casefold(): name for name in others if name not in own}
    spelled = [n if n in theirs else folded.pop(n.strip().casefold(), n) for n in names]
    for key in (name.removesuffix("[0]") for name in folded.values() if name.endswith("[0]")):
        entry = re.compile(rf"{re.escape(key)}[\W_]?(\d+|[xyz])\]?", re.IGNORECASE)
        found = [
            (entry.fullmatch(n.strip()), at) for at, n in enumerate(spelled) if n not in theirs
        ]
        ranked = sorted((match[1].lower().zfill(9), at) for match, at in found if match)
        if f"{key}[{len(ranked) - 1}]" in theirs and f"{key}[{len(ranked)}]" not in theirs:
            for number, (_, at) in enumerate(ranked):
                spelled[at] = f"{key}[{number}]"
    return spelled


def named_like(model: Spec, spec: Spec) -> Spec:
    """``spec`` under ``model``'s names, where either is of bare arrays, which go by position."""
    if (model.game, spec.game) != (ARRAYS, ARRAYS):
        return spec
    columns = feature_names(model), feature_names(spec)
    if default_names("x", model.width) in columns and model.width == spec.width:
        spec = replace(spec, groups=model.groups)
    ours, theirs = head_names(model), head_names(spec)
    if default_names("action", len(ours)) in (ours, theirs) and len(ours) == len(theirs):
        heads = (replace(head, name=name) for head, name in zip(spec.heads, ours, strict=True))
        spec = replace(spec, heads=tuple(heads))
    return spec


def unnamed(spec: Spec) -> Spec:
    """With the names that bare arrays get, as DataFrames did in the first release."""
    if spec.game != ARRAYS:
        return spec
    return replace(spec, groups=(Group("observation", default_names("x", spec.width)),))
