"""The one way this package compiles with numba. Import it lazily: it loads numba."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from rltoolkit._progress import notice

F = TypeVar("F", bound=Callable[..., Any])

_NOTICE = "rltoolkit: compiling for this machine; later runs skip this."


class _Announcer(event.Listener):
    """Explains the pause while it lasts, or in a log once. A cached function sends no event."""

    def __init__(self) -> None:
        self._open = ExitStack()
        self._depth, self._logged = 0, False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self._depth and module.startswith("rltoolkit."):
            line = self._open.enter_context(notice(_NOTICE))
            if line.disable and not self._logged and "ipykernel" not in sys.modules:
                self._logged = True
                print(_NOTICE, file=sys.stderr)
        self._depth += 1

    def on_end(self, ended: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._open.close()


event.register("numba:compile", _Announcer())


def compiled(function: F) -> F:
    """Compile ``function`` on first use, cached on disk and releasing the GIL.

    numba renews a cache only when the function's own file changes, so compiled functions that
    call each other belong in one file.
    """
    return cast(F, numba.njit(function, nogil=True, cache=True))


def allocation_free(function: F) -> F:
    """As `compiled`, for code that makes no array: numba then counts no references.

    That counting is atomic, and can take most of the time of a loop that passes arrays about.
    Despite its underscore, the option is the one that `register_jitable`'s own docstring gives.
    """
    options: dict[str, Any] = {"_nrt": False}
    return cast(F, numba.njit(function, nogil=True, cache=True, **options))


def inlined(function: F) -> F:
    """For a helper that makes no array, which LLVM copies into the compiled functions that call it.

    To Python it stays Python. It is compiled once, where a `compiled` helper would be compiled anew
    for each constant that it is passed.
    """
    return cast(F, register_jitable(forceinline=True, _nrt=False)(function))


def subroutine(function: F) -> F:
    """As `inlined`, for a helper that is too long or too often called to copy."""
    return cast(F, register_jitable(_nrt=False)(function))


@inlined
def integer_at(array: np.ndarray, position: Any) -> Any:
    """An unsigned index spares numba's test for a negative one."""
    return np.int64(array[np.uint64(position)])
