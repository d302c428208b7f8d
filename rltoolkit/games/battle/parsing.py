"""From a file to its records, keeping what can be kept of a damaged one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rltoolkit import limits
from rltoolkit._files.content import read_text, text_head
from rltoolkit._files.inputs import File
from rltoolkit.episode import count_of
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.battle import gojson
from rltoolkit.games.battle.records import BattleEvent, BattleRecord, EventType, split_fields

_RESTORE = "Restore the file from a copy, or mend it in an editor."
_TIME_KEY = re.compile(rb'"(?:start|end)Time"\s*:', re.IGNORECASE)
_EVENTS_KEY = re.compile(rb'"events"\s*:', re.IGNORECASE)
_EVENT_TYPE = re.compile(rf'"type"\s*:\s*"(?:{"|".join(EventType)})"'.encode())
_GO_OPENING = r'\{\s*"id"\s*:\s*"[^"]{0,256}"\s*,\s*"startTime"'
_RECORD_START = re.compile(_GO_OPENING)
_EVENT_OR_RECORD_START = re.compile(
    rf'(\{{\s*"type"\s*:\s*"[^"]{{0,256}}"\s*,\s*"timestamp")|{_GO_OPENING}'
)
# Records may be joined end to end, a line each or in an array. Ctrl+Z ends a `copy a+b`.
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\x1a]*")
_SEPARATORS = re.compile(r"[\s,]*")
_FIELD_NAME = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*+")\s*:\s*')
# Python finds a JSON error's line by counting from the start, so each costs a pass over the file.
_MOST_BREAKS = 100


@dataclass(frozen=True)
class Parsed:
    record: BattleRecord
    problems: list[Problem]


def looks_like_a_battle(file: File) -> bool:
    head = text_head(file, limits.MIB)
    if _RECORD_START.match(head[:1024].decode("utf-8", "replace")):
        return True
    # With sorted keys, an unfinished battle's only time comes after all its events.
    return bool(_EVENTS_KEY.search(head) and (_TIME_KEY.search(head) or _EVENT_TYPE.search(head)))


def parse_file(file: File) -> list[Parsed]:
    """Every battle in ``file``. Raises `FormatError` if it holds none."""
    loose: list[Problem] = []
    content = read_text(file, loose)
    if gojson.too_deep(content):
        raise _too_deep(file)
    text = gojson.without_lone_surrogates(content.decode("utf-8"))
    del content
    battles = []
    try:
        for number, (document, problems) in enumerate(_Documents(file, text), start=1):
            try:
                battles.append(Parsed(_record(document, file, problems), problems))
            except ValueError as error:
                rejection = Problem(str(file), f"record {number}", str(error), "it", _RESTORE)
                loose += problems or [rejection]
    except RecursionError:  # A torn string can hide brackets from `too_deep`.
        raise _too_deep(file) from None
    if not battles:
        remedy = "If the game stopped while saving it, restore it from a copy."
        raise loose[0].as_error() if loose else FormatError(file, "start", "it is empty", remedy)
    battles[0].problems.extend(loose)
    return battles


def _too_deep(file: File) -> FormatError:
    what = f"brackets are nested deeper than the limit of {limits.NESTING}"
    return FormatError(file, "nesting", what, "Check that it is a battle record.")


def _record(document: Any, file: File, problems: list[Problem]) -> BattleRecord:
    """A record with each event that is sound; the others become problems."""
    names = {key.lower() for key in document}
    if not ("events" in names or "starttime" in names):
        raise ValueError(f"this is no battle record: its keys are {', '.join(document)[:200]}")
    (listed,), header = split_fields(document, "events")
    if not isinstance(listed, list | None):
        raise ValueError(f"events should be a list, not {listed!r:.60}")
    events, faults = [], []
    for number, event in enumerate(listed or (), start=1):
        try:
            events.append(BattleEvent.from_json(event))
        except ValueError as error:
            faults.append((f"event {number}", str(error)))
    if faults:
        lost = count_of(len(faults), "event")
        problems.append(Problem(str(file), *faults[0], lost, _RESTORE))
    for key in list(header):
        try:
            BattleRecord.from_json({key: header[key]})
        except ValueError as error:
            problems.append(Problem(str(file), key, str(error), "that field", _RESTORE))
            del header[key]
    return replace(BattleRecord.from_json(header), events=tuple(events))


class _Documents:
    """The JSON objects of a text, each with the problems met in it."""

    def __init__(self, file: File, text: str) -> None:
        self._file, self._text, self._at, self._breaks = file, text, 0, 0
        self._problems: list[Problem] = []

    def __iter__(self) -> Iterator[tuple[dict[str, Any], list[Problem]]]:
        while self._skip(_BETWEEN_RECORDS):
            document: dict[str, Any] = {}
            self._problems = []
            try:
                self._read_object(document)
            except ValueError as error:
                self._note(error, "the rest of this battle")
                following = self._search(_RECORD_START)
                self._at = following.start() if following else len(self._text)
            yield document, self._problems

    def _read_object(self, document: dict[str, Any]) -> None:
        """Fill ``document`` a field at a time, so that it keeps what came before a break."""
        if self._text[self._at] != "{":
            raise ValueError("Expecting a battle record")
        self._at += 1
        while named := _FIELD_NAME.match(self._text, self._at):
            name, self._at = json.loads(named[1]), named.end()
            if name.lower() == "events" and self._text.startswith("[", self._at):
                document[name] = []
                self._read_events(document[name])
            else:
                value = self._read_value()
                if self._at < len(self._text):  # A number at the very end may lack digits.
                    document[name] = value
        if self._skip(_SEPARATORS) != "}":
            raise ValueError("Expecting a key in double quotes")
        self._at += 1

    def _read_events(self, events: list[Any]) -> None:
        self._at += 1
        while self._skip(_SEPARATORS) != "]":
            try:
                events.append(self._read_value())
            except ValueError as error:
                following = self._search(_EVENT_OR_RECORD_START)
                if not (following and following[1]):
                    raise
                self._note(error, f"{following.start() - self._at:,} characters of events")
                self._at = following.start()
        self._at += 1

    def _read_value(self) -> Any:
        value, self._at = gojson.DECODER.raw_decode(self._text, self._at)
        return value

    def _skip(self, pattern: re.Pattern[str]) -> str:
        """Move past ``pattern`` and return the next character, or "" at the end."""
        if skipped := pattern.match(self._text, self._at):
            self._at = skipped.end()
        return self._text[self._at : self._at + 1]

    def _search(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if self._breaks >= _MOST_BREAKS:
            return None
        # A whole record may start just where a torn one stops.
        return pattern.search(self._text, self._at + (pattern is not _RECORD_START))

    def _note(self, error: ValueError, lost: str) -> None:
        self._breaks += 1
        if not isinstance(error, json.JSONDecodeError):
            error = json.JSONDecodeError(str(error), self._text, self._at)
        closed = self._text.find("}", error.pos) >= 0
        reason = error.msg.removesuffix(" starting at").removesuffix(" at")
        what = f"the JSON is broken ({reason})" if closed else "the JSON is cut short"
        if self._breaks >= _MOST_BREAKS:
            lost = "the rest of the file"
        place = f"line {error.lineno:,}, column {error.colno:,}"
        self._problems.append(Problem(str(self._file), place, what, lost, _RESTORE))
