"""``sample("battle")``: synthetic duels, a file each."""

from pathlib import Path

from rltoolkit.games.battle.sim.rules import play_duel

_DUELS = 80
_FIRST_START, _MINUTE = 1_700_000_000_000, 60_000


def write_sample(folder: Path) -> None:
    for number in range(1, _DUELS + 1):
        record = play_duel(f"synthetic-duel-{number:02}", number, _FIRST_START + number * _MINUTE)
        (folder / f"{record.id}.json").write_bytes(record.marshal())
