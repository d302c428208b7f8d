import codecs
import gzip
import json
import pickle
import shutil

import pytest

import rltoolkit as rl
from rltoolkit import limits
from rltoolkit._files.listing import list_files
from rltoolkit.games import xenon
from rltoolkit.games.xenon import Xenon
from rltoolkit.games.xenon.reader.records import MOST_LOG_LINES, MOST_UNKNOWN_COLUMNS
from tests.games.xenon.folders import EVENTS, TRACE, assert_same, lines, load_one, write, write_run


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load_one(write_run(tmp_path_factory.mktemp("clean")))


def load_with_problem(source, **options):
    with pytest.warns(rl.DataWarning):
        (run,) = rl.load(source, **options)
    (problem,) = run.problems
    return run, problem


def test_trace_becomes_steps_under_our_names(clean):
    assert (clean.name, clean.first_frame, clean.frames, clean.fps) == ("full-01", 10, 10, None)
    assert clean.steps.frame.tolist() == list(range(10, 20))
    assert clean.steps.iloc[4][["x", "y", "health", "tactic", "decision_ms"]].tolist() == [
        *(100.5, 14, 35, "évasion", 250.25)
    ]
    assert clean.steps.reward.isna().all()
    assert clean.meta["keys"]["columns"]["health"] == ["player.shield"]
    assert "plan" in clean.meta["keys"]["trace"] and "plan" not in clean.steps


def test_every_json_file_is_read_and_the_rest_listed(clean):
    assert clean.events.type.tolist() == [event["kind"] for event in EVENTS]
    assert clean.events.item_type[2] == 7
    assert clean.events.rng[0] == "[1, 2]"
    assert clean.table("timings").planner_ms.tolist() == [61.5]
    assert clean.table("hotspots").frame.tolist() == [14]
    assert clean.meta["documents"]["summaries"] == {"pass.summary.json": {"frames": 1}}
    assert clean.meta["documents"]["manifest"]["port"] == 6903
    assert json.loads(clean.table("checkpoints").policy_state[1]) == {"route": [1, 2]}
    roles = clean.table("files").set_index("path").role
    assert roles[["full-01.x2events", "full-01-original.avi", "start.sav"]].tolist() == [
        *("recording", "video", "save")
    ]


def test_another_machines_paths_are_found_here(clean):
    assert clean.meta["videos"] == {"original_avi": "full-01-original.avi", "sprite_avi": None}
    assert xenon.slowdowns(clean).checkpoint[0] == "checkpoints/L1-f11.sav"
    saves = xenon.checkpoints(clean)[["frame", "path", "present", "playable"]]
    assert saves.to_numpy().tolist() == [
        [10, "start.sav", True, True],
        [11, "checkpoints/L1-f11.sav", True, True],
        [15, "checkpoints/L1-f15-shop-entry.sav", True, False],
        [18, "L2-f18-periodic.sav", False, True],
    ]


def test_any_one_file_may_be_missing(tmp_path, clean):
    for number, path in enumerate(clean.table("files").path):
        run = load_one(write_run(tmp_path / str(number), {path: None}))
        assert len(run.table("files")) == len(clean.table("files")) - 1


@pytest.mark.parametrize("named", ["", "full-01.validation"])
def test_legacy_layout_keeps_the_trace_beside_the_folder(tmp_path, clean, named):
    folder = write_run(tmp_path)
    for name in ("full-01.jsonl", "full-01.x2events", "full-01-original.avi"):
        (folder / name).rename(tmp_path / name)
    run = load_one(tmp_path / named)
    assert run.steps.equals(clean.steps)
    assert run.meta["videos"]["original_avi"] == "../full-01-original.avi"


def test_a_trace_or_a_log_alone(tmp_path, clean):
    assert load_one(write(tmp_path / "a", {"old.jsonl": TRACE})).steps.equals(clean.steps)
    assert len(load_one(write(tmp_path / "b", {"events.jsonl": EVENTS})).events) == 4


def test_many_runs_renamed_or_copied(tmp_path):
    folder = write_run(tmp_path)
    for name in ("full-01.validation - Copy", "run 10", "RUN-2.VALIDATION"):
        shutil.copytree(folder, tmp_path / name)
    with pytest.warns(rl.DataWarning, match="3 problems.*duplicate"):
        assert [run.name for run in rl.load(tmp_path)] == ["full-01"]
    for copy in tmp_path.iterdir():
        write(copy, {"manifest.json": {"name": copy.name}})
    demos = rl.load(tmp_path, strict=True)
    assert sorted(run.name for run in demos) == ["RUN-2", "full-01", "full-01 - Copy", "run 10"]
    assert all(len(run.steps) == 10 and len(run.table("checkpoints")) == 4 for run in demos)


def test_other_games_files_are_left_to_them(tmp_path, cases):
    folder = write_run(tmp_path)
    ours = {file.path for file in list_files(tmp_path).files}
    for place in (folder, tmp_path / "other"):
        shutil.copytree(cases / "battle", place, dirs_exist_ok=True)
        shutil.copytree(cases / "ntt" / "chunked", place, dirs_exist_ok=True)
    write(tmp_path / "site", {"manifest.json": {"a": 1}, "events.jsonl": [{"type": "click"}]})
    (recording,) = Xenon().find(list_files(tmp_path).files)
    assert {file.path for file in recording.files} == ours


def test_a_run_still_being_written(tmp_path):
    growing = {"driver-result.json": None, "full-01.jsonl": lines(TRACE)[:-20]}
    run, problem = load_with_problem(write_run(tmp_path, growing))
    assert len(run.steps) == 9
    assert (problem.place, problem.what) == ("line 10", "the last line is unfinished")
    assert run.meta["finished"] is None


def test_a_run_that_has_only_just_begun(tmp_path):
    run = load_one(write(tmp_path / "a.validation", {"manifest.json": {}, "events.jsonl": ""}))
    assert (run.frames, len(run.events), len(xenon.timeline(run))) == (0, 0, 0)


def sorted_keys(data):
    records = map(json.loads, data.splitlines())
    return "".join(json.dumps(record, sort_keys=True) + "\n" for record in records).encode()


FORMS = {
    "UTF-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "joined with BOMs": lambda data: codecs.BOM_UTF8 + data.replace(b"\n{", b"\n\xef\xbb\xbf{"),
    "joined with no line end": lambda data: data.replace(b"\n", b"", 1),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n  \n"),
    "sorted keys": sorted_keys,
    "indented": lambda data: b"\n".join(
        json.dumps(json.loads(line), indent=2).encode() for line in data.splitlines()
    ),
    "NUL tail": lambda data: data + bytes(4096),
    "gzip members": lambda data: gzip.compress(data[:25]) + gzip.compress(data[25:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(tmp_path, clean, form):
    folder = write_run(tmp_path)
    for path in folder.rglob("*.json*"):
        path.write_bytes(FORMS[form](path.read_bytes()))
    assert_same(load_one(folder), clean)


@pytest.mark.parametrize(
    "ending", [" (1).jsonl", " - Copy.jsonl", ".JSONL", ".jsonl.gz", ".jsonl.txt"]
)
def test_forms_of_name(tmp_path, clean, ending):
    folder = write_run(tmp_path)
    for path in list(folder.glob("*.jsonl")):
        stem, dot, rest = path.stem.partition(".")
        path.rename(folder / f"{stem}{dot}{rest}{ending}")
        (folder / f"._{path.name}").write_bytes(b"\x00\x05\x16\x07")
    assert_same(load_one(folder), clean)


def test_logs_saved_as_one_list(tmp_path, clean):
    listed = {"full-01.jsonl": json.dumps(TRACE), "events.jsonl": json.dumps(EVENTS, indent=1)}
    assert_same(load_one(write_run(tmp_path, listed)), clean)


def test_a_zip(tmp_path, clean):
    write_run(tmp_path / "logs")
    assert_same(load_one(shutil.make_archive(tmp_path / "z", "zip", tmp_path / "logs")), clean, ())


def test_of_two_copies_the_longer_is_read(tmp_path):
    copies = {"events.jsonl": EVENTS[:1], "events (1).jsonl": EVENTS}
    run, problem = load_with_problem(write_run(tmp_path, copies))
    assert len(run.events) == 4 and problem.file.endswith("events.jsonl")


def test_keys_in_another_case_or_wrapped(tmp_path):
    events = [{"Event": "WALL-STALL", "gameFrame": 7, "details": {"startFrame": 2, "why": "rock"}}]
    files = {"events.jsonl": events, "a.jsonl": [{"GameFrame": 7, "DecisionMs": "12.5"}]}
    run = load_one(write(tmp_path / "a.validation", files))
    columns = ["type", "meaning", "frame", "start_frame", "details.why"]
    assert run.events[columns].iloc[0].tolist() == ["WALL-STALL", "wall_stall", 7, 2, "rock"]
    assert run.steps.decision_ms.tolist() == [12.5]


def test_a_key_that_clashes_with_a_column_is_kept(tmp_path):
    events = [
        {"kind": "shop_transaction", "type": "sale", "frame": 1, "actor": "bot", "damage": "none"},
        {"kind": "status", "frame": 2},
    ]
    event = load_one(write(tmp_path / "a.validation", {"events.jsonl": events})).events.iloc[0]
    assert event[["type", "action", "recorded_actor", "recorded_damage"]].tolist() == [
        *("shop_transaction", "sale", "bot", "none")
    ]


def test_a_missing_key_names_those_seen_and_a_mapping_mends_it(tmp_path):
    files = {
        "a.jsonl": [{"tick": 5, "ship": {"hp": 9}}],
        "events.jsonl": [{"what": "ouch", "tick": 5, "hp_lost": 2}],
    }
    folder = write(tmp_path / "a.validation", files)
    with pytest.warns(rl.DataWarning):
        problems = [problem.what for problem in rl.load(folder).problems]
    assert problems == [
        "1 events have no name; their keys are hp_lost, tick, what",
        "1 events have no frame number; their keys are hp_lost, tick, what",
        "rows have no frame number; the keys seen are ship.hp, tick",
    ]
    keys = {"frame": "tick", "event": "what", "health": ["hp", "ship.hp"], "damage": "hp_lost"}
    game = pickle.loads(pickle.dumps(Xenon(keys=keys, events={"damage": "ouch"})))
    run = load_one(folder, game=game)
    assert run.steps.health.tolist() == [9]
    assert xenon.damage(run).damage.tolist() == [2]


def test_a_mapping_the_wrong_way_round_is_refused():
    with pytest.raises(ValueError, match="maps our name to yours, and 'tick'"):
        Xenon(keys={"tick": "frame"})


def test_choosing_columns(tmp_path):
    folder = write_run(tmp_path)
    steps = load_one(folder, game=Xenon(columns=["decision_ms", "page"])).steps
    assert list(steps) == ["frame", "actor", "duration", "reward", "decision_ms", "page"]
    steps = load_one(folder, game=Xenon(columns="all")).steps
    assert steps.iloc[1][["health", "page", "plan"]].tolist() == [39, 1, '["Double Shot"]']
    _, problem = load_with_problem(folder, game=Xenon(columns=["pgae"]))
    assert "no row has pgae" in problem.what and "page" in problem.what


@pytest.mark.parametrize("name", ["full-01.jsonl", "events.jsonl"])
@pytest.mark.parametrize(
    ("line", "what"),
    [
        ('{"game_frame": 1', "not valid JSON"),
        ("null", "not a JSON object"),
        ('{"a":' * 101 + "1" + "}" * 101, "nested deeper"),
        ("[" * 1_000_000, "nested deeper"),
    ],
    ids=["cut", "null", "deep", "very deep"],
)
def test_a_bad_line_loses_only_itself(tmp_path, clean, name, line, what):
    first, rest = lines(TRACE if name.startswith("full") else EVENTS).split("\n", 1)
    run, problem = load_with_problem(write_run(tmp_path, {name: f"{first}\n{line}\n{rest}"}))
    assert what in problem.what and (problem.place, problem.lost) == ("line 2", "1 line")
    assert_same(run, clean)


def test_a_line_past_the_limit_keeps_what_came_before(tmp_path):
    trace = lines(TRACE) + " " * (limits.LINE_BYTES + limits.MIB)
    run, problem = load_with_problem(write_run(tmp_path, {"full-01.jsonl": trace}))
    assert len(run.steps) == 10 and "longer than the limit" in problem.what


def test_a_log_past_the_limit_of_lines_is_refused(tmp_path):
    folder = write_run(tmp_path)
    (folder / "events.jsonl").write_bytes(gzip.compress(b"\n" * 2 * MOST_LOG_LINES))
    _, problem = load_with_problem(folder)
    assert "more lines than the limit" in problem.what


def test_a_damaged_document_loses_only_itself(tmp_path):
    run, problem = load_with_problem(write_run(tmp_path, {"driver-result.json": '{\n"stop'}))
    assert problem.place == "line 2" and run.meta["finished"] is None and len(run.steps) == 10


def test_a_value_of_the_wrong_kind_is_reported(tmp_path):
    trace = [{**TRACE[0], "decision_ms": "quick"}, {**TRACE[1], "decision_ms": float("nan")}]
    run, problem = load_with_problem(write_run(tmp_path, {"full-01.jsonl": trace + TRACE[2:]}))
    assert "decision_ms holds" in problem.what and run.steps.decision_ms.count() == 8


def test_rows_out_of_order_are_sorted_and_reported(tmp_path, clean):
    run, problem = load_with_problem(write_run(tmp_path, {"full-01.jsonl": TRACE[5:] + TRACE[:5]}))
    assert "falls back" in problem.what and run.steps.equals(clean.steps)


def test_a_new_key_on_every_event_does_not_make_a_square_table(tmp_path):
    events = [{"event": "status", "frame": n, f"key{n:04}": n} for n in range(1000)]
    table = load_one(write(tmp_path / "a.validation", {"events.jsonl": events})).events
    assert len(table.columns) < MOST_UNKNOWN_COLUMNS + 50
    assert table.other_keys[999] == '{"key0999": 999}'


def test_nothing_readable_or_a_newer_format_is_refused(tmp_path):
    with pytest.raises(rl.FormatError, match=r"events\.jsonl, line 1: not valid JSON"):
        rl.load(write(tmp_path / "a.validation", {"events.jsonl": "hello\n"}))
    with pytest.raises(rl.FormatError, match="Upgrade"):
        rl.load(write_run(tmp_path, {"manifest.json": {"rltoolkit_format": 2}}))


def test_a_late_key_and_a_bad_line_deep_in_a_long_trace(tmp_path):
    rows = [{**TRACE[0], "game_frame": frame, "padding": "x" * 2000} for frame in range(1500)]
    rows[1400]["hit_sources"] = ["mine", "wall"]
    write(tmp_path, {"a.validation/a.jsonl": lines(rows[:700]) + "oops\n" + lines(rows[700:])})
    with pytest.warns(rl.DataWarning):
        (run,) = rl.load(tmp_path)
    assert run.steps.frame.tolist() == list(range(1500))
    assert run.steps.source.dropna().to_dict() == {1400: "mine, wall"}
    assert [problem.place for problem in run.problems] == ["line 701"]
