"""What each scene holds, read from the manifest that both painters draw."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Hitboxes, Update, episode_from_updates
from rltoolkit.games.ntt.constants import MOVES
from rltoolkit.scene import (
    Bar,
    Card,
    Control,
    Inputs,
    Lane,
    Look,
    Scene,
    Sprites,
    Text,
    World,
    gaps_in,
)
from rltoolkit.viz.manifest import manifest_of
from rltoolkit.viz.packing import held, numbers, pack, timed
from rltoolkit.viz.picture.words import action_on_show, inputs_in_words, item_lines
from tests.viz import episodes


def layers_of(episode):
    return {layer["name"]: layer for layer in manifest_of(episode).contents["world"]["layers"]}


def rows_at(layer, frame, *columns):
    table = layer["table"]
    return [[table.get(column, row) for column in columns] for row in table.rows_at(frame)]


def contents_of(scene):
    episode = rl.Episode("mine", "mine", frames=10, fps=None)
    episode._definition = rl.Game("mine", list, list, scene=lambda _: scene)
    return manifest_of(episode).contents


@pytest.fixture
def run(cases):
    return rl.load(cases / "ntt" / "chunked")[0]


def test_rows_last_for_their_duration_or_until_replaced():
    column = {"value": numbers([3, 1, 2, 9])}
    frames = [10, 0, 0, None]
    lasting, holding = timed(frames, column, [1, 4, 4, 1]), timed(frames, column)
    assert [len(lasting.rows_at(frame)) for frame in (-1, 0, 3, 4, 10, 11)] == [0, 2, 2, 0, 1, 0]
    assert [holding.value_at(frame) for frame in (-1, 0, 9, 10, 99)] == [None, 2, 2, 3, 3]


def test_held_values_keep_the_last_of_a_frame_and_drop_repeats():
    table = held([0, 0, 1, 2, 3], {"value": numbers([5, 7, 7, None, 7])})
    assert table.frames.tolist() == [0, 2, 3]
    assert [table.value_at(frame) for frame in range(4)] == [7, 7, None, 7]


@pytest.mark.parametrize(
    "values, error",
    [
        ([0, 1, 10**12], 0),
        ([-3.5, 2500.5], 0),
        ([*np.linspace(0, 1, 300), 1e8], 1e-6),
        (np.float32([10016.37, 10240.02]), 1e-3),
        ([1.23456e-7, 9e-7], 1e-12),
        ([*[0] * 5001, 0.25, *[1] * 5000], 1e-9),
    ],
)
def test_numbers_keep_their_precision(values, error):
    np.testing.assert_allclose(numbers(values).numbers(), values, rtol=0, atol=error)


def test_lanes_and_gaps():
    spans = Lane.from_values("level", [0, 1, 2, 5, 6], ["a", "a", None, "b", "a"]).spans
    assert spans.to_numpy().tolist() == [[0, 2, "a"], [5, 1, "b"], [6, 1, "a"]]
    assert gaps_in([3, 4, 4, 8], 2, 10).to_numpy().tolist() == [[2, 1], [5, 3], [9, 3]]


def test_a_faulty_scene_says_what_is_wrong():
    dots = pd.DataFrame({"frame": [0], "x": [0], "y": [0]})
    with pytest.raises(ValueError, match="'hp' has 2 frames but 1 values"):
        Bar("hp", [0, 1], [5])
    with pytest.raises(ValueError, match="'dots' lacks y"):
        Sprites("dots", dots[["frame", "x"]])
    with pytest.raises(ValueError, match="no lane has that label"):
        Scene(step_by="turn")
    with pytest.raises(ValueError, match="Unknown colour 'url"):
        contents_of(Scene(cards=[Card("c", [Text("t", [0], [1], color="url(x)")])]))
    with pytest.raises(ValueError, match="Unknown shape 'star'"):
        contents_of(Scene(World([Sprites("dots", dots, Look("star"))])))


def test_ntt_shows_enemies_rays_aim_and_coarse_projectiles_as_uncertain(run):
    layers, entities = layers_of(run), run.entities
    frame = entities.frame[entities.coarse].iloc[0]
    step = run.steps.set_index("frame").loc[frame]
    now = entities[entities.frame == frame]

    enemies = now[now.kind == "enemy"][["x", "y"]]
    np.testing.assert_allclose(rows_at(layers["enemy"], frame, "x", "y"), enemies, atol=0.06)
    cells = layers["projectile, somewhere in the cell"]
    assert len(rows_at(cells, frame)) == now.coarse.sum()
    assert cells["looks"][0]["style"] == "uncertain"
    assert np.ptp(cells["looks"][0]["corners"]) == pytest.approx(100.8)
    assert "projectile" not in layers

    walls = step[["wall_east", "wall_north", "wall_west", "wall_south"]]
    expected = [[90 * side, length] for side, length in enumerate(walls) if np.isfinite(length)]
    assert rows_at(layers["wall rays"], frame, "angle", "length") == expected
    assert rows_at(layers["aim"], frame, "angle") == [[pytest.approx(step.gun_angle, abs=0.25)]]


def test_ntt_marks_where_rays_met_walls_unless_the_floor_is_known(run):
    run.steps.loc[5, "wall_north"] = 40
    step = run.steps.loc[5]
    marks = np.array(rows_at(layers_of(run)["walls that rays met"], step.frame, "x", "y"))
    assert np.abs(marks - (step.x, step.y - step.wall_north)).max(axis=1).min() <= 4

    floor = pd.DataFrame({"frame": [0, 0, 50], "x": [0, 32, 64], "y": 0, "size": 32})
    tables = {name: run.table(name) for name in ("steps", "entities", "events")}
    layers = layers_of(
        rl.Episode("ntt", "n", frames=run.frames, fps=30, **tables, tables={"floor": floor})
    )
    assert rows_at(layers["floor"], 49, "x", "y", "scale") == [[16, 16, 32], [48, 16, 32]]
    assert rows_at(layers["floor"], 70, "x") == [[80]]
    assert "walls that rays met" not in layers


def test_altitude_shows_terrain_nicks_bars_and_the_ball():
    layers = layers_of(episodes.duel())
    assert layers["terrain"]["polygons"] == [[[0, 0], [1000, 0], [1000, 100], [0, 100]]]
    assert rows_at(
        layers["planes"], 10, "x", "y", "label", "color", "bar health_share", "bar energy_share"
    ) == [
        [120, 500, episodes.HOSTILE_NICK, "red", 0.8, 0.5],
        [800, 300, "Blue", "blue", 0.8, 0.5],
    ]
    assert rows_at(layers["ball"], 10, "x", "y") == [[500, 200]]


def test_altitude_uses_the_games_hitboxes_follows_a_carried_ball_and_skips_instants(
    tmp_path, monkeypatch
):
    level, rolled = np.float32([[9, 0], [0, 1], [0, -1]]), np.float32([[9, 0], [0, 7], [0, -7]])
    polys = Hitboxes({0: {0: level, 90: rolled}}).save(tmp_path / "polys")
    monkeypatch.setenv("RLTOOLKIT_ALTITUDE_HITBOXES", str(polys))
    updates = [
        Update(events=episodes.opening(["A"]), objects=[episodes.plane(0, 1, 1)], duration=0),
        Update(objects=[episodes.plane(0, 5, 5, spin=80, powerup=episodes.BALL)]),
    ]
    layers = layers_of(episode_from_updates(updates))
    [(x, look)] = rows_at(layers["planes"], 0, "x", "look")
    assert (x, layers["planes"]["looks"][look]["corners"]) == (5, rolled.tolist())
    assert rows_at(layers["ball"], 0, "x", "y") == [[5, 5]]


def test_the_lobby_costs_its_updates_and_not_its_ticks():
    manifest = manifest_of(episodes.lobby()).contents
    assert manifest["last"] == 1_999_999
    assert rows_at(manifest["world"]["layers"][-1], 1_234_567, "x") == [[500]]
    assert len(pack(manifest)) < 10_000


def test_a_game_without_a_scene_gets_cards_charts_inputs_and_events():
    steps = pd.DataFrame({"frame": range(4), "actor": 0, "duration": 1, "reward": 1.0})
    steps = steps.assign(angle=[0.1, 0.2, 0.1, 0], action=[0, 1, 1, 0])
    events = pd.DataFrame({"frame": [3], "type": "fell", "actor": 0, "target": None})
    scene = manifest_of(
        rl.Episode("pole", "p", frames=4, fps=50, steps=steps, events=events)
    ).contents
    assert scene["world"] is None
    charts = {chart["label"]: chart["table"].value_at(1) for chart in scene["charts"]}
    assert charts == {"angle": 0.2, "return so far": 2}
    assert scene["inputs"]["controls"] == [
        {"name": "action", "kind": "choice", "labels": ["0", "1"]}
    ]
    assert scene["events"]["table"].value_at(3, "text") == "fell, actor 0"


def test_a_turn_shows_its_own_action_from_its_start():
    actions = pd.DataFrame({"frame": [0, 3, 4, 5, 8], "actor": list("aabab"), "action": "wait"})
    turns = Lane("turn", pd.DataFrame({"frame": [2, 7, 9], "duration": [5, 2, 1]}))
    inputs, actors = Inputs(actions, [Control("action", "choice")]), {"a": "A", "b": "B"}
    scene = contents_of(Scene(lanes=[turns], inputs=inputs, actors=actors, step_by="turn"))
    assert [action_on_show(scene, 0, frame) for frame in range(10)] == [
        *((0, 0), (0, None), (0, 3), (0, 3), (0, 3), (0, 5), (0, 5), (1, 8), (1, 8), (0, None))
    ]
    assert action_on_show(scene, 1, 2) == (1, 4)


def test_disagreements_are_joined_into_runs(run):
    policy = episodes.scripted_policy(run, surprised_at={40, 41, 120})
    shown = manifest_of(run, policy).contents["policy"]
    own, spans = shown["actors"][0], shown["moments"][0][0]
    assert (spans.frames.tolist(), spans.durations.tolist()) == ([40, 120], [2, 1])
    assert not len(own["heads"]["aim"]["disagreements"].frames)
    chances = rows_at({"table": own["heads"]["fire"]["probabilities"]}, 40, "value")
    assert sorted(chances) == [[0.1], [0.9]]


@pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
def test_a_battle_s_lane_has_the_disagreements_of_every_unit():
    duels = rl.load(rl.sample("battle"))[:8]
    policy = rl.clone(*rl.featurize(duels, delay=0).split(), epochs=10, hidden=16).policy
    worst = rl.evaluate(policy, duels[:1], by="moment")
    for lanes in manifest_of(duels[0], policy).contents["policy"]["moments"]:
        assert all(lanes[0].rows_at(frame) for frame in worst["frame"]) and len(worst)


def test_the_viewer_says_who_played_and_names_moves_as_tables_do():
    (episode,) = rl.load(Path(__file__).parents[1] / "stored/v2/recording")
    shown = manifest_of(episode).contents
    said = [list(item_lines(shown["headline"], frame))[-1][:2] for frame in range(55)]
    assert said == [("played by", who) for who in episode.steps["played_by"]]
    assert inputs_in_words(shown, 0, 25)[0][1] == MOVES[episode.steps["move"][25]]


def test_the_next_bin_of_an_angle_is_no_disagreement(run):
    policy = episodes.scripted_policy(run, surprised_at=())
    rows = policy.predict(run).query("head == 'aim'").head(3)
    rows = rows.assign(human=0, policy=[1, 23, 2], likelihood=0.01)
    policy.predict = lambda _: rows
    spans = manifest_of(run, policy).contents["policy"]["moments"][0][0]
    assert (spans.frames.tolist(), spans.durations.tolist()) == ([rows.frame.iloc[2]], [1])


@pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
def test_a_chart_has_a_hole_where_nothing_was_recorded(cases):
    [chart] = manifest_of(rl.load(cases / "ntt" / "damaged")[0]).contents["charts"]
    known = [chart["table"].value_at(frame) is not None for frame in (59, 60, 119, 120)]
    assert known == [True, False, False, True]


@pytest.mark.slow
def test_a_trained_policy_is_shown_at_the_frames_that_it_predicts(run):
    data = rl.featurize(run, delay=3)
    policy = rl.clone(data, data, epochs=1, seed=0).policy
    row = policy.predict(run).query("head == 'move'").iloc[20]
    manifest = manifest_of(run, policy).contents
    move = manifest["policy"]["actors"][0]["heads"]["move"]
    shown = np.ravel(rows_at({"table": move["probabilities"]}, row.frame, "value"))
    np.testing.assert_allclose(shown, row.probabilities, atol=0.006)
    assert manifest["inputs"]["tables"][0].value_at(row.frame, "move") == row.human
    _, human, guess = inputs_in_words(manifest, 0, row.frame)[0]
    assert human not in ("unknown", "-")
    assert guess.endswith(f"{shown.max():.0%}")

    brief = rl.Episode("ntt", "n", frames=1, fps=30, steps=run.steps[:1], entities=run.entities[:1])
    assert manifest_of(brief, policy).contents["policy"]["actors"] == [None]
    with pytest.raises(ValueError, match=r"trained on ntt.*an episode of altitude"):
        manifest_of(episodes.duel(), policy)


@pytest.mark.slow
def test_a_ten_minute_four_a_side_game_sends_under_six_megabytes(tmp_path):
    from rltoolkit.games.altitude.sim.sample import record_match

    match = rl.load(record_match(tmp_path / "match.pb", ticks=18_000, team_size=4))[0]
    assert rl.replay(match).to_html(tmp_path / "match.html").stat().st_size < 6e6
