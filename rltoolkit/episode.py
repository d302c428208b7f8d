"""`Episode` and `Demos`: what every game's recordings become."""

from __future__ import annotations

import html
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, overload

import numpy as np
import pandas as pd

from rltoolkit.errors import Problem

Table: TypeAlias = "pd.DataFrame | Callable[[], pd.DataFrame]"

_RETURN = re.compile(r"""("[^"]*"|'[^']*'|`[^`]*`)|\breturn\b""")

#: The columns that each of the three standard tables always has, with the types of an empty one.
REQUIRED_COLUMNS: dict[str, dict[str, str]] = {
    "steps": {"frame": "int64", "actor": "int64", "duration": "int64", "reward": "float32"},
    "entities": {"frame": "int64", "kind": "category", "x": "float32", "y": "float32"},
    "events": {"frame": "int64", "type": "category", "actor": "Int64", "target": "Int64"},
}


class Episode:
    """One run, match, battle or campaign, as tables in pixels and degrees.

    Attributes:
        game: the game's name, such as ``"ntt"``.
        name: a name made from its file's.
        frames: the span in frames, gaps included.
        first_frame: the number of the first of them.
        fps: frames a second, or None where frames are not evenly spaced in time.
        meta: facts about the whole, as JSON values. `Demos.summary` shows the scalar ones.
            What was inferred or is imprecise is described under ``meta["inferred"]``.
        problems: what was lost in reading it.
        files: the paths it was read from.

    Each table is a DataFrame, or a function that builds it on first use. ``tables`` holds a
    game's further ones, such as Altitude's ``"players"``.
    """

    def __init__(
        self,
        game: str,
        name: str,
        *,
        frames: int,
        fps: float | None,
        steps: Table | None = None,
        entities: Table | None = None,
        events: Table | None = None,
        tables: Mapping[str, Table] | None = None,
        first_frame: int = 0,
        meta: Mapping[str, Any] | None = None,
        problems: Iterable[Problem] = (),
        files: Iterable[object] = (),
    ) -> None:
        if frames < 0 or (fps is not None and not fps > 0):
            raise ValueError(f"{name}: frames must be 0 or more, and fps positive or None.")
        self.game, self.name, self.fps = game, name, fps
        self.frames, self.first_frame = int(frames), int(first_frame)
        self.meta = dict(meta or {})
        self.problems = tuple(problems)
        self.files = tuple(map(str, files))
        # The `Game` that was passed to `load`, so that it needs no registration.
        self._definition: Any = None
        # Quicker builders of lazy tables, with no more than its identity needs.
        self._lean: dict[str, Callable[[], pd.DataFrame]] = {}
        # Frees what the reader keeps for building lazy tables, which it can make again.
        self._let_go: Callable[[], None] | None = None
        self._tables: dict[str, Table | None] = {
            "steps": steps,
            "entities": entities,
            "events": events,
            **(tables or {}),
        }
        for table_name, table in self._tables.items():
            if isinstance(table, pd.DataFrame):
                self._check_columns(table_name, table)

    @property
    def steps(self) -> pd.DataFrame:
        """A row an actor and frame: the state they saw and the input they then gave.

        Always has ``frame``, ``actor``, ``duration`` (frames until the next row) and ``reward``.
        """
        return self.table("steps")

    @property
    def entities(self) -> pd.DataFrame:
        """A row an object and frame. Always has ``frame``, ``kind``, ``x`` and ``y`` (pixels)."""
        return self.table("entities")

    @property
    def events(self) -> pd.DataFrame:
        """A row a happening. Always has ``frame``, ``type``, ``actor`` and ``target``."""
        return self.table("events")

    @property
    def table_names(self) -> tuple[str, ...]:
        return tuple(self._tables)

    def table(self, name: str) -> pd.DataFrame:
        """One of `table_names`."""
        if name not in self._tables:
            raise KeyError(f"{self.name} has no table {name!r}; it has {', '.join(self._tables)}.")
        table = self._tables[name]
        if table is None:
            types = REQUIRED_COLUMNS[name]
            # Categories of no particular type would not come back the same from Parquet.
            table = pd.DataFrame(dict.fromkeys(types, pd.Series(dtype=str))).astype(types)
        elif not isinstance(table, pd.DataFrame):
            table = table()
            self._check_columns(name, table)
        self._tables[name] = table
        return table

    def _check_columns(self, name: str, table: pd.DataFrame) -> None:
        if missing := [c for c in REQUIRED_COLUMNS.get(name, ()) if c not in table.columns]:
            raise ValueError(f"{self.name}: the {name} table lacks {', '.join(missing)}.")

    def _facts(self) -> dict[str, Any]:
        own = {
            "game": self.game,
            "name": self.name,
            "frames": self.frames,
            "fps": self.fps,
            "seconds": round(self.frames / self.fps, 1) if self.fps else None,
        }
        scalars = {
            key: value
            for key, value in self.meta.items()
            if key not in own and not isinstance(value, dict | list | tuple)
        }
        return {**own, **scalars, "problems": len(self.problems)}

    def __getstate__(self) -> dict[str, Any]:
        # Lazy tables are closures, which cannot travel to an executor's workers.
        tables = {name: self.table(name) for name in self._tables}
        return {**self.__dict__, "_tables": tables, "_let_go": None, "_lean": {}}

    def __repr__(self) -> str:
        rate = f" at {self.fps:g} fps" if self.fps else ""
        problems = f", {count_of(len(self.problems), 'problem')}" if self.problems else ""
        return (
            f"<Episode {self.game} {self.name!r}: {count_of(self.frames, 'frame')}{rate}{problems}>"
        )

    def _repr_html_(self) -> str:
        rows = {key: value for key, value in self._facts().items() if value is not None}
        for name in self._tables:
            rows[f"table {name}"] = "{:,} rows, {} columns".format(*self.table(name).shape)
        for name, note in self.meta.get("inferred", {}).items():
            rows[f"inferred {name}"] = note
        cells = "".join(
            f'<tr><th>{html.escape(key)}</th><td style="text-align:left">'
            f"{html.escape(str(value))}</td></tr>"
            for key, value in rows.items()
        )
        return f"<table>{cells}</table>{_problem_list(self.problems)}"


@contextmanager
def borrowed(episode: Episode) -> Iterator[Episode]:
    """``episode`` for one pass over many. Tables that are built meanwhile are not kept."""
    if (let_go := episode._let_go) is None:
        yield episode
        return
    twin = object.__new__(type(episode))
    twin.__dict__ = {**episode.__dict__, "_tables": dict(episode._tables)}
    try:
        yield twin
    finally:
        let_go()


class Demos(Sequence[Episode]):
    """Episodes in a stable order.

    Index it with a position, a name, a slice, a list of positions or a boolean mask, such as
    ``demos[demos.summary().frames > 300]``. ``+`` joins two.
    """

    def __init__(self, episodes: Iterable[Episode] = (), problems: Iterable[Problem] = ()) -> None:
        """``problems`` are those that belong to no episode, such as a file that gave none."""
        self._episodes = tuple(episodes)
        self._loose_problems = tuple(problems)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Every loss met in reading. ``pandas.DataFrame(demos.problems)`` makes it a table."""
        return self._loose_problems + tuple(p for episode in self for p in episode.problems)

    def summary(self) -> pd.DataFrame:
        """A row an episode: game, name, frames, fps, seconds, scalar ``meta``, problems."""
        rows = [episode._facts() for episode in self]
        columns = dict.fromkeys(["game", "name", "frames", "fps", "seconds"])
        columns.update((key, None) for row in rows for key in row if key != "problems")
        return pd.DataFrame(rows, columns=[*columns, "problems"])

    def filter(self, keep: Callable[[Episode], bool] | str) -> Demos:
        """The episodes for which a function, or a pandas query on `summary`, is true."""
        if isinstance(keep, str):
            return self[matching(self.summary(), keep)]
        return Demos(episode for episode in self if keep(episode))

    @overload
    def __getitem__(self, key: int | str) -> Episode: ...
    @overload
    def __getitem__(self, key: slice | Iterable[Any]) -> Demos: ...
    def __getitem__(self, key: Any) -> Episode | Demos:
        if isinstance(key, slice):
            return Demos(self._episodes[key])
        if isinstance(key, str):
            named = [episode for episode in self if episode.name == key]
            if len(named) != 1:
                raise KeyError(f"{len(named)} episodes are named {key!r}; see summary().")
            return named[0]
        if np.ndim(key) == 0:
            return self._episodes[operator.index(key)]
        positions = np.arange(len(self))[np.asarray(key) if len(key) else slice(0)]
        return Demos(self._episodes[position] for position in positions)

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self._episodes)

    def __add__(self, other: Demos) -> Demos:
        return Demos([*self, *other], self._loose_problems + other._loose_problems)

    def __repr__(self) -> str:
        games = ", ".join(dict.fromkeys(episode.game for episode in self)) or "no game"
        frames = count_of(sum(episode.frames for episode in self), "frame")
        problems = count_of(len(self.problems), "problem")
        return f"<Demos: {count_of(len(self), 'episode')} of {games}, {frames}, {problems}>"

    def _repr_html_(self) -> str:
        table = self.summary().to_html(max_rows=10, na_rep="", border=0)
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}{_problem_list(self.problems)}"


def matching(table: pd.DataFrame, query: str) -> np.ndarray:
    """Which rows a pandas query holds for. The column ``return`` needs no backticks."""
    quoted = _RETURN.sub(lambda found: found[1] or "`return`", query)
    found = table.eval(quoted, local_dict={}, global_dict={})
    if not isinstance(found, pd.Series) or not pd.api.types.is_bool_dtype(found):
        raise ValueError("A filter is a comparison, such as frames > 300 or game == 'ntt'")
    return found.to_numpy(bool, na_value=False)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Iterable[object], most: int = 4, separator: str = ", ") -> str:
    listed = list(map(str, names))
    return separator.join(listed[:most]) + f" and {len(listed) - most} more" * (len(listed) > most)


def _problem_list(problems: Sequence[Problem], most: int = 5) -> str:
    lines = [str(problem) for problem in problems[:most]]
    if len(problems) > most:
        lines.append(f"and {len(problems) - most:,} more in .problems")
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if items else ""
