"""One replay for each content, however many files hold it, and ids that outlast a move.

``_ids`` has a row for each id and each content that it has stood for. Its ``status`` is:

- ``listed``: it is in ``replays``. Of several copies, this is the first in reading order.
- ``copy``: another is listed for it, and ``errors`` says so.
- ``pending``: the listed one has changed or gone, so its file must be read again.
- ``former``: its file has changed or gone. The row remains so that links still lead somewhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import duckdb
import pyarrow as pa

from rltoolkit.index.database import Connection
from rltoolkit.index.paths import is_as_indexed, on_disk
from rltoolkit.index.rows import Replay
from rltoolkit.index.schema import LIKENESS
from rltoolkit.loading.discovery import reading_order

_CONTENT = pa.schema({"content": pa.string()})


def choose_listed(connection: Connection, replays: Sequence[Replay]) -> list[str]:
    """Turn into copies those whose content is listed, and return the ids that must make way."""
    replays = [replay for replay in replays if replay.content]
    connection.register("_contents", pa.table([[r.content for r in replays]], schema=_CONTENT))
    holders = connection.execute("""
        SELECT content, replay, path, state FROM _ids LEFT JOIN _files USING (path)
        WHERE status = 'listed' AND content IN (FROM _contents)
    """).fetchall()
    firsts = {content: path for content, _, path, state in holders if is_as_indexed(path, state)}
    winners = set()
    for replay in sorted(replays, key=lambda replay: reading_order(replay.facts["path"])):
        path, first = replay.facts["path"], firsts.get(replay.content)
        if first and reading_order(first) <= reading_order(path):
            replay.become_copy(first)
        else:
            firsts[replay.content] = path
            winners.add(replay.content)
    return [replay for content, replay, *_ in holders if content in winners]


def link_to_first_version(connection: Connection) -> list[str]:
    """Give the ids of a version 1 index the content of the ``_incoming`` ids that look alike.

    Returns the paths of those that have evidently been moved.
    """
    found = connection.execute(f"""
        SELECT old.replay, new.content, old.name, old.path, 'former'
        FROM _incoming new JOIN replays r USING (replay) JOIN _ids old ON old.content = {LIKENESS}
        WHERE old.replay <> new.replay
            AND (old.name = new.name OR old.path = new.path OR r.started IS NOT NULL)
    """).fetchall()
    if found:
        connection.executemany("INSERT INTO _ids SELECT ?, ?, ?, ?, ? EXCEPT FROM _ids", found)
    return [path for _, _, _, path, _ in found if not on_disk(path)]


def current_id(connection: Connection, replay: str) -> str | None:
    """The id in ``replays`` of what ``replay`` stands or stood for; None if it is not there."""
    found = connection.execute("SELECT replay FROM replays WHERE replay = ?", [replay]).fetchone()
    # A file that was moved and has since grown is known by its name.
    query = """
        SELECT new.replay FROM _ids old JOIN _ids new USING (content)
        WHERE old.replay = ? AND new.replay IN (SELECT replay FROM replays)
            AND (new.status = 'listed' OR new.name = old.name)
        ORDER BY new.status = 'listed' DESC, old.rowid DESC
    """
    with suppress(duckdb.CatalogException):  # Version 1, which only writing upgrades.
        found = found or connection.execute(query, [replay]).fetchone()
    return found[0] if found else None
