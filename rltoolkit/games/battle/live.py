"""From a battle that is still being fought to an observation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rltoolkit.dataset.tracks import last_observation
from rltoolkit.games.battle import gojson
from rltoolkit.games.battle.keys import Keys
from rltoolkit.games.battle.reader import episode_of
from rltoolkit.games.battle.records import ActionEvent, BattleEvent, BattleRecord, EventType
from rltoolkit.games.battle.tables import Tables


def observe(
    record: BattleRecord, unit: str, *, like: Any = None, keys: Mapping[str, str] | None = None
) -> np.ndarray:
    """(D,) features for `Policy.act`, as the unit with this id would see them if it acted now.

    Args:
        record: the battle so far, such as ``recorder.record``.
        like: the policy, if it has added features.
        keys: as for `Battle`.
    """
    turn = BattleEvent(EventType.ACTION_TAKEN, 0, gojson.detached(ActionEvent(unit, None, None)))
    record = replace(record, events=(*record.events, turn))
    episode = episode_of(record, Tables(record, Keys(keys)), record.id, [])
    return last_observation(episode, episode.steps["actor"].iloc[-1], like)
