"""`rollout`'s speed, against a lone forward pass of the same policy's network.

The policy is the default clone of the NTT sample, playing in its own way. `rollout`'s time is the
whole call for 32 episodes of the arena: making the environments, playing, recording, and reading
the recordings into episodes. A forward pass takes one state of those episodes. The
arena alone replays four episodes' actions with no policy, which is the most that batching can
give. They take turns, on one thread, and each time is the best of three.
"""

import gymnasium
import torch

import rltoolkit as rl
from tests.benchmarks.measure import Figure, best_seconds

ARENA, EPISODES, ALONE = "rltoolkit/Arena-v0", 32, 4


def arena_clone(scratch, seed, episodes=slice(None)):
    """The default clone of these episodes of the sample. It is kept in ``scratch``."""
    demos = rl.load(rl.sample("ntt"))[episodes]
    folder = scratch / f"arena-{len(demos)}-{seed}"
    if not folder.exists():
        parts = rl.featurize(demos, delay="auto").split(seed=seed)
        rl.clone(*parts, seed=seed).policy.save(folder)
    return rl.load_policy(folder)


class _KeepsActions(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **arguments):
        self.episodes.append([])
        return super().reset(**arguments)

    def step(self, action):
        self.episodes[-1].append(action)
        return super().step(action)


def run(scratch):
    torch.set_num_threads(1)
    policy, env = arena_clone(scratch, 0), gymnasium.make(ARENA)
    rl.rollout(policy, watched := _KeepsActions(env), episodes=ALONE)
    few = sum(map(len, watched.episodes))
    played = rl.rollout(policy, ARENA, episodes=EPISODES)
    steps = sum(episode.frames - 1 for episode in played)
    states = torch.from_numpy(rl.featurize(played[:ALONE], like=policy).arrays()[0])[:, None, None]

    def replay_actions():
        for seed, actions in enumerate(watched.episodes):
            env.reset(seed=seed, options={"record": True})
            for action in actions:
                env.step(action)
            env.unwrapped.episode()

    seconds = best_seconds(
        torch.inference_mode()(lambda: [policy.network(state) for state in states]),
        lambda: rl.rollout(policy, ARENA, episodes=EPISODES),
        lambda: rl.rollout(policy, env, episodes=ALONE),
        replay_actions,
    )
    forward, *rates = (n / s for n, s in zip((len(states), steps, few, few), seconds, strict=True))
    names = "32 episodes together", "one at a time", "the arena alone"
    for name, rate, target in zip(names, rates, (1, 0, 0), strict=True):
        detail = f"{rate:,.0f} steps a second against {forward:,.0f}"
        yield Figure(f"{name}, against a lone forward pass", rate / forward, target, detail=detail)
