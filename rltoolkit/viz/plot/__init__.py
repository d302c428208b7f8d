"""Plots that take and return matplotlib axes. docs/plots.md shows each."""

from rltoolkit.viz.plot.distributions import inputs
from rltoolkit.viz.plot.following import follow
from rltoolkit.viz.plot.learning import confusion, delay, live, training
from rltoolkit.viz.plot.maps import heatmap, path
from rltoolkit.viz.plot.matches import kills, possession, score
from rltoolkit.viz.plot.timelines import timeline

__all__ = [
    "confusion",
    "delay",
    "follow",
    "heatmap",
    "inputs",
    "kills",
    "live",
    "path",
    "possession",
    "score",
    "timeline",
    "training",
]

try:
    from rltoolkit.viz.plot.campaign import *  # noqa: F403
except ModuleNotFoundError:
    pass
