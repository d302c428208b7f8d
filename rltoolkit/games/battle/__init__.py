"""Turn-based battle records, in the JSON of the Go battle replay system.

This reader has not met a file from a real game. ``docs/battle.md`` marks what it assumes.
"""

from collections.abc import Mapping
from functools import partial

from rltoolkit.game import Game
from rltoolkit.games.battle import reader
from rltoolkit.games.battle.features import FEATURES
from rltoolkit.games.battle.keys import Keys
from rltoolkit.games.battle.live import observe
from rltoolkit.games.battle.player import BattlePlayer
from rltoolkit.games.battle.recorder import BattleRecorder
from rltoolkit.games.battle.records import (
    ActionEvent,
    BattleEvent,
    BattleRecord,
    EventType,
    StateDelta,
    StateEvent,
)
from rltoolkit.games.battle.state import BattleState, Unit
from rltoolkit.games.battle.storage import ReplayStorage

__all__ = [
    "ActionEvent",
    "Battle",
    "BattleEvent",
    "BattlePlayer",
    "BattleRecord",
    "BattleRecorder",
    "BattleState",
    "EventType",
    "ReplayStorage",
    "StateDelta",
    "StateEvent",
    "Unit",
    "observe",
]


def Battle(*, keys: Mapping[str, str] | None = None) -> Game:
    """The battle reader, for ``load(..., game=Battle(...))``.

    It assumes that a snapshot includes the delta of its own event, and that a unit which neither
    mentions has left the battle. A status change is the unit's whole new list, which snapshots
    with no statuses leave as it is. With only deltas, starting health comes from the units in
    ``config`` or in the data of ``BATTLE_START``. Without those, health stays null and
    ``health_change`` holds the sum of the deltas.

    Args:
        keys: your game's own key for any of ``units``, ``id``, ``health``, ``statuses``, ``team``,
            ``turn``, ``action``, ``detail``, ``target`` and ``winner``: ``{"health": "life"}``.
    """
    return Game(
        "battle",
        find=reader.find,
        read=partial(reader.read, keys=Keys(keys).overrides),
        features=FEATURES,
        scene="rltoolkit.games.battle.scene:scene",
        sample="rltoolkit.games.battle.sim.sample:write_sample",
        version=1,
        identity={"events": ("type", "timestamp"), "steps": ("actor_id", "action", "health")},
    )
