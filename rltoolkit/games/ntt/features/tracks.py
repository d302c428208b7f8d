"""An NTT episode's tables as a `Track` for each player."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.game import Choice, Track
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import HEADS, VERSION, kernel
from rltoolkit.games.ntt.features.coarse import coarsened
from rltoolkit.games.ntt.features.kernel import Columns
from rltoolkit.games.ntt.features.way import add_ways, grounds_of
from rltoolkit.spec import category_code

#: A table's columns, each a NumPy array or one of pandas'.
Table = Mapping[str, Any]

_KIND_NUMBERS = {name: number for number, name in enumerate(constants.WEAPON_KINDS)}


def tracks(
    episode: Episode, *, recorder: str | None = None, portal: bool | None = None
) -> Iterator[Track]:
    """A track a player.

    Args:
        recorder: ``"original"`` shows a recording of our mod's as the original recorder would have
            seen it. No other value changes anything, since what was not recorded cannot be shown.
        portal: whether the original recorder's view has the portal and counts enemies past 20, as
            dialect D does. By default only that dialect's and the rebuild's do.
    """
    return _tracks(episode, VERSION, recorder, portal)


def tracks_2(
    episode: Episode, *, recorder: str | None = None, portal: bool | None = None
) -> Iterator[Track]:
    """As `tracks`, for the policies and datasets that were stored with version 2."""
    return _tracks(episode, 2, recorder, portal)


def tracks_1(episode: Episode, *, recorder: str | None = None) -> Iterator[Track]:
    """As `tracks`, for the policies and datasets that were stored with version 1."""
    return _tracks(episode, 1, recorder, None)


def _arrays(table: pd.DataFrame) -> Table:
    return {str(name): column.values for name, column in table.items()}


def _mapped(column: Any, number: Callable[[str], float], null: float = 0) -> np.ndarray:
    names = column if isinstance(column, pd.Categorical) else pd.Categorical(column)
    return np.array([*map(number, names.categories.tolist()), null], np.float32).take(names.codes)


def _numbers(column: Any) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        return _mapped(column, category_code)
    with np.errstate(over="ignore"):
        if isinstance(column, np.ndarray):
            return column.astype(np.float32, copy=False)
        return column.to_numpy(np.float32, na_value=np.nan)


def _tracks(
    episode: Episode, version: int, recorder: str | None, portal: bool | None
) -> Iterator[Track]:
    if recorder not in (None, "original", "rltoolkit", "mixed"):
        raise ValueError(f"recorder must be 'original' or 'rltoolkit', not {recorder!r}.")
    exact = episode.meta.get("dialect") == "rltoolkit"
    coarsen = exact and recorder == "original"
    view: dict[str, object] = {"recorder": "rltoolkit" if exact and not coarsen else "original"}
    if exact:
        shows_portal = not coarsen or bool(portal)
    else:
        shows_portal = version > 1 and "enemies_left" in episode.steps and portal in (None, True)
    if version > 1:
        view["portal"] = shows_portal
    things, everyone = _arrays(episode.entities), _arrays(episode.steps)
    shared = _entities(things, version, coarsen, shows_portal)
    entity_frames, actors = np.asarray(things["frame"]), pd.unique(everyone["actor"])
    for actor in actors:
        steps = _arrays(episode.steps[everyone["actor"] == actor]) if len(actors) > 1 else everyone
        frames = np.array(steps["frame"])
        player = {name: _numbers(steps[name]) for name in kernel.PLAYER_COLUMNS}
        spans, entities = np.searchsorted(entity_frames, [frames, frames + 1]), shared
        if version > 2 and "tier" in things and not coarsen:
            lying, groups = np.flatnonzero(shared["group"] == kernel.WEAPON), shared["group"].copy()
            held = _numbers(steps["tier"]).take(
                np.searchsorted(frames, entity_frames[lying]), mode="clip"
            )
            groups[lying[_numbers(things["tier"])[lying] > held]] = kernel.UPGRADE
            entities = {**shared, "group": groups}
        if version > 1:
            player |= _weapons(steps, recorded="played_by" in steps and not coarsen)
            player["enemies_left"] = _enemies_left(steps, entities, spans, shows_portal)
        seen, where = coarsened(player, entities, spans) if coarsen else (entities, spans)
        observations = kernel.observe(player, seen, where, version)
        if version > 1 and not coarsen and "floor" in episode.table_names:
            floor = _arrays(episode.table("floor"))
            _add_ways(observations, version, floor, frames, player, entities, spans)
        actions = {head.name: _numbers(steps[head.name]) for head in HEADS}
        if constants.keys_are_another_players(episode.meta):
            actions = {name: given * np.nan for name, given in actions.items()}
        menu = _numbers(steps["menu"]) > 0 if "menu" in steps else _standing_in_menu(player, spans)
        yield Track(
            frames,
            observations,
            actions,
            _numbers(steps["reward"]),
            actor=int(actor),
            menu=menu,
            view=view,
            breaks=_numbers(steps["after_break"]) > 0 if "after_break" in steps else None,
            demonstrated=_demonstrated(steps, actions, menu),
            terminated=episode.meta.get("ending") in ("death", "win"),
            choices=_choices(episode) if actor == actors[0] else (),
        )


def _entities(table: Table, version: int, coarsen: bool, portal: bool) -> Columns:
    entities = {name: _numbers(table[name]) for name in kernel.ENTITY_COLUMNS}
    kinds, types = (pd.Categorical(table[name]) for name in ("kind", "type"))
    # The last row and column are for a null.
    by_name = [
        [kernel.group_of(kind, name, version) for name in (*types.categories, None)]
        for kind in (*kinds.categories, "")
    ]
    groups = np.array(by_name, np.int8)[kinds.codes, types.codes]
    if not portal:
        groups[np.asarray(kinds == "portal")] = kernel.UNSEEN
    if version > 1 and "weapon" in table:
        weapons = _numbers(table["weapon"])
        entities["type"] = np.where(groups == kernel.WEAPON, weapons, entities["type"])
    if coarsen:
        logged = _mapped(table["type"], lambda name: name in constants.LOGGED_SHOTS) > 0
        groups[((groups == kernel.PROJECTILE) & ~logged) | (groups == kernel.BLOCKER)] = (
            kernel.UNSEEN
        )
        code = np.float32(category_code("Portal"))
        entities["type"] = np.where(groups == kernel.PORTAL, code, _numbers(table["type_id"]))
    return {**entities, "group": groups}


def _weapons(steps: Table, recorded: bool) -> dict[str, np.ndarray]:
    """Where a weapon's facts were not ``recorded``, only the game's own weapons have them."""
    columns = {"can_pick": np.zeros(len(steps["frame"]), np.float32)}
    if recorded:
        columns["can_pick"] += pd.notna(steps["weapon_in_reach"])
    known = np.array([*constants.WEAPON_FACTS, (np.nan, np.nan)], np.float32)
    for hand in ("", "back_"):
        kind, automatic = f"{hand}weapon_kind", f"{hand}automatic"
        if recorded:
            columns[kind] = _mapped(steps[kind], lambda k: _KIND_NUMBERS.get(k, np.nan), np.nan)
            columns[automatic] = _numbers(steps[automatic])
        else:
            numbers = _numbers(steps[f"{hand}weapon"])
            own = (numbers > 0) & (numbers < len(constants.WEAPON_FACTS))
            columns[kind], columns[automatic] = known[np.where(own, numbers, -1).astype(int)].T
    return columns


def _enemies_left(
    steps: Table, entities: Columns, spans: np.ndarray, counts_all: bool
) -> np.ndarray:
    before = np.r_[0, np.cumsum(np.isin(entities["group"], (kernel.ENEMY, kernel.BLOCKER)))]
    listed = (before[spans[1]] - before[spans[0]]).astype(np.float32)
    if not counts_all:
        return listed.clip(max=constants.MOST_LOGGED)
    return np.fmax(_numbers(steps["enemies_left"]), listed) if "enemies_left" in steps else listed


def _add_ways(
    out: np.ndarray,
    version: int,
    floor: Table,
    frames: np.ndarray,
    player: Columns,
    entities: Columns,
    spans: np.ndarray,
) -> None:
    x, y, entity_x, entity_y = (kernel.frozen(c[axis]) for c in (player, entities) for axis in "xy")
    for first, end, ground in grounds_of(floor):
        rows = slice(*np.searchsorted(frames, [first, end]))
        places = x[rows], y[rows], entity_x, entity_y
        add_ways(out[rows], version, ground, places, entities["group"], spans[:, rows].copy())


def _choices(episode: Episode) -> list[Choice]:
    if "choices" not in episode.table_names:
        return []
    offers = episode.table("choices").query("played_by == 'person'").groupby("frame")
    return [
        Choice(tuple(offer["option"]), offer["option"][offer["taken"]].iloc[0])
        for _, offer in offers
        if offer["taken"].any()
    ]


def _demonstrated(steps: Table, actions: Columns, menu: np.ndarray) -> np.ndarray | None:
    """In a run that a policy played, each of the person's turns from first touch to last.

    Before and after those they had the controls but were only watching, and a policy would learn
    from that to stand still.
    """
    if "played_by" not in steps:
        return None
    person = _mapped(steps["played_by"], lambda who: who == "policy") == 0
    if person.all():
        return None
    person = person & ~menu
    if not person.any():
        return person
    pressing = [actions[name] > 0 for name in constants.BUTTONS]
    touches = pd.Series(person & np.any([actions["move"] < constants.NO_MOVE, *pressing], axis=0))
    turns = np.cumsum(~person)
    begun, unfinished = touches.groupby(turns).cummax(), touches[::-1].groupby(turns[::-1]).cummax()
    return person & begun.to_numpy() & unfinished.to_numpy()[::-1]


def _standing_in_menu(player: Columns, spans: np.ndarray) -> np.ndarray:
    """The original recorder logs a menu as standing still, with no enemy and no wall in sight."""
    still = (player["hspeed"] == 0) & (player["vspeed"] == 0)
    return (
        still & (spans[0] == spans[1]) & ~np.isfinite([player[w] for w in constants.WALLS]).any(0)
    )
