"""The lanes and the user's own charts, as a still picture keeps them."""

from __future__ import annotations

from typing import Any

import numpy as np

from rltoolkit.viz.packing import Timed
from rltoolkit.viz.picture import words
from rltoolkit.viz.picture.pen import Pen

_GUTTER, _MARGIN, _LANE, _CHART = 130, 12, 20, 44


class TimelinePainter:
    def __init__(self, scene: dict[str, Any], actor: int, width: int) -> None:
        self._first, self._span = scene["first"], scene["last"] + 1 - scene["first"]
        self._room = width - _GUTTER - _MARGIN
        self._lanes = list(scene["lanes"])
        if scene["policy"] and scene["actors"] and (table := scene["policy"]["moments"][actor][0]):
            self._lanes.append({"label": "disagree", "color": "purple", "table": table})
        self._charts = [c for c in scene["charts"] if c["own"] and c["actor"] in (None, actor)]
        self.height = _LANE * len(self._lanes) + _CHART * len(self._charts)
        self.height += _MARGIN * bool(self.height)

    def _x(self, frames: Any) -> Any:
        return _GUTTER + np.clip((frames - self._first) / self._span, 0, 1) * self._room

    def paint(self, pen: Pen, top: float, frame: int) -> None:
        y = top + _MARGIN / 2
        for lane in self._lanes:
            pen.text(_MARGIN, y + _LANE / 2, lane["label"], "muted", most=_GUTTER - 2 * _MARGIN)
            self._spans(pen, y + 2, lane["table"], lane["color"])
            y += _LANE
        for chart in self._charts:
            reading = words.value_text(chart["table"].value_at(frame))
            pen.text(_MARGIN, y + 13, chart["label"], "muted", most=_GUTTER - 2 * _MARGIN)
            pen.text(_MARGIN, y + 29, reading, bold=True, most=_GUTTER - 2 * _MARGIN)
            self._curve(pen, y + 3, chart["table"], chart["color"])
            y += _CHART
        if self.height:
            pen.line([(self._x(frame), top + 3), (self._x(frame), y + 3)], "ink")

    def _spans(self, pen: Pen, top: float, table: Timed, color: str) -> None:
        assert table.durations is not None
        pen.box((_GUTTER, top, _GUTTER + self._room, top + _LANE - 4), "panel")
        lefts, rights = self._x(table.frames), self._x(table.frames + table.durations)
        # Of the spans that begin in one pixel, only the last can be seen.
        for group in np.flatnonzero(np.diff(np.floor(lefts), append=np.inf)):
            left, right, row = lefts[group], rights[group], table.starts[group]
            box = left, top, max(right - 1, left + 1.5), top + _LANE - 4
            text = words.value_text(table.get("text", row))
            pen.box(box, table.get("color", row, color), 0.4 if text else 1)
            if right - left > 8 + pen.width_of(text):
                pen.text(left + 4, top + _LANE / 2 - 2, text)

    def _curve(self, pen: Pen, top: float, table: Timed, color: str) -> None:
        """Each pixel's column spans its values and the one held into it, so that peaks show."""
        height = _CHART - 6
        pen.box((_GUTTER, top, _GUTTER + self._room, top + height), "panel")
        values = np.r_[np.nan, table.columns["value"].numbers()[table.starts[1:] - 1]]
        if np.isnan(values).all():
            return
        low, high = np.nanmin(values), np.nanmax(values)
        levels = top + (height - 2) * (1 - (values - low) / (high - low or 1))
        edges = np.searchsorted(self._x(table.frames), _GUTTER + np.arange(self._room + 1))
        for column in range(self._room):
            seen = levels[edges[column] : edges[column + 1] + 1]
            if not np.isnan(seen).all():
                x = _GUTTER + column
                pen.box((x, np.nanmin(seen), x + 1, np.nanmax(seen) + 1.5), color)
