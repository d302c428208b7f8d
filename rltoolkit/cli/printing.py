"""Tables and users' text on a terminal."""

import sys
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


def print_message(kind: str, message: object) -> None:
    """Print an error or a warning, in the command's words."""
    text = "\n".join(map(printable, str(message).split("\n")))
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    print(f"rltoolkit: {kind}: {text}", file=sys.stderr)
