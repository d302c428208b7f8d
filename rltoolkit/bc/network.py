"""The part of a model that reads the state: the encoder, then a perceptron or a user's module."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from rltoolkit.bc.encoder import CLIP, Encoder, Scaling
from rltoolkit.bc.heads import places_of
from rltoolkit.spec import Spec

#: ``"set"``, ``"flat"``, a module, or a function that makes one from (inputs, outputs) or from
#: (history, inputs, outputs).
Body = str | nn.Module | Callable[..., nn.Module]

# Each body gives (its read-out, the encoded features, its last hidden layer).
_Read = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU}


def perceptron(activation: str, *widths: int) -> nn.Sequential:
    layers = [(nn.Linear(*pair), ACTIVATIONS[activation]()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain.from_iterable(layers))[:-1])


class _Standard(Encoder):
    """A perceptron on the encoder."""

    def __init__(
        self,
        spec: Spec,
        scaling: Scaling,
        history: int,
        widths: Sequence[int],
        pool: bool,
        activation: str,
    ) -> None:
        super().__init__(spec, scaling, history, pool)
        self.layers = perceptron(activation, self.width, *widths)

    def forward(self, windows: torch.Tensor) -> _Read:
        *layers, last = self.layers
        encoded = hidden = self.encode(windows)
        for layer in layers:
            hidden = layer(hidden)
        return last(hidden), encoded, hidden


class _OnEncoder(Encoder):
    """A user's module between the encoder and a linear layer, given (B, history, encoded)."""

    def __init__(
        self, spec: Spec, scaling: Scaling, history: int, widths: Sequence[int], make: Any
    ) -> None:
        super().__init__(spec, scaling, history, pool=True)
        self.shape = (history, self.width // history)
        self.module = _checked(make(*self.shape, widths[-2]), self.shape, widths[-2])
        self.last = nn.Linear(widths[-2], widths[-1])

    def forward(self, windows: torch.Tensor) -> _Read:
        encoded = self.encode(windows)
        hidden = self.module(encoded.reshape(-1, *self.shape))
        return self.last(hidden), encoded, hidden


class _Custom(nn.Module):
    """A user's module, given (B, history * D): scaled, with each category as its rank from 1."""

    centre: torch.Tensor
    gain: torch.Tensor
    codes: torch.Tensor

    def __init__(self, spec: Spec, scaling: Scaling, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        longest = max(map(len, scaling.vocabularies.values()), default=0)
        codes = torch.full((longest, spec.width), torch.nan)
        for group, place in spec.layout():
            for name in group.categories:
                known = torch.tensor(scaling.vocabularies.get(f"{group.name}.{name}", []))
                start = place.start + group.columns.index(name)
                codes[: len(known), start : place.stop : len(group.columns)] = known[:, None]
        self.register_buffer("centre", torch.tensor(scaling.centre), persistent=False)
        self.register_buffer("gain", torch.tensor(scaling.gain), persistent=False)
        self.register_buffer("codes", codes, persistent=False)

    def forward(self, windows: torch.Tensor) -> _Read:
        scaled = ((windows - self.centre) * self.gain).clamp(-CLIP, CLIP)
        for rank, codes in enumerate(self.codes, 1):
            scaled = scaled + rank * (windows == codes)
        outputs = self.module(scaled.flatten(1))
        return outputs, scaled.flatten(1).clamp(max=CLIP), outputs


class Network(nn.Module):
    """From unscaled (B, history, D) observations to the read-out: a guess from the state alone.

    That has, for each head in turn, a logit a class, a standardised value, or an angle's vector
    (east, north).

    Attributes:
        places: each head's columns in the read-out.
        recipe: all that is needed, beside the spec, to build it again, as JSON values.
    """

    def __init__(
        self,
        spec: Spec,
        history: int,
        scaling: Scaling,
        body: Body,
        hidden: Sequence[int],
        activation: str,
    ) -> None:
        super().__init__()
        self.places = places_of([2 if head.kind == "angle" else head.size for head in spec.heads])
        widths = [*hidden, self.places[-1].stop]
        self.body: nn.Module
        if isinstance(body, str):
            if body not in ("set", "flat"):
                raise ValueError(f"network is 'set', 'flat' or a torch module, not {body!r}.")
            self.body = _Standard(spec, scaling, history, widths, body == "set", activation)
        elif not (isinstance(body, nn.Module) or takes_two(body)):
            self.body = _OnEncoder(spec, scaling, history, widths, body)
        else:
            inputs, outputs = history * spec.width, widths[-1]
            module = copy.deepcopy(body) if isinstance(body, nn.Module) else body(inputs, outputs)
            self.body = _Custom(spec, scaling, _checked(module, (inputs,), outputs))
        with torch.no_grad():
            _, encoded, last = self.eval().body(torch.zeros(2, history, spec.width))
        self.encoded_width, self.hidden_width = encoded.shape[1], last.shape[1]
        self.recipe: dict[str, Any] = {
            "body": body if isinstance(body, str) else "custom",
            "hidden": list(hidden),
            "activation": activation,
            "scaling": vars(scaling),
        }

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.body(windows)[0]


def takes_two(function: Callable[..., Any]) -> bool:
    """Whether it can be called with just two arguments."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


def _checked(module: nn.Module, inputs: tuple[int, ...], outputs: int) -> nn.Module:
    """This also gives a lazy module its shapes."""
    taken = ", ".join(map(str, inputs))
    needed = f"The network must take (batch, {taken}) and give (batch, {outputs})"
    try:
        with torch.no_grad():
            given = module.cpu().eval()(torch.zeros(2, *inputs))
    except RuntimeError as error:
        raise ValueError(f"{needed}, but it failed: {error}") from error
    shape = tuple(given.shape) if isinstance(given, torch.Tensor) else f"a {type(given).__name__}"
    if shape != (2, outputs):
        raise ValueError(f"{needed}, but it gave {shape}.")
    return module
