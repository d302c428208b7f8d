"""The notebook's Overcooked as plain arrays, as a user with no `Game` would have it."""

import functools

import numpy as np

import rltoolkit as rl
from notebooks import overcooked

WAIT = overcooked.ACTIONS.index("wait")


@functools.cache
def games_in(layout):
    everyone = rl.load(overcooked.fetch(), game=overcooked.GAME, strict=True)
    return sorted(everyone.filter(f"kitchen == '{layout}'"), key=lambda game: game.meta["pair"])


def demonstrations(layout):
    """(observations, actions), with an array for each cook. A game's two are side by side."""
    cooks = [track for game in games_in(layout) for track in overcooked.tracks(game)]
    return [t.observations for t in cooks], [t.actions["action"].to_numpy() for t in cooks]


def play(layout, act, games):
    """(games,) returns, and the share of waiting. ``act`` decides for every cook at once."""
    kitchen = overcooked.Kitchen(layout)
    states = [kitchen.rules.get_standard_start_state() for _ in range(games)]
    returns, waited = np.zeros(games), 0.0
    for _ in range(overcooked.STEPS):
        actions = act(np.concatenate(list(map(kitchen.observe, states)))).astype(int)
        states, rewards = zip(*map(kitchen.step, states, actions.reshape(-1, 2)), strict=True)
        returns, waited = returns + rewards, waited + (actions == WAIT).mean()
    return returns, waited / overcooked.STEPS
