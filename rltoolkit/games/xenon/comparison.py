"""Two campaigns side by side: what regressed, and where to resume from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError
from rltoolkit.games.xenon import analysis, timing
from rltoolkit.games.xenon.evidence import check_campaign, level_spans, occurrences, warn
from rltoolkit.games.xenon.keys import fold

# Parts of stop reasons that are no fault of the autopilot: told to stop, or out of disk.
_CUT_SHORT = ("frame", "stopat", "interrupt", "operator", "ctrl", "disk")
# Two timings of the same code differ by this much on a busy machine.
_TIMING_NOISE_MS = 5
_TYPES = {
    "measure": "string",
    "level": "Int64",
    "baseline": "float64",
    "candidate": "float64",
    "regressed": "boolean",
    "frame": "Int64",
}


@dataclass(frozen=True)
class _Measure:
    """``find`` gives a ``frame`` and a ``value`` for each occurrence, which ``total`` sums up."""

    name: str
    find: Callable[[Episode], pd.DataFrame]
    total: Callable[[pd.Series], float] = lambda values: values.sum(skipna=False)
    counted: bool = True
    noise: float = 0


def _ones(frames: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"frame": frames, "value": 1.0})


def _stalls(run: Episode) -> pd.DataFrame:
    stalls = analysis.wall_stalls(run)
    return _ones(stalls["start_frame"].fillna(stalls["frame"]))


_MEASURES = (
    _Measure(
        "damage", lambda run: analysis.hits(run).rename(columns={"damage": "value"}), counted=False
    ),
    _Measure("lives lost", lambda run: _ones(occurrences(run, "life_lost")["frame"])),
    _Measure("wall stalls", _stalls),
    _Measure("slowdowns", lambda run: _ones(timing.slowdowns(run)["start_frame"])),
    _Measure(
        "flagged transactions",
        lambda run: _ones(analysis.shop_ledger(run).query("flagged")["frame"]),
    ),
    _Measure(
        "decision p95 ms",
        lambda run: timing.decisions(run).rename(columns={"decision_ms": "value"}),
        total=lambda values: values.quantile(0.95),
        counted=False,
        noise=_TIMING_NOISE_MS,
    ),
)


@dataclass(frozen=True)
class _Stretch:
    """A level, and the first and last frames of it that are compared in each run."""

    level: int | None
    baseline: tuple[int, int]
    candidate: tuple[int, int]
    #: Whether both runs played it from its start to its end.
    whole: bool


def compare(baseline: Episode, candidate: Episode, *, tolerance: float = 0.1) -> pd.DataFrame:
    """What is worse in ``candidate`` than in ``baseline``, over the levels that both played.

    Columns: ``measure``, ``level``, each run's value, ``regressed``, and for a regression the
    candidate's ``frame`` at which it shows and the save to ``resume_from``. ``regressed`` is null
    where the files cannot tell. Counts regress by any rise; damage, frames and times by a rise of
    more than ``tolerance``, a fraction, and the 95th percentile of decision times by 5 ms more.

    A candidate that got less far has regressed; but if it was told to stop, only if it had spent
    over twice the baseline's frames in its last level. If the baseline played only part of a
    level, only that part is compared.
    """
    check_campaign(baseline)
    check_campaign(candidate)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance is a fraction, 0 or more, not {tolerance!r}.")
    rows = list(_progress(baseline, candidate))
    found = {measure: _occurrences(measure, baseline, candidate) for measure in _MEASURES}
    stretches = list(_stretches(baseline, candidate))
    if not stretches:
        raise ValueError(f"{baseline.name} and {candidate.name} have played no level in common.")
    for stretch in stretches:
        if stretch.whole:
            old, new = (last - first + 1 for first, last in (stretch.baseline, stretch.candidate))
            # Nothing tells where the time was lost, so the level's start stands for it.
            began = stretch.candidate[0] + 1
            rows.append(("frames", stretch.level, old, new, new > old * (1 + tolerance), began))
        rows += [_measured(measure, found[measure], stretch, tolerance) for measure in _MEASURES]
    table = pd.DataFrame(rows, columns=list(_TYPES), dtype=object).astype(_TYPES)
    table["frame"] = table["frame"].where(table["regressed"].fillna(False))
    return table.assign(resume_from=analysis.playable_before(candidate, table["frame"]))


def _progress(baseline: Episode, candidate: Episode) -> Iterator[tuple[Any, ...]]:
    reason = candidate.meta["stop_reason"]
    inconclusive = reason is None or any(word in fold(reason) for word in _CUT_SHORT)
    end = candidate.first_frame + candidate.frames - 1
    for measure, key in (("finished", "finished"), ("level reached", "level")):
        old, new = baseline.meta[key], candidate.meta[key]
        worse = None if old is None or new is None else new < old
        if worse and inconclusive and not _had_time(baseline, candidate, key):
            worse = None
        yield measure, None, old, new, worse, end


def _had_time(baseline: Episode, candidate: Episode, key: str) -> bool:
    """Whether a candidate that was cut short spent twice what the baseline needed to go further."""
    ours, theirs = level_spans(candidate), level_spans(baseline)
    if ours.empty or (key == "finished" and not baseline.meta["finished"]):
        return False
    level, start, end = ours.iloc[-1]
    same = theirs[theirs["level"] == level].head(1)
    needed = (same["end_frame"] - same["start_frame"] + 1).sum()
    return bool(needed) and end - start + 1 > 2 * needed


def _stretches(baseline: Episode, candidate: Episode) -> Iterator[_Stretch]:
    old, new = _stays(baseline), _stays(candidate)
    if None in old or None in new:
        old, new = _whole_run(baseline), _whole_run(candidate)
    for level in (level for level in old if level in new):
        (old_first, old_last), (new_first, new_last) = old[level], new[level]
        old_began, old_ended = _covers(baseline, old[level])
        new_began, new_ended = _covers(candidate, new[level])
        # Where the baseline played only part of a level, only that part is compared.
        length = old_last - old_first
        if not old_began and old_ended and new_ended:
            new_first = max(new_first, new_last - length)
        elif not old_began and new_first <= old_first <= new_last:
            new_first = old_first
        if not old_ended:
            new_last = min(new_last, new_first + length)
        whole = old_began and old_ended and new_began and new_ended
        yield _Stretch(level, (old_first, old_last), (new_first, new_last), whole)


def _whole_run(run: Episode) -> dict[int | None, tuple[int, int]]:
    return {None: (run.first_frame, run.first_frame + run.frames - 1)} if run.frames else {}


def _stays(run: Episode) -> dict[int | None, tuple[int, int]]:
    """The first and last frames of the first stay in each level. A finished game loops."""
    spans = level_spans(run).drop_duplicates("level")
    stays = {level: (first, last) for level, first, last in spans.itertuples(index=False)}
    return stays or _whole_run(run)


def _covers(run: Episode, stay: tuple[int, int]) -> tuple[bool, bool]:
    """Whether the run saw the start of this stay's level, and whether it saw its end."""
    resumed = run.meta["start"]["resumed_from"] is not None
    ended = stay[1] < run.first_frame + run.frames - 1
    return stay[0] > run.first_frame or not resumed, bool(ended or run.meta["finished"])


def _occurrences(measure: _Measure, *runs: Episode) -> list[pd.DataFrame | None]:
    tables: list[pd.DataFrame | None] = []
    for run in runs:
        try:
            table = measure.find(run)
        except FormatError as error:
            warn(run, f"{measure.name} was not compared: {error.what}. {error.remedy}")
            table = None
        tables.append(None if table is None or table["frame"].hasnans else table)
    return tables


def _measured(
    measure: _Measure, tables: list[pd.DataFrame | None], stretch: _Stretch, tolerance: float
) -> tuple[Any, ...]:
    parts = [
        None if table is None else table[table["frame"].between(*frames)]
        for table, frames in zip(tables, (stretch.baseline, stretch.candidate), strict=True)
    ]
    old, new = (math.nan if part is None else measure.total(part["value"]) for part in parts)
    if parts[1] is None or math.isnan(old) or math.isnan(new):
        return measure.name, stretch.level, old, new, None, None
    allowed = old if measure.counted else old * (1 + tolerance) + measure.noise
    values = parts[1]["value"]
    # Where it shows: the first frame that slow, or where the total passes the baseline's.
    over = parts[1]["frame"][values >= new if measure.noise else values.cumsum() > old]
    return measure.name, stretch.level, old, new, new > allowed, min(over, default=None)
