"""The original converter's ``.npz`` files: ``obs``, ``actions``, ``rewards`` and ``dones``."""

from __future__ import annotations

import hashlib
import io
import itertools
import os
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rltoolkit import limits
from rltoolkit._files.atomic import StrPath, write_bytes
from rltoolkit._files.inputs import File
from rltoolkit._files.listing import list_files
from rltoolkit._parallel import ordered_map
from rltoolkit.dataset.arrays import Played, featurized_arrays, with_inferred_spec
from rltoolkit.dataset.dataset import Dataset, dataset_of
from rltoolkit.dataset.featurize import featurize
from rltoolkit.dataset.inference import Hints
from rltoolkit.dataset.merging import OnlyPolicyPlayError
from rltoolkit.dataset.store import DOCUMENT, build_store
from rltoolkit.dataset.table import Table
from rltoolkit.episode import Episode, count_of
from rltoolkit.errors import DataWarning, FormatError, NoExamplesError, check_format_version
from rltoolkit.loading.discovery import as_duplicate
from rltoolkit.loading.parquet import file_stem
from rltoolkit.loading.reading import take_over

FORMAT_VERSION = 2
HEADS = {"move": 9, "aim": 24, "fire": 2, "spec": 2}
_KEYS = ("obs", "actions", "rewards", "dones")
_OUR_KEYS = ("feature_names", "rltoolkit_version", "delay", "obs_after", "step_hashes")
_APART = "Keep the files of each converter version and delay in a folder of their own."


def write_npz(
    episodes: Iterable[Episode], folder: StrPath, delay: int, policy_play: bool
) -> list[Path]:
    """Write a file for each NTT episode that has examples, and return their paths.

    ``obs`` holds our features, named in ``feature_names``, and ``actions`` what was done
    ``delay`` steps later. ``dones`` is true at the last step of each unbroken stretch, and
    ``obs_after`` is (stretches, delay, features): the states that follow each.

    Converting a recording again replaces its file, even if it has grown or moved: ``step_hashes``
    tells it from another that has the same name and first state.
    """
    convert = partial(_converted, delay=delay, policy_play=policy_play)
    if reading := take_over(episodes):
        results = reading.stream(
            lambda _, episode: convert(episode), "Converting", with_copies=True
        )
    else:
        results = ordered_map(convert, episodes)
    written: dict[Path, int] = {}
    paths: dict[int, Path] = {}
    for position, result in enumerate(results):
        if result:
            stem, arrays, content = result
            path = paths[position] = _path_for(stem, arrays, Path(folder).expanduser())
            if written.get(path, 0) < len(arrays["obs"]):  # A shorter copy replaces nothing.
                write_bytes(path, content)
                written[path] = len(arrays["obs"])
    kept = {path for n, path in paths.items() if not (reading and n in reading.copies)}
    for path in written.keys() - kept:
        path.unlink()
    return [path for path in written if path in kept]


def _converted(
    episode: Episode, delay: int, policy_play: bool
) -> tuple[str, dict[str, Any], bytes] | None:
    """The stem of its file's name, its arrays and the file's content."""
    if episode.game != "ntt":
        raise ValueError(f"{episode.name} is an episode of {episode.game}; only NTT converts.")
    try:
        data = featurize(episode, delay=delay, policy_play=policy_play).fully_labelled()
    except OnlyPolicyPlayError:
        text = "A run that only a policy played was left out. To have it, pass policy_play=True."
        warnings.warn(text, DataWarning, stacklevel=1)
        return None
    except NoExamplesError:
        return None
    arrays = _arrays_of(episode, data)
    # Even zlib's quickest level would make a conversion take nearly half as long again.
    np.savez(content := io.BytesIO(), **arrays)
    return _stem_of(episode), arrays, content.getvalue()


def _arrays_of(episode: Episode, data: Dataset) -> dict[str, Any]:
    observations, actions = data.arrays()
    dones = data.stretch_ends()
    after = data.rows[dones, None] + np.arange(1, data.delay + 1)
    # The original recorder's last aim is unknown until the recording grows.
    steps = episode.steps[["frame", "actor", "x", "y", "aim", "fire"]].astype("float64").dropna()
    return {
        "obs": observations,
        "actions": actions[:, : len(HEADS)],
        "rewards": data.steps["reward"].to_numpy(),
        "dones": dones,
        "feature_names": np.array(data.spec.names),
        "delay": data.delay,
        "obs_after": data.store.observations[after],
        "step_hashes": pd.util.hash_pandas_object(steps, index=False).to_numpy(),
        "rltoolkit_version": FORMAT_VERSION,
    }


def _stem_of(episode: Episode) -> str:
    start = hashlib.sha256(episode.steps.iloc[0][["frame", "x", "y"]].to_json().encode())
    start.update(episode.entities.head(5)[["x", "y"]].to_numpy(np.float32).tobytes())
    return f"{file_stem(episode.name)}-{start.hexdigest()[:8]}"


def _path_for(stem: str, arrays: dict[str, Any], folder: Path) -> Path:
    """The first name that is free, or that holds this same recording."""
    paths = (folder / f"{stem}{f'-{n}' * (n > 1)}.npz" for n in itertools.count(1))
    return next(path for path in paths if not path.exists() or _is_replaced_by(path, arrays))


def _is_replaced_by(path: Path, new: dict[str, Any]) -> bool:
    try:
        old = _read(File(path))
    except FormatError as error:  # A damaged one is mended, and a later release's is kept.
        return error.place != "format version"
    if "step_hashes" in old:
        fewer, more = sorted((old["step_hashes"], new["step_hashes"]), key=len)
        return bool(np.isin(fewer, more).all())
    # Version 1. Up to the first gap, the states are the same at any delay.
    rows = min(int(np.argmax(each["dones"])) for each in (old, new)) + 1
    if "feature_names" not in old:
        return False
    # All of its features but ``items`` mean now what they meant then.
    was, now = (pd.DataFrame(x["obs"][:rows], columns=x["feature_names"]) for x in (old, new))
    same = [name for name in was if name in now and not name.startswith("items")]
    return bool(same) and np.allclose(was[same], now[same], atol=1e-4)


def read_npz(path: Path) -> Dataset | None:
    """An episode for each file under ``path``, cut wherever ``dones`` is true.

    None if there is no such file, or if the folder is a stored dataset.
    """
    if (path / DOCUMENT).exists() or not (files := _distinct_files(path)):
        return None
    shared_names = Counter(file.name for file in files)
    stretches: list[tuple[Any, ...]] = []
    for number, file in enumerate(files):
        arrays = _read(file)
        settings = int(arrays.get("delay", 0)), arrays.get("feature_names", np.zeros(0)).tolist()
        if not number:
            delay, feature_names = settings
        elif settings[0] != delay:
            what = f"its delay is {settings[0]}, but that of {files[0]} is {delay}"
            raise FormatError(file, "delay", what, _APART)
        elif settings[1] != feature_names:
            raise FormatError(file, "features", f"they differ from those of {files[0]}", _APART)
        name = file.name if shared_names[file.name] == 1 else _name_within(path, file)
        stretches += [(*stretch, name, number) for stretch in _stretches(file, arrays, delay)]
    numbers = [number for *_, number in stretches]
    hints = Hints(sizes=list(HEADS.values()), names=feature_names or None, heads=list(HEADS))
    try:
        played = [
            Played(name, Table.of(seen), Table.of(done), Table.of(earned))
            for seen, done, earned, name, _ in stretches
        ]
        played, spec = with_inferred_spec(played, hints)
        store = build_store((each.name, each.pieces) for each in featurized_arrays(played, spec))
    except ValueError as error:
        raise FormatError(path, "arrays", str(error).rstrip("."), _APART) from error
    store.inputs[np.arange(len(store)) - store.starts < delay] = np.nan
    # The stretches of one file are one episode, which a split must keep together.
    store.episodes[:] = np.searchsorted(numbers, numbers)[store.episodes]
    return dataset_of(store, spec, delay, 1)


def _distinct_files(path: Path) -> list[File]:
    listing = list_files(path)
    by_content: dict[str, File] = {}
    problems = listing.problems
    files = [file for file in listing.files if file.name.endswith(".npz")]
    for file in sorted(files, key=lambda file: len(str(file))):
        with file.open() as stream:
            digest = hashlib.sha256(stream.read(limits.DOCUMENT_BYTES)).hexdigest()
        if (first := by_content.setdefault(digest, file)) is not file:
            problems.append(as_duplicate(str(file), file.name, str(first), "", whole=True))
    if problems and by_content:
        text = f"{count_of(len(problems), 'problem')} in reading. The first: {problems[0]}"
        warnings.warn(text, DataWarning, stacklevel=4)
    return list(filter(set(by_content.values()).__contains__, files))


def _name_within(folder: Path, file: File) -> str:
    return Path(os.path.relpath(file.path, folder)).as_posix()


def _stretches(file: File, arrays: dict[str, np.ndarray], delay: int) -> list[tuple[Any, ...]]:
    """Each one's states, actions and rewards, with the actions put back ``delay`` steps later."""
    cuts = np.flatnonzero(arrays["dones"][:-1]) + 1
    stretches = list(zip(*(np.split(arrays[key], cuts) for key in _KEYS[:3]), strict=True))
    if not delay:
        return stretches
    after = arrays.get("obs_after", np.zeros(0))
    if after.shape != (len(stretches), delay, *arrays["obs"].shape[1:]):
        raise FormatError(file, "obs_after", "it does not fit obs", "Convert the recording again.")

    def later(values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros((delay, *values.shape[1:]), values.dtype), values])

    return [
        (np.concatenate([states, following]), later(actions), later(rewards))
        for (states, actions, rewards), following in zip(stretches, after, strict=True)
    ]


def _read(file: File) -> dict[str, np.ndarray]:
    remedy = "Convert the recording again."
    try:
        with file.open() as stream, np.load(stream, allow_pickle=False) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > limits.DOCUMENT_BYTES:
                raise ValueError(f"over the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB")
            arrays = {key: stored[key] for key in (*_KEYS, *_OUR_KEYS) if key in stored}
            found = ", ".join(stored.files)
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise FormatError(
            file, "arrays", f"cannot be read as plain arrays ({error})", remedy
        ) from error
    if missing := [key for key in _KEYS if key not in arrays or not arrays[key].ndim]:
        what = f"there is no {', '.join(missing)} (it has {found})"
        raise FormatError(file, "keys", what, "Use Dataset.from_arrays for other layouts.")
    check_format_version(file, arrays.get("rltoolkit_version", np.int64(1)).item(), FORMAT_VERSION)
    if "rltoolkit_version" not in arrays:  # Another writer's key may mean something else.
        arrays.pop("delay", None)
    return arrays
