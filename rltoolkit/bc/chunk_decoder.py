"""The decoder for sticks, mice and angles: a chunk of steps at a time, by flow matching.

It learns the way from noise to the player's next steps, so that a sample lands on one of the things
that they do, and not between them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from rltoolkit.bc.layers import EMBEDDING, ClassEmbedding, Residual
from rltoolkit.spec import Head

#: How many steps are predicted together.
CHUNK = 16
_SOLVER_STEPS, _LATEST_TIME = 5, 0.9
_MODES, _LEAST_VARIANCE = 3, 0.05**2
_TIME_FREQUENCIES = 4
_LEAST_SCALE = 0.01
_REST_SHARE, _MOST_RESTS = 0.03, 8


def resting_values(head: Head, values: np.ndarray) -> list[float]:
    """The exact values that a continuous head often has, such as a stick's 0 and 1."""
    found, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: _MOST_RESTS * (head.kind == "continuous")]
    return [float(found[n]) for n in commonest if counts[n] >= max(_REST_SHARE * len(values), 2)]


class Coding:
    """Continuous heads as channels of about unit size, and back.

    An angle is its cosine and sine. A value is standardised, and if it has resting values it is
    followed by a one-hot choice between "none" and each of them: a density never hits one exactly.
    """

    def __init__(self, heads: Sequence[tuple[Any, ...]]) -> None:
        """Each of ``heads`` is a `Head`, its `value_ranges` and its `resting_values`."""
        self._heads = heads
        self._widths = [
            2 if head.kind == "angle" else 1 + len(at) + bool(at) for head, _, at in self._heads
        ]
        self.width = sum(self._widths)

    def encode(self, actions: torch.Tensor) -> torch.Tensor:
        """(..., heads) to (..., width), which is 0 where they are NaN."""
        channels: list[torch.Tensor] = []
        for column, (head, limits, rests) in enumerate(self._heads):
            values = actions[..., column]
            if head.kind == "angle":
                radians = values * (math.pi / 180)
                channels += [radians.cos(), radians.sin()]
                continue
            channels.append((values - limits[0]) / limits[1])
            if rests:
                at = [(values == rest).float() for rest in rests]
                channels += [1 - sum(at) - values.isnan().float(), *at]
        return torch.stack(channels, dim=-1).nan_to_num(0)

    def decode(self, channels: torch.Tensor) -> torch.Tensor:
        actions = []
        for (head, limits, rests), part in zip(
            self._heads, channels.split(self._widths, dim=-1), strict=True
        ):
            if head.kind == "angle":
                actions.append(degrees_of(part))
                continue
            values = value_of(part[..., 0], limits)
            for number, rest in enumerate(rests, 1):
                values = values.masked_fill(part[..., 1:].argmax(dim=-1) == number, rest)
            actions.append(values)
        return torch.stack(actions, dim=-1)


def degrees_of(vectors: torch.Tensor) -> torch.Tensor:
    return (torch.atan2(vectors[..., 1], vectors[..., 0]) * (180 / math.pi) + 360) % 360


def value_of(standardised: torch.Tensor, limits: Sequence[float]) -> torch.Tensor:
    mean, spread, lowest, highest = limits
    return (mean + spread * standardised).clamp(lowest, highest)


class ChunkDecoder(nn.Module):
    """Predicts (B, CHUNK, channels), relative to the last action.

    The anchor is a linear forecast from that action. It is the action itself for a hand that moves
    smoothly, and fades to the mean for inputs that jump about. The scale is that forecast's error.
    """

    mean: torch.Tensor
    spread: torch.Tensor
    slope: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self, class_heads: Sequence[Head], context: int, channels: int, width: int, blocks: int
    ) -> None:
        super().__init__()
        self.size = CHUNK * channels
        self.remembered = ClassEmbedding(class_heads) if class_heads else None
        seen = context + channels + 1 + EMBEDDING * bool(class_heads)
        self.trunk = Residual(seen + self.size + 2 * _TIME_FREQUENCIES, width, blocks)
        self.last = nn.Linear(width, 3 * _MODES * self.size)
        with torch.no_grad():  # The modes begin apart, with equal weights and unit spreads.
            self.last.weight *= 0.1
            self.last.bias.zero_().view(3, _MODES, -1)[1] = torch.linspace(-1, 1, _MODES)[:, None]
        for name in ("mean", "spread", "slope", "scale"):
            self.register_buffer(name, torch.ones(CHUNK, channels))

    def fit_anchor(self, last: torch.Tensor, chunks: torch.Tensor) -> None:
        """From (N, channels) actions and the (N, CHUNK, channels) that followed them."""
        self.mean[:], self.spread[:] = chunks.mean(dim=0), chunks.std(dim=0, correction=0)
        before, after = last[:, None] - self.mean, chunks - self.mean
        self.slope[:] = (before * after).mean(dim=0) / (before.square().mean(dim=0) + 1e-9)
        self.scale[:] = (after - self.slope * before).square().mean(dim=0).sqrt()
        self.spread.clamp_(min=_LEAST_SCALE)
        self.scale.clamp_(min=_LEAST_SCALE)

    def prepare(
        self, context: torch.Tensor, last: torch.Tensor, known: torch.Tensor, classes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """What the decoder sees, and the chunk's anchor and scale.

        ``last`` is the last action's (B, channels) and ``classes`` its classes. ``known`` is
        (B, 1), and 0 at the start of an episode, where there is no anchor.
        """
        seen = [context, last, known]
        if self.remembered is not None:
            seen.append(self.remembered(classes).sum(dim=1))
        anchor = self.mean + known[:, None] * self.slope * (last[:, None] - self.mean)
        scale = self.spread + known[:, None] * (self.scale - self.spread)
        return torch.cat(seen, dim=1), anchor, scale

    def _denoised(
        self, seen: torch.Tensor, noisy: torch.Tensor, time: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each entry of the chunk, a mixture of normals over what ``noisy`` may hide.

        The layers give a mixture, and Bayes' rule adds the entry's own noisy value. Learning that
        step too would take long, and until then samples would fall between the modes.

        ``time`` is (B, 1), from 0 for pure noise to 1 for none. The log-weights, means and
        variances are each (B, modes, size).
        """
        phases = time * (math.pi / 2) * 2 ** torch.arange(_TIME_FREQUENCIES, device=time.device)
        hidden = self.trunk(torch.cat([seen, noisy, phases.sin(), phases.cos()], dim=1))
        logits, means, log_spreads = self.last(hidden).unflatten(1, (3, _MODES, -1)).unbind(1)
        variances, time = (2 * log_spreads).exp() + _LEAST_VARIANCE, time[:, None]
        total = time**2 * variances + (1 - time) ** 2
        miss = noisy[:, None] - time * means
        weights = (logits - 0.5 * (miss**2 / total + total.log())).log_softmax(dim=1)
        share = variances / total
        return weights, means + time * share * miss, share * (1 - time) ** 2

    def loss(
        self, prepared: Sequence[torch.Tensor], chunks: torch.Tensor, random: torch.Generator
    ) -> torch.Tensor:
        """(B,) for the player's (B, CHUNK, channels): the log-loss of denoising, an entry."""
        seen, anchor, scale = prepared
        target = ((chunks - anchor) / scale).flatten(1)
        noise = torch.randn(target.shape, generator=random).to(target.device)
        time = torch.rand(len(target), 1, generator=random).to(target.device) * _LATEST_TIME
        weights, means, variances = self._denoised(seen, torch.lerp(noise, target, time), time)
        misses = (target[:, None] - means) ** 2 / variances + variances.log()
        return -(weights - 0.5 * misses).logsumexp(dim=1).mean(dim=1)

    def sample(self, prepared: Sequence[torch.Tensor], noise: torch.Tensor) -> torch.Tensor:
        """(B, CHUNK, channels) from (B, size) standard normal noise."""
        seen, anchor, scale = prepared
        for step in range(_SOLVER_STEPS):
            time = torch.full_like(noise[:, :1], step / _SOLVER_STEPS)
            weights, means, _ = self._denoised(seen, noise, time)
            noise = noise + ((weights.exp() * means).sum(dim=1) - noise) / (_SOLVER_STEPS - step)
        return anchor + scale * noise.reshape(anchor.shape)
