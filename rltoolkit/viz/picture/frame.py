"""A frame as a picture, drawn without a browser: the notebook's still, and a GIF's frames."""

from __future__ import annotations

import functools
import io
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from rltoolkit.episode import count_of
from rltoolkit.viz.page import static_text
from rltoolkit.viz.picture import words
from rltoolkit.viz.picture.map import MapPainter
from rltoolkit.viz.picture.pen import Pen
from rltoolkit.viz.picture.timeline import TimelinePainter

_GIF_RATE, _CLIP_SECONDS, _MOST_GIF_PIXELS = 20, 5, 600_000_000
_HEADER, _LINE, _MARGIN, _TEXT_ROWS = 34, 18, 12, 10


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
    picture = _Painter(scene, view, still=True).paint(frame).quantize(256, Image.Quantize.MEDIANCUT)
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
    """A header, the map and the chosen actor's actions. With no map, values and events as text."""

    def __init__(self, scene: dict[str, Any], view: View, *, still: bool = False) -> None:
        self.scene, self.view = scene, view
        self.colors = read_palettes()["dark" if view.theme == "dark" else "light"]
        self.map = scene["world"] and MapPainter(scene, view.actor, view.follow, self.colors)
        self.bottom = _HEADER + (round(view.width * 0.44) if self.map else _LINE * (_TEXT_ROWS + 1))
        self.has_inputs = bool(scene["actors"] and (scene["inputs"] or scene["policy"]))
        self.height = self.bottom + (_LINE * (2 + bool(scene["policy"])) + 8) * self.has_inputs
        self.timeline = TimelinePainter(scene, view.actor, view.width) if still else None
        self.top_of_timeline = self.height
        self.height += self.timeline.height if self.timeline else 0

    def palette(self, frames: range) -> Image.Image:
        """One palette for a whole clip, so that nothing flickers: some frames' and every hue."""
        sheet = Image.new("RGB", (self.view.width, self.height * len(frames) + len(self.colors)))
        for place, frame in enumerate(frames):
            sheet.paste(self.paint(frame), (0, len(self.colors) + place * self.height))
        for row, color in enumerate(self.colors.values()):
            sheet.paste(color, (0, row, sheet.width, row + 1))
        return sheet.quantize(255, Image.Quantize.MEDIANCUT)

    def paint(self, frame: int) -> Image.Image:
        scene, width = self.scene, self.view.width
        pen = Pen.blank(width, self.height, self.colors)
        if self.map:
            pen.paste(self.map.paint(frame, width, self.bottom - _HEADER), 0, _HEADER)
        else:
            self._values(pen, frame)
        if scene["empty"] or (scene["gaps"] and scene["gaps"].rows_at(frame)):
            notice = "This episode has no frames" if scene["empty"] else "Nothing was recorded here"
            pen.text(width / 2, self.bottom - _LINE, notice, "red", align="m", halo="paper")
        self._header(pen, frame)
        if self.has_inputs:
            self._inputs(pen, frame)
        if self.timeline:
            self.timeline.paint(pen, self.top_of_timeline, frame)
        pen.polygon([(0, 0), (width, 0), (width, self.height), (0, self.height)], "line", 0, edge=2)
        return pen.finish()

    def _header(self, pen: Pen, frame: int) -> None:
        scene, width, y = self.scene, self.view.width, _HEADER / 2 - 1
        played = (frame - scene["first"]) / max(scene["last"] - scene["first"], 1)
        pen.box((0, _HEADER - 3, width, _HEADER), "line")
        pen.box((0, _HEADER - 3, width * played, _HEADER), "accent")
        end = scene["last"] + bool(scene["fps"])
        clock = f"{words.clock_text(scene, frame)} / {words.clock_text(scene, end)}"
        lines = [*words.item_lines(scene["headline"], frame)]
        lines.append(("" if scene["fps"] else scene["unit"], clock, "ink"))
        if count := scene["problemCount"]:
            lines.insert(0, ("", count_of(count, "problem"), "red"))
        x = float(width - _MARGIN)
        for label, text, color in reversed(lines):
            x -= pen.text(x, y, text, color, 12, align="r", bold=True, most=min(x, 180)) + 6
            x -= pen.text(x, y, label, "muted", align="r", most=min(x, 90)) + 14
        pen.text(_MARGIN, y, scene["name"], bold=True, most=x - _MARGIN)

    def _values(self, pen: Pen, frame: int) -> None:
        """The cards' lines and the charts' readings run down columns, and then the last events."""
        scene, mine = self.scene, (None, self.view.actor)
        lines: list[words.Line] = []
        for card in (card for card in scene["cards"] if card["actor"] in mine):
            if own := list(words.item_lines(card["items"], frame)):
                lines += [(card["title"], "", card["color"]), *own]
        charts = [c for c in scene["charts"] if c["actor"] in mine and (c["own"] or not lines)]
        lines += words.item_lines(charts, frame)
        room = self.view.width * (0.5 if scene["events"] else 1) * bool(lines)
        columns = max(min(math.ceil(len(lines) / _TEXT_ROWS), int(room // 150)), 1)
        width = min(room / columns, 280) - 2 * _MARGIN
        for place, (label, text, color) in enumerate(lines[: columns * _TEXT_ROWS]):
            column, row = divmod(place, _TEXT_ROWS)
            x, y = _MARGIN + column * (width + 2 * _MARGIN), _HEADER + _LINE * (row + 1)
            used = pen.text(x + width, y, text, color, align="r", most=width * 0.7)
            pen.text(x, y, label, "muted" if text else color, bold=not text, most=width - used - 8)
        for row, (clock, text, color) in enumerate(words.event_lines(scene, frame, _TEXT_ROWS)):
            y = _HEADER + _LINE * (row + 1)
            pen.text(room + 48, y, clock, "muted", align="r")
            pen.text(room + 58, y, text, color, most=self.view.width - room - 58 - _MARGIN)

    def _inputs(self, pen: Pen, frame: int) -> None:
        scene = self.scene
        actor, at = words.action_on_show(scene, self.view.actor, frame)
        pen.box((0, self.bottom, self.view.width, self.top_of_timeline), "panel")
        columns = [("", scene["actors"][actor], "policy" * bool(scene["policy"]))]
        columns += words.inputs_in_words(scene, actor, scene["first"] - 1 if at is None else at)
        width = min((self.view.width - _MARGIN) / len(columns), 160)
        for place, texts in enumerate(columns):
            for row, color in enumerate(("muted", "accent", "purple")):
                y = self.bottom + 14 + row * _LINE
                pen.text(_MARGIN + place * width, y, texts[row], color, most=width - 6)
