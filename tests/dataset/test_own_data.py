"""A user's own data, laid out as their Gymnasium spaces say or as they happen to have it."""

import codecs
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import rltoolkit as rl
from rltoolkit.games.ntt.sim.sample import record_run

from_arrays = partial(rl.Dataset.from_arrays, delay=0)
quick = partial(rl.clone, epochs=1, hidden=8)
RANDOM = np.random.default_rng(0)
STATES = pd.DataFrame(RANDOM.normal(size=(300, 2)), columns=["paddle", "ball"])
SIGNS = np.sign(STATES.ball.round()).astype(int)
WORDS = SIGNS.map({-1: "west", 0: "stay", 1: "east"})


def kinds(data):
    return {head.name: head.size if head.discrete else "value" for head in data.spec.heads}


@pytest.mark.parametrize("tidy", [lambda table: table, pd.DataFrame.convert_dtypes])
def test_each_column_has_a_kind_of_its_own(tidy):
    given = {"weapon": SIGNS + 1, "aim": STATES.ball, "fire": STATES.ball > 0, "way": WORDS}
    data = from_arrays(tidy(STATES), tidy(pd.DataFrame(given)))
    assert kinds(data) == {"weapon": 3, "aim": "value", "fire": 2, "way": 3}
    expected = np.c_[SIGNS + 1, STATES.ball, STATES.ball > 0, SIGNS.map({1: 0, 0: 1, -1: 2})]
    np.testing.assert_allclose(data.arrays()[1], expected, rtol=1e-6)
    rows = list(pd.DataFrame(given).itertuples(index=False))
    np.testing.assert_equal(from_arrays(STATES, rows).arrays(), data.arrays())


def test_continuous_names_the_heads_that_are_values():
    whole = np.c_[SIGNS + 1, SIGNS * 20].astype(float)
    data = from_arrays(STATES, whole, heads=["weapon", "aim"], continuous=["aim"])
    assert kinds(data) == {"weapon": 3, "aim": "value"}
    with pytest.raises(ValueError, match="continuous can name action0, action1, not aim"):
        from_arrays(STATES, whole, continuous="aim")


def test_rows_are_matched_by_their_index():
    blank = WORDS.mask(WORDS.index == 7)
    with pytest.raises(ValueError, match=r"At step 7, action is blank.*dropna"):
        from_arrays(STATES, blank)
    whole = from_arrays(STATES, WORDS, rewards=SIGNS)
    data = from_arrays(STATES, blank.dropna(), rewards=SIGNS)
    np.testing.assert_equal(data.arrays(), whole[np.arange(300) != 7])
    order = STATES.ball.argsort().to_numpy()
    data = from_arrays(STATES.iloc[order], WORDS, rewards=SIGNS)
    np.testing.assert_equal(data.arrays(), whole[order])
    assert data.steps.reward.is_monotonic_increasing


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (STATES[:-1], WORDS[1:], "pair them by position"),
        (STATES, WORDS[:-3], "300 observations and 297 actions"),
        (STATES.assign(z=0.5).to_numpy().tolist(), [[0, 1]] * 300, "one episode of 300 steps, or"),
        (STATES, WORDS.mask(WORDS.index == 3, "West"), "'West', 'west', which differ only in case"),
        (STATES.astype(str).mask(STATES > 2, "?"), WORDS, r"paddle holds numbers as text.* '\?'"),
        (STATES, SIGNS.astype(str).mask(SIGNS.index == 3, "?"), "action holds numbers as text"),
        (STATES.assign(at=pd.Timestamp(0)), WORDS, "'at' holds times"),
        ({"run1": STATES}, {"run1": WORDS}, "If those name episodes"),
        ([{"a": 1}, {"b": 1}], [0, 1], "Every step must have the first one's keys"),
        ({"a": [1, 2], "b": [1]}, [0, 1], "as many steps"),
    ],
)
def test_what_could_be_read_wrongly_is_refused(observations, actions, message):
    with pytest.raises(ValueError, match=message):
        from_arrays(observations, actions)


def test_nested_lists_are_one_episode_where_nothing_else_fits():
    states, keys = RANDOM.normal(size=(300, 3)), RANDOM.integers(2, size=(300, 2))
    expected = from_arrays(states, keys).arrays()
    lists = states.tolist(), keys.tolist()
    for data in (
        from_arrays(*lists, action_space=spaces.MultiBinary(2)),
        from_arrays([lists[0]], [lists[1]]),
    ):
        np.testing.assert_equal(data.arrays(), expected)
    assert len(from_arrays(np.c_[states, states].tolist(), lists[1]).episodes) == 1


def test_generators_lose_no_episode():
    starts = range(0, 300, 100)
    data = from_arrays(*((each[n : n + 100] for n in starts) for each in (STATES, SIGNS)))
    assert data.episodes.examples.tolist() == [100] * 3


def test_a_space_picks_its_columns_from_a_csv_however_they_are_spelled(tmp_path):
    text = " Speed ,pos_y,note,POS_X,key\r\n1,2,a,3,-1\r\n\r\n4,5,b,6,1\r\n"
    (tmp_path / "play.csv").write_bytes(codecs.BOM_UTF8 + text.encode())
    table = pd.read_csv(tmp_path / "play.csv")
    seen = spaces.Dict(pos=spaces.Box(0, 9, (2,)), speed=spaces.Box(0, 9, ()))
    given = {"observation_space": seen, "action_space": spaces.Discrete(3, start=-1)}
    data = from_arrays(table, table["key"], **given)
    assert [each.tolist() for each in data.arrays()] == [[[3, 2, 1], [6, 5, 4]], [[0], [2]]]
    with pytest.raises(ValueError, match=r"At step 0, action is -1, but .* from 1 to 3"):
        from_arrays(table, table["key"], **given | {"action_space": spaces.Discrete(3, start=1)})


def test_mapped_arrays_go_to_a_folder_without_being_held(tmp_path):
    states = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float64", (60_000, 400))
    states[:, 0] = np.arange(60_000)
    tracemalloc.start()
    data = from_arrays(
        {"a": states[:, :9], "b": states[:, 9:]}, np.arange(60_000) % 2, to=tmp_path / "d"
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < states.nbytes / 6
    assert data[-1][0][0] == rl.Dataset.load(tmp_path / "d")[-1][0][0] == 59_999


@pytest.fixture
def seats():
    """Thirty games of two seats."""
    states = list(RANDOM.normal(size=(60, 40, 2)))
    about = {"nick": ["ann", "bob", "cy"] * 20, "Group": np.arange(60) // 2}
    actions = [(each[:, 0] > 0).astype(int) for each in states]
    return from_arrays(states, actions, episodes=pd.DataFrame(about), fps=10)


def test_a_group_stays_on_one_side_and_the_audit_checks_that(seats):
    def shared(*parts):
        return rl.audit(*parts).set_index("check").loc["shared"]

    for seed in range(5):
        train, val = seats.split(seed=seed)
        assert (len(val.episodes), len(set(val.episodes.group))) == (12, 6)
    assert not shared(train, val).flagged
    found = shared(seats.filter("episode % 2 == 0"), seats.filter("episode % 2 == 1"))
    assert (found.flagged, "groups are on both sides" in found.detail) == (True, True)


def test_nicks_choose_and_name_the_players(seats):
    train, val = seats.split()
    table = rl.evaluate(quick(train, val).policy, val, by="actor")
    assert table.examples.to_dict() == val.episodes.groupby("nick").examples.sum().to_dict()
    for query in "nick == 'ann'", "actor == 'ann'", "nick == 'ann' and frame >= 0":
        assert seats.filter(query).episodes.nick.tolist() == ["ann"] * 20
    assert seats.spec.fps == 10


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"groups": [1, 2]}, "with any of name, nick, group"),
        ({"nick": ["ann"]}, "each of the 2 episodes"),
        ({"name": ["a", "a"]}, "Several episodes are named 'a'"),
    ],
)
def test_a_table_of_episodes_must_fit(about, message):
    with pytest.raises(ValueError, match=message):
        from_arrays([STATES] * 2, [SIGNS] * 2, episodes=about)


def test_joining_keeps_names_and_groups():
    one = partial(from_arrays, STATES, SIGNS, episodes={"name": ["final"], "group": ["cup"]})
    joined = (one() + one()).episodes
    assert joined[["name", "group"]].to_numpy().tolist() == [["final", "cup"], ["final (1)", "cup"]]


def test_an_episode_comes_back_as_it_went_in():
    table = STATES.astype("float32").assign(reward=np.float32(1), facing=WORDS)
    data = from_arrays(table, pd.DataFrame({"paddle": SIGNS, "way": WORDS}), rewards=SIGNS)
    steps = data.episode("episode 0").steps
    assert steps["observation.paddle"].equals(table.paddle.rename("observation.paddle"))
    for column, given in {"paddle": SIGNS, "reward": SIGNS, "way": WORDS, "facing": WORDS}.items():
        assert steps[column].tolist() == given.tolist()
    again = rl.featurize(data.episode("episode 0"), delay=0)
    np.testing.assert_equal(again.arrays(), data.arrays())


@pytest.fixture
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return pytest.importorskip("minari")


def endings(dataset):
    return [(each.terminations[-1], each.truncations[-1]) for each in dataset.iterate_episodes()]


def test_minari_keeps_the_kinds_of_heads_and_the_endings(minari):
    actions = pd.DataFrame({"aim": STATES.ball, "step": SIGNS, "way": WORDS})
    data = from_arrays([STATES] * 2, [actions] * 2, episodes={"terminated": [True, False]})
    assert endings(data.to_minari("own/first-v0")) == [(True, False), (False, True)]
    back = rl.Dataset.from_minari("own/first-v0", delay=0)
    assert back.spec.heads == data.spec.heads
    np.testing.assert_equal(back.arrays(), data.arrays())
    assert endings(back.to_minari("own/second-v0")) == [(True, False), (False, True)]


@pytest.mark.parametrize("game", ["ntt", "altitude"])
def test_minari_terminates_at_each_death_and_nowhere_else(minari, game, tmp_path):
    for number in 1, 2, 3:  # The sample's player never dies.
        record_run(tmp_path / "runs", number, seconds=10, stage=20, delay=30)
    demos = rl.load(tmp_path / "runs") if game == "ntt" else rl.load(rl.sample(game))[:1]
    deaths = [e.events.query("type == 'death' or type == 'kill'").target.count() for e in demos]
    exported = rl.featurize(demos, delay=3, omit=None).to_minari("sample/all-v0")
    assert sum(each.terminations.sum() for each in exported.iterate_episodes()) == sum(deaths) > 0
