"""``Arena-v1``."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rltoolkit as rl
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.rooms import RoomsWorld
from rltoolkit.games.ntt.sim.things import MACHINEGUN, REVOLVER

ARENA = "rltoolkit/Arena-v1"
VIEWS = [("rltoolkit", True), ("original", False), ("original", True)]


def test_gymnasium_s_checker_passes():
    env = gymnasium.make(ARENA).unwrapped
    check_env(env)
    assert env.feature_spec.version == 2


@pytest.mark.parametrize(
    ("weapon", "down_for", "shots"), [(REVOLVER, 8, 1), (REVOLVER, 2, 4), (MACHINEGUN, 8, 7)]
)
def test_each_shot_needs_a_press_unless_the_weapon_is_automatic(weapon, down_for, shots):
    world = RoomsWorld(0)
    world.players[0].weapon = weapon
    for frame in range(32):
        world.step([Input(fire=frame % 8 < down_for)])
    assert world.players[0].ammo[1] == 120 - shots


def test_the_portal_opens_far_away_and_waits():
    world = RoomsWorld(0)
    for enemy in list(world.enemies):
        world._kill(enemy)
    for _ in range(200):
        world.step([Input()])
    (portal,) = (item for item in world.items if item.name == "Portal")
    assert (world.stage, np.hypot(portal.x - 10016, portal.y - 10016) > 170) == (1, True)


@pytest.fixture(scope="module")
def played():
    """A level and more of the scripted player, and what a policy would have seen in each view."""
    env = gymnasium.make(ARENA).unwrapped
    env.reset(seed=507, options={"record": True})
    seen, earned = {view: [] for view in VIEWS}, 0
    while env.world.stage == 1 or env.world.frame % 60:
        for recorder, portal in VIEWS:
            seen[recorder, portal].append(
                sight.observation(env.world, recorder == "original", 2, portal)
            )
        earned += env.step(env.scripted_action())[1]
    return env.episode(), seen, earned


def test_the_scripted_player_clicks_collects_rads_and_finds_the_portal(played):
    episode, _, earned = played
    steps = episode.steps
    assert (
        (steps["fire"].astype(int).diff() > 0).sum()
        >= (steps["ammo_bullets"].diff() < 0).sum()
        > 10
    )
    assert {"Rad", "Portal"} < set(episode.entities["type"])
    assert steps["menu"].sum() > 20
    assert set(steps["played_by"]) == {"person"}
    assert episode.meta["return"] == pytest.approx(earned + 0.01)


@pytest.mark.parametrize(("recorder", "portal"), VIEWS)
def test_live_and_offline_features_agree(played, recorder, portal):
    episode, seen, _ = played
    offline, _ = rl.featurize(episode, omit=(), recorder=recorder, portal=portal, delay=0).arrays()
    # Rounding twice moves a rare coarse shot across a cell's edge.
    same = np.isclose(offline[:-1], seen[recorder, portal], atol=1e-3).all(axis=1)
    assert same.mean() > (0.99 if recorder == "rltoolkit" else 0.9)


def test_the_scripted_player_corrects_a_policy_and_only_its_steps_are_learned():
    def idle(_):
        return np.array([8, 0, 0, 0, 0, 0])

    alone, watched = (
        rl.rollout(idle, gymnasium.make(ARENA, seconds=5, corrections=on), episodes=1)[0]
        for on in (False, True)
    )
    assert set(alone.steps["played_by"]) == {"policy"}
    by_person = watched.steps.query("played_by == 'person'")["frame"]
    assert list(by_person[:31]) == [*range(12, 42), 48]
    assert set(rl.featurize([alone, watched], delay=6).steps["frame"]) <= set(by_person)
