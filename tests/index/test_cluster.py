import shutil
import sys

import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from tests.cluster import cluster, deadly_executor  # noqa: F401
from tests.index.contents import assert_same_contents

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture(scope="module")
def archive(cases, tmp_path_factory):
    folder = shutil.copytree(cases, tmp_path_factory.mktemp("cluster") / "archive")
    shutil.make_archive(folder / "old", "zip", cases / "altitude")
    (folder / "broken.pb").write_bytes(b"")
    return folder


@pytest.fixture(scope="module")
def local(archive):
    index = rl.Index(archive.parent)
    index.add(archive)
    return index


@pytest.mark.slow
def test_the_command_on_a_cluster_gives_the_local_index(cluster, archive, local, tmp_path):
    def tasks_done():
        return sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before, address = tasks_done(), cluster.scheduler.address
    assert main(["index", str(archive), "--index", str(tmp_path), "--scheduler", address]) == 0
    assert tasks_done() - before == local.add(archive).skipped
    assert_same_contents(rl.Index(tmp_path), local)


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(deadly_executor, archive, local, tmp_path):
    index = rl.Index(tmp_path)
    index.add(rl.scan(archive), executor=deadly_executor)
    assert_same_contents(index, local)


def test_without_dask_the_command_names_the_extra(cases, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["index", str(cases), "--index", str(tmp_path), "--scheduler", "unused"]) == 2
    assert 'pip install ".[dask]"' in capsys.readouterr().err
