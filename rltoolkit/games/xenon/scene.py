"""What `replay` shows of a campaign: its state, two charts, and its timeline in lanes."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning, FormatError
from rltoolkit.games.xenon import analysis, timing
from rltoolkit.games.xenon.evidence import level_spans, occurrences, thresholds_of
from rltoolkit.scene import Bar, Card, Chart, Lane, Scene, Text, gaps_in

_EVENT_COLORS = {
    "damage": "orange",
    "life_lost": "red",
    "boss": "purple",
    "shop": "green",
    "slowdown": "pink",
    "wall_stall": "brown",
    "level": "blue",
}


def _shops(run: Episode) -> pd.DataFrame:
    doors = occurrences(run, "shop_entered", "shop_exited")
    following = doors["frame"].shift(-1).fillna(run.first_frame + run.frames)
    visits = pd.DataFrame({"start_frame": doors["frame"], "end_frame": following - 1})
    return visits[doors["meaning"] == "shop_entered"].assign(text="shop")


def _bosses(run: Episode) -> pd.DataFrame:
    sections = analysis.boss_sections(run)
    return sections.assign(text=sections["completed"].map({True: "boss", False: "not completed"}))


def _slowdowns(run: Episode) -> pd.DataFrame:
    periods = timing.slowdowns(run)
    text = "#" + periods["slowdown"].astype("string")
    return periods.assign(end_frame=periods["last_slow_frame"], text=text)


def _stalls(run: Episode) -> pd.DataFrame:
    stalls = analysis.wall_stalls(run)
    starts = stalls["start_frame"].fillna(stalls["frame"])
    ends = stalls["end_frame"].fillna(stalls["frame"])
    return stalls.assign(start_frame=starts, end_frame=ends, text="stall")


def _levels(run: Episode) -> pd.DataFrame:
    spans = level_spans(run)
    return spans.assign(text="level " + spans["level"].astype("string"))


_LANES: dict[str, tuple[Callable[[Episode], pd.DataFrame], str]] = {
    "level": (_levels, "blue"),
    "boss": (_bosses, "purple"),
    "shop": (_shops, "green"),
    "slowdown": (_slowdowns, "pink"),
    "wall stall": (_stalls, "brown"),
}


def lanes(run: Episode) -> list[Lane]:
    """The timeline's stretches, for each kind that the files show any of."""
    found = []
    for label, (find, color) in _LANES.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DataWarning)
                table = find(run).dropna(subset="start_frame")
        except FormatError:
            continue
        starts = table["start_frame"].astype("int64")
        durations = (table["end_frame"].fillna(starts).astype("int64") - starts + 1).clip(lower=1)
        if len(table):
            spans = pd.DataFrame({"frame": starts, "duration": durations, "text": table["text"]})
            found.append(Lane(label, spans, color))
    return found


def scene(run: Episode) -> Scene:
    steps = run.steps
    # With no trace, the events still give the state at their own frames.
    state = run.events.dropna(subset="frame") if steps.empty else steps
    if "loading" in steps:
        state = steps[~steps["loading"].fillna(False)]

    def known(column: str) -> tuple[pd.Series, pd.Series]:
        rows = state.dropna(subset=column)
        return rows["frame"], rows[column]

    def texts(*columns: str) -> list[Text | Bar]:
        return [Text(column, *known(column)) for column in columns if has(column)]

    def has(column: str) -> bool:
        return column in state and bool(state[column].count())

    ship, charts = texts("lives", "cash", "score"), []
    if has("health"):
        ship.insert(0, Bar("health", *known("health")))
        charts.append(Chart("health", *known("health"), color="green"))
    if has("decision_ms"):
        slow = thresholds_of(run).slow_frame_ms
        charts.append(Chart("decision", steps["frame"], steps["decision_ms"], "ms", limit=slow))
    saves = analysis.resumable_saves(run)
    resume = Text("save", saves["frame"], saves["path"].str.rsplit("/").str[-1])
    events = analysis.timeline(run).dropna(subset="frame")
    types = events["type"].astype("string").fillna("unnamed")
    colors = {
        name: next((c for start, c in _EVENT_COLORS.items() if name.startswith(start)), "grey")
        for name in types.unique()
    }
    return Scene(
        headline=[Text("level", *known("level"))] if has("level") else [],
        cards=[Card("Player", ship), Card("Autopilot", [*texts("tactic", "enemies"), resume])],
        charts=charts,
        lanes=lanes(run),
        events=events.assign(type=types, color=types.map(colors)),
        gaps=None if steps.empty else gaps_in(steps["frame"], run.first_frame, run.frames),
    )
