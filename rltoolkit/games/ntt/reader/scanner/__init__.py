"""The scanner: from the recorder's almost-JSON lines to columns of numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rltoolkit.games.ntt.constants import AMMO
from rltoolkit.games.ntt.reader import fields
from rltoolkit.games.ntt.reader.scanner.kernel import PADDING, scan
from rltoolkit.games.ntt.reader.scanner.keys import KEYS, MET, STRIDE


class Scanned(NamedTuple):
    """The scanner's outputs. A name is stored as its position in ``symbols``; absent is NaN."""

    rows: np.ndarray  # (rows, ROW_COLUMNS) float64
    row_spans: np.ndarray  # (rows, 2): the row's first byte, and the entities up to its end
    entities: np.ndarray  # (ENTITY_COLUMNS, entities) float32
    entity_lists: np.ndarray  # (entities,): the position in ENTITY_LISTS
    symbols: np.ndarray  # (symbols, 2): first byte, length
    unparsed: np.ndarray  # (values, 4): IN_ROWS or the like, row, column, symbol
    others: np.ndarray  # (pieces, 3): NOTE or the like, first byte, end
    met: np.ndarray  # For each record of KEYS, whether the text has that key


def scan_text(text: bytes) -> Scanned:
    """Scan whole lines. ``text`` ends in `PADDING`."""
    if not text.endswith(PADDING):
        raise ValueError("The text must end in the scanner's padding.")
    data = np.frombuffer(text, np.uint8)
    # Overlapping eight-byte words, one starting at every byte.
    words = np.ndarray((len(text) - 7,), "<i8", text, strides=(1,))
    room = [len(text) // 500 + 8, len(text) // 50 + 8, 512, 512, 64]
    while True:
        keys = KEYS.copy()
        out = Scanned(
            np.empty((room[0], len(fields.ROW_COLUMNS))),
            np.empty((room[0], 2), np.int64),
            np.empty((len(fields.ENTITY_COLUMNS), room[1]), np.float32),
            np.empty(room[1], np.int8),
            np.empty((room[2], 2), np.int64),
            np.empty((room[3], 4), np.int64),
            np.empty((room[4], 3), np.int64),
            keys[MET::STRIDE],
        )
        used = np.zeros(5, np.int64)
        buckets = np.full(2 * room[2], -1, np.int64)
        if scan(data, words, len(text) - len(PADDING), keys, buckets, used, *out[:-1]):
            rows, entities, symbols, unparsed, others = used
            scanned = Scanned(
                out.rows[:rows],
                out.row_spans[:rows],
                out.entities[:, :entities],
                out.entity_lists[:entities],
                out.symbols[:symbols],
                out.unparsed[:unparsed],
                out.others[:others],
                out.met > 0,
            )
            # A view keeps all the room alive, which for blank lines would be all that grows.
            return scanned if 16 * rows > room[0] else Scanned(*map(np.copy, scanned))
        room = [
            size * 4 if count + len(AMMO) >= size else size
            for size, count in zip(room, used, strict=True)
        ]
