"""The policy's network: scaling, then a body, then one output vector for all heads."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from rltoolkit.bc.heads import Heads
from rltoolkit.spec import Group, Spec

#: ``"set"``, ``"flat"``, a module, or a function from (inputs, outputs) to a module.
Body = str | nn.Module | Callable[[int, int], nn.Module]

_MOST_CATEGORIES = 32
_CLIP = 10.0
_ENTITY_WIDTH = 32
_NEAREST_SLOTS = 2


@dataclass(frozen=True)
class Scaling:
    """What is fitted to the training part's features, as JSON values.

    Attributes:
        centre, gain: for each column. The gain is 0 where it never varied, so that a weight
            that was never trained has no effect.
        vocabularies: for each ``"group.column"`` of categories, its commonest codes.
    """

    centre: list[float]
    gain: list[float]
    vocabularies: dict[str, list[float]]

    @classmethod
    def fit(cls, spec: Spec, observations: np.ndarray) -> Scaling:
        """``observations`` is (N, D). A set's slots share one scale, from those that are filled."""
        centre, gain = np.zeros(spec.width), np.zeros(spec.width)
        vocabularies = {}
        for group, place in spec.layout():
            rows = observations[:, place].reshape(-1, len(group.columns))
            if group.slots:
                rows = rows[rows[:, 0] > 0]
            if not len(rows):
                continue
            columns = np.ascontiguousarray(rows.T)
            means, spreads = columns.mean(axis=1), columns.std(axis=1)
            gains = (np.ptp(columns, axis=1) > 0) / np.maximum(spreads, 1e-12)
            if group.slots:
                means[0], gains[0] = 0, 1
            for name in group.categories:
                position = group.columns.index(name)
                codes, counts = np.unique(columns[position], return_counts=True)
                commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
                if len(codes) > 1:
                    vocabularies[f"{group.name}.{name}"] = commonest.tolist()
                gains[position] = 0
            centre[place], gain[place] = (np.tile(v, max(group.slots, 1)) for v in (means, gains))
        return cls(centre.tolist(), gain.tolist(), vocabularies)


class _Encoder(nn.Module):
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
        encoded = ((raw - self.centre) * self.gain).clamp(-_CLIP, _CLIP)
        if len(self.codes):
            encoded = torch.cat([encoded, (raw[..., self.coded] == self.codes).float()], dim=-1)
        return encoded * raw[..., :1] if self.slots else encoded


def _perceptron(widths: Sequence[int]) -> nn.Sequential:
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain.from_iterable(layers))[:-1])


class _Standard(nn.Module):
    """A perceptron over all groups. With ``pool``, a set is its nearest slots and a summary.

    Pooling alone would blur the nearest enemy into the crowd, and it matters most.
    """

    def __init__(
        self, spec: Spec, scaling: Scaling, history: int, widths: Sequence[int], pool: bool
    ) -> None:
        super().__init__()
        encoders = [_Encoder(group, place, scaling) for group, place in spec.layout()]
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
        self.layers = _perceptron([self.width, *widths])

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        states, parts = windows.flatten(0, 1), []
        for number, encoder in enumerate(self.encoders):
            encoded = encoder(states)
            if str(number) in self.entities:
                each = self.entities[str(number)](encoded).relu() * encoded[..., :1]
                parts.append(each.sum(dim=1) / encoder.slots)
                encoded = encoded[:, :_NEAREST_SLOTS]
            parts.append(encoded.flatten(1))
        return self.layers(torch.cat(parts, dim=1).reshape(-1, self.width))


class _Custom(nn.Module):
    """A user's module, given (B, history * D): scaled, with each category as its rank from 1."""

    centre: torch.Tensor
    gain: torch.Tensor
    codes: torch.Tensor

    def __init__(self, spec: Spec, scaling: Scaling, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        longest = max(map(len, scaling.vocabularies.values()), default=0)
        codes = torch.full((longest, spec.width), torch.nan)
        for group, place in spec.layout():
            for name in group.categories:
                known = torch.tensor(scaling.vocabularies.get(f"{group.name}.{name}", []))
                start = place.start + group.columns.index(name)
                codes[: len(known), start : place.stop : len(group.columns)] = known[:, None]
        self.register_buffer("centre", torch.tensor(scaling.centre), persistent=False)
        self.register_buffer("gain", torch.tensor(scaling.gain), persistent=False)
        self.register_buffer("codes", codes, persistent=False)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        scaled = ((windows - self.centre) * self.gain).clamp(-_CLIP, _CLIP)
        for rank, codes in enumerate(self.codes, 1):
            scaled = scaled + rank * (windows == codes)
        return self.module(scaled.flatten(1))


class Network(nn.Module):
    """From unscaled (B, history, D) observations to (B, outputs), which `heads` interprets."""

    def __init__(
        self,
        spec: Spec,
        history: int,
        scaling: Scaling,
        ranges: Sequence[Sequence[float]],
        body: Body,
        hidden: Sequence[int],
    ) -> None:
        super().__init__()
        self.heads = Heads(spec.heads, ranges)
        self.body: nn.Module
        if isinstance(body, str):
            if body not in ("set", "flat"):
                raise ValueError(f"network is 'set', 'flat' or a torch module, not {body!r}.")
            self.body = _Standard(
                spec, scaling, history, [*hidden, self.heads.width], body == "set"
            )
        else:
            inputs, outputs = history * spec.width, self.heads.width
            module = copy.deepcopy(body) if isinstance(body, nn.Module) else body(inputs, outputs)
            _check_shapes(module.cpu(), inputs, outputs)
            self.body = _Custom(spec, scaling, module)
        #: All that is needed, beside the spec, to build it again, as JSON values.
        self.recipe: dict[str, Any] = {
            "body": body if isinstance(body, str) else "custom",
            "hidden": list(hidden),
            "scaling": vars(scaling),
            "ranges": [list(each) for each in ranges],
        }

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.body(windows)


def _check_shapes(module: nn.Module, inputs: int, outputs: int) -> None:
    """This also gives a lazy module its shapes."""
    needed = f"The network must take (batch, {inputs}) and give (batch, {outputs})"
    try:
        with torch.no_grad():
            shape = tuple(module.eval()(torch.zeros(2, inputs)).shape)
    except RuntimeError as error:
        raise ValueError(f"{needed}, but it failed: {error}") from error
    if shape != (2, outputs):
        raise ValueError(f"{needed}: every head's outputs, side by side. It gave {shape}.")
