"""Telling whether a game's code or options have changed since it made something."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import sys
from collections.abc import Iterator, Mapping, Set
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rltoolkit.game import Hook, resolve

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, PurePath, np.generic)
_MOST_DEPTH = 12
# By id: each changeable object that a function refers to, with its digest when it was first met.
_first_states: dict[int, tuple[Any, str]] = {}


def fingerprint(*hooks: Hook | None) -> str:
    """A digest of functions with the options bound to them, the same in every process.

    A function in a package stands for the source in its folder. One in a notebook or a script
    stands for its own code, and for the functions and constants there that it names.
    """
    return _digest([hook and resolve(hook) for hook in hooks])


def _digest(thing: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(thing, set(), 0):
        digest.update(part.encode("utf-8", "backslashreplace") + b"\0")
    return digest.hexdigest()[:16]


def _parts(thing: Any, seen: set[int], depth: int) -> Iterator[str]:
    if isinstance(thing, _PLAIN):
        yield repr(thing)
    elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        yield hashlib.sha256(thing.tobytes()).hexdigest()
    elif isinstance(thing, Set):  # Their order differs from one process to the next.
        yield from sorted(" ".join(_parts(each, seen, depth + 1)) for each in thing)
    elif depth < _MOST_DEPTH and id(thing) not in seen:
        if isinstance(thing, FunctionType | type):
            seen.add(id(thing))
        for member in _members(thing):
            yield from _parts(member, seen, depth + 1)


def _members(thing: Any) -> list[Any]:
    if isinstance(thing, Mapping):
        return [each for item in thing.items() for each in item]
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, FunctionType):
        return _function_members(thing)
    if isinstance(thing, ModuleType):
        return [thing.__name__, getattr(thing, "__version__", None)]
    if isinstance(thing, type):
        methods = [each for each in vars(thing).values() if isinstance(each, FunctionType)]
        return [thing.__qualname__, _package_source(thing.__module__) or methods]
    if dataclasses.is_dataclass(thing):
        return [type(thing), [getattr(thing, each.name) for each in dataclasses.fields(thing)]]
    return [type(thing), getattr(thing, "pattern", None), getattr(thing, "__dict__", None)]


def _function_members(function: FunctionType) -> list[Any]:
    cells = [_as_first_met(cell.cell_contents) for cell in function.__closure__ or ()]
    bound = [function.__qualname__, function.__defaults__, function.__kwdefaults__, cells]
    if source := _package_source(function.__module__):
        return [*bound, source]
    named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    return [*bound, function.__code__, list(map(_as_first_met, named))]


def _as_first_met(thing: Any) -> Any:
    """A cache or a log that the function fills as it runs is no change of its options."""
    if isinstance(thing, (*_PLAIN, tuple, FunctionType, type, ModuleType)):
        return thing
    if id(thing) not in _first_states:
        _first_states[id(thing)] = thing, ""  # In case it leads back to itself.
        _first_states[id(thing)] = thing, _digest(thing)
    return _first_states[id(thing)][1]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _package_source(module_name: str | None) -> str | None:
    """A digest of the Python files in a module's folder; None unless it is in a package."""
    module = sys.modules.get(module_name or "")
    if not (module and module.__package__ and getattr(module, "__file__", None)):
        return None
    top = sys.modules.get(module.__package__.partition(".")[0])
    digest = hashlib.sha256(str(getattr(top, "__version__", "")).encode())
    # A library's version says all there is to say, and its folder may be very large.
    if module.__package__.startswith("rltoolkit.") or not hasattr(top, "__version__"):
        for path in sorted(Path(str(module.__file__)).parent.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
