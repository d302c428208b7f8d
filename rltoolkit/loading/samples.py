"""`sample`: synthetic recordings, generated once into the user's cache."""

import os
from pathlib import Path

import platformdirs
from filelock import FileLock

from rltoolkit._files.atomic import atomic_folder
from rltoolkit.game import Game, resolve
from rltoolkit.loading.fingerprint import fingerprint
from rltoolkit.loading.parquet import file_stem
from rltoolkit.loading.registry import get_game


def sample(game: Game | str) -> Path:
    """The folder of a synthetic sample in ``game``'s own format, made from a fixed seed.

    It is generated on first use into the user's cache, or under ``RLTOOLKIT_CACHE`` if set, and
    again whenever the generator has changed.
    """
    definition = get_game(game)
    if definition.sample is None:
        raise ValueError(f"The game {definition.name!r} has no sample; load your own recordings.")
    write = resolve(definition.sample)
    cache = Path(os.environ.get("RLTOOLKIT_CACHE") or platformdirs.user_cache_dir("rltoolkit"))
    folder = cache / "samples" / f"synthetic-{file_stem(definition.name)}-{fingerprint(write)[:8]}"
    if not (folder.is_dir() and any(folder.iterdir())):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder.is_dir() and any(folder.iterdir())):
                with atomic_folder(folder) as partial:
                    write(partial)
    return folder
