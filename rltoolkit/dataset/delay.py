"""Estimating a player's reaction delay.

One probe learns to predict, from a state, the input given 0, 1, 2... steps later. Its accuracy
cannot tell the delay: inputs repeat, and states show their effects. But at the player's own delay,
its belief in a new input jumps on exactly the step that the player reacted to. A feature that
echoes the last input changes only afterwards, so it adds nothing to any such jump.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import class_maker, fit_probe, standardized
from rltoolkit.errors import DataWarning
from rltoolkit.spec import Spec

_LONGEST_SECONDS, _LONGEST_STEPS = 0.5, 15
_TRAIN_ROWS, _HELD_OUT_ROWS, _FEWEST_ROWS = 60_000, 15_000, 200
_NEAREST_SLOTS = 2
_BLOCKS, _LEAST_JUMP = 20, 0.02


def estimate_delay(data: Dataset) -> tuple[int, pd.Series]:
    """The delay in steps, and the curve it is the peak of. Warns and gives 0 if none is clear."""
    longest = round(_LONGEST_SECONDS * data.spec.fps) if data.spec.fps else _LONGEST_STEPS
    longest = min(longest, int(np.median(data._rows - data._store.starts[data._rows])))
    whole = np.isfinite(data._inputs(after=-1) + data._inputs(after=longest)).all(axis=1)
    if whole.sum() < _FEWEST_ROWS or longest < 2:
        return _unclear("there are too few steps", pd.Series([np.nan]))
    jumps = _jumps(*data._subset(whole).split(0.2, seed=0), longest)
    curve = pd.Series(jumps.mean(axis=0), dtype=float)
    peak = int(curve.argmax())
    # Neighbouring steps are alike, so the error comes from long blocks of them.
    far = np.abs(np.arange(longest + 1) - peak) >= max(longest // 3, 1)
    lead = jumps[:, peak] - jumps[:, far].mean(axis=1)
    blocks = [block.mean() for block in np.array_split(lead, min(_BLOCKS, len(lead)))]
    if curve[peak] < _LEAST_JUMP or lead.mean() <= 3 * np.std(blocks) / np.sqrt(len(blocks)):
        return _unclear("no delay predicts the inputs clearly better than the others", curve)
    if peak == longest:
        return _unclear(f"the curve is still rising at {longest} steps", curve)
    return peak, _named(curve)


def _named(curve: pd.Series) -> pd.Series:
    return curve.rename("jump").rename_axis("delay")


def _unclear(reason: str, curve: pd.Series) -> tuple[int, pd.Series]:
    message = f"The reaction delay has no clear peak: {reason}. Using 0; see .delay_curve."
    warnings.warn(message, DataWarning, stacklevel=5)
    return 0, _named(curve)


def _telling_columns(spec: Spec) -> list[int]:
    """The magnitudes, of the nearest entities only: a small probe has no room for the rest.

    Groups that a game declares to be echoes are passed over, since they only blur the peak.
    """
    layout = list(spec.layout())
    return [
        place.start + slot * len(group.columns) + position
        for group, place in [each for each in layout if each[0].default] or layout
        for slot in range(min(max(group.slots, 1), _NEAREST_SLOTS))
        for position, column in enumerate(group.columns)
        if column not in group.categories
    ]


def _jumps(train: Dataset, held_out: Dataset, longest: int) -> np.ndarray:
    """(held-out steps, longest + 1), with the curve as its mean.

    Where the input so many steps later is a new one, an entry is how much more likely the probe
    found it than a step earlier, summed over heads.
    """
    sizes, classes_of = class_maker(train)
    columns = _telling_columns(train.spec)
    fitted, tested = train._spread(_TRAIN_ROWS), held_out._spread(_HELD_OUT_ROWS)
    pairs = held_out._windows(tested, 2)[..., columns]
    features, before, now = standardized(train._states(fitted)[:, columns], *pairs.swapaxes(0, 1))

    def inputs(data: Dataset, rows: np.ndarray) -> torch.Tensor:
        """(steps, heads, longest + 2) classes, from the input before the state on."""
        classes = [classes_of(data._inputs(rows, after)) for after in range(-1, longest + 1)]
        return torch.from_numpy(np.stack(classes, axis=2))

    def by_head(outputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return outputs.view(len(outputs), -1, longest + 1).split(sizes, dim=1)

    taught, given = inputs(train, fitted), inputs(held_out, tested)

    def loss(outputs: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        heads = zip(by_head(outputs), taught[rows, :, 1:].unbind(1), strict=True)
        return torch.stack([cross_entropy(*head, ignore_index=-1) for head in heads]).sum()

    steps = int(np.clip(len(fitted) // 50, 100, 800))
    probe = fit_probe(features, sum(sizes) * (longest + 1), loss, steps)
    rises = [
        (later.softmax(1) - earlier.softmax(1)).gather(1, new[:, None, 1:].clamp(min=0))[:, 0]
        for earlier, later, new in zip(
            by_head(probe(before)), by_head(probe(now)), given.unbind(1), strict=True
        )
    ]
    old, new = given[..., :-1], given[..., 1:]
    changes = (old != new) & (old >= 0) & (new >= 0)
    changes_a_step = changes.sum(dim=(0, 1)).clamp(min=1) / len(tested)
    return ((torch.stack(rises, dim=1) * changes).sum(dim=1) / changes_a_step).numpy()
