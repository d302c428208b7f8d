"""The policy's network: scaling, then a body, then one output vector for all heads."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from rltoolkit.bc.heads import Heads
from rltoolkit.bc.scaling import Scaling
from rltoolkit.spec import Group, Spec

#: ``"set"``, ``"flat"``, a module, or a function that makes one from (inputs, outputs) or from
#: (history, inputs, outputs).
Body = str | nn.Module | Callable[..., nn.Module]

_CLIP = 10.0
_ENTITY_WIDTH = 32
_NEAREST_SLOTS = 2


class _Encoder(nn.Module):
    """One group's columns as scaled magnitudes and one-hot categories; empty slots stay zero."""

    centre: torch.Tensor
    gain: torch.Tensor
    coded: torch.Tensor
    codes: torch.Tensor

    def __init__(self, group: Group, place: slice, scaling: Scaling) -> None:
        super().__init__()
        self.slots, self.place = group.slots, place
        first = slice(place.start, place.start + len(group.columns))
        centre, gain = torch.tensor(scaling.centre[first]), torch.tensor(scaling.gain[first])
        pairs = [
            (group.columns.index(name), code)
            for name in group.categories
            for code in scaling.vocabularies.get(f"{group.name}.{name}", ())
        ]
        self.width = len(group.columns) + len(pairs)
        #: False if the training part gave nothing to learn from, as for a set that stayed empty.
        self.used = bool(gain.any() or pairs)
        buffers = {
            "centre": centre,
            "gain": gain,
            "coded": torch.tensor([column for column, _ in pairs], dtype=torch.int64),
            "codes": torch.tensor([code for _, code in pairs]),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """(B, D) to (B, width), or to (B, slots, width) for a set."""
        raw = states[:, self.place]
        if self.slots:
            raw = raw.reshape(-1, self.slots, len(self.gain))
        encoded = ((raw - self.centre) * self.gain).clamp(-_CLIP, _CLIP)
        if len(self.codes):
            encoded = torch.cat([encoded, (raw[..., self.coded] == self.codes).float()], dim=-1)
        return encoded * raw[..., :1] if self.slots else encoded


def _perceptron(widths: Sequence[int]) -> nn.Sequential:
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain.from_iterable(layers))[:-1])


class _Encoders(nn.Module):
    """Every group of a state side by side. With ``pool``, a set is its nearest slots and a summary.

    Pooling alone would blur the nearest enemy into the crowd, and it matters most.
    """

    def __init__(self, spec: Spec, scaling: Scaling, history: int, pool: bool) -> None:
        super().__init__()
        encoders = [_Encoder(group, place, scaling) for group, place in spec.layout()]
        encoders = [encoder for encoder in encoders if encoder.used] or encoders[:1]
        self.encoders = nn.ModuleList(encoders)
        self.entities = nn.ModuleDict()
        width = 0
        for number, encoder in enumerate(encoders):
            if pool and encoder.slots:
                self.entities[str(number)] = nn.Linear(encoder.width, _ENTITY_WIDTH)
                width += encoder.width * min(encoder.slots, _NEAREST_SLOTS) + _ENTITY_WIDTH
            else:
                width += encoder.width * max(encoder.slots, 1)
        self.width = width * history

    def encode(self, windows: torch.Tensor) -> torch.Tensor:
        """(B, history, D) to (B, width)."""
        states, parts = windows.flatten(0, 1), []
        for number, encoder in enumerate(self.encoders):
            encoded = encoder(states)
            if str(number) in self.entities:
                each = self.entities[str(number)](encoded).relu() * encoded[..., :1]
                parts.append(each.sum(dim=1) / encoder.slots)
                encoded = encoded[:, :_NEAREST_SLOTS]
            parts.append(encoded.flatten(1))
        return (torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]).reshape(-1, self.width)


# Each body gives (outputs, encoded features, its last hidden layer).
_Read = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class _Standard(_Encoders):
    """A perceptron on the encoders."""

    def __init__(
        self, spec: Spec, scaling: Scaling, history: int, widths: Sequence[int], pool: bool
    ) -> None:
        super().__init__(spec, scaling, history, pool)
        self.layers = _perceptron([self.width, *widths])

    def forward(self, windows: torch.Tensor) -> _Read:
        *layers, last = self.layers
        encoded = hidden = self.encode(windows)
        for layer in layers:
            hidden = layer(hidden)
        return last(hidden), encoded, hidden


class _OnEncoders(_Encoders):
    """A user's module between the encoders and a linear layer, given (B, history, encoded)."""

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
        scaled = ((windows - self.centre) * self.gain).clamp(-_CLIP, _CLIP)
        for rank, codes in enumerate(self.codes, 1):
            scaled = scaled + rank * (windows == codes)
        outputs = self.module(scaled.flatten(1))
        return outputs, scaled.flatten(1).clamp(max=_CLIP), outputs


class Network(nn.Module):
    """From unscaled (B, history, D) observations to (B, outputs), which `heads` interprets."""

    def __init__(
        self,
        spec: Spec,
        history: int,
        scaling: Scaling,
        ranges: Sequence[Sequence[float]],
        body: Body,
        hidden: Sequence[int],
    ) -> None:
        super().__init__()
        self.heads = Heads(spec.heads, ranges)
        widths = [*hidden, self.heads.width]
        self.body: nn.Module
        if isinstance(body, str):
            if body not in ("set", "flat"):
                raise ValueError(f"network is 'set', 'flat' or a torch module, not {body!r}.")
            self.body = _Standard(spec, scaling, history, widths, body == "set")
        elif _takes_history(body):
            self.body = _OnEncoders(spec, scaling, history, widths, body)
        else:
            inputs, outputs = history * spec.width, self.heads.width
            module = copy.deepcopy(body) if isinstance(body, nn.Module) else body(inputs, outputs)
            self.body = _Custom(spec, scaling, _checked(module, (inputs,), outputs))
        #: All that is needed, beside the spec, to build it again, as JSON values.
        self.recipe: dict[str, Any] = {
            "body": body if isinstance(body, str) else "custom",
            "hidden": list(hidden),
            "scaling": vars(scaling),
            "ranges": [list(each) for each in ranges],
        }

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.body(windows)[0]

    def read(self, windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and for the decoders the encoded features and the last hidden layer.

        No gradient comes back through those, so the network learns as it would alone.
        """
        outputs, *context = self.body(windows)
        return outputs, torch.cat(context, dim=1).detach()


def _takes_history(body: Any) -> bool:
    if isinstance(body, nn.Module):
        return False
    try:
        inspect.signature(body).bind("inputs", "outputs")
    except TypeError:
        return True
    return False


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
