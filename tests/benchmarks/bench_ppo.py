"""What PPO adds to a clone, with the default settings of `clone` and `to_ppo`.

Each figure is the mean of seeds 0, 1 and 2. The defaults were tuned with seeds 10 and 11, on other
points and episodes than these. "Before" is the clone, and "after" is `Policy.from_ppo`, on the same
points or episodes. An error is the larger of those
from the episodes and from the seeds.

HaxBall: each run starts from bench_suite.py's clone of its seed. PPO
plays 500,000 steps, 64 points at once, from moments of the 30 matches that the clone learned from,
and is paid for goals alone. Every player is then scored on 1,000 points from moments of the other
9. PPO from scratch is Stable-Baselines3's own ``MlpPolicy``, with the same steps, normalised
observations and no reaction delay. It has that library's settings, but for the sizes of rollouts
and batches. It is scored both sampled and likeliest, and the better counts.

The arena: there are two clones of seed 0. The good one is of the sample's 30 episodes. The poor one
is of its first three, one of which is held out. PPO plays 1,500,000 steps, in 32 arenas at once.
That number is from clones of other episodes, which gained little in fewer. Every player is scored
on the same 48 episodes. The teacher is the scripted player that made the recordings, who aims at
any angle. It is also scored with the clones' 24 bins of aim.

Clones and results are kept in the scratch folder, so a benchmark that was stopped goes on.
"""

import json
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import rltoolkit as rl
from rltoolkit.bc.ppo.vectors import FromGymnasium
from tests.benchmarks.bench_rollout import ARENA, arena_clone
from tests.benchmarks.measure import Figure, standard_error
from tests.people import haxball, scoring, suite

SEEDS, POINTS, EPISODES = (0, 1, 2), 1000, 48
HAXBALL_STEPS, ARENA_STEPS = 500_000, 1_500_000


def _kept(scratch, trial, *arguments):
    path = scratch / f"ppo{trial.__name__}-{'-'.join(map(str, arguments))}.json"
    if not path.exists():
        result = json.dumps(trial(scratch, *arguments), default=lambda each: each.tolist())
        path.write_text(result, encoding="utf-8")
    return json.loads(path.read_bytes())


def _minutes_to_learn(model, steps):
    began = time.process_time()
    model.learn(steps)
    return (time.process_time() - began) / 60


def _matches():
    return haxball.matches(Path(os.environ["RLTOOLKIT_THIRD_PARTY_DATA"]))


def _haxball(scratch, seed):
    (learned, reported), folder = _matches(), scratch / f"haxball-{seed}"
    if not folder.exists():
        suite.cloned(*rl.featurize(learned).split(0.1, seed=seed), seed, folder)
    clone = rl.load_policy(folder)
    model = clone.to_ppo(haxball.Points(haxball.moments(learned), 64), seed=seed)
    minutes = _minutes_to_learn(model, HAXBALL_STEPS)
    return {
        "minutes": minutes,
        "before": scoring.haxball_play(clone, reported, POINTS, seed),
        "after": scoring.haxball_play(rl.Policy.from_ppo(model), reported, POINTS, seed),
    }


def _from_scratch(scratch, seed):
    learned, reported = _matches()
    env = VecNormalize(FromGymnasium(haxball.Points(haxball.moments(learned), 16)))
    model = PPO("MlpPolicy", env, n_steps=256, batch_size=512, seed=seed).learn(HAXBALL_STEPS)

    def scored(likeliest):
        def act(bodies):
            seen = env.normalize_obs(haxball.observe(bodies))
            return model.predict(seen, deterministic=likeliest)[0]

        margins, keys = haxball.play_together(act, haxball.moments(reported), POINTS, seed)
        return margins, *haxball.style(keys)

    return {"sampled": scored(False), "likeliest": scored(True)}


def _returns(player, env=ARENA):
    return suite.returns(player, env, EPISODES, seed=0)


def _arena_before(scratch, episodes):
    return {"own": _returns(arena_clone(scratch, episodes))}


def _arena(scratch, episodes, seed):
    model = arena_clone(scratch, episodes).to_ppo(gymnasium.make_vec(ARENA, 32), seed=1000 * seed)
    minutes = _minutes_to_learn(model, ARENA_STEPS)
    return {"minutes": minutes, "own": _returns(rl.Policy.from_ppo(model))}


def _teacher(scratch, aim):
    return _returns("scripted", gymnasium.make(ARENA, aim=aim))


def _mean(name, scores, target=0, more=""):
    by_seed = np.mean(scores, axis=1).round(3)
    detail = f"{np.mean(scores):.3f} +- {standard_error(scores):.3f}, of {by_seed}{more}"
    return Figure(name, np.mean(scores), target, "", detail=detail)


def _haxball_figures(scratch):
    trials = [_kept(scratch, _haxball, n) | _kept(scratch, _from_scratch, n) for n in SEEDS]
    margins = {}
    for name in "before", "after", "sampled", "likeliest":
        scores, changes, still = zip(*(trial[name] for trial in trials), strict=True)
        margins[name] = np.array(scores)
        style = f"; {np.mean(changes):.1f} changes a second, {np.mean(still):.0%} still"
        name = name if name in ("before", "after") else f"from scratch, {name}"
        yield _mean(f"haxball: {name}", scores, more=style)
    took = f"; {np.mean([trial['minutes'] for trial in trials]):.1f} minutes"
    yield _mean("haxball: gain", margins["after"] - margins["before"], 0.25, took)
    rival = max(margins["sampled"], margins["likeliest"], key=np.mean)
    yield _mean("haxball: lead over PPO from scratch", margins["after"] - rival, 1e-9)


def _arena_figures(scratch):
    teachers = {aim: np.array([_kept(scratch, _teacher, aim)]) for aim in ("angle", "bins")}
    for aim, returns in teachers.items():
        yield _mean(f"arena: the teacher, aim={aim}", returns)
    for name, episodes in ("good", 30), ("poor", 3):
        trials = [_kept(scratch, _arena, episodes, seed) for seed in SEEDS]
        cloned = [_kept(scratch, _arena_before, episodes)]
        before, after = (np.array([trial["own"] for trial in each]) for each in (cloned, trials))
        took = f"; {np.mean([trial['minutes'] for trial in trials]):.1f} minutes"
        yield _mean(f"arena, {name} clone: before", before)
        yield _mean(f"arena, {name} clone: after", after)
        gains = after - before
        # Every seed's gain has the same episodes before, so their luck is not averaged away.
        error = max(standard_error(gains), standard_error([gains.mean(axis=0)]))
        detail = f"+- {error:.1f}, of {gains.mean(axis=1).round(1)}{took}"
        yield Figure(f"arena, {name} clone: gain", gains.mean(), 0, "", detail=detail)
        if name == "good":
            falls = [-each.mean() / standard_error([each]) for each in gains]
            detail = f"of {np.round(falls, 2)}"
            name = "arena, good clone: worst fall"
            yield Figure(name, max(falls), 1, "errors", at_most=True, detail=detail)
            continue
        for aim, returns in teachers.items():
            share, spread = 100 * np.array([gains.mean(), error]) / (returns.mean() - before.mean())
            name, target = f"arena, poor clone: gap closed, aim={aim}", 50 * (aim == "angle")
            yield Figure(name, share, target, "%", detail=f"+- {spread:.0f}")


def run(scratch):
    torch.set_num_threads(1)
    if os.environ.get("RLTOOLKIT_THIRD_PARTY_DATA"):
        yield from _haxball_figures(scratch)
    yield from _arena_figures(scratch)
