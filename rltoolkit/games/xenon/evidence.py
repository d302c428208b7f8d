"""What a campaign's files can show: its recorded events, or else those that its trace implies.

A table is empty only if the files show that nothing happened. A log that is missing, or that uses
names we do not know, cannot show that.
"""

from __future__ import annotations

import warnings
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
_ROWS_AT_ONCE = 10_000
_implied: WeakKeyDictionary[Episode, pd.DataFrame] = WeakKeyDictionary()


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


def _derive(run: Episode, thresholds: Thresholds) -> pd.DataFrame:
    saves = run.table("checkpoints").dropna(subset=["frame", "path"])
    watcher = Monitor(
        thresholds,
        checkpoints=saves[["frame", "path", "playable"]].itertuples(index=False),
        start_save=START_SAVE if (saves["path"] == START_SAVE).any() else None,
        recording=f"{run.name}.jsonl",
    )
    return events_table(list(watch(watcher, plain_rows(run.steps))), Vocabulary.of())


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

    If the log has gaps, or has no ``meaning`` event but may have missed some, events are derived
    from the trace, with a warning. Raises `FormatError` if the trace cannot tell either.
    """
    check_campaign(run)
    events = _with_gaps_filled(run, [meaning, *companions])
    if not (events["meaning"] == meaning).any() and (doubt := _doubt(run, meaning)):
        if not _derivable(run, meaning):
            seen = listed(run.meta["keys"]["trace"])
            what = f"{meaning} is unknown: {doubt}, and the trace cannot tell (keys seen: {seen})"
            raise FormatError(run.name, "events", what, mapping_remedy(meaning, "events"))
        events = _implied_by_trace(run)
        if (events["meaning"] == meaning).any():
            warn(run, f"{meaning} was derived from the trace, because {doubt}.")
    return with_levels(run, events[events["meaning"].isin([meaning, *companions])])


def _implied_by_trace(run: Episode) -> pd.DataFrame:
    if run not in _implied:
        _implied[run] = _derive(run, thresholds_of(run))
    return _implied[run]


def _with_gaps_filled(run: Episode, meanings: list[str]) -> pd.DataFrame:
    """The recorded events and, where the reader found the log to have gaps, the trace's."""
    wanted = [meaning for meaning in meanings if meaning not in run.meta.get("derived", [])]
    if not (wanted and (gaps := run.meta.get("event_gaps"))):
        return run.events
    if unknown := [meaning for meaning in wanted if not _derivable(run, meaning)]:
        warn(run, f"the event log has gaps, in which the trace cannot show {listed(unknown)}.")
    implied = _implied_by_trace(run)
    implied = implied[implied["meaning"].isin(set(wanted).difference(unknown))]
    starts, ends = np.array(gaps).T
    gap = np.searchsorted(starts, implied["frame"], side="right") - 1
    logged = set(zip(run.events["frame"], run.events["meaning"].fillna(""), strict=True))
    new = [pair not in logged for pair in zip(implied["frame"], implied["meaning"], strict=True)]
    implied = implied[(gap >= 0) & (implied["frame"] <= ends[gap]) & np.array(new, bool)]
    if implied.empty:
        return run.events
    warn(run, f"{len(implied):,} events were derived from the trace, because the log has gaps.")
    return pd.concat([run.events, implied], ignore_index=True)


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
