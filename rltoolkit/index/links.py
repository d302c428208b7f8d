"""From an id that a replay once had to the one that it has now.

An id comes from content, so it changes only if a file grows or loses a part, which ``_parts``
shows, or if it is read in another way, which ``_former_ids`` notes.
"""

from __future__ import annotations

from collections.abc import Sequence

from rltoolkit.index.database import Connection, register
from rltoolkit.index.schema import LIKENESS

# Up to the wholes and then down once, but never up again: two runs may share their beginning.
_PRESENT = """
WITH RECURSIVE up(given, replay) AS (
    SELECT replay, replay FROM _asked
    UNION
    SELECT given, whole FROM (FROM _parts UNION ALL SELECT former, replay FROM _former_ids)
    JOIN up ON up.replay = part
)
SELECT given, first(replay ORDER BY replay = given DESC, is_whole DESC, size DESC, replay) FROM (
    SELECT *, true AS is_whole FROM up
    UNION ALL SELECT given, part, false FROM up JOIN _parts ON whole = replay
) JOIN replays USING (replay) LEFT JOIN _identities USING (replay)
GROUP BY given
"""


def present_ids(connection: Connection, replays: Sequence[str]) -> dict[str, str]:
    """For those that lead to a row of ``replays``."""
    register(connection, "_asked", replay=replays)
    return dict(connection.execute(_PRESENT).fetchall())


def note_other_readings(connection: Connection) -> None:
    """Link the ``_seen`` episodes to what their files gave before, if those have not changed."""
    connection.execute("""
        INSERT INTO _former_ids (former, replay)
        SELECT old.replay, new.replay
        FROM _seen new JOIN _sightings old USING (path, name) JOIN _files f USING (path)
        WHERE old.replay <> new.replay AND f.state = new.state
        QUALIFY count(*) OVER (PARTITION BY path, name) = 1
        EXCEPT SELECT former, replay FROM _former_ids
    """)


def claim_path_ids(connection: Connection) -> list[str]:
    """Link the ids of format versions 1 and 2 to the ``_seen`` episodes that they stood for.

    Returns those ids. Their rows, where they still have any, are now repeats.
    """
    claimed = connection.execute(f"""
        UPDATE _former_ids old SET replay = r.replay FROM _seen r
        WHERE old.replay IS NULL AND old.likeness = {LIKENESS} AND (
            r.started IS NOT NULL OR old.name = r.name OR old.path = r.path
            OR split_part(old.state, ' ', 1) = split_part(r.state, ' ', 1)
        )
        RETURNING former
    """).fetchall()
    return [former for (former,) in claimed]
