"""A policy's predictions over an episode, as the viewer shows them beside the human's inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.bc.moments import DISAGREEMENT_BELOW, disagreements, worst_moments
from rltoolkit.dataset.plain_episodes import spec_in
from rltoolkit.episode import Episode
from rltoolkit.errors import NoExamplesError
from rltoolkit.spec import Head
from rltoolkit.viz.packing import Timed, floats, numbers, timed


def policy_tables(
    policy: Any, episode: Episode, places: dict[Any, int], *, by_turns: bool
) -> dict[str, Any]:
    """For each actor, in the order of ``places``: each head's tables, and the lanes of moments.

    A game that goes ``by_turns`` shows whoever acts, so there each has everyone's moments.
    """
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
    marked: list[list[dict[str, pd.DataFrame]]] = [[] for _ in places]
    for actor, rows in _predictions_by_actor(policy, episode):
        if actor not in places:
            continue
        # Where frames are events, the input stays on show for as long as its step lasts.
        rows = rows.assign(duration=stride if episode.fps else _step_lengths(episode, actor, rows))
        rows["disagrees"] = disagreements(rows, policy.spec.heads)
        by_head = {str(name): part for name, part in rows.groupby("head", observed=True)}
        actors[places[actor]] = {
            "heads": {name: _head_tables(heads[name], part) for name, part in by_head.items()}
        }
        moments = {
            n: worst_moments(own, policy.spec.heads) for n, own in {"": rows, **by_head}.items()
        }
        for place in places.values() if by_turns else [places[actor]]:
            marked[place].append(moments)
    described = [
        {"name": head.name, "kind": head.kind, "size": head.size, "labels": list(head.labels)}
        for head in heads.values()
    ]
    lanes = [_lanes(own, ["", *heads], stride) for own in marked]
    return {"heads": described, "actors": actors, "moments": lanes, "below": DISAGREEMENT_BELOW}


def _predictions_by_actor(policy: Any, episode: Episode) -> Iterable[tuple[Any, pd.DataFrame]]:
    """Nothing for an episode too short for the policy's delay, which is still worth watching."""
    try:
        return policy.predict(episode).groupby("actor", observed=True) if episode.frames else []
    except NoExamplesError:
        return []


def _lanes(
    marked: list[dict[str, pd.DataFrame]], names: list[str], stride: int
) -> list[Timed | None]:
    """The spans of the worst moments of all heads together, and then of each."""
    found = ([each[name] for each in marked if name in each] for name in names)
    return [
        _disagreements(pd.concat(own).assign(duration=stride)) if own else None for own in found
    ]


def _step_lengths(episode: Episode, actor: Any, rows: pd.DataFrame) -> pd.Series:
    steps = episode.steps[episode.steps["actor"] == actor]
    return rows["frame"].map(steps.groupby("frame")["duration"].max())


def _head_tables(head: Head, rows: pd.DataFrame) -> dict[str, Timed | None]:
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
    }


def _disagreements(rows: pd.DataFrame) -> Timed:
    """A span for each unbroken run of frames at which one of ``rows`` disagrees."""
    single = timed(rows["frame"], {}, rows["duration"], rows["disagrees"].to_numpy())
    ends = single.frames + single.durations
    firsts = np.flatnonzero(single.frames > np.append(-np.inf, ends[:-1]))
    starts = single.frames[firsts]
    return timed(starts, {}, np.maximum.reduceat(ends, firsts) - starts)
