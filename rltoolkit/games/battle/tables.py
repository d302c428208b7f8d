"""A battle's tables, from one pass over its events."""

from __future__ import annotations

from itertools import islice
from typing import Any

import pandas as pd

from rltoolkit.games.battle import gojson
from rltoolkit.games.battle.keys import Keys, as_name
from rltoolkit.games.battle.records import ActionEvent, BattleRecord, EventType
from rltoolkit.games.battle.state import Unit, apply, initial_state, snapshot_and_delta

# fmt: off
_STEPS = {
    "frame": "int64", "actor": "int64", "actor_id": "string", "turn": "Int64", "health": "float64",
    "statuses": "string", "action": "string", "target": "Int64", "target_id": "string",
    "state": "string",
}
_ENTITIES = {
    "frame": "int64", "actor": "int64", "actor_id": "string", "present": "bool", "team": "string",
    "health": "float64", "health_change": "float64", "statuses": "string", "details": "string",
}
_EVENTS = {
    "frame": "int64", "type": "category", "actor": "Int64", "target": "Int64", "turn": "Int64",
    "timestamp": "int64", "data": "string", "extra": "string",
}
# fmt: on
_UNITS = {"actor": "int64", "actor_id": "string", "team": "string", "won": "boolean"}
_MOST_KEYS_SHOWN = 20


class Tables:
    """Plays a record through when made, to find its faults. Each table is built on request.

    Attributes:
        faults: the place and the cause for each event whose data has the wrong shape.
        keys_without_health: the keys seen in snapshots, if units' health was never among them.
    """

    def __init__(self, record: BattleRecord, keys: Keys) -> None:
        self.keys, self._record = keys, record
        self.faults: list[tuple[str, str]] = []
        self._actors: dict[str, int] = {}
        self._teams: dict[str, str] = {}
        self._steps: list[tuple[Any, ...]] = []
        self._events: list[tuple[Any, ...]] = []
        self._changes: list[tuple[int, str, Unit | None]] = []
        self._shown: dict[str, Unit | None] = {}
        self._state = initial_state(record.config, keys)
        self._note_changes(0, sorted(self._state.units))
        for frame in range(len(record.events)):
            self._play(frame)
        self.keys_without_health = self._keys_without_health()

    def _play(self, frame: int) -> None:
        event, state = self._record.events[frame], self._state
        actor = target = fault = None
        if event.type == EventType.ACTION_TAKEN:
            try:
                actor, target = self._note_action(frame, ActionEvent.from_json(event.data))
            except ValueError as error:
                fault = str(error)
        elif event.type == EventType.STATE_UPDATE:
            fault = snapshot_and_delta(event)[2]
        if fault:
            self.faults.append((f"event {frame + 1}", fault))
        self._note_changes(frame, apply(state, event, self.keys))
        self._events.append((frame, event.type, actor, target, state.turn))

    def _note_action(self, frame: int, taken: ActionEvent) -> tuple[int, int | None]:
        if not taken.actor_id:
            raise ValueError(f"the action has no actorId, only {', '.join(taken.extra) or 'null'}")
        actor, target_id = self._number(taken.actor_id), self.keys.target(taken.action)
        target = None if target_id is None else self._number(target_id)
        unit = self._state.units.get(taken.actor_id)
        seen = (unit.health, gojson.compact(unit.statuses)) if unit else (None, None)
        did = self.keys.action_label(taken.action), target, target_id
        self._steps.append(
            (frame, actor, taken.actor_id, self._state.turn, *seen, *did, self._state.snapshot)
        )
        return actor, target

    def _note_changes(self, frame: int, names: list[str]) -> None:
        for name in names:
            unit = self._state.units.get(name)
            if unit != self._shown.get(name):
                self._number(name)
                self._shown[name] = unit
                self._changes.append((frame, name, unit))
                if unit and unit.team:
                    self._teams[name] = unit.team

    def _number(self, name: str) -> int:
        return self._actors.setdefault(name, len(self._actors))

    def _keys_without_health(self) -> list[str] | None:
        if not self._actors or any(u and u.health is not None for _, _, u in self._changes):
            return None
        seen: dict[str, None] = {}
        level = [self._state.snapshot]
        while level and len(seen) < _MOST_KEYS_SHOWN:
            seen.update((key, None) for item in level if isinstance(item, dict) for key in item)
            level = [child for item in level for child in _children(item)]
        return list(islice(seen, _MOST_KEYS_SHOWN))

    def steps(self) -> pd.DataFrame:
        """A row an action, with the actor's health and statuses and the snapshot before it."""
        snapshots = {id(row[-1]): row[-1] for row in self._steps}
        texts = {key: gojson.compact(s) for key, s in snapshots.items() if s is not None}
        table = _table([(*row[:-1], texts.get(id(row[-1]))) for row in self._steps], _STEPS)
        following = table.groupby("actor").frame.shift(-1)
        ends = following.fillna(len(self._record.events)).astype("int64")
        outcome = self.units().won.astype("Float32").mul(2).sub(1).fillna(0).to_numpy("float32")
        table.insert(2, "duration", ends - table.frame)
        table.insert(3, "reward", outcome[table.actor].copy())
        table.loc[following.notna(), "reward"] = 0
        return table

    def entities(self) -> pd.DataFrame:
        """A row a unit each time it changes, holding until its next. Battles have no x or y."""
        # The configuration and a first event can both describe a unit at frame 0.
        latest = {(frame, name): unit for frame, name, unit in self._changes}
        rows = [
            (frame, self._actors[name], name, unit is not None, *_unit_cells(unit))
            for (frame, name), unit in latest.items()
            if self._record.events
        ]
        table = _table(rows, _ENTITIES)
        table.insert(1, "kind", pd.Categorical(["unit"] * len(table)))
        for position, axis in enumerate("xy", start=2):
            table.insert(position, axis, pd.Series(index=table.index, dtype="float32"))
        return table

    def events(self) -> pd.DataFrame:
        """Exactly the recorded events. ``data`` and ``extra`` (unknown keys) are JSON text."""
        rows = [
            (*row, event.timestamp, gojson.compact(event.data), gojson.compact(event.extra))
            for row, event in zip(self._events, self._record.events, strict=True)
        ]
        return _table(rows, _EVENTS)

    def units(self) -> pd.DataFrame:
        """A row a unit. ``won`` is null unless the result's winner is a known unit or team."""
        winner = as_name(self.keys.get(self._record.result, "winner"))
        side = self._teams.get(winner, winner) if winner else None
        decided = winner in self._actors or winner in self._teams.values()
        rows = [
            (actor, name, self._teams.get(name), self._teams.get(name, name) == side)
            for name, actor in self._actors.items()
        ]
        return _table(rows if decided else [(*row[:-1], None) for row in rows], _UNITS)


def _unit_cells(unit: Unit | None) -> tuple[Any, ...]:
    if unit is None:
        return (None,) * 5
    statuses, details = gojson.compact(unit.statuses), gojson.compact(unit.details)
    return unit.team, unit.health, unit.health_change, statuses, details


def _children(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return list(item.values())
    return item if isinstance(item, list) else []


def _table(rows: list[tuple[Any, ...]], types: dict[str, str]) -> pd.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(types)
    return pd.DataFrame(
        {
            name: pd.array(list(values), dtype=dtype)
            for (name, dtype), values in zip(types.items(), columns, strict=True)
        }
    )
