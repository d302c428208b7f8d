from random import Random

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt import NTT
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.sample import record_run
from rltoolkit.games.ntt.sim.things import Physics
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.lines import row, write

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


def test_parts_join_in_numeric_order(tmp_path):
    for part in (9_999, 10_000):
        write(tmp_path, [row(part)], f"ntt_demo_52310.25_807_0001_part{part:04d}.jsonl")
    (episode,) = rl.load(tmp_path)
    assert episode.steps["frame"].tolist() == [9_999, 10_000]
    assert (episode.first_frame, episode.frames) == (9_999, 2)
    assert "parts 0 to 9998" in episode.problems[0].what


def test_namesakes_in_two_folders_are_two_episodes(tmp_path):
    for x, folder in enumerate("ab"):
        write(tmp_path / folder, [row(0), row(1, x=x)], "ntt_demo_1_2_0001_part0000.jsonl")
    demos = rl.load(tmp_path, strict=True)
    assert [len(episode.steps) for episode in demos] == [2, 2]


def test_runs_that_explorer_numbered_are_all_read(tmp_path):
    for number in 1, 2, 10:  # They start alike, as daily runs do.
        write(tmp_path, [row(0), row(1, x=number)], f"run ({number}).jsonl")
    demos = rl.load(tmp_path, strict=True)
    assert [(each.name, each.steps.x[1]) for each in demos] == [
        ("run (1)", 1),
        ("run (2)", 2),
        ("run (10)", 10),
    ]


def test_a_second_download_keeps_its_own_parts_and_an_older_copy_is_passed_over(tmp_path):
    for x, mark in enumerate(["", " (1)"]):
        for part in 0, 1:
            write(tmp_path, [row(2 * part + n, x=x) for n in (0, 1)], f"run_part{part}{mark}.jsonl")
    write(tmp_path, [row(2, x=1)], "run_part1 (2).jsonl")
    with pytest.warns(rl.DataWarning, match=r"duplicate of run_part1 \(1\).*lost: nothing"):
        demos = rl.load(tmp_path)
    assert {each.name: each.steps.x.tolist() for each in demos} == {
        "run": [0] * 4,
        "run (1)": [1] * 4,
    }


def test_random_bytes_are_called_no_recording(tmp_path):
    (tmp_path / "ntt_demo_1.jsonl").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(rl.FormatError, match="no line is a row of an NTT recording"):
        rl.load(tmp_path)


def test_of_two_differing_copies_the_longer_is_read(tmp_path):
    write(tmp_path, [row(0)], "ntt_demo_1_2_0001_part0000.jsonl")
    write(tmp_path, [row(0), row(1)], "ntt_demo_1_2_0001_part0000 (1).jsonl")
    (episode,) = rl.load(tmp_path)
    assert len(episode.steps) == 2
    (problem,) = episode.problems
    assert "duplicate" in problem.what


def test_a_part_joined_twice_is_read_once(tmp_path):
    (episode,) = rl.load(write(tmp_path, [row(n) for n in (0, 1, 2, 3, 2, 3, 4)]))
    assert episode.steps["frame"].tolist() == episode.entities["frame"].tolist() == [0, 1, 2, 3, 4]
    assert [problem.lost for problem in episode.problems] == ["nothing"]


def test_a_torn_line_is_one_problem_and_spares_the_row_joined_onto_it(tmp_path):
    (episode,) = rl.load(write(tmp_path, [row(0), "", row(1)[:190] + row(2), row(3)]))
    assert episode.steps["frame"].tolist() == [0, 2, 3]
    assert [(p.place, p.lost) for p in episode.problems] == [("line 3", "1 line")]


def test_line_numbers_hold_deep_in_a_long_file(tmp_path):
    lines = [row(frame) for frame in range(5000)]
    lines[4321] = "garbage"
    (problem,) = rl.load(write(tmp_path, lines)).problems
    assert problem.place == "line 4322"


def test_an_empty_last_part_is_reported(tmp_path):
    write(tmp_path, [row(0)], "ntt_demo_1_2_0001_part0000.jsonl")
    (tmp_path / "ntt_demo_1_2_0001_part0001.jsonl").write_bytes(bytes(4096))
    assert [problem.what for problem in rl.load(tmp_path).problems] == ["the last part is empty"]


@pytest.mark.parametrize("frame", ["-1", "1.5", "undefined", "1e300"])
def test_a_row_with_no_usable_frame_is_reported(tmp_path, frame):
    (episode,) = rl.load(write(tmp_path, [row(0), row(frame), row(1)]))
    assert episode.entities["frame"].tolist() == [0, 1]
    assert [problem.place for problem in episode.problems] == ["line 2"]


def test_strange_values_and_keys_are_reported_and_the_row_kept(tmp_path):
    (episode,) = rl.load(write(tmp_path, [row(0, x="lots", reload='3,"mana":5')]))
    assert np.isnan(episode.steps.loc[0, "x"])
    assert episode.steps.loc[0, "reload"] == 3
    assert [p.what for p in episode.problems] == ["x is not a number", 'unknown keys "mana"']


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("big, bad gun", "big, bad gun"),
        ("[wip] gun", "[wip] gun"),
        ('6" gun', '6" gun'),
        ("épée", "épée"),
        ('{ ammo : [ 1,2 ], wep : 14, at : { x : "}" } }', "14"),
    ],
)
def test_weapon_names(tmp_path, text, name):
    (episode,) = rl.load(write(tmp_path, [row(0, wep=text)]), strict=True)
    assert episode.steps[["weapon", "back_weapon"]].iloc[0].tolist() == [name, "0"]


def test_special_numbers_load_and_featurize(tmp_path):
    odd = ("NaN", "inf", "-inf", "undefined")
    keys = ("x", "hspeed", "gunangle", "my_health", "move_dir", "kills_this_frame", "wall_dist_e")
    lines = [row(n, **{keys[n % 7]: odd[n % 4]}) for n in range(28)] + [row(28), row(29)]
    demos = rl.load(write(tmp_path, lines), strict=True)
    assert len(demos[0].steps) == 30
    assert np.isfinite(rl.featurize(demos, omit=(), delay=0).arrays()[0]).all()


@pytest.mark.parametrize("fallen", ["kills", "level"])
def test_a_quick_restart_splits_an_episode(tmp_path, fallen):
    lines = [row(0, **{fallen: 5}), row(1, **{fallen: 5}), row(2, level_changed="true"), row(3)]
    first, second = rl.load(write(tmp_path, lines), strict=True)
    assert (first.meta["ending"], second.meta["ending"]) == ("restart", "cut short")
    assert (second.first_frame, len(second.events)) == (2, 0)
    assert first.steps["reward"].tolist() == [0.01, 0.01]


def test_a_falling_area_is_no_restart(tmp_path):
    (episode,) = rl.load(write(tmp_path, [row(0, area=7), row(1, area=0)]))
    assert episode.steps["area"].tolist() == ["palace", "campfire"]


def test_headless_chicken_is_not_dead(tmp_path):
    demos = rl.load(write(tmp_path, [row(0, my_health=0, race="chicken")] * 3), strict=True)
    assert demos.summary()[["ending", "return"]].to_numpy().tolist() == [["headless", 0.01]] * 3


def test_rewards_go_to_the_input_that_earned_them(tmp_path):
    path = write(
        tmp_path,
        [
            row(0),
            row(1, kills=2, kills_this_frame=2),
            row(2, kills=2, my_health=1, damage_this_frame=7),
            row(3, kills=2, my_health=3, healed_this_frame="true"),
            row(4, kills=2, my_health=5, healed_this_frame="true", level_changed="true"),
            row(5, kills=2, my_health=0, damage_this_frame=5),
        ],
    )
    rewards = rl.load(path)[0].steps["reward"] - 0.01
    assert rewards.tolist() == pytest.approx([10, -7, 2, 10, -20, 0]), (
        "a heal to 5 of 8 earns nothing"
    )
    weights = {"kill": 1, "row": 0, "damage": 0, "death": 0, "level": 0, "heal": 0}
    assert rl.load(path, game=NTT(rewards=weights))[0].meta["return"] == 2


@pytest.mark.parametrize("up", [270, 90])
def test_a_mended_recorder_s_vertical_key_is_used(tmp_path, up):
    lines = [row(n, move_dir=up, moving="true", vspeed=-3.55, y=9000 - 3.55 * n) for n in range(4)]
    (episode,) = rl.load(write(tmp_path, lines))
    assert episode.steps["move"].tolist() == [2] * 4


@pytest.mark.parametrize(
    "physics",
    [
        Physics(),
        Physics(fps=60),
        Physics(push=1, friction=0.2),
        Physics(push=1.5, friction=0, drag=0.7),
        Physics(fps=120, push=6, friction=0.9, speed_limit=5),
    ],
)
def test_the_vertical_key_and_rate_are_recovered_under_other_physics(tmp_path, physics):
    world, recorder = World(1, physics), Recorder("ntt_demo_a", original=True)
    world.enemies, random, moves = [], Random(0), [8]
    for _ in range(round(30 * physics.fps)):
        # Pushing at a wall looks the same as standing beside it, so this walker turns away.
        turns = world.players[0].wall_contact or random.random() < 3 / physics.fps
        moves.append(random.randrange(9) if turns else moves[-1])
        recorder.record(world, [Input(moves[-1])])
        world.step([Input(moves[-1])])
    recorder.save(tmp_path)
    (episode,) = rl.load(tmp_path, strict=True)
    assert (episode.steps["move"][:-1] == moves[1:-1]).mean() >= 0.97
    assert episode.meta["move_score"] >= 0.97
    assert episode.fps == physics.fps


def test_another_player_s_keys_are_not_learned(tmp_path):
    record_run(tmp_path, 1, seconds=20, original=True)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b'"move_dir":180', b'"move_dir":0'))
    record_run(tmp_path, 2, seconds=5, original=True)
    with pytest.warns(rl.DataWarning, match="as in co-op.*its inputs, which are not learned"):
        others, own = rl.load(tmp_path)
    assert rl.featurize([others, own], delay=0).episodes["name"].tolist() == [own.name]


def test_a_newer_format_is_refused(tmp_path):
    path = write(tmp_path, ['{"format":"rltoolkit-ntt","version":99}', row(0)])
    with pytest.raises(rl.FormatError, match="Upgrade"):
        rl.load(path)


def test_a_player_who_only_teleports_has_no_rate_and_gaps_still_count(tmp_path):
    lines = [row(0), row(1, x=500, hspeed=3), row(2, x=500), row(9), row(10), row(11)]
    demos = rl.load(write(tmp_path, lines))
    assert demos[0].fps is None
    assert len(rl.featurize(demos, delay=1)) == 2
