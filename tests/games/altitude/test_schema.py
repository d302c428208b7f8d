import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from rltoolkit.games.altitude import iter_updates, schema
from tests.places import ROOT


@pytest.mark.skipif(not shutil.which("protoc"), reason="protoc is not installed")
def test_the_shipped_schema_is_what_proto_compiles_to(tmp_path):
    subprocess.run([sys.executable, ROOT / "proto" / "generate.py", tmp_path / "new"], check=True)
    paths = tmp_path / "new", Path(schema.__file__).with_name("schema.binpb")
    new, shipped = (descriptor_pb2.FileDescriptorSet.FromString(p.read_bytes()) for p in paths)
    assert new == shipped, "Run python proto/generate.py"


def test_the_fixtures_hold_no_field_that_the_schema_lacks(cases):
    for update in iter_updates(cases / "altitude" / "game.pb"):
        size = update.ByteSize()
        update.DiscardUnknownFields()
        assert update.ByteSize() == size


@pytest.mark.parametrize(
    ("message", "wire"),
    [
        (schema.Cmd(inputs={0: {"controls": 17}}), "0a06 0800 1202 0811"),
        (schema.Cmd(shutdown=True), "a006 01"),
        (schema.ClientCmd(input={"controls": 2}), "0a02 0802"),
        (schema.GameObject(spin=-1, clear_distances=[1, 2]), "f002 01 e003 01 e003 02"),
        (schema.GameObject(blue_perk=19, green_perk=16), "9803 13 a003 10"),
        (schema.GameEvent(goal={"who_scored": [0, 3]}), "3204 1000 1003"),
        (schema.GameEvent(score_update={"team": 3, "points": 2}), "5204 0803 1002"),
        (schema.Poly(type=0, vertices_x=[1], spin=7), "0800 1204 0000803f 200e"),
    ],
)
def test_wire_bytes(message, wire):
    assert message.SerializeToString() == bytes.fromhex(wire)
    assert pickle.loads(pickle.dumps(message)) == message


def test_the_default_pool_is_left_alone():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindFileByName("update.proto")


@pytest.mark.slow
def test_the_pure_python_runtime_reads_the_same(cases):
    code = "import sys, rltoolkit as rl; print(len(rl.load(sys.argv[1])[0].events))"
    environment = {**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    command = [sys.executable, "-c", code, cases / "altitude" / "game.pb"]
    assert subprocess.check_output(command, env=environment).split() == [b"39"]
