"""How a policy plays, beside how the player did: how often, how long, how much, how soon."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.model import recorded
from rltoolkit.bc.past import draws_with
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.scores import examples_for, mean_of, rest_class
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.featurize import featurize
from rltoolkit.dataset.labels import as_inputs
from rltoolkit.dataset.plain_episodes import spec_in
from rltoolkit.dataset.probe import class_maker
from rltoolkit.episode import Episode

MEASURES = ("changes", "hold", "use", "wait")
_LANES, _LANE_STEPS = 384, 128
# A clone freezes in a few states only, but for so long that they fill most of its play.
_STILL_STATES, _LONGEST_WAIT = 1024, 256


def style_table(
    policy: Policy, data: Dataset, played: Iterable[Episode] | None, sample: bool | None
) -> pd.DataFrame:
    """``evaluate(by="style")``."""
    if played is None:
        positions, begins = _lanes(data)
        own = _play_along(policy, data, positions, begins, sample)
        positions, begins = positions.ravel(), begins.ravel()
        sides = {"player": (data.actions(positions), begins), "policy": (own, begins)}
    else:
        begins = data.stretch_begins()
        sides = {"player": (data.actions(), begins), "policy": _actions_in(played, policy)}
    _, classes_of = class_maker(data)
    rate, rows = policy.spec.fps or 1, []
    classes = {side: classes_of(actions) for side, (actions, _) in sides.items()}
    for column, head in enumerate(policy.spec.heads):
        rest = rest_class(head, policy.provenance.commonest[column])
        row = {}
        for side, (_, begins) in sides.items():
            given = classes[side][:, column]
            # Along the data, the policy is judged on the steps on which the player can be.
            known = classes["player" if played is None else side][:, column] >= 0
            follows = ~begins & known & np.roll(known, 1)
            changed, used = (given != np.roll(given, 1))[follows], (given != rest)[follows]
            row[f"{side}_changes"] = rate * changed.mean() if len(changed) else np.nan
            # Steps in use for each press, which a hold that is cut off at an end does not bias.
            presses = (changed & used).sum()
            row[f"{side}_hold"] = used.sum() / presses / rate if presses else np.nan
            row[f"{side}_use"] = np.nan if rest is None else mean_of((given != rest)[known])
        waits = _waits(policy, data, classes_of, column, rest, sample)
        rows.append(
            row | {f"{side}_wait": wait / rate for side, wait in zip(sides, waits, strict=True)}
        )
    columns = [f"{side}_{measure}" for measure in MEASURES for side in sides]
    heads = pd.Index([head.name for head in policy.spec.heads], name="head")
    return pd.DataFrame(rows, heads, columns)


def _lanes(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """(lanes, steps) positions in a row, and where they do not follow on from the last."""
    steps = min(_LANE_STEPS, len(data))
    starts = np.linspace(0, len(data) - steps, min(_LANES, -(-len(data) // steps))).astype(int)
    positions = starts[:, None] + np.arange(steps)
    begins = data.stretch_begins()[positions]
    begins[:, 0] = True
    return positions, begins


def _stepper(policy: Policy, sample: bool | None) -> Callable[..., tuple[np.ndarray, torch.Tensor]]:
    """From windows and memories to (B, heads) inputs and the next memories, alike each time."""
    model, random, draws = policy.model, torch.Generator().manual_seed(0), draws_with(sample)

    @torch.no_grad()
    def step(windows: torch.Tensor, memory: torch.Tensor) -> tuple[np.ndarray, torch.Tensor]:
        noise = torch.randn(len(windows), model.noise_width, generator=random) if draws else None
        done = model.step(windows, memory, noise, policy.guidance)
        return as_inputs(done.actions.numpy(), policy.spec.heads), done.memory

    return step


def _play_along(
    policy: Policy, data: Dataset, positions: np.ndarray, begins: np.ndarray, sample: bool | None
) -> np.ndarray:
    """(lanes * steps, heads) of what it does on recorded states, remembering its own actions.

    Each stretch begins with the player's actions as its memory.
    """
    step, memory, chosen = _stepper(policy, sample), policy.model.start(len(positions)), []
    for now, anew in zip(positions.T, begins.T, strict=True):
        windows, players, _ = recorded(data, now)
        memory[anew] = torch.nan
        memory[anew, : players.shape[1]] = players[anew]
        actions, memory = step(windows, memory)
        chosen.append(actions)
    return np.stack(chosen, axis=1).reshape(positions.size, -1)


def _waits(
    policy: Policy,
    data: Dataset,
    classes_of: Callable[[np.ndarray], np.ndarray],
    column: int,
    rest: int | None,
    sample: bool | None,
) -> tuple[float, float]:
    """The player's and the policy's mean wait, in steps, at moments when the player ended one.

    The policy is shown the state that the player answered, held still, until it answers too.
    Recorded states move on whatever it does, and so they would carry a frozen policy along.
    """
    given = classes_of(data.actions())[:, column]
    begins = data.stretch_begins()
    starts = np.flatnonzero(begins | (given != np.roll(given, 1)))
    ends, lengths = starts[1:], np.diff(starts)
    waited = ~begins[ends] & (given[ends] >= 0)
    waited &= given[ends - 1] >= 0 if rest is None else given[ends - 1] == rest
    if not waited.any():
        return np.nan, np.nan
    picks = np.random.default_rng(0).choice(np.flatnonzero(waited), _STILL_STATES)
    step, (windows, memory, _) = _stepper(policy, sample), recorded(data, ends[picks])
    held, waits = given[ends[picks] - 1], 0
    for _ in range(_LONGEST_WAIT):
        waits += len(held)
        actions, memory = step(windows, memory)
        still = classes_of(actions)[:, column] == held
        windows, memory, held = windows[still], memory[still], held[still]
        if not len(held):
            break
    return lengths[waited].clip(max=_LONGEST_WAIT).mean(), waits / _STILL_STATES


def _actions_in(played: Iterable[Episode], policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """(N, heads) of the agent's actions in rollouts, and (N,) where a stretch of them begins."""
    actions, begins = [], []
    for episode in [played] if isinstance(played, Episode) else played:
        if not (spec_in(episode) or episode.game == policy.spec.game):
            raise ValueError(
                f"{episode.name} is not a rollout of this policy. Pass what rollout gave."
            )
        # Without a delay, so that every action counts.
        like = SimpleNamespace(spec=replace(policy.spec, options={}), delay=0, history=1)
        data = examples_for(
            policy, featurize(episode, like=like, policy_play=True), episode.meta.get("agent")
        )
        actions.append(data.actions())
        begins.append(data.stretch_begins())
    if not actions:
        raise ValueError("played= has no episode. Pass what rollout gave.")
    return np.concatenate(actions), np.concatenate(begins)
