"""`FlightMatch`: PettingZoo's own tests, and that each seat sees and earns what its replay says."""

import warnings
from functools import partial

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import rltoolkit as rl
from rltoolkit.games.altitude import FlightMatch
from rltoolkit.games.altitude.features.tracks import tracks
from tests.games.altitude.test_bot import STAND_IN, needs_fifos
from tests.places import DATA

SERVERS = [None, pytest.param(STAND_IN, marks=[needs_fifos, pytest.mark.slow])]


@pytest.mark.parametrize("server", SERVERS)
def test_passes_pettingzoo_s_tests(server):
    with warnings.catch_warnings(), FlightMatch(2, ticks=400, server=server) as env:
        warnings.simplefilter("error", UserWarning)
        parallel_api_test(env)
        parallel_seed_test(partial(FlightMatch, ticks=50))


@pytest.mark.parametrize("server", SERVERS)
def test_each_agent_sees_and_earns_what_the_replay_says(server):
    with FlightMatch(ticks=1200, server=server) as env:
        seen, infos = env.reset(seed=1, options={"record": True})
        shown, returns = {agent: [] for agent in env.agents}, dict.fromkeys(env.agents, 0)
        lives = 2
        while env.agents:
            flying = [agent for agent in env.agents if not infos[agent].get("waiting")]
            for agent in flying:
                shown[agent].append(seen[agent])
            seen, rewards, _, _, infos = env.step({a: env.scripted_action(a) for a in flying})
            returns = {agent: returns[agent] + rewards[agent] for agent in returns}
            lives += sum("respawned" in info for info in infos.values())
        episode = env.episode()
    assert lives == len(episode.table("spawns")) > 2
    goals = episode.table("players").set_index("nick")["goals"]
    assert goals.sum() and {agent: info["score"] for agent, info in infos.items()} == dict(goals)
    for agent, states in shown.items():
        (track,) = tracks(episode, nick=agent)
        np.testing.assert_array_equal(track.observations[: len(states)], states)
        assert track.rewards.sum() == returns[agent]


@needs_fifos
@pytest.mark.slow
def test_a_function_starts_only_one_server(pilot):
    made = []

    def make():
        made.append(FlightMatch(ticks=10, server=STAND_IN))
        return made[-1]

    assert len(rl.rollout(pilot, make, episodes=3)) == 3 and len(made) == 1


@pytest.fixture(scope="module")
def pilot():
    data = rl.featurize(rl.load(DATA / "altitude"), fps=15, delay=2, on_screen=False)
    return rl.clone(data, data, epochs=1, hidden=8).policy


def test_a_rollout_has_the_game_s_tables_and_each_agent_s_return(pilot):
    players = {"red_0": pilot, "blue_0": "scripted"}
    (episode,) = rl.rollout(players, partial(FlightMatch, ticks=600), episodes=1)
    earned = episode.steps.groupby("actor")["reward"].sum()
    for agent, actor in episode.meta["actors"].items():
        assert episode.meta[f"return_{agent}"] == earned[actor]
    assert earned.any()


def test_a_policy_s_view_is_not_left_to_the_next_player(pilot):
    env, views = FlightMatch(ticks=2), set()

    def spy(seen):
        views.add(sorted(env.feature_spec(agent).view["on_screen"] for agent in env.agents)[1])
        return [0] * 5

    rl.round_robin({"pilot": pilot, "spy": spy}, env, rounds=2)
    assert views == {True}


def test_self_play_credits_every_reward_and_counts_only_decisions(pilot, monkeypatch):
    pytest.importorskip("stable_baselines3")
    monkeypatch.setattr("rltoolkit.bc.ppo.selfplay._SHARES", (1, 0, 0))
    model, episodes = (
        pilot.to_ppo(env := FlightMatch(ticks=700), n_steps=700, n_epochs=1, seed=0),
        [],
    )
    model.env.set_options({"record": True})
    reset = env.reset

    def keeping(**arguments):
        episodes.extend([env.episode()] if env.recorded else [])
        return reset(**arguments)

    monkeypatch.setattr(env, "reset", keeping)
    red, blue = list(model.learn(1).ep_info_buffer)[:2]
    for report, (_, steps) in zip((red, blue), episodes[0].steps.groupby("actor"), strict=True):
        lives = steps["frame"].diff().ne(1).cumsum()[steps["frame"] < 700].value_counts()
        assert len(lives) > 1
        assert (report["r"], report["l"]) == (steps["reward"].sum(), np.ceil(lives / 2).sum())
