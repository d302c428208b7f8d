"""The environment, in process and on a server, and that it sees what training sees."""

import dataclasses
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rltoolkit  # noqa: F401 (registers the environment)
from rltoolkit.games.altitude import Bot, BotConfig
from rltoolkit.games.altitude.features import HEADS
from rltoolkit.games.altitude.features.tracks import tracks
from rltoolkit.games.altitude.sim.env import FlightEnv
from tests.games.altitude.test_bot import STAND_IN, needs_fifos


def play(env, seed, explore=0.0):
    """One recorded episode of the script, which acts at random for a share of its steps."""
    rng = np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed, options={"record": True})
    rows, over = [], False
    while not over:
        action = rng.integers(env.action_space.nvec) if rng.random() < explore else None
        action = env.scripted_action() if action is None else action
        following, reward, _, over, _ = env.step(action)
        rows.append((observation, action, reward))
        observation = following
    return map(np.array, zip(*rows, strict=True))


def assert_live_is_offline(env, seed, nick="agent", on_screen=True):
    observations, actions, rewards = play(env, seed, explore=0.2)
    (track,) = tracks(env.episode(), nick=nick, on_screen=on_screen)
    count = len(observations)
    assert len(track.frames) - count in (0, 1)
    assert np.diff(track.frames).max() > 1, "the agent should have lost a plane"
    np.testing.assert_array_equal(track.observations[:count], observations)
    np.testing.assert_array_equal(track.rewards[:count], rewards)
    recorded = np.stack([track.actions[head.name][:count] for head in HEADS], axis=1)
    known = ~np.isnan(recorded)
    assert known.mean() > 0.98
    np.testing.assert_array_equal(recorded[known], actions[known])
    assert env.episode().meta["return"] == rewards.sum()


def test_passes_gymnasiums_checker():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("rltoolkit/Flight-v0").unwrapped)


@pytest.mark.parametrize(
    ("team_size", "plane", "on_screen"),
    [(1, "loopy", True), (4, "miranda", True), (2, "bomber", False)],
)
def test_live_and_offline_agree_to_the_bit(team_size, plane, on_screen):
    env = FlightEnv(team_size, plane, ticks=1200)
    env.adapt(dataclasses.replace(env.feature_spec, view={"on_screen": on_screen}))
    assert_live_is_offline(env, seed=team_size, on_screen=on_screen)


@needs_fifos
def test_on_a_server_too_and_episodes_follow_on():
    config = BotConfig([Bot("me", 4), Bot("foe", 3, "EXPERT"), Bot("friend", 4, "EASY")])
    with FlightEnv(ticks=700, server=STAND_IN, config=config) as env:
        assert_live_is_offline(env, seed=0, nick="me")
        server = env._game.match.server
        play(env, seed=1)
        assert env._game.match.server is server
        assert env.episode().table("players").nick.tolist() == ["me", "foe", "friend"]
        assert len(env.episode().table("obstacles"))
    assert server._process.returncode == 0


@needs_fifos
@pytest.mark.slow
def test_reset_replaces_a_server_that_died():
    with gymnasium.make("rltoolkit/Flight-v0", server=STAND_IN) as env:
        first, _ = env.reset()
        env.unwrapped._game.match.server._process.kill()
        with pytest.raises(ConnectionError, match="signal 9"):
            env.step(env.action_space.sample())
        np.testing.assert_array_equal(env.reset()[0], first)


def test_the_script_beats_a_random_pilot():
    env = FlightEnv()
    scripted, random = (
        np.mean([list(play(env, seed, explore))[2].sum() for seed in range(4)])
        for explore in (0, 1)
    )
    assert scripted > random + 4


@pytest.mark.parametrize("action", [[3, 0, 0, 0, 0], [0, 0], 1, [[0] * 5], [0.5, 0, 0, 0, 0]])
def test_an_action_outside_the_space_is_refused(action):
    env = FlightEnv()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="is not in MultiDiscrete"):
        env.step(action)
    assert env.step([0] * 5)[0].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"team_size": 5}, "from 1 to 4"),
        ({"plane": "ufo"}, "loopy, bomber"),
        ({"config": BotConfig([Bot("a")])}, "server="),
        ({"server": "x", "config": BotConfig([Bot("a", type="EASY")])}, "CONTROLLED"),
    ],
)
def test_bad_settings_say_what_to_use(options, message):
    with pytest.raises(ValueError, match=message):
        FlightEnv(**options)
