"""Recordings of the scripted player: the NTT sample, and any other that tests need."""

from __future__ import annotations

from pathlib import Path

from rltoolkit._progress import progress
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.scripted import HUMAN_DELAY_SECONDS, ScriptedPlayer
from rltoolkit.games.ntt.sim.things import Physics
from rltoolkit.games.ntt.sim.world import World

_SAMPLE_RUNS = 30
# Far from the small seeds that people give `rollout`, so that a policy is tested on new levels.
_FIRST_SEED = 52_310_000


def record_run(
    folder: Path,
    number: int,
    *,
    seconds: float = 60,
    physics: Physics | None = None,
    delay: int | None = None,
    original: bool = False,
    stage: int = 1,
) -> list[Input]:
    """Write run ``number`` into ``folder``, and return the input truly given at each frame.

    ``delay`` is the player's reaction time in frames; by default, a person's. ``original`` writes
    the original recorder's format in place of ours.
    """
    world = World(_FIRST_SEED + number, physics, stage=stage)
    fps = world.physics.fps
    delay = round(HUMAN_DELAY_SECONDS * fps) if delay is None else delay
    player = ScriptedPlayer(_FIRST_SEED + number, delay)
    recorder = Recorder(f"ntt_demo_synthetic_{number:04d}", original=original)
    given = []
    while True:
        given.append(player.act(world))
        recorder.record(world, given[-1:])
        if world.over or len(given) >= seconds * fps:
            break
        if world.offer:
            world.choose(player.choose(world.offer))
        world.step(given[-1:])
    recorder.finish("death" if world.over else "quit")
    recorder.save(folder)
    return given


def write_sample(folder: Path) -> None:
    for number in progress(range(1, _SAMPLE_RUNS + 1), "Making the sample", "run"):
        record_run(folder, number)
    note = "Synthetic: a scripted player in rltoolkit's arena, not Nuclear Throne.\n"
    (folder / "README.txt").write_text(note, encoding="utf-8")
