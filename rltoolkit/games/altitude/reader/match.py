"""`Match`: decoded updates, with who is who worked out. The tables are built from it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from rltoolkit.games.altitude.reader import pilots
from rltoolkit.games.altitude.reader.snapshots import Snapshots
from rltoolkit.games.altitude.schema import (
    PLANE_TYPES,
    SERVER_ID,
    SPECTATOR_TEAM,
    UNKNOWN_PLAYER_ID,
    MapLoadEvent,
)

#: Stands for an absent number, or an actor who is not known, until a table makes it null.
NONE = -1


@dataclass
class Player:
    """One holder of an id. ``joined`` and ``left`` are positions among the events."""

    #: Their ``set_player`` events, merged.
    details: Any
    joined: int
    left: int = NONE
    #: The last playing team that such an event gave them; a spectator team if there was none.
    team: int = NONE


@dataclass(frozen=True)
class Goal:
    #: Its position among the events.
    event: int
    team: int
    #: The scorer, and then those who assisted.
    actors: list[int]


class Match:
    """U updates with N objects and E events, and P rows that are an actor's plane.

    Attributes:
        frames: (U + 1,) the tick at which each update starts, and then the end.
        event_types, event_frames: (E,) each event's name and tick.
        map_load: the first such event, or an empty one.
        players: by actor.
        actors: (N,) each object's owner.
        is_plane: (N,) whether each object is a plane, with or without a known owner.
        plane_rows, plane_updates: (P,) by actor and then by time.
        plane_starts: (actors + 1,) where each actor's planes start.
        teams: (actors,) the last playing team on each one's plane, or else in an event.
        goals: in order.
        scores: (event, team, points) at each change of a team's total.
    """

    def __init__(self, snapshots: Snapshots) -> None:
        self.snapshots = snapshots
        self.values, self.absent, self.events = snapshots.values, snapshots.absent, snapshots.events
        self.frames = np.concatenate([[0], snapshots.durations.cumsum()])
        self.event_frames = self.frames[snapshots.event_updates]
        self.event_types = [event.WhichOneof("event") or "unknown" for event in self.events]
        self._positions: dict[str, list[int]] = {}
        for position, event_type in enumerate(self.event_types):
            self._positions.setdefault(event_type, []).append(position)
        self.map_load = next((load for _, load in self.of_type("map_load")), MapLoadEvent())

        self.players = self._players()
        self._takeovers = np.array(
            [(player.joined, player.details.id) for player in self.players], np.int64
        ).reshape(-1, 2)
        self.actors = self.actors_in("owner")
        self.is_plane = (self.values["type"].view(np.uint32) < PLANE_TYPES) & ~self.absent["type"]
        self.plane_rows, self.plane_updates, self.plane_starts = pilots.plane_rows(
            self.is_plane, self.actors, snapshots.first_rows, snapshots.durations, len(self.players)
        )
        self.teams = self._teams()
        self.goals = self._goals()
        self.scores = self._scores()
        # Kept so that pandas sees these arrays as shared, and copies a column before an edit.
        self.sharing_table: Any = None

    def of_type(self, *event_types: str) -> list[tuple[int, Any]]:
        """The position and content of each event of these types, in order."""
        positions = sorted(chain(*(self._positions.get(name, ()) for name in event_types)))
        return [(p, getattr(self.events[p], self.event_types[p])) for p in positions]

    def of_planes(self, field: str) -> np.ndarray:
        """(P,) a field of the actors' planes, 0 where it is absent."""
        return self.values[field].take(self.plane_rows)

    def planes_have(self, field: str) -> np.ndarray:
        return ~self.absent[field].take(self.plane_rows)

    def plane_actors(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.players)), np.diff(self.plane_starts))

    def continues(self) -> np.ndarray:
        """(P,) whether the same actor's next plane comes with no tick in between."""
        result = np.zeros(len(self.plane_rows), np.bool_)
        starts, ends = (
            self.frames.take(self.plane_updates),
            self.frames.take(self.plane_updates + 1),
        )
        result[:-1] = ends[:-1] == starts[1:]
        result[self.plane_starts[self.plane_starts > 0] - 1] = False
        return result

    def actors_in(self, field: str) -> np.ndarray:
        """(N,) the actor that an object field, which holds player ids, names."""
        takeovers = self._takeovers.copy()
        takeovers[:, 0] = self.snapshots.event_updates[takeovers[:, 0]]
        first_rows = self.snapshots.first_rows
        return pilots.resolve_ids(self.values[field], self.absent[field], first_rows, takeovers)

    def actors_at(self, events: Any, ids: Any) -> np.ndarray:
        """The actor that each id (or `NONE`) meant at its event; ``events`` must be sorted."""
        ids = np.asarray(ids, np.int64)
        first_rows = np.searchsorted(events, np.arange(len(self.events) + 1))
        return pilots.resolve_ids(ids.astype(np.int32), ids == NONE, first_rows, self._takeovers)

    def planes_before(self, events: Any, actors: np.ndarray) -> np.ndarray:
        """For each event, the position of its actor's last plane before it, or `NONE`."""
        updates = self.snapshots.event_updates[np.asarray(events, np.int64)]
        found = np.full(len(actors), NONE)
        order = np.argsort(actors, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(actors[order])) + 1):
            if len(group) and (actor := actors[group[0]]) != NONE:
                start, stop = self.plane_starts[actor : actor + 2]
                count = np.searchsorted(self.plane_updates[start:stop], updates[group])
                found[group] = np.where(count > 0, start + count - 1, NONE)
        return found

    def teams_at(self, events: Any, actors: np.ndarray) -> np.ndarray:
        """Each actor's team at an event: that of their last plane, since players change sides."""
        teams, known = np.full(len(actors), NONE), actors != NONE
        teams[known] = self.teams[actors[known]]
        planes = self.planes_before(events, actors)
        flown = np.flatnonzero(planes != NONE)
        on_plane = self.values["team"][self.plane_rows[planes[flown]]]
        teams[flown] = np.where(on_plane > SPECTATOR_TEAM, on_plane, teams[flown])
        return teams

    def _players(self) -> list[Player]:
        players: list[Player] = []
        held: dict[int, Player] = {}
        for position, event in self.of_type("set_player", "remove_player"):
            if not event.HasField("id") or event.id in (SERVER_ID, UNKNOWN_PLAYER_ID):
                continue
            if self.event_types[position] == "remove_player":
                if event.id in held:
                    held.pop(event.id).left = position
                continue
            if event.id not in held:
                held[event.id] = Player(type(event)(), position)
                players.append(held[event.id])
            player = held[event.id]
            player.details.MergeFrom(event)
            if event.HasField("team") and (
                event.team > SPECTATOR_TEAM or player.team <= SPECTATOR_TEAM
            ):
                player.team = event.team
        return players

    def _teams(self) -> np.ndarray:
        teams = np.array([player.team for player in self.players], np.int64)
        for actor in np.flatnonzero(np.diff(self.plane_starts)):
            rows = self.plane_rows[self.plane_starts[actor] : self.plane_starts[actor + 1]]
            flown = self.values["team"][rows[-1:]]
            if flown[0] <= SPECTATOR_TEAM:
                flown = self.values["team"][rows]
            teams[actor] = np.append(teams[actor], flown[flown > SPECTATOR_TEAM])[-1]
        return teams

    def _goals(self) -> list[Goal]:
        events = self.of_type("goal")
        positions = [position for position, event in events for _ in event.who_scored]
        actors = self.actors_at(positions, [id_ for _, event in events for id_ in event.who_scored])
        named = iter(zip(actors.tolist(), self.teams_at(positions, actors).tolist(), strict=True))
        goals = []
        for position, event in events:
            scorers = [next(named) for _ in event.who_scored]
            team = next((team for _, team in scorers if team > SPECTATOR_TEAM), NONE)
            stated = event.team if event.HasField("team") else team
            goals.append(Goal(position, stated, [actor for actor, _ in scorers]))
        return goals

    def _scores(self) -> list[tuple[int, int, int]]:
        goal_teams = {goal.event: goal.team for goal in self.goals}
        totals: dict[int, int] = {}
        scores = []
        for position, event in self.of_type("goal", "score_update"):
            if position in goal_teams:
                team = goal_teams[position]
                points = totals.get(team, 0) + 1
            else:
                team, points = optional(event, "team"), event.points
            if team != NONE and totals.get(team) != points:
                totals[team] = points
                scores.append((position, team, points))
        return scores

    def final_scores(self) -> dict[int, int]:
        """Points by team, for every team that flew or scored."""
        flew = self.teams[(np.diff(self.plane_starts) > 0) & (self.teams > SPECTATOR_TEAM)]
        totals = dict.fromkeys(flew.tolist(), 0) | {team: points for _, team, points in self.scores}
        return dict(sorted(totals.items()))


def optional(message: Any, field: str) -> int:
    value: int = getattr(message, field)
    return value if value or message.HasField(field) else NONE


def text(message: Any, field: str) -> str | None:
    """A string field, or None. The runtime gives bytes where it is not UTF-8."""
    if not message.HasField(field):
        return None
    value = getattr(message, field)
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
