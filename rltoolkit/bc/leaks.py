"""Measuring whether an input can be read off the features.

Plain accuracy cannot tell, since inputs repeat and a merely good feature is right most of the
time. But it lags or leads where the input changes, and a copy of the input does not. So the
measure is the share of changes at which a probe is right on both sides, before and after.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.probe import class_maker, fit_probe, standardized

_ROWS, _CHANGES_A_TARGET = 10_000, 500
_MOST_STATES = 2
_MOST_BINS, _ROWS_A_BIN = 2048, 8
_PAIRED_COLUMNS = 4
_PROBE_STEPS = 500


@dataclass(frozen=True)
class Leak:
    """The best probe found for one input.

    Attributes:
        source: the feature or features that it reads.
        sharpness: the share of changes at which it is right on both sides.
        changes: how many changes that was measured on.
    """

    source: str = ""
    sharpness: float = 0.0
    changes: int = 0

    @property
    def lower_bound(self) -> float:
        """``sharpness`` less about one and a half standard errors, by Wilson's interval."""
        z2, n, p = 1.5**2, max(self.changes, 1), self.sharpness
        return (p + z2 / (2 * n) - (z2 * (p * (1 - p) + z2 / (4 * n)) / n) ** 0.5) / (1 + z2 / n)


@dataclass(frozen=True)
class _Sample:
    """Features (N, D), classes (N, targets), and each target's rows just after a change.

    The row before each of those is the step before it.
    """

    features: np.ndarray
    classes: np.ndarray
    changes: list[np.ndarray]

    def sharpness(self, target: int, guesses: np.ndarray) -> tuple[int, int]:
        """How many changes the guesses get right on both sides, and out of how many."""
        right, after = guesses == self.classes[:, target], self.changes[target]
        return int((right[after] & right[after - 1]).sum()), len(after)


def find_leaks(train: Examples, val: Examples) -> list[tuple[Leak, Leak]]:
    """For each head, the best probe of its label, and of the last input before the state."""
    sizes, classes_of = class_maker(train)
    fitted, held_out = (
        _sample(data, np.hstack([classes_of(data.actions(after=k)) for k in (data.delay, -1)]))
        for data in (train, val)
    )
    states = min(train.history, _MOST_STATES)
    names = [
        f"{name} ({ago} step ago)" if ago else name
        for ago in reversed(range(states))
        for name in train.spec.names
    ]
    live = [target for target, after in enumerate(fitted.changes) if len(after)]
    probes: dict[int, list[Leak]] = {target: [Leak()] for target in range(2 * len(sizes))}
    for target, probe in itertools.chain(
        _lookups(fitted, held_out, names, live), _network_probes(fitted, held_out, sizes * 2, live)
    ):
        probes[target].append(probe)
    best = [max(found, key=lambda probe: probe.lower_bound) for found in probes.values()]
    return list(zip(best[: len(sizes)], best[len(sizes) :], strict=True))


def _sample(data: Examples, classes: np.ndarray) -> _Sample:
    follows = np.r_[False, ~data.stretch_ends()[:-1]]
    known = classes >= 0
    changed = follows[:, None] & known & np.roll(known, 1, 0) & (classes != np.roll(classes, 1, 0))
    changes = [np.flatnonzero(column) for column in changed.T]
    changes = [after[:: max(len(after) // _CHANGES_A_TARGET, 1)] for after in changes]
    positions = np.unique(np.r_[data.spread(_ROWS), *changes, *(after - 1 for after in changes)])
    features = data.windows(positions, min(data.history, _MOST_STATES)).reshape(len(positions), -1)
    return _Sample(features, classes[positions], [np.searchsorted(positions, a) for a in changes])


def _bins(fitted: np.ndarray, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bin numbers: a bin for each value if they are few, and otherwise equally full bins."""
    most = int(np.clip(len(fitted) // _ROWS_A_BIN, 2, _MOST_BINS))
    ordered = np.sort(fitted)
    values = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
    if len(values) <= most:
        edges = (values[1:] + values[:-1].astype(float)) / 2
    else:
        edges = np.unique(ordered[np.arange(1, most) * len(ordered) // most])
    return np.searchsorted(edges, fitted, "right"), np.searchsorted(edges, held_out, "right")


def _lookup(
    fitted: _Sample, held_out: _Sample, bins: tuple[np.ndarray, np.ndarray], target: int, name: str
) -> tuple[float, Leak]:
    """Guess the commonest class in each bin. Returns its plain accuracy too."""
    classes = fitted.classes[:, target] + 1  # Unknown becomes 0, and is left out of the vote.
    size, count = classes.max() + 1, max(bins[0].max(), bins[1].max()) + 1
    votes = np.bincount(bins[0] * size + classes, minlength=count * size).reshape(count, size)
    table = votes[:, 1:].argmax(axis=1)
    # With bins this full the table cannot memorise, so the fitted changes are evidence too.
    scores = [s.sharpness(target, table[b]) for s, b in zip((fitted, held_out), bins, strict=True)]
    right, changes = np.sum(scores, axis=0).tolist()
    return float(votes[:, 1:].max(axis=1).sum() / len(classes)), Leak(
        name, right / changes, changes
    )


def _lookups(
    fitted: _Sample, held_out: _Sample, names: list[str], targets: list[int]
) -> Iterator[tuple[int, Leak]]:
    """Probes of one column, and of the direction that two columns make."""
    columns = [np.ascontiguousarray(sample.features.T) for sample in (fitted, held_out)]
    accuracies = np.zeros((fitted.classes.shape[1], len(names)))
    for column in np.flatnonzero(np.ptp(columns[0], axis=1) > 0):
        bins = _bins(columns[0][column], columns[1][column])
        for target in targets:
            accuracies[target, column], probe = _lookup(
                fitted, held_out, bins, target, names[column]
            )
            yield target, probe
    for target in targets:
        for one, other in itertools.combinations(
            np.argsort(-accuracies[target])[:_PAIRED_COLUMNS], 2
        ):
            bins = _bins(*(np.arctan2(values[one], values[other]) for values in columns))
            name = " and ".join(sorted((names[one], names[other])))
            yield target, _lookup(fitted, held_out, bins, target, name)[1]


def _network_probes(
    fitted: _Sample, held_out: _Sample, sizes: list[int], targets: list[int]
) -> Iterator[tuple[int, Leak]]:
    """A probe of all columns at once, for a one-hot copy or one mixed into many."""
    if not targets:
        return
    features = standardized(fitted.features, held_out.features)
    classes, widths = torch.from_numpy(fitted.classes[:, targets]), [sizes[t] for t in targets]

    def loss(outputs: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        pairs = zip(outputs.split(widths, dim=1), classes[rows].unbind(1), strict=True)
        cross_entropy = torch.nn.functional.cross_entropy
        return torch.stack([cross_entropy(*pair, ignore_index=-1) for pair in pairs]).nansum()

    outputs = fit_probe(features[0], sum(widths), loss, _PROBE_STEPS)(features[1])
    for target, scores in zip(targets, outputs.split(widths, dim=1), strict=True):
        right, changes = held_out.sharpness(target, scores.argmax(dim=1).numpy())
        yield target, Leak("the features together", right / max(changes, 1), changes)
