"""`timeline`: an episode's numbers, stretches and events over time, in rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rltoolkit.episode import Episode
from rltoolkit.scene import Chart, Lane, Scene
from rltoolkit.viz.packing import floats
from rltoolkit.viz.plot import clock, sources, style

# Heights, in rows of events.
_CHART_ROWS, _ROW_INCHES = 4.0, 0.24
_MOST_TYPES, _MOST_TEXTS = 10, 60


def timeline(
    episode: Episode,
    columns: str | Sequence[str] | None = None,
    *,
    actor: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """What happened when: charts, stretches such as levels, and a row for each type of event.

    The x values are frames, so ``ax.axvline(frame)`` marks one. What was not recorded is hatched.

    Args:
        columns: of ``steps``, to show in place of the viewer's charts. Numbers become charts;
            booleans and names become stretches.
        actor: whose columns, by id or name; by default the viewer's first.
    """
    scene = sources.scene_of(episode)
    actor, who = sources.chosen_actor(episode, scene, actor)
    charts = [chart for chart in scene.charts if chart.actor is None or chart.actor == actor]
    lanes = [lane for lane in scene.lanes if len(lane.spans)]
    if columns is None and not charts and "health" in episode.steps:
        columns = "health"
    if columns is not None and episode.frames:
        rows = _rows_of_steps(episode, [columns] if isinstance(columns, str) else columns, actor)
        charts = [row for row in rows if isinstance(row, Chart)]
        lanes = [row for row in rows if isinstance(row, Lane)] + lanes
    personal = any(row.actor is not None for row in charts) or columns is not None
    title = sources.title_of(episode) + (f": {who}" if who and personal else "")
    marks = _marks(scene)
    height = _CHART_ROWS * len(charts) + len(lanes) + len(marks)
    ax = style.axes(ax, 8, max(0.9 + _ROW_INCHES * height, 1.8))
    if not height:
        return style.nothing(ax, title, "Nothing was recorded.")

    span, top, ticks = clock.extent(episode), 0.0, {}
    for chart in charts:
        _draw_chart(ax, chart, top, span[1], scene.gaps)
        unit = f" ({chart.unit})" if chart.unit else ""
        ticks[top + _CHART_ROWS / 2] = style.plain(chart.label + unit, 24)
        top += _CHART_ROWS
    for lane in lanes:
        _draw_lane(ax, lane, top, span)
        ticks[top + 0.5] = style.plain(lane.label, 24)
        top += 1
    for position, (kind, rows) in enumerate(marks):
        _draw_marks(ax, rows, top, span, style.hue(position))
        ticks[top + 0.5] = f"{style.plain(kind, 24)} ({len(rows):,})"
        top += 1
    _hatch_gaps(ax, scene.gaps, height, span)
    clock.time_axis(ax, episode, scene.unit)
    ax.set_ylim(height, 0)
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return style.finish(ax, title)


def _rows_of_steps(episode: Episode, columns: Sequence[str], actor: Any) -> list[Chart | Lane]:
    steps = episode.steps
    if missing := [column for column in columns if column not in steps]:
        known = ", ".join(map(str, steps.columns))
        raise ValueError(f"{episode.name}'s steps have no {missing[0]!r}. They have {known}.")
    own = steps.loc[sources.rows_of(steps, [actor]), list({"frame", "duration", *columns})]
    own = own.sort_values("frame", kind="stable").reset_index(drop=True)
    # A null row wherever the actor is away, as between two lives, so that no value runs on.
    ends = own["frame"] + sources.durations(own)
    away = pd.DataFrame({"frame": ends[~(ends >= own["frame"].shift(-1))]})
    padded = own.reindex(range(len(own) + len(away)))
    padded["frame"] = np.r_[own["frame"], away["frame"]]
    padded = padded.sort_values("frame", kind="stable")
    rows: list[Chart | Lane] = []
    for position, column in enumerate(columns):
        frames, values, color = padded["frame"], padded[column], style.HUES[position % 8]
        if pd.api.types.is_bool_dtype(own[column]):
            pressed = pd.Categorical.from_codes(np.where(floats(values) > 0, 0, -1), [""])
            rows.append(Lane.from_values(str(column), frames, pressed, color))
        elif pd.api.types.is_numeric_dtype(own[column]):
            rows.append(Chart(str(column), frames, values, color=color))
        else:
            rows.append(Lane.from_values(str(column), frames, values, color))
    return rows


def _marks(scene: Scene) -> list[tuple[str, pd.DataFrame]]:
    """The events of each type, commonest first. The rarest of very many types share a row."""
    if scene.events is None:
        return []
    events = scene.events.dropna(subset="frame")
    types = events["type"].astype("string").fillna("event")
    order = list(types.value_counts().index)
    if len(order) > _MOST_TYPES:
        rest = f"{len(order) - _MOST_TYPES + 1} other types"
        order = [*order[: _MOST_TYPES - 1], rest]
        types = types.where(types.isin(order), rest)
    return [(kind, events[(types == kind).to_numpy(bool)]) for kind in order]


def _draw_chart(ax: Axes, chart: Chart, top: float, end: int, gaps: pd.DataFrame | None) -> None:
    frames, values = floats(chart.frames), floats(chart.values)
    if gaps is not None:
        frames = np.r_[floats(gaps["frame"]), frames]
        values = np.r_[np.full(len(gaps), np.nan), values]
    frames, values = clock.held(frames, values, end)
    small = {"fontsize": "x-small", "color": style.color("muted"), "va": "center"}
    beside = ax.get_yaxis_transform()
    if np.isnan(values).all():
        ax.text(0.5, top + _CHART_ROWS / 2, "not recorded", small, transform=beside, ha="center")
        return
    limits = [] if chart.limit is None else [chart.limit]
    low, high = np.nanmin(np.r_[values, limits]), np.nanmax(np.r_[values, limits])
    # From zero, unless that would flatten the line, as for a position far from the origin.
    low = 0 if (0 < low < 0.9 * high or 0 < low == high) else low

    def place(value: Any) -> Any:
        return top + _CHART_ROWS * (0.88 - 0.76 * (value - low) / (high - low or 1))

    # A value lasts until the hole after it begins.
    holes = np.flatnonzero(np.isnan(values[1:]) & ~np.isnan(values[:-1])) + 1
    frames, values = (
        np.insert(frames, holes, frames[holes]),
        np.insert(values, holes, values[holes - 1]),
    )
    color = style.color(chart.color)
    ax.plot(frames, place(values), drawstyle="steps-post", color=color, linewidth=1.1)
    ax.fill_between(frames, place(values), place(low), step="post", color=color, alpha=0.12, lw=0)
    for value in {low, high, *limits}:
        dashes, shade = ("--", "muted") if value in limits else ("-", "line")
        ax.axhline(place(value), lw=0.6, zorder=0, linestyle=dashes, color=style.color(shade))
        if value in (low, high) or 0.15 < (value - low) / (high - low) < 0.85:
            number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
            ax.text(1.006, place(value), number, small, transform=beside)


def _colors(table: pd.DataFrame, default: str) -> pd.Series:
    if "color" not in table:
        return pd.Series(default, table.index)
    return table["color"].astype(object).fillna(default)


def _draw_lane(ax: Axes, lane: Lane, top: float, span: tuple[int, int]) -> None:
    spans, width = lane.spans, span[1] - span[0]
    written = "text" in spans and len(spans) <= _MOST_TEXTS and spans["text"].ne("").any()
    for name, own in spans.groupby(_colors(spans, lane.color).to_numpy()):
        bars = clock.merged(floats(own["frame"]), floats(own["duration"]), width)
        color = style.color(name)
        face = (color, 0.3 if written else 0.7)
        edge = 0.6 if len(spans) <= _MOST_TEXTS else 0.1
        ax.broken_barh(bars.tolist(), (top + 0.12, 0.76), facecolor=face, edgecolor=color, lw=edge)
    # An x-small letter is about 1/14 inch wide.
    letters_a_frame = 13 * 0.85 * ax.bbox.width / ax.figure.dpi / width
    for row in spans.itertuples() if written else ():
        room = int(row.duration * letters_a_frame)
        if pd.notna(row.text) and room >= min(len(str(row.text)), 6):
            middle, text = row.frame + row.duration / 2, style.plain(row.text, room)
            ax.text(middle, top + 0.53, text, fontsize="x-small", ha="center", va="center").set(
                clip_on=True, in_layout=False
            )


def _draw_marks(
    ax: Axes, events: pd.DataFrame, top: float, span: tuple[int, int], default: str
) -> None:
    ax.axhline(top + 0.5, color=style.color("line"), linewidth=0.6, zorder=0)
    for name, own in events["frame"].groupby(_colors(events, default).to_numpy()):
        frames = floats(own)
        columns = (frames * clock.COLUMNS / (span[1] - span[0])).round()
        frames = frames[np.unique(columns, return_index=True)[1]]
        ax.vlines(frames, top + 0.18, top + 0.82, color=style.color(name), linewidth=1.2)


def _hatch_gaps(ax: Axes, gaps: pd.DataFrame | None, height: float, span: tuple[int, int]) -> None:
    if gaps is None or gaps.empty:
        return
    bars = clock.merged(floats(gaps["frame"]), floats(gaps["duration"]), span[1] - span[0])
    grey = style.color("grey")
    shade = ax.broken_barh(
        bars.tolist(), (0, height), facecolor=(grey, 0.12), edgecolor=(grey, 0.5), hatch="//", lw=0
    )
    label = f"not recorded: {gaps['duration'].sum() / (span[1] - span[0]):.1%}"
    style.legend(ax, [shade], [label], loc="upper right", bbox_to_anchor=(1, 0), borderaxespad=2)
