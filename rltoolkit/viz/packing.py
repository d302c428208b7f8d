"""Tables as the viewer holds them, and the bytes that carry them to a browser.

The bytes are one zlib stream: a 4-byte length, a JSON manifest of that length, and the columns.
A column holds each row's difference from the row in the same place one frame earlier, which is
small because things move little. ``static/data.js`` reads them. They always travel with the
script that reads them, so the format has no version.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from isal import isal_zlib

# The differences of larger codes would not be exact in JavaScript's numbers.
_LARGEST_CODE = 2.0**50
# Anything larger is shown as unknown, like an infinity, so that no axis or range overflows.
_LARGEST_NUMBER = 1e100


@dataclass(frozen=True)
class Values:
    """A column as whole numbers: multiples of ``step``, or positions in ``labels``."""

    codes: np.ndarray
    step: float = 1
    null: int | None = None
    labels: list[str] | None = None

    def __getitem__(self, row: int) -> Any:
        code = int(self.codes[row])
        if code == self.null:
            return None
        return code * self.step if self.labels is None else self.labels[code]

    def numbers(self) -> np.ndarray:
        """Every row as a float, NaN where null."""
        return np.where(self.codes == self.null, np.nan, self.codes * float(self.step))

    def take(self, rows: np.ndarray) -> Values:
        return Values(self.codes[rows], self.step, self.null, self.labels)


def floats(column: Any) -> np.ndarray:
    """``column`` as float64, with NaN for nulls and for whatever is no number."""
    series = pd.Series(column, copy=False)
    if not pd.api.types.is_numeric_dtype(series):
        series = pd.to_numeric(series.astype(object), errors="coerce")
    return series.to_numpy(np.float64, na_value=np.nan)


def numbers(column: Any, *, digits: int = 6, step: float | None = None) -> Values:
    """Round to ``step``, or else to about ``digits`` digits of the range, or exactly if coarser."""
    values = floats(column)
    known = np.abs(values) < _LARGEST_NUMBER
    whole = bool(known.all())
    present = values if whole else values[known]
    if not len(present):
        return Values(np.zeros(len(values), np.int8), null=0)
    low, high = float(present.min()), float(present.max())
    step = max(step or _step(present, digits), max(-low, high) / _LARGEST_CODE)
    scaled = np.rint((values if whole else np.where(known, values, 0)) / step)
    null = None if whole else round(low / step) - 1
    if null is not None:
        scaled[~known] = null
    return Values(scaled.astype(_narrowest(low / step - 2, high / step + 1)), step, null)


def _step(values: np.ndarray, digits: int) -> float:
    sample = values[:: len(values) // 1000 + 1]
    # Without the extremes, so that one garbled value does not coarsen all the others.
    usual = np.percentile(sample, [1, 99], method="nearest")
    size = float(np.ptp(usual) or np.ptp(values) or abs(values[0]) or 1)
    finest = 10.0 ** max(math.ceil(math.log10(size)) - digits, -300)

    def exact(part: np.ndarray, step: float) -> bool:
        # The tolerance is float32's, in which most tables hold their decimals.
        return bool((np.abs(np.rint(part / step) * step - part) <= np.abs(part) * 2e-7).all())

    for step in (1, 0.5, 0.1, 0.01, 0.001):
        if (step > finest or step == 1) and exact(sample, step) and exact(values, step):
            return step
    return finest


def _narrowest(low: float, high: float) -> type[np.signedinteger[Any]]:
    kinds = (np.int8, np.int16, np.int32)
    return next((k for k in kinds if np.iinfo(k).min <= low and high <= np.iinfo(k).max), np.int64)


def texts(column: Any) -> Values:
    series = pd.Series(column, copy=False)
    if series.dtype == object:
        # pandas cannot tell apart cells that hold lists, dicts or text that is not Unicode.
        labels: dict[str, int] = {}
        known = series.notna().to_numpy()
        codes = np.full(len(series), -1)
        codes[known] = [labels.setdefault(str(cell), len(labels)) for cell in series[known]]
    else:
        codes, labels = pd.factorize(series)
    return Values(codes.astype(_narrowest(-1, len(labels))), 1, -1, [str(x) for x in labels])


def numbers_or_texts(column: Any, digits: int = 6) -> Values:
    series = pd.Series(column, copy=False)
    numeric = pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_bool_dtype(series)
    return numbers(series, digits=digits) if numeric else texts(series)


@dataclass(frozen=True)
class Timed:
    """Rows grouped by frame. Group k is rows ``starts[k]:starts[k + 1]``, from ``frames[k]``.

    It lasts for ``durations[k]`` frames, or without durations until the next group.
    """

    frames: np.ndarray
    starts: np.ndarray
    durations: np.ndarray | None
    columns: Mapping[str, Values]

    def group_at(self, frame: int) -> int:
        """The last group that starts at ``frame`` or before; -1 if there is none."""
        return int(np.searchsorted(self.frames, frame, side="right")) - 1

    def rows_of(self, group: int) -> range:
        return range(self.starts[group], self.starts[group + 1])

    def rows_at(self, frame: int) -> range:
        group = self.group_at(frame)
        if group < 0 or (
            self.durations is not None and frame >= self.frames[group] + self.durations[group]
        ):
            return range(0)
        return self.rows_of(group)

    def value_at(self, frame: int, column: str = "value") -> Any:
        rows = self.rows_at(frame)
        return self.get(column, rows[-1]) if rows else None

    def get(self, column: str, row: int, default: Any = None) -> Any:
        value = self.columns[column][row] if column in self.columns else None
        return default if value is None else value


def timed(
    frames: Any, columns: Mapping[str, Values], durations: Any = None, keep: Any = None
) -> Timed:
    """Group rows by frame, in their order. ``durations`` is a number, a column, or None to hold.

    Rows are left out where the frame is null or the mask ``keep`` is false.
    """
    times = floats(frames)
    wanted = np.isfinite(times) if keep is None else np.isfinite(times) & keep
    spans = None if durations is None else np.broadcast_to(floats(durations), times.shape)
    if not wanted.all() or (np.diff(times) < 0).any():
        rows = np.flatnonzero(wanted)
        rows = rows[np.argsort(times[rows], kind="stable")]
        times, spans = times[rows], None if spans is None else spans[rows]
        columns = {name: values.take(rows) for name, values in columns.items()}
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    if spans is not None:
        spans = np.fmax(np.fmax.reduceat(spans, firsts), 1).astype(np.int64)
    return Timed(times[firsts].astype(np.int64), np.append(firsts, len(times)), spans, columns)


def held(frames: Any, columns: Mapping[str, Values]) -> Timed:
    """One row a frame, the last given, and only where it differs from the row before."""
    table = timed(frames, columns)
    rows = table.starts[1:] - 1
    changed = np.arange(len(rows)) == 0
    for values in table.columns.values():
        changed[1:] |= values.codes[rows[1:]] != values.codes[rows[:-1]]
    kept = {name: values.take(rows[changed]) for name, values in table.columns.items()}
    return Timed(table.frames[changed], np.arange(changed.sum() + 1), None, kept)


def pack(manifest: Mapping[str, Any]) -> bytes:
    """Compress JSON values, among which are `Timed` tables."""
    body: list[np.ndarray] = []
    offset = 0

    def column(values: Values, earlier: np.ndarray | None) -> dict[str, Any]:
        nonlocal offset
        planes = _planes(values.codes, earlier)
        largest = max(-int(values.codes.min(initial=0)), int(values.codes.max(initial=0)))
        facts = {"step": values.step, "null": values.null, "labels": values.labels}
        facts.update(offset=offset, width=len(planes), largest=largest)
        body.extend(planes)
        offset += len(planes) * len(values.codes)
        return facts

    def describe(table: object) -> dict[str, Any]:
        if not isinstance(table, Timed):
            raise TypeError(f"A scene cannot hold a {type(table).__name__}.")
        earlier = _earlier_rows(table.starts)
        return {
            "$groups": len(table.frames),
            "frames": column(Values(table.frames), None),
            "counts": column(Values(np.diff(table.starts)), None),
            "durations": None if table.durations is None else column(Values(table.durations), None),
            "columns": {name: column(values, earlier) for name, values in table.columns.items()},
        }

    head = json.dumps(manifest, default=describe, allow_nan=False, separators=(",", ":")).encode()
    deflater = isal_zlib.compressobj(2)
    parts = [len(head).to_bytes(4, "little"), head, *(plane.data for plane in body)]
    return b"".join([*map(deflater.compress, parts), deflater.flush()])


def _earlier_rows(starts: np.ndarray) -> np.ndarray | None:
    """Each row's place in the group before, or else the row before. None if always the latter."""
    counts = np.diff(starts)
    if len(counts) == starts[-1]:
        return None
    rows = np.arange(starts[-1])
    back = np.repeat(np.append(0, counts[:-1]), counts)
    return rows - np.where(rows - np.repeat(starts[:-1], counts) < back, back, 1)


def _planes(codes: np.ndarray, earlier: np.ndarray | None) -> list[np.ndarray]:
    """The differences, with their sign in the lowest bit: all low bytes, then the next, and on."""
    if not len(codes):
        return []
    wide: Any = codes.astype(np.int32 if codes.itemsize < 4 else np.int64)
    differences = wide - (np.roll(wide, 1) if earlier is None else wide[earlier])
    differences[0] = wide[0]
    folded = (differences << 1) ^ (differences >> (8 * wide.itemsize - 1))
    width = (int(folded.max()).bit_length() + 7) // 8
    return [(folded >> (8 * place)).astype(np.uint8) for place in range(width)]
