"""Playing many episodes at once, in environments that are not Gymnasium's."""

import numpy as np
import torch

import rltoolkit as rl
from rltoolkit.bc.onnx import Player
from tests.people import haxball, pusht


def together(policy, seed):
    """`Policy.act` for a batch of episodes, which is many times quicker than one after another."""
    player, random, state = Player(policy), torch.Generator().manual_seed(seed), None

    @torch.no_grad()
    def act(observations):
        nonlocal state
        if state is None:
            state = torch.full((len(observations), player.state_width), torch.nan)
        noise = torch.randn(len(observations), player.noise_width, generator=random)
        actions, state = player(
            torch.from_numpy(observations[:, policy.spec.kept_columns]), state, noise
        )
        return actions.numpy()

    return act


def haxball_play(policy, demos, points, seed=0, rival=None):
    """(points,) margins, changes a second, and the share of steps with no direction held.

    The ``rival`` is a policy, or else the chaser.
    """

    def player(own, draws):
        act = together(own, draws)
        return lambda bodies: act(haxball.observe(bodies)).astype(int)

    theirs = haxball.chaser if rival is None else player(rival, seed + 1000)
    starts = haxball.moments(demos)
    margins, keys = haxball.play_together(player(policy, seed), starts, points, seed, theirs)
    return margins, *haxball.style(keys)


def haxball_nlls(policy, train, demos):
    """Of the whole input on ``demos``: the policy's, and a table's of what follows the last."""

    def pairs(data):
        last, now = (data.labels(data.delay + step) @ [6, 2, 1] for step in (-1, 0))
        return last[~np.isnan(last)].astype(int), now[~np.isnan(last)].astype(int)

    counts, held_out = np.full((18, 18), 0.5), rl.featurize(demos, like=policy)
    np.add.at(counts, pairs(train), 1)
    table = -np.log(counts / counts.sum(axis=1, keepdims=True))[pairs(held_out)].mean()
    return rl.evaluate(policy, held_out)["nll"].sum(), table


def pusht_parts(folder, demonstrations, seed):
    """(train, val) from so many of the 206, drawn by ``seed``. A tenth of them is held out."""
    data = rl.Dataset.from_arrays(*pusht.demonstrations(folder), history=2, continuous=True)
    drawn = np.random.default_rng(seed).permutation(206) < demonstrations
    return data.filter(drawn).split(0.1, seed=seed)


def pusht_play(policy, episodes, seed=0):
    """(episodes,) best rewards, on the environment's seeds from ``seed * episodes``."""
    act, envs = together(policy, seed), [pusht.make_env() for _ in range(episodes)]
    seen = np.stack([env.reset(seed=seed * episodes + n)[0] for n, env in enumerate(envs)])
    best = np.zeros(episodes)
    for _ in range(envs[0].spec.max_episode_steps):
        actions = act(seen)
        for number in np.flatnonzero(best < 1):
            seen[number], reward, *_ = envs[number].step(actions[number])
            best[number] = max(best[number], reward)
    return best
