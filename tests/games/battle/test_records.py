import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rltoolkit as rl
from rltoolkit.games.battle import (
    ActionEvent,
    BattleEvent,
    BattleRecord,
    BattleRecorder,
    ReplayStorage,
    StateEvent,
)

free_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize("name", ["b-17", "b-18"])
def test_a_go_file_is_saved_again_byte_for_byte(cases, tmp_path, name):
    original = (cases / "battle" / f"{name}.json").read_bytes().rstrip(b"\n")
    record = ReplayStorage(cases / "battle").load(name)
    assert ReplayStorage(tmp_path).save(record).read_bytes() == original
    assert BattleRecord.from_episode(rl.load(cases / "battle")[name]).marshal() == original


def test_a_wide_seed_keeps_every_digit(cases):
    assert ReplayStorage(cases / "battle").load("b-17").config == {"seed": 9007199254740993}


def test_an_unfinished_battle_is_written_as_go_writes_it():
    assert BattleRecorder({}, id="x", clock=lambda: 5).record.marshal() == (
        b'{"id":"x","startTime":5,"endTime":0,"events":[],"config":{},"result":null}'
    )


def test_text_gets_the_escapes_of_go():
    written = BattleRecord("x", config="<é&>\u2028\ud800").marshal()
    assert '"\\u003cé\\u0026\\u003e\\u2028\\ufffd"'.encode() in written


def test_unknown_fields_survive_at_every_level(tmp_path):
    update = {"state": None, "delta": {"healthChanges": {"a": 1}, "mana": {"a": 2}}, "why": 1}
    action = {"actorId": "a", "action": "wait", "result": None, "roll": 20}
    events = [
        {"type": "STATE_UPDATE", "timestamp": 1, "data": update, "seq": 0},
        {"type": "WEATHER", "timestamp": 1, "data": [2**80]},
    ]
    document = BattleRecord("x").to_json() | {"events": events, "server": {"region": "eu"}}
    path = ReplayStorage(tmp_path).save(BattleRecord.from_json(document))
    assert json.loads(path.read_bytes()) == document
    assert BattleRecord.from_episode(rl.load(path)[0]).to_json() == document
    assert StateEvent.from_json(update).to_json() == update
    assert ActionEvent.from_json(action).to_json() == action


def test_keys_match_in_any_case_and_missing_ones_are_zero():
    record = BattleRecord.from_json({"ID": "x", "Events": [{"Type": "T", "TIMESTAMP": 7.0}]})
    assert record == BattleRecord("x", events=[BattleEvent("T", 7)])


@settings(max_examples=40)
@given(free_json)
def test_any_free_json_comes_back_whole(tmp_path_factory, value):
    events = [BattleEvent(kind, 1, value) for kind in ("STATE_UPDATE", "TURN_START", "OTHER")]
    record = BattleRecord("x", 1, 2, events, config=value, result=value)
    storage = ReplayStorage(tmp_path_factory.getbasetemp() / "free")
    (episode,) = rl.load(storage.save(record), game="battle")
    assert storage.load("x") == record == BattleRecord.from_episode(episode)


def test_the_recorder_copies_what_it_is_given():
    config, state = {"level": 1}, {"units": {"a": {"health": np.int64(5)}}}
    recorder = BattleRecorder(config)
    recorder.record_state(state, health_changes={"a": np.int32(-1)}, status_changes={"a": []})
    config["level"] = state["units"]["a"]["health"] = 0
    record = recorder.finish({"winner": "a"})
    assert record.finished and record.config == {"level": 1}
    assert record.events[0].data == {
        "state": {"units": {"a": {"health": 5}}},
        "delta": {"healthChanges": {"a": -1}, "statusChanges": {"a": []}},
    }
    with pytest.raises(ValueError, match="has finished"):
        recorder.start_turn()


def test_the_recorder_refuses_what_go_could_not_read():
    recorder = BattleRecorder()
    with pytest.raises(ValueError, match="whole number"):
        recorder.record_state(health_changes={"a": 1.5})
    with pytest.raises(ValueError, match="should be a list"):
        recorder.record_state(status_changes={"a": "stunned"})
    with pytest.raises(ValueError, match="JSON"):
        recorder.record_event("X", float("nan"))
    with pytest.raises(TypeError, match="A set cannot be recorded"):
        recorder.record_action("a", {1})
    assert recorder.record.events == ()


@pytest.mark.parametrize(
    "name", ["../x", "..\\x", "/x", "C:x", "a/b", "..", "", "NUL", "com1.x", "a\0", "x" * 300]
)
def test_no_id_leaves_the_folder(tmp_path, name):
    storage = ReplayStorage(tmp_path / "battles")
    ReplayStorage(tmp_path).save(BattleRecord("x"))
    with pytest.raises(ValueError, match="cannot be a battle's id"):
        storage.save(BattleRecord(name))
    with pytest.raises(ValueError, match="cannot be a battle's id"):
        storage.load(name)
    assert [path.name for path in tmp_path.rglob("*")] == ["x.json"]


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    storage, first = ReplayStorage(tmp_path), BattleRecord("x", config=1)
    storage.save(first)

    def disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        storage.save(replace(first, config=2))
    assert storage.load("x") == first
    assert [path.name for path in tmp_path.iterdir()] == ["x.json"]


def test_storage_lists_only_battles(tmp_path):
    storage = ReplayStorage(tmp_path / "new [1]")
    assert storage.ids() == []
    for name in "b-10", "b-9", "Zoë":
        storage.save(BattleRecord(name))
    (storage.folder / "settings.json").write_bytes(b"{}")
    (storage.folder / "OLD.JSON").write_bytes(BattleRecord("OLD").marshal())
    assert storage.ids() == ["b-9", "b-10", "OLD", "Zoë"]
    assert [storage.load(name).id for name in storage.ids()] == storage.ids()
    with pytest.raises(FileNotFoundError, match="no battle 'b-11'"):
        storage.load("b-11")


def test_storage_refuses_a_damaged_file(tmp_path):
    path = ReplayStorage(tmp_path).save(BattleRecord("x"))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(rl.FormatError, match="cut short"):
        ReplayStorage(tmp_path).load("x")
