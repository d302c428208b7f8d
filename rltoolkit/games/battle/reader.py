"""Battle files as episodes. A frame is an event's place in the record, from 0."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from rltoolkit._files.inputs import File
from rltoolkit.episode import Episode
from rltoolkit.errors import Problem
from rltoolkit.game import Recording
from rltoolkit.games.battle.keys import Keys, as_name
from rltoolkit.games.battle.parsing import looks_like_a_battle, parse_file
from rltoolkit.games.battle.records import BattleRecord, EventType
from rltoolkit.games.battle.tables import Tables


def find(files: Sequence[File]) -> Iterator[Recording]:
    for file in files:
        if file.name.endswith((".json", ".jsonl")) and looks_like_a_battle(file):
            yield Recording(file.name.rpartition(".")[0], (file,))


def read(recording: Recording, *, keys: Mapping[str, str] | None = None) -> Iterator[Episode]:
    (file,) = recording.files
    battles = parse_file(file)
    for number, battle in enumerate(battles, start=1):
        name = recording.name if len(battles) == 1 else f"{recording.name}#{number}"
        tables = Tables(battle.record, Keys(keys))
        problems = battle.problems
        if tables.faults:
            lost = f"the meaning of {len(tables.faults):,} of the events, whose data is kept"
            problems.append(Problem(str(file), *tables.faults[0], lost, "Mend it in an editor."))
        yield episode_of(battle.record, tables, name, problems)


def episode_of(record: BattleRecord, tables: Tables, name: str, problems: list[Problem]) -> Episode:
    return Episode(
        "battle",
        name,
        frames=len(record.events),
        fps=None,
        steps=tables.steps,
        entities=tables.entities,
        events=tables.events,
        tables={"units": tables.units},
        meta=_meta(record, tables),
        problems=problems,
    )


def _started(milliseconds: int) -> str | None:
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    except OverflowError:
        return None
    return moment.isoformat(timespec="seconds") if milliseconds else None


def _meta(record: BattleRecord, tables: Tables) -> dict[str, Any]:
    counts = Counter(event.type for event in record.events)
    header = replace(record, events=()).to_json()
    del header["events"]
    inferred = {
        "state": "The format leaves states and actions undefined; units, health, statuses, "
        "targets and the winner are found under assumed keys.",
        "reward": "+1 on each winner's last action and -1 on the others', if the result names one.",
    }
    if tables.keys_without_health is not None:
        seen = ", ".join(tables.keys_without_health) or "none"
        inferred["health"] = (
            f"No unit's health was found, so it is null. The snapshots' keys: {seen}. "
            'Name yours with game=Battle(keys={"units": ..., "health": ...}).'
        )
    return {
        "id": record.id,
        "started": _started(record.start_time),
        "finished": record.finished,
        "turns": counts[EventType.TURN_START],
        "actions": counts[EventType.ACTION_TAKEN],
        "winner": as_name(tables.keys.get(record.result, "winner")),
        "record": header,
        "keys": tables.keys.overrides,
        "inferred": inferred,
    }
