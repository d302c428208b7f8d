"""From a recording's files to episodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem, check_format_version
from rltoolkit.game import Recording
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.reader import dialects, tables
from rltoolkit.games.ntt.reader.copies import distinct_recordings
from rltoolkit.games.ntt.reader.inputs import recorded_inputs, recovered_inputs
from rltoolkit.games.ntt.reader.log import Log, read_log
from rltoolkit.games.ntt.reader.motion import estimate_fps
from rltoolkit.games.ntt.reader.runs import Run, fault_problems, split_runs

_COARSE = (
    f"a position is the centre of a {constants.POSITION_SCALE / 100} px cell, and speed and damage "
    f"are clipped at {constants.SPEED_SCALE}; only EnemyBullet1 and its descendants are logged"
)
_PORTALS = (
    f"from a direction and a distance; one further than {constants.PORTAL_RANGE} px is put there"
)


def read(recording: Recording, rewards: constants.Rewards) -> Iterator[Episode]:
    for name, files, problems in distinct_recordings(recording):
        log = read_log(files)
        log.problems += problems
        yield from episodes_of(log, name, rewards)


def episodes_of(log: Log, name: str, rewards: constants.Rewards) -> list[Episode]:
    for note in log.notes:
        if "format" in note.content:
            check_format_version(note.file, note.content.get("version"), constants.FORMAT_VERSION)
    runs = split_runs(log)
    if not runs:
        # A doubt about the encoding explains nothing when no line is a row.
        if causes := [problem for problem in log.problems if problem.place != "text"]:
            raise causes[0].as_error()
        for fault in fault_problems(log):
            what = f"no line is a row of an NTT recording ({fault.what})"
            raise FormatError(fault.file, fault.place, what, "Check that it is the right file.")
        raise FormatError(log.files[0], "start", "the file has no rows", "Record for longer.")
    offsets = np.r_[0, np.cumsum(log.entity_counts)]
    # NaN and infinity are ordinary values in a recording.
    with np.errstate(invalid="ignore", over="ignore"):
        episodes = [
            _episode(log, run, offsets, f"{name}#{number}" if len(runs) > 1 else name, rewards)
            for number, run in enumerate(runs, 1)
        ]
    if len(rates := {episode.fps for episode in episodes} - {None}) == 1:
        for episode in episodes:
            if episode.fps is None:
                (episode.fps,) = rates
                episode.meta["inferred"]["fps"] = "that of the other runs in the file"
    return episodes


def _episode(
    log: Log, run: Run, offsets: np.ndarray, name: str, weights: constants.Rewards
) -> Episode:
    first, last = run.rows[[0, -1]]
    chosen = slice(first, last + 1) if last - first + 1 == len(run.rows) else run.rows
    rows = {column: values[chosen] for column, values in log.rows.items()}
    for wall in constants.WALLS:
        rows[wall] = tables.wall_pixels(rows[wall])
    notes = [note.content for note in run.notes]
    headers = [note for note in notes if "format" in note]
    ours = bool(headers) or bool(np.isfinite(rows["east"]).any())
    dialect = "rltoolkit" if ours else dialects.original_dialect(log, rows)
    inferred: dict[str, Any] = {}
    if dialect == "rebuild" and dialects.complete_rebuild(rows):
        inferred["events"] = "from the changes in kills, health and area"
    if run.restarted:  # The restart itself looks like a heal and a new level.
        for signal in tables.SIGNALS:
            rows[signal] = np.r_[0, rows[signal][1:]]
    rows["after_break"] = np.zeros(len(run.rows))
    if dialect in dialects.SKIP_MENUS:
        rows["after_break"] += dialects.hidden_breaks(rows)
        inferred["after_break"] = "from a change of level, or a jump in the player's position"
    ending = _our_ending(notes) if ours else _original_ending(log, run, rows, dialect)
    fps = _stated_fps(run)
    deaths = []

    for column in ("move", "move_x", "move_y", "aim", "reward"):
        rows[column] = np.full(len(run.rows), np.nan)
    players = np.unique(rows["actor"])
    for player in players:
        positions = np.flatnonzero(rows["actor"] == player)
        own = rows if len(players) == 1 else {c: values[positions] for c, values in rows.items()}
        follows = np.r_[np.diff(own["frame"]) == 1, False]
        unbroken = follows & (np.roll(own["after_break"], -1) == 0)
        if ours:
            derived = recorded_inputs(own)
        else:
            derived, how = recovered_inputs(own, unbroken)
            inferred |= how
        if fps is None:
            velocity = own["hspeed"] + 1j * own["vspeed"]
            if fps := estimate_fps(own["x"] + 1j * own["y"], velocity, unbroken):
                inferred["fps"] = "from the player's displacement and speed"
        left_early = own["frame"][-1] < rows["frame"][-1]
        if died := ending == "death" or (left_early and own["health"][-1] <= 0):
            deaths.append(positions[-1])
        derived["reward"] = tables.rewards_of(own, follows, died, weights)
        for column, values in derived.items():
            rows[column][positions] = values

    steps = tables.steps_table(rows, log.names, dialect)
    entities = tables.entities_table(log, run.rows, offsets, ours)
    if entities["coarse"].any():
        inferred["projectiles"] = _COARSE
    if dialect in dialects.SKIP_MENUS:
        entities = tables.with_portals(entities, dialects.portals_of(rows))
        inferred["portals"] = _PORTALS
    events = tables.events_table(rows, deaths)
    kills = events["amount"].to_numpy()[events["type"] == "kill"]
    meta = {
        "dialect": dialect,
        "steps": len(steps),
        "race": _name_or_none(steps["race"].array[0]),
        "area": _name_or_none(steps["area"].array[-1]),
        "kills": int(kills[np.isfinite(kills)].sum()),
        "ending": ending,
        "return": round(float(np.nan_to_num(rows["reward"].sum())), 2),
        "move_score": inferred.get("move", {}).get("score"),
        "inferred": inferred,
    }
    if constants.keys_are_another_players(meta):
        what = f"its logged keys explain only {meta['move_score']:.0%} of the motion, as in co-op"
        lost, remedy = "its inputs, which are not learned", "Record alone, or with our recorder."
        run.problems.append(
            Problem(str(log.files[log.row_files[first]]), "keys", what, lost, remedy)
        )
    if headers:
        meta["recorder"] = headers[0]
    return Episode(
        "ntt",
        name,
        frames=int(rows["frame"][-1] - rows["frame"][0]) + 1,
        first_frame=int(rows["frame"][0]),
        fps=fps,
        steps=steps,
        entities=entities,
        events=events,
        tables=_noted_tables(run),
        meta=meta,
        problems=run.problems,
        files=[log.files[number] for number in np.unique(log.row_files[chosen])],
    )


def _name_or_none(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _our_ending(notes: list[dict[str, Any]]) -> str:
    return next((str(note["end"]) for note in notes if "end" in note), "cut short")


def _original_ending(log: Log, run: Run, rows: dict[str, np.ndarray], dialect: str) -> str:
    if rows["health"][-1] <= 0:
        race = rows["race"][-1]
        # Chicken fights on at 0 health, so the recorder's ending says nothing of her fate.
        return "headless" if race >= 0 and log.names[race] in ("chicken", "9") else "death"
    # The rebuild drops the row of a death, which then looks like a restart.
    return "restart" if run.abandoned and dialect != "rebuild" else "cut short"


def _stated_fps(run: Run) -> float | None:
    stated = [
        (note, rate)
        for note in run.notes
        if isinstance(rate := note.content.get("fps"), int | float) and rate > 0
    ]
    if not stated:
        return None
    fps = Counter(rate for _, rate in stated).most_common(1)[0][0]
    for note, rate in stated:
        if rate != fps:
            what = f"the frame rate is {rate:g} here but {fps:g} for most of the run"
            remedy = "Keep one frame rate while recording."
            run.problems.append(Problem(str(note.file), "header", what, "exact timing", remedy))
            break
    return float(fps)


def _noted_tables(run: Run) -> dict[str, Any]:
    found = {}
    for name, key, build, lost in (
        ("floor", "floor", tables.floor_table, "the map"),
        ("choices", "offered", tables.choices_table, "the choices"),
    ):
        if not (notes := [note for note in run.notes if key in note.content]):
            continue
        try:
            found[name] = build([note.content for note in notes])
        except (KeyError, TypeError, ValueError, OverflowError):
            what, remedy = f"a {name} line is garbled", "Restore the file from a backup."
            run.problems.append(Problem(str(notes[0].file), name, what, lost, remedy))
    return found
