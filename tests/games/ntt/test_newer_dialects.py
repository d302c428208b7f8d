"""The original's two newest formats, which write no row in a menu."""

import json

import numpy as np
import pytest

import rltoolkit as rl
from tests.games.ntt.lines import row, write


def test_dialect_d(cases):
    (episode,) = rl.load(cases / "ntt/dialect-d", strict=True)
    steps, portals = episode.steps, episode.entities.query("kind == 'portal'")
    assert (episode.meta["dialect"], len(steps), set(steps["enemies_left"])) == ("D", 24, {23})
    assert list(portals["frame"]) == list(range(12, 24))
    offsets = portals[["x", "y"]].to_numpy() - steps[["x", "y"]][12:].to_numpy()
    np.testing.assert_allclose(offsets, [[0, -120]] * 12, atol=0.01)
    assert episode.entities["frame"].is_monotonic_increasing
    assert not steps["after_break"].any()


def test_rebuild(cases):
    (episode,) = rl.load(cases / "ntt/rebuild", strict=True)
    steps, entities = episode.steps, episode.entities
    assert (episode.meta["dialect"], len(steps), episode.fps) == ("rebuild", 24, 30)
    assert (steps[["health", "max_health"]] == 8).all(axis=None)
    assert entities["kind"].value_counts()[["enemy", "projectile"]].tolist() == [192, 84]
    assert entities.query("kind == 'enemy'")[["health", "type"]].notna().all(axis=None)
    assert tuple(steps.loc[12, ["x", "y"]]) == (9960.02, 9903.84)
    assert (steps["logged_reward"] == 0).all()


def d_row(frame, **values):
    more = '"hard":1,"enemies_remaining":1,"portal_dir":0.50,"portal_dist":1'
    return row(frame, **values).replace('"hard":1', more)


def rebuild_row(frame, further=(), **values):
    line = row(frame, race=2, type_id=14, **values).replace("my_health", "hp")
    fields = json.loads(line.replace("maxhealth", "max_hp").replace("type_id", "hitid"))
    del fields["reward_signals"]
    return json.dumps(fields | dict(further))


@pytest.mark.parametrize("make", [d_row, rebuild_row])
@pytest.mark.parametrize("change", [{"subarea": 2}, {"area": 100}, {"x": 10400}])
def test_no_label_or_history_crosses_a_skipped_menu(tmp_path, make, change):
    lines = [
        make(n, gunangle=15 * n, maxhealth=8 + n, **(change if n > 9 else {})) for n in range(20)
    ]
    (episode,) = rl.load(write(tmp_path, lines), strict=True)
    assert list(episode.steps.query("after_break")["frame"]) == [10]
    assert np.isnan(episode.steps["aim"][9]), "the next row's gun is in another level"
    data = rl.featurize(episode, delay=2, history=3)
    assert list(data.steps["frame"]) == [*range(2, 9), *range(12, 19)]
    share = data[7][0][:, data.spec.names.index("player.health_share")]
    assert share.tolist() == pytest.approx([8 / 18] * 3)
    assert episode.steps["reward"][9] == pytest.approx(
        0.01 if make is d_row or "x" in change else 10.01
    )


def test_the_older_dialects_log_their_menus_and_have_no_breaks(tmp_path):
    (episode,) = rl.load(write(tmp_path, [row(n, subarea=1 + n // 5) for n in range(10)]))
    assert len(rl.featurize(episode, delay=2)) == 7


def test_a_rebuilds_events_and_menus_are_worked_out(tmp_path):
    lines = [
        rebuild_row(0),
        rebuild_row(1, kills=2, my_health=1),
        rebuild_row(2, kills=2, my_health=3),
        rebuild_row(3, {"mutation_screen": True}, kills=2, my_health=3),
        rebuild_row(4, kills=2, my_health=3),
        rebuild_row(5),
    ]
    first, second = rl.load(write(tmp_path, lines), strict=True)
    assert (first.steps["reward"] - 0.01).tolist() == pytest.approx([10 - 7, 2, 0, -0.01, 0])
    assert first.steps["menu"].tolist() == [False, False, False, True, False]
    assert first.steps["after_break"].tolist() == [False, False, False, True, True]
    assert (first.meta["ending"], second.meta["return"]) == ("cut short", 0.01)
