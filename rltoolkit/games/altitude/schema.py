"""Altitude's protobuf messages and the numbers inside them. ``proto/`` documents each field.

The classes come from a descriptor set in a pool of their own. So they work on any protobuf
runtime, and cannot clash with another package's ``Update``.
"""

from __future__ import annotations

from enum import IntEnum, IntFlag
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PACKAGE = "rltoolkit.altitude"


def _load_pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    shipped = resources.files(__package__).joinpath("schema.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(shipped).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _load_pool()


def _message(name: str) -> Any:
    message_class = message_factory.GetMessageClass(
        _POOL.FindMessageTypeByName(f"{_PACKAGE}.{name}")
    )
    message_class.__module__ = __name__  # Where pickle looks for it.
    return message_class


def _enum(name: str, prefix: str = "") -> Any:
    values = _POOL.FindEnumTypeByName(f"{_PACKAGE}.{name}").values
    members = {value.name.removeprefix(prefix): value.number for value in values}
    return IntEnum(name, members, module=__name__)


Update = _message("Update")
GameObject = _message("GameObject")
GameEvent = _message("GameEvent")
ChatEvent = _message("ChatEvent")
MapLoadEvent = _message("MapLoadEvent")
SetPlayerEvent = _message("SetPlayerEvent")
RemovePlayerEvent = _message("RemovePlayerEvent")
GoalEvent = _message("GoalEvent")
KillEvent = _message("KillEvent")
DamageEvent = _message("DamageEvent")
MetaEvent = _message("MetaEvent")
ScoreUpdateEvent = _message("ScoreUpdateEvent")
MapGeometry = _message("MapGeometry")
ConcaveObstacle = _message("ConcaveObstacle")
ConvexHull = _message("ConvexHull")
Poly = _message("Poly")
InputCmd = _message("InputCmd")
Cmd = _message("Cmd")
ClientCmd = _message("ClientCmd")

#: ``ObjectType.LOOPY``, ``ObjectType.BALL``, ...: for ``GameObject.type`` and ``powerup``.
ObjectType = _enum("ObjectType")
#: ``Perk.TRACKER``, ..., ``Perk.NONE``.
Perk = _enum("Perk", "PERK_")


class Controls(IntFlag):
    """The bits of ``InputCmd.controls`` and ``GameObject.controls``."""

    LEFT = 1  # The angle rises.
    RIGHT = 2
    UP = 4  # More throttle, or afterburner once it is full.
    DOWN = 8
    PRIMARY = 16
    SECONDARY = 32
    POWERUP = 64


#: The names that tables use, such as ``"loopy"`` and ``"ball"``, by number.
KIND_NAMES: dict[int, str] = {kind.value: kind.name.lower() for kind in ObjectType}
PERK_NAMES: dict[int, str] = {perk.value: perk.name.lower() for perk in Perk}
TEAM_NAMES: dict[int, str] = dict(
    enumerate(
        [
            "spectator",
            "red",
            "blue",
            "green",
            "yellow",
            "orange",
            "purple",
            "azure",
            "pink",
            "brown",
        ],
        start=2,
    )
)
SPECTATOR_TEAM, RED_TEAM, BLUE_TEAM = 2, 3, 4

#: Object types below this are planes.
PLANE_TYPES = 5
TICKS_PER_SECOND = 30
#: An update that claims more ticks than this, over two years, is taken for damage.
LONGEST_DURATION = 2**31 - 1
#: Player ids that name no player.
SERVER_ID = 0xFFFF_FFFF
UNKNOWN_PLAYER_ID = 0xFFFF_FFFE
#: The first protocol version whose ``GameObject.controls`` follows `Controls`.
SOUND_CONTROLS_VERSION = (0, 3, 2)
#: ``MapLoadEvent.datetime``, in UTC.
DATETIME_FORMAT = "%Y_%m_%dT%H_%M_%SZ"
