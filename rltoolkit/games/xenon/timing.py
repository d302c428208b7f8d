"""How long the autopilot took to decide."""

from __future__ import annotations

import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.xenon.evidence import (
    SLOWDOWN_EVENTS,
    check_campaign,
    lacking,
    occurrences,
    thresholds_of,
    unlogged,
    warn_if_null,
    with_levels,
)
from rltoolkit.games.xenon.keys import listed

_FINAL_STATES = {"slowdown_ended": "ended", "slowdown_unfinished": "unfinished"}


def slowdowns(run: Episode) -> pd.DataFrame:
    """A row for each period of slow decisions, in its latest state.

    Columns: ``slowdown`` (its number), ``state`` (``ongoing``, ``ended`` or ``unfinished``),
    ``level``, ``start_frame``, ``last_slow_frame``, ``peak_ms``, ``peak_frame``, the starting
    ``tactic``, and the ``checkpoint`` that was nearest at its onset.
    """
    check_campaign(run)
    logged = run.events[run.events["meaning"].isin(SLOWDOWN_EVENTS)]
    silent = logged.empty and run.table("slowdowns").empty
    if silent or unlogged(run)["meaning"].isin(SLOWDOWN_EVENTS).any():
        logged = occurrences(run, *SLOWDOWN_EVENTS)
    warnings = with_levels(run, pd.concat([run.table("slowdowns"), logged], ignore_index=True))
    started = (warnings["meaning"] == "slowdown_started").fillna(False)
    onset = warnings["start_frame"].fillna(warnings["frame"].astype("Int64").where(started).ffill())
    periods = warnings.assign(start_frame=onset, state=warnings["meaning"].map(_FINAL_STATES))
    table = periods.groupby("start_frame", dropna=False, as_index=False).agg(
        slowdown=("slowdown", "first"),
        state=("state", "last"),
        level=("level", "first"),
        last_slow_frame=("last_slow_frame", "max"),
        peak_ms=("peak_ms", "max"),
        peak_frame=("peak_frame", "last"),
        tactic=("tactic", "first"),
        checkpoint=("checkpoint", "first"),
    )
    table["state"] = table["state"].astype("string").fillna("ongoing")
    table["slowdown"] = table["slowdown"].fillna(pd.Series(table.index + 1))
    table.insert(3, "start_frame", table.pop("start_frame"))
    warn_if_null(run, table["peak_ms"], "slowdowns do not give their peak", "peak_ms")
    return table


def decisions(
    run: Episode, start: int | None = None, stop: int | None = None, timings: str | None = None
) -> pd.DataFrame:
    """The measured frames from ``start`` to ``stop``: frame, level, tactic and decision_ms."""
    check_campaign(run)
    if start is not None and stop is not None and start > stop:
        raise ValueError(f"The range of frames starts at {start}, after its end at {stop}.")
    offline = run.table("timings")
    passes = list(offline["file"].unique())
    if timings is None and "decision_ms" not in run.steps and len(passes) == 1:
        timings = passes[0]
    if timings is not None and timings not in passes:
        raise ValueError(f"{run.name} has no timings file {timings!r}. It has: {listed(passes)}.")
    source = run.steps if timings is None else offline[offline["file"] == timings]
    if "decision_ms" not in source or not source["decision_ms"].count():
        choice = f" (or choose timings= from {listed(passes)})" if passes and not timings else ""
        raise lacking(run, f"no decision times were found{choice}", "decision_ms")
    return _in_range(run, source, start, stop)


def _in_range(
    run: Episode, source: pd.DataFrame, start: int | None, stop: int | None
) -> pd.DataFrame:
    table = source.reindex(columns=["frame", "level", "tactic", "decision_ms"])
    table = table.dropna(subset=["frame", "decision_ms"])
    if start is not None:
        table = table[table["frame"] >= start]
    if stop is not None:
        table = table[table["frame"] <= stop]
    return with_levels(run, table.astype({"frame": "int64", "level": "Int64", "tactic": "string"}))


def profile(
    run: Episode,
    start: int | None = None,
    stop: int | None = None,
    *,
    by: str = "tactic",
    timings: str | None = None,
) -> pd.DataFrame:
    """Decision times from frame ``start`` to ``stop`` inclusive: ``all``, then each of ``by``.

    Columns: ``frames``, ``slow`` (at or over the run's threshold), ``mean_ms``, ``median_ms``,
    ``p95_ms``, ``max_ms``, and ``share`` of the total time. They are the trace's live times, or
    those of the offline pass whose file is named by ``timings``.
    """
    if by not in ("tactic", "level"):
        raise ValueError(f"by is {by!r}; choose 'tactic' or 'level'.")
    table = decisions(run, start, stop, timings)
    times, slow = table["decision_ms"], thresholds_of(run).slow_frame_ms
    groups = [(str(name), group) for name, group in times.groupby(table[by])]
    if by == "tactic":
        groups.sort(key=lambda named: -named[1].sum())
    groups.insert(0, ("all", times))
    rows = [
        {
            "frames": len(group),
            "slow": int((group >= slow).sum()),
            "mean_ms": group.mean(),
            "median_ms": group.median(),
            "p95_ms": group.quantile(0.95),
            "max_ms": group.max(),
            "share": group.sum() / total if (total := times.sum()) else float("nan"),
        }
        for _, group in groups
    ]
    return pd.DataFrame(rows, index=pd.Index([name for name, _ in groups], name=by))


def hotspots(
    run: Episode,
    start: int | None = None,
    stop: int | None = None,
    *,
    top: int = 10,
    timings: str | None = None,
) -> pd.DataFrame:
    """The slowest frames of a range, as in `profile`: frame, level, tactic and decision_ms.

    For a run with no trace they come from ``live-hotspots.json``.
    """
    check_campaign(run)
    if top < 1:
        raise ValueError(f"top must be 1 or more, not {top}.")
    live = run.table("hotspots")
    if timings is None and "decision_ms" not in run.steps and live["decision_ms"].count():
        table = _in_range(run, live, start, stop)
    else:
        table = decisions(run, start, stop, timings)
    return table.nlargest(top, "decision_ms").reset_index(drop=True)
