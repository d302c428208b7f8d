"""What every benchmark shares.

A benchmark is a module ``bench_*.py`` here with ``run(scratch: Path) -> Iterable[Figure]``.
``scratch`` is a folder for generated inputs, which may be kept from one run to the next.
"""

import contextlib
import gc
import multiprocessing
import time
from dataclasses import dataclass

import numpy as np
import psutil


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    #: 0 for a figure that is there only to compare with.
    target: float
    unit: str = "x"
    #: True when the target is a ceiling, as for memory.
    at_most: bool = False
    #: The absolute measurements behind a ratio.
    detail: str = ""

    @property
    def met(self):
        return self.value <= self.target if self.at_most else self.value >= self.target


def best_seconds(*functions, repeats=3):
    """Each function's best wall time. They take turns, so that drift hits all alike."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for position, function in enumerate(functions):
            gc.collect()
            start = time.perf_counter()
            function()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def peak_memory_gb(function, *arguments, private=False):
    """The most memory that a new process holds while it calls ``function``, sampled every 5 ms.

    ``private`` leaves out mapped files, which the system can drop at any time (Linux only).
    """
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    watched, peak = psutil.Process(process.pid), 0
    while process.is_alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = watched.memory_info()
            peak = max(peak, memory.rss - (getattr(memory, "shared", 0) if private else 0))
        time.sleep(0.005)
    if process.exitcode:
        raise RuntimeError(f"{function.__name__} failed")
    return peak / 1e9


def standard_error(scores):
    """Of the mean of (seeds, episodes) scores."""
    of_seeds = np.std(np.mean(scores, axis=1), ddof=len(scores) > 1) / len(scores) ** 0.5
    return max(np.std(scores, axis=1, ddof=1).mean() / np.size(scores) ** 0.5, of_seeds)
