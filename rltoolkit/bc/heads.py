"""The two kinds of head. Each turns a model's outputs into a choice among a list of options.

For `Classes` the options are the classes, with a logit each. For `Values` they are up to 512 levels
that the player used, and the outputs describe a mixture of logistic distributions that is cut into
a bin around each level. So guidance, drawing and PPO work alike for keys, sticks and angles, and a
stick's limit or rest comes out exactly.

An action here is a row of floats with an entry a head: a class, a value or degrees. NaN is unknown.
Outputs come as (S, outputs, B), for the model and its habit stacked. The batch is last because
torch is several times slower along a short last dimension.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltoolkit.spec import Head

#: A user's loss for one head, from its outputs and targets to (B,).
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

_LEVELS = 512
# A value on this share of the steps is a rest, such as a stick's 0.
_REST_SHARE, _MOST_RESTS = 0.03, 8
# The mixture's components that start from the last action, and those that start from the state.
_FROM_LAST, _FROM_STATE = 2, 2
# In standard deviations of the head's values.
_NARROWEST, _STATE_UNIT, _REST_UNIT = 2e-3, 0.3, 1e-4
_FAR = 1e4
# An angle is standardised by this many degrees.
_ANGLE_SPREAD = 60.0
_TURN = 360 / _ANGLE_SPREAD


def places_of(widths: Sequence[int]) -> list[slice]:
    return [slice(*pair) for pair in itertools.pairwise([0, *itertools.accumulate(widths)])]


class Classes(nn.Module):
    """Heads of classes, side by side.

    Attributes:
        widths, channels: for each head, how many outputs it takes, and how wide its `code` is.
    """

    starts: torch.Tensor

    def __init__(self, heads: Sequence[Head]) -> None:
        super().__init__()
        self.widths = [head.size for head in heads]
        self.channels = [size + 1 for size in self.widths]  # The first is for "unknown".
        starts = torch.tensor([place.start + 1 for place in places_of(self.channels)]).long()
        self.register_buffer("starts", starts, persistent=False)

    def code(self, actions: torch.Tensor) -> torch.Tensor:
        """(B, T, heads) actions, one-hot."""
        hot = actions.nan_to_num(-1).long() + self.starts
        # Bytes stay in the processor's cache while they are scattered.
        code = actions.new_zeros(*actions.shape[:2], sum(self.channels), dtype=torch.uint8)
        return code.scatter_(2, hot, 1).float()

    def nll(
        self, outputs: torch.Tensor, actions: torch.Tensor, own: Mapping[int, Loss]
    ) -> torch.Tensor:
        """(S, heads, B) for (B, heads) actions. ``own`` has a user's losses, by head."""
        labels = actions.T.long()[:, None].expand(-1, len(outputs), -1)
        losses = [
            torch.stack([own[n](each.T, label[0]) for each in logits])
            if n in own
            else functional.cross_entropy(logits, label, reduction="none")
            for n, (logits, label) in enumerate(
                zip(outputs.split(self.widths, 1), labels, strict=True)
            )
        ]
        return torch.stack(losses, dim=1)


def fit_values(head: Head, values: np.ndarray, last: np.ndarray) -> dict[str, Any]:
    """What `Values` needs to know of a head, as JSON values, from (N,) actions and those before."""
    steps, values = (
        (values - last)[~np.isnan(values - last)].astype(float),
        values[~np.isnan(values)],
    )
    if head.kind == "angle":
        steps = (steps + 180) % 360 - 180
        levels: np.ndarray = np.arange(360.0)
        rests, mean, spread = [], 0.0, _ANGLE_SPREAD
    else:
        levels, counts = np.unique_counts(values)
        # The limits need no rest of their own: their bins take the mixture's tails.
        common = 1 + np.argsort(-counts[1:-1], kind="stable")[:_MOST_RESTS]
        rests = levels[common[counts[common] >= max(_REST_SHARE * len(values), 2)]].tolist()
        if len(levels) > _LEVELS:  # Half are where the values crowd, and half cover the range.
            shares = np.linspace(0, 1, _LEVELS // 2)
            even = np.searchsorted(levels, np.interp(shares, (0, 1), levels[[0, -1]]))
            crowded = np.quantile(values, shares, method="nearest")
            levels = np.union1d(levels[even.clip(max=len(levels) - 1)], crowded)
        mean, spread = float(values.mean(dtype=float)), float(values.std(dtype=float)) or 1.0
    step = max(float(np.abs(steps).mean()) if len(steps) else spread, _NARROWEST * spread)
    return {"levels": levels.tolist(), "rests": rests, "mean": mean, "spread": spread, "step": step}


class Values(nn.Module):
    """Heads of values and angles, side by side. ``fitted`` is each one's `fit_values`.

    Each component of a head's mixture has an anchor, and the outputs say how far from that it is.
    Those anchored at the last action suit a hand that moves smoothly, and those at the read-out
    suit a player who follows the state. Each rest has one too. Inside, all is standardised.
    """

    mean: torch.Tensor
    spread: torch.Tensor
    step: torch.Tensor
    angular: torch.Tensor
    levels: torch.Tensor
    edges: torch.Tensor
    log_widths: torch.Tensor
    rests: torch.Tensor
    units: torch.Tensor

    def __init__(self, heads: Sequence[Head], fitted: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        self.angles = [head.kind == "angle" for head in heads]
        self.sizes = [len(each["levels"]) for each in fitted]
        count = _FROM_LAST + _FROM_STATE + max(len(each["rests"]) for each in fitted)
        self.widths, self.channels = [3 * count] * len(heads), [4] * len(heads)
        levels, widths = np.ones((2, len(heads), max(self.sizes)))
        edges = np.full((len(heads), max(self.sizes) + 1), _FAR)
        rests, units = (np.full((len(heads), count, 1), each) for each in (np.nan, _STATE_UNIT))
        for n, (each, size) in enumerate(zip(fitted, self.sizes, strict=True)):
            levels[n, :size] = each["levels"]
            if size > 1:
                widths[n, :size] = np.gradient(levels[n, :size]) * (math.pi / 180) ** self.angles[n]
            at = (levels[n, :size] - each["mean"]) / each["spread"]
            ends = np.array([-0.5, 359.5]) / each["spread"] if self.angles[n] else (-_FAR, _FAR)
            edges[n, : size + 1] = ends[0], *(at[1:] + at[:-1]) / 2, ends[1]
            resting = slice(count - len(each["rests"]), count)
            rests[n, resting, 0] = np.subtract(each["rests"], each["mean"]) / each["spread"]
            units[n, :_FROM_LAST], units[n, resting] = each["step"] / each["spread"], _REST_UNIT
        buffers: Any = {key: [each[key] for each in fitted] for key in ("mean", "spread", "step")}
        buffers |= {"levels": levels, "edges": edges, "log_widths": np.log(widths)}
        for name, array in {**buffers, "rests": rests, "units": units}.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)
        self.register_buffer("angular", torch.tensor(self.angles), persistent=False)

    def _standardised(self, actions: torch.Tensor) -> torch.Tensor:
        return (actions - self.mean) / self.spread

    def code(self, actions: torch.Tensor) -> torch.Tensor:
        """(B, T, heads) actions as two channels for where each is, its move, and "unknown"."""
        level = self._standardised(actions).clamp(-10, 10)
        across = torch.zeros_like(level)
        move = actions - torch.cat([actions[:, :1], actions[:, :-1]], dim=1)
        if any(self.angles):
            radians = actions * (math.pi / 180)
            level, across = radians.cos().where(self.angular, level), radians.sin() * self.angular
            move = move - 360 * (move / 360).round() * self.angular
        move = move / self.step
        channels = level, across, move / (1 + move.abs()).sqrt(), actions.isnan().float()
        return torch.stack(channels, dim=3).nan_to_num(0).flatten(2)

    def anchors(self, readouts: Sequence[torch.Tensor], last: torch.Tensor) -> torch.Tensor:
        """(2, heads, components, B), from each head's read-out and the (B, heads) last actions.

        The habit has no read-out, and takes the mean in its place.
        """
        guesses = [
            # A direction's gradient is wild near the origin.
            torch.atan2(each[:, 1], each[:, 0]).detach().nan_to_num(0) * (_TURN / math.tau)
            if angle
            else each[:, 0]
            for each, angle in zip(readouts, self.angles, strict=True)
        ]
        guess, last = torch.stack(guesses), self._standardised(last).T
        guess = torch.stack([guess, torch.zeros_like(guess)])
        others = self.rests.shape[1] - _FROM_LAST
        anchors = torch.stack([guess.where(last.isnan(), last)] * _FROM_LAST + [guess] * others, 2)
        return anchors.where(self.rests.isnan(), self.rests)

    def only_readout(self, spreads: Sequence[float]) -> torch.Tensor:
        """The outputs that draw around the read-out alone, with these standardised deviations."""
        outputs = torch.zeros(len(self.sizes), 3, self.rests.shape[1])
        outputs[:, 0, _FROM_LAST] = 6
        scales = torch.tensor(spreads) * math.sqrt(3) / math.pi
        outputs[:, 2, _FROM_LAST] = (scales / _STATE_UNIT).log()
        return outputs.flatten()

    def options(self, actions: torch.Tensor) -> torch.Tensor:
        """(heads, B): the number of the bin of each of (B, heads) actions."""
        actions = ((actions + 0.5) % 360 - 0.5).where(self.angular, actions)
        found = torch.searchsorted(self.edges, self._standardised(actions).T.contiguous()) - 1
        return found.clamp(min=0).minimum(found.new_tensor(self.sizes)[:, None] - 1)

    def nll(
        self,
        outputs: torch.Tensor,
        anchors: torch.Tensor,
        actions: torch.Tensor,
        own: Mapping[int, Loss],
    ) -> torch.Tensor:
        """(2, heads, B), of the mean density in each action's bin. Angles are per radian.

        A user's ``own`` loss takes over placing a head's centres.
        """
        by_head = outputs.unflatten(1, (len(self.sizes), -1))
        weights, placed, scales = _mixture(by_head, anchors, self.units)
        centres, bins = placed, self.options(actions)
        if own:
            taken = self.angular.new_tensor([n in own for n in range(len(self.sizes))])
            centres = placed.detach().where(taken[:, None, None], placed)
        lower, upper = (self.edges.gather(1, each)[:, None] for each in (bins, bins + 1))
        if any(self.angles):
            turns = ((centres.detach() - lower) / _TURN).round()
            centres = centres - _TURN * turns * self.angular[:, None, None]
        # The log of sigmoid(b) - sigmoid(a), in a form that keeps its gradient far in the tails.
        masses = (
            functional.logsigmoid((upper - centres) / scales)
            + functional.logsigmoid((centres - lower) / scales)
            + (-((lower - upper) / scales).expm1()).clamp(min=1e-30).log()
        )
        nll = self.log_widths.gather(1, bins) - (weights + masses).logsumexp(dim=2)
        for n, loss in own.items():
            target = self._point(self._standardised(actions)[:, n], n)
            theirs = [loss(self._point(each, n), target) for each in placed[:, n].flatten(0, 1)]
            # The likelihood then adds nothing, but still teaches the weights and the scales.
            nll[:, n] += torch.stack(theirs).unflatten(0, (2, -1)).mean(dim=1) - nll[:, n].detach()
        return nll

    def readout_loss(
        self, readouts: Sequence[torch.Tensor], actions: torch.Tensor, own: Mapping[int, Loss]
    ) -> torch.Tensor:
        """(heads, B): the absolute error, but smooth near 0."""
        losses = []
        for n, given in enumerate(self._standardised(actions).unbind(1)):
            pair = readouts[n].squeeze(1), self._point(given, n)
            if n in own:
                losses.append(own[n](*pair))
            else:
                misses = functional.smooth_l1_loss(*pair, reduction="none", beta=0.05)
                losses.append(misses.sum(dim=1) if self.angles[n] else misses)
        return torch.stack(losses)

    def _point(self, standardised: torch.Tensor, n: int) -> torch.Tensor:
        """As a loss takes head ``n``: (B,) values, or (B, 2) unit vectors."""
        if not self.angles[n]:
            return standardised
        radians = standardised * (math.tau / _TURN)
        return torch.stack([radians.cos(), radians.sin()], dim=1)

    def log_chances(self, outputs: torch.Tensor, anchors: torch.Tensor, n: int) -> torch.Tensor:
        """(2, B, levels) from head ``n``'s outputs."""
        mixture = _mixture(outputs, anchors[:, n], self.units[n])
        weights, centres, scales = (each[..., None] for each in mixture)
        away = self.edges[n, : self.sizes[n] + 1] - centres
        if self.angles[n]:
            away = away[..., :-1] - _TURN * (away[..., :-1].detach() / _TURN).round()
            masses = _sigmoid((away + 1 / _ANGLE_SPREAD) / scales) - _sigmoid(away / scales)
            masses = (weights.exp() * masses).sum(dim=1)
        else:
            below = (weights.exp() * _sigmoid(away / scales)).sum(dim=1)
            masses = below[..., 1:] - below[..., :-1]
        return masses.clamp(min=1e-12).log()


def _mixture(
    outputs: torch.Tensor, anchors: torch.Tensor, units: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each component's log-weight, centre and scale, from (..., 3 * components, B) outputs."""
    logits, offsets, sizes = outputs.unflatten(-2, (3, -1)).unbind(-3)
    scales = units * sizes.clamp(max=6).exp() + units.clamp(max=_NARROWEST)
    return logits.log_softmax(dim=-2), anchors + units * offsets, scales


def _sigmoid(values: torch.Tensor) -> torch.Tensor:
    """The limit keeps it out of denormal numbers, which are very slow."""
    return values.clamp(-30, 30).sigmoid()
