"""From unscaled features to what a network can learn from, as fitted to the training part."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltoolkit.bc.heads import places_of
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.outliers import centres_and_spreads
from rltoolkit.errors import DataWarning
from rltoolkit.spec import MOST_CATEGORIES, Group, Spec

_ROWS = 20_000
#: Scaled features are cut off at this many standard deviations.
CLIP = 10.0
_ENTITY_WIDTH, _NEAREST_SLOTS = 32, 2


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
    def fit(cls, data: Dataset) -> Scaling:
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


def _vocabularies(data: Dataset) -> dict[str, list[float]]:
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
        if len(counter) > MOST_CATEGORIES:
            message = (
                f"{name} has {len(counter):,} categories. All but the commonest "
                f"{MOST_CATEGORIES:,} look alike to the policy; group them, or leave it out."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
    return {
        name: [code for code, _ in counter.most_common(MOST_CATEGORIES)]
        for name, counter in counts.items()
        if len(counter) > 1
    }


def _entries(group: Group, place: slice, scaling: Scaling) -> list[tuple[int, float | None, int]]:
    """For each number of a group's code: its column, the category that it tests for if any, and
    the column that says whether its slot is filled, or -1.
    """
    width = len(group.columns)
    tests = [
        (group.columns.index(name), code)
        for name in group.categories
        for code in scaling.vocabularies.get(f"{group.name}.{name}", ())
    ]
    return [
        (start + column, code, start if group.slots else -1)
        for start in range(place.start, place.stop, width)
        for column, code in [*dict.fromkeys(range(width)).items(), *tests]
    ]


class Encoder(nn.Module):
    """Every group of a state side by side, as scaled magnitudes and one-hot categories. Empty
    slots stay zero. With ``pool``, a set is its nearest slots and a summary.

    Pooling alone would blur the nearest enemy into the crowd, and it matters most.
    """

    centre: torch.Tensor
    gain: torch.Tensor
    columns: torch.Tensor
    codes: torch.Tensor
    filled: torch.Tensor
    presences: torch.Tensor
    pooling: torch.Tensor
    order: torch.Tensor

    def __init__(self, spec: Spec, scaling: Scaling, history: int, pool: bool) -> None:
        super().__init__()
        groups = [(group, place, _entries(group, place, scaling)) for group, place in spec.layout()]
        # A set that stayed empty, say, gave nothing to learn from.
        groups = [
            (group, place, own)
            for group, place, own in groups
            if len(own) > group.width or any(scaling.gain[place])
        ] or groups[:1]
        self.entities = nn.ModuleDict()
        self._sizes = [len(own) for *_, own in groups]
        #: For each set that is pooled, its position among the groups and its slots.
        self._sets: list[tuple[int, int]] = []
        presences: list[int] = []
        order: list[int] = []  # The result's columns, among the scaled ones and then the summaries.
        places = places_of(self._sizes)
        for number, (group, _, own) in enumerate(groups):
            kept = range(places[number].start, places[number].stop)
            if pool and group.slots:
                each = len(own) // group.slots
                summary = places[-1].stop + _ENTITY_WIDTH * len(self._sets)
                self.entities[str(number)] = nn.Linear(each, _ENTITY_WIDTH)
                self._sets.append((number, group.slots))
                presences += kept[::each]
                order += range(summary, summary + _ENTITY_WIDTH)
                kept = kept[: each * _NEAREST_SLOTS]
            order += kept
        self.width = len(order) * history
        slots = torch.tensor([count for _, count in self._sets], dtype=torch.long)
        # All groups are scaled at once, since a lone state's time goes on the number of calls.
        columns, codes, filled = zip(*(entry for *_, own in groups for entry in own), strict=True)
        self._has_codes = any(code is not None for code in codes)
        self._has_slots = max(filled) >= 0
        self._in_order = columns == tuple(range(spec.width))
        buffers = {
            "columns": torch.tensor(columns),
            "centre": torch.tensor([scaling.centre[column] for column in columns]),
            "gain": torch.tensor([scaling.gain[column] for column in columns]),
            "codes": torch.tensor([np.nan if code is None else code for code in codes]),
            "filled": torch.tensor(filled) % (spec.width + 1),
            "order": torch.tensor(order),
            "presences": torch.tensor(presences, dtype=torch.long),
            "pooling": (torch.eye(len(slots)) / slots).repeat_interleave(slots, dim=1),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def encode(self, windows: torch.Tensor) -> torch.Tensor:
        """(B, history, D) to (B, width)."""
        encoded = self._scaled(windows.flatten(0, 1))
        if self._sets:
            encoded = torch.cat([encoded, self._summaries(encoded)], dim=1)
            encoded = encoded.index_select(1, self.order)
        return encoded.reshape(-1, self.width)

    def _scaled(self, states: torch.Tensor) -> torch.Tensor:
        raw = states if self._in_order else states.index_select(1, self.columns)
        encoded = ((raw - self.centre) * self.gain).clamp(-CLIP, CLIP)
        if self._has_codes:  # A category's gain is 0, and a magnitude's code equals nothing.
            encoded = encoded + (raw == self.codes)
        if self._has_slots:
            encoded = encoded * functional.pad(states, (0, 1), value=1).index_select(1, self.filled)
        return encoded

    def _summaries(self, encoded: torch.Tensor) -> torch.Tensor:
        """Each set's mean over its slots, of a layer on each. An empty slot counts as zero."""
        parts, described = encoded.split_with_sizes(self._sizes, dim=1), []
        layers: Iterable[Any] = self.entities.values()
        for (number, count), layer in zip(self._sets, layers, strict=True):
            rows = parts[number] if count == 1 else parts[number].reshape(-1, layer.in_features)
            rows = functional.linear(rows, layer.weight, layer.bias)
            described.append(rows if count == 1 else rows.view(-1, count * _ENTITY_WIDTH))
        slots = torch.cat(described, dim=1).relu_().unflatten(1, (-1, _ENTITY_WIDTH))
        shares = self.pooling * encoded.index_select(1, self.presences).unsqueeze(1)
        return torch.bmm(shares, slots).flatten(1)
