"""A policy as an ONNX model."""

from __future__ import annotations

import copy
import json
import logging
import math
import warnings
from typing import Any

import torch
from torch import nn

from rltoolkit._extras import import_extra
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Network
from rltoolkit.bc.player import remember


class _ByHead(nn.Module):
    """Takes observations as `Dataset.arrays` gives them, and gives an output for each head."""

    def __init__(self, network: Network, history: int) -> None:
        super().__init__()
        self.network, self.history = network, history

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, ...]:
        heads = self.network.heads
        outputs = self.network(observation[:, None] if self.history == 1 else observation)
        return tuple(
            outputs[:, place] * limits[1] + limits[0] if limits else outputs[:, place]
            for place, limits in zip(heads.places, heads.ranges, strict=True)
        )


class WholePlayer(nn.Module):
    """`Policy.act` for B episodes at once, with all that it keeps in one (B, state_width) tensor.

    That holds the last observations, the memory and the plan. It is all NaN as an episode begins.
    """

    def __init__(self, trained: Model) -> None:
        super().__init__()
        self.player, self.history = copy.deepcopy(trained.player), trained.history
        if self.player.sampling.likeliest:
            self.player.network = trained.network
        self.shapes = [
            (trained.delay + trained.history, trained.spec.width),
            *(tuple(each.shape[1:]) for each in self.player.start(1)),
        ]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        self.state_width, self.noise_width = sum(self.sizes), max(self.player.noise_width, 1)

    def forward(
        self, observation: torch.Tensor, state: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        parts = zip(state.split(self.sizes, dim=1), self.shapes, strict=True)
        seen, memory, plan = (part.unflatten(1, shape) for part, shape in parts)
        seen = remember(torch.where(seen.isnan(), observation[:, None], seen), observation)
        action, *kept = self.player(seen[:, : self.history], memory, plan, noise)
        return action, torch.cat(
            [part.flatten(1) for part in (seen, *kept) if part.shape[2]], dim=1
        )


def _unbind(self: Any, dim: int = 0) -> list[Any]:
    """onnxscript's own fails on an axis of length 1, as the state of a one-layer GRU has.

    The exporter finds a translation by the names of the operator's parameters.
    """
    op = import_extra("onnxscript", "onnx").opset18
    return [op.Gather(self, op.Constant(value_int=n), axis=dim) for n in range(self.shape[dim])]


def write_onnx(trained: Model, path: StrPath, whole: bool) -> None:
    """The input is ``observation``, unscaled, with any batch size. Each output has its head's name.

    Classes give logits, a continuous head its value, and an angle the vector (east, north). The
    ``whole`` player also takes ``state`` and ``noise``, and gives ``action`` and ``next_state``.
    The model's metadata holds the spec, delay and history as JSON under ``rltoolkit``.
    """
    onnx = import_extra("onnx", "onnx")
    import_extra("onnxscript", "onnx")
    module: nn.Module
    shapes: dict[str, tuple[int, ...]] = {"observation": (trained.spec.width,)}
    if whole:
        module, outputs = WholePlayer(trained), ["action", "next_state"]
        shapes |= {"state": (module.state_width,), "noise": (module.noise_width,)}
    else:
        module = _ByHead(trained.network, trained.history)
        outputs = [head.name for head in trained.spec.heads]
        if trained.history > 1:
            shapes["observation"] = (trained.history, trained.spec.width)
    batch = torch.export.Dim("batch")
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    # The exporter talks of packages that it could have used, and of its own deprecations.
    exporter_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            warnings.filterwarnings(
                "ignore", "# The axis name|The tensor attributes.*_flat_weights"
            )
            program = torch.onnx.export(
                module.eval(),
                tuple(torch.zeros(2, *shape) for shape in shapes.values()),
                input_names=list(shapes),
                output_names=outputs,
                dynamic_shapes=tuple({0: batch} for _ in shapes),
                custom_translation_table={torch.ops.aten.unbind.int: _unbind},
                dynamo=True,
                verbose=False,
            )
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # Stack traces, with the paths of this machine.
        del node.metadata_props[:]
    about = {"spec": trained.spec.to_json(), "delay": trained.delay, "history": trained.history}
    onnx.helper.set_model_props(model, {"rltoolkit": json.dumps(about)})
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())
