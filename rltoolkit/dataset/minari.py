"""Minari datasets, both ways."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rltoolkit._extras import import_extra
from rltoolkit.dataset.arrays import Played
from rltoolkit.dataset.inference import Hints
from rltoolkit.dataset.mapping import (
    Actions,
    action_space_of,
    observation_space_of,
    shown_features,
    space_for,
)
from rltoolkit.dataset.naming import ARRAYS
from rltoolkit.dataset.spaces import member_of
from rltoolkit.dataset.table import Table

if TYPE_CHECKING:
    from rltoolkit.dataset.dataset import Dataset


# A recording's last action is often unknown, so a life may end this long after its last label.
_UNLABELLED = 2


def write_minari(data: Dataset, dataset_id: str, description: str) -> Any:
    """An episode for each unbroken stretch, with single states and the dataset's own pairing.

    One that ends in a death or the game's end is terminated, and any other is truncated. Minari
    wants a final observation: it is the next state where there is one, or else the last again.
    """
    minari = import_extra("minari", "minari")
    import_extra("h5py", "minari")
    spec, store, buffers = data.spec, data.store, []
    seen, actions = observation_space_of(spec), Actions(spec, _action_space(data))
    ends = data.stretch_ends() | store.terminal[data.rows + data.delay]
    for stretch in np.split(np.arange(len(data)), np.flatnonzero(ends)[:-1] + 1):
        rows, last = data.rows[stretch], stretch == stretch[-1]
        after = min(rows[-1] + 1, len(store) - 1)
        mirrored = data.mirrored is not None and data.mirrored[stretch[-1]]
        goes_on = store.starts[after] == store.starts[rows[-1]] and not mirrored
        states = data.states(stretch)
        states = np.vstack([states, store.observations[after] if goes_on else states[-1]])
        columns = shown_features(states, spec) if "observation" in spec.spaces else states.T
        entries = (each if isinstance(each, np.ndarray) else list(each) for each in columns)
        rewards, tail = store.rewards[rows + data.delay], _to_the_end(data, rows[-1] + data.delay)
        rewards[-1] += store.rewards[tail][1:].sum()
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=member_of(seen, entries),
                actions=actions(data[stretch][1]),
                rewards=rewards,
                terminations=last & (len(tail) > 0),
                truncations=last & (len(tail) == 0),
                infos={},
            )
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(is set to None|env_spec is None).*")
        return minari.create_dataset_from_buffers(
            dataset_id,
            buffers,
            observation_space=seen,
            action_space=actions.space,
            description=description,
            data_format="hdf5",  # Its Arrow reader corrupts episodes over 32,767 steps.
        )


def _action_space(data: Dataset) -> spaces.Space:
    spec, heads = data.spec, data.spec.heads
    if "action" in spec.spaces:
        return action_space_of(spec)
    if spec.game == ARRAYS and len({(head.kind, bool(head.labels)) for head in heads}) > 1:
        # One Box would make values of the classes.
        return spaces.Dict([(head.name, space_for([head], ())) for head in heads])
    if all(head.discrete for head in heads):
        return action_space_of(spec)
    labels = data.labels()
    return spaces.Box(labels.min(axis=0), labels.max(axis=0))


def _to_the_end(data: Dataset, row: int) -> np.ndarray:
    """The steps from ``row`` to a real ending, if there is one before any other label."""
    store = data.store
    for last in range(row, min(row + _UNLABELLED + 1, len(store))):
        labelled = last > row and not np.isnan(store.inputs[last]).any()
        if labelled or store.starts[last] != store.starts[row]:
            break
        if store.terminal[last]:
            return np.arange(row, last + 1)
    return np.arange(0)


def read_minari(dataset: Any) -> tuple[list[Played], Hints]:
    minari = import_extra("minari", "minari")
    if isinstance(dataset, str):
        dataset = minari.load_dataset(dataset)
    hints = Hints(dataset.observation_space, dataset.action_space)
    episodes = [
        Played(
            f"episode {number}",
            Table.of(episode.observations, hints.observation_space),
            Table.of(episode.actions, hints.action_space),
            Table.of(episode.rewards),
            terminated=bool(episode.terminations[-1:].any()),
        )
        for number, episode in enumerate(dataset.iterate_episodes())
    ]
    return episodes, hints
