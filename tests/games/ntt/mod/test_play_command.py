"""The mods' own source against real ``rltoolkit play`` and ``probe`` processes."""

import re
import signal
import sys
import time

import pytest

import rltoolkit as rl
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.things import Shot
from tests.games.ntt.mod.bridging import Bridged, command, read_until
from tests.games.ntt.mod.session import strike

pytestmark = pytest.mark.slow


@pytest.fixture
def play(tmp_path, arena_policy):
    """Starts the command on a game's folder, and plays until it has the controls."""
    arena_policy.save(tmp_path / "policy")
    started = []

    def play(game, *options):
        started.append(command("play", tmp_path / "policy", "--folder", game.folder, *options))
        read_until(started[-1], "Waiting")
        game.play_until_joined(started[-1])
        game.play_in_step(game.fps // 2)
        assert game.policy_plays
        return started[-1]

    yield play
    for process in started:
        process.kill()
        process.communicate()


def test_a_run_through_every_mishap(play, tmp_path):
    fps, reads_at = 60, "completion"  # The harder of the two games that test_bridge plays.
    folder = tmp_path / "données [1]/nt_bridge.mod"
    game = Bridged(folder, fps=fps, reads_at=reads_at)
    process = play(game, "--restart")

    game.pause(20, steps=True)
    game.disk.tears = True
    game.play(fps // 30)
    time.sleep(0.05)
    game.disk.tears = False
    game.disk.mend()
    game.play_in_step(6)
    game.disk.locked = {"actions.mail"}
    game.play_in_step(1)
    game.disk.locked = set()
    game.person = lambda frame: Input(2)
    game.play_in_step(10)
    assert game.person_has_controls
    game.person = lambda frame: Input()
    game.play_in_step(fps)
    assert game.policy_plays
    strike(game.world.players[0])
    game.play_in_step(2 + fps // 30)
    assert "Run 1 (death)" in read_until(process, "Run 1")
    assert re.search(r"round trip \d+ ms.* 0 of \d+ actions late", read_until(process, "late"))

    while game.seed == 0:
        game.play()
        time.sleep(0.01)
    game.play_until_joined(process)

    # A file that cannot be replaced, as on Windows while another program holds it.
    (folder / "actions.mail").unlink()
    (folder / "actions.mail").mkdir()
    game.play(fps // 2)
    assert game.person_has_controls
    (folder / "actions.mail").rmdir()
    game.play_in_step(fps // 2)
    assert game.policy_plays

    game = Bridged(folder, fps=fps, reads_at=reads_at, launch=999.0)  # The first was killed.
    game.play_until_joined(process)
    assert "Run 2 (the game fell silent)" in read_until(process, "Run 2")
    game.play_in_step(fps // 2)
    assert game.policy_plays

    process.kill()
    process.wait()
    game.play(fps // 2)
    assert game.person_has_controls
    game.unload("nt_bridge")
    assert len(rl.featurize(rl.load(folder, strict=True), delay=0)) == 10 * 30 // fps


@pytest.mark.skipif(sys.platform == "win32", reason="one process cannot send another Ctrl+C")
def test_ctrl_c_gives_the_controls_back_at_once_and_a_closed_game_ends_it(play, tmp_path):
    game = Bridged(tmp_path / "mod")
    process = play(game)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert "Run 1 (stopped)" in process.stdout.read()
    game.play(3)
    assert game.person_has_controls

    process = play(game, "--timeout", 2)
    assert process.wait() == 2
    assert "No new run was played" in process.stdout.read()


def test_runs_follow_one_another_unattended_and_are_listed(play, tmp_path):
    game = Bridged(tmp_path / "mod")
    game.world.enemies = []
    process = play(game, "--restart", "--runs", 3, "--patience", 4)
    game.world.points = 1
    game.world._leave_level()
    for _ in range(90):
        game.world.enemies = []  # Or a stray shot might score a kill.
        game.play_in_step(1)
    assert (len(game.world.mutations), game.policy_plays) == (1, True)
    me = game.world.players[0]
    game.world.shots += (Shot(99, "Bandit", me.x, me.y, 0.1, 0, 99),)
    while process.poll() is None:
        game.world.enemies = []
        game.play_in_step(1, patience=2)
    table = process.stdout.read().splitlines()[-4:-1]
    assert [row.split() for row in table] == [
        ["1", "1-2", "0", "death", "EnemyBullet1"],
        ["2", "1-1", "0", "stuck"],
        ["3", "1-1", "0", "stuck"],
    ]
    game.unload("nt_bridge")
    assert rl.load(game.folder).summary()["ending"].tolist() == ["death", "stuck", "unload"]
