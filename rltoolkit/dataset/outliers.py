"""The centre and spread of columns, which a few wild cells do not move."""

import numpy as np

# A cell is wild if it is this many times as far from the median as nine in ten of those that
# differ from it at all. Leaving out the median's equals keeps a rare flag from being wild.
_WILD, _USUAL_SHARE = 20, 0.9


def centres_and_spreads(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(D,) means and (D,) standard deviations of (N, D) rows, without their wild cells."""
    centres, spreads = np.zeros((2, rows.shape[1]), rows.dtype)
    for column, values in enumerate(np.ascontiguousarray(rows.T)):
        away = np.abs(values - np.median(values))
        if away.any():
            values = values[
                away / _WILD <= np.quantile(away[away > 0], _USUAL_SHARE, method="lower")
            ]
        centres[column], spreads[column] = values.mean(), values.std()
    return centres, spreads
