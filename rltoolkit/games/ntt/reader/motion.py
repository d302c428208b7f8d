"""Inferring, from the player's motion, what the original recorder leaves out.

It never logs the north and south keys, nor the frame rate. Walking obeys the same law on both
axes, so that law is fitted to each recording and checked on the horizontal key, which is logged.
Its form is GameMaker's (push, speed limit, friction); none of its constants is assumed.
"""

from __future__ import annotations

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rltoolkit._compile import allocation_free, inlined
from rltoolkit.games.ntt.constants import NATIVE_FPS, RAY_STEP

# Velocities are complex numbers here: east is real, south imaginary.
_PRINT_STEP = 0.01  # The recorder prints two decimals.
_FIT_ROWS, _SCORE_ROWS = 128, 2048
_COMMON_RATES = (30, 60, 75, 90, 120, 144, 165, 240)
_NARROWING_SEARCH = [span ** np.linspace(-1, 1, 15) for span in (12.0, 1.4, 1.05)]
_FEWEST_FOR_ODD_RATE = 30
_TOUCHING = 2 * RAY_STEP


def estimate_fps(position: np.ndarray, velocity: np.ndarray, follows: np.ndarray) -> float | None:
    """The frame rate, from how far a frame carries the player; None if they hardly move.

    ``follows[t]`` says that row t + 1 is the very next frame.
    """
    speed = np.abs(velocity[1:])
    travel = np.abs(np.diff(position))
    moving = follows[:-1] & (speed > 0.5) & (travel > 0) & np.isfinite(speed + travel)
    if not moving.any():
        return None
    rate = NATIVE_FPS / float(np.median(travel[moving] / speed[moving]))
    common = min(_COMMON_RATES, key=lambda candidate: abs(candidate - rate))
    if abs(rate / common - 1) < 0.04:
        return float(common)
    # A few odd frames are a teleport or a shove, and the game never runs below its native rate.
    return (
        float(round(rate)) if rate > NATIVE_FPS and moving.sum() >= _FEWEST_FOR_ODD_RATE else None
    )


class _Walking(NamedTuple):
    """The constants of one frame of walking."""

    push: float
    top_speed: float  # As observed, so after any friction.
    friction: float
    drag: float
    friction_first: bool
    diagonal_is_unit: bool


@inlined
def _velocity_error(
    law: _Walking, push: float, before: complex, after: complex, east: float, south: float
) -> tuple[float, float]:
    """How far the velocity that these keys would give is from ``after``, east and south."""
    if law.diagonal_is_unit and east and south:
        push *= math.sqrt(0.5)
    x, y = before.real, before.imag
    if not law.friction_first:
        x, y = x + push * east, y + push * south
    kept = max(law.drag - law.friction / math.sqrt(x * x + y * y + 1e-18), 0.0)
    x, y = x * kept, y * kept
    if law.friction_first:
        x, y = x + push * east, y + push * south
    kept = min(law.top_speed / math.sqrt(x * x + y * y + 1e-18), 1.0)
    return x * kept - after.real, y * kept - after.imag


@allocation_free
def _add_push_losses(
    law: _Walking,
    pushes: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    east: np.ndarray,
    losses: np.ndarray,
) -> None:
    """For each candidate push, how badly it explains these frames with the best vertical keys."""
    for candidate in range(len(pushes)):
        push = pushes[candidate]
        for row in range(len(before)):
            least = math.inf
            for south in (-1.0, 0.0, 1.0):
                x, y = _velocity_error(law, push, before[row], after[row], east[row], south)
                least = min(least, x * x + y * y)
            losses[candidate] += math.log(1 + math.sqrt(least) / (3 * _PRINT_STEP))


def _fit_friction(before: np.ndarray, after: np.ndarray, east: np.ndarray) -> tuple[float, float]:
    """(friction, drag) such that a coasting speed s becomes ``drag * s - friction``."""
    fast, slow = np.abs(before), np.abs(after)
    turn = before.conj() * after
    straight = (np.abs(turn.imag) < _PRINT_STEP * (fast + slow)) & (turn.real > 0)
    coasting = (east == 0) & straight & (slow < fast - _PRINT_STEP)
    # Moving sideways, a vertical key would have turned the player, so these are certain.
    certain = coasting & (np.abs(before.real) > fast / 2)
    chosen = certain if certain.sum() >= 3 else coasting
    if not chosen.any():
        return 0.0, 1.0
    fast, slow = fast[chosen][:_SCORE_ROWS], slow[chosen][:_SCORE_ROWS]
    laws = [(float(np.median(fast - slow)), 1.0), (0.0, float(np.median(slow / fast)))]
    if np.ptp(fast) > 0.5:
        drag, offset = np.polyfit(fast, slow, 1)
        laws.append((-float(offset), float(drag)))
    return min(laws, key=lambda law: np.minimum(np.abs(law[1] * fast - law[0] - slow), 0.1).sum())


def _fit_walking(before: np.ndarray, after: np.ndarray, east: np.ndarray) -> _Walking:
    friction, drag = _fit_friction(before, after, east)
    speed, change = np.abs(after), np.abs(after - before)
    steady = speed[(change < _PRINT_STEP / 2) & (speed > 0)]
    top_speed = float(np.quantile(steady, 0.75) if len(steady) >= 3 else speed.max())
    # Steady rows say nothing about the push, and a wall spoils those that end at rest.
    informative = np.flatnonzero((change > 2 * _PRINT_STEP) & (speed > 0))
    keyed = informative[east[informative] != 0]
    rows = np.concatenate([_spread(keyed, _FIT_ROWS // 2), _spread(informative, _FIT_ROWS // 2)])
    sample = before[rows], after[rows], east[rows]
    fits = []
    for variant in product((False, True), repeat=2):
        law = _Walking(max(top_speed, _PRINT_STEP) / 3, top_speed, friction, drag, *variant)
        for factors in _NARROWING_SEARCH:
            losses = np.zeros(len(factors))
            _add_push_losses(law, law.push * factors, *sample, losses)
            law = law._replace(push=float(law.push * factors[losses.argmin()]))
        fits.append((losses.min(), law))
    return min(fits, key=lambda fit: fit[0])[1]


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)] if len(rows) else rows


def _key_errors(
    law: _Walking, before: np.ndarray, after: np.ndarray, east: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each vertical key, (3, T): its velocity error, and the side where it implies a wall.

    Where ``east`` is NaN, each takes the horizontal key that suits it best.
    """
    errors, blocked = np.empty((3, len(east)), np.float32), np.zeros((3, len(east)), np.int8)
    _fill_key_errors(law, before, after, east, errors, blocked)
    return errors, blocked


@allocation_free
def _fill_key_errors(
    law: _Walking,
    before: np.ndarray,
    after: np.ndarray,
    east: np.ndarray,
    errors: np.ndarray,
    blocked: np.ndarray,
) -> None:
    for row in range(len(east)):
        known = not math.isnan(east[row])
        for key in range(3):
            least = math.inf
            for option in range(1 if known else 3):
                across = east[row] if known else option - 1.0
                x, y = _velocity_error(law, law.push, before[row], after[row], across, key - 1.0)
                stopped = after[row].imag == 0 and abs(y) > 3 * _PRINT_STEP
                error = x * x * (after[row].real != 0) + y * y * (not stopped)
                if error < least:
                    least, blocked[key, row] = error, stopped * (1 if y > 0 else -1)
            errors[key, row] = math.sqrt(least)


@allocation_free
def _viterbi(
    costs: np.ndarray, switch: float, totals: np.ndarray, came_from: np.ndarray, path: np.ndarray
) -> None:
    """Fill ``path`` with the row of (3, T) ``costs`` to take at each step, paying ``switch`` to
    change. ``totals`` is three zeros, and ``came_from`` (T, 3) room to work in.
    """
    steps = len(path)
    for step in range(steps):
        leader = 1
        for key in (0, 2):
            if totals[key] < totals[leader]:
                leader = key
        by_switching = totals[leader] + switch
        for key in range(3):
            came_from[step, key] = key if totals[key] <= by_switching else leader
            totals[key] = min(totals[key], by_switching) + costs[key, step]
    key = 1
    for other in (0, 2):
        if totals[other] < totals[key]:
            key = other
    for step in range(steps - 1, -1, -1):
        path[step] = key
        key = came_from[step, key]


def _decode(
    errors: np.ndarray, blocked: np.ndarray, walls: np.ndarray, noise: float, switch: float
) -> np.ndarray:
    """The likeliest run of keys. ``walls`` is (2, T): the distances behind and ahead."""
    # Heavy tails: a knock-back fits no key, and then the neighbouring frames decide.
    costs = 2 * np.log1p((errors / noise) ** 2)
    # A stop needs a wall. The ray can miss a corner that the body hits, so this is a soft cost.
    behind, ahead = np.where(walls <= _TOUCHING, 0.1, np.where(np.isnan(walls), 0.5, 1.5))
    costs += (blocked < 0) * behind + (blocked > 0) * ahead
    path = np.empty(costs.shape[1], np.int8)
    _viterbi(costs, switch, np.zeros(3), np.empty((len(path), 3), np.int8), path)
    return path - 1


def recover_vertical_key(
    velocity: np.ndarray, east: np.ndarray, walls: np.ndarray, follows: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Infer the key that the recorder lost.

    Args:
        velocity: (T,) complex, in pixels a tick.
        east: (T,) the logged key: 1 east, -1 west, 0 neither.
        walls: (4, T) pixels to the wall east, north, west and south; NaN if not recorded.
        follows: (T,) whether row t + 1 is the very next frame, whose velocity shows row t's keys.

    Returns:
        (T,) 1 south, -1 north, 0 neither, NaN unknowable; and the calibration. Its ``score`` is
        the share of horizontal keys that the same method gets right with the axes swapped and no
        key known, or None if no horizontal key was ever pressed.
    """
    south = np.full(len(velocity), np.nan)
    sane = np.abs(velocity) < 1e4
    rows = np.flatnonzero(follows[:-1] & sane[:-1] & sane[1:] & np.isfinite(east[:-1]))
    if not len(rows):
        return south, {"score": None, "rows": 0}
    before, after = velocity[rows], velocity[rows + 1]
    east, walls = east[rows], walls[:, rows + 1]
    law = _fit_walking(before, after, east)
    changes = (np.count_nonzero(np.diff(east)) + 1) / (len(rows) + 10)
    switch = float(np.log(2 / changes))

    errors, blocked = _key_errors(law, before, after, east)
    changing = errors.min(axis=0)[before != after]
    noise = max(2 * _PRINT_STEP, 2 * float(np.median(changing)) if len(changing) else 0)
    south[rows] = _decode(errors, blocked, walls[[1, 3]], noise, switch)

    middle = max(len(rows) - _SCORE_ROWS, 0) // 2
    part = slice(middle, middle + _SCORE_ROWS)
    swapped_before, swapped_after = (1j * each[part].conj() for each in (before, after))
    errors, blocked = _key_errors(
        law, swapped_before, swapped_after, np.full(len(east[part]), np.nan)
    )
    right = _decode(errors, blocked, walls[[2, 0], part], noise, switch) == east[part]
    return south, {
        "score": round(float(right.mean()), 4) if east[part].any() else None,
        "rows": len(right),
        "push": round(law.push, 2),
        "friction": round(law.friction, 2),
        "drag": round(law.drag, 2),
        "top_speed": round(law.top_speed, 2),
    }
