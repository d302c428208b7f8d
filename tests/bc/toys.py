"""Tiny players whose right answers are known."""

import gymnasium
import numpy as np
import torch
from pettingzoo import ParallelEnv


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


class Guessing(ParallelEnv):
    """Each agent sees four numbers of its own, and earns what its action exceeds the mean by.

    ``stays`` gives each agent's first step and the step at which it is terminated. The episode is
    cut after ``length`` steps.
    """

    def __init__(self, stays=None, length=6):
        self._stays, self._length = stays or {"red_0": (0, 99), "blue_0": (0, 99)}, length
        self.possible_agents, self.given, self.closed = list(self._stays), [], False
        self._spaces = gymnasium.spaces.Box(-9, 9, (4,)), gymnasium.spaces.Discrete(4)

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def _seen(self, agents):
        return {agent: self._random.standard_normal(4, np.float32) for agent in agents}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "_random"):
            self._random = np.random.default_rng(seed)
        self._step, self.agents = 0, [a for a, (first, _) in self._stays.items() if not first]
        return self._seen(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.given.append(actions)
        self._step += 1
        shown = self.agents + [a for a, (first, _) in self._stays.items() if first == self._step]
        mean = np.mean(list(actions.values()))
        rewards = {agent: float(actions.get(agent, mean) - mean) for agent in shown}
        left = {agent: self._stays[agent][1] == self._step for agent in shown}
        cut = {agent: self._step == self._length and not left[agent] for agent in shown}
        self.agents = [agent for agent in shown if not (left[agent] or cut[agent])]
        return self._seen(shown), rewards, left, cut, {agent: {} for agent in shown}

    def close(self):
        self.closed = True
