"""One step of play for any number of episodes. `Policy.act` is a batch of one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from rltoolkit.bc.model import Model
from rltoolkit.bc.player import remember
from rltoolkit.bc.playing import DelayLine, moved_on
from rltoolkit.spec import Spec

# Matrix libraries multiply leftover rows with other kernels, which round differently. In whole
# blocks of rows, an episode's numbers do not depend on how many are played beside it.
_BLOCK = 4


class EpisodeState:
    """All that a policy keeps during one episode."""

    def __init__(self, trained: Model, random: np.random.Generator) -> None:
        #: Each call's window, its ``sample`` and any action chosen then.
        self.calls: DelayLine[tuple[np.ndarray, bool | None, np.ndarray | None]]
        self.calls = DelayLine(trained.delay)
        self.window: np.ndarray | None = None
        self.memory, self.plan = (each[0].numpy() for each in trained.player.start(1))
        self.random = random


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


@torch.inference_mode()
def act_together(
    trained: Model,
    episodes: Sequence[EpisodeState],
    states: np.ndarray,
    sample: bool | None,
    penalties: np.ndarray | None = None,
) -> np.ndarray:
    """(B, heads) actions for (B, D) `kept_features`, a row an episode. See `Policy.act`."""
    likeliest = trained.player.sampling.likeliest
    if sample is None and likeliest:
        sample = False
    windows = [
        moved_on(episode.window, state, trained.history)
        for episode, state in zip(episodes, states, strict=True)
    ]
    chosen: Sequence[np.ndarray | None] = [None] * len(episodes)
    if sample is not None:
        chosen = list(_by_network(trained, episodes, windows, sample))
    due = []
    for episode, window, action in zip(episodes, windows, chosen, strict=True):
        episode.window = window
        due.append(episode.calls.push((window, sample, action)))
    delayed, (sample, *_), chosen = zip(*due, strict=True)
    if sample is None:
        actions = _by_player(trained, episodes, delayed, penalties)
    else:
        if penalties is None:
            actions = np.array(chosen)
        else:
            actions = _by_network(trained, episodes, delayed, sample, penalties)
        if not likeliest:
            memories = torch.from_numpy(np.array([episode.memory for episode in episodes]))
            memories = remember(memories, torch.from_numpy(actions).float())
            for episode, memory in zip(episodes, memories.numpy(), strict=True):
                episode.memory = memory
    return actions.astype(np.int64 if trained.network.heads.discrete else np.float32)


def _by_network(
    trained: Model,
    episodes: Sequence[EpisodeState],
    windows: Sequence[np.ndarray],
    sample: bool,
    penalties: np.ndarray | None = None,
) -> np.ndarray:
    heads, outputs = trained.network.heads, trained.network(_in_blocks(windows)).numpy()
    outputs = outputs[: len(episodes)] + (0 if penalties is None else penalties)
    if not sample:
        return heads.choose(outputs)
    pairs = zip(outputs, episodes, strict=True)
    return np.concatenate([heads.choose(row[None], episode.random) for row, episode in pairs])


def _by_player(
    trained: Model,
    episodes: Sequence[EpisodeState],
    windows: Sequence[np.ndarray],
    penalties: np.ndarray | None,
) -> np.ndarray:
    width = trained.player.noise_width
    played = trained.player(
        _in_blocks(windows),
        _in_blocks([episode.memory for episode in episodes]),
        _in_blocks([episode.plan for episode in episodes]),
        _in_blocks([episode.random.standard_normal(width, np.float32) for episode in episodes]),
        None if penalties is None else torch.from_numpy(penalties),
    )
    actions, memories, plans = (each.numpy()[: len(episodes)] for each in played)
    for episode, memory, plan in zip(episodes, memories, plans, strict=True):
        episode.memory, episode.plan = memory, plan
    return actions


def _in_blocks(rows: Sequence[np.ndarray]) -> torch.Tensor:
    """``rows``, and the last again until they fill whole blocks."""
    return torch.from_numpy(np.array([*rows, *[rows[-1]] * (-len(rows) % _BLOCK)]))
