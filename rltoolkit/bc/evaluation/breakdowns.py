"""`evaluate`'s tables by episode, actor, class, feature group and moment."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.model import recorded
from rltoolkit.bc.moments import LISTED, worst_moments
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.scores import Scored, mean_of, misses
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.spec import Head

_IMPORTANCE_ROWS = 8192
_SIDES = ("human", "policy")


def _step_scores(scored: Scored) -> pd.DataFrame:
    """A row an example and a column a head: whether it was right, or else how far off."""
    scores = {}
    for column, head in scored.heads():
        wrong, error = misses(head, scored.chosen[:, column], scored.actions[:, column])
        scores[head.name] = 1 - wrong if head.discrete else error
    return pd.DataFrame(scores)


def by_episode(scored: Scored) -> pd.DataFrame:
    means = _step_scores(scored).groupby(scored.data.episode_numbers).mean()
    return means.set_axis(pd.Index(scored.data.episodes["name"], name="episode"))


def by_actor(scored: Scored) -> pd.DataFrame:
    scores = _step_scores(scored).assign(nll=np.nansum(scored.nll, axis=1, dtype=float))
    players = scores.groupby(players_of(scored.data).rename("actor"), sort=False)
    return players.mean().assign(examples=players.size())


def by_class(scored: Scored) -> pd.DataFrame:
    labels, rows = scored.data.labels(), []
    for column, head in scored.heads():
        known = ~np.isnan(labels[:, column])
        given, chosen = labels[known, column], scored.chosen[known, column]
        for number in range(head.size if head.discrete else 0):
            recall = mean_of(chosen[given == number] == number)
            precision = mean_of(given[chosen == number] == number)
            count = int((given == number).sum())
            rows.append((head.name, head.class_name(number), count, recall, precision))
    table = pd.DataFrame(rows, columns=["head", "class", "count", "recall", "precision"])
    return table.set_index(["head", "class"])


@torch.no_grad()
def rise_when_shuffled(scored: Scored, features: slice) -> np.ndarray:
    """(heads,) how much the NLL rises when these features are another example's."""
    positions = scored.data.spread(_IMPORTANCE_ROWS)
    windows, memory, actions = recorded(scored.data, positions)
    others = torch.from_numpy(np.random.default_rng(0).permutation(len(positions)))
    windows[..., features] = windows[..., features][others]
    nll = -scored.policy.model(windows, memory, actions)[0].numpy()
    return np.array([mean_of(rises) for rises in (nll - scored.nll[positions]).T])


def by_group(scored: Scored) -> pd.DataFrame:
    spec = scored.data.spec
    groups = {group.name: place for group, place in spec.layout()}
    if len(groups) == 1:  # Plain arrays have no groups to tell apart, so take each column.
        groups = {name.split(".", 1)[1]: slice(n, n + 1) for n, name in enumerate(spec.names)}
    rises = [rise_when_shuffled(scored, place) for place in groups.values()]
    heads = pd.Index([head.name for _, head in scored.heads()], name="head")
    return pd.DataFrame(rises, pd.Index(groups, name="group"), heads)


def by_moment(policy: Policy, data: Dataset) -> pd.DataFrame:
    heads = {head.name: head for head in policy.spec.heads}
    rows = policy.predict(data).drop(columns=["probabilities"])
    actors = rows.groupby(["episode", "actor"], sort=False)
    starts = pd.concat(
        worst_moments(own, policy.spec.heads).drop_duplicates("moment") for _, own in actors
    )
    listed: list[dict[Any, Any]] = []
    for row in starts.nlargest(LISTED * len(heads), "nll").to_dict("records"):
        # One blunder may spoil several heads, and is listed once.
        place = row["episode"], row["actor"], row["frame"]
        if all(place != (each["episode"], each["actor"], each["frame"]) for each in listed):
            listed.append(row | {who: _named(heads[row["head"]], row[who]) for who in _SIDES})
    return pd.DataFrame(
        listed[:LISTED], columns=["episode", "frame", "actor", "head", *_SIDES, "nll"]
    )


def _named(head: Head, action: float) -> str:
    return head.class_name(int(action) - (head.start or 0)) if head.discrete else f"{action:.4g}"


def players_of(data: Dataset) -> pd.Index:
    """(N,) whose each example is: their nick if the episode gives one, or else the actor."""
    store = data.store
    owners, pairs = pd.factorize(
        data.episode_numbers.astype(np.int64) << 32 | store.actors[data.rows]
    )
    actors = ((pair >> 32, store.actor_names[pair & 0xFFFFFFFF]) for pair in pairs.tolist())
    names = [store.notes[n].nicks.get(str(actor), actor) for n, actor in actors]
    return pd.Index(names)[owners]
