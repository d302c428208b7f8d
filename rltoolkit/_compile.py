"""The one way this package compiles with numba. Import it lazily: it loads numba."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """Explains the pause, once a process. numba sends no event when it loads from its cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("rltoolkit."):
            self.announced = True
            print("rltoolkit: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _jit(function: F, **options: Any) -> F:
    try:
        # In a read-only install numba itself falls back to the user's cache folder.
        return cast(F, numba.njit(function, nogil=True, cache=True, **options))
    except RuntimeError:  # No folder at all is writable.
        return cast(F, numba.njit(function, nogil=True, **options))


def compiled(function: F) -> F:
    """Compile ``function`` on first use, cached on disk and releasing the GIL.

    numba renews a cache only when the function's own file changes, so compiled functions that
    call each other belong in one file.
    """
    return _jit(function)


def allocation_free(function: F) -> F:
    """As `inlined`, for code that makes no array: numba then counts no references.

    That counting is atomic, and can take most of the time of a loop that passes arrays about.
    """
    return _jit(function, forceinline=True, _nrt=False)


def inlined(function: F) -> F:
    """As `compiled`, for a small helper of a hot loop: LLVM copies it into its callers."""
    return _jit(function, forceinline=True)
