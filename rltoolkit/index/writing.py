"""Committing in batches. A recording's old rows go and its new ones come in one transaction."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rltoolkit.errors import Problem
from rltoolkit.index import copies, links
from rltoolkit.index.database import Connection, register
from rltoolkit.index.game_tables import Layout, table_names
from rltoolkit.index.paths import storable
from rltoolkit.index.rows import Rows, error_rows
from rltoolkit.index.schema import ARROW_SCHEMAS, quoted
from rltoolkit.loading.discovery import fault_in

_SEEN = pa.schema(
    [*ARROW_SCHEMAS["replays"], *((name, pa.string()) for name in ("rank", "fault", "state"))]
)
_SIGHTED = "SELECT replay FROM _sightings SEMI JOIN _seen USING (replay)"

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


def write(connection: Connection, batch: Sequence[Rows]) -> tuple[list[str], list[Problem]]:
    """Store ``batch`` in place of what it supersedes.

    Returns the ids that made way, and the new reports of copies.
    """
    replays = [replay for rows in batch for replay in rows.replays]
    layout = Layout(connection)
    for replay in replays:
        replay.tables = layout.admit(replay.tables, replay.report)
    states = {file["path"]: file.get("state") for rows in batch for file in rows.files}
    seen = [
        r.facts
        | {"rank": r.rank, "fault": storable(fault_in(r.problems))}
        | {"state": states.get(r.facts["path"])}
        for r in replays
    ]
    connection.register("_seen", pa.Table.from_pylist(seen, _SEEN))
    links.note_other_readings(connection)
    repeats = links.claim_path_ids(connection)
    removed, touched = _remove(connection, [path for rows in batch for path in rows.paths])
    copies.remember(connection, (replay.identity for replay in replays))
    connection.execute("""INSERT INTO _sightings
        SELECT replay, path, name, fault, rank, NULL FROM _seen WHERE rank IS NOT NULL""")
    touched += [replay.id for replay in replays]
    chosen, displaced, duplicates = copies.settle(connection, touched)
    gone = _unlist(connection, [*removed, *displaced, *repeats])
    # An episode that has no file is listed unless a file gives the same.
    sighted = {each for (each,) in connection.execute(_SIGHTED).fetchall()}
    for replay in replays:
        replay.listed = replay.rank in chosen if replay.rank else replay.id not in sighted
    for name, table in _tables_of(batch):
        connection.register("_incoming", table.combine_chunks())
        connection.execute(f"INSERT INTO {quoted(name)} BY NAME FROM _incoming")
    return gone, duplicates


def _tables_of(batch: Sequence[Rows]) -> Iterator[tuple[str, pa.Table]]:
    """Each table that gains rows."""
    parts = defaultdict(list)
    records: dict[str, list[dict[str, Any]]] = {"replays": [], "errors": [], "_files": []}
    for rows in batch:
        for replay in (replay for replay in rows.replays if replay.listed):
            records["replays"].append(replay.facts | {"problems": len(replay.problems)})
            records["errors"] += error_rows(replay.problems, replay.id, replay.facts["path"])
            for name, table in replay.tables.items():
                parts[name].append(table.set_column(0, "replay", pa.repeat(replay.id, len(table))))
        records["errors"] += error_rows(rows.failures, None, next(iter(rows.paths), None))
        retry = {"state": None} if rows.worth_retrying else {}
        records["_files"] += [file | retry for file in rows.files]
    for name, tables in parts.items():
        yield name, pa.concat_tables(tables, promote_options="permissive")
    for name, listed in records.items():
        if listed:
            yield name, pa.Table.from_pylist(listed, ARROW_SCHEMAS[name])


def _remove(connection: Connection, paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """Forget the recordings with these files, and what the ``_seen`` episodes' places held.

    Returns the ids of theirs that are in ``replays``, and then all their ids.
    """
    register(connection, "_given_paths", path=paths)
    gone = "path IN (FROM _old_paths) OR (path, name) IN (SELECT (path, name) FROM _seen)"
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE _old_paths AS FROM _given_paths UNION SELECT path FROM _files
        WHERE stamp IN (SELECT stamp FROM _files SEMI JOIN _given_paths USING (path));
        -- An episode from memory leaves no stamp on its file, which may have changed since.
        DELETE FROM _files WHERE path IN (FROM _old_paths UNION SELECT path FROM _seen);
        DELETE FROM errors WHERE path IN (FROM _old_paths)
    """)
    listed = connection.execute(f"""SELECT replay FROM replays WHERE CASE WHEN path IS NULL
        THEN replay IN (SELECT replay FROM _seen) ELSE {gone} END""").fetchall()
    sighted = connection.execute(f"DELETE FROM _sightings WHERE {gone} RETURNING replay").fetchall()
    return [replay for (replay,) in listed], [replay for (replay,) in sighted]


def _unlist(connection: Connection, replays: Sequence[str]) -> list[str]:
    """Delete their rows, and return those that had any."""
    if not replays:  # Adding new files, the usual case, must not cost a pass over large tables.
        return []
    register(connection, "_old_replays", replay=replays)
    found = connection.execute("SELECT replay FROM replays WHERE replay IN (FROM _old_replays)")
    listed = [replay for (replay,) in found.fetchall()]
    for table in "replays", *table_names(connection), "errors":
        connection.execute(f"DELETE FROM {quoted(table)} WHERE replay IN (FROM _old_replays)")
    return listed
