"""``rltoolkit campaign``."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltoolkit.errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from rltoolkit.episode import Episode

_RUN_HELP = "a run's name in the runs folder, or its path"
_EXIT_STATUS = {"interrupted": 130, "low_disk": 1}
_THRESHOLD_FLAGS = {
    "slow_frame_ms": (float, "a decision that takes this long is slow (default: 100)"),
    "checkpoint_interval": (int, "frames between periodic checkpoints (default: 150)"),
    "stall_frames": (int, "frames stuck at a wall that make a stall (default: 100)"),
}


def add_commands(commands: Any) -> None:
    summary = "play, inspect and compare regression runs"
    actions = commands.add_parser("campaign", help=summary, description=summary).add_subparsers(
        title="commands", metavar="COMMAND", required=True
    )

    def add(name: str, handler: Any, summary: str, *runs: str) -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=summary, description=summary)
        parser.set_defaults(handler=handler)
        parser.add_argument(
            "--runs",
            type=lambda text: Path(text).expanduser(),
            default=Path("runs"),
            metavar="FOLDER",
            help="where the runs are kept (default: runs)",
        )
        for run in runs:
            parser.add_argument(run, metavar=run.upper(), help=_RUN_HELP)
        for option in ("key", "event") if runs else ():
            parser.add_argument(
                f"--{option}",
                action="append",
                type=_pair,
                default=[],
                metavar="OURS=YOURS",
                help=f"how your files spell one {option}; may be repeated",
            )
        return parser

    run = add("run", _run, "play a policy through the synthetic arena's levels, under the monitor")
    run.add_argument("name", metavar="NAME", help="a new name, for the folder NAME.validation")
    run.add_argument(
        "--policy",
        metavar="PATH",
        help="a saved policy, or 'scripted' (default: the resumed save's, or else scripted)",
    )
    run.add_argument(
        "--resume", metavar="SAVE", help="start from a .sav file, or a run's latest playable one"
    )
    for flag, text in {
        "--seed": "of the levels (default: 0)",
        "--level": "the first level (default: 1)",
        "--lives": "default: 3",
        "--frames": "stop after this many frames",
        "--stop-at-level": "stop on reaching this level",
    }.items():
        run.add_argument(flag, type=int, metavar="N", help=text)
    for name, (kind, text) in _THRESHOLD_FLAGS.items():
        run.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    run.add_argument(
        "--minimum-free-gb", type=float, metavar="N", help="disk space to leave (default: 10)"
    )

    add("slowdowns", _slowdowns, "list each period of slow decisions", "run")
    checkpoints = add("checkpoints", _checkpoints, "list a run's saves", "run")
    checkpoints.add_argument(
        "--before",
        metavar="FRAME|boss|shop",
        help="print only the path of the latest playable save before this",
    )
    checkpoints.add_argument("--level", type=int, help="which level's boss or shop (default: last)")
    profile = add("profile", _profile, "show decision times and the slowest frames", "run")
    profile.add_argument("--from-frame", type=int, metavar="N")
    profile.add_argument("--to-frame", type=int, metavar="N")
    profile.add_argument("--top", type=int, default=10, metavar="N", help="default: 10")
    profile.add_argument("--timings", metavar="FILE", help="an offline pass's .timings.jsonl")
    compare = add(
        "compare",
        _compare,
        "say what regressed; exit with 1 if anything did",
        "baseline",
        "candidate",
    )
    compare.add_argument(
        "--tolerance",
        type=float,
        default=0.1,
        metavar="FRACTION",
        help="the rise allowed in damage, frames and times (default: 0.1)",
    )


def _pair(text: str) -> tuple[str, str]:
    ours, _, yours = text.partition("=")
    if not yours:
        raise argparse.ArgumentTypeError(f"write OURS=YOURS, such as frame=tick, not {text!r}")
    return ours, yours


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _run(arguments: argparse.Namespace) -> int:
    from rltoolkit.games.ntt.sim.campaign import ArenaCampaign
    from rltoolkit.games.xenon.driver import Settings, run_campaign
    from rltoolkit.games.xenon.monitoring import Thresholds
    from rltoolkit.games.xenon.runs import save_to_resume

    start = _given(arguments, "seed", "level", "lives")
    if arguments.resume and start:
        raise ValueError(f"A save has its own {next(iter(start))}; leave that out with --resume.")
    settings = Settings(
        **_given(arguments, "frames", "stop_at_level", "minimum_free_gb"),
        thresholds=Thresholds(**_given(arguments, *_THRESHOLD_FLAGS)),
    )
    resume = save_to_resume(arguments.resume, arguments.runs) if arguments.resume else None
    begin = partial(ArenaCampaign, policy=arguments.policy, resume=resume, **start)
    say = partial(print, flush=True)
    reason = run_campaign(arguments.runs, arguments.name, begin, settings, say)
    print(f"Stopped: {reason}.")
    return _EXIT_STATUS.get(reason, 0)


def _open(arguments: argparse.Namespace, run: str) -> Episode:
    from rltoolkit.games.xenon import Xenon
    from rltoolkit.games.xenon.runs import open_run

    game = Xenon(keys=dict(arguments.key), events=dict(arguments.event))
    return open_run(run, arguments.runs, game)


def _show(table: pd.DataFrame, if_empty: str) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.2f}".removesuffix(".00")
        return "-" if value is None else printable(value)

    columns = {name: table[name].to_numpy(object, na_value=None) for name in table}
    cells = table.assign(**{name: list(map(cell, values)) for name, values in columns.items()})
    print(if_empty if table.empty else cells.to_string(index=False))


def _slowdowns(arguments: argparse.Namespace) -> None:
    from rltoolkit.games import xenon

    _show(xenon.slowdowns(_open(arguments, arguments.run)), "No slowdowns.")


def _checkpoints(arguments: argparse.Namespace) -> None:
    from rltoolkit.games import xenon
    from rltoolkit.games.xenon.runs import full_path

    run, moment = _open(arguments, arguments.run), arguments.before
    if moment is None:
        saves = xenon.checkpoints(run)
        if arguments.level is not None:
            saves = saves[saves["level"].isin([arguments.level])]
        print(f"In {printable(full_path(run, ''))}:")
        _show(saves, "No checkpoints.")
        return
    moment = int(moment) if moment.isdecimal() else moment
    if (path := xenon.checkpoint_before(run, moment, level=arguments.level)) is None:
        raise ValueError(f"{run.name} has no playable save before {moment}.")
    print(printable(full_path(run, path)))


def _profile(arguments: argparse.Namespace) -> None:
    from rltoolkit.games import xenon

    run, frames = _open(arguments, arguments.run), (arguments.from_frame, arguments.to_frame)
    _show(xenon.profile(run, *frames, timings=arguments.timings).reset_index(), "")
    print("\nSlowest frames:")
    slowest = xenon.hotspots(run, *frames, top=arguments.top, timings=arguments.timings)
    _show(slowest, "None was measured in that range.")


def _compare(arguments: argparse.Namespace) -> int:
    from rltoolkit.games import xenon
    from rltoolkit.games.xenon.runs import full_path

    baseline, candidate = (_open(arguments, r) for r in (arguments.baseline, arguments.candidate))
    table = xenon.compare(baseline, candidate, tolerance=arguments.tolerance)
    worse, unknown = table[table["regressed"].fillna(False)], table[table["regressed"].isna()]
    if len(unknown) == len(table):
        raise ValueError(f"Nothing in {baseline.name} and {candidate.name} could be compared.")
    _show(
        worse.drop(columns="regressed"), f"No regression in {len(table) - len(unknown)} measures."
    )
    if len(unknown):
        print(f"Could not tell: {', '.join(unknown['measure'].unique())}.")
    if len(saves := worse.sort_values("frame")["resume_from"].dropna()):
        save = printable(full_path(candidate, saves.iloc[0]))
        print(f"To see the first of them, resume from {save}")
    return int(len(worse) > 0)
