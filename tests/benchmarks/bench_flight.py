"""The Altitude stand-in: its speed, and how well clones of its pilots fly.

Speed: two scripted pilots play ten minutes with no recording, timed against the 30 ticks a second
of real time, best of three. It is timed bare, and through ``gymnasium.make`` with every action
passing through Python.

Cloning: ``featurize``, ``split(0.2)`` and ``clone`` on the sample with default settings, for three
seeds, and again with the ``echo`` group switched. Each clone flies the same episodes of the default
``Flight-v0``, whose maps are not the sample's. Its score is how far its mean return goes from a
uniformly random pilot's to the scripted pilot's on those episodes.
"""

import gymnasium
import numpy as np

import rltoolkit as rl
from rltoolkit.games.altitude.features import GROUPS
from rltoolkit.games.altitude.schema import TICKS_PER_SECOND
from rltoolkit.sim.flight.match import Match, Pilot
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
        returns(env, env.unwrapped.scripted_action, episodes=1)

    names = ["two scripted pilots, over real time", "the same through Gymnasium"]
    for name, seconds in zip(names, best_seconds(bare, through_gymnasium), strict=True):
        detail = f"{TICKS / seconds:,.0f} ticks a second"
        yield Figure(name, TICKS / TICKS_PER_SECOND / seconds, 500, detail=detail)


def returns(env, act, episodes):
    """The return of each of the seeds from 0."""
    totals = np.zeros(episodes)
    for seed in range(episodes):
        env.reset(seed=seed)
        over = False
        while not over:
            _, reward, _, over, _ = env.step(act())
            totals[seed] += reward
    return totals


def yardsticks(episodes):
    """The mean returns of a random pilot and of the scripted one."""
    env, rng = gymnasium.make(FLIGHT), np.random.default_rng(0)
    pilots = [lambda: rng.integers(env.action_space.nvec), env.unwrapped.scripted_action]
    return [returns(env, act, episodes).mean() for act in pilots]


def clone_return(data, seed, episodes):
    """A clone's mean return, with default settings."""
    run = rl.clone(*data.split(0.2, seed=seed), seed=seed)
    return rl.rollout(run.policy, FLIGHT, episodes=episodes, seed=0).summary()["return"].mean()


def cloning():
    random, scripted = yardsticks(EPISODES)
    demos = rl.load(rl.sample("altitude"))
    echo_by_default = next(group.default for group in GROUPS if group.name == "echo")
    for echo in (echo_by_default, not echo_by_default):
        data = rl.featurize(demos, omit=() if echo else ("echo",))
        means = [clone_return(data, seed, EPISODES) for seed in SEEDS]
        default = echo == echo_by_default
        yield Figure(
            f"clone, random to scripted, {'with' if echo else 'no'} echo{' (default)' * default}",
            100 * (np.mean(means) - random) / (scripted - random),
            70 if default else 0,
            "%",
            detail=f"returns {' '.join(f'{mean:.2f}' for mean in means)}; "
            f"random {random:.2f}, scripted {scripted:.2f}",
        )


def run(scratch):
    yield from speed()
    yield from cloning()
