import json
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from rltoolkit.games import xenon
from rltoolkit.games.ntt.sim.env import ArenaEnv
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.xenon import driver
from tests.games.xenon.folders import load_one, write, write_run


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def campaign(*arguments):
    return main(["campaign", *map(str, arguments)])


def play(name, *flags, status=0):
    assert campaign("run", name, "--minimum-free-gb", 0, *flags) == status
    return load_one(f"runs/{name}.validation", game="xenon") if status != 2 else None


def on_decision(monkeypatch, number, happening):
    decide, calls = ArenaEnv.scripted_action, iter(range(10**6))

    def interfering(env):
        if next(calls) == number:
            happening()
        return decide(env)

    monkeypatch.setattr(ArenaEnv, "scripted_action", interfering)


def test_a_run_writes_a_campaign_and_a_replay_of_it(tmp_path, capsys):
    run = play("a", "--level", 12, "--lives", 2, "--checkpoint-interval", 100, "--frames", 5000)
    assert (run.meta["stop_reason"], run.meta["synthetic"], run.fps) == ("out_of_lives", True, 30)
    assert xenon.lives(run).lives_left.tolist() == [1, 0]
    assert xenon.damage(run).damage.sum() >= 16 and "unknown" not in set(xenon.damage(run).source)
    assert (run.steps.decision_ms[:-1] > 0).all()
    assert {"start", "periodic", "life-lost", "stop"} <= set(xenon.checkpoints(run).label)
    report = (tmp_path / "runs/a.validation/report.md").read_text(encoding="utf-8")
    assert "lost a life, 1 left" in report and "lost a life, 1 left" in capsys.readouterr().out
    again = xenon.rederive(run).events
    assert again[["frame", "type", "damage"]].equals(run.events[["frame", "type", "damage"]])
    first, replay = rl.load("runs", strict=True)
    assert (first.game, replay.game, replay.frames) == ("xenon", "ntt", run.frames)
    assert (replay.steps.x - run.steps.x).abs().max() < 0.02


def test_decision_time_is_measured(monkeypatch):
    on_decision(monkeypatch, 5, lambda: time.sleep(0.06))
    run = play("a", "--frames", 30, "--slow-frame-ms", 50)
    assert run.steps.decision_ms[5] >= 50
    periods = xenon.slowdowns(run)
    assert ((periods.start_frame <= 5) & (periods.last_slow_frame >= 5)).any()


def test_resuming_starts_a_new_run_from_the_saved_state(tmp_path):
    first = play("a", "--frames", 200)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    second = play(
        "b", "--resume", "runs/a.validation/checkpoints/L1-f150-periodic.sav", "--frames", 9
    )
    state = ["frame", "level", "x", "y", "health", "lives", "enemies", "score"]
    assert second.steps[state].iloc[0].tolist() == first.steps[state].iloc[150].tolist()
    assert play("c", "--resume", "a", "--stop-at-level", 2).first_frame == 199
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["taken"], "never overwritten"),
        (["../out"], "cannot name a run"),
        (["events"], "cannot name a run"),
        (["a", "--frames", 0], "frames must be 1 or more"),
        (["a", "--slow-frame-ms", "nan"], "slow_frame_ms must be"),
        (["a", "--minimum-free-gb", 1e9], "under the reserve"),
        (["a", "--resume", "xenon.sav"], "resume only in its emulator"),
        (["a", "--resume", "newer.sav"], "Upgrade"),
        (["a", "--resume", "broken.sav"], "saved game is damaged"),
        (["a", "--resume", "dead.sav"], "no life left"),
        (["a", "--resume", "nobody"], "which has: taken"),
        (["a", "--resume", "dead.sav", "--level", 2], "has its own level"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, capsys, arguments, message):
    saves = {
        "xenon.sav": "\x01\x02",
        "newer.sav": {"rltoolkit_save": 4},
        "broken.sav": {"rltoolkit_save": 1, "lives": 1, "world": {}},
        "dead.sav": {"rltoolkit_save": 1, "lives": 0},
    }
    write(tmp_path, {**saves, "runs/taken.validation/manifest.json": {}})
    before = set(tmp_path.rglob("*"))
    play(*arguments, status=2)
    assert message in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before


def assert_saved_at_the_end(run, reason):
    last = xenon.checkpoints(run).iloc[-1]
    assert (run.meta["stop_reason"], last.label) == (reason, "stop")
    save = json.loads(Path(f"runs/{run.name}.validation/{last.path}").read_bytes())
    assert save["world"]["frame"] == last.frame == run.steps.frame.iloc[-1]


def test_ctrl_c_saves_and_stops(monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    on_decision(monkeypatch, 40, lambda: signal.raise_signal(signal.SIGINT))
    run = play("a", status=130)
    assert run.frames == 41 and signal.getsignal(signal.SIGINT) is handler
    assert_saved_at_the_end(run, "interrupted")


def test_low_disk_saves_and_stops(monkeypatch):
    on_decision(monkeypatch, 40, lambda: monkeypatch.setattr(driver, "_free_gb", lambda _: -1))
    assert_saved_at_the_end(play("a", status=1), "low_disk")


def test_a_failing_policy_leaves_a_save_of_its_frame(monkeypatch):
    on_decision(monkeypatch, 7, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        play("a")
    run = load_one("runs/a.validation", game="xenon")
    assert run.frames == 8 and "ZeroDivision" in run.meta["documents"]["result"]["error"]
    assert_saved_at_the_end(run, "error")


def test_after_kill_9_the_folder_loads_and_resumes(tmp_path):
    flags = ["--lives", "1000", "--checkpoint-interval", "20", "--minimum-free-gb", "0"]
    command = [sys.executable, "-m", "rltoolkit", "campaign", "run", "a", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tmp_path.rglob("L*.sav"))) < 8:
            time.sleep(0.01)
        process.kill()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rl.DataWarning)  # A line may have been cut.
        run, replay = rl.load("runs/a.validation")
    assert run.meta["stop_reason"] is None and run.frames > 100
    assert run.frames - 61 <= replay.frames <= run.frames
    resumed = play("b", "--resume", "a", "--frames", 50)
    assert resumed.frames == 50 and 0 < run.frames - resumed.first_frame < 60
    assert resumed.steps.x[0] == run.steps.x[resumed.first_frame]


@pytest.mark.slow
def test_a_cloned_policy_plays_and_is_resumed(tmp_path):
    for number in (1, 2):
        record_run(tmp_path / "demos", number, seconds=10)
    train, val = rl.featurize(rl.load("demos"), fps=15, delay=0).split(0.5, seed=0)
    rl.clone(train, val, epochs=1).policy.save("policy")
    run = play("a", "--policy", "policy", "--frames", 40)
    assert run.steps.decision_ms.count() == 20
    manifest = play("b", "--resume", "a", "--frames", 5).meta["documents"]["manifest"]
    assert manifest["policy"] == str((tmp_path / "policy").resolve())


def test_pushing_at_a_wall_in_the_arena_is_a_stall(monkeypatch):
    monkeypatch.setattr(ArenaEnv, "scripted_action", lambda _: [4, 0, 0, 0, 0, 0])
    stalls = xenon.wall_stalls(play("a", "--frames", 300, "--stall-frames", 40))
    assert len(stalls) and (stalls.frame - stalls.start_frame == 39).all()


def test_the_commands_read_a_xenon_folder(tmp_path, capsys):
    write_run(tmp_path / "runs")
    assert campaign("slowdowns", "full-01") == 0
    assert capsys.readouterr().out.split("\n")[1].split()[:6] == [
        *("1", "unfinished", "1", "13", "14", "250.25")
    ]
    assert campaign("checkpoints", "runs/full-01.validation", "--before", 17) == 0
    assert (
        capsys.readouterr().out
        == f"{tmp_path / 'runs/full-01.validation/checkpoints/L1-f11.sav'}\n"
    )
    assert campaign("checkpoints", "full-01") == 0
    assert "shop-entry" in capsys.readouterr().out
    assert campaign("profile", "full-01", "--to-frame", 13, "--top", 1) == 0
    assert capsys.readouterr().out.split()[-4:] == ["13", "1", "évasion", "150"]
    assert campaign("profile", "full-01", "--key", "decision_ms=page", "--top", 1) == 0
    assert capsys.readouterr().out.split()[-1] == "1"


def test_compare_exits_with_1_on_a_regression(capsys):
    shutil.copytree(rl.sample("xenon"), "runs")
    assert campaign("compare", "baseline", "candidate") == 1
    out = capsys.readouterr().out
    assert "wall stalls" in out and "resume from" in out
    assert campaign("compare", "baseline", "baseline") == 0
    assert campaign("compare", "baseline", "runs") == 2
