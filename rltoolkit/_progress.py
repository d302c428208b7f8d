"""Progress bars, which appear only when work turns out to be long."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

# Not `tqdm.auto`: its bar is a widget, which a saved notebook shows as an error when reopened.
from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    yield from bar(label, unit, total, items)


def bar(label: str, unit: str, total: int | None, items: Iterable[Any] | None = None) -> Any:
    """It appears after the first second. ``TQDM_DISABLE=1`` hides it."""
    return tqdm(items, desc=label, unit=unit, total=total, delay=1, leave=False, **_place())


def notice(text: str) -> Any:
    """A context in which a line is shown. It is wiped afterwards, as a bar is."""
    return tqdm(desc=text, bar_format="{desc}", leave=False, **_place())


def _place() -> dict[str, Any]:
    if "ipykernel" in sys.modules:
        # A notebook shows stderr as an error, and cannot move its cursor up for a nested bar.
        return {"file": sys.stdout, "position": 0}
    return {} if sys.stderr and sys.stderr.isatty() else {"disable": True}
