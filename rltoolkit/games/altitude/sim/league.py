"""`round_robin`: each player against each other, on the stand-in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from rltoolkit._files.atomic import StrPath
from rltoolkit.bc.play.league import league_table
from rltoolkit.bc.play.rollout import Play
from rltoolkit.bc.play.seat import Player
from rltoolkit.games.altitude.sim.parallel import FlightMatch
from rltoolkit.games.altitude.stream import write_replay


def round_robin(
    players: Mapping[str, Player],
    *,
    rounds: int = 10,
    team_size: int = 1,
    plane: str = "loopy",
    ticks: int = 1800,
    seed: int = 0,
    out: StrPath | None = None,
) -> pd.DataFrame:
    """`rltoolkit.round_robin` on a `FlightMatch` with these settings. The margin is in goals.

    ``out`` is a folder in which to keep each match as a replay, under the players' names, to watch
    or to index.
    """
    stem = f"synthetic_seed{seed}_round"
    if out is not None and any(Path(out).expanduser().glob(f"{stem}*.pb")):
        raise FileExistsError(f"{out} has a round robin of this seed. Give another out or seed.")

    def keep(play: Play, number: int, pair: Sequence[int]) -> None:
        name = f"{stem}{number:03}_{pair[0]}v{pair[1]}.pb"
        write_replay(Path(out or "", name), play.loop.env.recorded)

    # Leagues of neighbouring seeds may share a folder, so they share no map.
    seeds, env = (
        range(seed << 32, (seed << 32) + rounds),
        partial(FlightMatch, team_size, plane, ticks),
    )
    return league_table(players, env, seeds, keep=None if out is None else keep)
