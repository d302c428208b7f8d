"""Progress bars, which appear only when work turns out to be long."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items``, with a bar after the first second. ``TQDM_DISABLE=1`` hides it."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not watched or os.environ.get("TQDM_DISABLE"):
        yield from items
        return
    from tqdm.auto import tqdm

    yield from tqdm(items, desc=label, unit=unit, total=total, delay=1, leave=False)
