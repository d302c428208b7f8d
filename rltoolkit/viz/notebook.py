"""A widget's life in a notebook: how it is shown and saved, and when it is closed."""

from __future__ import annotations

import base64
import html
import re
import weakref
from typing import Any

import comm
import ipywidgets
from IPython.core.getipython import get_ipython
from IPython.display import publish_display_data
from ipywidgets.widgets.widget_link import Link

from rltoolkit.viz.page import static_text

_INSTALL_HINT = (
    "JupyterLab cannot draw this widget. Run <code>pip install anywidget</code> in the "
    "environment that runs JupyterLab itself, not only in the kernel's, and reload this page."
)

#: The open widgets that notebook cells made, each with its cell and that cell's run.
_MADE_BY: weakref.WeakKeyDictionary[Any, tuple[str, str]] = weakref.WeakKeyDictionary()


def show(widget: Any, note: str, still: bytes | None = None) -> None:
    """Display a widget, with a note and a PNG that take its place wherever it is not alive.

    When a widget's kernel has gone, JupyterLab prints an error and tries no other form of that
    output. So the note and the picture are outputs of their own, and the note carries the style
    that chooses among the three. VS Code and Colab choose for themselves.
    """
    if widget.comm is None:
        publish_display_data({"text/plain": repr(widget)})
        return
    bundle = widget._repr_mimebundle_() or {}
    live, about_live = bundle if isinstance(bundle, tuple) else (bundle, {})
    picture = {} if still is None else {"image/png": base64.b64encode(still).decode()}
    if running_cell()[0].startswith("vscode") or "colab" in type(get_ipython()).__module__:
        publish_display_data({**picture, **live}, about_live)
        return
    style = " ".join(re.sub(r"/\*.*?\*/", "", static_text("outputs.css"), flags=re.DOTALL).split())
    markup = (
        f'<small class="rl-saved{" rl-before-still" * bool(picture)}">{html.escape(note)} '
        f'<b style="display: none">{_INSTALL_HINT}</b></small><style>{style}</style>'
    )
    publish_display_data(live, about_live)
    publish_display_data({"text/html": markup, "text/plain": note})
    if picture:
        publish_display_data({**picture, "text/plain": "<still picture>"})


def running_cell() -> tuple[str, str]:
    """The ids of the notebook cell that is running and of this run, or "" where not known."""
    kernel: Any = getattr(get_ipython(), "kernel", None)
    request = (kernel.get_parent() if hasattr(kernel, "get_parent") else None) or {}
    about = request.get("metadata") or {}
    cell = about.get("cellId") or about.get("colab", {}).get("cell_id") or ""
    return str(cell), request.get("header", {}).get("msg_id", "")


def close_earlier_runs(widget: Any) -> None:
    """Close what earlier runs of this cell made, and have the next run close ``widget``.

    ipywidgets keeps every widget until it is closed, even when its output has been replaced.
    """
    cell, run = running_cell()
    if cell:
        for other, (its_cell, its_run) in list(_MADE_BY.items()):
            if its_cell == cell and its_run != run:
                other.close()
                del _MADE_BY[other]
        _MADE_BY[widget] = (cell, run)


def drop_references_to(closed: Any) -> None:
    """One box or link that holds a closed widget stops every widget from loading after a reload."""
    references = [f"IPY_MODEL_{each}" for each in comm.get_comm_manager().comms]
    for widget in ipywidgets.widget_serialization["from_json"](references, None):
        if isinstance(widget, ipywidgets.Box) and closed in widget.children:
            widget.children = [child for child in widget.children if child is not closed]
        elif isinstance(widget, Link) and closed in (widget.source[0], widget.target[0]):
            widget.close()
