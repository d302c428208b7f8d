"""``rltoolkit train`` and ``evaluate``."""

import argparse
import sys
import textwrap
import warnings
from pathlib import Path
from typing import Any

import rltoolkit as rl
from rltoolkit.cli.printing import print_table
from rltoolkit.cli.recordings import add_source, scan_source
from rltoolkit.errors import printable

# A table each, so that a score stands beside its baselines and no line wraps.
_SCORES = (
    ("accuracy", "majority", "repeat_last", "change_accuracy", "majority_change_accuracy", "error"),
    ("nll", "habit_nll", "repeat_last_nll", "majority_nll"),
)
_DELAY_BASES = {
    "peak": "The delay is a clear peak in the player's reactions.",
    "hump": "The player's reaction time varies, and the delay is its quick end.",
    "assumed": "The recordings do not show the delay, so it is assumed. --delay sets it.",
}


def _steps_or_auto(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError("give a number of steps, or auto")
    return text if text == "auto" else int(text)


def add_commands(commands: Any) -> None:
    train = commands.add_parser("train", help="audit recordings, clone a policy and score it")
    add_source(train, "the synthetic sample")
    train.add_argument(
        "--out", type=Path, metavar="FOLDER", help="keep the run and its policy here"
    )
    train.add_argument("--resume", action="store_true", help="go on with the run in --out")
    train.add_argument("--delay", type=_steps_or_auto, default="auto", help="steps (default: auto)")
    train.add_argument("--history", type=int, default=1, help="states in an observation")
    train.add_argument("--epochs", type=int, help="the most passes over the data")
    train.add_argument("--seed", type=int, default=0)
    train.add_argument("--device", help="cpu or cuda (default: cuda if there is one)")
    train.set_defaults(handler=_train)

    evaluate = commands.add_parser("evaluate", help="score a saved policy on recordings")
    evaluate.add_argument("policy", type=Path, metavar="POLICY", help="a policy's or run's folder")
    add_source(evaluate, "the synthetic sample")
    evaluate.add_argument("--env", help="play in this Gymnasium environment, and print the return")
    evaluate.add_argument("--episodes", type=int, default=10, help="how many to play with --env")
    evaluate.set_defaults(handler=_evaluate)


def _print_wrapped(text: str, indent: str = "") -> None:
    print(textwrap.fill(printable(text), 100, initial_indent=indent, subsequent_indent=indent * 2))


def _print_scores(policy: Any, data: Any, findings: Any = None) -> None:
    with warnings.catch_warnings(action="ignore", category=rl.DataWarning):  # explain tells them.
        scores = rl.evaluate(policy, data)
    used = scores[scores["changes"] > 0] if scores["changes"].any() else scores
    for columns in _SCORES:
        print_table(used.filter(columns))
    print("majority always gives the commonest action, and repeat_last the one before.")
    print("change_accuracy counts only steps where the action changes.")
    print("nll is its surprise at the player's action, and habit_nll the same without the state.")
    for paragraph in rl.explain(policy, data, findings=findings).splitlines():
        print()
        _print_wrapped(paragraph)


def _print_findings(findings: Any) -> None:
    """Heads of which a check says the same, such as those never used, share a line."""
    print(f"Audit: {findings['flagged'].sum()} of {len(findings)} checks are flagged.")
    flagged = findings[findings["flagged"]].groupby(["check", "detail"], sort=False)["head"]
    for (check, detail), heads in flagged:
        _print_wrapped(f"{check} {', '.join(heads.dropna())}".strip() + f": {detail}", "  ")
    sys.stdout.flush()


def _train(arguments: argparse.Namespace) -> None:
    from rltoolkit.bc.run import stored_config  # It loads torch.

    delay = arguments.delay
    if delay == "auto" and arguments.resume and arguments.out:
        # Another release may have estimated it otherwise.
        delay = stored_config(arguments.out.expanduser()).get("delay", delay)
    version = None
    if arguments.resume and arguments.out and (arguments.out.expanduser() / "best").is_dir():
        version = rl.load_policy(arguments.out).spec.version
    options = {"delay": delay, "history": arguments.history, "feature_version": version}
    data = rl.featurize(scan_source(arguments), **options)
    print(repr(data)[1:-1])
    print(f"{_DELAY_BASES[data.delay_basis]}\n" if data.delay_basis else "", flush=True)
    train, val = data.split(0.2, seed=arguments.seed)
    findings = rl.audit(train, val)
    _print_findings(findings)
    run = rl.clone(
        train,
        val,
        epochs=arguments.epochs,
        seed=arguments.seed,
        device=arguments.device,
        folder=arguments.out,
        resume=arguments.resume,
    )
    if run.stopped == "interrupted":
        if arguments.out:
            print(f"Add --resume to go on with the run in {printable(arguments.out)}")
        raise KeyboardInterrupt
    print(f"\n{repr(run)[1:-1]}\n{printable(repr(run.policy)[1:-1])}")
    print(f"\nScores on {len(val):,} held-out examples:")
    _print_scores(run.policy, val, findings)
    print()
    print(f"The run is in {arguments.out}" if arguments.out else "Pass --out FOLDER to keep it.")


def _evaluate(arguments: argparse.Namespace) -> None:
    policy = rl.load_policy(arguments.policy)
    if arguments.paths or not arguments.env:
        _print_scores(policy, rl.featurize(scan_source(arguments, policy.spec.game), like=policy))
    if arguments.env:
        returns = rl.rollout(policy, arguments.env, episodes=arguments.episodes).summary()["return"]
        spread = f"from {returns.min():.1f} to {returns.max():.1f}"
        print(f"Mean return over {len(returns)} episodes: {returns.mean():.1f} ({spread})")
