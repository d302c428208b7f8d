"""A campaign's files into an `Episode`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pandas as pd

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.errors import Problem, check_format_version
from rltoolkit.game import Recording
from rltoolkit.games.xenon import layout
from rltoolkit.games.xenon.keys import (
    COMPLETION_KEYS,
    TIMING_KEYS,
    Vocabulary,
    convert,
    listed,
    mapping_remedy,
)
from rltoolkit.games.xenon.reader.records import (
    Record,
    events_table,
    flatten,
    read_document,
    read_lines,
    recognise,
    tabulate,
)
from rltoolkit.games.xenon.reader.saves import base_name, checkpoints_table, listed_records
from rltoolkit.games.xenon.reader.trace import Columns, Trace, read_trace

#: The version of the folders that we write, under this key of the manifest.
FORMAT_KEY, FORMAT_VERSION = "rltoolkit_format", 1

_ONE_OF_EACH = ("manifest", "result", "events", "slowdowns", "hotspots", "trace")
_INFERRED = {
    "keys": "Most key and event names are assumed; meta['keys'] has each column's source.",
    "reward": "The rise in score by the next row.",
    "playable": "Where the index does not say, judged from the save's label and the trace.",
}


class _Folder:
    """A campaign's files by role, and the losses met in reading them."""

    def __init__(self, recording: Recording) -> None:
        self.path = layout.folder_of(recording)
        self.problems: list[Problem] = []
        self.roles = {file: layout.role_of(file, recording.name) for file in recording.files}
        self.files: dict[str | None, list[File]] = defaultdict(list)
        for file, role in self.roles.items():
            self.files[role].append(file)
        trace_name = f"{recording.name.lower()}.jsonl"
        for role in _ONE_OF_EACH:
            if len(rivals := self.files[role]) > 1:
                # These files only grow, so of two copies the longer is the later.
                kept = max(rivals, key=lambda file: (file.name.lower() == trace_name, file.size))
                what = f"a second {role} file, unlike {self.relative(kept)}, which was read instead"
                self.problems += [
                    Problem(str(file), "name", what, "this file", "Keep only the right one.")
                    for file in rivals
                    if file != kept
                ]
                self.files[role] = [kept]

    def relative(self, file: File) -> str:
        if file.path.is_relative_to(self.path):
            return file.path.relative_to(self.path).as_posix()
        return f"../{file.path.name}"

    def document(self, role: str) -> Any:
        return read_document(self.files[role][0], self.problems) if self.files[role] else None

    def object(self, role: str) -> Record | None:
        document = self.document(role)
        if document is None or isinstance(document, dict):
            return document
        file, remedy = str(self.files[role][0]), "Copy the file again."
        self.problems.append(Problem(file, "start", "not a JSON object", "the whole file", remedy))
        return None

    def records(self, file: File) -> list[Record]:
        if file.name.endswith(".jsonl"):
            return read_lines(file, self.problems)
        return listed_records(read_document(file, self.problems))

    def all_records(self, role: str) -> list[Record]:
        return [record for file in self.files[role] for record in self.records(file)]


def read(recording: Recording, vocabulary: Vocabulary, columns: Columns) -> Iterator[Episode]:
    folder = _Folder(recording)
    manifest, result = folder.object("manifest") or {}, folder.object("result")
    if FORMAT_KEY in manifest:
        check_format_version(folder.files["manifest"][0], manifest[FORMAT_KEY], FORMAT_VERSION)
    events, event_keys = _read_events(folder, "events", vocabulary)
    slowdowns, slowdown_keys = _read_events(folder, "slowdowns", vocabulary)
    trace = Trace()
    for file in folder.files["trace"]:
        trace = read_trace(file, vocabulary, columns, folder.problems)
    steps = trace.steps
    logs = [table for table in (steps, events, slowdowns) if table is not None]
    first = _extreme(min, logs, "frame") or 0
    last = _extreme(max, logs, "frame")

    hotspots = folder.document("hotspots")
    tables = {
        "slowdowns": slowdowns,
        "checkpoints": _read_checkpoints(folder, steps, first, vocabulary),
        "timings": _read_timings(folder, vocabulary),
        "hotspots": tabulate(listed_records(hotspots), TIMING_KEYS, vocabulary),
        "files": _files_table(folder),
    }
    summaries = {
        file.name: read_document(file, folder.problems) for file in folder.files["summary"]
    }
    readable = manifest or result or any(len(table) for table in (*logs, tables["timings"]))
    if folder.problems and not readable:
        raise folder.problems[0].as_error()
    here = {file.path.name.lower(): folder.relative(file) for file in recording.files}
    for table in (events, slowdowns):
        table["checkpoint"] = _made_local(table["checkpoint"], here)
    settings, _ = next(recognise([manifest], ("original_avi", "sprite_avi", "resume"), vocabulary))
    outcome, _ = next(recognise([result or {}], ("stop_reason", *COMPLETION_KEYS), vocabulary))
    completion = {key: outcome.get(key) for key in COMPLETION_KEYS}
    meta = {
        "level": _extreme(max, logs, "level"),
        "stop_reason": outcome.get("stop_reason"),
        "finished": None if result is None else _finished(list(completion.values())),
        "synthetic": manifest.get("synthetic") is True,
        "completion": completion,
        "videos": {
            key: here.get(base_name(settings[key]).lower())
            for key in ("original_avi", "sprite_avi")
            if key in settings
        },
        "start": {"resumed_from": settings.get("resume")},
        "documents": {
            "manifest": manifest,
            "result": result,
            "hotspots": hotspots,
            "summaries": summaries,
        },
        "keys": {
            "trace": list(trace.seen),
            "events": event_keys,
            "slowdowns": slowdown_keys,
            "columns": dict(trace.used),
        },
        "inferred": dict(_INFERRED),
    }
    fps = convert(manifest.get("fps"), "number")
    yield Episode(
        "xenon",
        recording.name,
        frames=0 if last is None else last - first + 1,
        first_frame=first,
        fps=fps if fps and fps > 0 else None,
        steps=steps,
        events=events,
        tables=tables,
        meta=meta,
        problems=folder.problems,
    )


def _read_events(
    folder: _Folder, role: str, vocabulary: Vocabulary
) -> tuple[pd.DataFrame, list[str]]:
    records = folder.all_records(role)
    table = events_table(records, vocabulary)
    if repeats := _repeats(records, table["frame"]):
        what, remedy = (
            f"{len(repeats):,} events are repeated, and were read once",
            "Join it only once.",
        )
        place = f"event {min(repeats) + 1:,}"
        folder.problems.append(Problem(str(folder.files[role][0]), place, what, "nothing", remedy))
        records = [record for number, record in enumerate(records) if number not in repeats]
        table = events_table(records, vocabulary)
    for column, key, what in (("type", "event", "name"), ("frame", "frame", "frame number")):
        if len(lacking := table.index[table[column].isna()]):
            seen = listed(key for row in lacking for key in flatten(records[row]))
            folder.problems.append(
                Problem(
                    str(folder.files[role][0]),
                    f"event {lacking[0] + 1:,}",
                    f"{len(lacking):,} events have no {what}; their keys are {seen}",
                    f"nothing, but their {column} is null",
                    mapping_remedy(key),
                )
            )
    return table, sorted({key for record in records for key in flatten(record)})


def _repeats(records: Sequence[Record], frames: pd.Series) -> set[int]:
    """Where the log goes back and says the same again. Two like hits in one frame are no repeat."""
    falls = np.diff(frames.astype("float64"), prepend=-np.inf) < 0
    repeats: set[int] = set()
    seen: set[bytes] = set()
    for number, record in enumerate(records if falls.any() else ()):
        text = orjson.dumps(record, option=orjson.OPT_SORT_KEYS)
        if text in seen and (falls[number] or number - 1 in repeats):
            repeats.add(number)
        seen.add(text)
    return repeats


def _read_checkpoints(
    folder: _Folder, steps: pd.DataFrame | None, first_frame: int, vocabulary: Vocabulary
) -> pd.DataFrame:
    saves = {file.name.lower(): folder.relative(file) for file in folder.files["save"]}
    sidecars = {
        file.name.lower().removesuffix(".autoplay.json"): state
        for file in folder.files["sidecar"]
        if (state := read_document(file, folder.problems)) is not None
    }
    index = folder.all_records("index")
    return checkpoints_table(index, saves, sidecars, steps, first_frame, vocabulary)


def _read_timings(folder: _Folder, vocabulary: Vocabulary) -> pd.DataFrame:
    by_file = [(file.name, folder.records(file)) for file in folder.files["timings"]]
    records = [record for _, records in by_file for record in records]
    table = tabulate(records, TIMING_KEYS, vocabulary, ("file",))
    names = [name for name, records in by_file for _ in records]
    table.insert(0, "file", pd.Series(names, dtype="string"))
    return table


def _files_table(folder: _Folder) -> pd.DataFrame:
    rows = sorted((folder.relative(file), role) for file, role in folder.roles.items())
    return pd.DataFrame(rows, columns=["path", "role"], dtype="string")


def _made_local(paths: pd.Series, here: Mapping[str, str]) -> pd.Series:
    """Another machine's paths as paths within the run, where the file is here."""
    local = {path: here.get(base_name(path).lower(), path) for path in paths.dropna().unique()}
    return paths.map(local).astype("string")


def _extreme(which: Callable[..., Any], tables: Sequence[pd.DataFrame], column: str) -> int | None:
    columns = [table[column] for table in tables if column in table and table[column].count()]
    return which((int(end) for c in columns for end in (c.min(), c.max())), default=None)


def _finished(frames: list[Any]) -> bool:
    return None not in frames and frames == sorted(frames)
