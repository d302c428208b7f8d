import json
import re
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rltoolkit as rl
from rltoolkit.bc.provenance.shift import Profile
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.played import read_back
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.ntt.sim.things import MACHINEGUN, REVOLVER, Physics
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.mod.session import shoot_every_enemy

ARENA = "rltoolkit/Arena-v1"
VIEWS = [("rltoolkit", True), ("original", False), ("original", True)]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("options", [{}, {"recorder": "original", "aim": "angle", "fps": 60.0}])
def test_gymnasium_s_checker_passes(options):
    env = gymnasium.make(ARENA, **options).unwrapped
    check_env(env)
    assert env.observation_space.shape == (env.feature_spec.full_width,)


@pytest.mark.parametrize(
    ("weapon", "down_for", "shots"), [(REVOLVER, 8, 1), (REVOLVER, 2, 4), (MACHINEGUN, 8, 7)]
)
def test_each_shot_needs_a_press_unless_the_weapon_is_automatic(weapon, down_for, shots):
    world = World(0)
    world.players[0].weapon = weapon
    for frame in range(32):
        world.step([Input(fire=frame % 8 < down_for)])
    assert world.players[0].ammo[1] == 120 - shots


def test_the_portal_opens_far_away_and_waits():
    world = World(0)
    shoot_every_enemy(world)
    for _ in range(200):
        world.step([Input()])
    (portal,) = (item for item in world.items if item.name == "Portal")
    assert (world.stage, np.hypot(portal.x - 10016, portal.y - 10016) > 170) == (1, True)


def test_a_snapshot_goes_on_as_the_world_would_have():
    env, copy = (gymnasium.make(ARENA).unwrapped for _ in range(2))
    env.reset(seed=3)
    for _ in range(100):
        env.step(env.scripted_action())
    copy.restore(json.loads(json.dumps(env.snapshot(), allow_nan=False)))
    for _ in range(300):
        action = env.scripted_action()
        np.testing.assert_array_equal(env.step(action)[0], copy.step(action)[0])


def test_lines_have_the_original_recorder_s_shape(tmp_path, cases):
    def shape(path):
        line = next(line for line in path.read_text("utf-8").splitlines() if "lifetime" in line)
        line = re.sub(r"-?\d+(\.\d\d)?(?=[,\]}])|true|false|crystal|fish", "#", line)
        return re.sub(r"(\{[^{}]*\})(,\1)+", r"\1", line)

    record_run(tmp_path, 1, seconds=10, stage=5, original=True)
    ours = sorted(tmp_path.iterdir())
    assert shape(ours[2]) == shape(sorted((cases / "ntt/chunked").iterdir())[1])
    assert [len(path.read_bytes().splitlines()) for path in ours] == [60] * 5


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A level and more of the scripted player under each recorder, and what a policy saw of it."""
    env, recorder = gymnasium.make(ARENA).unwrapped, Recorder("ntt_demo_a", original=True)
    env.reset(seed=507, options={"record": True})
    seen, earned = {view: [] for view in VIEWS}, 0
    while env.world.stage == 1 or env.world.frame % 60:
        for view, portal in VIEWS:
            seen[view, portal].extend(
                sight.observations(env.world.alone, view == "original", 3, portal)
            )
        action = env.scripted_action()
        recorder.record(env.world, [env.input_of(action)])
        earned += env.step(action)[1]
    recorder.save(folder := tmp_path_factory.mktemp("played"))
    original = rl.load(folder, strict=True)[0]
    return SimpleNamespace(ours=env.episode(), original=original, seen=seen, earned=earned)


def test_the_scripted_player_clicks_collects_rads_and_finds_the_portal(played):
    steps = played.ours.steps
    clicks, shots = steps["fire"].astype(int).diff() > 0, steps["ammo_bullets"].diff() < 0
    assert clicks.sum() >= shots.sum() > 10
    assert {"Rad", "Portal"} < set(played.ours.entities["type"])
    assert "level" in set(played.ours.events["type"])
    assert set(steps["played_by"]) == {"person"}
    assert played.ours.meta["return"] == pytest.approx(played.earned)


@pytest.mark.parametrize(("recorder", "portal"), VIEWS)
def test_live_and_offline_features_agree(played, recorder, portal):
    data = rl.featurize(played.ours, omit=(), recorder=recorder, portal=portal, delay=0)
    offline = data.arrays()[0][:-1]
    apart = np.abs(offline - played.seen[recorder, portal])
    # Rounding twice may move a coarse shot into the next cell, or its speed by a tenth.
    coarse = np.char.startswith(data.spec.names, "projectiles") & (recorder == "original")
    assert (apart[:, ~coarse] < 1e-3).all(axis=1).mean() > 0.99
    motion = np.char.endswith(data.spec.names, "speed") | np.char.endswith(data.spec.names, ".dx")
    assert (apart[:, motion] < 0.101).all(axis=1).mean() > 0.99
    assert offline[:, data.spec.names.index("projectiles[1].present")].any()


def test_the_original_s_view_is_what_its_recording_gives(played):
    data = rl.featurize(played.original, omit=(), delay=0)
    np.testing.assert_allclose(data.arrays()[0], played.seen["original", False][:-1], atol=1e-3)
    assert rl.featurize(played.ours, like=data).spec == data.spec


def test_features_look_only_backwards(cases, tmp_path):
    first = sorted((cases / "ntt/chunked").iterdir())[0]
    start, _ = rl.featurize(rl.load(first), omit=(), delay=0).arrays()
    whole, _ = rl.featurize(rl.load(first.parent), omit=(), delay=0).arrays()
    np.testing.assert_array_equal(start, whole[: len(start)])


def test_mirrored_features_and_labels_are_those_of_the_mirrored_game(played):
    episode = played.ours
    steps, entities = episode.steps.copy(), episode.entities.copy()
    floor = episode.table("floor").assign(x=lambda tiles: 20_032 - tiles["x"] - tiles["size"])
    for table in (steps, entities):
        table["x"], table["hspeed"] = 20_032 - table["x"], -table["hspeed"]
    steps[["wall_east", "wall_west"]] = steps[["wall_west", "wall_east"]].to_numpy()
    steps[["aim", "gun_angle"]] = (180 - steps[["aim", "gun_angle"]]) % 360
    steps["move"] = steps["move"].where(steps["move"] == 8, (4 - steps["move"]) % 8)
    tables = {"steps": steps, "entities": entities, "tables": {"floor": floor}}
    flipped = rl.Episode("ntt", "flipped", frames=len(steps), fps=30, meta=episode.meta, **tables)
    observations, actions = rl.featurize(episode, omit=(), delay=0).mirror()[len(steps) :]
    expected = rl.featurize(flipped, omit=(), delay=0).arrays()
    same = np.isclose(observations, expected[0], atol=2e-3)
    way = np.char.find(rl.featurize(episode, omit=(), delay=0).spec.names, "way.") >= 0
    assert same[:, ~way].all()
    # Of two ways as long, either may be taken.
    assert same[:, way].mean() > 0.8
    assert (np.abs(observations - expected[0])[:, way] < 0.5).mean() > 0.99
    np.testing.assert_array_equal(actions, expected[1])


def test_30_and_60_fps_recordings_make_one_dataset(tmp_path):
    for number, fps in enumerate((30, 60)):
        record_run(tmp_path, number, physics=Physics(fps=fps), seconds=5)
    demos = rl.load(tmp_path)
    assert rl.featurize(demos, delay=0).episodes["examples"].tolist() == [150, 150]
    assert rl.featurize(demos, delay=0).episodes["return"].tolist() == pytest.approx(
        demos.summary()["return"]
    )
    with pytest.raises(ValueError, match="Pass fps=30"):
        rl.featurize(demos, fps=60, delay=0)


def test_loading_screens_are_trimmed_in_both_formats(played):
    exact, original = (rl.featurize(each, delay=0) for each in (played.ours, played.original))
    loading = np.isinf(played.original.steps.filter(like="wall_")).all(axis=1).sum()
    assert len(exact) - len(exact.trim_idle()) == played.ours.steps["menu"].sum() > loading
    assert len(original) - len(original.trim_idle()) == loading > 0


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


def test_a_click_during_the_reload_is_kept():
    world = World(0)
    world.enemies = []
    for frame in range(120):
        world.step([Input(fire=frame % 5 == 0)])
    assert 120 - world.players[0].ammo[1] == 20


def test_a_sleeping_boss_holds_the_portal_back():
    world = World(0, stage=3)
    shoot_every_enemy(world)
    (sleeper,) = (item for item in world.items if item.name == "BecomeScrapBoss")
    assert "Portal" not in {item.name for item in world.items}
    world.players[0].x, world.players[0].y = sleeper.x, sleeper.y
    world.step([Input()])
    shoot_every_enemy(world)
    assert "Portal" in {item.name for item in world.items}


def test_a_clone_keeps_the_teacher_s_preferences_and_chooses_by_them(tmp_path):
    train, val = rl.featurize(rl.load(rl.sample("ntt"))[:12], delay=6).split()
    rl.clone(train.subset(np.arange(len(train)) % 50 == 0), val, epochs=1, hidden=4).policy.save(
        tmp_path
    )
    policy, favourite = rl.load_policy(tmp_path), "mutation rhino skin"
    assert policy.preferences.index[0] == favourite
    policy.reset(0)
    assert {policy.choose(["mutation euphoria", favourite]) for _ in range(30)} == {1}
    assert {policy.choose(["ultra fish 1", "ultra fish 2"]) for _ in range(30)} == {0, 1}
    uncorrected = rl.featurize(rl.rollout("scripted", ARENA, episodes=1, max_steps=30), like=policy)
    assert rl.clone(uncorrected, val, init=policy, epochs=1).policy.preferences.equals(
        policy.preferences
    )

    class AtTheMenu(gymnasium.Wrapper):
        def reset(self, **arguments):
            result, world = super().reset(**arguments), self.unwrapped.world
            world.points, world.halted, world.offer = 1, True, (12, 1, 3)
            return result

    for episode in rl.rollout(policy, AtTheMenu(gymnasium.make(ARENA)), episodes=3, max_steps=3):
        assert episode.table("choices").query("taken")["option"].item() == favourite


@pytest.mark.slow
def test_a_rare_pickup_that_lies_far_off_is_no_shift():
    data = rl.featurize(rl.load(rl.sample("ntt")), delay=6)
    for seed in range(4):
        train, val = data.split(0.2, seed=seed)
        assert Profile.fit(train).shifts(val) == []


@pytest.mark.parametrize("player", ["scripted", "random"])
def test_a_rollout_s_facts_are_those_that_the_reader_finds(player):
    env = gymnasium.make(ARENA)
    (episode,) = rl.rollout(player, env, episodes=1, seed=3)
    arena = env.unwrapped
    read = read_back(arena._first, [*arena._recording, arena._this_frame()])
    assert tuple(read.steps[["x", "y"]].iloc[-1]) == pytest.approx(
        (arena.world.players[0].x, arena.world.players[0].y), abs=0.01
    )
    facts = [key for key in read.meta if key != "return"]
    assert [episode.meta[key] for key in facts] == [read.meta[key] for key in facts]
    assert (read.table_names, read.frames, read.fps) == (episode.table_names, episode.frames, 30)
    assert episode.steps["reward"].sum() == pytest.approx(episode.meta["return"], abs=0.01)
