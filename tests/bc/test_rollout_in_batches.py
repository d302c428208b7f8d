"""`rollout` plays an id's episodes together, and each is the episode that its seed gives alone."""

import copy

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from tests.bc.toys import keyboard_player
from tests.places import DATA


class Drift(gymnasium.Env):
    """Every action moves the state, so the least difference shows. Episodes differ in length."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
    instances = ()

    def __init__(self, action_space, most=99):
        if len(self.instances) == most:
            raise OSError("The port is taken.")
        self.action_space, self.seeds, self.closed = action_space, [], False
        self.instances.append(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.state = self.np_random.standard_normal(4, np.float32)
        self.left = self.np_random.integers(3, 15)
        return self.state, {}

    def step(self, action):
        self.state = np.sin(3 * self.state + np.sum(action, dtype=np.float32))
        self.left -= 1
        return self.state, float(self.state[0]), not self.left, False, {}

    def close(self):
        self.closed = True


KEYS, STICK = gymnasium.spaces.MultiDiscrete([3, 3, 2]), gymnasium.spaces.Box(0, 1, (1,))


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(Drift, "instances", [])

    def register(make=lambda: Drift(KEYS), **options):
        spec = gymnasium.envs.registration.EnvSpec("Drift-v0", make, **options)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return spec.id

    return register


@pytest.fixture(scope="module")
def keys():
    data = rl.Dataset.from_arrays(*keyboard_player(3, 200), delay=2, history=2)
    return rl.clone(data, data, epochs=1, hidden=32).policy


def assert_alike(some, others):
    pd.testing.assert_frame_equal(some.summary(), others.summary(), check_exact=True)
    for one, other in zip(some, others, strict=True):
        pd.testing.assert_frame_equal(one.steps, other.steps, check_exact=True)


@pytest.mark.parametrize("sample", [True, False])
def test_each_seed_gives_what_act_gives_alone(keys, register, sample):
    played = rl.rollout(keys, register(), episodes=35, seed=5, sample=sample)
    assert len(Drift.instances) == 32
    assert all(env.closed for env in Drift.instances)
    assert played.summary()["seed"].tolist() == list(range(5, 40))
    for episode in played[::3]:
        keys.reset(episode.meta["seed"])
        states = episode.steps.filter(like="observation").to_numpy()
        actions = [keys.act(state, sample=sample) for state in states]
        np.testing.assert_array_equal(episode.steps.filter(like="action"), actions)


def test_a_stick_is_the_same_together(register):
    states, pressed = keyboard_player(2, 100)
    data = rl.Dataset.from_arrays(states, np.array(pressed)[..., 0] / 2, delay=0)
    policy = rl.clone(data, data, epochs=1, hidden=32).policy
    together = rl.rollout(policy, register(lambda: Drift(STICK)), episodes=7, max_steps=5)
    alone = rl.rollout(policy, Drift(STICK), episodes=7, max_steps=5)
    for one, other in zip(together, alone, strict=True):
        pd.testing.assert_frame_equal(one.steps, other.steps, atol=1e-3)


def test_held_actions_and_respawns_are_each_episode_s_own():
    data = rl.featurize(rl.load(DATA / "altitude"), fps=15, delay=2, history=3)
    pilot, flight = rl.clone(data, data, epochs=1, hidden=8).policy, "rltoolkit/Flight-v0"
    together = rl.rollout(pilot, flight, episodes=3, max_steps=300)
    assert_alike(together, rl.rollout(pilot, gymnasium.make(flight), episodes=3, max_steps=300))
    assert any((each.steps.query("actor == 0")["frame"].diff() > 1).any() for each in together)


@pytest.mark.parametrize("case", ["object", "nondeterministic", "exclusive", "shared"])
def test_what_cannot_be_remade_plays_every_episode_itself(keys, register, case):
    if case == "object":
        env = gymnasium.make(register())
    elif case == "nondeterministic":
        env = register(nondeterministic=True)
    elif case == "exclusive":
        env = register(lambda: Drift(KEYS, most=1))
    else:
        only = Drift(KEYS)
        env = register(lambda: only)
    rl.rollout(keys, env, episodes=3)
    assert [(each.seeds, each.closed) for each in Drift.instances] == [
        ([0, 1, 2], case != "object")
    ]


def test_a_subclass_s_own_act_is_called(keys, register):
    class AlwaysSwaps(rl.Policy):
        def act(self, observation, **options):
            return super().act(observation, **options) * [1, 1, 0] + [0, 0, 1]

    policy = copy.copy(keys)
    policy.__class__ = AlwaysSwaps
    played = rl.rollout(policy, register(), episodes=3)
    assert all(episode.steps["action2"].eq(1).all() for episode in played)
    assert len(Drift.instances) == 1


def test_a_function_gets_each_observation_of_one_episode_after_another(register):
    seen, action = [], np.zeros(3, int)

    def player(observation):
        seen.append(observation)
        action[0] = observation[0] > 0
        return action

    steps = pd.concat(episode.steps for episode in rl.rollout(player, register(), episodes=3))
    np.testing.assert_array_equal(steps.filter(like="observation"), seen)
    assert steps["action0"].tolist() == (steps["observation0"] > 0).tolist()
    with pytest.raises(ValueError, match="a function from observation to action"):
        rl.rollout(3, register())


def test_choosing_by_play_is_the_same_together(register, monkeypatch):
    monkeypatch.setattr("rltoolkit.bc.play.selection._MOST_ROUND_EPISODES", 8)
    data = rl.Dataset.from_arrays(*keyboard_player(2, 100), delay=0)
    alone, together = (
        rl.clone(data, data, epochs=1, hidden=8, play=env).played
        for env in (Drift(KEYS), register())
    )
    pd.testing.assert_frame_equal(alone, together)
    assert [env.closed for env in Drift.instances[:3]] == [False, True, True]
