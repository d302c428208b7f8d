"""`sample`: synthetic recordings, generated once into the user's cache."""

import os
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from rltoolkit._files.atomic import atomic_folder, is_vacant
from rltoolkit.game import Game, resolve, stamp_of
from rltoolkit.loading.parquet import file_stem
from rltoolkit.loading.registry import get_game


def sample(game: Game | str) -> Path:
    """The folder of a synthetic sample in ``game``'s own format, made from a fixed seed.

    It is generated on first use into the user's cache, or under ``RLTOOLKIT_CACHE`` if set, and
    again whenever the game's ``version`` has changed.
    """
    definition = get_game(game)
    if definition.sample is None:
        raise ValueError(f"The game {definition.name!r} has no sample; load your own recordings.")
    write = resolve(definition.sample)
    cache = Path(os.environ.get("RLTOOLKIT_CACHE") or platformdirs.user_cache_dir("rltoolkit"))
    stamp = stamp_of(definition, definition.sample)[:8]
    folder = cache / "samples" / f"synthetic-{file_stem(definition.name)}-{stamp}"
    try:
        if is_vacant(folder):
            _generate(folder, write)
    except OSError as error:
        raise type(error)(
            f"The sample could not be written under {cache} ({error}). Set the environment "
            "variable RLTOOLKIT_CACHE to a folder that you may write to."
        ) from error
    return folder


def _generate(folder: Path, write: Callable[[Path], object]) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if is_vacant(folder):
            with atomic_folder(folder) as partial:
                write(partial)
