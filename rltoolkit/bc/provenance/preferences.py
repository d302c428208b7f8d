"""What a player prefers in menus, as a multinomial logit fitted to their choices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

# The prior's standard deviation, in log-odds. An option that always won would otherwise have none.
_PRIOR = 3.0


def fit_preferences(choices: Sequence[Any]) -> dict[str, float]:
    """Each option's log-odds, from pairs of the options on offer and the one taken."""
    names = sorted({name for offered, _ in choices for name in offered})
    if not names:
        return {}
    offered = np.array([np.isin(names, options) for options, _ in choices])
    wins = np.bincount([names.index(taken) for _, taken in choices], minlength=len(names))

    def loss(odds: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.where(offered, odds, -np.inf)
        value = (
            special.logsumexp(logits, axis=1).sum() - wins @ odds + odds @ odds / (2 * _PRIOR**2)
        )
        return value, special.softmax(logits, axis=1).sum(axis=0) - wins + odds / _PRIOR**2

    fitted = optimize.minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, fitted.round(3).tolist(), strict=True))
