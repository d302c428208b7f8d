"""`Model`: the one module that is trained, scored, exported, improved and played.

It gives the next action from the state and the last actions. Its *habit* is a small second guess,
from those actions alone. Play draws from the logits ``full + guidance * (full - habit)``. That is
classifier-free guidance: it strengthens only what the state adds.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import nn
from torch.nn import functional

from rltoolkit.bc.heads import Classes, Values, places_of
from rltoolkit.bc.network import ACTIVATIONS, Network, perceptron
from rltoolkit.bc.objective import Objective
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.labels import as_labels
from rltoolkit.spec import Head

#: How many of its own last actions a policy sees.
MEMORY = 16
_EMBEDDING, _HABIT_WIDTH, _CHAIN_WIDTH, _NARROWEST_TRUNK = 12, 48, 16, 32
# What the state says against an option counts in full, and what it says for one up to this many
# nats. Without a limit, guidance favours whatever is rare, and a clone waits less than people do.
_MOST_FAVOUR = 0.4
# In training, so many memories are blank, as at the start of play. Values are blurred by up to so
# many of their usual steps, or the model would follow its own momentum and not the state.
_BLANK_SHARE, _BLUR = 0.03, 2.0
_MIRROR_MARK = 2.0
_DRAWS = 32
# Some processors multiply bfloat16 three times as fast as float32. Below this many outputs of a
# layer in a batch, converting to it costs more than that saves.
_BFLOAT16_FROM = 20_000


def recorded(data: Dataset, positions: np.ndarray) -> list[torch.Tensor]:
    """(B, history, D) windows, the (B, MEMORY, heads) actions before their labels, and those."""
    steps = data.delay + np.arange(-MEMORY, 1)
    actions = torch.from_numpy(as_labels(data.actions(positions, steps), data.spec.heads))
    return [torch.from_numpy(data.windows(positions)), actions[:, :-1], actions[:, -1]]


def remember(memory: torch.Tensor, newest: torch.Tensor) -> torch.Tensor:
    return torch.cat([memory[:, 1:], newest[:, None]], dim=1)


class Step(NamedTuple):
    """(B, heads) actions and the next memory. By head, (B, options) logits and the option taken."""

    actions: torch.Tensor
    memory: torch.Tensor
    logits: dict[int, torch.Tensor]
    options: dict[int, torch.Tensor]

    def log_prob(self) -> torch.Tensor:
        """(B,), of drawing these actions."""
        pairs = ((self.logits[n], option) for n, option in self.options.items())
        return -torch.stack([functional.cross_entropy(*p, reduction="none") for p in pairs]).sum(0)


class _Reading(NamedTuple):
    """All that is known before the first head is decided, for the model and its habit stacked."""

    readout: torch.Tensor
    outputs: torch.Tensor  # (2, B, outputs)
    chain: torch.Tensor  # (2, B, heads * _CHAIN_WIDTH)


class Model(nn.Module):
    """Heads are decided one after another, classes first, and each knows those before it.

    Attributes:
        network: reads the state. Its read-out is where the model starts from, so that memory has
            only to explain the rest.
        class_columns, value_columns: the positions of those heads in an action.
        noise_width: how many standard normal numbers a `step` takes.
        recipe: all that is needed, beside the spec, to build it again, as JSON values.
    """

    has_habit = True
    values: Values | None
    feeds: torch.Tensor
    owns: torch.Tensor
    oldest: torch.Tensor

    def __init__(self, heads: Sequence[Head], network: Network, recipe: Mapping[str, Any]) -> None:
        super().__init__()
        self._describe(heads, network, {"most_favour": _MOST_FAVOUR, **recipe})
        self.noise_width, self._order = len(heads), self.class_columns + self.value_columns
        self.classes, self.values = Classes([heads[n] for n in self.class_columns]), None
        widths, channels = self.classes.widths, self.classes.channels
        if self.value_columns:
            self.values = Values([heads[n] for n in self.value_columns], recipe["values"])
            widths, channels = widths + self.values.widths, channels + self.values.channels
        self._places = [(place.start, place.stop - place.start) for place in places_of(widths)]
        self._channels = places_of(channels)
        self._split = [sum(widths), len(heads) * _CHAIN_WIDTH]

        embedding = min(sum(channels), _EMBEDDING)
        self.embed: nn.Module = nn.Identity()
        if embedding < sum(channels):
            self.embed = nn.Linear(sum(channels), embedding, bias=False)
            nn.init.normal_(self.embed.weight, std=0.5)
        width = max(max(network.recipe["hidden"], default=0) // 2, _NARROWEST_TRUNK)
        self.from_state = nn.Linear(network.hidden_width, width)
        self.from_memory = nn.Linear(MEMORY * embedding, width, bias=False)
        activation = network.recipe["activation"]
        self.activation = ACTIVATIONS[activation]()
        self.trunk = perceptron(activation, width, width, sum(self._split))
        self.habit = perceptron(activation, MEMORY * embedding, _HABIT_WIDTH, sum(self._split))
        self._begin_with(torch.zeros(sum(widths)), 0.1)

        # Each head has a small hidden layer, through which the heads before it add to its outputs.
        self.chain_in = nn.Parameter(0.5 * torch.randn(sum(channels), self._split[1]))
        self.chain_out = nn.Parameter(torch.zeros(self._split[1], self._split[0]))
        channel, unit, output = (
            torch.repeat_interleave(torch.tensor(sizes))
            for sizes in (channels, [_CHAIN_WIDTH] * len(heads), widths)
        )
        self.register_buffer("feeds", (channel[:, None] < unit).float(), persistent=False)
        self.register_buffer("oldest", torch.eye(MEMORY)[:, :1], persistent=False)
        self.register_buffer("owns", (unit[:, None] == output).float(), persistent=False)

    def _describe(self, heads: Sequence[Head], network: Network, recipe: Mapping[str, Any]) -> None:
        self.heads, self.network = tuple(heads), network
        self.recipe: dict[str, Any] = {"network": network.recipe, "model": dict(recipe)}
        self.class_columns = [n for n, head in enumerate(heads) if head.discrete]
        self.value_columns = [n for n, head in enumerate(heads) if not head.discrete]

    @torch.no_grad()
    def _begin_with(self, outputs: torch.Tensor, variation: float) -> None:
        for layers in self.trunk, self.habit:
            weight, bias = layers[-1].parameters()
            weight[: len(outputs)] *= variation
            bias[: len(outputs)] = outputs

    def follow_readout(self, spreads: Sequence[float]) -> None:
        """Make a new model draw from its read-out, with these deviations for its values."""
        values = [self.values.only_readout(spreads)] if self.values else []
        self._begin_with(torch.cat([torch.zeros(sum(self.classes.widths)), *values]), 0)

    def to_learn(self, from_rewards: bool = False) -> Model:
        """A model that starts as this one and can be trained, on examples or ``from_rewards``."""
        return copy.deepcopy(self)

    def suits_bfloat16(self, batch_size: int) -> bool:
        """Values need more digits than it has, and a user's module may not expect it."""
        recipe = self.network.recipe
        wide = batch_size * min(recipe["hidden"], default=0) >= _BFLOAT16_FROM
        if not wide or self.value_columns or recipe["body"] == "custom":
            return False
        try:
            return bool(get_host_cpu_features().get("avx512bf16"))
        except RuntimeError:  # LLVM cannot list every processor's features.
            return False

    def start(self, count: int) -> torch.Tensor:
        """The memory of ``count`` episodes that are about to begin."""
        return torch.full((count, MEMORY, len(self.heads)), torch.nan)

    def _code(self, actions: torch.Tensor) -> torch.Tensor:
        """(B, T, heads) actions as (B, T, channels)."""
        if not self.values:
            return self.classes.code(actions)
        if not self.class_columns:
            return self.values.code(actions)
        classes, values = actions[..., self.class_columns], actions[..., self.value_columns]
        return torch.cat([self.classes.code(classes), self.values.code(values)], dim=2)

    def _parts(self, readout: torch.Tensor, columns: list[int]) -> list[torch.Tensor]:
        return [readout[:, self.network.places[n]] for n in columns]

    def _logits(self, readout: torch.Tensor) -> torch.Tensor:
        """The read-out's part for the classes."""
        if not self.values:
            return readout
        return torch.cat([readout[:, :0], *self._parts(readout, self.class_columns)], dim=1)

    def _read(
        self, windows: torch.Tensor, remembered: torch.Tensor, mirrored: torch.Tensor | None = None
    ) -> _Reading:
        readout, _, hidden = self.network.body(windows)
        recent = self.embed(remembered)
        if mirrored is not None:
            # Play never has this mark, so a player's liking for one side is not averaged away.
            recent = recent + _MIRROR_MARK * mirrored[:, None, None] * self.oldest
        recent = recent.flatten(1)
        full = self.trunk(self.activation(self.from_state(hidden) + self.from_memory(recent)))
        if self.class_columns:
            logits = self._logits(readout)
            full = full + functional.pad(logits, (0, full.shape[1] - logits.shape[1]))
        return _Reading(readout, *torch.stack([full, self.habit(recent)]).split(self._split, dim=2))

    def _anchors(self, readout: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        assert self.values
        parts = self._parts(readout, self.value_columns)
        return self.values.anchors(parts, memory[:, -1, self.value_columns])

    def _losses(
        self,
        windows: torch.Tensor,
        memory: torch.Tensor,
        actions: torch.Tensor,
        aim: Objective,
        mirrored: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """(3, heads in their order of deciding, B). Each head is told the player's earlier ones.

        Where a label is unknown, its loss is that of a stand-in, for the caller to leave out.
        """

        def own(columns: list[int]) -> dict[int, Any]:
            return {n: aim.losses[c] for n, c in enumerate(columns) if c in aim.losses}

        code = self._code(torch.cat([memory, actions[:, None]], dim=1))
        actions = actions.nan_to_num(0)
        readout, outputs, chain = self._read(windows, code[:, :-1], mirrored)
        chain = (chain + code[:, -1] @ (self.chain_in * self.feeds)).relu_()
        outputs = (outputs + chain @ (self.chain_out * self.owns)).transpose(1, 2).contiguous()
        count, losses = sum(self.classes.widths), []
        if columns := self.class_columns:
            logits = torch.cat([outputs[:, :count], self._logits(readout).T[None]])
            losses.append(self.classes.nll(logits, actions[:, columns], own(columns)))
        if self.values:
            given, theirs = actions[:, self.value_columns], own(self.value_columns)
            nll = self.values.nll(outputs[:, count:], self._anchors(readout, memory), given, theirs)
            plain = self.values.readout_loss(
                self._parts(readout, self.value_columns), given, theirs
            )
            losses.append(torch.cat([nll, plain[None]]))
        return torch.cat(losses, dim=1) if len(losses) > 1 else losses[0]

    def loss(
        self,
        windows: torch.Tensor,
        memory: torch.Tensor,
        actions: torch.Tensor,
        aim: Objective,
        mirrored: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """(3, B): the model's, the habit's and the read-out's, for what `recorded` gives.

        ``mirrored`` is (B,), true for the examples that are shown as their mirror images.
        """
        losses = self._losses(windows, memory, actions, aim, mirrored)
        losses = losses * ~actions[:, self._order].isnan().T
        for column, weights in aim.class_weights.items():
            losses[:, self._order.index(column)] *= weights[actions[:, column].nan_to_num(0).long()]
        return losses.sum(dim=1)

    def forward(
        self, windows: torch.Tensor, memory: torch.Tensor, actions: torch.Tensor
    ) -> torch.Tensor:
        """(2, B, heads) log-probabilities of the actions: the model's, and the habit's.

        They are NaN where an action is unknown.
        """
        losses = self._losses(windows, memory, actions, Objective())
        found = -losses[:2, np.argsort(self._order).tolist()].transpose(1, 2)
        return found.masked_fill(actions.isnan(), torch.nan)

    def blurred(self, memory: torch.Tensor, random: torch.Generator) -> torch.Tensor:
        """Recorded memories as training shows them."""
        blank, amount = torch.rand(2, len(memory), 1, 1, generator=random).to(memory.device)
        memory = memory.masked_fill(blank < _BLANK_SHARE, torch.nan)
        if self.values:
            noise = torch.randn(len(memory), MEMORY, len(self.value_columns), generator=random)
            memory[..., self.value_columns] += _BLUR * amount * self.values.step * noise.to(amount)
        return memory

    def _guided(self, reading: _Reading, n: int, guidance: float, anchors: Any) -> torch.Tensor:
        """(B, options) logits of the head that is decided after ``n`` others."""
        units, place = (n * _CHAIN_WIDTH, _CHAIN_WIDTH), self._places[n]
        weights = self.chain_out.narrow(0, *units).narrow(1, *place)
        added = reading.chain.narrow(2, *units).relu() @ weights
        outputs = reading.outputs.narrow(2, *place) + added.float()
        if (value := n - len(self.class_columns)) >= 0 and self.values:
            full, habit = self.values.log_chances(outputs.transpose(1, 2), anchors, value).unbind()
        else:
            full, habit = outputs.log_softmax(dim=2).unbind()
        favour = (full - habit).clamp(max=self.recipe["model"]["most_favour"])
        return full.add(favour, alpha=guidance)

    def _after_class(self, reading: _Reading, n: int, option: torch.Tensor) -> _Reading:
        if n + 1 == len(self._order):
            return reading
        fed = self.chain_in[self._channels[n].start + 1 :].index_select(0, option)
        return _Reading(reading.readout, reading.outputs, reading.chain + fed)

    def step(
        self,
        windows: torch.Tensor,
        memory: torch.Tensor,
        noise: torch.Tensor | None,
        guidance: float,
        penalties: Mapping[int, torch.Tensor] | None = None,
        given: torch.Tensor | None = None,
    ) -> Step:
        """Decide one action in each of B episodes.

        Args:
            noise: (B, noise_width), standard normal. Without it, a head takes its likeliest class
                or angle, or its median value.
            penalties: by head, what to add to its logits.
            given: (B, heads) actions to take, in order to know what they would be drawn from.
        """
        reading, values = self._read(windows, self._code(memory)), self.values
        anchors = self._anchors(reading.readout, memory) if values else None
        if given is not None:
            bins = values.options(given[:, self.value_columns]) if values else ()
            forced = [*given[:, self.class_columns].long().unbind(1), *bins]
        elif noise is not None:
            uniform = torch.special.ndtr(noise).clamp(min=1e-7).unsqueeze(2).unbind(1)
        actions, logits, options = list(memory[:, -1].unbind(1)), {}, {}
        for n, column in enumerate(self._order):
            logits[column] = self._guided(reading, n, guidance, anchors)
            if penalties and column in penalties:
                logits[column] = logits[column] + penalties[column]
            if given is not None:
                option = forced[n]
            elif noise is not None:
                option = _quantile(logits[column], uniform[n])
            elif self.heads[column].kind == "continuous":
                option = _quantile(logits[column], 0.5)
            else:
                option = logits[column].argmax(dim=1)
            options[column] = option
            if self.heads[column].discrete:
                actions[column], reading = option.float(), self._after_class(reading, n, option)
                continue
            assert values
            actions[column] = values.levels[n - len(self.class_columns)].index_select(0, option)
            if n + 1 < len(self._order):
                pair, own = (
                    torch.stack([memory[:, -1], torch.stack(actions, 1)], 1),
                    self._channels[n],
                )
                fed = self._code(pair)[:, 1, own] @ self.chain_in[own]
                reading = reading._replace(chain=reading.chain + fed)
        chosen = torch.stack(actions, dim=1)
        return Step(chosen, remember(memory, chosen), logits, options)

    def chances(
        self, windows: torch.Tensor, memory: torch.Tensor, guidance: float
    ) -> dict[int, torch.Tensor]:
        """For each head of classes, the (B, classes) chances that `step` draws each.

        A later head's are the mean over a fixed, even spread of draws of the earlier ones.
        """
        draws = _DRAWS if len(self.class_columns) > 1 else 1
        readout, *stacked = self._read(windows, self._code(memory))
        reading = _Reading(readout, *(each.repeat_interleave(draws, dim=1) for each in stacked))
        chances = {}
        for n, column in enumerate(self.class_columns):
            logits = self._guided(reading, n, guidance, None)
            chances[column] = logits.softmax(dim=1).unflatten(0, (-1, draws)).mean(dim=1)
            lattice = (torch.arange(draws) * pow(13, n, draws) % draws + 0.5) / draws
            option = _quantile(logits, lattice.repeat(len(windows))[:, None])
            reading = self._after_class(reading, n, option)
        return chances


def _quantile(logits: torch.Tensor, share: torch.Tensor | float) -> torch.Tensor:
    """(B,) the first option at which the chances add up to ``share``, which is above 0."""
    below = logits.softmax(dim=1).cumsum(dim=1)
    return (below < share * below.narrow(1, -1, 1)).sum(dim=1)
