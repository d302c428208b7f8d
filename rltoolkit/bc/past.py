"""What a policy keeps during an episode, and one step of play for any number of episodes."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.bc.model import Model
    from rltoolkit.bc.policy import Policy

# Matrix libraries multiply leftover rows with other kernels, which round differently. In whole
# blocks of rows, an episode's numbers do not depend on how many are played beside it.
_BLOCK = 4


class Past:
    """That of ``count`` episodes or lives, a row each.

    Attributes:
        states: (count, delay + history, D), oldest first. At the start, the first state stands in
            for those before it.
        memory: the model's own.
        seen: how many states each has been shown.
    """

    def __init__(self, policy: Policy, random: np.random.Generator, count: int = 1) -> None:
        self._history, self._blank = policy.history, policy.model.start(1).numpy()
        shape = count, policy.delay + policy.history, policy.spec.width
        self.states, self.seen = np.zeros(shape, np.float32), np.zeros(count, int)
        self.memory, self.random = self._blank.repeat(count, axis=0), random

    @property
    def windows(self) -> np.ndarray:
        """(count, history, D): the observations to act on now."""
        return self.states[:, : self._history]

    def forget(self, rows: np.ndarray) -> None:
        self.memory[rows], self.seen[rows] = self._blank, 0

    def see(self, states: np.ndarray, rows: Any = slice(None)) -> None:
        """``states`` has one for each of ``rows``."""
        self.states[rows, :-1] = self.states[rows, 1:]
        self.states[rows, -1] = states
        if not (seen := self.seen[rows]).all():
            self.states[rows] = np.where(seen[:, None, None], self.states[rows], states[:, None])
        self.seen[rows] += 1

    def ahead(self, model: Model, guidance: float, state: np.ndarray) -> Past:
        """A copy that is about to act on ``state``, having drawn what is pending, as `act` will."""
        ahead = copy.deepcopy(self)
        for _ in range(self.states.shape[1] - self._history if self.seen[0] else 0):
            _decide(model, guidance, [ahead], state[None], sample=True)
        ahead.see(state[None])
        return ahead


def kept_features(spec: Spec, states: np.ndarray) -> np.ndarray:
    """(B, D) from states with or without the omitted groups. Any others are refused."""
    if states.shape[1] != spec.width:
        if states.shape[1] != spec.full_width:
            raise ValueError(
                f"This policy takes {spec.width} features, not {states.shape[1]}: {spec!r}."
            )
        states = states[:, spec.kept_columns]
    if not (finite := np.isfinite(states)).all():
        row, column = np.argwhere(~finite)[0]
        raise ValueError(
            f"The observation's {spec.names[column]} is {states[row, column]}. Give a finite "
            "number, as the recordings did."
        )
    return states


def act_together(
    policies: Sequence[Policy],
    states: np.ndarray,
    sample: bool | None,
    penalties: Mapping[int, torch.Tensor] | None = None,
) -> np.ndarray:
    """(B, heads) labels from B copies of a policy, each on its row of ``states``."""
    first, draws, pasts = policies[0], draws_with(sample), [each.past for each in policies]
    states = kept_features(first.spec, states)
    actions = _decide(first.model, first.guidance, pasts, states, draws, penalties)
    return actions.astype(np.float32 if first.model.value_columns else np.int64)


def draws_with(sample: bool | None) -> bool:
    """Whether a user's ``sample=`` asks for draws. None is the default, which does."""
    if not (sample is None or isinstance(sample, bool | np.bool_)):
        raise TypeError(
            f"sample is True or False, not {sample!r}. To sharpen the draws, raise policy.guidance."
        )
    return sample is None or bool(sample)


def _decide(
    model: Model,
    guidance: float,
    pasts: Sequence[Past],
    states: np.ndarray,
    sample: bool,
    penalties: Mapping[int, torch.Tensor] | None = None,
) -> np.ndarray:
    """Each past is of one episode, and is first shown its row of ``states``."""
    together, noise, shape = _joined(pasts), None, (1, model.noise_width)
    together.see(states)
    if sample:
        noise = _in_blocks(*[past.random.standard_normal(shape, np.float32) for past in pasts])
    windows, memory = _in_blocks(together.windows), _in_blocks(together.memory)
    with torch.inference_mode():
        step = model.step(windows, memory, noise, guidance, penalties)
    rows = together.states[:, None], together.seen[:, None], step.memory.numpy()[:, None]
    for past, own in zip(pasts, zip(*rows, strict=False), strict=True):
        past.states, past.seen, past.memory = own
    return step.actions.numpy()[: len(pasts)]


def _joined(pasts: Sequence[Past]) -> Past:
    if len(pasts) == 1:
        return pasts[0]
    together = copy.copy(pasts[0])
    for name in "states", "seen", "memory":
        setattr(together, name, np.concatenate([getattr(past, name) for past in pasts]))
    return together


def _in_blocks(*parts: np.ndarray) -> torch.Tensor:
    """Their rows, and the last again until they fill whole blocks."""
    spare = -sum(map(len, parts)) % _BLOCK
    return torch.from_numpy(np.concatenate([*parts, *[parts[-1][-1:]] * spare]))
