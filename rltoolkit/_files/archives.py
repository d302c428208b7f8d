"""Zips and tars, on disk or inside one another, as collections of `File`."""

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


def unpacked(file: File, problems: list[Problem], outer: Archive | None = None) -> Iterator[File]:
    """``file`` itself or, if it is an archive, every file in it and in the archives in it."""
    if not file.name.endswith(EXTENSIONS):
        yield file
        return
    archive = Archive(file, outer)
    try:
        if archive.depth > limits.ARCHIVE_DEPTH:
            what = f"archives are nested deeper than the limit of {limits.ARCHIVE_DEPTH}"
            raise FormatError(file, "nesting", what, _UNPACK)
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
        yield from unpacked(File(f"{file}{os.sep}{member}", archive, member), problems, archive)


class Archive:
    """One archive, shared by its members so that its directory is parsed once.

    A compressed tar, or an archive in another, can be read only from its start. So it is unpacked
    into a temporary file, which has no name and goes when the archive does.
    """

    def __init__(self, file: File, outer: Archive | None = None) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self.depth: int = outer.depth + 1 if outer else 1
        self._budget: _Budget = outer._budget if outer else _Budget()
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
        if self.file.archive or not self.file.path.name.lower().endswith((".zip", ".tar")):
            return _kept_unpacked, (self.file, state_of(self.file.disk_path))
        return Archive, (self.file,)

    def _entry(self, member: str) -> Any:
        if (entry := self.members().get(member)) is None:
            raise FileNotFoundError(f"{self.file} no longer holds {member}")
        return entry

    def _seekable(self) -> IO[bytes]:
        in_place = not (self.file.archive or is_compressed(self.file))
        stream = self.file.path.open("rb") if in_place else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, stream.close)
        if not in_place:
            for chunk in byte_chunks(self.file, self.problems, limits.UNPACKED_BYTES):
                self._budget.spend(self.file, len(chunk), 0)
                stream.write(chunk)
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
        for name, entry in entries:
            self._budget.spend(self.file, 0, 1)
            # Windows PowerShell's Compress-Archive separates folders with backslashes.
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
            if parts and not name.endswith(("/", "\\")) and not any(map(is_litter, parts)):
                if (member := os.sep.join(parts)) in members:  # noqa: PTH118
                    what, remedy = "it has this name twice", "Pack each under a name of its own."
                    problem = Problem(str(self.file), member, what, "the earlier file", remedy)
                    self.problems.append(problem)
                members[member] = entry
        return members


class _Budget:
    """What an archive on disk and all those inside it may hold between them."""

    def __init__(self) -> None:
        self._bytes = self._files = 0

    def spend(self, file: File, size: int, files: int) -> None:
        self._bytes += size
        self._files += files
        if size and self._bytes > limits.UNPACKED_BYTES:
            most = f"{limits.UNPACKED_BYTES // limits.MIB:,} MiB"
        elif self._files > limits.ARCHIVE_FILES:
            most = f"{limits.ARCHIVE_FILES:,} files"
        else:
            return
        raise FormatError(file, "size", f"it unpacks to more than the limit of {most}", _UNPACK)


@functools.lru_cache(maxsize=limits.ARCHIVE_DEPTH)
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
