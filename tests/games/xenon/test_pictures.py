import pytest
from matplotlib.figure import Figure

import rltoolkit as rl
from rltoolkit.games import xenon
from rltoolkit.games.xenon.scene import scene
from tests.games.xenon.folders import load_one, write, write_run


@pytest.fixture(scope="module")
def candidate():
    return rl.load(rl.sample("xenon"))["candidate"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_scene_has_the_timeline(candidate):
    shown = scene(candidate)
    lanes = {lane.label: lane.spans for lane in shown.lanes}
    assert list(lanes) == ["level", "boss", "shop", "slowdown", "wall stall"]
    assert lanes["level"].duration.sum() == candidate.frames
    [stall] = lanes["wall stall"].itertuples()
    last_contact = candidate.steps.frame[candidate.steps.wall_contact].max()
    assert (stall.frame, stall.frame + stall.duration - 1) == (1480, last_contact)
    assert xenon.wall_stalls(candidate).end_frame.tolist() == [last_contact]
    assert len(shown.events) == len(candidate.events)
    assert rl.replay(candidate, frame=2000).frame == 2000


@pytest.mark.parametrize("missing", ["full-01.jsonl", "events.jsonl"])
def test_a_partial_folder_is_still_shown(tmp_path, missing):
    run = load_one(write_run(tmp_path, {missing: None}))
    assert "slowdown" in [lane.label for lane in scene(run).lanes]
    assert rl.replay(run).frame == run.first_frame


def test_the_timeline_does_not_draw_unknown_damage_as_none(tmp_path, ax):
    events = [{"event": "ouch", "frame": 1}, {"event": "wall_stall", "frame": 9}]
    run = load_one(write(tmp_path / "a.validation", {"events.jsonl": events}))
    rows = [label.get_text() for label in rl.plot.campaign_timeline(run, ax=ax).get_yticklabels()]
    assert rows == ["wall stall", "damage (unknown)", "life lost (unknown)", "playable save"]


def test_the_damage_bars_add_up(candidate, ax):
    assert rl.plot.campaign_damage(candidate, ax=ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == xenon.damage(candidate).damage.sum()


def test_the_ledger_says_why_a_transaction_is_flagged(candidate, ax):
    rl.plot.campaign_ledger(candidate, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["unconfirmed", "wrong direction"]


def test_thinning_decision_times_keeps_the_peak(candidate, ax):
    drawn = rl.plot.decision_times(candidate, ax=ax).lines[0].get_ydata()
    assert len(drawn) < len(candidate.steps) and max(drawn) == candidate.steps.decision_ms.max()


def test_a_path_is_of_one_level():
    assert "level 2" in rl.plot.path(rl.load(rl.sample("xenon"))[1], frame=1500).get_title("left")
