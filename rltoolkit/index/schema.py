"""The index's stored format: its tables and views. ``docs/archives.md`` describes each column."""

from collections.abc import Iterator

import pyarrow as pa

#: Rises whenever a table or a view changes.
FORMAT_VERSION = 3

_SCALAR_TYPES = {
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DOUBLE": pa.float64(),
    "JSON": pa.string(),
    "TIMESTAMP": pa.timestamp("us"),
    "VARCHAR": pa.string(),
}
ARROW_TYPES = _SCALAR_TYPES | {f"{name}[]": pa.list_(kind) for name, kind in _SCALAR_TYPES.items()}
_HAPPENING = "replay VARCHAR, frame BIGINT, actor BIGINT"
_STRETCH = (
    "replay VARCHAR, frame BIGINT, duration BIGINT, actor BIGINT, team VARCHAR, plane VARCHAR"
)

#: The tables that every index has for a game's ``index_tables`` hook, which may add to them.
GAME_TABLES = {
    "players": """replay VARCHAR, actor BIGINT, nick VARCHAR, account VARCHAR, team VARCHAR,
        plane VARCHAR, won BOOLEAN, level BIGINT, ace_rank BIGINT, joined_frame BIGINT,
        left_frame BIGINT, frames_alive BIGINT, kills BIGINT, deaths BIGINT, goals BIGINT,
        assists BIGINT, inputs VARCHAR""",
    "kills": f"""{_HAPPENING}, team VARCHAR, plane VARCHAR, target BIGINT, target_team VARCHAR,
        target_plane VARCHAR, x DOUBLE, y DOUBLE, crash BOOLEAN, team_kill BOOLEAN""",
    "goals": f"""{_HAPPENING}, goal BIGINT, team VARCHAR, plane VARCHAR, x DOUBLE, y DOUBLE,
        assists BIGINT""",
    "assists": f"{_HAPPENING}, goal BIGINT, plane VARCHAR",
    "scores": "replay VARCHAR, frame BIGINT, team VARCHAR, points BIGINT",
    "spawns": f"""{_STRETCH}, red_perk VARCHAR, green_perk VARCHAR, blue_perk VARCHAR, x DOUBLE,
        y DOUBLE""",
    "possession": _STRETCH,
    "damage": f"{_HAPPENING}, target BIGINT, amount DOUBLE, angle DOUBLE",
    "messages": f"{_HAPPENING}, text VARCHAR, from_server BOOLEAN",
}
TABLES = {
    "replays": """replay VARCHAR, game VARCHAR, name VARCHAR, started TIMESTAMP, frames BIGINT,
        fps DOUBLE, seconds DOUBLE, map VARCHAR, server VARCHAR, players BIGINT, kills BIGINT,
        goals BIGINT, winner VARCHAR, problems BIGINT, path VARCHAR, sources VARCHAR[],
        meta JSON""",
    **GAME_TABLES,
    "errors": """replay VARCHAR, file VARCHAR, place VARCHAR, reason VARCHAR, lost VARCHAR,
        remedy VARCHAR, path VARCHAR""",
    # The files of one recording share a stamp: a digest of its reader and of all their paths and
    # states. A state is a size and a time, or null for a file that must be looked at again.
    # `asked` is the `game=` that it was added with: a name, '' for none, or null for a `Game`.
    "_files": "path VARCHAR, stamp VARCHAR, state VARCHAR, game VARCHAR, asked VARCHAR",
    # `copies` describes it. `original` is the `rank` of another row.
    "_sightings": """replay VARCHAR, path VARCHAR, name VARCHAR, fault VARCHAR, rank VARCHAR,
        original VARCHAR""",
    # Every `Identity` that was ever seen, so that its links lead on.
    "_identities": """replay VARCHAR, key VARCHAR, size BIGINT, least BIGINT, anchors BIGINT[],
        marks BLOB""",
    "_parts": "part VARCHAR, whole VARCHAR",
    # An id of version 1 or 2 has a null `replay`, and the other columns to be known by, until
    # its recording is read again.
    "_former_ids": """former VARCHAR, replay VARCHAR, likeness VARCHAR, name VARCHAR, path VARCHAR,
        state VARCHAR""",
    # The tables that games have added.
    "_tables": "name VARCHAR",
}

#: Stands in for the identity of a row ``r`` of ``replays`` that version 1 or 2 wrote.
LIKENESS = "concat_ws(' ', 'like', r.game, r.frames, r.started, r.map, r.server, r.kills)"
_OWN_TYPES = ARROW_TYPES | {"BLOB": pa.binary()}

ARROW_SCHEMAS = {
    table: pa.schema((name, _OWN_TYPES[kind]) for name, kind in map(str.split, columns.split(",")))
    for table, columns in TABLES.items()
}

# Whoever has no account, or the nil UUID, can only be followed by their nick.
_APPEARANCES = """
SELECT
    coalesce(
        CASE WHEN trim(p.account, '0-') <> '' THEN p.account END,
        'nick:' || p.nick,
        p.replay || ':' || p.actor
    ) AS player,
    r.game, r.started, p.*
FROM players p JOIN replays r USING (replay)
"""

_TALLIES = """
WITH deeds AS (
    SELECT replay, actor, plane, sum(duration) AS flown FROM spawns GROUP BY ALL
    UNION ALL BY NAME
    SELECT replay, actor, plane, sum(duration) AS carried FROM possession GROUP BY ALL
    UNION ALL BY NAME
    SELECT replay, actor, plane, count(*) FILTER (NOT team_kill) AS kills,
        count(*) FILTER (team_kill) AS team_kills
    FROM kills WHERE actor IS DISTINCT FROM target GROUP BY ALL
    UNION ALL BY NAME
    SELECT replay, target AS actor, target_plane AS plane, count(*) AS deaths
    FROM kills GROUP BY ALL
    UNION ALL BY NAME
    SELECT replay, actor, plane, count(*) AS goals FROM goals GROUP BY ALL
    UNION ALL BY NAME
    SELECT replay, actor, plane, count(*) AS assists FROM assists GROUP BY ALL
)
SELECT a.game, a.player, a.nick, a.replay, a.actor, a.won, a.started,
    date_trunc('month', a.started)::DATE AS month, d.plane,
    d.flown / r.fps AS seconds, d.carried / r.fps AS seconds_with_ball,
    d.kills, d.team_kills, d.deaths, d.goals, d.assists
FROM deeds d JOIN appearances a USING (replay, actor) JOIN replays r USING (replay)
"""

# One who leaves and comes back counts once a game, with the side that they ended on.
_STATISTICS = """
WITH a_game AS (
    SELECT {groups}, replay, any_value(started) AS started, arg_max(nick, actor) AS nick,
        arg_max(won, actor) AS won, sum(seconds) AS seconds,
        coalesce(sum(COLUMNS('^(seconds_with_ball|kills|team_kills|deaths|goals|assists)$')), 0)
    FROM _tallies GROUP BY {groups}, replay
), totals AS (
    SELECT {groups}, arg_max(nick, (coalesce(started, '-infinity'), replay)) AS nick,
        count(*) AS games, count(*) FILTER (won) AS wins, avg(won::INTEGER) AS win_rate,
        coalesce(sum(seconds), 0) AS seconds, sum(seconds_with_ball) AS seconds_with_ball,
        sum(COLUMNS('^(kills|team_kills|deaths|goals|assists)$'))::BIGINT
    FROM a_game GROUP BY {groups}
)
SELECT nick, {shown} games, wins, win_rate, seconds / 60 AS minutes_played,
    kills, deaths, goals, assists, team_kills,
    kills / nullif(deaths, 0) AS kills_per_death,
    seconds / nullif(kills, 0) AS seconds_per_kill,
    seconds / nullif(deaths, 0) AS seconds_per_death,
    600 * goals / nullif(seconds, 0) AS goals_per_10_minutes,
    seconds_with_ball / nullif(seconds, 0) AS possession_share,
    3600 * team_kills / nullif(seconds, 0) AS team_kills_per_hour,
    game, player
FROM totals
"""

VIEWS = {
    "appearances": _APPEARANCES,
    "_tallies": _TALLIES,
    "player_stats": _STATISTICS.format(groups="game, player", shown=""),
    "player_stats_by_month": _STATISTICS.format(groups="game, player, month", shown="month,"),
    "player_stats_by_plane": _STATISTICS.format(groups="game, player, plane", shown="plane,"),
}


def quoted(name: str) -> str:
    """``name`` as an identifier, whatever it holds."""
    return '"' + name.replace('"', '""') + '"'


def is_reserved_table(name: str) -> bool:
    return name.startswith("_") or name in VIEWS or (name in TABLES and name not in GAME_TABLES)


def is_reserved_column(table: str, name: str) -> bool:
    added_by_appearances = table == "players" and name in ("player", "game", "started")
    return added_by_appearances or name in ("replay", "rowid")


def view_statements() -> Iterator[str]:
    for view, query in VIEWS.items():
        yield f"CREATE OR REPLACE VIEW {view} AS {query}"


def statements() -> Iterator[str]:
    """The SQL that makes an empty index."""
    yield f"CREATE TABLE _format AS SELECT {FORMAT_VERSION} AS version"
    for table, columns in TABLES.items():
        yield f"CREATE TABLE {table} ({columns})"
    yield from view_statements()


def upgrade_statements(version: int) -> Iterator[str]:
    """The SQL that brings an index up to date. Its files are read again when they are next met."""
    for table in "_sightings", "_identities", "_parts", "_former_ids":
        yield f"CREATE TABLE {table} ({TABLES[table]})"
    if version == 1:
        yield f"CREATE TABLE _tables ({TABLES['_tables']})"
        for column in "state", "game", "asked":
            yield f"ALTER TABLE _files ADD COLUMN {column} VARCHAR"
    yield f"""INSERT INTO _former_ids
        SELECT replay, NULL, {LIKENESS}, name, path, state
        FROM replays r LEFT JOIN _files USING (path)"""
    if version == 2:
        # It remembered the ids of copies, of files that were moved, and of those that then grew.
        yield """INSERT INTO _former_ids (former, replay)
            SELECT DISTINCT old.replay, new.replay FROM _ids old JOIN _ids new USING (content)
            WHERE new.replay IN (SELECT replay FROM replays)
                AND old.replay NOT IN (SELECT replay FROM replays)
                AND (new.status = 'listed' OR new.name = old.name)"""
        yield "DROP TABLE _ids"
        yield "UPDATE _files SET stamp = 'earlier ' || stamp"
    yield f"UPDATE _format SET version = {FORMAT_VERSION}"
