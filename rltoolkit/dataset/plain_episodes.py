"""Episodes that no game defines, such as rollouts in a user's environment.

Such an episode has its spec in ``meta``, and a column of ``steps`` for each feature and head.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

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
from rltoolkit.episode import REQUIRED_COLUMNS, Episode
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


def plain_episode(
    game: str,
    name: str,
    spec: Spec,
    seen: list[Any],
    labels: np.ndarray,
    rewards: Any,
    actor: Any = 0,
) -> Episode:
    """``seen`` has a column a feature, and ``labels`` is (T, heads)."""
    features, heads = columns_of(spec)
    columns = {"frame": np.arange(len(labels)), "actor": actor, "duration": 1, "reward": rewards}
    columns |= dict(zip(features, seen, strict=True))
    columns |= dict(zip(heads, map(_shown, spec.heads, labels.T), strict=True))
    steps, meta = pd.DataFrame(columns), {"spec": json.loads(json_text(spec.to_json()))}
    return Episode(game, name, frames=len(labels), fps=spec.fps, steps=steps, meta=meta)


def stored_episode(store: Store, spec: Spec, name: str) -> Episode:
    number = store.episode_names.index(name)
    rows, notes = np.flatnonzero(store.episodes == number), store.notes[number]
    seen, actor = shown_features(store.observations[rows], spec), store.actors[rows[0]]
    given = store.inputs[rows], store.rewards[rows]
    episode = plain_episode(ARRAYS, name, spec, seen, *given, store.actor_names[actor])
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


def featurized_episode(episode: Episode, own: Spec, like: Spec | None) -> Featurized:
    """``own`` is its `spec_in`. Its columns are matched by name to those of ``like``."""
    spec, steps = like or own, episode.steps.reset_index(drop=True)
    if own.fps and spec.fps and own.fps != spec.fps:
        raise ValueError(f"{episode.name} has {own.fps:g} steps a second, not {spec.fps:g}.")
    features, heads = columns_of(own)
    observations = Table.of(steps[features].set_axis(feature_names(own), axis=1))
    given = steps[heads].set_axis(head_names(own), axis=1).dropna()
    for head in (head for head in own.heads if head.kind == "circular"):
        given[head.name] = as_labels(given[[head.name]].to_numpy(), [head])[:, 0]
    actions = Table.of(given)
    played = Played(episode.name, observations, actions, Table.of(steps["reward"]))
    facts: dict[str, Any] = {key: episode.meta.get(key) for key in ("nick", "group")}
    return featurized(
        replace(played, **facts, terminated=bool(episode.meta.get("terminated"))), spec
    )
