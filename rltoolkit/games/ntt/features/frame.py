"""One frame's features from plain tuples, for the arena and the bridge, which make no tables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from rltoolkit.games.ntt.features import kernel
from rltoolkit.games.ntt.features.coarse import coarsened
from rltoolkit.games.ntt.features.way import Ground, add_ways_to_one

_ENTITY = (*kernel.ENTITY_COLUMNS, "group")


def observe_frame(
    state: Sequence[float | None],
    seen: Sequence[Sequence[float | None]],
    version: int,
    ground: Ground | None,
    *,
    decimals: int | None = None,
    coarsen: bool = False,
) -> np.ndarray:
    """(D,), as `tracks` would give it. None is unknown.

    Args:
        state: `kernel.PLAYER_COLUMNS`, and then `kernel.VERSION_2_COLUMNS`.
        seen: for each entity, `kernel.ENTITY_COLUMNS` and then its group.
        decimals: to how many a recorder would round.
    """
    # In one array, since with so few numbers each call costs more than its arithmetic.
    exact = np.array([*state, *chain.from_iterable(zip(*seen, strict=True))], float)
    values = kernel.frozen(
        (exact if decimals is None else exact.round(decimals)).astype(np.float32)
    )
    player, things = values[: len(state), None], values[len(state) :].reshape(len(_ENTITY), -1)
    if coarsen:
        place, spans = {"x": player[0], "y": player[1]}, np.array([[0], [len(seen)]])
        shown, _ = coarsened(place, dict(zip(_ENTITY, things, strict=True)), spans)
        things = kernel.frozen(np.array([shown[name] for name in _ENTITY], np.float32))
    out = kernel.observe_one(player, things, version)
    if ground is not None and version > 1:
        add_ways_to_one(out, version, ground, player, things)
    return out[0]
