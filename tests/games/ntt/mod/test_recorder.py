"""The mod's own source is run beside the arena, and its files must tell what happened."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt import Rewards
from rltoolkit.games.ntt.constants import MUTATIONS, Input
from rltoolkit.games.ntt.install import MODS, mod_source
from rltoolkit.games.ntt.sim.level import floor_tiles
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.things import WEAPONS, Physics
from rltoolkit.games.ntt.sim.world import World
from tests.games.ntt.mod.api import OBJECTS, instance
from tests.games.ntt.mod.game import Game
from tests.games.ntt.mod.gml import compile_mod
from tests.games.ntt.mod.session import assert_true_to, lines, load, play, shoot_every_enemy, strike
from tests.places import DATA


def events(episode, kind):
    return episode.events[episode.events["type"] == kind]


@pytest.mark.parametrize("mod", MODS)
def test_it_uses_only_what_ntt_offers(mod):
    listed = Path(__file__).with_name("ntt-api-names.txt").read_text(encoding="utf-8").splitlines()
    program = compile_mod(mod_source(mod).decode())
    # The list has no objects or their variables. These are in NTT's reference of objects. It also
    # lacks instance_destroy, which published mods call.
    variables = {
        *("my_health", "maxhealth", "gunangle", "wep", "bwep", "ammo", "reload", "can_shoot"),
        *("roll", "race", "nexthurt", "team", "infammo", "canpick", "endgame"),
        *("curse", "bcurse", "wepangle", "skill", "crown"),
        *("canwalk", "canaim", "canfire", "canswap", "usespec"),
        *("area", "subarea", "level", "loops", "kills", "hard", "win"),
    }
    assert {"button_check", "file_unload"} < program.functions
    assert {f"{name}()" for name in program.functions} <= {*listed, "instance_destroy()"}
    assert program.names - OBJECTS.keys() - set(listed) <= variables
    assert not {f"{name}()" for name in program.scripts} & set(listed)


def test_play_loads_to_the_true_states_and_inputs(tmp_path):
    game = Game(tmp_path, World(1, stage=4))
    truth = play(game, 150)
    (episode,) = load(game)
    assert_true_to(episode, truth)
    assert set(episode.steps["move"]) == set(range(9))
    assert {"EnemyBullet1", "IDPDBullet"} < set(episode.entities["type"])
    assert episode.meta["ending"] == "unload"
    assert episode.meta["recorder"]["game_version"] == 100022
    assert episode.meta["kills"] == len(events(episode, "kill")) == truth[-1][0].kills > 0
    names = [f"ntt_demo_52310_807_0001_part000{part}.jsonl" for part in range(3)]
    assert sorted(path.name for path in tmp_path.iterdir()) == names


def test_it_keeps_the_originals_keys_with_up_as_90(tmp_path, cases):
    game = Game(tmp_path, World(1))
    for move in range(9):
        game.frame([Input(move)])
    load(game)
    rows = [line for line in lines(tmp_path) if "player" in line]
    assert [row["human_action"]["move_dir"] for row in rows] == [*range(0, 360, 45), 0]
    assert [row["human_action"]["moving"] for row in rows] == [True] * 8 + [False]
    original = min((cases / "ntt/chunked").iterdir()).read_text(encoding="utf-8")
    ours = min(tmp_path.iterdir()).read_text(encoding="utf-8")
    dropped = set(re.findall(r'"(\w+)":', original)) - set(re.findall(r'"(\w+)":', ours))
    assert dropped <= {"projectiles", "lifetime", "damage"}


def test_a_level_change_has_menu_frames_and_one_more_floor(tmp_path):
    world = World(2)
    world.enemies = world.enemies[:1]
    world.enemies[0].x, world.enemies[0].y = world.players[0].x + 30, world.players[0].y
    game = Game(tmp_path, world)
    truth = play(game, 20)
    (portal,) = (item for item in world.items if item.name == "Portal")
    portal.x, portal.y = world.players[0].x, world.players[0].y
    truth += play(game, 35)
    (episode,) = load(game)
    assert_true_to(episode, truth)
    menu = episode.steps.loc[episode.steps["menu"], "frame"]
    assert list(events(episode, "level")["frame"]) == [menu.min() + 14]  # After the portal.
    assert "portal" in set(episode.entities["kind"])
    floors = dict(list(episode.table("floor").groupby("frame")))
    assert list(floors) == [0, menu.max() + 1]
    for frame, tiles in floors.items():
        assert list(zip(tiles["x"], tiles["y"], strict=True)) == floor_tiles(truth[frame][0].floor)


def test_dug_floor_and_rad_chests_are_recorded(tmp_path):
    game = Game(tmp_path, World(1))
    game.extras = [instance("FloorExplo", x=16, y=48), instance("RadChest", 900, x=1, y=2)]
    play(game, 1)
    (episode,) = load(game)
    assert episode.table("floor").query("size == 16")[["x", "y"]].values.tolist() == [[16, 48]]
    assert set(episode.entities.query("kind == 'chest'")["type"]) == {
        "AmmoChest",
        "WeaponChest",
        "RadChest",
    }


@pytest.mark.parametrize("frames", [5, 59, 60])
def test_a_death_is_saved_at_once(tmp_path, frames):
    game = Game(tmp_path, World(3, Physics(fps=60)))
    truth = play(game, frames)
    strike(game.world.players[0])
    truth += play(game, 3)[:1]
    (episode,) = rl.load(tmp_path, strict=True)
    assert_true_to(episode, truth)
    assert episode.meta["ending"] == "death"
    assert list(events(episode, "death")["frame"]) == [frames]
    assert episode.steps["reward"].idxmin() == frames - 1
    assert not game.drawn


def test_a_player_who_just_vanishes_gets_a_death_row_with_nothing_invented(tmp_path):
    game = Game(tmp_path, World(3), shows_last_blow=False)
    play(game, 5)
    strike(game.world.players[0])
    play(game, 3)
    (episode,) = load(game)
    last = episode.steps.iloc[-1]
    assert (episode.meta["ending"], last["frame"], last["health"]) == ("death", 5, 0)
    assert last[["x", "y", "move", "aim", "fire"]].isna().all()
    weights = Rewards()
    assert episode.steps["reward"][4] == weights.row + weights.death + 8 * weights.damage


def test_a_quick_restart_is_a_new_episode(tmp_path):
    game = Game(tmp_path, World(4))
    first = play(game, 20)
    game.restart(World(5))
    second = play(game, 10)
    demos = load(game)
    assert [episode.meta["ending"] for episode in demos] == ["restart", "unload"]
    assert [episode.name[-4:] for episode in demos] == ["0001", "0002"]
    for episode, truth in zip(demos, (first, second), strict=True):
        assert_true_to(episode, truth)
        assert len(episode.table("floor")) == truth[0][0].floor.sum()


@pytest.mark.parametrize("steps", [True, False])
def test_a_pause_saves_but_is_no_end(tmp_path, steps):
    game = Game(tmp_path, World(6))
    truth = play(game, 10)
    game.pause(30, steps=steps)
    (so_far,) = rl.load(tmp_path, strict=True)
    assert (so_far.frames, so_far.meta["ending"]) == (10, "cut short")
    truth += play(game, 10)
    (episode,) = load(game)
    assert_true_to(episode, truth)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("screen", "ending"),
    [(("Menu", "Floor"), "quit"), (("MenuGen", "Floor"), "quit"), (("PlayerSit", "Floor"), "win")],
)
def test_other_endings_are_no_deaths(tmp_path, screen, ending):
    game = Game(tmp_path, World(7))
    truth = play(game, 5)
    game.pause(2, steps=True)
    game.screen(*screen)
    game.restart(World(8))
    (episode,) = load(game)
    assert_true_to(episode, truth)
    assert episode.meta["ending"] == ending
    assert events(episode, "death").empty


def test_a_win_counts_though_the_player_stays(tmp_path):
    game = Game(tmp_path, World(7))
    play(game, 2)
    game.progress_variables = {"win": True}
    play(game, 2)
    game.screen("Menu")
    assert load(game)[0].meta["ending"] == "win"


def test_headless_chicken_fights_on_until_she_is_gone(tmp_path):
    game = Game(tmp_path, World(9, races=("chicken",)))
    (chicken,) = game.world.players
    truth = play(game, 5)
    strike(chicken, headless_for=100)
    truth += play(game, 10)
    chicken.health = 2
    truth += play(game, 5)
    strike(chicken, headless_for=10)
    truth += play(game, 15)[:11]
    (episode,) = load(game)
    assert_true_to(episode, truth)
    assert list(events(episode, "heal")["frame"]) == [15]
    assert list(events(episode, "death")["frame"]) == [30]
    assert episode.meta["ending"] == "death"


def coop_run(folder, **options):
    """The first player dies at frame 60 and is revived at 70, and the second dies at 80."""
    game = Game(folder, World(10, races=("fish", "crystal")), **options)
    one, two = game.world.players
    truth = play(game, 60)
    strike(one)
    truth += play(game, 10)
    one.alive, one.health = True, 4
    truth += play(game, 10)
    strike(two)
    truth += play(game, 10)
    (episode,) = load(game)
    return episode, truth


@pytest.mark.parametrize("shows_last_blow", [True, False])
def test_in_coop_each_player_has_their_own_rows_and_no_death_ends_the_run(
    tmp_path, shows_last_blow
):
    episode, truth = coop_run(tmp_path, shows_last_blow=shows_last_blow)
    if shows_last_blow:
        assert_true_to(episode, truth)
    kills = events(episode, "kill")
    assert len(kills) == truth[-1][0].kills > 0
    assert kills.query("frame < 60")["actor"].isna().all()
    assert (episode.frames, episode.meta["ending"]) == (90, "unload")
    assert events(episode, "death")[["frame", "target"]].values.tolist() == [[60, 0], [80, 1]]
    punished = episode.steps.query("reward < -10")
    assert punished[["frame", "actor"]].values.tolist() == [[59, 0], [79, 1]]


NAMES = [
    'say "hi"',
    "back\\slash\\",
    "9mm",
    "a,b}:]",
    "tab\tnew\nline\x1f",
    "fusée 鶏",
    '"player":',
]


@pytest.mark.parametrize("name", NAMES)
def test_any_modded_name_is_valid_json_and_kept(tmp_path, name):
    game = Game(tmp_path, World(1))
    wrapped = {"wep": {"wep": name, "ammo": 5.0}}
    game.player_variables = {"race": name, "wep": name, "bwep": wrapped}
    game.progress_variables = {"area": name}
    play(game, 2)
    strike(game.world.players[0])
    play(game, 2)
    (episode,) = load(game)
    assert set(episode.steps[["race", "weapon", "back_weapon", "area"]].values.flat) == {name}


def test_values_that_json_lacks_become_null(tmp_path):
    world = World(1)
    world.enemies, world.items = [], []
    game = Game(tmp_path, world)
    endless = {}
    endless["wep"] = endless
    game.player_variables = {"reload": math.inf, "gunangle": math.nan, "wep": endless, "bwep": None}
    game.extras = [
        instance("Bandit", 1, x=1, y=2, my_health=math.inf, maxhealth=math.inf),
        instance("CustomProjectile", 2, x=1, y=2, team=1),
        instance("CustomProjectile", 3, x=1, y=2, team=0, damage="lots"),
        instance("CustomProjectile", 4, x=1, y=2, team=1, damage=3, hspeed=-math.inf),
        instance("HPPickup", 5, x=math.nan, y=2),
    ]
    play(game, 1)
    (episode,) = load(game)
    assert episode.steps[["reload", "gun_angle", "weapon", "back_weapon"]].isna().all(axis=None)
    nan = math.nan
    np.testing.assert_array_equal(
        episode.entities[["x", "y", "health", "hspeed", "damage"]],
        [[1, 2, nan, 0, nan]] * 3 + [[1, 2, nan, nan, 3], [nan, 2, nan, 0, nan]],
    )


def test_the_indicator_shows_while_recording_and_leaves_the_pen_alone(tmp_path):
    game = Game(tmp_path, World(1))
    pen = dict(game.pen)
    game.screen("Menu", "Floor")
    game.hook("draw_gui")
    game.hook("draw_pause")
    assert not game.drawn
    assert not list(tmp_path.iterdir())
    play(game, 3)
    assert game.drawn == [("circle", game.mod.names["c_red"]), ("text", "REC E1 F3")]
    assert game.pen == pen


def test_the_arenas_writer_has_the_mods_keys_and_loads_alike(tmp_path):
    def shape(value):
        if isinstance(value, list):
            return list(map(shape, value))
        return {k: shape(v) for k, v in value.items()} if isinstance(value, dict) else None

    game = Game(tmp_path / "mod", World(1, stage=4))
    truth = play(game, 70)
    strike(game.world.players[0])
    truth += play(game, 2)[:1]
    recorder = Recorder("ntt_demo_arena", original=False)
    for world, inputs in truth:
        recorder.record(world, inputs)
    recorder.finish("death")
    recorder.save(tmp_path / "arena")
    assert shape(lines(tmp_path / "arena")) == shape(lines(tmp_path / "mod"))
    arenas, mods = rl.load(tmp_path, strict=True)
    assert arenas.events.equals(mods.events)
    assert arenas.steps[["move", "reward"]].equals(mods.steps[["move", "reward"]])


def test_the_committed_examples_show_one_run_in_both_formats():
    original, ours = rl.load(DATA / "ntt", strict=True)
    assert (original.meta["dialect"], ours.meta["dialect"]) == ("C", "rltoolkit")
    assert original.steps[["x", "y", "fire"]].equals(ours.steps[["x", "y", "fire"]])


@pytest.mark.parametrize(("recorder", "view"), [(None, "mixed"), ("original", "original")])
def test_its_files_and_the_originals_make_one_dataset(tmp_path, cases, recorder, view):
    game = Game(tmp_path, World(1), shows_last_blow=False)
    play(game, 20)
    strike(game.world.players[0])
    play(game, 1)
    (new,), (old,) = load(game), rl.load(cases / "ntt/chunked")
    data = rl.featurize([old, new], recorder=recorder, delay=0)
    assert len(data) == len(rl.featurize(old, delay=0)) + 20
    assert (data.spec.version, data.spec.view["recorder"]) == (3, view)


def test_weapons_and_mutations_are_recorded(tmp_path):
    game = Game(tmp_path, World(1))
    play(game, 1)
    me = game.world.players[0]
    lying = instance("WepPickup", 900, x=me.x, y=me.y, wep={"wep": "laser-gun"}, visible=True)
    game.extras = [lying, instance("WepPickup", 901, x=3, y=4, wep=5)]
    game.player_variables = {"wep": 4, "bwep": 0}
    game.mutations, game.screens.ultras = [5.0, "my skill"], {2}
    play(game, 1)
    (episode,) = load(game)
    before, after = episode.steps.to_dict("records")
    assert (before["mutations"], after["mutations"]) == ("none", "throne butt, my skill, ultra 2")
    assert (before["automatic"], before["back_weapon_kind"]) == (False, "shells")
    assert (after["automatic"], after["weapon_kind"]) == (True, "bullets")
    assert episode.steps["weapon_in_reach"].isna().tolist() == [True, False]
    assert after["weapon_in_reach"] == "laser-gun"
    assert episode.steps["back_weapon_kind"].isna().tolist() == [False, True]
    floor = episode.entities.query("type == 'WepPickup'")[["weapon", "weapon_kind", "automatic"]]
    assert floor.to_numpy().tolist() == [["laser-gun", "bullets", True], ["5", "shells", False]]


def test_rads_and_the_time_inside_a_portal_are_recorded(tmp_path):
    world = World(1)
    shoot_every_enemy(world)
    (portal,) = (item for item in world.items if item.name == "Portal")
    portal.x, portal.y = world.players[0].x, world.players[0].y
    game = Game(tmp_path, world)
    game.extras = [instance("BigRad", 900, x=1.5, y=2), instance("Rad", x=math.nan, y=-math.inf)]
    rads = [(item.x, item.y) for item in world.items if item.name == "Rad"]
    play(game, 30)
    (episode,) = load(game)
    first = episode.entities.query("frame == 0")
    assert list(map(tuple, first.query("type == 'Rad'")[["x", "y"]].dropna().to_numpy())) == rads
    assert first.query("type == 'BigRad'")["x"].tolist() == [1.5]
    assert episode.steps["menu"].tolist() == [False] + [True] * 24 + [False] * 5


@pytest.mark.parametrize("name", ["IceFlower", "CarVenusFixed", "Van"])
def test_a_prompt_that_is_no_weapon_costs_no_row(tmp_path, name):
    game = Game(tmp_path, World(1))
    game.extras = [near := instance(name, 900, x=10016, y=10016, my_health=9, maxhealth=9)]
    game.player_variables = {"nearwep": near}
    play(game, 3)
    assert load(game)[0].steps["weapon_in_reach"].isna().tolist() == [True] * 3


def features(episode, *names):
    data = rl.featurize(episode, delay=0)
    return data.arrays()[0][:, [data.spec.names.index(name) for name in names]]


@pytest.mark.parametrize(
    "name", ["RavenFly", "BecomeScrapBoss", "RadMaggotChest", "NothingInactive", "CrownPickup"]
)
def test_what_holds_the_portal_back_is_the_goal_and_a_van_is_not(tmp_path, name):
    game = Game(tmp_path, World(1))
    game.world.enemies = []
    game.extras = [instance("Van", 900, x=10016 - 20, y=10016, my_health=9, maxhealth=9)]
    game.frame([Input()])
    game.extras.append(instance(name, 901, x=10016 + 30, y=10016))
    game.frame([Input()])
    seen = features(load(game), "level.cleared", "way.toward_x", "blockers[0].dx")
    np.testing.assert_allclose(seen, [[1, 0, 0], [0, 1, 0.3]], atol=1e-6)


def test_the_way_goes_round_a_wall_on_the_floor_and_through_dug_ground(tmp_path):
    game = Game(tmp_path, World(1))
    game.world.enemies, me = [], game.world.players[0]
    walls = [instance("Wall", x=me.x + 16, y=me.y + 16 * n) for n in (-1, 0)]
    skin, portal = instance("Wall", x=0, y=0), instance("Portal", x=me.x + 40, y=me.y, endgame=100)
    game.extras = [*walls, skin, portal]
    game.frame([Input()])
    game.extras = [portal, *(instance("FloorExplo", 9, x=me.x + 16, y=me.y + n) for n in (-16, 0))]
    game.frame([Input()])
    left = min(x for x, y in floor_tiles(game.world.floor) if y == me.y - 16)
    portal.variables["x"] = left - 24
    game.frame([Input()])
    game.extras += [instance("FloorExplo", 10 + n, x=left - 16 * n, y=me.y) for n in (1, 2)]
    game.frame([Input()])
    (episode,) = load(game)
    assert episode.table("floor")[["wall", "dug"]].sum().tolist() == [2, 4]
    known, straight = features(episode, "way.known", "way.straight").T
    assert (known.tolist(), straight[:2].tolist()) == ([1, 1, 0, 1], [0, 1])
    assert rl.replay(episode).frame == 0


def test_no_click_is_lost_within_a_frame_or_between_two_steps(tmp_path):
    game = Game(tmp_path, World(1, Physics(fps=60)))
    for frame in range(24):
        game.taps = {"fire", "spec"} if frame in (2, 7, 13) else set()
        game.frame([Input(fire=17 <= frame <= 20)])
    fire, spec = rl.featurize(load(game), delay=0).arrays()[1][:, 2:4].T
    assert (np.flatnonzero(spec).tolist(), np.flatnonzero(fire).tolist()) == (
        [1, 3, 6],
        [1, 3, 6, 9, 10],
    )


def test_each_choice_is_recorded_with_what_was_on_offer(tmp_path):
    game = Game(tmp_path, World(1))
    game.frame([Input()])
    game.world.points, offers = 2, []
    game.world._leave_level()
    for position in 2, 0:
        offers.append((game.world.offer, game.world.offer[position]))
        for _ in range(12):
            game.extras = [instance("CustomButton")]
            game.frame([Input()])
        game.screens.click(position)
    game.frame([Input()])
    (episode,) = load(game)
    choices = episode.table("choices").groupby("frame")
    for (_, rows), (offer, taken) in zip(choices, offers, strict=True):
        assert rows["option"].tolist() == [f"mutation {MUTATIONS[each]}" for each in offer]
        assert rows["taken"].tolist() == [each == taken for each in offer]
    assert not episode.steps["reward"][1:].any()


def test_a_chest_leaves_a_weapon_with_its_tier(tmp_path):
    game = Game(tmp_path, World(1))
    (chest,) = (item for item in game.world.items if item.name == "WeaponChest")
    chest.x = chest.y = 10016
    for _ in range(3):
        game.frame([Input()])
    lying = load(game)[0].entities.query("type == 'WepPickup'")
    assert lying["tier"].tolist() == [WEAPONS[chest.weapon].tier] * 2
