"""Finding the files that a path, folder, glob or archive stands for."""

from __future__ import annotations

import glob
import ntpath
import os
import stat
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rltoolkit._files.archives import unpacked
from rltoolkit._files.atomic import StrPath
from rltoolkit._files.inputs import File, Source, is_litter, natural_key
from rltoolkit.errors import FormatError, Problem


@dataclass
class Listing:
    """What a source stands for.

    Attributes:
        named: the files that were given one by one, not by folder.
        tops: the paths that were given or matched, and that gave a file.
    """

    files: list[File] = field(default_factory=list)
    named: set[File] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    tops: list[str] = field(default_factory=list)


def matches_of(entry: StrPath) -> list[Path]:
    """The path itself if anything is there, and otherwise what it matches as a glob.

    Variables such as ``%LOCALAPPDATA%`` and ``$HOME`` are then filled in too.
    """
    path = Path(entry).expanduser()
    if os.path.lexists(path):
        return [path]
    if os.path.lexists(path := Path(ntpath.expandvars(path))):
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def list_files(source: Source) -> Listing:
    """Every file under ``source``, once each, in natural order."""
    listing = Listing()
    on_disk: dict[File, None] = {}
    for entry in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(entry).expanduser()
        if not (matches := matches_of(path)):
            raise FormatError(path, "path", "no such file or folder", "Check the spelling.")
        for match in matches:
            absolute = os.path.abspath(match)  # noqa: PTH100 (resolve would rename links)
            mode = _mode_of(absolute, listing.problems)
            if stat.S_ISDIR(mode):
                within = dict.fromkeys(_walk(absolute, listing.problems))
                listing.tops += [absolute] * bool(within)
                on_disk.update(within)
            elif stat.S_ISREG(mode) and not is_litter(match.name):
                listing.tops.append(absolute)
                on_disk[File(absolute)] = None
                if match == path:
                    listing.named.add(File(absolute))
    files = (each for file in on_disk for each in unpacked(file, listing.problems))
    listing.files = sorted(files, key=lambda file: (natural_key(file), str(file)))
    listing.problems = sorted(dict.fromkeys(listing.problems), key=lambda p: natural_key(p.file))
    return listing


def _mode_of(path: str, problems: list[Problem]) -> int:
    """The mode of what ``path`` leads to; or 0 and a problem."""
    try:
        return Path(path).stat().st_mode
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114 (Path's raises without permission)
            what, remedy = f"the link cannot be followed ({error.strerror})", "Mend or delete it."
            problems.append(Problem(path, "link", what, "whatever it led to", remedy))
        else:
            problems.append(Problem(path, "reading", str(error), "it", "Check its permissions."))
        return 0


def _walk(top: str, problems: list[Problem]) -> Iterator[File]:
    """Links to folders come last, so that a folder with two paths is listed under its own."""
    folders, links, visited = [top], deque[str](), set()
    while folders or links:
        here = folders.pop() if folders else links.popleft()
        if (real := os.path.realpath(here)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(here) as found:
                entries = sorted(found, key=lambda entry: entry.name)
            for entry in entries:
                if is_litter(entry.name):
                    continue
                if entry.is_symlink():
                    mode = _mode_of(entry.path, problems)
                    if stat.S_ISDIR(mode):
                        links.append(entry.path)
                    elif stat.S_ISREG(mode):
                        yield File(entry.path)
                elif entry.is_file():  # Not a FIFO, whose opening would block for ever.
                    yield File(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)
        except OSError as error:
            problems.append(
                Problem(here, "folder", str(error), "its files", "Check its permissions.")
            )
