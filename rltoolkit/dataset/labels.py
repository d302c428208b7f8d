"""Turning stored inputs into labels, and mirroring labels and observations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rltoolkit.spec import Head, Spec


def as_labels(inputs: np.ndarray, heads: Sequence[Head]) -> np.ndarray:
    """(..., heads) inputs with each circular head's degrees replaced by their bin. NaN stays."""
    labels = inputs.copy()
    for column, head in enumerate(heads):
        if head.kind == "circular":
            labels[..., column] = (
                np.floor(inputs[..., column] * (head.size / 360) + 0.5) % head.size
            )
    return labels


def as_inputs(labels: np.ndarray, heads: Sequence[Head]) -> np.ndarray:
    """The reverse of `as_labels`: a circular head's bin becomes the degrees at its centre."""
    degrees = [360 / head.size if head.kind == "circular" else 1 for head in heads]
    return (labels * degrees).astype(np.float32)


def angle_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Degrees, from 0 to 180."""
    return np.abs((first - second + 180) % 360 - 180)


def mirrored_inputs(inputs: np.ndarray, heads: Sequence[Head]) -> np.ndarray:
    mirrored = inputs.copy()
    for column, head in enumerate(heads):
        values = inputs[..., column]
        if head.kind in ("circular", "angle"):
            mirrored[..., column] = (180 - values) % 360
        elif head.mirror:
            known = ~np.isnan(values)
            mirrored[known, column] = np.take(head.mirror, values[known].astype(int))
    return mirrored


def mirror_map(spec: Spec) -> tuple[np.ndarray, np.ndarray]:
    """(columns, signs) such that ``observation[columns] * signs`` is its mirror image."""
    columns, signs = np.arange(spec.width), np.ones(spec.width, np.float32)
    for group, place in spec.layout():
        starts = np.arange(place.start, place.stop, len(group.columns))
        for name, source in group.mirror.items():
            changed = starts + group.columns.index(name)
            columns[changed] = starts + group.columns.index(source.lstrip("-"))
            signs[changed] = -1 if source.startswith("-") else 1
    return columns, signs
