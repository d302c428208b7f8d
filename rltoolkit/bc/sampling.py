"""The way in which a policy draws its actions, which is stored with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from rltoolkit.bc.chunk_decoder import CHUNK
from rltoolkit.bc.class_decoder import Choose
from rltoolkit.bc.heads import Heads

# Each outweighs all that is smaller, and a user's mask outweighs both.
_DECIDED_GUIDANCE, _AVOIDED = 1e4, -1e9


@dataclass(frozen=True)
class Sampling:
    """As JSON values. The default gives the network's likeliest action.

    Attributes:
        temperature: what the class decoder's logits are divided by; 0 leaves it unused.
        guidance: how much of the network's logits is added to them, so that the state is heard.
        enter, stay: for every class of every head in turn, what is added to its logit when it
            would be a change, and when it is already held. They restore the player's rates.
        avoided: (head, class, later head, class) that are never given together.
        decided: the heads that take the network's likeliest class.
        chunk_steps: how many steps of a chunk are played; 0 leaves the chunk decoder unused.
    """

    temperature: float = 0.0
    guidance: float = 0.0
    enter: Sequence[float] = ()
    stay: Sequence[float] = ()
    avoided: Sequence[Sequence[int]] = ()
    decided: Sequence[int] = ()
    chunk_steps: int = 0

    @property
    def likeliest(self) -> bool:
        return not (self.temperature or self.chunk_steps)

    def describe(self, heads: Heads) -> str:
        parts = []
        if self.temperature:
            named = [f"{heads.specs[column].name} likeliest" for column in self.decided]
            drawn = len(named) < sum(head.discrete for head in heads.specs)
            parts = (
                [*named, f"temperature {self.temperature:g}"]
                if drawn
                else ["likeliest, but no avoided pair"]
            )
        if self.chunk_steps:
            parts.append(f"{self.chunk_steps} of {CHUNK} steps")
        return ", ".join(parts) or "likeliest"


class ClassSampler:
    """A `Sampling` as tensors with an entry for every class of every head of classes."""

    def __init__(self, sampling: Sampling, heads: Heads) -> None:
        columns = [n for n, head in enumerate(heads.specs) if head.discrete]
        self._sizes = [heads.specs[column].size for column in columns]
        classes = [(column, n) for column in columns for n in range(heads.specs[column].size)]
        self._heads, self._classes = torch.tensor(classes, dtype=torch.int64).reshape(-1, 2).T
        self._outputs = torch.tensor([heads.places[column].start + n for column, n in classes])
        self._temperature = sampling.temperature
        self._guidance = torch.tensor(
            [_DECIDED_GUIDANCE if c in sampling.decided else sampling.guidance for c, _ in classes]
        )
        self._enter, self._stay = (
            torch.tensor(each or [0.0] * len(classes)) for each in (sampling.enter, sampling.stay)
        )
        # For each head, by earlier head: what that one's class adds to this one's logits.
        self._vetoes: list[dict[int, torch.Tensor]] = [{} for _ in columns]
        for first, one, second, other in sampling.avoided:
            earlier, vetoes = columns.index(first), self._vetoes[columns.index(second)]
            if earlier not in vetoes:
                vetoes[earlier] = torch.zeros(heads.specs[first].size, heads.specs[second].size)
            vetoes[earlier][one, other] = _AVOIDED

    def held(self, action: torch.Tensor) -> torch.Tensor:
        """(B, classes) true at each class of the (B, heads) ``action``."""
        return action[:, self._heads] == self._classes

    def chooser(
        self,
        outputs: torch.Tensor,
        last: torch.Tensor,
        noise: torch.Tensor,
        penalties: torch.Tensor | None = None,
        drawn_from: list[torch.Tensor] | None = None,
    ) -> Choose:
        """Draws one step's classes, given the network's ``outputs`` and the ``last`` action.

        ``noise`` and ``penalties`` are as for `Player`. Each head's final logits are appended to
        ``drawn_from``.
        """
        offsets = self._guidance * outputs[:, self._outputs]
        offsets = offsets + torch.where(self.held(last), self._stay, self._enter)
        if penalties is not None:
            offsets = offsets + penalties[self._outputs]
        uniform = 0.5 + 0.5 * torch.erf(noise[:, : len(self._classes)] / math.sqrt(2))
        gumbel = -(-uniform.clamp(1e-7, 1 - 1e-7).log()).log()
        by_head = list(
            zip(*(each.split(self._sizes, dim=1) for each in (offsets, gumbel)), strict=True)
        )

        def choose(logits: torch.Tensor, done: list[torch.Tensor]) -> torch.Tensor:
            offset, draw = by_head[len(done)]
            logits = offset.add(logits, alpha=1 / self._temperature)
            for earlier, veto in self._vetoes[len(done)].items():
                logits = logits + veto[done[earlier]]
            if drawn_from is not None:
                drawn_from.append(logits)
            return (logits + draw).argmax(dim=1)

        return choose
