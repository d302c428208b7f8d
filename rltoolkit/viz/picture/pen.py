"""Shapes and text in a theme's colours, oversampled because Pillow draws no smooth edges."""

from __future__ import annotations

import functools
import importlib.util
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

#: Left, top, right, bottom.
Box = tuple[float, float, float, float]

_OVERSAMPLING = 2
# Pillow's coordinates are 32-bit, and its time to fill a shape grows with the shape's height.
_FURTHEST = 20_000


@functools.cache
def _font(size: int, bold: bool) -> Any:
    # matplotlib's font covers far more scripts than Pillow's. This finds it without the import.
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data" / "fonts" / "ttf"
    path = folder / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return ImageFont.truetype(path, size) if path.is_file() else ImageFont.load_default(size)


def _one_line(text: str) -> str:
    return " ".join(text[:200].encode("utf-8", "replace").decode("utf-8").split())


@dataclass(frozen=True)
class Pen:
    image: Image.Image
    colors: Mapping[str, str]

    @classmethod
    def blank(cls, width: int, height: int, colors: Mapping[str, str], color: str = "paper") -> Pen:
        size = (width * _OVERSAMPLING, height * _OVERSAMPLING)
        return cls(Image.new("RGB", size, colors[color]), colors)

    @functools.cached_property
    def _draw(self) -> ImageDraw.ImageDraw:
        return ImageDraw.Draw(self.image, "RGBA")

    def paste(self, other: Pen, x: float, y: float) -> None:
        self.image.paste(other.image, (round(x * _OVERSAMPLING), round(y * _OVERSAMPLING)))

    def finish(self) -> Image.Image:
        return self.image.reduce(_OVERSAMPLING)

    def _ink(self, color: str, alpha: float = 1) -> tuple[int, ...]:
        return (*ImageColor.getrgb(self.colors.get(color, color)), round(255 * alpha))

    def _flat(self, points: Any) -> list[float]:
        return (np.clip(points, -_FURTHEST, _FURTHEST) * _OVERSAMPLING).ravel().tolist()

    def box(self, box: Box, color: str, alpha: float = 1) -> None:
        left, top, right, bottom = (round(edge * _OVERSAMPLING) for edge in box)
        if right > left and bottom > top:
            self._draw.rectangle((left, top, right - 1, bottom - 1), self._ink(color, alpha))

    def polygon(self, corners: Any, color: str, alpha: float = 1, edge: float = 0) -> None:
        if len(corners) > 2 and alpha:
            self._draw.polygon(self._flat(corners), self._ink(color, alpha))
        if edge:
            self.line([*corners, corners[0]], color, edge)

    def line(self, points: Any, color: str, width: float = 1, alpha: float = 1) -> None:
        self._draw.line(self._flat(points), self._ink(color, alpha), round(width * _OVERSAMPLING))

    def dashes(self, start: Any, end: Any, color: str, alpha: float = 1) -> None:
        count = min(int(math.dist(start, end) / 7) + 1, 500)
        for dash in np.linspace(start, end, 2 * count).reshape(count, 2, 2):
            self.line(dash, color, 1, alpha)

    def width_of(self, text: str, size: int = 11) -> float:
        return _font(size * _OVERSAMPLING, False).getlength(_one_line(text)) / _OVERSAMPLING

    def text(
        self,
        x: float,
        y: float,
        text: str,
        color: str = "ink",
        size: int = 11,
        *,
        align: str = "l",
        bold: bool = False,
        most: float = math.inf,
        halo: str | None = None,
    ) -> float:
        """Write one line, centred on ``y`` and cut to ``most`` pixels, and return its width.

        ``align`` puts its left end (``"l"``), middle (``"m"``) or right end (``"r"``) at ``x``.
        """
        font = _font(size * _OVERSAMPLING, bold)
        text = _one_line(text)
        while (width := font.getlength(text) / _OVERSAMPLING) > most:
            if len(text) < 3 or most <= 0:
                return 0
            text = text[: min(int(len(text) * most / width), len(text) - 2)] + "…"
        self._draw.text(
            (x * _OVERSAMPLING, y * _OVERSAMPLING),
            text,
            self._ink(color),
            font,
            anchor=f"{align}m",
            stroke_width=3 if halo else 0,
            stroke_fill=self._ink(halo) if halo else None,
        )
        return width
