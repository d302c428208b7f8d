"""The bridge mod in the tests' game, with Python beside it: in this process, or in its own."""

import subprocess
import sys
import time

from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.things import Physics
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.mod.game import Game
from tests.places import ROOT

SWITCHES = ("canwalk", "canaim", "canfire")


class Bridged(Game):
    """It also stands in for the ``time`` module: each sleep plays a frame, and nothing waits.

    Attributes:
        person: a function from the frame to the person's input.
        frames: those played since the launch.
        running: false while the game is closed or hung, when only time passes.
    """

    def __init__(self, folder, seed=0, fps=30, name="nt_bridge", **options):
        super().__init__(folder, World(seed, Physics(fps=fps)), name=name, **options)
        self.seed, self.fps, self.frames, self.running = seed, fps, 0, True
        self.person = lambda frame: Input()

    def play(self, frames=1):
        for _ in range(frames):
            if self.restart_asked:
                self.seed += 1
                self.restart(World(self.seed, self.world.physics))
            if self.running:
                self.frame([self.person(self.frames)])
            self.frames += 1

    def sleep(self, seconds):
        self.play()

    def monotonic(self):
        return self.frames / self.fps

    perf_counter = monotonic

    @property
    def state(self):
        return self.mod.names["global"]

    @property
    def policy_plays(self):
        return self.state["policy_action"] is not None

    @property
    def person_has_controls(self):
        return all(self.switch(name) for name in SWITCHES) and not self.switch("usespec")

    @property
    def shown(self):
        return " ".join(text for kind, text in self.drawn if kind == "text")

    def answered(self):
        """Whether Python's letter answers the newest tick."""
        try:
            words = (self.folder / "actions.mail").read_text("utf-8").split()
        except OSError:
            return False
        return words[:2] == [self.state["name"], f"{self.state['tick']:.0f}"]

    def play_in_step(self, frames, patience=30):
        """Let Python answer each tick, so that a busy machine changes nothing."""
        for _ in range(frames):
            self.play()
            deadline = time.monotonic() + patience
            while self.state["recording"] and not self.answered() and time.monotonic() < deadline:
                time.sleep(0.001)

    def play_until_joined(self, process):
        while not self.answered():
            assert process.poll() is None, process.stdout.read()
            self.play_in_step(1, patience=0.2)

    def play_in_real_time(self, until):
        """A frame that is behind is not made up for, as in the game."""
        due = time.monotonic()
        while not until():
            self.play()
            due = max(due + 1 / self.fps, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))


def command(*arguments):
    """A real ``rltoolkit`` process, with what it prints in ``stdout``."""
    return subprocess.Popen(
        [sys.executable, "-m", "rltoolkit", *map(str, arguments)],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def read_until(process, words):
    """What it prints, up to a line with these words."""
    text = ""
    while words not in text:
        line = process.stdout.readline()
        assert line, text
        text += line
    return text
