"""Playing a campaign under the monitor."""

from __future__ import annotations

import errno
import re
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rltoolkit._files.inputs import File
from rltoolkit.games.xenon.layout import REPLAY_FOLDER, SUFFIX, role_of
from rltoolkit.games.xenon.monitoring import Row, Thresholds
from rltoolkit.games.xenon.writer import CampaignWriter, headline

# The replay's own parts begin with ntt_demo_.
_NAME = re.compile(r"(?!ntt_demo_)\w[\w.-]{0,79}")
_GIB = 1 << 30
_DISK_CHECK_FRAMES = 30
_STATUS_SECONDS = 5


class Play(Protocol):
    """A game with its player, as the driver sees it. `decide` and `advance` take turns."""

    lives: int
    #: What ``manifest.json`` says of the game and the player.
    manifest: dict[str, Any]

    def row(self) -> dict[str, Any]:
        """The present frame, for the trace."""

    def decide(self) -> dict[str, Any]:
        """Choose the next action, and return what the trace says of that."""

    def advance(self) -> None:
        """Apply that action."""

    def record(self, folder: Path, ending: str | None = None) -> None:
        """Add this frame to the replay. The last frame comes with its ``ending``."""

    def write_save(self, path: Path) -> None:
        """Write a file from which play can resume at this frame."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """When to stop, and what to watch for.

    Attributes:
        frames, stop_at_level: when to stop, if there are lives left.
        minimum_free_gb: the disk space to leave, in GiB.
    """

    frames: int | None = None
    stop_at_level: int | None = None
    minimum_free_gb: float = 10
    thresholds: Thresholds = field(default_factory=Thresholds)

    def __post_init__(self) -> None:
        for name, lowest in {"frames": 1, "stop_at_level": 1, "minimum_free_gb": 0}.items():
            if (value := getattr(self, name)) is not None and not value >= lowest:
                raise ValueError(f"{name} must be {lowest} or more, not {value!r}.")


def run_campaign(
    parent: Path,
    name: str,
    begin: Callable[[], Play],
    settings: Settings,
    say: Callable[[str], None],
) -> str:
    """Play into ``parent/NAME.validation``, telling ``say`` each event. Returns why it ended.

    ``begin`` starts the game, once the name and the disk are known to be good.
    """
    folder = _new_folder(parent, name)
    if (free := _free_gb(parent)) < settings.minimum_free_gb:
        raise OSError(
            errno.ENOSPC,
            f"{parent} has {free:.1f} GiB free, under the reserve of "
            f"{settings.minimum_free_gb:g} GiB. Free some, or lower --minimum-free-gb",
        )
    play = begin()
    with _stop_requests() as interrupted:
        writer = CampaignWriter(folder, settings.thresholds, play.manifest, play.write_save)
        say(f"Recording to {folder}")
        reason, result = "error", {}
        try:
            reason = _play(play, writer, folder, settings, interrupted, say)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                reason = "interrupted"
            result["error"] = f"{type(error).__name__}: {error}"
            raise
        finally:
            play.record(folder / REPLAY_FOLDER, "quit" if play.lives else "death")
            for event in writer.close(reason, **result):
                say(headline(event))
    return reason


def _play(
    play: Play,
    writer: CampaignWriter,
    folder: Path,
    settings: Settings,
    interrupted: threading.Event,
    say: Callable[[str], None],
) -> str:
    began = told = time.monotonic()
    played = 0
    while True:
        played += 1
        row = {**play.row(), "seconds": round(time.monotonic() - began, 3)}
        try:
            if play.lives:
                row.update(play.decide())
        finally:
            # Even if the policy fails, so that the last save is of the frame that it failed on.
            events = writer.observe(row)
        for event in events:
            say(headline(event))
        if time.monotonic() - told >= _STATUS_SECONDS:
            told = time.monotonic()
            say("frame {frame}, level {level}: health {health}, lives {lives}".format_map(row))
        if reason := writer.monitor.stop_reason or _reached(settings, row, played):
            return reason
        if interrupted.is_set():
            return "interrupted"
        if played % _DISK_CHECK_FRAMES == 0 and _free_gb(folder) < settings.minimum_free_gb:
            return "low_disk"
        play.record(folder / REPLAY_FOLDER)
        play.advance()


def _reached(settings: Settings, row: Row, played: int) -> str | None:
    # The monitor ignores what happens on a loading frame, a death included.
    if not row["lives"]:
        return "out_of_lives"
    if settings.stop_at_level and row["level"] >= settings.stop_at_level and not row["loading"]:
        return "stop_at_level"
    return "frames" if played == settings.frames else None


def _new_folder(parent: Path, name: str) -> Path:
    trace = parent / f"{name}.jsonl"
    if not _NAME.fullmatch(name) or role_of(File(trace), name) != "trace":
        raise ValueError(
            f"{name!r} cannot name a run. Use up to 80 letters, digits, '-', '_' and '.', "
            "and not the name of one of a run's own files, such as events."
        )
    folder = parent / f"{name}{SUFFIX}"
    for taken in (folder, trace):
        if taken.exists():
            raise FileExistsError(f"{taken} exists, and is never overwritten. Choose another name.")
    return folder


def _free_gb(folder: Path) -> float:
    folder = folder.absolute()
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    return shutil.disk_usage(existing).free / _GIB


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Defer Ctrl+C or a kill to the end of the frame. A second signal acts at once."""
    requested = threading.Event()
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()

    def request(number: int, _: Any) -> None:
        requested.set()
        signal.signal(number, earlier[number])

    earlier: dict[int, Any] = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, request)
    try:
        yield requested
    finally:
        for restored, handler in earlier.items():
            signal.signal(restored, handler)
