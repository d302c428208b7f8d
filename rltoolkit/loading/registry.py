"""The games that `load` recognises without being told."""

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.game import Game, resolve

# Each is offered the files that those before it did not claim. Xenon claims whole folders,
# JSON files and all, so it goes first.
_FACTORIES = {
    "xenon": "rltoolkit.games.xenon:Xenon",
    "ntt": "rltoolkit.games.ntt:NTT",
    "altitude": "rltoolkit.games.altitude:Altitude",
    "battle": "rltoolkit.games.battle:Battle",
}
#: The converter behind ``convert(to="npz")`` and `Dataset.load`, whose format is NTT's own.
NPZ_CONVERTER = "rltoolkit.games.ntt.npz"


def built_in_games() -> list[Game]:
    return [get_game(name) for name in _FACTORIES]


def get_game(game: Game | str) -> Game:
    if isinstance(game, Game):
        return game
    if not isinstance(game, str) or game.lower() not in _FACTORIES:
        raise ValueError(f"Unknown game {game!r}. Use {', '.join(_FACTORIES)}, or pass a Game.")
    return resolve(_FACTORIES[game.lower()])()


def game_of(episode: Episode) -> Game | None:
    """The `Game` that read ``episode``, or else the built-in one of its name."""
    if episode._definition is not None:
        return episode._definition
    return get_game(episode.game) if episode.game in _FACTORIES else None


def recordings_folder(game: Game | str | None) -> StrPath:
    """Where ``game`` saves recordings, or else the first game that has such a place."""
    games = [*([] if game is None else [get_game(game)]), *built_in_games()]
    return next(resolve(each.folder)() for each in games if each.folder)
