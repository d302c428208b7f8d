"""The Altitude stand-in: its speed, and how well clones of its pilots fly.

Speed: two scripted pilots play ten minutes with no recording, timed against the 30 ticks a second
of real time, best of three. It is timed bare, and through ``gymnasium.make`` with every action
passing through Python.

Cloning: ``featurize``, ``split(0.2)`` and ``clone`` on the sample with default settings, for three
seeds, and again with the ``echo`` group switched. Each clone flies the same 100
episodes of the default ``Flight-v0``, whose maps are not the sample's. Its score is how far its
mean return goes from a uniformly random pilot's to the scripted pilot's on those episodes.
"""

import gymnasium
import numpy as np

import rltoolkit as rl
from rltoolkit.games.altitude.features import GROUPS
from rltoolkit.games.altitude.schema import TICKS_PER_SECOND
from rltoolkit.games.altitude.sim.match import Match, Pilot
from tests.benchmarks.measure import Figure, best_seconds

FLIGHT = "rltoolkit/Flight-v0"
TICKS = 18_000
SEEDS = (0, 1, 2)
EPISODES = 100


def speed():
    def bare():
        match = Match([Pilot("left", 3), Pilot("right", 4)], seed=0)
        for _ in range(TICKS):
            match.step()

    env = gymnasium.make(FLIGHT, team_size=1, ticks=TICKS)

    def through_gymnasium():
        env.reset(seed=0)
        over = False
        while not over:
            over = env.step(env.unwrapped.scripted_action())[3]

    names = ["two scripted pilots, over real time", "the same through Gymnasium"]
    for name, seconds in zip(names, best_seconds(bare, through_gymnasium), strict=True):
        detail = f"{TICKS / seconds:,.0f} ticks a second"
        yield Figure(name, TICKS / TICKS_PER_SECOND / seconds, 500, detail=detail)


def returns(player):
    played = rl.rollout(player, FLIGHT, episodes=EPISODES, seed=0)
    return played.summary()["return"].to_numpy()


def cloning():
    random, scripted = returns("random").mean(), returns("scripted").mean()
    demos = rl.load(rl.sample("altitude"))
    echo_by_default = next(group.default for group in GROUPS if group.name == "echo")
    for default in (True, False):
        echo = echo_by_default == default
        data = rl.featurize(demos, omit=None if default else () if echo else ["echo"])
        runs = [rl.clone(*data.split(0.2, seed=seed), seed=seed) for seed in SEEDS]
        played = np.array([returns(run.policy) for run in runs])
        error = played.mean(axis=0).std(ddof=1) / EPISODES**0.5
        means = " ".join(f"{mean:.2f}" for mean in played.mean(axis=1))
        yield Figure(
            f"clone, random to scripted, {'with' if echo else 'no'} echo{' (default)' * default}",
            100 * (played.mean() - random) / (scripted - random),
            70 if default else 0,  # The other setting is there to compare, and has no target.
            "%",
            detail=f"returns {means} (their mean's standard error {error:.2f}); "
            f"random {random:.2f}, scripted {scripted:.2f}",
        )


def run(scratch):
    yield from speed()
    yield from cloning()
