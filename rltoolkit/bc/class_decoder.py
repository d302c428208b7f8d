"""The decoder for keys and other classes: one head after another, given the recent actions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.nn import functional

from rltoolkit.bc.layers import EMBEDDING, ClassEmbedding, Residual
from rltoolkit.spec import Head

#: How many of its own last actions a policy sees.
MEMORY = 16
_HEAD_WIDTH = 32

#: From a head's logits and the earlier heads' classes to its (B,) class: the player's, or a draw.
Choose = Callable[[torch.Tensor, list[torch.Tensor]], torch.Tensor]


class ClassDecoder(nn.Module):
    """Gives each of ``heads`` its logits, knowing the classes chosen for the heads before it.

    ``channels`` is the width of the continuous heads' coding. Those are decided first, so that
    the classes depend on them too.
    """

    def __init__(
        self, heads: Sequence[Head], context: int, channels: int, width: int, blocks: int
    ) -> None:
        super().__init__()
        self.sizes = [head.size for head in heads]
        self.remembered = ClassEmbedding(heads)
        inputs = context + MEMORY * EMBEDDING + (MEMORY + 1) * channels
        self.trunk = Residual(inputs, width, blocks)
        self.split = nn.Linear(width, sum(self.sizes) + len(heads) * _HEAD_WIDTH)
        self.chosen = nn.ParameterList(0.5 * torch.randn(n, _HEAD_WIDTH) for n in self.sizes[:-1])
        self.last = nn.ModuleList(nn.Linear(_HEAD_WIDTH, size) for size in self.sizes)

    def forward(
        self, context: torch.Tensor, memory: torch.Tensor, values: torch.Tensor, choose: Choose
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Each head's (B, size) logits, and the (B, heads) classes that they followed from.

        Args:
            memory: (B, MEMORY, heads) classes, oldest first, NaN where unknown.
            values: the continuous heads' channels over the memory and this step, flattened.
        """
        remembered = self.remembered(memory).sum(dim=2).flatten(1)
        outputs = self.split(self.trunk(context, remembered, values))
        # A head has logits of its own, and a small layer through which the earlier heads add more.
        count = len(self.sizes)
        parts = outputs.split([*self.sizes, *[_HEAD_WIDTH] * count], dim=1)
        logits: list[torch.Tensor] = []
        classes: list[torch.Tensor] = []
        earlier: torch.Tensor | float = 0.0
        for number, last in enumerate(self.last):
            if number:
                earlier = earlier + functional.embedding(classes[-1], self.chosen[number - 1])
            logits.append(parts[number] + last((parts[count + number] + earlier).relu()))
            classes.append(choose(logits[-1], classes))
        return logits, torch.stack(classes, dim=1)
