"""A policy as an ONNX model."""

from __future__ import annotations

import json
import logging
import math
import warnings
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rltoolkit._extras import import_extra
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit.bc.model import remember
from rltoolkit.dataset.mapping import Actions

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy


class Player(nn.Module):
    """`Policy.act` for B episodes at once, with all that it keeps in one (B, state_width) tensor.

    That holds the last states and the model's memory. It is all NaN as an episode begins.
    Actions are numbered as in the policy's action space, and a word is its position in ``labels``.
    """

    starts: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.model, self.guidance, self.history = policy.model, policy.guidance, policy.history
        self.shapes = [
            (policy.delay + policy.history, policy.spec.width),
            self.model.start(1)[0].shape,
        ]
        self.sizes = [math.prod(shape) for shape in self.shapes]
        self.state_width, self.noise_width = sum(self.sizes), self.model.noise_width
        actions = Actions(policy.spec)
        for name in "starts", "low", "high":
            bounds = torch.tensor(getattr(actions, name), dtype=torch.float32)
            self.register_buffer(name, bounds, persistent=False)

    def forward(
        self, observation: torch.Tensor, state: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        parts = zip(state.split(self.sizes, dim=1), self.shapes, strict=True)
        seen, memory = (part.unflatten(1, shape) for part, shape in parts)
        seen = remember(torch.where(seen.isnan(), observation[:, None], seen), observation)
        step = self.model.step(seen[:, : self.history], memory, noise, self.guidance)
        actions = (step.actions + self.starts).maximum(self.low).minimum(self.high)
        return actions, torch.cat([seen.flatten(1), step.memory.flatten(1)], dim=1)


class _Readout(nn.Module):
    """Takes observations as `Dataset.arrays` gives them, and gives an output for each head."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self.history = policy.network, policy.history
        fitted = zip(
            policy.model.value_columns, policy.model.recipe["model"]["values"], strict=True
        )
        self.scales = {n: each for n, each in fitted if policy.spec.heads[n].kind == "continuous"}

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, ...]:
        readout = self.network(observation[:, None] if self.history == 1 else observation)
        outputs = [readout[:, place] for place in self.network.places]
        for column, each in self.scales.items():
            outputs[column] = outputs[column] * each["spread"] + each["mean"]
        return tuple(outputs)


def _unbind(self: Any, dim: int = 0) -> list[Any]:
    """onnxscript's own fails on an axis of length 1, as the state of a one-layer GRU has.

    The exporter finds a translation by the names of the operator's parameters.
    """
    op = import_extra("onnxscript", "onnx").opset18
    return [op.Gather(self, op.Constant(value_int=n), axis=dim) for n in range(self.shape[dim])]


def write_onnx(policy: Policy, path: StrPath, player: bool) -> None:
    """The ``player`` takes ``observation``, ``state`` and ``noise``, with any batch size, and gives
    ``action`` and ``next_state``.

    The read-out takes only ``observation``, and gives an output by each head's name: logits, a
    value, or an angle's vector (east, north). Either has the spec, delay, history and guidance in
    its metadata, as JSON under ``rltoolkit``.
    """
    onnx = import_extra("onnx", "onnx")
    import_extra("onnxscript", "onnx")
    module: nn.Module
    shapes: dict[str, tuple[int, ...]] = {"observation": (policy.spec.width,)}
    if player:
        module, outputs = Player(policy), ["action", "next_state"]
        shapes |= {"state": (module.state_width,), "noise": (module.noise_width,)}
    else:
        module = _Readout(policy)
        outputs = [head.name for head in policy.spec.heads]
        if policy.history > 1:
            shapes["observation"] = (policy.history, policy.spec.width)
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
    about = {"spec": policy.spec.to_json(), "delay": policy.delay, "history": policy.history}
    about["guidance"] = policy.guidance
    onnx.helper.set_model_props(model, {"rltoolkit": json.dumps(about)})
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())
