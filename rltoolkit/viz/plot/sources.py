"""What plots ask of episodes: their scene, their actors, their names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode, count_of
from rltoolkit.scene import Scene
from rltoolkit.viz import manifest
from rltoolkit.viz.actors import all_names, names_in
from rltoolkit.viz.packing import floats
from rltoolkit.viz.plot.style import plain

Episodes = Episode | Iterable[Episode]

_OPENING_ROWS = 50_000


def scene_of(episode: Episode) -> Scene:
    if not isinstance(episode, Episode):
        raise TypeError(
            f"This plot shows one Episode, not a {type(episode).__name__}. "
            "Pick one, as in rl.load(path)[0]."
        )
    return manifest.scene_of(episode)


def opening_scene(episode: Episode) -> Scene:
    """The scene, for what is settled from the start: the map, and teams' and actors' names.

    It is built from the first rows of ``steps`` and ``entities``, so a long episode's is quick.
    """
    if not isinstance(episode, Episode) or len(episode.steps) <= _OPENING_ROWS:
        return scene_of(episode)
    tables: dict[str, Any] = {name: partial(episode.table, name) for name in episode.table_names}
    tables["steps"] = episode.steps[:_OPENING_ROWS]
    tables["entities"] = lambda: episode.entities[:_OPENING_ROWS]
    span: Any = {"frames": episode.frames, "fps": episode.fps, "first_frame": episode.first_frame}
    opening = Episode(episode.game, episode.name, **span, tables=tables, meta=episode.meta)
    opening._definition = episode._definition
    return scene_of(opening)


class OnePass:
    """One pass over episodes of one game, which keeps only the first, so that it suits `scan`."""

    def __init__(self, source: Episodes) -> None:
        self._source = source if isinstance(source, Iterable) else [source]
        self.first: Episode | None = None
        self.count = self._problems = 0

    def __iter__(self) -> Iterator[Episode]:
        for episode in self._source:
            if not isinstance(episode, Episode):
                raise TypeError(
                    f"This plot shows episodes, not a {type(episode).__name__}. "
                    "Pass what rl.load(path) or rl.scan(path) gives."
                )
            if self.first is None or not self.first.frames:
                self.first = episode
            if episode.game != self.first.game:
                raise ValueError(
                    f"These episodes are of two games, {self.first.game} and {episode.game}. "
                    f"""Plot one, as in demos.filter("game == '{episode.game}'")."""
                )
            self.count += 1
            self._problems += len(episode.problems)
            yield episode

    @property
    def title(self) -> str:
        if self.count == 1 and self.first:
            return title_of(self.first)
        return count_of(self.count, "episode") + _damage(self._problems)

    def name_of(self, actor: Any) -> str:
        """What to call an id or a name in a title. Across episodes, an id is no one person."""
        if self.count == 1 and self.first:
            actor = opening_scene(self.first).actors.get(actor, actor)
        return actor if isinstance(actor, str) else f"actor {actor}"


def title_of(episode: Episode) -> str:
    return plain(episode.name, 48) + _damage(len(episode.problems))


def _damage(problems: int) -> str:
    return f" (read with {count_of(problems, 'problem')})" if problems else ""


def chosen_actor(episode: Episode, scene: Scene, actor: Any) -> tuple[Any, str | None]:
    """The id of ``actor``, by default the viewer's first, and a name if there are others."""
    names: Mapping[Any, str] = scene.actors or all_names(episode)
    if actor is None:
        actor = next(iter(names), None)
    elif actor not in names:
        named = [each for each, name in names.items() if name == actor]
        if not named:
            choices = ", ".join(f"{each} ({name})" for each, name in list(names.items())[:12])
            raise ValueError(f"{episode.name} has no actor {actor!r}. It has {choices or 'none'}.")
        actor = named[0]
    return actor, plain(names[actor], 24) if len(names) > 1 else None


def rows_of(table: pd.DataFrame, actors: Iterable[Any], column: str = "actor") -> np.ndarray:
    """(rows,) true where ``column`` is one of ``actors``."""
    return table[column].isin(list(actors)).to_numpy(bool)


def actors_called(episode: Episode, actor: Any) -> list[Any]:
    """The ids that an id or a name stands for. Someone who rejoins has several."""
    if not isinstance(actor, str):
        return [actor]
    names = names_in(episode) or opening_scene(episode).actors
    return [each for each, name in names.items() if name == actor] or [actor]


def durations(table: pd.DataFrame) -> np.ndarray:
    """(rows,) frames for which each row lasts."""
    if "duration" not in table:
        return np.ones(len(table))
    return np.nan_to_num(floats(table["duration"]), nan=1, posinf=1).clip(min=0)
