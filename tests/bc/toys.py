"""Tiny players whose right answers are known."""

import gymnasium
import numpy as np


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
