"""The layers that both decoders are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from rltoolkit.spec import Head

EMBEDDING = 16
# With fewer outputs a batch, a layer loses more in converting to bfloat16 than it gains.
_FEWEST_IN_BFLOAT16 = 20_000
# Whether this processor multiplies bfloat16 itself, about four times as fast as float32.
_HAS_BFLOAT16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def bfloat16_pays(batch: int, width: int) -> bool:
    return _HAS_BFLOAT16 and batch * width >= _FEWEST_IN_BFLOAT16


class _LinearOfTwo(torch.autograd.Function):
    """A linear layer on two inputs side by side, of which the first needs no gradient.

    Torch would work that out all the same, in a twentieth of a whole update's time.
    """

    @staticmethod
    def forward(saved: Any, *given: torch.Tensor) -> torch.Tensor:
        fixed, learned, weight, bias = given
        inputs = torch.cat([fixed, learned], dim=1)
        saved.fixed_width = fixed.shape[1]
        saved.save_for_backward(inputs, weight)
        return nn.functional.linear(inputs, weight, bias)

    @staticmethod
    def backward(saved: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (inputs, weight), (gradient,) = saved.saved_tensors, gradients
        return None, gradient @ weight[:, saved.fixed_width :], gradient.T @ inputs, gradient.sum(0)


class Residual(nn.Module):
    """A residual perceptron from (B, inputs), which come in parts side by side, to (B, width)."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(blocks)
        )

    def forward(self, first: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
        if self.training and bfloat16_pays(len(first), self.first.out_features):
            with torch.autocast("cpu", torch.bfloat16):
                hidden = self._through_blocks(self.first(torch.cat([first, *others], dim=1)))
        elif self.training and others and not first.requires_grad:
            inputs = first, torch.cat(others, dim=1), self.first.weight, self.first.bias
            hidden = self._through_blocks(_LinearOfTwo.apply(*inputs))
        else:
            hidden = self._through_blocks(self.first(torch.cat([first, *others], dim=1)))
        return self.norm(hidden.float())

    def _through_blocks(self, hidden: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return hidden


class ClassEmbedding(nn.Module):
    """From (..., heads) classes, NaN where unknown, to a vector a head: (..., heads, width)."""

    starts: torch.Tensor

    def __init__(self, heads: Sequence[Head], width: int = EMBEDDING) -> None:
        super().__init__()
        # Each head has a row for "unknown" before those of its classes.
        ends = np.cumsum([0, *(head.size + 1 for head in heads)])
        self.table = nn.Parameter(0.5 * torch.randn(int(ends[-1]), width))
        self.register_buffer("starts", torch.tensor(ends[:-1] + 1), persistent=False)

    def forward(self, classes: torch.Tensor) -> torch.Tensor:
        rows = classes.nan_to_num(-1).long() + self.starts
        return self.table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
