"""The campaign monitor: trace rows in, events out, one frame at a time."""

from __future__ import annotations

import bisect
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from rltoolkit.games.xenon.keys import COMPLETION_KEYS

Row = Mapping[str, Any]
Event = dict[str, Any]

_DIRECTION = re.compile(r"up|down|left|right", re.IGNORECASE)
# On the Atari ST, the low four bits of the joystick byte are its directions.
_DIRECTION_BITS = 0b1111
_SALE_WORDS = ("sale", "sell", "sold")
_PURCHASE_WORDS = ("purchase", "buy", "bought")
_CHECKPOINT_LABELS = {
    "boss_detected": "boss-detected",
    "shop_entered": "shop-entry",
    "shop_exited": "shop-exit",
    "shop_transaction": "shop-transaction",
    "life_lost": "life-lost",
    "local_threats_cleared": "local-clear",
    "wall_stall": "wall-stall",
}


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The monitor's settings. The defaults are Xenon's, but for ``stall_contacts``, a guess.

    Attributes:
        slow_frame_ms: a decision that takes this long or longer is slow.
        recovery_frames: this many measured fast frames in a row end a slowdown.
        warning_seconds: the least time between two warnings of one slowdown.
        checkpoint_interval: frames between periodic checkpoints.
        stall_frames, stall_pixels: in a stall, the ship stays this long within this range.
        stall_contacts: on how many of those frames it must touch a wall while trying to move.
        cleared_frames: frames with no enemy before the local threats count as cleared.
    """

    slow_frame_ms: float = 100
    recovery_frames: int = 10
    warning_seconds: float = 5
    checkpoint_interval: int = 150
    stall_frames: int = 100
    stall_pixels: float = 12
    stall_contacts: int = 10
    cleared_frames: int = 30

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if not 0 < value < math.inf or (setting.type == "int" and value != int(value)):
                kind = "whole number" if setting.type == "int" else "number"
                raise ValueError(f"{setting.name} must be a {kind} above 0, not {value!r}.")


def cash_direction(action: object) -> int | None:
    """1 if this shop action should raise the cash, -1 if it should lower it, else None."""
    word = str(action).casefold()
    return 1 if word.startswith(_SALE_WORDS) else -1 if word.startswith(_PURCHASE_WORDS) else None


class Monitor:
    """Give `observe` each row in turn, then call `finish`.

    Args:
        save: ``(row, label, playable) -> path``, called when a checkpoint is due.
        checkpoints: ``(frame, path, playable)`` of saves that already exist.
        start_save: what to name when no checkpoint is early enough.
        recording: the path that slowdown warnings name.

    Attributes:
        stop_reason: set once the rows show that the run is over.
        completion: the three frames of the ending, each None until it is seen.
    """

    def __init__(
        self,
        thresholds: Thresholds,
        *,
        save: Callable[[Row, str, bool], str] | None = None,
        checkpoints: Iterable[tuple[int, str, bool]] = (),
        start_save: str | None = None,
        recording: str | None = None,
    ) -> None:
        self.stop_reason: str | None = None
        self.completion: dict[str, int | None] = dict.fromkeys(COMPLETION_KEYS)
        self._limits, self._save, self._recording = thresholds, save, recording
        self._start_save = start_save
        self._saves: list[tuple[int, str]] = []
        self._playable_saves: list[tuple[int, str]] = []
        for frame, path, playable in sorted(checkpoints, key=lambda save: save[0]):
            self._remember(frame, path, playable)
        self._row: Row = {}
        self._periodic_frame: int | None = None
        self._level: int | None = None
        self._lives: int | None = None
        self._health: float | None = None
        self._boss_frame: int | None = None
        self._in_shop = False
        self._settled_cash: int | None = None
        self._last_ack: object = None
        self._enemy_frame: int | None = None
        self._window: deque[tuple[int, float, float, bool]] = deque()
        self._contacts = 0
        self._stalled = False
        self._slowdown: Event | None = None
        self._slowdowns = self._fast_frames = 0
        self._seconds = self._warned_at = 0.0

    def observe(self, row: Row) -> list[Event]:
        if row.get("frame") is None:
            raise ValueError(f"A trace row needs a 'frame'. This one has: {', '.join(row)}.")
        self._row = row
        # While the game loads, its display holds leftovers and zeros.
        loading = bool(row.get("loading")) or self._lives_blanked(row)
        playing = not loading and not row.get("shop")
        playable = playing and self.is_playable(row)
        events = list(self._watch_speed(row))
        if not loading:
            events += self._watch_shop(row)
            events += self._watch_level(row)
        if playing:
            events += self._watch_ship(row)
            events += self._watch_enemies(row)
        else:
            self._enemy_frame = self._health = None
        events += self._watch_walls(row, playable)
        events += self._watch_ending(row, playable)
        if self._save:
            for label in self._checkpoints_due(row, events):
                self._remember(row["frame"], self._save(row, label, playable), playable)
        return events

    def finish(self) -> list[Event]:
        """The events that are still pending when the rows stop."""
        slowdown, self._slowdown = self._slowdown, None
        return [self._event("slowdown_unfinished", **slowdown)] if slowdown else []

    @staticmethod
    def is_playable(row: Row) -> bool:
        away = row.get("loading") or row.get("shop") or row.get("active") is False
        health = row.get("health")
        return not away and row.get("lives") != 0 and (health is None or health > 0)

    def _event(self, name: str, **details: Any) -> Event:
        level = self._row.get("level") if self._level is None else self._level
        return {"event": name, "frame": self._row["frame"], "level": level, **details}

    def _remember(self, frame: int, path: str, playable: bool) -> None:
        self._saves.append((frame, path))
        if playable:
            self._playable_saves.append((frame, path))

    def _latest(self, saves: list[tuple[int, str]]) -> str | None:
        earlier = bisect.bisect_left(saves, self._row["frame"], key=lambda save: save[0])
        return saves[earlier - 1][1] if earlier else self._start_save

    def _checkpoints_due(self, row: Row, events: list[Event]) -> list[str]:
        labels = [
            _CHECKPOINT_LABELS[e["event"]] for e in events if e["event"] in _CHECKPOINT_LABELS
        ]
        if self._periodic_frame is None:
            self._periodic_frame = row["frame"]
        elif row["frame"] - self._periodic_frame >= self._limits.checkpoint_interval:
            self._periodic_frame = row["frame"]
            labels.append("periodic")
        return labels

    def _lives_blanked(self, row: Row) -> bool:
        """Whether zero lives means a loading screen, in a trace with no ``loading`` column."""
        if row.get("lives") != 0 or row.get("loading") is not None or not self._lives:
            return False
        return self._lives > 1 or (row.get("health") or 0) > 0

    def _watch_speed(self, row: Row) -> Iterator[Event]:
        took = row.get("decision_ms")
        if took is None or math.isnan(took):
            return
        # With no clock in the trace, the decisions' own time is the least that has passed.
        clock = row.get("seconds")
        self._seconds = self._seconds + took / 1000 if clock is None else clock
        if took < self._limits.slow_frame_ms:
            self._fast_frames += 1
            if self._slowdown and self._fast_frames >= self._limits.recovery_frames:
                yield self._event("slowdown_ended", **self._slowdown)
                self._slowdown = None
            return
        self._fast_frames = 0
        starting = self._slowdown is None
        if self._slowdown is None:
            self._slowdowns += 1
            self._slowdown = {
                "slowdown": self._slowdowns,
                "start_frame": row["frame"],
                "tactic": row.get("tactic"),
                "checkpoint": self._latest(self._saves),
                "recording": self._recording,
            }
        self._slowdown["last_slow_frame"] = row["frame"]
        if starting or took > self._slowdown["peak_ms"]:
            self._slowdown.update(peak_ms=took, peak_frame=row["frame"])
        if starting or self._seconds - self._warned_at >= self._limits.warning_seconds:
            self._warned_at = self._seconds
            name = "slowdown_started" if starting else "slowdown_continuing"
            yield self._event(name, **self._slowdown)

    def _watch_level(self, row: Row) -> Iterator[Event]:
        level, previous = row.get("level"), self._level
        if level is None or level == previous:
            return
        self._level = level
        if previous is not None:
            self._boss_frame = self._enemy_frame = self._health = None
            self._forget_window()
            yield self._event("level_changed", previous_level=previous)

    def _watch_ship(self, row: Row) -> Iterator[Event]:
        health, lives = row.get("health"), row.get("lives")
        died = lives is not None and self._lives is not None and lives < self._lives
        damage = row.get("damage")
        if damage is None and health is not None and self._health is not None:
            # The fatal hit and the next life's full shield can share a frame.
            damage = self._health - (0 if died and health >= self._health else health)
        if damage is not None and damage > 0:
            yield self._event("damage", damage=damage, source=row.get("source"), health=health)
        if died:
            yield self._event("life_lost", lives=lives)
            self._forget_window()
            if lives == 0:
                self.stop_reason = "out_of_lives"
        self._health = self._health if health is None else health
        self._lives = self._lives if lives is None else lives

    def _watch_enemies(self, row: Row) -> Iterator[Event]:
        if row.get("boss") and self._boss_frame is None:
            self._boss_frame = row["frame"]
            yield self._event("boss_detected", checkpoint=self._latest(self._playable_saves))
        if row.get("enemies") or row.get("boss"):
            self._enemy_frame = row["frame"]
        elif (
            row.get("enemies") is not None
            and self._enemy_frame is not None
            and row["frame"] - self._enemy_frame >= self._limits.cleared_frames
        ):
            self._enemy_frame = None
            yield self._event("local_threats_cleared")

    def _watch_shop(self, row: Row) -> Iterator[Event]:
        in_shop, ack = bool(row.get("shop")), row.get("ack")
        if in_shop and not self._in_shop:
            if self._boss_frame is not None:
                yield self._event("boss_section_completed", start_frame=self._boss_frame)
                self._boss_frame = None
            self._settled_cash = row.get("cash")
            before = self._latest(self._playable_saves)
            yield self._event("shop_entered", equipment=row.get("equipment"), checkpoint=before)
        # The cash counts up or down over many frames, and an acknowledgement may linger.
        acknowledged = (ack, row.get("item"), row.get("item_type")) if ack else None
        if acknowledged and acknowledged != self._last_ack:
            yield self._transaction(row)
        self._last_ack = acknowledged
        if self._in_shop and not in_shop:
            yield self._event("shop_exited", equipment=row.get("equipment"))
        self._in_shop = in_shop

    def _transaction(self, row: Row) -> Event:
        before, after = self._settled_cash, row.get("cash")
        self._settled_cash = after
        delta = None if before is None or after is None else after - before
        return self._event(
            "shop_transaction",
            action=row["ack"],
            item=row.get("item"),
            item_type=row.get("item_type"),
            cash_before=before,
            cash_after=after,
            delta=delta,
            confirmed=(delta or 0) * (cash_direction(row["ack"]) or 0) > 0,
        )

    def _forget_window(self) -> None:
        self._window.clear()
        self._contacts, self._stalled = 0, False

    def _watch_walls(self, row: Row, playable: bool) -> Iterator[Event]:
        frame, x, y = row["frame"], row.get("x"), row.get("y")
        if not playable or x is None or y is None:
            self._forget_window()
            return
        window, limits = self._window, self._limits
        pushing = bool(row.get("wall_contact")) and _trying_to_move(row)
        window.append((frame, x, y, pushing))
        self._contacts += pushing
        while len(window) > 1 and frame - window[1][0] + 1 >= limits.stall_frames:
            self._contacts -= window.popleft()[3]
        stalled = (
            self._contacts >= min(limits.stall_contacts, limits.stall_frames)
            and frame - window[0][0] + 1 >= limits.stall_frames
            and all(
                max(values) - min(values) <= limits.stall_pixels
                for values in list(zip(*window, strict=True))[1:3]
            )
        )
        if stalled and not self._stalled:
            yield self._event("wall_stall", start_frame=window[0][0], x=x, y=y)
        self._stalled = stalled

    def _watch_ending(self, row: Row, playable: bool) -> Iterator[Event]:
        # The flag that selects the final shop stays set after the game loops to level 1.
        reached = (
            bool(row.get("ending")) and self._level != 1,
            bool(row.get("shop")),
            playable and row.get("level") == 1,
        )
        for key, now in zip(COMPLETION_KEYS, reached, strict=True):
            if self.completion[key] is None:
                if not now:
                    return
                self.completion[key] = row["frame"]
        if self.stop_reason is None:
            self.stop_reason = "final_completion"
            yield self._event("final_completion")


def _trying_to_move(row: Row) -> bool:
    if row.get("moving") is not None:
        return bool(row["moving"])
    text = str(row.get("input") or "")
    return bool(int(text[-9:]) & _DIRECTION_BITS if text.isdecimal() else _DIRECTION.search(text))


def watch(watcher: Monitor, rows: Iterable[Row]) -> Iterator[Event]:
    for row in rows:
        yield from watcher.observe(row)
    yield from watcher.finish()


def monitor(rows: Iterable[Row], **thresholds: Any) -> Iterator[Event]:
    """The events of a trace, each yielded as soon as the row that causes it has been read.

    A row is a mapping with ``frame`` and any of the other columns of a campaign's ``steps``; a rule
    whose columns are absent stays silent. An event is a dict with ``event``, ``frame``, ``level``
    and its own particulars. The thresholds, with their defaults, are ``slow_frame_ms=100``,
    ``recovery_frames=10``, ``warning_seconds=5``, ``stall_frames=100``, ``stall_pixels=12``,
    ``stall_contacts=10`` (a guess) and ``cleared_frames=30``.

    ``slowdown_started``: a decision is slow. The slowdown keeps the checkpoint then nearest.
    ``slowdown_continuing``: so is another, ``warning_seconds`` after the last warning. Time comes
        from the ``seconds`` column, or else from the decision times.
    ``slowdown_ended``: ``recovery_frames`` in a row are fast. ``slowdown_unfinished``: the rows
        stop first.
    ``wall_stall``: the ship stays in a small range, and keeps touching a wall as it tries to move.
    ``local_threats_cleared``: there were enemies, and for ``cleared_frames`` there have been none.
    ``boss_detected``: a boss is first drawn. ``boss_section_completed``: the shop is reached.
    ``shop_entered``, ``shop_exited``, and a ``shop_transaction`` for each sale or purchase that
        the shop acknowledges, even if the cash changes over many frames.
    ``damage``, ``life_lost``, ``level_changed``: health or lives fall, or the level changes, while
        the game is not loading.
    ``final_completion``: the final shop is selected, it is opened, and level 1 is played again.
    """
    return watch(Monitor(Thresholds(**thresholds)), rows)
