"""A clone plays whole runs of the tests' game, unattended, through the bridge mod's own source.

The teacher is the arena's scripted player, with its delay of 200 ms. The clone has default settings
and learns from 90 of its runs of a minute, which is an hour and a half. A real
``rltoolkit play --restart --runs 20`` then plays, and nobody touches a key. The game waits for
each of Python's answers, so a busy machine changes nothing. It ends in a win after four levels. The
teacher plays the same 20 seeds in the arena. Each figure is read from the recordings.

A better weapon is one that lay in a level with a higher tier than the one then in hand. It counts
as picked up if the player leaves that level, or dies, with that tier or more. The favourite is the
teacher's best of all mutations.
"""

import numpy as np

import rltoolkit as rl
from rltoolkit.games.ntt.constants import option_name
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.ntt.sim.scripted import ScriptedPlayer
from rltoolkit.games.ntt.sim.world import MUTATIONS, World
from tests.benchmarks.measure import Figure
from tests.games.ntt.mod.bridging import Bridged, command, read_until

DEMONSTRATIONS, RUNS, LEVELS, SEED = 90, 20, 4, 0


def cloned(scratch, seed=SEED, count=DEMONSTRATIONS):
    if not (folder := scratch / f"whole-runs-{count}-{seed}").exists():
        if not (shown := scratch / f"whole-runs-shown-{count}").exists():
            for number in range(1, count + 1):
                record_run(shown, number)
        rl.clone(*rl.featurize(rl.load(shown)).split(seed=seed), seed=seed).policy.save(folder)
    return folder


class Finite(Bridged):
    levels = LEVELS

    def frame(self, inputs):
        if self.world.stage > self.levels:
            self.screen("PlayerSit")
        else:
            super().frame(inputs)


def unattended(policy, game, runs):
    """What the command printed."""
    process = command("play", policy, "--folder", game.folder, "--restart", "--runs", runs)
    try:
        text = read_until(process, "Waiting")
        game.play_until_joined(process)
        while process.poll() is None:
            # The command prints little, so its pipe never fills.
            game.play_in_step(1, patience=2)
        return text + process.stdout.read()
    finally:
        process.kill()


def taught(folder, seeds):
    for seed in seeds:
        world, player = World(seed), ScriptedPlayer(seed, 6)
        recorder = Recorder(f"ntt_demo_teacher_{seed:04}", original=False)
        while not world.over and world.stage <= LEVELS:
            recorder.record(world, given := [player.act(world)])
            if world.offer:
                world.choose(player.choose(world.offer))
            world.step(given)
        recorder.finish("death" if world.over else "win")
        recorder.save(folder)
    return rl.load(folder)


def scores(demos):
    """Levels passed in each run; and true or false for each better weapon and each favourite."""
    levels, picked, favoured = [], [], []
    for episode in demos:
        steps = episode.steps.dropna(subset="tier").set_index("frame")
        levels.append((episode.events["type"] == "level").sum() + (episode.meta["ending"] == "win"))
        lying = episode.entities.dropna(subset="tier").join(
            steps[["tier", "hard"]], "frame", rsuffix="_held"
        )
        last = steps.groupby("hard")["tier"].last()
        best = lying.query("tier > tier_held").groupby("hard")["tier"].max()
        picked += (last[best.index] >= best).tolist()
        if "choices" in episode.table_names:
            choices = episode.table("choices")
            favoured += choices["taken"][
                choices["option"] == option_name("mutation", MUTATIONS[0])
            ].tolist()
    return map(np.array, (levels, picked, favoured))


def run(scratch):
    game = Finite(scratch / "whole-runs-played")
    if not game.folder.joinpath("table.txt").exists():
        text = unattended(cloned(scratch), game, RUNS)
        game.folder.joinpath("table.txt").write_text(text, encoding="utf-8")
    played = rl.load(sorted(game.folder.glob("*.jsonl")))[:RUNS]
    endings = played.summary()["ending"].value_counts().to_dict()
    yield Figure("runs that ended", len(played), RUNS, "", detail=str(endings))
    own, theirs = scores(played), scores(taught(scratch / "whole-runs-teacher", range(RUNS)))
    names = "levels", "better weapons picked up", "the favourite mutation"
    for name, target, clone, teacher in zip(names, (80, 80, 90), own, theirs, strict=True):
        share, error = (
            100 * np.array([clone.mean(), clone.std(ddof=1) / len(clone) ** 0.5]) / teacher.mean()
        )
        detail = f"+- {error:.0f}; {clone.mean():.2f} of {len(clone)}; teacher {teacher.mean():.2f}"
        yield Figure(f"{name}, of the teacher's", share, target, "%", detail=detail)
