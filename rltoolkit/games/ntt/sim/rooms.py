"""The rules of ``Arena-v1``, where they differ from the first arena's."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.level import generate_rooms
from rltoolkit.games.ntt.sim.things import SPECIES, WEAPONS, Enemy, Item, Player
from rltoolkit.games.ntt.sim.world import World

_PORTAL_REACH, _IN_PORTAL_TICKS = 24.0, 15
_RAD_SCATTER, _RAD_MAGNET_RANGE, _RADS_A_LEVEL = 24.0, 80.0, 60


@dataclass
class Shooter(Player):
    holds_fire: bool = False
    back_reload: float = 0.0
    rads: int = 0


class RoomsWorld(World):
    """Four rooms. A shot needs a press, enemies drop rads, and the portal opens far away.

    Attributes:
        portal_in: ticks left inside the portal, or infinite until a player has reached it.
    """

    format_version = 2
    things: ClassVar[dict[str, type]] = {**World.things, "players": Shooter}
    players: list[Shooter]  # type: ignore[assignment]

    @property
    def in_portal(self) -> bool:
        return 0 < self.portal_in < math.inf

    @property
    def progress(self) -> dict[str, int]:
        rads = sum(player.rads for player in self.players)
        return {**super().progress, "level": min(1 + rads // _RADS_A_LEVEL, 10)}

    def _new_floor(self) -> np.ndarray:
        self.portal_in = math.inf
        return generate_rooms(self.random)

    def _play(self, player: Any, given: Input, ticks: float) -> None:
        """A shot leaves before the player moves, as it does when a mod fires it."""
        pressed, player.holds_fire = given.fire and not player.holds_fire, given.fire
        if self.in_portal:
            player.hspeed = player.vspeed = 0.0
            return
        player.gun_angle = given.aim % 360
        if given.swap:
            player.weapon, player.back_weapon = player.back_weapon, player.weapon
            player.reload, player.back_reload = player.back_reload, player.reload
        if pressed or (given.fire and WEAPONS[player.weapon].automatic):
            self._fire_if_ready(player, given.aim)
        player.reload = max(player.reload - ticks, 0.0)
        self._walk(player, given.move, ticks)

    def _kill(self, enemy: Enemy) -> None:
        super()._kill(enemy)
        if not self.enemies:
            portal = self.items[-1]
            portal.x, portal.y = self.random.choice(self._places_far_from(self.players[0]))
        for _ in range(SPECIES[enemy.name].rads):
            x, y = (at + self.random.uniform(-1, 1) * _RAD_SCATTER for at in (enemy.x, enemy.y))
            self.items.append(Item(self._new_id(), "Rad", round(x), round(y)))

    def _drift(self, item: Item, player: Any, ticks: float) -> bool:
        distance = math.hypot(player.x - item.x, player.y - item.y)
        if item.name == "Portal" and distance < _PORTAL_REACH:
            self.portal_in = min(self.portal_in, _IN_PORTAL_TICKS)
        if item.name != "Rad":
            return super()._drift(item, player, ticks)
        reached = self._attract(item, player, _RAD_MAGNET_RANGE, ticks)
        player.rads += reached
        return not reached
