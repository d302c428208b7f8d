"""`Scene`: what the viewer shows of an episode, said as data.

A game's ``scene(episode)`` hook builds one from the episode's tables and ``meta``. Every part is
optional. With a `World` the viewer shows a map, with the cards beside it. Without one, the cards
and charts take its place::

    def scene(episode):
        steps, events = episode.steps, episode.events
        hero = Card("Hero", [
            Bar("health", steps.frame, steps.health, maximum=100, color="green"),
            Text("status", steps.frame, steps.status),
        ])
        return Scene(
            cards=[hero],
            charts=[Chart("decision time", steps.frame, steps.decision_ms, unit="ms", limit=100)],
            lanes=[Lane.from_values("turn", steps.frame, "Turn " + steps.turn.astype(str))],
            events=pd.DataFrame({"frame": events.frame, "type": events.type, "text": events.note}),
            step_by="turn",
        )

Frames are the episode's own numbers, from ``first_frame`` up to ``first_frame + frames - 1``, in
any order. Pass whole columns: the viewer drops repeats and compresses the rest. All text is shown
as text, never as markup. A colour is one of `COLORS`, which follow the theme, or ``"#rrggbb"``.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

__all__ = [
    "COLORS",
    "Bar",
    "Card",
    "Chart",
    "Control",
    "Inputs",
    "Lane",
    "Look",
    "Polygons",
    "Rays",
    "Scene",
    "Sprites",
    "Text",
    "World",
    "gaps_in",
]

#: Hues, then ``ink`` (the text's colour) and ``terrain`` and ``floor`` (for a map's background).
COLORS = (
    *("blue", "orange", "green", "red", "purple", "yellow", "azure", "pink", "brown", "grey"),
    *("ink", "terrain", "floor"),
)

#: A Series, an array or a list.
Column = Any


def _check_lengths(label: str, frames: Column, *columns: Column) -> None:
    for column in columns:
        if np.ndim(column) and len(column) != len(frames):
            raise ValueError(f"{label!r} has {len(frames)} frames but {len(column)} values.")


def _check_columns(label: str, table: pd.DataFrame, *columns: str) -> None:
    if missing := [column for column in columns if column not in table.columns]:
        raise ValueError(f"The table of {label!r} lacks {', '.join(missing)}.")


@dataclass(frozen=True, eq=False)
class Text:
    """A labelled line of text or a number. Each value holds from its frame until the next one.

    It is hidden before its first frame and while its value is null. Of several values at one
    frame, the last counts.
    """

    label: str
    frames: Column
    values: Column
    color: str = "ink"

    def __post_init__(self) -> None:
        _check_lengths(self.label, self.frames, self.values)


@dataclass(frozen=True, eq=False)
class Bar:
    """A gauge that reads "value / maximum". It holds and hides as `Text` does.

    ``maximum`` is a number or a column. Where it is unknown, the largest value fills the bar.
    """

    label: str
    frames: Column
    values: Column
    maximum: float | Column | None = None
    color: str = "green"

    def __post_init__(self) -> None:
        _check_lengths(self.label, self.frames, self.values, self.maximum)


@dataclass(frozen=True, eq=False)
class Card:
    """A titled box of bars and lines, such as one fighter's. It hides while all its items do.

    With ``actor``, it is shown only while that actor is the chosen one.
    """

    title: str
    items: Sequence[Text | Bar]
    color: str = "ink"
    actor: Any = None


@dataclass(frozen=True, eq=False)
class Chart:
    """A number over the whole episode, with a cursor. A click on it seeks.

    Each value holds until the next, and a null leaves a hole. Peaks stay visible however many
    rows there are. ``limit`` draws a dashed threshold. ``actor`` is as in `Card`.
    """

    label: str
    frames: Column
    values: Column
    unit: str = ""
    color: str = "blue"
    limit: float | None = None
    actor: Any = None

    def __post_init__(self) -> None:
        _check_lengths(self.label, self.frames, self.values)


@dataclass(frozen=True, eq=False)
class Lane:
    """A strip of spans under the scrubber, such as levels, with buttons that jump along them.

    ``spans`` has ``frame`` and ``duration`` (in frames), and may have ``text`` and ``color``.
    """

    label: str
    spans: pd.DataFrame
    color: str = "grey"

    def __post_init__(self) -> None:
        _check_columns(self.label, self.spans, "frame", "duration")

    @classmethod
    def from_values(cls, label: str, frames: Column, values: Column, color: str = "grey") -> Lane:
        """A span for each run of one value, over rising ``frames``. Nulls give no span."""
        _check_lengths(label, frames, values)
        frames = np.asarray(frames, dtype=np.int64)
        codes, texts = pd.factorize(pd.Series(values))
        firsts = np.flatnonzero(np.diff(codes, prepend=-2))
        starts = frames[firsts]
        durations = np.diff(starts, append=frames[-1:] + 1)
        known = codes[firsts] >= 0
        text = np.asarray(texts, dtype=object)[codes[firsts][known]]
        spans = pd.DataFrame({"frame": starts[known], "duration": durations[known], "text": text})
        return cls(label, spans, color)


@dataclass(frozen=True)
class Control:
    """How one column of `Inputs` is shown. Named after a head, it also shows a policy's choice.

    Kinds: ``"button"`` (0 or 1); ``"choice"`` (a position in ``labels``, or any text);
    ``"angle"`` (degrees, counter-clockwise from the right of the screen); ``"compass"`` (0 right,
    counter-clockwise to 7, and 8 for none); ``"number"``. ``labels`` also name a button's or a
    compass's values.
    """

    name: str
    kind: Literal["button", "choice", "angle", "compass", "number"] = "number"
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Inputs:
    """The chosen actor's inputs, shown live.

    ``table`` is usually ``episode.steps``. It has ``frame``, ``actor``, a column for each control
    (null where unknown) and optionally ``duration``. ``note`` says how they were obtained.
    """

    table: pd.DataFrame
    controls: Sequence[Control]
    note: str = ""

    def __post_init__(self) -> None:
        _check_columns("inputs", self.table, "frame", "actor", *(c.name for c in self.controls))


@dataclass(frozen=True, eq=False)
class Look:
    """The outline of a sprite, centred on its position and facing along +x.

    Attributes:
        shape: a name, or (N, 2) corners in pixels.
        size: a named shape's width in pixels.
        style: ``"solid"``; ``"outline"``; ``"flat"``, without an edge, for tiles; or
            ``"uncertain"``, faint and dashed, for a region in which the thing lies somewhere.
            A region does not turn: an arrow in its middle shows the angle.
    """

    shape: Literal["circle", "square", "diamond", "triangle", "cross"] | np.ndarray = "circle"
    size: float = 12
    color: str = "grey"
    style: Literal["solid", "outline", "uncertain", "flat"] = "solid"


@dataclass(frozen=True, eq=False)
class Sprites:
    """Things on the map, a row for each thing and frame.

    Attributes:
        table: has ``frame``, ``x`` and ``y``. These columns count too, if present: ``duration``
            (how long that frame's rows are shown; 1 if absent), ``look`` (a key of ``looks``),
            ``angle`` (degrees, counter-clockwise on the screen), ``flip_x`` and ``flip_y`` (on the
            world's axes, after turning), ``scale``, ``color`` (instead of the look's), ``label``
            (written above it) and ``actor`` (which can then be followed, and leaves a trail).
        looks: one `Look`, or one for each value of the ``look`` column.
        bars: the colour of each column, from 0 to 1, that is drawn as a small gauge.
        details: the columns listed when the pointer is over it.
        hold: whether one frame's rows stay until another frame's replace them, as a map's do.
        follow: whether the camera can follow this layer's first row, as for a ball.
    """

    name: str
    table: pd.DataFrame
    looks: Look | Mapping[Any, Look] = field(default_factory=Look)
    bars: Mapping[str, str] = field(default_factory=dict)
    details: Sequence[str] = ()
    hold: bool = False
    follow: bool = False

    def __post_init__(self) -> None:
        look = () if isinstance(self.looks, Look) else ("look",)
        _check_columns(self.name, self.table, "frame", "x", "y", *look, *self.bars, *self.details)


@dataclass(frozen=True, eq=False)
class Rays:
    """Lines from points: ``table`` has ``frame``, ``x``, ``y``, ``angle`` and ``length``.

    ``duration`` and ``angle`` are as in `Sprites`. A row with a null or an infinity is left out.
    """

    name: str
    table: pd.DataFrame
    color: str = "grey"
    tip: Literal["none", "arrow", "bar"] = "none"
    dashed: bool = False

    def __post_init__(self) -> None:
        _check_columns(self.name, self.table, "frame", "x", "y", "angle", "length")


@dataclass(frozen=True, eq=False)
class Polygons:
    """Shapes that never move, such as terrain: each is (N, 2) corners in pixels."""

    name: str
    polygons: Sequence[np.ndarray]
    color: str = "terrain"


@dataclass(frozen=True, eq=False)
class World:
    """A map.

    Attributes:
        layers: drawn in order, the last on top.
        y_up: whether y grows up the screen.
        bounds: (least x, least y, greatest x, greatest y) of the playing area, which is drawn as
            floor. Without them, the map reaches as far as anything ever goes.
        view: (width, height) that the camera shows while it follows something.
        follow: whether it opens following the chosen actor, instead of showing all the bounds.
    """

    layers: Sequence[Polygons | Sprites | Rays]
    y_up: bool = False
    bounds: tuple[float, float, float, float] | None = None
    view: tuple[float, float] | None = None
    follow: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    """All that the viewer shows of one episode.

    Attributes:
        headline: a few short values at the top, such as the score or the level.
        events: the list that seeks, and the scrubber's marks. It has ``frame``, ``type`` and
            ``text``, and may have ``color``. Types with very many rows start switched off.
        actors: a name for each ``actor`` that can be chosen, the default first.
        gaps: ``frame`` and ``duration`` of the stretches that were not recorded; see `gaps_in`.
        unit: what a frame is called: ``"frame"``, ``"tick"``, ``"event"``.
        rate: frames played a second, where the episode has no ``fps``.
        step_by: the label of a lane. The step buttons then move from span to span, as a turn
            stepper does, and single frames are stepped with Ctrl. `Inputs` then shows the action
            of the current span, whoever makes it.
    """

    world: World | None = None
    headline: Sequence[Text] = ()
    cards: Sequence[Card] = ()
    charts: Sequence[Chart] = ()
    lanes: Sequence[Lane] = ()
    events: pd.DataFrame | None = None
    inputs: Inputs | None = None
    actors: Mapping[Any, str] = field(default_factory=dict)
    gaps: pd.DataFrame | None = None
    unit: str = "frame"
    rate: float = 30
    step_by: str | None = None

    def __post_init__(self) -> None:
        if self.events is not None:
            _check_columns("events", self.events, "frame", "type", "text")
        if self.gaps is not None:
            _check_columns("gaps", self.gaps, "frame", "duration")
        if self.step_by is not None and self.step_by not in [lane.label for lane in self.lanes]:
            raise ValueError(f"step_by is {self.step_by!r}, but no lane has that label.")


def gaps_in(frames: Column, first: int, count: int) -> pd.DataFrame:
    """The stretches of the ``count`` frames from ``first`` that are missing from ``frames``."""
    edges = np.concatenate(([first - 1], np.sort(np.asarray(frames, np.int64)), [first + count]))
    missing = np.diff(edges) - 1
    return pd.DataFrame({"frame": edges[:-1][missing > 0] + 1, "duration": missing[missing > 0]})
