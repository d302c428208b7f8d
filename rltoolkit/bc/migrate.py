"""Policies, runs and PPOs of earlier format versions. No other module knows how they differ.

A policy of version 1 is a network that sees the state alone. In version 2 it may also have a
decoder for classes and one for chunks of values, with a second copy of the network, and settings
for sampling. `_Earlier` plays all that behind `Model`'s interface, exactly as it was released.
Version 3 is the present model with other constants.
"""

from __future__ import annotations

import ast
import base64
import copy
import hashlib
import json
import math
import pickletools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from rltoolkit.bc.model import MEMORY, Model, Step, remember
from rltoolkit.bc.network import Network
from rltoolkit.episode import count_of
from rltoolkit.spec import Head

Document = dict[str, Any]
Tensors = dict[str, torch.Tensor]

_LIKELIEST = {"temperature": 0, "guidance": 0, "chunk_steps": 0, "decided": []}
_EMBEDDING, _HEAD_WIDTH = 16, 32
_CHUNK, _SOLVER_STEPS, _MODES, _FREQUENCIES = 16, 5, 3, 4
_LOG_SPREAD_GAIN = 10.0
_DRAWS = 8


def upgraded_policy(document: Document, tensors: Tensors) -> tuple[Document, Tensors, type[Model]]:
    """A policy's document and weights in the present form, and the class that builds its model."""
    if document["version"] < 3:
        recipe, sampling = document["network"], document.get("sampling", _LIKELIEST)
        decoders = document.get("decoders")
        about = zip(
            document["spec"]["heads"],
            recipe["ranges"],
            decoders["rests"] if decoders else [[]] * len(recipe["ranges"]),
            document.get("baselines") or [{}] * len(recipe["ranges"]),
            strict=True,
        )
        values = [
            _values(*each) for head, *each in about if head["kind"] in ("continuous", "angle")
        ]
        document = {
            **{"baselines": None, "profile": None, "passages": ""},
            **document,
            "guidance": sampling["guidance"],
            "model": {"values": values, "decoders": decoders, "sampling": sampling},
        }
        tensors = {
            _renamed(n): t for n, t in tensors.items() if n != "player/network.heads.spreads"
        }
    if document["version"] < 4:
        network, model = document["network"], document["model"]
        document = {**document, "network": {**network, "activation": "relu"}}
        document["model"] = {**model, "most_favour": 0.25}
    document = {"preferences": {}, **document}
    return document, tensors, _Earlier if "sampling" in document["model"] else Model


def _values(limits: Sequence[float], rests: list[float], baseline: Mapping[str, Any]) -> Document:
    """As `fit_values` would have found them. An angle has no ``limits``."""
    if not limits:
        return {"levels": list(range(360)), "rests": [], "mean": 0.0, "spread": 60.0, "step": 10.0}
    mean, spread, lowest, highest = limits
    levels = np.union1d(np.linspace(lowest, highest, 500, dtype=np.float32), rests).tolist()
    step = baseline.get("step", spread)
    return {"levels": levels, "rests": rests, "mean": mean, "spread": spread, "step": step}


def _renamed(name: str) -> str:
    if name.startswith("player/"):
        part, _, rest = name.removeprefix("player/").partition(".")
        return {"network": "reader", "classes": "decoder"}.get(part, part) + f".{rest}"
    return "spreads" if name == "heads.spreads" else f"network.{name}"


def upgraded_run(document: Document) -> Document:
    """Before version 3, a run is bound to its data alone: training's own settings have changed."""
    document = {**document, "config": {"mirror": False, **document["config"]}}
    if document["version"] > 3:
        return document
    if document["version"] == 3:
        config = {**document["config"], "activation": "relu"}
        if "patience" in config["automatic"]:
            config["patience"] = None
        binding = ["activation", *(key for key in document["binding"] if key != "keep")]
        return {**document, "config": config, "binding": binding}
    unsaid: Document = dict.fromkeys(("init", "optimizer", "weight_decay", "loss", "play"))
    data = count_of(document["config"]["examples"], "example")
    unsaid |= {"decoders": False, "data": data, "options": {}, "automatic": []}
    config = {**unsaid, **document["config"]}
    return {**document, "config": config, "binding": ["delay", "history"]}


def upgraded_checkpoint(tensors: Tensors, texts: dict[str, str]) -> tuple[Tensors, dict[str, str]]:
    """An earlier one keeps its history. Its weights and moments fit no present model."""
    if "kept" in texts:
        return tensors, texts
    losses = [row["val_loss"] for row in json.loads(texts["history"])]
    kept = 1 + int(np.argmin(losses))
    if played := json.loads(texts.get("played", "null")):
        chosen = played["checkpoint"][played["chosen"].index(True)]
        kept = kept if chosen == "default" else int(chosen.removeprefix("epoch "))
    found = {"kept": kept, "inherited": len(losses), "stopped": texts["stopped"]}
    return {}, texts | {key: json.dumps(value) for key, value in found.items()}


def prepared_to_resume(folder: Path, policy: Any, tensors: Tensors, kept: int, more: bool) -> bool:
    """Whether a run may be written to. An earlier one's policy cannot be made again from its
    checkpoint. So it stays unless there is ``more`` to train, and is then put aside.
    """
    if not tensors and more and not (aside := folder / f"epoch{kept}").exists():
        policy.save(aside)
    return more or bool(tensors)


def policy_in_ppo(arguments: Mapping[str, Any], actor: Tensors) -> tuple[Document, Tensors]:
    """From a saved PPO's ``policy_kwargs``, as JSON, and the weights of its actor.

    It held the clone as text and as pickled bytes. Those are found without being unpickled.
    """
    document = ast.literal_eval(arguments["stored"][1 : arguments["stored"].rindex(", array(")])
    (weights,) = {
        bytes(given)
        for _, given, _ in pickletools.genops(base64.b64decode(arguments[":serialized:"]))
        if isinstance(given, bytes | bytearray)
        and hashlib.sha256(given).hexdigest()[:12] in document["weights"]
    }
    tensors = safetensors.torch.load(weights)
    for name in [name for name in tensors if not name.startswith("player/")]:
        # PPO trained the first network. The decoders' copy, from another epoch, moves as far.
        old, new = tensors[name], actor[f"features_extractor.network.{name}"]
        if (own := tensors.get(f"player/network.{name}")) is not None:
            tensors[f"player/network.{name}"] = new if own.equal(old) else own + (new - old)
        tensors[name] = new
    if "log_std" in actor or not document["sampling"]["guidance"]:
        document["sampling"] = _LIKELIEST
    if "log_std" in actor and actor["log_std"].ndim == 1:
        spreads = torch.tensor([limits[1] for limits in document["network"]["ranges"]])
        tensors["heads.spreads"] = (actor["log_std"] - spreads.log()) / _LOG_SPREAD_GAIN
    return document, tensors


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(inputs, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width)
            )
            for _ in range(blocks)
        )

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.first(torch.cat(inputs, dim=1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.norm(hidden)


class _Embedding(nn.Module):
    """From (..., heads) classes, NaN where unknown, to (..., _EMBEDDING)."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        ends = np.cumsum([0, *(size + 1 for size in sizes)])
        self.table = nn.Parameter(torch.zeros(int(ends[-1]), _EMBEDDING))
        self.starts = (ends[:-1] + 1).tolist()

    def forward(self, classes: torch.Tensor) -> torch.Tensor:
        rows = classes.nan_to_num(-1) + classes.new_tensor(self.starts)
        return functional.embedding(rows.long(), self.table).sum(dim=-2)


class _ClassDecoder(nn.Module):
    def __init__(self, sizes: list[int], inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.sizes, self.remembered = sizes, _Embedding(sizes)
        self.trunk = _Residual(inputs + MEMORY * _EMBEDDING, width, blocks)
        self.split = nn.Linear(width, sum(sizes) + len(sizes) * _HEAD_WIDTH)
        self.chosen = nn.ParameterList(torch.zeros(size, _HEAD_WIDTH) for size in sizes[:-1])
        self.last = nn.ModuleList(nn.Linear(_HEAD_WIDTH, size) for size in sizes)

    def forward(
        self,
        context: torch.Tensor,
        memory: torch.Tensor,
        values: torch.Tensor,
        choose: Callable[[int, torch.Tensor], torch.Tensor],
    ) -> None:
        """``choose`` is given each head's number and logits in turn, and returns its class."""
        outputs = self.split(self.trunk(context, self.remembered(memory).flatten(1), values))
        count = len(self.sizes)
        parts = outputs.split([*self.sizes, *[_HEAD_WIDTH] * count], dim=1)
        earlier: torch.Tensor | float = 0.0
        for n, last in enumerate(self.last):
            chosen = choose(n, parts[n] + last((parts[count + n] + earlier).relu()))
            if n + 1 < count:
                earlier = earlier + functional.embedding(chosen, self.chosen[n])


class _ChunkDecoder(nn.Module):
    """Flow matching, from noise to (B, _CHUNK, channels) relative to the last action."""

    mean: torch.Tensor
    spread: torch.Tensor
    slope: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self, sizes: list[int], context: int, channels: int, width: int, blocks: int
    ) -> None:
        super().__init__()
        self.remembered = _Embedding(sizes) if sizes else None
        seen = context + channels + 1 + _EMBEDDING * bool(sizes)
        self.trunk = _Residual(seen + _CHUNK * channels + 2 * _FREQUENCIES, width, blocks)
        self.last = nn.Linear(width, 3 * _MODES * _CHUNK * channels)
        for name in ("mean", "spread", "slope", "scale"):
            self.register_buffer(name, torch.ones(_CHUNK, channels))

    def forward(self, *given: torch.Tensor) -> torch.Tensor:
        context, last, known, classes, noisy = given
        seen = [context, last, known, *([self.remembered(classes)] if self.remembered else [])]
        for step in range(_SOLVER_STEPS):
            time = step / _SOLVER_STEPS
            phases = torch.full_like(known, time) * (math.pi / 2) * 2 ** torch.arange(_FREQUENCIES)
            hidden = self.trunk(*seen, noisy, phases.sin(), phases.cos())
            logits, means, log_spreads = self.last(hidden).unflatten(1, (3, _MODES, -1)).unbind(1)
            variances = (2 * log_spreads).exp() + 0.05**2
            total, miss = time**2 * variances + (1 - time) ** 2, noisy[:, None] - time * means
            weights = (logits - 0.5 * (miss**2 / total + total.log())).softmax(dim=1)
            denoised = (weights * (means + time * variances / total * miss)).sum(dim=1)
            noisy = noisy + (denoised - noisy) / (_SOLVER_STEPS - step)
        anchor = self.mean + known[:, None] * self.slope * (last[:, None] - self.mean)
        scale = self.spread + known[:, None] * (self.scale - self.spread)
        return anchor + scale * noisy.reshape(anchor.shape)


class _Earlier(Model):
    """Its memory is the last actions, and then a row for each step of a chunk that it may play.

    Its guidance is the weight of the network's logits in the class decoder's.
    """

    has_habit = False

    def __init__(self, heads: Sequence[Head], network: Network, recipe: Mapping[str, Any]) -> None:
        nn.Module.__init__(self)
        self._describe(heads, network, recipe)
        self._sampling, decoders = recipe["sampling"], recipe["decoders"]
        self._fitted = dict(zip(self.value_columns, recipe["values"], strict=True))
        self._sizes = [heads[n].size for n in self.class_columns]
        if any(head.kind == "continuous" for head in heads):
            self.spreads = nn.Parameter(torch.zeros(len(heads)))
        channels = self._coded(torch.zeros(1, len(heads))).shape[1]
        self.noise_width = sum(self._sizes) + _CHUNK * channels
        #: By two heads' positions, what each class of the first takes from the second's logits.
        self._avoided: dict[tuple[int, int], torch.Tensor] = {}
        for first, one, second, other in self._sampling.get("avoided", ()):
            blank = torch.zeros(heads[first].size, heads[second].size)
            self._avoided.setdefault((first, second), blank)[one, other] = 1e9
        if decoders:
            self.reader = copy.deepcopy(network)
            context, size = network.encoded_width + network.hidden_width, decoders["width"]
            self._seen = context if network.recipe["body"] == "custom" else network.encoded_width
            if self.class_columns:
                inputs = context + (MEMORY + 1) * channels
                self.decoder = _ClassDecoder(self._sizes, inputs, size, decoders["blocks"])
            if self.value_columns:
                blocks = decoders["blocks"] + 1
                self.chunks = _ChunkDecoder(self._sizes, self._seen, channels, size, blocks)

    def start(self, count: int) -> torch.Tensor:
        steps = MEMORY + self._sampling["chunk_steps"]
        return torch.full((count, steps, len(self.heads)), torch.nan)

    def _coded(self, actions: torch.Tensor) -> torch.Tensor:
        """An angle's cosine and sine. A standardised value, and which of its rests it is."""
        channels = [actions[..., :0]]
        for column, each in self._fitted.items():
            values = actions[..., column, None]
            if self.heads[column].kind == "angle":
                channels += [(values * (math.pi / 180)).cos(), (values * (math.pi / 180)).sin()]
                continue
            channels.append((values - each["mean"]) / each["spread"])
            if at := [(values == rest).float() for rest in each["rests"]]:
                channels += [1 - sum(at) - values.isnan().float(), *at]
        return torch.cat(channels, dim=-1).nan_to_num(0)

    def _value(self, column: int, part: torch.Tensor) -> torch.Tensor:
        """From a head's read-out, or its channels."""
        if self.heads[column].kind == "angle":
            return (torch.atan2(part[..., 1], part[..., 0]) * (180 / math.pi) + 360) % 360
        each = self._fitted[column]
        lowest, highest = each["levels"][0], each["levels"][-1]
        values = (each["mean"] + each["spread"] * part[..., 0]).clamp(lowest, highest)
        for number, rest in enumerate(each["rests"] if part.shape[-1] > 1 else (), 1):
            values = values.masked_fill(part[..., 1:].argmax(dim=-1) == number, rest)
        return values

    def _plan(self, context: torch.Tensor, last: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """(B, _CHUNK, heads), with 0 for classes."""
        known = (~last[:, self.value_columns].isnan()).all(dim=1, keepdim=True).float()
        classes = last[:, self.class_columns] if self.class_columns else last
        chunk = self.chunks(context[:, : self._seen], self._coded(last), known, classes, noise)
        plan, start = [torch.zeros_like(chunk[..., 0])] * len(self.heads), 0
        for column, each in self._fitted.items():
            rests = len(each["rests"])
            width = 2 if self.heads[column].kind == "angle" else 1 + rests + bool(rests)
            plan[column], start = (
                self._value(column, chunk[..., start : start + width]),
                start + width,
            )
        return torch.stack(plan, dim=2)

    def _decode(
        self, context: torch.Tensor, memory: torch.Tensor, actions: torch.Tensor, choose: Any
    ) -> None:
        values = self._coded(torch.cat([memory[:, :MEMORY], actions[:, None]], dim=1)).flatten(1)
        self.decoder(context, memory[:, :MEMORY, self.class_columns], values, choose)

    def step(
        self,
        windows: torch.Tensor,
        memory: torch.Tensor,
        noise: torch.Tensor | None,
        guidance: float,
        penalties: Mapping[int, torch.Tensor] | None = None,
        given: torch.Tensor | None = None,
    ) -> Step:
        sampling, penalties, ahead = self._sampling, penalties or {}, self._sampling["chunk_steps"]
        decodes = bool(sampling["temperature"] or ahead) and not (noise is None and given is None)
        readout, *read = (self.reader if decodes else self.network).body(windows)
        context, last, plan = torch.cat(read, dim=1), memory[:, MEMORY - 1], memory[:, MEMORY:]
        parts = [readout[:, place] for place in self.network.places]
        logits = {n: parts[n] + penalties.get(n, 0) for n in self.class_columns}
        actions = [
            logits[n].argmax(dim=1).float() if n in logits else self._value(n, part)
            for n, part in enumerate(parts)
        ]
        if decodes and ahead and noise is not None:
            fresh = self._plan(context, last, noise[:, sum(self._sizes) :])[:, :ahead]
            plan = torch.where(plan[:, :1].isnan(), fresh, plan) if plan.shape[1] else fresh
            for column in self.value_columns:
                actions[column] = plan[:, 0, column]
            plan = torch.cat([plan[:, 1:], plan[:, :1] * torch.nan], dim=1)

        def choose(n: int, own: torch.Tensor) -> torch.Tensor:
            column = self.class_columns[n]
            place = slice(sum(self._sizes[:n]), sum(self._sizes[: n + 1]))
            own = own / sampling["temperature"] + penalties.get(column, 0)
            own = own + (1e4 if column in sampling["decided"] else guidance) * parts[column]
            if sampling["enter"]:
                classes = torch.arange(self._sizes[n], device=own.device)
                stay, enter = (own.new_tensor(sampling[key][place]) for key in ("stay", "enter"))
                own = own + torch.where(last[:, column, None] == classes, stay, enter)
            for (first, second), table in self._avoided.items():
                if second == column:
                    own = own - table.to(own.device).index_select(0, actions[first].long())
            logits[column] = own
            if given is not None:
                actions[column] = given[:, column]
            elif noise is not None:
                actions[column] = (own + gumbel[:, place]).argmax(dim=1).float()
            return actions[column].long()

        if decodes and sampling["temperature"]:
            if noise is not None:
                uniform = 0.5 + 0.5 * torch.erf(noise[:, : sum(self._sizes)] / 2**0.5)
                gumbel = -(-uniform.clamp(1e-7, 1 - 1e-7).log()).log()
            self._decode(context, memory, torch.stack(actions, dim=1), choose)
        chosen = torch.stack(actions, dim=1)
        options = {n: actions[n].long() for n in logits}
        memory = torch.cat([remember(memory[:, :MEMORY], chosen), plan], dim=1)
        return Step(chosen, memory, logits, options)

    def chances(
        self, windows: torch.Tensor, memory: torch.Tensor, guidance: float
    ) -> dict[int, torch.Tensor]:
        noise = torch.randn(_DRAWS, 1, self.noise_width, generator=torch.Generator().manual_seed(0))
        steps = [
            self.step(windows, memory, each.expand(len(windows), -1), guidance).logits
            for each in noise[: _DRAWS if self._sampling["temperature"] else 1]
        ]
        return {n: torch.stack([s[n].softmax(dim=1) for s in steps]).mean(dim=0) for n in steps[0]}

    def forward(
        self, windows: torch.Tensor, memory: torch.Tensor, actions: torch.Tensor
    ) -> torch.Tensor:
        """It has no habit, so that half is NaN."""
        readout, unknown, actions = self.network(windows), actions.isnan(), actions.nan_to_num(0)
        found = [
            self._log_prob(n, readout[:, at], actions[:, n])
            for n, at in enumerate(self.network.places)
        ]

        def choose(n: int, logits: torch.Tensor) -> torch.Tensor:
            column = self.class_columns[n]
            found[column] = self._log_prob(column, logits, actions[:, column])
            return actions[:, column].long()

        if self._sampling["temperature"]:
            self._decode(torch.cat(self.reader.body(windows)[1:], dim=1), memory, actions, choose)
        own = torch.stack(found, dim=1).masked_fill(unknown, torch.nan)
        return torch.stack([own, own * torch.nan])

    def _log_spread(self, column: int) -> torch.Tensor:
        return (self.spreads[column] * _LOG_SPREAD_GAIN).clamp(min=-5)

    def _log_prob(self, column: int, output: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """Under a softmax, a normal distribution, or for an angle a wrapped Cauchy."""
        if self.heads[column].discrete:
            return -functional.cross_entropy(output, given.long(), reduction="none")
        if self.heads[column].kind == "continuous":
            each = self._fitted[column]
            mean, spread = (
                each["mean"] + each["spread"] * output[:, 0],
                self._log_spread(column).exp(),
            )
            return torch.distributions.Normal(mean, each["spread"] * spread).log_prob(given)
        sharpness = 2 * output.norm(dim=1).clamp(max=4)
        away = sharpness.sinh() * (1 - (given - self._value(column, output)).deg2rad().cos())
        return -((-sharpness).exp() + away).log() - math.log(2 * math.pi)

    def to_learn(self, from_rewards: bool = False) -> Model:
        """A present model that begins by drawing from this one's network.

        Rewards cannot teach a player's style anew, so for those a class decoder goes on as it is.
        """
        sampling = self._sampling
        if from_rewards and sampling["temperature"] and not (self._fitted or sampling["decided"]):
            return copy.deepcopy(self)
        values = self.recipe["model"]["values"]
        model = Model(self.heads, copy.deepcopy(self.network), {"values": values})
        spreads = [
            0.2 if self.heads[n].kind == "angle" else self._log_spread(n).exp().item()
            for n in self.value_columns
        ]
        model.follow_readout(spreads)
        return model
