"""Finding the files that a path, folder, glob or zip stands for."""

from __future__ import annotations

import glob
import os
import re
import threading
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from rltoolkit._files.atomic import PARTIAL_PREFIX, StrPath
from rltoolkit.errors import FormatError, Problem

Source = StrPath | Iterable[StrPath]

# What browsers, Explorer and Finder put before the extension of a second copy.
_COPY_MARK = re.compile(r"(?: ?\(\d+\)| - copy| copy(?: \d+)?)+(?=(?:\.\w+)+$)", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")
_IGNORED_FOLDERS = {"__MACOSX", ".git", ".ipynb_checkpoints"}


class _Archive:
    """A zip shared by its members, so that its directory is parsed once a process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._zip: zipfile.ZipFile | None = None

    def opened(self) -> zipfile.ZipFile:
        with self._lock:
            if self._zip is None:
                self._zip = zipfile.ZipFile(self.path)
            return self._zip

    def __reduce__(self) -> tuple[Any, ...]:
        return _Archive, (self.path,)


class File:
    """A file on disk or in a zip.

    An archive has tens of thousands, so this keeps strings and makes a `Path` only on demand.

    Attributes:
        folder: the text of its path up to its name, the separator included.
        name: the name as its game wrote it: no copy mark, no ``.gz``, a lower-case extension.
    """

    def __init__(self, path: StrPath, archive: _Archive | None = None, member: str = "") -> None:
        self._text, self.archive, self.member = os.fspath(path), archive, member
        self.folder, separator, name = self._text.rpartition(os.sep)
        self.folder += separator
        if " " in name or "(" in name:
            name = _COPY_MARK.sub("", name)
        if name[-3:].lower() == ".gz":
            name = name[:-3]
        stem, dot, extension = name.rpartition(".")
        self.name = stem + dot + extension.lower() if stem else name

    @cached_property
    def path(self) -> Path:
        """For a zip's member, the archive's path and then the member's. Read it with `open`."""
        return Path(self._text)

    @property
    def size(self) -> int:
        """Bytes, as `open` gives them."""
        if self.archive:
            return self.archive.opened().getinfo(self.member).file_size
        return self.path.stat().st_size

    @property
    def disk_path(self) -> Path:
        """The file itself, or the zip that holds it."""
        return self.archive.path if self.archive else self.path

    def open(self) -> IO[bytes]:
        """Unbuffered on disk, which halves the system calls for a small file read whole."""
        if self.archive:
            return self.archive.opened().open(self.member)
        return open(self._text, "rb", buffering=0)  # noqa: PTH123

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"File({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self._text, self.member) == (other._text, other.member)

    def __hash__(self) -> int:
        return hash(self._text)


def natural_key(text: object) -> list[Any]:
    """Sort key under which ``part9`` comes before ``part10``, the same on every platform."""
    pieces: list[Any] = _DIGITS.split(str(text).replace("\\", "/").casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces


@dataclass
class Listing:
    """What a source stands for. ``named`` holds the files given one by one, not by folder."""

    files: list[File] = field(default_factory=list)
    named: set[File] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)


def list_files(source: Source) -> Listing:
    """Every file under ``source``, once each, in natural order."""
    listing = Listing()
    for entry in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(entry).expanduser()
        if path.exists():
            matches = [path]
        else:
            matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not matches:
            raise FormatError(path, "path", "no such file or folder", "Check the spelling.")
        for match in matches:
            absolute = Path(os.path.abspath(match))  # noqa: PTH100 (resolve would rename links)
            if absolute.is_dir():
                listing.files.extend(_walk(absolute, listing.problems))
            elif absolute.is_file() and not _is_litter(absolute.name):
                listing.files.extend(_expand(str(absolute), listing.problems))
                if match is path:
                    listing.named.add(File(absolute))
    listing.files = sorted(dict.fromkeys(listing.files), key=natural_key)
    return listing


def _is_litter(name: str) -> bool:
    return name.startswith(("._", PARTIAL_PREFIX)) or name in _IGNORED_FOLDERS


def _walk(folder: Path, problems: list[Problem]) -> Iterator[File]:
    waiting, visited = [folder], set()
    while waiting:
        here = waiting.pop()
        if (real := here.resolve()) in visited:  # A link that leads back up.
            continue
        visited.add(real)
        try:
            with os.scandir(here) as entries:
                for entry in entries:
                    if _is_litter(entry.name):
                        continue
                    if entry.is_file():  # Not a FIFO, whose opening would block for ever.
                        yield from _expand(entry.path, problems)
                    elif entry.is_dir():
                        waiting.append(Path(entry.path))
        except OSError as error:
            remedy = "Check its permissions."
            problems.append(Problem(str(here), "folder", str(error), "its files", remedy))


def _expand(file: str, problems: list[Problem]) -> Iterator[File]:
    if file[-4:].lower() != ".zip":
        yield File(file)
        return
    path = Path(file)
    archive = _Archive(path)
    try:
        members = archive.opened().infolist()
    except (zipfile.BadZipFile, OSError) as error:
        remedy = "Copy or download the zip again."
        problems.append(Problem(str(path), "zip directory", str(error), "its files", remedy))
        return
    for member in members:
        # Windows PowerShell's Compress-Archive separates folders with backslashes.
        parts = [p for p in re.split(r"[/\\]", member.filename) if p not in ("", ".", "..")]
        if parts and not member.filename.endswith(("/", "\\")) and not any(map(_is_litter, parts)):
            yield File(Path(f"{path}/{'/'.join(parts)}"), archive, member.filename)
