"""Whether features are unlike those of the training data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.outliers import without_wild
from rltoolkit.spec import MOST_CATEGORIES

_ROWS = 20_000
# A feature has shifted if this share of its values is strange, or most of some episode's.
_STRANGE_SHARE, _FEWEST_VALUES = 0.2, 30
# A few episodes show only part of a feature's range, so this much of it is allowed for one.
_RANGES_OF_DOUBT = 6
# A set that was seldom filled in training says too little of what is usual. Its magnitudes need
# more, since one thing that lies there for a while gives many values that are all alike.
_FEWEST_IN_A_SET, _FEWEST_MAGNITUDES_A_STEP = 500, 0.1
# In a set, a category is also strange if it has become this many times as common.
_SURGE = 20
# It has collapsed if it varies this many times less than in each of so many training episodes.
_COLLAPSE, _FEWEST_EPISODES = 20, 5


@dataclass(frozen=True)
class _Column:
    """One feature's sampled values, with a set's filled slots pooled, and their episodes."""

    name: str
    values: np.ndarray
    episodes: np.ndarray
    coded: bool
    pooled: bool


def _columns(data: Dataset) -> Iterator[_Column]:
    positions = data.spread(_ROWS)
    states = data.states(positions)
    for group, place in data.spec.layout():
        rows = states[:, place].reshape(-1, len(group.columns))
        episodes = data.episode_numbers[positions].repeat(max(group.slots, 1))
        if group.slots:
            rows, episodes = rows[rows[:, 0] > 0], episodes[rows[:, 0] > 0]
        columns = np.ascontiguousarray(rows.T) if len(rows) else ()
        for column, values in zip(group.columns, columns, strict=False):
            coded, pooled = column in group.categories, bool(group.slots)
            yield _Column(f"{group.name}.{column}", values.astype(float), episodes, coded, pooled)


@dataclass(frozen=True)
class Profile:
    """The training data's features, as JSON values, each by ``"group.column"``.

    Attributes:
        ranges: the lowest and highest value, how far beyond them is strange, and the least
            standard deviation within an episode, which is 0 if there were too few to tell.
        categories: the codes, and their shares.
    """

    ranges: dict[str, list[float]]
    categories: dict[str, list[list[float]]]

    @classmethod
    def fit(cls, data: Dataset) -> Profile:
        ranges, categories, episodes = {}, {}, len(np.unique(data.episode_numbers))
        for column in _columns(data):
            if column.pooled and len(column.values) < _FEWEST_IN_A_SET:
                continue
            if column.coded:
                shares = pd.Series(column.values).value_counts(normalize=True)
                if len(shares) <= MOST_CATEGORIES:
                    categories[column.name] = [shares.index.tolist(), shares.round(5).tolist()]
                continue
            if len(column.values) < _FEWEST_MAGNITUDES_A_STEP * min(len(data), _ROWS):
                continue
            values, spreads = without_wild(column.values), _spreads(column)
            least = spreads.min() if len(spreads) >= _FEWEST_EPISODES else 0
            margin = values.std() + _RANGES_OF_DOUBT * np.ptp(values) / episodes
            facts = column.values.min(), column.values.max(), margin, least
            ranges[column.name] = [float(f"{each:.7g}") for each in facts]
        return cls(ranges, categories)

    def shifts(self, data: Dataset) -> list[str]:
        """A phrase for each feature of ``data`` that is unlike the training data's."""
        found = (self._shift(column, data) for column in _columns(data))
        return [phrase for phrase in found if phrase]

    def _shift(self, column: _Column, data: Dataset) -> str | None:
        values = column.values
        if len(values) < _FEWEST_VALUES:
            return None
        if column.name in self.categories:
            codes, shares = self.categories[column.name]
            before = pd.Series(shares, codes).reindex(values).fillna(-1).to_numpy()
            _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
            strange = before < (counts[places] / len(values) / _SURGE if column.pooled else 0)
            what = "has categories that training seldom or never had"
        elif column.name in self.ranges:
            low, high, margin, least = self.ranges[column.name]
            if values.std() < least / _COLLAPSE:
                return f"{column.name} hardly varies, though it did in every training episode"
            margin += 1e-3 * max(abs(low), abs(high))
            strange = (values < low - margin) | (values > high + margin)
            middle = np.median(values[strange]) if strange.any() else 0
            what = f"is about {middle:.4g}, but was from {low:.4g} to {high:.4g} in training"
        else:
            return None
        if strange.mean() > _STRANGE_SHARE:
            return f"{column.name} {what}"
        counts = np.bincount(column.episodes)
        mostly = (np.bincount(column.episodes, strange) > counts / 2) & (counts >= _FEWEST_VALUES)
        if mostly.any():
            return f"in {data.store.episode_names[mostly.argmax()]}, {column.name} {what}"
        return None


def _spreads(column: _Column) -> np.ndarray:
    """The standard deviation within each episode that has enough values."""
    counts = np.bincount(column.episodes)
    means = np.bincount(column.episodes, column.values) / np.maximum(counts, 1)
    squares = np.bincount(column.episodes, (column.values - means[column.episodes]) ** 2)
    spreads = np.sqrt(squares / np.maximum(counts, 1))[counts >= _FEWEST_VALUES]
    return spreads * (spreads > 1e-6 * np.abs(column.values).max())
