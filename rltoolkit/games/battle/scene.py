"""A battle in the viewer: a turn stepper with health, statuses and the log."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.games.battle.records import BattleEvent, EventType, split_fields
from rltoolkit.games.battle.state import snapshot_and_delta
from rltoolkit.scene import Bar, Card, Chart, Control, Inputs, Lane, Scene, Text

_SIDE_COLORS = ("blue", "orange", "green", "purple", "pink", "azure", "brown", "yellow")
_MOST_CARDS, _MOST_CHARTS, _MOST_DETAILS, _LONGEST_TEXT = 48, 4, 4, 120


def scene(episode: Episode) -> Scene:
    events, units = episode.events, episode.table("units")
    sides = units.team.fillna(units.actor_id)
    side_colors = dict(zip(sides.unique(), cycle(_SIDE_COLORS)))
    colors = dict(zip(units.actor_id, sides.map(side_colors), strict=True))
    histories = list(_from_the_start(episode).groupby("actor_id", sort=False))[:_MOST_CARDS]
    turns = Lane.from_values("turn", events.frame, "Turn " + events.turn.astype("string"))
    acting = units[units.actor.isin(episode.steps.actor)]
    return Scene(
        headline=[Text("turn", events.frame, events.turn)],
        cards=[Card(str(name), _items(rows), colors[name]) for name, rows in histories],
        charts=[
            Chart(f"{name}'s health", rows.frame, rows.health, color=colors[name])
            for name, rows in histories[:_MOST_CHARTS]
            if rows.health.notna().any()
        ],
        lanes=[turns] if len(turns.spans) else [],
        events=pd.DataFrame(_log(episode, colors), columns=["frame", "type", "text", "color"]),
        inputs=Inputs(episode.steps, [Control("action", "choice")]) if len(acting) else None,
        actors=dict(zip(acting.actor, acting.actor_id, strict=True)),
        unit="event",
        rate=4,
        step_by="turn" if len(turns.spans) else None,
    )


def _from_the_start(episode: Episode) -> pd.DataFrame:
    """``entities``, with the opening state from frame 0 if it was recorded before any action."""
    entities = episode.entities
    first = entities.frame.min()
    if (episode.steps.frame < first).any():
        return entities
    return entities.assign(frame=entities.frame.mask(entities.frame == first, episode.first_frame))


def _items(rows: pd.DataFrame) -> list[Text | Bar]:
    """One unit's card, from its rows of ``entities``."""
    items: list[Text | Bar] = [Bar("health", rows.frame, rows.health)]
    if (unknown := rows.health.isna() & rows.present).any():
        items.append(Text("health change", rows.frame, rows.health_change.where(unknown)))
    statuses = rows.statuses.map(lambda text: ", ".join(json.loads(text)) or "none", "ignore")
    items.append(Text("statuses", rows.frame, statuses))
    details = [json.loads(text) for text in rows.details.fillna("{}")]
    names = dict.fromkeys(name for fields in details for name in fields)
    for name in list(names)[:_MOST_DETAILS]:
        values = [_in_words(fields[name]) if name in fields else None for fields in details]
        items.append(Text(name, rows.frame, values))
    return items


def _log(episode: Episode, colors: dict[str, str]) -> Iterator[tuple[int, str, str, str]]:
    steps = {step.frame: step for step in episode.steps.itertuples(index=False)}
    for event in episode.events.itertuples(index=False):
        data, color = json.loads(event.data), "grey"
        if step := steps.get(event.frame):
            (result,), _ = split_fields(data, "result")
            target = step.target_id if pd.notna(step.target_id) else step.actor_id
            text = f"{step.actor_id}: {step.action if pd.notna(step.action) else 'acts'}"
            text += f" on {target}" * (target != step.actor_id)
            text += f" ({_in_words(result)})" if result else ""
            color = colors[step.actor_id]
        elif event.type == EventType.TURN_START:
            text = f"Turn {event.turn}"
        elif event.type == EventType.STATE_UPDATE:
            text = _changes(data) or "State recorded"
        elif event.type == EventType.BATTLE_START:
            text = "The battle starts"
        elif event.type == EventType.BATTLE_END:
            winner = episode.meta.get("winner")
            text = f"The battle ends: {winner} wins" if winner else "The battle ends"
        else:
            text = event.type if data is None else f"{event.type}: {_in_words(data)}"
        yield event.frame, event.type, text, color


def _changes(data: Any) -> str:
    _, delta, _ = snapshot_and_delta(BattleEvent(EventType.STATE_UPDATE, 0, data))
    changes = [f"{name} {change:+} health" for name, change in delta.health_changes.items()]
    changes += [
        f"{name} is {', '.join(statuses)}" if statuses else f"{name} has no status"
        for name, statuses in delta.status_changes.items()
    ]
    return "; ".join(changes)


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        text = ", ".join(f"{name} {_in_words(item)}" for name, item in value.items())
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
