"""`BattleRecorder`: what a game calls while a battle is fought."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rltoolkit.games.battle import gojson
from rltoolkit.games.battle.records import (
    ActionEvent,
    BattleEvent,
    BattleRecord,
    EventType,
    StateDelta,
    StateEvent,
)


def _now() -> int:
    return time.time_ns() // 1_000_000


class BattleRecorder:
    """Collects one battle's events. Everything given to it is copied at once.

    Args:
        config: free JSON that describes the battle.
        id: its name; by default a random one.
        clock: gives the time in Unix milliseconds.
    """

    def __init__(
        self, config: Any = None, *, id: str | None = None, clock: Callable[[], int] = _now
    ) -> None:
        self._clock = clock
        name = uuid.uuid4().hex if id is None else id
        self._header = BattleRecord(name, int(clock()), config=gojson.detached(config))
        self._events: list[BattleEvent] = []
        self._turn = 0
        self._finished = False

    @property
    def record(self) -> BattleRecord:
        """The battle so far, which can be saved before it has finished."""
        return replace(self._header, events=tuple(self._events))

    def record_event(self, type: str, data: Any = None) -> None:
        """Add an event of any type. ``data`` is JSON, an `ActionEvent` or a `StateEvent`."""
        self._refuse_if_finished()
        self._events.append(BattleEvent(str(type), int(self._clock()), gojson.detached(data)))
        self._turn += type == EventType.TURN_START

    def start_turn(self) -> None:
        """Add a ``TURN_START``, numbered from 1."""
        self.record_event(EventType.TURN_START, {"turn": self._turn + 1})

    def record_action(self, actor_id: str, action: Any, result: Any = None) -> None:
        """Add an ``ACTION_TAKEN``. Record it before the state that follows from it."""
        self.record_event(EventType.ACTION_TAKEN, ActionEvent(actor_id, action, result))

    def record_state(
        self,
        state: Any = None,
        *,
        health_changes: Mapping[str, int] | None = None,
        status_changes: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """Add a ``STATE_UPDATE``: a snapshot, changes, or a snapshot that includes the changes."""
        changes = {"healthChanges": health_changes, "statusChanges": status_changes}
        self.record_event(EventType.STATE_UPDATE, StateEvent(state, StateDelta.from_json(changes)))

    def finish(self, result: Any = None) -> BattleRecord:
        """End the recording, with ``result`` as free JSON, and return it."""
        self._refuse_if_finished()
        end = int(self._clock())
        self._header = replace(self._header, end_time=end, result=gojson.detached(result))
        self._finished = True
        return self.record

    def _refuse_if_finished(self) -> None:
        if self._finished:
            raise ValueError(f"Battle {self._header.id} has finished. Start a new BattleRecorder.")
