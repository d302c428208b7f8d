"""Of the files that no game claims, which might be recordings all the same.

A README, a video or a settings file is passed over in silence. The verdict rests on the file
alone, so it does not change with what lies beside it.
"""

import json
import re
from collections.abc import Sequence

from rltoolkit import limits
from rltoolkit._files import archives
from rltoolkit._files.content import READ_ERRORS, text_head
from rltoolkit._files.inputs import File
from rltoolkit.errors import Problem

_RECORDINGS = (".jsonl", ".ndjson", ".pb")
_OTHER_PACKINGS = (".7z", ".rar", ".zipx", ".zst", ".tzst", ".lz4", ".lzma")
# What an editor, a browser or a person puts after a file's own extension.
_ADDED_ENDING = re.compile(
    r"(?:\.(?:txt|bak|old|orig|tmp|part|partial|crdownload|download|gz|xz|bz2|\d+)|~)$", re.I
)
_MOST_ENDINGS = 3
_COMMENT = re.compile(rb"^\s*/[/*]", re.MULTILINE)


def problem_of_stray(file: File, games: Sequence[str], named: bool, guess: bool) -> Problem | None:
    """``named`` if the user gave this very file; ``guess`` if its extension may be trusted."""
    what = f"not a recording of {' or '.join(games)}"
    remedy = "Check that it is the right file. Dataset.load opens .npz files."
    name = bare = file.name.lower()
    for _ in range(_MOST_ENDINGS):
        bare = _ADDED_ENDING.sub("", bare)
    compressed = file.path.suffix.lower() in (".gz", ".xz", ".bz2")
    if bare.endswith(_OTHER_PACKINGS):
        what, remedy = "this kind of packing is not read", "Unpack it, or pack it as a zip."
    elif bare != name and bare.endswith((*archives.EXTENSIONS, *_RECORDINGS * guess)):
        what = f"it was not read, since its name ends in {name.removeprefix(bare)}"
        remedy = "If it is whole and wanted, take that off its name."
    elif guess and name.endswith(".json") and (fault := _fault_of_json(file)):
        what, remedy = fault, "If it was a recording, restore it from a copy."
    elif guess and (name.endswith(_RECORDINGS) or (compressed and "." not in name)):
        if fault := _fault_of_opening(file):
            what, remedy = fault, "Check that the file is whole and that you may read it."
    elif not named:
        return None
    return Problem(str(file), "start", what, "the whole file", remedy)


def _fault_of_opening(file: File) -> str | None:
    try:
        with file.open() as stream:
            stream.read(1)
    except READ_ERRORS as error:
        return f"it cannot be read ({error})"
    return None


def _fault_of_json(file: File) -> str | None:
    """None for sound JSON. Of a large file only the start is judged."""
    if not (head := text_head(file, limits.MIB)):
        return _fault_of_opening(file) or "it is empty"
    text = head.decode("utf-8", "replace")
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # Sound if it has an object a line.
            sound = text.startswith("{") and text.startswith("{", error.pos)
        else:
            sound = len(head) > limits.MIB // 2 and text.startswith(("{", "["))
        if not (sound or _COMMENT.search(head)):  # Editors' settings have comments.
            return f"its JSON is broken at line {error.lineno:,}, column {error.colno:,}"
    except RecursionError:
        return "its JSON is nested too deeply"
    return None
