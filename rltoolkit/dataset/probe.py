"""A small, quick network for measuring what features give away. It is never a policy."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from rltoolkit._progress import progress
from rltoolkit.dataset.labels import as_labels
from rltoolkit.dataset.outliers import centres_and_spreads
from rltoolkit.spec import Head

if TYPE_CHECKING:
    from rltoolkit.dataset.dataset import Dataset

_HIDDEN, _BATCH = 128, 256
_VALUE_BINS, _ANGLE_BINS = 8, 24
_SEED_LOCK = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, one thread at a time, and then restore the user's state."""
    cuda = [device] if device is not None and device.type == "cuda" else []
    with _SEED_LOCK, torch.random.fork_rng(devices=cuda):
        torch.default_generator.manual_seed(seed)
        for each in cuda:
            with torch.cuda.device(each):
                torch.cuda.manual_seed(seed)
        yield


def class_maker(data: Dataset) -> tuple[list[int], Callable[[np.ndarray], np.ndarray]]:
    """Each head's number of classes, and a function from (N, heads) inputs to int64 classes.

    Continuous heads are binned as they fall in ``data``. An unknown input becomes -1.
    """
    heads = [
        Head(h.name, _ANGLE_BINS, "circular") if h.kind == "angle" else h for h in data.spec.heads
    ]
    sample = data.actions(data.spread(20_000))
    edges = {
        column: np.nanquantile(sample[:, column], np.arange(1, _VALUE_BINS) / _VALUE_BINS)
        for column, head in enumerate(heads)
        if head.kind == "continuous"
    }

    def classes_of(inputs: np.ndarray) -> np.ndarray:
        labels = as_labels(inputs, heads)
        for column, cuts in edges.items():
            labels[:, column] = np.searchsorted(cuts, labels[:, column])
        return np.where(np.isnan(inputs), -1, labels).astype(np.int64)

    return [_VALUE_BINS if n in edges else head.size for n, head in enumerate(heads)], classes_of


def standardized(fitted_on: np.ndarray, *others: np.ndarray) -> Sequence[torch.Tensor]:
    """Each (N, D) array scaled by the first one's columns, less those that never vary."""
    varying = np.ptp(fitted_on, axis=0) > 0
    if not varying.any():
        return [torch.zeros(len(values), 1) for values in (fitted_on, *others)]
    mean, spread = centres_and_spreads(fitted_on[:, varying])
    spread += 1e-12
    return [
        torch.from_numpy(((values[:, varying] - mean) / spread).clip(-6, 6))
        for values in (fitted_on, *others)
    ]


def fit_probe(
    features: torch.Tensor,
    outputs: int,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    steps: int,
    label: str,
) -> nn.Module:
    """Train on random rows of ``features``; ``loss`` takes the outputs and those rows' numbers."""
    with seeded(0):
        network = nn.Sequential(
            nn.Linear(features.shape[1], _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, outputs),
        )
        batches = torch.randint(len(features), (steps, _BATCH))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    with torch.enable_grad():
        for step, rows in enumerate(progress(batches, label, "batch")):
            optimizer.param_groups[0]["lr"] = 1e-2 * min((step + 1) / 20, 1 - step / steps)
            optimizer.zero_grad()
            loss(network(features[rows]), rows).backward()
            optimizer.step()
    return network.requires_grad_(False)
