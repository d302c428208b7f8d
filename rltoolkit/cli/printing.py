"""Tables and users' text on a terminal."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rltoolkit.errors import printable

# Python's spelling of an argument in a remedy, and the flag that does the same.
_FLAGS = {
    "resume=True needs the run's folder": "--resume needs --out",
    "resume=True": "--resume",
    "device='cpu'": "--device cpu",
    "strict=True": "--strict",
}


def print_table(table: Any, *, index: bool = True) -> None:
    """Print a DataFrame, with a blank line after it."""

    def safe(value: Any) -> Any:
        return printable(value) if isinstance(value, str) else value

    shown = table.map(safe).rename(index=safe, columns=safe)
    print(shown.round(3).to_string(index=index, na_rep=""), end="\n\n", flush=True)


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows of scalars in the manner of `print_table`, without the wait for pandas."""
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [printable(name), *_cells([row.get(name) for row in rows])]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) for cell in cells])
    print("\n".join(map("  ".join, zip(*columns, strict=True))), end="\n\n", flush=True)


def _cells(values: list[Any]) -> list[str]:
    """A column's floats share their number of decimals, from 1 to 3. What is unknown is blank."""
    floats = [value for value in values if isinstance(value, float) and math.isfinite(value)]
    decimals = next(n for n in (1, 2, 3) if all(round(f, n) == round(f, 3) for f in floats))

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.{decimals}f}"
        return "" if value is None else printable(value)

    return list(map(cell, values))


def print_message(kind: str, message: object) -> None:
    """Print an error or a warning, in the command's words."""
    text = "\n".join(map(printable, str(message).split("\n")))
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    print(f"rltoolkit: {kind}: {text}", file=sys.stderr)
