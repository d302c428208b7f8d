"""How well the bridge keeps up with the game."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rltoolkit.games.ntt.bridge.mail import Letter


@dataclass
class Timing:
    """Since the letter ``first``, whose answer is for the tick ``delay`` later.

    Attributes:
        round_trips: milliseconds of game time from a state's leaving to its answer's being read.
        steps: Python's milliseconds from taking up a state to posting its answer.
    """

    first: Letter
    delay: int
    due: int = 0
    late: int = 0
    round_trips: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)

    def note(self, letter: Letter) -> None:
        """An action is late if its tick began without it, also when Python never sent it."""
        self.due = max(letter.tick - self.first.tick - self.delay + 1, 0)
        self.late = max(self.due - (letter.on_time - self.first.on_time), 0)
        if letter.round_trip is not None:
            self.round_trips.append(letter.round_trip)

    def summary(self) -> dict[str, Any]:
        """The times are medians, but for the slowest round trip. NaN before there are any."""
        trips, steps = self.round_trips or [np.nan], self.steps or [np.nan]
        return {
            "actions": self.due,
            "late": self.late,
            "round_trip_ms": float(np.median(trips)),
            "slowest_round_trip_ms": max(trips),
            "python_ms": round(float(np.median(steps)), 2),
        }
