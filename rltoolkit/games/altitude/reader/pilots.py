"""Compiled passes that tie wire ids to actors, and each actor to their plane."""

from __future__ import annotations

from typing import Any

import numpy as np

from rltoolkit._compile import allocation_free

# Ids below this, which are all that real servers give out, are looked up without a search.
_SMALL_IDS = 256


def resolve_ids(
    ids: np.ndarray, absent: np.ndarray, first_rows: np.ndarray, takeovers: np.ndarray
) -> np.ndarray:
    """The actor that each id meant at its time, or -1.

    Args:
        ids, absent: (N,) int32 and bool, in order of time.
        first_rows: (T + 1,) where the ids of each time start.
        takeovers: (actors, 2) the time from which each actor holds an id, rising, and that id.
    """
    known = np.union1d(np.arange(_SMALL_IDS), takeovers[:, 1])
    slots = np.searchsorted(known, takeovers[:, 1])
    actors = np.empty(len(ids), np.int32)
    holders = np.full(len(known), -1, np.int32)
    times = takeovers[:, 0].copy()
    _resolve_ids(ids.view(np.uint32), absent, first_rows, times, slots, known, holders, actors)
    return actors


def plane_rows(
    is_plane: np.ndarray,
    actors: np.ndarray,
    first_rows: np.ndarray,
    durations: np.ndarray,
    actor_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each actor's plane in each update of one tick or more, by actor and then by time.

    Returns their rows (P,), their updates (P,), and where each actor's start (actors + 1,).
    """
    source = is_plane, actors, first_rows, durations
    starts, nothing = np.zeros(actor_count + 1, np.int64), np.empty(0, np.int64)
    _gather(*source, np.full(actor_count, -1), starts[1:], nothing, nothing)
    starts = starts.cumsum()
    rows, updates = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64)
    _gather(*source, np.full(actor_count, -1), starts[:-1].copy(), rows, updates)
    return rows, updates, starts


@allocation_free
def _resolve_ids(
    ids: np.ndarray,
    absent: np.ndarray,
    first_rows: np.ndarray,
    times: np.ndarray,
    slots: np.ndarray,
    known: np.ndarray,
    holders: np.ndarray,
    actors: np.ndarray,
) -> None:
    actor = 0
    for time in range(len(first_rows) - 1):
        while actor < len(times) and times[actor] <= time:
            holders[slots[actor]] = actor
            actor += 1
        for row in range(np.uint64(first_rows[time]), np.uint64(first_rows[time + 1])):
            wanted: Any = np.int64(ids[row])
            slot = wanted
            if wanted >= _SMALL_IDS:
                slot, beyond = _SMALL_IDS - 1, len(known)
                while beyond - slot > 1:
                    middle = (slot + beyond) // 2
                    slot, beyond = (middle, beyond) if known[middle] <= wanted else (slot, middle)
            actors[row] = -1 if absent[row] or known[slot] != wanted else holders[slot]


@allocation_free
def _gather(
    is_plane: np.ndarray,
    actors: np.ndarray,
    first_rows: np.ndarray,
    durations: np.ndarray,
    last_seen: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    updates: np.ndarray,
) -> None:
    """Count each actor's planes in ``cursors``. Unless ``rows`` is empty, also store them."""
    for update in range(len(durations)):
        if durations[update] == 0:
            continue
        for row in range(np.uint64(first_rows[update]), np.uint64(first_rows[update + 1])):
            actor = actors[row]
            if is_plane[row] and actor >= 0 and last_seen[actor] != update:
                last_seen[actor] = update
                if len(rows):
                    rows[cursors[actor]], updates[cursors[actor]] = row, update
                cursors[actor] += 1
