"""The original converter's ``.npz`` files: ``obs``, ``actions``, ``rewards`` and ``dones``."""

from __future__ import annotations

import hashlib
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rltoolkit import limits
from rltoolkit._files.atomic import StrPath, atomic_file
from rltoolkit._files.inputs import File
from rltoolkit._files.listing import list_files
from rltoolkit.dataset.arrays import store_of_arrays
from rltoolkit.dataset.dataset import Dataset, dataset_of, examples_of
from rltoolkit.dataset.featurize import featurize
from rltoolkit.dataset.store import DOCUMENT
from rltoolkit.episode import Episode
from rltoolkit.errors import FormatError, NoExamplesError, check_format_version
from rltoolkit.loading.parquet import file_stem

FORMAT_VERSION = 1
HEADS = {"move": 9, "aim": 24, "fire": 2, "spec": 2}
_KEYS = ("obs", "actions", "rewards", "dones")


def write_npz(episodes: Iterable[Episode], folder: StrPath, *, delay: int = 0) -> list[Path]:
    """Write a file for each NTT episode that has examples, and return their paths.

    ``obs`` holds our features, named in ``feature_names``. ``dones`` is true at the last step of
    each unbroken stretch. A file is named for its episode and first state, so converting again,
    even a recording that has grown or moved, replaces it.
    """
    written: dict[Path, int] = {}
    for episode in episodes:
        if episode.game != "ntt":
            raise ValueError(f"{episode.name} is an episode of {episode.game}; only NTT converts.")
        try:
            data = featurize(episode, delay=delay)
        except NoExamplesError:
            continue
        observations, actions = data.arrays()
        start = hashlib.sha256(episode.steps.iloc[0][["frame", "x", "y"]].to_json().encode())
        start.update(episode.entities.head(5)[["x", "y"]].to_numpy(np.float32).tobytes())
        path = Path(folder).expanduser() / f"{file_stem(episode.name)}-{start.hexdigest()[:8]}.npz"
        if written.get(path, 0) >= len(data):  # A shorter copy of the same recording.
            continue
        with atomic_file(path) as partial, partial.open("wb") as stream:
            np.savez_compressed(
                stream,
                obs=observations,
                actions=actions[:, : len(HEADS)],
                rewards=data.steps["reward"].to_numpy(),
                dones=examples_of(data).stretch_ends(),
                feature_names=np.array(data.spec.names),
                rltoolkit_version=FORMAT_VERSION,
            )
        written[path] = len(data)
    return list(written)


def read_npz(path: Path) -> Dataset | None:
    """An episode for each file under ``path``, cut wherever ``dones`` is true.

    None if there is no such file, or if the folder is a stored dataset.
    """
    found = [file for file in list_files(path).files if file.name.endswith(".npz")]
    if not found or (path / DOCUMENT).exists():
        return None
    observations, actions, rewards, names, feature_names = [], [], [], [], None
    for file in found:
        arrays = _read(file)
        feature_names = arrays["feature_names"].tolist() if "feature_names" in arrays else None
        cuts = np.flatnonzero(arrays["dones"][:-1]) + 1
        observations += np.split(arrays["obs"], cuts)
        actions += np.split(arrays["actions"], cuts)
        rewards += np.split(arrays["rewards"], cuts)
        names += [file.name] * (len(cuts) + 1)
    try:
        store, spec = store_of_arrays(
            observations,
            actions,
            rewards,
            list(HEADS.values()),
            False,
            feature_names,
            list(HEADS),
            names,
        )
    except ValueError as error:
        remedy = "Keep the files of each converter version in a folder of their own."
        raise FormatError(path, "arrays", str(error).rstrip("."), remedy) from error
    # The stretches of one file are one episode, which a split must keep together.
    _, firsts, files = np.unique(names, return_index=True, return_inverse=True)
    store.episodes[:] = firsts[files][store.episodes]
    return dataset_of(store, spec, 0, 1)


def _read(file: File) -> dict[str, np.ndarray]:
    remedy = "Convert the recording again."
    try:
        with file.open() as stream, np.load(stream, allow_pickle=False) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > limits.DOCUMENT_BYTES:
                raise ValueError(f"over the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB")
            wanted = (*_KEYS, "feature_names", "rltoolkit_version")
            arrays = {key: stored[key] for key in wanted if key in stored}
            found = ", ".join(stored.files)
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise FormatError(
            file, "arrays", f"cannot be read as plain arrays ({error})", remedy
        ) from error
    if missing := [key for key in _KEYS if key not in arrays or not arrays[key].ndim]:
        what = f"there is no {', '.join(missing)} (it has {found})"
        raise FormatError(file, "keys", what, "Use Dataset.from_arrays for other layouts.")
    check_format_version(file, arrays.get("rltoolkit_version", np.int64(1)).item(), FORMAT_VERSION)
    return arrays
