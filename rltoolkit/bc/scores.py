"""A policy's outputs beside the actions that the player gave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.model import Model, recorded
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.featurize import featurize
from rltoolkit.dataset.labels import angle_between, as_labels
from rltoolkit.dataset.merging import OnlyPolicyPlayError
from rltoolkit.episode import Episode
from rltoolkit.spec import Head

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

# With a long history a batch has fewer examples, so that it takes no more memory.
_MOST_EXAMPLES, _MOST_STATES = 1024, 2048


def rest_class(head: Head, commonest: float) -> int | None:
    """The class in which nothing is pressed; None for an angle or a value, which has no rest."""
    if head.kind != "categorical":
        return None
    named = [n for n, label in enumerate(head.labels) if label.lower() in ("none", "no")]
    if named:
        return named[0]
    if head.start is not None and head.start < 0 < head.start + head.size:
        return -head.start
    return 0 if head.size == 2 and head.start is not None else int(commonest)


def mean_of(values: np.ndarray) -> float:
    """Of those that are known."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def misses(head: Head, chosen: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) 1 for a wrong class, and (N,) how far off; NaN where that is unknown or has no meaning.

    ``chosen`` holds classes or values, and ``given`` the player's actions.
    """
    wrong = error = np.full(len(given), np.nan)
    if head.discrete:
        wrong = np.sign(np.abs(as_labels(given[:, None], [head])[:, 0] - chosen), dtype=float)
    if head.kind == "continuous":
        error = np.abs(chosen - given)
    elif head.kind != "categorical":
        error = angle_between(chosen * (360 / head.size if head.discrete else 1), given)
    return wrong, error


def check_fit(policy: Policy, data: Dataset, what: str) -> None:
    """Refuse examples of another kind than the policy was trained on."""
    check_features(policy.spec, data.spec, what)
    own = policy.delay, policy.history, policy.spec.fps
    if (data.delay, data.history, data.spec.fps or policy.spec.fps) != own:
        raise ValueError(
            f"The policy has delay {policy.delay}, history {policy.history} and fps "
            f"{policy.spec.fps}, but {what} {data.delay}, {data.history} and "
            f"{data.spec.fps}. Make it with like=policy, in featurize or from_arrays."
        )


def batches(data: Dataset, positions: np.ndarray | None = None) -> Iterator[list[torch.Tensor]]:
    """`recorded`, for ``positions`` or all, a batch at a time."""
    positions = np.arange(len(data)) if positions is None else positions
    size = min(_MOST_EXAMPLES, max(_MOST_STATES // data.history, 1))
    for start in range(0, len(positions), size):
        yield recorded(data, positions[start : start + size])


@dataclass(frozen=True)
class Scored:
    """A policy on N examples, each after the player's own last actions. Arrays are (N, heads).

    Attributes:
        actions: the player's, with circular heads in degrees. Where NaN, so are the NLLs.
        chosen, confidence: its likeliest action, and for classes the chance that it gave that.
    """

    policy: Policy
    data: Dataset
    actions: np.ndarray
    chosen: np.ndarray
    confidence: np.ndarray
    nll: np.ndarray
    habit_nll: np.ndarray

    @classmethod
    @torch.inference_mode()
    def of(cls, policy: Policy, data: Dataset, guidance: float = 0) -> Scored:
        check_fit(policy, data, "this dataset")
        parts = [_scores(policy.model, guidance, *batch) for batch in batches(data)]
        chosen, *others = torch.cat(parts, dim=1).numpy()
        chosen = chosen if policy.model.value_columns else chosen.astype(np.int64)
        return cls(policy, data, data.actions(), chosen, *others)

    def heads(self) -> Iterator[tuple[int, Head]]:
        return enumerate(self.policy.spec.heads)

    def places(self) -> pd.DataFrame:
        """Where each example's input was given."""
        steps = self.data.steps[["episode", "frame", "actor"]]
        return steps.assign(episode=pd.Index(self.data.store.episode_names).take(steps["episode"]))


def _scores(model: Model, guidance: float, *batch: torch.Tensor) -> torch.Tensor:
    step = model.step(batch[0], batch[1], None, guidance)
    confidence = torch.full_like(step.actions, torch.nan)
    for column in model.class_columns:
        confidence[:, column] = step.logits[column].softmax(dim=1).amax(dim=1)
    return torch.stack([step.actions, confidence, *-model(*batch)])


def featurized_for_scores(episodes: Any, **options: Any) -> Dataset:
    """A person's steps, or if there are none a policy's: rollouts may be judged, if not copied."""
    try:
        return featurize(episodes, **options)
    except OnlyPolicyPlayError:
        return featurize(episodes, **dict(options, policy_play=True))


def examples_for(policy: Policy, source: Any, actor: Any) -> Dataset:
    """A dataset's examples, or an episode's whoever was trained on; all, or those of one actor."""
    if not isinstance(source, Dataset):
        spec = replace(policy.spec, options={})
        like = SimpleNamespace(spec=spec, delay=policy.delay, history=policy.history)
        source = featurized_for_scores(source, like=like)
    data: Dataset = source
    if actor is None:
        return data
    store = data.store
    if actor not in store.actor_names:
        raise ValueError(f"Actor {actor!r} has no inputs here; these do: {store.actor_names}.")
    return data.subset(store.actors[data.rows] == store.actor_names.index(actor))


@torch.inference_mode()
def predictions(policy: Policy, source: Episode | Dataset, actor: Any) -> pd.DataFrame:
    """`Policy.predict`."""
    data, model = examples_for(policy, source, actor), policy.model
    scored, chances, peaks = Scored.of(policy, data, policy.guidance), [], []
    start = 0
    for windows, memory, given in batches(data):
        chances.append(model.chances(windows, memory, policy.guidance))
        if values := model.value_columns:
            given[:, values] = torch.from_numpy(scored.chosen[start : start + len(given), values])
            peaks.append(model(windows, memory, given)[0])
        start += len(given)
    places, known, tables = scored.places(), ~np.isnan(scored.actions), []
    labels = np.nan_to_num(data.labels())
    for column, head in scored.heads():
        probabilities = None
        if head.discrete:
            probabilities = torch.cat([each[column] for each in chances]).numpy()
            likelihood = probabilities[np.arange(len(data)), labels[:, column].astype(int)]
        else:  # A density has no ceiling, so measure it against that of the policy's own value.
            below = scored.nll[:, column] + torch.cat(peaks)[:, column].numpy()
            likelihood = np.exp(-below.clip(min=0))
        tables.append(
            places.assign(
                head=head.name,
                human=labels[:, column].astype(scored.chosen.dtype) + (head.start or 0),
                policy=scored.chosen[:, column] + (head.start or 0),
                likelihood=likelihood,
                probabilities=None if probabilities is None else list(probabilities),
            )[known[:, column]]
        )
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
