"""Parsing NTT's lines as a Python user would. It imports little, to be timed as a process too:

python -m tests.benchmarks.ntt_baselines FOLDER json|orjson
"""

import importlib
import json
import re
import sys
from pathlib import Path

_BARE = re.compile(rb'":(?!-?[0-9.]+[,}]|true|false|[\[{])([^,}]+)')
_RACE, _OBJECT = re.compile(rb'"race":([^,]+)'), re.compile(rb"ref object ")


def quoted(text):
    return _BARE.sub(rb'":"\1"', text)


def repaired(text):
    return _OBJECT.sub(b"", _RACE.sub(rb'"race":"\1"', text))


def parse_each_line(folder, repair=quoted, loads=json.loads):
    for path in sorted(folder.iterdir()):
        for line in path.read_bytes().splitlines():
            loads(repair(line))


if __name__ == "__main__":
    parse_each_line(Path(sys.argv[1]), repaired, importlib.import_module(sys.argv[2]).loads)
