"""The trace, a JSON object a frame, read a block at a time into the chosen columns.

Arrow's parser skips unwanted keys without building them, but must be told every wanted key's type,
and we know neither the keys nor their types. So a block is first read in Python, which learns
them. Keys not yet seen are declared null: when one turns up, or a type changes, or a line is
damaged, Arrow refuses the block, and Python reads that one too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rltoolkit._files.inputs import File
from rltoolkit.errors import Problem
from rltoolkit.games.xenon.keys import (
    KEYS,
    TRACE_KEYS,
    Kind,
    Vocabulary,
    convert,
    fold,
    listed,
    mapping_remedy,
)
from rltoolkit.games.xenon.records import Lines, Record, UnknownColumns, flatten

Columns = Sequence[str] | Literal["all"] | None

_OBJECT = pa.struct([])
_ARROW_TYPES = {
    "whole": pa.int64(),
    "count": pa.int64(),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "text": pa.string(),
}
_PANDAS_TYPES = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_STEP_COLUMNS = ("actor", "duration", "reward")
_MOST_KEYS_NOTED = 1000
# Enough to learn the usual keys from, so that a short trace is not all read in Python.
_FIRST_LESSON_BYTES = 1 << 14


class _NeedsPython(Exception):
    pass


@dataclass
class _Key:
    """A key that is watched for, with the type it last had and those watched for inside it."""

    dotted: str = ""
    type: pa.DataType = field(default_factory=pa.null)
    inside: dict[str, _Key] = field(default_factory=dict)

    def watch(self, path: Sequence[str]) -> None:
        if path:
            dotted = f"{self.dotted}.{path[0]}" if self.dotted else path[0]
            self.inside.setdefault(path[0], _Key(dotted)).watch(path[1:])

    def fields(self) -> list[pa.Field]:
        return [
            pa.field(name, pa.struct(key.fields()) if key.type == _OBJECT else key.type)
            for name, key in self.inside.items()
        ]

    def learn(self, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
        """The values of each watched key that is present in ``values``, noting their types."""
        for name, key in self.inside.items():
            inner = [value.get(name) if isinstance(value, dict) else None for value in values]
            if present := [value for value in inner if value is not None]:
                learned = _arrow_type(present)
                if not (learned == pa.list_(pa.null()) and pa.types.is_list(key.type)):
                    key.type = learned
                yield key.dotted, inner
                yield from key.learn(inner)

    def arrays(self, parsed: pa.StructArray) -> Iterator[tuple[str, pa.Array]]:
        for key, array in zip(self.inside.values(), parsed.flatten(), strict=True):
            if array.null_count < len(array):
                yield key.dotted, array
                if key.type == _OBJECT:
                    yield from key.arrays(array)


def _arrow_type(values: list[Any]) -> pa.DataType:
    types = set(map(type, values)) - {type(None)}
    if types == {list}:
        return pa.list_(_arrow_type([item for value in values for item in value]))
    if types and types <= {int, float}:
        return pa.float64()
    if len(types) == 1:
        return {bool: pa.bool_(), str: pa.string(), dict: _OBJECT}[types.pop()]
    return pa.null()


def _converted(array: pa.Array, kind: Kind) -> pa.Array:
    """`convert` on a whole array."""
    wanted = _ARROW_TYPES[kind]
    if pa.types.is_floating(array.type):
        if not pc.all(pc.less(pc.abs(array), 2.0**53)).as_py():
            raise _NeedsPython
        if kind != "text":
            return array.cast(wanted)
    elif pa.types.is_struct(array.type):
        if kind != "flag":
            raise _NeedsPython
        return pc.if_else(array.is_valid(), True, None)
    elif pa.types.is_list(array.type):
        lengths = pc.list_value_length(array)
        if kind in ("count", "flag"):
            return lengths.cast(wanted)
        if kind == "text" and not pc.max(lengths).as_py():
            return pa.nulls(len(array), wanted)
        if kind != "text" or array.type.value_type != pa.string():
            raise _NeedsPython
        if array.values.null_count or pc.any(pc.equal(array.values, "")).as_py():
            raise _NeedsPython
        array = pc.binary_join(array, ", ")
    elif kind == "flag" and array.type == wanted:
        return array
    encoded = array.dictionary_encode()
    distinct = [convert(value, kind) for value in encoded.dictionary.to_pylist()]
    if kind != "text" and None in distinct:
        raise _NeedsPython
    return pa.array(distinct, wanted).take(encoded.indices)


class _Gatherer:
    """The chosen columns of the blocks so far."""

    def __init__(self, vocabulary: Vocabulary, columns: Columns) -> None:
        self.everything = columns == "all"
        chosen = TRACE_KEYS if columns is None or self.everything else ("frame", *columns)
        names = [name for name in TRACE_KEYS if name in chosen]
        self.own_keys = [name for name in chosen if name not in TRACE_KEYS]
        self.root = _Key()
        for spelling in [*(s for name in names for s in vocabulary.keys[name]), *self.own_keys]:
            self.root.watch(spelling.split("."))
        self.ranks = vocabulary.ranks(names)
        self.pieces: dict[str, dict[int, pa.Array]] = {name: {} for name in names}
        self.starts = [0]
        self.unknown = UnknownColumns()
        self.seen: set[str] = set()
        self.used: dict[str, set[str]] = {}
        self.unfit: Counter[str] = Counter()

    def note_keys(self, record: Record, path: tuple[str, ...] = ()) -> None:
        """Watch for the keys that are ours in another letter case."""
        for name, value in record.items():
            dotted = ".".join((*path, name))
            if dotted not in self.seen and len(self.seen) < _MOST_KEYS_NOTED:
                self.seen.add(dotted)
                if fold(dotted) in self.ranks:
                    self.root.watch((*path, name))
            if isinstance(value, dict):
                self.note_keys(value, (*path, name))

    def add_with_arrow(self, block: bytes) -> bool:
        # Arrow takes a line that says null for a row, and crashes if it comes first.
        if self.everything or not block.startswith(b"{"):
            return False
        options = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(self.root.fields()), unexpected_field_behavior="ignore"
        )
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block), whole, options)
            found = dict(self.root.arrays(table.to_struct_array().combine_chunks()))
            matches = [
                (key, name, _converted(found[key], KEYS[name][0]))
                for key, name in self._matches(found)
            ]
        except (pa.ArrowException, _NeedsPython):
            return False
        own = {key: found[key] for key in self.own_keys if key in found}
        framed = any(name == "frame" and not array.null_count for _, name, array in matches)
        if not framed or any(pa.types.is_nested(array.type) for array in own.values()):
            return False
        self._add(table.num_rows, matches, {key: own[key].to_pylist() for key in own})
        return True

    def add_with_python(self, records: list[Record]) -> None:
        for record in records:
            self.note_keys(record)
        found = dict(self.root.learn(records))
        matches = []
        for key, name in self._matches(found):
            kind = KEYS[name][0]
            values = [convert(value, kind) for value in found[key]]
            if kind != "text" and name != "frame":
                pairs = zip(found[key], values, strict=True)
                self.unfit[key] += sum(old is not None and new is None for old, new in pairs)
            matches.append((key, name, pa.array(values, _ARROW_TYPES[kind])))
        if self.everything:
            ours = {key for key, _, _ in matches if not self.unfit[key]}
            for row, record in enumerate(records, self.starts[-1]):
                self.unknown.add(row, {k: v for k, v in flatten(record).items() if k not in ours})
        self._add(len(records), matches, {key: found[key] for key in self.own_keys if key in found})

    def _matches(self, found: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Each key with the column that it feeds, the most trusted spellings first."""
        ranked = [(r, key, name) for key in found for name, r in self.ranks.get(fold(key), ())]
        return [(key, name) for _, key, name in sorted(ranked)]

    def _add(
        self, rows: int, matches: list[tuple[str, str, pa.Array]], own: Mapping[str, list[Any]]
    ) -> None:
        start = self.starts[-1]
        for key, name, array in matches:
            self.used.setdefault(name, set()).add(key)
            earlier = self.pieces[name].get(start)
            self.pieces[name][start] = array if earlier is None else pc.coalesce(earlier, array)
        for name, pieces in self.pieces.items():
            if start in pieces and KEYS[name][0] == "text":
                pieces[start] = pieces[start].dictionary_encode()
        for key, values in own.items():
            self.used[key] = {key}
            for row, value in enumerate(values, start):
                self.unknown.add(row, {key: value})
        if rows:
            self.starts.append(start + rows)

    def table(self) -> pd.DataFrame:
        columns = {}
        for name, pieces in self.pieces.items():
            if pieces:
                kind = next(iter(pieces.values())).type
                whole = pa.chunked_array(
                    pieces.pop(start) if start in pieces else pa.nulls(end - start, kind)
                    for start, end in zip(self.starts, self.starts[1:], strict=False)
                )
                column = whole.to_pandas(types_mapper=_PANDAS_TYPES.get)
                if KEYS[name][0] == "text":
                    column = column.cat.reorder_categories(sorted(column.cat.categories))
                columns[name] = column
        columns.update(self.unknown.build(self.starts[-1], [*TRACE_KEYS, *_STEP_COLUMNS]))
        return pd.DataFrame(columns, index=range(self.starts[-1]), copy=False)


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
    lines = Lines(file, problems)
    for block in lines.blocks(first_bytes=_FIRST_LESSON_BYTES):
        gatherer.note_keys(lines.peek(block))
        if not gatherer.add_with_arrow(block):
            gatherer.add_with_python(lines.records(block))
    table, seen = gatherer.table(), sorted(gatherer.seen)

    def report(what: str, lost: str, remedy: str) -> None:
        problems.append(Problem(str(file), "keys", what, lost, remedy))

    for key, count in (+gatherer.unfit).items():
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
        remedy = "If two runs were joined, load them apart."
        problems.append(Problem(str(file), f"frame {frames[back[0]]}", what, "nothing", remedy))
        table = table.sort_values("frame", kind="stable", ignore_index=True)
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
