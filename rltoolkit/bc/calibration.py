"""Fitting a policy's `Sampling` to the player's recorded play.

Drawn as they are, a decoder's classes repeat the player's slips along with their skill. A lower
temperature removes slips, but it also freezes the policy, since "carry on" is nearly always the
likeliest choice. So each class gets two biases, fitted until the policy enters it as often, and
holds it as long, as the player did. What is left of the temperature is better timing and choice.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
import torch

from rltoolkit.bc.class_decoder import MEMORY
from rltoolkit.bc.player import Player, actions_around, remember
from rltoolkit.bc.sampling import Sampling
from rltoolkit.dataset.examples import Examples

_ROUND_STEPS, _GAINS = 20, (0.6, 0.6, 0.6, 0.6, 0.5, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.12)
_FEWEST_LANES, _MOST_LANES = 32, 256
_NEVER, _AVOIDED_STEPS = -50.0, 30


def _weights(data: Examples) -> np.ndarray:
    return np.ones(len(data)) if data.weights is None else data.weights.astype(float)


def _avoided_pairs(player: Player, data: Examples) -> list[list[int]]:
    """Those that the player never gave, though chance would have put them together often."""
    weights = _weights(data)
    labels, pairs = data.labels()[weights > 0].astype(int), []
    for first, second in itertools.combinations(player.class_columns, 2):
        counts = [np.bincount(labels[:, column]) for column in (first, second)]
        common = [np.flatnonzero(each >= _AVOIDED_STEPS) for each in counts]
        together = set(np.unique(labels[:, first] * len(counts[1]) + labels[:, second]).tolist())
        expected = np.outer(counts[0][common[0]], counts[1][common[1]]) / len(labels)
        for row, column in np.argwhere(expected >= _AVOIDED_STEPS):
            one, other = int(common[0][row]), int(common[1][column])
            if one * len(counts[1]) + other not in together:
                pairs.append([first, one, second, other])
    return pairs


@torch.no_grad()
def calibrated(player: Player, sampling: Sampling, data: Examples) -> Sampling:
    """``sampling`` with its biases, from playing along recorded states with its own memory.

    With the player's memory in place of its own, it would come out changing too seldom.
    """
    if not sampling.temperature:
        return sampling
    sampling = replace(sampling, avoided=_avoided_pairs(player, data))
    entry_rates, leave_rates, used = _rates(player, data)
    by_head = zip(player.class_columns, np.split(used, np.cumsum(player.sizes)[:-1]), strict=True)
    if sampling.decided and all(n in sampling.decided or each.sum() == 1 for n, each in by_head):
        # Nothing is left to draw. The decoder, which is slow, is needed only to avoid pairs.
        decided = replace(sampling, decided=player.class_columns)
        return decided if sampling.avoided else Sampling(chunk_steps=sampling.chunk_steps)
    random, weights = np.random.default_rng(0), _weights(data)
    lanes = int(np.clip(len(data) // _ROUND_STEPS, _FEWEST_LANES, _MOST_LANES))
    positions = random.choice(len(data), lanes, p=weights / weights.sum())
    begins = data.stretch_begins()
    memory = torch.from_numpy(actions_around(data, positions, -MEMORY, MEMORY))
    enter, stay = np.where(used, 0, _NEVER), np.where(used, 0, _NEVER)
    for gain in _GAINS:
        player.use(replace(sampling, enter=enter.tolist(), stay=stay.tolist()))
        steps, entries, holds, leaves = np.zeros((4, len(used)))
        for _ in range(_ROUND_STEPS):
            recorded = torch.from_numpy(actions_around(data, positions, -MEMORY, MEMORY + 1))
            anew = torch.from_numpy(begins[positions])[:, None, None]
            memory = torch.where(anew, recorded[:, :-1], memory)
            held = player.sampler.held(memory[:, -1]).numpy()
            chances, action = _step(
                player, data.windows(positions), memory, recorded[:, -1], random
            )
            counted = weights[positions] / weights.mean() * held.any(axis=1)
            steps += counted.sum()
            entries += counted @ (chances * ~held)
            holds += counted @ held
            leaves += counted @ ((1 - chances) * held)
            memory, positions = remember(memory, action), (positions + 1) % len(data)
        # The 1 keeps a class that was hardly met from being moved far.
        enter += gain * np.log((entry_rates * steps + 1) / (entries + 1))
        stay += gain * np.log((leaves + 1) / (leave_rates * holds + 1))
    return replace(sampling, enter=enter.tolist(), stay=stay.tolist())


def _step(
    player: Player,
    windows: np.ndarray,
    memory: torch.Tensor,
    recorded: torch.Tensor,
    random: np.random.Generator,
) -> tuple[np.ndarray, torch.Tensor]:
    """(B, classes) probabilities, and the ``recorded`` action with the policy's classes."""
    outputs, context = player.network.read(torch.from_numpy(windows))
    noise = torch.from_numpy(random.standard_normal((len(windows), player.noise_width), np.float32))
    drawn_from: list[torch.Tensor] = []
    choose = player.sampler.chooser(outputs, memory[:, -1], noise, drawn_from=drawn_from)
    _, action = player.class_logits(context, memory, recorded, choose)
    return torch.cat([logits.softmax(dim=1) for logits in drawn_from], dim=1).numpy(), action


def _rates(player: Player, data: Examples) -> list[np.ndarray]:
    """For every class: changes to it a step, the chance of leaving it, and whether it is used."""
    labels, previous = data.labels(), data.labels(after=data.delay - 1)
    weights, rates = _weights(data), []
    for column, size in zip(player.class_columns, player.sizes, strict=True):
        counted = weights * ~np.isnan(previous[:, column])
        new, old = labels[:, column].astype(int), np.nan_to_num(previous[:, column]).astype(int)
        changed = counted * (new != old)
        entries = np.bincount(new, changed, size) / (counted.sum() + 1e-9)
        leaves = np.bincount(old, changed, size) / (np.bincount(old, counted, size) + 1e-9)
        rates.append((entries, leaves, np.bincount(new, weights, size) > 0))
    return [np.concatenate(each) for each in zip(*rates, strict=True)]
