"""Plots that take and return matplotlib axes. docs/plots.md shows each."""

from rltoolkit.viz.plot import style  # noqa: F401

try:
    from rltoolkit.viz.plot.campaign import *  # noqa: F403
except ModuleNotFoundError:
    pass
