"""Paths as the index stores them, and the way back to the disk."""

import os
import re
from pathlib import Path

from rltoolkit._files.inputs import state_of

_ESCAPED_BYTE = re.compile(r"\\u(d[89a-f][0-9a-f]{2})")


def storable(text: object) -> str:
    """A file's name may hold bytes that are no text, which DuckDB would refuse."""
    return str(text).encode("utf-8", "backslashreplace").decode("utf-8")


def spellings(stored: str) -> list[Path]:
    """What ``stored`` may stand for. On Windows an escape may be a folder named ``udce9``."""
    unescaped = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), stored)
    return list(dict.fromkeys(map(Path, (stored, unescaped))))


def on_disk(stored: str) -> Path | None:
    """The file, link or folder at a stored path, or the archive that it names a member of."""
    paths = spellings(stored)
    parents = (parent for path in paths for parent in path.parents)
    found = next(filter(os.path.lexists, paths), None)
    return found or next(filter(os.path.isfile, parents), None)


def is_as_indexed(stored: str, state: str | None) -> bool:
    """Whether the file is there and, if its ``state`` was taken, has not changed."""
    path = on_disk(stored)
    return path is not None and state in (None, state_of(path))
