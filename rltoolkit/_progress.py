"""Progress bars, which appear only when work turns out to be long."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items``, with a bar after the first second. ``TQDM_DISABLE=1`` hides it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    in_notebook = hasattr(shell, "kernel")
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if not watched or os.environ.get("TQDM_DISABLE"):
        yield from items
        return
    from tqdm import tqdm

    place: Any = {"file": _CellLine(shell), "ncols": 88, "position": 0} if in_notebook else {}
    yield from tqdm(items, desc=label, unit=unit, total=total, delay=1, leave=False, **place)


class _CellLine:
    """A file to which tqdm writes one bar. A cell's bars share one output, empty once they end.

    tqdm's own notebook bar is a widget, which a saved notebook shows as an error when reopened.
    """

    encoding = "utf-8"

    _lock = threading.RLock()
    _output: Any = None
    _bars: dict["_CellLine", str] = {}  # noqa: RUF012 (shared on purpose)

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def write(self, text: str) -> None:
        from IPython.display import DisplayHandle

        with self._lock:
            if bar := text.strip():
                self._bars[self] = bar
            elif self._bars.pop(self, None) is None:
                return
            shown = {"text/plain": "\n".join(self._bars.values())} if self._bars else {}
            if _CellLine._output is None:
                _CellLine._output = DisplayHandle()
                _CellLine._output.display(shown, raw=True)
                self._shell.events.register("post_run_cell", self._end_of_cell)
            else:
                _CellLine._output.update(shown, raw=True)

    def _end_of_cell(self, _result: Any) -> None:
        """An error or an interrupt can leave a bar unfinished."""
        with self._lock:
            self._shell.events.unregister("post_run_cell", self._end_of_cell)
            self._bars.clear()
            _CellLine._output.update({}, raw=True)
            _CellLine._output = None
