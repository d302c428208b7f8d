"""The one way this package compiles with numba. Import it lazily: it loads numba."""

import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, runtime
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Work that numba would do for nothing: no function here is called from C or has array expressions.
_LEAN: dict[str, Any] = {"no_cfunc_wrapper": True, "no_rewrites": True}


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


class _Cache(caching.FunctionCache):
    """numba's own imports the whole compiler before it loads machine code, which needs only the
    memory allocator. That import takes longer than reading most recordings.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # These are numba's internals. Its own way follows any failure.
            runtime.rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        return super().load_overload(sig, target_context)


def _jit(function: F, **options: Any) -> F:
    dispatcher: Any = numba.njit(function, nogil=True, **_LEAN, **options)
    # In a read-only install numba falls back to the user's cache folder. It raises if no folder at
    # all is writable.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """Compile ``function`` on first use, cached on disk and releasing the GIL.

    numba renews a cache only when the function's own file changes, so compiled functions that
    call each other belong in one file.
    """
    return _jit(function)


def allocation_free(function: F) -> F:
    """As `compiled`, for code that makes no array: numba then counts no references.

    That counting is atomic, and can take most of the time of a loop that passes arrays about.
    Making arrays is also what is slowest to compile.
    """
    return _jit(function, _nrt=False)


def inlined(function: F) -> F:
    """For a helper that makes no array, which LLVM copies into the compiled functions that call it.

    To Python it stays Python. It is compiled once, where a `compiled` helper would be compiled anew
    for each constant that it is passed.
    """
    return cast(F, register_jitable(forceinline=True, _nrt=False, **_LEAN)(function))


@intrinsic
def _integer_at(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = context.cast(builder, arguments[1], position, numba.uint64)
        read = context.get_function(operator.getitem, array.dtype(array, numba.uint64))
        return context.cast(builder, read(builder, (arguments[0], index)), array.dtype, numba.int64)

    return numba.int64(array, position), generate


#: ``int64(array[uint64(position)])``, in compiled code only. An unsigned index spares numba's test
#: for a negative one. As an `inlined` function, a scanner's hundred uses would be slow to compile.
integer_at = cast(Callable[[Any, Any], int], _integer_at)
