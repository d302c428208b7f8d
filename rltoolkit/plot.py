"""Plots that take and return matplotlib axes. docs/plots.md shows each."""

from rltoolkit.games.xenon.plots import (
    campaign_damage,
    campaign_ledger,
    campaign_timeline,
    decision_times,
)
from rltoolkit.viz.plot.distributions import inputs
from rltoolkit.viz.plot.following import follow
from rltoolkit.viz.plot.judging import calibration, style, sweep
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
    "score",
    "style",
    "sweep",
    "timeline",
    "training",
]
