"""Clones of real people, with default settings, and what each part of the design is worth.

The data is read from ``RLTOOLKIT_THIRD_PARTY_DATA``, and the simulators are those of
tests/people/requirements.txt. Each figure is the mean of training seeds 0, 1 and 2. Two trainings
run at once, on one thread each, so a training's time is that of one core.

HaxBall: every fifth match is kept for reporting. The other 24 go through
``featurize(delay="auto")``, ``split(0.2)`` and ``clone``. A clone plays 1,000 points against the
chaser, each from a moment of a reported match until a goal or for 30 seconds. The margin is goals
for less goals against, a point. The defaults were tuned on points from the other 24.

Push-T: ``from_arrays(history=2)`` on all 206 demonstrations or on 90 drawn by the seed, then
``split(0.1)`` and ``clone``. A clone plays 200 episodes, and its score is the mean of their best
rewards. The defaults were tuned on other training seeds and other episodes.

An ablation changes one thing. A change of sampling is made to the three clones. One that needs a
training of its own is made to a short run of seed 0, of 3 epochs on HaxBall and 60 on Push-T.
Each result is kept in the scratch folder, so a benchmark that was stopped goes on from there.
"""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import rltoolkit as rl
from rltoolkit.bc import (
    calibration,
    chunk_decoder,
    class_decoder,
    default_sampling,
    layers,
    player,
    trainer,
)
from rltoolkit.bc.network import Network
from rltoolkit.bc.sampling import Sampling
from tests.benchmarks.measure import Figure
from tests.people import haxball, scoring

SEEDS, POINTS, EPISODES = (0, 1, 2), 1000, 200
SHORT_EPOCHS = {"haxball": 3, "pusht": 60}


def _zeroed(owner, name):
    original = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments: 0 * original(*arguments))


def _read_without_hidden(network, windows):
    outputs, encoded, hidden = network.body(windows)
    return outputs, torch.cat([encoded, 0 * hidden], dim=1).detach()


def _no_anchor(decoder, _, chunks):
    decoder.mean[:], decoder.slope[:] = chunks.mean(dim=0), 0
    decoder.scale[:] = decoder.spread[:] = chunks.std(dim=0)


TRAININGS = {
    "haxball": {
        "whole": list,
        "delay 0": list,
        "no memory": lambda: [_zeroed(layers.ClassEmbedding, "forward")],
        "independent heads": lambda: [_zeroed(class_decoder.functional, "embedding")],
        "no hidden layer": lambda: [patch.object(Network, "read", _read_without_hidden)],
    },
    "pusht": {
        "whole": list,
        "no anchor": lambda: [patch.object(chunk_decoder.ChunkDecoder, "fit_anchor", _no_anchor)],
        "chunks of 1": lambda: [
            patch.object(each, "CHUNK", 1)
            for each in (default_sampling, chunk_decoder, player, trainer)
        ],
        "one mode": lambda: [patch.object(chunk_decoder, "_MODES", 1)],
    },
}


def _haxball_samplings(policy, train):
    own = policy._player.sampling

    def recalibrated(**changes):
        return calibration.calibrated(policy._player, replace(own, **changes), train._examples)

    return {
        "temperature 1": recalibrated(temperature=1),
        "no guidance": recalibrated(guidance=0),
        "no calibration": replace(own, enter=(), stay=()),
        "none of the three": Sampling(temperature=1),
        "network's likeliest": Sampling(),
    }


def _trial(game, variant, seed, scratch):
    """{sampling: {score: value}} of one training: "default", "90 demonstrations" or an ablation."""
    kept = scratch / f"{game}-{variant}-{seed}.json"
    if kept.exists():
        return json.loads(kept.read_bytes())
    torch.set_num_threads(1)
    folder, short = Path(os.environ["RLTOOLKIT_THIRD_PARTY_DATA"]), variant in TRAININGS[game]
    if game == "haxball":
        learned, reported = haxball.matches(folder)
        data = rl.featurize(learned, delay=0 if variant == "delay 0" else "auto")
        train, val = data.split(0.2, seed=seed)
    else:
        train, val = scoring.pusht_parts(folder, 90 if variant.startswith("90") else 206, seed)
    with ExitStack() as stack:
        for change in TRAININGS[game].get(variant, list)():
            stack.enter_context(change)
        began = time.perf_counter()
        policy = rl.clone(
            train, val, seed=seed, epochs=SHORT_EPOCHS[game] if short else None
        ).policy
        about = {"minutes": (time.perf_counter() - began) / 60, "delay": train.delay}
        policy.save(kept.with_suffix(""))
        samplings = {"own": policy._player.sampling}
        if game == "haxball":
            about["nll"], about["table"] = scoring.haxball_nlls(policy, train, reported)
            samplings |= _haxball_samplings(policy, train) if variant == "default" else {}
        elif not short:
            samplings |= {
                "1 step played": Sampling(chunk_steps=1),
                "network's likeliest": Sampling(),
            }
        results = {}
        for name, sampling in samplings.items():
            policy._player.use(sampling)
            if game == "haxball":
                scores, changes, still = scoring.haxball_play(policy, reported, POINTS, seed)
                about |= {"changes": changes, "still": 100 * still}
            else:
                scores = scoring.pusht_play(policy, EPISODES, seed)
            error = scores.std(ddof=1) / len(scores) ** 0.5
            results[name] = {**about, "score": scores.mean(), "error": error}
    kept.write_text(json.dumps(results, default=float), encoding="utf-8")
    return results


def _mean(rows, key):
    return np.mean([row[key] for row in rows])


def _score(name, rows, target=0):
    """Its error is the larger of those from the episodes and from the seeds."""
    scores = [row["score"] for row in rows]
    error = max(_mean(rows, "error"), np.std(scores, ddof=len(rows) > 1)) / len(rows) ** 0.5
    detail = f"{np.mean(scores):.3f} +- {error:.3f}, of {np.round(scores, 3)}"
    if "changes" in rows[0]:
        detail += (
            f"; {_mean(rows, 'changes'):.1f} changes a second, {_mean(rows, 'still'):.0f}% still"
        )
        detail += f", NLL {_mean(rows, 'nll'):.3f}, delay {rows[0]['delay']}"
    return Figure(name, np.mean(scores), target, "", detail=detail)


def _headline(game, rows):
    yield _score(f"{game}: score", rows, {"haxball": 0.25, "pusht": 0.9}[game])
    longest = max(row["minutes"] for row in rows)
    yield Figure(f"{game}: longest training", longest, 10, "min", at_most=True)
    if game == "haxball":
        changes, nll, table = (_mean(rows, key) for key in ("changes", "nll", "table"))
        yield Figure("haxball: changes a second", changes, 4.5, "")
        yield Figure("haxball: changes a second", changes, 7.5, "", at_most=True)
        yield Figure("haxball: no direction held", _mean(rows, "still"), 16, "%", at_most=True)
        detail = f"{nll:.3f} against {table:.3f}"
        yield Figure(
            "haxball: NLL under the table's", 100 * (1 - nll / table), 15, "%", detail=detail
        )


def run(scratch):
    if not os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA"):
        return
    jobs = [(game, "default", seed) for game in ("pusht", "haxball") for seed in SEEDS]
    jobs += [(game, variant, 0) for game, variants in TRAININGS.items() for variant in variants]
    jobs += [("pusht", "90 demonstrations", seed) for seed in SEEDS]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        started = {job: pool.submit(_trial, *job, scratch) for job in jobs}
        results = {job: future.result() for job, future in started.items()}
    for game, variants in TRAININGS.items():
        trials = [results[game, "default", seed] for seed in SEEDS]
        yield from _headline(game, [trial["own"] for trial in trials])
        for sampling in list(trials[0])[1:]:
            yield _score(f"{game}: {sampling}", [trial[sampling] for trial in trials])
        for variant in variants:
            yield _score(f"{game}, short: {variant}", [results[game, variant, 0]["own"]])
    fewer = [results["pusht", "90 demonstrations", seed] for seed in SEEDS]
    for sampling in fewer[0]:
        yield _score(f"pusht, from 90: {sampling}", [trial[sampling] for trial in fewer])
