"""Every spelling that the reader accepts, in one place.

Xenon's documentation fixes only `DOCUMENTED_EVENTS`, and the few keys that docs/xenon.md lists. All
the others are guesses at what its author would write. Letter case, ``_`` and ``-`` are ignored in
comparing, and a dot reaches into an object. An event's keys may also sit inside ``data``,
``details``, ``detail``, ``payload`` or ``fields``.
"""

from __future__ import annotations

import difflib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

#: A count may be written as the list of things counted.
Kind = Literal["whole", "count", "number", "flag", "text"]
Spellings = Mapping[str, str | Sequence[str]]

#: Our name: its kind, and its spellings from the most to the least trusted. `frame` counts the
#: game's logic frames, `vbl` screen refreshes and `seconds` wall-clock time. `x` and `y` are world
#: pixels, and `health` is the shield. `active` means that the player has a ship, `moving` that it
#: tries to move, and `ending` that the final shop is selected. `input` is direction words or the
#: joystick byte, and `ack` the sale or purchase that the shop acknowledges.
KEYS: dict[str, tuple[Kind, str]] = {
    "event": ("text", "event event_type type kind name"),
    "frame": ("whole", "frame game_frame canonical_frame frame_number frame_index"),
    "vbl": ("whole", "vbl vbl_count"),
    "seconds": ("number", "seconds elapsed_s elapsed_seconds elapsed wall_seconds"),
    "level": ("whole", "level level_number to_level game.level hud.level"),
    "x": ("number", "world_x player.world_x player_world_x x player_x player.x ship.x"),
    "y": ("number", "world_y player.world_y player_world_y y player_y player.y ship.y"),
    "health": ("number", "health shield shield_after health_after player.shield hud.shield"),
    "health_before": ("number", "health_before shield_before previous_shield"),
    "lives": ("whole", "lives lives_after lives_left player.lives hud.lives"),
    "cash": ("whole", "cash credits money player.cash hud.cash shop.cash"),
    "score": ("number", "score player.score hud.score"),
    "enemies": ("count", "enemies enemy_count tracked_enemies threats"),
    "boss": ("flag", "boss_active boss_visible boss.active boss"),
    "shop": ("flag", "in_shop shop_active shop.active shop"),
    "loading": ("flag", "loading is_loading in_transition"),
    "active": ("flag", "active player_active player.active"),
    "ending": ("flag", "ending final_shop_selected final_completion"),
    "wall_contact": ("flag", "wall_contact wall_collision wall_hit player.wall_collision"),
    "moving": ("flag", "moving trying_to_move"),
    "input": ("text", "input next_input joystick"),
    "tactic": ("text", "tactic start_tactic starting_tactic decision.tactic"),
    "decision_ms": ("number", "decision_ms timing.decision_ms timings.decision_ms"),
    "damage": ("number", "damage amount shield_lost shield_loss"),
    "source": ("text", "source sources hit_sources hit_source damage_sources cause"),
    "ack": ("text", "ack shop_ack shop.ack shop.acknowledged"),
    "action": ("text", "action transaction operation direction kind type"),
    "item": ("text", "item item_name item.name catalog_name shop.item name"),
    "item_type": ("whole", "item_type item.type shop.item_type type"),
    "cash_before": ("whole", "cash_before credits_before"),
    "cash_after": ("whole", "cash_after credits_after"),
    "delta": ("whole", "delta cash_delta"),
    "confirmed": ("flag", "confirmed"),
    "slowdown": ("whole", "slowdown slowdown_id slowdown_number period"),
    "start_frame": ("whole", "start_frame first_slow_frame"),
    "last_slow_frame": ("whole", "last_slow_frame"),
    "peak_ms": ("number", "peak_ms peak_decision_ms max_decision_ms max_ms"),
    "peak_frame": ("whole", "peak_frame"),
    "checkpoint": (
        "text",
        "checkpoint checkpoint_path checkpoint.path nearest_checkpoint nearest_checkpoint.path",
    ),
    "path": ("text", "path file filename save checkpoint name"),
    "label": ("text", "label reason tag"),
    "playable": ("flag", "playable"),
    "stop_reason": ("text", "stop_reason reason stopped"),
    "final_shop_selected_frame": ("whole", "completion.final_shop_selected_frame"),
    "final_shop_opened_frame": ("whole", "completion.final_shop_opened_frame"),
    "level1_restarted_frame": ("whole", "completion.level1_restarted_frame"),
    "original_avi": ("text", "original_avi"),
    "sprite_avi": ("text", "sprite_avi"),
    "resume": ("text", "resume resumed_from resume_from"),
}

#: Our name for an event: its spellings.
EVENTS: dict[str, str] = {
    "slowdown_started": "slowdown_started",
    "slowdown_continuing": "slowdown_continuing slowdown_continues slowdown_ongoing slowdown",
    "slowdown_ended": "slowdown_ended",
    "slowdown_unfinished": "slowdown_unfinished",
    "wall_stall": "wall_stall",
    "local_threats_cleared": "local_threats_cleared",
    "boss_section_completed": "boss_section_completed",
    "shop_transaction": "shop_transaction",
    "damage": "damage damage_taken player_damage shield_damage shield_loss player_hit hit",
    "life_lost": "life_lost life_loss lost_life lives_lost death",
    "boss_detected": "boss_detected boss_detection boss_started boss",
    "shop_entered": "shop_entered shop_entry shop_enter shop_opened",
    "shop_exited": "shop_exited shop_exit shop_left shop_closed",
    "level_changed": "level_changed level_change level_started level_transition",
    "final_completion": "final_completion",
    "checkpoint": "checkpoint checkpoint_saved",
    "run_started": "run_started campaign_started started start",
    "run_stopped": "run_stopped campaign_stopped stopped stop",
    "status": "status",
}

COMPLETION_KEYS = ("final_shop_selected_frame", "final_shop_opened_frame", "level1_restarted_frame")
DOCUMENTED_EVENTS = (
    *("slowdown_started", "slowdown_ended", "slowdown_unfinished", "wall_stall"),
    *("local_threats_cleared", "boss_section_completed", "shop_transaction"),
)

# Which keys are looked for in which file.
TRACE_KEYS = (
    *("frame", "vbl", "seconds", "level", "x", "y", "health", "lives", "cash", "score", "enemies"),
    *("boss", "shop", "loading", "active", "ending", "wall_contact", "moving", "input", "tactic"),
    *("decision_ms", "damage", "source", "ack", "item", "item_type"),
)
EVENT_KEYS = (
    *("frame", "level", "x", "y", "health", "health_before", "lives", "damage", "source"),
    *("action", "item", "item_type", "cash_before", "cash_after", "delta", "confirmed"),
    *("slowdown", "start_frame", "last_slow_frame", "peak_ms", "peak_frame", "tactic"),
    "checkpoint",
)
CHECKPOINT_KEYS = ("frame", "level", "label", "playable", "path", "vbl", "health", "lives")
TIMING_KEYS = ("frame", "decision_ms", "level", "tactic")

_LARGEST_EXACT = 2**53
_MOST_LISTED = 40
_FALSE_WORDS = {"", "0", "false", "no", "none", "null", "off"}
_SEPARATORS = re.compile(r"[-_ ]")


def fold(name: str) -> str:
    """What ``game_frame``, ``gameFrame`` and ``GAME-FRAME`` have in common."""
    return _SEPARATORS.sub("", name.lower())


@dataclass(frozen=True)
class Vocabulary:
    """The tables above, with a user's own spellings in front."""

    keys: Mapping[str, tuple[str, ...]]
    events: Mapping[str, str]

    @classmethod
    def of(cls, keys: Spellings | None = None, events: Spellings | None = None) -> Vocabulary:
        own_keys, own_events = _checked(keys, KEYS, "keys"), _checked(events, EVENTS, "events")
        meanings = {fold(s): name for name, text in EVENTS.items() for s in text.split()}
        meanings.update({fold(s): name for name in own_events for s in own_events[name]})
        taken = {fold(s) for spellings in own_keys.values() for s in spellings}
        spellings = {
            name: (*own_keys.get(name, ()), *(s for s in text.split() if fold(s) not in taken))
            for name, (_, text) in KEYS.items()
        }
        return cls(spellings, meanings)

    def ranks(self, names: Iterable[str]) -> dict[str, list[tuple[str, int]]]:
        """For each folded spelling, which of ``names`` it may be, and its rank among theirs."""
        ranks: dict[str, list[tuple[str, int]]] = {}
        for name in names:
            for rank, spelling in enumerate(self.keys[name]):
                ranks.setdefault(fold(spelling), []).append((name, rank))
        return ranks


def _checked(
    mapping: Spellings | None, known: Mapping[str, object], option: str
) -> dict[str, tuple[str, ...]]:
    checked = {}
    for name, given in (mapping or {}).items():
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            raise ValueError(
                f"{option}= maps our name to yours, and {name!r} is not one of ours. "
                + (f"Did you mean {close[0]!r}?" if close else f"They are: {', '.join(known)}.")
            )
        checked[name] = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not all(isinstance(spelling, str) and spelling for spelling in checked[name]):
            raise ValueError(f"{option}[{name!r}] must be a name or a list of names.")
    return checked


def convert(value: Any, kind: Kind) -> Any:
    """A JSON value as its kind, or None if it is no such thing."""
    if value is None:
        return None
    if kind == "text":
        return _as_text(value)
    if kind == "flag":
        if isinstance(value, str):
            return value.strip().casefold() not in _FALSE_WORDS
        return isinstance(value, dict) or bool(value)
    if isinstance(value, list):
        return len(value) if kind == "count" else None
    if isinstance(value, bool | dict):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    if kind == "number":
        return number
    return int(number) if number.is_integer() and abs(number) < _LARGEST_EXACT else None


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    if isinstance(value, list):
        return ", ".join(filter(None, (convert(item, "text") for item in value))) or None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, dict):
        for key in ("name", "kind", "type"):
            if isinstance(value.get(key), str):
                return value[key] or None
    return json_text(value)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def listed(names: Iterable[object]) -> str:
    """Names for a message."""
    ordered = sorted({str(name)[:60] for name in names})
    more = f" and {len(ordered) - _MOST_LISTED:,} more" if len(ordered) > _MOST_LISTED else ""
    return ", ".join(ordered[:_MOST_LISTED]) + more or "none"


def mapping_remedy(name: str, option: str = "keys") -> str:
    return f'Say which it is: load(path, game=Xenon({option}={{"{name}": "its name"}})).'
