"""Committing in batches. A recording's old rows go and its new ones come in one transaction."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from rltoolkit.index.database import Connection
from rltoolkit.index.rows import Rows
from rltoolkit.index.schema import GAME_TABLES, TABLES

# A commit costs about as much as a few replays. These bound the memory held between commits,
# the time that readers are kept waiting, and the work that a crash can lose.
_BATCH_RECORDINGS = 256
_BATCH_BYTES = 16 << 20
_BATCH_SECONDS = 3.0


def batches(results: Iterable[Rows]) -> Iterator[list[Rows]]:
    """``results`` in groups. What was read before an error or Ctrl+C still comes out first."""
    batch: list[Rows] = []
    size, started = 0, time.monotonic()
    try:
        for rows in results:
            batch.append(rows)
            size += sum(table.nbytes for tables in rows.tables.values() for table in tables)
            full = len(batch) >= _BATCH_RECORDINGS or size >= _BATCH_BYTES
            if full or time.monotonic() - started >= _BATCH_SECONDS:
                yield batch
                batch, size, started = [], 0, time.monotonic()
    except (Exception, KeyboardInterrupt):
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def write(connection: Connection, batch: Sequence[Rows]) -> int:
    """Store ``batch`` in place of what it supersedes. Returns how many replays it replaced."""
    paths = [path for rows in batch for path in rows.paths]
    replays = [replay for rows in batch for replay in rows.replays]
    replaced = remove(connection, paths, replays)
    for table in TABLES:
        if parts := [part for rows in batch for part in rows.tables.get(table, ())]:
            connection.register("incoming", pa.concat_tables(parts).combine_chunks())
            connection.execute(f"INSERT INTO {table} FROM incoming")
    return replaced


def remove(connection: Connection, paths: Sequence[str], replays: Sequence[str] = ()) -> int:
    """Delete these replays, and all that came from recordings with these files. Counts replays."""
    connection.register("given_paths", pa.table({"path": pa.array(paths, pa.string())}))
    connection.register("given_replays", pa.table({"replay": pa.array(replays, pa.string())}))
    connection.execute("""
        CREATE TEMP TABLE old_paths AS FROM given_paths UNION SELECT path FROM _files
        WHERE stamp IN (SELECT stamp FROM _files SEMI JOIN given_paths USING (path));

        CREATE TEMP TABLE old_replays AS SELECT replay, path FROM replays
        WHERE path IN (FROM old_paths) OR replay IN (FROM given_replays);

        DELETE FROM errors WHERE path IN (FROM old_paths);
        DELETE FROM _files WHERE path IN (FROM old_paths UNION SELECT path FROM old_replays);
    """)
    ((count,),) = connection.execute("SELECT count(*) FROM old_replays").fetchall()
    # Adding new files, the usual case, must not cost a pass over the large tables.
    for table in ("replays", *GAME_TABLES, "errors") if count else ():
        connection.execute(f"DELETE FROM {table} WHERE replay IN (SELECT replay FROM old_replays)")
    return int(count)
