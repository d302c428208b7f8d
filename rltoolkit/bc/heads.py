"""What a network's outputs mean: a distribution for each head.

| Kind | Outputs | Distribution |
|---|---|---|
| categorical, circular | a logit a class | softmax |
| continuous | the standardised mean | normal, with one learned spread |
| angle | a vector (east, north) | wrapped Cauchy: its direction, tighter as it lengthens |

The Cauchy's heavy tails let the network commit to one of two targets and not aim between them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltoolkit.spec import Head

#: A user's loss for one head, from its outputs and targets to (B,).
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# A circular label is spread over nearby bins, by this many bins as a standard deviation, so that
# a near miss costs less than a wild one, across 0 degrees too.
_CIRCULAR_SPREAD = 0.3
_LONGEST_VECTOR = 4.0
_LOG_SPREAD_GAIN = 10.0  # So that a single parameter keeps up with the whole network.
_LOWEST_LOG_SPREAD = -5.0


def value_ranges(heads: Sequence[Head], inputs: np.ndarray) -> list[list[float]]:
    """For each head its (mean, spread, lowest, highest) in (N, heads) inputs, if continuous."""
    return [
        [float(v) for v in (values.mean(), values.std() or 1, values.min(), values.max())]
        if head.kind == "continuous"
        else []
        for head, values in zip(heads, inputs.T, strict=True)
    ]


class Heads(nn.Module):
    def __init__(self, heads: Sequence[Head], ranges: Sequence[Sequence[float]]) -> None:
        super().__init__()
        self.specs, self.ranges = tuple(heads), ranges
        self.widths = [2 if head.kind == "angle" else head.size for head in heads]
        self.width = sum(self.widths)
        ends = np.cumsum(self.widths).tolist()
        self.places = [
            slice(end - width, end) for end, width in zip(ends, self.widths, strict=True)
        ]
        self.discrete = all(head.discrete for head in heads)
        if any(head.kind == "continuous" for head in heads):
            self.spreads = nn.Parameter(torch.zeros(len(heads)))

    def log_spread(self, column: int) -> torch.Tensor:
        """Of a continuous head, in its standardised units."""
        return (self.spreads[column] * _LOG_SPREAD_GAIN).clamp(min=_LOWEST_LOG_SPREAD)

    def set_log_spread(self, column: int, value: float) -> None:
        self.spreads.data[column] = value / _LOG_SPREAD_GAIN

    def nll(self, outputs: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """(B, heads) negative log-likelihoods of (B, heads) inputs. Angles are per radian."""
        return torch.stack(list(self._losses(outputs, inputs, soften=False)), dim=1)

    def loss(
        self,
        outputs: torch.Tensor,
        inputs: torch.Tensor,
        class_weights: Mapping[int, torch.Tensor],
        own: Mapping[int, Loss] | None = None,
    ) -> torch.Tensor:
        """(B,) what training minimises: `nll` over all heads, with circular labels spread.

        ``class_weights`` and a user's ``own`` losses are by head's position.
        """
        losses = list(self._losses(outputs, inputs, soften=True))
        for column, function in (own or {}).items():
            losses[column] = self._own_loss(function, column, outputs, inputs[:, column])
        for column, weights in class_weights.items():
            losses[column] = (
                losses[column] * weights[_classes(self.specs[column], inputs[:, column])]
            )
        return torch.stack(losses).sum(dim=0)

    def _own_loss(
        self, function: Loss, column: int, outputs: torch.Tensor, given: torch.Tensor
    ) -> torch.Tensor:
        head, output = self.specs[column], outputs[:, self.places[column]]
        if head.discrete:
            return function(output, _classes(head, given))
        if head.kind == "angle":
            radians = torch.deg2rad(given)
            return function(output, torch.stack([radians.cos(), radians.sin()], 1))
        mean, spread, _, _ = self.ranges[column]
        # This adds nothing to the loss, and keeps the spread learning for `nll` and sampling.
        nll = self._normal_nll(column, output.detach(), given)
        return function(output[:, 0], (given - mean) / spread) + nll - nll.detach()

    def _normal_nll(self, column: int, output: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        mean, spread, _, _ = self.ranges[column]
        log_spread = self.log_spread(column)
        miss = ((given - mean) / spread - output[:, 0]) / log_spread.exp()
        return 0.5 * miss**2 + log_spread + math.log(spread * math.sqrt(2 * math.pi))

    def _losses(
        self, outputs: torch.Tensor, inputs: torch.Tensor, soften: bool
    ) -> Iterator[torch.Tensor]:
        parts = zip(self.specs, outputs.split(self.widths, dim=1), inputs.unbind(1), strict=True)
        for column, (head, output, given) in enumerate(parts):
            if head.kind == "circular" and soften:
                bins = torch.arange(head.size, device=given.device)
                half = head.size / 2
                away = (given[:, None] * (head.size / 360) - bins + half) % head.size - half
                # The floor keeps exp out of denormal numbers, which are very slow.
                target = (-0.5 * (away / _CIRCULAR_SPREAD) ** 2).clamp(min=-30).softmax(dim=1)
                yield functional.cross_entropy(output, target, reduction="none")
            elif head.discrete:
                yield functional.cross_entropy(output, _classes(head, given), reduction="none")
            elif head.kind == "continuous":
                yield self._normal_nll(column, output, given)
            else:
                length = (output.square().sum(dim=1) + 1e-12).sqrt()
                radians = torch.deg2rad(given)
                cosine = (output[:, 0] * radians.cos() + output[:, 1] * radians.sin()) / length
                sharpness = 2 * length.clamp(max=_LONGEST_VECTOR)
                away = sharpness.sinh() * (1 - cosine).clamp(min=0)
                yield ((-sharpness).exp() + away).log() + math.log(2 * math.pi)

    def choose(self, outputs: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """(B, heads) likeliest actions, or samples: int64, or float32 if any is a value."""
        actions = np.empty(
            (len(outputs), len(self.specs)), np.int64 if self.discrete else np.float32
        )
        for column, head in enumerate(self.specs):
            output = outputs[:, self.places[column]]
            if head.discrete:
                if random:
                    output = output + random.gumbel(size=output.shape)
                actions[:, column] = output.argmax(axis=1)
            elif head.kind == "continuous":
                mean, spread, lowest, highest = self.ranges[column]
                value = output[:, 0]
                if random:
                    value = random.normal(value, math.exp(self.log_spread(column).item()))
                actions[:, column] = (mean + spread * value).clip(lowest, highest)
            else:
                radians = np.arctan2(output[:, 1], output[:, 0])
                if random:
                    length = np.hypot(*output.T).clip(1e-6, _LONGEST_VECTOR)
                    radians = radians - np.log(np.tanh(length)) * random.standard_cauchy(
                        len(output)
                    )
                actions[:, column] = np.degrees(radians) % 360
        return actions


def _classes(head: Head, given: torch.Tensor) -> torch.Tensor:
    if head.kind == "circular":
        return (given * (head.size / 360) + 0.5).floor().long() % head.size
    return given.long()
