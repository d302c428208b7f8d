import codecs
import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit.games.battle import Battle, BattleRecord, BattleRecorder, EventType, ReplayStorage

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture
def clean(cases):
    return (cases / "battle" / "b-17.json").read_bytes().rstrip(b"\n")


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="b-17.json", **options):
        (tmp_path / name).write_bytes(content)
        return rl.load(tmp_path, **options)

    return write_and_load


def test_the_cases_give_their_answers(cases):
    full, empty = rl.load(cases / "battle", strict=True)
    assert full.events.type.tolist() == [
        *("BATTLE_START", "STATE_UPDATE", "TURN_START"),
        *("ACTION_TAKEN", "STATE_UPDATE", "BATTLE_END"),
    ]
    step = full.steps[["frame", "actor_id", "health", "action", "target_id", "reward"]]
    assert step.values.tolist() == [[3, "a", 30, "ATTACK", "b", 1]]
    changes = full.entities[full.entities.actor_id == "b"]
    assert changes[["frame", "health", "statuses"]].values.tolist() == [
        [1, 20, "[]"],
        [4, 8, '["stunned"]'],
    ]
    assert (empty.frames, empty.meta["finished"], len(empty.events)) == (0, True, 0)


def _resaved(content):
    return json.dumps(json.loads(content), sort_keys=True, indent=2).replace("\n", "\r\n")


FORMS = {
    "UTF-16": lambda c: ("b-17.json", _resaved(c).encode("utf-16")),
    "BOM": lambda c: ("b-17.json", codecs.BOM_UTF8 + c),
    "sorted keys": lambda c: ("b-17.json", _resaved(c).encode()),
    "NUL tail": lambda c: ("b-17.json", c + bytes(5000)),
    "copy": lambda c: ("b-17 (1).json", c),
    "gzip members": lambda c: ("b-17.json.gz", gzip.compress(c[:99]) + gzip.compress(c[99:])),
    "array": lambda c: ("b-17.json", b"[" + c + b"]"),
    "lines": lambda c: ("b-17.jsonl", c + b"\n\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_loads_as_the_clean_one(cases, clean, load, tmp_path, form):
    name, content = FORMS[form](clean)
    (tmp_path / f"._{name}").write_bytes(b"\x00\x05\x16\x07")
    (tmp_path / "settings.json").write_bytes(b'{"events": true}')
    (episode,) = load(content, name, strict=True)
    expected = rl.load(cases / "battle")["b-17"]
    assert episode.name == "b-17"
    assert BattleRecord.from_episode(episode) == BattleRecord.from_episode(expected)
    for table in "steps", "entities", "units":
        pd.testing.assert_frame_equal(episode.table(table), expected.table(table))


@pytest.mark.parametrize("joint", [b"", b"\r\n", codecs.BOM_UTF8])
def test_joined_files_are_several_battles(clean, load, joint):
    demos = load(clean + joint + clean.replace(b"b-17", b"b-19"), strict=True)
    assert [(e.name, e.frames) for e in demos] == [("b-17#1", 6), ("b-17#2", 6)]


def test_the_order_of_keys_does_not_renumber_actors(clean, load):
    swapped = clean.replace(b'"a":{"health":30},"b":{"health":20}', b'"b":{"health":20},"a":{}')
    assert load(swapped)[0].table("units").actor_id.tolist() == ["a", "b"]


def test_a_file_cut_anywhere_keeps_its_whole_events(clean, load):
    ends = [clean.index(b"}", clean.index(b'"BATTLE_START"')) + 1]
    ends += [at for at in range(ends[0] + 1, len(clean)) if clean[at:].startswith(b',{"type"')]
    ends.append(clean.index(b'],"config"'))
    for size in range(40, len(clean), 7):
        (episode,) = load(clean[:size], game="battle")
        assert episode.frames == sum(end <= size for end in ends)
        assert len(episode.problems) == 1
    with pytest.raises(rl.FormatError, match=r"b-17\.json, line 1, column .* cut short"):
        load(clean[:200], strict=True)


def test_a_torn_battle_does_not_take_the_next_with_it(clean, load):
    torn, whole = load(clean[: clean.index(b"ATTACK")] + clean.replace(b"b-17", b"b-19"))
    assert (torn.frames, len(torn.problems), whole.frames, whole.problems) == (3, 1, 6, ())


@pytest.mark.parametrize(
    ("old", "new", "frames", "message"),
    [
        (b'{"turn":1}', b'{"turn":?}', 5, "the JSON is broken"),
        (b'{"turn":1}', b'{"turn":NaN}', 5, "NaN is not a number"),
        (b"1700000001000", b'"soon"', 5, "event 3: timestamp should be a whole number"),
        (b'"endTime":1700000004000', b'"endTime":[]', 6, "endTime should be"),
        (b'{"b":-12}', b"[-12]", 6, "event 5: healthChanges should be an object"),
        (b'"actorId"', b'"who"', 6, "event 4: the action has no actorId, only who"),
    ],
)
def test_damage_in_the_middle_loses_only_itself(clean, load, old, new, frames, message):
    (episode,) = load(clean.replace(old, new))
    assert (episode.frames, episode.meta["winner"]) == (frames, "a")
    (problem,) = episode.problems
    assert message in str(problem)


def test_the_empty_file_of_a_crashed_save_is_reported(clean, load):
    load(clean)
    demos = load(b"", "b-18.json")
    assert len(demos) == 1
    assert "b-18.json, start: it is empty" in str(demos.problems[0])


def test_half_a_surrogate_pair_is_read_as_go_reads_it(clean, load):
    (episode,) = load(clean.replace(b"stunned", rb"\ud83d\ude00 \ud83d \\ud83d"), strict=True)
    assert json.loads(episode.entities.statuses.iloc[-1]) == ["😀 \ufffd \\ud83d"]


def test_nesting_is_limited_but_brackets_in_text_are_not(clean, load):
    assert load(clean.replace(b"stunned", b'\\"' + b"[" * 500), strict=True)[0].frames == 6
    with pytest.raises(rl.FormatError, match="deeper than the limit of 100"):
        load(clean.replace(b"null", b"[" * 200_000))


def test_size_is_limited(clean, load, monkeypatch):
    monkeypatch.setattr("rltoolkit.limits.DOCUMENT_BYTES", 2 << 20)
    with pytest.raises(rl.FormatError, match="larger than the limit"):
        load(gzip.compress(clean + b" " * (3 << 20)))


def _battle(folder, state, action=None, result=None):
    recorder = BattleRecorder(id="x")
    recorder.record_state(state)
    recorder.record_action("a", action)
    return ReplayStorage(folder).save(recorder.finish(result))


@pytest.mark.parametrize(
    "state",
    [
        {"Actors": [{"ID": "a", "HP": 7, "StatusEffects": [{"name": "slow"}]}]},
        {"characters": {"a": {"current_health": "7", "status": "slow"}}},
        {"a": {"hp": 7, "effects": {"slow": 2, "fast": 0}}, "round": 1},
    ],
)
def test_plausible_states_are_understood(tmp_path, state):
    steps = rl.load(_battle(tmp_path, state))[0].steps
    assert steps[["health", "statuses"]].values.tolist() == [[7, '["slow"]']]


def test_unknown_keys_are_named_and_can_be_mapped(tmp_path):
    path = _battle(tmp_path, {"party": {"a": {"life": 7}}})
    (unmapped,) = rl.load(path)
    assert unmapped.steps.health.isna().all()
    assert "party, a, life" in unmapped.meta["inferred"]["health"]
    (mapped,) = rl.load(path, game=Battle(keys={"units": "party", "health": "life"}))
    assert mapped.steps.health.tolist() == [7]
    with pytest.raises(ValueError, match="no meaning life"):
        Battle(keys={"life": "health"})


@pytest.mark.parametrize(
    ("action", "label"),
    [
        ({"type": "SKILL", "skillId": "fire", "targets": ["b"]}, "SKILL:fire"),
        ("wait", "wait"),
        ({"z": 1, "do": "hop", "target": "b"}, '{"do":"hop","z":1}'),
    ],
)
def test_actions_become_words(tmp_path, action, label):
    assert rl.load(_battle(tmp_path, None, action))[0].steps.action.tolist() == [label]


@pytest.mark.parametrize(
    ("winner", "won"), [("red", [True, True, False]), ("c", [False, False, True]), ("draw", None)]
)
def test_a_winner_is_a_unit_or_a_team(tmp_path, winner, won):
    teams = {"a": "red", "b": "red", "c": "blue"}
    state = {"units": {name: {"hp": 1, "team": team} for name, team in teams.items()}}
    found = rl.load(_battle(tmp_path, state, result={"winner": winner}))[0].table("units").won
    assert found.tolist() == (won or [pd.NA] * 3)


def test_a_battle_cut_anywhere_or_zeroed_is_loaded_or_listed(cases, clean, tmp_path):
    resaved = json.dumps(json.loads(clean), sort_keys=True).encode()
    damaged = {f"cut {size}": clean[:size] for size in range(40)}
    damaged |= {f"sorted {size}": resaved[:size] for size in range(1, 200, 7)}
    damaged |= {f"zeroed {size}": bytes(size) + clean[size:] for size in range(1, 400, 3)}
    for name, content in damaged.items():
        (tmp_path / f"{name}.json").write_bytes(content)
    for game in None, "battle":
        problems = rl.load([tmp_path, cases / "battle"], game=game).problems
        assert {Path(problem.file).stem for problem in problems} == set(damaged)


def test_an_unfinished_battle_with_sorted_keys_is_read(load):
    unfinished = {"config": {}, "endTime": 0, "events": [], "id": "b", "startTime": 1}
    for events in [], [{"data": "x" * 10_000, "timestamp": 1, "type": EventType.TURN_START}] * 200:
        for record in unfinished, {k: v for k, v in unfinished.items() if k != "endTime"}:
            (battle,) = load(json.dumps(record | {"events": events}).encode(), strict=True)
            assert (battle.frames, battle.meta["finished"]) == (len(events), False)
