"""Plots of Xenon campaigns."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError
from rltoolkit.games.xenon import analysis, timing
from rltoolkit.games.xenon.evidence import check_campaign, occurrences, thresholds_of
from rltoolkit.games.xenon.scene import lanes
from rltoolkit.viz.plot import style

__all__ = ["campaign_damage", "campaign_ledger", "campaign_timeline", "decision_times"]

_MOST_POINTS = 1500
_MARKS = {"damage": ("damage", "|", "orange"), "life_lost": ("life lost", "X", "red")}


def campaign_timeline(run: Episode, *, ax: Axes | None = None) -> Axes:
    """A campaign's levels, bosses, shops, slowdowns, stalls, hits, lives and playable saves."""
    check_campaign(run)
    ax, title = style.axes(ax, height=2.8), f"Timeline of {style.plain(run.name)}"
    if not run.frames:
        return style.nothing(ax, title, "no frames were recorded")
    rows: list[str] = []
    for lane in lanes(run):
        color, levels = style.color(lane.color), lane.label == "level"
        spans = list(zip(lane.spans["frame"], lane.spans["duration"], strict=True))
        # An edge keeps a span of a few frames visible.
        edge = ax.get_facecolor() if levels else color
        ax.broken_barh(spans, (len(rows) - 0.36, 0.72), facecolor=color, edgecolor=edge)
        for (start, length), text in zip(spans, lane.spans["text"], strict=True):
            if levels and length > run.frames / 40:
                number = text.removeprefix("level ")
                ax.text(start + length / 2, len(rows), number, ha="center", va="center", color="w")
        rows.append(lane.label)
    for meaning, (label, marker, color) in _MARKS.items():
        try:
            _mark(ax, len(rows), occurrences(run, meaning)["frame"], marker, color)
        except FormatError:
            label += " (unknown)"
        rows.append(label)
    saves = analysis.checkpoints(run).query("playable and present")
    _mark(ax, len(rows), saves["frame"], ".", "grey")
    rows.append("playable save")
    margin = run.frames / 100
    ax.set_yticks(range(len(rows)), rows)
    ax.set_xlim(run.first_frame - margin, run.first_frame + run.frames + margin)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="frame")
    return style.finish(ax, title)


def _mark(ax: Axes, row: int, frames: pd.Series, marker: str, color: str) -> None:
    places = frames.dropna().to_numpy("int64")
    ax.plot(places, np.full(len(places), row), marker, color=style.color(color), markersize=8)


def campaign_damage(run: Episode, *, ax: Axes | None = None) -> Axes:
    """The damage taken in each level, stacked by its source."""
    table = analysis.damage(run)
    ax, title = style.axes(ax), f"Damage in {style.plain(run.name)}"
    if table.empty:
        return style.nothing(ax, title, "no damage was taken")
    value, unit = ("hits", "hits") if table["damage"].hasnans else ("damage", "health lost")
    worst = table.groupby("source")[value].sum().sort_values(ascending=False, kind="stable").index
    named = list(worst[: len(style.HUES) - 1])
    table["source"] = table["source"].where(table["source"].isin(named), "others")
    totals = table.groupby(["level", "source"], dropna=False)[value].sum().unstack(fill_value=0)
    sources = [source for source in dict.fromkeys([*named, "others"]) if source in totals]
    levels = ["unknown" if pd.isna(level) else str(level) for level in totals.index]
    bars, bottom = [], np.zeros(len(levels))
    for position, source in enumerate(sources):
        bars.append(ax.bar(levels, totals[source], 0.6, bottom, color=style.hue(position)))
        bottom = bottom + totals[source].to_numpy()
    labels = [style.plain(source) for source in sources]
    style.legend(ax, bars[::-1], labels[::-1], loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="level", ylabel=unit)
    return style.finish(ax, title)


def campaign_ledger(run: Episode, *, ax: Axes | None = None) -> Axes:
    """Each shop transaction's change in cash, in order, with the flagged ones marked."""
    ledger = analysis.shop_ledger(run)
    ax = style.axes(ax, height=min(1.3 + 0.3 * len(ledger), 20))
    title = f"Shop ledger of {style.plain(run.name)}"
    if ledger.empty:
        return style.nothing(ax, title, "no transactions")
    rows = np.arange(len(ledger))
    colors = [style.color("red" if flagged else "blue") for flagged in ledger["flagged"]]
    ax.barh(rows, ledger["delta"].to_numpy(float, na_value=np.nan), 0.6, color=colors)
    ax.axvline(0, color=style.color("muted"), linewidth=0.8)
    for row in rows[ledger["flagged"]]:
        why = "wrong direction" if ledger["wrong_direction"].fillna(False)[row] else "unconfirmed"
        ax.text(1.01, row, why, color=colors[row], va="center", transform=ax.get_yaxis_transform())
    parts = ledger[["level", "action", "item"]].astype("string").fillna("?").to_numpy()
    ax.set_yticks(rows, [style.plain("level {}: {} {}".format(*part)) for part in parts])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="change in cash")
    return style.finish(ax, title)


def decision_times(
    runs: Episode | Iterable[Episode],
    start: int | None = None,
    stop: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """``decision_ms`` of one campaign or several, from frame ``start`` to ``stop``, on a log scale.

    Where there are more frames than can be drawn, each point is the slowest of its neighbours.
    """
    runs = [runs] if isinstance(runs, Episode) else list(runs)
    tables = [timing.decisions(run, start, stop) for run in runs]
    ax, title = style.axes(ax), "Time to decide"
    if not any((table["decision_ms"] > 0).any() for table in tables):
        return style.nothing(ax, title, "no decision was measured in these frames")
    lines, labels = [], [style.plain(run.name) for run in runs]
    for position, table in enumerate(tables):
        bins = np.arange(len(table)) * _MOST_POINTS // max(len(table), 1)
        peaks = table.loc[table["decision_ms"].groupby(bins).idxmax()]
        lines += ax.plot(peaks["frame"], peaks["decision_ms"], color=style.hue(position), lw=0.8)
    slow = thresholds_of(runs[-1]).slow_frame_ms
    lines.append(ax.axhline(slow, color=style.color("red"), linestyle="--", linewidth=1))
    labels.append(f"slow: {slow:g} ms")
    style.legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="frame", ylabel="milliseconds", yscale="log")
    ax.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    return style.finish(ax, title)
