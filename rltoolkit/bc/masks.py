"""``Policy.act(mask=)``: the classes that an action may have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from rltoolkit.spec import Head

Mask = Mapping[str, ArrayLike] | Sequence[ArrayLike | None] | ArrayLike


def penalties_of(mask: Mask, heads: Sequence[Head]) -> dict[int, torch.Tensor]:
    """By head's position, what to add to its logits: minus infinity at each forbidden class."""
    columns = {head.name: n for n, head in enumerate(heads) if head.discrete}
    sizes, penalties = {name: heads[n].size for name, n in columns.items()}, {}
    for name, given in _by_name(mask, sizes).items():
        if given is None:
            continue
        allowed = np.asarray(given)
        if allowed.shape != (sizes.get(name),) or not np.isin(allowed, (0, 1)).all():
            raise _misfit(sizes)
        if not allowed.any():
            raise ValueError(f"mask forbids every class of {name}. Allow at least one.")
        penalties[columns[name]] = torch.from_numpy(np.where(allowed, 0, -np.inf)).float()
    return penalties


def _by_name(mask: Any, sizes: Mapping[str, int]) -> Mapping[str, Any]:
    if isinstance(mask, Mapping):
        return mask
    if not np.iterable(mask):
        raise _misfit(sizes)
    if all(each is not None and not np.ndim(each) for each in mask):
        mask = np.split(np.asarray(mask), np.cumsum(list(sizes.values()))[:-1])
    if len(mask) != len(sizes):
        raise _misfit(sizes)
    return dict(zip(sizes, mask, strict=True))


def _misfit(sizes: Mapping[str, int]) -> ValueError:
    heads = (
        ", ".join(f"{size} for {name}" for name, size in sizes.items()) or "this policy has none"
    )
    return ValueError(f"mask takes a boolean for each class, true where it is allowed: {heads}.")
