"""Finding a stored campaign, or one of its saves, from what was typed."""

from pathlib import Path

from rltoolkit.episode import Episode
from rltoolkit.game import Game
from rltoolkit.games.xenon import checkpoint_before
from rltoolkit.games.xenon.keys import listed
from rltoolkit.games.xenon.layout import SAVES_FOLDER, SUFFIX
from rltoolkit.loading.reading import load


def open_run(run: str, parent: Path, game: Game | str = "xenon") -> Episode:
    """``run`` is the name of a campaign in ``parent``, or the path of one."""
    path = Path(run).expanduser()
    places = [parent / f"{run}{SUFFIX}", path, Path(f"{path}{SUFFIX}"), parent / f"{run}.jsonl"]
    found = next((place for place in places if place.exists()), None)
    if found is None:
        names = listed(folder.stem for folder in parent.glob(f"*{SUFFIX}"))
        raise FileNotFoundError(
            f"No run {run!r} in {parent}, which has: {names}. Give its path, or --runs FOLDER."
        )
    runs = load(found, game=game)
    if len(runs) > 1:
        names = listed(episode.name for episode in runs)
        raise ValueError(f"{found} holds {len(runs)} runs ({names}). Name one of them.")
    return runs[0]


def full_path(run: Episode, path: str) -> Path:
    """Where a path from one of the run's tables is on this machine."""
    folder = Path(run.files[0]).parent
    return (folder.parent if folder.name.lower() == SAVES_FOLDER else folder) / path


def save_to_resume(given: str, parent: Path) -> Path:
    """A save's own path, or the latest playable save of the run that ``given`` names."""
    if (path := Path(given).expanduser()).suffix.lower() == ".sav":
        if not path.is_file():
            raise FileNotFoundError(f"No save {path}. `rltoolkit campaign checkpoints` lists them.")
        return path
    run = open_run(given, parent)
    latest = checkpoint_before(run, run.first_frame + run.frames + 1)
    if latest is None:
        raise ValueError(f"{run.name} has no playable save to resume from.")
    return full_path(run, latest)
