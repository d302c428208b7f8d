"""The scene of an episode whose game has none, made from whatever its tables hold."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.dataset.plain_episodes import columns_of, spec_in
from rltoolkit.episode import Episode
from rltoolkit.loading.registry import game_of
from rltoolkit.scene import (
    Card,
    Chart,
    Control,
    Inputs,
    Look,
    Scene,
    Sprites,
    Text,
    World,
)
from rltoolkit.spec import Head
from rltoolkit.viz.actors import HUES, all_names, colors_in, names_in
from rltoolkit.viz.packing import floats

_MOST_ACTORS, _MOST_LINES, _MOST_CHARTS, _MOST_DETAILS, _MOST_CLASSES = 32, 16, 5, 6, 8


def default_scene(episode: Episode) -> Scene:
    """A map if there are positions; each actor's columns as a card and charts; the events.

    ``meta["y_up"]`` says that y grows up the screen. `names_in` and `colors_in` say how actors
    are told apart.
    """
    steps, inputs = episode.steps, _inputs(episode)
    taken = {"frame", "actor", "duration", "reward", *(control.name for control in inputs.controls)}
    state = [column for column in steps.columns if column not in taken]
    names, colors = all_names(episode), colors_in(episode)
    # A lone actor needs no label, unless the recording names them.
    labels = names if len(names) > 1 or names_in(episode) else {}
    world = _world(episode, state, labels, colors)
    cards, charts = [], []
    groups = steps.groupby("actor", observed=True, sort=False)
    for actor, rows in itertools.islice(groups, _MOST_ACTORS):
        rows = rows.sort_values("frame", kind="stable")
        frames, earned = rows["frame"], np.nancumsum(floats(rows["reward"]))
        lines = [Text(str(column), frames, rows[column]) for column in state[:_MOST_LINES]]
        lines.append(Text("return so far", frames, earned))
        cards.append(Card(labels.get(actor, "State"), lines, colors[actor], actor))
        varying = [c for c in state if _is_number(rows[c]) and rows[c].nunique() > 1]
        charted = [c for c in varying if c not in ("x", "y")][:1] if world else varying
        for column, color in zip(charted[:_MOST_CHARTS], HUES, strict=False):
            charts.append(Chart(str(column), frames, rows[column], color=color, actor=actor))
        if earned.any():
            charts.append(Chart("return so far", frames, earned, color="grey", actor=actor))
    return Scene(
        world=world,
        cards=cards,
        charts=charts,
        events=_events(episode.events) if len(episode.events) else None,
        inputs=inputs if inputs.controls else None,
        actors=names,
    )


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def _inputs(episode: Episode) -> Inputs:
    if not (spec := spec_in(episode)):
        return Inputs(episode.steps, _controls(episode))
    controls, steps = [], episode.steps
    for head, column in zip(spec.heads, columns_of(spec)[1], strict=True):
        controls.append(replace(_control(head), name=column) if head.discrete else Control(column))
        if head.start and not head.labels:  # A number would be taken for a position among them.
            steps = steps.astype({column: "string"})
    return Inputs(steps, controls)


def _controls(episode: Episode) -> list[Control]:
    """The columns named after the game's heads, or else ``action``, ``action_0`` and so on."""
    steps, game = episode.steps, game_of(episode)
    if game and game.features:
        return [_control(head) for head in game.features.heads if head.name in steps]
    controls = []
    for name in steps.columns:
        if isinstance(name, str) and re.fullmatch(r"action(\W?_?\d+\W?)?", name):
            column, labels = steps[name].dropna(), 0
            if pd.api.types.is_integer_dtype(column) and len(column) and column.min() >= 0:
                labels = int(column.max()) + 1
            if 0 < labels <= _MOST_CLASSES:
                controls.append(Control(name, "choice", tuple(map(str, range(labels)))))
            else:
                controls.append(Control(name))
    return controls


def _control(head: Head) -> Control:
    if head.kind in ("circular", "angle"):
        return Control(head.name, "angle")
    if not head.discrete:
        return Control(head.name)
    return Control(
        head.name, "choice", head.labels or tuple(map(head.class_name, range(head.size)))
    )


def _world(
    episode: Episode, state: list[Any], labels: dict[Any, str], colors: dict[Any, str]
) -> World | None:
    steps, entities = episode.steps, episode.entities
    placed = [table for table in (entities, steps) if {"x", "y"} <= set(table.columns)]
    points = np.concatenate([np.column_stack([floats(t["x"]), floats(t["y"])]) for t in placed])
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    # Nothing says how large things are, so they are sized to be seen when all is in view.
    size = float(np.ptp(points, axis=0).max()) / 50 or 12
    layers = []
    kinds = entities.groupby("kind", observed=True)
    spare = [hue for hue in HUES if hue not in colors.values()] or ["grey"]
    for (kind, rows), color in zip(kinds, itertools.cycle(spare)):
        details = [column for column in rows.columns if column not in ("frame", "kind", "x", "y")]
        layers.append(_sprites(str(kind), rows, Look("diamond", size, color), details))
    if {"x", "y"} <= set(steps.columns):
        details = [column for column in state if column not in ("x", "y")]
        who = steps["actor"].astype("category")
        marks = {"actor": who, "color": who.map(colors)}
        if labels:
            marks["label"] = who.map(labels)
        layers.append(_sprites("actors", steps, Look("circle", size), details, **marks))
    return World(layers, y_up=bool(episode.meta.get("y_up")))


def _sprites(
    name: str, rows: pd.DataFrame, look: Look, details: list[Any], **more: pd.Series
) -> Sprites:
    # A user's column called `color` or `scale` need not mean what `Sprites` takes it to.
    table = rows[["frame", "x", "y", *rows.columns.intersection(["duration"])]]
    shown = {f"{column} ": rows[column] for column in details[:_MOST_DETAILS]}
    return Sprites(name, table.assign(**more, **shown), look, details=list(shown))


def _events(events: pd.DataFrame) -> pd.DataFrame:
    text = events["type"].astype("string").fillna("event")
    for column in [c for c in events.columns if c not in ("frame", "type")][:_MOST_DETAILS]:
        values = events[column].astype(object).map(str, na_action="ignore").astype("string")
        text += (f", {column} " + values).fillna("")
    return pd.DataFrame({"frame": events["frame"], "type": events["type"], "text": text})
