"""The tables that come from a replay's events.

In each, an actor is null where the file names the server, nobody, or a player it never announced.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.games.altitude.reader.columns import named, scaled, table, whole, words
from rltoolkit.games.altitude.reader.match import NONE, Match, optional, text
from rltoolkit.games.altitude.schema import PLANE_TYPES, SPECTATOR_TEAM, GameEvent

_TYPES = [*(field.name for field in GameEvent.DESCRIPTOR.fields), "unknown"]
_TYPE_CODES = {name: code for code, name in enumerate(_TYPES)}

# For each type of event, the columns that it fills and the fields that they come from.
_NUMBERS = {
    "chat": {"actor_id": "sender"},
    "set_player": {"actor_id": "id", "team": "team"},
    "remove_player": {"actor_id": "id"},
    "kill": {"actor_id": "who_killed", "target_id": "who_died"},
    "damage": {"actor_id": "source", "target_id": "target", "amount": "amount", "angle": "angle"},
    "score_update": {"team": "team", "points": "points"},
}
_TEXTS = {"chat": "message", "map_load": "name", "set_player": "name", "meta": "data"}


@cache
def _type_dtype() -> pd.CategoricalDtype:
    return pd.CategoricalDtype(_TYPES)


def outline(match: Match) -> pd.DataFrame:
    """The ``frame``, ``type`` and ``text`` of `events`."""
    texts: list[str | None] = [None] * len(match.events)
    for event_type, field in _TEXTS.items():
        for position, event in match.of_type(event_type):
            texts[position] = text(event, field)
    codes = np.array([_TYPE_CODES[name] for name in match.event_types], np.int8)
    types = pd.Categorical.from_codes(codes, dtype=_type_dtype(), validate=False)
    return table(frame=match.event_frames.copy(), type=types, text=words(texts))


def nicks(match: Match) -> pd.DataFrame:
    """The ``actor`` and ``nick`` of `players`."""
    names = [text(player.details, "name") for player in match.players]
    return table(actor=np.arange(len(names)), nick=words(names))


def events(match: Match) -> pd.DataFrame:
    """A row for each recorded event, in order.

    ``frame``. ``type``: ``"chat"``, ``"map_load"``, ``"set_player"``, ``"remove_player"``,
        ``"goal"``, ``"kill"``, ``"damage"``, ``"meta"``, ``"score_update"`` or ``"unknown"``.
    ``actor``: who spoke, joined, left, scored, killed or did the damage. ``target``: to whom.
    ``team``: of a ``goal``, ``set_player`` or ``score_update``. ``points``: its new total.
    ``amount``, ``angle``: of damage, in hit points and degrees.
    ``text``: the chat message, the map's or the player's name, or the meta data.
    ``actor_id``, ``target_id``: the reused ids that the file has; 4294967295 is the server.
    """
    count = len(match.events)
    numbers = {column: np.full(count, NONE) for fields in _NUMBERS.values() for column in fields}
    for event_type, fields in _NUMBERS.items():
        found = match.of_type(event_type)
        positions = np.array([position for position, _ in found], np.int64)
        for column, field in fields.items():
            get = attrgetter(field)  # `optional` written out, to save thousands of calls.
            numbers[column][positions] = [get(e) if e.HasField(field) else NONE for _, e in found]
    for goal in match.goals:
        numbers["team"][goal.event] = goal.team
        numbers["actor_id"][goal.event] = next(iter(match.events[goal.event].goal.who_scored), NONE)
    outlined = outline(match)
    return table(
        frame=outlined["frame"],
        type=outlined["type"],
        actor=whole(match.actors_at(np.arange(count), numbers["actor_id"])),
        target=whole(match.actors_at(np.arange(count), numbers["target_id"])),
        team=whole(numbers["team"]),
        points=whole(numbers["points"]),
        amount=np.where(numbers["amount"] == NONE, np.nan, numbers["amount"] / 10),
        angle=np.where(numbers["angle"] == NONE, np.nan, numbers["angle"] / 10),
        text=outlined["text"],
        actor_id=whole(numbers["actor_id"]),
        target_id=whole(numbers["target_id"]),
    )


@dataclass(frozen=True)
class Kills:
    """(K,) arrays, a value for each kill event."""

    events: np.ndarray
    killers: np.ndarray
    victims: np.ndarray
    killer_teams: np.ndarray
    victim_teams: np.ndarray
    crash: np.ndarray

    @classmethod
    def of(cls, match: Match) -> Kills:
        found = match.of_type("kill")
        positions = np.array([position for position, _ in found], np.int64)
        killer_ids = np.array([optional(event, "who_killed") for _, event in found], np.int64)
        killers = match.actors_at(positions, killer_ids)
        victims = match.actors_at(positions, [optional(event, "who_died") for _, event in found])
        teams = match.teams_at(positions, killers), match.teams_at(positions, victims)
        return cls(positions, killers, victims, *teams, killer_ids == NONE)

    @property
    def team_kill(self) -> np.ndarray:
        shared = (self.killer_teams == self.victim_teams) & (self.killer_teams > SPECTATOR_TEAM)
        return shared & (self.killers != self.victims)

    @property
    def of_an_enemy(self) -> np.ndarray:
        return (self.killers != NONE) & (self.killers != self.victims) & ~self.team_kill


def _last_seen(match: Match, planes: np.ndarray, field: str) -> tuple[np.ndarray, np.ndarray]:
    """A field of planes from `Match.planes_before`, and where it is absent."""
    values, absent = np.zeros(len(planes), np.int32), planes == NONE
    known = np.flatnonzero(~absent)
    rows = match.plane_rows[planes[known]]
    values[known], absent[known] = match.values[field][rows], match.absent[field][rows]
    return values, absent


def _plane_and_place(match: Match, planes: np.ndarray) -> tuple[Any, dict[str, np.ndarray]]:
    place = {axis: scaled(*_last_seen(match, planes, f"position_{axis}"), 2) for axis in "xy"}
    return named(*_last_seen(match, planes, "type"), "kind"), place


def kills(match: Match) -> pd.DataFrame:
    """A row for each death.

    ``frame``. ``actor``, ``team``, ``plane``: the killer's. ``target``, ``target_team``,
    ``target_plane``, ``x``, ``y``: the victim's, as last seen. ``crash``: there was no killer.
    ``team_kill``: the killer was another player of the same team.
    """
    found = Kills.of(match)
    plane, _ = _plane_and_place(match, match.planes_before(found.events, found.killers))
    target_plane, place = _plane_and_place(match, match.planes_before(found.events, found.victims))
    return table(
        frame=match.event_frames[found.events],
        actor=whole(found.killers),
        team=whole(found.killer_teams),
        plane=plane,
        target=whole(found.victims),
        target_team=whole(found.victim_teams),
        target_plane=target_plane,
        **place,
        crash=found.crash,
        team_kill=found.team_kill,
    )


def goals(match: Match) -> pd.DataFrame:
    """A row for each goal.

    ``goal``: 0, 1, ... ``frame``. ``team``: null if neither the file nor a known player tells.
    ``actor``, ``plane``, ``x``, ``y``: the scorer's, as last seen. ``assists``: how many.
    """
    positions = np.array([goal.event for goal in match.goals], np.int64)
    scorers = np.array([next(iter(goal.actors), NONE) for goal in match.goals], np.int64)
    plane, place = _plane_and_place(match, match.planes_before(positions, scorers))
    return table(
        goal=np.arange(len(positions)),
        frame=match.event_frames[positions],
        team=whole([goal.team for goal in match.goals]),
        actor=whole(scorers),
        plane=plane,
        **place,
        assists=np.array([len(goal.actors[1:]) for goal in match.goals], np.int64),
    )


def assists(match: Match) -> pd.DataFrame:
    """A row for each assist: ``goal`` (as in `goals`), ``frame``, ``actor``, ``plane``."""
    rows = [
        (n, goal.event, actor) for n, goal in enumerate(match.goals) for actor in goal.actors[1:]
    ]
    numbers, positions, actors = np.array(rows, np.int64).reshape(-1, 3).T.copy()
    plane, _ = _plane_and_place(match, match.planes_before(positions, actors))
    return table(
        goal=numbers, frame=match.event_frames[positions], actor=whole(actors), plane=plane
    )


def scores(match: Match) -> pd.DataFrame:
    """A row for each change of a team's total: ``frame``, ``team``, ``points``."""
    positions, teams, points = np.array(match.scores, np.int64).reshape(-1, 3).T.copy()
    return table(frame=match.event_frames[positions], team=teams, points=points)


def players(match: Match, winner: int, input_sources: list[str | None]) -> pd.DataFrame:
    """A row for each player, spectators too. One who leaves and comes back has two.

    ``actor``: 0, 1, ... as in the other tables. ``nick``: their last. ``account``: the UUID that
        identifies a person across games. ``team``: the last they flew for. ``level``, ``ace_rank``.
    ``plane``: the kind they flew longest. ``won``: null if they never flew or nobody won.
    ``joined``, ``left``: frames; ``left`` is null if they stayed. ``frames_alive``.
    ``kills`` (of enemies), ``deaths``, ``goals``, ``assists``.
    ``inputs``: ``"recorded"`` or ``"inferred"``. ``id``: the reused id that the file has.
    """
    count, details = len(match.players), [player.details for player in match.players]

    def tally(actors: Any) -> np.ndarray:
        return np.bincount(np.asarray(actors, np.int64) + 1, minlength=count + 1)[1:]

    cells = match.plane_actors() * PLANE_TYPES + match.of_planes("type")
    ticks = np.bincount(cells, match.snapshots.durations[match.plane_updates], count * PLANE_TYPES)
    ticks = ticks.reshape(count, PLANE_TYPES).astype(np.int64)
    grounded = ~ticks.any(axis=1)
    frames, found = np.append(match.event_frames, NONE), Kills.of(match)
    return table(
        actor=np.arange(count),
        nick=words([text(detail, "name") for detail in details]),
        account=words([text(detail, "vapor") for detail in details]),
        team=whole(match.teams.copy()),
        level=whole([optional(detail, "level") for detail in details]),
        ace_rank=whole([optional(detail, "ace_rank") for detail in details]),
        plane=named(ticks.argmax(axis=1).astype(np.int32), grounded, "kind"),
        won=pd.arrays.BooleanArray(match.teams == winner, grounded | (winner == NONE)),
        joined=frames[np.array([player.joined for player in match.players], np.int64)],
        left=whole(frames[np.array([player.left for player in match.players], np.int64)]),
        frames_alive=ticks.sum(axis=1),
        kills=tally(found.killers[found.of_an_enemy]),
        deaths=tally(found.victims),
        goals=tally([actor for goal in match.goals for actor in goal.actors[:1]]),
        assists=tally([actor for goal in match.goals for actor in goal.actors[1:]]),
        inputs=words(input_sources),
        id=np.array([detail.id for detail in details], np.int64),
    )


def rewards(match: Match) -> np.ndarray:
    """(P,) each plane's reward, as `steps` describes it."""
    result = np.zeros(len(match.plane_rows) + 1, np.float32)  # NONE indexes the spare last place.
    found = Kills.of(match)
    earned = found.of_an_enemy
    np.add.at(result, match.planes_before(found.events[earned], found.killers[earned]), 1)
    np.add.at(result, match.planes_before(found.events, found.victims), -1)

    scored = [(goal.event, goal.team) for goal in match.goals if goal.team != NONE]
    positions, teams = np.array(scored, np.int64).reshape(-1, 2).T
    for actor in np.flatnonzero(np.diff(match.plane_starts)):
        player = match.players[actor]
        stay = [player.joined, len(match.events) if player.left == NONE else player.left]
        seen = slice(*np.searchsorted(positions, stay))
        actors = np.full(len(positions[seen]), actor)
        own = match.teams_at(positions[seen], actors) == teams[seen]
        np.add.at(result, match.planes_before(positions[seen], actors), np.where(own, 1, -1))
    return result[:-1]
