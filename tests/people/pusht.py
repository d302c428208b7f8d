"""Push-T, added from outside the package as a user would add it.

The demonstrations are people's, with a mouse, from Chi et al. 2023, "Diffusion Policy" (MIT). The
environment is the ``gym-pusht`` package's. An action is the hand's target, from 0 to 512 pixels.
"""

import gymnasium
import numpy as np

NAMES = ("hand_x", "hand_y", "block_x", "block_y", "cos", "sin", "hand_along", "hand_across")


def observe(states):
    """(..., 5) hand, block and its angle, as (..., 8) features."""
    hand_x, hand_y, block_x, block_y, angle = np.moveaxis(states, -1, 0)
    seen = (hand_x - block_x + 1j * (hand_y - block_y)) * np.exp(-1j * angle)
    columns = hand_x, hand_y, block_x, block_y, np.cos(angle), np.sin(angle), seen.real, seen.imag
    return np.stack(columns, axis=-1).astype(np.float32)


def demonstrations(folder):
    """(observations, actions), with an array for each of the 206."""
    with np.load(folder / "pusht-human" / "pusht.npz", allow_pickle=False) as stored:
        cuts = stored["episode_ends"][:-1]
        return np.split(observe(stored["state"]), cuts), np.split(stored["action"], cuts)


def make_env():
    env = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="state", disable_env_checker=True)
    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(NAMES),), np.float32)
    return gymnasium.wrappers.TransformObservation(env, observe, space)


def scores(played):
    """Each episode's best reward."""
    return np.array([episode.steps["reward"].max() for episode in played])
