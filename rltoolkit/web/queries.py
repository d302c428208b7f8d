"""What the pages ask of the index. Users' text only ever goes in as a parameter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rltoolkit._words import folded, words_of
from rltoolkit.index import Index

Row = dict[str, Any]

PAGE_ROWS = 50
#: The columns that players can be sorted by.
SORTS = (
    *("nick", "games", "minutes_played", "win_rate", "kills", "deaths", "kills_per_death"),
    *("seconds_per_kill", "seconds_per_death", "goals", "assists", "goals_per_10_minutes"),
    *("possession_share", "team_kills_per_hour"),
)
_MOST_CHAT_LINES = 500

_REPLAYS = """
SELECT r.* EXCLUDE (meta, sources), coalesce(p.nicks, []) AS nicks
FROM replays r LEFT JOIN (
    SELECT replay, list(nick ORDER BY team, actor) FILTER (frames_alive IS DISTINCT FROM 0) AS nicks
    FROM players GROUP BY replay
) p USING (replay)
WHERE ($game = '' OR r.game = $game)
    AND ($player = '' OR replay IN (SELECT replay FROM appearances WHERE player = $player))
"""
# What a search looks in, as a `key` with each of its `text`s. A player goes by all their nicks.
_PLAYER_TEXTS = "SELECT DISTINCT player AS key, nick AS text FROM appearances"
_REPLAY_TEXTS = f"""
SELECT replay AS key, unnest([name, map, server, game, started::VARCHAR]) AS text FROM replays
UNION ALL SELECT replay, text FROM appearances JOIN ({_PLAYER_TEXTS}) ON key = player
"""


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    number: int
    pages: int
    total: int


def replays(
    index: Index, search: str = "", game: str = "", player: str = "", page: int = 1
) -> Page:
    """Newest first. Each word must be in the name, map, server, game, date or a player's nicks."""
    condition, words = _matching(index, "replay", _REPLAY_TEXTS, search)
    parameters = {"game": game, "player": player, **words}
    order = "started DESC NULLS LAST, name, replay"
    found = _page(index, f"{_REPLAYS} AND {condition}", parameters, order, page)
    scores = _final_scores(index, [row["replay"] for row in found.rows])
    for row in found.rows:
        row["nicks"] = row["nicks"].tolist()
        row["scores"] = scores.get(row["replay"], [])
    return found


def games(index: Index) -> list[Row]:
    query = "SELECT game, count(*) AS replays FROM replays GROUP BY game ORDER BY game"
    return _rows(index, query)


def replay(index: Index, replay: str) -> Row | None:
    """Its row, with ``scores``, ``roster``, ``moments``, ``chat_lines`` and ``errors``.

    ``moments`` are every goal and the first lines of chat, of which there are ``chat_lines``.
    """
    given = {"replay": replay}
    found = _rows(index, "SELECT * EXCLUDE (meta) FROM replays WHERE replay = $replay", given)
    if not found:
        return None
    roster = "FROM appearances WHERE replay = $replay ORDER BY team, kills DESC, actor"
    moments = f"""
        SELECT m.*, p.nick FROM (
            SELECT replay, frame, actor, team, true AS goal FROM goals WHERE replay = $replay
            UNION ALL BY NAME
            (SELECT replay, frame, actor, text, from_server FROM messages WHERE replay = $replay
             ORDER BY frame, rowid LIMIT {_MOST_CHAT_LINES})
        ) m LEFT JOIN players p USING (replay, actor) ORDER BY frame, goal
    """
    chat = "SELECT count(*) AS lines FROM messages WHERE replay = $replay"
    return found[0] | {
        "scores": _final_scores(index, [replay]).get(replay, []),
        "roster": _rows(index, roster, given),
        "moments": _rows(index, moments, given),
        "chat_lines": _rows(index, chat, given)[0]["lines"],
        "errors": _rows(index, f"FROM errors WHERE replay = $replay LIMIT {PAGE_ROWS}", given),
    }


def players(index: Index, search: str, sort: str, rising: bool, page: int) -> Page:
    """A player is found by any nick that they have used."""
    if sort not in SORTS:
        raise ValueError(f"Players cannot be sorted by {sort!r}.")
    condition, words = _matching(index, "player", _PLAYER_TEXTS, search)
    query = f"FROM player_stats WHERE {condition}"
    key = "lower(nick)" if sort == "nick" else sort
    return _page(
        index, query, words, f"{key} {'ASC' if rising else 'DESC'} NULLS LAST, player", page
    )


def players_called(index: Index, search: str) -> list[str]:
    condition, words = _matching(index, "player", _PLAYER_TEXTS, search)
    query = f"SELECT DISTINCT player FROM appearances WHERE {condition}"
    return index.sql(query, words).player.tolist()


def player(index: Index, player: str) -> Row | None:
    """Their statistics, with ``nicks``, ``months`` and ``planes``. None for a mere spectator."""

    def of(view: str, order: str) -> list[Row]:
        return _rows(index, f"FROM {view} WHERE player = ? ORDER BY {order}", [player])

    # A game that lists only its players and results gives them no statistics.
    listed = """
        SELECT game, arg_max(nick, (coalesce(started, '-infinity'), replay)) AS nick,
            count(DISTINCT replay) AS games, avg(won::INTEGER) AS win_rate
        FROM appearances WHERE player = ? AND frames_alive IS DISTINCT FROM 0
        GROUP BY game ORDER BY games DESC
    """
    if not (overall := of("player_stats", "games DESC") or _rows(index, listed, [player])):
        return None
    nicks = _rows(index, "SELECT DISTINCT nick FROM appearances WHERE player = ?", [player])
    return overall[0] | {
        "nicks": sorted(row["nick"] for row in nicks if row["nick"]),
        "months": of("player_stats_by_month", "month DESC NULLS LAST"),
        "planes": of("player_stats_by_plane", "minutes_played DESC"),
    }


def errors(index: Index, page: int) -> Page:
    return _page(index, "FROM errors", {}, "file, place, reason", page)


def _final_scores(index: Index, replays: list[str]) -> dict[str, list[Row]]:
    """Each side's last total, with 0 for one that played and never scored."""
    query = """
        WITH totals AS (
            SELECT replay, team, arg_max(points, rowid) AS points FROM scores
            WHERE replay IN (SELECT unnest($replays::VARCHAR[])) GROUP BY ALL
        ), sides AS (
            SELECT DISTINCT replay, team FROM players
            WHERE replay IN (SELECT replay FROM totals) AND frames_alive > 0 AND team IS NOT NULL
        )
        SELECT replay, team, coalesce(points, 0) AS points
        FROM totals FULL JOIN sides USING (replay, team) ORDER BY team DESC
    """
    scores: dict[str, list[Row]] = {}
    for row in _rows(index, query, {"replays": replays}):
        scores.setdefault(row["replay"], []).append(row)
    return scores


def _matching(index: Index, key: str, texts: str, search: str) -> tuple[str, dict[str, Any]]:
    """A condition that each word is in one of the ``texts`` of ``key``, and its parameters."""
    if not (words := words_of(search)):
        return "true", {}
    # SQL can fold only ASCII as we do.
    query = f"SELECT DISTINCT text FROM ({texts}) WHERE strlen(text) > length(text)"
    others = {text: folded(text) for text in index.sql(query)["text"]}
    tests, parameters = [], dict[str, Any]()
    for n, word in enumerate(words):
        found = f"contains(lower(text), $word{n}) OR text IN (SELECT unnest($other{n}::VARCHAR[]))"
        tests.append(f"{key} IN (SELECT key FROM ({texts}) WHERE {found})")
        parameters |= {f"word{n}": word, f"other{n}": [t for t in others if word in others[t]]}
    return " AND ".join(tests), parameters


def _page(index: Index, query: str, parameters: dict[str, Any], order: str, number: int) -> Page:
    total = _rows(index, f"SELECT count(*) AS total FROM ({query})", parameters)[0]["total"]
    number, pages = _place(number, total)
    window = f"ORDER BY {order} LIMIT {PAGE_ROWS} OFFSET {(number - 1) * PAGE_ROWS}"
    return Page(_rows(index, f"FROM ({query}) {window}", parameters), number, pages, total)


def page_of(table: pd.DataFrame, number: int) -> Page:
    number, pages = _place(number, len(table))
    rows = records(table.iloc[(number - 1) * PAGE_ROWS : number * PAGE_ROWS])
    return Page(rows, number, pages, len(table))


def _place(number: int, total: int) -> tuple[int, int]:
    """The nearest page that exists, and how many do."""
    pages = max(math.ceil(total / PAGE_ROWS), 1)
    return min(max(number, 1), pages), pages


def _rows(index: Index, query: str, parameters: Any = None) -> list[Row]:
    return records(index.sql(query, parameters))


def records(table: pd.DataFrame) -> list[Row]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
