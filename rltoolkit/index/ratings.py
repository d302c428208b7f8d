"""Ratings from who scored against whom. ``docs/archives.md`` gives the model."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from rltoolkit.index import logistic
from rltoolkit.index.database import Connection

_KINDS = ("player", "plane", "side", "numbers")
_Z_95 = 1.96
# One who has had no plane for longer than this is watching, and not waiting to respawn.
_LONGEST_RESPAWN_SECONDS = 20
# A line-up's cost is the square of its size.
_MOST_IN_A_LINE_UP = 128

# A row for each player who took part in each outcome: a goal, or the result of a replay that has
# no goal by a known side. A player with no team is a side of their own.
_PARTS = f"""
WITH people AS (
    SELECT *, coalesce(team, 'actor ' || actor) AS side FROM appearances
    WHERE frames_alive IS DISTINCT FROM 0 AND team IS DISTINCT FROM 'spectator'
        AND player IS NOT NULL AND ($game IS NULL OR game = $game)
), scored AS (
    SELECT g.replay, g.rowid AS outcome, g.frame, coalesce(g.team, p.side) AS scorers
    FROM goals g LEFT JOIN people p USING (replay, actor) WHERE scorers IS NOT NULL
), present AS (
    SELECT p.*, outcome, frame, scorers FROM scored JOIN people p USING (replay)
    WHERE coalesce(frame >= joined_frame, true) AND coalesce(frame <= left_frame, true)
), at_goals AS (
    SELECT p.game, p.replay, outcome, player, coalesce(s.team, side) AS team,
        coalesce(s.plane, p.plane) AS plane, 1.0 AS share, coalesce(s.team, side) = scorers AS won
    FROM present p
    ASOF LEFT JOIN (FROM spawns WHERE frame IS NOT NULL) s
        ON s.replay = p.replay AND s.actor = p.actor AND s.frame <= coalesce(p.frame, -1)
    JOIN replays r ON r.replay = p.replay
    WHERE CASE
        WHEN s.frame IS NULL THEN p.frame IS NULL
            OR NOT EXISTS (FROM spawns a WHERE a.replay = p.replay AND a.actor = p.actor)
        ELSE coalesce(p.frame - s.frame - s.duration <= {_LONGEST_RESPAWN_SECONDS} * r.fps, true)
    END
), at_ends AS (
    SELECT p.game, replay, -1 AS outcome, player, side AS team, plane,
        coalesce(frames_alive / max(frames_alive) OVER (PARTITION BY replay), 1) AS share,
        coalesce(won, side = winner, false) AS won
    FROM people p JOIN replays USING (replay)
    WHERE replay NOT IN (SELECT replay FROM scored) AND (won IS NOT NULL OR winner IS NOT NULL)
)
SELECT * REPLACE (share::DOUBLE AS share) FROM (FROM at_goals UNION ALL FROM at_ends)
"""

# A row for each player in each contest, which is two sides of one replay with one line-up. The
# outcomes that a line-up shares are counted together, so `wins` are those of the side that is
# first by name, whose `sign` is 1. An outcome against several sides is split among them.
_CONTESTS = f"""
WITH sides AS (
    SELECT game, replay, outcome, team, bool_or(won) AS won,
        list_sort(list({{'player': player, 'plane': plane, 'share': share, 'team': team}})) AS crew
    FROM ({_PARTS}) GROUP BY game, replay, outcome, team
), pairs AS (
    SELECT game, replay, a.crew AS first, b.crew AS second, a.won,
        1 / count(*) OVER (PARTITION BY replay, outcome) AS weight
    FROM sides a JOIN sides b USING (game, replay, outcome)
    WHERE a.team < b.team AND a.won <> b.won AND len(a.crew) + len(b.crew) <= {_MOST_IN_A_LINE_UP}
), contests AS (
    SELECT game, replay, first, second,
        sum(weight * won::INTEGER) AS wins, sum(weight * (NOT won)::INTEGER) AS losses,
        row_number() OVER (ORDER BY replay, first, second) - 1 AS contest
    FROM pairs GROUP BY game, replay, first, second
)
SELECT game, replay, contest, wins, losses, sign, unnest(member) FROM (
    SELECT *, 1 AS sign, unnest(first) AS member FROM contests
    UNION ALL SELECT *, -1 AS sign, unnest(second) AS member FROM contests
) ORDER BY ALL
"""

_NICKS = """
SELECT game, player, arg_max(nick, (coalesce(started, '-infinity'), replay, actor)) AS nick
FROM appearances GROUP BY ALL
"""


def read_contests(connection: Connection, game: str | None) -> pd.DataFrame:
    """A row for each player in each contest, with their latest ``nick``."""
    members = connection.execute(_CONTESTS, {"game": game}).df()
    return members.merge(connection.execute(_NICKS).df(), how="left", on=["game", "player"])


def rate(members: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of `Index.ratings`, by player and by plane, from one game's `read_contests`."""
    members = members.assign(contest=pd.factorize(members.contest)[0])
    terms = _terms(members)
    rated = terms.groupby(["kind", "name"]).replay.nunique().rename("games").reset_index()
    effects = errors = np.empty(0)
    if len(members):
        columns = terms.groupby(["kind", "name"]).ngroup()
        contests = members.drop_duplicates("contest")
        effects, errors = logistic.fit(
            sparse.csr_array((terms.value, (terms.contest, columns))),
            contests.wins.to_numpy(),
            contests.losses.to_numpy(),
            pd.factorize(contests.replay)[0],
            rated.kind.map(_KINDS.index).to_numpy(),
        )
    rated = rated.assign(
        rating=effects, low=effects - _Z_95 * errors, high=effects + _Z_95 * errors
    )
    rated = rated.sort_values("rating", ascending=False, kind="stable")
    nicks = members.drop_duplicates("player").set_index("player").nick
    rated["nick"] = nicks.reindex(rated["name"]).array

    def table(kind: str, *more: str) -> pd.DataFrame:
        rows = rated.loc[rated.kind == kind, ["name", *more, "rating", "low", "high", "games"]]
        return rows.rename(columns={"name": kind}).reset_index(drop=True)

    return {"player": table("player", "nick"), "plane": table("plane")}


def _terms(members: pd.DataFrame) -> pd.DataFrame:
    """What adds to each contest's log-odds: rows of ``kind``, ``name`` and ``value``."""
    # As in TrueSkill, each player brings their own luck, so one counts for less in a larger match.
    size = members.groupby("contest").share.transform("sum") / 2
    parts = members.assign(value=members.sign * members.share / np.sqrt(size))
    sides = parts.drop_duplicates(["contest", "sign"])
    terms = pd.concat(
        [
            parts.assign(kind="player", name=parts.player),
            parts.assign(kind="plane", name=parts.plane),
            sides.assign(kind="side", name=sides.team, value=sides.sign),
            parts.assign(kind="numbers", name="one more player"),
        ],
        ignore_index=True,
    )
    return terms.loc[terms["name"].notna(), ["replay", "contest", "kind", "name", "value"]]
