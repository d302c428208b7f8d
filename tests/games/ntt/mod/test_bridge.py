"""The bridge mod's own source, against `BridgeEnv` in this process, through real files."""

import copy
import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt import NTT
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.install import mod_source
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.things import MACHINEGUN, Item
from rltoolkit.games.ntt.sim.world import World
from rltoolkit.spec import Group
from tests.bc.toys import play
from tests.games.ntt.mod.api import instance
from tests.games.ntt.mod.bridging import Bridged
from tests.games.ntt.mod.gml import GmlError
from tests.games.ntt.mod.session import load, strike
from tests.places import ROOT

pytestmark = pytest.mark.slow

EAST, STILL, FIRE = [0, 0, 0, 0, 0, 0], [8, 0, 0, 0, 0, 0], [8, 0, 1, 0, 0, 0]
HEADS = ["move", "aim", "fire", "spec", "swap", "pick"]


def hold(env, action, steps):
    return [env.step(np.array(action)) for _ in range(steps)][-1]


@pytest.fixture
def playing(connect):
    """The policy has the controls, among enemies that are far away."""
    game, env = connect(timeout=2)
    env.reset(options={"record": True})
    hold(env, STILL, 6)
    assert game.policy_plays
    return game, env


@pytest.mark.parametrize(("fps", "reads_at"), [(30, "request"), (60, "completion")])
def test_the_game_goes_exactly_as_if_the_actions_were_keys(connect, tmp_path, fps, reads_at):
    game, env = connect(Bridged(tmp_path, 3, fps, reads_at=reads_at), delay=2)
    twin, random = copy.deepcopy(game.world), np.random.default_rng(0)
    observation, _ = env.reset(options={"record": True})
    earned = 0
    for _ in range(120):
        action = random.integers([9, 24, 2, 2, 12, 2])
        action[4] = action[4] == 0
        observation, reward, *_ = env.step(action)
        earned += reward
    live, (saved,) = env.episode(), load(game)
    assert live.steps.equals(saved.steps)
    assert live.table("floor").equals(saved.table("floor"))
    assert earned == pytest.approx(saved.steps["reward"].sum() - 0.01)
    assert (live.meta["actions"], live.meta["late"]) == (119, 0)
    assert live.meta["round_trip_ms"] == pytest.approx(67 if reads_at == "request" else 17, abs=1)
    for move, aim, *buttons in saved.steps[HEADS].itertuples(index=False):
        seen = sight.observations(twin.alone)[0]
        twin.step([Input(move, round(aim), *buttons)])
    assert twin.snapshot()["enemies"] == game.world.snapshot()["enemies"]
    assert (twin.players[0].x, twin.players[0].ammo) == (
        game.world.players[0].x,
        game.world.players[0].ammo,
    )
    assert twin.players[0].ammo[1] < 120
    np.testing.assert_allclose(observation, seen, atol=0.02)


@pytest.mark.parametrize("fps", [30, 60])
@pytest.mark.filterwarnings("ignore:The policy was trained on")
def test_a_rollout_acts_at_the_policys_own_delay(connect, tmp_path, arena_demos, arena_policy, fps):
    game, env = connect(Bridged(tmp_path, fps=fps), seconds=4)
    for enemy in game.world.enemies[:3]:  # Something to react to.
        enemy.x, enemy.y = 10016 + 40, 10016
    (played,) = rl.rollout(arena_policy, env, episodes=1, sample=False)
    assert arena_policy.delay == 4
    assert set(played.steps["played_by"][4 * fps // 30 :]) == {"policy"}
    # Each state beside the action of 4 steps later.
    states, given = rl.featurize(played, like=arena_policy, policy_play=True).arrays()
    prompt = copy.copy(arena_policy)
    prompt.delay = 0
    np.testing.assert_array_equal(play(prompt, [states], sample=False)[0], given)
    assert len(np.unique(given, axis=0)) > 1
    assert len(rl.evaluate(arena_policy, arena_demos, by="style", played=[played]))
    assert rl.replay(played, policy=arena_policy).frame == 0


@pytest.mark.usefixtures("clean_registry")
def test_a_first_version_policy_with_an_added_feature_plays_by_its_own_features(connect, cases):
    rl.register(NTT().with_group(Group("own", ("kills",)), lambda episode: episode.steps["kills"]))
    data = rl.featurize(rl.load(cases / "ntt/chunked"), fps=15, delay=0, feature_version=1)
    policy = rl.clone(*data.split(), epochs=1, hidden=4).policy
    _, env = connect(seconds=1)
    with pytest.warns(rl.DataWarning, match="delay of 0 leaves no time"):
        (played,) = rl.rollout(policy, env, episodes=1)
    assert (env.feature_spec.version, env.feature_spec.view) == (1, {"recorder": "original"})
    assert played.meta["late"] == 0


@pytest.mark.parametrize(
    ("weapon", "race", "shots"), [(1, "fish", 1), (MACHINEGUN, "fish", 6), (1, "steroids", 5)]
)
def test_holding_fire_repeats_only_where_the_game_would(playing, weapon, race, shots):
    game, env = playing
    me, game.player_variables = game.world.players[0], {"race": race}
    me.weapon = weapon
    hold(env, FIRE, 33)
    assert me.ammo[1] == 120 - shots


def test_it_cannot_cheat(playing):
    game, env = playing
    me = game.world.players[0]

    def rounds_fired_by_clicking():
        before = me.ammo[1]
        for _ in range(6):
            hold(env, FIRE, 1), hold(env, STILL, 1)
        hold(env, STILL, 14)
        return before - me.ammo[1]

    assert rounds_fired_by_clicking() == 3, "the reload takes 6 frames, and keeps a click"
    me.ammo = 999, 1, 10, 0, 0, 0
    assert rounds_fired_by_clicking() == 1
    me.ammo = 999, 50, 10, 0, 0, 0
    game.mod.functions["weapon_get_rads"] = lambda weapon: 4
    assert rounds_fired_by_clicking() == 0
    game.progress_variables = {"rad": 4}
    assert rounds_fired_by_clicking() == 3

    for forbidding in ({"roll": True}, {"canwalk": False}):
        game.mod.call("drive_release", [0.0])
        game.player_variables, x = forbidding, me.x
        hold(env, EAST, 8)
        assert me.x == x


@pytest.mark.parametrize(
    ("race", "mutations", "uses"),
    [("rebel", [], 1), ("fish", [], 1), ("fish", [5], 6), ("eyes", [], 6)],
)
def test_an_ability_is_used_once_a_press_unless_it_is_one_that_is_held(
    playing, race, mutations, uses
):
    game, env = playing
    game.player_variables, game.mutations, used = {"race": race}, mutations, 0
    for action in [[8, 0, 0, 1, 0, 0]] * 6 + [STILL] * 6:
        hold(env, action, 1)
        used += game.obeyed[0].spec
    assert (used, game.obeyed[0].spec) == (uses, False)


def test_fish_steers_a_roll_with_throne_butt(playing):
    game, env = playing
    game.player_variables, game.mutations = {"roll": True}, [5]
    hold(env, EAST, 8)
    assert game.world.players[0].x > 10016


def test_six_clicks_a_second_fire_as_fast_as_the_reload_allows(playing):
    game, env = playing
    game.world.enemies = []
    for step in range(124):
        hold(env, FIRE if step % 5 == 0 and step < 120 else STILL, 1)
    assert 120 - game.world.players[0].ammo[1] == 21


@pytest.mark.parametrize(
    ("variables", "hands", "lying"),
    [
        ({}, (MACHINEGUN, 5), [1]),
        ({"bwep": 0}, (MACHINEGUN, 1), []),
        ({"curse": 1}, (1, 5), [MACHINEGUN]),
        ({"canpick": 0}, (1, 5), [MACHINEGUN]),
    ],
)
def test_it_picks_up_by_the_game_s_rules(playing, variables, hands, lying):
    game, env = playing
    me = game.world.players[0]
    game.world.items = [Item(99, "WepPickup", me.x + 5, me.y, MACHINEGUN)]
    hold(env, [8, 0, 0, 0, 0, 1], 1), hold(env, STILL, 2)
    game.player_variables = variables
    hold(env, STILL, 1)
    assert ((me.weapon, me.back_weapon), [item.weapon for item in game.world.items]) == (
        hands,
        lying,
    )
    assert env.episode().steps["pick"].sum() == 1


def at_the_menu(game, **points):
    game.world.points = points.pop("skillpoints", 0)
    game.screens.counters |= points
    game.world.enemies = []
    game.world._leave_level()


@pytest.mark.parametrize("counts_itself", [False, True])
def test_it_chooses_a_crown_mutations_and_an_ultra_and_earns_nothing_meanwhile(
    playing, counts_itself
):
    (game, env), offers = playing, []
    env.take_chooser(lambda options: offers.append(options) or len(options) - 1)
    game.screens.counts_itself = counts_itself
    at_the_menu(game, crownpoints=1, skillpoints=2, endpoints=1)
    hold(env, STILL, 1)
    assert sum(env.step(np.array(STILL))[1] for _ in range(200)) == 0
    hold(env, STILL, 40)
    assert game.policy_plays
    # Death's side effects may be skipped when a mod writes it, so it is not put to the policy.
    assert offers[0] == ["crown none", "crown haste", "crown guns"]
    assert offers[3] == ["ultra fish 1", "ultra fish 2"]
    counted = {"crown": 5, "mutindex": 2, "endcount": 1, "endskill": 12, "wepmuts": 0}
    assert game.screens.counters == {"crownpoints": 0, "endpoints": 0, **counted}
    live, (saved,) = env.episode(), load(game)
    assert saved.table("choices").equals(live.table("choices"))
    taken = saved.table("choices").query("taken and played_by == 'policy'")["option"]
    assert taken.tolist() == [options[-1] for options in offers]


def test_the_person_may_take_over_in_a_menu(playing):
    game, env = playing
    at_the_menu(game, skillpoints=2)
    hold(env, STILL, 20)
    assert "THE POLICY CHOOSES" in game.shown
    game.taps = {"east"}
    hold(env, STILL, 1)
    game.taps = set()
    hold(env, STILL, 200)
    assert "YOU PLAY" in game.shown and not game.world.mutations
    game.screens.click(0)
    hold(env, STILL, 80)
    assert env.episode().table("choices").query("taken")["played_by"].tolist() == [
        "person",
        "policy",
    ]


def test_a_mutation_that_cannot_be_granted_only_costs_its_point(playing):
    def broken(*_):
        raise GmlError("no such skill")

    game, env = playing
    game.mod.functions["skill_set"] = broken
    at_the_menu(game, skillpoints=1)
    with pytest.raises(GmlError):
        hold(env, STILL, 70)
    hold(env, STILL, 30)
    assert (game.policy_plays, game.world.mutations) == (True, ())


@pytest.mark.parametrize("restart", [False, True])
def test_a_run_that_gets_nowhere_ends_and_says_so(connect, restart):
    game, env = connect(patience=2, timeout=3, restart=restart)
    game.world.enemies = []
    env.reset(options={"record": True})
    assert hold(env, STILL, 59)[2:4] == (False, False)
    *_, terminated, truncated, info = hold(env, STILL, 1)
    assert (terminated, truncated, info["ending"]) == (False, True, "stuck")
    assert env.episode().meta["ending"] == "stuck"
    if not restart:
        with pytest.raises(TimeoutError, match="No new run"):
            env.reset()
        return
    assert env.reset()[1]["run"].endswith("_0002")
    assert [each.meta["ending"] for each in load(game)] == ["stuck", "unload"]


def test_a_win_restarts_too(connect):
    game, env = connect(restart=True)
    env.reset()
    game.screen("PlayerSit")
    *_, terminated, _, info = hold(env, STILL, 1)
    assert (terminated, info["ending"]) == (True, "win")
    game.frame = lambda inputs: Bridged.frame(game, inputs) if game.seed else game.screen()
    assert env.reset()[1]["run"].endswith("_0002")


@pytest.mark.parametrize(
    "view", [{}, {"recorder": "original"}, {"recorder": "original", "portal": True}]
)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_live_row_gives_the_observation_that_its_recording_does(connect, version, view):
    game, env = connect()
    view = {key: value for key, value in view.items() if version > 1 or key != "portal"}
    env.adapt(replace(env.feature_spec, version=version, view=view))
    game.extras = [
        instance("Van", 900, x=9990, y=10016, my_health=9, maxhealth=9),
        instance("RavenFly", 901, x=10100, y=10016),
        instance("Portal", 902, x=10016, y=9600, endgame=100),
        instance("WepPickup", 903, x=10020, y=10016, wep="laser-gun", visible=True),
        instance("IDPDBullet", 904, x=10050, y=10000, hspeed=-3, team=3, damage=2),
        instance("EnemyBullet1", 905, x=10060, y=10030, vspeed=2, team=1, damage=None),
        instance("Rad", x=10030, y=10030),
    ]
    live = [env.reset(options={"record": True})[0]]
    live += [hold(env, [step // 9, 3, step % 2, 0, step == 9, 0], 1)[0] for step in range(30)]
    settings = {"feature_version": version, "policy_play": True, "omit": (), "delay": 0}
    np.testing.assert_allclose(rl.featurize(env.episode(), **settings, **view).arrays()[0], live)


def test_a_mod_of_another_protocol_is_named(connect):
    game, env = connect()
    game.load(
        "nt_bridge",
        game.folder,
        mod_source("nt_bridge").decode().replace("PROTOCOL 2", "PROTOCOL 1"),
    )
    with pytest.raises(rl.FormatError, match=r"protocol 1, and this rltoolkit 2.*install-mod"):
        env.reset()


def test_a_portal_is_a_menu_from_the_moment_that_it_is_entered(playing):
    game, env = playing
    me = game.world.players[0]
    game.world.enemies, game.world.items = [], [Item(99, "Portal", me.x, me.y)]
    for _ in range(40):
        observation, *_ = hold(env, STILL, 1)
        assert game.policy_plays != game.person_has_controls
    steps = env.episode().steps[7:]
    assert steps["menu"].sum() > 20
    assert ((steps["played_by"] == "person") == steps["menu"]).all()
    assert observation[env.feature_spec.names.index("way.known")], "it has the new level's floor"


def test_the_person_takes_over_and_only_that_is_learned(connect, arena_demos, arena_policy):
    game, env = connect(seconds=3)
    game.load("nt_recorder", game.folder / "recorder")
    game.person = lambda frame: Input(2, 90) if 30 <= frame < 50 and frame != 40 else Input()
    (played,) = rl.rollout(arena_policy, env, episodes=1)
    by_person = played.steps.query("played_by == 'person'")["frame"]
    assert list(by_person) == [*range(4), *range(30, 64)]
    assert set(played.steps["gun_angle"][33:40].round()) == {90}

    (saved,) = load(game)
    assert not (game.folder / "recorder").exists()
    corrections = rl.featurize(saved, like=arena_policy)
    assert list(corrections.steps["frame"]) == list(range(30, 50))
    old, val = rl.featurize(arena_demos, like=arena_policy).split()
    assert rl.clone(old + corrections, val, init=arena_policy, epochs=1).policy.delay == 4


def test_a_run_that_only_the_policy_played_is_no_demonstration(playing):
    (episode,) = load(playing[0])
    with pytest.raises(ValueError, match=r"A policy played all.*policy_play=True"):
        rl.featurize(episode, delay=0)


def test_it_will_not_play_beside_an_older_recorder_or_online(playing):
    game, env = playing
    first = gzip.decompress((ROOT / "tests/games/ntt/mod/first_recorder.mod.gml.gz").read_bytes())
    game.load("nt_recorder", game.folder / "recorder", first.decode())
    hold(env, EAST, 1)
    assert game.person_has_controls
    assert "/UNLOADMOD NT_RECORDER" in game.shown
    game.unload("nt_recorder")
    hold(env, EAST, 1)
    assert game.policy_plays
    game.disk.wait = 5
    hold(env, EAST, 2)
    assert game.person_has_controls
    assert "ONLY OFFLINE" in game.shown


@pytest.mark.parametrize("fps", [30, 60, 144])
def test_when_python_falls_silent_the_controls_come_back_in_half_a_second(connect, tmp_path, fps):
    game, env = connect(Bridged(tmp_path, fps=fps), delay=20)
    env.reset()
    hold(env, [0, 0, 1, 1, 0, 0], 25)
    assert not game.person_has_controls
    game.play(fps // 2)
    assert game.person_has_controls
    assert "NO WORD FROM RLTOOLKIT PLAY" in game.shown


def test_a_slow_python_skips_ahead_and_counts_what_was_late(playing):
    game, env = playing
    game.play(8)
    assert game.policy_plays, "the last action is held"
    hold(env, EAST, 10)
    assert 4 <= env.timing()["late"] <= 8
    assert env.episode().problems == ()
    late = env.timing()["late"]
    game.play(40)
    hold(env, EAST, 10)
    assert game.policy_plays
    assert env.timing()["late"] - late >= 35
    assert "Python missed them" in env.episode().problems[0].remedy


@pytest.mark.parametrize("steps", [True, False])
@pytest.mark.parametrize("unloads", [True, False])
def test_a_pause_costs_nothing_and_unloading_in_it_gives_the_controls_back(playing, steps, unloads):
    game, env = playing
    game.pause(40, steps=steps)
    if unloads:
        game.unload("nt_bridge")
        assert game.person_has_controls
        assert hold(env, STILL, 1)[2:4] == (False, True)
    else:
        hold(env, STILL, 5)
        assert (game.policy_plays, env.timing()["late"]) == (True, 0)


def test_a_torn_state_is_read_when_whole_or_passed_over(playing):
    game, env = playing
    game.disk.tears = True
    game.play(1)
    game.disk.tears = False
    game.disk.mend()
    hold(env, STILL, 3)
    assert env.episode().problems == ()
    game.disk.tears = True
    game.play(1)
    game.disk.tears = False
    hold(env, STILL, 6)
    assert game.policy_plays
    assert [problem.lost for problem in env.episode().problems] == ["1 frame"]


def test_no_part_of_a_torn_answer_is_obeyed(playing):
    game, env = playing
    hold(env, EAST, 1)
    whole = (game.folder / "actions.mail").read_text("utf-8")
    game.play(1)
    for text in [whole[:length] for length in range(len(whole))] + ["end", "a b c d end"]:
        game.state["answered"], game.state["plan"] = -1.0, []
        game.disk.cache["actions.mail"] = text
        game.mod.call("bridge_read", [game.mod.call("mail_collect", ["actions.mail"])])
        assert game.state["plan"] == []
    game.mod.call("bridge_read", [whole.split(" ")])
    assert len(game.state["plan"]) == 5


def test_files_that_are_locked_as_on_windows_lose_nothing(playing, monkeypatch):
    game, env = playing
    replace = Path.replace

    def open_in_every_other_frame(path, target):
        if game.frames % 2:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", open_in_every_other_frame)
    hold(env, STILL, 20)
    monkeypatch.setattr(Path, "replace", replace)
    hold(env, STILL, 3)
    game.disk.locked = {"actions.mail"}
    hold(env, STILL, 1)
    game.disk.locked = set()
    hold(env, STILL, 6)
    assert env.timing()["late"] == 0


@pytest.mark.parametrize("shows_last_blow", [True, False])
def test_a_death_ends_the_episode_and_restarts_only_on_request(connect, tmp_path, shows_last_blow):
    game, env = connect(Bridged(tmp_path, shows_last_blow=shows_last_blow), timeout=1)
    env.reset(options={"record": True})
    hold(env, STILL, 5)
    strike(game.world.players[0])
    outcomes = [env.step(np.array(STILL)) for _ in range(1 + shows_last_blow)]
    assert outcomes[-1][2:4] == (True, False)
    assert sum(outcome[1] for outcome in outcomes) == pytest.approx(-8 - 15 + 0.01)
    assert env.episode().meta["ending"] == "death"
    with pytest.raises(TimeoutError, match="start a run"):
        env.reset()
    env._restart = True
    assert env.reset()[1]["run"].endswith("_0002")
    hold(env, STILL, 40)
    assert (game.seed, game.policy_plays) == (1, True)


def test_a_second_launch_ignores_the_firsts_letters(playing, connect, tmp_path, monkeypatch):
    game, env = playing
    hold(env, EAST, 5)
    game.running = False
    assert hold(env, EAST, 1)[2:4] == (False, True)
    second = Bridged(tmp_path, launch=777.0)
    second.play(20)
    assert second.person_has_controls
    monkeypatch.setattr(game, "play", lambda: (second.play(), Bridged.play(game)))
    assert env.reset(options={"record": True})[1]["run"].startswith("ntt_demo_777_")
    observation, *_ = hold(env, STILL, 6)
    assert second.policy_plays
    assert observation[env.feature_spec.names.index("way.known")], "it has the floor"
    assert (env.episode().first_frame > 0, env.episode().problems) == (True, ())


def test_only_one_program_plays_and_closing_gives_the_controls_back(playing, connect):
    game, env = playing
    _, rival = connect(game)
    with pytest.raises(OSError, match="Another program is playing"):
        rival.reset()
    env.close()
    game.play(3)
    assert game.person_has_controls
    rival.reset()


def test_a_run_that_the_person_left_is_not_restarted(connect):
    game, env = connect(timeout=1, restart=True)
    env.reset()
    game.screen("Menu")
    assert hold(env, STILL, 1)[2:4] == (False, True)
    game.frame = lambda inputs: game.screen("Menu")
    with pytest.raises(TimeoutError):
        env.reset()
    assert game.seed == 0


def test_in_coop_it_drives_the_first_player_and_outlives_them(connect, tmp_path):
    game = Bridged(tmp_path)
    game.restart(World(0, races=("fish", "crystal")))
    game.sleep = lambda _: game.frame([Input(), Input(4)])
    _, env = connect(game)
    env.reset(options={"record": True})
    hold(env, EAST, 10)
    assert env.episode().steps["played_by"][-2:].tolist() == ["policy", "person"]
    strike(game.world.players[0])
    observation, reward, *over, _ = hold(env, EAST, 4)
    assert (observation.any(), reward, over) == (False, 0, [False, False])
