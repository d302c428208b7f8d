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


@dataclass(frozen=True)
class File:
    """A file on disk or in a zip.

    ``path`` is absolute. For a zip's member it is the archive's path and then the member's, so
    folders group the same way in both; read it through `open`, never through ``path``.
    """

    path: Path
    archive: _Archive | None = field(default=None, compare=False, repr=False)
    member: str = field(default="", repr=False)

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def name(self) -> str:
        """The name as its game wrote it: no copy mark, no ``.gz``, a lower-case extension."""
        name = _COPY_MARK.sub("", self.path.name)
        if name.lower().endswith(".gz"):
            name = name[:-3]
        stem, dot, extension = name.rpartition(".")
        return stem + dot + extension.lower() if stem else name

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
        return self.archive.opened().open(self.member) if self.archive else self.path.open("rb")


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
            elif not _is_litter(absolute.name):
                listing.files.extend(_expand(absolute, listing.problems))
                if match is path:
                    listing.named.add(File(absolute))
    listing.files = sorted(dict.fromkeys(listing.files), key=natural_key)
    return listing


def _is_litter(name: str) -> bool:
    return name.startswith(("._", PARTIAL_PREFIX)) or name in _IGNORED_FOLDERS


def _walk(folder: Path, problems: list[Problem]) -> Iterator[File]:
    def report(error: OSError) -> None:
        remedy = "Check its permissions."
        problems.append(Problem(error.filename, "folder", str(error.strerror), "its files", remedy))

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=report, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in visited:  # A link that leads back up.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        for name in names:
            if not _is_litter(name):
                yield from _expand(here / name, problems)


def _expand(path: Path, problems: list[Problem]) -> Iterator[File]:
    if not path.is_file():  # Opening a FIFO would block for ever.
        return
    if path.suffix.lower() != ".zip":
        yield File(path)
        return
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
