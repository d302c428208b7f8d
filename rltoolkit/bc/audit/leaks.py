"""Measuring whether an action can be read off the features.

Plain accuracy cannot tell, since actions repeat and a merely good feature is right most of the
time. But it lags or leads where the action changes, and a copy of the action does not. So the
measure is the share of changes at which a probe is right on both sides, before and after.

Where frames were skipped, a feature may copy the action on one of those. It then changes on one of
two steps, so its two sides are the step before those and the step after.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import class_maker, fit_probe, standardized

_ROWS, _CHANGES_A_TARGET = 10_000, 500
_MOST_STATES = 2
_MOST_BINS, _ROWS_A_BIN = 2048, 8
_PAIRED_COLUMNS = 4
_PROBE_STEPS = 500
_LEAST_LOWER_BOUND = 0.5


@dataclass(frozen=True)
class Leak:
    """The best probe found for one action.

    Attributes:
        source: the feature or features that it reads.
        sharpness: the share of changes at which it is right on both sides.
        changes: how many changes that was measured on.
        early: the share at which it gives the new action a step before the second side.
    """

    source: str = ""
    sharpness: float = 0.0
    changes: int = 0
    early: float = 0.0

    @classmethod
    def counted(cls, source: str, counts: np.ndarray) -> Leak:
        right, changes, early = counts.tolist()
        return cls(source, right / max(changes, 1), changes, early / max(changes, 1))

    @property
    def lower_bound(self) -> float:
        """``sharpness`` less about one and a half standard errors, by Wilson's interval."""
        z2, n, p = 1.5**2, max(self.changes, 1), self.sharpness
        return (p + z2 / (2 * n) - (z2 * (p * (1 - p) + z2 / (4 * n)) / n) ** 0.5) / (1 + z2 / n)

    def at_least(self, sharpness: float) -> bool:
        return self.sharpness >= sharpness and self.lower_bound >= _LEAST_LOWER_BOUND


@dataclass(frozen=True)
class _Sample:
    """Features (N, D) and classes (N, targets): each head's label, last action, and that again.

    Attributes:
        changes: each target's rows just after a change. The rows before each of those, back to
            its other side, are the steps before it.
        spans: for each target, how many steps apart the two sides of a change are.
    """

    features: np.ndarray
    classes: np.ndarray
    changes: list[np.ndarray]
    spans: list[int]

    def counts(self, target: int, guesses: np.ndarray) -> np.ndarray:
        """The changes at which the guesses are right on both sides, all of them, and the early."""
        classes, after = self.classes[:, target], self.changes[target]
        right = guesses == classes
        both, early = (
            right[after] & right[after - self.spans[target]],
            guesses[after - 1] == classes[after],
        )
        return np.array([both.sum(), len(after), early.sum()])


def find_leaks(train: Dataset, val: Dataset) -> list[tuple[Leak, ...]]:
    """For each head, the best probes of its label, of the last action, and of a skipped frame's."""
    sizes, classes_of = class_maker(train)
    fitted, held_out = (_sample(data, classes_of) for data in (train, val))
    states = min(train.history, _MOST_STATES)
    names = [
        f"{name} ({ago} step ago)" if ago else name
        for ago in reversed(range(states))
        for name in train.spec.names
    ]
    live = [target for target, after in enumerate(fitted.changes) if len(after)]
    probes = [[Leak()] for _ in fitted.changes]
    for target, probe in itertools.chain(
        _lookups(fitted, held_out, names, live), _network_probes(fitted, held_out, sizes * 3, live)
    ):
        probes[target].append(probe)
    best = [max(found, key=lambda probe: probe.lower_bound) for found in probes]
    return [tuple(best[head :: len(sizes)]) for head in range(len(sizes))]


def _sample(data: Dataset, classes_of: Callable[[np.ndarray], np.ndarray]) -> _Sample:
    label, last, now = (classes_of(data.actions(after=after)) for after in (data.delay, -1, 0))
    follows = ~data.stretch_begins()[:, None]

    def changed(classes: np.ndarray) -> np.ndarray:
        before = np.roll(classes, 1, 0)
        return follows & (classes >= 0) & (before >= 0) & (classes != before)

    # Only where the action holds on either side is it known what the skipped frames had.
    alone = changed(last) & (now == last) & np.roll(follows & (last == np.roll(last, 1, 0)), 1, 0)
    changes = [np.flatnonzero(c) for c in np.hstack([changed(label), changed(last), alone]).T]
    changes = [after[:: max(len(after) // _CHANGES_A_TARGET, 1)] for after in changes]
    spans = [1] * (2 * label.shape[1]) + [2] * label.shape[1]
    sides = [
        after - back for after, span in zip(changes, spans, strict=True) for back in range(span + 1)
    ]
    positions = np.unique(np.r_[data.spread(_ROWS), *sides])
    features = data.windows(positions, min(data.history, _MOST_STATES)).reshape(len(positions), -1)
    classes = np.hstack([label, last, last])[positions]
    return _Sample(features, classes, [np.searchsorted(positions, a) for a in changes], spans)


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
    counts = fitted.counts(target, table[bins[0]]) + held_out.counts(target, table[bins[1]])
    return float(votes[:, 1:].max(axis=1).sum() / len(classes)), Leak.counted(name, counts)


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

    outputs = fit_probe(features[0], sum(widths), loss, _PROBE_STEPS, "Auditing")(features[1])
    for target, scores in zip(targets, outputs.split(widths, dim=1), strict=True):
        counts = held_out.counts(target, scores.argmax(dim=1).numpy())
        yield target, Leak.counted("the features together", counts)
