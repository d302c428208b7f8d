"""From unscaled features to what a network can learn from, as fitted to the training part."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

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


class _GroupEncoder(nn.Module):
    """One group's columns as scaled magnitudes and one-hot categories; empty slots stay zero."""

    centre: torch.Tensor
    gain: torch.Tensor
    coded: torch.Tensor
    codes: torch.Tensor

    def __init__(self, group: Group, place: slice, scaling: Scaling) -> None:
        super().__init__()
        self.slots, self.place = group.slots, place
        first = slice(place.start, place.start + len(group.columns))
        centre, gain = torch.tensor(scaling.centre[first]), torch.tensor(scaling.gain[first])
        pairs = [
            (group.columns.index(name), code)
            for name in group.categories
            for code in scaling.vocabularies.get(f"{group.name}.{name}", ())
        ]
        self.width = len(group.columns) + len(pairs)
        #: False if the training part gave nothing to learn from, as for a set that stayed empty.
        self.used = bool(gain.any() or pairs)
        buffers = {
            "centre": centre,
            "gain": gain,
            "coded": torch.tensor([column for column, _ in pairs], dtype=torch.int64),
            "codes": torch.tensor([code for _, code in pairs]),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """(B, D) to (B, width), or to (B, slots, width) for a set."""
        raw = states[:, self.place]
        if self.slots:
            raw = raw.reshape(-1, self.slots, len(self.gain))
        encoded = ((raw - self.centre) * self.gain).clamp(-CLIP, CLIP)
        if len(self.codes):
            encoded = torch.cat([encoded, (raw[..., self.coded] == self.codes).float()], dim=-1)
        return encoded * raw[..., :1] if self.slots else encoded


class Encoder(nn.Module):
    """Every group of a state side by side. With ``pool``, a set is its nearest slots and a summary.

    Pooling alone would blur the nearest enemy into the crowd, and it matters most.
    """

    def __init__(self, spec: Spec, scaling: Scaling, history: int, pool: bool) -> None:
        super().__init__()
        encoders = [_GroupEncoder(group, place, scaling) for group, place in spec.layout()]
        encoders = [encoder for encoder in encoders if encoder.used] or encoders[:1]
        self.encoders = nn.ModuleList(encoders)
        self.entities = nn.ModuleDict()
        width = 0
        for number, encoder in enumerate(encoders):
            if pool and encoder.slots:
                self.entities[str(number)] = nn.Linear(encoder.width, _ENTITY_WIDTH)
                width += encoder.width * min(encoder.slots, _NEAREST_SLOTS) + _ENTITY_WIDTH
            else:
                width += encoder.width * max(encoder.slots, 1)
        self.width = width * history

    def encode(self, windows: torch.Tensor) -> torch.Tensor:
        """(B, history, D) to (B, width)."""
        states, parts = windows.flatten(0, 1), []
        for number, encoder in enumerate(self.encoders):
            encoded = encoder(states)
            if str(number) in self.entities:
                each = self.entities[str(number)](encoded).relu() * encoded[..., :1]
                parts.append(each.sum(dim=1) / encoder.slots)
                encoded = encoded[:, :_NEAREST_SLOTS]
            parts.append(encoded.flatten(1))
        return (torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]).reshape(-1, self.width)
