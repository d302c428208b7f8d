"""The games that `load`, the commands and the replay browser know without being told."""

import functools
import importlib.metadata
import warnings
from collections.abc import Iterator

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.game import Game, resolve

# Each is offered the files that those before it did not claim. Xenon claims whole folders,
# JSON files and all, so it goes first.
_BUILT_IN = {
    "xenon": "rltoolkit.games.xenon:Xenon",
    "ntt": "rltoolkit.games.ntt:NTT",
    "altitude": "rltoolkit.games.altitude:Altitude",
    "battle": "rltoolkit.games.battle:Battle",
}
#: The converter behind ``convert(to="npz")`` and `Dataset.load`, whose format is NTT's own.
NPZ_CONVERTER = "rltoolkit.games.ntt.npz"
_ENTRY_POINTS = "rltoolkit.games"

_registered: dict[str, Game] = {}


def register(game: Game) -> Game:
    """Make ``game`` known by its name for the rest of this process, and return it.

    It replaces any game of that name, ours included. A new game is offered files before ours are.
    For the commands to know it too, name it under the entry-point group ``rltoolkit.games``.
    """
    if not isinstance(game, Game):
        raise TypeError(f"register takes a Game, not a {type(game).__name__}.")
    _registered[game.name.lower()] = game
    return game


@functools.cache
def _installed() -> dict[str, Game]:
    """Each entry point names a `Game`, or a function that returns one."""
    games = {}
    for entry in importlib.metadata.entry_points(group=_ENTRY_POINTS):
        try:
            found = entry.load()
            game = found() if callable(found) else found
            if not isinstance(game, Game):
                raise TypeError(f"it gives a {type(game).__name__}, not a Game")
        except Exception as error:  # One broken package must not stop the other games.
            warnings.warn(
                f"The installed game {entry.name} ({entry.value}) was left out: "
                f"{type(error).__name__}: {error}. Mend or uninstall its package.",
                stacklevel=2,
            )
        else:
            games[game.name.lower()] = game
    return games


def game_named(name: str) -> Game | None:
    name = name.lower()
    added = _registered.get(name) or _installed().get(name)
    return added or (resolve(_BUILT_IN[name])() if name in _BUILT_IN else None)


def is_built_in(name: str) -> bool:
    return name.lower() in _BUILT_IN


def _names() -> list[str]:
    added = dict.fromkeys([*_registered, *_installed()])
    return [*(name for name in added if name not in _BUILT_IN), *_BUILT_IN]


def known_games() -> Iterator[Game]:
    """In the order in which they are offered files. Each is imported when its turn comes."""
    return map(get_game, _names())


def get_game(game: Game | str) -> Game:
    found = game_named(game) if isinstance(game, str) else game
    if not isinstance(found, Game):
        raise ValueError(f"Unknown game {game!r}. Use {', '.join(_names())}, or pass a Game.")
    return found


def game_of(episode: Episode) -> Game | None:
    """The `Game` that ``episode`` was loaded with, or else the one that now has its name."""
    return episode._definition or game_named(episode.game)


def recordings_folder(game: Game | str | None) -> StrPath:
    """Where ``game`` saves recordings, or else the first of ours that has such a place."""
    names = [*([] if game is None else [game]), *_BUILT_IN]
    return next(resolve(each.folder)() for each in map(get_game, names) if each.folder)
