"""Zips and tars as collections of `File`."""

from __future__ import annotations

import functools
import io
import os
import re
import tarfile
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from rltoolkit import limits
from rltoolkit._files.content import READ_ERRORS, byte_chunks, is_compressed
from rltoolkit._files.inputs import File, is_litter, state_of
from rltoolkit.errors import FormatError, Problem

EXTENSIONS = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz")

_RECOPY = "Copy or download the archive again."
_UNPACK = "Unpack it, and load its folder."


def unpacked(file: File, problems: list[Problem]) -> Iterator[File]:
    """``file`` itself or, if it is an archive, every file in it."""
    if not file.name.endswith(EXTENSIONS):
        yield file
        return
    archive = Archive(file)
    try:
        members = archive.members()
    except FormatError as error:
        problems.append(Problem(str(file), error.place, error.what, "its files", _UNPACK))
        return
    except (*READ_ERRORS, tarfile.TarError, ValueError) as error:
        place = f"{'zip' if file.name.endswith('.zip') else 'tar'} directory"
        problems += archive.problems or [
            Problem(str(file), place, str(error), "its files", _RECOPY)
        ]
        return
    problems += archive.problems
    for member in members:
        inner = File(f"{file}{os.sep}{member}", archive, member)
        if inner.name.endswith(EXTENSIONS):
            what, remedy = "an archive inside another is not read", "Unpack the outer one."
            problems.append(Problem(str(inner), "nesting", what, "its files", remedy))
        else:
            yield inner


class Archive:
    """One archive, shared by its members so that its directory is parsed once.

    A compressed tar can be read only from its start. So it is inflated into a temporary file,
    which has no name and goes when the archive does.
    """

    def __init__(self, file: File) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self._lock = threading.Lock()
        self._members: dict[str, Any] | None = None
        self._zip: zipfile.ZipFile | None = None

    def members(self) -> dict[str, Any]:
        """Each file's entry, by its path within the archive."""
        with self._lock:
            if self._members is None:
                self._stream = self._seekable()
                self._members = self._by_path(self._entries())
            return self._members

    def size_of(self, member: str) -> int:
        entry = self._entry(member)
        return int(entry.file_size if self._zip else entry.size)

    def open(self, member: str) -> IO[bytes]:
        entry = self._entry(member)
        if self._zip:
            return self._zip.open(entry)
        if not entry.isfile() or entry.issparse():
            raise OSError("it is a link or a sparse file in a tar, which must be unpacked first")
        return io.BufferedReader(_Window(self._stream, self._lock, entry.offset_data, entry.size))

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.file.path.name.lower().endswith((".zip", ".tar")):
            return _kept_unpacked, (self.file, state_of(self.file.path))
        return Archive, (self.file,)

    def _entry(self, member: str) -> Any:
        if (entry := self.members().get(member)) is None:
            raise FileNotFoundError(f"{self.file} no longer holds {member}")
        return entry

    def _seekable(self) -> IO[bytes]:
        in_place = not is_compressed(self.file)
        stream = self.file.path.open("rb") if in_place else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, stream.close)
        if not in_place:
            stream.writelines(byte_chunks(self.file, self.problems, limits.UNPACKED_BYTES))
            stream.seek(0)
        return stream

    def _entries(self) -> Iterator[tuple[str, Any]]:
        if self.file.name.endswith(".zip"):
            self._zip = zipfile.ZipFile(self._stream)
            yield from ((entry.filename, entry) for entry in self._zip.infolist())
            return
        with tarfile.open(fileobj=self._stream, mode="r:") as tar:
            with suppress(tarfile.ReadError):  # It is cut short, which is reported below.
                yield from ((entry.name, entry) for entry in tar if not entry.isdir())
            end = tar.offset
        # tarfile takes a damaged header for the end, which is really zeros and nothing else.
        self._stream.seek(end)
        rest = self._stream.read(limits.MIB)
        if not self.problems and (len(rest) < tarfile.BLOCKSIZE or rest.strip(b"\x00")):
            what = "the tar is cut short, damaged, or joined to another"
            problem = Problem(str(self.file), f"byte {end:,}", what, "any later files", _RECOPY)
            self.problems.append(problem)

    def _by_path(self, entries: Iterator[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for count, (name, entry) in enumerate(entries, 1):
            if count > limits.ARCHIVE_FILES:
                what = f"it has more than the limit of {limits.ARCHIVE_FILES:,} files"
                raise FormatError(self.file, "size", what, _UNPACK)
            # Windows PowerShell's Compress-Archive separates folders with backslashes.
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
            if parts and not name.endswith(("/", "\\")) and not any(map(is_litter, parts)):
                if (member := os.sep.join(parts)) in members:  # noqa: PTH118
                    what, remedy = "it has this name twice", "Pack each under a name of its own."
                    problem = Problem(str(self.file), member, what, "the earlier file", remedy)
                    self.problems.append(problem)
                members[member] = entry
        return members


@functools.lru_cache(maxsize=4)
def _kept_unpacked(file: File, _state: str | None) -> Archive:
    """A worker gets an archive anew with each of its recordings, and must not unpack it anew."""
    return Archive(file)


class _Window(io.RawIOBase):
    """A stretch of a stream that several threads share."""

    def __init__(self, stream: IO[bytes], lock: threading.Lock, start: int, size: int) -> None:
        self._stream, self._lock, self._start, self._size, self._at = stream, lock, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            self._stream.seek(self._start + self._at)
            data = self._stream.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
