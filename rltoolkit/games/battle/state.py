"""The state of a battle, and how each event changes it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from rltoolkit.games.battle.keys import Keys, as_name, as_number
from rltoolkit.games.battle.records import BattleEvent, EventType, StateDelta, split_fields


@dataclass(frozen=True)
class Unit:
    """One fighter.

    Attributes:
        health: None until a snapshot has given it.
        health_change: the sum of its deltas so far, known even where ``health`` is not.
        details: its other fields in the latest snapshot.
    """

    health: float | None = None
    statuses: tuple[str, ...] = ()
    health_change: int = 0
    team: str | None = None
    details: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass
class BattleState:
    """What the events so far add up to.

    Attributes:
        turn: the latest turn to have started; None before the first.
        units: each `Unit` by its id.
        snapshot: the latest recorded state, as free JSON. Later deltas are only in ``units``.
    """

    turn: int | None = None
    units: dict[str, Unit] = field(default_factory=dict)
    snapshot: Any = field(default=None, repr=False)


_NEWCOMER = Unit()


def initial_state(config: Any, keys: Keys) -> BattleState:
    """The units that the configuration lists, if any. A battle with no snapshots needs them."""
    state = BattleState()
    _update(state, keys.units(config), StateDelta(), keys)
    return state


def apply(state: BattleState, event: BattleEvent, keys: Keys) -> list[str]:
    """Change ``state`` by one event. Returns the ids of the units that may have changed."""
    if event.type == EventType.TURN_START:
        given = keys.get(event.data, "turn") if isinstance(event.data, dict) else event.data
        number = as_number(given)
        state.turn = (state.turn or 0) + 1 if number is None else int(number)
        return []
    if event.type not in (EventType.STATE_UPDATE, EventType.BATTLE_START):
        return []
    snapshot, delta, _ = snapshot_and_delta(event)
    listed = keys.units(snapshot)
    if listed or (event.type == EventType.STATE_UPDATE and _says_something(snapshot)):
        state.snapshot = snapshot
    return _update(state, listed, delta, keys)


def snapshot_and_delta(event: BattleEvent) -> tuple[Any, StateDelta, str | None]:
    """An event's snapshot and delta, and what is wrong with a delta that cannot be used."""
    if not isinstance(event.data, dict):
        return None, StateDelta(), None
    (snapshot, delta), rest = split_fields(event.data, "state", "delta")
    if snapshot is None and delta is None:  # The data is itself the state.
        snapshot = rest
    try:
        return snapshot, StateDelta.from_json(delta), None
    except ValueError as error:
        return snapshot, StateDelta(), str(error)


def _says_something(snapshot: Any) -> bool:
    # Go writes a state that was left out as its zero value, such as {"turn":0,"units":null}.
    return any(snapshot.values()) if isinstance(snapshot, dict) else bool(snapshot)


def _update(
    state: BattleState, listed: dict[str, dict[str, Any]], delta: StateDelta, keys: Keys
) -> list[str]:
    """The delta first and the snapshot over it, since a snapshot already includes its delta."""
    units = state.units
    for name, change in delta.health_changes.items():
        unit = units.get(name, _NEWCOMER)
        health = None if unit.health is None else unit.health + change
        units[name] = replace(unit, health=health, health_change=unit.health_change + change)
    for name, statuses in delta.status_changes.items():
        units[name] = replace(units.get(name, _NEWCOMER), statuses=statuses)
    touched = dict.fromkeys([*listed, *delta.health_changes, *delta.status_changes])
    gone = [name for name in units if name not in touched] if listed else []
    for name in gone:
        del units[name]
    for name, fields in listed.items():
        units[name] = _with_snapshot(units.get(name, _NEWCOMER), fields, keys)
    # Sorted, so that actors' numbers do not depend on the order of a file's keys.
    return sorted([*touched, *gone])


def _with_snapshot(unit: Unit, fields: dict[str, Any], keys: Keys) -> Unit:
    health, statuses = as_number(keys.get(fields, "health")), keys.statuses(fields)
    understood = {keys.key(fields, meaning) for meaning in ("id", "health", "statuses", "team")}
    return Unit(
        unit.health if health is None else health,
        unit.statuses if statuses is None else statuses,
        unit.health_change,
        as_name(keys.get(fields, "team")) or unit.team,
        {key: value for key, value in fields.items() if key not in understood},
    )
