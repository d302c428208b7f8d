"""Estimating a player's reaction delay.

One probe learns to predict, from a state, the input given 0, 1, 2... steps later. Its accuracy
cannot tell the delay: inputs repeat, and states show their effects. But at the player's own delay,
its belief in a new input jumps on exactly the step that the player reacted to. A feature that
echoes the last input changes only afterwards, so it adds nothing to any such jump.

A person's reaction time varies, so their jumps make a broad hump and no peak.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch.nn.functional import cross_entropy

from rltoolkit.dataset.examples import DelayBasis, Examples
from rltoolkit.dataset.probe import class_maker, fit_probe, standardized
from rltoolkit.episode import count_of
from rltoolkit.errors import DataWarning
from rltoolkit.spec import Spec

_LONGEST_SECONDS, _LONGEST_STEPS = 0.5, 15
_TRAIN_ROWS, _HELD_OUT_ROWS, _FEWEST_ROWS = 60_000, 15_000, 200
_NEAREST_SLOTS = 2
_BLOCKS, _LEAST_JUMP, _ALONE = 20, 0.02, 5
#: The quick end of people's reactions, as in the hump of HaxBall's players.
HUMAN_SECONDS = 0.15


def estimate_delay(data: Examples) -> tuple[int, pd.Series, DelayBasis]:
    """The delay in steps, the curve of jumps, and what in that curve the delay rests on."""
    longest = round(_LONGEST_SECONDS * data.spec.fps) if data.spec.fps else _LONGEST_STEPS
    longest = min(longest, int(np.median(data.rows - data.store.starts[data.rows])))
    whole = np.isfinite(data.actions(after=-1) + data.actions(after=longest)).all(axis=1)
    if whole.sum() < _FEWEST_ROWS or longest < 2:
        return _assumed("there are too few steps", [np.nan], data.spec, longest)
    jumps, leads = _jumps(*data.subset(whole).split(0.2, 0), longest)
    curve = jumps.mean(axis=0)
    peak, delays = int(curve.argmax()), np.arange(longest + 1)
    far = np.abs(delays - peak) >= max(longest // 3, 1)
    # A state that shows the first trace of a person's input also makes a peak, at 0. But there the
    # probe still prefers the old input, and their hump is nearly as high.
    true = leads[peak] > 0 or curve[peak] > _ALONE * curve[far].max()
    if true and curve[peak] >= _LEAST_JUMP and _above(jumps, delays == peak, far, 3):
        if peak < longest:
            return peak, _named(curve), "peak"
        return _assumed(f"the curve is still rising at {longest} steps", curve, data.spec, longest)
    if (hump := _hump(jumps)) is not None:
        return hump, _named(curve), "hump"
    reason = "no delay predicts the inputs clearly better than the others"
    return _assumed(reason, curve, data.spec, longest)


def _hump(jumps: np.ndarray) -> int | None:
    """The lower quartile of the curve past 0, if its highest third is above both of its ends.

    A clone plays better from the quick end of a person's reactions than from their middle: a state
    that is too old cannot explain the quick ones, and memory makes up for one that is too new.
    """
    curve, delays = jumps.mean(axis=0), np.arange(jumps.shape[1])
    reach, end = len(delays) // 6, max(len(delays) // 8, 1)
    early, late = (delays > 0) & (delays <= end), delays >= len(delays) - end
    spans = [(np.abs(delays - middle) <= reach) & (delays > end) for middle in delays[end + 1 :]]
    span = max(spans, key=lambda span: curve[span].mean())
    if not (_above(jumps, span, early, 2) and _above(jumps, span, late, 3)):
        return None
    area = curve[1:].clip(min=0).cumsum()
    return 1 + int(np.searchsorted(area, area[-1] / 4))


def _above(jumps: np.ndarray, some: np.ndarray, others: np.ndarray, errors: int) -> bool:
    """Whether the curve is higher at some delays than at others, by so many standard errors."""
    lead = jumps[:, some].mean(axis=1) - jumps[:, others].mean(axis=1)
    # Neighbouring steps are alike, so the error comes from long blocks of them.
    blocks = [block.mean() for block in np.array_split(lead, min(_BLOCKS, len(lead)))]
    return bool(lead.mean() > errors * np.std(blocks) / np.sqrt(len(blocks)))


def _named(curve: ArrayLike) -> pd.Series:
    return pd.Series(curve, dtype=float, name="jump").rename_axis("delay")


def _assumed(
    reason: str, curve: ArrayLike, spec: Spec, longest: int
) -> tuple[int, pd.Series, DelayBasis]:
    delay = min(round(HUMAN_SECONDS * (spec.fps or 0)), longest)
    used = f"{count_of(delay, 'step')}, for a person's usual {HUMAN_SECONDS:g} s" if delay else "0"
    message = f"The reaction delay has no clear peak: {reason}. Using {used}; see .delay_curve."
    warnings.warn(message, DataWarning, stacklevel=6)
    return delay, _named(curve), "assumed"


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


def _jumps(train: Examples, held_out: Examples, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """(held-out steps, longest + 1) jumps, with the curve as their mean, and (longest + 1,) leads.

    Where the input so many steps later is a new one, a jump is how much more likely the probe
    found it than a step earlier, summed over heads. A lead is how much more than the old input.
    """
    sizes, classes_of = class_maker(train)
    columns = _telling_columns(train.spec)
    fitted, tested = train.spread(_TRAIN_ROWS), held_out.spread(_HELD_OUT_ROWS)
    pairs = held_out.windows(tested, 2)[..., columns]
    features, before, now = standardized(train.states(fitted)[:, columns], *pairs.swapaxes(0, 1))

    def inputs(data: Examples, rows: np.ndarray) -> torch.Tensor:
        """(steps, heads, longest + 2) classes, from the input before the state on."""
        classes = [classes_of(data.actions(rows, after)) for after in range(-1, longest + 1)]
        return torch.from_numpy(np.stack(classes, axis=2))

    def by_head(outputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return outputs.view(len(outputs), -1, longest + 1).split(sizes, dim=1)

    taught, given = inputs(train, fitted), inputs(held_out, tested)

    def loss(outputs: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        heads = zip(by_head(outputs), taught[rows, :, 1:].unbind(1), strict=True)
        return torch.stack([cross_entropy(*head, ignore_index=-1) for head in heads]).sum()

    steps = int(np.clip(len(fitted) // 50, 100, 800))
    probe = fit_probe(features, sum(sizes) * (longest + 1), loss, steps)
    old, new = given[..., :-1], given[..., 1:]

    def chances(states: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        heads = zip(by_head(probe(states)), classes.clamp(min=0).unbind(1), strict=True)
        return torch.cat([head.softmax(1).gather(1, each[:, None]) for head, each in heads], dim=1)

    changes = (old != new) & (old >= 0) & (new >= 0)
    shares = changes * len(tested) / changes.sum(dim=(0, 1)).clamp(min=1)
    jumps, leads = (
        ((chances(now, new) - other) * shares).sum(dim=1).numpy()
        for other in (chances(before, new), chances(now, old))
    )
    return jumps, leads.mean(axis=0)
