"""The table of checkpoints, from the index, the saves' own names and their sidecars."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rltoolkit.games.xenon.keys import CHECKPOINT_KEYS, Vocabulary, json_text
from rltoolkit.games.xenon.reader.records import Record, recognise, tabulate

START_SAVE = "start.sav"

_SAVE_NAME = re.compile(r"L(\d{1,9})-f(\d{1,15})(?:-(.+))?\.sav", re.IGNORECASE)
# A shop has no ship to fly, and at a life's loss the ship is exploding.
_UNPLAYABLE_LABEL = re.compile(r"shop|transaction|life|death|loading|final", re.IGNORECASE)


def base_name(path: str) -> str:
    """The last part of a path, which may be another system's."""
    return re.split(r"[/\\]", path)[-1]


def listed_records(document: Any) -> list[Record]:
    """The records of a JSON document that is a list of them, or holds such lists, or is one."""
    if isinstance(document, list):
        return [item if isinstance(item, dict) else {"value": item} for item in document]
    if not isinstance(document, dict) or not document:
        return []
    lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if lists or [] in document.values():
        return [record for records in lists for record in listed_records(records)]
    return [document]


def checkpoints_table(
    index: Sequence[Record],
    saves: Mapping[str, str],
    sidecars: Mapping[str, Any],
    steps: pd.DataFrame | None,
    first_frame: int,
    vocabulary: Vocabulary,
) -> pd.DataFrame:
    """A row a save that is in the index, in the folder or both, in frame order.

    ``saves`` gives each save's path within the run, and ``sidecars`` its policy state, by the
    save's name in lower case.
    """
    rows: dict[object, Record] = {}
    for position, (known, rest) in enumerate(recognise(index, CHECKPOINT_KEYS, vocabulary)):
        name = base_name(known["path"]).lower() if "path" in known else position
        rows[name] = {**rest, **known}
    for name in saves:
        rows.setdefault(name, {})
    for key, row in rows.items():
        if key in saves:
            row["path"] = saves[str(key)]
        elif "path" in row:
            row["path"] = base_name(row["path"])
        if match := _SAVE_NAME.fullmatch(base_name(row.get("path", ""))):
            row.update({"level": int(match[1]), "frame": int(match[2]), "label": match[3], **row})
        elif key == START_SAVE:
            row.update({"frame": first_frame, "label": "start", **row})
    ours = ("present", "policy_state")
    table = tabulate(list(rows.values()), CHECKPOINT_KEYS, Vocabulary.of(), ours)
    table.insert(5, "present", pd.Series([key in saves for key in rows], dtype="bool"))
    states = [json_text(sidecars[str(key)]) if key in sidecars else None for key in rows]
    table["policy_state"] = pd.Series(states, dtype="string")
    table["playable"] = table["playable"].fillna(_looks_playable(table, steps)).astype("bool")
    table["later"] = [key != START_SAVE for key in rows]
    table = table.sort_values(["frame", "later"], kind="stable", ignore_index=True)
    return table.drop(columns="later")


def _looks_playable(table: pd.DataFrame, steps: pd.DataFrame | None) -> pd.Series:
    unplayable = table["label"].str.contains(_UNPLAYABLE_LABEL).fillna(False).astype("bool")
    unplayable |= (table["lives"] == 0).fillna(False) | (table["health"] <= 0)
    if steps is not None:
        for column, value in (("shop", True), ("loading", True), ("active", False), ("lives", 0)):
            if column in steps:
                frames = steps["frame"][(steps[column] == value).fillna(False)]
                unplayable |= table["frame"].isin(frames)
    return ~unplayable
