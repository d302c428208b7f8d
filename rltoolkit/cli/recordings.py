"""``rltoolkit info``, ``sample`` and ``convert``."""

import argparse
import shutil
from pathlib import Path
from typing import Any

import rltoolkit as rl
from rltoolkit.cli.printing import print_rows


def add_source(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help=f"files, folders, zips, tars or globs (default: {default})",
    )
    parser.add_argument("--game", help="read only this game's recordings")
    parser.add_argument("--strict", action="store_true", help="stop at the first problem")


def scan_source(arguments: argparse.Namespace, sample_game: str = "ntt") -> Any:
    """The episodes under the paths, or else the sample's."""
    if not arguments.paths:
        game = arguments.game or sample_game
        print(f"No path was given, so this is the synthetic {game} sample.\n", flush=True)
        return rl.scan(rl.sample(game))
    return rl.scan(arguments.paths, game=arguments.game, strict=arguments.strict)


def add_commands(commands: Any) -> None:
    info = commands.add_parser("info", help="list the episodes in recordings, and their problems")
    add_source(info, "the synthetic sample")
    info.set_defaults(handler=_info)

    sample = commands.add_parser("sample", help="make a synthetic sample and print its folder")
    sample.add_argument("game", nargs="?", default="ntt", help="ntt, altitude, battle or xenon")
    sample.add_argument("--out", type=Path, metavar="FOLDER", help="copy it to this new folder")
    sample.set_defaults(handler=_sample)

    convert = commands.add_parser("convert", help="write recordings as .npz or Parquet")
    add_source(convert, "the synthetic sample")
    convert.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    convert.add_argument("--to", choices=("npz", "parquet"), default="npz")
    convert.add_argument("--delay", type=int, default=0, help="steps from a state to its input")
    convert.set_defaults(handler=_convert)


def _info(arguments: argparse.Namespace) -> None:
    episodes = scan_source(arguments)
    games: dict[str, list[dict[str, Any]]] = {}
    for facts in episodes._reading.gather(lambda _, episode: episode._facts()):
        games.setdefault(facts["game"], []).append(facts)
    for rows in games.values():
        print_rows(rows)
    for problem in episodes.problems:
        print(problem)


def _sample(arguments: argparse.Namespace) -> None:
    folder = rl.sample(arguments.game)
    print(shutil.copytree(folder, arguments.out) if arguments.out else folder)


def _convert(arguments: argparse.Namespace) -> None:
    paths = rl.convert(
        scan_source(arguments), arguments.out, to=arguments.to, delay=arguments.delay
    )
    print(f"Wrote {len(paths):,} episode{'s' * (len(paths) != 1)} to {arguments.out}")
