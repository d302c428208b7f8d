"""From a replay's bytes to columns and events, keeping all that is readable of a damaged one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rltoolkit import limits
from rltoolkit._files.inputs import File
from rltoolkit.errors import FormatError, Problem
from rltoolkit.games.altitude import stream
from rltoolkit.games.altitude.reader import decoder
from rltoolkit.games.altitude.schema import Update

#: A replay's limits, beside those on bytes. Ten minutes of 4v4 have 18,000 updates and about
#: 400,000 objects. Each costs far more memory than the byte or two that it can take in a file.
MOST_UPDATES = 10_000_000
MOST_OBJECTS = 20_000_000
MOST_EVENTS = 2_000_000
#: The map and the other events, in all. The runtime holds them in many times their size.
MOST_EVENT_BYTES = 32 * limits.MIB
#: Elements of ``clear_distances`` and the other repeated fields, in all.
MOST_ITEMS = 100_000_000
#: Updates that are damaged, or written in a way that only the protobuf runtime reads.
MOST_UNUSUAL_UPDATES = 500_000
#: Replays joined into one file.
MOST_MATCHES = 1000


@dataclass(frozen=True)
class Snapshots:
    """U updates with N objects and E events; see `decoder.Outline` and `decoder.Decoded`."""

    durations: np.ndarray
    first_rows: np.ndarray
    values: dict[str, np.ndarray]
    absent: dict[str, np.ndarray]
    items: np.ndarray
    events: list[Any]
    #: (E,) the update that holds each event.
    event_updates: np.ndarray
    #: The updates at which a new gzip stream begins, as where files were joined.
    seams: tuple[int, ...] = ()

    def between(self, start: int, stop: int) -> Snapshots:
        """Updates ``start`` to ``stop``, as if they were a replay of their own."""
        first, last = self.first_rows[start], self.first_rows[stop]
        events = slice(*np.searchsorted(self.event_updates, [start, stop]))
        rows = np.array([first, last], np.uint32)
        items = self.items[slice(*np.searchsorted(self.items[:, 0], rows))]
        return Snapshots(
            self.durations[start:stop],
            self.first_rows[start : stop + 1] - first,
            {name: column[first:last] for name, column in self.values.items()},
            {name: column[first:last] for name, column in self.absent.items()},
            items - np.array([first, 0, 0], np.uint32),
            self.events[events],
            self.event_updates[events] - start,
        )


def read_snapshots(file: File, problems: list[Problem]) -> Snapshots:
    """Every whole update of a replay. Losses are added to ``problems``."""
    # Replays inflate about fourfold. Room that is never written costs no memory.
    room = min(6 * file.size, 64 * limits.MIB)
    return snapshots_from_chunks(stream.content_chunks(file, problems), str(file), problems, room)


def snapshots_from_chunks(
    chunks: Iterable[bytes], file: str, problems: list[Problem], room: int = 0
) -> Snapshots:
    """As `read_snapshots`, from updates in pieces, which are expected to fit in ``room`` bytes."""
    content = np.empty(room, np.uint8)
    size = count = end = 0
    bad_length, seams = False, []
    for chunk in chunks:
        seams += [count] * (not chunk)
        start, size = size, size + len(chunk)
        if size > len(content):
            content.resize(size + size // 4, refcheck=False)
        content[start:size] = np.frombuffer(chunk, np.uint8)
        more, end, bad_length = decoder.count_records(content[:size], end, limits.MESSAGE_BYTES)
        count += more
        check_limit(file, count, MOST_UPDATES, "updates")
        if bad_length:
            break
    stream.report_ending(file, count, problems, leftover=end < size, bad_length=bad_length)
    return replace(_decode(content[:end], count, file, problems), seams=tuple(seams))


def _decode(content: np.ndarray, count: int, file: str, problems: list[Problem]) -> Snapshots:
    updates = decoder.outline(content, count)
    check_limit(file, updates.first_rows[-1], MOST_OBJECTS, "objects")
    check_limit(file, updates.first_events[-1], MOST_EVENTS, "events")
    check_limit(file, updates.event_bytes, MOST_EVENT_BYTES, "bytes of events")
    decoded = decoder.decode(content, updates, MOST_ITEMS)
    check_limit(file, decoded.item_count, MOST_ITEMS, "elements of lists")
    event_counts = np.diff(updates.first_events)
    holder = stream.parse(Update, decoded.events)
    if holder is None:
        for update in np.flatnonzero(event_counts).tolist():
            updates.unusual[update] |= _parse(content, updates, update) is None
    if holder is None or updates.unusual.any():
        return _decode(*_mend(content, updates, file, problems), file, problems)
    return Snapshots(
        updates.durations,
        updates.first_rows,
        decoded.values,
        decoded.absent,
        decoded.items,
        list(holder.events),
        np.repeat(np.arange(count), event_counts),
    )


def _mend(
    content: np.ndarray, updates: decoder.Outline, file: str, problems: list[Problem]
) -> tuple[np.ndarray, int]:
    """The records again, each unusual one rewritten by the runtime, or emptied if it is invalid."""
    count = len(updates.durations)
    mended, copied = bytearray(), 0
    skipped: list[int] = []
    for seen, position in enumerate(map(int, np.flatnonzero(updates.unusual)), start=1):
        check_limit(file, seen, MOST_UNUSUAL_UPDATES, "damaged or oddly written updates")
        mended += content[copied : updates.bounds[position - 1, 1] if position else 0].data
        copied = updates.bounds[position, 1]
        update = _parse(content, updates, position)
        if update is None:
            following = _parse(content, updates, position + 1) if position + 1 < count else None
            if not stream.shows_framing_is_sound(following):
                stream.report_invalid(file, skipped, position, problems)
                return np.frombuffer(mended, np.uint8), position
            skipped.append(position)
            update = Update()
        update.DiscardUnknownFields()
        mended += stream.delimited(update)
    stream.report_invalid(file, skipped, None, problems)
    mended += content[copied:].data
    return np.frombuffer(mended, np.uint8), count


def _parse(content: np.ndarray, updates: decoder.Outline, position: int) -> Any:
    return stream.parse(Update, content[slice(*updates.bounds[position])].tobytes())


def check_limit(file: str, count: int, limit: int, things: str) -> None:
    if count > limit:
        what = f"it has more than the limit of {limit:,} {things}"
        raise FormatError(file, "size", what, "Check that it is a replay; if so, split it.")
