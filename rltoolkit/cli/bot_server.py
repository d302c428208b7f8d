"""``rltoolkit bot-server``: the synthetic stand-in for Altitude's bot server."""

import argparse
import os
import signal
from pathlib import Path
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "bot-server",
        help="serve a synthetic stand-in for Altitude's bot server",
        description="Serve a synthetic stand-in for Altitude over the bot server's FIFO protocol. "
        "With no configuration, two scripted pilots play one recorded match.",
    )
    parser.add_argument(
        "config",
        nargs="?",
        default=os.environ.get("SERVER_CONFIG") or None,
        help="the XML configuration (default: $SERVER_CONFIG)",
    )
    parser.add_argument(
        "--runtime",
        type=Path,
        default=os.environ.get("SERVER_RUNTIME") or None,
        help="the folder with the FIFOs `command` and `update` (default: $SERVER_RUNTIME)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(os.environ.get("ALTI_HOME") or ".") / "recordings",
        help="the folder for replays (default: recordings, in $ALTI_HOME or else here)",
    )
    parser.add_argument("--seed", type=int, default=0, help="picks the map and the luck")
    parser.add_argument("--ticks", type=int, help="stop after this many, at 30 a second")
    parser.set_defaults(handler=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from rltoolkit.games.altitude.bot.config import BotConfig
    from rltoolkit.games.altitude.sim.server import EXHIBITION, serve

    if arguments.seed < 0 or (arguments.ticks is not None and arguments.ticks < 1):
        raise ValueError("--seed must be 0 or more, and --ticks 1 or more.")
    config = BotConfig.read(arguments.config) if arguments.config else EXHIBITION
    # Being terminated then finishes the replay, as Ctrl+C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        recordings = arguments.out.expanduser()
        match, path = serve(config, arguments.runtime, recordings, arguments.seed, arguments.ticks)
    finally:
        signal.signal(signal.SIGTERM, previous)
    red, blue = match.score.values()
    print(f"Played {match.tick + 1:,} ticks of a synthetic match: red {red}, blue {blue}.")
    if path:
        print(f"Recorded {path}")
