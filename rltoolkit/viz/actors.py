"""Actors' names and colours, read from whatever an episode's tables say of them."""

from __future__ import annotations

import itertools
from typing import Any

import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.scene import COLORS

#: The colours that tell things apart, in the order in which they are given out.
HUES = COLORS[:9]


def names_in(episode: Episode) -> dict[Any, str]:
    """Each actor's ``nick`` or ``name``; empty if no table has such a column."""
    return {
        actor: f"player {actor}" if pd.isna(name) else str(name)
        for actor, name in _by_actor(episode, "nick", "name").items()
    }


def accounts_in(episode: Episode) -> dict[Any, str]:
    """Each actor's ``account``, unless it is the nil UUID."""
    known = _by_actor(episode, "account").dropna() if "players" in episode.table_names else {}
    return {actor: str(account) for actor, account in known.items() if str(account).strip("0-")}


def all_names(episode: Episode) -> dict[Any, str]:
    """A name for every actor in ``steps``, in order of appearance."""
    known = names_in(episode)
    return {
        actor: known.get(actor, f"actor {actor}")
        for actor in episode.steps["actor"].dropna().unique()
    }


def colors_in(episode: Episode) -> dict[Any, str]:
    """A colour for every actor in ``steps``: their ``team``'s, or else one of their own.

    A team that is named after a colour, such as ``"red"``, gets that colour.
    """
    teams = _by_actor(episode, "team").dropna().to_dict()
    sides = {
        actor: ("team", str(teams[actor]).lower()) if actor in teams else ("actor", actor)
        for actor in episode.steps["actor"].dropna().unique()
    }
    colors = {side: side[1] for side in sides.values() if side[0] == "team" and side[1] in HUES}
    spare = itertools.cycle([hue for hue in HUES if hue not in colors.values()] or HUES)
    for side in sides.values():
        if side not in colors:
            colors[side] = next(spare)
    return {actor: colors[side] for actor, side in sides.items()}


def _by_actor(episode: Episode, *columns: str) -> pd.Series:
    """Each actor's first value of the first of ``columns`` in ``players``, or else in ``steps``."""
    for name in ("players", "steps"):
        table = episode.table(name) if name in episode.table_names else pd.DataFrame()
        for column in (each for each in columns if {"actor", each} <= set(table.columns)):
            values = table.groupby("actor", observed=True, sort=False)[column]
            # A `name` that changes from step to step is a move's or a state's, not the actor's.
            if column != "name" or not (values.nunique() > 1).any():
                return values.first()
    return pd.Series(dtype=object)
