"""`follow`: a plot as a widget, with a cursor that moves with a replay."""

from __future__ import annotations

import io
from typing import Any

import anywidget
import ipywidgets
import matplotlib as mpl
import traitlets
from matplotlib.axes import Axes

from rltoolkit.viz import notebook, page
from rltoolkit.viz.replay import FOLLOWERS, Replay

# Drawn at twice the size at which it is shown, for high-DPI screens.
_SHOWN_DPI, _DRAWN_DPI = 100, 200


def follow(viewer: Replay, ax: Axes) -> Picture:
    """The figure of ``ax`` as a widget whose cursor follows ``viewer.frame``. A click on it seeks.

    ``ax`` is any axes whose x values are frames. The figure is drawn once, now, and is closed so
    that the notebook does not show it a second time. If the viewer's cell is run again, the cursor
    follows the new viewer of that episode. A saved notebook keeps the plot without the cursor.
    """
    from matplotlib import pyplot

    if not isinstance(ax, Axes) or not hasattr(viewer, "frame"):
        raise TypeError("Pass a replay and then axes, as in plot.follow(viewer, plot.timeline(e)).")
    picture: Any = Picture()
    picture.show(ax, viewer)
    picture._still = png_of(ax.figure.figure, _SHOWN_DPI)
    pyplot.close(ax.figure.figure)
    notebook.close_earlier_runs(picture)
    return picture


def png_of(figure: Any, dpi: float) -> bytes:
    """The whole figure, uncropped, so that the axes are where they say they are."""
    buffer = io.BytesIO()
    with mpl.rc_context({"savefig.bbox": "standard"}):
        figure.savefig(buffer, format="png", dpi=dpi, facecolor=figure.get_facecolor())
    return buffer.getvalue()


class Picture(anywidget.AnyWidget):
    """A drawn figure. Only its cursor moves, in the browser, so following costs no drawing.

    Attributes:
        frame: where the cursor is.
    """

    _esm = page.script("figure.js")

    frame = traitlets.CInt(0).tag(sync=True)
    _png = traitlets.Bytes().tag(sync=True)
    _geometry = traitlets.Dict().tag(sync=True)
    _following = traitlets.Bool().tag(sync=True)
    _link: Any = None
    _viewer: Any = None
    _still: bytes | None = None

    def __init__(self) -> None:
        self._own_layout = ipywidgets.Layout()
        super().__init__(layout=self._own_layout)
        self.on_msg(self._seek)

    def show(self, ax: Axes, viewer: Replay | None = None) -> None:
        """Draw the figure of ``ax``, with a cursor on ``ax`` if there is a viewer to follow."""
        figure = ax.figure.figure
        png = png_of(figure, _DRAWN_DPI)
        box = ax.bbox.transformed(figure.transFigure.inverted())
        place: Any = {"left": box.x0, "right": box.x1, "top": 1 - box.y1, "bottom": 1 - box.y0}
        place["frames"] = list(ax.get_xlim())
        with self.hold_sync():
            self._png = png
            self._geometry = {
                "width": round(figure.get_figwidth() * _SHOWN_DPI),
                "title": ax.get_title("left") or ax.get_title(),
                "axes": place if viewer is not None and ax.has_data() else None,
            }
            FOLLOWERS[self] = getattr(viewer, "_episode_key", None)
            self._attach(viewer)

    def clear(self) -> None:
        FOLLOWERS.pop(self, None)
        self._attach(None)
        self._geometry, self._png = {}, b""

    def close(self) -> None:
        if getattr(self, "comm", None) is not None:
            notebook.drop_references_to(self)
        FOLLOWERS.pop(self, None)
        self._attach(None)
        super().close()
        self._own_layout.close()

    def _attach(self, viewer: Replay | None) -> None:
        """With no viewer, the cursor is hidden and a click does nothing."""
        if self._link is not None:
            self._link.unlink()
        self._viewer, self._following = viewer, viewer is not None
        self._link = viewer and traitlets.dlink((viewer, "frame"), (self, "frame"))

    def _seek(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if self._viewer is not None:
            self._viewer.frame = message["frame"]

    def _ipython_display_(self) -> None:
        notebook.show(self, "Run the cell for a cursor that follows the replay.", self._still)

    def __repr__(self) -> str:
        return "<plot that follows a replay>"
