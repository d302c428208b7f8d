"""Load game recordings, watch them, clone a policy and find out whether it learned.

The public API is the names in ``__all__`` here, in ``rltoolkit.plot``, ``rltoolkit.scene`` and each
``rltoolkit.games.<name>``. Every other module is private and may change.
"""

import lazy_loader

from rltoolkit import games  # noqa: F401 (it registers the Gymnasium environments)

__version__ = "0.2.0"

# `__init__.pyi` lists the names. Each is imported on first use, so that `import rltoolkit` loads no
# torch, numba, duckdb or matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
