"""Which `Sampling` a clone gets, judged on held-out play."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from rltoolkit.bc.chunk_decoder import CHUNK
from rltoolkit.bc.model import outputs_of
from rltoolkit.bc.network import Network
from rltoolkit.bc.player import Player, actions_around
from rltoolkit.bc.sampling import Sampling
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.labels import angle_between

TEMPERATURE, GUIDANCE = 0.7, 1.0
_FEWEST_CHANGES, _LEAST_LEAD, _CHANGE_RATIOS, _MOST_MISUSE = 10, 0.1, (0.5, 1.25), 0.15

_MOST_CHUNK_STEPS = 4
# A chunk is played for as long as its error is under this share of a constant guess's.
_TRUSTED_ERROR = 0.25
_CHUNK_ROWS = 2048


def plain_sampling(player: Player) -> Sampling:
    """The decoders' own distribution, which needs no fitting."""
    return Sampling(float(bool(player.classes)), chunk_steps=int(bool(player.chunks)))


def default_sampling(player: Player, network: Network, val: Examples) -> Sampling:
    """It has yet to be `calibrated`. ``network`` is the policy's."""
    sampling = Sampling(chunk_steps=_trusted_steps(player, val) if player.chunks else 0)
    if not player.classes:
        return sampling
    decided = _decided_heads(player, network, val)
    return replace(sampling, temperature=TEMPERATURE, guidance=GUIDANCE, decided=decided)


def _decided_heads(player: Player, network: Network, data: Examples) -> list[int]:
    """The heads that the state decides, as it does a program's. Sampling would only add slips.

    When such a head changes, the network already prefers the new class, and its likeliest class
    has the player's style. A person's changes come too irregularly for the first.
    """
    outputs, decided = outputs_of(network, data), []
    labels, follows = data.labels().astype(int), ~data.stretch_ends()[:-1]
    for column, size in zip(player.class_columns, player.sizes, strict=True):
        chances = outputs[:, network.heads.places[column]].softmax(dim=1).numpy()
        given, likeliest = labels[:, column], chances.argmax(axis=1)
        changes, own = (np.flatnonzero(np.diff(each) * follows) + 1 for each in (given, likeliest))
        if len(changes) < _FEWEST_CHANGES:
            continue
        leads = chances[changes, given[changes]] - chances[changes, given[changes - 1]]
        uses = np.bincount(given, minlength=size)
        misused = np.abs(np.bincount(likeliest, minlength=size) - uses).sum() / 2
        if (
            leads.mean() - 2 * leads.std() / np.sqrt(len(leads)) > _LEAST_LEAD
            and _CHANGE_RATIOS[0] < len(own) / len(changes) < _CHANGE_RATIOS[1]
            and misused < _MOST_MISUSE * (uses.sum() - uses.max())
        ):
            decided.append(column)
    return decided


@torch.no_grad()
def _trusted_steps(player: Player, data: Examples) -> int:
    """How many steps of a chunk to play, from its errors on held-out play.

    It is 0 if even the first is no better than the network's likeliest value, as for a player who
    follows the state exactly, or after little training.
    """
    positions, columns = data.spread(_CHUNK_ROWS), player.value_columns
    actions = actions_around(data, positions, -1, CHUNK + 1)
    outputs, context = player.network.read(torch.from_numpy(data.windows(positions)))
    noises = np.random.default_rng(0).standard_normal((2, len(positions), player.noise_width))
    first, second = (
        player.plan(
            context, torch.from_numpy(actions[:, 0]), torch.from_numpy(noise).float()
        ).numpy()
        for noise in noises
    )
    given = actions[:, 1:, columns]
    angles = [data.spec.heads[column].kind == "angle" for column in columns]

    def apart(some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(steps, heads) mean distances."""
        distances = np.where(angles, angle_between(some, others), np.abs(some - others))
        return np.ma.masked_invalid(distances).mean(axis=0).filled(np.inf)

    # The energy score: it compares a sample with a single guess fairly, in the head's own units.
    errors = (apart(first, given) + apart(second, given) - apart(first, second)) / 2
    likeliest = apart(player.likeliest(outputs).numpy()[:, None, columns], given[:, :1])
    constant = apart(np.random.default_rng(0).permutation(given[:, :1]), given[:, :1]) / 2 + 1e-9
    if (errors[:1] / constant).mean() >= (likeliest / constant).mean():
        return 0
    trusted = (errors / constant).mean(axis=1)[:_MOST_CHUNK_STEPS] < _TRUSTED_ERROR
    return max(int(trusted.cumprod().sum()), 1)
