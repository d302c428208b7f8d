"""A policy's worst moments, from the rows of `Policy.predict`, for `evaluate` and the viewer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rltoolkit.spec import Head

#: They disagree where the policy chose otherwise and gave the player's action less than this.
DISAGREEMENT_BELOW = 0.2
LISTED = 20
# A person differs from a clone in some head much of the time, so only the worst moments count:
# as many as fill this share of an actor's steps, or `LISTED` if that is more.
_MARKED_SHARE = 0.03


def disagreements(rows: pd.DataFrame, heads: Sequence[Head]) -> np.ndarray:
    apart = np.abs(rows["human"].to_numpy(float) - rows["policy"].to_numpy(float))
    differs = apart > 0
    for head in heads:
        if head.kind == "circular":
            # An angle near the edge of a bin falls on either side by chance.
            far = (apart > 1) & (apart < head.size - 1)
            differs &= (rows["head"] != head.name).to_numpy() | far
    return np.asarray(differs & (rows["likelihood"].to_numpy(float) < DISAGREEMENT_BELOW))


def worst_moments(rows: pd.DataFrame, heads: Sequence[Head]) -> pd.DataFrame:
    """Those of one actor's rows that are in a worst moment, with its ``moment`` and ``nll``.

    A moment is an unbroken run of one head's disagreement, and its ``nll`` is the sum over that.
    They are numbered from the worst. Where they never disagree, it is the least likely step.
    """
    rows = rows.sort_values(["head", "frame"], kind="stable")
    disagrees, names = disagreements(rows, heads), rows["head"].to_numpy()
    disagrees[np.argsort(rows["likelihood"].to_numpy(float))[:1]] |= not disagrees.any()
    runs = np.cumsum(~(disagrees & np.roll(disagrees, 1) & (names == np.roll(names, 1))))
    surprises = np.bincount(
        runs, -np.log(rows["likelihood"].to_numpy(float).clip(1e-6)) * disagrees
    )
    worst = np.argsort(-surprises, kind="stable")
    room = np.bincount(runs)[worst].cumsum() <= _MARKED_SHARE * rows["frame"].nunique()
    places = np.argsort(worst)[runs]
    marked = disagrees & (places < max(room.sum(), LISTED))
    return rows.assign(moment=places, nll=surprises[runs])[marked]
