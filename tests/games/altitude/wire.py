"""Protobuf bytes written by hand, in forms that no serializer would choose, and their judge."""

import struct

import numpy as np

from rltoolkit.games.altitude import stream
from rltoolkit.games.altitude.reader import decoder
from rltoolkit.games.altitude.reader.snapshots import snapshots_from_chunks
from rltoolkit.games.altitude.schema import GameObject, Update

FIELDS = GameObject.DESCRIPTOR.fields_by_name
EDGES = [
    0,
    1,
    4,
    5,
    99,
    127,
    128,
    16383,
    16384,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**32,
    2**63,
    2**64 - 1,
]


def varint(value, padding=0):
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    groups += [0] * padding
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


class Writer:
    """Random updates. ``oddness`` is the chance of padding, or of a group, wherever one can go."""

    def __init__(self, rng, oddness):
        self.rng, self.oddness = rng, oddness

    def varint(self, value):
        return varint(value, self.rng.randrange(9) if self.rng.random() < self.oddness else 0)

    def number(self):
        rng = self.rng
        return (
            rng.choice(EDGES) if rng.random() < 0.2 else rng.getrandbits(rng.choice([3, 7, 13, 20]))
        )

    def field(self, number, wire_type, body):
        length = self.varint(len(body)) if wire_type == 2 else b""
        return self.varint(number << 3 | wire_type) + length + body

    def unknown(self):
        """A field of any wire type: with a new number, or with a known one and the wrong type."""
        rng = self.rng
        number = rng.choice([1, 4, 5, 15, 16, 46, 77, 103, 2047, 2048, 2**29 - 1])
        if rng.random() < self.oddness:
            return self.field(number, 3, self.unknown()) + self.field(number, 4, b"")
        wire_type = rng.choice([0, 1, 2, 5])
        size = {1: 8, 2: rng.randrange(6), 5: 4}.get(wire_type)
        body = self.varint(self.number()) if size is None else rng.randbytes(size)
        return self.field(number, wire_type, body)

    def list_field(self):
        name, count = self.rng.choice(decoder.LISTS), self.rng.choice([0, 1, 3, 70])
        floats = name == "bot_features"
        items = [
            struct.pack("<f", self.rng.uniform(-9, 9)) if floats else self.varint(self.number())
            for _ in range(count)
        ]
        if self.rng.random() < 0.5:
            return self.field(FIELDS[name].number, 2, b"".join(items))
        return b"".join(self.field(FIELDS[name].number, 5 * floats, item) for item in items)

    def object(self):
        rng = self.rng
        names = rng.choices(decoder.SCALARS, k=rng.randrange(20))  # Any order, and repeats.
        parts = [self.field(FIELDS[name].number, 0, self.varint(self.number())) for name in names]
        parts += [self.list_field() for _ in range(rng.choice([0, 0, 0, 1, 3]))]
        parts += [self.unknown() for _ in range(rng.choice([0, 0, 1, 2]))]
        rng.shuffle(parts)
        return self.field(2, 2, b"".join(parts))

    def event(self):
        ids = [
            self.field(n, 0, self.varint(self.number())) for n in (1, 2) if self.rng.random() < 0.8
        ]
        return self.field(3, 2, self.field(self.rng.randrange(1, 12), 2, b"".join(ids)))

    def update(self):
        rng = self.rng
        parts = [self.object() for _ in range(rng.randrange(5))]
        parts += [self.event() for _ in range(rng.choice([0, 0, 1, 2]))]
        parts += [self.unknown() for _ in range(rng.choice([0, 0, 0, 1]))]
        durations = rng.choices([0, 1, 2, 200, 2_000_000], k=rng.choice([0, 0, 1, 2]))
        parts += [self.field(4, 0, self.varint(duration)) for duration in durations]
        rng.shuffle(parts)
        body = b"".join(parts)
        return self.varint(len(body)) + body


def assert_same_as_runtime(content, chunk_size=None):
    """Decode length-delimited updates both ways. Returns the compiled result and its problems."""
    expected_problems, problems = [], []
    updates = list(stream.parse_chunks([content], Update, "file", expected_problems))
    size = chunk_size or len(content) + 1
    chunks = [content[start : start + size] for start in range(0, len(content), size)]
    found = snapshots_from_chunks(chunks, "file", problems)

    assert problems == expected_problems
    assert found.durations.tolist() == [update.duration for update in updates]
    assert np.diff(found.first_rows).tolist() == [len(update.objects) for update in updates]
    assert found.event_updates.tolist() == [n for n, u in enumerate(updates) for _ in u.events]
    for message in [*updates, *found.events]:
        message.DiscardUnknownFields()
    assert found.events == [event for update in updates for event in update.events]

    objects = [dict(o.ListFields()) for update in updates for o in update.objects]
    for name in decoder.SCALARS:
        field = FIELDS[name]
        assert found.absent[name].tolist() == [field not in o for o in objects], name
        expected = [o.get(field, 0) & 0xFFFF_FFFF for o in objects]
        assert found.values[name].view(np.uint32).tolist() == expected, name
    for position, name in enumerate(decoder.LISTS):
        items = found.items[found.items[:, 1] == position]
        expected = [
            (row, item) for row, o in enumerate(objects) for item in o.get(FIELDS[name], ())
        ]
        assert items[:, 0].tolist() == [row for row, _ in expected], name
        dtype = np.float32 if name == "bot_features" else np.uint32
        values = np.array([item for _, item in expected], dtype)
        assert np.array_equal(items[:, 2].view(dtype), values, equal_nan=True), name
    return found, problems
