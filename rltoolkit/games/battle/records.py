"""The battle record and its parts, which map one to one onto the Go types' JSON.

As in Go, keys match in any letter case, and a missing or null one gives the zero value. Unlike
in Go, unknown keys are kept, in ``extra``. ``from_json`` raises ValueError for a wrong type.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from rltoolkit.episode import Episode
from rltoolkit.games.battle import gojson

_INT64 = range(-(2**63), 2**63)


class EventType(StrEnum):
    """The five known types. Events of any other type are kept too."""

    BATTLE_START = "BATTLE_START"
    TURN_START = "TURN_START"
    ACTION_TAKEN = "ACTION_TAKEN"
    STATE_UPDATE = "STATE_UPDATE"
    BATTLE_END = "BATTLE_END"


@dataclass(frozen=True)
class ActionEvent:
    """The data of an ``ACTION_TAKEN`` event. ``action`` and ``result`` are free JSON."""

    actor_id: str
    action: Any
    result: Any = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        actor_id = _text(self.actor_id, "actorId")
        return {"actorId": actor_id, "action": self.action, "result": self.result, **self.extra}

    @classmethod
    def from_json(cls, document: Any) -> ActionEvent:
        (actor_id, action, result), extra = split_fields(document, "actorId", "action", "result")
        return cls(_text(actor_id, "actorId"), action, result, extra)


@dataclass(frozen=True)
class StateDelta:
    """By unit id: the health gained (negative if lost), and the whole new list of statuses."""

    health_changes: Mapping[str, int] = field(default_factory=dict)
    status_changes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        health, statuses = _checked_changes(self.health_changes, self.status_changes)
        changes: dict[str, dict[str, Any]] = {
            "healthChanges": dict(sorted(health.items())),
            "statusChanges": {unit: list(statuses[unit]) for unit in sorted(statuses)},
        }
        return {**{key: value for key, value in changes.items() if value}, **self.extra}

    @classmethod
    def from_json(cls, document: Any) -> StateDelta:
        (health, statuses), extra = split_fields(document, "healthChanges", "statusChanges")
        return cls(*_checked_changes(health, statuses), extra)


@dataclass(frozen=True)
class StateEvent:
    """The data of a ``STATE_UPDATE`` event. ``state`` is free JSON that includes ``delta``."""

    state: Any = None
    delta: StateDelta = field(default_factory=StateDelta)
    extra: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"state": self.state, "delta": self.delta.to_json(), **self.extra}

    @classmethod
    def from_json(cls, document: Any) -> StateEvent:
        (state, delta), extra = split_fields(document, "state", "delta")
        return cls(state, StateDelta.from_json(delta), extra)


@dataclass(frozen=True)
class BattleEvent:
    """One happening. ``timestamp`` is in Unix milliseconds, and ``data`` is free JSON."""

    type: str
    timestamp: int
    data: Any = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "type": _text(self.type, "type"),
            "timestamp": _whole(self.timestamp, "timestamp"),
            "data": self.data,
            **self.extra,
        }

    @classmethod
    def from_json(cls, document: Any) -> BattleEvent:
        (kind, timestamp, data), extra = split_fields(document, "type", "timestamp", "data")
        return cls(_text(kind, "type"), _whole(timestamp, "timestamp"), data, extra)


@dataclass(frozen=True)
class BattleRecord:
    """One battle. Times are Unix milliseconds; ``config`` and ``result`` are free JSON."""

    id: str
    start_time: int = 0
    end_time: int = 0
    events: tuple[BattleEvent, ...] = ()
    config: Any = None
    result: Any = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "events", tuple(self.events))

    @property
    def finished(self) -> bool:
        return self.end_time != 0

    def to_json(self) -> dict[str, Any]:
        events = [event.to_json() for event in self.events]
        return {
            "id": _text(self.id, "id"),
            "startTime": _whole(self.start_time, "startTime"),
            "endTime": _whole(self.end_time, "endTime"),
            # Go's recorder starts with an empty slice, and finishes with a nil one if none came.
            "events": None if self.finished and not events else events,
            "config": self.config,
            "result": self.result,
            **self.extra,
        }

    @classmethod
    def from_json(cls, document: Any) -> BattleRecord:
        (name, start, end, events, config, result), extra = split_fields(
            document, "id", "startTime", "endTime", "events", "config", "result"
        )
        if not isinstance(events, list | None):
            raise _wrong("events", "a list", events)
        times = _whole(start, "startTime"), _whole(end, "endTime")
        parsed = tuple(map(BattleEvent.from_json, events or ()))
        return cls(_text(name, "id"), *times, parsed, config, result, extra)

    @classmethod
    def from_episode(cls, episode: Episode) -> BattleRecord:
        """The record that a loaded battle came from, whole."""
        if episode.game != "battle":
            raise ValueError(f"{episode.name} is an episode of {episode.game}, not a battle.")
        rows = episode.events[["type", "timestamp", "data", "extra"]].itertuples(index=False)
        events = [
            {"type": kind, "timestamp": timestamp, "data": json.loads(data), **json.loads(extra)}
            for kind, timestamp, data, extra in rows
        ]
        return cls.from_json({**gojson.detached(episode.meta["record"]), "events": events})

    def marshal(self) -> bytes:
        """The bytes of its file: one line of JSON, as Go writes it."""
        return gojson.marshal(self.to_json())

    def __repr__(self) -> str:
        status = "" if self.finished else ", unfinished"
        return f"<BattleRecord {self.id!r}: {len(self.events):,} events{status}>"


def split_fields(document: Any, *names: str) -> tuple[list[Any], dict[str, Any]]:
    """The values of ``names``, None where missing, and the object's other fields."""
    if not isinstance(document, dict | None):
        raise _wrong(f"the holder of {names[0]}", "an object", document)
    rest = dict(document or {})
    values = []
    for name in names:
        key = name if name in rest else next((k for k in rest if k.lower() == name.lower()), name)
        values.append(rest.pop(key, None))
    return values, rest


def _checked_changes(
    health: Any, statuses: Any
) -> tuple[dict[str, int], dict[str, tuple[str, ...]]]:
    for name, changes in ("healthChanges", health), ("statusChanges", statuses):
        if not isinstance(changes, Mapping | None):
            raise _wrong(name, "an object", changes)
    return (
        {_text(unit, "id"): _whole(n, "a health change") for unit, n in (health or {}).items()},
        {_text(unit, "id"): _names(names) for unit, names in (statuses or {}).items()},
    )


def _names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | None):
        raise _wrong("a status change", "a list", value)
    return tuple(_text(name, "a status") for name in value or ())


def _text(value: Any, name: str) -> str:
    if isinstance(value, bool | float | dict | list):
        raise _wrong(name, "a string", value)
    return "" if value is None else str(value)


def _whole(value: Any, name: str) -> int:
    """Editors turn 12 into 12.0 or "12", which Go would refuse; both come back as 12."""
    if value is None:
        return 0
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        raise _wrong(name, "a whole number", value) from None
    exact = isinstance(value, str) or number == value
    if not exact or isinstance(value, bool) or number not in _INT64:
        raise _wrong(name, "a whole number of 64 bits", value)
    return number


def _wrong(name: str, expected: str, value: Any) -> ValueError:
    return ValueError(f"{name} should be {expected}, not {value!r:.60}")
