"""Committing in batches. A recording's old rows go and its new ones come in one transaction."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rltoolkit.errors import Problem
from rltoolkit.index import copies
from rltoolkit.index.database import Connection
from rltoolkit.index.game_tables import Layout, table_names
from rltoolkit.index.paths import storable
from rltoolkit.index.rows import Rows
from rltoolkit.index.schema import ARROW_SCHEMAS, quoted
from rltoolkit.loading.discovery import DUPLICATE_PLACE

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
    layout = Layout(connection)
    for replay in replays:
        replay.tables = layout.admit(replay.tables, replay.report)
    paths = [path for rows in batch for path in rows.paths]
    replaced = _remove(connection, paths, [replay.id for replay in replays])
    if displaced := copies.choose_listed(connection, replays):
        replaced += _unlist(connection, displaced)
    for name, table in _tables_of(batch):
        connection.register("_incoming", table.combine_chunks())
        if name == "_ids":
            connection.execute("""DELETE FROM _ids USING _incoming new
                WHERE _ids.replay = new.replay AND _ids.content = new.content""")
        connection.execute(f"INSERT INTO {quoted(name)} BY NAME FROM _incoming")
        if name == "_ids" and (moved := copies.link_to_first_version(connection)):
            replaced += _remove(connection, moved, [])
    return replaced


def _tables_of(batch: Sequence[Rows]) -> Iterator[tuple[str, pa.Table]]:
    """Each table that gains rows. ``_ids`` comes after ``replays``."""
    parts = defaultdict(list)
    records: dict[str, list[dict[str, Any]]] = {name: [] for name in ARROW_SCHEMAS}
    for rows in batch:
        for replay in rows.replays:
            if replay.listed:
                records["replays"].append(replay.facts | {"problems": len(replay.problems)})
                for name, table in replay.tables.items():
                    ids = pa.repeat(replay.id, len(table))
                    parts[name].append(table.set_column(0, "replay", ids))
            if replay.content:
                status = "listed" if replay.listed else "copy"
                records["_ids"].append(replay.facts | {"content": replay.content, "status": status})
            owner = replay.id if replay.listed else None
            records["errors"] += _errors(replay.problems, owner, replay.facts["path"])
        records["errors"] += _errors(rows.failures, None, next(iter(rows.paths), None))
        retry = {"state": None} if rows.worth_retrying else {}
        records["_files"] += [file | retry for file in rows.files]
    for name, tables in parts.items():
        yield name, pa.concat_tables(tables, promote_options="permissive")
    for name, listed in records.items():
        if listed:
            yield name, pa.Table.from_pylist(listed, ARROW_SCHEMAS[name])


def _errors(
    problems: Sequence[Problem], replay: str | None, path: str | None
) -> list[dict[str, Any]]:
    columns = "file", "place", "reason", "lost", "remedy"
    texts = (map(storable, (p.file, p.place, p.what, p.lost, p.remedy)) for p in problems)
    owner = {"replay": replay, "path": path}
    return [dict(zip(columns, text, strict=True)) | owner for text in texts]


def _remove(connection: Connection, paths: Sequence[str], replays: Sequence[str]) -> int:
    """Delete these replays, and all that came from recordings with these files. Counts replays."""
    _register(connection, "_given_paths", "path", paths)
    _register(connection, "_given_replays", "replay", replays)
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE _old_paths AS FROM _given_paths UNION SELECT path FROM _files
        WHERE stamp IN (SELECT stamp FROM _files SEMI JOIN _given_paths USING (path))
    """)
    gone = "(path IN (FROM _old_paths) OR replay IN (FROM _given_replays))"
    old = connection.execute(f"SELECT replay FROM replays WHERE {gone}").fetchall()
    # An episode from memory leaves no stamp on its file, which may have changed since.
    connection.execute(f"""
        DELETE FROM _files
        WHERE path IN (FROM _old_paths UNION SELECT path FROM replays WHERE {gone});
        DELETE FROM errors WHERE path IN (FROM _old_paths) OR (place = '{DUPLICATE_PLACE}'
            AND path IN (SELECT path FROM _ids WHERE status <> 'former' AND {gone}))
    """)
    count = _unlist(connection, [replay for (replay,) in old])
    connection.execute(f"UPDATE _ids SET status = 'former' WHERE status <> 'former' AND {gone}")
    return count


def _unlist(connection: Connection, replays: Sequence[str]) -> int:
    """Delete their rows, and have them and their copies read again. Counts them."""
    if not replays:  # Adding new files, the usual case, must not cost a pass over large tables.
        return 0
    _register(connection, "_old_replays", "replay", replays)
    for table in "replays", *table_names(connection), "errors":
        connection.execute(f"DELETE FROM {quoted(table)} WHERE replay IN (FROM _old_replays)")
    connection.execute("""
        UPDATE _ids SET status = 'pending' WHERE status <> 'former' AND content IN (
            SELECT content FROM _ids WHERE status = 'listed' AND replay IN (FROM _old_replays)
        )
    """)
    return len(replays)


def _register(connection: Connection, name: str, column: str, texts: Sequence[str]) -> None:
    connection.register(name, pa.table({column: pa.array(texts, pa.string())}))
