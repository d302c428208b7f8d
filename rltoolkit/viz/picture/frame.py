"""A frame as a picture, drawn without a browser: the notebook's still, and a GIF's frames."""

from __future__ import annotations

import bisect
import functools
import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from rltoolkit.episode import count_of
from rltoolkit.viz.packing import Timed
from rltoolkit.viz.page import static_text
from rltoolkit.viz.picture.map import MapPainter
from rltoolkit.viz.picture.pen import Box, Pen
from rltoolkit.viz.picture.words import card_lines, inputs_in_words, value_text

_GIF_RATE, _CLIP_SECONDS, _MOST_GIF_PIXELS = 20, 5, 600_000_000
_HEADER, _SCRUBBER, _LANE, _CHART, _LINE, _GUTTER, _MARGIN = 34, 30, 19, 44, 19, 124, 12
_MOST_CHARTS, _MOST_CARDS, _MOST_LINES = 5, 8, 12


@dataclass(frozen=True)
class View:
    """What is chosen besides the frame: an actor's position, a theme, a width in pixels.

    ``follow`` says whether the camera follows the actor; None leaves that to the scene.
    """

    actor: int = 0
    theme: str = "light"
    width: int = 860
    follow: bool | None = None


@functools.cache
def read_palettes() -> dict[str, dict[str, str]]:
    source = static_text("palette.js")
    return json.loads(source[source.index("{") : source.rindex("}") + 1])


def png(scene: dict[str, Any], view: View, frame: int) -> bytes:
    # With a palette it is a third of the size, and it is saved into the notebook.
    picture = _Painter(scene, view).paint(frame).quantize(256, Image.Quantize.MEDIANCUT)
    output = io.BytesIO()
    picture.save(output, "PNG", optimize=True)
    return output.getvalue()


def gif(scene: dict[str, Any], view: View, start: int, stop: int | None, speed: float) -> bytes:
    if not 0 < speed < math.inf or not 240 <= view.width <= 4000:
        raise ValueError("speed must be above 0, and width from 240 to 4000 pixels.")
    rate = scene["rate"] * speed
    stop = start + math.ceil(_CLIP_SECONDS * rate) if stop is None else stop
    first, end = max(int(start), scene["first"]), min(int(stop), scene["last"] + 1)
    if first >= end:
        raise ValueError(
            f"There are no frames from {start} up to {stop}. "
            f"{scene['name']} runs from {scene['first']} to {scene['last']}."
        )
    stride = math.ceil(rate / _GIF_RATE)
    frames, painter = range(first, end, stride), _Painter(scene, view)
    most = _MOST_GIF_PIXELS // (view.width * painter.height)
    if len(frames) > most:
        raise ValueError(
            f"The clip would have {len(frames):,} pictures, and at this width the limit is "
            f"{most:,}. Shorten it, raise speed or lower width, or use to_html for the whole."
        )
    # A GIF counts in hundredths of a second. Rounding the running total keeps the clip's length.
    delays = 10 * np.diff(np.rint(np.arange(len(frames) + 1) * stride / rate * 100).astype(int))
    palette = painter.palette(frames[:: len(frames) // 4 + 1])
    pictures = (
        painter.paint(f).quantize(palette=palette, dither=Image.Dither.NONE) for f in frames
    )
    output = io.BytesIO()
    next(pictures).save(
        output, "GIF", save_all=True, append_images=pictures, duration=delays.tolist(), loop=0
    )
    return output.getvalue()


class _Painter:
    """The viewer's layout, less its controls. What does not move is painted once."""

    def __init__(self, scene: dict[str, Any], view: View) -> None:
        self.scene, self.view = scene, view
        self.colors = read_palettes()["dark" if view.theme == "dark" else "light"]
        self.cards = [card for card in scene["cards"] if card["actor"] in (None, view.actor)]
        self.charts = [c for c in scene["charts"] if c["actor"] in (None, view.actor)]
        del self.charts[_MOST_CHARTS:]
        self.lanes = list(scene["lanes"])
        if scene["policy"] and scene["actors"] and (own := scene["policy"]["actors"][view.actor]):
            self.lanes.append(
                {"label": "disagree", "color": "purple", "table": own["disagreements"]}
            )
        body = round(view.width * 0.44) if scene["world"] else 230 if scene["events"] else 150
        self.body: Box = (0, _HEADER, view.width, _HEADER + body)
        self.has_inputs = bool(scene["actors"] and (scene["inputs"] or scene["policy"]))
        self.strips_top = self.body[3] + (_LINE * (2 + bool(scene["policy"])) + 4) * self.has_inputs
        strips = _SCRUBBER + _LANE * len(self.lanes) + _CHART * len(self.charts)
        self.height = int(self.strips_top) + strips + 8
        self.track = view.width - _GUTTER - _MARGIN
        self.map = scene["world"] and MapPainter(scene, view.actor, view.follow, self.colors)
        self.backdrop = Pen.blank(view.width, self.height, self.colors)
        self._strips(self.backdrop)

    def palette(self, frames: range) -> Image.Image:
        """One palette for a whole clip, so that nothing flickers: some frames' and every hue."""
        sheet = Image.new("RGB", (self.view.width, self.height * len(frames) + len(self.colors)))
        for place, frame in enumerate(frames):
            sheet.paste(self.paint(frame), (0, len(self.colors) + place * self.height))
        for row, color in enumerate(self.colors.values()):
            sheet.paste(color, (0, row, sheet.width, row + 1))
        return sheet.quantize(255, Image.Quantize.MEDIANCUT)

    def paint(self, frame: int) -> Image.Image:
        scene, pen = self.scene, self.backdrop.copy()
        left, top, right, bottom = self.body
        has_side = self.cards or scene["events"]
        if self.map:
            split = right - 230 if has_side and right >= 760 else right
            pen.paste(self.map.paint(frame, split, bottom - top), left, top)
            if split < right:
                below = self._cards(pen, frame, (split, top, right, top + (bottom - top) * 0.6), 1)
                self._events(pen, frame, (split, below, right, bottom))
        else:
            split = right * 0.55 if scene["events"] and self.cards else right * bool(self.cards)
            self._cards(pen, frame, (left, top, split, bottom), max(int(split // 200), 1))
            self._events(pen, frame, (split, top, right, bottom))
        if scene["empty"] or (scene["gaps"] and scene["gaps"].rows_at(frame)):
            notice = (
                "This episode has no frames." if scene["empty"] else "Nothing was recorded here."
            )
            pen.text(right / 2, (top + bottom) / 2, notice, "muted", align="m", halo="paper")
        self._header(pen, frame)
        self._cursor(pen, frame)
        if self.has_inputs:
            self._inputs(pen, frame)
        for y in (top, bottom, self.strips_top):
            pen.line([(0, y), (right, y)], "line")
        pen.polygon([(0, 0), (right, 0), (right, self.height), (0, self.height)], "line", 0, edge=2)
        return pen.finish()

    def _clock(self, frame: int) -> str:
        if not self.scene["fps"]:
            return f"{frame:,}"
        minutes, seconds = divmod(int((frame - self.scene["first"]) / self.scene["fps"]), 60)
        return f"{minutes}:{seconds:02}"

    def _header(self, pen: Pen, frame: int) -> None:
        scene, width, middle = self.scene, self.view.width, _HEADER / 2
        x = float(width - _MARGIN)
        for item in reversed(scene["headline"]):
            if (value := item["table"].value_at(frame)) is not None:
                text = value_text(value)
                x -= (
                    pen.text(x, middle, text, item["color"], 14, align="r", bold=True, most=180) + 6
                )
                x -= pen.text(x, middle, item["label"], "muted", align="r", most=90) + 16
        if count := scene["problemCount"]:
            x -= pen.text(x, middle, count_of(count, "problem"), "red", align="r") + 16
        start = _MARGIN + pen.text(_MARGIN, middle, scene["game"], "muted", most=width / 5) + 8
        pen.text(start, middle, scene["name"], bold=True, most=x - start)

    def _cards(self, pen: Pen, frame: int, box: Box, columns: int) -> float:
        """Fill columns of ``box`` with cards from the top, and return the lowest y reached."""
        left, top, right, bottom = box
        shown = [(card, list(card_lines(card, frame))) for card in self.cards]
        shown = [(card, lines) for card, lines in shown if lines][:_MOST_CARDS]
        columns = max(min(columns, len(shown)), 1)
        width, ends = min((right - left) / columns, 320), [top + 4] * columns
        for place, (card, lines) in enumerate(shown):
            x, y = left + width * (place % columns) + _MARGIN, ends[place % columns] + _LINE / 2 + 3
            inner = width - 2 * _MARGIN
            if y + _LINE * 1.5 > bottom:
                continue
            pen.text(x, y, card["title"], card["color"], 11, bold=True, most=inner)
            for item, text, share in lines[:_MOST_LINES]:
                if y + _LINE * 1.5 > bottom:
                    break
                y += _LINE - 2
                color = "ink" if share is not None else item["color"]
                used = pen.text(x + inner, y, text, color, align="r", most=inner * 0.65)
                pen.text(x, y, item["label"], "muted", most=inner - used - 8)
                if share is not None:
                    pen.box((x, y + 9, x + inner, y + 15), "line")
                    pen.box((x, y + 9, x + inner * share, y + 15), item["color"])
                    y += 10
            ends[place % columns] = y + _LINE / 2
        return max(ends) + 2

    def _inputs(self, pen: Pen, frame: int) -> None:
        top, actor = self.body[3], self.view.actor
        pen.box((0, top, self.view.width, self.strips_top), "panel")
        rows = [top + 13 + line * (_LINE - 1) for line in range(3)]
        pen.text(_MARGIN, rows[1], self.scene["actors"][actor], "accent", most=_GUTTER - 20)
        pen.text(_MARGIN, rows[2], "policy" * bool(self.scene["policy"]), "purple")
        inputs = inputs_in_words(self.scene, actor, frame)
        width = min(self.track / max(len(inputs), 1), 160)
        for place, texts in enumerate(inputs):
            for y, text, color in zip(rows, texts, ("muted", "accent", "purple"), strict=True):
                pen.text(_GUTTER + place * width, y, text, color, most=width - 6)

    def _listed_events(self) -> Iterator[tuple[int, int]]:
        """The frame and row of each event of a type that starts switched on."""
        events = self.scene["events"]
        table = events["table"]
        shown = np.array([kind["shown"] for kind in events["types"]], dtype=bool)
        rows = np.flatnonzero(shown[table.columns["type"].codes])
        return zip(table.frames.repeat(np.diff(table.starts))[rows].tolist(), rows, strict=True)

    def _event_type(self, row: int) -> dict[str, Any]:
        events = self.scene["events"]
        return events["types"][events["table"].columns["type"].codes[row]]

    def _events(self, pen: Pen, frame: int, box: Box) -> None:
        left, top, right, bottom = box
        if not self.listed:
            return
        table, room = self.scene["events"]["table"], int((bottom - top - 8) // _LINE)
        passed = bisect.bisect_right(self.listed, frame, key=lambda event: event[0])
        first = max(passed - math.ceil(room * 0.7), 0)
        pen.line([(left, top), (right, top)] if self.map else [(left, top), (left, bottom)], "line")
        for place, (at, row) in enumerate(self.listed[first : first + room]):
            y, kind = top + 4 + _LINE * (place + 0.5), self._event_type(row)
            pen.text(left + 46, y, self._clock(at), "muted", 10, align="r")
            pen.disc(left + 56, y, 3.5, table.get("color", row, kind["color"]))
            text, color = table.get("text", row, kind["name"]), "ink" if at <= frame else "grey"
            pen.text(left + 66, y, text, color, most=right - left - 74)

    def _x(self, frames: Any) -> Any:
        first, last = self.scene["first"], self.scene["last"]
        return _GUTTER + np.clip((frames - first) / (last + 1 - first), 0, 1) * self.track

    def _spans(self, table: Timed) -> Iterator[tuple[int, float, float]]:
        """The last row and the edges of each span, but only the first of those on one pixel."""
        lefts, rights = self._x(table.frames), self._x(table.frames + table.durations)
        apart = (np.diff(lefts.astype(int), prepend=-1) > 0) | (rights - lefts >= 1)
        for group in np.flatnonzero(apart):
            yield table.starts[group + 1] - 1, lefts[group], max(rights[group], lefts[group] + 1)

    def _strips(self, pen: Pen) -> None:
        scene, right = self.scene, _GUTTER + self.track
        y = self.strips_top
        pen.box((_GUTTER, y + 9, right, y + 23), "line")
        for _, start, end in self._spans(scene["gaps"]) if scene["gaps"] else ():
            pen.box((start, y + 9, end, y + 23), "paper")
            pen.box((start, y + 15, end, y + 17), "orange")
        self.listed = list(self._listed_events()) if scene["events"] else []
        commonest_first = sorted(
            self.listed, key=lambda event: -self._event_type(event[1])["count"]
        )
        xs = self._x(np.array([at for at, _ in commonest_first]) + 0.5).astype(int).tolist()
        for x, (_, row) in dict(zip(xs, commonest_first, strict=True)).items():
            kind = self._event_type(row)
            inset = 3 * (kind["count"] > 30)
            color = scene["events"]["table"].get("color", row, kind["color"])
            pen.box((x, y + 9 + inset, x + (1 if inset else 2), y + 23 - inset), color)
        y += _SCRUBBER
        for lane in self.lanes:
            table = lane["table"]
            pen.text(_MARGIN, y + _LANE / 2, lane["label"], "muted", most=_GUTTER - 20)
            pen.box((_GUTTER, y + 1, right, y + _LANE - 1), "panel")
            for row, start, end in self._spans(table):
                color, wide = table.get("color", row, lane["color"]), end - start > 6
                pen.box((start, y + 1, end - wide, y + _LANE - 1), color, 0.3 if wide else 0.6)
                text, room = table.get("text", row, ""), end - start - 6
                # "Turn 12" is still worth showing as "12"; a few letters of a word are not.
                for version in (text, *re.findall(r"(?<= )\d+$", text)):
                    if pen.width_of(version) <= room or room > 50:
                        pen.text(start + 3, y + _LANE / 2, version, most=room)
                        break
            y += _LANE
        for chart in self.charts:
            pen.text(_MARGIN, y + 14, chart["label"], "muted", most=_GUTTER - 20)
            self._chart(pen, chart, (_GUTTER, y + 2, right, y + _CHART - 2))
            y += _CHART

    def _chart(self, pen: Pen, chart: dict[str, Any], box: Box) -> None:
        pen.box(box, "panel")
        table, values = chart["table"], chart["table"].columns["value"].numbers()
        if not np.isfinite(values).any():
            return
        # Each column of pixels spans the value that it starts with and all that fall within it.
        places = (self._x(table.frames) - _GUTTER).astype(int).clip(max=self.track - 1)
        carried = np.append(np.nan, values)[np.searchsorted(places, np.arange(self.track))]
        lows, highs = carried, carried.copy()
        np.fmin.at(lows, places, values)
        np.fmax.at(highs, places, values)
        ends = [0, np.nanmin(values), np.nanmax(values), chart["limit"] or 0]
        if ends[1] > 0.8 * ends[2] > 0 and ends[1] < ends[2] and chart["limit"] is None:
            ends = ends[1:3]  # From zero, it would look flat.
        low, high = min(ends), max(ends)
        base = min(max(0, low), high)

        def y_of(value: float) -> float:
            return box[3] - 2 - (value - low) / (high - low or 1) * (box[3] - box[1] - 6)

        for place in np.flatnonzero(np.isfinite(lows)).tolist():
            x, bottom = _GUTTER + place, y_of(lows[place])
            pen.box(
                (x, min(bottom, y_of(base)), x + 1, max(bottom, y_of(base))), chart["color"], 0.14
            )
            pen.box((x, y_of(highs[place]) - 0.75, x + 1, bottom + 0.75), chart["color"])
        if chart["limit"] is not None:
            pen.dashes((box[0], y_of(chart["limit"])), (box[2], y_of(chart["limit"])), "red")

    def _cursor(self, pen: Pen, frame: int) -> None:
        scene, top = self.scene, self.strips_top
        clock = f"{self._clock(frame)} / {self._clock(scene['last'] + bool(scene['fps']))}"
        pen.text(_MARGIN, top + 16, clock, bold=True, most=_GUTTER - 14)
        y = top + _SCRUBBER + _LANE * len(self.lanes)
        for place, chart in enumerate(self.charts):
            reading = f"{value_text(chart['table'].value_at(frame))} {chart['unit']}"
            pen.text(_MARGIN, y + place * _CHART + 30, reading, bold=True, most=_GUTTER - 20)
        x = self._x(frame + 0.5)
        pen.line([(x, top + 5), (x, self.height - 8)], "ink", 1.5)
        pen.polygon([(x - 4, top + 4), (x + 4, top + 4), (x, top + 10)], "ink")
