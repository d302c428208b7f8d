"""`Index.ratings`: on a synthetic league whose skills are known, and on real HaxBall matches.

League: 20 scripted pilots steer at random for 0 to 40% of the time, in even steps, and that is
their skill. They play 300 matches of three minutes on the flight stand-in, one to four a side, in
random teams. Each flies a favourite plane 70% of the time, and otherwise any. The matches are
written as replays and indexed. Seeds 0, 1 and 2 are reported; the model was chosen on seed 100.

The truth, for coverage, is the rating that endless play would give. It is measured on 3,000 other
matches in which planes are drawn at random, by a plain logistic regression of the score on the
planes and on a cubic in the pilots' lapses. So its own error is about an eighth of a league's for
pilots, and a third for planes.

HaxBall: the goals of each match are predicted from the ratings of the other 29. A player with no
other match has a rating of 0. Since most have none, each half is also predicted from all the other
halves. The score is the mean log loss of who scores, where a coin has 0.693. Its standard error is
over matches. The match whose players are unknown is left out.
"""

import os
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import rltoolkit as rl
from rltoolkit.games.altitude.sim.match import PLANES
from tests.benchmarks import haxball_goals, league
from tests.benchmarks.measure import Figure

SEEDS, MATCHES, FEW_MATCHES = (0, 1, 2), 300, 30
REFERENCE_SEED, REFERENCE_MATCHES = 1000, 3000


def truth(scratch):
    """The ratings of the pilots and of the planes, by name."""
    powers = (league.LAPSES[:, None] / league.LAPSES.max()) ** [1, 2, 3]
    skills = dict(zip(league.NICKS, powers, strict=True))
    planes = dict(zip(PLANES, np.eye(len(PLANES)), strict=True))
    if not (kept := scratch / "league-reference.npy").exists():
        rows = []
        for match in league.fixtures(REFERENCE_SEED, REFERENCE_MATCHES, loyalty=0):
            for _ in range(league.TICKS - 1):
                match.step()
            seats = np.array([np.r_[skills[p.nick], planes[p.plane]] for p in match.pilots])
            lead = (seats[::2] - seats[1::2]).sum(axis=0) / np.sqrt(len(seats) / 2)
            rows.append([*match.score.values(), *lead])
        np.save(kept, rows)
    rows = np.load(kept)
    red, goals, leads = rows[:, 0], rows[:, :2].sum(axis=1), rows[:, 2:]
    weights = np.zeros(leads.shape[1])
    for _ in range(20):
        chance = 1 / (1 + np.exp(-leads @ weights))
        curvature = leads.T * (goals * chance * (1 - chance)) @ leads
        weights += np.linalg.pinv(curvature, 1e-10) @ leads.T @ (red - goals * chance)
    found = pd.Series(powers @ weights[:3], league.NICKS), pd.Series(weights[3:], list(PLANES))
    return [each - each.mean() for each in found]


def league_scores(index, pilots, planes):
    skill = pd.Series(-league.LAPSES, league.NICKS).rank()
    rated, by_plane = index.ratings().set_index("nick"), index.ratings("plane").set_index("plane")
    plain = index.sql("FROM player_stats").set_index("nick")

    def covered(table, true):
        return 100 * true[table.index].between(table.low, table.high).mean()

    return {
        "rank correlation, rating": skill.corr(rated.rating.rank()),
        "rank correlation, kills per death": skill.corr(plain.kills_per_death.rank()),
        "rank correlation, win rate": skill.corr(plain.win_rate.rank()),
        "pilots' intervals that hold, %": covered(rated, pilots),
        "planes' intervals that hold, %": covered(by_plane, planes),
        "half of a pilot's interval": (rated.high - rated.low).mean() / 2,
    }


def synthetic(scratch):
    pilots, planes = truth(scratch)
    detail = " ".join(f"{plane} {effect:.2f}" for plane, effect in planes.items())
    yield Figure("true ratings, best less worst", np.ptp(pilots), 0, "", detail=detail)
    targets = {"rank correlation, rating": 0.85, "pilots' intervals that hold, %": 90}
    for count in MATCHES, FEW_MATCHES:
        scores = []
        for seed in SEEDS:
            index = rl.Index(scratch / f"league-{seed}-{count}.duckdb")
            index.add(league.record(scratch / f"league-{seed}", seed, count))
            scores.append(league_scores(index, pilots, planes))
        for name, values in pd.DataFrame(scores).items():
            detail = f"+- {values.sem():.3f}; " + " ".join(f"{value:.3f}" for value in values)
            target = targets.get(name, 0) * (count == MATCHES)
            yield Figure(f"{count} matches: {name}", values.mean(), target, "", detail=detail)


def real(scratch, folder):
    whole, rest = rl.Index(scratch / "haxball.duckdb"), rl.Index(scratch / "haxball-rest.duckdb")
    whole.add(folder / "haxball-human", game=haxball_goals.GAME)
    goals = whole.sql("""
        SELECT g.rowid AS id, g.replay, any_value(joined_frame) AS half,
            any_value(player) FILTER (p.team = g.team) AS scorer,
            any_value(player) FILTER (p.team <> g.team) AS rival
        FROM goals g JOIN appearances p
            ON p.replay = g.replay AND g.frame BETWEEN joined_frame AND left_frame
        GROUP BY ALL ORDER BY id
    """)
    for name, keys in {"match": ["replay"], "half": ["replay", "half"]}.items():
        leads = []
        for _, held_out in goals.groupby(keys):
            shutil.copy(whole.path, rest.path)
            with duckdb.connect(rest.path) as connection:
                connection.execute("DELETE FROM goals WHERE rowid IN ?", [held_out.id.tolist()])
            ratings = rest.ratings().set_index("player").rating
            own, rival = (held_out[side].map(ratings).fillna(0) for side in ("scorer", "rival"))
            leads.append(own - rival)
        lead = pd.concat(leads)
        loss = np.logaddexp(0, -lead)
        by_match = (loss - loss.mean()).groupby(goals.replay).sum()
        error = by_match.std() * len(by_match) ** 0.5 / len(loss)
        detail = (
            f"{loss.mean():.3f} +- {error:.3f}, a coin {np.log(2):.3f}; of {len(loss)} goals the "
            f"favourite scored {(lead > 0).sum()}, and {(lead == 0).sum()} had no favourite"
        )
        yield Figure(f"HaxBall, log loss on a held-out {name}", loss.mean(), 0, "", detail=detail)


def run(scratch):
    yield from synthetic(scratch)
    if folder := os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA"):
        yield from real(scratch, Path(folder))
