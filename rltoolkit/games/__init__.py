"""A folder a game, each with its reader, features and tables; the registry; `load`."""

import importlib
import importlib.util
from typing import Any


def __getattr__(name: str) -> Any:
    """Lets ``rl.games.ntt`` work without an import of its own."""
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
