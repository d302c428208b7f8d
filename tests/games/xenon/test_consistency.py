"""An event log that was cut or joined between two lines, beside a whole trace."""

import shutil

import pytest

import rltoolkit as rl
from rltoolkit.games import xenon
from rltoolkit.games.xenon.evidence import plain_rows
from tests.games.xenon.folders import TRACE, write

pytestmark = pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")


@pytest.fixture(scope="module")
def whole():
    return rl.load(rl.sample("xenon"), strict=True)


def changed(whole, tmp_path, change, name="events.jsonl"):
    """The sample's candidate, with ``change`` made to the lines of one file."""
    folder = shutil.copytree(rl.sample("xenon") / f"{whole[1].name}.validation", tmp_path / "a")
    (folder / name).write_bytes(b"".join(change((folder / name).read_bytes().splitlines(True))))
    return rl.load(folder.rename(tmp_path / f"{whole[1].name}.validation"))[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: lines[:5], "lacks events that the trace shows"),
        (lambda lines: lines[:5] + lines[-5:], "lacks events that the trace shows"),
        (lambda lines: lines[len(lines) // 2 :], "lacks events that the trace shows"),
        (lambda lines: lines * 2, "repeated, and were read once"),
        (lambda lines: lines[:20] + lines[10:], "repeated, and were read once"),
    ],
)
def test_the_analysis_is_that_of_the_whole_log(whole, tmp_path, change, words):
    run = changed(whole, tmp_path, change)
    (problem,) = run.problems
    assert words in problem.what and problem.file.endswith("events.jsonl")
    assert xenon.damage(run).damage.sum() == 145
    assert xenon.damage(run).equals(xenon.damage(whole[1]))
    assert xenon.compare(whole[0], run).equals(xenon.compare(*whole))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wall_stall", "shop_transaction", "boss_detected", "life_lost"])
@pytest.mark.parametrize("which", [0, -1])
def test_one_deleted_line_changes_no_finding(whole, tmp_path, kind, which):
    def without_one(lines):
        lines.remove([line for line in lines if f'"{kind}"'.encode() in line][which])
        return lines

    run = changed(whole, tmp_path, without_one)
    (problem,) = run.problems
    assert f"{kind} at frame" in problem.what and problem.lost == "1 logged event"
    for table in xenon.wall_stalls, xenon.shop_ledger, xenon.boss_sections, xenon.lives:
        assert table(run).equals(table(whole[1]))
    assert xenon.compare(whole[0], run).equals(xenon.compare(*whole))


def test_a_missing_trace_is_a_problem(tmp_path):
    folder = shutil.copytree(rl.sample("xenon") / "candidate.validation", tmp_path / "a.validation")
    (folder / "candidate.jsonl").unlink()
    (problem,) = rl.load(folder).problems
    assert (problem.place, problem.lost) == ("trace", "the steps of 3,180 frames")


@pytest.mark.parametrize("limits", [{}, {"stall_frames": 20, "slow_frame_ms": 15}])
def test_skipping_quiet_rows_changes_no_event(whole, limits):
    for run in whole:
        every = [(e["event"], e["frame"]) for e in xenon.monitor(plain_rows(run.steps), **limits)]
        events = xenon.rederive(run, **limits).events
        assert list(zip(events["type"], events["frame"], strict=True)) == every


def test_no_save_to_resume_from_was_made_in_a_stall(whole):
    stall = xenon.wall_stalls(whole[1]).iloc[0]
    assert xenon.checkpoint_before(whole[1], int(stall.end_frame)) == stall.checkpoint


def test_a_trace_that_is_cut_between_lines_or_joined_twice(whole, tmp_path):
    name = f"{whole[1].name}.jsonl"
    (problem,) = changed(whole, tmp_path / "cut", lambda lines: lines[:100], name).problems
    assert "the trace ends here, but events go on" in problem.what
    twice = changed(whole, tmp_path / "twice", lambda lines: lines * 2, name)
    assert twice.steps.equals(whole[1].steps) and len(twice.problems) == 1


def test_traces_that_explorer_numbered_are_runs_of_their_own(tmp_path):
    write(
        tmp_path, {"run (1).jsonl": TRACE, "run (2).jsonl": TRACE[3:], "run (3).jsonl": TRACE[:2]}
    )
    demos = rl.load(tmp_path)
    assert [(run.name, len(run.steps)) for run in demos] == [("run (1)", 10), ("run (2)", 7)]
    assert [problem.file for problem in demos.problems] == [str(tmp_path / "run (3).jsonl")]
