"""Real demonstrations by others, as (observations, actions) lists. They are never committed."""

import numpy as np


def mountain_car(folder, with_previous_action=False):
    """Keyboard play, from reinforcement-learning-kr/lets-do-irl (MIT)."""
    observations, actions = [], []
    for rows in np.load(folder / "mountaincar-human" / "expert_demo.npy", allow_pickle=False):
        # A row holds the state after its action, and rows run on past the goal.
        at_goal = np.flatnonzero(rows[:, 0] >= 0.5)
        end = at_goal[0] if len(at_goal) else len(rows) - 1
        observations.append(rows[:end, : 3 if with_previous_action else 2])
        actions.append(rows[1 : end + 1, 2].astype(int))
    return observations, actions


def cartpole(folder):
    """An agent's rollouts, from HumanCompatibleAI/imitation (MIT)."""
    with np.load(folder / "cartpole-expert" / "rollouts.npz", allow_pickle=False) as stored:
        cuts = stored["indices"]
        observations = np.split(stored["obs"], cuts + np.arange(1, len(cuts) + 1))
        return [each[:-1] for each in observations], np.split(stored["acts"], cuts)
