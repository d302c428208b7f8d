"""Minari datasets, both ways."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rltoolkit._extras import import_extra
from rltoolkit.dataset.arrays import class_limits, store_of_arrays
from rltoolkit.dataset.store import Store
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.dataset.dataset import Dataset


def write_minari(data: Dataset, dataset_id: str, description: str) -> Any:
    """An episode for each unbroken stretch, with single states and the dataset's own pairing.

    Each ends truncated. Minari wants a final observation: it is the next state where there is
    one, and otherwise the last again.
    """
    minari = import_extra("minari", "minari")
    import_extra("h5py", "minari")
    heads, store = data.spec.heads, data.store
    action_space: spaces.Space
    if not all(head.discrete for head in heads):
        actions = data.labels()
        action_space = spaces.Box(actions.min(axis=0), actions.max(axis=0))
    elif len(heads) == 1:
        action_space = spaces.Discrete(heads[0].size)
    else:
        action_space = spaces.MultiDiscrete([head.size for head in heads])
    buffers = []
    for stretch in np.split(np.arange(len(data)), np.flatnonzero(data.stretch_ends())[:-1] + 1):
        observations, actions = data[stretch]
        states = observations if data.history == 1 else observations[:, -1]
        rows = data.rows[stretch]
        after = min(rows[-1] + 1, len(store) - 1)
        mirrored = data.mirrored is not None and data.mirrored[stretch[-1]]
        goes_on = store.starts[after] == store.starts[rows[-1]] and not mirrored
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=np.vstack(
                    [states, store.observations[after] if goes_on else states[-1]]
                ),
                actions=actions.reshape(len(stretch), *(action_space.shape or ())),
                rewards=store.rewards[rows + data.delay],
                terminations=np.zeros(len(stretch), bool),
                truncations=stretch == stretch[-1],
                infos={},
            )
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(is set to None|env_spec is None).*")
        return minari.create_dataset_from_buffers(
            dataset_id,
            buffers,
            observation_space=spaces.Box(-np.inf, np.inf, (data.spec.width,)),
            action_space=action_space,
            description=description,
            data_format="hdf5",  # Its Arrow reader corrupts episodes over 32,767 steps.
        )


def store_of_minari(dataset: Any) -> tuple[Store, Spec]:
    minari = import_extra("minari", "minari")
    if isinstance(dataset, str):
        dataset = minari.load_dataset(dataset)
    space = dataset.action_space
    sizes = class_limits(space) or None
    if not sizes and not isinstance(space, spaces.Box):
        raise ValueError(f"Actions in {space} are not supported. Use Dataset.from_arrays.")
    observations, actions, rewards = [], [], []
    for episode in dataset.iterate_episodes():
        observations.append(_flat(episode.observations, dataset.observation_space))
        actions.append(episode.actions)
        rewards.append(episode.rewards)
    return store_of_arrays(observations, actions, rewards, sizes, isinstance(space, spaces.Box))


def _flat(observations: Any, space: spaces.Space) -> np.ndarray:
    """(T + 1, D), laid out as `rollout` lays out a live observation."""
    if isinstance(space, spaces.Dict):
        return np.hstack([_flat(observations[key], part) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return np.hstack([_flat(*pair) for pair in zip(observations, space.spaces, strict=True)])
    return np.reshape(observations, (len(observations), -1))
