"""Fuzz the compiled Altitude decoder against the protobuf runtime, with bounds checking on.

    python -m tests.games.altitude.fuzz --seconds 600 [--seed 0]

Each case is a few updates, random or from the fixtures, which are then damaged at random. Both
parsers must give the same values and the same problems, and for some cases every table is built
too, which runs the other compiled passes. A failure names the seed that repeats it; a case that
hangs ends the process with a traceback.
"""

import argparse
import faulthandler
import itertools
import os
import random
import tempfile
import time
from collections import Counter

from tests.places import ROOT

CASES = ROOT / "tests" / "cases" / "altitude"
HANG_SECONDS = 120


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 5, 20])):
        at, size = rng.randrange(len(content) + 1), rng.choice([1, 1, 2, 4, 11])
        match rng.randrange(8):
            case 0 | 1 if at < len(content):
                content[at] ^= 1 << rng.randrange(8)
            case 2:
                content[at : at + size] = rng.randbytes(size)
            case 3:
                content[at : at + size] = bytes([rng.choice([0, 0x7F, 0x80, 0xFF])]) * size
            case 4:
                content[at:at] = rng.randbytes(size)
            case 5:
                del content[at : at + size]
            case 6:
                source = rng.randrange(len(content) + 1)
                content[at : at + size] = content[source : source + size]
            case 7 if rng.random() < 0.3:
                del content[at:]
    return bytes(content)


def fuzz(seconds, first_seed):
    # Imported here, after `main` has set numba's options.
    import numba

    from rltoolkit.games.altitude import iter_updates
    from rltoolkit.games.altitude.reader import episode_of
    from rltoolkit.games.altitude.reader.match import Match
    from rltoolkit.games.altitude.stream import delimited
    from tests.games.altitude.wire import Writer, assert_same_as_runtime

    assert numba.config.BOUNDSCHECK
    game, quirks = (list(iter_updates(CASES / f"{name}.pb")) for name in ("game", "quirks"))
    game[0].events[0].map_load.protocol_version = "0.3.2"
    game, quirks = ([delimited(update) for update in updates] for updates in (game, quirks))

    def run(seed):
        rng = random.Random(seed)
        writer, start = Writer(rng, rng.choice([0, 0, 0.002, 0.05])), rng.randrange(1, len(game))
        records = [
            lambda: [writer.update() for _ in range(rng.randrange(1, 5))],
            lambda: [writer.update()],
            lambda: [game[0], *game[start : start + rng.randrange(3)]],
            lambda: quirks,
        ][seed % 4]()
        content = damaged(b"".join(records), rng)
        snapshots, problems = assert_same_as_runtime(content, rng.choice([None, None, 7, 100]))
        if seed % 64 < 4:
            episode = episode_of(Match(snapshots), "fuzz", problems)
            for name in episode.table_names:
                episode.table(name)
        return "damaged" if problems else "valid"

    counts, deadline = Counter(), None
    for seed in itertools.count(first_seed):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            counts[run(seed)] += 1
        except Exception as error:
            error.add_note(f"Repeat with --seed {seed}")
            raise
        if counts.total() == 64:  # By now everything is compiled.
            deadline = time.process_time() + seconds
        if deadline and time.process_time() > deadline:
            faulthandler.cancel_dump_traceback_later()
            return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, once compiled")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    arguments = parser.parse_args()
    # numba's cache does not tell checked code from unchecked, so the two must never share one.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        counts = fuzz(arguments.seconds, arguments.seed)
    print(f"No difference in {counts.total():,} cases, {counts['damaged']:,} of them damaged.")


if __name__ == "__main__":
    main()
