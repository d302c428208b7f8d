"""The meaning of a value that GameMaker printed, or that someone re-saved as JSON."""

import json
import math
import re
from functools import lru_cache

_ABSENT = {"", "undefined", "null", "nan"}
_OBJECT_REFERENCE = re.compile(r"^ref (?:object )?")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
_STRUCT_WEAPON = re.compile(r'[{,]\s*"?wep"?\s*:\s*("(?:[^"\\]|\\.)*"|[^,}]*)')


def _unquoted(token: str) -> str:
    token = token.strip(" \t")
    if len(token) > 1 and token[0] == token[-1] == '"':
        try:
            # The round trip replaces a lone surrogate, which no table could store.
            return json.loads(token).encode("utf-8", "replace").decode("utf-8")
        except ValueError:
            pass
    return token


@lru_cache(maxsize=4096)
def name_of(token: str) -> str | None:
    """A weapon's, race's, area's or object's name or number as text; None for ``undefined``."""
    text = _unquoted(token)
    if text.startswith("{") and (weapon := _STRUCT_WEAPON.search(text)):
        text = _unquoted(weapon[1])
    if text.lower() in _ABSENT:
        return None
    text = _OBJECT_REFERENCE.sub("", text)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def number_of(token: str) -> float | None:
    """The number, with NaN for ``undefined``; None if the text is no number at all."""
    text = _unquoted(token).lower()
    if text in _ABSENT:
        return math.nan
    if text in ("true", "false"):
        return float(text == "true")
    try:
        return float(text)
    except ValueError:
        return None
