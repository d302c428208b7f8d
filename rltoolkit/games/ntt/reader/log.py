"""`Log`: every readable row of some files, as the recorder wrote it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
import orjson

from rltoolkit import limits
from rltoolkit._compile import allocation_free
from rltoolkit._files.content import READ_ERRORS, text_blocks
from rltoolkit._files.inputs import File
from rltoolkit._files.memory import MemoryFile
from rltoolkit._parallel import ordered_map
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.ntt.reader import fields
from rltoolkit.games.ntt.reader.scanner import Scanned, kernel, scan_text
from rltoolkit.games.ntt.reader.scanner.keys import columns_seen
from rltoolkit.games.ntt.reader.values import name_of, number_of

_BATCH_BYTES = 2 * limits.MIB
_FRAME, _ACTOR = (fields.ROW_COLUMNS.index(column) for column in ("frame", "actor"))
_FAULTS = {
    kernel.TORN: "a line is torn or garbled",
    kernel.TOO_DEEP: f"a line nests deeper than the limit of {limits.NESTING}",
    kernel.NOT_A_ROW: "a line has no player or no valid frame number",
}


class Note(NamedTuple):
    """A line of our recorder's that is not a row, and how many rows came before it."""

    row: int
    file: File
    content: dict[str, Any]


class Fault(NamedTuple):
    """Lines or values of one file that could not be read, for one reason."""

    file: File
    line: int
    what: str
    unit: str
    #: For each, how many rows came before it.
    rows: list[int]


@dataclass
class Log:
    """Rows and their entities, in file order. An absent value is NaN.

    A column that no line has is a read-only view of one value, which takes no memory.

    Attributes:
        rows: a float64 array for each of `fields.ROW_COLUMNS`.
        entities: a float32 array for each of `fields.ENTITY_COLUMNS`.
        entity_lists: for each entity, its list's position in `fields.ENTITY_LISTS`.
        entity_counts: for each row, how many of the entities are its own.
        names: what the numbers in `fields.NAME_COLUMNS` stand for. Those columns are int32,
            with -1 for absent.
        files, row_files: the files, and each row's position among them.
        unknown_keys: keys that were passed over, with the first row that had each.
    """

    rows: dict[str, np.ndarray]
    entities: dict[str, np.ndarray]
    entity_lists: np.ndarray
    entity_counts: np.ndarray
    names: list[str]
    files: Sequence[File]
    row_files: np.ndarray
    notes: list[Note] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    unknown_keys: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.entity_counts)


class _Block(NamedTuple):
    file_number: int
    lines_before: int
    text: bytes


@dataclass
class _Batch:
    """Scanned blocks, with every value parsed and the text no longer held."""

    scanned: Scanned
    names: list[str | None]
    row_files: np.ndarray
    notes: list[Note]
    faults: list[Fault]
    unknown_keys: dict[str, int]


def read_log(files: Sequence[File]) -> Log:
    """Scan ``files`` as if they were joined. A file that fails gives what came before."""
    problems: list[Problem] = []
    batches, unreadable = [], 0
    work: Iterable[list[_Block]] = _batched(_blocks(files, problems))
    if isinstance(files[0], MemoryFile):  # A live row is one batch, and not worth a thread.
        work = list(work)
    for batch in ordered_map(partial(_scan, files=files), work):
        batches.append(batch)
        unreadable += sum(len(fault.rows) for fault in batch.faults if fault.unit == "line")
        if unreadable > limits.UNREADABLE_LINES:
            file, line, *_ = batch.faults[0]
            what = f"more lines are unreadable than the limit of {limits.UNREADABLE_LINES:,}"
            remedy = "Check that this is a recording, and take out whatever else is in it."
            problems.append(Problem(str(file), f"from line {line}", what, "the rest", remedy))
            break
    log = _join(batches, files)
    log.problems = problems
    return log


def _blocks(files: Sequence[File], problems: list[Problem]) -> Iterator[_Block]:
    for number, file in enumerate(files):
        lines, previous = 0, b""
        try:
            for text in text_blocks(file, problems):
                lines += previous.count(b"\n")
                previous = text
                yield _Block(number, lines, text if text.endswith(b"\n") else text + b"\n")
        except FormatError as error:
            problems.append(error.as_problem("the rest of the file"))
        except READ_ERRORS as error:
            remedy = "Check that the file is whole and that you may read it."
            problems.append(Problem(str(file), "reading", str(error), "the rest of it", remedy))


def _batched(blocks: Iterable[_Block]) -> Iterator[list[_Block]]:
    batch, size = [], 0
    for block in blocks:
        batch.append(block)
        size += len(block.text)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _scan(blocks: list[_Block], files: Sequence[File]) -> _Batch:
    text = b"".join([*(block.text for block in blocks), kernel.PADDING])
    scanned = scan_text(text)
    starts = [0, *np.cumsum([len(block.text) for block in blocks]).tolist()]
    tokens = [text[at : at + n].decode("utf-8", "replace") for at, n in scanned.symbols.tolist()]
    row_starts = scanned.row_spans[:, 0]
    faults: dict[tuple[int, str], Fault] = {}

    def add_fault(byte: int, row: int, what: str, unit: str = "line") -> None:
        block = bisect_right(starts, byte) - 1
        number, lines_before, _ = blocks[block]
        if (number, what) not in faults:
            line = lines_before + text.count(b"\n", starts[block], byte) + 1
            faults[number, what] = Fault(files[number], line, what, unit, [])
        faults[number, what].rows.append(row)

    unknown_keys: dict[str, int] = {}
    numbers = {symbol: number_of(tokens[symbol]) for symbol in set(scanned.unparsed[:, 3].tolist())}
    for home, row, column, symbol in scanned.unparsed.tolist():
        if home == kernel.UNKNOWN_KEY:
            unknown_keys.setdefault(tokens[symbol], row)
            continue
        number = numbers[symbol]
        if home == kernel.IN_ROWS:
            scanned.rows[row, column] = np.nan if number is None else number
            name = fields.ROW_COLUMNS[column]
        else:
            with np.errstate(over="ignore"):
                scanned.entities[column, row] = np.nan if number is None else number
            name = f"an entity's {fields.ENTITY_COLUMNS[column]}"
            row = int(np.searchsorted(scanned.row_spans[:, 1], row, side="right"))
        if number is None and name != "frame":
            add_fault(int(row_starts[row]), row, f"{name} is not a number", "value")

    notes = []
    others_rows = np.searchsorted(row_starts, scanned.others[:, 1]).tolist()
    for (kind, start, end), row in zip(scanned.others.tolist(), others_rows, strict=True):
        if kind == kernel.NOTE:
            try:
                file = files[blocks[bisect_right(starts, start) - 1].file_number]
                notes.append(Note(row, file, orjson.loads(text[start:end])))
                continue
            except orjson.JSONDecodeError:
                kind = kernel.TORN
        add_fault(start, row, _FAULTS[kind])

    frames, actors = scanned.rows[:, _FRAME], scanned.rows[:, _ACTOR]
    actors[np.isnan(actors)] = 0
    invalid = ~(_is_count(frames, 1 << 31) & _is_count(actors, 16))
    frames[invalid] = np.nan
    for row in np.flatnonzero(invalid).tolist():
        add_fault(int(row_starts[row]), row, _FAULTS[kernel.NOT_A_ROW])

    block_files = np.array([block.file_number for block in blocks], dtype=np.int32)
    row_files = block_files[np.searchsorted(starts, row_starts, side="right") - 1]
    names = [name_of(token) for token in tokens]
    return _Batch(scanned, names, row_files, notes, list(faults.values()), unknown_keys)


def _is_count(values: np.ndarray, limit: int) -> np.ndarray:
    return (values >= 0) & (values < limit) & (values == np.floor(values))


@allocation_free
def _recode(symbols: np.ndarray, codes: np.ndarray, recoded: np.ndarray) -> None:
    """``codes[symbols]``, with the last code where a symbol is NaN. NumPy takes twice as long."""
    for position in range(len(symbols)):
        symbol = symbols[position]
        recoded[position] = codes[np.int64(symbol) if symbol >= 0 else -1]


def _join(batches: list[_Batch], files: Sequence[File]) -> Log:
    names = sorted({name for batch in batches for name in batch.names if name is not None})
    codes: dict[str | None, int] = {None: -1, **{name: code for code, name in enumerate(names)}}
    recodings = [np.array([*map(codes.get, batch.names), -1], np.int32) for batch in batches]

    def joined(
        columns: Sequence[str], tables: list[np.ndarray], seen: np.ndarray
    ) -> dict[str, np.ndarray]:
        """``tables`` are (columns, N) each. One large block is far quicker to fill than many."""
        ends = list(accumulate(table.shape[1] for table in tables))
        length, dtype = ends[-1], tables[0].dtype
        numeric = [c for c in compress(columns, seen) if c not in fields.NAME_COLUMNS]
        result = dict(zip(numeric, np.empty((len(numeric), length), dtype), strict=True))
        for n, column in enumerate(columns):
            if column in result:
                np.concatenate([table[n] for table in tables], out=result[column])
            elif seen[n]:
                result[column] = np.empty(length, np.int32)
                for table, new, end in zip(tables, recodings, ends, strict=True):
                    # One type of array, so that it is compiled once. Symbols are small numbers.
                    symbols = np.ascontiguousarray(table[n], np.float32)
                    _recode(symbols, new, result[column][end - len(symbols) : end])
            else:
                absent = np.int32(-1) if column in fields.NAME_COLUMNS else dtype.type(np.nan)
                result[column] = np.broadcast_to(absent, length)
        return result

    scans = [batch.scanned for batch in batches]
    rows_seen, entities_seen = columns_seen(np.any([scan.met for scan in scans], axis=0))
    rows_seen[_ACTOR] = True  # Each row without one was given 0.
    edges = np.cumsum([len(scan.rows) for scan in scans])[:-1]
    log = Log(
        joined(fields.ROW_COLUMNS, [scan.rows.T for scan in scans], rows_seen),
        joined(fields.ENTITY_COLUMNS, [scan.entities for scan in scans], entities_seen),
        np.concatenate([scan.entity_lists for scan in scans]),
        np.concatenate([np.diff(scan.row_spans[:, 1], prepend=0) for scan in scans]),
        names,
        files,
        np.concatenate([batch.row_files for batch in batches]),
    )
    faults: dict[tuple[File, str], Fault] = {}
    for batch, offset in zip(batches, [0, *edges.tolist()], strict=True):
        log.notes += [note._replace(row=note.row + offset) for note in batch.notes]
        for key, row in batch.unknown_keys.items():
            log.unknown_keys.setdefault(key, row + offset)
        for fault in batch.faults:
            merged = faults.setdefault((fault.file, fault.what), fault._replace(rows=[]))
            merged.rows.extend(row + offset for row in fault.rows)
    log.faults = list(faults.values())
    return log
