"""What a policy keeps during an episode, and one step of play for any number of episodes."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rltoolkit.bc.model import Model
from rltoolkit.spec import Spec

# Matrix libraries multiply leftover rows with other kernels, which round differently. In whole
# blocks of rows, an episode's numbers do not depend on how many are played beside it.
_BLOCK = 4


class Past:
    """One episode's, or one life's.

    Attributes:
        windows: the last ``delay + 1`` observations, each (history, D). The oldest is the one to
            act on. At the start, the first state stands in for those before it.
        memory: the model's own.
    """

    def __init__(self, model: Model, delay: int, history: int, random: np.random.Generator) -> None:
        self.windows: deque[np.ndarray] = deque(maxlen=delay + 1)
        self.memory, self.random = model.start(1)[0].numpy(), random
        self._delay, self._history = delay, history

    def window_with(self, state: np.ndarray) -> np.ndarray:
        """The observation that ``state`` makes, if it comes next."""
        if not self.windows or self._history == 1:
            return state[None].repeat(self._history, axis=0)
        return np.concatenate([self.windows[-1][1:], state[None]])

    def see(self, state: np.ndarray) -> None:
        self.windows.extend([self.window_with(state)] * (1 if self.windows else self._delay + 1))

    def memory_after_pending(self, model: Model, guidance: float) -> np.ndarray:
        """The memory once every observation so far has its action, which will be just these."""
        ahead = copy.deepcopy(self)
        for window in list(self.windows)[1:]:
            _decide(model, guidance, [ahead], [window], sample=True)
        return ahead.memory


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
    model: Model,
    guidance: float,
    pasts: Sequence[Past],
    states: np.ndarray,
    sample: bool | None,
    penalties: Mapping[int, torch.Tensor] | None = None,
) -> np.ndarray:
    """(B, heads) actions for (B, D) `kept_features`, a row an episode. See `Policy.act`."""
    draws = draws_with(sample)
    for past, state in zip(pasts, states, strict=True):
        past.see(state)
    actions = _decide(model, guidance, pasts, [past.windows[0] for past in pasts], draws, penalties)
    return actions.astype(np.float32 if model.value_columns else np.int64)


def draws_with(sample: bool | None) -> bool:
    """Whether a user's ``sample=`` asks for draws. None is the default, which does."""
    if not (sample is None or isinstance(sample, bool | np.bool_)):
        raise TypeError(
            f"sample is True or False, not {sample!r}. To sharpen the draws, raise policy.guidance."
        )
    return sample is None or bool(sample)


@torch.inference_mode()
def _decide(
    model: Model,
    guidance: float,
    pasts: Sequence[Past],
    windows: Sequence[np.ndarray],
    sample: bool,
    penalties: Mapping[int, torch.Tensor] | None = None,
) -> np.ndarray:
    noise = None
    if sample:
        noise = _in_blocks([p.random.standard_normal(model.noise_width, np.float32) for p in pasts])
    memories = _in_blocks([past.memory for past in pasts])
    step = model.step(_in_blocks(windows), memories, noise, guidance, penalties)
    for past, memory in zip(pasts, step.memory.numpy(), strict=False):
        past.memory = memory
    return step.actions.numpy()[: len(pasts)]


def _in_blocks(rows: Sequence[np.ndarray]) -> torch.Tensor:
    """``rows``, and the last again until they fill whole blocks."""
    return torch.from_numpy(np.array([*rows, *[rows[-1]] * (-len(rows) % _BLOCK)]))
