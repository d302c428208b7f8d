"""Turning stored inputs into labels, and mirroring labels and observations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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


class Mirror:
    """A function from (..., D) observations to their mirror images."""

    def __init__(self, spec: Spec) -> None:
        self._sources, self._signs = np.arange(spec.width), np.ones(spec.width, np.float32)
        # For each column of categories: its places, those of "present", codes and their images.
        self._swaps: list[tuple[Any, ...]] = []
        for group, place in spec.layout():
            starts = np.arange(place.start, place.stop, len(group.columns))
            for name, source in group.mirror.items():
                changed = starts + group.columns.index(name)
                if isinstance(source, str):
                    self._sources[changed] = starts + group.columns.index(source.lstrip("-"))
                    self._signs[changed] = -1 if source.startswith("-") else 1
                elif source:
                    pairs = np.array(source, np.float32).T
                    self._swaps.append((changed, starts if group.slots else None, *pairs))

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        mirrored = observations[..., self._sources] * self._signs
        for changed, present, codes, images in self._swaps:
            values = observations[..., changed]
            nearest = np.searchsorted(codes, values).clip(max=len(codes) - 1)
            swapped = codes[nearest] == values
            if present is not None:  # An empty slot stays all zeros, even if 0 is a code.
                swapped &= observations[..., present] > 0
            mirrored[..., changed] = np.where(swapped, images[nearest], values)
        return mirrored


def can_be_mirrored(spec: Spec) -> bool:
    """Whether its groups say how, and leave no category in doubt."""
    return any(group.mirror for group, _ in spec.layout()) and not unmirrored_categories(spec)


def unmirrored_categories(spec: Spec) -> list[str]:
    """The columns of categories of which their group's ``mirror`` says nothing."""
    return [
        f"{group.name}.{column}"
        for group, _ in spec.layout()
        for column in group.categories
        if column not in group.mirror
    ]
