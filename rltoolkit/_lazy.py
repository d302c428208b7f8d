"""pandas, imported when it is first used, for the modules that `load` needs before any table.

Importing it takes five times as long as reading a replay, and ``rltoolkit info`` builds no table.
A module that takes ``pd`` from here uses it only in functions, and postpones its annotations.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["pd"]


class _Pandas:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that look through a module's names ask for these.
            raise AttributeError(name)
        value = vars(self)[name] = getattr(importlib.import_module("pandas"), name)
        return value


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Pandas()
