"""The stand-in's rules, and the replays it writes."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.features import OBJECT_COLUMNS
from rltoolkit.games.altitude.schema import Controls, ObjectType
from rltoolkit.games.altitude.sim import physics, pilot
from rltoolkit.games.altitude.sim.match import Match, Pilot
from rltoolkit.games.altitude.sim.sample import record_match, write_sample
from rltoolkit.games.altitude.sim.wire import encode_objects
from rltoolkit.games.altitude.stream import iter_updates


def own(match, column):
    return match.objects[0, OBJECT_COLUMNS.index(column)]


def fly(match, keys, ticks=1):
    for _ in range(ticks):
        match.step({0: keys})


@pytest.fixture
def solo():
    return Match([Pilot("solo", 3)], seed=0)


def test_frozen_numbers_are_the_schemas():
    for key in Controls:
        assert getattr(physics, key.name) == getattr(pilot, key.name) == key
    assert (physics.BALL, physics.GOAL) == (ObjectType.BALL, ObjectType.GOAL)
    assert (physics.RED, physics.BLUE) == (schema.RED_TEAM, schema.BLUE_TEAM)


def test_left_raises_the_angle_at_the_chosen_rate():
    match = Match([Pilot("solo", 3, turn_rate=2.5)], seed=0)
    start = own(match, "angle")
    fly(match, Controls.LEFT, 4)
    assert (own(match, "angle") - start) % 360 == pytest.approx(10, abs=0.11)
    fly(match, Controls.RIGHT, 4)
    fly(match, Controls.LEFT | Controls.RIGHT)
    assert own(match, "angle") == start


def test_up_is_throttle_and_then_afterburner(solo):
    fly(solo, Controls.UP, 10)
    assert (own(solo, "throttle"), own(solo, "energy")) == (1000, 1000)
    fly(solo, Controls.UP, 2)
    assert own(solo, "energy") == 880


def test_a_weapon_costs_energy_and_reloads(solo):
    fly(solo, Controls.PRIMARY)
    assert own(solo, "energy") == 870
    fly(solo, Controls.PRIMARY, 9)
    assert np.sum(solo.objects[:, 1] == ObjectType.TRACKER_MISSILE) == 2


def test_a_slow_climb_stalls_and_ends_in_a_crash(solo):
    fly(solo, Controls.LEFT | Controls.DOWN, 12)
    stalled, events = False, []
    while solo.flying(0) and solo.tick < 3000:
        stalled |= bool(own(solo, "stalled"))
        fly(solo, Controls.DOWN)
        events += schema.Update.FromString(solo.update()).events
    assert stalled
    assert events[-1].HasField("kill")
    assert not events[-1].kill.HasField("who_killed")
    fly(solo, 0, 60)
    assert own(solo, "health") == 1000


def test_random_pilots_stay_inside_the_map():
    match = Match([Pilot(str(seat), 3 + seat % 2) for seat in range(8)], seed=3)
    for keys in np.random.default_rng(0).integers(128, size=(300, 8)).tolist():
        for _ in range(10):
            match.step(dict(enumerate(keys)))
        flying = match.objects[match.objects[:, 1] <= ObjectType.BALL, 4:6]
        assert ((flying >= 0) & (flying <= [match.geometry.max_x, match.geometry.max_y])).all()


@pytest.mark.parametrize("delay", [0, 3, 8])
def test_keys_follow_what_was_seen_delay_ticks_before(delay):
    match = Match([Pilot("slow", 3, delay=delay), Pilot("other", 4)], seed=1)
    wanted, given = [], []
    for _ in range(300):
        keys = np.zeros(1, np.int64)
        pilot.decide(match.observation(0).view(pilot.SIGHT), keys)
        wanted.append(keys[0])
        given.append(match.scripted_keys[0])
        match.step()
    assert given[delay:] == wanted[: 300 - delay]
    assert len(set(given)) > 3


def test_encoder_agrees_with_the_protobuf_runtime():
    row = dict.fromkeys(physics.SNAPSHOT_FIELDS, np.nan)
    row |= {"uid": 300, "type": 0, "position_x": -10, "angle": 234.3, "spin": -40, "controls": 0}
    objects = np.array([list(row.values())] * 2)
    fields = {"uid": 300, "type": 0, "position_x": 2**32 - 20, "angle": 2343, "spin": -40}
    for controls, extra in [(True, {"controls": 0}), (False, {})]:
        decoded = schema.Update.FromString(encode_objects(objects, controls))
        assert decoded == schema.Update(objects=[fields | extra] * 2)


def test_a_seed_fixes_the_match_and_controls_do_not_change_it(tmp_path):
    first, again, other, bare = (
        record_match(tmp_path / f"{number}.pb", ticks=200, **options)
        for number, options in enumerate([{}, {}, {"seed": 1}, {"controls": False}])
    )
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()
    updates = list(iter_updates(first))
    assert len(updates) == 200
    for update, stripped in zip(updates, iter_updates(bare), strict=True):
        for thing in update.objects:
            thing.ClearField("controls")
        assert update.objects == stripped.objects


def test_controls_are_the_keys_that_led_to_their_update(tmp_path):
    updates = iter_updates(record_match(tmp_path / "a.pb", ticks=60, turn_rate=4))
    turns = Counter(
        (new.objects[0].controls & 3, (new.objects[0].angle - old.objects[0].angle) % 3600)
        for old, new in pairwise(updates)
    )
    assert len(turns) > 1
    assert set(turns) <= {(0, 0), (Controls.LEFT, 40), (Controls.RIGHT, 3560)}


def test_sample_is_varied_and_says_it_is_synthetic(tmp_path):
    write_sample(tmp_path)
    events = [e for path in tmp_path.iterdir() for u in iter_updates(path) for e in u.events]
    loads = [event.map_load for event in events if event.HasField("map_load")]
    assert len(loads) == 8
    assert all("synthetic" in load.server and "synthetic" in load.name for load in loads)
    assert len({load.datetime[:7] for load in loads}) == 4
    assert len({event.set_player.vapor for event in events if event.HasField("set_player")}) == 10
    kinds = Counter(event.WhichOneof("event") for event in events)
    assert min(kinds[kind] for kind in ["chat", "kill", "goal", "damage"]) > 10
    assert any(len(event.goal.who_scored) == 2 for event in events)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"team_size": 5}, "1 to 4"), ({"delay": -1}, "0 ticks or more")],
)
def test_impossible_matches_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        record_match(tmp_path / "a.pb", **options)
