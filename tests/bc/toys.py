"""Tiny players whose right answers are known."""

import gymnasium
import numpy as np
import torch


def wandering(random, steps, width):
    values = np.zeros((steps, width), np.float32)
    for step in range(1, steps):
        values[step] = 0.95 * values[step - 1] + random.normal(0, 0.3, width)
    return values


def compass(episodes=10, steps=300, delay=0, noise=0.3):
    """Four wandering features. The player, late and a little unsure, names the quadrant of two."""
    random = np.random.default_rng(0)
    observations = [wandering(random, steps, 4) for _ in range(episodes)]
    seen = [each[:, :2] + noise * wandering(random, steps, 2) for each in observations]
    return observations, [np.roll((each > 0) @ [1, 2], delay) for each in seen]


class Script(gymnasium.Env):
    """Shows fixed observations, whatever is done."""

    def __init__(self, observations, action_space):
        self.observations, self.action_space = observations, action_space
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, observations.shape[1:])

    def reset(self, *, seed=None, options=None):
        self.step_number = 0
        return self.observations[0], {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.step_number += 1
        over = self.step_number == len(self.observations) - 1
        return self.observations[self.step_number], 1.0, over, False, {}


def keyboard_player(episodes=20, steps=500):
    """Like a person: slow and irregular in turning toward where two wandering features point.

    The heads are (across, along, swap). The player never holds both axes, and presses ``swap`` for
    one step in fifty, for no reason that can be seen.
    """
    random = np.random.default_rng(0)
    observations, actions = [wandering(random, steps, 4) for _ in range(episodes)], []
    for states in observations:
        keys, held = np.zeros((steps, 3), int), (1, 1)
        for step, (x, y) in enumerate(states[:, :2] + random.normal(0, 0.5, (steps, 2))):
            if random.random() < 0.2:
                held = (2 * (x > 0), 1) if abs(x) > abs(y) else (1, 2 * (y > 0))
            keys[step] = (*held, random.random() < 0.02)
        actions.append(keys)
    return observations, actions


def change_rate(actions):
    """Changes a step, for each head of (..., T, heads) actions."""
    changes = np.diff(actions, axis=-2) != 0
    return changes.reshape(-1, changes.shape[-1]).mean(axis=0)


def play(policy, observations, **options):
    """(episodes, T, heads) actions on recorded states, with each episode's number as its seed."""
    played = []
    for seed, states in enumerate(observations):
        policy.reset(seed)
        played.append([np.ravel(policy.act(state, **options)) for state in states])
    return np.array(played)


class Recurrent(torch.nn.Module):
    def __init__(self, history, inputs, outputs):
        super().__init__()
        self.gru = torch.nn.GRU(inputs, outputs, batch_first=True)

    def forward(self, steps):
        return self.gru(steps)[0][:, -1]
