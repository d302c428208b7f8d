"""One spec and one store from two, for ``data + more``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rltoolkit.dataset.naming import ARRAYS, named_like
from rltoolkit.dataset.selection import joined_options
from rltoolkit.dataset.store import Notes, Store
from rltoolkit.spec import Spec

LIKE_REMEDY = "Make the second with like= the first."


def joined_view(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Both views' keys, with ``"mixed"`` where they differ."""
    return {**first, **{k: v if first.get(k, v) == v else "mixed" for k, v in second.items()}}


def joined_spec(first: Spec, second: Spec) -> Spec:
    if first.game == second.game == ARRAYS and len(first.heads) == len(second.heads):
        second = named_like(first, second)
        first, second = _widened(first, second), _widened(second, first)
    for name in ("game", "version", "groups", "omitted", "heads", "fps"):
        if getattr(_meaning(first), name) != getattr(_meaning(second), name):
            raise ValueError(f"{first!r} and {second!r} differ in their {name}. {LIKE_REMEDY}")
    return replace(
        first,
        view=joined_view(first.view, second.view),
        options=joined_options(first.options, second.options),
    )


def _meaning(spec: Spec) -> Spec:
    """Without the hints that a game may correct while its columns and heads stay the same."""
    groups = tuple(replace(group, mirror={}, default=True) for group in spec.groups)
    return replace(spec, groups=groups, heads=tuple(replace(h, press=False) for h in spec.heads))


def _widened(spec: Spec, other: Spec) -> Spec:
    """Either may lack the highest class, or the lowest."""
    heads = (
        replace(head, size=max(head.size, its.size), unused=min(head.unused, its.unused))
        for head, its in zip(spec.heads, other.heads, strict=True)
    )
    return replace(spec, heads=tuple(heads))


def joined_store(first: Store, second: Store, spec: Spec) -> Store:
    """``first``'s steps and then ``second``'s, in memory.

    A recording that is in both, as with two of its pilots, stays one episode, so that a split
    keeps it whole. Episodes of a user's own arrays are always new ones.
    """
    count, more = len(first.episode_names), second.episode_names
    if spec.game == ARRAYS:
        more = _unlike(first.episode_names, more)
    episode_names, episodes = _extended(first.episode_names, more)
    actor_names, actors = _extended(first.actor_names, second.actor_names)
    notes = [*first.notes, *[Notes()] * (len(episode_names) - count)]
    for place, note in zip(episodes, second.notes, strict=True):
        known = notes[place]
        notes[place] = replace(note, nicks=known.nicks | note.nicks, nulls=known.nulls | note.nulls)
    second = replace(
        second,
        starts=second.starts + len(first),
        episodes=episodes[second.episodes],
        actors=actors[second.actors],
    )
    arrays: dict[str, Any] = {
        name: np.concatenate([values, getattr(second, name)])
        for name, values in vars(first).items()
        if isinstance(values, np.ndarray)
    }
    return Store(
        **arrays, episode_names=episode_names, actor_names=actor_names, notes=notes, folder=None
    )


def _unlike(names: list[str], more: list[str]) -> list[str]:
    """``more``, with those that have only a number numbered on, and a mark on any that is taken."""
    taken, renamed = set(names), []
    for number, name in enumerate(more, len(names)):
        name = f"episode {number}" if re.fullmatch(r"episode \d+", name) else name
        renamed.append(f"{name} ({number})" if name in taken else name)
    return renamed


def _extended(names: list[Any], more: list[Any]) -> tuple[list[Any], np.ndarray]:
    """``names`` with those of ``more`` that it lacks, and where each of ``more`` is in that."""
    known, extended, places = {name: n for n, name in enumerate(names)}, list(names), []
    for name in more:
        places.append(known.get(name, len(extended)))
        if name not in known:
            extended.append(name)
    return extended, np.array(places, np.int32)
