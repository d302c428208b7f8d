"""Ratings for the pages. They take a fit of the whole index, so they are kept until it changes."""

from __future__ import annotations

import functools
from pathlib import Path

import pandas as pd

from rltoolkit._files.inputs import state_of
from rltoolkit._words import folded
from rltoolkit.index import Index, database
from rltoolkit.index.ratings import rate, read_contests
from rltoolkit.web import queries
from rltoolkit.web.queries import Row

Tables = dict[str, pd.DataFrame]

SORTS = ("nick", "rating", "low", "games")


def by_game(index: Index) -> dict[str, Tables]:
    """The tables ``player`` and ``plane`` of each game that has outcomes. Do not change them."""
    states = state_of(index.path), state_of(Path(f"{index.path}.wal"))
    return _by_game(index, states)


@functools.lru_cache(maxsize=1)
def _by_game(index: Index, _states: object) -> dict[str, Tables]:
    with database.reading(index.path, index.timeout) as connection:
        members = read_contests(connection, None)
    return {str(game): rate(own) for game, own in members.groupby("game")}


def board(index: Index, tables: Tables, search: str, sort: str, rising: bool, page: int) -> Row:
    """A page of players as ``found``, the ``planes``, and the ``reach`` of the widest interval.

    ``contenders`` counts the players whose interval overlaps the leader's, the leader included.
    """
    players, planes = tables["player"], tables["plane"]
    ranked = players.assign(rank=players.index + 1)
    key = (lambda nicks: nicks.fillna("").map(folded)) if sort == "nick" else None
    ranked = ranked.sort_values(sort, ascending=rising, kind="stable", key=key)
    if search.strip():
        ranked = ranked[ranked.player.isin(queries.players_called(index, search))]
    return {
        "found": queries.page_of(ranked, page),
        "planes": queries.records(planes),
        "reach": pd.concat([players, planes])[["low", "high"]].abs().max(axis=None) or 1,
        "contenders": int((players.high >= players.low.iloc[0]).sum()),
    }


def of_player(index: Index, game: str, player: str) -> Row | None:
    if (tables := by_game(index).get(game)) is None:
        return None
    players = tables["player"]
    return next(iter(queries.records(players[players.player == player])), None)
