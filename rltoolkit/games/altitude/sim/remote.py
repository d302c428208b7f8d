"""A match on a bot server, seen through the members of `Match` that the environment uses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.bot.client import BotServer
from rltoolkit.games.altitude.features import OBJECT_COLUMNS
from rltoolkit.games.altitude.features.kernel import LAYOUT, WIDTH, geometry_walls, observe
from rltoolkit.games.altitude.sim.physics import SNAPSHOT_FIELDS
from rltoolkit.games.altitude.sim.pilot import SIGHT, decide

_FIELDS = list(SNAPSHOT_FIELDS)[: len(OBJECT_COLUMNS)]
_WIRE_UNITS = np.array([SNAPSHOT_FIELDS[field] for field in _FIELDS])
_TYPE, _OWNER, _TEAM, _X = map(OBJECT_COLUMNS.index, ["type", "owner", "team", "x"])


class RemoteMatch:
    """Follows a server's updates for the bot whose key is 0, and whose nick is ``nick``."""

    def __init__(self, server: BotServer, nick: str) -> None:
        self.server, self._nick = server, nick
        self.tick, self._player = 0, 0
        self._teams: dict[int, int] = {}
        self._map_load = schema.GameEvent(map_load={})
        self._announcements: dict[int, Any] = {}
        self._walls = geometry_walls(self._map_load.map_load.map)
        self._objects = np.empty((0, len(_FIELDS)))
        self._update = schema.Update(duration=0)
        self._follow(server.first_update)

    def step(self, keys: Mapping[int, int]) -> None:
        self._follow(self.server.step(keys))

    def _follow(self, update: Any) -> None:
        self._elapsed = self._update.duration
        self.tick += self._elapsed
        self._update = update
        for event in update.events:
            if event.HasField("map_load"):
                self._map_load, self._walls = event, geometry_walls(event.map_load.map)
            elif event.HasField("set_player"):
                self._announcements[event.set_player.id] = event
                self._teams[event.set_player.id] = event.set_player.team
                if event.set_player.name == self._nick:
                    self._player = event.set_player.id
            elif event.HasField("remove_player"):
                self._announcements.pop(event.remove_player.id, None)
        self._before, self._objects = self._objects, _object_matrix(update)
        planes = self._objects[self._objects[:, _TYPE] < schema.PLANE_TYPES]
        self._flying = self._player in planes[:, _OWNER]
        for owner, team in planes[:, [_OWNER, _TEAM]].tolist():
            if team > schema.SPECTATOR_TEAM and not math.isnan(owner):
                self._teams[int(owner)] = int(team)

    def flying(self, _bot: int) -> bool:
        return self._flying

    def observation(self, _bot: int, on_screen: bool = True) -> np.ndarray:
        now, before, geometry = self._objects, self._before, self._map_load.map_load.map
        spans = np.array([[self._player, 0, len(now), 0, len(before), self._elapsed]], np.int64)
        size, row = (float(geometry.max_x), float(geometry.max_y)), np.empty((1, WIDTH), np.float32)
        observe(now, before, spans, self._walls, *size, on_screen, LAYOUT, row)
        return row[0]

    @property
    def scripted_keys(self) -> np.ndarray:
        keys = np.zeros(1, np.int64)
        decide(self.observation(0).view(SIGHT), keys)
        return keys

    def reward(self, _bot: int) -> float:
        own_team, total = self._teams.get(self._player), 0
        for event in self._update.events:
            if event.HasField("kill"):
                kill = event.kill
                if kill.who_died == self._player:
                    total -= 1
                elif kill.HasField("who_killed") and kill.who_killed == self._player:
                    total += self._teams.get(kill.who_died) != own_team
            elif event.HasField("goal"):
                teams = [self._teams[id_] for id_ in event.goal.who_scored if id_ in self._teams]
                if team := event.goal.team or next(iter(teams), None):
                    total += 1 if team == own_team else -1
        return float(total)

    def update(self) -> bytes:
        return self._update.SerializeToString()

    def opening_update(self) -> bytes:
        """This tick's objects after the map and the players, to start a recording in mid-match."""
        events = [self._map_load, *self._announcements.values()]
        return schema.Update(objects=self._update.objects, events=events).SerializeToString()


def _object_matrix(update: Any) -> np.ndarray:
    rows = [
        [getattr(thing, field) if thing.HasField(field) else np.nan for field in _FIELDS]
        for thing in update.objects
    ]
    objects = np.array(rows, np.float64).reshape(-1, len(_FIELDS))
    positions = objects[:, _X : _X + 2]
    positions[positions >= 2**31] -= 2**32  # Unsigned on the wire, but meant as signed.
    return objects / _WIRE_UNITS
