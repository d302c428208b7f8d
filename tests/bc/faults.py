"""Faults to plant in (observations, actions), which are lists with an array an episode."""

import numpy as np

import rltoolkit as rl
from tests.people import haxball, pusht
from tests.third_party import cartpole, mountain_car


def haxball_arrays(folder, matches=8):
    """An episode for each stretch of one side's open play, at the game's own 60 steps a second."""
    four_in_five = haxball.matches(folder)[0][np.arange(30) % 5 != 4]
    data = rl.featurize(four_in_five[:matches], fps=60, delay=0)
    cuts = np.flatnonzero(data.steps["frame"].diff()[1:] != 1) + 1
    return [np.split(each, cuts) for each in data.arrays()]


REAL = {
    "HaxBall": haxball_arrays,
    "Push-T": pusht.demonstrations,
    "MountainCar": mountain_car,
    "CartPole": cartpole,
}


def late(observations, actions, steps=1):
    return [each[steps:] for each in observations], [each[:-steps] for each in actions]


def with_action(observations, actions, ago):
    """The action of ``ago`` steps before as further features."""
    pairs = zip(observations, actions, strict=True)
    return [np.c_[o[ago:], a[: len(a) - ago]] for o, a in pairs], [a[ago:] for a in actions]


def thinned(observations, actions):
    return [each[::2] for each in observations], [each[::2] for each in actions]


def changed(observations, actions, change):
    copies = [np.array(each, np.float32) for each in observations]
    for each in copies:
        change(each)
    return copies, actions


def _both(change):
    return lambda train, val: (change(*train), change(*val))


def _held_out(change):
    return lambda train, val: (train, changed(*val, change))


def _copied(saved_as):
    def plant(train, val):
        longest = int(np.argmax(list(map(len, train[1]))))
        return train, ([*val[0], saved_as(train[0][longest])], [*val[1], train[1][longest]])

    return plant


def _glitch(train, val):
    observations, actions = changed(*train, lambda _: None)
    max(observations, key=len)[20, 1] = -99_999
    return (observations, actions), val


def _moved(states):
    states[:, 0] += 1000


def _other_units(states):
    states[:, 1] *= 100


def _zeroed(states):
    states[:, 0] = 0


#: For each: a function of (train, val), the check that should find it, and others that rightly may.
FAULTS = {
    "none": (lambda *parts: parts, None, ()),
    "state logged a step late": (_both(late), "late_state", ("leak",)),
    "state logged two steps late": (_both(lambda *d: late(*d, 2)), "late_state", ("leak",)),
    "the label as a feature": (_both(lambda *d: with_action(*d, 0)), "leak", ()),
    "the last action as a feature": (_both(lambda *d: with_action(*d, 1)), "copycat", ()),
    "the same, then thinned": (
        _both(lambda *d: thinned(*with_action(*d, 1))),
        "leak",
        ("copycat",),
    ),
    "a held-out copy": (_copied(np.copy), "shared", ()),
    "a held-out copy as float16": (_copied(lambda each: each.astype(np.float16)), "shared", ()),
    "a held-out copy to 4 decimals": (_copied(lambda each: each.round(4)), "shared", ()),
    "a held-out column moved by 1,000": (_held_out(_moved), "shift", ("outlier",)),
    "a held-out column in other units": (_held_out(_other_units), "shift", ("outlier",)),
    "a held-out column zeroed": (_held_out(_zeroed), "shift", ()),
    "one cell of -99,999": (_glitch, "outlier", ()),
}


def flagged(fault, demos, seed=0):
    """The checks that are flagged once ``fault`` is planted, with a fifth held out."""
    held_out = np.random.default_rng(seed).permutation(len(demos[0])) % 5 == 0
    parts = [
        tuple(
            [each for each, out in zip(arrays, held_out, strict=True) if out == side]
            for arrays in demos
        )
        for side in (False, True)
    ]
    continuous = np.asarray(demos[1][0]).dtype.kind == "f"
    train, val = FAULTS[fault][0](*parts)
    train = rl.Dataset.from_arrays(*train, continuous=continuous, delay=0)
    table = rl.audit(train, rl.Dataset.from_arrays(*val, like=train))
    return set(table["check"][table["flagged"]])
