"""The tables that come from a replay's objects and its map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.games.altitude.reader import event_tables, inputs
from rltoolkit.games.altitude.reader.columns import named, scaled, table, take, whole
from rltoolkit.games.altitude.reader.decoder import LISTS, SCALARS
from rltoolkit.games.altitude.reader.match import Match
from rltoolkit.games.altitude.schema import ObjectType
from rltoolkit.identity import sampled

_PERKS = ("red_perk", "green_perk", "blue_perk")
# Columns that are not named after their field, which would mislead or clash with an input.
_RENAMED = {
    "kind": "type",
    "x": "position_x",
    "y": "position_y",
    "energy": "ammo",
    "throttle_level": "throttle",
    "carrying": "powerup",
}
_DIVISORS = {"x": 2, "y": 2, "angle": 10, "scale": 1000}
_ENUMS = {"kind": "kind", "carrying": "kind", **dict.fromkeys(_PERKS, "perk")}
_FLAGS = ("flip_x", "flip_y", "controllable", "stalled")
_PLAYER_IDS = ("emp_source", "acid_source")

_LEADING = ("kind", "x", "y", "angle", "team", "uid", "health", "energy", "throttle_level")
_OTHERS = tuple(
    name for name in ("carrying", *SCALARS) if name not in (*_RENAMED.values(), *_LEADING)
)
_STATE = (
    *("angle", "health", "energy", "throttle_level", "stalled", "spin", "carrying", "bars"),
    *("emp_for", "acid_for", *_PERKS, "uid"),
)


def _column(match: Match, name: str, rows: np.ndarray | None = None) -> Any:
    field = _RENAMED.get(name, name)
    values, absent = match.values[field], match.absent[field]
    if name in _PLAYER_IDS and not absent.all():
        values = match.actors_in(field)
        absent = values < 0
    if rows is not None:
        values, absent = take(values, absent, rows)
    if name in _DIVISORS:
        return scaled(values, absent, _DIVISORS[name])
    if name in _ENUMS:
        return named(values, absent, _ENUMS[name])
    if name in _FLAGS:
        flags = np.zeros(len(values), np.bool_) if absent.all() else values != 0
        return pd.arrays.BooleanArray(flags, absent)
    return pd.arrays.IntegerArray(values.view(np.uint32) if name == "owner" else values, absent)


def entities(match: Match) -> pd.DataFrame:
    """A row for every object of every update, planes too, in the file's order.

    ``frame``, ``duration``: the tick at which the update starts, and how many it lasts. Where
        that is 0, the next update has the same ``frame``.
    ``kind``: ``"loopy"``, ``"ball"``, ... (`schema.KIND_NAMES`); an unknown type as its number.
    ``x``, ``y``: pixels, y up. ``angle``: degrees, counter-clockwise from +x. ``scale``: 1 is
        full size. These four are float32, with NaN for null.
    ``actor``: its owner, as in ``players``. ``owner``: the reused id that the file has.
    ``team``: a number (`schema.TEAM_NAMES`). ``uid``: reused.
    ``health``, ``energy``, ``throttle_level``: 0 to 1000. ``carrying``: a kind.
    ``red_perk``, ``green_perk``, ``blue_perk``: names. ``emp_source``, ``acid_source``: actors.

    The other fields of ``GameObject`` follow under their own names, as nullable integers or
    booleans: ``spin``, ``flip_x``, ``flip_y``, ``stalled``, ``bars``, ``controls`` and so on.
    """
    counts = np.diff(match.snapshots.first_rows)
    match.sharing_table = table(
        frame=np.repeat(match.frames[:-1], counts),
        duration=np.repeat(match.snapshots.durations.astype(np.int32), counts),
        actor=whole(match.actors, np.int32),
        **{name: _column(match, name) for name in (*_LEADING, *_OTHERS)},
    )
    return match.sharing_table.copy(deep=False)


def places(match: Match) -> pd.DataFrame:
    """As much of `entities` as an episode's identity takes."""
    counts, chosen = np.diff(match.snapshots.first_rows), sampled(match.frames[:-1])
    rows = np.flatnonzero(np.repeat(chosen, counts))
    frames = np.repeat(match.frames[:-1][chosen], counts[chosen])
    return table(frame=frames, **{axis: _column(match, axis, rows) for axis in "xy"})


def steps(match: Match, control_lags: np.ndarray) -> pd.DataFrame:
    """A row for each pilot in each update in which they fly, by frame and then by actor.

    ``frame``, ``actor``, ``duration``. Updates that last 0 ticks are left out.
    ``reward``: what happened before their next row: +1 for killing an enemy, -1 for dying,
        +1 when their team scores and -1 when another does.
    ``plane``: a kind. ``team``, ``x``, ``y``, ``angle``, ``health``, ``energy``,
        ``throttle_level``, ``stalled``, ``spin``, ``carrying``, ``bars``, ``emp_for``,
        ``acid_for``, the three perks and ``uid``: as in `entities`.
    ``vx``, ``vy``: pixels a tick since their row before; NaN after a respawn or a teleport.

    The inputs they then gave are Int8, null where they cannot be known:
    ``turn``: 0 none, 1 left (the angle rises), 2 right. ``throttle``: 0 none, 1 up, 2 down.
    ``primary``, ``secondary``, ``powerup``: 0 or 1.
    """
    actors = match.plane_actors()
    order = np.argsort(match.plane_updates, kind="stable")
    rows, updates = match.plane_rows[order], match.plane_updates[order]
    motion = inputs.Motion(match)
    vx, vy = motion.velocities()
    given = inputs.pilot_inputs(match, motion, control_lags)
    return table(
        frame=match.frames[updates],
        actor=actors[order],
        duration=match.snapshots.durations[updates],
        reward=event_tables.rewards(match)[order],
        **{head: whole(values.take(order), np.int8) for head, values in given.items()},
        plane=_column(match, "kind", rows),
        **{name: _column(match, name, rows) for name in ("team", "x", "y")},
        vx=vx[order],
        vy=vy[order],
        **{name: _column(match, name, rows) for name in _STATE},
    )


def _runs(
    match: Match, member: np.ndarray, joined: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """The longest runs of planes that are ``member`` and ``joined`` to the next, in time order."""
    linked = joined & member & np.roll(member, -1)
    first, last = np.flatnonzero(member & ~np.roll(linked, 1)), np.flatnonzero(member & ~linked)
    order = np.argsort(match.plane_updates[first], kind="stable")
    first, last = first[order], last[order]
    start, end = (
        match.frames[match.plane_updates[first]],
        match.frames[match.plane_updates[last] + 1],
    )
    rows = match.plane_rows[first]
    return rows, {
        "frame": start,
        "duration": end - start,
        "actor": match.actors[rows].astype(np.int64),
        "team": _column(match, "team", rows),
        "plane": _column(match, "kind", rows),
    }


def spawns(match: Match) -> pd.DataFrame:
    """A row for each longest run of ticks in which a player has a plane of one type and perks.

    ``frame``, ``duration``, ``actor``, ``team``, ``plane``, ``red_perk``, ``green_perk``,
    ``blue_perk``, and the ``x`` and ``y`` where it starts.
    """
    joined = match.continues()
    for field in ("type", *_PERKS):
        for column in (match.of_planes(field), match.planes_have(field)):
            joined[:-1] &= column[:-1] == column[1:]
    rows, runs = _runs(match, np.ones(len(joined), np.bool_), joined)
    return table(**runs, **{name: _column(match, name, rows) for name in (*_PERKS, "x", "y")})


def possession(match: Match) -> pd.DataFrame:
    """A row for each longest run in which a player carries the ball.

    ``frame``, ``duration``, ``actor``, ``team``, ``plane``.
    """
    carrying = match.of_planes("powerup") == ObjectType.BALL
    return table(**_runs(match, carrying, match.continues())[1])


def bot_data(match: Match) -> pd.DataFrame:
    """A row for each object that has one of the fields that only bots ask for.

    ``frame``, ``actor``, ``uid``, and an array or None in each of ``clear_distances`` (from
    either of its two fields), ``bot_features`` and ``bot_controls``.
    """
    items = match.snapshots.items
    rows = np.unique(items[:, 0]).astype(np.int64)
    lists: dict[str, np.ndarray] = {}
    for position, field in enumerate(LISTS):
        column = lists.setdefault(field.removesuffix("_100"), np.full(len(rows), None))
        own = items[items[:, 1] == position]
        values = own[:, 2].copy().view(np.float32 if field == "bot_features" else np.uint32)
        holders, starts = np.unique(own[:, 0], return_index=True)
        for row, array in zip(
            np.searchsorted(rows, holders), np.split(values, starts)[1:], strict=True
        ):
            column[row] = array
    updates = np.searchsorted(match.snapshots.first_rows, rows, side="right") - 1
    return table(
        frame=match.frames[updates],
        actor=whole(match.actors[rows]),
        uid=_column(match, "uid", rows),
        **lists,
    )


def _vertices(keys: list[str], shapes: Sequence[tuple[tuple[int, ...], Any]]) -> pd.DataFrame:
    rows = [
        (*key, x, y)
        for key, shape in shapes
        for x, y in zip(shape.vertices_x, shape.vertices_y, strict=False)
    ]
    vertices = pd.DataFrame(
        np.array(rows, np.int64).reshape(-1, len(keys) + 2), columns=[*keys, "x", "y"]
    )
    return vertices.astype({"x": np.float32, "y": np.float32})


def obstacles(match: Match) -> pd.DataFrame:
    """A row for each vertex of the map's outlines, in order: ``obstacle``, ``x``, ``y``."""
    shapes = match.map_load.map.obstacles
    return _vertices(["obstacle"], [((number,), shape) for number, shape in enumerate(shapes)])


def hulls(match: Match) -> pd.DataFrame:
    """The obstacles as convex pieces, if recorded: ``obstacle``, ``hull``, ``x``, ``y``."""
    pieces = [
        ((number, hull), shape)
        for number, obstacle in enumerate(match.map_load.map.obstacles)
        for hull, shape in enumerate(obstacle.decomposition)
    ]
    return _vertices(["obstacle", "hull"], pieces)
