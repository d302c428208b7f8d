import random
import subprocess
import sys

import numpy as np
import pytest

from rltoolkit.games.altitude.reader import decoder
from tests.games.altitude.fuzz import damaged
from tests.games.altitude.wire import Writer, assert_same_as_runtime, varint
from tests.places import ROOT


def random_updates(rng, oddness):
    return b"".join(Writer(rng, oddness).update() for _ in range(4))


@pytest.mark.parametrize("oddness", [0, 0.02])
def test_random_updates_decode_as_the_runtime_does(oddness):
    for seed in range(150):
        assert_same_as_runtime(random_updates(random.Random(seed), oddness))


def test_ordinary_forms_never_need_the_runtime():
    """Otherwise the comparison above would be of the runtime with itself."""
    for seed in range(100):
        writer = Writer(random.Random(seed), 0)
        writer.unknown = lambda writer=writer: writer.field(77, 2, b"new")
        content = np.frombuffer(bytearray(writer.update()), np.uint8)
        updates = decoder.outline(content, 1)
        decoder.decode(content, updates, 10**6)
        assert not updates.unusual.any()


def test_damaged_updates_decode_as_the_runtime_does():
    rngs = map(random.Random, range(300))
    results = [assert_same_as_runtime(damaged(random_updates(rng, 0), rng), 50) for rng in rngs]
    assert 50 < sum(bool(problems) for _, problems in results) < 300


@pytest.mark.parametrize(
    "fields",
    [
        "08",  # No value.
        "0880",  # A value that runs into the next object.
        "08" + "80" * 10 + "00",
        "0001",  # Field 0.
        "0e00",  # No such wire type.
        "0b",  # A group that never ends.
        "aa0603000000",  # Three bytes of packed floats.
        "e2030180",  # Packed varints, cut short.
        "e203ffffffff0f",
    ],
)
def test_an_invalid_object_loses_only_its_update(fields):
    good, body = bytes.fromhex("04 1202 0805"), bytes.fromhex(fields)
    body = b"\x12" + varint(len(body)) + body + good[1:]
    found, (problem,) = assert_same_as_runtime(good + varint(len(body)) + body + good)
    assert found.first_rows.tolist() == [0, 1, 1, 2]
    assert (problem.place, problem.lost) == ("record 1", "1 record")


@pytest.mark.slow
def test_fuzzing_with_bounds_checking():
    command = [sys.executable, "-m", "tests.games.altitude.fuzz", "--seconds", "5"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.startswith("No difference")
