"""Bayesian logistic regression on a sparse design, by Laplace's approximation.

The rating libraries lack a term for the plane. choix has no teams either, and openskill updates
match by match, so its result depends on their order.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

#: The covariance is a dense matrix for this many of the most used terms, and diagonal for the rest.
MOST_JOINT_TERMS = 1000
# A group's spread is learned as if it had this many more members, at a spread of 1. Without
# them it can fall to 0 on a few matches, and take every interval with it.
_PRIOR_MEMBERS = 2
_MOST_STEPS, _TOLERANCE = 50, 1e-3


def fit(
    design: sparse.csr_array,
    wins: np.ndarray,
    losses: np.ndarray,
    matches: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each term's effect on the log-odds, less its group's mean, and the standard error of that.

    Args:
        wins, losses: each row's counts.
        matches: each row's cluster, from 0. If clusters vary more than chance allows, as when
            players have good and bad days, every count is discounted to match (quasi-likelihood).
        groups: each term's, from 0. A group shares a normal prior, whose spread is learned.
    """
    trials, sizes = wins + losses, np.bincount(groups)
    effects, spreads, dispersion = np.zeros(len(groups)), np.ones(len(sizes)), 1.0
    hessian, chances = _Hessian(design), np.full(len(trials), 0.5)
    for _ in range(_MOST_STEPS):
        prior = spreads[groups] ** -2
        hessian.update(trials * chances * (1 - chances) / dispersion, prior)
        gradient = design.T @ (wins - trials * chances) / dispersion - prior * effects
        step = hessian.solve(gradient)
        # Newton's method overshoots on a one-sided score.
        effects += step / max(1, np.abs(design @ step).max() / 2)
        chances = special.expit(design @ effects)

        # How far the data, and not the prior, settle each term (MacKay's update).
        settled = 1 - prior * hessian.variances
        squares, members = np.bincount(groups, effects**2), np.bincount(groups, settled)
        spreads = np.sqrt((squares + _PRIOR_MEMBERS) / (members + _PRIOR_MEMBERS))
        dispersion = _dispersion(chances, wins, trials, matches, settled.sum())
        if np.abs(step).max() < _TOLERANCE:
            break

    variances = hessian.variances.copy()
    for group, size in enumerate(sizes):
        inside = groups == group
        mean = inside / max(size, 1)
        with_mean = hessian.covariance_times(mean)
        effects[inside] -= mean @ effects
        variances[inside] += mean @ with_mean - 2 * with_mean[inside]
    return effects, np.sqrt(variances.clip(0))


def _dispersion(
    chances: np.ndarray, wins: np.ndarray, trials: np.ndarray, matches: np.ndarray, fitted: float
) -> float:
    """The matches' squared residuals over what chance alone would give, and at least 1."""
    residuals = np.bincount(matches, wins - trials * chances)
    expected = np.bincount(matches, trials * chances * (1 - chances))
    # One degree of freedom more, at a dispersion of 1, steadies it on a handful of matches.
    freedom = max(len(expected) - fitted, 0) + 1
    return max(1.0, (len(expected) * (residuals**2).sum() / expected.sum() + 1) / freedom)


class _Hessian:
    """The curvature of the negative log-posterior.

    Attributes:
        variances: the diagonal of its inverse. Past `MOST_JOINT_TERMS` it is approximate.
    """

    def __init__(self, design: sparse.csr_array) -> None:
        self._design, self._entries = design, design.tocoo()
        uses = np.bincount(self._entries.col, minlength=design.shape[1])
        self._joint = np.argsort(-uses, kind="stable")[:MOST_JOINT_TERMS]
        self._apart = ~np.isin(self._entries.col, self._joint)
        # The precision that each entry's row gives its term.
        self._messages = np.zeros(design.nnz)

    def update(self, weights: np.ndarray, prior: np.ndarray) -> None:
        """A row tells less of one term when its others are uncertain. Within the joint terms the
        inverse allows for that, and for the rest one round of belief propagation does.
        """
        self._matrix = self._design.T * weights @ self._design + sparse.diags_array(prior)
        rows, terms, squares = self._entries.row, self._entries.col, self._entries.data**2
        noise = squares / ((prior + np.bincount(terms, self._messages))[terms] - self._messages)
        others = np.bincount(rows, noise)[rows] - noise
        self._messages = squares * weights[rows] / (1 + weights[rows] * others)
        self.variances = 1 / (prior + np.bincount(terms, self._messages))

        joint_weights = weights / (1 + weights * np.bincount(rows, noise * self._apart))
        joint = self._design[:, self._joint]
        block = (joint.T * joint_weights @ joint).toarray()
        self._inverse = np.linalg.inv(block + np.diag(prior[self._joint]))
        self.variances[self._joint] = self._inverse.diagonal()

    def covariance_times(self, vector: np.ndarray) -> np.ndarray:
        product = vector * self.variances
        product[self._joint] = self._inverse @ vector[self._joint]
        return product

    def solve(self, target: np.ndarray) -> np.ndarray:
        """By preconditioned conjugate gradients, which take one step if all terms are joint."""
        guess = LinearOperator(self._matrix.shape, self.covariance_times, dtype=float)
        return cg(self._matrix, target, M=guess)[0]
