"""`path` and `heatmap`: where actors went, over the game's own map."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from rltoolkit.episode import Episode, count_of
from rltoolkit.scene import Look, Polygons, Scene, Sprites, World
from rltoolkit.viz.packing import floats
from rltoolkit.viz.plot import clock, sources, style

#: Least x, least y, greatest x, greatest y.
Box = tuple[float, float, float, float]

# A longer path would be a solid tangle, and slow, so it is drawn as cells.
_LONGEST_LINE, _PATH_CELLS, _SHADES = 40_000, 250, 256
# A move longer than this share of the map in one step is a teleport.
_LONGEST_MOVE = 0.2
# Without their palest ends, which cannot be told from the paper.
_TIME = ListedColormap(colormaps["viridis"](np.linspace(0, 0.88, 256)))
_HEAT = ListedColormap(colormaps["magma_r"](np.linspace(0.08, 1, 256)))
_GLOW = ListedColormap(colormaps["magma"](np.linspace(0.15, 1, 256)))
_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def path(
    episode: Episode,
    *,
    actor: Any = None,
    frame: int | None = None,
    start: int | None = None,
    stop: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One actor's way over the map, coloured by time, with their deaths.

    Args:
        actor: by id or name; by default the viewer's first.
        frame: picks the map, where it changes as it does with NTT's and Xenon's levels. By default
            ``start``, or else the first frame.
        start, stop: the frames to draw; by default all of those on that map.
    """
    scene = sources.scene_of(episode)
    actor, who = sources.chosen_actor(episode, scene, actor)
    first, end = clock.extent(episode)
    frame = next(each for each in (frame, start, first) if each is not None)
    tiles, since, until = _tiles_at(scene.world, min(max(frame, first), end - 1), first, end)
    level = None
    if (since, until) != (first, end):
        level, until = _level_of(scene, since, until)
    elif not tiles:
        level, since, until = _level_at(scene, frame) or (None, first, end)
    start, stop = since if start is None else start, until if stop is None else min(stop, end)
    title = ", ".join(filter(None, [who, level if since <= start and stop <= until else None]))
    title = sources.title_of(episode) + (f": {title}" if title else "")

    steps, rows = episode.steps, np.empty((0, 4))
    if {"x", "y"} <= set(steps.columns):
        rows = np.column_stack(
            [*(floats(steps[name]) for name in ("frame", "x", "y")), sources.durations(steps)]
        )
        wanted = sources.rows_of(steps, [actor]) & (start <= rows[:, 0]) & (rows[:, 0] < stop)
        rows = rows[wanted & np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return style.nothing(style.axes(ax, 6, 2), title, "No positions were recorded here.")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    frames, points = rows[:, 0], rows[:, 1:3]
    box = _box(scene.world, np.concatenate([points, *(t.reshape(-1, 2) for t, _ in tiles)]))
    ax = _map_axes(ax, box)
    for corners, color in tiles:
        # The viewer's floor is white on a grey backdrop; on paper it needs a shade of its own.
        face = style.color("backdrop" if color == "floor" else color)
        ax.add_collection(PolyCollection(list(corners), color=face, linewidth=0.3, zorder=0))
    _draw_terrain(ax, scene.world)
    shades = ScalarMappable(Normalize(frames[0], max(frames[-1], frames[0] + 1)), _TIME)
    if len(rows) <= _LONGEST_LINE:
        _draw_line(ax, rows, box, shades)
    else:
        cells, shape, edges = _cells(points, box, _PATH_CELLS)
        latest = np.full(shape[0] * shape[1], np.nan)
        np.fmax.at(latest, cells, frames)
        _draw_cells(ax, latest.reshape(shape), edges, cmap=shades.cmap, norm=shades.norm)
    _draw_landmarks(ax, episode, actor, frames, points)
    bar = _colorbar(ax, shades)
    bar.set_label(clock.label_time(bar.ax.yaxis, episode, scene.unit))
    _frame(ax, box, scene.world)
    return style.finish(ax, title)


def heatmap(
    episodes: sources.Episodes,
    *,
    table: str = "steps",
    where: str | None = None,
    actor: Any = None,
    bins: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Where time was spent, or where things happened, in one episode or many of one game.

    Args:
        table: any with ``x`` and ``y``. ``"steps"`` and ``"entities"`` add up time, on a
            logarithmic scale; others, such as ``"kills"``, count their rows.
        where: a pandas query on that table, such as ``"kind == 'ball'"``.
        actor: only this one's rows, by id or nick.
        bins: cells along the longer side.

    Terrain is drawn unless the episodes differ in ``meta["map"]``.
    """
    if not 1 <= bins <= 2000:
        raise ValueError(f"bins must be from 1 to 2,000, not {bins!r}.")
    timed, maps, parts = table in ("steps", "entities"), set(), [np.empty((0, 4))]
    for episode in (seen := sources.OnePass(episodes)):
        if not episode.frames or not {"x", "y"} <= set((rows := episode.table(table)).columns):
            continue
        maps.add(str(episode.meta.get("map")))
        weights = sources.durations(rows) if timed else np.ones(len(rows))
        fps = np.full(len(rows), episode.fps or np.nan)
        part = np.column_stack([floats(rows["x"]), floats(rows["y"]), weights, fps])
        wanted = np.isfinite(part[:, 0] + part[:, 1]) & (weights > 0)
        if where is not None:
            wanted &= floats(rows.eval(where, level=1)) > 0
        if actor is not None:
            wanted &= sources.rows_of(rows, sources.actors_called(episode, actor))
        parts.append(part[wanted])
    found = np.concatenate(parts)
    asked = [table * (table != "steps"), where, None if actor is None else seen.name_of(actor)]
    title = seen.title + (f" on {count_of(len(maps), 'map')}" if len(maps) > 1 else "")
    title += f": {style.plain(', '.join(filter(None, asked)))}" * any(asked)
    if seen.first is None or not len(found):
        return style.nothing(style.axes(ax, 6, 2), title, "No positions were recorded here.")

    scene = sources.opening_scene(seen.first)
    points, weights, fps = found[:, :2], found[:, 2], found[:, 3]
    in_seconds = timed and not np.isnan(fps).any()
    box = _box(scene.world, points)
    cells, shape, edges = _cells(points, box, bins)
    sums = np.bincount(cells, weights / fps if in_seconds else weights, shape[0] * shape[1])
    sums = np.where(sums > 0, sums, np.nan).reshape(shape)
    low, high = np.nanmin(sums), np.nanmax(sums)
    ax = _map_axes(ax, box)
    if len(maps) == 1:
        _draw_terrain(ax, scene.world)
    norm = LogNorm(min(low, high / 10), high) if timed else Normalize(0, high)
    bar = _colorbar(
        ax, _draw_cells(ax, sums, edges, cmap=_GLOW if style.is_dark() else _HEAT, norm=norm)
    )
    if timed:
        bar.locator = LogLocator(subs=(1, 3) if high < 1000 * low else (1,))
        bar.ax.yaxis.set_major_formatter("{x:g}")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        bar.locator = MaxNLocator(5, integer=True)
    amount = "seconds" if in_seconds else f"{scene.unit}s" if timed else style.plain(table)
    bar.set_label(f"{amount} in a {(edges[1] - edges[0]) / shape[1]:.3g} px cell")
    _frame(ax, box, scene.world)
    return style.finish(ax, title)


def _tile_layers(world: World | None) -> Iterator[tuple[Sprites, Look]]:
    for layer in world.layers if world else ():
        if (
            isinstance(layer, Sprites)
            and isinstance(look := layer.looks, Look)
            and look.style == "flat"
        ):
            yield layer, look


def _tiles_at(
    world: World | None, frame: int, since: int, until: int
) -> tuple[list[tuple[np.ndarray, str]], int, int]:
    """The (N, 4, 2) corners and colour of each layer of tiles, and the frames that they last."""
    tiles = []
    for layer, look in _tile_layers(world):
        starts = floats(layer.table["frame"])
        ends = (
            np.full(len(starts), np.inf) if layer.hold else starts + sources.durations(layer.table)
        )
        changes = np.r_[starts, ends]
        latest = changes[changes <= frame].max(initial=-np.inf)
        since, until = int(max(since, latest)), int(changes[changes > frame].min(initial=until))
        shown = layer.table[
            (starts == latest) if layer.hold else (starts <= frame) & (frame < ends)
        ]
        sizes = look.size * (floats(shown["scale"]) if "scale" in shown else np.ones(len(shown)))
        centres = np.column_stack([floats(shown["x"]), floats(shown["y"])])
        corners = centres[:, None] + sizes[:, None, None] * _SQUARE
        tiles.append((corners[np.isfinite(corners).all(axis=(1, 2))], look.color))
    return tiles, since, until


def _level_at(scene: Scene, frame: int) -> tuple[str, int, int] | None:
    """Where no map says so, a lane called "level" tells which positions belong together."""
    for spans in (lane.spans for lane in scene.lanes if lane.label == "level" and len(lane.spans)):
        span = spans.iloc[max((spans["frame"] <= frame).sum() - 1, 0)]
        name = style.plain(str(span.get("text", "")), 24)
        return name, int(span["frame"]), int(span["frame"] + span["duration"])
    return None


def _level_of(scene: Scene, since: int, until: int) -> tuple[str | None, int]:
    """The name and end of a lane's stretch that begins with a map and fills most of its time."""
    for spans in (lane.spans for lane in scene.lanes if "text" in lane.spans):
        alike = (spans["frame"] == since) & (spans["duration"] > (until - since) / 2)
        for span in spans[alike].dropna(subset="text").itertuples():
            return style.plain(span.text, 24), min(until, since + int(span.duration))
    return None, until


def _box(world: World | None, points: np.ndarray) -> Box:
    low, high = (np.array([pick(axis) for axis in points.T]) for pick in (np.min, np.max))
    if world and world.bounds:
        low, high = np.minimum(low, world.bounds[:2]), np.maximum(high, world.bounds[2:])
    else:
        # Room round the edge, and a shape that can be read, even for a point or a straight line.
        longest = (high - low).max() or 100
        margin = np.maximum(longest / 30, (longest / 3 - (high - low)) / 2)
        low, high = low - margin, high + margin
    return low[0], low[1], high[0], high[1]


def _map_axes(ax: Axes | None, box: Box) -> Axes:
    ratio = (box[3] - box[1]) / (box[2] - box[0])
    height = min(6.3 * ratio, 4.0)
    if ax is None:
        ax = style.axes(None, max(height / ratio + 2, 5.5), height + 0.85)
        ax.figure.figure.set_layout_engine("compressed")  # The one for a fixed aspect.
    return ax


def _frame(ax: Axes, box: Box, world: World | None) -> None:
    up = bool(world and world.y_up)
    ax.set(xlim=box[::2], ylim=box[1::2] if up else box[:0:-2], aspect="equal")
    ax.set(xlabel="x (px)", ylabel="y (px)" if up else "y (px, down)")
    ax.ticklabel_format(useOffset=False)
    ax.locator_params(nbins=5)
    ax.spines[:].set(visible=True, color=style.color("terrain"))


def _draw_terrain(ax: Axes, world: World | None) -> None:
    for layer in world.layers if world else ():
        if isinstance(layer, Polygons):
            color = style.color(layer.color)
            ax.add_collection(PolyCollection(layer.polygons, color=color, linewidth=0, zorder=1.5))


def _draw_line(ax: Axes, rows: np.ndarray, box: Box, shades: ScalarMappable) -> None:
    """``rows`` are (N, 4): frame, x, y and duration."""
    frames, points = rows[:, 0], rows[:, 1:3]
    longest = _LONGEST_MOVE * max(box[2] - box[0], box[3] - box[1])
    moves = np.hypot(*np.diff(points, axis=0).T)
    leaps = (moves > longest) & (moves > 5 * np.median(moves)) if len(moves) else moves > 0
    broken = np.r_[True, leaps | (np.diff(frames) > rows[:-1, 3]), True]
    # One line for each shade of each unbroken stretch: far fewer than one for each move.
    shade = np.floor(np.asarray(shades.norm(frames)) * _SHADES)
    firsts = np.flatnonzero(broken[:-1] | np.r_[True, np.diff(shade) > 0])
    ends = np.r_[firsts[1:], len(rows)]
    pieces = [points[a : b + (not broken[b])] for a, b in zip(firsts, ends, strict=True)]
    colors = shades.to_rgba(frames[firsts])
    ax.add_collection(
        LineCollection(pieces, colors=colors, linewidth=1.3, capstyle="round", zorder=2)
    )
    if (alone := broken[:-1] & broken[1:]).any():
        ax.scatter(
            points[alone, 0],
            points[alone, 1],
            s=4,
            color=shades.to_rgba(frames[alone]),
            linewidth=0,
        )


def _draw_landmarks(
    ax: Axes, episode: Episode, actor: Any, frames: np.ndarray, points: np.ndarray
) -> None:
    events = episode.events
    fatal = events["type"].isin(["kill", "death"]) & sources.rows_of(events, [actor], "target")
    died = floats(events["frame"])[fatal.to_numpy()]
    died = died[(frames[0] <= died) & (died <= frames[-1] + 1)]
    # A death can be reported on the frame after the last one alive.
    deaths = points[np.searchsorted(frames, died, side="right") - 1]
    hollow = {"color": style.color("ink"), "markerfacecolor": style.color("paper")}
    marks: dict[str, Any] = {"start": (points[:1], "o", hollow), "end": (points[-1:], "s", hollow)}
    if len(deaths):
        red = {"color": style.color("red"), "markeredgecolor": style.color("paper")}
        marks[count_of(len(deaths), "death")] = (deaths, "X", {**red, "markersize": 9})
    handles = [ax.plot(*at.T, marker, **look)[0] for at, marker, look in marks.values()]
    style.legend(ax, handles, list(marks), loc="best", frameon=True, handlelength=1)


def _cells(points: np.ndarray, box: Box, bins: int) -> tuple[np.ndarray, tuple[int, int], Box]:
    """Each point's square cell, the grid's (rows, columns), and its (left, right, bottom, top)."""
    sides = np.array([box[2] - box[0], box[3] - box[1]])
    size = sides.max() / bins
    columns, rows = np.ceil(sides / size - 1e-9).astype(int).clip(min=1)
    across = ((points[:, 0] - box[0]) / size).astype(int).clip(max=columns - 1)
    along = ((points[:, 1] - box[1]) / size).astype(int).clip(max=rows - 1)
    edges = (box[0], box[0] + columns * size, box[1], box[1] + rows * size)
    return along * columns + across, (rows, columns), edges


def _draw_cells(ax: Axes, grid: np.ndarray, edges: Box, **colors: Any) -> ScalarMappable:
    return ax.imshow(
        grid, origin="lower", extent=edges, interpolation="nearest", zorder=1, **colors
    )


def _colorbar(ax: Axes, shades: ScalarMappable) -> Any:
    # As an inset it is as tall as the map, whatever the map's shape.
    bar = ax.figure.colorbar(shades, cax=ax.inset_axes((1.025, 0, 0.03, 1)))
    bar.outline.set_visible(False)
    return bar
