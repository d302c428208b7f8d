"""Episodes that no game defines, such as rollouts in a user's environment.

Such an episode has its spec in ``meta``, and a column of ``steps`` for each feature and head.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rltoolkit._files.atomic import json_text
from rltoolkit.dataset.arrays import Played, featurized
from rltoolkit.dataset.labels import as_inputs, as_labels
from rltoolkit.dataset.mapping import shown_features
from rltoolkit.dataset.merging import Featurized
from rltoolkit.dataset.naming import ARRAYS, default_names, feature_names, head_names
from rltoolkit.dataset.store import Store
from rltoolkit.dataset.table import Table
from rltoolkit.episode import REQUIRED_COLUMNS, Episode, some_of
from rltoolkit.spec import Head, Spec


def spec_in(episode: Episode) -> Spec | None:
    """None for a game's episode."""
    document = episode.meta.get("spec")
    return Spec.from_json(document) if isinstance(document, dict) and "heads" in document else None


def columns_of(spec: Spec) -> tuple[list[str], list[str]]:
    """What ``steps`` calls the features and the heads. A name that is taken gets a prefix."""
    taken = set(REQUIRED_COLUMNS["steps"])
    heads = [f"action.{name}" if name in taken else name for name in head_names(spec)]
    taken, names = taken | set(heads), feature_names(spec)
    if names == default_names("x", spec.width):
        names = default_names("observation", spec.width)
    return [f"observation.{name}" if name in taken else name for name in names], heads


class ActorSteps(NamedTuple):
    """``seen`` has a column a feature, and ``labels`` is (T, heads)."""

    spec: Spec
    frames: Any
    seen: list[Any]
    labels: np.ndarray
    rewards: Any


def plain_episode(game: str, name: str, actors: Mapping[Any, ActorSteps]) -> Episode:
    """The first actor's spec is the episode's. Any that differ are in ``meta["specs"]``."""
    tables, documents = [], {}
    for actor, (spec, frames, seen, labels, rewards) in actors.items():
        features, heads = columns_of(spec)
        columns = {"frame": np.array(frames, int), "actor": actor, "duration": 1, "reward": rewards}
        columns |= dict(zip(features, seen, strict=True))
        columns |= dict(zip(heads, map(_shown, spec.heads, labels.T), strict=True))
        tables.append(pd.DataFrame(columns))
        documents[actor] = json.loads(json_text(spec.to_json()))
    steps = pd.concat(tables).sort_values("frame", kind="stable", ignore_index=True)
    meta = {"spec": next(iter(documents.values()))}
    if others := {actor: each for actor, each in documents.items() if each != meta["spec"]}:
        meta["specs"] = others
    frames, fps = (
        steps["frame"].to_numpy().max(initial=-1) + 1,
        next(iter(actors.values())).spec.fps,
    )
    return Episode(game, name, frames=frames, fps=fps, steps=steps, meta=meta)


def stored_episode(store: Store, spec: Spec, name: str) -> Episode:
    number = store.episode_names.index(name)
    rows, notes = np.flatnonzero(store.episodes == number), store.notes[number]
    seen, actor = shown_features(store.observations[rows], spec), store.actors[rows[0]]
    given = store.inputs[rows], store.rewards[rows]
    steps = ActorSteps(spec, np.arange(len(rows)), seen, *given)
    episode = plain_episode(ARRAYS, name, {store.actor_names[actor]: steps})
    said = {"nick": next(iter(notes.nicks), None), "group": notes.group}
    episode.meta |= {key: value for key, value in said.items() if value}
    episode.meta |= {"return": float(given[1].sum()), "terminated": bool(store.terminal[rows[-1]])}
    return episode


def _shown(head: Head, labels: np.ndarray) -> Any:
    if head.labels:
        return pd.Categorical.from_codes(np.nan_to_num(labels, nan=-1).astype(int), head.labels)
    if head.kind != "categorical":
        return as_inputs(labels[:, None], [head])[:, 0]
    numbers = pd.array(labels + (head.start or 0), "Int64")
    return numbers if np.isnan(labels).any() else numbers.to_numpy(np.int64)


def featurized_episode(episode: Episode, like: Spec | None, chosen: Any = None) -> Featurized:
    """A piece for each actor, or each that is ``chosen``. Columns go by the names of ``like``."""
    meta, by_actor = episode.meta, dict(iter(episode.steps.groupby("actor", sort=False)))
    names = by_actor if chosen is None else [chosen] if np.ndim(chosen) == 0 else chosen
    documents = {a: meta.get("specs", {}).get(a, meta["spec"]) for a in by_actor if a in names}
    specs = {actor: Spec.from_json(document) for actor, document in documents.items()}
    if like is not None:
        specs = {actor: own for actor, own in specs.items() if own.width == like.width} or specs
    elif len({(feature_names(own), head_names(own)) for own in specs.values()}) > 1:
        raise ValueError(
            f"The actors of {episode.name} differ in what they see or do. Choose among "
            f"{some_of(map(repr, specs), 8)}, as in featurize(demos, actor={next(iter(specs))!r})."
        )
    # A policy may know fewer classes than another player of the same space used.
    fullest = max(specs.values(), key=lambda own: sum(h.size for h in own.heads), default=None)
    result = Featurized(episode.name, like or fullest or Spec.from_json(meta["spec"]))
    for actor, own in specs.items():
        steps = by_actor[actor].reset_index(drop=True)
        part = featurized(_played(episode, own, result.spec, steps), result.spec)
        for piece in part.pieces if "terminated_agents" in meta else ():
            frames = steps["frame"].to_numpy()[: len(piece.frames)]
            terminal = (frames == frames[-1]) & (actor in meta["terminated_agents"])
            begins = np.diff(frames, prepend=-2) != 1
            part.pieces = [
                replace(piece, frames=frames, begins=begins, terminal=terminal, actor=actor)
            ]
        result.notes = part.notes
        result.pieces += part.pieces
    return result


def _played(episode: Episode, own: Spec, spec: Spec, steps: pd.DataFrame) -> Played:
    if own.fps and spec.fps and own.fps != spec.fps:
        raise ValueError(f"{episode.name} has {own.fps:g} steps a second, not {spec.fps:g}.")
    features, heads = columns_of(own)
    observations = Table.of(steps[features].set_axis(feature_names(own), axis=1))
    given = steps[heads].set_axis(head_names(own), axis=1).dropna()
    for head in (head for head in own.heads if head.kind == "circular"):
        given[head.name] = as_labels(given[[head.name]].to_numpy(), [head])[:, 0]
    played = Played(episode.name, observations, Table.of(given), Table.of(steps["reward"]))
    facts: dict[str, Any] = {key: episode.meta.get(key) for key in ("nick", "group")}
    return replace(played, **facts, terminated=bool(episode.meta.get("terminated")))
