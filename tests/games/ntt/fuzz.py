"""Fuzz the NTT scanner against the reference parser, with numba checking every index.

python -m tests.games.ntt.fuzz --seconds 600 [--seed N]
"""

import argparse
import os
import random
import tempfile
import time

from tests.places import ROOT

CASES = ROOT / "tests" / "cases" / "ntt"
FRAGMENTS = (
    *'{}[],:"\\ \t\n-.09eé',
    *('{"frame":', '"player":{', '"enemies":[', '"ammo":[', '"x":', '"x":1,', ',"x":undefined'),
    *('"end":1,', '"wep":{ wep : "a" }', "true", "false", "NaN", "1e999", "9" * 20, "[" * 101),
    *('"shots":[{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}],', "},{", '"":0,'),
)


def mutated(lines, chance):
    text = "\n".join(chance.choices(lines, k=chance.randint(1, 3)))
    for _ in range(chance.randint(1, 6)):
        at = chance.randrange(len(text) + 1)
        if chance.random() < 0.5:  # Between two tokens, a change is likelier to leave a row.
            at = text.find(chance.choice(",:{["), at) + 1
        source = chance.randrange(len(text) + 1)
        inserted = chance.choice(["", chance.choice(FRAGMENTS), text[source : source + 40]])
        text = text[:at] + inserted + text[at + chance.choice([0, 0, 0, 1, 5, 50, 5000]) :]
    return text


def fuzz(seed, rounds=None, seconds=None):
    """Returns how many texts and rows were compared. ``seconds`` counts this process's CPU time."""
    from tests.games.ntt import reference

    lines = [
        line
        for path in sorted(CASES.glob("*/*"))
        for line in path.read_text("utf-8").splitlines()[-8:]
    ]
    chance, texts, rows = random.Random(seed), 0, 0
    while texts < rounds if rounds else time.process_time() < seconds:
        text = mutated(lines, chance)
        found = reference.scan(text)
        assert found == reference.parse(text), f"text {texts} of seed {seed}:\n{text}"
        texts, rows = texts + 1, rows + len(found[0])
    return texts, rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rounds", type=int, help="a number of texts, in place of a time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        # numba's cache does not know whether code was compiled with bounds checks.
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        texts, rows = fuzz(arguments.seed, arguments.rounds, arguments.seconds)
    print(f"{texts:,} texts and {rows:,} rows agree")
