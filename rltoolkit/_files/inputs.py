"""`File`: one of a user's files, on disk or in an archive, and what its name says."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol

from rltoolkit._files.atomic import PARTIAL_PREFIX, StrPath

Source = StrPath | Iterable[StrPath]

# What browsers, Explorer and Finder put before the extension of a second copy.
_COPY_MARK = re.compile(r"(?: ?\(\d+\)| - copy| copy(?: \d+)?)+(?=(?:\.\w+)+$)", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")
_IGNORED_FOLDERS = {"__MACOSX", ".git", ".ipynb_checkpoints"}


class _Archive(Protocol):
    file: File

    def size_of(self, member: str) -> int: ...
    def open(self, member: str) -> IO[bytes]: ...


class File:
    """A file on disk, or in a zip or a tar.

    An archive has tens of thousands, so this keeps strings and makes a `Path` only on demand.

    Attributes:
        folder: the text of its path up to its name, the separator included.
        name: the name as its game wrote it: no copy mark, no ``.gz``, ``.xz`` or ``.bz2``, no
            ``.txt`` after ``.json`` or ``.jsonl``, and a lower-case extension.
    """

    def __init__(self, path: StrPath, archive: _Archive | None = None, member: str = "") -> None:
        self._text, self.archive, self.member = os.fspath(path), archive, member
        self.folder, separator, name = self._text.rpartition(os.sep)
        self.folder += separator
        if " " in name or "(" in name:
            name = _COPY_MARK.sub("", name)
        if name.lower().endswith((".gz", ".xz", ".bz2")):
            name = name.rpartition(".")[0]
        if name.lower().endswith((".json.txt", ".jsonl.txt")):  # As Notepad saves them.
            name = name.rpartition(".")[0]
        stem, dot, extension = name.rpartition(".")
        self.name = stem + dot + extension.lower() if stem else name

    @cached_property
    def path(self) -> Path:
        """In an archive, the archive's path and then the member's. Read it with `open`."""
        return Path(self._text)

    @property
    def size(self) -> int:
        """Bytes, as `open` gives them."""
        if self.archive:
            return self.archive.size_of(self.member)
        return self.path.stat().st_size

    @property
    def disk_path(self) -> Path:
        """The file itself, or the archive that holds it."""
        return self.archive.file.path if self.archive else self.path

    def open(self) -> IO[bytes]:
        """Unbuffered on disk, which halves the system calls for a small file read whole."""
        if self.archive:
            return self.archive.open(self.member)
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


def copy_mark(file: File) -> str:
    """What ``name`` leaves out of ``run (2).jsonl``; empty for a file with no such mark."""
    return found[0] if (found := _COPY_MARK.search(file.path.name)) else ""


def is_litter(name: str) -> bool:
    """What macOS, Emacs, git, Jupyter and our own unfinished writes leave among recordings."""
    return name.startswith(("._", ".#", PARTIAL_PREFIX)) or name in _IGNORED_FOLDERS


def state_of(path: Path) -> str | None:
    """Its size and time, which change when it does; None if they cannot be had."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"
