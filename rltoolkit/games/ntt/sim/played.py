"""The arena's rollouts as episodes.

A world goes the same way whenever it is given the same inputs, so only those are kept. A score
needs no tables. When one is asked for, the inputs are played again before our recorder.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pandas as pd

from rltoolkit.episode import REQUIRED_COLUMNS, Episode
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.live import episode_of_lines
from rltoolkit.games.ntt.sim.recorders import Recorder, header
from rltoolkit.games.ntt.sim.world import World

_NAME = "ntt_demo_synthetic_arena"


#: The `Input` given on seeing a frame, who gave it, the position chosen in any menu, and what they
#: earned. Plain tuples, since the garbage collector would keep going through named ones.
Frame = tuple[tuple[Any, ...], str, int | None, float]


def episode_of_frames(first: World, frames: Sequence[Frame], last: World) -> Episode:
    """What `read_back` gives. The ``frames`` lead from the ``first`` world to the ``last``."""
    read = cache(partial(read_back, first, frames))

    def table(name: str) -> pd.DataFrame:
        return read().table(name)

    chose = len(last.mutations) > len(first.mutations)
    names = *REQUIRED_COLUMNS, "floor", *["choices"] * chose
    meta = {
        "dialect": "rltoolkit",
        "steps": len(frames),
        "race": first.players[0].race,
        "area": constants.AREAS[last.area],
        "kills": last.kills - first.kills,
        "ending": "death" if last.over else "quit",
        "return": round(sum(reward for *_, reward in frames), 2),
        "move_score": None,
        "inferred": {},
        "recorder": json.loads(header(first)),
    }
    tables = {name: partial(table, name) for name in names}
    fps = float(first.physics.fps)
    return Episode("ntt", _NAME, frames=len(frames), fps=fps, tables=tables, meta=meta)


def read_back(first: World, frames: Sequence[Frame]) -> Episode:
    recording, world = Recorder(_NAME, original=False), copy.deepcopy(first)
    for number, (given, played_by, chosen, _) in enumerate(frames, 1):
        recording.record(world, inputs := [Input(*given)], played_by)
        if number < len(frames):
            if chosen is not None:
                world.choose(chosen)
            world.step(inputs)
    recording.finish("death" if world.over else "quit")
    episode = episode_of_lines(recording.text(), _NAME)
    episode.steps.loc[: len(frames) - 1, "reward"] = [reward for *_, reward in frames]
    return episode
