"""Estimating a player's reaction delay.

One probe learns to predict, from a state, the input given 0, 1, 2... steps later. Its accuracy
cannot tell the delay: inputs repeat, and states show their effects. But at the player's own delay,
its belief in a new input jumps on exactly the step that the player reacted to. A feature that
echoes the last input changes only afterwards, so it adds nothing to any such jump.

A person's reaction time varies, so their jumps make a broad hump and no peak.

A delay has a price, since the policy must act on an older state. So wherever the curve leaves a
choice, the shorter delay is taken, and without evidence it is 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch.nn.functional import cross_entropy

from rltoolkit.dataset.probe import class_maker, fit_probe, standardized
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.dataset.dataset import Dataset, DelayBasis

_LONGEST_SECONDS, _LONGEST_STEPS = 0.5, 15
_TRAIN_ROWS, _HELD_OUT_ROWS, _FEWEST_ROWS = 60_000, 15_000, 200
_NEAREST_SLOTS, _MOST_CLASSES = 2, 32
_BLOCKS, _LEAST_JUMP, _ALONE, _ECHO = 20, 0.02, 5, 1.7
#: The quick end of people's reactions, as in the hump of HaxBall's players.
HUMAN_SECONDS = 0.15


def estimate_delay(data: Dataset) -> tuple[int, pd.Series, DelayBasis]:
    """The delay in steps, the curve of jumps, and what in that curve the delay rests on."""
    longest = round(_LONGEST_SECONDS * data.spec.fps) if data.spec.fps else _LONGEST_STEPS
    longest = min(longest, int(np.median(data.rows - data.store.starts[data.rows])))
    whole = np.isfinite(data.actions(after=-1) + data.actions(after=longest)).any(axis=1)
    if whole.sum() < _FEWEST_ROWS or longest < 2:
        return 0, _named([np.nan]), "assumed"
    train, held_out = data.subset(whole).split(0.2)
    if min(len(train), len(held_out)) < _BLOCKS:
        return 0, _named([np.nan]), "assumed"
    jumps, leads = _jumps(train, held_out, longest)
    curve = _named(jumps.mean(axis=0))
    if (delay := _peak(jumps, leads)) is not None:
        return delay, curve, "peak"
    if (delay := _hump(jumps)) is not None:
        return delay, curve, "hump"
    usual = min(round(HUMAN_SECONDS * (data.spec.fps or 0)), longest)
    return usual if _only_an_echo(jumps) else 0, curve, "assumed"


def _peak(jumps: np.ndarray, leads: np.ndarray) -> int | None:
    """Where the rise to a clear peak passes half of its height. For a program that is the peak."""
    curve, delays = jumps.mean(axis=0), np.arange(jumps.shape[1])
    peak = int(curve.argmax())
    far = np.abs(delays - peak) >= max(delays[-1] // 3, 1)
    # A state that shows the first trace of a person's input also makes a peak, at 0. But there the
    # probe still prefers the old input, and their hump is nearly as high.
    true = leads[peak] > 0 or curve[peak] > _ALONE * curve[far].max()
    clear = curve[peak] >= _LEAST_JUMP and _above(jumps, delays == peak, far, 3)
    if not (true and clear and peak < delays[-1]):
        return None
    return int(np.flatnonzero(curve[:peak] < curve[peak] / 2).max(initial=-1)) + 1


def _only_an_echo(jumps: np.ndarray) -> bool:
    """Whether the curve drops after 0 and then falls no further, as before a faint hump.

    The newest state then shows the input itself, and a clone without a delay would copy that.
    """
    curve, delays = jumps.mean(axis=0), np.arange(jumps.shape[1])
    middle = (delays >= len(delays) / 3) & (delays <= len(delays) * 2 / 3)
    drops = curve[0] > _ECHO * curve[1] and _above(jumps, delays == 0, delays == 1, 2)
    return drops and curve[middle].mean() > max(curve[1] / _ECHO, curve[0] / _ALONE)


def _hump(jumps: np.ndarray) -> int | None:
    """Where an eighth of the curve past 0 has gone by, if its highest third is above both ends.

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
    return 1 + int(np.searchsorted(area, area[-1] / 8))


def _above(jumps: np.ndarray, some: np.ndarray, others: np.ndarray, errors: int) -> bool:
    """Whether the curve is higher at some delays than at others, by so many standard errors."""
    lead = jumps[:, some].mean(axis=1) - jumps[:, others].mean(axis=1)
    # Neighbouring steps are alike, so the error comes from long blocks of them.
    blocks = [block.mean() for block in np.array_split(lead, min(_BLOCKS, len(lead)))]
    return bool(lead.mean() > errors * np.std(blocks) / np.sqrt(len(blocks)))


def _named(curve: ArrayLike) -> pd.Series:
    return pd.Series(curve, dtype=float, name="jump").rename_axis("delay")


def _few_classes(data: Dataset) -> tuple[list[int], Callable[[np.ndarray], np.ndarray]]:
    """As `class_maker`, with all but a head's commonest classes as one, so that it stays quick."""
    sizes, classes_of = class_maker(data)
    if max(sizes) <= _MOST_CLASSES:
        return sizes, classes_of
    ranks = []
    for size, given in zip(
        sizes, classes_of(data.actions(data.spread(_TRAIN_ROWS))).T, strict=True
    ):
        order = np.argsort(-np.bincount(given[given >= 0], minlength=size), kind="stable")
        # The last entry is for an unknown input, which is -1 before and after.
        ranks.append(np.r_[order.argsort().clip(max=_MOST_CLASSES - 1), -1])

    def few(inputs: np.ndarray) -> np.ndarray:
        pairs = zip(ranks, classes_of(inputs).T, strict=True)
        return np.stack([rank[given] for rank, given in pairs], axis=1)

    return [min(size, _MOST_CLASSES) for size in sizes], few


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


def _jumps(train: Dataset, held_out: Dataset, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """(held-out steps, longest + 1) jumps, with the curve as their mean, and (longest + 1,) leads.

    Where the input so many steps later is a new one, a jump is how much more likely the probe
    found it than a step earlier, summed over heads. A lead is how much more than the old input.
    """
    sizes, classes_of = _few_classes(train)
    columns = _telling_columns(train.spec)
    fitted, tested = train.spread(_TRAIN_ROWS), held_out.spread(_HELD_OUT_ROWS)
    pairs = held_out.windows(tested, 2)[..., columns]
    features, before, now = standardized(train.states(fitted)[:, columns], *pairs.swapaxes(0, 1))

    def inputs(data: Dataset, rows: np.ndarray) -> torch.Tensor:
        """(steps, heads, longest + 2) classes, from the input before the state on."""
        classes = [classes_of(data.actions(rows, after)) for after in range(-1, longest + 1)]
        return torch.from_numpy(np.stack(classes, axis=2))

    def by_head(outputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return outputs.view(len(outputs), -1, longest + 1).split(sizes, dim=1)

    taught, given = inputs(train, fitted), inputs(held_out, tested)

    def loss(outputs: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        heads = zip(by_head(outputs), taught[rows, :, 1:].unbind(1), strict=True)
        return torch.stack([cross_entropy(*head, ignore_index=-1) for head in heads]).nansum()

    steps = int(np.clip(len(fitted) // 50, 100, 800))
    probe = fit_probe(features, sum(sizes) * (longest + 1), loss, steps, "Estimating the delay")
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
