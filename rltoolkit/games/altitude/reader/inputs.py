"""What each pilot pressed: the recorded ``controls`` where reliable, or else an inference.

Arrays here have a value for each of a `Match`'s planes. No turn rate or cost of a weapon is
assumed: each replay's own motion gives them.
"""

from __future__ import annotations

import re

import numpy as np

from rltoolkit._compile import allocation_free
from rltoolkit.games.altitude.reader.match import NONE, Match, optional, text
from rltoolkit.games.altitude.schema import (
    PLANE_TYPES,
    SOUND_CONTROLS_VERSION,
    TICKS_PER_SECOND,
    Controls,
    ObjectType,
)

HEADS = ("turn", "throttle", "primary", "secondary", "powerup")
#: In place of a lag, this marks a pilot whose recorded controls are not used.
INFERRED = -1

# A longer step, in pixels a tick, is a respawn or a teleport.
_LONGEST_STEP = 25
# Tenths of a degree a tick. A sharper turn is a bounce, and a gentler one is drift.
_SHARPEST_TURN, _GENTLEST_TURN = 300, 2
# This share of the turning keys must show in the motion, and the keys must explain this share of
# all the rotation.
_LEAST_AGREEMENT = 0.8
_FEWEST_TURNING_TICKS = 5
_LEAST_SHARE_OF_RATE = 0.4
_FEWEST_RELOADS = 3
# Nobody is taken to have held a key for more ticks than this while nothing happened.
_LONGEST_HOLD = TICKS_PER_SECOND
_LONGEST_RELOAD = 3 * TICKS_PER_SECOND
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
    "primary": "from new shots, taken as held between those that come as fast as they can, "
    "and as unknown while the weapon could not fire; for Miranda, from her charge",
    "secondary": "from new shots in the same way, and from Miranda's warps",
    "powerup": "from the loss of the powerup, except the ball's at a goal",
}


def _ahead(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1)


def control_lags(match: Match) -> np.ndarray:
    """(actors,) how many updates after an input ``controls`` shows it: 0, 1 or `INFERRED`.

    A recorder may write the keys that led to a state, or those pressed on seeing it. The motion
    tells which, and whether this pilot's keys were recorded at all.
    """
    lags = np.full(len(match.players), INFERRED)
    numbers = re.findall(r"[0-9]{1,9}", text(match.map_load, "protocol_version") or "")
    if tuple(map(int, numbers[:3])) < SOUND_CONTROLS_VERSION or not len(match.plane_rows):
        return lags
    tallies = np.zeros((len(lags), 2, 4), np.int64)
    planes = match.snapshots.first_rows, match.is_plane, match.actors
    fields = match.values["angle"], match.values["stalled"], match.values["controls"]
    _tally_turns(*planes, *fields, np.full(len(lags), NONE), tallies)
    pressed, confirmed, rotation, explained = tallies.transpose(2, 0, 1)
    agreement = np.minimum(confirmed / pressed.clip(1), explained / rotation.clip(1))
    agreement[confirmed < _FEWEST_TURNING_TICKS] = 0
    sound = agreement.max(axis=1) >= _LEAST_AGREEMENT
    # One recorder wrote them all, so one lag serves all. A tie goes to the keys that led here.
    same_update, next_update = agreement[sound].sum(axis=0)
    lags[sound] = next_update >= same_update
    return lags


@allocation_free
def _tally_turns(
    first_rows: np.ndarray,
    is_plane: np.ndarray,
    actors: np.ndarray,
    angles: np.ndarray,
    stalled: np.ndarray,
    controls: np.ndarray,
    last_rows: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Add to ``tallies``, which is (actors, 2 lags, 4 sums).

    The sums are the ticks with a turning key, those of them on which the plane turned that way,
    all rotation, and the rotation in the key's direction. Stalls and bounces are left out, since
    they turn a plane whatever is pressed.
    """
    for update in range(len(first_rows) - 1):
        earliest, first = first_rows[max(update - 1, 0)], first_rows[update]
        # Unsigned indices spare numba's test for negative ones.
        for row in range(np.uint64(first), np.uint64(first_rows[update + 1])):
            if not is_plane[row] or actors[row] < 0:
                continue
            actor = np.uint64(actors[row])
            last, last_rows[actor] = last_rows[actor], row
            if not earliest <= last < first:
                continue
            before = np.uint64(last)
            turn = angles[row] - angles[before]
            turn += 3600 * ((turn < -1800) - (turn > 1800))
            if stalled[before] or stalled[row] or abs(turn) > _SHARPEST_TURN:
                continue
            for lag in range(2):
                keys = controls[row if lag else before]
                way = (keys & 1) - (keys >> 1 & 1)
                tallies[actor, lag, 0] += way != 0
                tallies[actor, lag, 1] += way * turn > 0
                tallies[actor, lag, 2] += abs(turn)
                tallies[actor, lag, 3] += max(way * turn, 0)


class Motion:
    """How each plane leads to the next.

    Attributes:
        same_life: the actor's next plane follows at once, with no death or change of type.
        smooth: ``same_life``, and it is no farther than a plane flies.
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
    lag = np.repeat(lags.astype(np.int8), np.diff(match.plane_starts))
    controls = (match.of_planes("controls") & 0x7F).astype(np.int8)
    controls[~match.planes_have("controls")] = NONE
    controls = np.where(lag == 0, controls, np.where(motion.next_tick, _ahead(controls), NONE))
    # The last place in each table, which NONE indexes, is for controls that are not known.
    tables = {head: np.append(v, NONE) for head, v in _split(np.arange(0x80)).items()}
    positions = controls.astype(np.intp)
    recorded = {head: table.astype(np.int8).take(positions) for head, table in tables.items()}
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
    energy = match.of_planes("ammo")
    drain = energy - _ahead(energy)
    # Any other jump is the game's doing, such as a reset after a goal.
    warped = (motion.kinds == ObjectType.MIRANDA) & ~motion.smooth & (drain > _MOST_BURN)
    flying = motion.next_tick & (motion.smooth | warped)

    def known(field: str) -> np.ndarray:
        return flying & match.planes_have(field) & _ahead(match.planes_have(field))

    primary, secondary = _shots(match)
    secondary |= warped
    charges, charging = _charge(match, motion)
    throttle = _infer_throttle(match, drain, primary | secondary | charging, known("ammo"))
    primary, secondary = (
        _trigger(motion, shots & flying, energy) for shots in (primary, secondary)
    )
    carrying = match.planes_have("powerup")
    used = carrying & ~_ahead(carrying) & ~_ball_taken_at_a_goal(match, motion)
    return {
        "turn": _infer_turn(match, motion.kinds, known("angle")),
        "throttle": np.where(known("throttle"), throttle, NONE),
        "primary": np.where(flying, np.where(charges, charging, primary), NONE),
        "secondary": np.where(flying, secondary, NONE),
        "powerup": np.where(flying, used, NONE),
    }


def _charge(match: Match, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Whether this is a Miranda who charges in this life, and whether she does so now.

    She holds the key to charge, and the shot leaves when she lets go. Her laser has no charge.
    """
    charge = np.where(motion.kinds == ObjectType.MIRANDA, match.of_planes("charge"), 0)
    lives = np.cumsum(~np.roll(motion.same_life, 1))
    charging = motion.same_life & (_ahead(charge) > 0) & (_ahead(charge) >= charge)
    return np.bincount(lives, charge > 0)[lives] > 0, charging


def _ball_taken_at_a_goal(match: Match, motion: Motion) -> np.ndarray:
    """Whether this plane has the ball, and a goal falls between its catch and the next tick."""
    has_ball = match.of_planes("powerup") == ObjectType.BALL
    carried = np.flatnonzero(has_ball)
    caught = ~np.roll(has_ball & motion.same_life, 1)[carried]
    catches = carried[np.maximum.accumulate(np.where(caught, np.arange(len(carried)), 0))]
    goals = match.event_frames[[goal.event for goal in match.goals]]
    by_the_catch, by_the_next_tick = (
        np.searchsorted(goals, match.frames[updates], side="right")
        for updates in (match.plane_updates[catches], match.plane_updates[carried] + 1)
    )
    has_ball[carried] = by_the_next_tick > by_the_catch
    return has_ball


def _infer_turn(match: Match, kinds: np.ndarray, known: np.ndarray) -> np.ndarray:
    angles = match.of_planes("angle")
    turns = (_ahead(angles) - angles + 1800) % 3600 - 1800
    sizes = np.abs(turns)
    known = known & (sizes <= _SHARPEST_TURN)
    typical = known & (match.of_planes("stalled") == 0)
    rates = np.zeros(PLANE_TYPES)
    for kind in range(PLANE_TYPES):
        # Weighted by rotation, the median is the turn rate however seldom the pilots turn.
        counts = np.bincount(sizes[typical & (kinds == kind)], minlength=1)
        rotation = (counts * np.arange(len(counts))).cumsum()
        rates[kind] = np.searchsorted(rotation, rotation[-1] / 2)
    turning = sizes >= np.maximum(_LEAST_SHARE_OF_RATE * rates, _GENTLEST_TURN)[kinds]
    return np.where(known, turning * np.where(turns > 0, 1, 2), NONE)


def _trigger(motion: Motion, shots: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """1 at a shot, 0 where the weapon could have fired and did not, and otherwise `NONE`.

    Between two shots that came as fast as the weapon allows, the key counts as held.
    """
    lives, ticks = np.cumsum(~np.roll(motion.next_tick, 1)), np.arange(len(shots))
    last_shot = np.maximum.accumulate(np.where(shots, ticks, 0))
    since = np.where(shots[last_shot] & (lives[last_shot] == lives), ticks - last_shot, np.inf)
    edges, unable = np.zeros(len(shots) + 1, np.int64), np.zeros(len(shots), np.bool_)
    for kind in range(PLANE_TYPES):
        if not len(fired := np.flatnonzero(shots & (motion.kinds == kind))):
            continue
        paired = lives[fired[:-1]] == lives[fired[1:]]
        first, second = fired[:-1][paired], fired[1:][paired]
        gaps, cost = second - first, np.median(energy[fired] - _ahead(energy)[fired])
        # The shortest gap is no less than the reload time, and is that time if it recurs.
        shortest = gaps.min(initial=_LONGEST_RELOAD)
        unable |= (motion.kinds == kind) & ((since < shortest) | (energy < cost))
        reloading = (gaps == shortest) & ((gaps == shortest).sum() >= _FEWEST_RELOADS)
        burst = (reloading | (energy[second - 1] < cost)) & (gaps <= _LONGEST_HOLD)
        edges[first[burst]] += 1
        edges[second[burst]] -= 1
    return np.where(shots | (edges.cumsum()[:-1] > 0), 1, np.where(unable, NONE, 0))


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
