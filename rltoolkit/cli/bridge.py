"""``rltoolkit play`` and ``probe``."""

import argparse
import copy
import gc
import textwrap
from pathlib import Path
from typing import Any

import rltoolkit as rl
from rltoolkit.errors import printable

_STEPS_A_LINE = 300


def add_commands(commands: Any) -> None:
    play = commands.add_parser(
        "play",
        help="let a policy play Nuclear Throne Together, and correct it",
        description="Play the real game through the bridge mod. Ctrl+C gives the controls back.",
    )
    play.add_argument("policy", type=Path, metavar="POLICY", help="a policy's or run's folder")
    play.add_argument("--runs", type=int, metavar="N", help="stop after this many")
    play.add_argument("--restart", action="store_true", help="start a new run when one ends")
    play.add_argument(
        "--patience",
        type=float,
        default=120,
        help="end a run after these seconds with no kill or new level",
    )
    play.add_argument("--seed", type=int, help="for the policy's sampling")
    play.add_argument("--push", type=float, default=3, help="as the probe measured (default: 3)")
    play.set_defaults(handler=_play)

    probe = commands.add_parser(
        "probe",
        help="check in the game what the bridge assumes",
        description="Answer the probe mod while it runs, and then explain its report.",
    )
    probe.add_argument("report", nargs="?", type=Path, help="explain this probe.json at once")
    probe.set_defaults(handler=_probe)
    for parser in (play, probe):
        parser.add_argument("--folder", type=Path, help="the mod's data folder (default: found)")
        parser.add_argument(
            "--timeout", type=float, default=300, help="give up after these seconds of silence"
        )


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _timing(figures: dict[str, Any]) -> str:
    if not figures["actions"]:
        return "no action was due"
    return (
        f"round trip {figures['round_trip_ms']:.0f} ms (at worst "
        f"{figures['slowest_round_trip_ms']:.0f}), Python {figures['python_ms']:.1f} ms a step, "
        f"{figures['late']:,} of {figures['actions']:,} actions late"
    )


def _play(arguments: argparse.Namespace) -> None:
    import numpy as np
    import pandas as pd
    import torch

    from rltoolkit.bc.play.loop import Loop
    from rltoolkit.games.ntt.bridge.env import BridgeEnv

    if arguments.runs is not None and arguments.runs < 1:
        raise ValueError(f"--runs must be 1 or more, not {arguments.runs}.")
    options = {
        name: getattr(arguments, name) for name in ("restart", "timeout", "push", "patience")
    }
    with BridgeEnv(arguments.folder, **options) as env:
        policy = rl.load_policy(arguments.policy)
        loop = Loop(env, policy)
        loop.begin(arguments.seed)
        torch.set_num_threads(1)  # The game needs the other cores.
        copy.deepcopy(policy).act(np.zeros(policy.spec.width))  # The first call is slow.
        gc.freeze()  # Looking through all of torch's objects takes several frames.
        runs: list[dict[str, Any]] = []
        try:
            while len(runs) != arguments.runs:
                _say(f"Waiting for a run in {env.folder}")
                loop.reset()
                _play_run(loop, runs)
        finally:
            if runs:
                for line in pd.DataFrame(runs).to_string(index=False).splitlines():
                    _say(line)
                _say(
                    f"To watch these runs, or learn your corrections: rl.load({str(env.folder)!r})"
                )


def _play_run(loop: Any, runs: list[dict[str, Any]]) -> None:
    """It adds its row to ``runs`` however it ends."""
    _say("Playing. Press a key to take over.")
    seat, earned, steps, by_person = loop.seat, 0.0, 0, 0
    try:
        while not loop.over:
            loop.decide()
            loop.advance()
            earned, steps = earned + seat.reward, steps + 1
            by_person += seat.info["played_by"] == "person"
            if steps % _STEPS_A_LINE == 0:
                _say(f"  return {earned:.1f}, {_timing(loop.env.timing())}")
    finally:
        info = seat.info
        ending = info["ending"] or ("the game fell silent" if loop.over else "stopped")
        level = f"{info.get('area')}-{info.get('subarea')}"
        runs.append(
            {
                "run": len(runs) + 1,
                "level": f"{level} loop {info['loops']}" if info.get("loops") else level,
                "kills": info.get("kills"),
                "ending": ending,
                "nearest at the last blow": (ending == "death" and info["threat"]) or "",
            }
        )
        why = ": no kill or new level within --patience" * (ending == "stuck")
        _say(
            f"Run {len(runs)} ({ending}{why}): return {earned:.1f}, and the policy played "
            f"{steps - by_person:,} of {steps:,} steps."
        )
        _say(f"  {_timing(loop.env.timing())}")


def _probe(arguments: argparse.Namespace) -> int:
    from rltoolkit.games.ntt.bridge import probe
    from rltoolkit.games.ntt.install import data_folder

    report = arguments.report and arguments.report.expanduser()
    if report is None:
        folder = data_folder("nt_probe", arguments.folder)
        _say(f"Start a run as Fish, and do as the screen says. Waiting for {folder}")
        probe.attend(folder, arguments.timeout)
        report = folder / probe.REPORT
    findings = list(probe.findings_of(report / probe.REPORT if report.is_dir() else report))
    for trial, verdict, text in findings:
        start = f"{trial:<13}{verdict:<14}"
        lines = textwrap.wrap(text, 100, initial_indent=start, subsequent_indent=" " * len(start))
        for line in lines:
            _say(line)
    return int(any(finding.verdict == "problem" for finding in findings))
