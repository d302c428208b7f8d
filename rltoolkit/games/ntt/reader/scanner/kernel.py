"""The scanner's compiled functions.

Values are found by key, so order and spacing do not matter. For speed, each key is first guessed
to be the one that came next last time, and is then checked eight bytes (a word) at a time. These
functions share one file because numba renews its cache only when a function's own file changes.

Two rules keep them in bounds. Every loop stops at a line feed, and the text ends in `PADDING` of
them, more than the longest look ahead. Every output is checked for room before it is written.
"""

from __future__ import annotations

import numpy as np

from rltoolkit import limits
from rltoolkit._compile import allocation_free, inlined
from rltoolkit._compile import integer_at as _at
from rltoolkit.games.ntt.constants import AMMO
from rltoolkit.games.ntt.reader.scanner.keys import (
    AMMO_LIST,
    FIRST_LIST,
    LENGTH,
    LIST,
    MASK,
    MASKS,
    MET,
    NAME,
    NEXT,
    NOTE_KEY,
    NUMBER,
    OBJECT,
    PLAYER,
    ROLE,
    SECTION,
    STRIDE,
    TARGET,
    TOP,
    UNKNOWN,
    WORD,
)

PADDING = b"\n" * 32

#: What a piece of a line turned out to be, in `Scanned.others`.
NOTE, TORN, TOO_DEEP, NOT_A_ROW = range(4)
#: Where a value that is not a plain number belongs, in `Scanned.unparsed`.
IN_ROWS, IN_ENTITIES, UNKNOWN_KEY = range(3)
_ROW, _FULL = 4, 5

_AMMO_COUNT = len(AMMO)
_NESTING = limits.NESTING
_LF, _QUOTE, _COMMA, _COLON, _BACKSLASH, _MINUS, _DOT = b'\n",:\\-.'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _SPACE, _TAB, _ZERO = b"{}[] \t0"
_TRUE, _FALSE, _FRAME, _NEXT_KEY, _NEXT_OBJECT = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b'{"frame"', b',"', b"},")
)
_MAY_END_VALUE = np.isin(np.arange(256), list(b",{}\n"))
_POWERS_OF_TEN = 10.0 ** np.arange(16)


@inlined
def _skip_spaces(data: np.ndarray, at: int) -> int:
    while _at(data, at) == _SPACE or _at(data, at) == _TAB:
        at += 1
    return at


@inlined
def _digits(data: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """``number`` with the digits at ``at`` appended, and their end."""
    while _ZERO <= _at(data, at) <= _ZERO + 9:
        number = number * 10 + _at(data, at) - _ZERO
        at += 1
    return number, at


@inlined
def _plain_number(data: np.ndarray, words: np.ndarray, start: int) -> tuple[float, int]:
    """A short decimal, true or false and its end; the end is -1 for anything else."""
    negative = _at(data, start) == _MINUS
    first = start + negative
    mantissa, at = _digits(data, first, 0)
    if at == first:
        if _at(words, start) & MASKS[4] == _TRUE:
            return 1.0, start + 4
        return 0.0, (start + 5 if _at(words, start) & MASKS[5] == _FALSE else -1)
    decimals = 0
    if _at(data, at) == _DOT:
        mantissa, end = _digits(data, at + 1, mantissa)
        decimals, at = end - at - 1, end
    if at - first > 15:  # Past this a float64 division is no longer exact.
        return 0.0, -1
    value = mantissa / _POWERS_OF_TEN[np.uint64(decimals)]
    return (-value if negative else value), at


@inlined
def _ends_value(data: np.ndarray, at: int) -> bool:
    """Whether ``at`` is a comma before a key, or a brace before a comma, bracket or line end."""
    here = _at(data, at)
    if here != _COMMA and here != _CLOSE:
        return False
    after = _at(data, _skip_spaces(data, at + 1))
    if here == _COMMA:
        return after == _QUOTE
    return after in (_COMMA, _CLOSE, _CLOSE_LIST, _OPEN, _LF)


@inlined
def _string_end(data: np.ndarray, at: int) -> int:
    """Past the closing quote of the string that opens at ``at``, or -1."""
    at += 1
    while _at(data, at) != _QUOTE:
        if _at(data, at) == _BACKSLASH:
            at += 1
        if _at(data, at) == _LF:
            return -1
        at += 1
    return at + 1


@inlined
def _nested_end(data: np.ndarray, at: int) -> int:
    """Past the string or brackets that open at ``at``; -1 if unclosed, -2 if too deep."""
    depth = 0
    while _at(data, at) != _LF:
        byte = _at(data, at)
        if byte == _QUOTE:
            at = _string_end(data, at)
            if at < 0:
                break
        else:
            depth += (byte in (_OPEN, _OPEN_LIST)) - (byte in (_CLOSE, _CLOSE_LIST))
            if depth > _NESTING:
                return -2
            at += 1
        if depth == 0:
            return at
    return -1


@inlined
def _value_end(data: np.ndarray, at: int) -> int:
    """Past any value, unquoted text included; -1 if it is torn, -2 if too deep."""
    if _at(data, at) in (_QUOTE, _OPEN, _OPEN_LIST):
        end = _nested_end(data, at)
        if end == -2 or (end >= 0 and _ends_value(data, _skip_spaces(data, end))):
            return end
    while True:
        while not _at(_MAY_END_VALUE, _at(data, at)):
            at += 1
        if _ends_value(data, at):
            return at
        # No name holds {" so this is a new row, joined onto a torn one.
        if _at(data, at) == _LF or (_at(data, at) == _OPEN and _at(data, at + 1) == _QUOTE):
            return -1
        at += 1


@inlined
def _word(words: np.ndarray, at: int, length: int) -> int:
    """The word at ``at``, cut to ``length`` bytes."""
    return _at(words, at) & _at(MASKS, length if length < 8 else 8)


@inlined
def _same_bytes(words: np.ndarray, first: int, second: int, length: int) -> bool:
    for offset in range(0, length, 8):
        left = length - offset
        if _word(words, first + offset, left) != _word(words, second + offset, left):
            return False
    return True


@inlined
def _intern(
    words: np.ndarray,
    start: int,
    end: int,
    symbols: np.ndarray,
    buckets: np.ndarray,
    used: np.ndarray,
) -> int:
    """The symbol for these bytes. The caller has checked that there is room for a new one."""
    length, digest = end - start, 0
    for offset in range(0, length, 8):
        digest = (digest ^ _word(words, start + offset, length - offset)) * 0x2545F4914F6CDD1D
        digest ^= digest >> 32
    bucket = digest & (len(buckets) - 1)
    while buckets[bucket] >= 0:
        known = buckets[bucket]
        if symbols[known, 1] == length and _same_bytes(words, start, symbols[known, 0], length):
            return known
        bucket = (bucket + 1) & (len(buckets) - 1)
    symbol = buckets[bucket] = used[2]
    symbols[symbol, 0], symbols[symbol, 1] = start, length
    used[2] += 1
    return symbol


@inlined
def _is_key(words: np.ndarray, at: int, keys: np.ndarray, key: int) -> bool:
    """Whether the text at ``at`` is ``"key"``."""
    difference = (_at(words, at) ^ _at(keys, key + WORD)) & _at(keys, key + MASK)
    if _at(keys, key + LENGTH) > 8:
        difference |= (_at(words, at + 8) ^ _at(keys, key + WORD + 1)) & _at(keys, key + MASK + 1)
        difference |= (_at(words, at + 16) ^ _at(keys, key + WORD + 2)) & _at(keys, key + MASK + 2)
    return difference == 0


@inlined
def _defer(
    unparsed: np.ndarray, used: np.ndarray, home: int, row: int, column: int, symbol: int
) -> None:
    """Leave a value that is not a plain number for Python to parse."""
    n = used[3]
    unparsed[n, 0], unparsed[n, 1], unparsed[n, 2], unparsed[n, 3] = home, row, column, symbol
    used[3] += 1


@inlined
def _usual_numbers(
    data: np.ndarray, words: np.ndarray, at: int, keys: np.ndarray, previous: int, cells: np.ndarray
) -> tuple[int, int, bool]:
    """Fill ``cells`` for as long as the text is the guessed key and a plain number.

    This covers nearly all of a file. Returns where it stopped, the last key taken, and whether
    it stopped at the end of the object (otherwise it is at a key).
    """
    while True:
        key = _at(keys, previous + NEXT)
        if _at(keys, key + ROLE) != NUMBER or not _is_key(words, at, keys, key):
            return at, previous, False
        colon, column = at + _at(keys, key + LENGTH), np.uint64(_at(keys, key + TARGET))
        value, end = _plain_number(data, words, colon + 1)
        if end < 0 or _at(data, colon) != _COLON or not np.isnan(cells[column]):
            return at, previous, False
        following = _at(words, end) & 0xFFFF
        if following == _NEXT_KEY:
            cells[column] = value
            at, previous = end + 1, key
        elif following == _NEXT_OBJECT:
            cells[column] = value
            return end, key, True
        else:
            return at, previous, False


@inlined
def _take_key(
    data: np.ndarray, words: np.ndarray, at: int, keys: np.ndarray, previous: int, section: int
) -> tuple[int, int]:
    """The key at ``at`` (-1 if unknown), and its end (-1 if torn). It becomes the next guess."""
    guess = _at(keys, previous + NEXT)
    if _at(keys, guess + SECTION) == section and _is_key(words, at, keys, guess):
        return guess, at + _at(keys, guess + LENGTH)
    for key in range(0, len(keys), STRIDE):
        if _at(keys, key + SECTION) == section and _is_key(words, at, keys, key):
            keys[previous + NEXT], keys[key + MET] = key, 1
            return key, at + _at(keys, key + LENGTH)
    return -1, _string_end(data, at) if _at(data, at) == _QUOTE else -1


@inlined
def _take_ammo(
    data: np.ndarray,
    words: np.ndarray,
    at: int,
    first: int,
    buckets: np.ndarray,
    used: np.ndarray,
    cells: np.ndarray,
    symbols: np.ndarray,
    unparsed: np.ndarray,
) -> int:
    """Fill ``cells`` from column ``first`` with the list at ``at``. Returns its end, or -1."""
    column = first
    while _at(data, at) != _CLOSE_LIST:
        start = at = _skip_spaces(data, at + 1)
        while _at(data, at) != _COMMA and _at(data, at) != _CLOSE_LIST:
            if _at(data, at) in (_LF, _OPEN):
                return -1
            at += 1
        if column < first + _AMMO_COUNT:
            cells[column], end = _plain_number(data, words, start)
            if end != at:
                symbol = _intern(words, start, at, symbols, buckets, used)
                _defer(unparsed, used, IN_ROWS, used[0], column, symbol)
        column += 1
    return at + 1


@inlined
def _scan_row(
    data: np.ndarray,
    words: np.ndarray,
    at: int,
    keys: np.ndarray,
    buckets: np.ndarray,
    used: np.ndarray,
    rows: np.ndarray,
    entities: np.ndarray,
    entity_lists: np.ndarray,
    symbols: np.ndarray,
    unparsed: np.ndarray,
) -> tuple[int, int]:
    """Scan the object that opens at ``at``. Returns what it was, and its end if it has one."""
    row, entity, section, outcome = used[0], 0, TOP, NOT_A_ROW
    for column in range(rows.shape[1]):
        rows[row, column] = np.nan
    opening, previous = True, 0
    while True:
        if opening:  # At an object's brace.
            if _at(data, at) != _OPEN:
                return TORN, at
            if section >= FIRST_LIST:
                entity = used[1]
                if entity == len(entity_lists):
                    return _FULL, at
                used[1] += 1
                entity_lists[entity] = section - FIRST_LIST
                for column in range(entities.shape[0]):
                    entities[column, np.uint64(entity)] = np.nan
            at, previous = _skip_spaces(data, at + 1), 2 * section * STRIDE

        ended = opening and _at(data, at) == _CLOSE
        if not ended and section >= FIRST_LIST:
            cells = entities[:, np.uint64(entity)]
            at, previous, ended = _usual_numbers(data, words, at, keys, previous, cells)
        elif not ended:
            at, previous, ended = _usual_numbers(data, words, at, keys, previous, rows[row])

        if not ended:  # At a key, whose value may be anything.
            if used[2] + _AMMO_COUNT >= len(symbols) or used[3] + _AMMO_COUNT >= len(unparsed):
                return _FULL, at
            key, end = _take_key(data, words, at, keys, previous, section)
            if end < 0 or _at(data, _skip_spaces(data, end)) != _COLON:
                return TORN, at
            role, target = UNKNOWN, 0
            if key >= 0:
                role, target, previous = _at(keys, key + ROLE), _at(keys, key + TARGET), key
            else:
                symbol = _intern(words, at, end, symbols, buckets, used)
                _defer(unparsed, used, UNKNOWN_KEY, row, 0, symbol)
            at = _skip_spaces(data, _skip_spaces(data, end) + 1)

            value, end = _plain_number(data, words, at) if role == NUMBER else (0.0, -1)
            if end >= 0 and _ends_value(data, end):
                at = end
            elif role == OBJECT and _at(data, at) == _OPEN:
                section, opening = target, True
                if section == PLAYER and outcome != NOTE:
                    outcome = _ROW
                continue
            elif role == LIST and _at(data, at) == _OPEN_LIST:
                at = _skip_spaces(data, at + 1)
                if _at(data, at) != _CLOSE_LIST:
                    section, opening = target, True
                    continue
                at += 1
            elif role == AMMO_LIST and _at(data, at) == _OPEN_LIST:
                if not np.isnan(rows[row, target]):
                    return TORN, at
                at = _take_ammo(
                    data, words, at, target, buckets, used, rows[row], symbols, unparsed
                )
                if at < 0:
                    return TORN, at
            else:
                end = _value_end(data, at)
                if end < 0:
                    return (TOO_DEEP if end == -2 else TORN), at
                if role <= NAME:
                    value = symbol = _intern(words, at, end, symbols, buckets, used)
                    if role == NUMBER and section >= FIRST_LIST:
                        _defer(unparsed, used, IN_ENTITIES, entity, target, symbol)
                    elif role == NUMBER:
                        _defer(unparsed, used, IN_ROWS, row, target, symbol)
                elif role == NOTE_KEY:
                    outcome = NOTE
                at = end
            # A key that comes twice means that two rows, or two entities, were spliced.
            if role <= NAME and section >= FIRST_LIST:
                if not np.isnan(entities[np.uint64(target), np.uint64(entity)]):
                    return TORN, at
                entities[np.uint64(target), np.uint64(entity)] = value
            elif role <= NAME:
                if not np.isnan(rows[np.uint64(row), np.uint64(target)]):
                    return TORN, at
                rows[np.uint64(row), np.uint64(target)] = value

        opening = False
        while True:  # After a value: close objects until a comma promises more.
            at = _skip_spaces(data, at)
            if _at(data, at) == _COMMA:
                at = _skip_spaces(data, at + 1)
                break
            if _at(data, at) != _CLOSE:
                return TORN, at
            at += 1
            if section == TOP:
                return outcome, at
            if section >= FIRST_LIST:
                at = _skip_spaces(data, at)
                if _at(data, at) == _COMMA:
                    at, opening = _skip_spaces(data, at + 1), True
                    break
                if _at(data, at) != _CLOSE_LIST:
                    return TORN, at
                at += 1
            section, previous = TOP, (2 * section + 1) * STRIDE


@allocation_free
def scan(
    data: np.ndarray,
    words: np.ndarray,
    length: int,
    keys: np.ndarray,
    buckets: np.ndarray,
    used: np.ndarray,
    rows: np.ndarray,
    row_spans: np.ndarray,
    entities: np.ndarray,
    entity_lists: np.ndarray,
    symbols: np.ndarray,
    unparsed: np.ndarray,
    others: np.ndarray,
) -> bool:
    """Fill the outputs. Returns False if one ran out of room.

    ``used`` counts the rows, entities, symbols, unparsed values and others, in that order.
    """
    at = 0
    while at < length:
        if _at(data, at) in (_LF, _SPACE, _TAB):
            at += 1
            continue
        if used[0] == len(rows) or used[4] == len(others):
            return False
        start, entities_before, unparsed_before = at, used[1], used[3]
        outcome, at = _scan_row(
            data,
            words,
            at,
            keys,
            buckets,
            used,
            rows,
            entities,
            entity_lists,
            symbols,
            unparsed,
        )
        if outcome == _FULL:
            return False
        if outcome == _ROW:
            row_spans[used[0], 0], row_spans[used[0], 1] = start, used[1]
            used[0] += 1
            continue
        used[1], used[3] = entities_before, unparsed_before
        if outcome in (TORN, TOO_DEEP):
            # Joining files puts a whole row straight after a torn one.
            at = start + 1
            while _at(data, at) != _LF and (outcome == TOO_DEEP or _at(words, at) != _FRAME):
                at += 1
        others[used[4], 0], others[used[4], 1], others[used[4], 2] = outcome, start, at
        used[4] += 1
    return True
