"""Cutting a log into runs, and accounting for the frames that it lacks or repeats."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

import numpy as np

from rltoolkit.episode import count_of
from rltoolkit.errors import Problem
from rltoolkit.games.ntt.files import part_number
from rltoolkit.games.ntt.reader.log import Log, Note

_RESTORE = "Restore the file from a backup, if there is one."
_MOST_GAPS_LISTED = 100


@dataclass
class Run:
    """The rows of a log that make one episode."""

    rows: np.ndarray
    notes: list[Note] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: Whether it began, or ended, with a quick restart that the original recorder did not notice.
    restarted: bool = False
    abandoned: bool = False


def split_runs(log: Log) -> list[Run]:
    """The log's runs in order, each with its notes and problems."""
    rows, repeats = _without_repeats(log, np.flatnonzero(np.isfinite(log.rows["frame"])))
    if not len(rows):
        return []
    order = _order(log)[rows]
    joined = np.diff(order) <= 0
    restarts = ~joined & np.isnan(log.rows["east"][rows[1:]])  # Our recorder starts a new file.
    restarts &= (np.diff(log.rows["kills"][rows]) < 0) | (np.diff(log.rows["level"][rows]) < 0)
    cuts = np.flatnonzero(joined | restarts)
    runs = [Run(piece) for piece in np.split(rows, cuts + 1)]
    for position, cut in enumerate(cuts):
        runs[position].abandoned = runs[position + 1].restarted = bool(restarts[cut])

    starts = [int(run.rows[0]) for run in runs]

    def run_at(row: int) -> Run:
        return runs[max(bisect_right(starts, row) - 1, 0)]

    for note in log.notes:
        run_at(note.row - ("end" in note.content)).notes.append(note)
    runs[0].problems += log.problems
    lost_lines = sorted(row for fault in log.faults if fault.unit == "line" for row in fault.rows)
    for run in runs:
        run.problems += _gaps(log, run, lost_lines)
    for fault, problem in zip(log.faults, fault_problems(log), strict=True):
        run_at(fault.rows[0] - (fault.unit == "line")).problems.append(problem)
    if len(repeats):
        what, remedy = "rows are repeated, and were read once", "Join each part only once."
        run_at(repeats[0]).problems.append(_at_row(log, repeats[0], what, "nothing", remedy))
    if log.unknown_keys:
        keys = ", ".join(key[:40] for key in list(log.unknown_keys)[:10])
        row = min(log.unknown_keys.values())
        remedy = "They come from a changed recorder; read them from the file yourself."
        problem = _at_row(log, row, f"unknown keys {keys}", "their values", remedy)
        run_at(row).problems.append(problem)
    if len(log.files) > 1 and _ends_in_blank_file(log):
        problem = Problem(
            str(log.files[-1]), "start", "the last part is empty", "its rows", _RESTORE
        )
        runs[-1].problems.append(problem)
    return runs


def fault_problems(log: Log) -> list[Problem]:
    return [
        Problem(str(f.file), f"line {f.line}", f.what, count_of(len(f.rows), f.unit), _RESTORE)
        for f in log.faults
    ]


def _at_row(log: Log, row: int, what: str, lost: str, remedy: str) -> Problem:
    place = f"frame {log.rows['frame'][row]:.0f}"
    return Problem(str(log.files[log.row_files[row]]), place, what, lost, remedy)


def _order(log: Log) -> np.ndarray:
    """A sort key that rises from row to row within a run, in co-op too."""
    return log.rows["frame"] * 16 + log.rows["actor"]


def _without_repeats(log: Log, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop rows that repeat earlier ones of their run, as when a part is joined twice."""
    order = _order(log)[rows]
    if (np.diff(order) > 0).all():
        return rows, rows[:0]
    starts_again = np.r_[False, np.diff(order) <= 0] & (log.rows["frame"][rows] == 0)
    table = np.stack([np.cumsum(starts_again), *(v[rows] for v in log.rows.values())], axis=1)
    _, firsts = np.unique(table.view(f"V{table.strides[0]}").ravel(), return_index=True)
    return rows[np.sort(firsts)], np.delete(rows, firsts)


def _gaps(log: Log, run: Run, lost_lines: list[int]) -> list[Problem]:
    frames = log.rows["frame"][run.rows]
    missing = np.diff(frames, prepend=frames[0] - 1 if run.restarted else -1) - 1
    problems: list[Problem] = []
    positions = np.flatnonzero(missing > 0).tolist()
    for listed, position in enumerate(positions):
        row, count = int(run.rows[position]), int(missing[position])
        if len(problems) == _MOST_GAPS_LISTED:
            rest = positions[listed:]
            lost = count_of(int(missing[rest].sum()), "frame")
            return [*problems, _at_row(log, row, f"{len(rest):,} more gaps", lost, _RESTORE)]
        previous = int(run.rows[position - 1]) if position else row - 1
        if bisect_right(lost_lines, row) - bisect_left(lost_lines, previous + 1) >= count:
            continue  # The torn lines' own problem accounts for it.
        what = f"frames {frames[position] - count:.0f} to {frames[position] - 1:.0f} are missing"
        part = part_number(log.files[log.row_files[row]])
        earlier = part_number(log.files[log.row_files[previous]]) if position else -1
        if part is not None and earlier is not None and part > earlier + 1:
            first, last = earlier + 1, part - 1
            what += f" with part {first}" if first == last else f" with parts {first} to {last}"
        remedy = "Put every part of the recording in one folder, and load the folder."
        problems.append(_at_row(log, row, what, count_of(count, "frame"), remedy))
    return problems


def _ends_in_blank_file(log: Log) -> bool:
    last = log.files[-1]
    heard_from = [*(note.file for note in log.notes[-1:]), *(fault.file for fault in log.faults)]
    reported = any(problem.file == str(last) for problem in log.problems)
    return log.row_files[-1] != len(log.files) - 1 and last not in heard_from and not reported
