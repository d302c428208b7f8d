"""A policy as an ONNX model."""

from __future__ import annotations

import json
import logging
import warnings

import torch
from torch import nn

from rltoolkit._extras import import_extra
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit.bc.network import Network
from rltoolkit.bc.policy import Policy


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


def write_onnx(policy: Policy, path: StrPath) -> None:
    """The input is ``observation``, unscaled, with any batch size. Each output has its head's name.

    Classes give logits, a continuous head its value, and an angle the vector (east, north). The
    model's metadata holds the spec, delay and history as JSON under ``rltoolkit``.
    """
    onnx = import_extra("onnx", "onnx")
    import_extra("onnxscript", "onnx")
    shape = (policy.spec.width,) if policy.history == 1 else (policy.history, policy.spec.width)
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    # The exporter talks of packages that it could have used, and of its own deprecations.
    exporter_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                _ByHead(policy.network, policy.history).eval(),
                (torch.zeros(2, *shape),),
                input_names=["observation"],
                output_names=[head.name for head in policy.spec.heads],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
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
    onnx.helper.set_model_props(model, {"rltoolkit": json.dumps(about)})
    with atomic_file(path) as partial:
        partial.write_bytes(model.SerializeToString())
