"""Finding units, turns and targets in the parts of a record that are free JSON.

The format does not define those parts, so every key here is an assumption.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from rltoolkit.games.battle import gojson

#: Each meaning's spellings, best first. Letter case and underscores are ignored.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "units": ("units", "actors", "combatants", "characters", "entities", "fighters", "players"),
    "id": ("id", "unitId", "actorId", "name"),
    "health": ("health", "hp", "currentHealth", "currentHp", "hitPoints"),
    "statuses": ("statuses", "status", "statusEffects", "effects", "conditions"),
    "team": ("team", "teamId", "side", "faction"),
    "turn": ("turn", "turnNumber", "number", "round"),
    "action": ("type", "actionType", "kind", "name"),
    "detail": ("skill", "skillId", "ability", "abilityId", "spell", "move", "item", "itemId"),
    "target": ("target", "targetId", "targets", "targetIds"),
    "winner": ("winner", "winnerId", "winningTeam", "victor"),
}
_QUOTED_NUMBER = re.compile(r"-?[0-9]{1,18}(?:\.[0-9]+)?")


def _normal(key: str) -> str:
    return key.replace("_", "").lower()


def is_number(value: Any) -> bool:
    """True for numbers that a table's column can hold."""
    return type(value) in (int, float) and abs(value) < 2**63


def as_number(value: Any) -> float | None:
    """A number, also when it is quoted, as Go's ``,string`` option writes it."""
    if isinstance(value, str) and _QUOTED_NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value if is_number(value) else None


def as_name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None


class Keys:
    """`SPELLINGS`, with the user's own in place of some."""

    def __init__(self, overrides: Mapping[str, str] | None = None) -> None:
        self.overrides = dict(overrides or {})
        if unknown := set(self.overrides) - set(SPELLINGS):
            raise ValueError(
                f"keys has no meaning {', '.join(sorted(unknown))}. Use {', '.join(SPELLINGS)}."
            )
        spellings = SPELLINGS | {meaning: (key,) for meaning, key in self.overrides.items()}
        self._spellings = {meaning: [*map(_normal, keys)] for meaning, keys in spellings.items()}
        # A battle's objects come in a handful of shapes, so each shape is searched once.
        self._found: dict[tuple[str, ...], str | None] = {}

    def key(self, document: Any, meaning: str) -> str | None:
        """The key of ``document`` that has this meaning."""
        if not isinstance(document, dict):
            return None
        shape = (meaning, *document)
        if shape not in self._found:
            present = {_normal(key): key for key in document}
            matches = (present[key] for key in self._spellings[meaning] if key in present)
            self._found[shape] = next(matches, None)
        return self._found[shape]

    def get(self, document: Any, meaning: str) -> Any:
        key = self.key(document, meaning)
        return None if key is None else document[key]

    def units(self, state: Any) -> dict[str, dict[str, Any]]:
        """Each unit's fields by its id. Empty if ``state`` lists none that we recognise."""
        listed = self.get(state, "units")
        if isinstance(listed, dict):
            return {name: unit for name, unit in listed.items() if isinstance(unit, dict)}
        if isinstance(listed, list):
            named = ((as_name(self.get(unit, "id")), unit) for unit in listed)
            return {name: unit for name, unit in named if name is not None}
        if isinstance(healths := self.get(state, "health"), dict):
            health_key = self._spellings["health"][0]
            return {name: {health_key: health} for name, health in healths.items()}
        if isinstance(state, dict):
            return {name: unit for name, unit in state.items() if self.key(unit, "health")}
        return {}

    def statuses(self, unit: dict[str, Any]) -> tuple[str, ...] | None:
        """A snapshot's statuses for one unit, or None if it does not speak of them."""
        if (key := self.key(unit, "statuses")) is None:
            return None
        value = unit[key]
        if isinstance(value, dict):
            return tuple(name for name, active in value.items() if active)
        names = (
            as_name(item) or as_name(self.get(item, "action"))
            for item in (value if isinstance(value, list) else [value])
        )
        return tuple(filter(None, names))

    def action_label(self, action: Any) -> str | None:
        """Its word in the vocabulary: ``"ATTACK"``, ``"SKILL:fireball"``. Targets stay out."""
        if not isinstance(action, dict):
            return None if action is None else as_name(action) or gojson.compact(action)
        words = [as_name(self.get(action, meaning)) for meaning in ("action", "detail")]
        if any(words):
            return ":".join(filter(None, words))
        target = self.key(action, "target")
        rest = {key: action[key] for key in sorted(action) if key != target}
        return gojson.compact(rest) if rest else None

    def target(self, action: Any) -> str | None:
        """The id of its target; of the first, if it has several."""
        target = self.get(action, "target")
        if isinstance(target, list):
            target = target[0] if target else None
        return as_name(target) or as_name(self.get(target, "id"))
