"""From an episode's `Scene` to the manifest that both the browser and the still picture draw."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.game import resolve
from rltoolkit.loading.registry import game_of
from rltoolkit.scene import (
    COLORS,
    Bar,
    Chart,
    Inputs,
    Lane,
    Look,
    Polygons,
    Rays,
    Scene,
    Sprites,
    Text,
    World,
)
from rltoolkit.viz.actors import HUES, all_names
from rltoolkit.viz.charts import Charts, own_charts
from rltoolkit.viz.default_scene import default_scene
from rltoolkit.viz.packing import (
    Timed,
    Values,
    floats,
    held,
    numbers,
    numbers_or_texts,
    texts,
    timed,
)
from rltoolkit.viz.predictions import policy_tables

_POSITION_DIGITS = 5
_MOST_PROBLEMS = 20
#: An event type with more rows than this starts switched off, unless all would.
_BUSY_EVENTS = 400

_ROUND = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CROSS_ARM = [(0.5, -0.1), (0.5, 0.1), (0.1, 0.1)]
_OUTLINES = {
    "circle": np.column_stack([np.cos(_ROUND), np.sin(_ROUND)]) / 2,
    "square": np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]),
    "diamond": np.array([(0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)]),
    "triangle": np.array([(0.5, 0), (-0.5, 0.36), (-0.28, 0), (-0.5, -0.36)]),
    "cross": np.array(
        [
            (x * c - y * s, x * s + y * c)
            for c, s in [(1, 0), (0, 1), (-1, 0), (0, -1)]
            for x, y in _CROSS_ARM
        ]
    ),
}


@dataclass(frozen=True)
class Manifest:
    """All that is drawn of an episode. In ``contents`` an actor is its position in ``actors``."""

    contents: dict[str, Any]
    actors: list[Any]

    def clamp(self, frame: Any) -> int:
        """The episode's frame nearest to ``frame``; its first for None."""
        first, last = self.contents["first"], self.contents["last"]
        return first if frame is None else min(max(int(frame), first), last)

    def position_of(self, actor: Any) -> int:
        """An actor's position, from its id or else its name; the first for None."""
        if actor is None:
            return 0
        names = self.contents["actors"]
        for known in (self.actors, names):
            if actor in known:
                return known.index(actor)
        choices = ", ".join(f"{a!r} ({n})" for a, n in zip(self.actors[:12], names, strict=False))
        raise ValueError(
            f"{self.contents['name']} has no actor {actor!r}. It has {choices or 'none'}."
        )


def manifest_of(episode: Episode, policy: Any = None, charts: Charts | None = None) -> Manifest:
    if not isinstance(episode, Episode):
        raise TypeError(
            f"A replay shows one Episode, not a {type(episode).__name__}. "
            "Pick one, as in rl.replay(rl.load(path)[0])."
        )
    scene = scene_of(episode)
    names = dict(scene.actors) or all_names(episode)
    actors = [actor.item() if isinstance(actor, np.generic) else actor for actor in names]
    places = {actor: place for place, actor in enumerate(actors)}
    own = own_charts(charts, episode, actors)
    contents = {
        "name": str(episode.name),
        "game": str(episode.game),
        "first": episode.first_frame,
        "last": episode.first_frame + max(episode.frames - 1, 0),
        "empty": episode.frames == 0,
        "fps": float(episode.fps) if episode.fps else None,
        "rate": float(episode.fps or scene.rate),
        "unit": scene.unit,
        "stepBy": scene.step_by,
        "problems": [_describe(problem) for problem in episode.problems[:_MOST_PROBLEMS]],
        "problemCount": len(episode.problems),
        "actors": [str(name) for name in names.values()],
        "world": scene.world and _world(scene.world, places),
        "headline": [_item(item) for item in scene.headline],
        "cards": [
            {
                "title": str(card.title),
                "color": _color(card.color),
                "actor": _position_if_any(card.actor, places),
                "items": [_item(item) for item in card.items],
            }
            for card in scene.cards
        ],
        "charts": [
            {**_chart(chart, places, scene.gaps), "own": chart in own}
            for chart in (*scene.charts, *own)
        ],
        "lanes": [_lane(lane) for lane in scene.lanes if len(lane.spans)],
        "gaps": None if scene.gaps is None else _lane(Lane("gaps", scene.gaps))["table"],
        "events": None if scene.events is None else _events(scene.events),
        "inputs": scene.inputs and _inputs(scene.inputs, places),
        "turns": _turns(scene, places),
        "policy": None
        if policy is None
        else policy_tables(policy, episode, places, by_turns=bool(scene.step_by)),
    }
    return Manifest(contents, actors)


def scene_of(episode: Episode) -> Scene:
    # One made by hand under a built-in game's name lacks even the columns that its scene reads.
    bare = episode._definition is None and all(episode.table(n).empty for n in episode.table_names)
    if episode.frames == 0 or bare:
        return Scene()
    game = game_of(episode)
    return resolve(game.scene)(episode) if game and game.scene else default_scene(episode)


def _describe(problem: Any) -> str:
    # A page is made to be shared, so it names the file and not the folders above it.
    name = re.split(r"[\\/]", problem.file)[-1]
    return f"{name}, {problem.place}: {problem.what} (lost: {problem.lost})"


def _color(color: str) -> str:
    if color not in COLORS and not re.fullmatch(r"#[0-9a-fA-F]{6}", color):
        raise ValueError(f"Unknown colour {color!r}. Use '#rrggbb' or one of {', '.join(COLORS)}.")
    return color


def _colors(column: Any) -> Values:
    values = texts(column)
    for label in values.labels or ():
        _color(label)
    return values


def _position_if_any(actor: Any, places: dict[Any, int]) -> int | None:
    return None if actor is None else places.get(actor, -1)


def _positions(column: pd.Series, keys: Iterable[Any], missing: int) -> np.ndarray:
    """Each value's position among ``keys``."""
    places = {key: place for place, key in enumerate(keys)}
    codes, values = pd.factorize(column)
    return np.array([*(places.get(value, missing) for value in values), missing], np.int32)[codes]


def _item(item: Text | Bar) -> dict[str, Any]:
    facts: dict[str, Any] = {"label": str(item.label), "color": _color(item.color)}
    if isinstance(item, Text):
        columns = {"value": numbers_or_texts(item.values)}
    else:
        values = floats(item.values)
        columns = {"value": numbers(values)}
        if item.maximum is not None:
            columns["maximum"] = numbers(np.broadcast_to(floats(item.maximum), values.shape))
        facts["peak"] = float(values[np.isfinite(values)].max(initial=0)) or 1
    return {**facts, "table": held(item.frames, columns)}


def _chart(chart: Chart, places: dict[Any, int], gaps: pd.DataFrame | None) -> dict[str, Any]:
    frames, values = floats(chart.frames), floats(chart.values)
    if gaps is not None and len(gaps):
        # A line held across a gap would show values that nobody recorded.
        frames = np.append(floats(gaps["frame"]), frames)
        values = np.append(np.full(len(gaps), np.nan), values)
    limit = None if chart.limit is None or not math.isfinite(chart.limit) else float(chart.limit)
    return {
        "label": str(chart.label),
        "unit": chart.unit,
        "color": _color(chart.color),
        "limit": limit,
        "actor": _position_if_any(chart.actor, places),
        "table": held(frames, {"value": numbers(values)}),
    }


def _lane(lane: Lane) -> dict[str, Any]:
    spans = lane.spans
    columns = {"text": texts(spans["text"])} if "text" in spans else {}
    if "color" in spans:
        columns["color"] = _colors(spans["color"])
    table = timed(spans["frame"], columns, spans["duration"])
    return {"label": str(lane.label), "color": _color(lane.color), "table": table}


def _events(events: pd.DataFrame) -> dict[str, Any]:
    types = texts(events["type"].astype(object).fillna("event"))
    columns = {"type": types, "text": texts(events["text"])}
    if "color" in events:
        columns["color"] = _colors(events["color"])
    counts = np.bincount(types.codes, minlength=len(types.labels or ()))
    busy = counts > _BUSY_EVENTS
    kinds = []
    for code, name in enumerate(types.labels or ()):
        own = columns["color"].take(types.codes == code) if "color" in columns else None
        # A type whose rows differ in colour, as by team, has none of its own.
        color = HUES[code % len(HUES)]
        if own is not None and (own.codes != own.null).any():
            color = own[0] if (own.codes == own.codes[0]).all() else "grey"
        shown = bool(busy.all() or not busy[code])
        kinds.append({"name": name, "count": int(counts[code]), "color": color, "shown": shown})
    return {"types": kinds, "table": timed(events["frame"], columns)}


def _inputs(inputs: Inputs, places: dict[Any, int]) -> dict[str, Any]:
    table = inputs.table
    columns = {}
    for control in inputs.controls:
        column = table[control.name]
        if control.kind == "angle":
            columns[control.name] = numbers(column, step=1)
        elif control.kind in ("button", "compass") or pd.api.types.is_bool_dtype(column):
            columns[control.name] = numbers(column)
        else:
            columns[control.name] = numbers_or_texts(column, digits=4)
    frames = floats(table["frame"])
    durations = floats(table["duration"]) if "duration" in table else np.ones(len(table))
    tables: list[Timed | None] = [None] * len(places)
    for actor, rows in table.groupby("actor", observed=True).indices.items():
        if actor in places:
            own = {name: _trimmed(values.take(rows)) for name, values in columns.items()}
            tables[places[actor]] = timed(frames[rows], own, durations[rows])
    controls = [
        {"name": control.name, "kind": control.kind, "labels": list(map(str, control.labels))}
        for control in inputs.controls
    ]
    return {"controls": controls, "note": inputs.note, "tables": tables}


def _turns(scene: Scene, places: dict[Any, int]) -> Timed | None:
    """In a game that is stepped by turns, each turn's actions: their ``actor`` and ``frame``."""
    if scene.step_by is None or scene.inputs is None:
        return None
    spans = next(lane.spans for lane in scene.lanes if lane.label == scene.step_by)
    turns = timed(spans["frame"], {}, spans["duration"])
    actions = scene.inputs.table.dropna(subset="frame").sort_values("frame", kind="stable")
    actions = actions[actions["actor"].isin(list(places))]
    frames = floats(actions["frame"])
    turn = np.searchsorted(turns.frames, frames, side="right") - 1
    starts = np.append(turns.frames, 0)[turn]
    lengths = np.append(np.asarray(turns.durations), 0)[turn]
    # An action outside every turn is a turn of one frame.
    inside = (turn >= 0) & (frames < starts + lengths)
    columns = {"actor": numbers(_positions(actions["actor"], places, -1)), "frame": numbers(frames)}
    return timed(np.where(inside, starts, frames), columns, np.where(inside, lengths, 1))


def _trimmed(values: Values) -> Values:
    """Without the labels that only other actors use, which each table would otherwise repeat."""
    if values.labels is None:
        return values
    return texts(np.array([*values.labels, None], dtype=object)[values.codes])


def _world(world: World, places: dict[Any, int]) -> dict[str, Any]:
    layers = []
    for layer in world.layers:
        facts: dict[str, Any]
        if isinstance(layer, Polygons):
            polygons = [_corners(polygon) for polygon in layer.polygons if len(polygon) > 1]
            facts = {"kind": "polygons", "color": _color(layer.color), "polygons": polygons}
        else:
            facts = _rays(layer) if isinstance(layer, Rays) else _sprites(layer, places)
        if len(facts["table"].frames if "table" in facts else facts["polygons"]):
            layers.append({"name": str(layer.name), **facts})
    left, top, right, bottom = map(float, world.bounds or _bounds(layers))
    return {
        "layers": layers,
        "yUp": bool(world.y_up),
        "bounds": [left, top, max(right, left + 1e-6), max(bottom, top + 1e-6)],
        "walled": world.bounds is not None,
        "view": world.view and list(map(float, world.view)),
        "follow": bool(world.follow),
    }


def _corners(polygon: Any) -> list[list[float]]:
    return np.asarray(polygon, dtype=np.float64).reshape(-1, 2).round(3).tolist()


def _bounds(layers: list[dict[str, Any]]) -> tuple[float, ...]:
    corners = []
    for layer in layers:
        if layer["kind"] == "polygons":
            corners += [corner for polygon in layer["polygons"] for corner in polygon]
        elif layer["kind"] == "sprites":
            reach = max(look["radius"] for look in layer["looks"])
            x, y = (layer["table"].columns[axis].numbers() for axis in "xy")
            if "label" in layer["table"].columns:  # Room for the topmost thing's label.
                reach += max(np.ptp(x), np.ptp(y)) / 20
            corners += [(x.min() - reach, y.min() - reach), (x.max() + reach, y.max() + reach)]
    return (*np.min(corners, axis=0), *np.max(corners, axis=0)) if corners else (0, 0, 640, 360)


def _placed(
    table: pd.DataFrame, columns: dict[str, Values], needed: Iterable[str], hold: bool = False
) -> Timed:
    """The rows whose ``needed`` columns are all finite, with their position and angle."""
    columns.update({axis: numbers(table[axis], digits=_POSITION_DIGITS) for axis in "xy"})
    if "angle" in table:
        columns["angle"] = numbers(table["angle"], step=0.5)
    keep = np.logical_and.reduce([columns[name].codes != columns[name].null for name in needed])
    return timed(table["frame"], columns, None if hold else table.get("duration", 1), keep)


def _rays(rays: Rays) -> dict[str, Any]:
    columns = {"length": numbers(rays.table["length"], digits=3)}
    return {
        "kind": "rays",
        "color": _color(rays.color),
        "tip": rays.tip,
        "dashed": bool(rays.dashed),
        "table": _placed(rays.table, columns, ["x", "y", "angle", "length"]),
    }


def _look(look: Look) -> dict[str, Any]:
    if isinstance(look.shape, str) and look.shape not in _OUTLINES:
        raise ValueError(f"Unknown shape {look.shape!r}. Use {', '.join(_OUTLINES)}, or corners.")
    named = look.shape if isinstance(look.shape, str) else None
    corners = _corners(_OUTLINES[named] * look.size if named else look.shape)
    return {
        "corners": corners,
        "round": named == "circle",
        "square": named == "square",
        "radius": max((math.hypot(*corner) for corner in corners), default=0),
        "color": _color(look.color),
        "style": look.style,
    }


def _sprites(sprites: Sprites, places: dict[Any, int]) -> dict[str, Any]:
    table, columns = sprites.table, {}
    if isinstance(sprites.looks, Look):
        looks = [sprites.looks]
    else:
        codes = _positions(table["look"], sprites.looks, missing=len(sprites.looks))
        # Only the looks in use are sent; a key without one gets the default.
        used = np.flatnonzero(np.bincount(codes))
        every = [*sprites.looks.values(), Look()]
        looks = [every[code] for code in used]
        columns["look"] = Values(np.searchsorted(used, codes).astype(np.int16))
    if "actor" in table:
        columns["actor"] = Values(_positions(table["actor"], places, missing=-1), null=-1)
    readers: dict[str, Any] = {"color": _colors, "label": texts}
    readers.update(dict.fromkeys(["flip_x", "flip_y", "scale"], numbers))
    columns.update({name: read(table[name]) for name, read in readers.items() if name in table})
    columns.update({f"bar {name}": numbers(table[name], step=0.02) for name in sprites.bars})
    columns.update({f"detail {name}": numbers_or_texts(table[name], 4) for name in sprites.details})
    return {
        "kind": "sprites",
        "looks": [_look(look) for look in looks],
        "bars": [[f"bar {name}", _color(color)] for name, color in sprites.bars.items()],
        "details": list(sprites.details),
        "follow": bool(sprites.follow),
        "table": _placed(table, columns, "xy", sprites.hold),
    }
