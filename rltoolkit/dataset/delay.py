"""Estimating a player's reaction delay.

One probe learns to predict, from a state, the input given 0, 1, 2... steps later. For each delay
it starts from a table of which input follows which, so a feature that merely repeats the last
input earns nothing. The delay at which the state adds most, on held-out play, is the player's.
"""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
import torch

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import class_maker, fit_probe, standardized
from rltoolkit.errors import DataWarning
from rltoolkit.spec import Spec

_LONGEST_SECONDS, _LONGEST_STEPS = 0.5, 15
_TRAIN_ROWS, _HELD_OUT_ROWS, _FEWEST_ROWS = 60_000, 15_000, 200
_NEAREST_SLOTS = 2
_BLOCKS = 20


def estimate_delay(data: Dataset) -> tuple[int, pd.Series]:
    """The delay in steps, and the curve it is the peak of. Warns and gives 0 if none is clear."""
    longest = round(_LONGEST_SECONDS * data.spec.fps) if data.spec.fps else _LONGEST_STEPS
    longest = min(longest, int(np.median(data._rows - data._store.starts[data._rows])))
    whole = np.isfinite(data._inputs(after=-1) + data._inputs(after=longest)).all(axis=1)
    if whole.sum() < _FEWEST_ROWS or longest < 2:
        return _unclear("there are too few steps", pd.Series([np.nan]))
    gains = _gains(*data._subset(whole).split(0.2, seed=0), longest)
    curve = pd.Series(gains.mean(axis=0), dtype=float)
    peak = int(curve.argmax())
    # Neighbouring steps are alike, so the error comes from long blocks of them.
    far = np.abs(np.arange(longest + 1) - peak) >= max(longest // 3, 1)
    lead = gains[:, peak] - gains[:, far].mean(axis=1)
    blocks = [block.mean() for block in np.array_split(lead, min(_BLOCKS, len(lead)))]
    if curve[peak] <= 0 or lead.mean() <= 3 * np.std(blocks) / np.sqrt(len(blocks)):
        return _unclear("no delay predicts the inputs clearly better than the others", curve)
    if peak == longest:
        return _unclear(f"the curve is still rising at {longest} steps", curve)
    return peak, _named(curve)


def _named(curve: pd.Series) -> pd.Series:
    return curve.rename("nats").rename_axis("delay")


def _unclear(reason: str, curve: pd.Series) -> tuple[int, pd.Series]:
    message = f"The reaction delay has no clear peak: {reason}. Using 0; see .delay_curve."
    warnings.warn(message, DataWarning, stacklevel=5)
    return 0, _named(curve)


def _telling_columns(spec: Spec) -> list[int]:
    """The magnitudes, of the nearest entities only: a small probe has no room for the rest."""
    return [
        place.start + slot * len(group.columns) + position
        for group, place in spec.layout()
        for slot in range(min(max(group.slots, 1), _NEAREST_SLOTS))
        for position, column in enumerate(group.columns)
        if column not in group.categories
    ]


def _gains(train: Dataset, held_out: Dataset, longest: int) -> np.ndarray:
    """(held-out steps, longest + 1): log-likelihood gained over the table, summed over heads."""
    sizes, classes_of = class_maker(train)
    columns = _telling_columns(train.spec)
    parts = [(train, train._spread(_TRAIN_ROWS)), (held_out, held_out._spread(_HELD_OUT_ROWS))]
    features = standardized(*(data._windows(rows)[:, 0, columns] for data, rows in parts))
    # (steps, longest + 2, heads), from the input before the state on.
    classes = [
        torch.from_numpy(
            np.stack([classes_of(data._inputs(rows, k)) for k in range(-1, longest + 1)], axis=1)
        )
        for data, rows in parts
    ]
    tables = {
        head: _following_table(classes[0][:, 0, head], classes[0][:, 1, head], size)
        for head, size in enumerate(sizes)
        if (classes[0][:, 0, head] != classes[0][:, 1, head]).any()
    }
    if not tables:
        return np.zeros((len(classes[1]), longest + 1))
    widths = [sizes[head] for head in tables]

    def likelihood(outputs: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """(steps, longest + 1) log-likelihoods."""
        total = torch.zeros(len(given), longest + 1)
        scores = outputs.view(len(given), -1, longest + 1).split(widths, dim=1)
        for (head, table), score in zip(tables.items(), scores, strict=True):
            before, now = given[:, :-1, head], given[:, 1:, head]
            logits = score + table[before].transpose(1, 2)
            total = total - torch.nn.functional.cross_entropy(
                logits, now, ignore_index=-1, reduction="none"
            )
        return total

    outputs = sum(widths) * (longest + 1)
    steps = int(np.clip(len(classes[0]) // 50, 100, 800))
    probe = fit_probe(
        features[0], outputs, lambda out, rows: -likelihood(out, classes[0][rows]).mean(), steps
    )
    unaided = likelihood(torch.zeros(len(classes[1]), outputs), classes[1])
    return (likelihood(probe(features[1]), classes[1]) - unaided).numpy()


def _following_table(before: torch.Tensor, now: torch.Tensor, size: int) -> torch.Tensor:
    """(size + 1, size) log-probabilities of each input after each. Row -1 is for unknown."""
    counts = torch.full((size + 1, size), 0.5)
    counts.index_put_((before, now), torch.ones(len(now)), accumulate=True)
    return (counts / counts.sum(dim=1, keepdim=True)).log()
