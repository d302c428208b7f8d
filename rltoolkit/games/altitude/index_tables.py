"""An Altitude replay's rows for an `Index`."""

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.altitude.schema import SERVER_ID, TEAM_NAMES

_AS_THEY_ARE = ("kills", "goals", "assists", "scores", "spawns", "possession")


def index_tables(episode: Episode) -> dict[str, pd.DataFrame]:
    """The episode's own small tables, with teams by name. Neither large table is built."""
    events = episode.events
    chat = events[events.type == "chat"]
    # LEFT is a keyword of SQL.
    frames = {"joined": "joined_frame", "left": "left_frame"}
    tables = {
        "players": episode.table("players").drop(columns="id").rename(columns=frames),
        **{name: episode.table(name) for name in _AS_THEY_ARE},
        "damage": events.loc[
            events.type == "damage", ["frame", "actor", "target", "amount", "angle"]
        ],
        "messages": chat[["frame", "actor", "text"]].assign(
            from_server=chat.actor_id.eq(SERVER_ID).fillna(False)
        ),
    }
    return {name: _with_team_names(table) for name, table in tables.items()}


def _with_team_names(table: pd.DataFrame) -> pd.DataFrame:
    named = {}
    for column in {"team", "target_team"}.intersection(table.columns):
        codes, numbers = pd.factorize(table[column].array)
        names = [TEAM_NAMES.get(number, str(number)) for number in numbers]
        named[column] = pd.array(np.array([*names, None])[codes], dtype="string")
    return table.assign(**named) if named else table
