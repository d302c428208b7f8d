"""What a run minimises and how: class weights, a user's loss, the optimizer and its rate."""

from __future__ import annotations

import copy
import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from rltoolkit.bc.heads import Loss
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.spec import Head

if TYPE_CHECKING:
    from rltoolkit.bc.model import Model

ClassWeights = Literal["balanced"] | Mapping[str, Sequence[float] | Literal["balanced"]] | None
Losses = Loss | Mapping[str, Loss] | None
Rate = float | Callable[[float], float] | None
MakeOptimizer = Callable[..., torch.optim.Optimizer] | None

_RATE, _FINE_TUNING_RATE = 4e-3, 1e-3
_WARM_UP_UPDATES = 30
# Weight decay, as a time constant in epochs, so that more data means less decay.
_DECAY_EPOCHS, _MOST_WEIGHT_DECAY = 5, 0.5
# Values are played best by a model that fits its demonstrations closely.
_MOST_VALUE_DECAY = 0.04
_HEAVIEST_CLASS = 20.0


def name_of(thing: Any) -> str:
    """A function, class or module in words that are the same in every process."""
    if isinstance(thing, functools.partial):
        return f"{name_of(thing.func)}({_settings_of(thing.keywords)})"
    if hasattr(thing, "__name__"):
        return thing.__name__
    return f"{type(thing).__name__}({_settings_of(getattr(thing, '__dict__', {}))})"


def _settings_of(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value!r}"
        for key, value in values.items()
        if isinstance(value, int | float | str | tuple) and key[0] != "_" and key != "training"
    )


def code_id(model: Model, aim: Objective) -> str | None:
    """Tells apart a user's modules, by their layers' settings, and losses, by their code."""
    own = model.network.body.modules() if model.network.recipe["body"] == "custom" else ()
    parts = [f"{type(each).__qualname__}({_settings_of(vars(each))})" for each in own]
    for loss in aim.losses.values():
        if code := getattr(loss.function, "__code__", None):
            given = inspect.getclosurevars(loss.function).nonlocals
            given = {**given, **{f"c{n}": each for n, each in enumerate(code.co_consts)}}
            defaults = getattr(loss.function, "__defaults__", None)
            parts.append(
                f"{code.co_code.hex()} {code.co_names} {_settings_of(given | {'d': defaults})}"
            )
    return hashlib.sha256(str(parts).encode()).hexdigest()[:8] if parts else None


def _class_weights(train: Dataset, asked: ClassWeights) -> dict[int, torch.Tensor]:
    """By head's position, scaled so that the mean weight over ``train`` is 1."""
    columns = {head.name: n for n, head in enumerate(train.spec.heads) if head.discrete}
    by_head: Any = dict.fromkeys(columns, asked) if isinstance(asked, str) else asked or {}
    weights = {}
    for name, given in by_head.items():
        if name not in columns:
            raise ValueError(f"class_weights can name only {', '.join(columns)}, not {name!r}.")
        size = train.spec.heads[columns[name]].size
        counts = np.bincount(train.known_labels()[columns[name]].astype(int), minlength=size)
        if isinstance(given, str) and given == "balanced":
            given = np.minimum(counts.max() / np.maximum(counts, 1), _HEAVIEST_CLASS)
        if np.shape(given) != (size,) or min(given) < 0 or not np.dot(given, counts) > 0:
            raise ValueError(f"class_weights for {name} must be 'balanced' or {size} weights.")
        weights[columns[name]] = torch.tensor(given).float() / float(
            np.average(given, weights=counts)
        )
    return weights


@dataclass(frozen=True)
class OwnLoss:
    """A user's loss, made to give a value an example. A mean will do unless it is ``weighted``."""

    function: Loss
    name: str
    weighted: bool

    def __call__(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        losses = self.function(outputs, targets)
        if losses.ndim:
            return losses.reshape(len(outputs), -1).mean(dim=1)
        if self.weighted:
            raise ValueError(
                f"The loss {self.name} gives one number for a batch, so it cannot be weighted. "
                "Make it give one an example, as with reduction='none'."
            )
        return losses.expand(len(outputs))


def _own_loss(function: Any, weighted: bool) -> OwnLoss:
    name = name_of(function)
    if weighted and hasattr(function, "reduction"):
        function = copy.copy(function)
        function.reduction = "none"
    return OwnLoss(function, name, weighted)


def _own_losses(train: Dataset, asked: Losses, weighted: bool) -> dict[int, OwnLoss]:
    columns = {head.name: n for n, head in enumerate(train.spec.heads)}
    if asked is None:
        return {}
    by_head = asked if isinstance(asked, Mapping) else dict.fromkeys(columns, asked)
    if not (set(by_head) <= set(columns) and all(map(callable, by_head.values()))):
        raise ValueError(
            "loss is a function of (outputs, targets), such as torch.nn.CrossEntropyLoss(), or "
            f"one by name for some of: {', '.join(columns)}."
        )
    return {columns[name]: _own_loss(function, weighted) for name, function in by_head.items()}


@dataclass(frozen=True)
class Objective:
    """What a user has asked for in place of the plain likelihood, by head's position."""

    class_weights: Mapping[int, torch.Tensor] = field(default_factory=dict)
    losses: Mapping[int, OwnLoss] = field(default_factory=dict)

    @classmethod
    def of(
        cls, train: Dataset, class_weights: ClassWeights, loss: Losses, device: torch.device
    ) -> Objective:
        weights = {n: each.to(device) for n, each in _class_weights(train, class_weights).items()}
        return cls(weights, _own_losses(train, loss, bool(weights) or train.weights is not None))

    def settings(self, heads: Sequence[Head]) -> dict[str, Any]:
        """For the run's config."""
        weights = {heads[n].name: each.tolist() for n, each in self.class_weights.items()}
        losses = {heads[n].name: each.name for n, each in self.losses.items()}
        return {"loss": losses or None, "class_weights": weights or None}


class Optimizing:
    """The optimizer, and its learning rate at each update. So many ``updates`` make an epoch."""

    def __init__(
        self,
        model: Model,
        make: MakeOptimizer,
        rate: Rate,
        weight_decay: float | None,
        updates: int,
        fine_tuning: bool,
    ) -> None:
        groups = [{"params": [each for each in model.parameters() if each.requires_grad]}]
        self.optimizer = (make or functools.partial(torch.optim.AdamW, fused=True))(groups)
        if rate is None:
            default = _FINE_TUNING_RATE if fine_tuning else _RATE
            rate = self.optimizer.defaults["lr"] if make else default
        self._rate = rate
        rates = [float(rate(n / 10)) for n in range(11)] if callable(rate) else [float(rate)]
        if not (min(rates) >= 0 and 0 < max(rates) < math.inf and (weight_decay or 0) >= 0):
            raise ValueError("learning_rate must be positive, and weight_decay not negative.")
        if weight_decay is not None and "weight_decay" not in self.optimizer.defaults:
            raise ValueError(f"{type(self.optimizer).__name__} has no weight_decay. Leave it out.")
        most = _MOST_VALUE_DECAY if model.value_columns else _MOST_WEIGHT_DECAY
        decay = min(1 / (max(rates) * updates * _DECAY_EPOCHS), most)
        for group in self.optimizer.param_groups:
            if weight_decay is not None:
                group["weight_decay"] = weight_decay
            elif make is None:
                group["weight_decay"] = decay
        own = f"{type(self.optimizer).__name__}({_settings_of(self.optimizer.defaults)})"
        #: For the run's config. A schedule is its rate at each tenth of the training.
        self.settings = {
            "learning_rate": rates if callable(rate) else rates[0],
            "optimizer": own if make else None,
            "weight_decay": None if weight_decay is None else float(weight_decay),
        }

    def step(self, loss: torch.Tensor, update: int, total: int) -> None:
        """``update`` counts from 1 to ``total``."""
        rate = self._rate((update - 1) / total) if callable(self._rate) else self._rate
        rate *= min(update / _WARM_UP_UPDATES, 1)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    def states(self) -> dict[str, dict[str, torch.Tensor]]:
        return {
            f"optimizer{n}": {k: torch.as_tensor(v) for k, v in state.items() if v is not None}
            for n, state in self.optimizer.state_dict()["state"].items()
        }

    def restore(self, states: Mapping[str, dict[str, torch.Tensor]]) -> None:
        moments = {int(owner.removeprefix("optimizer")): state for owner, state in states.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
