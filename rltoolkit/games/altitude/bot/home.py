"""The bot server's ``ALTI_HOME``."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from rltoolkit._files.atomic import StrPath

_NEEDED = ("maps", "resources", "data")


def find_home(arguments: Sequence[str], given: StrPath | None) -> Path:
    """The home for a server with this command line. The real one is refused a home that lacks."""
    program = Path(arguments[0]).absolute()
    # The program may be a link to the download, from a folder on PATH.
    places = [path for path in (program, program.resolve()) if path.parent.name == "bin"]
    beside_bin = [path.parent.parent / "alti_home" for path in places]
    # A command that is not plainly the real server may be a user's stand-in, which needs no home.
    real = program.stem == "java" or any(
        path.stem == "server" or home.is_dir()
        for path, home in zip(places, beside_bin, strict=True)
    )
    if named := given or os.environ.get("ALTI_HOME"):
        home = Path(named).expanduser().absolute()
    elif real:
        candidates = [*beside_bin, Path.cwd()]
        home = next((each for each in candidates if not _missing(each)), candidates[0])
    else:
        home = Path.cwd()
    if real and (advice := lacking(home, arguments)):
        raise FileNotFoundError(advice)
    return home


def lacking(home: Path, arguments: Sequence[str]) -> str:
    """What is wrong with this home, and the remedy. It is empty if nothing is."""
    if "bot-server" in arguments[1:] or not (missing := _missing(home)):
        return ""
    return (
        f"The bot server's ALTI_HOME, {home}, lacks the game's {', '.join(missing)}. Give the "
        "folder that holds maps, resources and data as home=, or set ALTI_HOME to it. It is "
        "usually alti_home, beside the server's bin folder."
    )


def _missing(home: Path) -> list[str]:
    return [name for name in _NEEDED if not (home / name).is_dir()]
