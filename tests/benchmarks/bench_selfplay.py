"""What self-play adds to a clone, with the default settings of `clone` and `to_ppo`.

Each figure is the mean of seeds 0, 1 and 2, and its error is the larger of those from the episodes
and from the seeds. The defaults were tuned with seed 10, and for HaxBall on points from the
training matches. The learner meets only itself, its earlier versions and its clone.

HaxBall: from bench_suite.py's clone, in 512 points at once, from moments of the 30 matches that it
learned from, paid for goals alone. It is scored on 1,000 points from moments of the other 9,
against its clone and against the chaser. The speed is the learner's own steps in a second of one
thread's time, with the simulator and the learning included.

Overcooked is the test of Carroll et al. 2019. One clone learns from the paper's ``train`` games and
another, the stranger, from its ``test`` games. Each is scored as it trains on the games that it
learns from, which decides nothing. The first plays itself, paid for soups alone. Before and after
that, it plays 24 games in each seat beside the stranger.

Flight: from the clone of the sample, one against one. It then plays a round robin of 48 rounds with
the scripted pilot, on maps that it never flew.

Two trials run at once, on one thread each. Each result is kept in the scratch folder.
"""

import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

import rltoolkit as rl
from notebooks.overcooked import Cooking
from rltoolkit.games.altitude import FlightMatch
from tests.benchmarks.measure import Figure, standard_error
from tests.people import haxball, scoring, suite

SEEDS, POINTS, GAMES, ROUNDS = (0, 1, 2), 1000, 24, 48
STEPS = {"haxball": 12_000_000, "overcooked": 250_000, "flight": 1_200_000}


def _improved(clone, env, seed, steps, **settings):
    model, began = clone.to_ppo(env, seed=1000 * seed, **settings), time.process_time()
    model.learn(steps)
    seconds = time.process_time() - began
    about = {"minutes": seconds / 60, "rate": model.num_timesteps / seconds}
    return rl.Policy.from_ppo(model), about | {"divergence": model.history["divergence"].iloc[-1]}


def haxball_trial(scratch, seed, steps=STEPS["haxball"], **settings):
    learned, reported = haxball.matches(Path(os.environ["RLTOOLKIT_THIRD_PARTY_DATA"]))
    parts = rl.featurize(learned).split(0.1, seed=seed)
    clone = suite.cloned(*parts, seed, scratch / f"haxball-{seed}")[0]
    env = haxball.Duels(haxball.moments(learned), 512)
    tuned, about = _improved(clone, env, seed, steps, **settings)
    play = partial(scoring.haxball_play, demos=reported, points=POINTS, seed=seed)
    (after, changes, _), (duel, duel_changes, _) = play(tuned), play(tuned, rival=clone)
    about |= {"before": play(clone)[0], "after": after, "duel": duel}
    return about | {"changes": changes, "duel_changes": duel_changes}


def overcooked_trial(layout, scratch, seed, steps=STEPS["overcooked"], **settings):
    games, data, _ = suite.kitchen_of(layout)

    def cloned(part):
        own = data.filter(np.repeat([game.meta["part"] == part for game in games], 2))
        return suite.cloned(own, own, seed, scratch / f"overcooked-{layout}-{part}-{seed}")[0]

    def beside_stranger(policy):
        pairs = {"cook_0": policy, "cook_1": stranger}, {"cook_0": stranger, "cook_1": policy}
        return np.concatenate([suite.returns(pair, env, GAMES, seed) for pair in pairs])

    clone, stranger, env = cloned("train"), cloned("test"), partial(Cooking, layout)
    tuned, about = _improved(clone, env, seed, steps, **settings)
    return about | {"before": beside_stranger(clone), "after": beside_stranger(tuned)}


def flight_trial(scratch, seed, steps=STEPS["flight"], **settings):
    data = rl.featurize(rl.load(rl.sample("altitude")))
    clone = suite.cloned(*data.split(seed=seed), seed, scratch / f"flight-{seed}")[0]
    tuned, about = _improved(clone, FlightMatch, seed, steps, **settings)
    for name, policy in ("before", clone), ("after", tuned):
        players = {name: policy, "script": "scripted"}
        table = rl.round_robin(players, FlightMatch, rounds=ROUNDS, seed=100_000 + 1000 * seed)
        about[name] = table.loc[name, ["margin", "low", "high"]].to_numpy(float)
    return about


TRIALS = {
    "haxball": haxball_trial,
    "flight": flight_trial,
    **{layout: partial(overcooked_trial, layout) for layout in suite.KITCHENS},
}


def trial(name, seed, scratch):
    if not (path := scratch / f"selfplay-{name}-{seed}.json").exists():
        torch.set_num_threads(1)
        result = json.dumps(TRIALS[name](scratch, seed), default=lambda each: each.tolist())
        path.write_text(result, encoding="utf-8")
    return json.loads(path.read_bytes())


def _mean(name, scores, target=0):
    by_seed = np.mean(scores, axis=1).round(2)
    detail = f"{np.mean(scores):.3f} +- {standard_error(scores):.3f}, of {by_seed}"
    return Figure(name, np.mean(scores), target, "", detail=detail)


def figures(results):
    found = {
        name: {key: np.array([each[key] for each in trials]) for key in trials[0]}
        for name, trials in results.items()
    }
    for name, own in found.items():
        cost = (
            f"{own['rate'].mean():,.0f} steps a second; divergence {own['divergence'].mean():.2f}"
        )
        yield Figure(f"{name}: minutes", own["minutes"].max(), 20, "", at_most=True, detail=cost)
    if own := found.get("haxball"):
        yield _mean("haxball: against its clone", own["duel"], 0.4)
        yield from (_mean(f"haxball: against the chaser, {k}", own[k]) for k in ("before", "after"))
        yield _mean("haxball: gain against the chaser", own["after"] - own["before"], 0.2)
        for key in "changes", "duel_changes":
            yield Figure(f"haxball: {key} a second", own[key].mean(), 4.5, "")
            yield Figure(f"haxball: {key} a second", own[key].mean(), 7.5, "", at_most=True)
    if own := found.get("flight"):
        for key in "before", "after":
            detail = f"margin, low and high by seed: {own[key].round(2).tolist()}"
            yield Figure(
                f"flight: the lowest bound, {key}", own[key][:, 1].min(), 0, "", detail=detail
            )
    if kitchens := [name for name in suite.KITCHENS if name in found]:
        totals = [sum(found[name][key] for name in kitchens) for key in ("before", "after")]
        for name in kitchens:
            yield _mean(f"{name}: before", before := found[name]["before"])
            yield _mean(f"{name}: after", found[name]["after"], before.mean())
        yield _mean("overcooked, in all: before", totals[0])
        yield _mean("overcooked, in all: after", totals[1], 1.25 * totals[0].mean())


def run(scratch):
    names = TRIALS if os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA") else ["flight"]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        started = {n: [pool.submit(trial, n, seed, scratch) for seed in SEEDS] for n in names}
        results = {name: [each.result() for each in futures] for name, futures in started.items()}
    yield from figures(results)
