"""`round_robin`: each player against each other, in a game of two sides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from rltoolkit._progress import progress
from rltoolkit.bc.play.loop import Env, Instances, Players, check_agents, is_parallel, sides_of
from rltoolkit.bc.play.rollout import Play, played
from rltoolkit.bc.play.seat import checked_player
from rltoolkit.episode import some_of


def round_robin(
    players: Mapping[str, Players],
    env: Env,
    *,
    rounds: int = 10,
    seed: int = 0,
    sides: Sequence[Sequence[Any]] | None = None,
) -> pd.DataFrame:
    """Play matches between every two players, and return the table, best first.

    In a round, each pair plays twice on that round's seed, once from each side. A match's margin
    is half the lead in the sides' mean returns, which in a zero-sum game is the side's own return.
    If every agent's last ``info`` has a ``"score"``, it is the whole lead in that.

    Args:
        players: by name, each as for `rollout`. One takes all the seats of its side. Where the
            sides differ in their spaces, give a mapping from every agent to a player.
        env: a PettingZoo ``ParallelEnv`` or, much quicker, a function that makes one.
        seed: the first round's; each later one takes the next.
        sides: two lists of agents. By default they go by name, such as ``red_0`` and ``blue_0``.

    Returns:
        A row a player, indexed by name: ``games``, ``wins``, ``draws``, ``losses``; its mean
        ``margin``; ``low`` and ``high``, that mean's 95% interval (Student's t over the rounds);
        and the margin against each rival, as ``vs <name>``.
    """
    return league_table(players, env, range(seed, seed + rounds), sides)


def league_table(
    players: Mapping[str, Players],
    env: Env,
    seeds: range,
    sides: Sequence[Sequence[Any]] | None = None,
    keep: Callable[[Play, int, Sequence[int]], None] | None = None,
) -> pd.DataFrame:
    """``keep`` is given each recorded match as it ends, its round, and its players' positions."""
    if not isinstance(players, Mapping) or len(players) < 2:
        raise ValueError("Give two players or more by name: {'clone': policy, 'bot': 'scripted'}.")
    if len(seeds) < 2:
        raise ValueError(f"An interval needs 2 rounds or more, not {len(seeds)}.")
    names = list(players)
    # The first side's margin by round, its player and the second side's player.
    margins = np.full((len(seeds), len(names), len(names)), np.nan)
    with Instances(env) as instances:
        sides, fixtures = _two_sides(instances.first, sides), {}
        for pair in itertools.permutations(range(len(names)), 2):
            by_agent = {a: names[n] for n, side in zip(pair, sides, strict=True) for a in side}
            seated = {agent: _player(players, name, agent) for agent, name in by_agent.items()}
            options = {"nicks": by_agent} if keep else {}
            for number, seed in enumerate(seeds):
                fixtures[Play(seated, seed, options, record=bool(keep))] = number, pair
        for play in progress(played(list(fixtures), instances), "Playing", "match", len(fixtures)):
            number, pair = fixtures.pop(play)
            margins[(number, *pair)] = _margin(play, sides)
            if keep:
                keep(play, number, pair)
    return _table(names, margins)


def _two_sides(env: Any, given: Sequence[Sequence[Any]] | None) -> list[list[Any]]:
    if not (is_parallel(env) and hasattr(env, "possible_agents")):
        raise ValueError(f"A round robin needs a ParallelEnv with possible_agents, not {env}.")
    agents = list(env.possible_agents)
    sides = [[s] if isinstance(s, str) else list(s) for s in given or sides_of(agents)]
    check_agents(listed := list(itertools.chain(*sides)), agents, "sides")
    if len(sides) != 2 or not all(sides) or not len(listed) == len(set(listed)) == len(agents):
        raise ValueError(
            f"Put each of {some_of(map(repr, agents), 12)} on one of two sides, as in "
            f"sides=[{agents[:1]}, {agents[1:3]}]."
        )
    return sides


def _player(players: Mapping[str, Players], name: str, agent: Any) -> Any:
    given = players[name]
    if not isinstance(given, Mapping):
        return checked_player(given, repr(name))
    if agent not in given:
        raise ValueError(f"{name!r} has no player for {agent!r}. Each plays from both sides.")
    return given[agent]


def _margin(play: Play, sides: Sequence[Sequence[Any]]) -> float:
    scores: Any = {agent: play.loop.seats[agent].info.get("score") for agent in play.returns}
    if any(score is None for score in scores.values()):
        scores = {agent: total / 2 for agent, total in play.returns.items()}
    first, second = (np.mean([scores[a] for a in side if a in scores] or 0) for side in sides)
    return float(first - second)


def _table(names: list[str], first_margins: np.ndarray) -> pd.DataFrame:
    # By player, rival, round and side.
    both = first_margins.transpose(1, 2, 0), -first_margins.transpose(2, 1, 0)
    margins = np.stack(both, axis=3)
    # The matches of a round share a seed, so only rounds are independent.
    by_round = np.nanmean(margins, axis=(1, 3))
    mean, rounds = by_round.mean(axis=1), by_round.shape[1]
    # A few rounds can end alike by chance. They then count as if one match had differed by the
    # least that any two did, such as a goal.
    gaps = np.diff(np.unique(np.nan_to_num(margins).round(9)))
    least = min(gaps, default=1) / (2 * (len(names) - 1) * math.sqrt(rounds))
    error = by_round.std(axis=1, ddof=1).clip(least) / math.sqrt(rounds)
    reach = special.stdtrit(rounds - 1, 0.975) * error
    counted = {"games": ~np.isnan(margins), "wins": margins > 0}
    counted |= {"draws": margins == 0, "losses": margins < 0}
    columns = {name: matches.sum(axis=(1, 2, 3)) for name, matches in counted.items()}
    columns |= {"margin": mean, "low": mean - reach, "high": mean + reach}
    order = np.argsort(-mean, kind="stable")
    columns |= {f"vs {names[rival]}": margins[:, rival].mean(axis=(1, 2)) for rival in order}
    return pd.DataFrame(columns, index=pd.Index(names, name="player")).iloc[order]
