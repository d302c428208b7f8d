"""An NTT episode's tables. docs/ntt.md lists their columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit._compile import allocation_free
from rltoolkit._files.inputs import natural_key
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.reader import fields
from rltoolkit.games.ntt.reader.log import Log

Columns = Mapping[str, np.ndarray]

KINDS = tuple(dict.fromkeys(fields.ENTITY_LISTS.values()))
EVENT_TYPES = ("kill", "damage", "heal", "level", "death")
SIGNALS = ("kills_gained", "damage_taken", "healed", "level_changed")

_KIND_OF_LIST = np.array([KINDS.index(kind) for kind in fields.ENTITY_LISTS.values()], np.int8)
_SCALED_LIST, _RAD_LIST = map(list(fields.ENTITY_LISTS).index, ("projectiles", "rads"))
_SCALES = {
    "x": constants.POSITION_SCALE,
    "y": constants.POSITION_SCALE,
    "hspeed": constants.SPEED_SCALE,
    "vspeed": constants.SPEED_SCALE,
    "damage": constants.DAMAGE_SCALE,
    "lifetime": constants.LIFETIME_SCALE,
}
_STEP_COLUMNS = (
    *("frame", "actor", "duration", "reward", "x", "y", "health", "max_health"),
    *("move", "aim", *constants.BUTTONS, "move_x", "move_y", "hspeed", "vspeed", "gun_angle"),
    *("weapon", "back_weapon", *constants.AMMO, "reload", "can_shoot", "roll", "race", "next_hurt"),
    *(*constants.WALLS, "area", "subarea", "level", "loops", "kills", "hard"),
)
_FURTHER_STEP_COLUMNS = {
    "rltoolkit": ("menu", "cursor_x", "cursor_y", "camera_x", "camera_y"),
    "D": ("after_break", "enemies_left"),
    "rebuild": ("after_break", "enemies_left", "menu", "done", "logged_reward", "row_type"),
}
_VERSION_2_STEP_COLUMNS = (
    *("played_by", "weapon_kind", "automatic", "back_weapon_kind", "back_automatic"),
    *("weapon_in_reach", "mutations"),
)
_FLAGS = {*constants.BUTTONS, "can_shoot", "roll", "menu", "after_break", "done"}
_FLAGS |= {"automatic", "back_automatic"}
_SMALL_INTEGERS = {"move", "move_x", "move_y"}
_NUMBERED_NAMES = {
    column: {str(number): name for number, name in names.items()}
    for column, names in {
        "area": constants.AREAS,
        "race": constants.RACES,
        "weapon_kind": dict(enumerate(constants.WEAPON_KINDS)),
        "back_weapon_kind": dict(enumerate(constants.WEAPON_KINDS)),
        "mutations": dict(enumerate(constants.MUTATIONS)),
    }.items()
}
# More kills than this in one frame are one event with an amount, so a wild number stays cheap.
_MOST_KILL_EVENTS = 100


def wall_pixels(fractions: np.ndarray) -> np.ndarray:
    """Logged ray lengths in pixels: infinite where no wall is in range."""
    pixels = np.round(fractions * constants.RAY_RANGE / constants.RAY_STEP) * constants.RAY_STEP
    return np.where(fractions >= 1, np.inf, pixels)


def rewards_of(
    rows: Columns, follows: np.ndarray, died: bool, weights: constants.Rewards
) -> np.ndarray:
    """One player's rewards. A row's signals are the result of the previous row's input."""
    kills, damage, healed, new_level = (np.nan_to_num(np.roll(rows[s], -1)) for s in SIGNALS)
    with np.errstate(divide="ignore"):
        share = np.roll(rows["health"] / rows["max_health"], -1)
    earned = constants.earned(
        weights, kills=kills, damage=damage, healed=healed, levels=new_level, health_share=share
    )
    rewards = weights.row * ~(rows["menu"] > 0) + np.where(follows, earned, 0)
    deaths = rows["died"] > 0  # Our recorder marks each, so also one before a revival.
    deaths[-1] |= died
    for row in np.flatnonzero(deaths):
        rewards[row - 1 if row and follows[row - 1] else row] += weights.death
    return rewards


def _label(name: str, column: str) -> str:
    known = _NUMBERED_NAMES.get(column, {})
    parts = name.split("|") if column == "mutations" else [name]
    return ", ".join(known.get(part, part) for part in parts)


def _categorical(codes: np.ndarray, names: Sequence[str], column: str = "") -> pd.Categorical:
    """``names[codes]``, with only the categories in use."""
    codes = codes.astype(np.intp)  # Once here, or NumPy would do so for each indexing below.
    used = np.zeros(len(names) + 1, bool)  # The last place is for -1, which means absent.
    used[codes] = True
    in_use = np.flatnonzero(used[:-1])
    labels = [_label(names[code], column) for code in in_use.tolist()]
    categories = {label: i for i, label in enumerate(sorted(set(labels), key=natural_key))}
    recoding = np.full(in_use.max(initial=-1) + 2, -1, np.int8 if len(labels) < 127 else np.int32)
    recoding[in_use] = [categories[label] for label in labels]
    return _from_codes(recoding.take(codes), tuple(categories))


def _from_codes(codes: np.ndarray, categories: tuple[str, ...]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, dtype=_category_type(categories), validate=False)


@lru_cache(maxsize=256)
def _category_type(categories: tuple[str, ...]) -> pd.CategoricalDtype:
    # Making one takes longer than filling a short episode's column.
    return pd.CategoricalDtype(pd.Index(categories, dtype=str))


def _nullable(values: np.ndarray, dtype: type) -> pd.arrays.IntegerArray:
    absent = ~np.isfinite(values)
    return pd.arrays.IntegerArray(np.where(absent, 0, values).astype(dtype), absent)


def _flags(values: np.ndarray) -> pd.arrays.BooleanArray:
    return pd.arrays.BooleanArray(values > 0.5, np.isnan(values))


def _is_version_2(played_by: np.ndarray) -> bool:
    """A live row comes without its header, so this goes by the rows."""
    return bool(played_by.max() >= 0)


def steps_table(rows: Columns, names: Sequence[str], dialect: str) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    newer: tuple[str, ...] = _VERSION_2_STEP_COLUMNS * _is_version_2(rows["played_by"])
    newer += ("tier", "back_tier") * bool(np.isfinite(rows["tier"]).any())
    for name in _STEP_COLUMNS + _FURTHER_STEP_COLUMNS.get(dialect, ()) + newer:
        values = np.ones(len(rows["frame"])) if name == "duration" else rows[name]
        if name in fields.NAME_COLUMNS:
            columns[name] = _categorical(values, names, name)
        elif name in _FLAGS:
            columns[name] = _flags(values)
        elif name in _SMALL_INTEGERS:
            columns[name] = _nullable(values, np.int8)
        elif name in ("frame", "actor", "duration"):
            columns[name] = values.astype(np.int64)
        else:
            columns[name] = np.require(values, requirements="W")
    return pd.DataFrame(columns, copy=False)


@allocation_free
def _scale_where(values: np.ndarray, chosen: np.ndarray, factor: np.float32) -> None:
    """Scale in place, which is safe because each entity belongs to one episode.

    It is compiled because NumPy takes several times as long, which shows in `load`.
    """
    for position in range(len(values)):
        values[position] *= factor if chosen[position] else np.float32(1)


def entities_table(log: Log, rows: np.ndarray, offsets: np.ndarray, ours: bool) -> pd.DataFrame:
    """The entities of ``rows``; ``offsets`` is where each row of the log's own begin."""
    counts = log.entity_counts[rows]
    chosen: Any = slice(offsets[rows[0]], offsets[rows[-1] + 1])
    if chosen.stop - chosen.start != counts.sum():
        chosen = np.repeat(offsets[rows] - (counts.cumsum() - counts), counts)
        chosen += np.arange(len(chosen))
    frames = np.repeat(log.rows["frame"][rows].astype(np.int64), counts)
    lists = log.entity_lists[chosen]
    if ((lists[1:] < lists[:-1]) & (frames[1:] == frames[:-1])).any():
        # The order of a line's keys must not show.
        chosen = np.r_[chosen][np.lexsort((lists, frames))]
        lists = log.entity_lists[chosen]
    raw = {name: values[chosen] for name, values in log.entities.items()}
    for name in ("x", "y", "health", "max_health", "hspeed", "vspeed", "damage"):
        raw[name] = np.require(raw[name], requirements=["W", "C"])
    coarse = lists == _SCALED_LIST
    types = raw["type_id"]
    if ours:
        types = np.where(raw["name"] < 0, types, raw["name"])
        types[(lists == _RAD_LIST) & (types < 0)] = len(log.names)
    columns: dict[str, Any] = {
        "frame": frames,
        "kind": _from_codes(_KIND_OF_LIST.take(lists), KINDS),
        "x": raw["x"],
        "y": raw["y"],
        "type": _categorical(types, [*log.names, "Rad"]),
        **{name: raw[name] for name in ("health", "max_health", "hspeed", "vspeed", "damage")},
        "coarse": coarse,
    }
    if ours:
        columns["id"] = _nullable(raw["id"], np.int64)
        columns["type_id"] = _categorical(raw["type_id"], log.names)
        if _is_version_2(log.rows["played_by"][rows]):
            for name in ("weapon", "weapon_kind"):
                columns[name] = _categorical(raw[name], log.names, name)
            columns["automatic"] = _flags(raw["automatic"])
        if np.isfinite(log.rows["tier"][rows]).any():
            columns["tier"] = np.require(raw["tier"], requirements="W")
    if (raw["lifetime"] > 0).any():  # The game has no such thing, but a mod's bullet may.
        columns["lifetime"] = raw["lifetime"]
    for name in columns.keys() & _SCALES.keys():
        _scale_where(columns[name], coarse, np.float32(_SCALES[name]))
    return pd.DataFrame(columns, copy=False)


def with_portals(entities: pd.DataFrame, portals: Columns) -> pd.DataFrame:
    """``entities`` and the portals whose place was worked out, which are ``coarse``."""
    if not len(portals["frame"]):
        return entities
    more = pd.DataFrame({**portals, "kind": "portal", "type": "Portal", "coarse": True})
    types = _category_type((*entities["type"].cat.categories.drop("Portal", "ignore"), "Portal"))
    kinds = {"kind": entities["kind"].dtype, "type": types}
    joined = pd.concat([entities.astype(kinds), more.astype(kinds)])
    return joined.sort_values("frame", kind="stable", ignore_index=True)


def events_table(rows: Columns, deaths: Sequence[int]) -> pd.DataFrame:
    """``deaths`` are rows at which a player died, beside those that are marked so."""
    died = np.nan_to_num(rows["died"])
    died[list(deaths)] = 1
    amounts = np.stack([*(rows[signal] for signal in SIGNALS), died], axis=1)
    # In co-op every player's row has the team's kills and new level, which happened once.
    shared = [EVENT_TYPES.index("kill"), EVENT_TYPES.index("level")]
    teammates = np.r_[False, np.diff(rows["frame"]) == 0]
    amounts[np.ix_(teammates, shared)] = 0
    at, types = np.nonzero(amounts > 0)
    amount = amounts[at, types]
    singly = (types == EVENT_TYPES.index("kill")) & (amount <= _MOST_KILL_EVENTS)
    repeats = np.where(singly, np.ceil(amount), 1).astype(int)
    at, types, amount = (np.repeat(each, repeats) for each in (at, types, amount / repeats))
    suffered = np.isin(types, [EVENT_TYPES.index("damage"), EVENT_TYPES.index("death")])
    player = rows["actor"][at].astype(np.int64)
    by_team = np.isin(types, shared) & np.roll(teammates, -1)[at]
    counted = types <= EVENT_TYPES.index("damage")
    return pd.DataFrame(
        {
            "frame": rows["frame"][at].astype(np.int64),
            "type": _from_codes(types, EVENT_TYPES),
            "actor": pd.arrays.IntegerArray(player, suffered | by_team),
            "target": pd.arrays.IntegerArray(player.copy(), ~suffered),
            "amount": np.where(counted, amount, np.nan),
        }
    )


def floor_columns(floors: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Raises KeyError, TypeError or ValueError unless the notes are as our recorder writes them."""
    tiles = [tile for floor in floors for tile in floor["floor"]]
    counts = [len(floor["floor"]) for floor in floors]
    return {
        "frame": np.array([floor["frame"] for floor in floors], np.int64).repeat(counts),
        **{key: np.array([tile[key] for tile in tiles], np.float32) for key in ("x", "y", "size")},
        "wall": np.array(["wall" in tile for tile in tiles], bool),
        "dug": np.array(["dug" in floor for floor in floors], bool).repeat(counts),
    }


def floor_table(floors: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(floor_columns(floors), copy=False)


def choices_table(choices: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A row an option. It raises as `floor_columns` does."""
    rows = [
        (
            int(choice["frame"]),
            constants.option_name(choice["choice"], option),
            option == choice["taken"],
            str(choice["played_by"]),
        )
        for choice in choices
        for option in choice["offered"]
    ]
    return pd.DataFrame(rows, columns=["frame", "option", "taken", "played_by"])
