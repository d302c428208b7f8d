"""`Run`: a training run's result, and the folder that keeps it."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors
import safetensors.torch
import torch

from rltoolkit._files.atomic import StrPath, is_vacant, write_bytes, write_json
from rltoolkit._files.documents import read_stored_json
from rltoolkit.bc.network import Body
from rltoolkit.bc.policy import Policy, load_policy, plain_tensors
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.named_columns import unnamed
from rltoolkit.episode import count_of
from rltoolkit.errors import FormatError

FORMAT_VERSION = 2
_DOCUMENT, _CHECKPOINT = "run.json", "last.safetensors"
# These do not alter an update, so they may change when a run is resumed.
_MAY_CHANGE = ("epochs", "device", "play", "waits_for_decoders", "automatic")
# These only describe the data, which its fingerprint checks.
_DESCRIPTIONS = ("data", "val_data", "data_id", "share", "options")
# What every run of version 1 had, without saying so.
_VERSION_1_CONFIG = {
    **dict.fromkeys(("init", "optimizer", "weight_decay", "loss", "play")),
    **dict.fromkeys(("decoders", "waits_for_decoders"), False),
}


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `clone` returns.

    Attributes:
        policy: its network is from the epoch with the lowest ``val_loss``, unless play chose.
        history: a row an epoch, from 1. For the network: ``train_loss``, ``val_loss``, and for
            each head ``val_accuracy_<head>``, or ``val_error_<head>`` if it is continuous. Then
            ``val_decoder_loss`` and ``seconds``.
        config: every setting, the data's included.
        stopped: ``"finished"``, ``"early"``, ``"interrupted"`` or ``"running"``.
        played: after ``clone(play=)``, a row a candidate: ``checkpoint``, ``sampling``,
            ``episodes``, mean ``return``, its standard ``error``, and whether it was ``chosen``.
    """

    policy: Policy
    history: pd.DataFrame
    config: dict[str, Any]
    stopped: str
    played: pd.DataFrame | None = None

    @classmethod
    def load(cls, folder: StrPath, *, network: Body | None = None) -> Run:
        """Open what ``clone(..., folder=)`` wrote. ``network`` is as for `load_policy`."""
        path = Path(folder).expanduser()
        progress = read_progress(path)
        return cls(load_policy(path / "best", network=network), *progress)

    def __repr__(self) -> str:
        if self.history.empty:
            return f"<Run: {self.stopped} in its first epoch>"
        losses = self.history["val_loss"]
        chosen = [] if self.played is None else self.played.query("chosen").itertuples()
        by_play = "".join(f"; play chose {row.checkpoint}, {row.sampling}" for row in chosen)
        return (
            f"<Run: {count_of(len(losses), 'epoch')} ({self.stopped}), "
            f"best val_loss {losses.min():.3f} at epoch {losses.idxmin()}{by_play}>"
        )


def history_table(rows: list[dict[str, float]]) -> pd.DataFrame:
    columns = None if rows else ["train_loss", "val_loss", "seconds"]
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="epoch"), columns)


def _read_document(folder: Path) -> dict[str, Any]:
    document = read_stored_json(folder / _DOCUMENT, "rltoolkit-run", FORMAT_VERSION)
    return {**document, "config": {**_VERSION_1_CONFIG, **document["config"]}}


def stored_config(folder: Path) -> dict[str, Any]:
    """Empty if no run has begun there."""
    return _read_document(folder)["config"] if (folder / _DOCUMENT).exists() else {}


def read_progress(folder: Path) -> tuple[pd.DataFrame, dict[str, Any], str, pd.DataFrame | None]:
    """All of a stored `Run` but its policy."""
    document = _read_document(folder)
    _, rows, stopped, played = read_checkpoint(folder)
    return history_table(rows), document["config"], document.get("stopped", stopped), played


def begin_folder(
    folder: Path, config: dict[str, Any], train: Examples, val: Examples, resume: bool
) -> None:
    """Start a run's folder, or check that the one there is this very run."""
    split = _split_of(train, val)
    if not is_vacant(folder):
        if not resume:
            raise FileExistsError(f"{folder} is not empty. Pass resume=True, or another folder.")
        stored = _read_document(folder)
        differing = [
            f"{key} was {stored['config'].get(key)!r}"
            for key, value in json.loads(json.dumps(config)).items()
            if key not in _MAY_CHANGE + _DESCRIPTIONS and stored["config"].get(key) != value
        ]
        bare = (replace(data, spec=unnamed(data.spec)) for data in (train, val))
        if differing or (stored["split"] != split and stored["split"] != _split_of(*bare)):
            cause = ", ".join(differing) or "its data or split was different"
            raise ValueError(f"Cannot resume {folder}: {cause}. Match it, or use another folder.")
    document = {"format": "rltoolkit-run", "version": FORMAT_VERSION, "config": config}
    write_json(folder / _DOCUMENT, {**document, "split": split})


def _split_of(train: Examples, val: Examples) -> dict[str, Any]:
    return {
        name: {"episodes": data.episodes()["name"].tolist(), "fingerprint": data.fingerprint()}
        for name, data in (("train", train), ("val", val))
    }


def write_checkpoint(
    folder: Path, run: Run, tensors: dict[str, torch.Tensor], rows: list[dict[str, float]]
) -> None:
    """The checkpoint alone is enough to resume, so a crash between these writes is harmless."""
    with _unless_held():
        run.policy.save(folder / "best")
    metadata = {"history": json.dumps(rows), "stopped": run.stopped}
    if run.played is not None:
        metadata["played"] = json.dumps(run.played.to_dict("list"))
    with _unless_held():
        write_bytes(folder / _CHECKPOINT, safetensors.torch.save(plain_tensors(tensors), metadata))
    with _unless_held():
        write_bytes(folder / "history.csv", run.history.to_csv(lineterminator="\n").encode("utf-8"))


def write_interruption(folder: Path, run: Run) -> None:
    """The checkpoint stays that of the last whole epoch. Resuming rewrites the document."""
    with _unless_held():
        if len(run.history):
            run.policy.save(folder / "best")
    with _unless_held():
        write_json(folder / _DOCUMENT, {**_read_document(folder), "stopped": run.stopped})


@contextmanager
def _unless_held() -> Iterator[None]:
    """A file that is open in another program, such as Excel, is not worth the run."""
    try:
        yield
    except PermissionError as error:
        warnings.warn(f"{error} The run goes on, but that file is out of date.", stacklevel=1)


def read_checkpoint(
    folder: Path,
) -> tuple[dict[str, torch.Tensor], list[dict[str, float]], str, pd.DataFrame | None]:
    """The tensors, the history's rows, the state and ``played``; empty until an epoch has ended."""
    path = folder / _CHECKPOINT
    if not path.exists():
        return {}, [], "running", None
    try:
        with safetensors.safe_open(path, "pt") as stored:
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
            about = stored.metadata()
        played = pd.DataFrame(json.loads(about["played"])) if "played" in about else None
        return _upgraded(tensors), json.loads(about["history"]), about["stopped"], played
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        remedy = "Restore it, or delete it to train from the start."
        raise FormatError(path, "header", f"the checkpoint is damaged ({error})", remedy) from error


def _upgraded(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Version 1 stored bare networks, where there are now players that hold them."""
    if any(name.startswith("player/") for name in tensors):
        return tensors
    best = {"player" + n[4:]: t for n, t in tensors.items() if n.startswith("best/")}
    return {
        name if name.startswith("optimizer") else name.replace("/", "/network.", 1): tensor
        for name, tensor in {**tensors, **best}.items()
    }
