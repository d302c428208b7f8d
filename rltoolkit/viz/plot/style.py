"""What every plot shares: colours, new axes, and users' text kept as text."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

from rltoolkit.viz.picture.frame import read_palettes

#: Okabe and Ito's colour-blind-safe hues, in the order in which series take them.
HUES = ("blue", "orange", "green", "red", "azure", "pink", "purple", "brown")
#: So that colour is never all that tells two lines apart.
DASHES = ("-", "--", "-.", ":")

# matplotlib's own font has no Chinese, Japanese or Korean, which nicks often do.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Segoe UI Symbol"),
    *("Hiragino Sans", "Arial Unicode MS"),
)
_OFF_SCREEN = ContextVar("off_screen", default=False)


def color(name: str) -> str:
    """A colour of `rltoolkit.scene.COLORS`, as the viewer has it on this style's background."""
    return read_palettes()["dark" if is_dark() else "light"].get(name, name)


def is_dark() -> bool:
    return sum(to_rgb(mpl.rcParams["text.color"])) > 1.5


def hue(position: int) -> str:
    return color(HUES[position % len(HUES)])


def axes(ax: Axes | None, width: float = 8, height: float = 3.2) -> Axes:
    """``ax``, or else the axes of a new pyplot figure of this size in inches."""
    if ax is None:
        ax = figure(width, height).add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure(width: float, height: float) -> Figure:
    if _OFF_SCREEN.get():
        return Figure(figsize=(width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


@contextmanager
def off_screen() -> Iterator[None]:
    """Keep new figures from pyplot, which would show them and hold on to them."""
    token = _OFF_SCREEN.set(True)
    try:
        yield
    finally:
        _OFF_SCREEN.reset(token)


def plain(text: object, most: int = 40) -> str:
    """A user's text as a label of one line, which matplotlib does not take for mathematics.

    It is cut to ``most`` characters. One that no font has is written as its number, ``<U+96BC>``.
    """
    line = " ".join(str(text)[: 4 * most].split())
    families = _families(tuple(mpl.rcParams["font.family"]))
    pieces, length = [], 0
    for character in line:
        piece = character if _drawable(character, families) else f"<U+{ord(character):04X}>"
        if (length := length + len(piece)) > most:
            pieces.append("…")
            break
        pieces.append(piece)
    line = "".join(pieces)
    return line.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else line


@functools.cache
def _families(own: tuple[str, ...]) -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return (*own, *(name for name in _FALLBACK_FONTS if name in installed))


@functools.lru_cache(4096)
def _drawable(character: str, families: tuple[str, ...]) -> bool:
    if unicodedata.category(character).startswith("C"):
        return False
    paths = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in families)
    return character.isascii() or any(
        font_manager.get_font(path).get_char_index(ord(character)) for path in paths
    )


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """A legend of `plain` labels. Some matplotlibs drop one that is given with a leading ``_``."""
    box = ax.legend(handles, ["-"] * len(labels), fontsize="small", **{"frameon": False, **options})
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def matrix(ax: Axes, values: np.ndarray, texts: Sequence[Sequence[str]], top: float = 0) -> Any:
    """Shaded cells from 0 to ``top``, or to the largest, each with its text. Returns the image."""
    top = top or float(np.nanmax(values))
    image = ax.imshow(
        values, cmap="Blues", vmin=0, vmax=top, aspect="auto", interpolation="nearest"
    )
    for row, line in enumerate(texts):
        for column, text in enumerate(line):
            if text:
                ink = "white" if values[row, column] > 0.55 * top else "black"
                look: Any = {
                    "ha": "center",
                    "va": "center",
                    "fontsize": "small",
                    "in_layout": False,
                }
                ax.text(column, row, text, color=ink, **look)
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return image


def with_fonts(artist: Artist) -> None:
    """Give the `plain` labels in ``artist`` their fonts, and keep them away from LaTeX."""
    families = list(_families(tuple(mpl.rcParams["font.family"])))
    if mpl.rcParams["text.usetex"] or families != mpl.rcParams["font.family"]:
        for text in artist.findobj(Text):
            text.set(usetex=False, fontfamily=families)


def finish(ax: Axes, title: str) -> Axes:
    """Add the title, and apply `with_fonts`."""
    ax.set_title(title, loc="left", fontsize="medium")
    with_fonts(ax)
    return ax


def nothing(ax: Axes, title: str, reason: str) -> Axes:
    """Say why there is nothing to draw, so that one empty episode does not stop a loop."""
    ax.text(
        0.5, 0.5, reason, color=color("muted"), ha="center", va="center", transform=ax.transAxes
    )
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=color("line"))
    return finish(ax, title)
