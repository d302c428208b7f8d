"""The arena's scripted player."""

from __future__ import annotations

import cmath
import math
from collections import deque
from collections.abc import Sequence
from random import Random

from rltoolkit.games.ntt.constants import NATIVE_FPS, NO_MOVE, Input
from rltoolkit.games.ntt.features import VERSION
from rltoolkit.games.ntt.features.kernel import STARTS, UNIT
from rltoolkit.games.ntt.features.way import in_sight
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.things import WEAPONS, Player
from rltoolkit.games.ntt.sim.world import MUTATIONS, World

#: A fifth of a second, about a person's reaction time.
HUMAN_DELAY_SECONDS = 0.2

_TOO_NEAR, _TOO_FAR, _FIRING_RANGE = 70.0, 140.0, 190.0
_CIRCLING_RANGE, _WALL_MARGIN = 220.0, 48.0
_LEAD_SPEED = 3.3
_DANGER_WIDTH, _DANGER_TICKS = 12.0, 16.0
# Standard deviations of a person's aim, in degrees, and of their sense of range, in pixels.
_AIM_JITTER, _RANGE_JITTER = 1.5, 8.0
_NOTICES, _WOBBLE = 220.0, 0.15  # Pixels, and radians.
_PICKS_WITHIN, _TICKS_BETWEEN_PICKS = 27.0, 20
_CLICK_TICKS, _TICKS_BETWEEN_CLICKS = (1.5, 3.5), (5.5, 8.5)


class ScriptedPlayer:
    """Fights the nearest enemy in sight, and otherwise takes the way to the next or to the portal.

    On the way it opens each chest, and picks up any weapon of a higher tier than its own.
    It circles that enemy at a distance, leads its aim and sidesteps shots that would still hit.
    It clicks about four times a second, a little unevenly, unless its weapon is automatic.
    What it decides on seeing a frame it does ``delay`` frames later.
    """

    def __init__(self, seed: int, delay: int, *, slot: int = 0) -> None:
        self._random = Random(seed)
        self._slot = slot
        self._decided = deque([Input()] * delay)
        self._aim = self._click_ends = self._next_click = self._next_pick = 0.0
        self._firing_range = _FIRING_RANGE

    def act(self, world: World) -> Input:
        self._decided.append(self._decide(world, world.players[self._slot]))
        return self._decided.popleft()

    @staticmethod
    def choose(offer: Sequence[int]) -> int:
        """The position of its favourite. It likes mutations in the order of `MUTATIONS`."""
        return offer.index(min(offer, key=MUTATIONS.index))

    def _decide(self, world: World, me: Player) -> Input:
        near = sorted((each for each in _offsets(world, me) if abs(each) < _NOTICES), key=abs)
        ground = world.ground
        for target in near:
            if in_sight(ground, me.x, me.y, target.real, target.imag):
                return self._fight(world, me, target)
        seen, starts = sight.observations(world.alone)[0], STARTS[VERSION]
        better, _, _, distance = seen[starts["upgrades"] :][:4]
        goals = "weapon_way", "chest_way", "way"
        way = next((seen[starts[goal] :] for goal in goals if seen[starts[goal]]), None)
        if way is None or world.in_menu:
            return Input(aim=self._aim)
        heading = complex(way[1], way[2])
        self._aim = (_degrees(heading) + self._random.gauss(0, _AIM_JITTER)) % 360
        # Without the wobble it could press against a corner for ever.
        heading *= cmath.rect(1, self._random.gauss(0, _WOBBLE))
        # It presses on the way there, since it is that late.
        now = world.frame * NATIVE_FPS / world.physics.fps
        close = better and UNIT * distance < self._random.gauss(_PICKS_WITHIN, _RANGE_JITTER)
        pick = bool(close and now >= self._next_pick)
        self._next_pick = now + _TICKS_BETWEEN_PICKS if pick else self._next_pick
        return Input(_move(_sidestep(world, me) or heading), self._aim, pick=pick)

    def _fight(self, world: World, me: Player, target: complex) -> Input:
        distance = max(abs(target), 1e-6)
        toward = target / distance
        wish = toward * ((distance > _TOO_FAR) - (distance < _TOO_NEAR))
        if distance < _CIRCLING_RANGE:
            wish += toward * 1j
        if wish:
            walls, _ = world.surroundings(self._slot)
            for side, wall in zip((1, -1j, -1, 1j), walls, strict=True):
                wish -= side * 0.8 * (wall < _WALL_MARGIN)
        if wish:  # Aim from where it will be by the time that it fires.
            ticks = (len(self._decided) + 1) * NATIVE_FPS / world.physics.fps
            target -= wish / abs(wish) * ticks * _LEAD_SPEED
        wish = _sidestep(world, me) or wish
        self._aim = (_degrees(target) + self._random.gauss(0, _AIM_JITTER)) % 360
        if world.frame % world.physics.fps == 0:
            self._firing_range = self._random.gauss(_FIRING_RANGE, _RANGE_JITTER)
        fire = distance < self._firing_range and self._is_down(world, me)
        return Input(_move(wish), self._aim, fire)

    def _is_down(self, world: World, me: Player) -> bool:
        now = world.frame * NATIVE_FPS / world.physics.fps
        if now >= self._next_click:
            self._click_ends = now + self._random.uniform(*_CLICK_TICKS)
            self._next_click = now + self._random.uniform(*_TICKS_BETWEEN_CLICKS)
        return now < self._click_ends or WEAPONS[me.weapon].automatic


def _offsets(world: World, me: Player) -> list[complex]:
    """Each enemy's, with east real and south imaginary."""
    return [complex(enemy.x - me.x, enemy.y - me.y) for enemy in world.enemies]


def _move(wish: complex) -> int:
    return round(_degrees(wish) / 45) % 8 if abs(wish) > 0.1 else NO_MOVE


def _degrees(direction: complex) -> float:
    return math.degrees(math.atan2(-direction.imag, direction.real))


def _sidestep(world: World, me: Player) -> complex:
    """The way out of the path of the shot that will arrive first, or 0."""
    soonest, way_out = _DANGER_TICKS, 0j
    for shot in world.shots:
        if shot.shooter:
            velocity = complex(shot.hspeed, shot.vspeed)
            # In ticks of its flight: how far ahead of it the player is, and how far to its side.
            offset = complex(me.x - shot.x, me.y - shot.y) / velocity
            if 0 < offset.real < soonest and abs(offset.imag * velocity) < _DANGER_WIDTH:
                soonest = offset.real
                way_out = velocity / abs(velocity) * math.copysign(1, offset.imag) * 1j
    return way_out
