"""The client, against `rltoolkit bot-server` and against small servers that misbehave."""

import codecs
import contextlib
import dataclasses
import gc
import os
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from xml.etree import ElementTree

import pytest

from rltoolkit import FormatError
from rltoolkit.cli import main
from rltoolkit.games.altitude import Bot, BotConfig, BotServer
from rltoolkit.games.altitude.bot import client as bot
from rltoolkit.games.altitude.schema import Controls
from rltoolkit.games.altitude.sim.server import start_match
from rltoolkit.games.altitude.stream import iter_updates

needs_fifos = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no FIFOs")

STAND_IN = [sys.executable, "-m", "rltoolkit", "bot-server"]
DUEL = BotConfig([Bot("me"), Bot("Zoë <&>", 4, "expert", "biplane", red=1)])


@pytest.fixture
def run_folders(tmp_path, monkeypatch):
    """Where clients make their run folders. It must be empty afterwards."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def fake_server(body):
    """A command for a server that runs ``body``; ``connect()`` opens the pipes and says hello."""
    prelude = """
        import os, subprocess, sys, time
        os.chdir(os.environ["SERVER_RUNTIME"])
        def connect():
            pipes = open("command", "rb", 0), open("update", "wb", 0)
            pipes[1].write(b"\\0")
            return pipes
    """
    return [sys.executable, "-S", "-c", textwrap.dedent(prelude).strip() + "\n" + body]


def plane_of(update, owner):
    return next(thing for thing in update.objects if thing.type < 5 and thing.owner == owner)


def test_config_is_the_servers_xml(tmp_path):
    config = dataclasses.replace(DUEL, instant_respawn=True, goals_per_round=3)
    root = ElementTree.parse(config.write(tmp_path / "config.xml")).getroot()
    assert (root.tag, root.attrib) == (
        "Config",
        {"map": "ball_grotto", "record": "false", "connect": "true"}
        | {"instantRespawn": "true", "goalsPerRound": "3"},
    )
    assert root.findall("bots/BotInstance")[1].attrib == (
        {"nick": "Zoë <&>", "team": "4", "type": "EXPERT", "plane": "BIPLANE"}
        | {"red": "1", "green": "0", "blue": "0"}
    )
    assert BotConfig.read(tmp_path / "config.xml") == config


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"\n\n{text}\0\0".encode(),
        lambda text: text.replace("true", "True").replace("<Config", '<Config new="1"').encode(),
    ],
)
def test_config_as_editors_save_it(tmp_path, resave):
    path = DUEL.write(tmp_path / "config.xml")
    path.write_bytes(resave(path.read_text(encoding="utf-8")))
    assert BotConfig.read(path) == DUEL


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<Config>", "line 1"),
        ("<Server/>", "found <Server>"),
        ('<Config record="yes"/>', "record must be true or false"),
        ('<Config><bots><BotInstance team="red"/></bots></Config>', "BotInstance 1: team must"),
        ('<Config><bots><BotInstance plane="UFO"/></bots></Config>', "LOOPY, BOMBER"),
    ],
)
def test_bad_config_names_the_place(tmp_path, text, message):
    (tmp_path / "bad.xml").write_text(text, encoding="utf-8")
    with pytest.raises(FormatError, match=f"bad.xml.*{message}"):
        BotConfig.read(tmp_path / "bad.xml")


@needs_fifos
def test_client_flies_the_stand_in_and_it_records(tmp_path, run_folders):
    config = dataclasses.replace(DUEL, record=True, clear_distances=True)
    with BotServer(STAND_IN, config, home=tmp_path, timeout=300) as server:
        updates = [server.first_update]
        updates += [server.step(Controls.LEFT) for _ in range(5)]
        updates += [server.step({0: Controls.PRIMARY}) for _ in range(5)]
        assert [path.name for path in run_folders.glob("*/*")] == ["config.xml"]
    assert server._process.returncode == 0
    with pytest.raises(ConnectionError, match="stopped"):
        server.step()

    assert "synthetic" in updates[0].events[0].map_load.server
    assert [event.set_player.name for event in updates[0].events[1:]] == ["me", "Zoë <&>"]
    angles = [plane_of(update, 0).angle for update in updates]
    assert (angles[5] - angles[0]) % 3600 == 300
    assert angles[10] == angles[5]
    assert any(thing.type == 21 and thing.owner == 0 for thing in updates[10].objects)
    assert list(iter_updates(next(tmp_path.glob("recordings/*.pb")), strict=True)) == updates

    rays = plane_of(updates[0], 0).clear_distances
    assert len(rays) == 180
    assert not plane_of(updates[0], 1).clear_distances
    behind = plane_of(updates[0], 0).position_x / 2
    assert min(rays[70:110]) == pytest.approx(behind, abs=1)


@needs_fifos
@pytest.mark.slow
def test_terminated_stand_in_finishes_its_replay(tmp_path, run_folders):
    config = dataclasses.replace(DUEL, record=True)
    with BotServer(STAND_IN, config, home=tmp_path, timeout=300) as server:
        server.step()
        server._process.terminate()
        server._process.wait()
        with pytest.raises(ConnectionError, match=r"(?s)exited with status 0.*Played 2 ticks"):
            server.step()
    assert len(list(iter_updates(next(tmp_path.glob("recordings/*.pb")), strict=True))) == 2


@needs_fifos
@pytest.mark.slow
def test_stand_in_refuses_keys_for_its_own_bot(run_folders):
    server = BotServer(STAND_IN, DUEL, timeout=300)
    with pytest.raises(ConnectionError, match="bot 1 is not CONTROLLED"):
        server.step({1: Controls.UP})


def test_with_no_controller_it_plays_to_the_goals(tmp_path, capsys):
    bots = [Bot("a", 6, "EXPERT"), Bot("b", 3, "EASY")]
    config = BotConfig(bots, record=True, connect=False, goals_per_round=2).write(
        tmp_path / "c.xml"
    )
    for _ in range(2):
        assert main(["bot-server", str(config), "--out", str(tmp_path)]) == 0
    assert "blue 2" in capsys.readouterr().out
    first, _ = tmp_path.glob("*.pb")
    events = [event for update in iter_updates(first, strict=True) for event in update.events]
    assert sum(event.goal.who_scored[:1] == [0] for event in events) == 2


def test_command_explains_what_it_lacks(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("SERVER_RUNTIME", raising=False)
    config = str(DUEL.write(tmp_path / "config.xml"))
    assert main(["bot-server", config]) == 2
    assert "SERVER_RUNTIME is not set" in capsys.readouterr().err
    assert main(["bot-server", config, "--runtime", str(tmp_path)]) == 2
    assert "is not a FIFO" in capsys.readouterr().err
    with pytest.raises(ValueError, match="two teams"):
        start_match(BotConfig([Bot("a", 3), Bot("b", 4), Bot("c", 5)]), 0)


@needs_fifos
def test_missing_server(tmp_path, run_folders):
    with pytest.raises(FileNotFoundError, match="no bot server program"):
        BotServer(tmp_path / "server", DUEL)
    (tmp_path / "server").touch()
    with pytest.raises(PermissionError, match="chmod"):
        BotServer(tmp_path / "server", DUEL)


@needs_fifos
def test_the_home_is_found_beside_bin_and_checked_before_the_start(tmp_path, monkeypatch):
    monkeypatch.delenv("ALTI_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    program, home = tmp_path / "my game/bin/server", tmp_path / "my game/alti_home"
    for folder in program.parent, home / "maps":
        folder.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "started in $ALTI_HOME"', encoding="utf-8")
    program.chmod(0o700)
    (link := tmp_path / "link").symlink_to(program)
    with pytest.raises(FileNotFoundError, match="alti_home, lacks the game's resources, data"):
        BotServer(program, DUEL)
    for name in "resources", "data":
        (home / name).mkdir()
    for command in program, link:
        with pytest.raises(ConnectionError, match=r"started in .*my game/alti_home$"):
            BotServer(command, DUEL)
    monkeypatch.setenv("ALTI_HOME", "unmade")
    with pytest.raises(FileNotFoundError, match="unmade, lacks"):
        BotServer(program, DUEL)
    with pytest.raises(ConnectionError, match="started in"):
        BotServer(program, DUEL, home=home)
    with pytest.raises(ConnectionError, match=r"(?s)status 1.*unmade, lacks"):
        BotServer(fake_server("sys.exit(1)"), DUEL)


@needs_fifos
@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("sys.exit('no such map')", ConnectionError, "status 1 before it could open.*no such map"),
        ("time.sleep(60)", TimeoutError, "did not open its command pipe"),
        ("pipe = open('command'); time.sleep(60)", TimeoutError, "did not .* raise timeout="),
        ("c, u = connect(); c.read(1); time.sleep(60)", TimeoutError, "did not .* raise timeout="),
        ("c, u = connect(); c.read(1); os.kill(os.getpid(), 9)", ConnectionError, "signal 9"),
        ("c, u = connect(); c.read(1); u.write(b'\\x09ab')", ConnectionError, "status 0"),
        ("c, u = connect(); c.read(1); u.write(b'\\1\\7')", ConnectionError, "not an Update"),
        ("c, u = connect(); c.read(1); u.write(b'\\xff' * 12)", ConnectionError, "limit"),
    ],
)
def test_failing_server_gives_a_clear_error(run_folders, body, error, message):
    timeout = 0.7 if error is TimeoutError else 60
    with pytest.raises(error, match=f"(?s){message}"):
        BotServer(fake_server(body), DUEL, timeout=timeout).step()


@needs_fifos
def test_stubborn_server_and_its_child_are_killed(run_folders, monkeypatch):
    monkeypatch.setattr(bot, "_GRACE", 0.05)
    # The child holds the update pipe open, so the pipe's end shows that the child is gone too.
    body = "u = open('update', 'wb'); subprocess.Popen(['sleep', '60'], stdout=u)\n"
    server = BotServer(fake_server(body + "pipes = connect(); time.sleep(60)"), DUEL)
    process = server._process
    with os.fdopen(os.dup(server._updates), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)
        del server
        gc.collect()
        assert process.returncode == -signal.SIGKILL
        assert select.select([pipe], [], [], 30)[0]
        assert pipe.read() == b""


@needs_fifos
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["raise SystemExit", "os.kill(os.getpid(), 9)"])
def test_a_client_that_never_closes_leaves_no_server_or_fifo(tmp_path, ending):
    code = f"""
import os
from rltoolkit.games.altitude import Bot, BotConfig, BotServer
server = BotServer({STAND_IN!r}, BotConfig([Bot("me")], record=True), timeout=300)
server.step()
{ending}
"""
    variables = {**os.environ, "TMPDIR": str(tmp_path), "ALTI_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=variables, check=False)
    assert not any(path.is_fifo() for path in tmp_path.rglob("*"))
    # The replay gets its gzip trailer only as the server leaves.
    (replay,) = tmp_path.glob("recordings/*.pb")
    for _ in range(600):
        with contextlib.suppress(FormatError):
            if len(list(iter_updates(replay, strict=True))) == 2:
                return
        time.sleep(0.05)
    pytest.fail("the server outlived its client")
