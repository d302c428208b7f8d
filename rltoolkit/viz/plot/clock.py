"""Axes of time: their ticks, and lines and spans cut down to what a picture can show."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator

from rltoolkit.episode import Episode
from rltoolkit.viz.packing import floats

#: More columns than a plot has pixels.
COLUMNS = 2000
_TICK_SECONDS = np.array([0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800])


def extent(episode: Episode) -> tuple[int, int]:
    """The first frame, and the one after the last."""
    return episode.first_frame, episode.first_frame + max(episode.frames, 1)


def time_text(episode: Episode, frame: float) -> str:
    """``"1:05"`` from the episode's start, or the frame's number where frames are not timed."""
    if not episode.fps:
        return f"{frame:,.0f}"
    minutes, tenths = divmod(round(max(frame - episode.first_frame, 0) / episode.fps * 10), 600)
    seconds = f"{tenths // 10:02}" + (f".{tenths % 10}" if tenths % 10 else "")
    if episode.frames >= 3600 * episode.fps:
        return f"{minutes // 60}:{minutes % 60:02}:{seconds}"
    return f"{minutes}:{seconds}"


class _RoundTimes(Locator):
    def __init__(self, first: int, fps: float) -> None:
        self._first, self._fps = first, fps

    def __call__(self) -> Any:
        assert self.axis is not None
        low, high = (np.sort(self.axis.get_view_interval()) - self._first) / self._fps
        least = (high - low) / np.clip(self.axis.get_tick_space() // 2, 2, 9)
        fitting = _TICK_SECONDS[least <= _TICK_SECONDS]
        step = fitting[0] if len(fitting) else 3600 * np.ceil(least / 3600)
        ticks = np.arange(max(np.ceil(low / step), 0), np.floor(high / step + 1e-9) + 1) * step
        return self._first + ticks * self._fps


def label_time(axis: Any, episode: Episode, unit: str) -> str:
    """Write times on an axis whose values are frames, and return its label."""
    axis.set_major_formatter(FuncFormatter(lambda frame, _: time_text(episode, frame)))
    if not episode.fps:
        axis.set_major_locator(
            MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        )
        return unit
    axis.set_major_locator(_RoundTimes(episode.first_frame, episode.fps))
    return "time (h:min:s)" if episode.frames >= 3600 * episode.fps else "time (min:s)"


def time_axis(ax: Axes, episode: Episode, unit: str) -> None:
    first, end = extent(episode)
    margin = (end - first) / 300  # So that a mark on the first or last frame is whole.
    ax.set(xlim=(first - margin, end + margin), xlabel=label_time(ax.xaxis, episode, unit))


def held(frames: Any, values: Any, end: float) -> tuple[np.ndarray, np.ndarray]:
    """Points of a ``steps-post`` line up to ``end``: few, but with every peak and long hole."""
    frames, values = floats(frames), floats(values)
    order = np.argsort(frames, kind="stable")[: np.isfinite(frames).sum()]
    frames, values = frames[order], values[order]
    values[np.isinf(values)] = np.nan
    if len(frames) > 3 * COLUMNS:
        edges = np.linspace(frames[0], frames[-1], COLUMNS)
        firsts = np.unique(np.searchsorted(frames, edges))
        lasts = np.r_[firsts[1:], len(frames)] - 1
        frames = frames[np.column_stack([firsts, firsts, lasts])].ravel()
        extremes = (each.reduceat(values, firsts) for each in (np.fmin, np.fmax))
        values = np.column_stack([*extremes, values[lasts]]).ravel()
    return np.r_[frames, [end][: len(frames)]], np.r_[values, values[-1:]]


def merged(starts: np.ndarray, lengths: np.ndarray, span: float) -> np.ndarray:
    """(N, 2) starts and lengths. Of very many, those too close to tell apart are joined."""
    if len(starts) <= COLUMNS:
        return np.column_stack([starts, lengths])
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate((starts + lengths)[order])
    apart = starts[1:] - ends[:-1] > span / COLUMNS
    starts, ends = starts[np.r_[True, apart]], ends[np.r_[apart, True]]
    return np.column_stack([starts, ends - starts])
