"""A compiled pass over JSON lines that checks all of the syntax and keeps only the wanted values.

A key is known by a hash of its folded, dotted path. Whatever is out of the ordinary (bad syntax,
an escape in a key, a repeated key) makes it refuse the block, which Python then reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rltoolkit import limits
from rltoolkit._compile import allocation_free, inlined

# What a slot holds on a row. A LONG_NUMBER has too many digits to convert exactly here.
ABSENT, NULL, NUMBER, BOOLEAN, LONG_NUMBER, STRING, LIST, OBJECT = range(8)

_REFUSED = -1
_MOST_LINES = 50_000  # In a block. More are not a trace's, and the slots would fill memory.
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_FOLDED = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_FOLDED[list(b"-_ ")] = 0
_POWERS = 10.0 ** np.arange(16)
_NEWLINE, _SPACE, _TAB, _QUOTE, _BACKSLASH, _COLON, _COMMA, _DOT, _MINUS, _PLUS = b'\n \t"\\:,.-+'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _ZERO, _NINE, _E, _U = b"{}[]09eu"
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_PLAIN = ~np.isin(np.arange(256), [*range(32), _QUOTE, _BACKSLASH])
_WORDS = np.array(
    [list(w.ljust(10, b"\0")) for w in (b"false", b"true", b"null", b"NaN", b"Infinity")], np.uint8
)


@dataclass(frozen=True)
class Slots:
    """For each wanted path and row: a tag, a number (a list's length), and the value's bytes."""

    tags: np.ndarray
    numbers: np.ndarray
    spans: np.ndarray


class Scanner:
    """``paths`` are folded ASCII, and include every object on the way to another of them."""

    def __init__(self, paths: Sequence[str]) -> None:
        size = 1 << (8 * len(paths)).bit_length()
        self._count = len(paths)
        self._hashes, self._slots = np.zeros(size, np.uint64), np.full(size, -1, np.int64)
        for slot, path in enumerate(paths):
            digest = int(_FNV_START)
            for byte in path.encode("ascii"):
                digest = (digest ^ byte) * int(_FNV_PRIME) % 2**64
            place = digest % size
            while self._slots[place] >= 0:
                place = (place + 1) % size
            self._hashes[place], self._slots[place] = digest, slot
        self._allocate(0)

    def _allocate(self, rows: int) -> None:
        self._numbers = np.empty((self._count, rows))
        self._spans = np.empty((self._count, rows, 2), np.int32)

    def scan(self, block: bytes, lines: int) -> Slots | None:
        """The slots of a block with ``lines`` line ends, valid until the next call; or None."""
        # No token runs past a line end, so the last one keeps every read within the block.
        if not block.endswith(b"\n") or lines > _MOST_LINES:
            return None
        if lines > self._numbers.shape[1]:
            self._allocate(lines + lines // 8)
        tags = np.zeros((self._count, lines), np.uint8)
        text, stack = np.frombuffer(block, np.uint8), np.empty((limits.NESTING, 4), np.int64)
        rows = _scan(text, self._hashes, self._slots, tags, self._numbers, self._spans, stack)
        if rows == _REFUSED:
            return None
        return Slots(tags[:, :rows], self._numbers[:, :rows], self._spans[:, :rows])


@inlined
def _at(text: np.ndarray, position: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return text[np.uint64(position)]


@inlined
def _after_spaces(text: np.ndarray, position: int) -> int:
    while _at(text, position) == _SPACE or _at(text, position) == _TAB:
        position += 1
    return position


@inlined
def _after_string(text: np.ndarray, position: int) -> int:
    """``position`` is just past the opening quote."""
    while True:
        while _PLAIN[_at(text, position)]:
            position += 1
        if _at(text, position) == _QUOTE:
            return position + 1
        if _at(text, position) != _BACKSLASH:
            return _REFUSED
        position += 2
        if _at(text, position - 1) == _U:
            for _ in range(4):
                if not _HEX[_at(text, position)]:
                    return _REFUSED
                position += 1
        elif not _ESCAPES[_at(text, position - 1)]:
            return _REFUSED


@inlined
def _hashed_key(text: np.ndarray, position: int, digest: np.uint64) -> tuple[int, np.uint64]:
    while _PLAIN[_at(text, position)]:
        folded = _FOLDED[_at(text, position)]
        if folded:
            digest = (digest ^ np.uint64(folded)) * _FNV_PRIME
        position += 1
    return position, digest


@inlined
def _slot_of(digest: np.uint64, hashes: np.ndarray, slots: np.ndarray) -> int:
    for step in range(len(slots)):
        place = (digest + np.uint64(step)) & np.uint64(len(slots) - 1)
        if slots[place] < 0 or hashes[place] == digest:
            return slots[place]
    return -1


@inlined
def _digits(text: np.ndarray, position: int, value: int) -> tuple[int, int]:
    while _ZERO <= _at(text, position) <= _NINE:
        value = value * 10 + (np.int64(_at(text, position)) - _ZERO)  # type: ignore[assignment]
        position += 1
    return position, value


@inlined
def _word(text: np.ndarray, position: int) -> tuple[int, int, float]:
    for word in range(len(_WORDS)):
        length = 0
        while _WORDS[word, length] and _at(text, position + length) == _WORDS[word, length]:
            length += 1
        if not _WORDS[word, length]:
            return position + length, BOOLEAN if word < 2 else NULL, float(word)
    return _REFUSED, NULL, 0.0


@inlined
def _scalar(text: np.ndarray, start: int) -> tuple[int, int, float]:
    """The end, tag and value of the number or word at ``start``."""
    negative = _at(text, start) == _MINUS
    first = start + negative
    position, mantissa = _digits(text, first, 0)
    digits, decimals = position - first, 0
    if not digits:
        infinite = negative and _at(text, first) == _WORDS[-1, 0]
        return _word(text, first if infinite else start)
    if digits > 1 and _at(text, first) == _ZERO:
        return _REFUSED, NULL, 0.0
    if _at(text, position) == _DOT:
        point = position + 1
        position, mantissa = _digits(text, point, mantissa)
        decimals = position - point
        if not decimals:
            return _REFUSED, NULL, 0.0
    if _FOLDED[_at(text, position)] == _E:
        sign = _at(text, position + 1)
        first = position + 1 + (sign in (_MINUS, _PLUS))
        position, exponent = _digits(text, first, 0)
        # Near 1e308, only the exact parser knows whether a number is finite.
        usual = 0 < position - first <= 3 and (sign == _MINUS or exponent + digits < 300)
        return position if usual and digits < 300 else _REFUSED, LONG_NUMBER, 0.0
    if digits + decimals >= len(_POWERS):
        return position if digits < 300 else _REFUSED, LONG_NUMBER, 0.0
    value = mantissa / _POWERS[decimals] if decimals else float(mantissa)
    return position, NUMBER, -value if negative else value


@allocation_free
def _scan(
    text: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    tags: np.ndarray,
    numbers: np.ndarray,
    spans: np.ndarray,
    stack: np.ndarray,
) -> int:
    position = row = 0
    while position < len(text):
        position = _after_spaces(text, position)
        if _at(text, position) == _NEWLINE:
            position += 1
            continue
        if _at(text, position) != _OPEN_OBJECT:
            return _REFUSED
        position += 1
        # Of the innermost open bracket: its end, its slot or -1, its members so far, its path.
        depth, closer, owner, count, prefix = 1, _CLOSE_OBJECT, -1, 0, _FNV_START
        while depth:
            position = _after_spaces(text, position)
            if _at(text, position) == closer:
                position += 1
                if owner >= 0:
                    numbers[owner, row], spans[owner, row, 1] = count, position
                depth -= 1
                if depth:
                    closer, owner = stack[depth, 0], stack[depth, 1]
                    count, prefix = stack[depth, 2], np.uint64(stack[depth, 3])
                continue
            if count:
                if _at(text, position) != _COMMA:
                    return _REFUSED
                position = _after_spaces(text, position + 1)
            count += 1

            slot, digest = -1, prefix
            if closer == _CLOSE_OBJECT:
                if _at(text, position) != _QUOTE:
                    return _REFUSED
                position += 1
                if depth == 1 or owner >= 0:
                    position, digest = _hashed_key(text, position, prefix)
                    if _at(text, position) != _QUOTE:
                        return _REFUSED
                    slot = _slot_of(digest, hashes, slots)
                position = _after_string(text, position)
                if position == _REFUSED:
                    return _REFUSED
                position = _after_spaces(text, position)
                if _at(text, position) != _COLON:
                    return _REFUSED
                position = _after_spaces(text, position + 1)

            start, byte, value = position, _at(text, position), 0.0
            if byte == _QUOTE:
                position, tag = _after_string(text, position + 1), STRING
            elif byte in (_OPEN_OBJECT, _OPEN_LIST):
                if depth == len(stack):
                    return _REFUSED
                stack[depth, 0], stack[depth, 1] = closer, owner
                stack[depth, 2], stack[depth, 3] = count, np.int64(prefix)
                tag = OBJECT if byte == _OPEN_OBJECT else LIST
                closer = _CLOSE_OBJECT if byte == _OPEN_OBJECT else _CLOSE_LIST
                depth, owner, count, position = depth + 1, slot, 0, position + 1
                prefix = (digest ^ np.uint64(_DOT)) * _FNV_PRIME
            else:
                position, tag, value = _scalar(text, position)
            if position == _REFUSED:
                return _REFUSED
            if slot >= 0:
                if tags[slot, row] != ABSENT:
                    return _REFUSED
                tags[slot, row], numbers[slot, row] = tag, value
                spans[slot, row, 0], spans[slot, row, 1] = start, position
        position = _after_spaces(text, position)
        if _at(text, position) != _NEWLINE:
            return _REFUSED
        position, row = position + 1, row + 1
    return row
