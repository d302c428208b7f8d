"""A policy's predictions over an episode, as the viewer shows them beside the human's inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.dataset.plain_episodes import spec_in
from rltoolkit.episode import Episode
from rltoolkit.errors import NoExamplesError
from rltoolkit.spec import Head
from rltoolkit.viz.packing import Timed, floats, numbers, timed

#: They disagree where the policy chose otherwise and gave the human's input less than this.
DISAGREEMENT_BELOW = 0.2
# A person differs from a clone in some head much of the time, so the timeline marks only the
# worst: up to this share of the steps, or so many moments of a short episode.
_MARKED_SHARE, _FEWEST_MOMENTS = 0.03, 3


def policy_tables(policy: Any, episode: Episode, places: dict[Any, int]) -> dict[str, Any]:
    """For each actor, in the order of ``places``: each head's tables, and its worst moments."""
    if not hasattr(policy, "predict"):
        raise TypeError(
            f"policy= takes a Policy, such as run.policy, not a {type(policy).__name__}."
        )
    if policy.spec.game != episode.game and not spec_in(episode):
        raise ValueError(
            f"The policy was trained on {policy.spec.game}, so it cannot read {episode.name}, "
            f"an episode of {episode.game}. Leave policy= out."
        )
    heads = {head.name: head for head in policy.spec.heads}
    rate = policy.spec.fps
    stride = max(round(episode.fps / rate), 1) if episode.fps and rate else 1
    actors: list[dict[str, Any] | None] = [None] * len(places)
    for actor, rows in _predictions_by_actor(policy, episode):
        if actor not in places:
            continue
        # Where frames are events, the input stays on show for as long as its step lasts.
        rows = rows.assign(duration=stride if episode.fps else _step_lengths(episode, actor, rows))
        rows["disagrees"] = _disagrees(rows, heads)
        by_head = rows.groupby("head", observed=True)
        actors[places[actor]] = {
            "heads": {name: _head_tables(heads[name], part, stride) for name, part in by_head},
            "disagreements": _worst_moments(rows, stride),
        }
    described = [
        {"name": head.name, "kind": head.kind, "size": head.size, "labels": list(head.labels)}
        for head in heads.values()
    ]
    return {"heads": described, "actors": actors, "below": DISAGREEMENT_BELOW}


def _predictions_by_actor(policy: Any, episode: Episode) -> Iterable[tuple[Any, pd.DataFrame]]:
    """Nothing for an episode too short for the policy's delay, which is still worth watching."""
    try:
        return policy.predict(episode).groupby("actor", observed=True) if episode.frames else []
    except NoExamplesError:
        return []


def _disagrees(rows: pd.DataFrame, heads: dict[str, Head]) -> np.ndarray:
    apart = np.abs(floats(rows["human"]) - floats(rows["policy"]))
    differs = apart > 0
    for head in heads.values():
        if head.kind == "circular":
            # An angle near the edge of a bin falls on either side by chance.
            differs &= (rows["head"] != head.name).to_numpy() | (
                (apart > 1) & (apart < head.size - 1)
            )
    return differs & (floats(rows["likelihood"]) < DISAGREEMENT_BELOW)


def _worst_moments(rows: pd.DataFrame, stride: int) -> Timed:
    """Spans of those unbroken runs of one head's disagreement that surprised the policy most."""
    rows = rows.sort_values(["head", "frame"], kind="stable")
    disagrees, heads = rows["disagrees"].to_numpy(), rows["head"].to_numpy()
    runs = np.cumsum(~(disagrees & np.roll(disagrees, 1) & (heads == np.roll(heads, 1))))
    surprises = np.bincount(runs, -np.log(floats(rows["likelihood"]).clip(1e-6)) * disagrees)
    worst = np.argsort(-surprises, kind="stable")
    room = np.bincount(runs)[worst].cumsum() <= _MARKED_SHARE * rows["frame"].nunique()
    marked = np.isin(runs, worst[: max(room.sum(), _FEWEST_MOMENTS)])
    return _disagreements(rows.assign(disagrees=disagrees & marked, duration=stride))


def _step_lengths(episode: Episode, actor: Any, rows: pd.DataFrame) -> pd.Series:
    steps = episode.steps[episode.steps["actor"] == actor]
    return rows["frame"].map(steps.groupby("frame")["duration"].max())


def _head_tables(head: Head, rows: pd.DataFrame, stride: int) -> dict[str, Timed | None]:
    frames, durations = floats(rows["frame"]), floats(rows["duration"])
    columns = {
        name: numbers(rows[name] - (head.start or 0), digits=4) for name in ("human", "policy")
    }
    columns["likelihood"] = numbers(rows["likelihood"], step=0.01)
    chances = None
    if head.discrete:
        matrix = np.array(rows["probabilities"].tolist())
        column = {"value": numbers(matrix.ravel(), step=0.01)}
        chances = timed(frames.repeat(matrix.shape[1]), column, durations.repeat(matrix.shape[1]))
    return {
        "choices": timed(frames, columns, durations),
        "probabilities": chances,
        "disagreements": _disagreements(rows),
        "moments": _worst_moments(rows, stride),
    }


def _disagreements(rows: pd.DataFrame) -> Timed:
    """A span for each unbroken run of frames at which one of ``rows`` disagrees."""
    single = timed(rows["frame"], {}, rows["duration"], rows["disagrees"].to_numpy())
    ends = single.frames + single.durations
    firsts = np.flatnonzero(single.frames > np.append(-np.inf, ends[:-1]))
    starts = single.frames[firsts]
    return timed(starts, {}, np.maximum.reduceat(ends, firsts) - starts)
