"""`round_robin`: each player against each other, on the stand-in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rltoolkit._files.atomic import StrPath
from rltoolkit._progress import progress
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM
from rltoolkit.games.altitude.seats import Crew, Player, check_player, keys_together
from rltoolkit.games.altitude.sim.match import Match, Pilot, check_match, draw_map
from rltoolkit.games.altitude.stream import write_replay

_TEAMS = RED_TEAM, BLUE_TEAM
_MOST_TOGETHER = 32


def round_robin(
    players: Mapping[str, Player],
    *,
    rounds: int = 10,
    team_size: int = 1,
    plane: str = "loopy",
    ticks: int = 1800,
    seed: int = 0,
    out: StrPath | None = None,
) -> pd.DataFrame:
    """Play synthetic matches between every two players, and return the table, best first.

    A round is a new map, on which each pair plays twice, once from each side. A player flies its
    whole team, and everyone flies the same ``plane``. Up to 32 matches are played side by side,
    so a function must keep no state.

    Args:
        players: by name, each a `Policy`, a function from an observation to an action,
            ``"scripted"`` or ``"random"``.
        ticks: the length of a match, at 30 a second.
        out: a folder in which to keep each match as a replay, to watch or to index.

    Returns:
        A row a player, indexed by name: ``games``, ``wins``, ``draws``, ``losses``; ``margin``,
        which is goals for less goals against, a match; ``low`` and ``high``, its 95% interval
        (Student's t over the rounds); and the margin against each rival, as ``vs <name>``.
    """
    if not isinstance(players, Mapping) or len(players) < 2:
        raise ValueError("Give two players or more by name: {'clone': policy, 'bot': 'scripted'}.")
    if rounds < 2:
        raise ValueError(f"An interval needs 2 rounds or more, not {rounds}.")
    check_match(team_size, ticks)
    names = list(players)
    for name in names:
        check_player(players[name], repr(name))
    stem = f"synthetic_seed{seed}_round"
    if out is not None and any(Path(out).expanduser().glob(f"{stem}*.pb")):
        raise FileExistsError(f"{out} has a round robin of this seed. Give another out or seed.")
    rng = np.random.default_rng(seed)
    maps = [draw_map(rng) for _ in range(rounds)]
    # Red's margin by round, red player and blue player.
    margins = np.full((rounds, len(names), len(names)), np.nan)
    fixtures = list(itertools.product(range(rounds), itertools.permutations(range(len(names)), 2)))
    for first in progress(range(0, len(fixtures), _MOST_TOGETHER), "Playing", "batch"):
        batch, matches, crews = fixtures[first : first + _MOST_TOGETHER], [], []
        for number, pair in batch:
            seats = [
                (names[each], team) for each, team in zip(pair, _TEAMS, strict=True)
            ] * team_size
            pilots = [Pilot(str(name), team, plane.lower()) for name, team in seats]
            matches.append(Match(pilots, maps[number]))
            crews.append(Crew({seat: players[name] for seat, (name, _) in enumerate(seats)}))
        replays = _play(matches, crews, ticks, record=out is not None)
        for (number, (red, blue)), match, updates in zip(batch, matches, replays, strict=True):
            margins[number, red, blue] = match.score[RED_TEAM] - match.score[BLUE_TEAM]
            if out is not None:
                write_replay(Path(out, f"{stem}{number:03}_{red}v{blue}.pb"), updates)
    return _table(names, margins)


def _play(matches: list[Match], crews: list[Crew], ticks: int, record: bool) -> list[list[bytes]]:
    """Play them side by side, and return the updates of each if they are recorded."""
    for match, crew in zip(matches, crews, strict=True):
        crew.begin(match, match.seed)
    replays = [[match.update()] if record else [] for match in matches]
    for _ in range(ticks):
        for match, keys, updates in zip(matches, keys_together(crews), replays, strict=True):
            match.step(keys)
            if record:
                updates.append(match.update())
    return replays


def _table(names: list[str], red_margins: np.ndarray) -> pd.DataFrame:
    # By player, rival, round and side.
    margins = np.stack([red_margins.transpose(1, 2, 0), -red_margins.transpose(2, 1, 0)], axis=3)
    # The matches of a round share a map, so only rounds are independent.
    by_round = np.nanmean(margins, axis=(1, 3))
    mean, rounds = by_round.mean(axis=1), by_round.shape[1]
    # A few rounds can end alike by chance. They then count as if one had differed by a goal.
    least = 1 / (2 * (len(names) - 1) * math.sqrt(rounds))
    reach = _student_t(rounds - 1) * by_round.std(axis=1, ddof=1).clip(least) / math.sqrt(rounds)
    counted = {"games": ~np.isnan(margins), "wins": margins > 0}
    counted |= {"draws": margins == 0, "losses": margins < 0}
    columns = {name: matches.sum(axis=(1, 2, 3)) for name, matches in counted.items()}
    columns |= {"margin": mean, "low": mean - reach, "high": mean + reach}
    order = np.argsort(-mean, kind="stable")
    columns |= {f"vs {names[rival]}": margins[:, rival].mean(axis=(1, 2)) for rival in order}
    return pd.DataFrame(columns, index=pd.Index(names, name="player")).iloc[order]


def _student_t(freedom: int) -> float:
    """The 97.5th percentile. With t = sqrt(freedom) tan(a), a's density is cos(a)^(freedom - 1)."""
    angles = np.linspace(0, math.pi / 2, 100_000)
    mass = (np.cos(angles) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angles))
