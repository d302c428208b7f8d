"""A match on the stand-in: its pilots, its clock, and the `Update` messages that describe it."""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.features.kernel import LAYOUT, WIDTH, geometry_walls, observe
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM, GameEvent, ObjectType, Perk
from rltoolkit.games.altitude.sim import physics
from rltoolkit.games.altitude.sim.pilot import SIGHT, decide
from rltoolkit.games.altitude.sim.terrain import make_map
from rltoolkit.games.altitude.sim.wire import encode_objects

MOST_A_TEAM = 4
SERVER_NAME = "rltoolkit stand-in (synthetic)"

_KIND = ObjectType
#: Cruising speed, degrees a tick, hit points, primary, secondary and red perk.
PLANES = {
    "loopy": (7.8, 6.0, 90, _KIND.TRACKER_MISSILE, _KIND.EMP_CAPSULE, Perk.TRACKER),
    "bomber": (7.0, 4.8, 125, _KIND.GRENADE, _KIND.SUPPRESSOR_SHOT, Perk.SUPPRESSOR),
    "explodet": (6.6, 4.5, 145, _KIND.DIRECTOR_ROCKET, _KIND.DIRECTOR_MINE, Perk.DIRECTOR),
    "biplane": (7.6, 5.5, 100, _KIND.BIPLANE_PRIMARY, _KIND.BIPLANE_SECONDARY, Perk.DOGFIGHTER),
    "miranda": (7.4, 5.2, 105, _KIND.TRICKSTER_SHOT, physics.WARP, Perk.TRICKSTER),
}

# More than can be in the air, or can happen in one tick.
_SHOTS_A_PLANE, _EVENTS_A_PLANE = 5, 16
_LAPSE_TICKS = 30
# In a lapse a pilot holds one of these, and so now and then stalls or meets a wall.
_LAPSE_KEYS = [
    turn | push for turn in (0, physics.LEFT, physics.RIGHT) for push in (0, physics.DOWN)
]
_STEERING = physics.LEFT | physics.RIGHT | physics.UP | physics.DOWN


@dataclass(frozen=True)
class Pilot:
    """A player in a match.

    Attributes:
        team: 3 (red, on the left) or 4 (blue).
        delay: the ticks between what the script sees and its keys taking effect.
        turn_rate: degrees a tick, in place of the plane's own.
        lapses: the share of the time for which it steers at random.
    """

    nick: str
    team: int
    plane: str = "loopy"
    delay: int = 0
    turn_rate: float | None = None
    lapses: float = 0.0

    def __post_init__(self) -> None:
        if self.team not in (RED_TEAM, BLUE_TEAM):
            raise ValueError(f"{self.nick}: the team must be 3 (red) or 4 (blue), not {self.team}.")
        if self.plane not in PLANES:
            raise ValueError(f"Unknown plane {self.plane!r}. Use {', '.join(PLANES)}.")
        if self.delay < 0:
            raise ValueError(f"The delay must be 0 ticks or more, not {self.delay}.")

    @property
    def account(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"rltoolkit synthetic pilot {self.nick}"))


def check_match(team_size: int, ticks: int) -> None:
    if team_size not in range(1, MOST_A_TEAM + 1) or ticks < 1:
        raise ValueError(f"team_size must be from 1 to {MOST_A_TEAM}, and ticks 1 or more.")


def draw_map(rng: np.random.Generator) -> int:
    """A seed for a `Match`. The sample's maps have the smallest, and are never drawn."""
    return int(rng.integers(1_000_000, 2**31))


class Match:
    """A seeded ball game. A pilot's player id is its position in ``pilots``.

    Attributes:
        objects: the current snapshot, with the columns of `physics.SNAPSHOT_FIELDS`.
        sights: (pilots, features), what each has on screen; zeros for one with no plane.
        scripted_keys: the `Controls` bits that each script gives on the next `step`.
        events: this tick's rows of kind, player, player and amount.
        score: goals by team.
    """

    def __init__(
        self,
        pilots: Sequence[Pilot],
        seed: int,
        *,
        respawn_ticks: int = 60,
        controls: bool = True,
        started: datetime = datetime(2025, 1, 1, tzinfo=UTC),
    ) -> None:
        """Without ``controls``, the updates are those of an older protocol that lacks them."""
        teams = [pilot.team for pilot in pilots]
        if not pilots or max(map(teams.count, teams)) > MOST_A_TEAM:
            raise ValueError(f"The stand-in takes 1 pilot or more, and up to {MOST_A_TEAM} a team.")
        self.pilots, self.seed = tuple(pilots), seed
        self.geometry = make_map(seed)
        self.tick = 0
        self.score = {RED_TEAM: 0, BLUE_TEAM: 0}
        self._controls, self._started = controls, started
        self._rng = np.random.default_rng([seed, 1])
        self.walls = geometry_walls(self.geometry)
        self._size = float(self.geometry.max_x), float(self.geometry.max_y)

        count = len(pilots)
        self._world = self._new_world(respawn_ticks)
        self._planes = _new_planes(pilots)
        self._shots = np.zeros(_SHOTS_A_PLANE * count, physics.SHOT)
        self._event_rows = np.zeros((_EVENTS_A_PLANE * count, 4), np.int64)
        rows = count + len(self._shots) + 3
        self._snapshots = np.zeros((2, rows, len(physics.SNAPSHOT_FIELDS)))
        self._spans = np.array([(player, 0, rows, 0, rows, 1) for player in range(count)], np.int64)
        self.objects = self._before = self._snapshots[1, :0]
        self.sights = np.zeros((count, WIDTH), np.float32)
        self._sight_records = self.sights.view(SIGHT)[:, 0]
        self.scripted_keys = np.zeros(count, np.int64)
        self._pending = {i: deque([0] * p.delay) for i, p in enumerate(pilots) if p.delay}
        self._lapses: dict[int, int] = {}
        self._lapsing = [(i, pilot.lapses) for i, pilot in enumerate(pilots) if pilot.lapses]
        self._advance()  # Everyone spawns.

    def _new_world(self, respawn_ticks: int) -> np.ndarray:
        world = np.zeros(1, physics.WORLD)
        world["width"], world["height"] = self._size
        world["ball_x"], world["ball_y"] = self._size[0] / 2, 0.6 * self._size[1]
        world[["carrier", "thrower", "passer"]] = physics.NOBODY
        world["random"], world["respawn_ticks"] = self._rng.integers(1, 2**31 - 1), respawn_ticks
        return world

    def step(self, keys: Mapping[int, int] | None = None) -> None:
        """Play one tick. ``keys`` gives the `Controls` of players who leave the script."""
        for player, pressed in (keys or {}).items():
            self.scripted_keys[player] = pressed
        self.tick += 1
        self._advance()

    def _advance(self) -> None:
        world, planes, shots, keys = self._world, self._planes, self._shots, self.scripted_keys
        count = physics.advance(world, planes, shots, self.walls, keys, self._event_rows)
        self.events: list[list[int]] = self._event_rows[:count].tolist() if count else []
        for kind, scorer, _, _ in self.events:
            if kind == physics.GOAL_EVENT:
                self.score[self.pilots[scorer].team] += 1

        rows = self._snapshots[self.tick % 2]
        self._before = self.objects
        self.objects = rows[: physics.snapshot(world, planes, shots, rows)]
        self._observe(self._spans, True, self.sights)
        decide(self._sight_records, keys)
        if self._lapsing:
            self._lapse()
        for player, pending in self._pending.items():
            pending.append(keys[player])
            keys[player] = pending.popleft()

    def _lapse(self) -> None:
        if self.tick % _LAPSE_TICKS == 0:
            lapsed = [player for player, share in self._lapsing if self._rng.random() < share]
            self._lapses = {player: int(self._rng.choice(_LAPSE_KEYS)) for player in lapsed}
        for player, held in self._lapses.items():
            self.scripted_keys[player] = self.scripted_keys[player] & ~_STEERING | held

    def _observe(self, spans: np.ndarray, on_screen: bool, out: np.ndarray) -> None:
        observe(self.objects, self._before, spans, self.walls, *self._size, on_screen, LAYOUT, out)

    def observation(self, player: int, on_screen: bool = True) -> np.ndarray:
        """A new array of one player's features."""
        row = self.sights[player : player + 1].copy()
        if not on_screen:
            self._observe(self._spans[player : player + 1], False, row)
        return row[0]

    def flying(self, player: int) -> bool:
        return bool(self._planes["alive"][player])

    def team(self, player: int) -> int:
        return self.pilots[player].team

    def script(self, player: int) -> int:
        return int(self.scripted_keys[player])

    def reward(self, player: int) -> float:
        """This tick's, by the rule of a replay's ``steps``."""
        total = 0
        for kind, first, second, _ in self.events:
            if kind == physics.KILL_EVENT:
                total += (first == player) - (second == player)
            elif kind == physics.GOAL_EVENT:
                total += 1 if self.pilots[first].team == self.pilots[player].team else -1
        return float(total)

    def update(self, extra_events: Sequence[Any] = ()) -> bytes:
        """This tick as a serialized `Update`. The first one brings the map and the players."""
        body = encode_objects(self.objects, self._controls)
        if self.tick and not self.events and not extra_events:
            return body
        events = [*self._game_events(), *extra_events]
        return body + schema.Update(events=events).SerializeToString()

    def opening_update(self) -> bytes:
        """This tick's objects after the map and the players, to start a recording in mid-match."""
        events = schema.Update(events=self._introductions()).SerializeToString()
        return encode_objects(self.objects, self._controls) + events

    def wire_id(self, player: int) -> int:
        return player

    def _introductions(self) -> Iterator[Any]:
        yield GameEvent(
            map_load={
                "map": self.geometry,
                "name": f"ball_synthetic_{self.seed}",
                "server": SERVER_NAME,
                "datetime": self._started.strftime(schema.DATETIME_FORMAT),
                "protocol_version": "0.3.2" if self._controls else "0.3.1",
            }
        )
        for player, pilot in enumerate(self.pilots):
            facts = {"name": pilot.nick, "team": pilot.team, "vapor": pilot.account}
            yield GameEvent(set_player={"id": player, **facts})

    def _game_events(self) -> Iterator[Any]:
        if self.tick == 0:
            yield from self._introductions()
        for kind, first, second, amount in self.events:
            if kind == physics.DAMAGE_EVENT:
                yield GameEvent(damage={"source": first, "target": second, "amount": amount})
            elif kind == physics.KILL_EVENT:
                killer = None if first == physics.NOBODY else first
                yield GameEvent(kill={"who_killed": killer, "who_died": second})
            else:
                scorers = [player for player in (first, second) if player != physics.NOBODY]
                yield GameEvent(goal={"who_scored": scorers})


def _new_planes(pilots: Sequence[Pilot]) -> np.ndarray:
    planes = np.zeros(len(pilots), physics.PLANE)
    fields = ["cruise", "turn_rate", "hit_points", "primary_type", "secondary_type", "red_perk"]
    for plane, pilot in zip(planes, pilots, strict=True):
        for field, value in zip(fields, PLANES[pilot.plane], strict=True):
            plane[field] = value
        plane["turn_rate"] = pilot.turn_rate or plane["turn_rate"]
        plane["type"], plane["team"] = ObjectType[pilot.plane.upper()], pilot.team
    planes["green_perk"] = planes["blue_perk"] = Perk.NONE
    return planes
