"""Writes that leave either the old content or the new, whenever the process dies."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

StrPath = str | os.PathLike[str]

#: Unfinished output has a name with this prefix, and `load` passes over it.
PARTIAL_PREFIX = ".partial-"


def _beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{target.suffix}")


@contextmanager
def atomic_file(path: StrPath, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces ``path`` if the block succeeds.

    ``durable`` waits for the disk, so that the same holds after a power cut.
    """
    target = Path(path).expanduser()
    partial = _beside(target)
    try:
        yield partial
        if durable:
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath) -> Iterator[Path]:
    """Yield a temporary folder to fill, which becomes ``path``: a new or an empty folder."""
    target = Path(path).expanduser()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{target} already exists. Choose another name, or delete it first.")
    partial = _beside(target)
    partial.mkdir()
    try:
        yield partial
        if target.exists():
            target.rmdir()
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_bytes(path: StrPath, content: bytes, *, durable: bool = True) -> None:
    with atomic_file(path, durable=durable) as partial:
        partial.write_bytes(content)


def json_text(document: Any) -> str:
    """NumPy's scalars, which users' own games are full of, are written as plain numbers."""
    return json.dumps(document, indent=1, default=np.generic.item)


def write_json(path: StrPath, document: Any) -> None:
    write_bytes(path, (json_text(document) + "\n").encode("utf-8"))
