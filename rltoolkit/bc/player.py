"""`Player`: a network with its decoders, and the way in which it samples from them.

An action here is a row of floats with an entry a head: a class, a value or degrees. NaN is unknown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltoolkit.bc.chunk_decoder import (
    CHUNK,
    ChunkDecoder,
    Coding,
    degrees_of,
    resting_values,
    value_of,
)
from rltoolkit.bc.class_decoder import MEMORY, Choose, ClassDecoder
from rltoolkit.bc.heads import Loss
from rltoolkit.bc.network import Network
from rltoolkit.bc.sampling import ClassSampler, Sampling
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.labels import as_labels
from rltoolkit.spec import Spec

_NARROWEST = 16
_ANCHOR_ROWS = 20_000


def actions_around(data: Examples, positions: Any, first: int, count: int) -> np.ndarray:
    """(B, count, heads) of the player's actions, from ``first`` steps after each label."""
    steps = data.delay + first + np.arange(count)
    return as_labels(data.actions(positions, steps), data.spec.heads)


class Player(nn.Module):
    """``recipe`` has the decoders' ``width``, ``blocks`` and ``rests``, or is None for none."""

    def __init__(
        self, spec: Spec, history: int, network: Network, recipe: Mapping[str, Any] | None
    ) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe
        #: The positions of the heads that are classes, and of those that are values or angles.
        self.class_columns = [n for n, head in enumerate(spec.heads) if head.discrete]
        self.value_columns = [n for n, head in enumerate(spec.heads) if not head.discrete]
        class_heads = [spec.heads[n] for n in self.class_columns]
        self.sizes = [head.size for head in class_heads]
        self.classes: ClassDecoder | None = None
        self.chunks: ChunkDecoder | None = None
        if recipe is not None:
            about = spec.heads, network.heads.ranges, recipe["rests"]
            self.coding = Coding([tuple(each[n] for each in about) for n in self.value_columns])
            with torch.no_grad():
                context = network.eval().read(torch.zeros(2, history, spec.width))[1].shape[1]
            # Our own hidden layer overfits on values, and the chunks with it. A user's is their
            # choice, and they expect it to play.
            own = network.recipe["body"] == "custom"
            self._chunk_context = context if own else cast(int, network.body.width)
            channels, width, blocks = self.coding.width, recipe["width"], recipe["blocks"]
            if self.class_columns:
                self.classes = ClassDecoder(class_heads, context, channels, width, blocks)
            if self.value_columns:
                seen = self._chunk_context
                self.chunks = ChunkDecoder(class_heads, seen, channels, width, blocks + 1)
        self.noise_width = sum(self.sizes) + (self.chunks.size if self.chunks else 0)
        self.use(Sampling())

    @classmethod
    def for_data(cls, data: Examples, network: Network) -> Player:
        """With new decoders, as wide and as deep as ``network``."""
        heads, hidden = data.spec.heads, network.recipe["hidden"]
        rests = [resting_values(*pair) for pair in zip(heads, data.actions().T, strict=True)]
        recipe = {"width": max([*hidden, _NARROWEST]), "blocks": len(hidden), "rests": rests}
        player = cls(data.spec, data.history, network, recipe)
        if player.chunks:
            actions = actions_around(data, data.spread(_ANCHOR_ROWS), 0, CHUNK + 1)
            channels = player.chunk_targets(torch.from_numpy(actions))
            player.chunks.fit_anchor(channels[:, 0], channels[:, 1:])
        return player

    def use(self, sampling: Sampling) -> Player:
        """Play in this way from now on."""
        self.sampling = sampling
        self.sampler = ClassSampler(sampling, self.network.heads)
        return self

    def class_logits(
        self, context: torch.Tensor, memory: torch.Tensor, action: torch.Tensor, choose: Choose
    ) -> tuple[list[torch.Tensor], torch.Tensor]:
        """The logits after (B, MEMORY, heads) actions, and ``action`` with the chosen classes.

        Of ``action``, only the values are read.
        """
        assert self.classes is not None
        values = context[:, :0]
        if self.value_columns:
            actions = torch.cat([memory, action[:, None]], dim=1)[..., self.value_columns]
            values, memory = self.coding.encode(actions).flatten(1), memory[..., self.class_columns]
        logits, classes = self.classes(context, memory, values, choose)
        return logits, _placed(action, self.class_columns, classes.float())

    def class_losses(
        self,
        context: torch.Tensor,
        memory: torch.Tensor,
        action: torch.Tensor,
        own: Mapping[int, Loss] | None = None,
    ) -> torch.Tensor:
        """(B, class heads) negative log-likelihoods of (B, heads) actions, or the ``own`` loss."""
        given = action[:, self.class_columns].long().unbind(1)
        logits, _ = self.class_logits(context, memory, action, lambda _, done: given[len(done)])
        losses = [
            own[column](head, label)
            if own and column in own
            else functional.cross_entropy(head, label, reduction="none")
            for column, head, label in zip(self.class_columns, logits, given, strict=True)
        ]
        return torch.stack(losses, dim=1)

    def _chunk_inputs(self, context: torch.Tensor, last: torch.Tensor) -> Sequence[torch.Tensor]:
        assert self.chunks is not None
        values = last[:, self.value_columns]
        known = (~values.isnan()).all(dim=1, keepdim=True).float()
        classes = last[:, self.class_columns] if self.class_columns else last
        context = context[:, : self._chunk_context]
        return self.chunks.prepare(context, self.coding.encode(values), known, classes)

    def chunk_targets(self, future: torch.Tensor) -> torch.Tensor:
        """(B, steps, heads) actions as channels. Past the end of play, the last one is held."""
        values = future[..., self.value_columns]
        steps = torch.arange(future.shape[1], device=future.device)[:, None]
        return self.coding.encode(values.gather(1, (steps * ~values.isnan()).cummax(dim=1).values))

    def decoder_loss(
        self,
        context: torch.Tensor,
        actions: torch.Tensor,
        own: Mapping[int, Loss],
        random: torch.Generator,
    ) -> torch.Tensor:
        """(B,) for the memory, the label and the rest of its chunk: (B, steps, heads)."""
        memory, future = actions[:, :MEMORY], actions[:, MEMORY:]
        losses = []
        if self.classes:
            losses.append(self.class_losses(context, memory, future[:, 0], own).sum(dim=1))
        if self.chunks:
            prepared = self._chunk_inputs(context, memory[:, -1])
            losses.append(self.chunks.loss(prepared, self.chunk_targets(future), random))
        return torch.stack(losses).sum(dim=0)

    def plan(self, context: torch.Tensor, last: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """A sample of the next (B, CHUNK, value heads), after the (B, heads) ``last`` action."""
        assert self.chunks is not None
        prepared = self._chunk_inputs(context, last)
        return self.coding.decode(self.chunks.sample(prepared, noise[:, sum(self.sizes) :]))

    def likeliest(self, outputs: torch.Tensor) -> torch.Tensor:
        """(B, heads): `Heads.choose` in torch, so that it can be exported."""
        heads, actions = self.network.heads, []
        for head, place, limits in zip(heads.specs, heads.places, heads.ranges, strict=True):
            output = outputs[:, place]
            if head.discrete:
                actions.append(output.argmax(dim=1).float())
            else:
                actions.append(value_of(output[:, 0], limits) if limits else degrees_of(output))
        return torch.stack(actions, dim=1)

    def start(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The memory and plan of ``count`` episodes that are about to begin."""
        heads, steps = len(self.network.heads.specs), max(self.sampling.chunk_steps, 1)
        shapes = (count, MEMORY, heads), (count, steps, len(self.value_columns))
        return torch.full(shapes[0], torch.nan), torch.full(shapes[1], torch.nan)

    def forward(
        self,
        windows: torch.Tensor,
        memory: torch.Tensor,
        plan: torch.Tensor,
        noise: torch.Tensor,
        penalties: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """One step of B episodes: their (B, heads) actions, and their next memory and plan.

        Args:
            windows: (B, history, D), the observations of ``delay`` steps ago.
            plan: what is left to play of the last chunk, and then NaN.
            noise: (B, noise_width), standard normal.
            penalties: added to the network's outputs, with minus infinity at forbidden classes.
        """
        outputs, context = self.network.read(windows)
        sampling, last = self.sampling, memory[:, -1]
        needs_network = self.value_columns and not sampling.chunk_steps
        action = last
        if needs_network or (self.class_columns and not sampling.temperature):
            action = self.likeliest(outputs if penalties is None else outputs + penalties)
        if sampling.chunk_steps:
            spent = plan[:, :1].isnan()
            if torch.compiler.is_compiling() or spent.any():
                fresh = self.plan(context, last, noise)[:, : sampling.chunk_steps]
                plan = torch.where(spent, fresh, plan)
            action = _placed(action, self.value_columns, plan[:, 0])
            plan = torch.cat([plan[:, 1:], plan[:, :1] * torch.nan], dim=1)
        if sampling.temperature:
            choose = self.sampler.chooser(outputs, last, noise, penalties)
            _, action = self.class_logits(context, memory, action, choose)
        return action, remember(memory, action), plan


def remember(memory: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
    return torch.cat([memory[:, 1:], action[:, None]], dim=1)


def _placed(action: torch.Tensor, columns: list[int], entries: torch.Tensor) -> torch.Tensor:
    """(B, heads) ``action`` with ``entries`` in those ``columns``."""
    if len(columns) == action.shape[1]:
        return entries
    count = action.shape[1]
    order = [count + columns.index(n) if n in columns else n for n in range(count)]
    return torch.cat([action, entries], dim=1)[:, order]
