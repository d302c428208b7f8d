"""Length-delimited protobuf records: in replays, in ``polys`` and on the bot server's pipes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from isal import igzip

from rltoolkit import limits
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit._files.content import byte_chunks
from rltoolkit._files.inputs import File
from rltoolkit.errors import DataWarning, FormatError, Problem
from rltoolkit.games.altitude.schema import Update

_LONGEST_VARINT = 10


def delimited(message: Any) -> bytes:
    """A message, or its serialized bytes, after its length as a varint."""
    body = message if isinstance(message, bytes) else message.SerializeToString()
    prefix, size = bytearray(), len(body)
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return bytes(prefix) + body


def take_record(buffer: bytearray) -> bytes | None:
    """Remove the first record from ``buffer`` and return its body, or None if it is not whole.

    Raises ValueError at a length that is no varint or is over `limits.MESSAGE_BYTES`.
    """
    size = 0
    for position, byte in enumerate(buffer[:_LONGEST_VARINT]):
        size |= (byte & 0x7F) << (7 * position)
        if size > limits.MESSAGE_BYTES or (byte > 0x7F and position == _LONGEST_VARINT - 1):
            raise ValueError(too_long())
        if byte <= 0x7F:
            end = position + 1 + size
            if end > len(buffer):
                return None
            body = bytes(buffer[position + 1 : end])
            del buffer[:end]
            return body
    return None


def too_long() -> str:
    return f"a record is longer than the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB"


def write_messages(path: StrPath, messages: Iterable[Any]) -> Path:
    """Write gzip over length-delimited messages. The same messages give the same bytes."""
    with (
        atomic_file(path) as partial,
        partial.open("wb") as raw,
        igzip.IGzipFile(filename="", mode="wb", fileobj=raw, mtime=0) as stream,
    ):
        for message in messages:
            stream.write(delimited(message))
    return Path(path).expanduser()


def write_replay(path: StrPath, updates: Iterable[Any]) -> Path:
    """Write `Update` messages, or their serialized bytes, as a replay. Returns the path."""
    return write_messages(path, updates)


def iter_messages(file: File, message_class: Any, problems: list[Problem]) -> Iterator[Any]:
    """Every whole message of a file, gzipped or not. Losses are added to ``problems``."""
    known, buffer, count = len(problems), bytearray(), 0

    def report(what: str, lost: str) -> None:
        remedy = "If it is still being recorded, read it later; otherwise copy it again."
        problems.append(Problem(str(file), f"record {count:,}", what, lost, remedy))

    for chunk in byte_chunks(file, problems, limits.DOCUMENT_BYTES):
        buffer += chunk
        while True:
            try:
                body = take_record(buffer)
            except ValueError as error:
                report(str(error), "the rest of the file")
                return
            if body is None:
                break
            try:
                message = message_class.FromString(body)
            except DecodeError:
                report(f"not a valid {message_class.__name__}", "the rest of the file")
                return
            count += 1
            yield message
    if buffer and len(problems) == known:
        report("the file ends inside a record", "that record")


def iter_updates(path: StrPath, *, strict: bool = False) -> Iterator[Any]:
    """A replay's `Update` messages, one at a time, in little memory.

    A damaged or unfinished file yields its whole updates and then gives a `DataWarning`; or
    raises `FormatError`, if ``strict`` or if it has none.
    """
    problems: list[Problem] = []
    empty = True
    for update in iter_messages(existing_file(path), Update, problems):
        empty = False
        yield update
    if problems and (strict or empty):
        raise problems[0].as_error()
    if problems:
        warnings.warn(str(problems[0]), DataWarning, stacklevel=2)


def existing_file(path: StrPath) -> File:
    absolute = Path(path).expanduser().absolute()
    if not absolute.is_file():
        raise FormatError(path, "path", "no such file", "Give the path of one file.")
    return File(absolute)
