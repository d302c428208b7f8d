"""Checking a campaign's event log against its trace, since either can be cut between two lines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rltoolkit._files.inputs import File
from rltoolkit.episode import count_of
from rltoolkit.errors import Problem

# How many frames apart a logger might put an event and the row that shows it.
_SLACK = 2
# The trace of a running campaign may lag this far behind its log.
_LAG = 60
_SURELY_LOGGED = ("damage", "life_lost")
_LATER = "If the run goes on, load it later; otherwise copy the file again."


def gaps_in_log(
    events: pd.DataFrame, steps: pd.DataFrame, file: File, problems: list[Problem]
) -> list[list[int]]:
    """The first and last frame of each stretch in which the log lacks what the trace shows.

    A game need not log everything. So the lack of an event counts only if the log has others of
    its kind, or if it is a hit or a death and the log had ended before the first of them.
    """
    logged = events.dropna(subset="frame")
    if len(logged) < len(events) or events["type"].hasnans:  # Reported as such.
        return []
    frames = np.unique(logged["frame"].to_numpy("int64"))
    missing = np.zeros(0, "int64")
    for meaning, shown in _shown_by_trace(steps):
        own = logged["frame"][logged["meaning"].isin([meaning])].to_numpy("int64")
        ended = not len(frames) or (shown > frames[-1] + _SLACK).all()
        if len(own) or (ended and meaning in _SURELY_LOGGED):
            near = np.add.outer(own, np.arange(-_SLACK, _SLACK + 1))
            missing = np.union1d(missing, shown[~np.isin(shown, near)])
    if not len(missing):
        return []
    what = "it lacks events that the trace shows, so the analysis derives them from the trace"
    lost = f"at least {count_of(len(missing), 'event')}"
    if not _loss_of_rest_is_known(file, problems):
        problems.append(Problem(str(file), f"frame {missing[0]}", what, lost, _LATER))
    edges = [int(steps["frame"].iloc[0]), *frames.tolist(), int(steps["frame"].iloc[-1])]
    return [edges[at : at + 2] for at in np.unique(np.searchsorted(frames, missing))]


def check_end_of_trace(
    events: pd.DataFrame, steps: pd.DataFrame, file: File, problems: list[Problem]
) -> None:
    logged, last = events["frame"].dropna(), int(steps["frame"].iloc[-1])
    reported = _loss_of_rest_is_known(file, problems)
    if len(logged) and (beyond := int(logged.max()) - last) > _LAG and not reported:
        what, lost = "the trace ends here, but events go on", f"at least {beyond:,} frames"
        problems.append(Problem(str(file), f"frame {last}", what, lost, _LATER))


def _loss_of_rest_is_known(file: File, problems: list[Problem]) -> bool:
    return any(p.file == str(file) and p.lost == "the rest of the file" for p in problems)


def _shown_by_trace(steps: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """For each event that one row shows beyond doubt, its frames."""
    names = ["health", "lives", "level", "shop", "loading"]
    values = steps.reindex(columns=names).astype("float64")
    # Health and lives read 0 on a loading screen, which a trace need not mark.
    playing = (values["loading"] != 1) & (values["lives"] != 0)
    change = values.where(playing).diff()
    in_level = change["level"].fillna(0) == 0
    shown = {
        "damage": (change["health"] < 0) & in_level & (values["shop"] != 1),
        "life_lost": (change["lives"] < 0) & in_level,
        "level_changed": values["level"][playing].dropna().diff().fillna(0) != 0,
        "shop_entered": change["shop"] > 0,
    }
    for meaning, rows in shown.items():
        yield meaning, steps["frame"][rows.index[rows]].to_numpy("int64")
