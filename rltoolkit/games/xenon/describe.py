"""An event in words, for the console, ``report.md``, the timeline and the viewer."""

from __future__ import annotations

from collections.abc import Mapping
from string import Formatter
from typing import Any

from rltoolkit.games.xenon.keys import convert
from rltoolkit.games.xenon.reader.saves import base_name

_SLOWDOWN = (
    " #{slowdown}",
    ": frames {start_frame}..{last_slow_frame}",
    ", peak {peak_ms:,.1f} ms",
    " at {peak_frame}",
    ", tactic {tactic}",
    ", checkpoint {checkpoint}",
)
# A clause is left out when the event lacks one of its values.
_CLAUSES: dict[str, tuple[str, ...]] = {
    "damage": ("took", " {damage:g}", " damage", " from {source}", ", {health:g} left"),
    "life_lost": ("lost a life", ", {lives} left"),
    "boss_detected": ("boss detected",),
    "boss_section_completed": ("boss section completed", ", begun at frame {start_frame}"),
    "shop_entered": ("entered the shop",),
    "shop_exited": ("left the shop",),
    "shop_transaction": ("shop", " {action}", ": {item}", ", cash {cash_before} to {cash_after}"),
    "level_changed": ("began level", " {level}"),
    "local_threats_cleared": ("local threats cleared",),
    "wall_stall": ("stalled at a wall", " near ({x:.0f}, {y:.0f})", " since frame {start_frame}"),
    "final_completion": ("finished the game",),
    "slowdown_started": ("slowdown started", *_SLOWDOWN),
    "slowdown_continuing": ("slowdown continues", *_SLOWDOWN),
    "slowdown_ended": ("slowdown ended", *_SLOWDOWN),
    "slowdown_unfinished": ("slowdown unfinished", *_SLOWDOWN),
}
_NEEDS = {
    clause: [name for _, name, _, _ in Formatter().parse(clause) if name]
    for clauses in _CLAUSES.values()
    for clause in clauses
}


def describe(meaning: str, event: Mapping[str, Any]) -> str:
    """``event`` has our names for keys, and None or no key for what is unknown."""
    known = {key: value for key, value in event.items() if value is not None}
    if "checkpoint" in known:
        known["checkpoint"] = base_name(known["checkpoint"])
    if "source" in known:
        known["source"] = convert(known["source"], "text")
    clauses = [c for c in _CLAUSES.get(meaning, ()) if all(name in known for name in _NEEDS[c])]
    text = "".join(clause.format_map(known) for clause in clauses) or meaning.replace("_", " ")
    return text + (" (unconfirmed)" if known.get("confirmed") is False else "")
