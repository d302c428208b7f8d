"""One replay for each recording, from its fullest copy, however many files hold it.

Every episode of every indexed file is a row of ``_sightings``. If its ``original`` is null it has
rows in ``replays`` and the games' tables; otherwise it has a row in ``errors``. One that lacks what
it should have is *pending*: its file must be read again.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from rltoolkit.errors import Problem
from rltoolkit.identity import Identity
from rltoolkit.index.database import Connection, register
from rltoolkit.index.rows import error_rows
from rltoolkit.index.schema import ARROW_SCHEMAS
from rltoolkit.loading.discovery import DUPLICATE_PLACE, as_duplicate

PENDING = """
SELECT path FROM (FROM _sightings WHERE original IS NULL) ANTI JOIN replays USING (replay, path)
"""

# As in `identity.fullest_copies`, a part is looked for by its least mark.
_LIKELY_PARTS = """
WITH anchored AS (SELECT replay, size, unnest(anchors) AS least FROM _identities)
SELECT part.replay, whole.replay
FROM (FROM _identities SEMI JOIN _new USING (replay)) part JOIN anchored whole USING (least)
WHERE part.size < whole.size
UNION
SELECT part.replay, whole.replay
FROM _identities part JOIN (FROM anchored SEMI JOIN _new USING (replay)) whole USING (least)
WHERE part.size < whole.size
"""

_CHOOSE = """
UPDATE _sightings SET original = nullif(best.rank, _sightings.rank)
FROM (
    SELECT part, first(rank ORDER BY size DESC, rank) AS rank
    FROM (
        SELECT replay AS part, replay AS whole FROM _family
        UNION ALL FROM _parts WHERE part IN (FROM _family)
    ) JOIN _sightings ON replay = whole JOIN _identities USING (replay)
    GROUP BY part
) best
WHERE best.part = _sightings.replay
"""


def remember(connection: Connection, identities: Iterable[Identity]) -> None:
    """Store those that are new, and which of all that were ever stored are parts of which."""
    new = {each.id: each for each in identities}
    register(connection, "_new", replay=list(new))
    for (known,) in connection.execute("FROM _new SEMI JOIN _identities USING (replay)").fetchall():
        del new[known]
    if not new:
        return
    rows = [
        {"replay": each.id, "key": each.key, "size": each.size, "least": each.anchors[0]}
        | {"anchors": each.anchors, "marks": each.marks.tobytes()}
        for each in new.values()
    ]
    connection.register("_new", pa.Table.from_pylist(rows, ARROW_SCHEMAS["_identities"]))
    connection.execute("INSERT INTO _identities FROM _new")
    if likely := connection.execute(_LIKELY_PARTS).fetchall():
        found = new | stored(connection, list({each for pair in likely for each in pair} - {*new}))
        pairs = [(part, whole) for part, whole in likely if found[part].is_part_of(found[whole])]
        register(connection, "_new", part=[p for p, _ in pairs], whole=[w for _, w in pairs])
        connection.execute("INSERT INTO _parts FROM _new")


def stored(connection: Connection, replays: Sequence[str]) -> dict[str, Identity]:
    query = "SELECT replay, key, anchors, marks FROM _identities WHERE replay IN (SELECT unnest(?))"
    rows = connection.execute(query, [replays]).fetchall() if replays else []
    return {
        replay: Identity(replay, key, np.array(anchors), np.frombuffer(marks, "<u4"))
        for replay, key, anchors, marks in rows
    }


def settle(
    connection: Connection, touched: Sequence[str]
) -> tuple[set[str], list[str], list[Problem]]:
    """Choose anew among the copies of these ids and of their parts, and report those left out.

    Returns the ranks of the chosen sightings, the ids in ``replays`` that must make way, and the
    reports that are new.
    """
    register(connection, "_touched", replay=touched)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE _family AS
        FROM _touched UNION SELECT part FROM _parts WHERE whole IN (FROM _touched);
        {_CHOOSE};
        CREATE OR REPLACE TEMP TABLE _kin AS FROM _sightings
        WHERE path IN (SELECT path FROM _sightings SEMI JOIN _family USING (replay))
    """)
    query = (
        "DELETE FROM errors WHERE place = ? AND path IN (SELECT path FROM _kin) RETURNING reason"
    )
    told = {reason for (reason,) in connection.execute(query, [DUPLICATE_PLACE]).fetchall()}
    left_out = connection.execute("""
        SELECT copy.path, copy.name, kept.path, copy.fault, copy.replay = kept.replay
        FROM _kin copy JOIN _sightings kept ON kept.rank = copy.original
    """).fetchall()
    reports = [as_duplicate(*texts, whole=whole) for *texts, whole in left_out]
    if rows := [row for report in reports for row in error_rows([report], None, report.file)]:
        connection.register("_incoming", pa.Table.from_pylist(rows, ARROW_SCHEMAS["errors"]))
        connection.execute("INSERT INTO errors FROM _incoming")
    chosen = connection.execute("SELECT rank FROM _kin WHERE original IS NULL").fetchall()
    displaced = connection.execute("""
        SELECT replay FROM (FROM replays SEMI JOIN _kin USING (replay))
        ANTI JOIN (FROM _sightings WHERE original IS NULL) USING (replay, path, name)
    """).fetchall()
    news = [report for report in reports if report.what not in told]
    return {rank for (rank,) in chosen}, [replay for (replay,) in displaced], news
