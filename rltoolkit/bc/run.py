"""`Run`: a training run's result, and the folder that keeps it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors
import safetensors.torch
import torch

from rltoolkit._files.atomic import StrPath, write_bytes, write_json
from rltoolkit._files.documents import read_stored_json
from rltoolkit.bc.network import Body
from rltoolkit.bc.policy import Policy, load_policy, plain_tensors
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.errors import FormatError

FORMAT_VERSION = 1
_DOCUMENT, _CHECKPOINT = "run.json", "last.safetensors"
# These say how long and where to train, so they may change when a run is resumed.
_MAY_CHANGE = ("epochs", "device")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `clone` returns.

    Attributes:
        policy: the weights of the epoch with the lowest ``val_loss``.
        history: a row an epoch, from 1: ``train_loss``, ``val_loss``, ``seconds``, and for each
            head ``val_accuracy_<head>``, or ``val_error_<head>`` if it is continuous.
        config: every setting, the data's included.
        stopped: ``"finished"``, ``"early"``, ``"interrupted"`` or ``"running"``.
    """

    policy: Policy
    history: pd.DataFrame
    config: dict[str, Any]
    stopped: str

    @classmethod
    def load(cls, folder: StrPath, *, network: Body | None = None) -> Run:
        """Open what ``clone(..., folder=)`` wrote. ``network`` is as for `load_policy`."""
        path = Path(folder).expanduser()
        history, config, stopped = read_progress(path)
        return cls(load_policy(path / "best", network=network), history, config, stopped)

    def __repr__(self) -> str:
        if self.history.empty:
            return f"<Run: {self.stopped} in its first epoch>"
        losses = self.history["val_loss"]
        return (
            f"<Run: {len(losses)} epochs ({self.stopped}), "
            f"best val_loss {losses.min():.3f} at epoch {losses.idxmin()}>"
        )


def history_table(rows: list[dict[str, float]]) -> pd.DataFrame:
    columns = None if rows else ["train_loss", "val_loss", "seconds"]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="epoch"), columns)


def read_progress(folder: Path) -> tuple[pd.DataFrame, dict[str, Any], str]:
    """A stored run's history, config and state, without building its network."""
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-run", FORMAT_VERSION)
    _, rows, stopped = read_checkpoint(folder)
    return history_table(rows), document["config"], stopped


def begin_folder(
    folder: Path, config: dict[str, Any], train: Dataset, val: Dataset, resume: bool
) -> None:
    """Start a run's folder, or check that the one there is this very run."""
    split = {
        name: {"episodes": data.episodes["name"].tolist(), "fingerprint": data._fingerprint()}
        for name, data in (("train", train), ("val", val))
    }
    if folder.exists() and any(folder.iterdir()):
        if not resume:
            raise FileExistsError(f"{folder} is not empty. Pass resume=True, or another folder.")
        stored = read_stored_json(folder / _DOCUMENT, "rltoolkit-run", FORMAT_VERSION)
        differing = [
            f"{key} was {stored['config'].get(key)!r}"
            for key, value in json.loads(json.dumps(config)).items()
            if key not in _MAY_CHANGE and stored["config"].get(key) != value
        ]
        if differing or stored["split"] != split:
            cause = ", ".join(differing) or "its data or split was different"
            raise ValueError(f"Cannot resume {folder}: {cause}. Match it, or use another folder.")
    document = {"format": "rltoolkit-run", "version": FORMAT_VERSION, "config": config}
    write_json(folder / _DOCUMENT, {**document, "split": split})


def write_checkpoint(
    folder: Path, run: Run, tensors: dict[str, torch.Tensor], rows: list[dict[str, float]]
) -> None:
    """The checkpoint alone is enough to resume, so a crash between these writes is harmless."""
    run.policy.save(folder / "best")
    metadata = {"history": json.dumps(rows), "stopped": run.stopped}
    write_bytes(folder / _CHECKPOINT, safetensors.torch.save(plain_tensors(tensors), metadata))
    write_bytes(folder / "history.csv", run.history.to_csv(lineterminator="\n").encode("utf-8"))


def read_checkpoint(folder: Path) -> tuple[dict[str, torch.Tensor], list[dict[str, float]], str]:
    """The tensors, the history's rows and the run's state; empty before the first epoch ends."""
    path = folder / _CHECKPOINT
    if not path.exists():
        return {}, [], "running"
    try:
        with safetensors.safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
            return tensors, json.loads(stored.metadata()["history"]), stored.metadata()["stopped"]
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        remedy = "Restore it, or delete it to train from the start."
        raise FormatError(path, "header", f"the checkpoint is damaged ({error})", remedy) from error
