"""The bridge: what a clone earns through it, late actions, and Python's part of a step.

The clone has default settings, 30 demonstrations in ``Arena-v1`` and a delay of 4 steps, the least
that the manual recommends. The bridge mod's source runs in the tests' interpreter, in
real time, under the slower guess about when NTT reads a file. A real ``rltoolkit play`` process
answers it through real files, for 40 runs of 60 seconds at each frame rate. The two rates run at
once, so this takes over 40 minutes. Returns are read from the recordings that the mod saved, and
set against those of 96 episodes played directly. Lateness is as the command printed it.

Python's part is all that one process does in a step, but for running the game: reading the files,
the features, the policy and the answer.
"""

import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import gymnasium
import numpy as np
import torch

import rltoolkit as rl
from rltoolkit.bc.play.loop import Loop
from rltoolkit.games.ntt.bridge import env, mail
from rltoolkit.games.ntt.sim.world import World
from tests.benchmarks.bench_corrections import ARENA, demonstrations, full_clone
from tests.benchmarks.measure import Figure
from tests.games.ntt.mod.bridging import Bridged, command, read_until
from tests.games.ntt.mod.crowd import crowd

DELAY, RATES, RUNS, SECONDS, DIRECT_EPISODES = 4, (30, 60), 40, 60, 96
BUDGET_MS = 2


def through_the_bridge(policy, folder, fps):
    """Each run's return, and what the command printed."""
    shutil.rmtree(folder, ignore_errors=True)
    game = Bridged(folder, seed=RUNS, fps=fps, reads_at="request")
    process = command("play", policy, "--folder", folder, "--runs", RUNS + 1, "--seed", 0)
    read_until(process, "Waiting")
    game.play_in_real_time(lambda: game.policy_plays)  # This run only waits for Python to start.
    for seed in range(RUNS):
        game.restart(World(seed, game.world.physics))
        game.play_in_real_time(lambda: game.world.over or game.world.frame > SECONDS * fps)
        game.play(2 * game.world.over)
    game.unload("nt_bridge")
    printed = process.communicate(timeout=60)[0]
    return rl.load(folder, strict=True).summary()["return"].to_numpy()[1:], printed


def with_error(returns):
    return f"{returns.mean():.0f} ± {returns.std(ddof=1) / len(returns) ** 0.5:.0f}"


def earnings(fps, bridged, printed, policy):
    name = f"rltoolkit/ArenaAt{fps}-v1"  # An id, so that the episodes are played together.
    gymnasium.register(name, gymnasium.spec(ARENA).entry_point, kwargs={"fps": fps})
    direct = rl.rollout(policy, name, episodes=DIRECT_EPISODES).summary()["return"].to_numpy()
    yield Figure(
        f"return through the bridge at {fps} fps, of that without",
        100 * bridged.mean() / direct.mean(),
        90,
        "%",
        detail=" against ".join(map(with_error, (bridged, direct))),
    )
    ends = re.findall(r"steps\.\n +round trip (\d+) ms.* ([\d,]+) of ([\d,]+) actions", printed)
    trip, late, due = np.array([[int(n.replace(",", "")) for n in end] for end in ends[-RUNS:]]).T
    detail = f"{late.sum()} of {due.sum():,}; round trip {np.median(trip):.0f} ms"
    share = 100 * late.sum() / due.sum()
    yield Figure(f"actions late at {fps} fps", share, 1, "%", at_most=True, detail=detail)


def pythons_part(policy, folder, name, fps, extras, steps):
    shutil.rmtree(folder, ignore_errors=True)
    game, took = Bridged(folder, fps=fps), []
    game.extras = extras
    with mock.patch.object(mail, "time", game), env.BridgeEnv(folder) as bridge:
        loop = Loop(bridge, policy)
        loop.reset()
        for _ in range(steps):
            game.play(fps // 30)  # The next letter is there, so the step does not wait.
            began = time.perf_counter()
            loop.decide()
            loop.advance()
            took.append(1000 * (time.perf_counter() - began))
    detail = f"the median of {steps} steps; 99% take under {np.percentile(took, 99):.1f}"
    return Figure(
        f"Python's part of a step, {name}", np.median(took), BUDGET_MS, "ms", True, detail
    )


def stored_clone(scratch):
    if not (path := scratch / "bridge-policy").exists():
        full_clone(demonstrations(0), 0, DELAY).save(path)
    return path


def steps(scratch):
    torch.set_num_threads(1)  # As the command does.
    policy, folder = rl.load_policy(stored_clone(scratch)), scratch / "bridge-steps"
    yield pythons_part(policy, folder, "in the arena at 60 fps", 60, [], 600)
    yield pythons_part(policy, folder, "with 200 enemies and 500 shots", 60, crowd(200, 500), 200)


def real_time(scratch):
    path = stored_clone(scratch)
    with ProcessPoolExecutor(len(RATES), get_context("spawn")) as pool:
        folders = [scratch / f"bridge-{fps}" for fps in RATES]
        results = list(pool.map(through_the_bridge, [path] * len(RATES), folders, RATES))
    for fps, (bridged, printed) in zip(RATES, results, strict=True):
        yield from earnings(fps, bridged, printed, rl.load_policy(path))


def run(scratch):
    yield from steps(scratch)
    yield from real_time(scratch)
