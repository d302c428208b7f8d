import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.places import CASES

# Networks this small gain nothing from threads, which crawl when another process wants a core.
# One thread also gives the same weights whatever the number of cores. Notebooks inherit it.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A bar appears only when work is slow, so it would make a command's output depend on the machine.
os.environ["TQDM_DISABLE"] = "1"

# Seeded, and never timed: a busy machine must not fail a property.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cases():
    """The folder of small synthetic recordings whose right answers are known."""
    return CASES


@pytest.fixture(scope="session")
def third_party():
    """The folder of real third-party data, which is not ours to commit."""
    folder = os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA")
    if not folder:
        pytest.skip("set RLTOOLKIT_THIRD_PARTY_DATA to the folder of third-party data")
    return Path(folder)


@pytest.fixture
def clean_registry(monkeypatch):
    """Forgets the games that the test registers."""
    monkeypatch.setattr("rltoolkit.loading.registry._registered", {})
