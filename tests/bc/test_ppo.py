"""From a clone to PPO and back: the warm-up, the KL term, vectors and `Policy.from_ppo`."""

import copy
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import rltoolkit as rl
from rltoolkit.bc.policy import fingerprint_of
from tests.bc.toys import Script, compass, keyboard_player, play

sb3 = pytest.importorskip("stable_baselines3")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

KEYS = spaces.MultiDiscrete([3, 3, 2])


class Bandit(gymnasium.vector.VectorEnv):
    """Episodes of one step, from random states. ``reward`` is a function of all the actions."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    num_envs, single_observation_space = 128, spaces.Box(-np.inf, np.inf, (4,))

    def __init__(self, action_space, reward):
        self.single_action_space, self._reward = action_space, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.standard_normal((self.num_envs, 4), np.float32), {}

    def step(self, actions):
        over = np.ones(self.num_envs, bool)
        return self.reset()[0], self._reward(actions), over, ~over, {}


def paid_to_swap(size=1):
    return Bandit(KEYS, lambda actions: size * (1.0 + actions[:, 2]))


def quick(policy, env, **options):
    return policy.to_ppo(env, **{"n_steps": 2, "seed": 0, "learning_rate": 3e-3, **options})


@pytest.fixture(scope="module")
def states():
    return keyboard_player(2, 100)[0]


@pytest.fixture(scope="module")
def keys():
    data = rl.Dataset.from_arrays(*keyboard_player(4, 300), delay=0)
    return rl.clone(data, data, epochs=8, hidden=16, batch_size=64).policy


@pytest.fixture(scope="module")
def swapper(keys):
    return quick(keys, paid_to_swap(), kl_coef=0).learn(5000)


def swap_chance(model, states):
    policy = rl.Policy.from_ppo(model)
    return np.mean([policy.probabilities(state)["action2"][1] for state in states[0]])


@pytest.mark.parametrize("size", [1e-3, 1e4])
def test_only_the_critic_learns_at_first_whatever_the_rewards_size(keys, states, size):
    model = quick(keys, paid_to_swap(size), warmup=4096).learn(2048).learn(2048)
    back = rl.Policy.from_ppo(model)
    assert (fingerprint_of(back), repr(back)) == (fingerprint_of(keys), repr(keys))
    values = model.policy.predict_values(torch.from_numpy(states[0]))
    assert values.mean().item() == pytest.approx(size, rel=0.2)
    assert fingerprint_of(rl.Policy.from_ppo(model.learn(1))) != fingerprint_of(keys)


def test_the_kl_term_holds_the_actor_near_the_clone(keys, swapper, states):
    held = quick(keys, paid_to_swap(), kl_coef=20).learn(5000)
    assert swap_chance(held, states) < 0.1 < 0.6 < swap_chance(swapper, states)
    divergences = [each.logger.name_to_value["train/kl_to_clone"] for each in (held, swapper)]
    assert 0 < 10 * divergences[0] < divergences[1]


def test_it_comes_back_as_a_policy_like_any_other(keys, swapper, states, tmp_path, monkeypatch):
    swapper.save(tmp_path / "ppo")
    loaded = rl.Policy.from_ppo(sb3.PPO.load(tmp_path / "ppo"))
    monkeypatch.setattr("cloudpickle.loads", pytest.fail)
    rl.Policy.from_ppo(tmp_path / "ppo").save(tmp_path / "policy")
    policy = rl.load_policy(tmp_path / "policy")
    assert (
        len({fingerprint_of(each) for each in (policy, loaded, rl.Policy.from_ppo(swapper))}) == 1
    )
    assert repr(policy) == repr(keys)
    assert play(policy, states)[..., 2].mean() > 0.2 > 0.06 > play(keys, states)[..., 2].mean()


def stick_clone(kinds=("continuous", "continuous")):
    states = np.array(compass(2)[0])
    actions = np.dstack([5 + 2 * states[..., 0], states[..., 1] > 0])
    plain = rl.Dataset.from_arrays(states, actions, delay=0, history=2)
    heads = rl.Head("a", 1, kinds[0]), rl.Head("b", 1 + (kinds[1] == "categorical"), kinds[1])
    like = replace(plain, spec=replace(plain.spec, heads=heads))
    data = rl.Dataset.from_arrays(states, actions, like=like)
    return rl.clone(data, data, epochs=2, hidden=8).policy


@pytest.mark.parametrize("kinds", [None, ("continuous", "continuous"), ("angle", "categorical")])
def test_ppo_begins_by_playing_just_as_the_clone_does(keys, states, kinds):
    clone = keys if kinds is None else stick_clone(kinds)
    env = Script(states[0][:40], KEYS if kinds is None else spaces.Box(0, 6, (2,)))
    model = clone.to_ppo(env)
    np.testing.assert_array_equal(play(rl.Policy.from_ppo(model), states), play(clone, states))
    seen, actions = model.get_env().reset(), []
    for _ in range(38):
        action, _ = model.predict(seen, deterministic=True)
        seen = model.get_env().step(action)[0]
        actions.append(action[0])
    np.testing.assert_allclose(actions, play(clone, [states[0][:38]], sample=False)[0], atol=0.1)
    with torch.no_grad():
        drawn, _, log_prob = model.policy(many := torch.from_numpy(seen).expand(50, -1))
        torch.testing.assert_close(model.policy.evaluate_actions(many, drawn)[1], log_prob)


def test_a_stick_learns_from_rewards(states):
    clone, env = stick_clone(), Bandit(spaces.Box(-99, 99, (2,)), lambda actions: actions[:, 0])
    tuned = rl.Policy.from_ppo(quick(clone, env, warmup=0).learn(2000))
    first_steps = states[0][:, None]
    assert play(tuned, first_steps)[..., 0].mean() > play(clone, first_steps)[..., 0].mean() + 0.5


def test_it_never_gives_a_class_that_was_not_shown(run, states):
    model = run.policy.to_ppo(Script(states[0], spaces.Discrete(6)), n_steps=64, n_epochs=1)
    assert model.learn(1).rollout_buffer.actions.max() <= 3


def test_a_saved_ppo_goes_on_only_with_the_policy_s_delay(late, tmp_path):
    (plain, other), prompt = (make() for make in members()), copy.copy(late)
    prompt.delay = 0
    late.to_ppo(plain, n_steps=8, n_epochs=1).save(tmp_path / "ppo")
    for env in plain, prompt.to_ppo(plain).get_env():
        with pytest.raises(ValueError, match=r"policy\.to_ppo\(env\)\.get_env\(\)"):
            sb3.PPO.load(tmp_path / "ppo", env=env)
    model = sb3.PPO.load(tmp_path / "ppo", env=late.to_ppo(other).get_env()).learn(8)
    assert fingerprint_of(rl.Policy.from_ppo(model)) != fingerprint_of(late)


def test_a_module_of_your_own_comes_back_with_its_statistics_untouched(split):
    def body(inputs, outputs):
        return torch.nn.Sequential(torch.nn.BatchNorm1d(inputs), torch.nn.Linear(inputs, outputs))

    clone = rl.clone(*split, epochs=1, hidden=8, network=body).policy
    model = quick(clone, Bandit(spaces.Discrete(4), lambda actions: 1.0 * actions)).learn(1)
    assert fingerprint_of(rl.Policy.from_ppo(model)) == fingerprint_of(clone)


class Echo(Script):
    """Pays the action that it is given."""

    def step(self, action):
        state, _, *rest = super().step(action)
        return state, float(action), *rest


def members():
    states = np.arange(24, dtype=np.float32).reshape(6, 4)
    return [lambda n=n: Echo(states[: 4 + n], spaces.Discrete(4)) for n in range(2)]


@pytest.fixture(scope="module")
def late():
    data = rl.Dataset.from_arrays(*compass(2, 50), delay=1, history=2)
    return rl.clone(data, data, epochs=1, hidden=8).policy


def transcript(vector, steps=9):
    rows = [vector.reset()]
    for step in range(steps):
        states, rewards, over, infos = vector.step(np.array([step % 4] * vector.num_envs))
        rows += [states, rewards, over, [info.get("terminal_observation") for info in infos]]
    return rows


@pytest.mark.parametrize(
    "vector",
    [
        vec_env.DummyVecEnv,
        SyncVectorEnv,
        lambda each: vec_env.VecMonitor(vec_env.DummyVecEnv(each)),
        lambda each: VectorWrapper(SyncVectorEnv(each, autoreset_mode=AutoresetMode.SAME_STEP)),
    ],
    ids=["SB3's", "Gymnasium's", "SB3's, wrapped", "Gymnasium's, wrapped"],
)
def test_each_member_of_a_vector_has_its_own_delay_and_history(late, vector):
    together = transcript(late.to_ppo(vector(members())).get_env())
    for number, make in enumerate(members()):
        alone = transcript(late.to_ppo(make()).get_env())
        np.testing.assert_equal([row[number] for row in together], [row[0] for row in alone])
    assert [rewards[0] for rewards in together[2::4]] == [0, 1, 2, 3, 0, 1, 2, 3, 0]
    # It acts on the states of a step ago, and the critic sees the newest.
    assert together[5][0, :12:4].tolist() == [0, 4, 8]


def test_a_step_that_gymnasium_spends_on_a_reset_is_in_no_episode(late):
    model = late.to_ppo(VectorWrapper(SyncVectorEnv(members())), n_steps=10, n_epochs=1).learn(1)
    assert sorted(episode["l"] for episode in model.ep_info_buffer) == [3, 3, 4, 4]
    assert model.rollout_buffer.episode_starts[:, 0].tolist() == [1, 0, 0, 1, 1, 0, 0, 1, 1, 0]
    np.testing.assert_array_equal(*model.rollout_buffer.observations[[0, 4], 0])
    assert model.num_timesteps == 16


def test_a_wrapped_vector_of_a_game_is_adapted_or_refused(coarse_policy):
    def arenas(**options):
        made = gymnasium.make_vec("rltoolkit/Arena-v1", 2, recorder="rltoolkit", **options)
        return VectorWrapper(made)

    coarse_policy.to_ppo(vector := arenas(), n_steps=2, n_epochs=1).learn(1)
    assert vector.unwrapped.envs[1].unwrapped.feature_spec.view["recorder"] == "original"
    with pytest.raises(ValueError, match=r"lower rate.*plain DummyVecEnv"):
        coarse_policy.to_ppo(arenas(fps=60))


@pytest.mark.slow
@pytest.mark.parametrize("vector", [vec_env.SubprocVecEnv, gymnasium.vector.AsyncVectorEnv])
def test_members_in_other_processes(ntt_policy, vector):
    def arena():
        return gymnasium.make("rltoolkit.games:rltoolkit/Arena-v1", seconds=0.2)

    model = ntt_policy.to_ppo(vector([arena]), n_steps=16, n_epochs=1).learn(1)
    model.get_env().close()
    assert model.rollout_buffer.episode_starts[:7, 0].tolist() == [1, 0, 0, 0, 0, 0, 1]


def test_what_cannot_work_is_refused_with_a_remedy(keys, tmp_path):
    plain = vec_env.DummyVecEnv([lambda: Script(compass(1, 9)[0][0], KEYS)])
    with pytest.raises(ValueError, match="norm_obs=False"):
        keys.to_ppo(vec_env.VecNormalize(plain))
    with pytest.raises(ValueError, match="must be 0 or more, not -1"):
        keys.to_ppo(plain, kl_coef=-1)
    with pytest.raises(ValueError, match="do not fit"):
        keys.to_ppo(Bandit(spaces.Discrete(2), np.ravel))
    with pytest.raises(TypeError, match=r"policy.to_ppo\(env\) made"):
        rl.Policy.from_ppo(other := sb3.PPO("MlpPolicy", plain))
    other.save(tmp_path / "other")
    with pytest.raises(rl.FormatError, match=r"other\.zip.*not a whole PPO from policy\.to_ppo"):
        rl.Policy.from_ppo(tmp_path / "other")
    with pytest.raises(ValueError, match=r"Policy.from_ppo\(model\)"):
        rl.rollout(keys.to_ppo(plain), plain.envs[0])
