"""`explore`: a panel to filter episodes, pick one, and see its replay and plots."""

from __future__ import annotations

import contextlib
import functools
import html
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import pandas as pd
import traitlets
from matplotlib.axes import Axes

from rltoolkit._words import folded, words_of
from rltoolkit.episode import Demos, Episode, count_of, matching
from rltoolkit.loading.registry import game_of
from rltoolkit.viz import notebook, page
from rltoolkit.viz.actors import accounts_in, names_in
from rltoolkit.viz.plot import distributions, maps, matches, style, timelines
from rltoolkit.viz.plot.following import Picture
from rltoolkit.viz.replay import Replay, adopt_followers

_MOST_LISTED, _MOST_MENUS, _MOST_CHOICES, _LONGEST_TEXT = 500, 4, 30, 80
# A menu whose value is None shows no label.
_ANY = ()
_MOST_PROBLEMS, _VIEWER_HEIGHT = 10, 320


def explore(demos: Demos | Iterable[Episode] | Episode, *, policy: Any = None) -> Explorer:
    """Filter and sort episodes, and see the picked one's replay and plots. It is a widget.

    ``policy`` is as for `replay`. The result's ``episode``, ``selection`` and ``viewer`` carry
    what you found into later cells. The Path tab shows the level that the viewer was on when the
    tab was opened.
    """
    if not isinstance(demos, Demos):
        demos = Demos(demos if isinstance(demos, Iterable) else [demos])
    if wrong := [each for each in demos if not isinstance(each, Episode)]:
        raise TypeError(
            f"explore shows episodes, not a {type(wrong[0]).__name__}. "
            "Load them first, as in rl.explore(rl.load(path))."
        )
    return Explorer(demos, policy)


def _has_positions(episode: Episode) -> bool:
    return {"x", "y"} <= set(episode.steps.columns)


def _has_rows(episode: Episode, table: str) -> bool:
    return table in episode.table_names and len(episode.table(table)) > 0


def _has_score(episode: Episode) -> bool:
    steps = episode.steps
    return "scores" in episode.table_names or "score" in steps or bool(steps["reward"].any())


def _inputs(viewer: Replay, episode: Episode) -> Axes:
    panels = distributions.inputs(episode, actor=viewer.actor)
    return next(iter(panels.values()), None) or style.nothing(style.axes(None), "", "No inputs.")


#: Each tab: whether it suits an episode, how it is drawn, and whether its x values are frames.
_TABS: dict[str, tuple[Callable[[Episode], bool], Callable[[Replay, Episode], Axes], bool]] = {
    "Timeline": (lambda e: True, lambda v, e: timelines.timeline(e, actor=v.actor), True),
    "Path": (_has_positions, lambda v, e: maps.path(e, actor=v.actor, frame=v.frame), False),
    "Heat map": (_has_positions, lambda v, e: maps.heatmap(e), False),
    "Inputs": (lambda e: bool(len(e.steps) and distributions.heads_of(e)), _inputs, False),
    "Score": (_has_score, lambda v, e: matches.score(e), True),
    "Kills": (lambda e: _has_rows(e, "kills"), lambda v, e: matches.kills(e), False),
    "Possession": (lambda e: _has_rows(e, "possession"), lambda v, e: matches.possession(e), True),
}


class _KeyGuard(anywidget.AnyWidget):
    _esm = page.script("explorer.js")


class Explorer(ipywidgets.VBox):
    """The widget that `explore` returns. Running its cell again closes it, as `close` does.

    Attributes:
        episode: the picked episode, or None. It can be set and observed.
        selection: the `Demos` that pass the filters, in the order shown. It can be observed.
        viewer: the picked episode's `replay`, or None.
    """

    episode = traitlets.Instance(Episode, allow_none=True)
    selection = traitlets.Instance(Demos, (), read_only=True)
    viewer: Replay | None = None
    _parts: tuple[Any, ...] = ()

    def __init__(self, demos: Demos, policy: Any) -> None:
        super().__init__()
        self.add_class("rl-explorer")
        self._demos, self._policy, self._summary = demos, policy, demos.summary()
        self._positions = {id(episode): position for position, episode in enumerate(demos)}
        self._kept: list[int] = []
        self._sorted_by: str | None = None
        self._listing = False

        wide = {"width": "auto", "flex": "1 1 12em"}
        self._search = ipywidgets.Text(placeholder="Search names, nicks, maps", layout=wide)
        example = "Filter, such as frames > 300 and problems == 0"
        self._query = ipywidgets.Text(
            placeholder=example, continuous_update=False, layout={**wide, "flex": "2 1 22em"}
        )
        self._menus = {
            column: _menu([(f"any {column}", _ANY), *((_short(v), v) for v in values)])
            for column, values in _choices(self._summary).items()
        }
        orders = [
            (f"by {column}, {word}", (column, rising))
            for column in self._summary
            if _varies(self._summary[column])
            for word, rising in (("rising", True), ("falling", False))
        ]
        self._order = _menu([("in the order loaded", _ANY), *orders])
        self._status = ipywidgets.HTML()
        self._list = ipywidgets.Select(rows=7, layout={"width": "auto", "flex": "1 1 22em"})
        self._facts = ipywidgets.HTML(layout={"flex": "1 1 22em", "overflow": "auto"})
        self._viewer_box = ipywidgets.VBox()
        self._tabs = ipywidgets.ToggleButtons(style={"button_width": "auto"})
        self._picture, self._failure = Picture(), ipywidgets.HTML()
        rows = [
            ipywidgets.HBox(children, layout={"flex_flow": "row wrap"})
            for children in (
                [self._search, self._query],
                [*self._menus.values(), self._order, self._status],
                [self._list, self._facts],
            )
        ]
        shown = [self._viewer_box, self._tabs, self._failure, self._picture]
        self.children = [*rows, *shown, _KeyGuard()]
        self._parts = (*self.children, *(part for row in rows for part in row.children))

        for control in (self._search, self._query, self._order, *self._menus.values()):
            control.observe(self._filter, "value")
        self._list.observe(self._pick, "value")
        self._tabs.observe(self._draw, "value")
        notebook.close_earlier_runs(self)
        self._filter()

    @functools.cached_property
    def _texts(self) -> list[str]:
        """What a search looks in. Made at the first one, since nicks may have to be decoded."""
        found: list[tuple[list[str], list[str]]] = []
        nicks: dict[str, set[str]] = defaultdict(set)
        for episode, row in zip(self._demos, self._summary.itertuples(index=False), strict=True):
            found.append(([value for value in row if isinstance(value, str)], []))
            with self._reporting():
                for player, nick in _players(episode):
                    nicks[player].add(nick)
                    found[-1][1].append(player)
        return [
            folded(" ".join([*words, *(nick for player in players for nick in nicks[player])]))
            for words, players in found
        ]

    def _filter(self, _change: Any = None) -> None:
        summary, keep = self._summary, np.ones(len(self._demos), bool)
        for word in words_of(self._search.value):
            keep &= np.array([word in text for text in self._texts], bool)
        for column, menu in self._menus.items():
            if menu.value != _ANY:
                keep &= summary[column].isin([menu.value]).to_numpy()
        complaint = ""
        if query := self._query.value.strip():
            try:
                keep &= matching(summary, query)
            except Exception as error:  # Whatever was typed, the other controls still work.
                columns = ", ".join(map(str, summary.columns))
                complaint = _warning(f"The filter is ignored: {error}. The columns are {columns}.")
        kept, self._sorted_by = summary[keep], None
        if self._order.value:
            column, rising = self._order.value
            mixed = kept[column].dtype == object and kept[column].dropna().map(type).nunique() > 1
            key = (lambda values: values.map(str, "ignore")) if mixed else None
            kept = kept.sort_values(column, ascending=rising, kind="stable", key=key)
            self._sorted_by = column
        self._kept = list(kept.index)
        self.set_trait("selection", self._demos[self._kept])
        status = f"{len(kept):,} of {count_of(len(summary), 'episode')}"
        status += f"; the first {_MOST_LISTED} are listed" * (len(kept) > _MOST_LISTED)
        if loose := len(self._demos._loose_problems):
            status += f"; {count_of(loose, 'problem')} outside them, see demos.problems"
        self._status.value = f"&ensp;{status}{complaint}"
        if self._positions.get(id(self.episode)) not in self._kept[:_MOST_LISTED]:
            self.episode = self._demos[self._kept[0]] if self._kept else None
        self._fill_list()

    def _fill_list(self) -> None:
        listed, current = self._kept[:_MOST_LISTED], self._positions.get(id(self.episode))
        rows = self._summary.loc[listed].to_dict("records")
        # A new list picks its own first row, which must not open that episode on the way.
        self._listing = True
        try:
            with self._list.hold_sync():
                self._list.options = [
                    (_line(position, row, self._sorted_by), position)
                    for position, row in zip(listed, rows, strict=True)
                ]
                self._list.value = current if current in listed else None
        finally:
            self._listing = False

    def _pick(self, change: Any) -> None:
        if not self._listing and change["new"] is not None:
            self.episode = self._demos[change["new"]]

    @traitlets.validate("episode")
    def _check_episode(self, proposal: Any) -> Any:
        if proposal["value"] is not None and id(proposal["value"]) not in self._positions:
            raise ValueError(f"{proposal['value']!r} is not one of the episodes being explored.")
        return proposal["value"]

    @traitlets.observe("episode")
    def _open(self, _change: Any) -> None:
        episode, earlier, self.viewer = self.episode, self.viewer, None
        self._failure.value = ""
        self._facts.value = "" if episode is None else _facts(episode)
        names: list[str] = []
        if episode is not None:
            with self._reporting():
                self.viewer = self._replay(episode)
                self.viewer.observe(self._draw, "actor")
                adopt_followers(self.viewer)
                names = [name for name, (suits, _, _) in _TABS.items() if suits(episode)]
        self._viewer_box.children = [self.viewer] if self.viewer else []
        if earlier is not None:
            earlier.close()
        if self._list.value != self._positions.get(id(episode)):
            self._fill_list()
        tab = self._tabs.value if self._tabs.value in names else next(iter(names), None)
        self._tabs.unobserve(self._draw, "value")
        with self._tabs.hold_sync():
            self._tabs.options, self._tabs.value = names, tab
        self._tabs.observe(self._draw, "value")
        self._draw()

    def _replay(self, episode: Episode) -> Replay:
        """Not by `replay`, whose viewer belongs to whichever cell happens to be running."""
        if self._policy is not None:
            # A policy cannot score every episode, such as a very short one or another game's.
            with self._reporting(ValueError):
                return Replay(episode, policy=self._policy, height=_VIEWER_HEIGHT)
        return Replay(episode, height=_VIEWER_HEIGHT)

    def _draw(self, _change: Any = None) -> None:
        shown = False
        if self.viewer is not None and self.episode is not None and self._tabs.value:
            _, draw, timed = _TABS[self._tabs.value]
            with self._reporting(), style.off_screen():
                self._picture.show(draw(self.viewer, self.episode), self.viewer if timed else None)
                shown = True
        if not shown:
            self._picture.clear()

    @contextlib.contextmanager
    def _reporting(self, kind: type[Exception] = Exception) -> Iterator[None]:
        """An error in a widget's callback would go to a log that nobody has open."""
        try:
            yield
        except kind as error:
            self._failure.value = _warning(f"{type(error).__name__}: {error}")

    def close(self) -> None:
        """Remove it from the notebook, and free its replay and picture."""
        if getattr(self, "comm", None) is None:
            return
        notebook.drop_references_to(self)
        super().close()
        if self.viewer is not None:
            self.viewer.close()
        for part in (self, *self._parts):
            for widget in (part, part.layout, getattr(part, "style", None)):
                if widget is not None:
                    widget.close()

    def _ipython_display_(self) -> None:
        notebook.show(self, "The explorer needs a running kernel. Run the cell to use it.")

    def __repr__(self) -> str:
        return f"<Explorer of {count_of(len(self._demos), 'episode')}>"


def _menu(options: list[tuple[str, Any]]) -> ipywidgets.Dropdown:
    return ipywidgets.Dropdown(options=options, layout={"width": "auto", "max_width": "16em"})


def _varies(column: pd.Series) -> bool:
    return column.nunique(dropna=False) > 1


def _choices(summary: pd.DataFrame) -> dict[str, list[Any]]:
    """The values of the columns that sort episodes into a few groups."""
    choices = {}
    for name in summary.columns.drop("name"):
        values = summary[name].dropna().unique().tolist()
        named = all(isinstance(value, str | bool) for value in values)
        if named and 1 < len(values) <= _MOST_CHOICES and len(values) < summary[name].count():
            choices[name] = sorted(values, key=str)
    return dict(list(choices.items())[:_MOST_MENUS])


def _players(episode: Episode) -> list[tuple[str, str]]:
    """Each one's account, or else their nick, and their nick. A game with a scene of its own lists
    its players or has none, so its steps stay unread.
    """
    game = game_of(episode)
    nameless = game and game.scene and "players" not in episode.table_names
    accounts, nicks = ({}, {}) if nameless else (accounts_in(episode), names_in(episode))
    return [(accounts.get(actor, f"nick:{nick}"), nick) for actor, nick in nicks.items()]


def _short(value: Any) -> str:
    text = f"{value:,.6g}" if isinstance(value, float) else str(value)
    text = text.encode("utf-8", "replace").decode("utf-8")
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _line(position: int, row: dict[Any, Any], sorted_by: str | None) -> str:
    """Names can repeat, so a line starts with the episode's position in the demos."""
    timed = pd.notna(row["seconds"])
    notes = [f"{row['seconds']:,.0f} s" if timed else count_of(row["frames"], "frame")]
    if sorted_by not in (None, "name", "seconds", "problems") and pd.notna(row[sorted_by]):
        notes.append(f"{sorted_by} {_short(row[sorted_by])}")
    if row["problems"]:
        notes.append(count_of(row["problems"], "problem"))
    return f"{position}: {_short(row['name'])} ({', '.join(notes)})"


def _facts(episode: Episode) -> str:
    facts = "".join(
        f'<span style="display:inline-block;margin-right:1.2em"><span style="opacity:0.65">'
        f"{html.escape(str(key))}</span> {html.escape(_short(value))}</span> "
        for key, value in episode._facts().items()
        if value is not None and key != "name"
    )
    losses = "".join(
        _warning(f"{problem.place}: {problem.what} (lost: {problem.lost})")
        for problem in episode.problems[:_MOST_PROBLEMS]
    )
    return (
        f'<div style="overflow-wrap:anywhere;line-height:1.6;padding:0 0.6em;max-height:11em">'
        f"<b>{html.escape(_short(episode.name))}</b><br>{facts}"
        f"{losses}</div>"
    )


def _warning(text: str) -> str:
    color = "var(--jp-error-color1, #d5481c)"
    return f'<div style="color:{color};line-height:1.6">{html.escape(text)}</div>'
