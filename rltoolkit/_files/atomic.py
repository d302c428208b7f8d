"""Writes that leave either the old content or the new, whenever the process dies."""

import json
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

StrPath = str | os.PathLike[str]

#: Unfinished output has a name with this prefix, and `load` passes over it.
PARTIAL_PREFIX = ".partial-"

_PARTIAL_NAME = re.compile(r"\.partial-[0-9a-f]{12}(?:-([0-9a-f]{8})-([0-9]{1,7}))?(?:\.|$)")
_MACHINE = f"{zlib.crc32(platform.node().encode('utf-8', 'replace')):08x}"
# Where its writer cannot be asked after, unfinished output is abandoned once it is this old.
_ABANDONED_SECONDS = 24 * 3600
# Windows will not replace a file that is open, as it briefly is in a virus scanner or a reader.
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 0.6)
# A folder this large is swept once a process, so that filling it takes linear time.
_MANY_ENTRIES = 200
_swept_for_good: set[Path] = set()


def _beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    name = f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{_MACHINE}-{os.getpid()}{target.suffix}"
    return target.parent / name


def _sweep(folder: Path) -> None:
    """Delete what killed processes left unfinished."""
    if folder in _swept_for_good:
        return
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208 (paths would cost more than the listing)
        if len(names) > _MANY_ENTRIES:
            _swept_for_good.add(folder)
        for found in filter(None, map(_PARTIAL_NAME.match, names)):
            if _is_abandoned(path := folder / found.string, *found.groups()):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_abandoned(path: Path, machine: str | None, process: str | None) -> bool:
    if machine != _MACHINE or not process or os.name != "posix":
        return time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS
    try:
        os.kill(int(process), 0)  # Sends nothing, except on Windows.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def is_vacant(folder: Path) -> bool:
    """Whether nothing is there, or a folder with nothing finished in it."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(PARTIAL_PREFIX) for path in folder.iterdir())


def _move(partial: Path, target: Path) -> None:
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            partial.replace(target)
            return
        time.sleep(seconds)
    try:
        partial.replace(target)
    except PermissionError as error:
        raise PermissionError(
            f"{target} cannot be replaced ({error.strerror}). Close any program that has it open."
        ) from error


@contextmanager
def atomic_file(path: StrPath, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces ``path`` if the block succeeds.

    ``durable`` waits for the disk, so that the same holds after a power cut.
    """
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    partial = _beside(target)
    try:
        yield partial
        if durable:
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
        _move(partial, target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath) -> Iterator[Path]:
    """Yield a temporary folder to fill, which becomes ``path``: a new or an empty folder."""
    target = Path(path).expanduser().resolve()
    if target == Path.cwd():
        raise FileExistsError(
            f"{target} is the current folder, which cannot be replaced. Name a new folder in it."
        )
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{target} already exists. Choose another name, or delete it first.")
    partial = _beside(target)
    partial.mkdir()
    try:
        yield partial
        if target.exists():
            target.rmdir()
        _move(partial, target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make ``folder`` if need be, and wait until no other process or thread is writing in it."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:  # Locking the folder itself leaves no file in it.
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        except (ImportError, OSError):  # Windows, or a network drive.
            stack.enter_context(FileLock(folder / ".lock"))
        yield


def write_bytes(path: StrPath, content: bytes, *, durable: bool = True) -> None:
    with atomic_file(path, durable=durable) as partial:
        partial.write_bytes(content)


def json_text(document: Any) -> str:
    """NumPy's scalars, which users' own games are full of, are written as plain numbers."""
    return json.dumps(document, indent=1, default=np.generic.item)


def write_json(path: StrPath, document: Any) -> None:
    write_bytes(path, (json_text(document) + "\n").encode("utf-8"))
