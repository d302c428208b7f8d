"""`style`, `calibration`, `sweep` and `round_robin`: plots by which to choose a policy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from rltoolkit.viz.plot import style as look

if TYPE_CHECKING:  # These load torch.
    from rltoolkit.bc.policy import Policy
    from rltoolkit.dataset.dataset import Dataset
    from rltoolkit.episode import Demos, Episode

_MOST_HEADS, _FEWEST_IN_A_BIN = 16, 20


def style(
    policy: Policy,
    data: Dataset | Demos,
    measure: str | None = None,
    *,
    played: Iterable[Episode] | None = None,
    sample: bool | None = None,
    ax: Axes | None = None,
) -> Any:
    """The policy's style beside the player's, from ``evaluate(by="style")``.

    A frozen clone changes far less often than the player, and a jittering one far more. Heads that
    neither ever changes are left out.

    Args:
        measure: ``"changes"``, ``"hold"``, ``"use"`` or ``"wait"``; the result is then its axes.
            Without it each gets a panel of a new figure, and the result is a dict of axes by name.
        played, sample: as for `evaluate`.
    """
    from rltoolkit.bc.evaluation import evaluate

    unit = "second" if policy.spec.fps else "step"
    labels = {"changes": f"changes a {unit}", "hold": f"{unit}s held", "use": "share of the time"}
    labels["wait"] = f"{unit}s in a still state"
    if measure not in (*labels, None) or (ax is not None and measure is None):
        raise ValueError(f"One axes holds one measure. Name one of {', '.join(labels)}.")
    table = evaluate(policy, data, by="style", played=played, sample=sample)
    changing = table[["player_changes", "policy_changes"]].max(axis=1) > 0
    table = (table[changing] if changing.any() else table)[:_MOST_HEADS]
    height = 1.3 + 0.42 * len(table)
    if measure is None:
        row = look.figure(10.5, height).subplots(1, len(labels), sharey=True)
        panels = dict(zip(labels, row, strict=True))
    else:
        panels = {measure: look.axes(ax, 4.5, height)}
    titles = {"changes": "How often", "hold": "How long", "use": "How much", "wait": "How soon"}
    for name, panel in panels.items():
        bars = _paired_bars(panel, table[f"player_{name}"], table[f"policy_{name}"], name == "use")
        panel.set_xlabel(labels[name])
        look.finish(panel, titles[name])
    sides = [
        "player",
        "policy, along\nthe recordings" if played is None else "policy, in\nrollouts",
    ]
    look.legend(panel, bars, sides, loc="upper left", bbox_to_anchor=(1, 1))
    return panels if measure is None else panel


def _paired_bars(ax: Axes, player: pd.Series, policy: pd.Series, shares: bool) -> list[Any]:
    rows, bars = np.arange(len(player)), []
    for side, values in enumerate((player, policy)):
        color = look.hue(0) if side else look.color("grey")
        bars.append(ax.barh(rows + 0.38 * side - 0.19, values.fillna(0), 0.36, color=color))
        texts = [
            "" if np.isnan(v) else f"{v:.0%}" if shares else f"{v:.3g}" for v in values.round(2)
        ]
        ax.bar_label(bars[-1], texts, padding=2, fontsize="small")
    ax.set_yticks(rows, [look.plain(head, 20) for head in player.index])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.margins(x=0.2)
    ax.set_xlim(left=0)
    ax.spines[["top", "right"]].set_visible(False)
    if shares:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= min(ax.get_xlim()[1], 1)])
    return bars


def calibration(policy: Policy, data: Dataset | Demos, *, ax: Axes | None = None) -> Axes:
    """How often the model is right against how sure it is, with a line for each head of classes.

    Below the diagonal it is too sure. A head that is always in one bin is left out.
    """
    from rltoolkit.bc.evaluation import evaluate

    table = evaluate(policy, data, by="calibration")
    ax, names = look.axes(ax, 5.4, 3.8), []
    lines: list[Any] = []
    for head, bins in table[table["count"] >= _FEWEST_IN_A_BIN].groupby("head", sort=False):
        if len(bins) > 1 and len(lines) < _MOST_HEADS:
            drawn: Any = {"color": look.hue(len(lines)), "linestyle": look.DASHES[len(lines) % 4]}
            lines += ax.plot(bins["confidence"], bins["accuracy"], marker="o", ms=4, **drawn)
            names.append(look.plain(head, 20))
    if not lines:
        return look.nothing(ax, "Calibration", "It is equally sure at every step.")
    ax.plot([0, 1], [0, 1], color=look.color("grey"), linewidth=0.8, zorder=0)
    ax.set(xlabel="probability of its likeliest class", ylabel="share of steps that were right")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    look.legend(ax, lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return look.finish(ax, "Calibration")


def sweep(
    runs: Any, x: str | None = None, metric: str = "val_loss", *, ax: Axes | None = None
) -> Axes:
    """A score against one setting, with a line for each value of any others.

    Args:
        runs: whatever `compare` takes, or its table, to which you may have added a column.
        x: the setting; by default the first that differs. ``"share"`` is on a log scale.
        metric: a column of that table. If the table has ``<metric>_std``, bars show the standard
            error over the seeds.
    """
    from rltoolkit.bc.comparison import compare

    table = runs if isinstance(runs, pd.DataFrame) else compare(runs)
    settings = table.columns[: table.columns.get_loc("seeds")].tolist()
    x = x or settings[0]
    if missing := [name for name in (x, metric) if name not in table]:
        raise ValueError(f"There is no column {missing[0]!r}, only {', '.join(table.columns)}.")
    numeric = pd.api.types.is_numeric_dtype(table[x])
    values = sorted(table[x].dropna().unique()) if numeric else table[x].unique().tolist()
    places = table[x] if numeric else pd.Series(pd.Index(values).get_indexer(table[x]), table.index)
    errors = table.get(f"{metric}_std", table["seeds"] * np.nan) / np.sqrt(table["seeds"])
    others = [name for name in settings if name != x]
    names = [
        ", ".join(f"{name} {row[name]}" for name in others) for row in table.to_dict("records")
    ]
    ax = look.axes(ax, 6.5, 3.2)
    lines: dict[str, Any] = {}
    for name, unsorted in places.groupby(pd.Series(names, table.index), sort=False):
        own = unsorted.sort_values()
        drawn: Any = {"color": look.hue(len(lines)), "marker": "o", "ms": 4, "capsize": 2}
        drawn["linestyle"] = look.DASHES[len(lines) % 4] if numeric else ""
        lines[look.plain(name)] = ax.errorbar(
            own, table[metric][own.index], errors[own.index], **drawn
        )
    if x == "share" or (numeric and values[0] > 0 and values[-1] >= 16 * values[0]):
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    texts = [
        f"{v:.0%}" if x == "share" else f"{v:g}" if numeric else look.plain(v, 24) for v in values
    ]
    ax.set_xticks(values if numeric else range(len(values)), texts)
    ax.set(
        xlabel="share of the training data" if x == "share" else look.plain(x),
        ylabel=look.plain(metric),
    )
    ax.grid(axis="y", color=look.color("line"))
    if others:
        look.legend(ax, list(lines.values()), list(lines), loc="upper left", bbox_to_anchor=(1, 1))
    return look.finish(ax, f"{look.plain(metric)} by {look.plain(x)}")


def round_robin(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each player's margin with its 95% interval, from the table that `round_robin` gave."""
    if not {"margin", "low", "high"} <= set(getattr(table, "columns", ())):
        raise ValueError("This takes the table that round_robin gave.")
    ax, rows = look.axes(ax, 6.5, 1.2 + 0.35 * len(table)), np.arange(len(table))
    ax.axvline(0, color=look.color("grey"), linewidth=0.8)
    ax.hlines(rows, table["low"], table["high"], color=look.hue(0))
    ax.plot(table["margin"], rows, "o", color=look.hue(0))
    ax.set_yticks(rows, [look.plain(name, 24) for name in table.index])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="mean margin of a match, with its 95% interval")
    ax.grid(axis="x", color=look.color("line"))
    return look.finish(ax, "Round robin")
