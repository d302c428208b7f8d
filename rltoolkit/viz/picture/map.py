"""A world's layers in a picture, as ``static/layers.js`` draws them in a browser."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rltoolkit.viz.packing import Timed
from rltoolkit.viz.picture.pen import Pen

_FILL = {"solid": 0.75, "outline": 0.12, "uncertain": 0.07, "flat": 1}
_TRAIL_SECONDS, _TELEPORT_RADII = 2, 4


def _heading(degrees: float) -> np.ndarray:
    """A unit step on the screen, where y grows downwards."""
    return np.array([math.cos(math.radians(degrees)), -math.sin(math.radians(degrees))])


def _row_of(table: Timed, group: int, actor: int | None) -> int | None:
    """An actor's row in a group, or with no actor the group's first."""
    return next((r for r in table.rows_of(group) if actor in (None, table.get("actor", r))), None)


class MapPainter:
    """Paints the whole map, or follows an actor. With ``follow`` None, the world says which."""

    def __init__(
        self, scene: dict[str, Any], actor: int, follow: bool | None, colors: Mapping[str, str]
    ) -> None:
        self.world, self.rate, self.actor, self.colors = (
            scene["world"],
            scene["rate"],
            actor,
            colors,
        )
        self.sprites = [layer for layer in self.world["layers"] if layer["kind"] == "sprites"]
        self.y_sign = -1 if self.world["yUp"] else 1
        self.path = self._path() if (self.world["follow"] if follow is None else follow) else None

    def _path(self) -> tuple[Timed, np.ndarray] | None:
        """The table that holds the followed actor, and their rows in it."""
        for table in (
            layer["table"] for layer in self.sprites if "actor" in layer["table"].columns
        ):
            if len(rows := np.flatnonzero(table.columns["actor"].codes == self.actor)):
                return table, rows
        return None

    def _aim_camera(self, frame: int) -> None:
        left, top, right, bottom = self.world["bounds"]
        self.centre = np.array([left + right, top + bottom]) / 2
        shown = np.array([right - left, bottom - top]) * 1.03
        if self.path:
            table, rows = self.path
            end = table.starts[table.group_at(frame) + 1]
            row = rows[max(int(np.searchsorted(rows, end)) - 1, 0)]
            self.centre = np.array([table.get("x", row), table.get("y", row)])
            shown = np.array(self.world["view"] or shown)
        self.zoom = float((self.size / shown).min())

    def _to_screen(self, points: Any) -> np.ndarray:
        return self.size / 2 + (np.asarray(points) - self.centre) * self.zoom * (1, self.y_sign)

    def _place(self, table: Timed, row: int) -> np.ndarray:
        return self._to_screen((table.get("x", row), table.get("y", row)))

    def paint(self, frame: int, width: float, height: float) -> Pen:
        self.size = np.array([width, height])
        self._aim_camera(frame)
        pen = Pen.blank(int(width), int(height), self.colors, "backdrop")
        if self.world["walled"]:
            (left, right), (top, bottom) = np.sort(
                self._to_screen(np.reshape(self.world["bounds"], (2, 2))).T
            )
            pen.box((left, top, right, bottom), "floor")
        self._grid(pen)
        for layer in self.world["layers"]:
            if layer["kind"] == "polygons":
                for corners in layer["polygons"]:
                    pen.polygon(self._to_screen(corners), layer["color"])
            elif layer["kind"] == "rays":
                self._rays(pen, layer, frame)
            else:
                for row, place, look in self._visible(layer, frame):
                    self._trail(pen, layer, frame, row, look)
                    self._sprite(pen, layer["table"], row, place, look)
        self.labels: list[tuple[float, float, float]] = []
        for layer in self.sprites:
            if layer["bars"] or "label" in layer["table"].columns:
                for row, place, look in self._visible(layer, frame):
                    self._tags(pen, layer, row, place, look)
        return pen

    def _grid(self, pen: Pen) -> None:
        """Dots fixed to the world, without which a followed actor would seem to stand still."""
        if self.path:
            spacing = 2.0 ** math.ceil(math.log2(40 / self.zoom)) * self.zoom
            left, top = self._to_screen((0, 0)) % spacing
            for x in np.arange(left, self.size[0], spacing).tolist():
                for y in np.arange(top, self.size[1], spacing).tolist():
                    pen.box((x, y, x + 1.5, y + 1.5), "terrain")

    def _visible(self, layer: dict[str, Any], frame: int) -> Iterator[tuple[int, Any, Any]]:
        """The row, the place on the screen and the look of each sprite that is in view."""
        table = layer["table"]
        rows = np.array(table.rows_at(frame), dtype=int)
        x, y = (table.columns[axis].take(rows).numbers() for axis in "xy")
        places = self._to_screen(np.column_stack([x, y]))
        outside = (np.abs(places - self.size / 2) - self.size / 2).max(axis=1)
        for row, place, distance in zip(rows.tolist(), places, outside.tolist(), strict=True):
            look = layer["looks"][table.get("look", row, 0)]
            if distance < self._radius(table, row, look) + 40:
                yield row, place, look

    def _radius(self, table: Timed, row: int, look: dict[str, Any]) -> float:
        return look["radius"] * table.get("scale", row, 1) * self.zoom

    def _rays(self, pen: Pen, layer: dict[str, Any], frame: int) -> None:
        table, color = layer["table"], layer["color"]
        for row in table.rows_at(frame):
            start, along = self._place(table, row), _heading(table.get("angle", row))
            end = start + along * table.get("length", row) * self.zoom
            if layer["dashed"]:
                pen.dashes(start, end, color)
            else:
                pen.line([start, end], color, 2)
            if layer["tip"] == "arrow":
                _arrow_head(pen, end, along, 6, color)
            elif layer["tip"] == "bar":
                across = along[::-1] * (-7, 7)
                pen.line([end - across, end + across], color, 2)

    def _sprite(self, pen: Pen, table: Timed, row: int, place: Any, look: dict[str, Any]) -> None:
        color, style = table.get("color", row, look["color"]), look["style"]
        angle, radius = table.get("angle", row), self._radius(table, row, look)
        if style == "flat" and look["square"] and not angle:
            (x, y), half = place.tolist(), radius / math.sqrt(2) + 0.01
            pen.box((x - half, y - half, x + half, y + half), color)
            return
        cos, sin = _heading(0 if style == "uncertain" else angle or 0)
        flips = [-1 if table.get(name, row) else 1 for name in ("flip_x", "flip_y")]
        upright = np.array(look["corners"]).reshape(-1, 2) * (1, self.y_sign)
        scale = max(radius, 1.5) / (look["radius"] or 1)
        corners = place + upright @ [[cos, sin], [-sin, cos]] * flips * scale
        pen.polygon(corners, color, _FILL[style], edge=1.5 * (style in ("solid", "outline")))
        if style == "uncertain":
            for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
                pen.dashes(start, end, color, 0.55)
            if angle is not None:
                reach = min(max(radius / 4, 3), 22)
                _arrow_head(pen, place + _heading(angle) * reach, _heading(angle), reach / 3, color)

    def _trail(self, pen: Pen, layer: dict[str, Any], frame: int, row: int, look: Any) -> None:
        table = layer["table"]
        actor = table.get("actor", row)
        if actor is None and not (layer["follow"] and row == table.rows_at(frame)[0]):
            return
        span, start = max(_TRAIL_SECONDS * self.rate, 20), self._place(table, row)
        color = table.get("color", row, look["color"])
        longest = _TELEPORT_RADII * self._radius(table, row, look)
        for group in range(table.group_at(frame) - 1, table.group_at(frame - span), -1):
            earlier = _row_of(table, group, actor)
            if earlier is None or not table.rows_at(table.frames[group + 1] - 1):
                break
            end = self._place(table, earlier)
            if math.dist(start, end) > longest:
                break
            pen.line([start, end], color, 1.5, 0.5 * (1 - (frame - table.frames[group]) / span))
            start = end

    def _tags(self, pen: Pen, layer: dict[str, Any], row: int, place: Any, look: Any) -> None:
        table = layer["table"]
        radius = self._radius(table, row, look)
        width = min(max(2 * radius, 14), 36)
        left, top = place[0] - width / 2, place[1] - radius - 2
        thickness = 2.5 if width > 20 else 1.5
        for name, color in reversed(layer["bars"]):
            if (share := table.get(name, row)) is not None:
                top -= thickness + 1
                pen.box((left, top, left + width, top + thickness), "terrain")
                pen.box((left, top, left + width * min(share, 1), top + thickness), color)
        label, color = table.get("label", row, ""), table.get("color", row, look["color"])
        x, half = place[0], min(pen.width_of(label, 10), 140) / 2
        # In a crowd, a label moves up to the first line that is free.
        for y in top - 8 - 11 * np.arange(4 * bool(label)):
            if not any(abs(x - a) < half + h and abs(y - b) < 11 for a, b, h in self.labels):
                self.labels.append((x, y, half))
                pen.text(x, y, label, color, 10, align="m", most=140, halo="floor")
                break


def _arrow_head(pen: Pen, tip: Any, along: Any, size: float, color: str) -> None:
    across = along[::-1] * (-0.7, 0.7)
    pen.line([tip - size * (along + across), tip, tip - size * (along - across)], color, 2)
