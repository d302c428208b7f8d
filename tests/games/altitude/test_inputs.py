import random

import pytest

from rltoolkit.games.altitude import Controls
from tests.games.altitude.build import match, plane, rows, tick
from tests.games.altitude.inference import inference_scores

_RNG = random.Random(0)
TURNS = [turn for _ in range(30) for turn in [_RNG.randrange(3)] * _RNG.randrange(1, 6)]
KEYS = [turn | Controls.PRIMARY * (n % 2) for n, turn in enumerate(TURNS)]


def flight(owner, written, rate=50, drift=0):
    """A plane that turns as `TURNS` says, with ``written`` as its ``controls``."""
    angle, rng = 3500, random.Random(1)
    for turn, controls in zip([*TURNS, 0], written, strict=True):
        yield plane(owner, angle=angle, controls=controls)
        angle = (angle + (0, rate, -rate)[turn] + rng.randint(-drift, drift)) % 3600


@pytest.mark.parametrize("written", [[0, *KEYS], [*KEYS, 0]], ids=["led here", "pressed here"])
@pytest.mark.parametrize("version", ["0.3.2", "0.10", "v1.0.0-beta"])
def test_sound_controls_are_the_input_then_given(written, version):
    episode = match(*map(tick, flight(0, written, drift=5)), version=version)
    assert episode.meta["inputs"] == "recorded"
    assert "turn" not in episode.meta["inferred"]
    assert rows(episode.steps[:-1], "turn", "primary") == [(t, n % 2) for n, t in enumerate(TURNS)]


@pytest.mark.parametrize(
    ("version", "written"),
    [
        (None, [0, *KEYS]),
        ("0.3", [0, *KEYS]),
        ("0.3.1", [0, *KEYS]),
        ("0.3.2", [0] * (len(KEYS) + 1)),
        ("0.3.2", [None] * (len(KEYS) + 1)),
        ("0.3.2", [0, *((0, 2, 1)[turn] for turn in TURNS)]),
        ("0.3.2", [0, *(turn or 1 for turn in TURNS)]),
    ],
)
def test_doubtful_controls_give_way_to_the_motion(version, written):
    episode = match(*map(tick, flight(0, written)), version=version)
    assert episode.meta["inputs"] == "inferred"
    assert rows(episode.steps, "turn", "primary") == [*((turn, 0) for turn in TURNS), (None, None)]


def test_each_pilot_is_judged_alone():
    local, remote = flight(0, [0, *KEYS]), flight(1, [0] * (len(KEYS) + 1))
    episode = match(*map(tick, local, remote), players=(0, 1, 2), version="0.3.2")
    assert episode.meta["inputs"] == "mixed"
    assert rows(episode.table("players"), "inputs") == [("recorded",), ("inferred",), (None,)]
    for _, steps in episode.steps.groupby("actor"):
        assert steps.turn[:-1].tolist() == TURNS


@pytest.mark.parametrize("rate", [8, 25, 60, 150])
def test_drift_is_not_taken_for_a_turn_at_any_rate(rate):
    episode = match(*map(tick, flight(0, [None] * (len(KEYS) + 1), rate, drift=rate // 4)))
    assert episode.steps.turn[:-1].tolist() == TURNS


def test_nothing_is_guessed_across_a_jump_a_pause_a_bounce_or_a_death():
    episode = match(
        tick(plane(0)),
        tick(plane(0, x=900), duration=4),
        tick(plane(0, x=900)),
        tick(plane(0, x=900, angle=1700)),
        tick(plane(0, x=900, angle=1700), events=[{"kill": {"who_died": 0}}]),
        tick(plane(0, x=900, angle=1700)),
    )
    assert [turn for (turn,) in rows(episode.steps, "turn")] == [None, None, None, None, 0, None]


def test_throttle_and_afterburner():
    states = [(500, 900), (450, 905), (450, 910), (1000, 915), (1000, 855), (1000, 860)]
    episode = match(*(tick(plane(0, throttle=level, ammo=energy)) for level, energy in states))
    assert episode.steps.throttle[:-1].tolist() == [2, 0, 1, 1, 0]


def test_shots_warps_and_powerups():
    missile, capsule = ({"uid": 60, "type": kind, "owner": 0} for kind in (21, 22))
    episode = match(
        tick(plane(0, powerup=14), plane(1, type=4, ammo=900)),
        tick(plane(0, powerup=14), plane(1, type=4, ammo=900), missile),
        tick(plane(0), plane(1, type=4, ammo=400, x=300), missile),
        tick(plane(0), plane(1, type=4, ammo=400, x=300), capsule),  # The same uid at once.
    )
    loopy, miranda = (
        rows(s[:-1], "primary", "secondary", "powerup") for _, s in episode.steps.groupby("actor")
    )
    assert loopy == [(1, 0, 0), (None, 0, 1), (None, 1, 0)]
    assert miranda == [(0, 0, 0), (0, 1, 0), (0, None, 0)]


def test_the_ball_lost_at_a_goal_is_no_press_but_a_throw_before_or_after_is():
    goal = [{"goal": {"who_scored": [0]}}]
    carrying, empty = plane(0, powerup=14), plane(0)
    episode = match(
        *(tick(carrying), tick(empty, events=goal)),  # Flown in.
        *(tick(carrying), tick(empty), tick(empty, events=goal)),  # Thrown in.
        *(tick(carrying), tick(carrying, events=goal), tick(carrying), tick(empty)),  # Taken late.
    )
    assert episode.steps.query("powerup == 1").frame.tolist() == [2]


def test_miranda_holds_primary_while_she_charges_and_not_as_the_shot_leaves():
    shots = [{"uid": 60 + owner, "type": 61, "owner": owner} for owner in (0, 1)]
    episode = match(
        *(
            tick(plane(0, type=4, charge=charge), plane(1, type=4), *shots * (frame == 5))
            for frame, charge in enumerate([0, 0, 500, 1000, 1000, 0, None])
        )
    )
    charged, uncharged = (
        own.primary[:-1].fillna(-1).tolist() for _, own in episode.steps.groupby("actor")
    )
    assert (charged, uncharged) == ([0, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, -1])


def test_fire_is_held_between_shots_that_come_as_fast_as_they_can():
    shot = {"uid": 60, "type": 21, "owner": 0}
    episode = match(*(tick(plane(0), *[shot] * (n in (1, 5, 9, 13, 20))) for n in range(23)))
    assert episode.steps.query("primary == 1").frame.tolist() == [*range(13), 19]
    assert episode.steps.query("primary == 0").frame.tolist() == [16, 17, 18]


@pytest.mark.slow
@pytest.mark.parametrize("turn_rate", [1.5, 3, None, 12])
def test_on_the_stand_in(tmp_path, turn_rate):
    turn, others = inference_scores(tmp_path, turn_rate=turn_rate, ticks=3600)
    assert turn >= 0.95
    assert min(others["throttle"]) >= 0.9
    assert min(*others["primary"], *others["secondary"]) >= 0.9
