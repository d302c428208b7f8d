"""``rltoolkit index``."""

import argparse
import warnings
from contextlib import ExitStack
from typing import Any

from rltoolkit._extras import import_extra
from rltoolkit.errors import DataWarning, FormatError, printable

INDEX_HELP = "the index's file (default: index.duckdb in the folder DATA_DIR, or else in data)"


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "index",
        help="add recordings to a DuckDB index",
        description="Add recordings to a DuckDB index. Unchanged files are skipped, changed ones "
        "are replaced, deleted ones are forgotten, and broken ones are listed in its table errors.",
    )
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="files, folders, zips, tars or globs (default: the default index's folder)",
    )
    parser.add_argument("--index", metavar="PATH", help=INDEX_HELP)
    parser.add_argument("--game", help="index only this game's files")
    parser.add_argument(
        "--prune",
        action="store_true",
        help="do the same for every other indexed file, also in folders that are empty or gone",
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="read on this Dask cluster, whose workers must see the files at the same paths",
    )
    parser.set_defaults(handler=_index)


def _index(arguments: argparse.Namespace) -> None:
    from rltoolkit._files.listing import matches_of
    from rltoolkit.index import Index

    index = Index(arguments.index)
    if not arguments.prune:
        _add(index, arguments.sources or [Index().path.parent], arguments)
        return
    # A source that is now empty or gone is just what pruning is for.
    present = [source for source in arguments.sources if matches_of(source)]
    refusals: list[FormatError] = []
    for sources in present, [source for source in arguments.sources if source not in present]:
        try:
            if sources:
                _add(index, sources, arguments)
        except FormatError as error:
            refusals.append(error)
    forgotten = index.prune() if index.path.exists() or not refusals else 0
    if refusals and not forgotten:
        raise refusals[0]
    for refusal in refusals:
        warnings.warn(str(refusal), DataWarning, stacklevel=1)
    print(printable(f"{index.path}: {forgotten:,} forgotten"))


def _add(index: Any, sources: list[Any], arguments: argparse.Namespace) -> None:
    with ExitStack() as stack:
        executor = None
        if arguments.scheduler:
            distributed = import_extra("distributed", "dask")
            client = stack.enter_context(distributed.Client(arguments.scheduler))
            executor = client.get_executor(pure=False)
        added = index.add(sources, game=arguments.game, executor=executor)
    print(
        f"{printable(index.path)}: {added.replays:,} indexed ({added.replaced:,} replaced), "
        f"{added.skipped:,} unchanged, {added.failed:,} unreadable"
        + f", {added.forgotten:,} forgotten"
        * bool(added.forgotten)
    )
