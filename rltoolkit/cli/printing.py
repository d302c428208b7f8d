"""Tables and users' text on a terminal."""

import re
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """With control characters spelled out, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", str(text))


def print_table(table: Any, *, index: bool = True) -> None:
    """Print a DataFrame, with a blank line after it."""
    safe = table.map(lambda value: printable(value) if isinstance(value, str) else value)
    print(safe.round(3).to_string(index=index, na_rep=""), end="\n\n", flush=True)
