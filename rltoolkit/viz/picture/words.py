"""What a frame holds besides its map, as the lines of text that a picture shows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

#: A label, its value, and the value's colour.
Line = tuple[str, str, str]

_COMPASS = ("right", "up right", "up", "up left", "left", "down left", "down", "down right", "none")


def value_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}".rstrip("0").rstrip(".")


def clock_text(scene: dict[str, Any], frame: int) -> str:
    if not scene["fps"]:
        return f"{frame:,}"
    minutes, seconds = divmod(int((frame - scene["first"]) / scene["fps"]), 60)
    return f"{minutes}:{seconds:02}"


def item_lines(items: list[dict[str, Any]], frame: int) -> Iterator[Line]:
    """The texts and bars that have a value at ``frame``."""
    for item in items:
        value, maximum = (item["table"].value_at(frame, name) for name in ("value", "maximum"))
        if value is not None:
            text = value_text(value) + ("" if maximum is None else f" / {value_text(maximum)}")
            yield item["label"], text, item["color"]


def event_lines(scene: dict[str, Any], frame: int, count: int) -> Iterator[Line]:
    """The last ``count`` events up to ``frame``, of the types that start switched on."""
    if not scene["events"]:
        return
    table, types = scene["events"]["table"], scene["events"]["types"]
    codes = table.columns["type"].codes[: table.starts[table.group_at(frame) + 1]]
    for row in np.flatnonzero(np.array([kind["shown"] for kind in types], bool)[codes])[-count:]:
        at = table.frames[np.searchsorted(table.starts, row, side="right") - 1]
        yield clock_text(scene, at), table.get("text", row, types[codes[row]]["name"]), "ink"


def action_on_show(scene: dict[str, Any], chosen: int, frame: int) -> tuple[int, int | None]:
    """Whose action is shown and its frame, as ``actionOnShow`` in ``static/inputs.js`` says."""
    if not (turns := scene["turns"]):
        return chosen, frame
    actions = [(turns.get("actor", row), turns.get("frame", row)) for row in turns.rows_at(frame)]
    actions = [each for each in actions if each[0] == chosen] or actions or [(chosen, None)]
    return ([each for each in actions[1:] if each[1] <= frame] or actions[:1])[-1]


def inputs_in_words(scene: dict[str, Any], actor: int, frame: int) -> list[tuple[str, str, str]]:
    """Each input's name, what the human gave, and what the policy would have, if there is one."""
    inputs, policy = scene["inputs"], scene["policy"]
    controls = {control["name"]: control for control in inputs["controls"]} if inputs else {}
    heads = {head["name"]: head for head in policy["heads"]} if policy else {}
    table, predicted = inputs and inputs["tables"][actor], policy and policy["actors"][actor]
    lines = []
    for name in {**controls, **heads}:
        control = controls.get(name) or heads[name]
        human, guess = _input_text(control, table and table.value_at(frame, name)), ""
        own = predicted and predicted["heads"].get(name)
        if own and own["choices"].rows_at(frame):
            head, chances = heads[name], own["probabilities"]
            degrees = 360 / head["size"] if head["kind"] == "circular" else 1
            said, guess = (
                _input_text({**control, "labels": head["labels"]}, value and value * degrees)
                for value in (own["choices"].value_at(frame, who) for who in ("human", "policy"))
            )
            human = human or said
            if chances:
                guess += f" {max(chances.get('value', r, 0) for r in chances.rows_at(frame)):.0%}"
        lines.append((name, human or ("unknown" if table and table.rows_at(frame) else "-"), guess))
    return lines


def _input_text(control: dict[str, Any], value: Any) -> str:
    if value is None or isinstance(value, str):
        return value_text(value)
    if control["kind"] in ("angle", "circular"):
        return f"{round(value) % 360}°"
    labels = control["labels"] or {"button": ("off", "on"), "compass": _COMPASS}.get(
        control["kind"], ()
    )
    return labels[int(value)] if value in range(len(labels)) else value_text(value)
