"""From an Altitude episode's tables to a `Track` for each chosen pilot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rltoolkit._parallel import ordered_map
from rltoolkit.episode import Episode
from rltoolkit.game import Track
from rltoolkit.games.altitude.features import HEADS, OBJECT_COLUMNS
from rltoolkit.games.altitude.features.kernel import LAYOUT, WIDTH, observe, wall_segments
from rltoolkit.games.altitude.schema import KIND_NAMES, PLANE_TYPES

Names = str | Iterable[str] | None

_KIND_NUMBERS = {name: number for number, name in KIND_NAMES.items()}
_PLANES = [KIND_NAMES[number] for number in range(PLANE_TYPES)]
# Where `entities` has another name for an object column.
_SOURCES = {"type": "kind", "owner": "actor", "throttle": "throttle_level", "powerup": "carrying"}
_ANGLE = OBJECT_COLUMNS.index("angle")
_OBJECTS_AT_A_TIME = 30_000


def tracks(
    episode: Episode,
    *,
    nick: Names = None,
    account: Names = None,
    plane: Names = None,
    won: bool | None = None,
    on_screen: bool = True,
) -> Iterator[Track]:
    """A track for each pilot who passes every filter that is given.

    Args:
        nick, account: one, or several.
        plane: one kind or several. Only the ticks flown in them are kept.
        won: True for the winning side and False for the others. A draw has neither.
        on_screen: False also shows what lay outside the pilot's screen.
    """
    steps = episode.steps
    chosen = steps["actor"].isin(_chosen_actors(episode.table("players"), nick, account, won))
    if plane is not None:
        kinds = [kind.lower() for kind in _listed(plane)]
        if unknown := [kind for kind in kinds if kind not in _PLANES]:
            raise ValueError(f"Unknown plane {unknown[0]!r}. Use {', '.join(_PLANES)}.")
        chosen &= steps["plane"].isin(kinds)
    if not chosen.any():
        return

    # An update that lasts no time was never seen.
    entities = episode.entities
    if not (lasting := entities["duration"] > 0).all():
        entities = entities[lasting]
    update_frames, update_spans = _updates(entities)
    width, height = (float(side or 0) for side in episode.meta["map_size"])
    walls = _walls(episode.table("obstacles"), width, height)

    # For each pilot: their steps, the update of each, and room for their features.
    pilots = {}
    own_columns = ["frame", "actor", "reward", *(head.name for head in HEADS)]
    for actor, own in steps.loc[chosen, own_columns].groupby("actor"):
        updates = np.searchsorted(update_frames, own["frame"].to_numpy(np.int64))
        pilots[actor] = own, updates, np.zeros((len(own), WIDTH), np.float32)
    columns = [_Column.of(entities, name) for name in OBJECT_COLUMNS]

    def observe_part(first: int, stop: int) -> None:
        """A matrix of all the objects would be larger than a cache, and slow to fill."""
        offset = update_spans[max(first - 1, 0), 1]
        objects = _object_matrix(columns, slice(offset, update_spans[stop - 1, 2]))
        for actor, (_, updates, rows) in pilots.items():
            within = slice(*np.searchsorted(updates, [first, stop]))
            spans = update_spans[updates[within]]
            spans[:, 0], spans[:, 1:5] = actor, np.maximum(spans[:, 1:5] - offset, 0)
            view = width, height, bool(on_screen)
            observe(objects, objects, spans, walls, *view, LAYOUT, rows[within])

    cuts = np.searchsorted(update_spans[:, 1], range(0, len(entities), _OBJECTS_AT_A_TIME))
    parts = list(pairwise(np.unique([*cuts, len(update_spans)])))
    for _ in ordered_map(lambda part: observe_part(*part), parts):
        pass
    for actor in list(pilots):
        own, _, rows = pilots.pop(actor)
        yield Track(
            own["frame"].to_numpy(np.int64),
            rows,
            {head.name: _numbers(own[head.name]) for head in HEADS},
            own["reward"].to_numpy(np.float32),
            actor=int(own["actor"].iloc[0]),
            view={"on_screen": bool(on_screen)},
        )


def _listed(names: str | Iterable[str]) -> list[str]:
    return [str(name) for name in names] if pd.api.types.is_list_like(names) else [str(names)]


def _chosen_actors(players: pd.DataFrame, nick: Names, account: Names, won: Any) -> pd.Series:
    if nick is not None:
        players = players[players["nick"].isin(_listed(nick))]
    if account is not None:
        accounts = [name.lower() for name in _listed(account)]
        players = players[players["account"].astype("string").str.lower().isin(accounts)]
    if won is not None:
        if won not in (True, False):
            raise ValueError(f"won must be True, False or None, not {won!r}.")
        players = players[players["won"].isin([bool(won)])]
    return players["actor"]


def _numbers(column: pd.Series) -> np.ndarray:
    return column.to_numpy(np.float64, na_value=np.nan)


class _Column(NamedTuple):
    """One of `OBJECT_COLUMNS`. With ``numbers``, the ``values`` are positions in those."""

    values: Any
    numbers: np.ndarray | None = None

    @classmethod
    def of(cls, entities: pd.DataFrame, name: str) -> _Column:
        column = entities[_SOURCES.get(name, name)]
        if name not in ("type", "powerup"):
            return cls(column.array)
        kinds = pd.Categorical(column)
        numbers = [float(_KIND_NUMBERS.get(kind, kind)) for kind in kinds.categories]
        return cls(kinds.codes, np.array([*numbers, np.nan]))


def _object_matrix(columns: list[_Column], rows: slice) -> np.ndarray:
    objects = np.empty((len(columns), rows.stop - rows.start))
    for position, (values, numbers) in enumerate(columns):
        if numbers is None:
            objects[position] = values[rows].to_numpy(np.float64, na_value=np.nan)
        else:
            objects[position] = numbers.take(values[rows])
    # Back to the wire's tenths, so that live play gives the very same bits.
    objects[_ANGLE] = np.rint(10 * objects[_ANGLE]) / 10
    return np.ascontiguousarray(objects.T)


def _updates(entities: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each update's frame, and its row of `observe`'s spans with the pilot left at 0."""
    frames = entities["frame"].to_numpy(np.int64)
    firsts = np.flatnonzero(np.r_[True, frames[1:] != frames[:-1]])
    frames, durations = frames[firsts], entities["duration"].iloc[firsts].to_numpy(np.int64)
    spans = np.zeros((len(frames), 6), np.int64)
    spans[:, 1], spans[:, 2] = firsts, np.append(firsts[1:], len(entities))
    before = np.flatnonzero(frames[:-1] + durations[:-1] == frames[1:])
    spans[before + 1, 3:5], spans[before + 1, 5] = spans[before, 1:3], durations[before]
    return frames, spans


def _walls(obstacles: pd.DataFrame, width: float, height: float) -> np.ndarray:
    starts = np.flatnonzero(np.diff(obstacles["obstacle"].to_numpy())) + 1
    xs, ys = (np.split(obstacles[axis].to_numpy(np.float64), starts) for axis in "xy")
    return wall_segments(zip(xs, ys, strict=True), width, height)
