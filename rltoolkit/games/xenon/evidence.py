"""What a campaign's files can show: its recorded events, and those that its trace implies.

A table is empty only if the files show that nothing happened. A log that is missing, or that uses
names we do not know, cannot show that.
"""

from __future__ import annotations

import warnings
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning, FormatError
from rltoolkit.games.xenon.keys import (
    DOCUMENTED_EVENTS,
    Vocabulary,
    convert,
    listed,
    mapping_remedy,
)
from rltoolkit.games.xenon.monitoring import Monitor, Thresholds, watch
from rltoolkit.games.xenon.reader.records import events_table
from rltoolkit.games.xenon.reader.saves import START_SAVE

SLOWDOWN_EVENTS = tuple(f"slowdown_{s}" for s in ("started", "continuing", "ended", "unfinished"))

# The columns of the trace without which the monitor cannot see each event; "a|b" is either.
_NEEDS = {
    **dict.fromkeys(SLOWDOWN_EVENTS, "decision_ms"),
    "damage": "health|damage",
    "life_lost": "lives",
    "level_changed": "level",
    "boss_detected": "boss",
    "boss_section_completed": "boss shop",
    "local_threats_cleared": "enemies",
    "shop_entered": "shop",
    "shop_exited": "shop",
    "shop_transaction": "ack cash",
    "wall_stall": "x y wall_contact moving|input",
    "final_completion": "ending shop level",
}
# The log is not held to these: they depend on a clock or on a guess, or are in the result.
_UNCHECKED = ("local_threats_cleared", "final_completion", *SLOWDOWN_EVENTS[1::2])
# The monitor has nothing to say of a row in which these are as they were, but at a wall or a wait.
_STATE = ("health", "lives", "level", "boss", "shop", "loading", "active", "ending", "ack", "item")
# How many frames apart a logger might put an event and the row that shows it.
_SLACK = 2
_ROWS_AT_ONCE = 10_000
_unlogged: WeakKeyDictionary[Episode, pd.DataFrame] = WeakKeyDictionary()


def check_campaign(run: Episode) -> None:
    if not isinstance(run, Episode) or run.game != "xenon":
        raise ValueError(f"Expected one campaign, such as load(folder)[0], but got {run!r:.100}.")


def plain_rows(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Rows of Python values, with None for nulls."""
    names = list(table.columns)
    for start in range(0, len(table), _ROWS_AT_ONCE):
        part = table.iloc[start : start + _ROWS_AT_ONCE]
        columns = [part[name].to_numpy(object, na_value=None).tolist() for name in names]
        yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def thresholds_of(run: Episode) -> Thresholds:
    """The thresholds in the run's manifest, or else Xenon's defaults."""
    manifest = run.meta["documents"]["manifest"]
    stored = run.meta.get("thresholds", manifest.get("thresholds", manifest))
    settings = {}
    for name, setting in Thresholds.__dataclass_fields__.items():
        kind: Any = "whole" if setting.type == "int" else "number"
        if isinstance(stored, dict) and (convert(stored.get(name), kind) or 0) > 0:
            settings[name] = convert(stored[name], kind)
    return Thresholds(**settings)


def _derivable(run: Episode, meaning: str) -> bool:
    needs = _NEEDS[meaning].split()
    return all(any(column in run.steps for column in need.split("|")) for need in needs)


def _telling_rows(steps: pd.DataFrame, limits: Thresholds) -> pd.DataFrame:
    """As few rows as give the monitor's events, since it takes longer over one than reading did."""
    frames = steps["frame"].to_numpy()

    def numbers(name: str) -> np.ndarray:
        return steps[name].to_numpy(float, na_value=np.nan) if name in steps else frames * np.nan

    def near(rows: np.ndarray, before: int, after: int) -> np.ndarray:
        first, last = np.searchsorted(frames[rows], [frames - after, frames + before + 1])
        return np.asarray(first < last)

    def changes(values: Any) -> np.ndarray:
        return np.diff(pd.factorize(values)[0], prepend=-2) != 0

    at_wall = near(numbers("wall_contact") > 0, limits.stall_frames, limits.stall_frames)
    times = numbers("decision_ms")
    measured = np.cumsum(~np.isnan(times))
    last_slow = np.maximum.accumulate(np.where(times >= limits.slow_frame_ms, measured, -np.inf))
    telling = at_wall | (measured - last_slow <= limits.recovery_frames) | (numbers("damage") > 0)
    telling |= near(changes(np.sign(numbers("enemies"))), 0, limits.cleared_frames + 1)
    for name in steps.columns.intersection([*_STATE, "item_type"]):
        telling |= near(changes(steps[name]), 0, limits.cleared_frames * (name == "boss"))
    telling[-1:] = True
    kept = telling | np.roll(telling, 1) | np.roll(telling, -1)
    rows = steps[kept]
    return rows.assign(x=rows["x"].where(at_wall[kept])) if "x" in rows else rows


def _derive(run: Episode, thresholds: Thresholds) -> pd.DataFrame:
    saves = run.table("checkpoints").dropna(subset=["frame", "path"])
    watcher = Monitor(
        thresholds,
        checkpoints=saves[["frame", "path", "playable"]].itertuples(index=False),
        start_save=START_SAVE if (saves["path"] == START_SAVE).any() else None,
        recording=f"{run.name}.jsonl",
    )
    return events_table(
        list(watch(watcher, plain_rows(_telling_rows(run.steps, thresholds)))), Vocabulary.of()
    )


def rederive(run: Episode, **thresholds: Any) -> Episode:
    """A copy of a campaign whose events the monitor has derived again from its trace.

    The thresholds are `monitor`'s, and those not given stay as they were. Recorded events that
    the trace's columns cannot show are kept.
    """
    check_campaign(run)
    if run.steps.empty:
        raise lacking(run, "events cannot be derived without a trace", "frame")
    settings = {**vars(thresholds_of(run)), **thresholds}
    derived = _derive(run, Thresholds(**settings))
    meanings = [meaning for meaning in _NEEDS if _derivable(run, meaning)]
    kept = run.events[~run.events["meaning"].isin(meanings)]
    derived = derived[derived["meaning"].isin(meanings)]
    events = pd.concat([derived, kept]).sort_values("frame", kind="stable", ignore_index=True)
    events["type"] = events["type"].astype(object).astype("category")
    tables = {name: run.table(name) for name in run.table_names} | {"events": events}
    if SLOWDOWN_EVENTS[0] in meanings:
        tables["slowdowns"] = events[events["meaning"].isin(SLOWDOWN_EVENTS)].reset_index(drop=True)
    inferred = {**run.meta["inferred"], "events": f"Derived from the trace: {listed(meanings)}."}
    return Episode(
        run.game,
        run.name,
        frames=run.frames,
        first_frame=run.first_frame,
        fps=run.fps,
        tables=tables,
        meta={**run.meta, "thresholds": settings, "derived": meanings, "inferred": inferred},
        problems=run.problems,
        files=run.files,
    )


def occurrences(run: Episode, meaning: str, *companions: str) -> pd.DataFrame:
    """The events with any of these meanings, in frame order, each with its level.

    Those that the log lacks are derived from the trace, with a warning. Raises `FormatError` if the
    log has no ``meaning`` event but may have missed some, and the trace cannot tell.
    """
    check_campaign(run)
    meanings = [meaning, *companions]
    events, derived = (t[t["meaning"].isin(meanings)] for t in (run.events, unlogged(run)))
    doubt = None if (events["meaning"] == meaning).any() else _doubt(run, meaning)
    if doubt and not _derivable(run, meaning):
        seen = listed(run.meta["keys"]["trace"])
        what = f"{meaning} is unknown: {doubt}, and the trace cannot tell (keys seen: {seen})"
        raise FormatError(run.name, "events", what, mapping_remedy(meaning, "events"))
    if run.meta.get("event_gaps") and not _derivable(run, meaning):
        warn(run, f"the event log has gaps, in which the trace cannot show {meaning}.")
    if len(derived):
        cause = doubt or "the log has gaps"
        warn(run, f"{derived['meaning'].iloc[0]} was derived from the trace, because {cause}.")
        events = pd.concat([events, derived], ignore_index=True) if len(events) else derived
    return with_levels(run, events)


def unlogged(run: Episode) -> pd.DataFrame:
    """The events that the trace shows, and that neither the log nor that of slowdowns has."""
    if run in _unlogged:
        return _unlogged[run]
    limits = thresholds_of(run)
    implied, absent = _derive(run, limits), []
    logs = pd.concat([log[["frame", "meaning"]] for log in (run.events, run.table("slowdowns"))])
    for meaning, shown in implied.groupby("meaning"):
        logged = logs["frame"][logs["meaning"].isin([meaning])]
        if meaning in _UNCHECKED or logged.hasnans or not _derivable(run, str(meaning)):
            continue
        # Xenon may call a stall after fewer contacts, or more.
        slack = limits.stall_frames if meaning == "wall_stall" else _SLACK
        absent += _unmatched(shown["frame"], sorted(logged), slack)
    started = implied.loc[absent].query("meaning == 'slowdown_started'")["start_frame"]
    whole = implied["meaning"].isin(SLOWDOWN_EVENTS) & implied["start_frame"].isin(started)
    _unlogged[run] = implied[implied.index.isin(absent) | whole]
    return _unlogged[run]


def _unmatched(shown: pd.Series, logged: list[int], slack: int) -> list[Any]:
    """The labels of the shown frames that are left when each logged one has answered for one."""
    rest = Counter(logged)
    inexact = []
    for label, frame in shown.items():
        if rest[frame]:
            rest[frame] -= 1
        else:
            inexact.append((label, frame))
    waiting, left = deque(sorted(rest.elements())), []
    for label, frame in inexact:
        while waiting and waiting[0] < frame - slack:
            waiting.popleft()
        if waiting and waiting[0] <= frame + slack:
            waiting.popleft()
        else:
            left.append(label)
    return left


def _doubt(run: Episode, meaning: str) -> str | None:
    """Why the lack of such an event in the log does not show that none happened."""
    events, derived = run.events, run.meta.get("derived", [])
    if meaning in derived:
        return None
    events = events[~events["meaning"].isin(derived)]
    if events.empty:
        return "no events were recorded"
    if events["type"].hasnans:
        return f"some events have no name (keys seen: {listed(run.meta['keys']['events'])})"
    unknown = events["type"][events["meaning"].isna()]
    if len(unknown) and meaning not in DOCUMENTED_EVENTS:
        return f"no event has that name, and these were not recognised: {listed(unknown)}"
    if meaning == "damage" and "health" in run.steps and (run.steps["health"].diff() < 0).any():
        return "no event has that name, though health falls"
    return None


def with_levels(run: Episode, table: pd.DataFrame) -> pd.DataFrame:
    """``table`` in frame order, with each missing level taken from the trace or other events."""
    table = table.sort_values("frame", kind="stable", ignore_index=True)
    missing = table["level"].isna() & table["frame"].notna()
    if missing.any() and len(starts := level_spans(run)):
        frames = table["frame"][missing].to_numpy("int64")
        span = np.searchsorted(starts["start_frame"], frames, side="right") - 1
        table.loc[missing, "level"] = starts["level"].array.take(span, allow_fill=True)
    return table


def level_spans(run: Episode) -> pd.DataFrame:
    """A row for each stay in a level: ``level``, ``start_frame`` and ``end_frame`` (its last)."""
    source = run.steps if "level" in run.steps else run.events
    known = source[["frame", "level"]].dropna().astype("int64")
    if "loading" in source and source is run.steps:
        known = known[~source["loading"].fillna(False)[known.index]]
    known = known.sort_values("frame", kind="stable")
    firsts = known[known["level"].diff() != 0]
    starts = firsts["frame"].to_numpy()
    ends = np.append(starts[1:], run.first_frame + run.frames)[: len(starts)] - 1
    levels = pd.array(firsts["level"], "Int64")
    return pd.DataFrame({"level": levels, "start_frame": starts, "end_frame": ends})


def lacking(run: Episode, what: str, key: str) -> FormatError:
    if not (seen := run.meta["keys"]["trace"]):
        remedy = "Check that the run's trace file was copied with it."
        return FormatError(run.name, "trace", f"{what}, and the run has no trace", remedy)
    what += f"; keys seen: {listed(seen)}"
    return FormatError(run.name, "trace", what, mapping_remedy(key))


def warn_if_null(run: Episode, values: pd.Series, what: str, key: str) -> None:
    if count := values.isna().sum():
        seen = listed(run.meta["keys"]["events"] or run.meta["keys"]["slowdowns"])
        warn(run, f"{count:,} {what}; keys seen: {seen}. {mapping_remedy(key)}")


def warn(run: Episode, text: str) -> None:
    warnings.warn(f"{run.name}: {text}", DataWarning, stacklevel=4)
