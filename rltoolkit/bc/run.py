"""`Run`: a training run's result, and the folder that keeps it."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.torch
import torch

from rltoolkit._files.atomic import StrPath, is_vacant, write_bytes, write_json
from rltoolkit._files.documents import read_stored_json
from rltoolkit.bc import migrate
from rltoolkit.bc.network import Body
from rltoolkit.bc.policy import Policy, load_policy, plain_tensors
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.naming import unnamed
from rltoolkit.episode import count_of
from rltoolkit.errors import FormatError

FORMAT_VERSION = 4
_DOCUMENT, _CHECKPOINT = "run.json", "last.safetensors"
# These may change when a run is resumed. The first four do not alter an update. The others only
# describe the data, which its fingerprint checks, and the user's code.
_NOT_BINDING = (
    "epochs",
    "device",
    "play",
    "automatic",
    "data",
    "val_data",
    "data_id",
    "share",
    "options",
    "features",
    "code_id",
)


@dataclass
class Progress:
    """How far a run has come, as JSON values.

    Attributes:
        history, kept, stopped, played: as in `Run`.
        inherited: how many of the first epochs trained another model, whose losses do not compare.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    kept: int = 0
    stopped: str = "running"
    played: dict[str, list[Any]] | None = None
    inherited: int = 0

    def table(self) -> pd.DataFrame:
        columns = None if self.history else ["train_loss", "val_loss", "seconds"]
        return pd.DataFrame(
            self.history, pd.RangeIndex(1, len(self.history) + 1, name="epoch"), columns
        )


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `clone` returns.

    Attributes:
        policy: that of the epoch ``kept``.
        history: a row an epoch, from 1: ``train_loss``, ``val_loss``, ``val_habit_loss``, for each
            head ``val_accuracy_<head>``, or ``val_error_<head>`` if it is continuous, and
            ``seconds``.
        config: every setting, the data's included.
        stopped: ``"finished"``, ``"early"``, ``"interrupted"`` or ``"running"``.
        played: after ``clone(play=)``, a row a candidate: its ``guidance``, ``episodes``, mean
            ``return``, that mean's standard ``error``, and whether it was ``chosen``.
    """

    policy: Policy
    history: pd.DataFrame
    config: dict[str, Any]
    stopped: str
    played: pd.DataFrame | None
    kept: int

    @classmethod
    def load(cls, folder: StrPath, *, network: Body | None = None) -> Run:
        """Open what ``clone(..., folder=)`` wrote. ``network`` is as for `load_policy`."""
        path = Path(folder).expanduser()
        config, progress = read_progress(path)
        return run_of(load_policy(path / "best", network=network), config, progress)

    def __repr__(self) -> str:
        if self.history.empty:
            return f"<Run: {self.stopped} in its first epoch>"
        chose = self.played is not None and "guidance" in self.played
        by_play = f"; play chose guidance {self.policy.guidance:g}" * chose
        return (
            f"<Run: {count_of(len(self.history), 'epoch')} ({self.stopped}), kept epoch "
            f"{self.kept} with val_loss {self.history['val_loss'][self.kept]:.3f}{by_play}>"
        )


def run_of(policy: Policy, config: dict[str, Any], progress: Progress) -> Run:
    played = None if progress.played is None else pd.DataFrame(progress.played)
    return Run(policy, progress.table(), config, progress.stopped, played, progress.kept)


def _read_document(folder: Path) -> dict[str, Any]:
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-run", FORMAT_VERSION)
    return migrate.upgraded_run(document)


def stored_config(folder: Path) -> dict[str, Any]:
    """Empty if no run has begun there."""
    return _read_document(folder)["config"] if (folder / _DOCUMENT).exists() else {}


def read_progress(folder: Path) -> tuple[dict[str, Any], Progress]:
    """A stored run's config, and how far it came."""
    document, (_, progress) = _read_document(folder), read_checkpoint(folder)
    return document["config"], replace(progress, stopped=document.get("stopped", progress.stopped))


def check_folder(
    folder: Path, config: dict[str, Any], train: Dataset, val: Dataset, resume: bool
) -> None:
    """Refuse a folder that holds anything but this very run."""
    if is_vacant(folder):
        return
    if not resume:
        raise FileExistsError(f"{folder} is not empty. Pass resume=True, or another folder.")
    stored, asked = _read_document(folder), json.loads(json.dumps(config))
    differing = [
        f"{key} was {stored['config'][key]!r}"
        for key in stored["binding"]
        if stored["config"][key] != asked.get(key)
    ]
    bare = (replace(data, spec=unnamed(data.spec)) for data in (train, val))
    if differing or stored["split"] not in (_split_of(train, val), _split_of(*bare)):
        cause = ", ".join(differing) or "its data or split was different"
        raise ValueError(f"Cannot resume {folder}: {cause}. Match it, or use another folder.")


def config_in(folder: Path) -> dict[str, Any]:
    return dict(_read_document(folder)["config"])


def begin_folder(folder: Path, config: dict[str, Any], train: Dataset, val: Dataset) -> None:
    binding = [key for key in config if key not in _NOT_BINDING]
    document = {"format": "rltoolkit-run", "version": FORMAT_VERSION, "config": config}
    write_json(folder / _DOCUMENT, {**document, "binding": binding, "split": _split_of(train, val)})


def _split_of(train: Dataset, val: Dataset) -> dict[str, Any]:
    return {
        name: {"episodes": data.episodes["name"].tolist(), "fingerprint": _fingerprint(data)}
        for name, data in (("train", train), ("val", val))
    }


def _fingerprint(data: Dataset) -> str:
    """Tells whether a run is being resumed on the data that it began with."""
    digest = hashlib.sha256(f"{data.spec.names} {data.delay} {data.history}".encode())
    # Rounded, since another processor may differ in a feature's last bit.
    means = data.states(slice(None, None, len(data) // 1024 + 1)).mean(axis=0, dtype=float)
    for values in (np.nan_to_num(data.labels(), nan=-1), means):
        digest.update(np.round(values * 100).astype("<i8"))
    digest.update(b"" if data.weights is None else data.weights)
    return digest.hexdigest()[:16]


def write_checkpoint(
    folder: Path, policy: Policy, tensors: dict[str, torch.Tensor], progress: Progress
) -> None:
    """The checkpoint alone is enough to resume, so a crash between these writes is harmless."""
    with _unless_held():
        policy.save(folder / "best")
    metadata = {key: json.dumps(value) for key, value in vars(progress).items()}
    with _unless_held():
        write_bytes(folder / _CHECKPOINT, safetensors.torch.save(plain_tensors(tensors), metadata))
    with _unless_held():
        write_bytes(folder / "history.csv", progress.table().to_csv(lineterminator="\n").encode())


def write_interruption(folder: Path) -> None:
    """All else stays as the last whole epoch left it. Resuming rewrites the document."""
    with _unless_held():
        write_json(folder / _DOCUMENT, {**_read_document(folder), "stopped": "interrupted"})


@contextmanager
def _unless_held() -> Iterator[None]:
    """A file that is open in another program, such as Excel, is not worth the run."""
    try:
        yield
    except PermissionError as error:
        warnings.warn(f"{error} The run goes on, but that file is out of date.", stacklevel=1)


def read_checkpoint(folder: Path) -> tuple[dict[str, torch.Tensor], Progress]:
    """Empty until an epoch has ended. With a history but no tensors, go on from the policy."""
    path = folder / _CHECKPOINT
    if not path.exists():
        return {}, Progress()
    try:
        with safetensors.safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
            tensors, metadata = migrate.upgraded_checkpoint(tensors, stored.metadata())
        return tensors, Progress(**{key: json.loads(text) for key, text in metadata.items()})
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        remedy = "Restore it, or delete it to train from the start."
        raise FormatError(path, "header", f"the checkpoint is damaged ({error})", remedy) from error
