"""JSON as Go's ``encoding/json`` reads and writes it.

The standard library does the work, since orjson rounds integers wider than 64 bits.
"""

import json
import math
import re
from typing import Any

import numpy as np

from rltoolkit import limits

_GO_ESCAPES = re.compile("[<>&\u2028\u2029\ud800-\udfff]")
_SURROGATE_HINT = re.compile(r"\\u[dD][89a-fA-F]")
_BACKSLASH_PAIR_OR_LONE_SURROGATE = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)"
)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_BLOCK_BYTES = limits.MIB


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a number that JSON can hold")
    return number


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if hasattr(value, "to_json") and isinstance(document := value.to_json(), dict):
        return document
    raise TypeError(
        f"A {type(value).__name__} cannot be recorded. Use dicts, lists, strings and numbers."
    )


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return "\\ufffd" if 0xD800 <= code <= 0xDFFF else f"\\u{code:04x}"


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)


def compact(value: Any) -> str:
    """One line of JSON, as it reads best in a table."""
    return _ENCODER.encode(value)


def marshal(value: Any) -> bytes:
    """One line of UTF-8 with Go's escapes. Refuses what `load` could not read again."""
    content = _GO_ESCAPES.sub(_escape, compact(value)).encode("utf-8")
    if too_deep(content):
        raise ValueError(f"The data is nested deeper than the limit of {limits.NESTING}.")
    return content


def detached(value: Any) -> Any:
    """A copy that shares nothing with ``value``, as it would come back from a file."""
    return json.loads(_GO_ESCAPES.sub(_escape, compact(value)))


def without_lone_surrogates(text: str) -> str:
    """Go reads half a surrogate pair as U+FFFD, and no table could store it."""
    if not _SURROGATE_HINT.search(text):
        return text
    return _BACKSLASH_PAIR_OR_LONE_SURROGATE.sub(lambda m: "\\ufffd" if m[1] else m[0], text)


def too_deep(content: bytes) -> bool:
    """Whether brackets outside strings nest deeper than `limits.NESTING`."""
    structure = content.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    depth = quotes = 0
    for start in range(0, len(structure), _BLOCK_BYTES):
        marks = np.frombuffer(structure[start : start + _BLOCK_BYTES], np.uint8)
        quote_counts = quotes + np.cumsum(marks == ord('"'))
        opens = (marks == ord("[")) | (marks == ord("{"))
        closes = (marks == ord("]")) | (marks == ord("}"))
        depths = depth + np.cumsum((opens.astype(np.int8) - closes) * (quote_counts % 2 == 0))
        if depths.max() > limits.NESTING:
            return True
        depth, quotes = int(depths[-1]), int(quote_counts[-1])
    return False
