"""Snapshots as protobuf bytes, without building a message an object."""

from __future__ import annotations

import math

import numpy as np

from rltoolkit._compile import compiled
from rltoolkit.games.altitude.schema import GameObject, Update
from rltoolkit.games.altitude.sim.physics import SNAPSHOT_FIELDS


def _plan(left_out: str | None) -> np.ndarray:
    """A row a field to write: its column, its tag, its scale and whether it is zigzag-coded."""
    rows = []
    for column, (name, scale) in enumerate(SNAPSHOT_FIELDS.items()):
        field = GameObject.DESCRIPTOR.fields_by_name[name]
        if name != left_out:
            rows.append((column, field.number << 3, scale, field.type == field.TYPE_SINT32))
    return np.array(rows, np.int64)


_PLANS = {True: _plan(None), False: _plan("controls")}
_OBJECT_TAG = Update.DESCRIPTOR.fields_by_name["objects"].number << 3 | 2
# A field is at most 7 bytes, so an object's length fits in one byte.
_OBJECT_BYTES = 2 + 7 * len(SNAPSHOT_FIELDS)


@compiled
def _put_varint(out: np.ndarray, at: int, value: int) -> int:
    while value > 0x7F:
        out[at] = value & 0x7F | 0x80
        value >>= 7
        at += 1
    out[at] = value
    return at + 1


@compiled
def _encode(objects: np.ndarray, plan: np.ndarray, object_tag: int, out: np.ndarray) -> int:
    end = 0
    for row in range(len(objects)):
        start, end = end, end + 2
        for field in range(len(plan)):
            value = objects[row, plan[field, 0]] * plan[field, 2]
            if not math.isnan(value):
                number = int(np.rint(value))
                number = (number << 1) ^ (number >> 63) if plan[field, 3] else number
                end = _put_varint(out, _put_varint(out, end, plan[field, 1]), number & 0xFFFFFFFF)
        out[start], out[start + 1] = object_tag, end - start - 2
    return end


def encode_objects(objects: np.ndarray, controls: bool) -> bytes:
    """A serialized `Update` that holds a snapshot's objects, with their ``controls`` or not."""
    out = np.empty(len(objects) * _OBJECT_BYTES, np.uint8)
    return out[: _encode(objects, _PLANS[controls], _OBJECT_TAG, out)].tobytes()
