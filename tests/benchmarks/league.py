"""A synthetic league, played on the flight stand-in by scripts of known skill."""

import numpy as np

from rltoolkit.games.altitude import write_replay
from rltoolkit.games.altitude.sim.match import PLANES, Match, Pilot, draw_map

#: Each pilot's share of time spent steering at random. The first is the best.
LAPSES = np.linspace(0, 0.4, 20)
NICKS = [f"pilot {number:02}" for number in range(len(LAPSES))]
TICKS = 5400


def fixtures(seed, count, loyalty=0.7):
    """Matches of one to four a side. ``loyalty`` is how often a pilot flies their favourite."""
    rng, planes = np.random.default_rng(seed), list(PLANES)
    favourites = rng.permutation(len(NICKS)) % len(planes)
    for _ in range(count):
        pilots = []
        for seat, who in enumerate(rng.permutation(len(NICKS))[: 2 * rng.integers(1, 5)]):
            plane = favourites[who] if rng.random() < loyalty else rng.integers(len(planes))
            pilots.append(Pilot(NICKS[who], 3 + seat % 2, planes[plane], lapses=LAPSES[who]))
        yield Match(pilots, draw_map(rng))


def record(folder, seed, count, ticks=TICKS):
    """Write the league as replays, unless the folder has them, and return their paths."""

    def updates(match):
        yield match.update()
        for _ in range(ticks - 1):
            match.step()
            yield match.update()

    paths = [folder / f"synthetic_{number:03}.pb" for number in range(count)]
    for path, match in zip(paths, fixtures(seed, count), strict=True):
        if not path.exists():
            write_replay(path, updates(match))
    return paths
