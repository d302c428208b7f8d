"""The files by which the bridge mod and Python speak. A torn or locked one holds nobody up."""

from __future__ import annotations

import time
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from filelock import FileLock, Timeout

from rltoolkit.errors import FormatError

PROTOCOL = 2
POLL_SECONDS = 0.001
_STATE_FILES = 16
# Between looks at every file only the next is watched, which leaves the processor to the game.
_SWEEP_SECONDS = 0.02
# A second copy of the game writes to the same files. It is heard once the first has been silent.
_LOYAL_SECONDS = 0.5


class Letter(NamedTuple):
    """What the mod sent at one tick.

    Attributes:
        session, run: name the mod's launch, and the run in it.
        floor, on_time: the changes of the map so far, and the ticks that had their action in time.
        round_trip: milliseconds, if an answer came since the last tick.
        offer: a menu's ``number``, its kind of ``choice`` and what is ``offered``, if one is open.
        lines: those of a recording.
    """

    session: str
    run: str
    tick: int
    floor: int
    on_time: int
    round_trip: float | None
    offer: dict[str, Any] | None
    lines: list[bytes]


def read_letter(path: Path) -> Letter | None:
    """None unless the file is whole."""
    try:
        first, *lines, last = path.read_bytes().splitlines()
        envelope = orjson.loads(first) if first == last else {}
    except (OSError, ValueError):
        return None
    if not isinstance(envelope, dict) or "protocol" not in envelope:
        return None
    if (protocol := envelope.pop("protocol")) != PROTOCOL:
        what = f"the bridge mod speaks protocol {protocol!r}, and this rltoolkit {PROTOCOL}"
        remedy = "Run `rltoolkit install-mod`, and then type /loadmod nt_bridge in the game again."
        raise FormatError(path, "protocol", what, remedy)
    return Letter(**envelope, lines=lines)


def post(path: Path, words: str) -> bool:
    """Put a letter where the mod reads it. False if that must be tried again, as on Windows while
    the game has the file open. `atomic_file` would wait there, and the answer would be late.
    """
    draft = _draft_of(path)
    try:
        draft.write_bytes(f"{words} end".encode())
        # Renaming over a file makes ext4 wait for the disk. A letter that is missed comes again.
        path.unlink(missing_ok=True)
        draft.replace(path)
    except OSError:
        return False
    return True


@cache
def _draft_of(path: Path) -> Path:
    """Making a path takes as long as renaming its file."""
    return path.with_suffix(".draft")


class Mailbox:
    """The bridge mod's folder. What was already there when it was opened is ignored."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, FileLock(folder / "python.lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise OSError(
                f"Another program is playing through {folder}. Stop that `rltoolkit play`, or "
                "close() that environment."
            ) from None
        self._paths = [folder / f"state_{number}.mail" for number in range(_STATE_FILES)]
        self._answer = folder / "actions.mail"
        self._stamps = {path: _stamp(path) for path in self._paths}
        self._unsent: str | None = None
        self._newest: Letter | None = None
        self._heard_at = 0.0
        #: Those that have come and not been taken, in order.
        self.letters: deque[Letter] = deque()

    def wait(self, seconds: float) -> bool:
        """Until there is a letter. Returns whether there is."""
        deadline = time.monotonic() + seconds
        self._collect(self._paths)
        swept_at = time.monotonic()
        while not self.letters and (now := time.monotonic()) < deadline:
            time.sleep(POLL_SECONDS)
            if self._newest is None or now - swept_at > _SWEEP_SECONDS:
                self._collect(self._paths)
                swept_at = now
            else:
                self._collect([self._paths[(self._newest.tick + 1) % _STATE_FILES]])
        return bool(self.letters)

    def _collect(self, paths: list[Path]) -> None:
        if self._unsent:
            self.send(self._unsent)
        found = []
        for path in paths:
            if (stamp := _stamp(path)) != self._stamps[path] and (letter := read_letter(path)):
                self._stamps[path] = stamp
                found.append(letter)
        now = time.monotonic()
        for letter in sorted(found, key=lambda each: each.tick):
            if self._newest is not None and letter.session == self._newest.session:
                wanted = letter.tick > self._newest.tick
            else:
                wanted = self._newest is None or now - self._heard_at > _LOYAL_SECONDS
            if wanted:
                self._newest, self._heard_at = letter, now
                self.letters.append(letter)

    def floor_lines(self, letter: Letter) -> list[bytes]:
        """The floor lines of that letter's level, or none if they are not to be had now."""
        sent = read_letter(self.folder / "floor.mail")
        return sent.lines if sent and (sent.run, sent.floor) == (letter.run, letter.floor) else []

    def send(self, words: str) -> None:
        """It replaces the last letter, read or not. If it cannot go now, `wait` keeps trying."""
        self._unsent = None if post(self._answer, words) else words

    def close(self) -> None:
        with suppress(OSError):
            self._lock.release()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
