"""The compiled decoder of the object fields, which are nearly all of a replay's bytes.

It reads the wire forms that protobuf writers produce, and checks every read against the end of
the enclosing message. Anything else (damage, groups, padded lengths) it marks as unusual and leaves
to the protobuf runtime, so that the two cannot disagree about what is valid.

``content`` is always a writable uint8 array of length-delimited updates.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from google.protobuf.descriptor import FieldDescriptor

from rltoolkit._compile import allocation_free, inlined
from rltoolkit._compile import integer_at as _at
from rltoolkit.games.altitude.schema import LONGEST_DURATION, GameObject, Update

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_LONGEST_TAG_OR_LENGTH = 5
_SHORT = 1 << 14

# What to do with an object's field.
_SKIP, _NUMBER, _ZIGZAG, _FLAG, _ITEM, _PACKED_VARINTS, _PACKED_FLOATS = range(7)

_FIELDS = GameObject.DESCRIPTOR.fields
#: The object's repeated fields, and its others.
LISTS = tuple(f.name for f in _FIELDS if hasattr(getattr(GameObject(), f.name), "append"))
SCALARS = tuple(f.name for f in _FIELDS if f.name not in LISTS)
# Wide enough to have a bit for each of them.
_BITS = np.min_scalar_type(1 << len(SCALARS) - 1)


def _plan() -> np.ndarray:
    """By tag: its action in the high byte, and its place in `SCALARS` or `LISTS` in the low."""
    scalar_actions = {
        FieldDescriptor.TYPE_UINT32: _NUMBER,
        FieldDescriptor.TYPE_INT32: _NUMBER,
        FieldDescriptor.TYPE_SINT32: _ZIGZAG,
        FieldDescriptor.TYPE_BOOL: _FLAG,
    }
    list_forms = {
        FieldDescriptor.TYPE_UINT32: (_VARINT, _PACKED_VARINTS),
        FieldDescriptor.TYPE_FLOAT: (_FIXED32, _PACKED_FLOATS),
    }
    plan = np.zeros((max(field.number for field in _FIELDS) + 1) << 3, np.uint16)
    for field in _FIELDS:
        tag = field.number << 3
        if field.name in LISTS:
            wire_type, packed = list_forms[field.type]
            plan[tag | wire_type] = _ITEM << 8 | LISTS.index(field.name)
            plan[tag | _DELIMITED] = packed << 8 | LISTS.index(field.name)
        else:
            plan[tag | _VARINT] = scalar_actions[field.type] << 8 | SCALARS.index(field.name)
    return plan


_PLAN = _plan()
# Passed as arguments, since numba would freeze globals into its cache.
_UPDATE_TAGS = tuple(
    Update.DESCRIPTOR.fields_by_name[name].number << 3 | wire_type
    for name, wire_type in [("objects", _DELIMITED), ("events", _DELIMITED), ("duration", _VARINT)]
)


@dataclass(frozen=True)
class Outline:
    """U updates, without the contents of their objects and events.

    Attributes:
        bounds: (U, 2) where each one's body starts and ends.
        durations: (U,) ticks.
        first_rows, first_events: (U + 1,) how many objects and events come before each.
        event_bytes: the size of all their event fields.
        unusual: (U,) true where the runtime must judge the update. `decode` marks further ones.
    """

    bounds: np.ndarray
    durations: np.ndarray
    first_rows: np.ndarray
    first_events: np.ndarray
    event_bytes: int
    unusual: np.ndarray


@dataclass(frozen=True)
class Decoded:
    """The fields of N objects.

    Attributes:
        values: for each of `SCALARS`, (N,) int32; 0 where absent.
        absent: for each of `SCALARS`, (N,) bool.
        items: (M, 3) uint32, the elements of `LISTS` in order: row, list and the value's bits.
        item_count: M, even where it is too many and ``items`` is left empty.
        events: a serialized `Update` that holds every event.
    """

    values: dict[str, np.ndarray]
    absent: dict[str, np.ndarray]
    items: np.ndarray
    item_count: int
    events: bytes


def count_records(content: np.ndarray, start: int, longest: int) -> tuple[int, int, bool]:
    """The whole records from ``start``: how many, their end, and whether a bad length follows."""
    return _count_records(content, start, longest)


def outline(content: np.ndarray, count: int) -> Outline:
    """Outline the first ``count`` records, which `count_records` has found to be whole."""
    bounds, durations = np.empty((count, 2), np.int64), np.empty(count, np.int64)
    first_rows, first_events = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    unusual = np.zeros(count, np.bool_)
    source = content, _UPDATE_TAGS, LONGEST_DURATION
    event_bytes = _outline(*source, bounds, durations, first_rows, first_events, unusual)
    return Outline(bounds, durations, first_rows, first_events, event_bytes, unusual)


def decode(content: np.ndarray, updates: Outline, most_items: int) -> Decoded:
    """Decode every object. Rows of updates that end up ``unusual`` hold nothing of use."""
    shape = len(SCALARS), int(updates.first_rows[-1])
    values, present = np.zeros(shape, np.int32), np.zeros(shape[1], _BITS)
    events = np.empty(updates.event_bytes, np.uint8)
    source = content, _UPDATE_TAGS, _PLAN, updates.bounds, updates.unusual, updates.first_rows
    # Few replays have lists, so those that do pay for a second run once their size is known.
    items = np.empty((0, 3), np.uint32)
    count, size = _decode(*source, values, present, items, events)
    if 0 < count <= most_items:
        items = np.zeros((count, 3), np.uint32)
        _decode(*source, values, present, items, events)
    return Decoded(
        dict(zip(SCALARS, values, strict=True)),
        dict(zip(SCALARS, _absent(present), strict=True)),
        items,
        count,
        events[:size].tobytes(),
    )


def _absent(present: np.ndarray) -> np.ndarray:
    """(`SCALARS`, N) flags from each object's bits. Storing them one by one is far slower."""
    absent = np.empty((len(SCALARS), len(present)), np.bool_)
    varying = np.bitwise_or.reduce(present) & ~np.bitwise_and.reduce(present)
    for column, flags in enumerate(absent):
        bit = _BITS.type(1 << column)
        if varying & bit:
            _lacks(present, bit, flags)
        else:
            flags[:] = not (present[:1] & bit).any()
    return absent


@allocation_free
def _lacks(present: np.ndarray, bit: int, flags: np.ndarray) -> None:
    for row in range(len(present)):
        flags[row] = present[row] & bit == 0


# In what follows, a position past `end` means that what was being read does not fit or is unusual.
# Indices are cast to unsigned, which spares numba's test for negative ones.


@inlined
def _varint(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value's 64 bits, signed, and the position after it."""
    value = shift = 0
    while at < end and shift < 64:
        byte = _at(data, at)
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at if shift < 63 or byte <= 1 else end + 1
        shift += 7
    return 0, end + 1


@inlined
def _field(data: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """A field's tag, its value (the size of a delimited one) and the position after it."""
    if at + 2 <= end:  # The form of nearly every object: a short tag and a short length.
        tag, size = _at(data, at), _at(data, at + 1)
        if 8 <= tag < 0x80 and tag & 7 == _DELIMITED and size < 0x80:
            return tag, size, at + 2 + size
    tag, body = _varint(data, at, end)
    if body - at > _LONGEST_TAG_OR_LENGTH or not 8 <= tag < 1 << 32:
        return 0, 0, end + 1
    wire_type = tag & 7
    if wire_type == _VARINT:
        value, after = _varint(data, body, end)
        return tag, value, after
    if wire_type == _DELIMITED:
        size, after = _varint(data, body, end)
        return tag, size, after + size if after - body <= _LONGEST_TAG_OR_LENGTH else end + 1
    if wire_type == _FIXED32 and body + 4 <= end:
        return tag, _fixed32(data, body), body + 4
    return tag, 0, body + 8 if wire_type == _FIXED64 else end + 1


@inlined
def _short_numbers(
    data: np.ndarray, at: int, end: int, plan: np.ndarray, row: np.uint64, values: np.ndarray
) -> tuple[int, int]:
    """Store an object's fields while they are plain numbers of two bytes at most.

    Nearly all are. Returns the position of the first that is not, and a bit for each one stored.
    """
    stop, stored = min(end, len(data) - 3), 0
    while at < stop:
        tag, after = _at(data, at), at + 1
        if tag >= 0x80:
            tag, after = tag & 0x7F | _at(data, after) << 7, at + 2
            if tag >= len(plan):
                break
        step, value = _at(plan, tag), _at(data, after)
        if step >> 8 != _NUMBER:
            break
        if value >= 0x80:
            after += 1
            value = value & 0x7F | _at(data, after) << 7
            if value >= _SHORT:
                break
        values[np.uint8(step), row] = value
        at, stored = after + 1, stored | 1 << (step & 0xFF)
    return at, stored


@inlined
def _fixed32(data: np.ndarray, at: int) -> int:
    value = 0
    for position in range(4):
        value |= _at(data, at + position) << (8 * position)
    return value


@inlined
def _add_item(items: np.ndarray, count: int, row: np.uint64, column: np.uint8, value: int) -> int:
    if count < len(items):
        items[count, 0], items[count, 1], items[count, 2] = row, column, value
    return count + 1


@allocation_free
def _count_records(data: np.ndarray, at: int, longest: int) -> tuple[int, int, bool]:
    count, end = 0, len(data)
    while at < end:
        size, body = _varint(data, at, end)
        if body > end:
            return count, at, end - at >= 10
        if not 0 <= size <= longest:
            return count, at, True
        if body + size > end:
            break
        count, at = count + 1, body + size
    return count, at, False


@allocation_free
def _outline(
    data: np.ndarray,
    tags: tuple[int, ...],
    longest_duration: int,
    bounds: np.ndarray,
    durations: np.ndarray,
    first_rows: np.ndarray,
    first_events: np.ndarray,
    unusual: np.ndarray,
) -> int:
    object_tag, event_tag, duration_tag = tags
    rows = events = event_bytes = end = 0
    for update in range(len(durations)):
        size, at = _varint(data, end, len(data))
        end = at + size
        bounds[update, 0], bounds[update, 1] = at, end
        duration = 1
        while at < end:
            tag, value, after = _field(data, at, end)
            if after > end:
                unusual[update] = True
            elif tag == object_tag:
                rows += 1
            elif tag == event_tag:
                events += 1
                event_bytes += after - at
            elif tag == duration_tag:
                duration = value
            at = after
        unusual[update] |= not 0 <= duration <= longest_duration
        durations[update] = duration
        first_rows[update + 1], first_events[update + 1] = rows, events
    return event_bytes


@allocation_free
def _decode(
    data: np.ndarray,
    tags: tuple[int, ...],
    plan: np.ndarray,
    bounds: np.ndarray,
    unusual: np.ndarray,
    first_rows: np.ndarray,
    values: np.ndarray,
    present: np.ndarray,
    items: np.ndarray,
    events: np.ndarray,
) -> tuple[int, int]:
    """Returns the number of list elements, of which ``items`` gets as many as it has room for,
    and of bytes in ``events``.
    """
    object_tag, event_tag, _ = tags
    item_count = event_bytes = 0
    for update in range(len(bounds)):
        start, update_end = bounds[update, 0], bounds[update, 1]
        row = np.uint64(first_rows[update])
        while start < update_end:
            outer_tag, size, end = _field(data, start, update_end)
            if end > update_end:
                break
            if outer_tag == event_tag:
                for position in range(start, end):
                    events[event_bytes] = data[position]
                    event_bytes += 1
            elif outer_tag == object_tag:
                at, bits = end - size, 0
                while at < end:
                    at, stored = _short_numbers(data, at, end, plan, row, values)
                    bits |= stored
                    if at >= end:
                        break
                    tag, value, at = _field(data, at, end)
                    if at > end or tag >= len(plan):
                        continue
                    step = _at(plan, tag)
                    action, column = step >> 8, np.uint8(step)
                    if _NUMBER <= action <= _FLAG:
                        if action == _ZIGZAG:
                            value = ((value & 0xFFFF_FFFF) >> 1) ^ -(value & 1)
                        elif action == _FLAG:
                            value = int(value != 0)
                        values[column, row] = value
                        bits |= 1 << (step & 0xFF)
                    elif action == _ITEM:
                        item_count = _add_item(items, item_count, row, column, value)
                    elif action != _SKIP:
                        inner = at - value
                        while inner < at:
                            if action == _PACKED_VARINTS:
                                value, inner = _varint(data, inner, at)
                            else:
                                value = _fixed32(data, inner) if inner + 4 <= at else 0
                                inner += 4
                            item_count = _add_item(items, item_count, row, column, value)
                        unusual[update] |= inner > at
                if at > end:
                    unusual[update] = True
                present[row] = bits
                row += np.uint64(1)
            start = end
    return item_count, event_bytes
