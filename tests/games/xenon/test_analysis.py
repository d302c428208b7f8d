import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games import xenon
from tests.games.xenon.folders import ENDING, EVENTS, SLOWDOWNS, load_one, write, write_run
from tests.places import ROOT


@pytest.fixture(scope="module")
def runs():
    return rl.load(rl.sample("xenon"), strict=True)


def of_events(tmp_path, *events, **files):
    return load_one(write(tmp_path / "a.validation", {"events.jsonl": list(events), **files}))


def values(table, *columns):
    return table[list(columns)].to_numpy(object, na_value=None).tolist()


def test_the_sample_says_that_it_is_synthetic(runs):
    assert values(runs.summary(), "name", "synthetic", "finished", "stop_reason") == [
        ["baseline", True, True, "final_completion"],
        ["candidate", True, False, "out_of_lives"],
    ]


def test_timeline_words_each_event_and_finds_its_level(tmp_path):
    timeline = xenon.timeline(load_one(write_run(tmp_path)))
    assert timeline.level.tolist() == [1, 1, 1, 2]
    assert timeline.text[0] == "took 4 damage from mine"
    assert timeline.text[2] == "shop purchase: Double Shot, cash 900 to 400"


def test_damage_adds_up_to_the_health_that_the_trace_lost(runs):
    playing = runs[1].steps.query("not loading")
    lost = (-playing.health.diff()).clip(lower=0).groupby(playing.level).sum()
    assert xenon.damage(runs[1], by="level").damage.tolist() == lost.tolist()
    assert values(xenon.damage(runs[1]).query("source == 'wall'"), "level", "damage") == [[2, 12]]


def test_an_unrecognised_name_is_never_no_damage(tmp_path):
    renamed = {"events.jsonl": [{**EVENTS[0], "kind": "ouch"}, *EVENTS[1:]]}
    with pytest.warns(rl.DataWarning, match="derived from the trace.*ouch"):
        table = xenon.damage(load_one(write_run(tmp_path / "traced", renamed)))
    assert table.damage.tolist() == [4]
    with pytest.raises(rl.FormatError, match=r"not recognised: ouch.*Xenon\(events="):
        xenon.damage(load_one(write_run(tmp_path / "bare", {**renamed, "full-01.jsonl": None})))


def test_a_missing_log_is_never_no_damage_even_after_rederiving(tmp_path):
    trace = {"events.jsonl": None, "full-01.jsonl": [{"frame": 1, "decision_ms": 500, "hp": 1}]}
    run = load_one(write_run(tmp_path, trace))
    for version in (run, xenon.rederive(run)):
        with pytest.raises(rl.FormatError, match="keys seen: decision_ms, frame, hp"):
            xenon.damage(version)


def test_an_unrecognised_amount_is_null_not_zero(tmp_path):
    run = of_events(tmp_path, {"event": "damage", "frame": 1, "hp_lost": 3})
    with pytest.warns(rl.DataWarning, match="keys seen: event, frame, hp_lost"):
        assert values(xenon.damage(run), "source", "hits", "damage") == [["unknown", 1, None]]


def test_a_log_that_is_all_understood_can_show_no_damage(tmp_path):
    assert xenon.damage(of_events(tmp_path, {"event": "wall_stall", "frame": 1})).empty


def test_lives_cover_the_run(runs):
    assert values(xenon.lives(runs[0]), "lost", "lives_left") == [[False, 3]]
    lives = xenon.lives(runs[1])
    assert values(lives, "level", "lives_left") == [[2, 2], [3, 1], [3, 0]]
    assert (lives.end_frame - lives.start_frame + 1).sum() == runs[1].frames
    assert set(lives.last_hit) == {"boss shot"}


def test_boss_sections_and_stalls(runs):
    sections = xenon.boss_sections(runs[1])
    assert values(sections, "level", "completed") == [[1, True], [2, True], [3, False]]
    assert sections.end_frame.iloc[-1] == runs[1].steps.frame.max()
    (stall,) = xenon.wall_stalls(runs[1]).itertuples()
    assert (stall.level, stall.frame - stall.start_frame) == (2, 99)
    assert xenon.wall_stalls(runs[0]).empty


def test_ledger_flags_what_the_cash_contradicts(tmp_path):
    trades = [("buy", -5, True), ("buy", 5, True), ("sell", 0, True), ("sell", 5, False)]
    events = [
        {"event": "shop_transaction", "frame": 1, "action": a, "delta": d, "confirmed": c}
        for a, d, c in trades
    ]
    assert values(
        xenon.shop_ledger(of_events(tmp_path, *events)), "wrong_direction", "flagged"
    ) == [*([False, False], [True, True], [False, True], [False, True])]


@pytest.mark.parametrize("missing", ["events.jsonl", "slowdowns.jsonl", "full-01.jsonl"])
def test_a_slowdown_shows_its_latest_state(tmp_path, missing):
    table = xenon.slowdowns(load_one(write_run(tmp_path, {missing: None})))
    assert values(table, "slowdown", "state", "start_frame", "last_slow_frame", "peak_ms") == [
        [1, "unfinished", 13, 14, 250.25]
    ]
    assert xenon.slowdowns(of_events(tmp_path, SLOWDOWNS[0])).state.tolist() == ["ongoing"]


def test_the_latest_playable_checkpoint(tmp_path, runs):
    run = load_one(write_run(tmp_path))
    found = [xenon.checkpoint_before(run, frame) for frame in (9, 10, 11, 12, 99)]
    assert found == [None, "start.sav", "start.sav", *["checkpoints/L1-f11.sav"] * 2]
    events = runs[1].events.query("level == 2").groupby("type", observed=True).checkpoint.first()
    assert xenon.checkpoint_before(runs[1], "boss", level=2) == events["boss_detected"]
    assert xenon.checkpoint_before(runs[1], "shop") == events["shop_entered"]
    with pytest.raises(ValueError, match=r"no shop in level 3\. Levels with one: 1, 2"):
        xenon.checkpoint_before(runs[1], "shop", level=3)


def test_profile_and_hotspots_over_a_range(tmp_path):
    run = load_one(write_run(tmp_path))
    profile = xenon.profile(run, 11, 13)
    assert profile.index.tolist() == ["all", "évasion", "advance"]
    assert values(profile, "frames", "slow", "median_ms", "max_ms")[0] == [3, 1, 4, 150]
    assert xenon.hotspots(run, top=2).frame.tolist() == [14, 13]
    assert xenon.profile(run, timings="pass.timings.jsonl").max_ms["all"] == 80
    assert xenon.profile(run, 500).frames.tolist() == [0]
    traceless = load_one(write_run(tmp_path / "b", {"full-01.jsonl": None}))
    assert xenon.hotspots(traceless).decision_ms.tolist() == [250.25]


@pytest.mark.parametrize(("restarted", "finished"), [(19, True), (None, False), (16, False)])
def test_finished_needs_all_three_frames_in_order(tmp_path, restarted, finished):
    ending = {**ENDING, "level1_restarted_frame": restarted}
    result = {"stop_reason": "final_completion", "completion": ending}
    run = load_one(write_run(tmp_path, {"driver-result.json": result}))
    assert xenon.completion(run).finished is finished


def test_rederiving_gives_the_recorded_events_until_a_threshold_changes(runs):
    run = runs[1]
    columns = run.events.loc[:, :"checkpoint"].columns
    pd.testing.assert_frame_equal(xenon.rederive(run).events[columns], run.events[columns])
    lenient = xenon.rederive(run, slow_frame_ms=1000, stall_frames=200)
    assert xenon.slowdowns(lenient).empty and xenon.wall_stalls(lenient).empty
    assert xenon.profile(lenient).slow["all"] == 0
    assert len(xenon.slowdowns(run)) == 4


def test_compare_finds_what_the_script_broke(runs):
    table = xenon.compare(*runs)
    worse = table[table.regressed]
    assert not table.regressed.hasnans and 1 not in worse.level.dropna().tolist()
    assert set(worse.measure[worse.level == 2]) == {
        *("frames", "damage", "lives lost", "wall stalls", "slowdowns", "flagged transactions")
    }
    assert worse.measure.iloc[0] == "finished"
    saves = xenon.checkpoints(runs[1]).set_index("path").loc[worse.resume_from]
    assert saves.playable.all() and (saves.frame.to_numpy() < worse.frame.to_numpy()).all()
    assert not xenon.compare(runs[1], runs[0]).regressed.any()
    assert not xenon.compare(runs[1], runs[1]).regressed.any()


def short_run(parent, frames, reason, levels=(), hits=(), start=1):
    trace = [
        {
            **{"frame": frame, "level": 1 + sum(frame >= change for change in levels)},
            **{"shield": 40 - sum(frame >= hit for hit in hits), "lives": 3, "decision_ms": 1},
        }
        for frame in range(start, frames + 1)
    ]
    events = [{"event": "status", "frame": start}]
    files = {
        "a.jsonl": trace,
        "events.jsonl": events + [{"event": "damage", "frame": h, "damage": 1} for h in hits],
        "driver-result.json": {"stop_reason": reason},
        "manifest.json": {"resume": "x.sav" if start > 1 else None},
    }
    return load_one(write(parent / f"{frames}-{reason}-{start}" / "a.validation", files))


def verdict(baseline, candidate, measure):
    return values(xenon.compare(baseline, candidate).query("measure == @measure"), "regressed")[0][
        0
    ]


def test_a_short_probe_is_not_a_regression_but_dying_or_being_stuck_is(tmp_path):
    baseline = short_run(tmp_path, 100, "frames", levels=[40])
    assert verdict(baseline, short_run(tmp_path, 30, "frames"), "level reached") is None
    assert verdict(baseline, short_run(tmp_path, 30, "out_of_lives"), "level reached")
    assert verdict(baseline, short_run(tmp_path, 99, "frames"), "level reached")


def test_a_candidate_answers_only_for_the_frames_that_the_baseline_played(tmp_path):
    candidate = short_run(tmp_path, 100, "frames", hits=[10, 90])
    assert verdict(short_run(tmp_path, 80, "frames", start=20), candidate, "damage") is False
    assert verdict(short_run(tmp_path, 95, "frames", start=20), candidate, "damage")


def test_what_cannot_be_measured_is_not_called_fine(tmp_path):
    baseline = load_one(write_run(tmp_path))
    blind = {"full-01.jsonl": None, "events.jsonl": [{"event": "ouch", "frame": 12}]}
    candidate = load_one(write_run(tmp_path / "b", blind))
    with pytest.warns(rl.DataWarning, match="was not compared"):
        assert verdict(baseline, candidate, "damage") is None


def test_a_list_of_runs_is_refused_with_the_remedy(runs):
    with pytest.raises(ValueError, match=r"load\(folder\)\[0\]"):
        xenon.damage(runs)


def test_the_committed_folder_of_format_1_still_loads():
    run = load_one(ROOT / "data/xenon")
    assert run.meta["synthetic"] and run.frames == 77
    assert xenon.damage(run, by="level").damage.tolist() == [8]
    assert xenon.shop_ledger(run).delta.tolist() == [-500]
