"""Progress bars, which appear only when work turns out to be long."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

# Not `tqdm.auto`: its bar is a widget, which a saved notebook shows as an error when reopened.
from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items``, with a bar after the first second. ``TQDM_DISABLE=1`` hides it."""
    # Nested bars share a line, since a notebook cannot move its cursor up.
    yield from tqdm(items, desc=label, unit=unit, total=total, delay=1, leave=False, position=0)
