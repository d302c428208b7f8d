"""``replay(charts=)``: a user's own series, as charts on the timeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.scene import COLORS, Chart
from rltoolkit.viz.packing import floats

Charts: TypeAlias = Mapping[Any, Any] | pd.DataFrame | pd.Series | Chart | Sequence[Chart]

_HUES = ("purple", *(color for color in COLORS[:9] if color != "purple"))
_PLACES = ("episode", "actor", "frame")


def own_charts(given: Charts | None, episode: Episode, actors: Sequence[Any]) -> list[Chart]:
    """``given`` as charts whose frames and actors are the episode's."""
    if isinstance(given, pd.Series):
        given = {"value" if given.name is None else given.name: given}
    if isinstance(given, pd.DataFrame):
        given = _columns_of(given, episode)
    if isinstance(given, Mapping):
        charts = [
            replace(chart, color=_HUES[number % len(_HUES)])
            for number, (label, values) in enumerate(given.items())
            for chart in _charts_of(str(label), values, episode)
        ]
    else:
        charts = list(given) if isinstance(given, Sequence) else [] if given is None else [given]
    for chart in charts:
        _check(chart, episode, actors)
    return charts


def _columns_of(table: pd.DataFrame, episode: Episode) -> dict[Any, pd.Series]:
    if "episode" in table and table["episode"].nunique() > 1:
        raise ValueError(f"charts= has rows of several episodes. Keep those of {episode.name}.")
    if "frame" in table:
        table = table.set_index([name for name in ("actor", "frame") if name in table])
    return {name: column for name, column in table.items() if name not in _PLACES}


def _charts_of(label: str, values: Any, episode: Episode) -> list[Chart]:
    """One, or one for each actor."""
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:  # As a network gives them.
        values = values.squeeze(axis=1) if hasattr(values, "squeeze") else np.ravel(values)
    if np.ndim(values) != 1:
        raise ValueError(f"The chart {label!r} needs a row of numbers, not {np.shape(values)}.")
    if isinstance(values, pd.Series) and "frame" in values.index.names:
        places = values.index.to_frame(index=False)
    elif isinstance(values, pd.Series) and _is_of_steps(values, episode):
        places = episode.steps.loc[values.index]
    elif len(values) == len(episode.steps):
        places = episode.steps
    elif len(values) == episode.frames:
        places = pd.DataFrame({"frame": episode.first_frame + np.arange(episode.frames)})
    else:
        raise ValueError(
            f"The chart {label!r} has {len(values)} values, but {episode.name} has "
            f"{len(episode.steps)} rows of steps and {episode.frames} frames. Give one for each, "
            "or a table with a frame column."
        )
    frames, values = places["frame"].to_numpy(), np.asarray(values)
    if "actor" not in places or episode.steps["actor"].nunique() < 2:
        return [Chart(label, frames, values)]
    rows = places.groupby("actor", observed=True).indices
    return [Chart(label, frames[at], values[at], actor=actor) for actor, at in rows.items()]


def _is_of_steps(values: pd.Series, episode: Episode) -> bool:
    """Whether it has some rows of ``steps``, in any order. A plain count from 0 says nothing."""
    index, rows = values.index, episode.steps.index
    return not index.equals(pd.RangeIndex(len(index))) and rows.is_unique and index.isin(rows).all()


def _check(chart: Chart, episode: Episode, actors: Sequence[Any]) -> None:
    if not isinstance(chart, Chart):
        raise TypeError(
            'charts= takes {"label": values}, a table with a frame column, or a list of '
            f"rl.scene.Chart, not a {type(chart).__name__}."
        )
    if chart.actor is not None and chart.actor not in actors:
        raise ValueError(f"The chart {chart.label!r} is of {chart.actor}, who is no actor here.")
    if np.isnan(floats(chart.values)).all() and pd.Series(chart.values).notna().any():
        raise ValueError(f"The chart {chart.label!r} has no numbers.")
    first, frames = episode.first_frame, floats(chart.frames)
    if len(frames) and not ((frames >= first) & (frames < first + episode.frames)).any():
        raise ValueError(
            f"The chart {chart.label!r} has none of {episode.name}'s frames, which run from "
            f"{first} to {first + episode.frames - 1}."
        )
