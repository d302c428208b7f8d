"""Campaign folders as Xenon might write them, spelled unlike our own."""

import json
import warnings

import pandas as pd

import rltoolkit as rl

THERE = "D:\\src\\hatari\\xenon_tools\\run_logs\\full-01.validation\\"

TRACE = [
    {
        "game_frame": frame,
        "level": 1 if frame < 16 else 2,
        "player": {"world_x": 100.5, "world_y": frame, "shield": 39 if frame < 12 else 35},
        "lives": 3,
        "tactic": "évasion" if frame in (13, 14) else "advance",
        "decision_ms": {13: 150.0, 14: 250.25}.get(frame, 4.0),
        "plan": ["Double Shot"],
        "page": frame % 2,
    }
    for frame in range(10, 20)
]
SLOWDOWN = {"start_frame": 13, "tactic": "évasion", "checkpoint": THERE + "checkpoints\\L1-f11.sav"}
SLOWDOWNS = [
    {
        "kind": "slowdown_started",
        "game_frame": 13,
        "last_slow_frame": 13,
        "peak_ms": 150,
        **SLOWDOWN,
    },
    {
        **{"kind": "slowdown_unfinished", "game_frame": 19, "last_slow_frame": 14},
        **{"peak_ms": 250.25, **SLOWDOWN},
    },
]
EVENTS = [
    {"kind": "damage", "game_frame": 12, "amount": 4, "hit_sources": ["mine"], "rng": [1, 2]},
    SLOWDOWNS[0],
    {
        **{"kind": "shop_transaction", "game_frame": 15, "action": "purchase", "type": 7},
        **{"item_name": "Double Shot", "cash_before": 900, "cash_after": 400, "confirmed": True},
    },
    SLOWDOWNS[1],
]
ENDING = {
    "final_shop_selected_frame": 15,
    "final_shop_opened_frame": 17,
    "level1_restarted_frame": 19,
}


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(folder, files):
    """Lists become JSON lines and dicts documents. None leaves a file out."""
    for name, content in files.items():
        if content is not None:
            if not isinstance(content, str):
                content = lines(content) if isinstance(content, list) else json.dumps(content)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode("utf-8"))
    return folder


def write_run(parent, changes=None):
    files = {
        "manifest.json": {
            "original_avi": THERE + "full-01-original.avi",
            "sprite_avi": THERE + "full-01-sprite.avi",
            "port": 6903,
        },
        "driver-result.json": {"stop_reason": "final_completion", "completion": ENDING},
        "events.jsonl": EVENTS,
        "slowdowns.jsonl": SLOWDOWNS,
        "full-01.jsonl": TRACE,
        "live-hotspots.json": {"top": [{"game_frame": 14, "decision_ms": 250.25}]},
        "pass.timings.jsonl": [{"frame": 14, "decision_ms": 80, "planner_ms": 61.5}],
        "pass.summary.json": {"frames": 1},
        "checkpoints.jsonl": [
            {"path": THERE + "checkpoints\\L1-f11.sav", "frame": 11, "shield": 39, "vbl": 33},
            {"path": THERE + "checkpoints\\L2-f18-periodic.sav", "frame": 18, "note": "gone"},
        ],
        "checkpoints/L1-f11.sav": "binary",
        "checkpoints/L1-f11.sav.x2meta": "binary",
        "checkpoints/L1-f11.sav.autoplay.json": {"route": [1, 2]},
        "checkpoints/L1-f15-shop-entry.sav": "binary",
        "start.sav": "binary",
        "full-01.x2events": "binary",
        "full-01-original.avi": "binary",
        "report.md": "# full-01",
    }
    return write(parent / "full-01.validation", {**files, **(changes or {})})


def load_one(source, **options):
    """It may lack its trace, but have no other problem."""
    with warnings.catch_warnings(action="ignore", category=rl.DataWarning):
        (run,) = demos = rl.load(source, **options)
    assert [problem for problem in demos.problems if problem.place != "trace"] == []
    return run


def assert_same(run, clean, but=("files",)):
    assert (run.name, run.first_frame, run.frames) == (clean.name, clean.first_frame, clean.frames)
    assert run.meta == clean.meta
    for name in set(clean.table_names) - set(but):
        pd.testing.assert_frame_equal(run.table(name), clean.table(name), obj=name)
