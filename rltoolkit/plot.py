"""Plots that take and return matplotlib axes. docs/plots.md shows each.

With nothing to draw, the axes say so. A title counts a damaged episode's problems, and no line
crosses a gap. Nicks are shown as plain text. A character that no font has is shown as its number;
to see it, install Noto Sans CJK and delete matplotlib's font cache.

A long line is reduced to 2,000 columns, each with its extremes, so zooming adds no detail. A path
of over 40,000 steps is drawn as cells. Past 16 players, 12 classes or 10 types of event, the rarest
share a row; `possession` lists 16 players a team, and `score` 8 actors.

The colours are Okabe and Ito's colour-blind-safe set, and adapt to a dark matplotlib style.
"""

from rltoolkit.games.xenon.plots import (
    campaign_damage,
    campaign_ledger,
    campaign_timeline,
    decision_times,
)
from rltoolkit.viz.plot.distributions import inputs
from rltoolkit.viz.plot.following import follow
from rltoolkit.viz.plot.judging import calibration, round_robin, style, sweep
from rltoolkit.viz.plot.learning import confusion, delay, live, training
from rltoolkit.viz.plot.maps import heatmap, path
from rltoolkit.viz.plot.matches import kills, possession, score
from rltoolkit.viz.plot.timelines import timeline

__all__ = [
    "calibration",
    "campaign_damage",
    "campaign_ledger",
    "campaign_timeline",
    "confusion",
    "decision_times",
    "delay",
    "follow",
    "heatmap",
    "inputs",
    "kills",
    "live",
    "path",
    "possession",
    "round_robin",
    "score",
    "style",
    "sweep",
    "timeline",
    "training",
]
