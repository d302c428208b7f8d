"""The ``rltoolkit`` command: arguments and printing, no logic.

Each module here has ``add_commands(commands)``, which gives every parser it adds a ``handler``:
a function from the arguments to an exit status, or None for 0. Handlers import what they need,
so that ``--help`` is quick.
"""

import argparse
import atexit
import gc
import importlib
import io
import sys
import warnings
from collections.abc import Sequence

import rltoolkit
from rltoolkit.cli.printing import print_message

_MODULES = ("recordings", "cloning", "index", "serve", "mod", "bridge", "bot_server", "campaign")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="rltoolkit", description="Learn from game recordings.")
    root.add_argument("--version", action="version", version=rltoolkit.__version__)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _MODULES:
        importlib.import_module(f"rltoolkit.cli.{module}").add_commands(commands)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is the command's own.
        _collect_less()
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected Windows console cannot encode every nick.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            return arguments.handler(arguments) or 0
    except (ValueError, OSError, ImportError) as error:
        print_message("error", error)
        return 2
    except KeyboardInterrupt:
        return 130


def _collect_less() -> None:
    """A quarter of a short command's time would go to looking for garbage among the objects that
    its imports make: as they are made, and again at exit.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print_message("warning", message)
