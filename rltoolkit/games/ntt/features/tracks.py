"""An NTT episode's tables as a `Track` for each player."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.game import Track
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import HEADS
from rltoolkit.games.ntt.features.coarse import coarsened
from rltoolkit.games.ntt.features.kernel import (
    ENEMY,
    ENTITY_COLUMNS,
    ITEM,
    PLAYER_COLUMNS,
    PROJECTILE,
    Columns,
    observe,
)
from rltoolkit.spec import category_code


def _numbers(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column.dtype):
        with np.errstate(over="ignore"):
            return column.to_numpy(np.float32, na_value=np.nan)
    names = column.astype("category").array
    codes = np.array([*map(category_code, names.categories), 0], np.float32)
    return codes.take(names.codes)


def tracks(episode: Episode, *, recorder: str | None = None) -> Iterator[Track]:
    """A track a player.

    ``recorder="original"`` shows a recording of our mod's as the original recorder would have
    seen it. No other value changes anything, since what was not recorded cannot be shown.
    """
    if recorder not in (None, "original", "rltoolkit", "mixed"):
        raise ValueError(f"recorder must be 'original' or 'rltoolkit', not {recorder!r}.")
    exact = episode.meta.get("dialect") == "rltoolkit"
    coarsen = exact and recorder == "original"
    table = episode.entities
    entities = {name: _numbers(table[name]) for name in ENTITY_COLUMNS}
    if coarsen:
        entities["type"] = _numbers(table["type_id"])
    kinds = table["kind"].astype("category").array
    groups = [{"enemy": ENEMY, "projectile": PROJECTILE}.get(k, ITEM) for k in kinds.categories]
    entities["group"] = np.array(groups, np.int8).take(kinds.codes)
    entity_frames = table["frame"].to_numpy()
    actors = episode.steps["actor"].unique()
    for actor in actors:
        steps = episode.steps[episode.steps["actor"] == actor] if len(actors) > 1 else episode.steps
        frames = steps["frame"].to_numpy()
        player = {name: _numbers(steps[name]) for name in PLAYER_COLUMNS}
        spans = np.searchsorted(entity_frames, [frames, frames + 1])
        seen = coarsened(player, entities, spans) if coarsen else (entities, spans)
        yield Track(
            frames,
            observe(player, *seen),
            {head.name: _numbers(steps[head.name]) for head in HEADS},
            _numbers(steps["reward"]),
            actor=int(actor),
            menu=_numbers(steps["menu"]) > 0 if exact else _standing_in_menu(player, spans),
            view={"recorder": "rltoolkit" if exact and not coarsen else "original"},
        )


def _standing_in_menu(player: Columns, spans: np.ndarray) -> np.ndarray:
    """The original recorder logs a menu as standing still, with no enemy and no wall in sight."""
    still = (player["hspeed"] == 0) & (player["vspeed"] == 0)
    return (
        still & (spans[0] == spans[1]) & ~np.isfinite([player[w] for w in constants.WALLS]).any(0)
    )
