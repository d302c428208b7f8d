"""Answering the probe mod while it runs, and explaining its report."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rltoolkit._files.documents import read_stored_json
from rltoolkit.errors import FormatError
from rltoolkit.games.ntt.bridge.mail import POLL_SECONDS, post
from rltoolkit.games.ntt.constants import NATIVE_FPS

REPORT, _FORMAT, _VERSION = "probe.json", "rltoolkit-probe", 1
_PUSH, _OLDEST_NTT = 3.0, 100_022
_SLACK = 0.1  # The share by which two speeds may differ and count as the same.

Report = Mapping[str, Any]
#: Whether the bridge can work with what was found, and a sentence.
Judged = tuple[bool, str]


class Finding(NamedTuple):
    """``verdict`` is "ok", "problem" or "not measured"."""

    trial: str
    verdict: str
    text: str


def read_report(path: Path) -> Report:
    return read_stored_json(path, _FORMAT, _VERSION)


def attend(folder: Path, timeout: float) -> None:
    """Send back the mod's pings until it has saved a new, finished report, or falls silent."""
    seen, heard_at = _content(folder / REPORT), time.monotonic()
    answered = _content(folder / "ping.mail")
    while time.monotonic() - heard_at < timeout:
        ping = _content(folder / "ping.mail")
        if ping != answered and ping.endswith(" end") and post(folder / "pong.mail", ping[:-4]):
            answered = ping
        if (report := _content(folder / REPORT)) != seen and report.endswith("}}\n"):
            seen, heard_at = report, time.monotonic()
            if '"done":true' in report:
                return
        time.sleep(POLL_SECONDS)
    raise TimeoutError(
        f"The probe saved nothing in {folder} for {timeout:g} seconds. In the game, type /loadmod "
        f"nt_probe and start a run. To explain a report that is there, give the path of {REPORT}."
    )


def _content(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", "replace")
    return ""


def findings_of(path: Path) -> Iterator[Finding]:
    report = read_report(path)
    try:
        found = {"version": report["game_version"], **report["findings"]}
        for trial, judge in _JUDGES.items():
            if found.get(trial) in (None, []):
                hint = "Start `rltoolkit probe` first." if found.get(trial) == [] else _AGAIN
                yield Finding(trial, "not measured", hint)
            elif found[trial] == "error":
                verdict = "ok" if trial in _UNUSED else "problem"
                yield Finding(trial, verdict, "It raised an error in the game; the chat has it.")
            else:
                fine, text = judge(found[trial], report)
                yield Finding(trial, "ok" if fine else "problem", text)
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        what = f"the report is not as the probe writes it ({error!r})"
        raise FormatError(path, "findings", what, "Run the probe again.") from error


def _either(yes: str, no: str, *, needed: bool = True) -> Callable[[Any, Report], Judged]:
    return lambda found, _: (bool(found) or not needed, yes if found else no)


def _version(version: Any, report: Report) -> Judged:
    text = f"NTT {version} at {report['fps']:g} fps."
    fine = not isinstance(version, int | float) or version >= _OLDEST_NTT
    return fine, text if fine else f"{text} The mods are written for {_OLDEST_NTT} and later."


def _row(found: Report, report: Report) -> Judged:
    share = found["ms"] * report["fps"] / 1000
    text = (
        f"Writing a row with {found['enemies']} enemies takes {found['ms']:.1f} ms, which is "
        f"{share:.0%} of a frame."
    )
    return share < 0.25, text + " A crowd may slow the game: play at 30 fps." * (share >= 0.25)


def _round_trip(frames: list[float], report: Report) -> Judged:
    steps = int(-(-max(frames) * NATIVE_FPS // report["fps"]))
    moment = "completes" if min(frames) == 1 else "is requested"
    return steps <= 4, (
        f"A file gets to Python and back in {statistics.median(frames):g} frames, and at worst "
        f"{max(frames):g}. The disk seems to be read when a load {moment}. "
        f"Clone with a delay of {steps + 1} or more."
    )


def _push_of(walk: Report, report: Report) -> float:
    """Friction has already acted on the first frame's speed."""
    return walk["speeds"][1] * report["fps"] / NATIVE_FPS + walk["friction"]


def _walk(found: Report, report: Report) -> Judged:
    push = _push_of(found, report)
    if not found["speeds"][1]:
        return False, "A key did not show in the next frame's speed, as the readers assume it does."
    if abs(push / _PUSH - 1) > _SLACK:
        return False, f"A key pushes by {push:.2f}, not {_PUSH:g}. Pass --push {push:.2f} to play."
    return True, f"A key pushes by {push:.2f}, as assumed, and shows in the next frame's speed."


def _drive(found: Report, report: Report) -> Judged:
    top, walked = max(found["speeds"]), report["findings"].get("walk")
    if not isinstance(walked, dict):
        return top > 0, f"Pushed by the mod, the player reaches a speed of {top:.2f}."
    own = max(walked["speeds"])
    text = f"Pushed by the mod, the player reaches a speed of {top:.2f}, and by a key {own:.2f}."
    fine = abs(top - own) <= _SLACK * own
    return fine, text + " Unless a wall was in the way, a policy would not walk as you do." * (
        not fine
    )


def _fire(found: Report, _: Report) -> Judged:
    fine = found["shots"] > 0 and found["reload"] > 0 and found["spent"] == found["cost"]
    text = (
        f"Firing from the mod gave {found['shots']} shots, spent {found['spent']:g} of a cost of "
        f"{found['cost']:g}, and left a reload of {found['reload']:g}."
    )
    return fine, text + " A policy would not fire under the game's rules." * (not fine)


def _pause(found: Report, _: Report) -> Judged:
    if found["steps_with_player"] > found["frames"] / 2:
        return False, "Mods still see the player in a pause, so pauses are recorded as play."
    return True, "Nothing is recorded in a pause."


def _mutation(found: Any, _: Report) -> Judged:
    if not found:
        return False, "After the mod closed the mutation screen, no level came. Choose by hand."
    if not found["granted"] or found["counted"] > 1:
        return False, "A mutation from the mod was not granted, or was counted twice."
    return True, "The mod can choose a mutation, and the next level then loads."


_AGAIN = "Load the probe again, play as Fish, and do as the screen says."
_UNUSED = ("buffer_load", "key_cont")
_JUDGES: dict[str, Callable[[Any, Report], Judged]] = {
    "version": _version,
    "row": _row,
    "round_trip": _round_trip,
    "file_load": lambda found, _: (True, f"file_load gives {found!r}; over 1 is taken for online."),
    "walk": _walk,
    "drive": _drive,
    "aim": _either("The gun keeps the mod's aim.", "The game overwrites the mod's aim."),
    "fire": _fire,
    "swap": _either("The mod can swap weapons.", "The mod cannot swap weapons."),
    "pick": _either("The mod can pick a weapon up.", "The mod cannot pick a weapon up."),
    "crown": _either(
        "The mod can put a crown on.",
        "The mod cannot put a crown on, so a policy will keep the one that it has.",
        needed=False,
    ),
    "ability": _either("The mod can use the ability.", "The mod cannot make Fish roll."),
    "pause": _pause,
    "portal": _either(
        "Time inside a portal is marked as a menu.",
        "The player stays visible in a portal, so that time is recorded as play.",
    ),
    "mutation": _mutation,
    "restart": _either(
        "game_restart begins a new run.",
        "game_restart begins no new run, so leave --restart out and start each run yourself.",
    ),
    "buffer_load": _either(
        "buffer_load reads the disk at once, so a quicker bridge is possible.",
        "buffer_load offers no quicker way to read a file.",
        needed=False,
    ),
    "key_cont": _either(
        "The game obeys KeyCont, so a bridge could press real buttons.",
        "The game ignores KeyCont, as assumed.",
        needed=False,
    ),
}
