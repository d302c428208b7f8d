"""Length-delimited protobuf records: in replays, in ``polys`` and on the bot server's pipes."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from isal import igzip

from rltoolkit import limits
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit._files.content import byte_chunks, refuse_large_document
from rltoolkit._files.inputs import File
from rltoolkit._files.memory import MemoryFile
from rltoolkit.episode import count_of
from rltoolkit.errors import DataWarning, FormatError, Problem
from rltoolkit.games.altitude.schema import LONGEST_DURATION, Update

_LONGEST_VARINT = 10
_GZIP_START = b"\x1f\x8b\x08"
_PADDING = bytes(64)
_RECOPY = "Check that it is an Altitude file, and copy it again."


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
        if byte <= 0x7F:
            if size > limits.MESSAGE_BYTES:
                raise ValueError(_too_long())
            end = position + 1 + size
            if end > len(buffer):
                return None
            body = bytes(buffer[position + 1 : end])
            del buffer[:end]
            return body
    if len(buffer) >= _LONGEST_VARINT:
        raise ValueError(_too_long())
    return None


def _too_long() -> str:
    return f"a record is longer than the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB"


def write_messages(path: StrPath, message_class: Any, messages: Iterable[Any]) -> Path:
    """Write gzip over length-delimited messages. The same messages give the same bytes."""
    with (
        atomic_file(path) as partial,
        partial.open("wb") as raw,
        igzip.IGzipFile(filename="", mode="wb", fileobj=raw, mtime=0) as stream,
    ):
        for message in messages:
            if not isinstance(message, bytes | message_class):
                wanted, given = message_class.__name__, type(message).__name__
                raise TypeError(f"Expected {wanted} messages or their bytes, not {given}.")
            stream.write(delimited(message))
    return Path(path).expanduser()


def write_replay(path: StrPath, updates: Iterable[Any]) -> Path:
    """Write `Update` messages, or their serialized bytes, as a replay. Returns the path."""
    return write_messages(path, Update, updates)


def in_memory(file: File) -> File:
    """The file as it is now, whatever becomes of it on disk."""
    refuse_large_document(file)
    with file.open() as stream:
        return MemoryFile(str(file), stream.read())


def content_chunks(file: File, problems: list[Problem]) -> Iterator[bytes]:
    """A file's content in pieces, inflated if it is gzip, up to `limits.DOCUMENT_BYTES`."""
    refuse_large_document(file)
    chunks = byte_chunks(_without_padding(file), problems, limits.DOCUMENT_BYTES)
    first = next(chunks, b"")
    if first.startswith(_GZIP_START):  # The replay was gzipped twice.
        inner = MemoryFile(str(file), b"".join([first, *chunks]))
        return byte_chunks(inner, problems, limits.DOCUMENT_BYTES)
    return itertools.chain([first], chunks)


def _without_padding(file: File) -> File:
    """Drop the NULs that a power cut leaves, which would inflate to junk or read as updates."""
    with file.open() as stream:
        stream.seek(max(file.size - len(_PADDING), 0))
        if stream.read() != _PADDING:
            return file
        stream.seek(0)
        content = stream.read().rstrip(b"\x00")
    if content.startswith(_GZIP_START):
        problems: list[Problem] = []
        for _ in byte_chunks(file, problems, limits.DOCUMENT_BYTES):
            pass
        # A whole stream ends in a few NULs of its own, and any more do no harm.
        return MemoryFile(str(file), content) if problems else file
    rest = bytearray(content)
    with suppress(ValueError):
        while take_record(rest) is not None:
            pass
        if rest and take_record(rest + b"\x00") is not None:  # Its last field's value is 0.
            content += b"\x00"
    return MemoryFile(str(file), content)


def parse(message_class: Any, body: bytes) -> Any:
    """The message, or None if ``body`` is not one."""
    try:
        message = message_class.FromString(body)
    except (DecodeError, UnicodeDecodeError):  # The pure-Python runtime raises the second.
        return None
    return None if message_class is Update and message.duration > LONGEST_DURATION else message


def shows_framing_is_sound(following: Any) -> bool:
    """Whether the record after an invalid one is so clearly an update that reading can go on."""
    fields = ("objects", "events")
    return following is not None and any(len(getattr(following, name, ())) for name in fields)


def report_ending(
    file: str, count: int, problems: list[Problem], *, leftover: bool, bad_length: bool
) -> None:
    """Add a problem if the content does not end with its ``count`` whole records."""
    place = f"record {count:,}"
    if bad_length:
        problems.append(Problem(file, place, _too_long(), "the rest of the file", _RECOPY))
    elif leftover and not problems:  # An unfinished gzip stream has been reported already.
        remedy = "If it is still being recorded, load it later."
        what = "the file ends inside a record"
        problems.append(Problem(file, place, what, "that record", remedy))


def report_invalid(
    file: str, skipped: list[int], fatal: int | None, problems: list[Problem]
) -> None:
    """Add problems for invalid records: those passed over, and the one where reading stopped."""
    what = "not a valid Altitude message"
    found = []
    if skipped:
        lost = count_of(len(skipped), "record")
        found.append(Problem(file, f"record {skipped[0]:,}", what, lost, _RECOPY))
    if fatal is not None:
        found.append(Problem(file, f"record {fatal:,}", what, "the rest of the file", _RECOPY))
        # What the records after it seemed to say is of no interest.
        problems[:] = [problem for problem in problems if not problem.place.startswith("record")]
    problems[:0] = found


def _records(chunks: Iterable[bytes], file: str, problems: list[Problem]) -> Iterator[bytes]:
    buffer, count, bad_length = bytearray(), 0, False
    for chunk in chunks:
        buffer += chunk
        try:
            while (body := take_record(buffer)) is not None:
                count += 1
                yield body
        except ValueError:
            bad_length = True
            break
    report_ending(file, count, problems, leftover=bool(buffer), bad_length=bad_length)


def iter_messages(file: File, message_class: Any, problems: list[Problem]) -> Iterator[Any]:
    """Every whole message of a file, gzipped or not. Losses are added to ``problems``."""
    return parse_chunks(content_chunks(file, problems), message_class, str(file), problems)


def parse_chunks(
    chunks: Iterable[bytes], message_class: Any, file: str, problems: list[Problem]
) -> Iterator[Any]:
    """As `iter_messages`, from records that come in pieces.

    An invalid record between valid ones gives an empty message, so that time runs on.
    """
    skipped, doubtful = [], None
    for position, body in enumerate(_records(chunks, file, problems)):
        message = parse(message_class, body)
        if doubtful is not None:
            if not shows_framing_is_sound(message):
                break
            skipped.append(doubtful)
            yield message_class()
        doubtful = position if message is None else None
        if message is not None:
            yield message
    report_invalid(file, skipped, doubtful, problems)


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
