"""The features, and the first version of them, which stored policies have."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.ntt import observe
from tests.games.ntt.lines import row, write
from tests.places import DATA, ROOT

X = Y = 10016


def thing(name, dx, dy, **more):
    return {"id": 1, "name": name, "x": X + dx, "y": Y + dy, **more}


def our_row(frame=0, player=(), **lists):
    fields = json.loads(row(frame, race='"fish"', type_id=14)) | {"enemies": [], **lists}
    keys = dict.fromkeys(("nort", "sout", "west", "east"), False)
    fields["human_action"] |= {**keys, "cursor_x": X + 9, "cursor_y": Y}
    fields["player"] |= dict(player)
    return json.dumps(fields)


def floor(*rows):
    """The player stands in the middle of the first tile."""
    tiles = [
        {"x": X - 16 + 32 * right, "y": Y - 16 + 32 * down, "size": 32}
        for down, line in enumerate(rows)
        for right, tile in enumerate(line)
        if tile == "."
    ]
    return json.dumps({"frame": 0, "floor": tiles})


def features(folder, lines, **options):
    data = rl.featurize(rl.load(write(folder, lines), strict=True), delay=0, **options)
    return pd.Series(data[0][0], data.spec.names)


def test_rads_hide_nothing(tmp_path):
    pickups = [thing("Rad", n, 0) for n in range(1, 4)]
    pickups += [thing("HPPickup", 60, 0), thing("WepPickup", 70, 0), thing("AmmoPickup", 80, 0)]
    lines = [
        our_row(
            pickups=pickups, chests=[thing("RadChest", 90, 0)], portals=[thing("Portal", 0, 50)]
        )
    ]
    seen = features(tmp_path, lines)
    places = ("rads", "portal", "health", "weapons", "ammo", "chests")
    distances = seen[[f"{name}[0].distance" for name in places]]
    assert distances.tolist() == pytest.approx([0.01, 0.5, 0.6, 0.7, 0.8, 0.9])
    assert seen[["level.cleared", "way.known"]].tolist() == [1, 0]
    first = features(tmp_path, lines, feature_version=1)
    assert first.filter(regex="items.*distance").tolist() == pytest.approx([0.01, 0.02, 0.03])


def test_a_weapons_kind_is_the_recorded_one_or_else_the_games(tmp_path):
    names = ["weapon.kind", "weapon.automatic", "weapon.rounds", "weapon.back_kind"]
    old = features(tmp_path, [row(n, wep=4, bwep="laser-gun") for n in range(2)])
    assert old[names].tolist() == pytest.approx([2, 1, np.log1p(96), 0])
    modded = {"wep": "laser-gun", "wep_type": 5, "wep_auto": True, "nearwep": 7}
    new = features(tmp_path, [our_row(player=modded, played_by="person")])
    assert new[[*names, "weapon.can_pick"]].tolist() == [6, 1, 0, 0, 1]


def test_the_way_goes_round_the_walls(tmp_path):
    u_turn = floor(".#.", ".#.", "...", "#.#", "#.#")
    hidden, plain = thing("Bandit", 64, 0), thing("Maggot", 0, 70)
    way = ["way.known", "way.toward_y", "way.straight"]
    seen = features(tmp_path, [u_turn, our_row(enemies=[hidden])])
    assert seen[way].tolist() == pytest.approx([1, 1, 0], abs=0.05)
    assert 1.4 < seen["way.length"] < 2
    assert seen[["enemies[0].behind_wall", "target.present"]].tolist() == [1, 0]

    seen = features(tmp_path, [u_turn, our_row(enemies=[hidden, plain])])
    assert seen[[*way, "way.length", "target.dy"]].tolist() == pytest.approx([1, 1, 1, 0.7, 0.7])

    lines = [u_turn, our_row(enemies=[plain], portals=[thing("Portal", 64, 0)])]
    assert features(tmp_path, lines)["way.length"] > 1.4


@pytest.mark.parametrize(
    "ground",
    [floor(".#."), floor("#.."), floor(".").replace("}]", '},{"x":1e9,"y":1e9,"size":32}]')],
)
def test_no_way_is_made_up(tmp_path, ground):
    seen = features(tmp_path, [ground, our_row(enemies=[thing("Bandit", 64, 0)])])
    assert not seen.filter(like="way.").any()


@pytest.mark.parametrize("version", [1, 2])
def test_the_originals_view_hides_what_it_never_logs(tmp_path, version):
    shots = [thing("IDPDBullet", 9, 0, damage=3), thing("GuardianBullet", 50, 0, damage=5)]
    enemies = [thing("Bandit", 99, n, type_id=14) for n in range(25)]
    lines = [our_row(shots=shots, enemies=enemies, portals=[thing("Portal", 0, 400)])]
    seen = features(tmp_path, lines, recorder="original", feature_version=version)
    assert seen[["projectiles[0].damage", "projectiles[1].present"]].tolist() == [5, 0]
    assert not seen.filter(regex="items|portal").any()
    if version == 2:
        assert seen["level.enemies_left"] == pytest.approx(np.log1p(20))
        as_d = features(tmp_path, lines, recorder="original", portal=True)
        assert as_d[["portal[0].dy", "level.enemies_left"]].tolist() == pytest.approx(
            [3, np.log1p(25)]
        )


def test_dialect_d_shows_its_portal_but_to_version_1(cases, tmp_path):
    demos = rl.load(cases / "ntt/dialect-d")
    data = rl.featurize(demos, delay=0)
    assert (data.spec.version, data.spec.view) == (3, {"recorder": "original", "portal": True})
    assert data[12][0][data.spec.names.index("portal[0].dy")] == pytest.approx(-1.2, abs=1e-3)
    rl.convert(demos, tmp_path)
    np.testing.assert_array_equal(rl.Dataset.load(tmp_path).arrays()[0], data.arrays()[0])
    first = rl.featurize(demos, feature_version=1, delay=0)
    assert not first.arrays()[0][:, first.spec.names.index("items[0].present")].any()


def test_the_oldest_recordings_get_the_newest_features(cases):
    demos = rl.load([cases / "ntt/dialect-a", ROOT / "tests/stored/v1/recording"])
    assert rl.featurize(demos, delay=0).spec.version == 3
    with pytest.raises(ValueError, match=r"no version 4, only \[1, 2, 3\]"):
        rl.featurize(demos, feature_version=4, delay=0)


def test_a_released_policy_keeps_version_1_on_new_recordings_and_in_the_new_arena():
    policy = rl.load_policy(ROOT / "tests/stored/v1/policy")
    (episode,) = rl.load(ROOT / "tests/stored/v2/recording", strict=True)
    assert rl.featurize(episode, like=policy).spec.names == policy.spec.names
    line = min((DATA / "ntt/rltoolkit").iterdir()).read_text("utf-8").splitlines()[2]
    assert len(observe(line, like=policy)) == policy.spec.full_width
    with pytest.warns(rl.DataWarning, match="floor line"):
        assert len(observe(line)) == rl.featurize(episode, delay=0).spec.full_width
    with pytest.warns(DeprecationWarning, match="out of date"):
        env = gymnasium.make("rltoolkit/Arena-v0", seconds=0.5)
    assert len(rl.rollout(policy, env, episodes=1)[0].steps) == 16
