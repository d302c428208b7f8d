"""Writing a campaign folder while the run goes on, so that it can be read at any moment."""

from __future__ import annotations

import dataclasses
import heapq
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import orjson

from rltoolkit._files.atomic import write_json
from rltoolkit.games.xenon.describe import describe
from rltoolkit.games.xenon.layout import SAVES_FOLDER, run_name
from rltoolkit.games.xenon.monitoring import Event, Monitor, Row, Thresholds
from rltoolkit.games.xenon.reader import FORMAT_KEY, FORMAT_VERSION
from rltoolkit.games.xenon.reader.saves import START_SAVE

_HOTSPOTS = 20
_MARKDOWN = re.compile(r"[\\`*\[\]<>&|]")


class CampaignWriter:
    """Puts rows through the monitor and writes all that follows from them.

    ``folder`` must not exist. ``write_save(path)`` stores the game as it is after the latest row.
    Paths in the files are relative to the folder, so it can be moved.
    """

    def __init__(
        self,
        folder: Path,
        thresholds: Thresholds,
        manifest: Mapping[str, Any],
        write_save: Callable[[Path], None],
    ) -> None:
        name = run_name(folder)
        self._folder, self._write_save = folder, write_save
        folder.mkdir(parents=True)
        (folder / SAVES_FOLDER).mkdir()
        settings = {"thresholds": dataclasses.asdict(thresholds), **manifest}
        write_json(folder / "manifest.json", {FORMAT_KEY: FORMAT_VERSION, "name": name, **settings})
        write_save(folder / START_SAVE)
        self._files = ExitStack()
        # Unbuffered: each line reaches the system in one write, and outlives a killed process.
        self._trace, self._events, self._slowdowns, self._index, self._report = (
            self._files.enter_context((folder / file).open("xb", buffering=0))
            for file in (
                *(f"{name}.jsonl", "events.jsonl", "slowdowns.jsonl"),
                *(f"{SAVES_FOLDER}/index.jsonl", "report.md"),
            )
        )
        self._report.write(f"# {_escaped(name)}\n\n{manifest.get('note', '')}\n\n".encode())
        self.monitor = Monitor(
            thresholds, save=self._checkpoint, start_save=START_SAVE, recording=f"{name}.jsonl"
        )
        self._last_row: Row | None = None
        self._slowest: list[tuple[float, int, Any]] = []
        self._counts: Counter[str] = Counter()

    def observe(self, row: Row) -> list[Event]:
        self._trace.write(_line(row))
        self._last_row = row
        if (took := row.get("decision_ms")) is not None:
            heapq.heappush(self._slowest, (took, row["frame"], row.get("tactic")))
            if len(self._slowest) > _HOTSPOTS:
                heapq.heappop(self._slowest)
        return self._log(self.monitor.observe(row))

    def close(self, stop_reason: str, **result: Any) -> list[Event]:
        """Write the last checkpoint, the hotspots and the result, and return the last events."""
        with self._files:
            events = self._log(self.monitor.finish())
            last = self._last_row
            if last:
                self._checkpoint(last, "stop", Monitor.is_playable(last))
            slowest = [
                {"frame": frame, "decision_ms": took, "tactic": tactic}
                for took, frame, tactic in sorted(self._slowest, reverse=True)
            ]
            write_json(self._folder / "live-hotspots.json", {"hotspots": slowest})
            result = {
                "stop_reason": stop_reason,
                "last_frame": last["frame"] if last else None,
                "completion": self.monitor.completion,
                "events": self._counts,
                **result,
            }
            write_json(self._folder / "driver-result.json", result)
            self._report.write(f"\nStopped: {stop_reason}.\n".encode())
        return events

    def _checkpoint(self, row: Row, label: str, playable: bool) -> str:
        path = f"{SAVES_FOLDER}/L{row.get('level', 0)}-f{row['frame']}-{label}.sav"
        self._write_save(self._folder / path)
        facts = {
            key: row[key] for key in ("frame", "vbl", "level", "health", "lives") if key in row
        }
        self._index.write(_line({"path": path, "label": label, "playable": playable, **facts}))
        return path

    def _log(self, events: list[Event]) -> list[Event]:
        for event in events:
            self._counts[event["event"]] += 1
            self._events.write(_line(event))
            if event["event"].startswith("slowdown"):
                self._slowdowns.write(_line(event))
            self._report.write(f"- {_escaped(headline(event))}\n".encode())
        return events


def headline(event: Event) -> str:
    return f"frame {event['frame']}, level {event['level']}: {describe(event['event'], event)}"


def _line(record: Mapping[str, Any]) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))
