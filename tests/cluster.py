"""A real Dask cluster for tests: two worker processes on loopback.

Import the fixtures where they are needed: ``from tests.cluster import cluster, deadly_executor``.
"""

import logging
import os
import signal
from concurrent.futures import Executor

import pytest


@pytest.fixture
def cluster():
    """A `distributed.Client`. Use ``.get_executor(pure=False)`` or ``.scheduler.address``.

    Each test has its own, since Dask does not always replace a worker that was killed.
    """
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            dashboard_address=None,
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def deadly_executor(cluster, tmp_path):
    """The cluster's executor, except that the worker that ends the second task is killed.

    It dies before it can hand the result over. The test fails if no worker was killed.
    """
    grave = tmp_path / "a worker was killed"
    yield _Deadly(cluster.get_executor(pure=False), grave)
    assert grave.exists()


class _Deadly(Executor):
    def __init__(self, executor, grave):
        self._executor, self._grave, self._submitted = executor, grave, 0

    def submit(self, function, /, *args, **kwargs):
        self._submitted += 1
        if self._submitted == 2:
            return self._executor.submit(_die_once, self._grave, function, args, kwargs)
        return self._executor.submit(function, *args, **kwargs)


def _die_once(grave, function, args, kwargs):
    result = function(*args, **kwargs)
    if not grave.exists():
        grave.touch()
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return result
