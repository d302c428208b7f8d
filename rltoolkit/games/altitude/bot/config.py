"""The bot server's XML configuration."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rltoolkit import limits
from rltoolkit._files.atomic import StrPath, write_bytes
from rltoolkit._files.content import read_text
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.altitude.schema import PLANE_TYPES, RED_TEAM, ObjectType
from rltoolkit.games.altitude.stream import existing_file

_CHOICES = {
    "type": ("CONTROLLED", "EASY", "EXPERT"),
    "plane": tuple(ObjectType(number).name for number in range(PLANE_TYPES)),
}


@dataclass(frozen=True)
class Bot:
    """One player on the bot server.

    Attributes:
        team: 3 is red, on the left, and 4 is blue.
        type: ``"CONTROLLED"`` by the client, or the server's own ``"EASY"`` or ``"EXPERT"``.
        plane: ``"LOOPY"``, ``"BOMBER"``, ``"EXPLODET"``, ``"BIPLANE"`` or ``"MIRANDA"``.
        red, green, blue: the slot of each perk, from 0.
    """

    nick: str
    team: int = RED_TEAM
    type: str = "CONTROLLED"
    plane: str = "LOOPY"
    red: int = 0
    green: int = 0
    blue: int = 0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if str(value).upper() not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
            object.__setattr__(self, name, value.upper())


@dataclass(frozen=True)
class BotConfig:
    """What the bot server plays. A setting that is None is left to the server.

    Attributes:
        record: whether the server writes a replay.
        connect: whether it waits for a controller.
        clear_distances: whether controlled planes get 180 rays.
    """

    bots: Sequence[Bot]
    map: str = "ball_grotto"
    record: bool = False
    connect: bool = True
    instant_respawn: bool | None = None
    goals_per_round: int | None = None
    clear_distances: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bots", tuple(self.bots))

    def write(self, path: StrPath) -> Path:
        """Save it as the server's XML. Returns the path."""
        root = ElementTree.Element("Config", _attributes(self))
        bots = ElementTree.SubElement(root, "bots")
        for bot in self.bots:
            ElementTree.SubElement(bots, "BotInstance", _attributes(bot))
        ElementTree.indent(root)
        write_bytes(path, ElementTree.tostring(root, "UTF-8", xml_declaration=True) + b"\n")
        return Path(path).expanduser()

    @classmethod
    def read(cls, path: StrPath) -> BotConfig:
        """Read the server's XML. Attributes that are not listed here are passed over."""
        remedy = "It should be a <Config> with a <BotInstance> for each player inside <bots>."
        file = existing_file(path)
        if file.size > limits.MIB:
            raise FormatError(path, "size", "larger than the limit of 1 MiB", remedy)
        problems: list[Problem] = []
        text = read_text(file, problems).decode("utf-8")
        if problems:
            raise problems[0].as_error()
        try:
            root = ElementTree.fromstring(text.strip())
        except ElementTree.ParseError as error:
            raise FormatError(path, "XML", str(error), remedy) from None
        if root.tag != "Config":
            raise FormatError(path, "root", f"found <{root.tag}>", remedy)
        bots = []
        try:
            for number, element in enumerate(root.iterfind("bots/BotInstance"), start=1):
                place = f"BotInstance {number}"
                bots.append(Bot(**{"nick": f"bot {number}", **_fields(Bot, element.attrib)}))
            place = "Config"
            return cls(bots, **_fields(cls, root.attrib))
        except ValueError as error:
            raise FormatError(path, place, str(error), "Correct that attribute.") from None


def controlled_keys(config: BotConfig) -> list[int]:
    """The keys, in commands, of the bots that the client flies."""
    return [key for key, bot in enumerate(config.bots) if bot.type == "CONTROLLED"]


def check_nicks(config: BotConfig) -> None:
    """Updates do not give a bot's key, so its plane is found by its nick."""
    nicks = [bot.nick for bot in config.bots]
    for key in controlled_keys(config):
        if nicks.count(nicks[key]) > 1:
            raise ValueError(f"Several bots have the nick {nicks[key]!r}. Give each its own.")


def _xml_name(field: str) -> str:
    first, *rest = field.split("_")
    return first + "".join(word.title() for word in rest)


def _attributes(record: Any) -> dict[str, str]:
    attributes = {}
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if field.name != "bots" and value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            attributes[_xml_name(field.name)] = text
    return attributes


def _fields(record_type: Any, attributes: Mapping[str, str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(record_type):
        name = _xml_name(field.name)
        if field.name == "bots" or name not in attributes:
            continue
        text, kind = attributes[name], str(field.type).removesuffix(" | None")
        word = text.strip().lower()
        if kind == "bool" and word not in ("true", "false"):
            raise ValueError(f"{name} must be true or false, not {text!r}")
        if kind == "int" and not word.isdecimal():
            raise ValueError(f"{name} must be a whole number, not {text!r}")
        fields[field.name] = (
            word == "true" if kind == "bool" else int(word) if kind == "int" else text
        )
    return fields
