"""Policies as opponents, as team-mates, in a round robin and on a bot server."""

import copy

import gymnasium
import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Bot, BotConfig, BotController, BotServer, Update, round_robin
from rltoolkit.games.altitude.features import HEADS
from rltoolkit.games.altitude.features.tracks import tracks
from rltoolkit.games.altitude.sim.env import FlightEnv
from rltoolkit.games.altitude.sim.server import start_match
from tests.games.altitude.test_bot import STAND_IN, needs_fifos

SQUADS = BotConfig([Bot("lead", 3), Bot("ace", 4, "EXPERT"), Bot("wing", 3), Bot("foe", 4)])


@pytest.fixture(scope="module")
def policy():
    """It has every kind of state: a delay, a history, a held action and a memory."""
    demos = rl.load(rl.sample("altitude"))[3:4]
    data = rl.featurize(demos, delay=2, history=2, fps=15, on_screen=False)
    return rl.clone(*data.split(0.2, seed=0), epochs=1, hidden=(16,), seed=0).policy


@pytest.fixture(scope="module")
def steady(policy):
    """The same, playing its likeliest action."""
    steady = copy.deepcopy(policy)
    step = steady.model.step
    steady.model.step = lambda windows, memory, _, *rest: step(windows, memory, None, *rest)
    return steady


def assert_flown_by(policy, episode, nick):
    """Each life's keys are the policy's, from a fresh start, on that pilot's own view."""
    (track,) = tracks(episode, nick=nick, on_screen=False)
    keys = np.stack([track.actions[head.name] for head in HEADS], axis=1)
    lives = np.split(np.arange(len(keys)), np.flatnonzero(np.diff(track.frames) > 1) + 1)
    for life in lives:
        policy.reset()
        wanted = np.repeat([policy.act(row) for row in track.observations[life[::2]]], 2, axis=0)
        wanted[1::2, -1] = 0  # A press is not held.
        np.testing.assert_array_equal(keys[life[:-1]], wanted[: len(life) - 1])
    assert len(np.unique(keys[:-1], axis=0)) > 1
    return len(lives)


@pytest.mark.slow
def test_one_policy_in_several_seats_flies_each_as_if_alone(steady):
    seats = {"opponents": [steady, None], "teammates": steady}
    env = gymnasium.make("rltoolkit/Flight-v0", plane="bomber", ticks=700, **seats)
    (episode,) = rl.rollout(steady, env, episodes=1, seed=0)
    players = episode.table("players")
    assert players.nick.tolist() == ["agent", "opponent 1", "teammate 2", "scripted 3"]
    assert set(players.plane[:3]) == {"bomber"}
    assert min(assert_flown_by(steady, episode, nick) for nick in players.nick[:3]) > 1


@pytest.mark.slow
def test_a_policy_with_its_own_act_is_called_and_samples_as_a_batched_one_does(policy):
    calls = []

    class Watched(rl.Policy):
        def act(self, observation, **options):
            calls.append(self)
            return super().act(observation, **options)

    watched = copy.copy(policy)
    watched.__class__ = Watched
    batched, called = (
        rl.rollout("scripted", FlightEnv(ticks=60, opponents=each), episodes=1)[0].steps
        for each in (policy, watched)
    )
    assert batched.equals(called) and len(calls) == 60 and len(set(calls)) == 2


def test_the_seed_fixes_the_others_sampling_and_they_do_not_change_the_map():
    def flown(**seats):
        env = FlightEnv(ticks=40, **seats)
        return [rl.rollout("scripted", env, episodes=1, seed=3)[0] for _ in range(2)]

    first, again = flown(opponents="random")
    assert first.steps.equals(again.steps) and first.meta["map"] == flown()[0].meta["map"]
    turns = [own.turn.tolist() for _, own in first.steps.groupby("actor")]
    assert turns[1] != turns[3]


@pytest.mark.slow
def test_a_controller_flies_several_bots_from_updates(steady):
    match = start_match(SQUADS, seed=0)
    controller, updates = BotController(SQUADS, steady), [match.update()]
    for _ in range(200):
        keys = controller.act(Update.FromString(updates[-1]))
        match.step(keys)
        updates.append(match.update())
    assert list(keys) == [0, 2, 3]
    episode = rl.games.altitude.episode_from_updates(updates)
    for nick in "lead", "wing", "foe":
        assert_flown_by(steady, episode, nick)


@needs_fifos
@pytest.mark.slow
def test_on_a_server(policy, steady, tmp_path):
    config = BotConfig(SQUADS.bots, record=True)
    options = {"server": STAND_IN, "config": config, "home": tmp_path, "opponents": steady}
    with FlightEnv(ticks=200, teammates=steady, **options) as env:
        rl.rollout(policy, env, episodes=1)
    (episode,) = rl.load(tmp_path / "recordings")
    assert_flown_by(steady, episode, "wing")
    assert_flown_by(steady, episode, "foe")
    controller = BotController(SQUADS, {"wing": policy, "foe": "scripted"}, seed=0)
    with BotServer(STAND_IN, SQUADS) as server:
        update = server.first_update
        for _ in range(30):
            update = server.step(keys := controller.act(update))
    assert {
        each.owner: each.controls for each in update.objects if each.owner in keys and each.type < 5
    } == keys


def test_a_round_robin_ranks_its_players_and_keeps_their_matches(tmp_path):
    players = {"idle": lambda _: [0] * 5, "script": "scripted", "twin": "scripted"}
    table = round_robin(players, rounds=3, ticks=700, out=tmp_path / "league")
    assert table.index.tolist() == ["script", "twin", "idle"] and set(table.games) == {12}
    assert table.loc["script", "vs twin"] == 0  # They swap sides on the same maps.
    assert table.loc["script", "vs idle"] == -table.loc["idle", "vs script"] > 0
    assert table.low["idle"] < table.margin["idle"] < table.high["idle"]
    index = rl.Index(tmp_path)
    index.add(tmp_path / "league")
    assert dict(index.sql("SELECT nick, wins FROM player_stats").values) == table.wins.to_dict()
    assert index.ratings().nick.iloc[-1] == "idle"
    with pytest.raises(FileExistsError, match="another out or seed"):
        round_robin(players, out=tmp_path / "league")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FlightEnv(opponents="policies/mine"), "load_policy"),
        (lambda: FlightEnv(opponents=["random"]), "lists 1 for 2 seats"),
        (lambda: FlightEnv(home="alti_home"), "server="),
        (lambda: FlightEnv(server="x", config=BotConfig([Bot("a")]), opponents="random"), "team"),
        (lambda: BotController(SQUADS, {"ace": "random"}), "Only CONTROLLED"),
        (lambda: BotController(BotConfig([Bot("a"), Bot("a")]), "random"), "nick 'a'"),
        (lambda: BotController(SQUADS, "random").act(Update()), "first_update"),
        (lambda: round_robin({"a": "random"}), "two players"),
        (lambda: round_robin({"a": "random", "b": "random"}, rounds=1), "2 rounds"),
    ],
)
def test_mistakes_say_what_to_do(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_another_games_policy_is_refused_at_once(cases):
    with pytest.raises(ValueError, match="its game is 'ntt'"):
        FlightEnv(opponents=rl.load_policy(cases.parent / "stored/v1/policy"))
