"""How a policy plays, beside how the player did: how often, how long and how much."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.class_decoder import MEMORY
from rltoolkit.bc.model import Model
from rltoolkit.bc.player import actions_around
from rltoolkit.bc.scores import examples_for, rest_class
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.labels import as_inputs
from rltoolkit.dataset.probe import class_maker
from rltoolkit.episode import Episode

MEASURES = ("changes", "hold", "use")
_LANES, _LANE_STEPS = 384, 128


def style_table(
    model: Model, data: Examples, played: Iterable[Episode] | None, sample: bool | None
) -> pd.DataFrame:
    """``evaluate(by="style")``."""
    if played is None:
        positions, begins = _lanes(data)
        own = _play_along(model, data, positions, begins, sample)
        positions, begins = positions.ravel(), begins.ravel()
        sides = {"player": (data.actions(positions), begins), "policy": (own, begins)}
    else:
        begins = data.stretch_begins()
        sides = {"player": (data.actions(), begins), "policy": _actions_in(played, model)}
    _, classes_of = class_maker(data)
    rate, rows = model.spec.fps or 1, []
    classes = {side: classes_of(actions) for side, (actions, _) in sides.items()}
    for column, head in enumerate(model.spec.heads):
        rest = rest_class(head, model.trained_on.commonest[column])
        row = {}
        for side, (_, begins) in sides.items():
            given = classes[side][:, column]
            changed = (given != np.roll(given, 1))[~begins]
            used = (given != rest)[~begins]
            row[f"{side}_changes"] = rate * changed.mean() if len(changed) else np.nan
            # Steps in use for each press, which a hold that is cut off at an end does not bias.
            presses = (changed & used).sum()
            row[f"{side}_hold"] = used.sum() / presses / rate if presses else np.nan
            row[f"{side}_use"] = np.nan if rest is None else (given != rest).mean()
        rows.append(row)
    columns = [f"{side}_{measure}" for measure in MEASURES for side in sides]
    heads = pd.Index([head.name for head in model.spec.heads], name="head")
    return pd.DataFrame(rows, heads, columns)


def _lanes(data: Examples) -> tuple[np.ndarray, np.ndarray]:
    """(lanes, steps) positions in a row, and where they do not follow on from the last."""
    steps = min(_LANE_STEPS, len(data))
    starts = np.linspace(0, len(data) - steps, min(_LANES, -(-len(data) // steps))).astype(int)
    positions = starts[:, None] + np.arange(steps)
    begins = data.stretch_begins()[positions]
    begins[:, 0] = True
    return positions, begins


@torch.no_grad()
def _play_along(
    model: Model, data: Examples, positions: np.ndarray, begins: np.ndarray, sample: bool | None
) -> np.ndarray:
    """(lanes * steps, heads) of what it does on recorded states, remembering its own actions.

    Each stretch begins with the player's actions as its memory.
    """
    player, random, chosen = model.player, np.random.default_rng(0), []
    memory, plan = player.start(len(positions))
    for now, anew in zip(positions.T, begins.T, strict=True):
        windows = torch.from_numpy(data.windows(now))
        if sample is not None or player.sampling.likeliest:
            outputs = model.network(windows).numpy()
            chosen.append(model.network.heads.choose(outputs, random if sample else None))
            continue
        if anew.any():
            memory[anew] = torch.from_numpy(actions_around(data, now[anew], -MEMORY, MEMORY))
            plan[anew] = torch.nan
        noise = random.standard_normal((len(now), player.noise_width), np.float32)
        action, memory, plan = player(windows, memory, plan, torch.from_numpy(noise))
        chosen.append(action.numpy())
    return as_inputs(np.stack(chosen, axis=1).reshape(positions.size, -1), model.spec.heads)


def _actions_in(played: Iterable[Episode], model: Model) -> tuple[np.ndarray, np.ndarray]:
    """(N, heads) of the agent's actions in rollouts, and (N,) where a stretch of them begins."""
    actions, begins = [], []
    for episode in [played] if isinstance(played, Episode) else played:
        plain = episode.steps.filter(regex=r"^action\d*$")
        if episode.game == model.spec.game and episode.fps:
            data = examples_for(model, episode, episode.meta.get("agent"), policy_play=True)
            actions.append(data.actions())
            begins.append(data.stretch_begins())
        elif plain.shape[1] == len(model.spec.heads):
            actions.append(as_inputs(plain.to_numpy(np.float32), model.spec.heads))
            begins.append(np.arange(len(plain)) == 0)
        else:
            raise ValueError(
                f"{episode.name} is not a rollout of this policy. Pass what rollout gave."
            )
    if not actions:
        raise ValueError("played= has no episode. Pass what rollout gave.")
    return np.concatenate(actions), np.concatenate(begins)
