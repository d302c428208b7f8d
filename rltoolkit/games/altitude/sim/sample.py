"""Synthetic replays: scripted pilots on the stand-in, in Altitude's own format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM, GameEvent
from rltoolkit.games.altitude.sim import physics
from rltoolkit.games.altitude.sim.match import MOST_A_TEAM, PLANES, Match, Pilot
from rltoolkit.games.altitude.stream import write_replay

#: Each nick's usual plane, and the share of the time for which it steers at random.
_ROSTER = {
    "Kestrel": ("loopy", 0.0),
    "Albatross": ("bomber", 0.02),
    "Pélican": ("explodet", 0.04),
    "swift_42": ("biplane", 0.0),
    "[NJ] Nightjar": ("miranda", 0.02),
    "Puffin": ("loopy", 0.06),
    "Сокол": ("biplane", 0.02),
    "Condor": ("explodet", 0.0),
    "wren": ("miranda", 0.06),
    "Dodo": ("bomber", 0.12),
}
_AFTER_GOAL = ("nice shot", "gg", "who was in goal?", "one more", "pass next time!")
_AFTER_CRASH = ("oops", "that hill moved", "lag")
_NOTICE = "This match is synthetic: scripted pilots on rltoolkit's stand-in for Altitude."

#: The sample's matches: pilots a team, seconds, and whether ``controls`` are recorded.
_MATCHES = (
    *((4, 90, True), (2, 90, True), (3, 75, True), (1, 90, True)),
    *((4, 75, True), (2, 60, False), (3, 75, True), (2, 90, True)),
)


def write_sample(folder: Path) -> None:
    """Write eight matches, dated over four months. One is of a protocol with no ``controls``."""
    for number, (team_size, seconds, controls) in enumerate(_MATCHES):
        started = datetime(2025, 3, 2, 18, tzinfo=UTC) + number * timedelta(days=16, minutes=23)
        record_match(
            folder / f"synthetic_{started:%Y_%m_%d}_{team_size}v{team_size}.pb",
            seed=number,
            ticks=seconds * schema.TICKS_PER_SECOND,
            team_size=team_size,
            controls=controls,
            started=started,
        )


def record_match(
    path: StrPath,
    *,
    seed: int = 0,
    ticks: int = 1800,
    team_size: int = 2,
    delay: int = 0,
    turn_rate: float | None = None,
    controls: bool = True,
    started: datetime = datetime(2025, 1, 1, tzinfo=UTC),
) -> Path:
    """Write one synthetic match of ``ticks`` updates, and return its path.

    Args:
        seed: picks the map, the pilots and their random choices.
        delay: every pilot's reaction time, in ticks.
        turn_rate: every plane's, in degrees a tick. By default each type has its own.
        controls: whether the keys are recorded. The play is the same either way.
    """
    rng = np.random.default_rng([seed, 2])
    pilots = _draw_pilots(rng, team_size, delay, turn_rate)
    match = Match(pilots, seed, controls=controls, started=started)
    return write_replay(path, _updates(match, ticks, rng))


def _draw_pilots(
    rng: np.random.Generator, team_size: int, delay: int, turn_rate: float | None
) -> list[Pilot]:
    if not 1 <= team_size <= MOST_A_TEAM:
        raise ValueError(f"team_size must be from 1 to {MOST_A_TEAM}, not {team_size}.")
    pilots = []
    for seat, nick in enumerate(rng.permutation(list(_ROSTER))[: 2 * team_size].tolist()):
        usual, lapses = _ROSTER[nick]
        plane = usual if rng.random() < 0.7 else str(rng.choice(list(PLANES)))
        team = BLUE_TEAM if seat % 2 else RED_TEAM
        pilots.append(Pilot(nick, team, plane, delay, turn_rate, lapses))
    return pilots


def _updates(match: Match, ticks: int, rng: np.random.Generator) -> Iterator[bytes]:
    def say(sender: int, lines: Sequence[str]) -> object:
        return GameEvent(chat={"sender": sender, "message": str(rng.choice(lines))})

    yield match.update([say(schema.SERVER_ID, [_NOTICE])])
    for _ in range(ticks - 1):
        match.step()
        chat = []
        for kind, first, second, _ in match.events:
            if kind == physics.GOAL_EVENT and rng.random() < 0.6:
                chat.append(say(int(rng.integers(len(match.pilots))), _AFTER_GOAL))
            elif kind == physics.KILL_EVENT and first == physics.NOBODY and rng.random() < 0.5:
                chat.append(say(second, _AFTER_CRASH))
        yield match.update(chat)
