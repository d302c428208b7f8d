"""The arena's episodes, stepped and observed side by side."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.bc.play.loop import Loop, advance, decide
from rltoolkit.games.ntt.sim import rules
from rltoolkit.games.ntt.sim.env import ArenaEnv

ARENA = "rltoolkit/Arena-v1"
OPTIONS = [{}, {"fps": 60}, {"recorder": "original"}, {"aim": "angle"}, {}]
FIRE_EAST = np.array([0, 0, 1, 0, 0, 0])


def begun():
    envs = [gymnasium.make(ARENA, **options) for options in OPTIONS]
    for seed, env in enumerate(envs):
        env.reset(seed=seed, options={"level": 1 + seed % 3})
    return envs


def assert_same(step, other):
    np.testing.assert_array_equal(step[0], other[0])
    assert step[1:] == other[1:]


def test_a_batch_gives_what_each_would_alone_whoever_joins_or_leaves():
    together, alone, seen = begun(), begun(), set()
    for frame in range(1000):
        going = [n for n in range(len(alone)) if n != frame // 100 % 7]
        actions = [alone[n].scripted_action() for n in going]
        assert all(map(np.array_equal, actions, [together[n].scripted_action() for n in going]))
        steps = ArenaEnv.step_together([together[n] for n in going], actions)
        for n, action, step in zip(going, actions, steps, strict=True):
            assert_same(step, alone[n].step(action))
            seen.add((n, step[-1]["level"]))
    assert {(0, 1), (0, 2)} < seen
    assert [env.snapshot() for env in together] == [env.snapshot() for env in alone]


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("count", [1, 2])
def test_a_copy_of_an_environment_goes_on_by_itself(twin_of, count):
    envs = begun()[:count]
    ArenaEnv.step_together(envs, [FIRE_EAST] * count)
    twin = twin_of(envs[0])
    ahead = [twin.step(FIRE_EAST) for _ in range(20)]
    assert (envs[0].world.frame, twin.world.frame) == (1, 21)
    for step in ahead:
        assert_same(step, envs[0].step(FIRE_EAST))


def test_a_rollout_steps_all_its_episodes_with_one_call(monkeypatch):
    demos = rl.rollout("scripted", ARENA, episodes=2, max_steps=100)
    policy = rl.clone(*rl.featurize(demos, delay=2).split(0.5), epochs=1, hidden=4).policy
    step, sizes = rules.step, []
    monkeypatch.setattr(rules, "step", lambda *given: sizes.append(len(given[0])) or step(*given))
    played = rl.rollout(policy, ARENA, episodes=5, max_steps=10)
    assert sizes == [5] * 10
    (last,) = rl.rollout(policy, gymnasium.make(ARENA), episodes=1, seed=4, max_steps=10)
    assert last.steps.equals(played[4].steps)


def paid_a_point(step):
    observation, _, *rest = step
    return observation, 1.0, *rest


class Subclass(ArenaEnv):
    def step(self, action):
        return paid_a_point(super().step(action))


def patched():
    step = (env := ArenaEnv()).step
    env.step = lambda action: paid_a_point(step(action))
    return env


def wrapped():
    return gymnasium.wrappers.TransformReward(ArenaEnv(), lambda _: 1.0)


@pytest.mark.parametrize("make", [Subclass, patched, wrapped])
def test_a_step_of_the_user_s_own_is_not_passed_over(make):
    loops = [Loop(env, "random") for env in (make(), ArenaEnv(), make())]
    for loop in loops:
        loop.reset(0)
    decide([loop.seat for loop in loops])
    advance(loops)
    assert [loop.seat.reward for loop in loops] == [1, 0.01, 1]


def test_a_step_needs_a_reset_and_a_move_that_exists():
    env = gymnasium.make(ARENA)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(FIRE_EAST)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="A move is from 0"):
        env.step(np.array([9, 0, 0, 0, 0, 0]))
