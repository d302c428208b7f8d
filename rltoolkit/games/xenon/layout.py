"""Which files make up a campaign, and what each one is."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rltoolkit._files.content import text_head
from rltoolkit._files.inputs import File, copy_mark, natural_key
from rltoolkit.game import Recording

SUFFIX = ".validation"
SAVES_FOLDER = "checkpoints"
#: The folder of our driver's NTT recording, which the NTT reader loads.
REPLAY_FOLDER = "replay"

_RUN_FOLDER = re.compile(r"(.+)\.validation((?: ?\(\d+\)| - copy| copy(?: \d+)?)*)", re.IGNORECASE)
_ROLE_OF_NAME = {
    "manifest.json": "manifest",
    "driver-result.json": "result",
    "events.jsonl": "events",
    "slowdowns.jsonl": "slowdowns",
    "live-hotspots.json": "hotspots",
    "report.md": "report",
    "index.json": "index",
    "index.jsonl": "index",
}
_ROLE_OF_ENDING = {
    ".timings.jsonl": "timings",
    ".summary.json": "summary",
    ".autoplay.json": "sidecar",
    ".x2meta": "identity",
    ".x2events": "recording",
    ".pstats": "profile",
    ".sav": "save",
    ".avi": "video",
    ".mp4": "video",
}
_ENDINGS = tuple(_ROLE_OF_ENDING)
# Names that nothing but a campaign uses. They mark a folder that has lost its suffix.
_TELLTALES = ("driver-result.json", "slowdowns.jsonl", "live-hotspots.json")
_EVENT_SIGNS = re.compile(
    rb'"(?:slowdown_started|wall_stall|local_threats_cleared|shop_transaction)"'
)
_TRACE_SIGN = re.compile(rb'decision_?ms"', re.IGNORECASE)
_SAVE_SIGN = re.compile(rb'-f\d+[^"\\/]*\.sav"')
_VIDEO_TAG = re.compile(r"[-_.](?:original|sprites?)$")


def run_name(folder: Path) -> str:
    match = _RUN_FOLDER.fullmatch(folder.name)
    return match[1] + match[2] if match else folder.name


def role_of(file: File, run: str) -> str | None:
    """What a file of the campaign named ``run`` is, or None if it is not the campaign's."""
    name = file.name.lower()
    if name in _ROLE_OF_NAME:
        return _ROLE_OF_NAME[name]
    if name.endswith(_ENDINGS):
        return next(role for ending, role in _ROLE_OF_ENDING.items() if name.endswith(ending))
    if name == f"{run.lower()}.jsonl":
        return "trace"
    if name.startswith("ntt_demo_") or not name.endswith((".json", ".jsonl")):
        return None
    if name.startswith(SAVES_FOLDER[:-1]):
        return "index"
    head = text_head(file)
    if _SAVE_SIGN.search(head) and not _EVENT_SIGNS.search(head):
        return "index"
    return "trace" if name.endswith(".jsonl") and _TRACE_SIGN.search(head) else None


def find(files: Sequence[File]) -> Iterator[Recording]:
    """A recording for each campaign folder, and for each trace that has no folder."""
    by_folder: dict[str, list[File]] = defaultdict(list)
    for file in files:
        parent, _, name = str(file).rpartition(os.sep)
        if not name.startswith("ntt_demo_"):
            by_folder[parent + os.sep].append(file)
    runs: dict[Path, list[File]] = defaultdict(list)
    loose: dict[Path, dict[str, list[File]]] = {}
    for text, contents in by_folder.items():
        folder = Path(text)
        if _RUN_FOLDER.fullmatch(folder.name) or any(map(_marks_a_run, contents)):
            runs[folder] += contents
        elif folder.name.lower() == SAVES_FOLDER and (
            folder.parent in runs
            or _RUN_FOLDER.fullmatch(folder.parent.name)
            or any(map(_marks_a_run, by_folder.get(f"{folder.parent}{os.sep}", ())))
        ):
            runs[folder.parent] += contents
        else:
            loose[folder] = _by_run(contents)
    unlisted: dict[Path, dict[str, list[File]]] = {}
    for folder, contents in runs.items():
        name = run_name(folder)
        claimed = [file for file in contents if role_of(file, name)]
        if folder.parent in loose:
            beside = loose[folder.parent].pop(name.lower(), [])
        elif claimed and not claimed[0].archive and _RUN_FOLDER.fullmatch(folder.name):
            # An older run keeps its trace beside the folder, outside what the user named.
            if folder.parent not in unlisted:
                unlisted[folder.parent] = _by_run(_files_in(folder.parent))
            beside = unlisted[folder.parent].get(name.lower(), [])
        else:
            beside = []
        # The first file lies in the run's own folder if any does; `folder_of` relies on it.
        claimed.sort(key=lambda file: (len(file.path.parts), file.name != "manifest.json"))
        if claimed:
            yield Recording(name, (*claimed, *(file for file in beside if role_of(file, name))))
    for groups in loose.values():
        for name, group in groups.items():
            traces = [file for file in group if file.name.lower() == f"{name}.jsonl"]
            recorded = any(file.name.endswith(".x2events") for file in group)
            if traces and (recorded or _TRACE_SIGN.search(text_head(traces[0]))):
                others = [file for file in group if file not in traces and role_of(file, name)]
                for copies in _by_start(traces):
                    mark = copy_mark(copies[0]) if len(copies) < len(traces) else ""
                    yield Recording(
                        copies[0].name.removesuffix(".jsonl") + mark, (*copies, *others)
                    )
                    others = []


def _by_start(traces: list[File]) -> list[list[File]]:
    """Namesakes in groups that start alike. Explorer gives other runs one name, and numbers."""
    if len(traces) == 1:
        return [traces]
    groups: dict[bytes, list[File]] = {}
    for file in sorted(traces, key=lambda file: len(file.path.name)):
        head = text_head(file)
        same = (start for start in groups if head.startswith(start) or start.startswith(head))
        groups.setdefault(next(same, head), []).append(file)
    return list(groups.values())


def folder_of(recording: Recording) -> Path:
    folder = recording.files[0].path.parent
    return folder.parent if folder.name.lower() == SAVES_FOLDER else folder


def _marks_a_run(file: File) -> bool:
    name = file.name.lower()
    if name == "manifest.json":
        return b'"original_avi"' in text_head(file)
    return name in _TELLTALES or (
        name == "events.jsonl" and bool(_EVENT_SIGNS.search(text_head(file)))
    )


def _files_in(folder: Path) -> list[File]:
    try:
        paths = [Path(entry.path) for entry in os.scandir(folder) if entry.is_file()]
    except OSError:
        return []
    return [File(path) for path in sorted(paths, key=natural_key)]


def _by_run(files: Sequence[File]) -> dict[str, list[File]]:
    """Files by the run, in lower case, that they would be named after."""
    groups: dict[str, list[File]] = defaultdict(list)
    for file in files:
        name = file.name.lower()
        for ending in (".sav.autoplay.json", ".sav.x2meta", *_ENDINGS, ".jsonl"):
            if name.endswith(ending):
                stem = name.removesuffix(ending)
                video = _ROLE_OF_ENDING.get(ending) == "video"
                groups[_VIDEO_TAG.sub("", stem) if video else stem].append(file)
                break
    return groups
