import pytest

import rltoolkit as rl
from tests.bc.toys import compass


@pytest.fixture(scope="session")
def split():
    return rl.Dataset.from_arrays(*compass(), delay=0).split()


@pytest.fixture(scope="session")
def run(split):
    return rl.clone(*split, epochs=12, hidden=32)


@pytest.fixture(scope="session")
def ntt():
    return rl.load(rl.sample("ntt"))[:4]


@pytest.fixture(scope="session")
def ntt_split(ntt):
    return rl.featurize(ntt, delay=6, history=2).split()


@pytest.fixture(scope="session")
def ntt_policy(ntt_split):
    return rl.clone(*ntt_split, epochs=2, hidden=32).policy


@pytest.fixture(scope="session")
def coarse_policy(ntt):
    """It sees the arena as the original recorder would."""
    parts = rl.featurize(ntt[:2], delay=6, recorder="original").split()
    return rl.clone(*parts, epochs=1, hidden=8).policy
