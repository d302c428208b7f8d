"""Dataclasses that are laid out as C structures, so that Python and compiled code share them."""

from __future__ import annotations

import ctypes
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, dataclass_transform, get_args, get_origin, get_type_hints

R = TypeVar("R", bound=ctypes.Structure)

_C_TYPES = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double, str: ctypes.c_int64}


@dataclass_transform()
def struct(words: Sequence[str] = ()) -> Callable[[type[R]], type[R]]:
    """Make a `ctypes.Structure` a dataclass, whose fields are those of ``np.dtype(it)`` too.

    A field is a number, another struct, or one of the ``words``, which compiled code sees as its
    position among them. ``Annotated[tuple[T, ...], n]`` holds up to ``n``. Compiled code sees all
    ``n`` places, and how many are in use as ``<field>_count``. With a C type in place of ``n``, the
    field is of that type. A struct that is read from another is a view of its place there.
    """

    def lay_out(kind: type[R]) -> type[R]:
        dataclasses.dataclass(kind)
        fields: list[tuple[str, Any]] = []
        hints = get_type_hints(kind, include_extras=True)
        members = {name: hint for name, hint in hints.items() if not get_origin(hint)}
        for name, hint in hints.items():
            if name in members:
                fields.append((name, _C_TYPES.get(hint, hint)))
            elif isinstance(most := get_args(hint)[1], int):
                members[name] = each = get_args(get_args(hint)[0])[0]
                fields += (f"{name}_count", ctypes.c_int64), (name, _C_TYPES.get(each, each) * most)
            else:
                fields.append((name, most))
        kind._fields_ = fields
        for name, member in members.items():
            if hasattr(kind, f"{name}_count"):
                setattr(kind, name, _several(kind, name, words if member is str else ()))
            elif member is str:
                setattr(kind, name, _word(getattr(kind, name), words))
        return kind

    return lay_out


def _word(field: Any, words: Sequence[str]) -> property:
    return property(
        lambda self: words[field.__get__(self)],
        lambda self, word: field.__set__(self, _code(words, word)),
    )


def _code(words: Sequence[str], word: str) -> int:
    if word not in words:
        raise ValueError(f"the name {word!r} is unknown")
    return words.index(word)


def _several(kind: type, name: str, words: Sequence[str]) -> property:
    places, count = getattr(kind, name).__get__, getattr(kind, f"{name}_count")
    counted = count.__get__

    def read(self: Any) -> tuple[Any, ...]:
        if not (used := counted(self)):
            return ()
        return tuple(map(words.__getitem__, places(self)[:used]) if words else places(self)[:used])

    def write(self: Any, values: Sequence[Any]) -> None:
        room, values = places(self), [_code(words, each) if words else each for each in values]
        if len(values) > len(room):
            raise ValueError(f"there is room for {len(room)} {name}, not {len(values)}")
        # Through a copy, since the values may be views of these very places.
        room[: len(values)] = type(room)(*values)[: len(values)]
        count.__set__(self, len(values))

    return property(read, write)
