"""``rltoolkit index``."""

import argparse
from contextlib import ExitStack
from typing import Any

from rltoolkit._extras import import_extra

INDEX_HELP = "the index's file (default: index.duckdb in the folder DATA_DIR, or else in data)"


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "index",
        help="add recordings to a DuckDB index",
        description="Add recordings to a DuckDB index. Unchanged files are skipped, changed ones "
        "are replaced, and broken ones are listed in its table errors.",
    )
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="files, folders, zips or globs (default: the folder that the default index is in)",
    )
    parser.add_argument("--index", metavar="PATH", help=INDEX_HELP)
    parser.add_argument("--game", help="index only this game's files")
    parser.add_argument("--prune", action="store_true", help="forget files that have gone")
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="read on this Dask cluster, whose workers must see the files at the same paths",
    )
    parser.set_defaults(handler=_index)


def _index(arguments: argparse.Namespace) -> None:
    from rltoolkit.index import Index

    index = Index(arguments.index)
    if arguments.sources or not arguments.prune:
        with ExitStack() as stack:
            executor = None
            if arguments.scheduler:
                distributed = import_extra("distributed", "dask")
                client = stack.enter_context(distributed.Client(arguments.scheduler))
                executor = client.get_executor(pure=False)
            sources = arguments.sources or Index().path.parent
            added = index.add(sources, game=arguments.game, executor=executor)
        print(
            f"{index.path}: {added.replays:,} indexed ({added.replaced:,} replaced), "
            f"{added.skipped:,} unchanged, {added.failed:,} unreadable"
        )
    if arguments.prune:
        print(f"{index.path}: {index.prune():,} forgotten")
