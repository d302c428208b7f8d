"""Committing in batches. A recording's old rows go and its new ones come in one transaction."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rltoolkit.errors import Problem
from rltoolkit.index.database import Connection
from rltoolkit.index.game_tables import Layout, table_names
from rltoolkit.index.rows import Rows, storable
from rltoolkit.index.schema import ARROW_SCHEMAS, quoted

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
            size += sum(table.nbytes for each in rows.replays for table in each.tables.values())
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
    replays = [replay for rows in batch for replay in rows.replays]
    layout, parts = Layout(connection), defaultdict(list)
    for replay in replays:
        for name, table in replay.tables.items():
            if (admitted := layout.admit(name, table, replay.report)) is not None:
                ids = pa.repeat(replay.id, len(admitted))
                parts[name].append(admitted.set_column(0, "replay", ids))
    paths = [path for rows in batch for path in rows.paths]
    replaced = remove(connection, paths, [replay.id for replay in replays])
    for name, tables in parts.items():
        _insert(connection, name, pa.concat_tables(tables, promote_options="permissive"))
    records: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for rows in batch:
        for replay in rows.replays:
            records["replays"].append(replay.facts | {"problems": len(replay.problems)})
            records["errors"] += _errors(replay.problems, replay.id, replay.facts["path"])
        records["errors"] += _errors(rows.failures, None, next(iter(rows.paths), None))
        retry = {"stamp": None} if rows.worth_retrying else {}
        records["_files"] += [file | retry for file in rows.files]
    for name, listed in records.items():
        _insert(connection, name, pa.Table.from_pylist(listed, ARROW_SCHEMAS[name]))
    return replaced


def _insert(connection: Connection, name: str, table: pa.Table) -> None:
    if len(table):
        connection.register("_incoming", table.combine_chunks())
        connection.execute(f"INSERT INTO {quoted(name)} BY NAME FROM _incoming")


def _errors(
    problems: Sequence[Problem], replay: str | None, path: str | None
) -> list[dict[str, Any]]:
    columns = "file", "place", "reason", "lost", "remedy"
    texts = (map(storable, (p.file, p.place, p.what, p.lost, p.remedy)) for p in problems)
    owner = {"replay": replay, "path": path}
    return [dict(zip(columns, text, strict=True)) | owner for text in texts]


def remove(connection: Connection, paths: Sequence[str], replays: Sequence[str] = ()) -> int:
    """Delete these replays, and all that came from recordings with these files. Counts replays."""
    connection.register("_given_paths", pa.table({"path": pa.array(paths, pa.string())}))
    connection.register("_given_replays", pa.table({"replay": pa.array(replays, pa.string())}))
    connection.execute("""
        CREATE TEMP TABLE _old_paths AS FROM _given_paths UNION SELECT path FROM _files
        WHERE stamp IN (SELECT stamp FROM _files SEMI JOIN _given_paths USING (path));

        CREATE TEMP TABLE _old_replays AS SELECT replay, path FROM replays
        WHERE path IN (FROM _old_paths) OR replay IN (FROM _given_replays);

        DELETE FROM errors WHERE path IN (FROM _old_paths);
        DELETE FROM _files WHERE path IN (FROM _old_paths UNION SELECT path FROM _old_replays);
    """)
    ((count,),) = connection.execute("SELECT count(*) FROM _old_replays").fetchall()
    # Adding new files, the usual case, must not cost a pass over the large tables.
    for table in ("replays", *table_names(connection), "errors") if count else ():
        connection.execute(
            f"DELETE FROM {quoted(table)} WHERE replay IN (SELECT replay FROM _old_replays)"
        )
    return int(count)
