"""Checking a campaign's event log against its trace, since either can lose whole lines."""

from __future__ import annotations

from collections.abc import Iterator

from rltoolkit.episode import Episode, count_of, some_of
from rltoolkit.errors import Problem
from rltoolkit.game import Recording
from rltoolkit.games.xenon import layout
from rltoolkit.games.xenon.evidence import unlogged
from rltoolkit.games.xenon.keys import DOCUMENTED_EVENTS

# The trace of a running campaign may lag this far behind its log.
_LAG = 60
_SURELY_LOGGED = frozenset({"damage", "life_lost"})
_LATER = "If the run goes on, load it later; otherwise copy the file again."


def check(run: Episode, recording: Recording) -> None:
    """Add to its problems where the two disagree, and to its meta the frames that the log lacks."""
    files = {layout.role_of(file, recording.name): str(file) for file in recording.files}
    cut = {problem.file for problem in run.problems if problem.lost == "the rest of the file"}
    found = list(_disagreements(run, files)) if "events" in files else []
    if "trace" not in files and len(run.events):
        folder, remedy = str(layout.folder_of(recording)), "Copy the run's trace into its folder."
        lost = f"the steps of {count_of(run.frames, 'frame')}"
        found.append(Problem(folder, "trace", f"{recording.name}.jsonl is missing", lost, remedy))
    run.problems += tuple(problem for problem in found if problem.file not in cut)


def _disagreements(run: Episode, files: dict[str | None, str]) -> Iterator[Problem]:
    if run.steps.empty or run.events["frame"].hasnans or run.events["type"].hasnans:
        return  # Each is reported as such.
    lacking = unlogged(run)
    # A game need not log every kind, and may give one a name that we do not know.
    expected = {*run.events["meaning"].dropna(), *DOCUMENTED_EVENTS}
    ended = lacking["frame"] > run.events["frame"].to_numpy().max(initial=-1)
    if not run.events["meaning"].hasnans:
        expected |= {"boss_detected", *_SURELY_LOGGED.intersection(lacking["meaning"][ended])}
    lacking = lacking[lacking["meaning"].isin(expected)]
    if len(lacking):
        run.meta["event_gaps"] = [[frame, frame] for frame in lacking["frame"].unique().tolist()]
        shown = some_of(lacking["meaning"] + " at frame " + lacking["frame"].astype(str))
        what = f"it lacks events that the trace shows, so the analysis derives them: {shown}"
        place, lost = f"frame {lacking['frame'].iloc[0]}", count_of(len(lacking), "logged event")
        yield Problem(files["events"], place, what, lost, _LATER)
    last = int(run.steps["frame"].iloc[-1])
    if (beyond := run.events["frame"].to_numpy().max(initial=0) - last) > _LAG:
        what, lost = "the trace ends here, but events go on", f"at least {beyond:,} frames"
        yield Problem(files["trace"], f"frame {last}", what, lost, _LATER)
