import json
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rltoolkit as rl
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.ntt.sim.scripted import ScriptedPlayer
from rltoolkit.games.ntt.sim.things import Physics
from rltoolkit.games.ntt.sim.world import World

ARENA = "rltoolkit/Arena-v0"


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("options", [{}, {"recorder": "rltoolkit", "aim": "angle", "fps": 60}])
def test_gymnasium_s_checker_passes(options):
    env = gymnasium.make(ARENA, **options).unwrapped
    check_env(env)
    assert env.observation_space.shape == (env.feature_spec.full_width,)


def test_the_scripted_player_beats_chance_and_returns_match_the_recording():
    env = gymnasium.make(ARENA, seconds=20)
    scripted, random = (rl.rollout(who, env, episodes=2) for who in ("scripted", "random"))
    assert scripted.summary()["return"].mean() > 2 * random.summary()["return"].mean()
    for episode in scripted + random:
        assert episode.steps["reward"].sum() - 0.01 == pytest.approx(episode.meta["return"])
    assert "level" in set(scripted[0].events["type"])


@pytest.mark.parametrize("arena", [ARENA, "rltoolkit/Arena-v1"])
def test_a_snapshot_goes_on_as_the_world_would_have(arena):
    env, copy = (gymnasium.make(arena).unwrapped for _ in range(2))
    env.reset(seed=3)
    for _ in range(100):
        env.step(env.scripted_action())
    copy.restore(json.loads(json.dumps(env.snapshot())))
    for _ in range(300):
        action = env.scripted_action()
        np.testing.assert_array_equal(env.step(action)[0], copy.step(action)[0])


def test_lines_have_the_original_recorder_s_shape(tmp_path, cases):
    def shape(path):
        line = next(line for line in path.read_text("utf-8").splitlines() if "lifetime" in line)
        line = re.sub(r"-?\d+(\.\d\d)?(?=[,\]}])|true|false|crystal|fish", "#", line)
        return re.sub(r"(\{[^{}]*\})(,\1)+", r"\1", line)

    record_run(tmp_path, 1, seconds=10, stage=5)
    ours = sorted(tmp_path.iterdir())
    assert shape(ours[2]) == shape(sorted((cases / "ntt/chunked").iterdir())[1])
    assert [len(path.read_bytes().splitlines()) for path in ours] == [60] * 5


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """For each recorder: the recording of one busy run, and what a policy would have seen."""
    world, player = World(5, stage=4), ScriptedPlayer(5, delay=6)
    recorders = {original: Recorder("ntt_demo_a", original=original) for original in (True, False)}
    seen = {True: [], False: []}
    for _ in range(600):
        given = [player.act(world)]
        for original, recorder in recorders.items():
            recorder.record(world, given)
            seen[original].append(sight.observation(world, original))
        world.step(given)
    result = {}
    for original, recorder in recorders.items():
        recorder.save(folder := tmp_path_factory.mktemp("played"))
        result[original] = rl.load(folder, strict=True), np.array(seen[original])
    return result


@pytest.mark.parametrize("original", [True, False])
def test_live_and_offline_features_agree(played, original):
    demos, live = played[original]
    data = rl.featurize(demos, omit=(), delay=0)
    offline, _ = data.arrays()
    np.testing.assert_allclose(offline, live[: len(offline)], atol=1e-3)
    assert offline[:, data.spec.names.index("projectiles[1].present")].any()


def test_an_exact_recording_can_be_shown_as_the_original_would_have(played):
    original = rl.featurize(played[True][0], delay=0)
    coarsened = rl.featurize(played[False][0], like=original)
    assert coarsened.spec == original.spec
    # Rounding twice moves a rare value across a cell's edge.
    assert np.isclose(coarsened[:599][0], original.arrays()[0], atol=1e-3).all(axis=1).mean() > 0.9


def test_features_look_only_backwards(cases, tmp_path):
    first = sorted((cases / "ntt/chunked").iterdir())[0]
    start, _ = rl.featurize(rl.load(first), omit=(), delay=0).arrays()
    whole, _ = rl.featurize(rl.load(first.parent), omit=(), delay=0).arrays()
    np.testing.assert_array_equal(start, whole[: len(start)])


def test_mirrored_features_and_labels_are_those_of_the_mirrored_game(played):
    (episode,), _ = played[False]
    steps, entities = episode.steps.copy(), episode.entities.copy()
    for table in (steps, entities):
        table["x"], table["hspeed"] = 20_032 - table["x"], -table["hspeed"]
    steps[["wall_east", "wall_west"]] = steps[["wall_west", "wall_east"]].to_numpy()
    steps[["aim", "gun_angle"]] = (180 - steps[["aim", "gun_angle"]]) % 360
    steps["move"] = steps["move"].where(steps["move"] == 8, (4 - steps["move"]) % 8)
    flipped = rl.Episode(
        "ntt", "flipped", frames=600, fps=30, steps=steps, entities=entities, meta=episode.meta
    )
    observations, actions = rl.featurize(episode, omit=(), delay=0).mirror()[600:]
    expected = rl.featurize(flipped, omit=(), delay=0).arrays()
    np.testing.assert_allclose(observations, expected[0], atol=2e-3)
    np.testing.assert_array_equal(actions, expected[1])


def test_30_and_60_fps_recordings_make_one_dataset(tmp_path):
    for number, fps in enumerate((30, 60)):
        record_run(tmp_path, number, physics=Physics(fps=fps), seconds=5)
    demos = rl.load(tmp_path)
    assert rl.featurize(demos, delay=0).episodes["examples"].tolist() == [149, 150]
    assert rl.featurize(demos, delay=0).episodes["return"].tolist() == pytest.approx(
        demos.summary()["return"]
    )
    with pytest.raises(ValueError, match="Pass fps=30"):
        rl.featurize(demos, fps=60, delay=0)


def test_loading_screens_are_trimmed_in_both_formats(played):
    exact, original = (rl.featurize(played[each][0], delay=0) for each in (False, True))
    menus = played[False][0][0].steps["menu"].sum()
    assert (
        len(exact) - len(exact.trim_idle())
        == len(original) - len(original.trim_idle())
        == menus
        > 0
    )
