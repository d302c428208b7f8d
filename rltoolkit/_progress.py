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
    place: Any = {}
    if "ipykernel" in sys.modules:
        # A notebook shows stderr as an error, and cannot move its cursor up for a nested bar.
        place = {"file": sys.stdout, "position": 0}
    elif not (sys.stderr and sys.stderr.isatty()):
        place = {"disable": True}
    return tqdm(items, desc=label, unit=unit, total=total, delay=1, leave=False, **place)
