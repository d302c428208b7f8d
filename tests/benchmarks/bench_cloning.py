"""How well clones play, with default settings. No figure here is a time but the last ratio.

A return is a mean over rollouts from seeds that no recording used. "Gain" is how far a clone gets
from the random player's return to the scripted player's, who aims at any angle.
"""

import gymnasium
import numpy as np

import rltoolkit as rl
from rltoolkit._files.atomic import atomic_folder
from rltoolkit.games.altitude.sim.sample import record_match
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.ntt.sim.things import Physics
from tests.benchmarks.measure import Figure, best_seconds

ARENA = "rltoolkit/Arena-v1"
OTHER_PHYSICS = (
    Physics(fps=60),
    Physics(push=1, friction=0.2),
    Physics(push=6, friction=0.9),
    Physics(fps=60, push=0.8, friction=0.1, speed_limit=5),
    Physics(push=1.5, friction=0, drag=0.7),
    Physics(fps=120, push=2, friction=0.2, drag=0.85, speed_limit=3),
)


def mean_return(policy, env, episodes=20):
    return rl.rollout(policy, env, episodes=episodes).summary()["return"].mean()


def recorded(folder, frames, **options):
    if not folder.exists():
        with atomic_folder(folder) as partial:
            number = 0
            while frames > 0:
                number += 1
                frames -= len(record_run(partial, number, **options))
    return rl.load(folder)


def _recovered_moves(scratch):
    shares = []
    for number, physics in enumerate(OTHER_PHYSICS):
        given = record_run(scratch / f"physics-{number}", number, physics=physics, original=True)
        moves = rl.load(scratch / f"physics-{number}")[0].steps["move"][:-1]
        shares.append((moves == [each.move for each in given[:-1]]).mean())
    yield Figure("recovered move, worst of 6 other physics", 100 * min(shares), 97, "%")


def _arena():
    demos = rl.load(rl.sample("ntt"))
    floor = mean_return("random", ARENA)
    ceiling = mean_return("scripted", gymnasium.make(ARENA, aim="angle"))
    for name, options in (
        ("default", {"delay": "auto"}),
        ("with echo", {"delay": "auto", "omit": ()}),
        ("delay 0", {"delay": 0}),
        ("delay 0, with echo", {"delay": 0, "omit": ()}),
    ):
        data = rl.featurize(demos, **options)
        returns, scores = [], []
        for seed in range(3):
            train, val = data.split(seed=seed)
            policy = rl.clone(train, val, seed=seed).policy
            returns.append(mean_return(policy, ARENA))
            scores.append(rl.evaluate(policy, val).loc["move"])
        gain = 100 * (np.mean(returns) - floor) / (ceiling - floor)
        accuracy, changes = (
            100 * np.mean([s[c] for s in scores]) for c in ("accuracy", "change_accuracy")
        )
        detail = (
            f"returns {np.round(returns)} between {floor:.0f} and {ceiling:.0f}; "
            f"move accuracy {accuracy:.0f}%, on changes {changes:.0f}%"
        )
        yield Figure(
            f"arena gain: {name}", gain, 80 if name == "default" else 0, "%", detail=detail
        )


def flown(folder, delay):
    folder.mkdir(exist_ok=True)
    return rl.load([record_match(folder / f"{n}.pb", seed=n, delay=delay) for n in range(4)])


def _delays(scratch):
    for delay in (0, 3, 8):
        found = rl.featurize(
            flown(scratch / f"flight-delay-{delay}", delay), delay="auto", omit=()
        ).delay
        yield Figure(f"flight delay {delay}: error", abs(found - delay), 1, "frames", at_most=True)
        demos = recorded(scratch / f"arena-delay-{delay}", 30_000, delay=delay)
        found = rl.featurize(demos, delay="auto", omit=()).delay
        yield Figure(f"arena delay {delay}: error", abs(found - delay), 1, "frames", at_most=True)
    parts = rl.featurize(demos, delay=found).split()
    estimate, training = best_seconds(
        lambda: rl.featurize(demos, delay="auto"), lambda: rl.clone(*parts), repeats=1
    )
    detail = f"{estimate:.1f} s against {training:.1f} s"
    yield Figure(
        "estimating the delay, against training",
        estimate / training,
        1,
        at_most=True,
        detail=detail,
    )


def run(scratch):
    yield from _recovered_moves(scratch)
    yield from _delays(scratch)
    yield from _arena()
