"""`Store`: the arrays that a dataset and all its splits share, in memory or in a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy.cluster.hierarchy import DisjointSet

from rltoolkit._files.atomic import write_json
from rltoolkit._files.documents import read_stored_json
from rltoolkit._parallel import ordered_map
from rltoolkit.errors import FormatError, NoExamplesError
from rltoolkit.identity import overlapping

FORMAT_VERSION = 4
DOCUMENT, _OBSERVATIONS, _LABELS = "dataset.json", "observations.f32", "labels.safetensors"
_PIECE_ARRAYS = ("inputs", "rewards", "frames", "menu", "terminal")
_SMALL_ARRAYS = (*_PIECE_ARRAYS, "actors", "starts", "episodes")
_MANY_VALUES, _CHUNK_VALUES = 1 << 24, 1 << 21


@dataclass(frozen=True)
class Piece:
    """One actor's T steps in one episode. The arrays are as in `Store`."""

    #: Runs of neighbouring columns, each (T, columns). They are joined only as they are stored.
    observations: Sequence[np.ndarray]
    inputs: np.ndarray
    rewards: np.ndarray
    frames: np.ndarray
    menu: np.ndarray
    #: (T,) true at the first step and after each gap.
    begins: np.ndarray
    terminal: np.ndarray
    actor: Any = 0


@dataclass(frozen=True)
class Notes:
    """What an episode's tables said that its arrays cannot, as JSON values.

    Attributes:
        nicks: by the text of each actor.
        nulls: for each feature whose column of ``steps`` has nulls, their share.
        group: what it has in common with others that a split must keep beside it.
        choices: as in `Track`.
        identity: its `Identity.sketch`, unless it is of a user's arrays.
    """

    nicks: dict[str, str] = field(default_factory=dict)
    nulls: dict[str, float] = field(default_factory=dict)
    group: str | None = None
    choices: list[Any] = field(default_factory=list)
    identity: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Store:
    """N steps, one after another, in unbroken stretches of one actor's play.

    Attributes:
        observations: (N, D) float32, perhaps memory-mapped.
        inputs: (N, heads) float32, given on seeing that step: a class, a value, or degrees for
            circular heads; NaN where unknown.
        rewards, frames, menu: (N,).
        terminal: (N,) true where a life or the game really ends after the step.
        starts: (N,) the first step of the stretch that each is in.
        episodes, actors: (N,) positions in ``episode_names`` and ``actor_names``.
        notes: one an episode.
        folder: where it is stored, if it is.
    """

    observations: np.ndarray
    inputs: np.ndarray
    rewards: np.ndarray
    frames: np.ndarray
    actors: np.ndarray
    menu: np.ndarray
    terminal: np.ndarray
    starts: np.ndarray
    episodes: np.ndarray
    episode_names: list[str]
    actor_names: list[Any]
    notes: list[Notes]
    folder: Path | None

    def __len__(self) -> int:
        return len(self.starts)

    def families(self) -> np.ndarray:
        """A number an episode, shared by those of one group and by those that overlap."""
        linked = DisjointSet(range(len(self.notes)))
        firsts: dict[str, int] = {}
        for number, note in enumerate(self.notes):
            if note.group is not None:
                linked.merge(firsts.setdefault(note.group, number), number)
        for pair in overlapping([note.identity for note in self.notes]):
            linked.merge(*pair)
        return pd.factorize(np.array([linked[number] for number in range(len(self.notes))]))[0]

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers map a stored one themselves, in place of being sent gigabytes.
        if self.folder:
            return _reopen, (self.folder,)
        return Store, tuple(getattr(self, name) for name in self.__dataclass_fields__)


def build_store(episodes: Iterable[tuple[str, list[Piece]]], folder: Path | None = None) -> Store:
    """Join named episodes. With ``folder``, observations go there and the result has none."""
    names: list[str] = []
    actor_numbers: dict[Any, int] = {}
    observations: list[list[np.ndarray]] = []
    small: dict[str, list[np.ndarray]] = {name: [] for name in _SMALL_ARRAYS}
    total = width = 0
    with ExitStack() as stack:
        sink = stack.enter_context((folder / _OBSERVATIONS).open("wb")) if folder else None
        for name, pieces in episodes:
            for piece in pieces:
                kept = list(piece.observations)
                count, width = len(piece.inputs), sum(run.shape[1] for run in kept)
                if sink:
                    sink.writelines(chunk.data for _, chunk in row_chunks(kept))
                else:
                    observations.append(kept)
                actor = actor_numbers.setdefault(piece.actor, len(actor_numbers))
                for array in _PIECE_ARRAYS:
                    small[array].append(getattr(piece, array))
                small["actors"].append(np.full(count, actor, np.int32))
                small["episodes"].append(np.full(count, len(names), np.int32))
                small["starts"].append(
                    total + np.maximum.accumulate(np.arange(count) * piece.begins)
                )
                total += count
            names.append(name)
    if not total:
        raise NoExamplesError(
            "There are no steps to learn from. Check the episodes and the options."
        )
    del pieces, piece, kept  # They would keep the last episode whole while it is copied.
    arrays = {name: np.concatenate(small.pop(name)) for name in _SMALL_ARRAYS}
    return Store(
        _joined(observations, width),
        **arrays,
        episode_names=names,
        actor_names=list(actor_numbers),
        notes=[Notes()] * len(names),
        folder=None,
    )


def without_episodes(store: Store, numbers: Sequence[int], folder: Path | None) -> Store:
    """What `build_store` would have made without them. It uses up ``store``'s observations."""
    stays = ~np.isin(np.arange(len(store.episode_names)), numbers)
    rows, width = np.flatnonzero(stays[store.episodes]), store.observations.shape[1]
    observations = store.observations
    if folder:
        observations = np.memmap(folder / _OBSERVATIONS, "<f4", "r+", shape=(len(store), width))
    for start in range(0, len(rows), count := _CHUNK_VALUES // max(width, 1) + 1):
        chunk = rows[start : start + count]
        observations[start : start + len(chunk)] = observations[chunk]
    del observations  # Windows cannot shorten a file that is mapped.
    if folder:
        os.truncate(folder / _OBSERVATIONS, 4 * width * len(rows))
    arrays: dict[str, Any] = {name: getattr(store, name)[rows] for name in _SMALL_ARRAYS}
    arrays["starts"] = np.searchsorted(rows, arrays["starts"])
    arrays["episodes"] = (stays.cumsum(dtype=np.int32) - 1)[arrays["episodes"]]
    return replace(
        store,
        observations=store.observations[: len(rows)],
        **arrays,
        episode_names=list(compress(store.episode_names, stays)),
        notes=list(compress(store.notes, stays)),
    )


def row_chunks(runs: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Runs of columns side by side as float32, a few rows at a time, after the first's number."""
    width = sum(run.shape[1] for run in runs)
    for start in range(0, len(runs[0]), rows := _CHUNK_VALUES // max(width, 1) + 1):
        parts = [run[start : start + rows] for run in runs]
        chunk = np.empty((len(parts[0]), width), "<f4")
        with np.errstate(over="ignore"):  # What is too large becomes infinite, and is refused.
            np.concatenate(parts, axis=1, out=chunk, casting="unsafe")
        yield start, chunk


def _joined(pieces: list[list[np.ndarray]], width: int) -> np.ndarray:
    """Each piece is its runs of columns. It is let go once copied, to keep the peak low."""
    firsts = np.cumsum([0, *(len(runs[0]) for runs in pieces)])
    joined = np.empty((firsts[-1], width), np.float32)

    def copy(number: int) -> None:
        first, stop = firsts[number : number + 2]
        np.concatenate(pieces[number], axis=1, out=joined[first:stop], casting="unsafe")
        pieces[number] = []

    for _ in (ordered_map if joined.size > _MANY_VALUES else map)(copy, range(len(pieces))[::-1]):
        pass
    return joined


def mapped(store: Store, folder: Path) -> Store:
    """``store`` with the observations that `build_store` has put in ``folder``."""
    return replace(store, observations=_map(folder, (len(store), store.observations.shape[1])))


def _map(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(folder / _OBSERVATIONS, "<f4", "r", shape=shape))


def finish_folder(store: Store, folder: Path, settings: dict[str, Any]) -> None:
    """Write all but the observations, which `build_store` has put in ``folder``."""
    save_file({name: getattr(store, name) for name in _SMALL_ARRAYS}, folder / _LABELS)
    document = {
        "format": "rltoolkit-dataset",
        "version": FORMAT_VERSION,
        "shape": [len(store), store.observations.shape[1]],
        "episodes": store.episode_names,
        "actors": store.actor_names,
        "notes": list(map(asdict, store.notes)),
        **settings,
    }
    write_json(folder / DOCUMENT, document)


def open_folder(folder: Path) -> tuple[Store, dict[str, Any]]:
    """The store, memory-mapped, and the document that describes it."""
    document = read_stored_json(folder / DOCUMENT, "rltoolkit-dataset", FORMAT_VERSION)
    try:
        _upgrade(document, arrays := load_file(folder / _LABELS))
        store = Store(
            _map(folder, tuple(document["shape"])),
            **arrays,
            episode_names=document["episodes"],
            actor_names=document["actors"],
            notes=[Notes(**each) for each in document["notes"]],
            folder=folder.absolute(),
        )
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        remedy = "Copy the whole folder again, or featurize again."
        raise FormatError(folder, "arrays", f"missing or cut short ({error})", remedy) from error
    return store, document


def _upgrade(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    if document["version"] < 3:
        arrays["terminal"] = np.zeros_like(arrays["menu"])
    if "delay_basis" not in document and (curve := document["delay_curve"]):
        jumps = np.nan_to_num(np.array(curve, float))
        peaks = jumps.argmax() == document["delay_and_history"][0] and jumps.max() > 0
        document["delay_basis"] = "peak" if peaks else "assumed"
    if document["version"] < 2:  # It had no notes, and a mirror left every category as it was.
        document["notes"] = [{} for _ in document["episodes"]]
        groups = document["spec"]["groups"]
        for group in groups if any(group["mirror"] for group in groups) else ():
            group["mirror"] = {**{name: name for name in group["categories"]}, **group["mirror"]}


def _reopen(folder: Path) -> Store:
    return open_folder(folder)[0]
