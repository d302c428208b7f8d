"""Replays to episodes. `object_tables` and `event_tables` describe the columns."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, Problem
from rltoolkit.game import Recording
from rltoolkit.games.altitude.reader import event_tables, inputs, object_tables
from rltoolkit.games.altitude.reader.match import NONE, Match, text
from rltoolkit.games.altitude.reader.snapshots import (
    MOST_MATCHES,
    check_limit,
    read_snapshots,
    snapshots_from_chunks,
)
from rltoolkit.games.altitude.schema import DATETIME_FORMAT, TEAM_NAMES, TICKS_PER_SECOND
from rltoolkit.games.altitude.stream import delimited, in_memory


def read(recording: Recording) -> Iterator[Episode]:
    """The match in a replay; or several, where replays were joined into one file."""
    (file,) = recording.files
    problems: list[Problem] = []
    file = in_memory(file)
    snapshots = read_snapshots(file, problems)
    if not snapshots.events and not snapshots.first_rows[-1]:
        if problems:
            raise problems[0].as_error()
        remedy = "Check that it is an Altitude replay, and that its recorder ran."
        raise FormatError(file, "start", "it holds no object and no event", remedy)
    whole = Match(snapshots)
    starts = _match_starts(whole)
    check_limit(str(file), len(starts), MOST_MATCHES, "matches")
    if len(starts) == 1:
        yield episode_of(whole, recording.name, problems, lambda: Match(read_snapshots(file, [])))
        return
    for number, bounds in enumerate(itertools.pairwise([*starts, len(snapshots.durations)]), 1):
        own_problems = problems if number == len(starts) else []
        yield episode_of(
            Match(snapshots.between(*bounds)), f"{recording.name}#{number}", own_problems
        )


def episode_from_updates(
    updates: Iterable[Any], name: str = "match", meta: Mapping[str, Any] | None = None
) -> Episode:
    """The `Episode` that `load` would give for a replay of these `Update` messages.

    Serialized messages will do as well. ``meta`` is added to the episode's own.
    """
    problems: list[Problem] = []
    snapshots = snapshots_from_chunks([b"".join(map(delimited, updates))], name, problems)
    episode = episode_of(Match(snapshots), name, problems)
    episode.meta.update(meta or {})
    return episode


def _match_starts(match: Match) -> list[int]:
    """The first update, and each that loads a further map for which players are then announced."""
    updates = match.snapshots.event_updates
    loads = np.unique(updates[[position for position, _ in match.of_type("map_load")]])
    announcements = updates[[position for position, _ in match.of_type("set_player")]]
    announced = np.unique(np.searchsorted(loads, announcements, side="right") - 1)
    further, seams = loads[announced[announced > 0]], np.array([0, *match.snapshots.seams])
    # A replay may open with updates that come before its map.
    seam = seams[np.searchsorted(seams, further, side="right") - 1]
    quiet = seam > updates[np.searchsorted(updates, further) - 1]
    return [0, *np.where(quiet & (further - seam <= TICKS_PER_SECOND), seam, further).tolist()]


class _Builder:
    """Builds an episode's tables. A decoded match is many times the size of its file, so only the
    last few that were used are kept, and another is decoded ``again`` when it is next needed.
    """

    _MOST_KEPT = 12
    _kept: ClassVar[deque[weakref.ref[_Builder]]] = deque()
    _lock = threading.Lock()

    def __init__(self, match: Match, again: Callable[[], Match] | None) -> None:
        self._match: Match | None = match
        self._again = again or (lambda: match)
        self._keep(match)

    def _keep(self, match: Match) -> Match:
        with self._lock:
            self._match = match
            self._kept.append(weakref.ref(self))
            if len(self._kept) > self._MOST_KEPT and (oldest := self._kept.popleft()()):
                oldest.let_go()
        return match

    def let_go(self) -> None:
        self._match = None

    def table(
        self, build: Callable[..., pd.DataFrame], *options: Any
    ) -> Callable[[], pd.DataFrame]:
        return lambda: build(self._match or self._keep(self._again()), *options)


def episode_of(
    match: Match, name: str, problems: list[Problem], again: Callable[[], Match] | None = None
) -> Episode:
    """The tables are built on first use.

    ``meta`` has ``map``, ``server``, ``started`` (ISO 8601, UTC), ``players``, ``kills`` (every
    death), ``goals``, ``winner`` (a team's name) and ``inputs`` (``"recorded"``, ``"inferred"`` or
    ``"mixed"``), each None where the file does not tell. Nested: ``map_size`` ([width, height] or
    [None, None]), ``scores`` (points by team name), ``recorder`` and ``inferred``.
    """
    lags = inputs.control_lags(match)
    sources = [
        None if not flew else "inferred" if lag == inputs.INFERRED else "recorded"
        for flew, lag in zip(np.diff(match.plane_starts), lags, strict=True)
    ]
    scores = match.final_scores()
    winner = NONE if problems else _leader(scores)  # What was lost may have held a goal.
    builder = _Builder(match, again)
    lazy = builder.table
    episode = Episode(
        "altitude",
        name,
        frames=match.frames[-1],
        fps=TICKS_PER_SECOND,
        steps=lazy(object_tables.steps, lags),
        entities=lazy(object_tables.entities),
        events=lazy(event_tables.events),
        tables={
            "players": lazy(event_tables.players, winner, sources),
            "kills": lazy(event_tables.kills),
            "goals": lazy(event_tables.goals),
            "assists": lazy(event_tables.assists),
            "scores": lazy(event_tables.scores),
            "spawns": lazy(object_tables.spawns),
            "possession": lazy(object_tables.possession),
            "obstacles": lazy(object_tables.obstacles),
            "hulls": lazy(object_tables.hulls),
            "bot_data": lazy(object_tables.bot_data),
        },
        meta=_meta(match, scores, winner, sources),
        problems=problems,
    )
    episode._let_go = builder.let_go
    episode._lean = {
        "entities": lazy(object_tables.places),
        "events": lazy(event_tables.outline),
        "players": lazy(event_tables.nicks),
    }
    return episode


def _leader(scores: dict[int, int]) -> int:
    best = max(scores.values(), default=0)
    leaders = [team for team, points in scores.items() if points == best]
    return leaders[0] if best and len(leaders) == 1 else NONE


def _team_name(team: int) -> str:
    return TEAM_NAMES.get(team, str(team))


def _started(stamp: str | None) -> str | None:
    try:
        return datetime.strptime(stamp or "", DATETIME_FORMAT).replace(tzinfo=UTC).isoformat()
    except ValueError:
        return None


def _meta(
    match: Match, scores: dict[int, int], winner: int, sources: list[str | None]
) -> dict[str, Any]:
    load = match.map_load
    kinds = set(sources) - {None}
    inferred = {"vx, vy": "from the change of position"}
    if winner != NONE:
        inferred["winner"] = "the team with most points when the replay ends"
    if "inferred" in kinds:
        whose = " (for the players whose inputs are marked so)" if len(kinds) > 1 else ""
        inferred |= {head: method + whose for head, method in inputs.METHODS.items()}
    return {
        "map": text(load, "name"),
        "server": text(load, "server"),
        "started": _started(text(load, "datetime")),
        "players": len(match.players),
        "kills": match.event_types.count("kill"),
        "goals": len(match.goals),
        "winner": None if winner == NONE else _team_name(winner),
        "inputs": "mixed" if len(kinds) > 1 else next(iter(kinds), None),
        "map_size": [
            getattr(load.map, f) if load.map.HasField(f) else None for f in ("max_x", "max_y")
        ],
        "scores": {_team_name(team): points for team, points in scores.items()},
        "recorder": {f: text(load, f) for f in ("protocol_version", "server_ip", "datetime")},
        "inferred": inferred,
    }
