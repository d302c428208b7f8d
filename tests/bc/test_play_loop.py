"""Holding an action, respawns, and features of a user's own, wherever a policy plays."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

import rltoolkit as rl
from rltoolkit.games import altitude, battle, ntt
from rltoolkit.games.ntt.sim.campaign import ArenaCampaign
from tests.places import DATA

ARENA, FLIGHT = "rltoolkit/Arena-v1", "rltoolkit/Flight-v0"


def tiny_clone(demos, delay=0, **settings):
    data = rl.featurize(demos, delay=delay, **settings)
    return rl.clone(data, data, epochs=1, hidden=8).policy


def spied(policy, monkeypatch, action=None):
    """The states that ``policy`` is given from now on, with None at each reset."""
    calls, act, reset = [], policy.act, policy.reset

    def spy(state, **options):
        calls.append(state)
        return act(state, **options) if action is None else np.array(action)

    monkeypatch.setattr(policy, "act", spy)
    monkeypatch.setattr(policy, "reset", lambda *seed: (calls.append(None), reset(*seed)))
    return calls


@pytest.fixture(scope="module")
def pilot():
    return tiny_clone(rl.load(DATA / "altitude"), fps=15, delay=2, history=3)


def test_a_pilot_at_half_rate_keeps_its_fire_keys_down(pilot, monkeypatch):
    # As the first release stored them.
    heads = tuple(replace(head, press=head.size == 2) for head in pilot.spec.heads)
    monkeypatch.setattr(pilot, "spec", replace(pilot.spec, heads=heads))
    calls = spied(pilot, monkeypatch, action=[1, 0, 1, 1, 1])
    (episode,) = rl.rollout(pilot, gymnasium.make(FLIGHT, ticks=20), episodes=1)
    steps = episode.steps.query("actor == 0")[:20]
    assert len(calls) == 1 + 10
    assert steps[["turn", "primary", "secondary"]].eq(1).all(axis=None)
    assert steps["powerup"].tolist() == [1, 0] * 10


def test_a_pilot_forgets_the_past_at_each_respawn(pilot, monkeypatch):
    calls = spied(pilot, monkeypatch)
    (episode,) = rl.rollout(pilot, gymnasium.make(FLIGHT, ticks=900), episodes=1)
    lives = 1 + (episode.steps.query("actor == 0")["frame"].diff() > 1).sum()
    assert sum(call is None for call in calls) == lives > 1


def test_ppo_plays_at_the_policy_s_rate_and_forgets_at_a_respawn(pilot):
    pytest.importorskip("stable_baselines3")
    flight = gymnasium.make(FLIGHT, ticks=900)
    env = pilot.to_ppo(flight, seed=0).get_env()
    env.set_options({"record": True})
    env.reset()
    for turn in 1, 2, 0, 0, 0:
        seen, _, _, (info,) = env.step(np.array([[turn, 0, 0, 0, 0]]))
    turns = flight.unwrapped.episode().steps.query("actor == 0")["turn"][:10]
    assert turns.tolist() == [1] * 2 + [2] * 2 + [0] * 6
    assert seen[0, -21:].tolist() == [2, 0, 0, 0, 0] + [0] * 15 + [5]
    (states,), _ = env.observation_space.parts(torch.from_numpy(seen))
    assert (states[0] != states[-1]).any()
    while not info.get("respawned"):
        seen, _, _, (info,) = env.step(np.zeros((1, 5), int))
    (states,), memory = env.observation_space.parts(torch.from_numpy(seen))
    assert (states == states[0]).all()
    assert memory.isnan().all()


def test_a_campaign_s_policy_forgets_the_past_with_each_life(ntt_policy, monkeypatch):
    monkeypatch.setattr("rltoolkit.bc.policy.load_policy", lambda _: ntt_policy)
    calls = spied(ntt_policy, monkeypatch, action=[8, 0, 0, 0, 0, 0])
    play = ArenaCampaign(policy="anywhere", level=6, lives=2)
    while play.lives:
        play.decide()
        play.advance()
    assert sum(call is None for call in calls) == 2


def crowd(episode):
    counts = episode.entities.groupby("frame").size()
    return episode.steps[["x"]].assign(things=episode.steps["frame"].map(counts).fillna(0))


CROWD = rl.Group("crowd", ("things", "x"))


@pytest.mark.usefixtures("clean_registry")
@pytest.mark.parametrize(
    ("game", "folder", "env", "options"),
    [
        (ntt.NTT, "ntt/rltoolkit", gymnasium.make(ARENA, seconds=1), {}),
        (altitude.Altitude, "altitude", gymnasium.make(FLIGHT, ticks=30), {"nick": "agent"}),
    ],
)
@pytest.mark.slow
def test_an_added_feature_is_the_same_in_play(game, folder, env, options, tmp_path, monkeypatch):
    demos = rl.load(DATA / folder)
    plain = tiny_clone(demos)
    rl.register(game().with_group(CROWD, crowd))
    tiny_clone(demos).save(tmp_path)
    policy = rl.load_policy(tmp_path)
    assert policy.spec.names == [*plain.spec.names, "crowd.things", "crowd.x"]

    calls = spied(policy, monkeypatch)
    played = rl.rollout(policy, env, episodes=1)
    live, (recorded, _) = np.array(calls[1:]), rl.featurize(played, like=policy, **options)[:30]
    np.testing.assert_allclose(live[:, policy.spec.kept_columns], recorded, atol=1e-3)
    assert live[:, -2].min() > 0
    # A policy from before the addition is not affected by it.
    assert len(rl.evaluate(plain, rl.rollout(plain, env, episodes=1))) == len(plain.spec.heads)

    rl.register(game())
    for use in lambda: rl.rollout(policy, env), lambda: rl.evaluate(policy, demos):
        with pytest.raises(ValueError, match=r"features crowd.*register\(game.with_group"):
            use()


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda episode: episode.steps["x"], "must give 2 values for each of the 45 rows"),
        (
            lambda episode: episode.steps[["x", "y"]].diff(),
            "frame 0: the group crowd is not finite",
        ),
    ],
)
def test_a_bad_added_feature_is_named(compute, message):
    demos = rl.load(DATA / "ntt/original", game=ntt.NTT().with_group(CROWD, compute))
    with pytest.raises(ValueError, match=message):
        rl.featurize(demos, delay=0)


@pytest.mark.usefixtures("clean_registry")
@pytest.mark.parametrize(
    ("folder", "view"),
    [("original", {}), ("rltoolkit", {}), ("rltoolkit", {"recorder": "original"})],
)
def test_an_ntt_line_gives_the_observation_that_its_recording_does(folder, view):
    rl.register(ntt.NTT().with_group(CROWD, crowd))
    (path,) = (DATA / "ntt" / folder).iterdir()
    data = rl.featurize(rl.load(path), delay=0, omit=(), **view)
    lines = [line for line in path.read_text("utf-8").splitlines() if '"player"' in line]
    floor = "".join(line for line in path.read_text("utf-8").splitlines(True) if '"floor"' in line)
    live = [ntt.observe(floor + line, like=data) for line in lines[: len(data) : 11]]
    np.testing.assert_array_equal(live, data[::11][0])
    with pytest.raises(rl.FormatError, match="the live row"):
        ntt.observe(lines[0][:-30])


@pytest.mark.usefixtures("clean_registry")
def test_altitude_s_updates_give_the_observations_that_its_replay_does():
    rl.register(altitude.Altitude().with_group(CROWD, crowd))
    path = DATA / "altitude/synthetic_2v2.pb"
    (episode,) = rl.load(path)
    nick = episode.table("players")["nick"].iloc[1]
    data = rl.featurize(episode, nick=nick, omit=(), on_screen=False, delay=0)
    observer, live = altitude.Observer(like=data), {}
    assert observer.observe(nick) is None
    for frame, update in enumerate(altitude.iter_updates(path)):
        observer.follow(update)
        if frame % 40 == 0:
            live[frame] = observer.observe(nick)
    assert 10 < sum(seen is not None for seen in live.values()) < len(live)
    frames = data.steps["frame"]
    recorded, _ = data[frames.isin(live).to_numpy()]
    np.testing.assert_array_equal([live[frame] for frame in frames[frames.isin(live)]], recorded)


def test_a_battle_so_far_gives_the_observation_that_its_record_does():
    (episode,) = rl.load(DATA / "battle")
    record = battle.ReplayStorage(DATA / "battle").load("synthetic-duel")
    data = rl.featurize(episode, delay=0)
    units = episode.steps.set_index("frame")["actor_id"]
    live = [
        battle.observe(replace(record, events=record.events[:frame]), units[frame])
        for frame in data.steps["frame"]
    ]
    np.testing.assert_array_equal(live, data.arrays()[0])
