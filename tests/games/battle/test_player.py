import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rltoolkit as rl
from rltoolkit.games.battle import BattleEvent, BattlePlayer, BattleRecord, BattleRecorder
from rltoolkit.games.battle import player as player_module

names = st.sampled_from("abc")
statuses = st.lists(st.sampled_from(["stunned", "burning"]), max_size=2)
fields = st.fixed_dictionaries({"health": st.integers(0, 99)}, optional={"statuses": statuses})
updates = st.fixed_dictionaries(
    {
        "state": st.none() | st.fixed_dictionaries({"units": st.dictionaries(names, fields)}),
        "delta": st.fixed_dictionaries(
            {
                "healthChanges": st.dictionaries(names, st.integers(-9, 9)),
                "statusChanges": st.dictionaries(names, statuses),
            }
        ),
    }
)
times = st.integers(0, 30)
events = st.builds(BattleEvent, st.just("STATE_UPDATE"), times, updates) | st.builds(
    BattleEvent, st.sampled_from(["TURN_START", "OTHER"]), times
)


def fold(history):
    """The documented rules, written again without the package."""
    turn, units = None, {}
    for event in history:
        if event.type == "TURN_START":
            turn = (turn or 0) + 1
        if event.type != "STATE_UPDATE":
            continue
        delta, listed = event.data["delta"], (event.data["state"] or {}).get("units")
        mentioned = {*delta["healthChanges"], *delta["statusChanges"], *(listed or ())}
        if listed:
            units = {name: unit for name, unit in units.items() if name in mentioned}
        for name in mentioned:
            health, marks = units.get(name, (None, []))
            if health is not None:
                health += delta["healthChanges"].get(name, 0)
            marks = delta["statusChanges"].get(name, marks)
            given = (listed or {}).get(name, {})
            units[name] = given.get("health", health), given.get("statuses", marks)
    return turn, units


def plain(state):
    return state.turn, {name: (u.health, list(u.statuses)) for name, u in state.units.items()}


@settings(max_examples=40)
@given(st.lists(events, max_size=20), st.randoms())
def test_every_position_from_either_side_equals_folding_from_the_start(history, dice):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(player_module, "_KEYFRAME_EVENTS", 4)
        player = BattlePlayer(BattleRecord("x", events=history))
    expected = [fold(history[:position]) for position in range(len(history) + 1)]
    assert player.prev_event() is None
    for position, event in enumerate(history, start=1):
        assert player.next_event() == event
        assert plain(player.state) == expected[position]
    assert player.next_event() is None
    for position, event in reversed(list(enumerate(history))):
        assert player.prev_event() == event
        assert plain(player.state) == expected[position]
    for position in dice.sample(range(len(expected)), len(expected)):
        assert plain(player.jump_to(position)) == expected[position]


@settings(max_examples=40)
@given(st.lists(times), st.integers(-1, 32))
def test_a_jump_in_time_finds_the_first_event_not_before_it(stamps, wanted):
    player = BattlePlayer(BattleRecord("x", events=[BattleEvent("E", t) for t in stamps]))
    player.jump_to_time(wanted)
    later = (position for position, stamp in enumerate(stamps) if stamp >= wanted)
    assert player.position == next(later, len(stamps))


def test_the_case_gives_its_answer(cases):
    player = BattlePlayer(rl.load(cases / "battle")["b-17"])
    assert len(player) == 6
    assert plain(player.jump_to(5)) == (1, {"a": (30, []), "b": (8, ["stunned"])})
    player.prev_event()
    assert plain(player.state) == (1, {"a": (30, []), "b": (20, [])})
    assert (player.jump_to_turn(1).turn, player.position) == (1, 3)
    player.jump_to_turn(2)
    assert player.position == 6
    with pytest.raises(IndexError, match="0 to 6"):
        player.jump_to(7)


def test_deltas_alone_start_from_the_configuration_and_invent_no_health():
    recorder = BattleRecorder({"units": [{"id": "a", "hp": 10}]})
    for _ in range(2):
        recorder.record_state({"units": None}, health_changes={"a": -3, "b": -4})
    units = BattlePlayer(recorder.finish()).jump_to(2).units
    assert (units["a"].health, units["b"].health, units["b"].health_change) == (4, None, -8)


def test_changing_a_state_changes_nothing_else(cases):
    player = BattlePlayer(rl.load(cases / "battle")["b-17"])
    state = player.jump_to(5)
    state.units.clear()
    state.snapshot["units"].clear()
    assert player.state.units["b"].health == 8


def test_a_jump_in_a_long_battle_does_not_replay_it(monkeypatch):
    hit = {"delta": {"healthChanges": {"a": -1}}}
    history = [
        BattleEvent("STATE_UPDATE", n, hit) if n % 10 == 1 else BattleEvent("TURN_START", n)
        for n in range(100_000)
    ]
    config = {"units": {"a": {"health": 10_000}}}
    player = BattlePlayer(BattleRecord("x", events=history, config=config))
    applied, apply = [], player_module.apply
    monkeypatch.setattr(player_module, "apply", lambda *given: applied.append(apply(*given)))
    assert player.jump_to_time(99_990).units["a"].health == 1
    assert player.jump_to_turn(45_000).units["a"].health == 5_000
    assert 0 < len(applied) < 70
