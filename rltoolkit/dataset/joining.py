"""One spec and one store from two, for ``data + more``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rltoolkit.dataset.naming import ARRAYS, named_like
from rltoolkit.dataset.selection import joined_options
from rltoolkit.dataset.store import Store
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

    A recording of which each has other actors, as with two of its pilots, stays one episode.
    """
    seats = _actors_by_episode(first)
    # A game's dataset that was stored without identities has only names to go by.
    by_name = spec.game != ARRAYS and not all(n.identity for n in (*first.notes, *second.notes))
    known_at: dict[Any, int] = {
        key: n for n, key in enumerate(_keys(first, by_name)) if key is not None
    }
    episode_names, notes, places = list(first.episode_names), list(first.notes), []
    theirs = second.episode_names, second.notes, _keys(second, by_name), _actors_by_episode(second)
    for name, note, key, own in zip(*theirs, strict=True):
        if (place := known_at.get(key)) is not None and (by_name or not own & seats[place]):
            known = notes[place]
            notes[place] = replace(
                note, nicks=known.nicks | note.nicks, nulls=known.nulls | note.nulls
            )
        else:
            numbered = spec.game == ARRAYS and re.fullmatch(r"episode \d+", name)
            episode_names.append(f"episode {len(notes)}" if numbered else name)
            notes.append(note)
            place = len(notes) - 1
        places.append(place)
    episode_names, episodes = distinct_names(episode_names), np.array(places, np.int32)
    actor_names, actors = _extended(first.actor_names, second.actor_names)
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


def _keys(store: Store, by_name: bool) -> list[str | None]:
    ids = [note.identity["id"] if note.identity else None for note in store.notes]
    return [*store.episode_names] if by_name else ids


def _actors_by_episode(store: Store) -> list[set[Any]]:
    actors: list[set[Any]] = [set() for _ in store.notes]
    for row in np.unique(store.starts):
        actors[store.episodes[row]].add(store.actor_names[store.actors[row]])
    return actors


def distinct_names(names: list[str]) -> list[str]:
    """With its position after each that is taken."""
    firsts = {name: number for number, name in reversed(list(enumerate(names)))}
    return [name if firsts[name] == n else f"{name} ({n})" for n, name in enumerate(names)]


def _extended(names: list[Any], more: list[Any]) -> tuple[list[Any], np.ndarray]:
    """``names`` with those of ``more`` that it lacks, and where each of ``more`` is in that."""
    known, extended, places = {name: n for n, name in enumerate(names)}, list(names), []
    for name in more:
        places.append(known.get(name, len(extended)))
        if name not in known:
            extended.append(name)
    return extended, np.array(places, np.int32)
