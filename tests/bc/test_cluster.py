import numpy as np
import pytest
import torch

import rltoolkit as rl
from tests.bc.toys import compass
from tests.cluster import cluster, deadly_executor  # noqa: F401

pytestmark = pytest.mark.slow


def test_featurizing_to_disk_survives_a_killed_worker(deadly_executor, tmp_path):  # noqa: F811
    source = sorted(rl.sample("ntt").glob("*_000[1-5]_*"))
    local = rl.featurize(rl.load(source), delay=3)
    remote = rl.featurize(
        rl.scan(source), delay=3, to=tmp_path / "features", executor=deadly_executor
    )
    assert remote.spec == local.spec
    assert remote.episodes.equals(local.episodes)
    np.testing.assert_equal(remote.arrays(), local.arrays())


def test_loaded_episodes_can_be_featurized_on_workers(cluster, cases):  # noqa: F811
    demos = rl.load(cases / "altitude/game.pb")
    remote = rl.featurize(demos, executor=cluster.get_executor(pure=False), delay=0)
    np.testing.assert_equal(remote.arrays(), rl.featurize(demos, delay=0).arrays())


def test_a_sweep_survives_a_killed_worker(deadly_executor, tmp_path):  # noqa: F811
    parts = rl.Dataset.from_arrays(*compass(), delay=0).split()
    settings = {"grid": {"hidden": [8, 16]}, "seeds": [0, 1], "epochs": 3}
    local = rl.sweep(*parts, **settings)
    remote = rl.sweep(*parts, **settings, executor=deadly_executor, folder=tmp_path / "runs")
    for mine, theirs in zip(local, remote, strict=True):
        assert mine.config == theirs.config
        assert all(
            map(torch.equal, mine.policy.network.parameters(), theirs.policy.network.parameters())
        )
