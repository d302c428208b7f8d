"""What every benchmark shares.

A benchmark is a module ``bench_*.py`` here with ``run(scratch: Path) -> Iterable[Figure]``.
``scratch`` is a folder for generated inputs, which may be kept from one run to the next.
"""

import gc
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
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
