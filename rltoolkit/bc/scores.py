"""A policy's outputs beside the actions that the player gave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.model import Model, outputs_of
from rltoolkit.dataset.dataset import Dataset, examples_of
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.featurize import featurize
from rltoolkit.dataset.labels import angle_between, as_labels
from rltoolkit.dataset.merging import OnlyPolicyPlayError
from rltoolkit.episode import Episode
from rltoolkit.spec import Head


def class_name(head: Head, number: int) -> str:
    if head.labels:
        return head.labels[number]
    return f"{number * 360 / head.size:g}°" if head.kind == "circular" else str(number)


def rest_class(head: Head, commonest: float) -> int | None:
    """The class in which nothing is pressed; None for an angle or a value, which has no rest."""
    if head.kind != "categorical":
        return None
    named = [n for n, label in enumerate(head.labels) if label.lower() in ("none", "no")]
    return named[0] if named else 0 if head.size == 2 else int(commonest)


def mean_of(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def misses(head: Head, chosen: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) 1 for a wrong class, and (N,) how far off; NaN where the head has no such thing.

    ``chosen`` holds classes or values, and ``given`` the player's actions.
    """
    wrong = error = np.full(len(given), np.nan)
    if head.discrete:
        wrong = (as_labels(given[:, None], [head])[:, 0] != chosen).astype(float)
    if head.kind == "continuous":
        error = np.abs(chosen - given)
    elif head.kind != "categorical":
        error = angle_between(chosen * (360 / head.size if head.discrete else 1), given)
    return wrong, error


@dataclass(frozen=True)
class Scored:
    """A policy's outputs for N examples. The arrays are (N, heads)."""

    model: Model
    data: Examples
    outputs: torch.Tensor
    actions: np.ndarray
    chosen: np.ndarray
    nll: np.ndarray

    @classmethod
    def of(cls, model: Model, data: Examples) -> Scored:
        model.check(data, "this dataset")
        outputs, actions, heads = (
            outputs_of(model.network, data),
            data.actions(),
            model.network.heads,
        )
        with torch.no_grad():
            nll = heads.nll(outputs, torch.from_numpy(actions)).numpy()
        return cls(model, data, outputs, actions, heads.choose(outputs.numpy()), nll)

    def heads(self) -> Iterator[tuple[int, Head]]:
        return enumerate(self.model.spec.heads)

    def places(self) -> pd.DataFrame:
        """Where each example's input was given."""
        steps = self.data.steps()[["episode", "frame", "actor"]]
        return steps.assign(episode=pd.Index(self.data.store.episode_names).take(steps["episode"]))


def featurized_for_scores(episodes: Any, **options: Any) -> Dataset:
    """A person's steps, or if there are none a policy's: rollouts may be judged, if not copied."""
    try:
        return featurize(episodes, **options)
    except OnlyPolicyPlayError:
        return featurize(episodes, **dict(options, policy_play=True))


def examples_for(model: Model, source: Any, actor: Any, policy_play: bool = False) -> Examples:
    """A dataset's examples, or an episode's whoever was trained on; all, or those of one actor."""
    if not isinstance(source, Dataset):
        like = replace(model, spec=replace(model.spec, options={}))
        source = featurized_for_scores(source, like=like, policy_play=policy_play)
    data = examples_of(source)
    if actor is None:
        return data
    store = data.store
    if actor not in store.actor_names:
        raise ValueError(f"Actor {actor!r} has no inputs here; these do: {store.actor_names}.")
    return data.subset(store.actors[data.rows] == store.actor_names.index(actor))


def predictions(model: Model, source: Episode | Dataset, actor: Any) -> pd.DataFrame:
    """`Policy.predict`."""
    data = examples_for(model, source, actor)
    scored, heads = Scored.of(model, data), model.network.heads
    places, labels, tables = scored.places(), data.labels(), []
    for column, head in scored.heads():
        nll = scored.nll[:, column]
        probabilities: Any = None
        if head.discrete:
            probabilities = list(scored.outputs[:, heads.places[column]].softmax(dim=1).numpy())
        else:  # A density has no ceiling, so measure it against its own peak.
            with torch.no_grad():
                peak = heads.nll(scored.outputs, torch.from_numpy(scored.chosen))[:, column]
            nll = np.maximum(nll - peak.numpy(), 0)
        tables.append(
            places.assign(
                head=head.name,
                human=labels[:, column].astype(scored.chosen.dtype),
                policy=scored.chosen[:, column],
                likelihood=np.exp(-nll),
                probabilities=probabilities,
            )
        )
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
