"""Each action with the state before it, as its actor saw it."""

from __future__ import annotations

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning
from rltoolkit.game import Features, Track
from rltoolkit.games.battle.keys import is_number
from rltoolkit.spec import Group, Head, category_code

# `fraction` is of the most health that the unit has had so far, and `status` is the category of
# its whole set of statuses.
_VITALS = ("known", "health", "fraction", "change", "status")
_OTHERS = ("present", *_VITALS)
_OTHER_SLOTS, _DETAIL_SLOTS = 6, 16

GROUPS = (
    Group("battle", ("turn",)),
    Group("self", _VITALS, categories=("status",)),
    Group("enemies", _OTHERS, slots=_OTHER_SLOTS, categories=("status",)),
    Group("allies", _OTHERS, slots=_OTHER_SLOTS, categories=("status",)),
    # What else the snapshot says of the actor and the battle: statuses, energy, weather.
    Group("details", ("present", "name", "value"), slots=_DETAIL_SLOTS, categories=("name",)),
)
HEADS = (Head("action", 0), Head("target", 0))
_WIDTH = sum(group.width for group in GROUPS)


@dataclass(frozen=True)
class _Seen:
    """A unit's latest row of ``entities``, ready to go into an observation."""

    actor: int
    team: str | None
    down: bool
    vitals: tuple[float, ...]
    details: list[tuple[float, ...]]


_UNSEEN = _Seen(-1, None, False, (0, 0, 0, 0, category_code("[]")), [])


def tracks(
    episode: Episode, *, units: str | Iterable[str] | None = None, winners: bool = False
) -> Iterator[Track]:
    """A track for each unit that acted; only those with the ids ``units``, or only winners."""
    if note := episode.meta.get("inferred", {}).get("health"):
        warnings.warn(f"Battles are being featurized without health. {note}", DataWarning, 2)
    steps, roster = episode.steps, episode.table("units")
    if units is not None:
        steps = steps[steps.actor_id.isin([units] if isinstance(units, str) else list(units))]
    if winners:
        steps = steps[steps.actor.isin(roster.actor[roster.won.fillna(False)])]
    observations = np.zeros((len(steps), _WIDTH), np.float32)
    targets = np.empty(len(steps), object)
    for row, (step, world) in enumerate(_steps_with_worlds(steps, episode.entities)):
        observations[row], targets[row] = _observe(step, world)
    actions = steps.action.to_numpy(object, na_value=None)
    frames, rewards = steps.frame.to_numpy(), steps.reward.to_numpy()
    for actor, rows in steps.groupby("actor").indices.items():
        heads = {"action": actions[rows], "target": targets[rows]}
        own = frames[rows], observations[rows], heads, rewards[rows]
        yield Track(*own, actor=int(actor), turns=True, terminated=bool(episode.meta.get("winner")))


def _steps_with_worlds(
    steps: pd.DataFrame, entities: pd.DataFrame
) -> Iterator[tuple[Any, dict[int, _Seen]]]:
    """An action's own frame changes no unit, so rows up to it are the state before it."""
    world: dict[int, _Seen] = {}
    peaks: dict[int, float] = defaultdict(float)
    changes = entities.itertuples(index=False)
    change = next(changes, None)
    for step in steps.itertuples(index=False):
        while change is not None and change.frame <= step.frame:
            if change.present:
                peaks[change.actor] = np.fmax(peaks[change.actor], change.health)
                world[change.actor] = _seen(change, peaks[change.actor])
            else:
                world.pop(change.actor, None)
            change = next(changes, None)
        yield step, world


def _seen(row: Any, peak: float) -> _Seen:
    known = not math.isnan(row.health)
    health = row.health if known else 0.0
    statuses = sorted(set(json.loads(row.statuses)))
    fraction = max(health / peak, 0.0) if peak > 0 else 0.0
    vitals = (known, health, fraction, row.health_change, category_code(json.dumps(statuses)))
    details = _details(dict.fromkeys(statuses, True), "status")
    details += _details(json.loads(row.details), "self")
    team = None if pd.isna(row.team) else row.team
    return _Seen(row.actor, team, known and health <= 0, vitals, details)


def _details(fields: Any, owner: str) -> list[tuple[float, ...]]:
    """A slot for each scalar. Numbers are compressed, since one column holds every scale."""
    slots: list[tuple[float, ...]] = []
    for name, value in sorted(fields.items()) if isinstance(fields, dict) else ():
        if isinstance(value, str):
            slots.append((1, category_code(f"{owner}.{name}={value}"), 1))
        elif isinstance(value, bool) or is_number(value):
            compressed = math.copysign(math.log1p(abs(value)), value)
            slots.append((1, category_code(f"{owner}.{name}"), compressed))
    return slots


def _observe(step: Any, world: dict[int, _Seen]) -> tuple[list[float], str]:
    """The observation, and the target named by its place in it, since ids differ by battle."""
    own = world.get(step.actor, _UNSEEN)
    standing = (unit for unit in world.values() if unit is not own and not unit.down)
    weakest_first = sorted(standing, key=lambda unit: (unit.vitals[1], unit.actor))
    allies = [unit for unit in weakest_first if own.team is not None and unit.team == own.team]
    enemies = [unit for unit in weakest_first if own.team is None or unit.team != own.team]
    values = [0 if pd.isna(step.turn) else step.turn, *own.vitals]
    roles = {step.actor: "self"}
    for role, others in ("enemy", enemies[:_OTHER_SLOTS]), ("ally", allies[:_OTHER_SLOTS]):
        values += _padded([(1, *unit.vitals) for unit in others], _OTHER_SLOTS, len(_OTHERS))
        roles.update((unit.actor, f"{role} {n}") for n, unit in enumerate(others, start=1))
    shared = [] if pd.isna(step.state) else _details(json.loads(step.state), "battle")
    values += _padded(own.details + shared, _DETAIL_SLOTS, 3)
    return values, "none" if pd.isna(step.target) else roles.get(step.target, "other")


def _padded(slots: list[tuple[float, ...]], count: int, width: int) -> list[float]:
    values = [value for slot in slots[:count] for value in slot]
    return values + [0.0] * (count * width - len(values))


FEATURES = Features(GROUPS, HEADS, tracks)
