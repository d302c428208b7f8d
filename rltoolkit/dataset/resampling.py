"""From a track at its episode's frame rate to steps at the dataset's."""

from __future__ import annotations

import numpy as np

from rltoolkit.dataset.store import Piece
from rltoolkit.episode import Episode
from rltoolkit.game import Track
from rltoolkit.spec import Spec

# A death may be logged this long after the last row of the life.
_DYING_FRAMES = 2


def piece_of(track: Track, inputs: np.ndarray, spec: Spec, episode: Episode) -> Piece:
    """``inputs`` is (T, heads). Each step is the first frame of its stretch of time."""
    frames = np.asarray(track.frames, np.int64)
    rewards = np.nan_to_num(np.asarray(track.rewards, np.float32))
    menu = np.zeros(len(frames), bool) if track.menu is None else np.asarray(track.menu, bool)
    observations = np.asarray(track.observations, np.float32)
    begins = np.r_[True, (np.diff(frames) != 1) & (not track.turns)]
    if track.breaks is not None:
        begins |= track.breaks
    terminal = _endings(track, frames, episode)
    if episode.fps and spec.fps and episode.fps > spec.fps:
        ticks = np.floor(frames * (spec.fps / episode.fps) + 1e-9)
        kept = np.flatnonzero(begins | np.r_[True, np.diff(ticks) > 0])
        pressed, inputs = np.fmax.reduceat(inputs, kept), inputs[kept]
        # A click that is over before the next step would otherwise be lost.
        buttons = [head.discrete and head.size == 2 for head in spec.heads]
        over = np.roll(inputs, -1, axis=0) != 1
        over[np.roll(begins[kept], -1)] = True
        inputs = np.where(
            [head.press for head in spec.heads] | (buttons & over & (inputs == 0)), pressed, inputs
        )
        rewards, terminal = np.add.reduceat(rewards, kept), np.maximum.reduceat(terminal, kept)
        observations, frames, menu, begins = (a[kept] for a in (observations, frames, menu, begins))
    runs = [observations[:, run] for run in _kept(spec)]
    return Piece(runs, inputs, rewards, frames, menu, begins, terminal, track.actor)


def _endings(track: Track, frames: np.ndarray, episode: Episode) -> np.ndarray:
    """(T,) true at the last row of each life, and of a game that came to its end."""
    events, terminal = episode.events, np.zeros(len(frames), bool)
    own = events[events["target"].isin([track.actor])]
    deaths = own["frame"][own["type"].isin(["kill", "death"])].to_numpy(np.int64)
    rows = np.searchsorted(frames, deaths, side="right") - 1
    terminal[rows[(rows >= 0) & ((deaths - frames[rows] <= _DYING_FRAMES) | track.turns)]] = True
    terminal[-1] |= track.terminated or bool(episode.meta.get("terminated"))
    return terminal


def _kept(spec: Spec) -> list[slice]:
    """The kept columns as slices, which copy far faster than a list of positions."""
    runs = np.split(spec.kept_columns, np.flatnonzero(np.diff(spec.kept_columns) > 1) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs]
