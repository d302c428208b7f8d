"""Which files are NTT recordings, and which of them are parts of one."""

import re
from collections import defaultdict
from collections.abc import Sequence

from rltoolkit._files.content import text_head
from rltoolkit._files.inputs import File
from rltoolkit.game import Recording
from rltoolkit.games.ntt.constants import FORMAT_NAME

_NAME = re.compile(r"(.*?)(?:_part([0-9]+))?\.(?:jsonl|ndjson|json|txt|log)(?:\.txt)?", re.I)
_SIGNATURES = (b'"human_action"', b'"my_health"', FORMAT_NAME.encode())


def part_number(file: File) -> int | None:
    match = _NAME.fullmatch(file.name)
    return int(match[2]) if match and match[2] else None


def find(files: Sequence[File]) -> list[Recording]:
    """A recording for each name in each folder, with its parts in numeric order."""
    groups: dict[tuple[str, str, bool], list[tuple[int, File]]] = defaultdict(list)
    names: dict[tuple[str, str, bool], str] = {}
    for file in files:
        if match := _NAME.fullmatch(file.name):
            key = (file.folder, match[1].lower(), bool(match[2]))
            groups[key].append((int(match[2] or 0), file))
            names.setdefault(key, match[1])
    for parts in groups.values():
        if len(parts) > 1 and any(file.name.endswith(".jsonl") for _, file in parts):
            # `run.txt` beside `run.jsonl` may be somebody's notes.
            parts[:] = [
                (number, file)
                for number, file in parts
                if file.name.endswith(".jsonl")
                or part_number(file) is not None
                or _looks_recorded(file)
            ]
    return [
        Recording(names[key], tuple(file for _, file in sorted(parts, key=lambda part: part[0])))
        for key, parts in groups.items()
        if _named_by_recorder(parts[0][1]) or any(_looks_recorded(file) for _, file in parts[:3])
    ]


def _named_by_recorder(file: File) -> bool:
    return file.name.lower().startswith("ntt_demo_") and file.name.endswith(".jsonl")


def _looks_recorded(file: File) -> bool:
    head = text_head(file)
    return b'"frame"' in head and any(signature in head for signature in _SIGNATURES)
