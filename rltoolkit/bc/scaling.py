"""What is fitted to the training part's features before any learning."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np

from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.outliers import centres_and_spreads
from rltoolkit.errors import DataWarning
from rltoolkit.spec import Group

_ROWS = 20_000
# Each category is a column of every batch, so a column of serial numbers would fill the memory.
_MOST_CATEGORIES = 1024


@dataclass(frozen=True)
class Scaling:
    """As JSON values.

    Attributes:
        centre, gain: for each column. The gain is 0 where it never varied, so that a weight
            that was never trained has no effect.
        vocabularies: for each ``"group.column"`` of categories, its codes, commonest first.
    """

    centre: list[float]
    gain: list[float]
    vocabularies: dict[str, list[float]]

    @classmethod
    def fit(cls, data: Examples) -> Scaling:
        """A set's slots share one scale, from those that are filled."""
        states = data.states(data.spread(_ROWS))
        centre, gain = np.zeros(data.spec.width), np.zeros(data.spec.width)
        for group, place in data.spec.layout():
            if not len(rows := _filled(states[:, place], group)):
                continue
            means, spreads = centres_and_spreads(rows)
            gains = (np.ptp(rows, axis=0) > 0) / np.maximum(spreads, 1e-12)
            if group.slots:
                means[0], gains[0] = 0, 1
            gains[[group.columns.index(name) for name in group.categories]] = 0
            centre[place], gain[place] = (np.tile(v, max(group.slots, 1)) for v in (means, gains))
        return cls(centre.tolist(), gain.tolist(), _vocabularies(data))


def _filled(columns: np.ndarray, group: Group) -> np.ndarray:
    """A group's (N, width) columns as a row an entity, without the empty slots."""
    rows = columns.reshape(-1, len(group.columns))
    return rows[rows[:, 0] > 0] if group.slots else rows


def _vocabularies(data: Examples) -> dict[str, list[float]]:
    """From every example, since a sample would miss the rarer categories."""
    coded = [(group, place) for group, place in data.spec.layout() if group.categories]
    counts: dict[str, Counter[float]] = {}
    for start in range(0, len(data) if coded else 0, _ROWS):
        states = data.states(slice(start, start + _ROWS))
        for group, place in coded:
            rows = _filled(states[:, place], group)
            for name in group.categories:
                found = np.unique(rows[:, group.columns.index(name)], return_counts=True)
                counter = counts.setdefault(f"{group.name}.{name}", Counter())
                counter.update(dict(zip(*(each.tolist() for each in found), strict=True)))
    for name, counter in counts.items():
        if len(counter) > _MOST_CATEGORIES:
            message = (
                f"{name} has {len(counter):,} categories. All but the commonest "
                f"{_MOST_CATEGORIES:,} look alike to the policy; group them, or leave it out."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
    return {
        name: [code for code, _ in counter.most_common(_MOST_CATEGORIES)]
        for name, counter in counts.items()
        if len(counter) > 1
    }
