"""A pilot's features, on scenes whose answers can be worked out by hand."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Update, episode_from_updates, iter_updates
from rltoolkit.games.altitude.features import GROUPS, HEADS
from rltoolkit.games.altitude.features.tracks import tracks
from rltoolkit.games.altitude.schema import ObjectType
from rltoolkit.games.altitude.sim.sample import record_match
from rltoolkit.spec import Spec

SPEC = Spec("altitude", 1, GROUPS, HEADS)
BLOCK = {"vertices_x": [900, 1100, 1100, 900], "vertices_y": [680, 680, 800, 800]}


def thing(uid, kind, x, y, angle=0, **fields):
    place = {"position_x": 2 * x % 2**32, "position_y": 2 * y % 2**32, "angle": 10 * angle}
    return {"uid": uid, "type": ObjectType[kind], **place, **fields}


def me(x=1000, y=500, angle=90, **fields):
    return thing(1, "LOOPY", x, y, angle, owner=0, team=3, **fields)


def scene(*snapshots, durations=None, with_map=True):
    updates = [Update(objects=objects) for objects in snapshots]
    if with_map:
        updates[0].events.add(
            map_load={"map": {"max_x": 3000, "max_y": 2000, "obstacles": [BLOCK]}}
        )
    for player in range(8):
        updates[0].events.add(set_player={"id": player, "name": f"p{player}"})
    for update, duration in zip(updates, durations or [], strict=False):
        update.duration = duration
    return episode_from_updates(updates)


def last_seen(episode, **options):
    (track,) = tracks(episode, nick="p0", **options)
    return pd.Series(track.observations[-1], SPEC.names)


@pytest.mark.parametrize("objects", [1, 5])
def test_features_do_not_depend_on_how_many_objects_are_taken_at_a_time(objects, monkeypatch):
    def snapshot(tick):
        other = thing(2, "BOMBER", 1100, 500 + 7 * tick, owner=1, team=4)
        return [me(1000 + 5 * tick), other] if tick % 5 else [other]

    episode = scene(*map(snapshot, range(12)), durations=[1, 1, 0, 2])
    whole = [track.observations for track in tracks(episode)]
    monkeypatch.setattr("rltoolkit.games.altitude.features.tracks._OBJECTS_AT_A_TIME", objects)
    for expected, track in zip(whole, tracks(episode), strict=True):
        assert expected[:, SPEC.names.index("plane.speed")].any()
        np.testing.assert_array_equal(track.observations, expected)


def assert_has(seen, group, **values):
    assert {name: seen[f"{group}.{name}"] for name in values} == pytest.approx(values, abs=1e-6)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    return record_match(tmp_path_factory.mktemp("flight") / "a.pb", seed=2, ticks=900, team_size=3)


def test_own_plane_and_echo():
    before = me(y=492, angle=85, ammo=900, throttle=460)
    seen = last_seen(scene([before], [me(health=250, ammo=840, throttle=500, powerup=14)]))
    assert_has(seen, "plane", health=0.25, energy=0.84, throttle=0.5, speed=0.8, has_ball=1)
    assert_has(seen, "plane", heading_cos=0, heading_sin=1, x=-1 / 3, y=-0.5, powerup=14)
    assert_has(seen, "plane", centre_ahead=500 / 640, centre_left=-500 / 640, attack_left=-1)
    assert_has(seen, "echo", turn_rate=0.5, throttle_change=0.4, energy_change=-0.6)
    assert seen["ball[0].present"] == 0


def test_others_are_in_the_planes_frame_nearest_first():
    def snapshot(moved):
        return [
            thing(2, "BOMBER", 1000, 180, owner=1, team=4),
            me(),
            thing(3, "MIRANDA", 840 - moved, 500, 180, owner=2, team=4, powerup=14),
            thing(4, "BIPLANE", 1064, 500, owner=3, team=3),
            thing(5, "GRENADE", 1000, 548 - 2 * moved, owner=1),
            thing(6, "GRENADE", 1000, 510, owner=3),
            thing(7, "TRACKER_MISSILE", 1000, 520, owner=0),
            thing(8, "GOAL", 1640, 500),
            thing(9, "GOAL", 680, 500),
        ]

    seen = last_seen(scene(snapshot(-8), snapshot(0)))
    assert_has(seen, "enemies[0]", ahead=0, left=0.25, bearing_sin=1, type=4, has_ball=1)
    assert_has(seen, "enemies[0]", heading_cos=0, heading_sin=1, velocity_left=0.8)
    assert_has(seen, "enemies[1]", ahead=-0.5, distance=0.5, bearing_cos=-1, type=1, has_ball=0)
    assert_has(seen, "allies[0]", left=-0.1, type=3)
    assert_has(seen, "shots[0]", ahead=0.075, velocity_ahead=-1.6, type=30)
    assert_has(seen, "ball[0]", left=0.25, with_enemy=1, with_ally=0)
    assert_has(seen, "enemy_goal[0]", left=-1)
    assert_has(seen, "own_goal[0]", left=0.5)
    for empty in ["enemies[2]", "allies[1]", "shots[1]"]:
        assert not seen[seen.index.str.startswith(empty)].any()


def test_only_the_nearest_fit():
    enemies = [
        thing(n + 1, "LOOPY", 1000, 500 - 32 * n, owner=n, team=4) for n in (6, 2, 5, 1, 4, 3)
    ]
    seen = last_seen(scene([me(), *enemies]))
    distances = [seen[f"enemies[{slot}].distance"] for slot in range(4)]
    assert distances == pytest.approx([0.05, 0.1, 0.15, 0.2])


def test_what_is_off_screen_changes_nothing_unless_asked_for():
    hidden = [
        thing(2, "BOMBER", 1641, 500, owner=1, team=4, powerup=14),
        thing(3, "GRENADE", 1000, 139, owner=1),
        thing(4, "GOAL", 2800, 500),
    ]
    assert last_seen(scene([me(), *hidden])).equals(last_seen(scene([me()])))
    everything = last_seen(scene([me(), *hidden]), on_screen=False)
    assert everything.filter(like="present").sum() == 4


def test_rays_meet_obstacles_and_the_maps_edge():
    assert_has(last_seen(scene([me()])), "walls", ray_0=0.5, ray_1=0.5 / np.cos(np.pi / 8), ray_2=1)
    assert_has(last_seen(scene([me(x=90)])), "walls", ray_0=1, ray_4=0.25, ray_12=1)
    # Straight at a corner, where two edges meet.
    assert_has(last_seen(scene([me(800, 580, 45)])), "walls", ray_0=2**0.5 * 100 / 360)


def test_with_no_map_there_are_no_walls_and_no_position():
    seen = last_seen(scene([me(x=-10)], with_map=False))
    assert (seen.filter(like="walls") == 1).all()
    assert_has(seen, "plane", x=0, centre_ahead=0)


def test_motion_allows_for_durations_teleports_and_gaps():
    def speed(*snapshots, durations=None):
        return last_seen(scene(*snapshots, durations=durations))["plane.speed"]

    assert speed([me(y=470)], [me()], durations=[3]) == 1
    assert speed([me(y=490)], [me(y=499)], [me()], durations=[1, 0]) == 1
    assert speed([me(y=400)], [me()]) == 0
    assert speed([me(y=490)], [], [me()]) == 0


def test_features_look_only_backwards(replay):
    updates = list(iter_updates(replay))
    whole, start = (tracks(episode_from_updates(part)) for part in (updates, updates[:400]))
    for long, short in zip(whole, start, strict=True):
        np.testing.assert_array_equal(long.observations[: len(short.frames)], short.observations)


def test_declared_mirror_is_the_mirrored_world(replay):
    updates = list(iter_updates(replay))
    original = episode_from_updates(updates)
    width = original.meta["map_size"][0]  # The stand-in's maps are symmetric.
    for update in updates:
        for item in update.objects:
            item.position_x, item.angle = 2 * width - item.position_x, (1800 - item.angle) % 3600
            if item.HasField("team"):
                item.team = 7 - item.team
            if item.HasField("controls"):
                item.controls = item.controls & ~3 | (0, 2, 1)[item.controls & 3]

    sources, signs = [], []
    for group, columns in SPEC.layout():
        for slot in range(columns.start, columns.stop, len(group.columns)):
            for name in group.columns:
                source = group.mirror.get(name, name)
                sources.append(slot + group.columns.index(source.lstrip("-")))
                signs.append(-1 if source.startswith("-") else 1)
    for seen, mirrored in zip(tracks(original), tracks(episode_from_updates(updates)), strict=True):
        np.testing.assert_allclose(
            seen.observations[:, sources] * signs, mirrored.observations, atol=1e-5
        )
        for head in HEADS:
            known = ~np.isnan(seen.actions[head.name])
            swapped = np.array(head.mirror)[seen.actions[head.name][known].astype(int)]
            np.testing.assert_array_equal(swapped, mirrored.actions[head.name][known])


def test_choosing_pilots(replay):
    (episode,) = rl.load(replay)
    players = episode.table("players")

    def chosen(**options):
        return [track.actor for track in tracks(episode, **options)]

    assert chosen() == list(range(6))
    assert chosen(nick=players.nick[4]) == [4]
    assert chosen(nick=players.nick[:2]) == [0, 1]
    assert chosen(account=players.account[3].upper()) == [3]
    assert chosen(plane=players.plane[0].title()) == list(
        players.actor[players.plane == players.plane[0]]
    )
    assert chosen(won=True) == list(players.actor[players.won])
    assert sorted(chosen(won=True) + chosen(won=False)) == chosen()
    assert chosen(nick=players.nick[players.won], won=False) == chosen(nick="nobody") == []
    with pytest.raises(ValueError, match="loopy, bomber"):
        chosen(plane="loppy")
    with pytest.raises(ValueError, match="True, False or None"):
        chosen(won="red")


def test_plane_keeps_only_the_ticks_flown_in_it():
    episode = scene([me()], [me() | {"type": ObjectType.BOMBER}], [me()])
    assert [track.frames.tolist() for track in tracks(episode, plane="loopy")] == [[0, 2]]
    assert list(tracks(episode, won=False)) == []


@pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
@pytest.mark.parametrize("name", ["game", "quirks", "unfinished"])
def test_every_case_gives_finite_features_also_from_parquet(cases, tmp_path, name):
    (episode,) = rl.load(cases / "altitude" / f"{name}.pb")
    found = list(tracks(episode))
    assert sum(len(track.frames) for track in found) == len(episode.steps)
    assert all(np.isfinite(track.observations).all() for track in found)

    tables = {}
    for table in ["steps", "entities", "players", "obstacles"]:
        episode.table(table).to_parquet(tmp_path / table)
        tables[table] = pd.read_parquet(tmp_path / table)
    stored = rl.Episode("altitude", name, frames=1, fps=30, tables=tables, meta=episode.meta)
    for track, again in zip(found, tracks(stored), strict=True):
        np.testing.assert_equal(dataclasses.asdict(track), dataclasses.asdict(again))


def test_naming_the_features_loads_no_numba():
    code = "import sys, rltoolkit.games.altitude.features; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
