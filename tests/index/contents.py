import gzip

import pandas as pd

from rltoolkit.games.altitude import Update
from rltoolkit.games.altitude.stream import delimited
from rltoolkit.index.schema import TABLES


def contents(index):
    """Every public table, in an order that does not depend on how it was written."""
    names = [table for table in TABLES if not table.startswith("_")]
    query = " UNION ALL ".join(f"SELECT '{n}' AS name, t::VARCHAR AS row FROM {n} t" for n in names)
    return index.sql(f"FROM ({query}) ORDER BY ALL")


def assert_same_contents(first, second):
    pd.testing.assert_frame_equal(contents(first), contents(second))


def copies(cases, folder, count):
    """A folder of ``count`` replays with three kills each, which differ in a line of chat."""
    folder.mkdir()
    game = (cases / "altitude" / "game.pb").read_bytes()
    for number in range(count):
        chat = Update(duration=0, events=[{"chat": {"message": str(number)}}])
        (folder / f"game-{number}.pb").write_bytes(game + gzip.compress(delimited(chat), mtime=0))
    return folder
