"""A policy's or a run's folder beside other writers, other programs, kills and Ctrl+C."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import rltoolkit as rl
from rltoolkit._files import atomic
from rltoolkit.bc.train import Trainer
from rltoolkit.cli import main

quick = partial(rl.clone, epochs=2, hidden=8)


@pytest.mark.parametrize("lock", ["the folder", "a file"])
def test_writers_take_turns_and_a_reader_always_finds_a_policy(
    run, split, tmp_path, monkeypatch, lock
):
    if lock == "a file":
        monkeypatch.setitem(sys.modules, "fcntl", None)
    policies = run.policy, quick(*split).policy
    run.policy.save(tmp_path)

    def save_and_load(number):
        policies[number % 2].save(tmp_path)
        return rl.load_policy(tmp_path).network.recipe["hidden"]

    with ThreadPoolExecutor(3) as pool:  # Each has a handle of its own, as a process would.
        widths = list(pool.map(save_and_load, range(24)))
    assert all(each in ([32, 32], [8, 8]) for each in widths)
    assert len(list(tmp_path.glob("weights-*"))) == 1


def test_a_users_own_policy_json_is_left_alone(run, tmp_path):
    (tmp_path / "policy.json").write_bytes(b'{"Statement": []}')
    with pytest.raises(FileExistsError, match=r"policy\.json is not rltoolkit's"):
        run.policy.save(tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("*.*son")] == [b'{"Statement": []}']
    assert not list(tmp_path.glob("weights-*"))


@pytest.mark.parametrize("resume", [False, True])
def test_a_kill_during_the_first_write_leaves_a_folder_to_begin_in(split, tmp_path, resume):
    (tmp_path / ".partial-0123456789ab.json").write_bytes(b'{"form')
    quick(*split, folder=tmp_path, resume=resume)
    assert len(rl.Run.load(tmp_path).history) == 2


def test_a_file_that_is_open_in_excel_does_not_end_the_run(split, tmp_path, monkeypatch):
    replace = Path.replace

    def replace_unless_open(path, target):
        if target.name == "history.csv":
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(atomic, "_RETRY_SECONDS", ())
    with pytest.warns(UserWarning, match=r"history\.csv cannot be replaced.*The run goes on"):
        quick(*split, folder=tmp_path)
    stored = rl.Run.load(tmp_path)
    assert (stored.stopped, len(stored.history)) == ("finished", 2)


@pytest.mark.slow
def test_ctrl_c_in_the_command(cases, tmp_path, monkeypatch, capsys):
    train_epoch = Trainer.train_epoch

    def interrupted_in_the_second(trainer):
        if trainer.progress.history:
            raise KeyboardInterrupt
        train_epoch(trainer)

    command = ["train", str(cases / "ntt/chunked"), "--delay", "1", "--epochs", "2"]
    command += ["--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupted_in_the_second)
        assert main(command) == 130
    assert rl.Run.load(tmp_path).stopped == "interrupted"
    assert main(command) == 2
    assert "Pass --resume, or another folder" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:Training was interrupted")
def test_a_resumed_run_is_no_longer_interrupted(split, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    quick(*split, folder=tmp_path, callback=interrupt)
    quick(*split, folder=tmp_path, resume=True)
    assert rl.Run.load(tmp_path).stopped == "finished"
