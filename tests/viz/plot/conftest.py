import warnings

import matplotlib
import pytest

import rltoolkit as rl
from rltoolkit.viz.plot import style
from tests.viz.plot import episodes


@pytest.fixture(autouse=True)
def _no_windows_and_no_warnings():
    with style.off_screen(), warnings.catch_warnings():
        # Such as matplotlib's for a missing glyph or a collapsed layout, and NumPy's for a NaN.
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", matplotlib.MatplotlibDeprecationWarning)
        warnings.simplefilter("ignore", rl.DataWarning)
        yield


@pytest.fixture(scope="session")
def match():
    return episodes.match()


@pytest.fixture(scope="session")
def run(cases):
    return rl.load(cases / "ntt" / "chunked")[0]


@pytest.fixture(scope="session")
def damaged(cases):
    """Frames 60 to 119 of its 130 are missing."""
    with pytest.warns(rl.DataWarning):
        return rl.load(cases / "ntt" / "damaged")[0]
