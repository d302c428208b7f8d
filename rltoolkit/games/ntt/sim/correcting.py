"""When the scripted player, watching a policy, takes the controls as a person would."""

from __future__ import annotations

from rltoolkit.games.ntt.constants import NO_MOVE, Input

_PATIENCE_SECONDS, _TURN_SECONDS = 0.2, 1.0
# Degrees by which the policy's heading and aim may differ from its own.
_HEADING_LIMIT, _AIM_LIMIT = 45, 15


class Corrector:
    """It takes over once a mistake has lasted for a moment, and lets go a second later.

    Like a person, it cannot see what the policy would do while it has the controls itself.
    """

    def __init__(self, fps: float) -> None:
        self._patience, self._turn = round(_PATIENCE_SECONDS * fps), round(_TURN_SECONDS * fps)
        self._wrong_for = self._turn_left = 0

    def takes_over(self, policy: Input, own: Input) -> bool:
        """Call it at every frame, with what each would do."""
        self._turn_left -= 1
        wrong = self._turn_left <= 0 and _is_mistake(policy, own)
        self._wrong_for = self._wrong_for + 1 if wrong else 0
        if self._wrong_for > self._patience:
            self._turn_left = self._turn
        return self._turn_left > 0


def _is_mistake(policy: Input, own: Input) -> bool:
    if NO_MOVE in (policy.move, own.move):
        return own.move != policy.move
    heading, aim = 45 * (policy.move - own.move), policy.aim - own.aim
    return _apart(heading) > _HEADING_LIMIT or _apart(aim) > _AIM_LIMIT


def _apart(degrees: float) -> float:
    return abs((degrees + 180) % 360 - 180)
