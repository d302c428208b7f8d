"""`evaluate`: a policy's scores on recorded play, beside the baselines that expose a copycat."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.class_decoder import MEMORY
from rltoolkit.bc.model import Model, readings
from rltoolkit.bc.player import actions_around
from rltoolkit.bc.policy import Policy, model_of
from rltoolkit.bc.scores import Scored, class_name, examples_for, misses
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.labels import as_labels
from rltoolkit.episode import Demos

Breakdown = Literal["head", "episode", "class", "group", "moment"]

_RESAMPLES = 1000
_IMPORTANCE_ROWS = 8192
_MOMENTS, _MOMENT_STEPS = 20, 15


def evaluate(policy: Policy, data: Dataset | Demos, *, by: Breakdown = "head") -> pd.DataFrame:
    """Score a policy on play that it was not trained on. docs/training.md has every column.

    Args:
        data: a dataset, or episodes to featurize as the policy's were.
        by: what a row is.
            ``"head"``: ``accuracy`` with its 95% interval over episodes, ``nll``, the baselines
            ``majority`` and ``repeat_last``, and ``change_accuracy``; for angles and values, the
            mean ``error`` and its baselines. Those are of the network, which sees the state alone;
            ``nll_with_memory`` is of the decoder that plays.
            ``"episode"``: each episode's accuracy, or error, for each head.
            ``"class"``: each class's ``count``, ``recall`` and ``precision``.
            ``"group"``: how much each head's ``nll`` rises when a feature group is shuffled.
            ``"moment"``: the 20 worst moments; open one with
            ``replay(demos[row.episode], frame=row.frame, actor=row.actor, policy=policy)``.
    """
    tables = {
        "head": _by_head,
        "episode": _by_episode,
        "class": _by_class,
        "group": _by_group,
        "moment": _by_moment,
    }
    if by not in tables:
        raise ValueError(f"by must be one of {', '.join(tables)}, not {by!r}.")
    model = model_of(policy)
    return tables[by](Scored.of(model, examples_for(model, data)))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _interval(values: np.ndarray, episodes: np.ndarray) -> tuple[float, float]:
    """Of the mean, by resampling whole episodes: steps within one are far from independent."""
    counts = np.bincount(episodes)
    sums, counts = np.bincount(episodes, values)[counts > 0], counts[counts > 0]
    if len(counts) < 2:
        return np.nan, np.nan
    picks = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    low, high = np.quantile(sums[picks].sum(axis=1) / counts[picks].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)


@torch.no_grad()
def _nll_with_memory(model: Model, data: Examples) -> dict[int, float]:
    """By class head's position, given the player's last actions and this step's earlier heads."""
    player, total = model.player, torch.zeros(())
    if not player.classes:
        return {}
    for batch, _, context in readings(player.network, data, np.arange(len(data))):
        actions = torch.from_numpy(actions_around(data, batch, -MEMORY, MEMORY + 1))
        total = total + player.class_losses(context, actions[:, :-1], actions[:, -1]).sum(dim=0)
    return dict(zip(player.class_columns, (total / len(data)).tolist(), strict=True))


def _by_head(scored: Scored) -> pd.DataFrame:
    data, rows = scored.data, {}
    labels, previous = data.labels(), data.labels(after=data.delay - 1)
    for column, head in scored.heads():
        given, last = scored.actions[:, column], previous[:, column]
        follows = ~np.isnan(last)
        changes = follows & (last != labels[:, column])
        wrong, error = misses(head, scored.chosen[:, column], given)
        constant = misses(head, np.full(len(given), scored.model.commonest[column]), given)
        repeated = misses(head, last[follows], given[follows])
        row = {
            "accuracy": 1 - _mean(wrong),
            "nll": _mean(scored.nll[:, column]),
            "majority": 1 - _mean(constant[0]),
            "repeat_last": 1 - _mean(repeated[0]),
            "change_accuracy": 1 - _mean(wrong[changes]),
            "changes": int(changes.sum()),
        }
        row["accuracy_low"], row["accuracy_high"] = _interval(1 - wrong, data.episode_numbers)
        if head.kind != "categorical":
            row["error"] = _mean(error)
            row["majority_error"], row["repeat_last_error"] = _mean(constant[1]), _mean(repeated[1])
        if not head.discrete:
            row["error_low"], row["error_high"] = _interval(error, data.episode_numbers)
        rows[head.name] = row
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="head"))
    with_memory = _nll_with_memory(scored.model, data)
    return table.assign(nll_with_memory=[with_memory.get(n, np.nan) for n in range(len(table))])


def _by_episode(scored: Scored) -> pd.DataFrame:
    scores = {}
    for column, head in scored.heads():
        wrong, error = misses(head, scored.chosen[:, column], scored.actions[:, column])
        scores[head.name] = 1 - wrong if head.discrete else error
    means = pd.DataFrame(scores).groupby(scored.data.episode_numbers).mean()
    return means.set_axis(pd.Index(scored.data.episodes()["name"], name="episode"))


def _by_class(scored: Scored) -> pd.DataFrame:
    labels, rows = scored.data.labels(), []
    for column, head in scored.heads():
        given, chosen = labels[:, column], scored.chosen[:, column]
        for number in range(head.size if head.discrete else 0):
            recall = _mean(chosen[given == number] == number)
            precision = _mean(given[chosen == number] == number)
            count = int((given == number).sum())
            rows.append((head.name, class_name(head, number), count, recall, precision))
    table = pd.DataFrame(rows, columns=["head", "class", "count", "recall", "precision"])
    return table.set_index(["head", "class"])


@torch.no_grad()
def _by_group(scored: Scored) -> pd.DataFrame:
    data, network = scored.data, scored.model.network
    groups = {group.name: place for group, place in data.spec.layout()}
    if len(groups) == 1:  # Plain arrays have no groups to tell apart, so take each column.
        groups = {name.split(".", 1)[1]: slice(n, n + 1) for n, name in enumerate(data.spec.names)}
    positions = data.spread(_IMPORTANCE_ROWS)
    windows = torch.from_numpy(data.windows(positions))
    inputs = torch.from_numpy(scored.actions[positions])
    others = torch.from_numpy(np.random.default_rng(0).permutation(len(positions)))
    rises = {}
    for name, place in groups.items():
        shuffled = windows.clone()
        shuffled[..., place] = windows[..., place][others]
        nll = network.heads.nll(network(shuffled), inputs).numpy()
        rises[name] = (nll - scored.nll[positions]).mean(axis=0, dtype=float)
    heads = pd.Index([head.name for _, head in scored.heads()], name="head")
    return pd.DataFrame(rises.values(), pd.Index(rises, name="group"), heads)


def _by_moment(scored: Scored) -> pd.DataFrame:
    totals, rows = scored.nll.sum(axis=1), scored.data.rows
    worst: list[int] = []
    # One blunder spoils a run of steps; it should be listed once.
    for position in np.argsort(-totals, kind="stable")[: 4 * _MOMENTS * _MOMENT_STEPS]:
        if len(worst) < _MOMENTS and (np.abs(rows[worst] - rows[position]) > _MOMENT_STEPS).all():
            worst.append(position)
    table = scored.places().iloc[worst].reset_index(drop=True)
    labels, described = as_labels(scored.actions[worst], scored.model.spec.heads), []
    for position, given in zip(worst, labels, strict=True):
        column = int(scored.nll[position].argmax())
        head, pair = (
            scored.model.spec.heads[column],
            (given[column], scored.chosen[position, column]),
        )
        names = [class_name(head, int(v)) if head.discrete else f"{v:.4g}" for v in pair]
        described.append((head.name, *names, float(totals[position])))
    return table.join(pd.DataFrame(described, columns=["head", "human", "policy", "nll"]))
