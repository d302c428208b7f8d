"""``rltoolkit serve``."""

import argparse
import logging
from typing import Any

from rltoolkit.cli.index import INDEX_HELP


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="browse indexed replays in a web browser",
        description="Serve the replay browser to this machine only, until Ctrl+C.",
    )
    parser.add_argument("--index", metavar="PATH", help=INDEX_HELP)
    parser.add_argument("--port", type=int, default=5000, help="default: 5000; 0 picks a free one")
    parser.set_defaults(handler=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from werkzeug.serving import make_server

    from rltoolkit.index import Index
    from rltoolkit.web.app import create_app

    if not 0 <= arguments.port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {arguments.port}.")
    index = Index(arguments.index)
    try:
        index.sql("SELECT 1")
    except (FileNotFoundError, TimeoutError) as error:  # Both can pass while the server runs.
        print(error)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", arguments.port, create_app(index), threaded=True)
    print(f"Serving {index.path} at http://127.0.0.1:{server.port} (Ctrl+C stops it)", flush=True)
    server.serve_forever()
