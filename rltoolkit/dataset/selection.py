"""`featurize`'s options that choose whose play to learn from, such as ``nick=``."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode


def storable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set and can be JSON, as JSON values. Code is never stored."""
    stored = {}
    for name, value in options.items():
        if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
            value = value.tolist()
        elif isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        values = list(value) if isinstance(value, list | tuple) else [value]
        if all(isinstance(each, str | int | float) for each in values):
            stored[name] = values if isinstance(value, list | tuple) else value
    return stored


def joined_options(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Options that choose at least the actors whom either does."""
    joined = {}
    for name in filter(second.__contains__, first):
        both = [*_listed(first[name]), *_listed(second[name])]
        if first[name] == second[name]:
            joined[name] = first[name]
        elif all(isinstance(each, str) for each in both):
            joined[name] = list(dict.fromkeys(both))
    return joined


def described(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def nicks_in(episode: Episode) -> dict[Any, str]:
    """Each actor's nick, if the episode has a ``players`` table that gives them."""
    if "players" not in episode.table_names:
        return {}
    players = episode.table("players")
    if not {"actor", "nick"} <= set(players.columns):
        return {}
    known = players.dropna(subset="nick")
    return dict(zip(known["actor"].tolist(), map(str, known["nick"]), strict=True))


def unknown_nicks(options: Mapping[str, Any], nicks: Collection[str]) -> str:
    """A sentence for each ``nick=`` that is not among ``nicks``, with the nearest that are."""
    folded = {nick.casefold(): nick for nick in sorted(nicks)}
    sentences = []
    for asked in map(str, _listed(options.get("nick", [])) if nicks else []):
        if asked not in nicks:
            near = difflib.get_close_matches(asked.casefold(), folded, 3, cutoff=0)
            listed = ", ".join(repr(folded[each]) for each in near)
            sentences.append(f"Nobody here has the nick {asked!r}; the nearest are {listed}.")
    return " ".join(sentences)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
