"""`rollout`'s speed, against a lone forward pass of the same policy's network.

The policy is the default clone of the NTT sample. `rollout`'s time is the whole call for 32
episodes of the arena. Their tables are built when they are first used, which a score does not need,
so there is a figure with them too. A forward pass takes one state of such episodes. They take
turns, on one thread, and each figure is the better of two processor times.
"""

import time

import gymnasium
import numpy as np
import torch

import rltoolkit as rl
from tests.benchmarks.measure import Figure

ARENA, EPISODES, ALONE = "rltoolkit/Arena-v1", 32, 2


def arena_clone(scratch, episodes=30):
    """The default clone of the sample's first ``episodes``. It is kept in ``scratch``."""
    folder = scratch / f"arena-{episodes}-0"
    if not folder.exists():
        demos = rl.load(rl.sample("ntt"))[:episodes]
        rl.clone(*rl.featurize(demos, delay="auto").split(seed=0)).policy.save(folder)
    return rl.load_policy(folder)


def _processor_seconds(function):
    began = time.process_time()
    function()
    return time.process_time() - began


def run(scratch):
    torch.set_num_threads(1)
    policy, env, played = arena_clone(scratch), gymnasium.make(ARENA), []
    first = rl.rollout(policy, env, episodes=ALONE)
    states = torch.from_numpy(rl.featurize(first, like=policy).arrays()[0])[:, None, None]
    rivals = (
        torch.inference_mode()(lambda: [policy.network(state) for state in states]),
        lambda: played.append(rl.rollout(policy, ARENA, episodes=EPISODES)),
        lambda: [episode.steps for episode in played[-1]],
        lambda: rl.rollout(policy, env, episodes=ALONE),
    )
    seconds = np.min([list(map(_processor_seconds, rivals)) for _ in range(2)], axis=0)
    seconds[2] += seconds[1]
    many, few = (sum(episode.frames - 1 for episode in each) for each in (played[0], first))
    forward, *rates = np.divide((len(states), many, many, few), seconds)
    names = "32 episodes together", "the same, with their tables", "one at a time"
    for name, rate, target in zip(names, rates, (1, 0, 0), strict=True):
        detail = f"{rate:,.0f} steps a second against {forward:,.0f}"
        yield Figure(f"{name}, against a lone forward pass", rate / forward, target, detail=detail)
