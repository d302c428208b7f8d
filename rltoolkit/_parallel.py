"""Mapping over an executor in order, without running far ahead of the consumer."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# The Python between compiled calls holds the GIL, so more threads only add memory.
_MOST_THREADS = 8
# An executor does not tell its size; this keeps a modest cluster busy.
_AHEAD_ON_EXECUTOR = 32
# True in the threads of a map that has work for every core. More threads would only contend.
_cores_are_taken = ContextVar("cores_are_taken", default=False)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], executor: Executor | None = None
) -> Iterator[R]:
    """Like ``map``, on ``executor`` or else on threads, holding only a few results at a time."""
    count = len(items) if isinstance(items, Sized) else thread_count()
    if executor is None and (count < 2 or _cores_are_taken.get()):
        yield from map(function, items)
        return
    ahead = _AHEAD_ON_EXECUTOR if executor else thread_count()
    pending: deque[Future[R]] = deque()
    with ExitStack() as stack:
        pool = executor or stack.enter_context(
            ThreadPoolExecutor(
                thread_count(),
                initializer=_cores_are_taken.set,
                initargs=(count >= thread_count(),),
            )
        )
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
