"""Reading the JSON documents that describe what this package stored."""

import json
from pathlib import Path
from typing import Any

from rltoolkit._files.content import read_text, text_head
from rltoolkit._files.inputs import File
from rltoolkit.errors import FormatError, check_format_version


def read_stored_json(path: Path, format_name: str, newest_version: int) -> dict[str, Any]:
    """The document, once its ``format`` and ``version`` keys are found to be as expected."""
    kind = format_name.removeprefix("rltoolkit-")
    if not path.is_file():
        remedy = f"Give the folder that the {kind} was saved to."
        raise FormatError(path.parent, "contents", f"there is no {path.name}", remedy)
    remedy = f"Restore it, or save the {kind} again."
    try:
        document = json.loads(read_text(File(path), []))
    except json.JSONDecodeError as error:
        raise FormatError(path, f"line {error.lineno}", error.msg, remedy) from error
    except RecursionError as error:
        raise FormatError(path, "start", "it is nested too deeply", remedy) from error
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise FormatError(path, "format", f"it does not describe a {kind}", remedy)
    check_format_version(path, document.get("version"), newest_version)
    return document


def check_replaceable(path: Path, format_name: str) -> None:
    """Refuse to write over somebody else's document. One of ours may go, even if it is damaged."""
    head = text_head(File(path)) if path.is_file() else b""
    if head and format_name.encode() not in head:
        raise FileExistsError(
            f"{path} is not rltoolkit's, and was left as it is. Save to another folder."
        )
