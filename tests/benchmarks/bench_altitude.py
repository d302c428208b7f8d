"""Reading an Altitude replay, and inferring its pilots' inputs.

Speed. The game is synthetic: ten minutes of 4v4, 18,000 updates and about 380,000 objects, with
the fields and the rate of events of tests/cases/altitude/game.pb, gzipped by zlib at level 6. It
claims protocol 0.3.2, so `load` also checks every pilot's controls against their motion.

- Ours: `load`, then `entities` (every field) and `events`, on one core, compiled beforehand.
- The baseline: gunzip, parse with the protobuf runtime, copy 16 fields an object into an array.
- ptars: inflate with isal, then its own Rust reader of length-delimited files, on a copy that was
  gunzipped beforehand. It stops at nested Arrow arrays, with no units, actors or pandas.

Each is the best of five runs, taken in turns.

Memory. What loading quirks.pb (2,000,015 ticks) and building all its tables adds to the peak
resident size of a new process that has already loaded the compiled decoder.

Inputs. Two minutes of 4v4 on the stand-in at each turn rate, recorded with and without `controls`.
A null `turn` counts as wrong; other heads are scored where they are not null.
For `throttle`, precision and
recall are of "up" and "down" together. Keys count as held even while they have no effect.
"""

import gzip
import math
import os
import random
import subprocess
import sys

import numpy as np
import ptars
from isal import igzip

import rltoolkit as rl
from rltoolkit.games.altitude.schema import Update
from rltoolkit.games.altitude.stream import delimited
from tests.benchmarks.measure import Figure, best_seconds
from tests.games.altitude.inference import inference_scores
from tests.places import ROOT

CASES = ROOT / "tests" / "cases" / "altitude"
UPDATES, PILOTS, SHOT_TICKS = 18_000, 8, 40
TURN_RATES = (1.5, 3.0, 6.0, 12.0)


def game_updates():
    rng = random.Random(0)
    planes = [[rng.uniform(300, 3300), rng.uniform(300, 1500), 0, 0] for _ in range(PILOTS)]
    shots, next_uid = [], 100
    for tick in range(UPDATES):
        update = Update()
        if tick == 0:
            update.events.add(map_load={"name": "ball_benchmark", "protocol_version": "0.3.2"})
            for n in range(PILOTS):
                update.events.add(set_player={"id": n, "name": f"pilot {n}", "team": 3 + n % 2})
        if tick % 11 == 10:
            update.events.add(damage={"source": tick % 8, "target": (tick + 1) % 8, "amount": 120})
        if tick % 97 == 96:
            update.events.add(kill={"who_killed": tick % 8, "who_died": (tick + 1) % 8})
        if tick % 1500 == 1499:
            update.events.add(goal={"who_scored": [tick % 7, (tick + 2) % 7]})
        for n, plane in enumerate(planes):
            x, y, angle, keys = plane
            keys = rng.choice([0, 1, 2, 4, 5, 6]) if rng.random() < 0.1 else keys
            angle = (angle + 50 * ((keys & 1) - (keys >> 1 & 1))) % 3600
            dx, dy = math.cos(math.radians(angle / 10)), math.sin(math.radians(angle / 10))
            plane[:] = (x + 8 * dx) % 3600, (y + 8 * dy) % 1800, angle, keys
            update.objects.add(
                **{"uid": n, "type": n % 5, "owner": n, "team": 3 + n % 2, "angle": angle},
                **{"position_x": int(2 * plane[0]), "position_y": int(2 * plane[1])},
                **{"ammo": 1000 - 4 * (tick % 200), "health": 1000 - 100 * ((n + tick // 90) % 10)},
                **{"throttle": 1000, "bars": n, "spin": tick // 4 % 360, "controls": keys},
                **{"red_perk": 3 * (n % 5), "blue_perk": 19, "green_perk": 16},
            )
            if rng.random() < 0.038:
                shots.append((next_uid, n, tick, *plane[:3], 14 * dx, 14 * dy))
                next_uid += 1
        shots = [shot for shot in shots if tick - shot[2] < SHOT_TICKS]
        for uid, n, fired, x, y, angle, vx, vy in shots:
            update.objects.add(
                **{"uid": uid, "type": 20, "owner": n, "team": 3 + n % 2, "angle": angle},
                position_x=int(2 * (x + vx * (tick - fired))) % 7200,
                position_y=int(2 * (y + vy * (tick - fired))) % 3600,
            )
        update.objects.add(uid=50, type=14, position_x=3600, position_y=2000 + tick % 500)
        yield update


def baseline(path):
    content, at, rows = gzip.decompress(path.read_bytes()), 0, []
    while at < len(content):
        size = shift = 0
        while content[at] > 0x7F:
            size |= (content[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
        size |= content[at] << shift
        at += 1 + size
        rows += [
            (
                *(o.uid, o.type, o.owner, o.team, o.position_x, o.position_y, o.angle, o.ammo),
                *(o.health, o.throttle, o.bars, o.spin, o.controls, o.powerup, o.red_perk, o.scale),
            )
            for o in Update.FromString(content[at - size : at]).objects
        ]
    return np.array(rows, np.int64)


def ours(path):
    (episode,) = rl.load(path)
    return episode.entities, episode.events


def ten_minutes(scratch):
    path, gunzipped = scratch / "ten_minutes.pb", scratch / "ten_minutes.raw"
    if not path.exists():
        gunzipped.write_bytes(b"".join(map(delimited, game_updates())))
        path.write_bytes(gzip.compress(gunzipped.read_bytes(), 6))
    return path


def speed(scratch):
    if hasattr(os, "sched_setaffinity"):  # `load` would use every core, and its rivals cannot.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    path = ten_minutes(scratch)
    gunzipped = path.with_suffix(".raw")
    pool = ptars.HandlerPool([Update.DESCRIPTOR.file])

    def with_ptars():
        igzip.decompress(path.read_bytes())
        return pool.read_size_delimited_file(gunzipped, Update.DESCRIPTOR)

    entities, _ = ours(path)
    assert np.array_equal(entities.x * 2, baseline(path)[:, 4])
    assert len(with_ptars()["objects"].flatten()) == len(entities)
    slow, peer, fast = best_seconds(
        lambda: baseline(path), with_ptars, lambda: ours(path), repeats=5
    )
    detail = f"{fast * 1000:.1f} ms against {slow * 1000:.0f} ms, {len(entities):,} objects"
    yield Figure("load, against the protobuf runtime", slow / fast, 14, detail=detail)
    detail = f"{fast * 1000:.1f} ms against {peer * 1000:.0f} ms"
    yield Figure("load, against ptars", peer / fast, 1, detail=detail)


_MEMORY = """
import re, sys, rltoolkit as rl
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
rl.load(sys.argv[1] + "/game.pb")
before = peak()
(episode,) = rl.load(sys.argv[1] + "/quirks.pb")
tables = [episode.table(name) for name in episode.table_names]
print(peak() - before)
"""


def memory():
    command = [sys.executable, "-c", _MEMORY, str(CASES)]
    added = float(subprocess.run(command, capture_output=True, check=True).stdout)
    yield Figure("memory that quirks.pb adds", added, 50, "MB", at_most=True)


def inference(scratch):
    for rate in TURN_RATES:
        turn, others = inference_scores(scratch, turn_rate=rate, ticks=3600)
        detail = ", ".join(f"{head} P {p:.2f} R {r:.2f}" for head, (p, r) in others.items())
        yield Figure(
            f"inferred turn, at {rate:g} degrees a tick", 100 * turn, 95, "%", detail=detail
        )


def run(scratch):
    yield from speed(scratch)
    if sys.platform == "linux":
        yield from memory()
    yield from inference(scratch)
