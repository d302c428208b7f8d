"""The trace, a JSON object a frame, read a block at a time into the chosen columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from rltoolkit._files.inputs import File
from rltoolkit.errors import Problem
from rltoolkit.games.xenon.keys import (
    KEYS,
    TRACE_KEYS,
    Vocabulary,
    convert,
    fold,
    listed,
    mapping_remedy,
)
from rltoolkit.games.xenon.reader.records import Lines, Record, UnknownColumns, flatten

Columns = Sequence[str] | Literal["all"] | None

#: Over a week of play.
MOST_ROWS = 20_000_000

_STEP_COLUMNS = ("actor", "duration", "reward")
_PLAIN_TYPES: dict[str, set[type]] = {"number": {int, float}, "flag": {bool}}
_MOST_KEYS_NOTED = 1000
_fold = lru_cache(4096)(fold)


class _Gatherer:
    """The chosen columns of the blocks so far.

    Until `table`, each is floats with NaN for null. A text is its position in ``texts``.
    """

    def __init__(self, vocabulary: Vocabulary, columns: Columns) -> None:
        self.everything = columns == "all"
        chosen = TRACE_KEYS if columns is None or self.everything else ("frame", *columns)
        names = [name for name in TRACE_KEYS if name in chosen]
        self.own_keys = [name for name in chosen if name not in TRACE_KEYS]
        # Each column with a spelling, the most trusted first.
        self.sources = [(name, key) for name in names for key in vocabulary.keys[name]]
        wanted = [fold(key).split(".") for key in [*(k for _, k in self.sources), *self.own_keys]]
        self.paths = {".".join(parts[: n + 1]) for parts in wanted for n in range(len(parts))}
        self.pieces: dict[str, dict[int, np.ndarray]] = {name: {} for name in names}
        self.texts: dict[str, int] = {}
        self.rows = 0
        self.unknown = UnknownColumns()
        self.seen: set[str] = set()
        self.used: dict[str, set[str]] = {}
        self.unfit: Counter[str] = Counter()

    def add(self, records: list[Record]) -> None:
        for record in {tuple(record): record for record in reversed(records)}.values():
            if len(self.seen) < _MOST_KEYS_NOTED:
                self.seen.update(list(flatten(record))[:_MOST_KEYS_NOTED])
        found: dict[str, list[Any]] = {}
        for path, values in self._wanted(records, ""):
            if path in found:  # Spelled in two ways.
                values = [b if a is None else a for a, b in zip(values, found[path], strict=True)]
            found[path] = values
        ours = set()
        for name, key in self.sources:
            if values := found.get(_fold(key), []):
                floats = self._floats(values, name)
                given = len(values) - values.count(None)
                if self._keep(name, key, floats, given):
                    ours.add(_fold(key))
        for key in self.own_keys:
            self._keep_own(key, found.get(fold(key), []))
        if self.everything:
            for row, record in enumerate(records, self.rows):
                flat = flatten(record).items()
                self.unknown.add(
                    row, {k: v for k, v in flat if _fold(k) not in ours and v is not None}
                )
        self.rows += len(records)

    def _wanted(self, records: list[Record], prefix: str) -> Iterator[tuple[str, list[Any]]]:
        """Each wanted path that some record has, with every record's value there."""
        for key in dict.fromkeys(chain.from_iterable(records)):
            if (path := prefix + _fold(key)) in self.paths:
                values = [record.get(key) for record in records]
                yield path, values
                if dict in map(type, values):
                    inner = [value if isinstance(value, dict) else {} for value in values]
                    yield from self._wanted(inner, f"{path}.")

    def _floats(self, values: list[Any], name: str) -> np.ndarray:
        kind, types = KEYS[name][0], set(map(type, values)) - {type(None)}
        # Nearly all columns are plain, and converting each value would take most of the time.
        if types <= _PLAIN_TYPES.get(kind, set()):
            return np.array(values, float)

        def number(value: Any) -> Any:
            value = convert(value, kind)
            return (
                value and self.texts.setdefault(value, len(self.texts)) if kind == "text" else value
            )

        if types in ({str}, {int}):  # These repeat, so convert each only once.
            return np.array(list(map({v: number(v) for v in set(values)}.get, values)), float)
        return np.array(list(map(number, values)), float)

    def _keep(self, name: str, key: str, floats: np.ndarray, given: int) -> bool:
        """Fill the column's nulls in this block, and say whether all ``given`` values fitted."""
        kind, fitted = KEYS[name][0], int(np.count_nonzero(floats == floats))
        if kind != "text" and name != "frame":
            self.unfit[key] += given - fitted
        if fitted:
            self.used.setdefault(name, set()).add(key)
            if (earlier := self.pieces[name].get(self.rows)) is not None:
                floats = np.where(np.isnan(earlier), floats, earlier)
            self.pieces[name][self.rows] = floats.astype("f4") if kind == "flag" else floats
        return kind == "text" or fitted == given

    def _keep_own(self, key: str, values: list[Any]) -> None:
        for row, value in enumerate(values, self.rows):
            if value is not None:
                self.used[key] = {key}
                self.unknown.add(row, {key: value})

    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for name, pieces in self.pieces.items():
            if pieces:
                floats = np.full(self.rows, np.nan)
                while pieces:
                    start, piece = pieces.popitem()
                    floats[start : start + len(piece)] = piece
                columns[name] = self._typed(floats, name)
        columns.update(self.unknown.build(self.rows, [*TRACE_KEYS, *_STEP_COLUMNS]))
        return pd.DataFrame(columns, index=range(self.rows), copy=False)

    def _typed(self, floats: np.ndarray, name: str) -> Any:
        kind, nulls = KEYS[name][0], np.isnan(floats)
        if kind == "number":
            return floats
        floats[nulls] = -1 if kind == "text" else 0
        if kind == "flag":
            return pd.arrays.BooleanArray(floats.astype(bool), nulls)
        if kind != "text":
            return pd.arrays.IntegerArray(floats.astype("int64"), nulls)
        codes, texts = floats.astype("int32"), list(self.texts)
        occurring = sorted(np.flatnonzero(np.bincount(codes + 1)[1:]), key=texts.__getitem__)
        renumbered = np.full(len(texts) + 1, -1, "int32")
        renumbered[occurring] = np.arange(len(occurring))
        return pd.Categorical.from_codes(renumbered[codes], pd.Index([texts[c] for c in occurring]))


@dataclass(frozen=True)
class Trace:
    """``seen`` holds the keys met in a sample of the rows, and ``used`` each column's keys."""

    steps: pd.DataFrame | None = None
    seen: Sequence[str] = ()
    used: Mapping[str, list[str]] = field(default_factory=dict)


def read_trace(
    file: File, vocabulary: Vocabulary, columns: Columns, problems: list[Problem]
) -> Trace:
    gatherer = _Gatherer(vocabulary, columns)
    for records in Lines(file, problems, MOST_ROWS):
        gatherer.add(records)
    table, seen = gatherer.table(), sorted(gatherer.seen)

    def report(what: str, lost: str, remedy: str) -> None:
        problems.append(Problem(str(file), "keys", what, lost, remedy))

    for key, count in sorted((+gatherer.unfit).items()):
        remedy = "If another key holds it, name that one with Xenon(keys=...)."
        report(f"{key} holds something other than the number expected", f"{count:,} values", remedy)
    if len(table) and columns not in (None, "all"):
        for name in sorted(set(columns or ()) - set(gatherer.used)):
            report(f"no row has {name}; the keys seen are {listed(seen)}", "nothing", "Check it.")
    framed = table["frame"].notna() if "frame" in table else pd.Series(False, table.index)
    if not framed.all():
        what = f"rows have no frame number; the keys seen are {listed(seen)}"
        report(what, f"{(~framed).sum():,} rows", mapping_remedy("frame"))
        table = table[framed].reset_index(drop=True)
    if table.empty:
        return Trace(seen=seen)
    frames = table["frame"].to_numpy("int64")
    if (back := np.flatnonzero(np.diff(frames) < 0)).size:
        what = f"the frame number falls back, so the rows were put in order ({back.size:,} times)"
        if repeats := (repeated := table.duplicated()).sum():
            what += f", and {repeats:,} that are repeated were read once"
        remedy = "If two runs were joined, load them apart."
        problems.append(Problem(str(file), f"frame {frames[back[0]]}", what, "nothing", remedy))
        table = table[~repeated].sort_values("frame", kind="stable", ignore_index=True)
    return Trace(_as_steps(table), seen, {n: sorted(keys) for n, keys in gatherer.used.items()})


def _as_steps(table: pd.DataFrame) -> pd.DataFrame:
    frames = table["frame"] = table["frame"].to_numpy("int64")
    reward = np.full(len(table), np.nan, "float32")
    if "score" in table:
        score = table["score"].to_numpy()
        reward[:] = np.diff(score, append=score[-1])
    table.insert(1, "actor", np.zeros(len(table), "int64"))
    table.insert(2, "duration", np.diff(frames, append=frames[-1] + 1))
    table.insert(3, "reward", reward)
    return table
