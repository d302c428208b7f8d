"""`replay`: the viewer as a Jupyter widget."""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from rltoolkit._files.atomic import StrPath, write_bytes
from rltoolkit.episode import Episode
from rltoolkit.viz import notebook, page
from rltoolkit.viz.charts import Charts
from rltoolkit.viz.manifest import Manifest, manifest_of
from rltoolkit.viz.packing import pack
from rltoolkit.viz.picture import frame as picture

# Far below the 10 MiB that Jupyter's web server, and proxies before it, allow a message.
_PIECE_BYTES = 1 << 20

#: The plots whose cursors follow a viewer, or did, each with the key of that viewer's episode.
FOLLOWERS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def replay(
    episode: Episode,
    *,
    frame: int | None = None,
    actor: Any = None,
    policy: Any = None,
    charts: Charts | None = None,
    theme: str = "auto",
    height: int | None = None,
) -> Replay:
    """Watch an episode. The result is an ipywidgets widget.

    Args:
        frame: where it opens; by default, the first frame.
        actor: whose actions are shown, as in ``episode.steps["actor"]`` or by name.
        policy: a `Policy`, whose probabilities are drawn beside the human's actions. The lane of
            disagreements marks up to 3% of the steps, or the 20 worst moments if that is more.
            An angle's neighbouring bins agree.
        charts: your own series for the timeline: ``{label: values}``, with a value for each row of
            ``steps`` or each frame; a table with ``frame``, and perhaps ``actor``; or `Chart`s.
            A Series may hold some rows of ``steps``, or have an index named ``frame``. A value
            holds until the next, a null leaves a hole, and an actor's own show when it is chosen.
        theme: ``"light"``, ``"dark"``, or ``"auto"`` to follow the notebook.
        height: of the map, or of the cards and events where there is none, in pixels.
    """
    viewer = Replay(
        episode, frame=frame, actor=actor, policy=policy, charts=charts, theme=theme, height=height
    )
    notebook.close_earlier_runs(viewer)
    adopt_followers(viewer)
    return viewer


class Replay(anywidget.AnyWidget):
    """The widget that `replay` returns. Running its cell again closes it, as `close` does.

    Attributes:
        frame: the frame on show. Set it to seek, or ``observe`` it to follow the viewer, which
            reports several times a second while it plays.
        actor: the chosen actor. It too can be set and observed.

    On a map, going to an event stops a second before it, since a goal resets the pitch.
    """

    _esm = page.script("widget.js")
    _css = page.static_text("viewer.css")

    frame = traitlets.CInt(0).tag(sync=True)
    actor = traitlets.Any(None)
    _actor_position = traitlets.Int(0).tag(sync=True)
    _options = traitlets.Dict().tag(sync=True)
    _own_layout: Any = None

    def __init__(
        self,
        episode: Episode,
        *,
        frame: int | None = None,
        actor: Any = None,
        policy: Any = None,
        charts: Charts | None = None,
        theme: str = "auto",
        height: int | None = None,
    ) -> None:
        manifest = manifest_of(episode, policy, charts)
        position, theme = manifest.position_of(actor), page.check_theme(theme)
        if height is not None and not height >= 100:
            raise ValueError(f"height is in pixels and must be 100 or more, not {height!r}.")
        self._content: tuple[Manifest, bytes] | None = (manifest, pack(manifest.contents))
        self._title = f"{manifest.contents['game']} {manifest.contents['name']!r}"
        # The same recording when it is loaded again. Rollouts have no files, and repeat names.
        self._episode_key: Any = weakref.ref(episode)
        if episode.files:
            self._episode_key = (episode.files, episode.name, episode.frames)
        super().__init__(
            frame=manifest.clamp(frame),
            actor=manifest.actors[position] if manifest.actors else None,
            _actor_position=position,
            _options={"theme": theme, "height": height and int(height)},
        )
        self.on_msg(self._answer)
        # Sent unasked, so that it plays while the kernel is busy with later cells. As messages and
        # not as state, so that it is never saved into the notebook.
        self._send_episode()

    def to_html(self, path: StrPath) -> Path:
        """Write one file that plays offline, opening at the frame and actor on show."""
        manifest, packed = self._open_content()
        name, theme = manifest.contents["name"], self._options["theme"]
        text = page.page_of(name, packed, self.frame, self._actor_position, theme)
        write_bytes(path, text.encode("utf-8"))
        return Path(path).expanduser()

    def to_gif(
        self,
        path: StrPath,
        start: int | None = None,
        stop: int | None = None,
        *,
        speed: float = 1,
        width: int = 640,
        follow: bool | None = None,
    ) -> Path:
        """Write the frames from ``start`` up to ``stop`` as a looping GIF. No browser is needed.

        By default the clip starts at the frame on show and plays for five seconds. ``follow``
        says whether the camera follows the chosen actor; by default, as when the viewer opens.
        It has up to 20 pictures a second, and ignores your panning and zooming. A game without a
        map gets its cards' values and latest events as text.
        """
        manifest, _ = self._open_content()
        start = self.frame if start is None else start
        view = picture.View(self._actor_position, self._options["theme"], width, follow)
        write_bytes(path, picture.gif(manifest.contents, view, start, stop, speed))
        return Path(path).expanduser()

    def close(self) -> None:
        """Remove it from the notebook, and free its copy of the episode in kernel and browser."""
        if getattr(self, "comm", None) is not None:
            notebook.drop_references_to(self)
        for plot in list(FOLLOWERS):
            if plot._viewer is self:
                plot._attach(None)
        self._content = None
        super().close()
        if self._own_layout is not None:
            self._own_layout.close()

    @traitlets.default("layout")
    def _new_layout(self) -> Any:
        # A layout is a widget too, and must be closed with this one, unless it is the user's.
        self._own_layout = ipywidgets.Layout()
        return self._own_layout

    def _open_content(self) -> tuple[Manifest, bytes]:
        if self._content is None:
            raise ValueError("This replay was closed, or its cell was run again. Make a new one.")
        return self._content

    @traitlets.validate("frame")
    def _clamp_frame(self, proposal: Any) -> int:
        return self._content[0].clamp(proposal["value"]) if self._content else proposal["value"]

    @traitlets.validate("actor")
    def _check_actor(self, proposal: Any) -> Any:
        manifest, _ = self._open_content()
        position = manifest.position_of(proposal["value"])
        return manifest.actors[position] if manifest.actors else None

    @traitlets.observe("actor")
    def _show_actor(self, change: Any) -> None:
        self._actor_position = self._open_content()[0].position_of(change["new"])

    @traitlets.observe("_actor_position")
    def _report_actor(self, change: Any) -> None:
        if actors := self._open_content()[0].actors:
            self.actor = actors[change["new"]]

    def _answer(self, _widget: Any, message: Any, _buffers: Any) -> None:
        if message == "episode" and self._content:
            self._send_episode()

    def _send_episode(self) -> None:
        packed = memoryview(self._open_content()[1])
        for offset in range(0, len(packed), _PIECE_BYTES):
            piece = packed[offset : offset + _PIECE_BYTES]
            self.send({"offset": offset, "total": len(packed)}, [piece])

    def _ipython_display_(self) -> None:
        view = picture.View(self._actor_position, self._options["theme"])
        still = picture.png(self._content[0].contents, view, self.frame) if self._content else None
        notebook.show(self, "A still picture. Run the cell to play the replay.", still)

    def __repr__(self) -> str:
        return f"<Replay of {self._title}{'' if self._content else ', closed'}>"


def adopt_followers(viewer: Replay) -> None:
    """Give ``viewer`` the plots that followed a viewer of its episode which has since closed."""
    for plot, key in list(FOLLOWERS.items()):
        if plot._viewer is None and key == viewer._episode_key:
            plot._attach(viewer)
