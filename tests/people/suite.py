"""The suite: each task clones a player with default settings, and scores the clone in play.

A task takes the folder of third-party data, a seed, and any settings for `clone`. The seed chooses
the split, the training and the episodes. Its result has ``scores``, one an episode.
"""

import functools
import time

import gymnasium
import numpy as np

import rltoolkit as rl
from rltoolkit.bc.play.loop import Instances
from rltoolkit.bc.play.rollout import returns_of
from tests import third_party
from tests.people import haxball, overcooked, scoring, stick


def cloned(train, val, seed, kept=None, guidance=None, **settings):
    """The policy, and what it cost. With a folder in ``kept``, it is trained only once."""
    if kept is not None and (kept / "run.json").exists():
        run = rl.Run.load(kept)
        if run.stopped in ("finished", "early"):
            run.policy.guidance = run.policy.guidance if guidance is None else guidance
            return run.policy, {"delay": train.delay, "seconds": run.history["seconds"].sum()}
    began = time.process_time()
    run = rl.clone(
        train, val, seed=seed, folder=kept, resume=bool(kept), guidance=guidance, **settings
    )
    return run.policy, {"delay": train.delay, "seconds": time.process_time() - began}


def returns(player, env, episodes, seed):
    first = 100_000 + 1000 * seed
    with Instances(env) as instances:
        plays = returns_of(player, instances, range(first, first + episodes))
    return np.array([play.mean_return for play in plays])


@functools.cache
def kitchen_of(layout):
    data = rl.Dataset.from_arrays(*overcooked.demonstrations(layout))
    return overcooked.games_in(layout), data, (data.arrays()[1] == overcooked.WAIT).mean()


def overcooked_task(layout, folder, seed, episodes=48, **settings):
    """Two games are held out, with both of their cooks. The clone is paired with itself."""
    games, data, people_wait = kitchen_of(layout)
    held_out = np.repeat(np.random.default_rng(seed).permutation(len(games)) < 2, 2)
    policy, about = cloned(data.filter(~held_out), data.filter(held_out), seed, **settings)
    scores, waiting = overcooked.play(layout, scoring.together(policy, seed), episodes)
    return {**about, "scores": scores, "waiting": 100 * waiting, "people": 100 * people_wait}


@functools.cache
def haxball_data(folder):
    learned, reported = haxball.matches(folder)
    return learned, reported, rl.featurize(learned)


def haxball_task(folder, seed, episodes=2000, **settings):
    _, reported, data = haxball_data(folder)
    train, val = data.split(0.1, seed=seed)
    policy, about = cloned(train, val, seed, **settings)
    scores, changes, still = scoring.haxball_play(policy, reported, episodes, seed)
    nll, table = scoring.haxball_nlls(policy, train, reported)
    about |= {"changes": changes, "still": 100 * still, "nll": nll, "table": table}
    return {**about, "scores": scores}


def pusht(demonstrations, folder, seed, episodes=120, **settings):
    policy, about = cloned(*scoring.pusht_parts(folder, demonstrations, seed), seed, **settings)
    return {**about, "scores": scoring.pusht_play(policy, episodes, seed)}


def stick_task(dimensions, gain, demonstrations, folder, seed, episodes=200, **settings):
    teacher = stick.teacher(gain)
    _, states, actions = stick.play(teacher, dimensions, demonstrations, seed)
    policy, about = cloned(
        *rl.Dataset.from_arrays(states, actions).split(seed=seed), seed, **settings
    )
    players = scoring.together(policy, seed), stick.at_random, teacher
    scores, floor, ceiling = (stick.play(p, dimensions, episodes, 1000 + seed)[0] for p in players)
    return {**about, "scores": scores, "random": floor.mean(), "teacher": ceiling.mean()}


def classic(demonstrations, env, folder, seed, episodes=100, **settings):
    data = rl.Dataset.from_arrays(*demonstrations(folder))
    policy, about = cloned(*data.split(seed=seed), seed, **settings)
    return {**about, "scores": returns(policy, env, episodes, seed)}


def stand_in(game, env, teacher_options, folder, seed, episodes=32, **settings):
    data = rl.featurize(rl.load(rl.sample(game)))
    policy, about = cloned(*data.split(seed=seed), seed, **settings)
    teacher = returns("scripted", gymnasium.make(env, **teacher_options), episodes, seed)
    about |= {"random": returns("random", env, episodes, seed).mean(), "teacher": teacher.mean()}
    return {**about, "scores": returns(policy, env, episodes, seed)}


_task = functools.partial
KITCHENS = ("cramped", "asymmetric", "ring", "forced", "circuit")
TASKS = {
    "haxball": haxball_task,
    **{f"pusht-{count}": _task(pusht, count) for count in (206, 90)},
    **{f"overcooked-{layout}": _task(overcooked_task, layout) for layout in KITCHENS},
    # By dimensions, the teacher's gain and the number of demonstrations.
    **{
        "stick-{}-{}-{}".format(*each): _task(stick_task, *each)
        for each in ((2, 2, 16), (2, 2, 80), (1, 5, 16), (3, 1, 16))
    },
    "mountaincar": _task(classic, third_party.mountain_car, "MountainCar-v0"),
    "cartpole": _task(classic, third_party.cartpole, "CartPole-v1"),
    "arena": _task(stand_in, "ntt", "rltoolkit/Arena-v1", {"aim": "angle"}),
    "flight": _task(stand_in, "altitude", "rltoolkit/Flight-v0", {}, episodes=64),
}
