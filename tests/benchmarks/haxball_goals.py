"""The real HaxBall matches' players and goals, as a user would bring their own game to an `Index`.

The matches are those kept in vkurenkov/haxball-chameleon (MIT).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tests.people import haxball

_GOAL_LINE = 37_000  # Hundredths of a pixel.


def index_tables(episode):
    """The players change sides at half time, so each has a row a half."""
    ticks = pd.read_parquet(episode.files[0])
    stints = [
        {"nick": str(player), "team": team, "joined_frame": own.min(), "left_frame": own.max()}
        for team in ("red", "blue")
        for player, own in ticks.frame.groupby(ticks[f"{team}_player"])
        if player >= 0
    ]
    # Play stops just before the ball crosses the line.
    stops = ticks[ticks.frame.diff(-1) != -1]
    scored = stops[(stops.ball_x + stops.ball_vx).abs() >= _GOAL_LINE]
    goals = pd.DataFrame(
        {"frame": scored.frame, "team": np.where(scored.ball_x > 0, "red", "blue")}
    )
    return {"players": pd.DataFrame(stints).assign(actor=range(len(stints))), "goals": goals}


GAME = replace(haxball.GAME, index_tables=index_tables)
