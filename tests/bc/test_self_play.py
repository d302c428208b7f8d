"""`to_ppo` with several seats: who learns, who is fixed, earlier versions, and its progress."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import rltoolkit as rl
from rltoolkit.bc.policy import fingerprint_of
from tests.bc.toys import Guessing, compass

pytest.importorskip("stable_baselines3")


@pytest.fixture(scope="module")
def clone():
    data = rl.Dataset.from_arrays(*compass(3, 100), delay=1)
    return rl.clone(data, data, epochs=2, hidden=16, guidance=0).policy


class Matches(gymnasium.vector.VectorEnv):
    """`Guessing` for one step, with a member for each seat of 32 matches."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    possible_agents, num_envs = ("red", "blue"), 64
    single_observation_space, single_action_space = Guessing()._spaces

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.standard_normal((self.num_envs, 4), np.float32), {}

    def step(self, actions):
        self.given, over = actions.reshape(-1, 2), np.ones(self.num_envs, bool)
        rewards = self.given - self.given.mean(axis=1, keepdims=True)
        return self.reset()[0], rewards.ravel(), over, ~over, {}


QUICK = {"n_steps": 6, "learning_rate": 1e-2, "warmup": 0, "seed": 0}


@pytest.mark.slow
@pytest.mark.parametrize("env", [Guessing, Matches()], ids=["a function", "a vector"])
def test_self_play_learns_to_beat_the_clone(clone, env):
    model = clone.to_ppo(env, **QUICK).learn(5000)
    table = rl.round_robin({"tuned": rl.Policy.from_ppo(model), "clone": clone}, Guessing)
    assert table.loc["tuned", "low"] > 1
    last = model.history.iloc[-1]
    assert last["return_with_clone"] > last["return"] and last["divergence"] > 0.1
    # One side of four matches in ten is another version, whose steps are not counted.
    rollout = model.n_steps * model.n_envs
    assert 5000 <= model.num_timesteps == last["steps"] < 5000 + rollout
    assert model.num_timesteps / (len(model.history) * rollout) == pytest.approx(0.8, abs=0.05)


def test_earlier_versions_play_one_side_and_are_not_learned_from(clone):
    model = clone.to_ppo(env := Matches(), **QUICK | {"n_steps": 1}).learn(2000)
    assert len(model.env._versions) == 16
    seen = model.env.reset()
    lent = (seen[:, -1] < 0).reshape(-1, 2)
    assert lent.any(axis=0).all() and not lent.all(axis=1).any()
    model.env.step(np.zeros(64, int))
    assert not env.given[~lent].any() and env.given[lent].any()
    assert all((batch.observations[:, -1] >= 0).all() for batch in model.rollout_buffer.get(8))


@pytest.mark.parametrize("other", [lambda seen: 2, "clone", "random"])
def test_others_play_their_seats_and_only_the_rest_count(clone, other):
    fixed = clone if other == "clone" else other
    for env, agent, learners in (Guessing(), "blue_0", 1), (Matches(), "blue", 32):
        model = clone.to_ppo(env, others={agent: fixed}, **QUICK).learn(1)
        assert model.num_timesteps == 6 * learners == 6 * model.n_envs
        theirs = env.given[:, 1] if learners > 1 else [each[agent] for each in env.given]
        assert (set(theirs) == {2}) == callable(other)


def test_only_a_present_agent_s_steps_are_decisions(clone, monkeypatch):
    monkeypatch.setattr("rltoolkit.bc.ppo.selfplay._SHARES", (1, 0, 0))
    env = Guessing({"red_0": (0, 4), "red_1": (2, 99), "blue_0": (0, 99)})
    model = clone.to_ppo(env, **QUICK | {"n_steps": 12}).learn(1)
    remembered = model.rollout_buffer.observations[..., -1].T.tolist()
    assert remembered == [[0, 1, 2, 3, -1, -1] * 2, [-1, -1, 0, 1, 2, 3] * 2, [*range(6)] * 2]
    assert model.num_timesteps == 28
    assert [episode["l"] for episode in model.ep_info_buffer] == [4, 4, 6] * 2
    assert sum(episode["r"] for episode in model.ep_info_buffer) == pytest.approx(0, abs=1e-5)


def test_an_interrupt_keeps_what_was_learned_and_learning_goes_on(clone):
    model, lengths = clone.to_ppo(Matches(), **QUICK), []

    def watch(given):
        lengths.append((len(given.history), given.stopped))
        if lengths[-1] == (3, "running"):
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        assert model.learn(10**9, callback=watch) is model
    assert lengths == [(1, "running"), (2, "running"), (3, "running"), (3, "interrupted")]
    assert fingerprint_of(rl.Policy.from_ppo(model)) != fingerprint_of(clone)
    calls = []
    model.learn(1, callback=lambda _locals, _globals: calls.append(1) or True)
    assert (len(calls), len(model.history), model.stopped) == (6, 4, "finished")
    assert model.history["steps"].is_monotonic_increasing
    for metric, lines in ("return", 2), ("divergence", 1):
        assert len(rl.plot.training(model, metric).lines) == lines


@pytest.mark.parametrize(
    ("env", "others", "message"),
    [
        (Guessing, {"green": "random"}, "others names 'green'"),
        (Guessing, {"red_0": "random", "blue_0": "random"}, "nobody would learn"),
        (partial(gymnasium.make, "CartPole-v1"), {"blue": "random"}, "needs possible_agents"),
    ],
)
def test_mistakes_say_what_to_do(clone, env, others, message):
    with pytest.raises(ValueError, match=message):
        clone.to_ppo(env, others=others)
