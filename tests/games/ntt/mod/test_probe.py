"""The probe mod's own source, in games that differ in what NTT's documents leave open."""

import json

import pytest

from rltoolkit.cli import main
from rltoolkit.games.ntt.bridge import probe
from rltoolkit.games.ntt.constants import Input
from tests.games.ntt.mod.bridging import Bridged
from tests.games.ntt.mod.gml import GmlError


class Probed(Bridged):
    """With a person who does as the screen says. An error ends a mod's step, as in NTT."""

    steps_in_pause = True

    def __init__(self, folder, **options):
        super().__init__(folder, name="nt_probe", **options)
        self.person = lambda frame: Input(2) if "HOLD ONE" in self.shown else Input()

    def play(self, frames=1):
        if "PAUSE" in self.shown and not self.state["paused_frames"]:
            self.pause(10, steps=self.steps_in_pause)
        super().play(frames)
        self.player_variables = {"roll": self.obeyed[0].spec}

    def _step(self):
        try:
            super()._step()
        except GmlError as error:
            self.chat.append(str(error))


def explained(game, monkeypatch, capsys):
    monkeypatch.setattr(probe, "time", game)
    status = main(["probe", "--folder", str(game.folder)])
    assert game.monotonic() < 45
    game.play()
    assert "DONE" in game.shown
    assert game.person_has_controls
    found = {each.trial: each for each in probe.findings_of(game.folder / "probe.json")}
    problems = {trial for trial, each in found.items() if each.verdict != "ok"}
    assert status == bool(problems)
    return " ".join(capsys.readouterr().out.split()), problems


@pytest.mark.parametrize(
    ("fps", "reads_at", "told"),
    [
        (30, "request", "load is requested. Clone with a delay of 3"),
        (60, "completion", "completes"),
    ],
)
def test_a_game_that_is_as_assumed(tmp_path, monkeypatch, capsys, fps, reads_at, told):
    text, problems = explained(Probed(tmp_path, fps=fps, reads_at=reads_at), monkeypatch, capsys)
    assert problems == set()
    assert told in text
    assert "pushes by 3.00" in text


def test_a_game_that_is_not(tmp_path, monkeypatch, capsys):
    def unknown(*_):
        raise GmlError("not in this build")

    game = Probed(tmp_path, functions={"buffer_load": unknown, "player_fire": lambda aim: 0})
    game.world.physics.push = 2.0
    game.steps_in_pause = False
    text, problems = explained(game, monkeypatch, capsys)
    assert problems == {"walk", "fire"}
    assert "Pass --push 2.00" in text
    assert "raised an error" in text


def test_an_unfinished_or_damaged_report(tmp_path, capsys):
    game = Probed(tmp_path)
    game.play(160)
    report = tmp_path / "probe.json"
    report.write_bytes(b"\xef\xbb\xbf" + report.read_bytes().replace(b"\n", b"\r\n"))
    assert main(["probe", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert "Start `rltoolkit probe` first" in text
    assert "portal       not measured" in text
    document = json.loads(report.read_bytes())
    for change, told in (({"version": 2}, "version"), ({"findings": {"row": 3}}, "probe again")):
        report.write_text(json.dumps(document | change), "utf-8")
        assert main(["probe", str(report)]) == 2
        assert told in capsys.readouterr().err
