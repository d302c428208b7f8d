"""Policies in a user's environment, whatever its spaces."""

import tempfile
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st

import rltoolkit as rl
from rltoolkit.viz.default_scene import default_scene

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
from_arrays = partial(rl.Dataset.from_arrays, delay=0)


def cloned(data, **options):
    return rl.clone(data, data, **{"epochs": 1, "hidden": 8} | options).policy


class Random(gymnasium.Env):
    """Shows random members of its space, and takes only legal actions."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 6, False, {}


class Follow(gymnasium.Env):
    """A point for each step toward the ball. Gymnasium sorts the keys: ball, paddle."""

    def __init__(self, action_space=None, moves=None):
        place = spaces.Box(-9, 9, ())
        self.observation_space = spaces.Dict({"paddle": place, "ball": place})
        self.action_space, self.moves = action_space or spaces.Discrete(3, start=-1), moves

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(options), {}

    def show(self, state=None):
        state = state or dict(
            zip(("paddle", "ball"), self.np_random.integers(3, size=2), strict=True)
        )
        self.state = {key: np.array(each, np.float32) for key, each in state.items()}
        return self.state

    def step(self, action):
        assert self.action_space.contains(action), action
        move = action if self.moves is None else self.moves[action]
        right, self.steps = (
            move == np.sign(self.state["ball"] - self.state["paddle"]),
            self.steps + 1,
        )
        return self.show(), float(right), False, self.steps == 100, {}


TABLE = pd.DataFrame(
    np.random.default_rng(0).integers(3, size=(1500, 2)), columns=["paddle", "ball"]
)
MOVES = np.sign(TABLE.ball - TABLE.paddle)
WAYS = {"west": -1, "stay": 0, "east": 1}
WORDS = MOVES.map({move: word for word, move in WAYS.items()})
learned = partial(cloned, epochs=15, hidden=32)


def earned(policy, env):
    return rl.rollout(policy, env, episodes=1, sample=False)[0].meta["return"]


@pytest.fixture(scope="module")
def follower():
    return learned(from_arrays(TABLE, MOVES))


def test_columns_meet_a_dict_by_name_and_negative_labels_play(follower):
    assert earned(follower, Follow()) == 100
    rows = follower.predict(from_arrays(TABLE, MOVES, like=follower))
    assert rows.human.tolist() == rows.policy.tolist() == MOVES.tolist()
    assert follower.act({"ball": 0, "paddle": 2}, sample=False) == -1
    with pytest.raises(ValueError, match="no 'ball' among the columns puck, paddle"):
        follower.act({"puck": 0, "paddle": 2})


def test_labels_must_be_numbered_as_the_environment_does():
    env = Follow(spaces.Discrete(3, start=1), {1: -1, 2: 0, 3: 1})
    from_0, from_1 = (cloned(from_arrays(TABLE, MOVES + first)) for first in (1, 2))
    assert set(rl.rollout(from_1, env, episodes=3)[0].steps.action) == {1, 2, 3}
    for play in rl.rollout, rl.Policy.to_ppo:
        with pytest.raises(ValueError, match="goes from 0 to 2, but the space from 1 to 3"):
            play(from_0, env)


def test_words_come_back_as_words_and_need_an_order_to_be_numbers():
    policy = learned(from_arrays(TABLE, WORDS))
    assert policy.act([0, 2], sample=False) == "east"
    assert earned(policy, Follow(spaces.Text(4), WAYS)) == 100
    with pytest.raises(ValueError, match="action is 0, but its words are east, stay, west"):
        from_arrays(TABLE, MOVES * 0, like=policy)
    numbered = Follow(spaces.Discrete(3), [-1, 0, 1])
    with pytest.raises(ValueError, match=r"nothing says which number each is.*Categorical"):
        earned(policy, numbered)
    policy = learned(from_arrays(TABLE, pd.Categorical(WORDS, list(WAYS))))
    (played,) = rl.rollout(policy, numbered, episodes=1, sample=False)
    assert (played.meta["return"], set(played.steps.action)) == (100, set(WAYS))
    assert default_scene(played).inputs.controls[0].labels == tuple(WAYS)


def test_the_whole_toolkit_takes_a_policy_s_own_rollouts(follower, tmp_path):
    played = rl.rollout(follower, Follow(), episodes=2, sample=False)
    assert list(played[0].steps)[4:] == ["paddle", "ball", "action"]
    rl.convert(played, tmp_path / "out", to="parquet")
    for each in played, rl.load(tmp_path / "out"):
        assert rl.evaluate(follower, each).accuracy.item() == 1
        assert rl.featurize(each, like=follower).episodes["return"].tolist() == [100, 100]
    worst = rl.evaluate(follower, played, by="moment").iloc[0]
    assert rl.replay(played[worst.episode], frame=worst.frame, policy=follower).frame == worst.frame
    style = rl.evaluate(follower, played, by="style", played=played)
    assert style.player_changes.item() == style.policy_changes.item()


def test_a_function_s_rollouts_are_data_for_any_policy_of_that_environment(follower):
    played = rl.rollout(
        lambda seen: int(np.sign(seen["ball"] - seen["paddle"])), Follow(), episodes=2
    )
    assert rl.evaluate(follower, played).accuracy.item() == 1
    data = rl.featurize(played, delay=0)
    assert (data.spec.groups[0].columns, cloned(data).action_space) == (
        ("ball", "paddle"),
        Follow().action_space,
    )


def test_features_named_x_and_y_draw_a_path():
    policy = cloned(from_arrays(TABLE.to_numpy(), MOVES + 1, names=["x", "y"]))
    (played,) = rl.rollout(policy, Random(spaces.Box(0, 2, (2,)), spaces.Discrete(3)), episodes=1)
    assert default_scene(played).world.layers[0].table.x.equals(played.steps.x)


def test_play_starts_from_a_recorded_state(follower):
    played = rl.rollout(follower, Follow(), episodes=2, options={"paddle": 7, "ball": 8})
    assert [each.steps.loc[0, ["paddle", "ball"]].tolist() for each in played] == [[7, 8]] * 2


NESTED = spaces.Dict(
    arm=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3, start=5)]),
    world=spaces.Dict(lights=spaces.MultiBinary(2), heat=spaces.Box(0, 1, ())),
)
MIXED = spaces.Dict(aim=spaces.Box(-1, 1, (1,)), weapon=spaces.Discrete(3, start=1))


@pytest.mark.parametrize("vector", [None, "sync", "wrapped", "sb3"])
def test_ppo_takes_nested_observations_and_mixed_actions(vector):
    vectors = pytest.importorskip("stable_baselines3.common.vec_env")
    seen = NESTED if vector != "sb3" else NESTED["world"]  # Its own vectors take no nesting.
    make = partial(Random, seen, MIXED)
    policy = cloned(rl.featurize(rl.rollout("random", make(), episodes=4), delay=1))
    env = {
        None: make,
        "sync": lambda: gymnasium.vector.SyncVectorEnv([make] * 2),
        "wrapped": lambda: gymnasium.vector.VectorWrapper(
            gymnasium.vector.SyncVectorEnv([make] * 2)
        ),
        "sb3": lambda: vectors.VecMonitor(vectors.DummyVecEnv([make] * 2)),
    }[vector]()
    model = policy.to_ppo(env, n_steps=16, n_epochs=1, warmup=0).learn(16)
    assert MIXED.contains(rl.Policy.from_ppo(model).act(seen.sample()))
    assert {each["r"] for each in model.ep_info_buffer} == {6}


def test_minari_s_nested_spaces_play(tmp_path, monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = Random(NESTED, MIXED)
    data = rl.featurize(rl.rollout("random", env, episodes=3), delay=0)
    assert data.to_minari("own/nested-v0").observation_space == NESTED
    back = rl.Dataset.from_minari("own/nested-v0", delay=0)
    np.testing.assert_equal(rl.featurize(back.episode("episode 2"), like=data)[:], data[-6:])
    assert earned(cloned(back), env) == 6


@pytest.mark.slow
def test_onnx_numbers_actions_as_act_does(follower, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    follower.to_onnx(tmp_path / "player.onnx")
    session = runtime.InferenceSession(tmp_path / "player.onnx")
    inputs = {each.name: np.zeros((2, each.shape[1]), "float32") for each in session.get_inputs()}
    inputs |= {"observation": np.float32([[2, 0], [0, 2]]), "state": inputs["state"] * np.nan}
    assert session.run(["action"], inputs)[0].tolist() == [[-1], [1]]


SHAPES, STARTS = st.sampled_from([(), (1,), (3,), (2, 2)]), st.integers(-3, 3)
LEAVES = st.one_of(
    st.builds(
        lambda low, shape, dtype: spaces.Box(low, low + 4, shape, dtype),
        STARTS,
        SHAPES,
        st.sampled_from([np.float32, np.float64, np.int16]),
    ),
    st.builds(lambda n, start: spaces.Discrete(n, start=start), st.integers(1, 4), STARTS),
    st.builds(lambda start: spaces.MultiDiscrete([2, 3], start=[start, -start]), STARTS),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.just(spaces.Text(1, charset="abc")),
)
SPACES = st.recursive(
    LEAVES,
    lambda parts: (
        st.builds(spaces.Tuple, st.lists(parts, min_size=1, max_size=3))
        | st.dictionaries(st.sampled_from(["z", "a", "a1", "reward"]), parts, min_size=1).map(
            lambda keyed: spaces.Dict(list(keyed.items()))
        )
    ),
    max_leaves=4,
)


def reversed_keys(given):
    """A space or a member, with every mapping's keys the other way round."""
    if isinstance(given, spaces.Dict | dict):
        return type(given)([(key, reversed_keys(given[key])) for key in reversed(list(given))])
    return type(given)(map(reversed_keys, given)) if type(given) in (spaces.Tuple, tuple) else given


@pytest.mark.slow
@given(SPACES, SPACES)
@settings(max_examples=40)
def test_any_spaces_give_legal_actions_whatever_the_order_of_their_keys(seen, done):
    for space in seen, done:
        space.seed(0)
    steps = [[space.sample() for _ in range(30)] for space in (seen, done)]
    read = partial(from_arrays, observation_space=seen, action_space=done)
    data = read(*steps)
    batches = [
        concatenate(space, each, create_empty_array(space, 30))
        for space, each in zip((seen, done), steps, strict=True)
    ]
    backwards = [list(map(reversed_keys, each)) for each in steps]
    for form in batches, backwards, [[each] for each in backwards], [[each] for each in batches]:
        np.testing.assert_equal(read(*form).arrays(), data.arrays())

    with tempfile.TemporaryDirectory() as folder:
        cloned(data).save(folder)
        policy = rl.load_policy(folder)
    assert (policy.observation_space, policy.action_space) == (seen, done)
    answers = []
    for observation in steps[0][0], backwards[0][0]:
        policy.reset(0)
        answers.append(policy.act(observation))
    assert done.contains(answers[0])
    np.testing.assert_equal(*answers)

    played = rl.rollout(policy, Random(reversed_keys(seen), reversed_keys(done)), episodes=1)
    assert len(rl.featurize(played, like=policy)) == 6
