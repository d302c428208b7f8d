"""The audit's checks of the features alone."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rltoolkit.bc.audit.finding import Finding
from rltoolkit.bc.provenance.shift import Profile
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.outliers import wild_limits
from rltoolkit.episode import count_of, some_of

_CHUNK, _SAMPLE_ROWS = 16_384, 20_000
# A long tail is no fault. Outliers lie beyond a gap: this many times as far out as the next value.
_GAP = 20
_MOST_NULL = 0.05


def feature_findings(train: Dataset, val: Dataset) -> Iterator[Finding]:
    yield _dead_features(train)
    yield _shift(train, val)
    yield _outliers(train, val)
    yield _nulls(train, val)


def _chunks(data: Dataset) -> Iterator[tuple[int, np.ndarray]]:
    return ((at, data.states(slice(at, at + _CHUNK))) for at in range(0, len(data), _CHUNK))


def _dead_features(train: Dataset) -> Finding:
    first, varies = train.states(slice(1))[0], np.zeros(train.spec.width, bool)
    for _, states in _chunks(train):
        varies |= (states != first).any(axis=0)
    dead = []
    for group, place in train.spec.layout():
        alive = varies[place].reshape(-1, len(group.columns)).any(axis=0)
        alive[0] |= bool(group.slots and alive.any())  # A set may be full throughout.
        constant = [f"{group.name}.{c}" for c, a in zip(group.columns, alive, strict=True) if not a]
        dead += constant if alive.any() else [f"all of {group.name}"]
    detail = (
        f"These never vary, so training ignores them: {some_of(dead)}. Check that they should not."
    )
    return Finding("dead_feature", None, bool(dead), detail if dead else "Every feature varies.")


def _shift(train: Dataset, val: Dataset) -> Finding:
    if shifts := Profile.fit(train).shifts(val):
        detail = (
            f"The held-out part is unlike the training part: {some_of(shifts, 3, '; ')}. Check "
            "that both come from one build of the game and one recorder, or train on both kinds."
        )
        return Finding("shift", None, True, detail)
    return Finding("shift", None, False, "The held-out features are like the training ones.")


def _outliers(train: Dataset, val: Dataset) -> Finding:
    medians, limits = wild_limits(train.states(train.spread(_SAMPLE_ROWS)))
    for group, place in train.spec.layout():
        for name in group.categories:
            limits[place][group.columns.index(name) :: len(group.columns)] = np.inf
    found = []
    for data in train, val:
        tame, wild = np.zeros(len(limits)), []
        for start, states in _chunks(data):
            away = np.abs(states - medians.astype(float))
            beyond = away > limits
            tame = np.maximum(tame, np.where(beyond, 0, away).max(axis=0))
            wild.append(np.column_stack([np.argwhere(beyond) + np.array([start, 0]), away[beyond]]))
        positions, columns, distances = np.concatenate(wild).T
        for column in np.unique(columns).astype(int):
            own = np.flatnonzero(columns == column)
            ordered = np.r_[max(tame[column], limits[column] / _GAP), np.sort(distances[own])]
            if len(gaps := np.flatnonzero(ordered[1:] > _GAP * ordered[:-1])):
                worst = int(positions[own[distances[own].argmax()]])
                found.append(_outlier(data, column, worst, len(own) - int(gaps[0])))
    if found:
        detail = (
            f"{some_of(found, 3, '; ')}. Training clips them. If they are glitches, or stand for "
            "'unknown', replace them."
        )
        return Finding("outlier", None, True, detail)
    return Finding("outlier", None, False, "No value lies far apart from the rest.")


def _outlier(data: Dataset, column: int, position: int, count: int) -> str:
    store, row = data.store, data.rows[position]
    return (
        f"{data.spec.names[column]} has {count_of(count, 'wild value')}, such as "
        f"{store.observations[row, column]:.4g} in {store.episode_names[store.episodes[row]]} at "
        f"frame {store.frames[row]}"
    )


def _nulls(train: Dataset, val: Dataset) -> Finding:
    episodes: dict[str, dict[str, float]] = {}
    for data in train, val:
        for number in np.unique(data.episode_numbers):
            for feature, share in data.store.notes[number].nulls.items():
                if share > _MOST_NULL:
                    episodes.setdefault(feature, {})[data.store.episode_names[number]] = share
    if not episodes:
        return Finding(
            "null_feature", None, False, "No feature is known to be null in the recordings."
        )
    phrases = [
        f"{feature} in {np.mean([*shares.values()]):.0%} of the steps of {some_of(shares, 2)}"
        for feature, shares in episodes.items()
    ]
    detail = (
        f"These are null when recorded, so training sees a filler: {some_of(phrases, 3, '; ')}. "
        "Leave out those episodes, or omit the group."
    )
    return Finding("null_feature", None, True, detail)
