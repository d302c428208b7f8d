"""`Model`: a policy's trained parts, without the state of an episode."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rltoolkit.bc.network import Network
from rltoolkit.bc.player import Player
from rltoolkit.bc.training_data import TrainingData
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.examples import Examples
from rltoolkit.spec import Spec

_BATCH = 2048


@dataclass(frozen=True, eq=False)
class Model:
    """What scoring, export and PPO need of a `Policy`.

    Attributes:
        player: the decoders, with a network of their own from the epoch at which they were kept.
    """

    spec: Spec
    delay: int
    history: int
    network: Network
    player: Player
    trained_on: TrainingData

    def check(self, data: Examples, what: str) -> None:
        """Refuse examples of another kind than it was trained on."""
        check_features(self.spec, data.spec, what)
        own = self.delay, self.history, self.spec.fps
        if (data.delay, data.history, data.spec.fps or self.spec.fps) != own:
            raise ValueError(
                f"The policy has delay {self.delay}, history {self.history} and fps "
                f"{self.spec.fps}, but {what} {data.delay}, {data.history} and "
                f"{data.spec.fps}. Make it with featurize(demos, like=policy)."
            )


def readings(
    network: Network, data: Examples, positions: np.ndarray
) -> Iterator[tuple[np.ndarray, torch.Tensor, torch.Tensor]]:
    """``positions`` in batches, each with what `Network.read` gives, on the network's device."""
    device = next(network.parameters()).device
    size = max(_BATCH // data.history, 1)
    for batch in np.split(positions, range(size, len(positions), size)):
        with torch.no_grad():
            read = network.read(torch.from_numpy(data.windows(batch)).to(device))
        yield batch, *read


def outputs_of(network: Network, data: Examples) -> torch.Tensor:
    """(N, outputs) on the network's device."""
    return torch.cat([outputs for _, outputs, _ in readings(network, data, np.arange(len(data)))])
