"""What each pilot pressed: the recorded ``controls`` where they are sound, or else a guess.

Arrays here have a value for each of a `Match`'s planes. No turn rate or cost of a weapon is
assumed: each replay's own motion gives them.
"""

from __future__ import annotations

import re

import numpy as np

from rltoolkit.games.altitude.match import NONE, Match, optional, text
from rltoolkit.games.altitude.schema import (
    PLANE_TYPES,
    SOUND_CONTROLS_VERSION,
    Controls,
    ObjectType,
)

HEADS = ("turn", "throttle", "primary", "secondary", "powerup")
#: A pilot whose controls are not used, in place of their lag.
INFERRED = -1

# A longer step, in pixels a tick, is a respawn or a teleport.
_LONGEST_STEP = 25
# Tenths of a degree a tick. A sharper turn is a bounce, and a gentler one is drift.
_SHARPEST_TURN, _GENTLEST_TURN = 300, 2
# The share of the keys that the motion must bear out, and of the motion that the keys explain.
_LEAST_AGREEMENT = 0.8
_FEWEST_TURNING_TICKS = 5
_FULL = 1000
# Energy a tick. The afterburner takes about 60, and a weapon hundreds.
_LEAST_BURN, _MOST_BURN = 20, 100

_PRIMARY_SHOTS = [
    ObjectType[name]
    for name in (
        *("DOUBLE_FIRE_MISSILE", "TRACKER_MISSILE", "GRENADE", "BOMB", "BIPLANE_PRIMARY"),
        *("HEAVY_CANNON_SHOT", "DIRECTOR_ROCKET", "THERMOBARIC_ROCKET"),
        *("LASER", "TRICKSTER_SHOT", "LASER_SHOT"),
    )
]
_SECONDARY_SHOTS = [
    ObjectType[name]
    for name in (
        *("EMP_CAPSULE", "ACID_BOMB", "FLAK", "SUPPRESSOR_SHOT", "BIPLANE_SECONDARY"),
        *("REMOTE_MINE", "DIRECTOR_MINE"),
    )
]

#: How each input is inferred, for ``meta``.
METHODS = {
    "turn": "from the change of angle",
    "throttle": "from the change of throttle, and the afterburner's drain of energy",
    "primary": "from new shots; a key held while reloading or out of energy is not seen",
    "secondary": "from new shots and Miranda's warps; likewise",
    "powerup": "from the loss of the powerup; a key pressed with none is not seen",
}


def _ahead(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1)


def _turns(angles: np.ndarray) -> np.ndarray:
    """The change to the next angle, the short way round."""
    return (_ahead(angles) - angles + 1800) % 3600 - 1800


def control_lags(match: Match) -> np.ndarray:
    """(actors,) how many updates after an input ``controls`` shows it: 0, 1 or `INFERRED`.

    A recorder may write the keys that led to a state, or those pressed on seeing it. The motion
    tells which, and whether this pilot's keys were recorded at all.
    """
    lags = np.full(len(match.players), INFERRED)
    numbers = re.findall(r"[0-9]{1,9}", text(match.map_load, "protocol_version") or "")
    if tuple(map(int, numbers[:3])) < SOUND_CONTROLS_VERSION or not len(match.plane_rows):
        return lags
    turns = _turns(match.of_planes("angle"))
    steered = (match.of_planes("stalled") == 0) & (np.abs(turns) <= _SHARPEST_TURN)
    turns *= steered & _ahead(steered) & (_ahead(match.plane_updates) - match.plane_updates == 1)
    controls = match.of_planes("controls")
    keys = (controls & 1) - (controls >> 1 & 1)
    pilots = np.flatnonzero(np.diff(match.plane_starts))

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, match.plane_starts[pilots], dtype=np.int64)

    rotation, agreement = np.maximum(total(np.abs(turns)), 1), []
    for lagged in (keys, _ahead(keys)):
        along = np.maximum(lagged * turns, 0)
        borne_out, pressed = total(along > 0), total((lagged != 0) & steered)
        share = np.minimum(borne_out / np.maximum(pressed, 1), total(along) / rotation)
        agreement.append(np.where(borne_out >= _FEWEST_TURNING_TICKS, share, 0))
    sound = np.max(agreement, axis=0) >= _LEAST_AGREEMENT
    # One recorder wrote them all, so one lag serves all. A tie goes to the keys that led here.
    lags[pilots[sound]] = agreement[1][sound].sum() >= agreement[0][sound].sum()
    return lags


class Motion:
    """How each plane leads to the next.

    Attributes:
        same_life: the actor's next plane follows at once, with no death or change of type.
        smooth: and it is no farther than a plane flies.
        next_tick: ``same_life``, and it is one tick later.
    """

    def __init__(self, match: Match) -> None:
        self.durations = match.snapshots.durations[match.plane_updates]
        self.kinds = match.of_planes("type")
        self.same_life = match.continues() & (self.kinds == _ahead(self.kinds))
        kills = match.of_type("kill")
        events = [position for position, _ in kills]
        victims = match.actors_at(events, [optional(kill, "who_died") for _, kill in kills])
        last_planes = match.planes_before(events, victims)
        self.same_life[last_planes[last_planes != NONE]] = False
        x, y = (match.of_planes(f"position_{axis}") / 2 for axis in "xy")
        self._steps = (_ahead(x) - x) / self.durations, (_ahead(y) - y) / self.durations
        placed = match.planes_have("position_x") & match.planes_have("position_y")
        near = self._steps[0] ** 2 + self._steps[1] ** 2 <= _LONGEST_STEP**2
        self.smooth = self.same_life & near & placed & _ahead(placed)
        self.next_tick = self.same_life & (self.durations == 1)

    def velocities(self) -> list[np.ndarray]:
        """Pixels a tick in x and in y, from each plane's predecessor."""
        return [
            np.roll(np.where(self.smooth, s, np.nan), 1).astype(np.float32) for s in self._steps
        ]


def pilot_inputs(match: Match, motion: Motion, lags: np.ndarray) -> dict[str, np.ndarray]:
    """For each of `HEADS`, the input given on seeing each plane, or `NONE`."""
    lag = lags[match.plane_actors()]
    controls = np.where(match.planes_have("controls"), match.of_planes("controls") & 0x7F, NONE)
    controls = np.where(lag == 0, controls, np.where(motion.next_tick, _ahead(controls), NONE))
    recorded = {head: np.where(controls == NONE, NONE, v) for head, v in _split(controls).items()}
    if (lag != INFERRED).all():
        return recorded
    inferred = _infer(match, motion)
    return {head: np.where(lag == INFERRED, inferred[head], recorded[head]) for head in HEADS}


def _split(controls: np.ndarray) -> dict[str, np.ndarray]:
    def held(key: Controls) -> np.ndarray:
        return controls & key.value != 0

    def either(first: Controls, second: Controls) -> np.ndarray:
        return (held(first) + 2 * held(second)) % 3  # Opposite keys cancel.

    return {
        "turn": either(Controls.LEFT, Controls.RIGHT),
        "throttle": either(Controls.UP, Controls.DOWN),
        "primary": held(Controls.PRIMARY),
        "secondary": held(Controls.SECONDARY),
        "powerup": held(Controls.POWERUP),
    }


def _infer(match: Match, motion: Motion) -> dict[str, np.ndarray]:
    flying = motion.smooth & motion.next_tick

    def known(*fields: str) -> np.ndarray:
        present = np.logical_and.reduce([match.planes_have(field) for field in fields])
        return flying & present & _ahead(present)

    energy = match.of_planes("ammo")
    drain = energy - _ahead(energy)
    primary, secondary = _shots(match)
    warped = (motion.kinds == ObjectType.MIRANDA) & motion.next_tick & ~flying & (drain > 0)
    fired = primary | secondary
    carrying = match.planes_have("powerup")
    return {
        "turn": np.where(known("angle"), _infer_turn(match, motion.kinds, known("angle")), NONE),
        "throttle": np.where(
            known("throttle"), _infer_throttle(match, drain, fired, known("ammo")), NONE
        ),
        "primary": np.where(flying, primary, NONE),
        "secondary": np.where(flying | warped, secondary | warped, NONE),
        "powerup": np.where(flying, carrying & ~_ahead(carrying), NONE),
    }


def _infer_turn(match: Match, kinds: np.ndarray, known: np.ndarray) -> np.ndarray:
    turns = _turns(match.of_planes("angle"))
    sizes = np.abs(turns)
    typical = known & (match.of_planes("stalled") == 0) & (sizes <= _SHARPEST_TURN)
    rates = np.zeros(PLANE_TYPES)
    for kind in range(PLANE_TYPES):
        # The median by rotation, not by tick, is the turn rate however seldom the pilots turn.
        counts = np.bincount(sizes[typical & (kinds == kind)], minlength=1)
        rotation = (counts * np.arange(len(counts))).cumsum()
        rates[kind] = np.searchsorted(rotation, rotation[-1] / 2)
    turning = sizes >= np.maximum(0.4 * rates, _GENTLEST_TURN)[kinds]
    return turning * np.where(turns > 0, 1, 2)


def _infer_throttle(
    match: Match, drain: np.ndarray, fired: np.ndarray, known: np.ndarray
) -> np.ndarray:
    level = match.of_planes("throttle")
    change = _ahead(level) - level
    burning = known & ~fired & (drain >= _LEAST_BURN) & (drain <= _MOST_BURN)
    # A shot hides the afterburner's drain for that tick.
    burning |= fired & np.roll(burning, 1) & _ahead(burning)
    return np.where(change < 0, 2, (change > 0) | (burning & (level >= _FULL)))


def _shots(match: Match) -> tuple[np.ndarray, np.ndarray]:
    """Whether a new shot of the actor's, primary and secondary, is in their next plane's update."""
    kinds, first_rows = match.values["type"], match.snapshots.first_rows
    rows = np.flatnonzero(
        np.isin(kinds, _PRIMARY_SHOTS + _SECONDARY_SHOTS) & (match.actors != NONE)
    )
    rows = rows[np.argsort(match.values["uid"][rows], kind="stable")]
    updates = np.repeat(np.arange(len(first_rows) - 1), np.diff(first_rows))[rows]
    seen_before = updates - np.roll(updates, 1) == 1
    for column in (match.values["uid"][rows], kinds[rows], match.actors[rows]):
        seen_before &= column == np.roll(column, 1)
    rows, updates = rows[~seen_before], updates[~seen_before]

    keys = match.plane_actors() * len(first_rows) + match.plane_updates
    shooters = (
        np.searchsorted(keys, match.actors[rows].astype(np.int64) * len(first_rows) + updates) - 1
    )
    shooter_updates = match.plane_updates[shooters]
    own = (shooters >= match.plane_starts[match.actors[rows]]) & (
        match.frames[shooter_updates + 1] == match.frames[updates]
    )
    is_primary = np.isin(kinds[rows], _PRIMARY_SHOTS)
    primary, secondary = np.zeros((2, len(keys)), np.bool_)
    primary[shooters[own & is_primary]] = True
    secondary[shooters[own & ~is_primary]] = True
    return primary, secondary
