"""From a track at its episode's frame rate to steps at the dataset's."""

from __future__ import annotations

import numpy as np

from rltoolkit.dataset.store import Piece
from rltoolkit.game import Track
from rltoolkit.spec import Spec


def piece_of(track: Track, inputs: np.ndarray, spec: Spec, episode_fps: float | None) -> Piece:
    """``inputs`` is (T, heads). Each step is the first frame of its stretch of time."""
    frames = np.asarray(track.frames, np.int64)
    rewards = np.nan_to_num(np.asarray(track.rewards, np.float32))
    menu = np.zeros(len(frames), bool) if track.menu is None else np.asarray(track.menu, bool)
    observations = np.asarray(track.observations, np.float32)
    begins = np.r_[True, (np.diff(frames) != 1) & (not track.turns)]
    if track.breaks is not None:
        begins |= track.breaks
    if episode_fps and spec.fps and episode_fps > spec.fps:
        ticks = np.floor(frames * (spec.fps / episode_fps) + 1e-9)
        kept = np.flatnonzero(begins | np.r_[True, np.diff(ticks) > 0])
        pressed = np.fmax.reduceat(inputs, kept)
        inputs = np.where([head.press for head in spec.heads], pressed, inputs[kept])
        rewards = np.add.reduceat(rewards, kept)
        observations, frames, menu, begins = (a[kept] for a in (observations, frames, menu, begins))
    columns = _kept(spec) if spec.omitted else [slice(None)]
    return Piece(observations, inputs, rewards, frames, menu, begins, track.actor, columns)


def _kept(spec: Spec) -> list[slice]:
    """The kept columns as slices, which copy far faster than a list of positions."""
    runs = np.split(spec.kept_columns, np.flatnonzero(np.diff(spec.kept_columns) > 1) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs]
