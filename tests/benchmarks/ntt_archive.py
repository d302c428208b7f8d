"""A synthetic stand-in for the one known NTT collection: 17 episodes and 230,000 rows."""

import shutil

from rltoolkit._files.atomic import atomic_folder
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.scripted import ScriptedPlayer
from rltoolkit.games.ntt.sim.world import World

EPISODES, FRAMES = 17, 230_000
# The known collection's lines average 2 KB, which takes levels this crowded.
_STAGE = 8


def archive(scratch):
    folder = scratch / "ntt-archive"
    if not folder.exists():
        with atomic_folder(folder) as partial:
            for number in range(EPISODES):
                _record(partial, number)
    return folder


def tenfold_archive(scratch):
    folder = scratch / "ntt-archive-x10"
    if not folder.exists():
        with atomic_folder(folder) as partial:
            for copy in range(10):
                copied = shutil.copytree(archive(scratch), partial / str(copy))
                # A first row of its own keeps each run from being passed over as a duplicate.
                for first in copied.glob("*_part0000.jsonl"):
                    first.write_bytes(
                        first.read_bytes().replace(b'"gunangle":0', b'"gunangle":%d' % copy, 1)
                    )
    return folder


def _record(folder, number):
    world, player = World(number, stage=_STAGE), ScriptedPlayer(number, delay=6)
    recorder = Recorder(f"ntt_demo_synthetic_{number:04d}", original=True)
    for _ in range(-(-FRAMES // EPISODES)):
        given = [player.act(world)]
        recorder.record(world, given)
        me = world.players[0]
        me.health, me.ammo = me.max_health, (999, 255, *me.ammo[2:])  # So that the run lasts.
        if world.offer:
            world.choose(0)
        world.step(given)
    recorder.save(folder)
