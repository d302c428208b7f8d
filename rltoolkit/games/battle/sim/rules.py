"""The duel's rules and its scripted player. They are our invention, and no real game's."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass, field
from typing import Any

from rltoolkit.games.battle import BattleRecord, BattleRecorder, EventType

_NAMES = ("knight", "rogue")
_FULL_ENERGY, _SMASH_ENERGY, _VENOM_ENERGY = 4, 3, 1
_DAMAGE = {"ATTACK": (5, 9), "SMASH": (12, 16), "VENOM": (2, 3)}
_POTION_HEALTH, _POISON_DAMAGE, _POISON_TURNS = 18, 2, 4
_MOST_TURNS = 60
#: How often the scripted player picks at random, so that no clone can be perfect.
_WHIM = 0.05


@dataclass
class _Duelist:
    name: str
    health: int
    energy: int = 1
    potions: int = 2
    #: Each status with the number of its own turns that it still lasts.
    statuses: dict[str, int] = field(default_factory=dict)


def play_duel(name: str, seed: int, start_time: int) -> BattleRecord:
    """One duel. The same arguments always give the same record."""
    dice = random.Random(seed)
    ticks = itertools.count(start_time, 250)
    recorder = BattleRecorder({"synthetic": True, "seed": seed}, id=name, clock=ticks.__next__)
    duelists = [_Duelist(who, dice.randint(50, 70)) for who in _NAMES]
    order = dice.sample(duelists, 2)
    recorder.record_event(EventType.BATTLE_START)
    recorder.record_state(_snapshot(duelists))
    for turn in range(_MOST_TURNS):
        own, foe = order[turn % 2], order[1 - turn % 2]
        before = {d.name: (d.health, sorted(d.statuses)) for d in duelists}
        recorder.start_turn()
        move = _choose(own, foe, dice)
        action = {"type": move, "target": foe.name if move in _DAMAGE else own.name}
        recorder.record_action(own.name, action, _act(move, own, foe, dice))
        recorder.record_state(
            _snapshot(duelists),
            health_changes={
                d.name: change for d in duelists if (change := d.health - before[d.name][0])
            },
            status_changes={
                d.name: now for d in duelists if (now := sorted(d.statuses)) != before[d.name][1]
            },
        )
        if not (own.health and foe.health):
            break
    recorder.record_event(EventType.BATTLE_END)
    standing = [d.name for d in duelists if d.health]
    return recorder.finish({"winner": standing[0] if len(standing) == 1 else None})


def _snapshot(duelists: list[_Duelist]) -> dict[str, Any]:
    return {
        "units": {
            d.name: {"health": d.health, "energy": d.energy, "potions": d.potions} for d in duelists
        }
    }


def _choose(own: _Duelist, foe: _Duelist, dice: random.Random) -> str:
    allowed = {
        "ATTACK": True,
        "GUARD": True,
        "HEAL": own.potions > 0,
        "SMASH": own.energy >= _SMASH_ENERGY,
        "VENOM": own.energy >= _VENOM_ENERGY,
    }
    if dice.random() < _WHIM:
        return dice.choice([move for move in allowed if allowed[move]])
    wanted = {
        "HEAL": own.health < 20,
        "SMASH": "guarding" not in foe.statuses,
        "VENOM": "poisoned" not in foe.statuses and foe.health > 25,
        "GUARD": "dazed" in own.statuses,
    }
    return next((move for move in wanted if wanted[move] and allowed[move]), "ATTACK")


def _act(move: str, own: _Duelist, foe: _Duelist, dice: random.Random) -> dict[str, int]:
    """Play ``move`` and end the turn. Returns the action's result."""
    result = {}
    if move in _DAMAGE:
        halvings = ("guarding" in foe.statuses) + ("dazed" in own.statuses)
        result["damage"] = min(dice.randint(*_DAMAGE[move]) >> halvings, foe.health)
        foe.health -= result["damage"]
    if move == "HEAL":
        own.health, own.potions = own.health + _POTION_HEALTH, own.potions - 1
        result["healed"] = _POTION_HEALTH
    elif move == "SMASH":
        own.energy -= _SMASH_ENERGY
        foe.statuses["dazed"] = 1
    elif move == "VENOM":
        own.energy -= _VENOM_ENERGY
        foe.statuses["poisoned"] = _POISON_TURNS
    else:
        own.energy = min(own.energy + 1, _FULL_ENERGY)
    if "poisoned" in own.statuses and foe.health:
        own.health = max(own.health - _POISON_DAMAGE, 0)
    own.statuses = {status: left - 1 for status, left in own.statuses.items() if left > 1}
    if move == "GUARD":
        own.statuses["guarding"] = 1
    return result
