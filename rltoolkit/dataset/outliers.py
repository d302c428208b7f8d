"""The centre and spread of columns, which a few wild cells do not move."""

import numpy as np

# A cell is wild if it is this many times as far from the median as nine in ten of those that
# differ from it at all. Leaving out the median's equals keeps a rare flag from being wild.
_WILD, _USUAL_SHARE = 20, 0.9


def _median_and_limit(values: np.ndarray) -> tuple[float, float]:
    # numpy sorts several times as fast as it takes a median or a quantile.
    middle = slice((len(values) - 1) // 2, len(values) // 2 + 1)
    median = np.sort(values)[middle].mean()
    away = np.sort(np.abs(values - median))
    away = away[np.searchsorted(away, 0, "right") :]
    usual = away[int((len(away) - 1) * _USUAL_SHARE)] if len(away) else np.inf
    return median, _WILD * float(usual)


def wild_limits(rows: np.ndarray) -> np.ndarray:
    """(2, D) for (N, D) rows: each column's median, and how far from it a cell is wild."""
    return np.array(list(map(_median_and_limit, np.ascontiguousarray(rows.T)))).T


def without_wild(values: np.ndarray) -> np.ndarray:
    median, limit = _median_and_limit(values)
    return values[np.abs(values - median) <= np.float64(limit)]


def centres_and_spreads(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(D,) means and (D,) standard deviations of (N, D) rows, without their wild cells."""
    centres, spreads = np.zeros((2, rows.shape[1]), rows.dtype)
    for column, values in enumerate(map(without_wild, np.ascontiguousarray(rows.T))):
        centres[column], spreads[column] = values.mean(), values.std()
    return centres, spreads
