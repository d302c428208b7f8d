"""The arena's rollouts as episodes.

Their tables come from our recorder's lines, through the reader. That takes as long as half of the
play, and a score needs none of it, so it waits until a table is asked for.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from rltoolkit.episode import REQUIRED_COLUMNS, Episode
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.live import episode_of_lines
from rltoolkit.games.ntt.sim.recorders import Recorder, header
from rltoolkit.games.ntt.sim.world import World

_NAME = "ntt_demo_synthetic_arena"


class Frame(NamedTuple):
    """The world as `World.frozen` gives it, the input given on seeing it, and what that earned."""

    world: Callable[[], World]
    given: Input
    played_by: str
    reward: float


def episode_of_frames(frames: list[Frame]) -> Episode:
    """What `read_back` gives. It takes ``frames`` over."""
    first, last = frames[0].world(), frames[-1].world()

    @cache
    def read() -> Episode:
        episode = read_back(frames)
        frames.clear()
        return episode

    def table(name: str) -> pd.DataFrame:
        return read().table(name)

    chose = len(last.mutations) > len(first.mutations)
    names = *REQUIRED_COLUMNS, "floor", *["choices"] * chose
    meta = {
        "dialect": "rltoolkit",
        "steps": len(frames),
        "race": first.players[0].race,
        "area": constants.AREAS[last.progress["area"]],
        "kills": last.kills - first.kills,
        "ending": "death" if last.over else "quit",
        "return": round(sum(frame.reward for frame in frames), 2),
        "move_score": None,
        "inferred": {},
        "recorder": json.loads(header(first)),
    }
    tables = {name: partial(table, name) for name in names}
    fps = float(first.physics.fps)
    return Episode("ntt", _NAME, frames=len(frames), fps=fps, tables=tables, meta=meta)


def read_back(frames: Sequence[Frame]) -> Episode:
    recording = Recorder(_NAME, original=False)
    for frame in frames:
        recording.record(world := frame.world(), [frame.given], frame.played_by)
    recording.finish("death" if world.over else "quit")
    episode = episode_of_lines(recording.text(), _NAME)
    episode.steps.loc[: len(frames) - 1, "reward"] = [frame.reward for frame in frames]
    return episode
