"""`Game`: everything that the rest of the package knows about one game."""

from __future__ import annotations

import hashlib
import pkgutil
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.spec import Group, Head

#: A function, or ``"module:function"`` for one that is slow to import.
Hook = str | Callable[..., Any]


def resolve(hook: Hook) -> Callable[..., Any]:
    return pkgutil.resolve_name(hook) if isinstance(hook, str) else hook


@dataclass(frozen=True)
class Recording:
    """Files that are read together, such as the chunks of one run."""

    name: str
    files: tuple[File, ...]


class Choice(NamedTuple):
    """What a menu offered, by name, and which of them the player took."""

    offered: tuple[str, ...]
    taken: str


@dataclass(frozen=True)
class Track:
    """One actor's features and inputs over T frames, at the episode's own rate.

    Attributes:
        frames: (T,) rising frame numbers. Where they rise by more than 1 there is a gap, which
            no delay or history crosses.
        observations: (T, D) finite float32, with every group of the game's `Features`. Row t may
            depend on nothing later than frame t's state.
        actions: for each head, (T,) inputs given on seeing that row, NaN where unknown. Circular
            heads take degrees; heads of size 0 take strings, None where unknown.
        rewards: (T,) what followed from each input.
        actor: whose they are, as in ``steps``.
        menu: (T,) true where the game was not being played, if that is known.
        view: how the world was shown, if there is more than one way; see `Spec`.
        turns: whether the rows are the actor's turns, which follow on whatever their frames.
        breaks: (T,) true after a gap that ``frames`` does not show.
        demonstrated: (T,) false where the inputs are not a person's, as when a policy played.
        terminated: whether the game came to its end after the last row, and was not just cut off.
            Deaths among the episode's events count as ends too.
        choices: (names on offer, name taken) for each menu. `Policy.choose` learns from them.
    """

    frames: np.ndarray
    observations: np.ndarray
    actions: Mapping[str, np.ndarray]
    rewards: np.ndarray
    actor: Any = 0
    menu: np.ndarray | None = None
    view: Mapping[str, Any] = field(default_factory=dict)
    turns: bool = False
    breaks: np.ndarray | None = None
    demonstrated: np.ndarray | None = None
    terminated: bool = False
    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class AddedGroup:
    """The arguments of `Game.with_group`."""

    group: Group
    compute: Hook


@dataclass(frozen=True)
class Features:
    """How a game's episodes become arrays.

    ``tracks(episode, **options)`` yields a `Track` for each chosen actor, from the episode's
    tables and ``meta`` alone. Its options are `featurize`'s further keyword arguments, and
    include each key of the tracks' ``view``.

    A stored policy needs the features that it learned, so a game keeps these and lists new ones
    in ``later``. `featurize` takes the newest.
    """

    groups: tuple[Group, ...]
    heads: tuple[Head, ...]
    tracks: Hook
    version: int = 1
    #: From `Game.with_group`. Their columns follow those of ``groups``.
    added: tuple[AddedGroup, ...] = ()
    later: tuple[Features, ...] = ()

    def __post_init__(self) -> None:
        names = [group.name for group in (*self.groups, *(each.group for each in self.added))]
        if self.added and len(set(names)) < len(names):
            raise ValueError(f"Give an added group a name of its own, not one of {names[:-1]}.")


def features_at(features: Features, version: int | None) -> Features:
    """That version of a game's features, or else the newest, with their added groups."""
    versions = {each.version: each for each in (features, *features.later)}
    version = max(versions) if version is None else version
    if version not in versions:
        raise ValueError(
            f"This game's features have no version {version!r}, only {list(versions)}. If a policy "
            "needs it, upgrade rltoolkit; otherwise train a new one."
        )
    return replace(versions[version], added=features.added)


@dataclass(frozen=True)
class Game:
    """A game's reader, with its options bound, and hooks for the layers above.

    Attributes:
        find: picks this game's files out of a listing and groups them into recordings.
        read: a recording's episodes. It reports losses in their ``problems``, and raises
            `FormatError` when nothing is readable. It runs on several threads at once.
        features: what `featurize` uses.
        scene: ``(episode) -> Scene``, what `replay` draws.
        sample: ``(folder) -> None``, writes the synthetic sample into an empty folder.
        index_tables: ``(episode) -> {table name: DataFrame}``, its rows for an `Index`.
        folder: ``() -> path``, where the game saves recordings, for a `load` with no source.
        version: a number to raise whenever ``read``, ``index_tables`` or ``sample`` comes to give
            something else. An `Index` then reads its files again, and the sample is made anew.
            Without one, that happens each time that the game is defined.
        identity: by table, the columns that say what happened, from which copies are known. Leave
            out any that depend on later rows or on options. Under ``"meta"``, the facts in which
            no copy differs. By default: every column of ``steps`` and ``events`` but ``duration``,
            the entities' places, and the facts ``id``, ``seed`` and ``started``.
    """

    name: str
    find: Callable[[Sequence[File]], Iterable[Recording]] = field(repr=False)
    read: Callable[[Recording], Iterable[Episode]] = field(repr=False)
    features: Features | None = field(default=None, repr=False)
    scene: Hook | None = field(default=None, repr=False)
    sample: Hook | None = field(default=None, repr=False)
    index_tables: Hook | None = field(default=None, repr=False)
    folder: Hook | None = field(default=None, repr=False)
    version: int | str = field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)
    identity: Mapping[str, Sequence[str]] | None = field(default=None, repr=False, compare=False)

    def with_group(self, group: Group, compute: Hook) -> Game:
        """This game with more features. `register` the result, so that play has them too.

        ``compute(episode)`` gives the group's values for each row of ``episode.steps``: a Series,
        a DataFrame or an array. In play the episode has only the present frame, so use nothing
        from other frames, and none of the player's actions.
        """
        if self.features is None:
            raise ValueError(f"The game {self.name!r} has no features to add to.")
        added = (*self.features.added, AddedGroup(group, compute))
        return replace(self, features=replace(self.features, added=added))


def stamp_of(game: Game, *hooks: Hook | None) -> str:
    """Changes with the game's version, and when a hook is replaced or bound to other options."""
    described = ascii([game.version, *map(_described, hooks)])
    return hashlib.sha256(described.encode("ascii")).hexdigest()[:16]


def _described(hook: Hook | None) -> object:
    if isinstance(hook, partial):
        return _described(hook.func), hook.args, hook.keywords
    return getattr(hook, "__qualname__", hook)
