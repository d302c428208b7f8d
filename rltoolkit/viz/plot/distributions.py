"""`inputs`: how often each input was given."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.plain_episodes import columns_of, spec_in
from rltoolkit.episode import Episode
from rltoolkit.loading.registry import game_of
from rltoolkit.spec import Head
from rltoolkit.viz.packing import floats
from rltoolkit.viz.plot import sources, style

_ANGLE_BINS, _NUMBER_BINS, _MOST_CLASSES, _PANELS_A_ROW = 24, 40, 12, 3
# What the input columns are called in a game that declares no heads.
_UNDECLARED = re.compile(r"(action|input)(\W?_?\d+\W?)?")


@dataclass(frozen=True)
class _Given:
    """One head's values, null where unknown, and how long each lasted."""

    head: Head
    values: pd.Series
    weights: np.ndarray
    #: The share of the episodes in which it was inferred, not recorded.
    inferred: float = 0


def inputs(
    source: sources.Episodes | Dataset,
    head: str | None = None,
    *,
    actor: Any = None,
    ax: Axes | None = None,
) -> Any:
    """The share of the time for which each input was given. Angles are drawn on a circle.

    Args:
        source: an episode, several of one game, or a dataset.
        head: one input, or any other column of ``steps``; the result is then its axes. Without it
            every input gets a panel of a new figure, and the result is a dict of axes by name.
        actor: only this one's inputs, by id or nick. Episodes only.
        ax: where to draw ``head``. For an angle, polar axes take its place.
    """
    if ax is not None and head is None:
        raise ValueError(
            "One axes holds one input. Name it, as in plot.inputs(demos, 'aim', ax=ax)."
        )
    found: list[_Given]
    if isinstance(source, Dataset):
        if actor is not None:
            raise ValueError("actor= picks from episodes. For a dataset, pass it to featurize.")
        found, title = _of_dataset(source, head), f"{len(source):,} examples"
    else:
        seen = sources.OnePass(source)
        found = _of_episodes(seen, head, actor)
        title = seen.title + ("" if actor is None else f": {style.plain(seen.name_of(actor), 24)}")
    if not found:
        ax = style.nothing(style.axes(ax, 6, 2), title, "No inputs were recorded.")
        return {} if head is None else ax
    if head is not None:
        return _draw(style.axes(ax, 4.5, 3.6), found[0], f"{title}\n")
    columns = min(len(found), _PANELS_A_ROW)
    rows = -(-len(found) // columns)
    heights = [
        max(_inches(given) for given in found[row * columns :][:columns]) for row in range(rows)
    ]
    figure = style.figure(max(2.7 * columns, 5.5), sum(heights) + 0.95 * rows + 0.3)
    grid = figure.add_gridspec(rows, columns, height_ratios=heights)
    panels = {g.head.name: _draw(figure.add_subplot(grid[n]), g) for n, g in enumerate(found)}
    style.with_fonts(figure.suptitle(title, x=0.01, ha="left", fontsize="medium"))
    return panels


def _inches(given: _Given) -> float:
    few = given.head.kind == "categorical" and 0 < given.head.size <= 3
    return 0.3 * given.head.size if few else 2.0


def _of_dataset(data: Dataset, name: str | None) -> list[_Given]:
    names = [head.name for head in data.spec.heads]
    if name is not None and name not in names:
        raise ValueError(f"This dataset has no head {name!r}. It has {', '.join(names)}.")
    return [
        _Given(head, pd.Series(values), np.ones(len(data)))
        for head, values in zip(data.spec.heads, data.actions().T, strict=True)
        if name in (None, head.name)
    ]


def heads_of(episode: Episode, name: str | None = None) -> list[Head]:
    """The inputs that are columns of ``steps``, or the one column called ``name``."""
    game, steps = game_of(episode), episode.steps
    declared = {head.name: head for head in game.features.heads} if game and game.features else {}
    if spec := spec_in(episode):
        declared = {column: _guess(steps[column]) for column in columns_of(spec)[1]}
    if name is not None and name not in steps:
        known = ", ".join(map(str, steps.columns))
        raise ValueError(f"{episode.name}'s steps have no {name!r}. They have {known}.")
    names = [each for each in declared if each in steps] or [
        each for each in steps.columns if isinstance(each, str) and _UNDECLARED.fullmatch(each)
    ]
    return [declared.get(each) or _guess(steps[each]) for each in ([name] if name else names)]


def _guess(column: pd.Series) -> Head:
    if pd.api.types.is_bool_dtype(column):
        return Head(str(column.name), 2, labels=("no", "yes"))
    many = pd.api.types.is_integer_dtype(column) and column.nunique() > _MOST_CLASSES
    if many or pd.api.types.is_float_dtype(column):
        return Head(str(column.name), 1, "continuous")
    return Head(str(column.name), 0)


def _of_episodes(seen: sources.OnePass, name: str | None, actor: Any) -> list[_Given]:
    heads: dict[str, Head] = {}
    parts: dict[str, list[tuple[pd.Series, np.ndarray]]] = defaultdict(list)
    inferred: Counter[str] = Counter()
    for episode in seen:
        steps = episode.steps
        wanted: Any = slice(None)
        if actor is not None:
            wanted = sources.rows_of(steps, sources.actors_called(episode, actor))
        # A turn of an untimed game counts once, however many events it spans.
        weights = sources.durations(steps) / episode.fps if episode.fps else np.ones(len(steps))
        if not len(weights := weights[wanted]):
            continue
        for head in heads_of(episode, name):
            heads.setdefault(head.name, head)
            # A target is an id, which the table may also give by name.
            column = f"{head.name}_id" if f"{head.name}_id" in steps else head.name
            parts[head.name].append((steps[column][wanted], weights))
        inferred.update(set(episode.meta.get("inferred", ())))
    return [
        _Given(
            head,
            pd.concat([values for values, _ in parts[key]], ignore_index=True),
            np.concatenate([weights for _, weights in parts[key]]),
            inferred[key] / len(parts[key]),
        )
        for key, head in heads.items()
    ]


def _draw(ax: Axes, given: _Given, above: str = "") -> Axes:
    head, numeric = given.head, given.head.size > 0
    values = floats(given.values) if numeric else given.values
    known = np.isfinite(values) if numeric else given.values.notna().to_numpy()
    total = given.weights[known].sum()
    notes = ["partly " * (given.inferred < 1) + "inferred"] if given.inferred else []
    if total and (unknown := 1 - total / given.weights.sum()) >= 0.005:
        notes.append(f"{unknown:.0%} unknown")
    title = above + style.plain(head.name, 24) + (f"\n{', '.join(notes)}" if notes else "")
    if not total:
        return style.nothing(ax, title, "never known")
    values, shares = values[known], given.weights[known] / total
    ax.spines[["top", "right"] if ax.name != "polar" else []].set_visible(False)
    if head.kind in ("circular", "angle"):
        ax = _draw_rose(ax, values, shares, head.size if head.discrete else _ANGLE_BINS)
    elif head.kind == "continuous":
        heights, edges = np.histogram(values, _NUMBER_BINS, weights=shares)
        ax.stairs(heights, edges, fill=True, color=style.hue(0))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel=style.plain(head.name, 24), ylabel="share of steps")
    else:
        _draw_classes(ax, head, pd.Series(shares).groupby(np.asarray(values)).sum())
    ax.tick_params(labelsize="small")
    return style.finish(ax, title)


def class_names(head: Head) -> list[str]:
    # Two classes that a mirror leaves alone are a held button, where left and right would swap.
    plain = head.kind != "circular" and not head.labels
    if head.size == 2 and plain and (head.press or head.mirror == (0, 1)):
        return ["no", "yes"]
    return list(head.labels) or list(map(head.class_name, range(head.size)))


def _draw_classes(ax: Axes, head: Head, shares: pd.Series) -> None:
    if head.size:
        names = dict(enumerate(class_names(head)))
        shares = shares.reindex(shares.index.union(list(names)), fill_value=0)
        shares.index = pd.Index([names.get(value, f"{value:g}") for value in shares.index])
    if len(shares) > _MOST_CLASSES or not head.size:
        shares = shares.sort_values(ascending=False, kind="stable")
    labels, sizes = [style.plain(label, 18) for label in shares.index[:_MOST_CLASSES]], list(shares)
    if len(sizes) > _MOST_CLASSES:
        labels[-1] = f"{len(sizes) - _MOST_CLASSES + 1:,} others"
        sizes[_MOST_CLASSES - 1 :] = [sum(sizes[_MOST_CLASSES - 1 :])]
    thickness = min(0.8, 0.35 * len(sizes) * ax.figure.dpi / ax.bbox.height)
    bars = ax.barh(range(len(sizes)), sizes, thickness, tick_label=labels, color=style.hue(0))
    ax.bar_label(bars, [_percent(size) for size in sizes], padding=2, fontsize="x-small")
    ax.set(xlim=(0, max(sizes) * 1.25), ylim=(len(sizes) - 0.4, -0.6))
    ax.set_xlabel("share of steps", fontsize="small")
    ax.set_xticks([t for t in MaxNLocator(3, steps=[1, 2, 5]).tick_values(0, max(sizes)) if t <= 1])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _percent(share: float) -> str:
    """A rare press must not read as never, nor its absence as always."""
    if 0 < share < 0.001 or 0.999 < share < 1 - 1e-9:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def _draw_rose(ax: Axes, degrees: np.ndarray, shares: np.ndarray, bins: int) -> Axes:
    if ax.name != "polar":
        figure, place = ax.figure, ax.get_subplotspec() or ax.get_position()
        ax.remove()
        add: Any = figure.add_axes if hasattr(place, "bounds") else figure.add_subplot
        ax = add(place, projection="polar")
    sectors = np.floor(degrees % 360 * (bins / 360) + 0.5).astype(int) % bins
    width = 2 * np.pi / bins
    heights = np.bincount(sectors, shares, bins)
    ax.bar(np.arange(bins) * width, heights, width * 0.92, color=style.hue(0), alpha=0.55)
    ax.yaxis.set_major_locator(MaxNLocator(3, prune="lower", steps=[1, 2, 5]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.set_rlabel_position(heights.argmin() * 8 // bins * 45 + 22.5)  # type: ignore[attr-defined]
    ax.set_axisbelow(False)
    ax.grid(color=style.color("grey"), linewidth=0.4, alpha=0.6)
    ax.spines["polar"].set_color(style.color("terrain"))
    ax.tick_params(pad=1)
    return ax
