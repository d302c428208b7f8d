"""Typed table columns from arrays in which something else stands for null."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit._compile import allocation_free
from rltoolkit.games.altitude.reader.match import NONE
from rltoolkit.games.altitude.schema import KIND_NAMES, PERK_NAMES

_NAMES: dict[str, Mapping[int, str]] = {"kind": KIND_NAMES, "perk": PERK_NAMES}


def table(**columns: Any) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


def whole(values: Any, dtype: Any = np.int64) -> Any:
    """Nullable integers, null at `NONE`."""
    array = np.asarray(values, dtype)
    return pd.arrays.IntegerArray(array, array == NONE)


def words(values: Any) -> Any:
    return pd.array(values, dtype="string")


def take(values: np.ndarray, absent: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both at ``rows``. Most fields are in every object or in none, which needs no gathering."""
    if absent.all():
        return np.zeros(len(rows), values.dtype), np.ones(len(rows), np.bool_)
    return values.take(rows), absent.take(rows) if absent.any() else np.zeros(len(rows), np.bool_)


def scaled(values: np.ndarray, absent: np.ndarray, divisor: int) -> np.ndarray:
    """float32 in the tables' units, NaN where absent."""
    if absent.all():
        return np.full(len(values), np.nan, np.float32)
    result = np.divide(values, divisor, dtype=np.float32, casting="unsafe")
    if absent.any():
        np.copyto(result, np.nan, where=absent)
    return result


@cache
def _known(enum: str) -> tuple[np.ndarray, Any]:
    """Each number's code, with -2 for one that has no name, and the categories."""
    names = _NAMES[enum]
    codes = np.full(256, -2, np.int8)
    codes[list(names)] = range(len(names))
    return codes, pd.CategoricalDtype(list(names.values()))


@allocation_free
def _look_up(values: np.ndarray, absent: np.ndarray, lookup: np.ndarray, codes: np.ndarray) -> None:
    last = np.uint32(len(lookup) - 1)
    for row in range(len(values)):
        code = lookup[min(values[row], last)]
        codes[row] = -1 if absent[row] else code


def named(values: np.ndarray, absent: np.ndarray, enum: str) -> Any:
    """A ``"kind"`` or ``"perk"`` by name. One that has none goes by its number, such as "99"."""
    lookup, dtype = _known(enum)
    codes = np.full(len(values), -1, np.int8)  # pandas' code for null.
    if not absent.all():
        _look_up(values.view(np.uint32), absent, lookup, codes)
    if len(codes) and codes.min() == -2:
        unnamed = codes == -2
        numbers, positions = np.unique(values[unnamed], return_inverse=True)
        codes = codes.astype(np.int32)
        codes[unnamed] = len(dtype.categories) + positions
        dtype = pd.CategoricalDtype([*dtype.categories, *map(str, numbers)])
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
