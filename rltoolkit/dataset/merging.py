"""Making one store and one spec of episodes that were featurized apart."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rltoolkit.dataset.joining import distinct_names, joined_view
from rltoolkit.dataset.selection import described, storable_options, unknown_nicks
from rltoolkit.dataset.store import Notes, Piece, Store, without_episodes
from rltoolkit.episode import some_of
from rltoolkit.errors import DataWarning, NoExamplesError
from rltoolkit.identity import Identity, fullest_copies
from rltoolkit.spec import Spec


class NobodyChosenError(NoExamplesError):
    """The options leave no actor in any episode."""


class OnlyPolicyPlayError(NoExamplesError):
    """No step is a person's."""


@dataclass
class Featurized:
    """One episode. For a head of size 0, inputs are positions in its own ``classes``."""

    name: str
    spec: Spec
    notes: Notes = field(default_factory=Notes)
    pieces: list[Piece] = field(default_factory=list)
    classes: dict[int, dict[str, int]] = field(default_factory=dict)
    #: Whether an actor was left out because a policy played all their steps.
    only_policy_play: bool = False
    identity: Identity | None = None
    #: Its place among its copies, if it was read from files.
    rank: str | None = None


class Merger:
    """Makes one spec of the episodes' own, and one numbering of the classes that they found."""

    def __init__(
        self, like: Spec | None, options: Mapping[str, Any], *, tells_of_copies: bool = True
    ) -> None:
        self._like, self._options = like, storable_options(options)
        self._tells_of_copies = tells_of_copies
        # The position, identity and rank of each episode that was read from files.
        self._recordings: list[tuple[int, Identity, str]] = []
        self._notes: list[Notes] = []
        self._spec: Spec | None = None
        self._classes: dict[int, dict[str, int]] = {}

    def pieces(self, episodes: Iterable[Featurized]) -> Iterator[tuple[str, list[Piece]]]:
        """For `build_store`. At the end it tells of options that chose nobody."""
        chosen = policy_play = False
        for episode in episodes:
            chosen |= bool(episode.pieces)
            policy_play |= episode.only_policy_play
            if episode.identity and episode.rank:
                self._recordings.append((len(self._notes), episode.identity, episode.rank))
            sketch = episode.identity.sketch() if episode.identity else None
            self._notes.append(replace(episode.notes, identity=sketch))
            yield self._add(episode)
        if policy_play and not chosen:
            raise OnlyPolicyPlayError(
                "A policy played all of these steps, so none is a demonstration. To have them all "
                "the same, pass policy_play=True."
            )
        nicks = {nick for notes in self._notes for nick in notes.nicks.values()}
        unknown = unknown_nicks(self._options, nicks)
        if self._options and not chosen:
            raise NobodyChosenError(
                f"There are no steps to learn from with {described(self._options)}. "
                + (unknown or "Check the episodes and the options.")
            )
        if unknown and not (self._like and self._like.options.get("nick") == self._options["nick"]):
            warnings.warn(unknown, DataWarning, stacklevel=5)

    def _add(self, episode: Featurized) -> tuple[str, list[Piece]]:
        spec = self._spec or episode.spec
        if (game := (self._like or spec).game) != episode.spec.game:
            raise ValueError(
                f"{episode.name} is an episode of {episode.spec.game}, not {game}. Featurize one "
                f"game at a time, as in load(path, game={game!r})."
            )
        if (episode.spec.groups, episode.spec.heads) != (spec.groups, spec.heads):
            raise ValueError(
                f"{episode.name} has other features or heads than the episodes before it: "
                f"{episode.spec!r}. Pass like=, or featurize them apart."
            )
        view = joined_view(spec.view, episode.spec.view)
        self._spec = replace(spec, view=view, fps=spec.fps or episode.spec.fps)
        for column, own in episode.classes.items():
            shared = self._classes.setdefault(column, {})
            numbers = [shared.setdefault(label, len(shared)) for label in own]
            for piece in episode.pieces:
                _renumber(piece.inputs[:, column], numbers)
        return episode.name, episode.pieces

    def finish(self, store: Store, folder: Path | None) -> tuple[Store, Spec]:
        """Drop the copies, and number the found classes alphabetically.

        A class that ``like`` lacks becomes unknown. ``folder`` is as for `build_store`.
        """
        assert self._spec is not None
        heads = list(self._spec.heads)
        for column, found in self._classes.items():
            names = self._like.heads[column].labels if self._like else tuple(sorted(found))
            numbers = {name: number for number, name in enumerate(names)}
            _renumber(store.inputs[:, column], [numbers.get(name, np.nan) for name in found])
            heads[column] = replace(heads[column], size=len(names), labels=names)
        options = {k: v for k, v in self._options.items() if k not in self._spec.view}
        spec = replace(self._spec, heads=tuple(heads), options=options)
        store = self._without_copies(replace(store, notes=self._notes), folder)
        return replace(store, episode_names=distinct_names(store.episode_names)), spec

    def _without_copies(self, store: Store, folder: Path | None) -> Store:
        if not self._recordings:
            return store
        positions, identities, ranks = zip(*self._recordings, strict=True)
        copies = [positions[number] for number in fullest_copies(identities, ranks)]
        if copies and self._tells_of_copies:
            names = some_of(store.episode_names[position] for position in copies)
            message = f"These are duplicates of other episodes, or of parts of them: {names}."
            warnings.warn(f"{message} Each recording counts once.", DataWarning, stacklevel=6)
        return without_episodes(store, copies, folder) if copies else store


def _renumber(labels: np.ndarray, numbers: list[Any]) -> None:
    known = ~np.isnan(labels)
    labels[known] = np.array(numbers, np.float32)[labels[known].astype(int)]
