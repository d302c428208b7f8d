"""`BattlePlayer`: a cursor over a battle that knows the state wherever it stands."""

from __future__ import annotations

import copy
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from rltoolkit.episode import Episode
from rltoolkit.games.battle.keys import Keys
from rltoolkit.games.battle.records import BattleEvent, BattleRecord, EventType
from rltoolkit.games.battle.state import BattleState, apply, initial_state

_KEYFRAME_EVENTS = 32


class BattlePlayer:
    """Steps and jumps through a `BattleRecord`, or a battle that `load` gave.

    ``position`` counts the events played, from 0 to ``len(player)``. The battle is played once,
    here, keeping a state every few events, so that no later move replays it from the start.
    ``keys`` is as for `Battle`; an episode remembers its own.
    """

    def __init__(
        self, battle: BattleRecord | Episode, *, keys: Mapping[str, str] | None = None
    ) -> None:
        if isinstance(battle, Episode):
            self.record = BattleRecord.from_episode(battle)
            keys = battle.meta["keys"] if keys is None else keys
        else:
            self.record = battle
        self._keys = Keys(keys)
        self._position = 0
        state = initial_state(self.record.config, self._keys)
        self._keyframes, self._keyframe_positions = [_fork(state)], [0]
        turns, self._turn_positions = [], []
        for position, event in enumerate(self.record.events, start=1):
            apply(state, event, self._keys)
            if event.type == EventType.TURN_START:
                turns.append(state.turn or 0)
                self._turn_positions.append(position)
            # Spacing them by the number of units keeps memory in proportion to the record.
            if position - self._keyframe_positions[-1] >= max(_KEYFRAME_EVENTS, len(state.units)):
                self._keyframes.append(_fork(state))
                self._keyframe_positions.append(position)
        # Running maxima stay sorted, and so searchable, even if a clock was set back.
        self._latest_times = list(accumulate((e.timestamp for e in self.record.events), max))
        self._latest_turns = list(accumulate(turns, max))

    def __len__(self) -> int:
        return len(self.record.events)

    @property
    def position(self) -> int:
        return self._position

    @property
    def state(self) -> BattleState:
        """The state after the events played so far. It is the caller's own copy."""
        nearest = bisect_right(self._keyframe_positions, self._position) - 1
        state = _fork(self._keyframes[nearest])
        for event in self.record.events[self._keyframe_positions[nearest] : self._position]:
            apply(state, event, self._keys)
        return copy.deepcopy(state)

    def next_event(self) -> BattleEvent | None:
        """Play one event and return it; None at the end."""
        if self._position == len(self):
            return None
        self._position += 1
        return self.record.events[self._position - 1]

    def prev_event(self) -> BattleEvent | None:
        """Take back one event and return it; None at the start."""
        if self._position == 0:
            return None
        self._position -= 1
        return self.record.events[self._position]

    def jump_to(self, position: int) -> BattleState:
        """Stand after ``position`` events, and return the state there."""
        if not 0 <= operator.index(position) <= len(self):
            raise IndexError(f"Position {position} is outside this battle's 0 to {len(self)}.")
        self._position = operator.index(position)
        return self.state

    def jump_to_time(self, timestamp: int) -> BattleState:
        """Stand before the first event at or after ``timestamp`` (Unix ms), or else at the end."""
        return self.jump_to(bisect_left(self._latest_times, timestamp))

    def jump_to_turn(self, turn: int) -> BattleState:
        """Stand just after the start of the first turn numbered ``turn`` or more, or at the end."""
        found = bisect_left(self._latest_turns, turn)
        reached = found < len(self._turn_positions)
        return self.jump_to(self._turn_positions[found] if reached else len(self))

    def __repr__(self) -> str:
        return f"<BattlePlayer {self.record.id!r}: at {self._position:,} of {len(self):,} events>"


def _fork(state: BattleState) -> BattleState:
    return replace(state, units=dict(state.units))
