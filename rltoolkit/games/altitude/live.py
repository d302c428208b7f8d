"""`Observer`: from a match's updates, as they arrive, to a pilot's observation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rltoolkit.dataset.tracks import added_features, added_groups
from rltoolkit.episode import Episode
from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.features import OBJECT_COLUMNS, OBJECT_FIELDS
from rltoolkit.games.altitude.features.kernel import LAYOUT, WIDTH, geometry_walls, observe
from rltoolkit.games.altitude.reader import episode_from_updates

_WIRE_UNITS = np.array(list(OBJECT_FIELDS.values()))
_TYPE, _OWNER, _TEAM, _X = map(OBJECT_COLUMNS.index, ["type", "owner", "team", "x"])


class LiveMatch:
    """What the updates so far say of a match. Players are known here by their ids on the wire.

    Attributes:
        update: the latest.
        tick: how many have passed since the first update.
        ids, teams: each nick's id, and each id's team.
    """

    def __init__(self) -> None:
        self.update, self.tick = schema.Update(duration=0), 0
        self.ids: dict[str, int] = {}
        self.teams: dict[int, int] = {}
        self._map_load = schema.GameEvent(map_load={})
        self._announcements: dict[int, Any] = {}
        self._walls = geometry_walls(self._map_load.map_load.map)
        self._objects = self._before = self._planes = np.empty((0, len(OBJECT_FIELDS)))

    def follow(self, update: Any) -> None:
        self._elapsed, self.update = self.update.duration, update
        self.tick += self._elapsed
        for event in update.events:
            if event.HasField("map_load"):
                self._map_load, self._walls = event, geometry_walls(event.map_load.map)
            elif event.HasField("set_player"):
                player = event.set_player
                self._announcements[player.id], self.teams[player.id] = event, player.team
                self.ids = {nick: id_ for nick, id_ in self.ids.items() if id_ != player.id}
                self.ids[player.name] = player.id
            elif event.HasField("remove_player"):
                self._announcements.pop(event.remove_player.id, None)
        self._before, self._objects = self._objects, _object_matrix(update)
        self._planes = self._objects[self._objects[:, _TYPE] < schema.PLANE_TYPES]
        for owner, team in self._planes[:, [_OWNER, _TEAM]].tolist():
            if team > schema.SPECTATOR_TEAM and not math.isnan(owner):
                self.teams[int(owner)] = int(team)

    @property
    def has_map(self) -> bool:
        return self._map_load.map_load.ByteSize() > 0

    def flying(self, player: int) -> bool:
        return player in self._planes[:, _OWNER]

    def observation(self, player: int, on_screen: bool = True) -> np.ndarray:
        now, before, geometry = self._objects, self._before, self._map_load.map_load.map
        spans = np.array([[player, 0, len(now), 0, len(before), self._elapsed]], np.int64)
        size, row = (float(geometry.max_x), float(geometry.max_y)), np.empty((1, WIDTH), np.float32)
        observe(now, before, spans, self._walls, *size, on_screen, LAYOUT, row)
        return row[0]

    def opening_update(self) -> bytes:
        """This tick's objects after the map and the players, to start a recording in mid-match."""
        events = [self._map_load, *self._announcements.values()]
        return schema.Update(objects=self.update.objects, events=events).SerializeToString()


class Observer:
    """Turns a match's `Update` messages into what a policy needs, as `featurize` does a replay.

    Give `follow` every update, from the one that loads the map. ``like`` is the policy, so that it
    is shown the world as it learned it.
    """

    def __init__(self, like: Any = None) -> None:
        self._match = LiveMatch()
        self._on_screen = like is None or bool(like.spec.view.get("on_screen", True))
        self._added = () if like is None else added_groups(like.spec)

    def follow(self, update: Any) -> None:
        self._match.follow(update)

    def observe(self, nick: str) -> np.ndarray | None:
        """(D,) features for `Policy.act`, or None while that pilot has no plane.

        After a None, reset the policy: it was never trained across a respawn.
        """
        player = self._match.ids.get(nick)
        if player is None or not self._match.flying(player):
            return None
        own = self._match.observation(player, self._on_screen)
        if not self._added:
            return own
        episode, actor = present_of(self._match.opening_update(), player)
        return np.r_[own, added_features(episode, actor, [episode.first_frame], self._added)[0]]


def present_of(opening_update: bytes, player: int) -> tuple[Episode, Any]:
    """One tick as an episode, and the actor in it who has this id on the wire."""
    episode = episode_from_updates([opening_update], "the live update")
    return episode, actor_of(episode, player)


def actor_of(episode: Episode, player: int) -> int | None:
    """The last actor who had this id on the wire."""
    players = episode.table("players")
    return max(players["actor"][players["id"] == player].tolist(), default=None)


def _object_matrix(update: Any) -> np.ndarray:
    rows = [
        [getattr(thing, field) if thing.HasField(field) else np.nan for field in OBJECT_FIELDS]
        for thing in update.objects
    ]
    objects = np.array(rows, np.float64).reshape(-1, len(OBJECT_FIELDS))
    positions = objects[:, _X : _X + 2]
    positions[positions >= 2**31] -= 2**32  # Unsigned on the wire, but meant as signed.
    return objects / _WIRE_UNITS
