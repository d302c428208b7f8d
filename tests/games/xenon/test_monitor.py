import itertools

import pytest

from rltoolkit.games.xenon import monitor
from rltoolkit.games.xenon.monitoring import Monitor, Thresholds, watch


def rows(*parts):
    """Rows from frame 1. A part is one row's values, or a count and the values of that many."""
    repeated = [[part] if isinstance(part, dict) else [part[1]] * part[0] for part in parts]
    return [{"frame": n, **row} for n, row in enumerate(itertools.chain(*repeated), 1)]


def seen(trace, **thresholds):
    return [(event["event"], event["frame"]) for event in monitor(trace, **thresholds)]


def only(name, events):
    return [event for event in events if event["event"] == name]


def saving(trace, **settings):
    """The events, and the saves that the monitor asked for."""
    saves = []

    def save(row, label, playable):
        saves.append(f"{row['frame']}-{label}")
        return saves[-1]

    start = settings.pop("start_save", None)
    watcher = Monitor(Thresholds(**settings), save=save, start_save=start, recording="a.jsonl")
    return list(watch(watcher, trace)), saves, watcher


FAST, SLOW = {"decision_ms": 99.9}, {"decision_ms": 100}


def test_the_first_slow_decision_is_reported_before_the_next_row_is_read():
    source = iter(rows(FAST, SLOW, FAST))
    assert next(monitor(source))["event"] == "slowdown_started"
    assert next(source)["frame"] == 3


def test_only_decision_time_counts_and_its_threshold_can_change():
    trace = rows({"decision_ms": 80, "render_ms": 900, "seconds": 50})
    assert seen(trace) == []
    assert seen(trace, slow_frame_ms=80)[0] == ("slowdown_started", 1)


def test_nearby_slow_frames_are_one_period_and_ten_fast_ones_end_it():
    trace = rows(SLOW, (9, FAST), SLOW, (10, FAST), SLOW)
    assert seen(trace)[:3] == [
        *(("slowdown_started", 1), ("slowdown_ended", 21), ("slowdown_started", 22))
    ]


def test_unmeasured_frames_do_not_count_as_fast():
    trace = rows(SLOW, (9, FAST), (20, {}), {"decision_ms": float("nan")}, FAST)
    assert seen(trace)[1] == ("slowdown_ended", 32)


def test_continuing_warnings_come_once_in_five_seconds():
    trace = [{**SLOW, "frame": frame, "seconds": frame / 2} for frame in range(25)]
    assert [event["frame"] for event in only("slowdown_continuing", monitor(trace))] == [10, 20]
    unclocked = rows((12, {"decision_ms": 1000}))
    assert [e["frame"] for e in only("slowdown_continuing", monitor(unclocked))] == [6, 11]


def test_stopping_before_recovery_is_not_a_recovery():
    assert seen(rows(SLOW, (9, FAST))) == [("slowdown_started", 1), ("slowdown_unfinished", 10)]


def test_a_warning_keeps_its_onset_and_its_range_stops_at_the_last_slow_frame():
    onset, peak = {**SLOW, "tactic": "dodge", "shop": True}, {"decision_ms": 300, "tactic": "aim"}
    trace = rows((4, FAST), onset, (3, SLOW), peak, SLOW, (10, FAST))
    events, _, _ = saving(trace, checkpoint_interval=2)
    assert only("slowdown_ended", events) == [
        {
            **{"event": "slowdown_ended", "frame": 20, "level": None, "slowdown": 1},
            **{"start_frame": 5, "last_slow_frame": 10, "peak_ms": 300, "peak_frame": 9},
            **{"tactic": "dodge", "checkpoint": "3-periodic", "recording": "a.jsonl"},
        }
    ]


@pytest.mark.parametrize("start", ["start.sav", None])
def test_with_no_earlier_checkpoint_the_start_is_named_and_none_is_made(start):
    events, saves, _ = saving(rows((5, SLOW)), start_save=start)
    assert events[0]["checkpoint"] == start
    assert saves == []


def test_periodic_checkpoints_follow_game_frames_not_rows():
    _, saves, _ = saving([{"frame": frame} for frame in range(0, 460, 10)])
    assert saves == ["150-periodic", "300-periodic", "450-periodic"]


def test_each_milestone_is_saved_under_an_honest_name():
    trace = rows(
        {"lives": 3, "boss": True},
        {"lives": 2},
        {"enemies": 0},
        {"shop": True},
        {"shop": True, "ack": "purchase"},
        {"x": 0, "y": 0, "wall_contact": True, "moving": True},
    )
    _, saves, _ = saving(trace, cleared_frames=2, stall_frames=1)
    assert saves == [
        *("1-boss-detected", "2-life-lost", "3-local-clear", "4-shop-entry"),
        *("5-shop-transaction", "6-shop-exit", "6-wall-stall"),
    ]


def test_boss_and_shop_name_the_latest_earlier_playable_save():
    trace = rows(
        (3, {}), (3, {"loading": True}), {"boss": True}, {"health": 0}, (2, {"shop": True})
    )
    events, _, _ = saving(trace, checkpoint_interval=1)
    assert only("boss_detected", events)[0]["checkpoint"] == "3-periodic"
    assert only("shop_entered", events)[0]["checkpoint"] == "7-periodic"


def pushing(frames, reach=12, **changes):
    stuck = {"y": 5, "wall_contact": True, "input": "left"}
    return [{"frame": n, "x": n % 2 * reach, **stuck, **changes} for n in range(1, frames + 1)]


def test_a_stall_is_a_hundred_frames_within_twelve_pixels_reported_once():
    assert seen(pushing(99)) == []
    assert seen(pushing(300)) == [("wall_stall", 100)]
    assert seen(pushing(300), stall_frames=40) == [("wall_stall", 40)]
    assert seen(pushing(300, input=4)) == [("wall_stall", 100)]


@pytest.mark.parametrize(
    "trace",
    [
        pushing(300, wall_contact=False),
        pushing(300, input="fire"),
        pushing(300, input=128),
        pushing(300, moving=False),
        pushing(300, reach=13),
        pushing(1) + pushing(300, wall_contact=False)[1:],
    ],
    ids=["no wall", "combat hold", "fire bit", "not trying", "wide oscillation", "one touch"],
)
def test_what_is_not_a_stall(trace):
    assert seen(trace) == []


def test_getting_free_and_stuck_again_is_a_second_stall():
    again = [{**row, "frame": row["frame"] + 120, "y": 90} for row in pushing(120)]
    assert seen(pushing(120) + again) == [("wall_stall", 100), ("wall_stall", 220)]


def test_threats_are_cleared_after_thirty_empty_frames():
    some, none = {"enemies": 2}, {"enemies": 0}
    trace = rows((50, none), some, (29, none), some, (100, none))
    assert seen(trace) == [("local_threats_cleared", 81 + 30)]
    assert seen(rows(some, (50, {**none, "loading": True}), none)) == []


def test_a_boss_section_is_completed_only_by_reaching_the_shop():
    fight = ({"boss": True}, {"boss": False}, {"boss": True}, (500, {"boss": False}))
    assert seen(rows(*fight)) == [("boss_detected", 1)]
    assert seen(rows(*fight, {"shop": True}))[1] == ("boss_section_completed", 504)
    assert seen(rows({"shop": True})) == [("shop_entered", 1)]


@pytest.mark.parametrize("marked", [{"loading": True}, {}])
def test_zero_lives_while_loading_is_no_death(marked):
    alive = {"lives": 2, "health": 30}
    events, _, watcher = saving(rows(alive, (5, {"lives": 0, "health": 0, **marked}), alive))
    assert events == [] and watcher.stop_reason is None


def test_only_the_last_life_stops_the_run():
    trace = rows({"lives": 2, "health": 3}, {"lives": 1, "health": 40, "source": "mine"})
    events, _, watcher = saving(trace)
    assert [(e["event"], e.get("damage")) for e in events] == [("damage", 3), ("life_lost", None)]
    assert watcher.stop_reason is None
    watcher.observe({"frame": 3, "lives": 0, "health": 0})
    assert watcher.stop_reason == "out_of_lives"


def shopping(action, *cash):
    counting = [{"shop": True, "cash": amount} for amount in cash]
    return rows(*counting, (3, {**counting[-1], "ack": action, "item": "Cannon", "item_type": 12}))


def test_instalments_make_one_transaction_at_the_acknowledgement():
    assert only("shop_transaction", monitor(shopping("purchase", 900, 800, 700, 600))) == [
        {
            **{"event": "shop_transaction", "frame": 5, "level": None, "action": "purchase"},
            **{"item": "Cannon", "item_type": 12, "cash_before": 900, "cash_after": 600},
            **{"delta": -300, "confirmed": True},
        }
    ]


@pytest.mark.parametrize(
    ("action", "after", "confirmed"),
    [("sale", 600, True), ("sale", 400, False), ("purchase", 600, False), ("purchase", 500, False)],
)
def test_no_change_or_the_wrong_direction_is_unconfirmed(action, after, confirmed):
    (event,) = only("shop_transaction", monitor(shopping(action, 500, after)))
    assert event["confirmed"] is confirmed


def test_entry_and_exit_record_the_equipment():
    events = monitor(rows({"shop": True, "equipment": ["a"]}, {"equipment": ["a", "b"]}))
    assert [event["equipment"] for event in events] == [["a"], ["a", "b"]]


def test_the_game_is_finished_only_when_level_one_is_played_again():
    last, first = {"level": 5, "ending": True}, {"level": 1, "ending": True}
    trace = rows(
        last, {**last, "shop": True}, {**first, "loading": True}, {**first, "active": False}
    )
    _, _, watcher = saving(trace)
    assert watcher.stop_reason is None
    watcher.observe({"frame": 5, **first})
    assert watcher.stop_reason == "final_completion"
    assert list(watcher.completion.values()) == [1, 2, 5]
    _, _, looped = saving(rows(first, {**first, "shop": True}, first))
    assert looped.stop_reason is None


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="stall_frames must be a whole number above 0"):
        monitor([], stall_frames=0)
    with pytest.raises(ValueError, match="This one has: tick"):
        list(monitor([{"tick": 1}]))
