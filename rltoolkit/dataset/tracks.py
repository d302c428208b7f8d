"""A game's tracks with the features that a user added, for recordings and live play alike."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rltoolkit.dataset.compatibility import view_options
from rltoolkit.episode import Episode
from rltoolkit.game import AddedGroup, Features, Game, Track, features_at, resolve
from rltoolkit.loading.registry import game_named, get_game
from rltoolkit.spec import Spec


def added_groups(spec: Spec, game: Game | None = None) -> tuple[AddedGroup, ...]:
    """The added groups that ``spec`` has, from ``game`` or else from the registered one."""
    game = game or game_named(spec.game)
    added = (
        {each.group.name: each for each in game.features.added} if game and game.features else {}
    )
    return tuple(added[group.name] for group in spec.groups if group.name in added)


def tracks_of(episode: Episode, features: Features, options: Mapping[str, Any]) -> Iterator[Track]:
    """Those that have frames, with the added groups' columns after the game's own."""
    tracks = resolve(features.tracks)
    try:
        inspect.signature(tracks).bind(episode, **options)
    except TypeError as error:
        known = ", ".join(list(inspect.signature(tracks).parameters)[1:]) or "none"
        raise TypeError(f"featurize {error}. The options of {episode.game} are: {known}.") from None
    width = sum(group.width for group in features.groups)
    for track in tracks(episode, **options):
        if not len(track.frames):
            continue
        shape = (len(track.frames), width)
        if track.observations.shape != shape or not np.isfinite(track.observations).all():
            raise ValueError(
                f"{episode.name}: a track's observations must be finite, of shape {shape}."
            )
        if features.added:
            more = added_features(episode, track.actor, track.frames, features.added)
            track = replace(track, observations=np.hstack([track.observations, more]))
        yield track


def added_features(
    episode: Episode, actor: Any, frames: ArrayLike, added: Sequence[AddedGroup]
) -> np.ndarray:
    """(T, added columns) float32 for one actor. It is zero at a frame that they were not in."""
    steps = episode.steps
    own = np.flatnonzero((steps["actor"] == actor) & (steps["duration"] > 0))
    found = pd.Index(steps["frame"].to_numpy()[own]).get_indexer(pd.Index(frames))
    values = np.hstack([_computed(episode, each)[own] for each in added])
    return np.vstack([values, np.zeros((1, values.shape[1]), np.float32)])[found]


def _computed(episode: Episode, added: AddedGroup) -> np.ndarray:
    group, rows = added.group, len(episode.steps)
    result = resolve(added.compute)(episode)
    if isinstance(result, pd.DataFrame | Mapping) and set(group.columns) <= set(result):
        result = np.column_stack([result[column] for column in group.columns])
    values = pd.DataFrame(result).to_numpy(np.float32, na_value=np.nan)
    if values.shape != (rows, group.width):
        raise ValueError(
            f"{episode.name}: the group {group.name} must give {group.width} values for each of "
            f"the {rows} rows of steps, not an array of shape {values.shape}."
        )
    if not np.isfinite(values).all():
        frame = episode.steps["frame"].iloc[np.isfinite(values).all(axis=1).argmin()]
        raise ValueError(
            f"{episode.name}, frame {frame}: the group {group.name} is not finite. Give a number "
            "there, as with .fillna(0)."
        )
    return values


def last_observation(episode: Episode, actor: Any, like: Any) -> np.ndarray:
    """(D,) every group at ``actor``'s last step, shown as the `Policy` ``like`` learned it."""
    features = get_game(episode.game).features
    assert features is not None
    if like is not None:
        features = replace(features, added=added_groups(like.spec))
    features = features_at(features, None if like is None else like.spec.version)
    for track in tracks_of(episode, features, {} if like is None else view_options(like.spec)):
        if track.actor == actor:
            return track.observations[-1]
    raise ValueError(f"{episode.name} has no step of actor {actor!r}.")
