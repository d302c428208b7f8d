"""A synthetic point that a program steers home with a stick, which is often at its limit."""

import numpy as np

STEPS = 50


def play(act, dimensions, episodes, seed):
    """(episodes,) returns, and (episodes, STEPS, dimensions) states and actions."""
    random = np.random.default_rng(seed)
    position, states, actions = random.uniform(-2, 2, (episodes, dimensions)), [], []
    returns = np.zeros(episodes)
    for _ in range(STEPS):
        states.append(position.astype(np.float32))
        actions.append(np.clip(act(states[-1]), -1, 1))
        position = position + 0.1 * actions[-1] + random.normal(0, 0.05, position.shape)
        returns -= np.abs(position).sum(axis=1)
    return returns, np.stack(states, axis=1), np.stack(actions, axis=1)


def teacher(gain):
    return lambda states: -gain * states


def at_random(states):
    return np.random.default_rng(states.view(np.uint32)[0]).uniform(-1, 1, states.shape)
