"""JSON lines and documents whose keys are partly unknown, into tables that lose none of them."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
import pandas as pd

from rltoolkit import limits
from rltoolkit._files.content import READ_ERRORS, read_text, text_blocks, text_head
from rltoolkit._files.inputs import File
from rltoolkit.episode import count_of
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.xenon.keys import EVENT_KEYS, KEYS, Vocabulary, convert, fold, json_text

Record = dict[str, Any]

#: Lines in a log other than the trace, which is held in memory whole.
MOST_LOG_LINES = 1_000_000
#: Rarer unknown keys share one JSON column, or a table could grow with the square of its file.
MOST_UNKNOWN_COLUMNS = 200
DTYPES = {"whole": "Int64", "count": "Int64", "number": "float64", "flag": "boolean"}
# Objects in which a logger might keep an event's particulars.
_WRAPPERS = ("data", "details", "detail", "payload", "fields")
_TOO_DEEP = f"brackets are nested deeper than the limit of {limits.NESTING}"
_INDENTED_OR_LISTED = re.compile(rb"\{ *\n|\[\s*\{")
_RECORDS_A_BLOCK = 2000
# Any more would live long enough to set off Python's full garbage collections.
_RECORDS_AT_ONCE = 200
# Python's own json writes NaN, which is not JSON.
_LENIENT = json.JSONDecoder(parse_constant=lambda _: None)


class Lines:
    """A log's records, a block at a time. Going through them to the end reports its losses."""

    def __init__(self, file: File, problems: list[Problem], most: int = MOST_LOG_LINES) -> None:
        self._file, self._problems, self._most = file, problems, most
        self._first_line = 1
        self._first_faults: dict[tuple[str, str], int] = {}
        self._fault_counts: Counter[tuple[str, str]] = Counter()

    def __iter__(self) -> Iterator[list[Record]]:
        try:
            for block in self._text():
                ends = block.count(b"\n")
                if self._first_line + ends - 1 > self._most:
                    what = f"there are more lines than the limit of {self._most:,}"
                    remedy = "Check that this is a campaign's log; if so, split it."
                    raise FormatError(self._file, f"line {self._first_line:,}", what, remedy)
                yield from self._records(block)
                self._first_line += ends
        except FormatError as error:
            self._problems.append(error.as_problem("the rest of the file"))
        except READ_ERRORS as error:
            self._problems.append(_unreadable(self._file, error))
        for (what, remedy), line in self._first_faults.items():
            count = self._fault_counts[what, remedy]
            place = f"line {line:,}" + (" and later" if count > 1 else "")
            lost = count_of(count, "line")
            self._problems.append(Problem(str(self._file), place, what, lost, remedy))

    def _text(self) -> Iterator[bytes]:
        if not _INDENTED_OR_LISTED.match(text_head(self._file)):
            yield from text_blocks(self._file, self._problems)
            return
        # An editor or a tool has saved the log as one document.
        faults: list[Problem] = []
        document = read_document(self._file, faults)
        if document is None:
            yield from text_blocks(self._file, self._problems)
            return
        self._problems += faults
        records = document if isinstance(document, list) else [document]
        for start in range(0, len(records), _RECORDS_A_BLOCK):
            part = records[start : start + _RECORDS_A_BLOCK]
            yield b"".join(orjson.dumps(record) + b"\n" for record in part)

    def _records(self, block: bytes) -> Iterator[list[Record]]:
        records: list[Record] = []
        lines = block.split(b"\n")
        for offset, line in enumerate(lines):
            if not line or line.isspace():
                continue
            try:
                values = parse(line)
            except RecursionError:
                fault = _TOO_DEEP, "Check that this is a campaign's log."
            except ValueError:
                if offset == len(lines) - 1:
                    fault = "the last line is unfinished", "If the run goes on, load it later."
                else:
                    fault = "not valid JSON", "Mend or delete the line."
            else:
                if all(isinstance(value, dict) for value in values):
                    records += values
                    if len(records) >= _RECORDS_AT_ONCE:
                        yield records
                        records = []
                    continue
                fault = "not a JSON object", "Keep one object on each line."
            self._first_faults.setdefault(fault, self._first_line + offset)
            self._fault_counts[fault] += 1
        yield records


def read_lines(file: File, problems: list[Problem]) -> list[Record]:
    return [record for records in Lines(file, problems) for record in records]


def read_document(file: File, problems: list[Problem]) -> Any:
    """A JSON file's value, or None and a problem."""
    remedy = "If the run goes on, load it later; otherwise copy the file again."
    try:
        values = parse(read_text(file, problems))
    except FormatError as error:
        problems.append(error.as_problem())
    except RecursionError:
        problems.append(Problem(str(file), "contents", _TOO_DEEP, "the whole file", remedy))
    except ValueError as error:
        place = f"line {getattr(error, 'lineno', 1):,}"
        what = f"not valid JSON ({getattr(error, 'msg', error)})"
        problems.append(Problem(str(file), place, what, "the whole file", remedy))
    except READ_ERRORS as error:
        problems.append(_unreadable(file, error))
    else:
        return values[0] if len(values) == 1 else values
    return None


def _unreadable(file: File, error: Exception) -> Problem:
    remedy = "Check that the file is whole and that you may read it."
    return Problem(str(file), "reading", str(error), "the rest of the file", remedy)


def parse(text: bytes) -> list[Any]:
    """The values in ``text``: several where files were joined with no line end between."""
    try:
        values = [orjson.loads(text)]
    except orjson.JSONDecodeError:
        values = list(_parse_leniently(text.decode("utf-8").rstrip()))
    if text.count(b"{") + text.count(b"[") > limits.NESTING:
        layer = values
        for _ in range(limits.NESTING):
            layer = [
                child
                for value in layer
                if isinstance(value, dict | list)
                for child in (value.values() if isinstance(value, dict) else value)
            ]
        if any(isinstance(value, dict | list) for value in layer):
            raise RecursionError
    return values


def _parse_leniently(text: str) -> Iterator[Any]:
    position = 0
    while True:
        while text[position : position + 1].isspace():
            position += 1
        value, position = _LENIENT.raw_decode(text, position)
        # The round trip replaces lone surrogates, which no table can hold.
        yield orjson.loads(json_text(value).encode("utf-8", "replace"))
        if position == len(text):
            return


def flatten(record: Mapping[str, Any], prefix: str = "") -> Record:
    """``{"a": {"b": 1}}`` as ``{"a.b": 1}``."""
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _unwrapped(key: str) -> str:
    wrapper, dot, rest = fold(key).partition(".")
    return rest if dot and wrapper in _WRAPPERS else wrapper + dot + rest


def recognise(
    records: Sequence[Record], names: Sequence[str], vocabulary: Vocabulary
) -> Iterator[tuple[Record, Record]]:
    """Each record as its values under our ``names``, and the rest under their own keys."""
    ranks = vocabulary.ranks(names)
    candidates: dict[str, list[tuple[str, int]]] = {}
    for record in records:
        rest = flatten(record)
        matches = []
        for key in rest:
            if key not in candidates:
                candidates[key] = ranks.get(fold(key)) or ranks.get(_unwrapped(key), [])
            for name, rank in candidates[key]:
                # The key "type" is an item's type if it holds a number, and else an action.
                matches.append((KEYS[name][0] == "text", rank, len(key), key, name))
        known: Record = {}
        for *_, key, name in sorted(matches):
            if key in rest and name not in known:
                if (value := convert(rest[key], KEYS[name][0])) is not None:
                    known[name] = value
                    del rest[key]
                elif rest[key] in (None, "", []):
                    del rest[key]
        yield known, rest


def tabulate(
    records: Sequence[Record],
    names: Sequence[str],
    vocabulary: Vocabulary,
    reserved: Sequence[str] = (),
) -> pd.DataFrame:
    """A column for each of ``names``, then one for each other key, in alphabetical order.

    A key whose own name is taken, by one of ``names`` or ``reserved``, gains ``recorded_``.
    """
    pairs = list(recognise(records, names, vocabulary))
    columns = {
        name: pd.Series([known.get(name) for known, _ in pairs], dtype=_dtype(name))
        for name in names
    }
    unknown = UnknownColumns()
    for row, (_, rest) in enumerate(pairs):
        unknown.add(row, rest)
    return pd.DataFrame({**columns, **unknown.build(len(pairs), [*names, *reserved])})


def _dtype(name: str) -> str:
    return DTYPES.get(KEYS[name][0], "string")


class UnknownColumns:
    """Values under keys that we do not know, gathered sparsely."""

    def __init__(self) -> None:
        self._values: dict[str, dict[int, Any]] = defaultdict(dict)

    def add(self, row: int, record: Record) -> None:
        for key, value in record.items():
            self._values[key][row] = json_text(value) if isinstance(value, dict | list) else value

    def build(self, rows: int, taken: Sequence[str]) -> dict[str, pd.Series]:
        by_use = sorted(self._values, key=lambda key: (-len(self._values[key]), key))
        values = {key: self._values[key] for key in sorted(by_use[:MOST_UNKNOWN_COLUMNS])}
        rare: dict[int, Record] = defaultdict(dict)
        for key in by_use[MOST_UNKNOWN_COLUMNS:]:
            for row, value in self._values[key].items():
                rare[row][key] = value
        columns = {}
        if rare:
            columns["other_keys"] = _any_column({row: json_text(rare[row]) for row in rare}, rows)
        for key, by_row in values.items():
            name = key
            while name in taken or name in columns:
                name = f"recorded_{name}"
            columns[name] = _any_column(by_row, rows)
        return columns


def _any_column(by_row: Mapping[int, Any], rows: int) -> pd.Series:
    values = [by_row.get(row) for row in range(rows)]
    present = [value for value in by_row.values() if value is not None]
    types = set(map(type, present))
    if types == {bool}:
        return pd.Series(values, dtype="boolean")
    if types and types <= {int, float}:
        if all(value % 1 == 0 and abs(value) < 2**63 for value in present):
            return pd.Series([None if v is None else int(v) for v in values], dtype="Int64")
        if float in types:
            return pd.Series(values, dtype="float64")
    texts = [v if v is None or isinstance(v, str) else json_text(v) for v in values]
    return pd.Series(texts, dtype="string")


def events_table(records: Sequence[Record], vocabulary: Vocabulary) -> pd.DataFrame:
    """The events in their recorded order and under their recorded names.

    ``meaning`` is our name for each, and null where its name is not recognised.
    """
    order = {fold(s): rank for rank, s in reversed(list(enumerate(vocabulary.keys["event"])))}
    flat = [flatten(record) for record in records]
    uses = Counter(key for record in flat for key in record if isinstance(record[key], str))
    # One record may have both "type" and "kind". The event's name is in the one that all have.
    name_keys = sorted(
        (key for key in uses if fold(key) in order), key=lambda key: (-uses[key], order[fold(key)])
    )
    names = []
    for record in flat:
        held = [key for key in name_keys if isinstance(record.get(key), str)]
        recognised = [key for key in held if fold(record[key]) in vocabulary.events]
        names.append(record.pop((recognised or held)[0]) if held else None)
    table = tabulate(flat, EVENT_KEYS, vocabulary, ("type", "actor", "target", "meaning"))
    meanings = [vocabulary.events.get(fold(name or "")) for name in names]
    distinct = pd.Index(sorted({name for name in names if name is not None}), dtype=str)
    table.insert(1, "type", pd.Categorical(names, distinct))
    table.insert(2, "actor", pd.Series(0, index=table.index, dtype="Int64"))
    table.insert(3, "target", pd.Series(pd.NA, index=table.index, dtype="Int64"))
    table.insert(4, "meaning", pd.Series(meanings, dtype="string"))
    if not table["frame"].hasnans:
        table["frame"] = table["frame"].astype("int64")
    return table
