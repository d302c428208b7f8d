"""The stand-in behind the real bot server's protocol and configuration."""

from __future__ import annotations

import itertools
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from isal import igzip

from rltoolkit.errors import FormatError
from rltoolkit.games.altitude import schema
from rltoolkit.games.altitude.bot.config import Bot, BotConfig, controlled_keys
from rltoolkit.games.altitude.schema import BLUE_TEAM, RED_TEAM
from rltoolkit.games.altitude.sim.match import Match, Pilot
from rltoolkit.games.altitude.stream import delimited, take_record

#: With no controller, a match ends here if no team has won by then.
UNATTENDED_TICKS = 10 * 60 * schema.TICKS_PER_SECOND
_GOALS_TO_WIN = 6
_CLEAR_DISTANCE_ANGLES = np.arange(0, 360, 2)

#: Two experts and no controller.
EXHIBITION = BotConfig(
    [Bot("left", RED_TEAM, "EXPERT"), Bot("right", BLUE_TEAM, "EXPERT")], record=True, connect=False
)


def start_match(config: BotConfig, seed: int) -> Match:
    """The match that the stand-in plays for ``config``. Its map comes from the seed."""
    # One tick with no plane keeps two lives from reading as one.
    respawn_ticks = 2 if config.instant_respawn else 60
    return Match(pilots_of(config), seed, respawn_ticks=respawn_ticks, started=datetime.now(UTC))


def pilots_of(config: BotConfig) -> list[Pilot]:
    sides = _sides(config.bots)
    skill: dict[str, dict[str, Any]] = {"EASY": {"delay": 4, "lapses": 0.2}}
    return [
        Pilot(bot.nick, sides[bot.team], bot.plane.lower(), **skill.get(bot.type, {}))
        for bot in config.bots
    ]


def _sides(bots: Sequence[Bot]) -> dict[int, int]:
    """Red or blue for each team, since the real server's configurations use other colours too."""
    teams = list(dict.fromkeys(bot.team for bot in bots))
    if len(teams) > 2:
        raise ValueError(f"The stand-in plays two teams, but the bots are in {len(teams)}.")
    free = [side for side in (RED_TEAM, BLUE_TEAM) if side not in teams]
    return {team: team if team in (RED_TEAM, BLUE_TEAM) else free.pop(0) for team in teams}


def serve(
    config: BotConfig, runtime: Path | None, recordings: Path, seed: int, ticks: int | None
) -> tuple[Match, Path | None]:
    """Play until told to stop, interrupted or won. Returns the match, and its replay if recorded.

    Args:
        runtime: the folder with the controller's FIFOs.
        ticks: the most updates to play.
    """
    match, path = start_match(config, seed), None
    controlled = controlled_keys(config)
    with ExitStack() as stack, suppress(KeyboardInterrupt, BrokenPipeError):
        outputs: list[Any] = []
        if config.connect:
            command_pipe, update_pipe = _pipes(runtime)
            inputs = _commands(stack.enter_context(FileIO(command_pipe)), controlled)
            outputs.append(stack.enter_context(update_pipe.open("wb", buffering=0)))
        else:
            inputs = _until_won(match, config.goals_per_round or _GOALS_TO_WIN, controlled)
            ticks = ticks or UNATTENDED_TICKS
        if config.record:
            # Written as it is played, like the real recorder's, so a killed server loses little.
            path = _new_replay(recordings)
            outputs.insert(0, stack.enter_context(igzip.open(path, "wb")))
        while True:
            if outputs:
                update = match.update()
                if config.clear_distances:
                    update = _with_clear_distances(update, match, controlled)
                for output in outputs:
                    output.write(delimited(update))
            if match.tick + 1 == ticks or (keys := next(inputs, None)) is None:
                break
            match.step(keys)
    return match, path


def _pipes(runtime: Path | None) -> list[Path]:
    remedy = 'Start the server with BotServer, or set connect="false" to play with no controller.'
    if runtime is None:
        raise ValueError(f"SERVER_RUNTIME is not set, so there is no controller. {remedy}")
    pipes = [runtime / "command", runtime / "update"]
    for pipe in pipes:
        if not (pipe.exists() and stat.S_ISFIFO(pipe.stat().st_mode)):
            raise ValueError(f"{pipe} is not a FIFO. {remedy}")
    return pipes


def _commands(pipe: FileIO, controlled: Sequence[int]) -> Iterator[dict[int, int]]:
    """Each `Cmd`'s keys, until shutdown or the controller's end. An unnamed bot presses none."""
    buffer = bytearray()
    for number in itertools.count(1):
        try:
            while (record := take_record(buffer)) is None:
                if not (chunk := os.read(pipe.fileno(), 1 << 16)):
                    return
                buffer += chunk
            command = schema.Cmd.FromString(record)
        except (ValueError, DecodeError):
            remedy = "Send each Cmd after its length as a varint, with no gzip."
            raise FormatError(pipe.name, f"command {number}", "not a Cmd", remedy) from None
        if command.shutdown:
            return
        if unknown := sorted(set(command.inputs) - set(controlled)):
            what = f"bot {unknown[0]} is not CONTROLLED"
            remedy = "A bot's key is its position in the configuration, from 0."
            raise FormatError(pipe.name, f"command {number}", what, remedy)
        yield {key: command.inputs[key].controls & 0x7F for key in controlled}


def _until_won(match: Match, goals: int, controlled: Sequence[int]) -> Iterator[dict[int, int]]:
    while max(match.score.values()) < goals:
        yield dict.fromkeys(controlled, 0)


def _new_replay(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    stem, number = f"synthetic_{datetime.now(UTC):{schema.DATETIME_FORMAT}}", 1
    while True:
        path = folder / f"{stem}_{number}.pb"
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
        number += 1


def _with_clear_distances(serialized: bytes, match: Match, controlled: Sequence[int]) -> bytes:
    """Add each controlled plane's 180 distances to the nearest wall, in pixels."""
    update = schema.Update.FromString(serialized)
    for plane in update.objects:
        if plane.type < schema.PLANE_TYPES and plane.owner in controlled:
            angles = np.radians(plane.angle / 10 + _CLEAR_DISTANCE_ANGLES)[:, None]
            x0, y0, x1, y1 = (match.walls - np.tile([plane.position_x, plane.position_y], 2) / 2).T
            side0 = np.cos(angles) * y0 - np.sin(angles) * x0
            side1 = np.cos(angles) * y1 - np.sin(angles) * x1
            with np.errstate(divide="ignore", invalid="ignore"):
                reach = (x0 * y1 - y0 * x1) / (side1 - side0)
            hit = (side0 * side1 <= 1e-9) & (reach >= 0)
            nearest = np.min(reach, axis=1, where=hit, initial=match.geometry.max_x)
            plane.clear_distances.extend(np.rint(nearest).astype(int).tolist())
    return update.SerializeToString()
