"""Live frames' features from two plain arrays, for the arena and the bridge, which make no tables.

A ``state`` is (`kernel.STATE_COLUMNS`, frames), and ``things`` are (`THING_COLUMNS`, entities),
with ``spans`` as in `kernel.observe`. NaN is unknown.
"""

from __future__ import annotations

import numpy as np

from rltoolkit.games.ntt.features import kernel
from rltoolkit.games.ntt.features.coarse import coarsened
from rltoolkit.games.ntt.features.way import Ground, add_ways

THING_COLUMNS = (*kernel.ENTITY_COLUMNS, "group")


def observe_frames(
    state: np.ndarray, things: np.ndarray, spans: np.ndarray, version: int, ground: Ground | None
) -> np.ndarray:
    """(frames, D), as `tracks` would give them."""
    state, things = (kernel.frozen(np.asarray(each, np.float32)) for each in (state, things))
    groups = things[-1].astype(np.int8)
    out = kernel.observe_arrays(state, tuple(things[:-1]), groups, spans, version)
    if ground is not None and version > 1:
        add_ways(out, version, ground, (state[0], state[1], things[0], things[1]), groups, spans)
    return out


def as_original(
    state: np.ndarray, things: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The things and their spans, `coarsened`."""
    place, exact = {"x": state[0], "y": state[1]}, dict(zip(THING_COLUMNS, things, strict=True))
    shown, spans = coarsened(place, exact, spans)
    return np.array([shown[name] for name in THING_COLUMNS]), spans
