"""Names for every column of an observation and every input of a player."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

HeadKind = Literal["categorical", "circular", "continuous", "angle"]

#: How many of a feature's categories a policy tells apart. Each is a column of every batch, so a
#: feature of serial numbers would fill the memory.
MOST_CATEGORIES = 1024

# Codes are stored as float32, which holds whole numbers exactly up to 2**24.
_FIRST_NAME_CODE, _CODE_LIMIT = 1 << 20, 1 << 24


def category_code(value: object) -> int:
    """A category's number in an observation, the same in every process and release.

    A small whole number stands for itself and a name is hashed. Networks only ever test codes for
    equality, with a vocabulary fitted on the training part.
    """
    text = str(value)
    if text.isascii() and text.isdigit() and len(text) < 7:
        return int(text)
    return _FIRST_NAME_CODE + zlib.crc32(text.encode("utf-8")) % (_CODE_LIMIT - _FIRST_NAME_CODE)


@dataclass(frozen=True)
class Group:
    """Neighbouring columns of an observation that describe one thing.

    Attributes:
        columns: their names.
        slots: 0 for plain columns. Otherwise a set of up to this many entities, nearest first,
            each with all of ``columns``. Its first column is ``"present"``, and an empty slot
            is all zeros.
        categories: the columns that hold a `category_code`, not a magnitude.
        mirror: for each column that changes when the world is mirrored left to right, the column
            whose value it takes, with a leading ``-`` to negate: ``{"dx": "-dx", "east": "west"}``.
            For a category, the values that trade places: ``{"facing": {"left": "right"}}``.
            Say ``{"type": "type"}`` if none do.
        default: whether `featurize` keeps the group unless told otherwise.
    """

    name: str
    columns: tuple[str, ...]
    slots: int = 0
    categories: tuple[str, ...] = ()
    mirror: Mapping[str, Any] = field(default_factory=dict)
    default: bool = True

    def __post_init__(self) -> None:
        sources = [each.lstrip("-") for each in self.mirror.values() if isinstance(each, str)]
        mentioned = {*self.categories, *self.mirror, *sources}
        if unknown := mentioned - set(self.columns):
            raise ValueError(f"Group {self.name!r} has no column {', '.join(sorted(unknown))}.")
        if self.slots and self.columns[:1] != ("present",):
            raise ValueError(f"Group {self.name!r} has slots, so it must start with 'present'.")
        mirror = {c: m if isinstance(m, str) else self._pairs(c, m) for c, m in self.mirror.items()}
        object.__setattr__(self, "mirror", mirror)

    def _pairs(self, column: str, given: Any) -> tuple[tuple[int, int], ...]:
        """Each code with its mirror image, both ways round, in a form that survives JSON."""
        if column not in self.categories:
            raise ValueError(f"To remap {self.name}.{column}, list it in the group's categories.")
        pairs = set()
        for pair in dict(given).items():
            one, other = (
                category_code(each) if isinstance(each, str) else int(each) for each in pair
            )
            pairs |= {(one, other), (other, one)}
        if len(dict(pairs)) < len(pairs):
            raise ValueError(f"A value of {self.name}.{column} has two mirror images in {given}.")
        return tuple(sorted(pairs))

    @property
    def width(self) -> int:
        return len(self.columns) * max(self.slots, 1)


@dataclass(frozen=True)
class Head:
    """One input of the player's, which the policy predicts.

    Attributes:
        size: the number of classes; 1 for a number. 0 asks `featurize` to collect the classes
            from the strings in the tracks.
        kind: ``"categorical"``; ``"circular"``, whose classes are equal bins of a circle with
            class 0 centred on 0 degrees; ``"continuous"``; or ``"angle"``, in degrees.
        labels: a name for each class, if they have names.
        mirror: the class that each class becomes when the world is mirrored left to right.
            Circular and angle heads mirror as ``180 - angle`` without it.
        press: whether it lasts one frame, so that lowering the frame rate must not skip it.
        start: the number by which an environment knows its first class. None for words that
            nobody has numbered.
        unused: how many of its first classes no recording has, so an environment may lack them.
    """

    name: str
    size: int
    kind: HeadKind = "categorical"
    labels: tuple[str, ...] = ()
    mirror: tuple[int, ...] = ()
    press: bool = False
    start: int | None = 0
    unused: int = 0

    @property
    def discrete(self) -> bool:
        return self.kind in ("categorical", "circular")

    def class_name(self, position: int) -> str:
        """Its label, its angle, or the number by which an environment knows it."""
        if self.labels:
            return self.labels[position]
        if self.kind == "circular":
            return f"{position * 360 / self.size:g}°"
        return str(position + (self.start or 0))


@dataclass(frozen=True)
class Spec:
    """The meaning of a dataset's or a policy's arrays.

    Attributes:
        game, version: the feature set. The version rises when a column's meaning changes.
        groups: every group of the game's full observation, in order.
        omitted: the names of those that are left out.
        heads: the inputs, in the order of an action's columns.
        fps: steps a second, or None.
        view: how the world was shown, such as ``{"projectiles": "coarse"}``.
        options: `featurize`'s other options, which chose the actors: ``{"nick": "Kestrel"}``.
        spaces: for a user's own data, as JSON: any ``"observation"`` and ``"action"`` space that
            was given, and the ``"words"`` in each feature that has some.
    """

    game: str
    version: int
    groups: tuple[Group, ...]
    heads: tuple[Head, ...]
    omitted: tuple[str, ...] = ()
    fps: float | None = None
    view: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    spaces: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @cached_property
    def full_width(self) -> int:
        return sum(group.width for group in self.groups)

    @property
    def width(self) -> int:
        return len(self.kept_columns)

    @cached_property
    def kept_columns(self) -> np.ndarray:
        """The positions, in the full observation, of the columns that are kept."""
        kept = [group.name not in self.omitted for group in self.groups]
        return np.flatnonzero(np.repeat(kept, [group.width for group in self.groups]))

    def layout(self) -> Iterator[tuple[Group, slice]]:
        """Each kept group with its columns in the observation."""
        start = 0
        for group in self.groups:
            if group.name not in self.omitted:
                yield group, slice(start, start + group.width)
                start += group.width

    @property
    def names(self) -> list[str]:
        """A name a kept column: ``"player.health"``, ``"enemies[0].dx"``."""
        return [
            f"{group.name}[{slot}].{column}" if group.slots else f"{group.name}.{column}"
            for group, _ in self.layout()
            for slot in range(max(group.slots, 1))
            for column in group.columns
        ]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Spec:
        def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        return cls(
            **{
                **with_tuples(document),
                "groups": tuple(Group(**with_tuples(group)) for group in document["groups"]),
                "heads": tuple(Head(**with_tuples(head)) for head in document["heads"]),
            }
        )

    def __repr__(self) -> str:
        groups = ", ".join(f"{group.name} {group.width}" for group, _ in self.layout())
        heads = ", ".join(f"{h.name} {h.size if h.discrete else h.kind}" for h in self.heads)
        return f"<Spec {self.game} v{self.version}: features ({groups}), heads ({heads})>"
