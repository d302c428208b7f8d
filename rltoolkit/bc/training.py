"""`clone`: the training loop.

The learning rate is constant and the policy is a moving average of the weights. That gives what
a decaying rate would, and no step depends on how many epochs were asked for, so a run that is
resumed, even for longer, is the run that never stopped.
"""

from __future__ import annotations

import copy
import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from rltoolkit._files.atomic import StrPath
from rltoolkit._progress import progress
from rltoolkit.bc import run as runs
from rltoolkit.bc.evaluation import commonest_inputs, misses
from rltoolkit.bc.heads import value_ranges
from rltoolkit.bc.network import Body, Network, Scaling
from rltoolkit.bc.policy import Policy, check_features, outputs_of
from rltoolkit.bc.run import Run
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import seeded

ClassWeights = Literal["balanced"] | Mapping[str, Sequence[float] | Literal["balanced"]] | None

_DEFAULT_UPDATES, _FEWEST_EPOCHS, _MOST_EPOCHS = 2500, 5, 150
_PATIENCE_UPDATES, _LEAST_PATIENCE = 400, 4
_SCALING_ROWS = 20_000
_WARM_UP_UPDATES = 30
_AVERAGE_EVERY, _AVERAGE_SPAN = 4, 0.05  # The average spans this share of the updates so far.
# Weights fade over about this many epochs, so that the more data there is, the less they decay.
_FADE_EPOCHS, _MOST_WEIGHT_DECAY = 2, 0.5
_HEAVIEST_CLASS = 20.0


def clone(
    train: Dataset,
    val: Dataset,
    *,
    epochs: int | None = None,
    seed: int = 0,
    hidden: int | Sequence[int] = (256, 256),
    batch_size: int = 256,
    learning_rate: float = 6e-3,
    network: Body = "set",
    class_weights: ClassWeights = None,
    patience: int | None = None,
    device: str | torch.device | None = None,
    folder: StrPath | None = None,
    resume: bool = False,
    callback: Callable[[Run], object] | None = None,
) -> Run:
    """Train a policy to give the inputs in ``train``, keeping the epoch that does best on ``val``.

    Interrupting it returns the best policy so far.

    Args:
        epochs: the most passes over ``train``; by default 2,500 updates' worth, from 5 to 150.
        hidden: the hidden layers' widths; one number means two layers.
        network: ``"set"`` reads entities as a set, and ``"flat"`` as plain columns. Or a torch
            module, or a function ``(inputs, outputs)`` that makes one; see docs/training.md.
        class_weights: ``"balanced"``, or for some heads ``"balanced"`` or a weight a class.
        patience: stop after this many epochs without a better ``val_loss``.
        device: by default CUDA if there is one. The policy always comes back on the CPU.
        folder: where to keep the run, after every epoch. ``resume`` goes on with the one there.
        callback: called with the run so far after every epoch, such as ``plot.live()``.
    """
    check_features(train.spec, val.spec, "val")
    if (train.delay, train.history) != (val.delay, val.history):
        raise ValueError(
            "train and val must have one delay and history. Use featurize(like=train)."
        )
    if batch_size < 1 or learning_rate <= 0 or (epochs is not None and epochs < 1):
        raise ValueError("epochs, batch_size and learning_rate must be positive.")
    if resume and folder is None:
        raise ValueError("resume=True needs the run's folder.")
    updates = math.ceil(len(train) / batch_size)
    if epochs is None:
        epochs = min(max(math.ceil(_DEFAULT_UPDATES / updates), _FEWEST_EPOCHS), _MOST_EPOCHS)
    if patience is None:
        patience = max(math.ceil(_PATIENCE_UPDATES / updates), _LEAST_PATIENCE)
    widths = np.broadcast_to(hidden, np.shape(hidden) or 2).tolist()
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("This PyTorch sees no CUDA device. Pass device='cpu', or leave it out.")

    inputs = train._inputs()
    scaling = Scaling.fit(train.spec, train._states(train._spread(_SCALING_ROWS)))
    ranges = value_ranges(train.spec.heads, inputs)
    with seeded(seed):
        model = Network(train.spec, train.history, scaling, ranges, network, widths)
    weights = _class_weights(train, class_weights)
    config = {
        "seed": int(seed),
        "epochs": int(epochs),
        "network": model.recipe["body"],
        "hidden": widths,
        "batch_size": int(batch_size),
        "learning_rate": float(learning_rate),
        "class_weights": {train.spec.heads[c].name: w.tolist() for c, w in weights.items()} or None,
        "patience": int(patience),
        "device": str(device),
        **_data_config(train),
    }
    trainer = _Trainer(model.to(device), train, val, weights, config)
    path = None if folder is None else Path(folder).expanduser()
    if path:
        runs.begin_folder(path, config, train, val, resume)
        trainer.restore(*runs.read_checkpoint(path)[:2])
    try:
        for _ in progress(range(len(trainer.rows), epochs), "Training", "epoch"):
            if trainer.state() != "running":
                break
            trainer.train_epoch()
            if path:
                runs.write_checkpoint(path, trainer.result(), trainer.tensors(), trainer.rows)
            if callback:
                callback(trainer.result())
    except KeyboardInterrupt:
        warnings.warn("Training was interrupted; keeping the best policy so far.", stacklevel=2)
        return trainer.result("interrupted")
    return trainer.result()


def _data_config(train: Dataset) -> dict[str, Any]:
    return {
        "game": train.spec.game,
        "examples": len(train),
        "delay": train.delay,
        "history": train.history,
        "fps": train.spec.fps,
        "omit": list(train.spec.omitted),
        "continuous": [head.name for head in train.spec.heads if not head.discrete],
        **train.spec.view,
    }


def _class_weights(train: Dataset, asked: ClassWeights) -> dict[int, torch.Tensor]:
    """By head's position, scaled so that the mean weight over ``train`` is 1."""
    columns = {head.name: n for n, head in enumerate(train.spec.heads) if head.discrete}
    by_head: Any = dict.fromkeys(columns, asked) if isinstance(asked, str) else asked or {}
    weights = {}
    for name, given in by_head.items():
        if name not in columns:
            raise ValueError(f"class_weights can name only {', '.join(columns)}, not {name!r}.")
        size = train.spec.heads[columns[name]].size
        counts = np.bincount(train._labels()[:, columns[name]].astype(int), minlength=size)
        if isinstance(given, str) and given == "balanced":
            given = np.minimum(counts.max() / np.maximum(counts, 1), _HEAVIEST_CLASS)
        if np.shape(given) != (size,) or min(given) < 0 or not np.dot(given, counts) > 0:
            raise ValueError(f"class_weights for {name} must be 'balanced' or {size} weights.")
        weights[columns[name]] = torch.tensor(given).float() / float(
            np.average(given, weights=counts)
        )
    return weights


class _Trainer:
    """A run's changing state."""

    def __init__(
        self,
        model: Network,
        train: Dataset,
        val: Dataset,
        class_weights: dict[int, torch.Tensor],
        config: dict[str, Any],
    ) -> None:
        self.model, self.train, self.val, self.config = model, train, val, config
        self.device = torch.device(config["device"])
        self.average = copy.deepcopy(model).eval()
        self.best = self.average
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        self.updates = math.ceil(len(train) / config["batch_size"])
        decay = min(1 / (config["learning_rate"] * self.updates * _FADE_EPOCHS), _MOST_WEIGHT_DECAY)
        self.optimizer = torch.optim.AdamW(self.parameters, weight_decay=decay, fused=True)
        self.class_weights = {column: w.to(self.device) for column, w in class_weights.items()}
        self.inputs, self.val_inputs = (self._tensor(data._inputs()) for data in (train, val))
        self.weights = None
        if train._weights is not None:
            self.weights = self._tensor(train._weights / train._weights.mean())
        self.commonest = commonest_inputs(train)
        self.rows: list[dict[str, float]] = []

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def train_epoch(self) -> None:
        began = time.perf_counter()
        random = np.random.default_rng([self.config["seed"], len(self.rows)])
        # Near-equal batches: a last one of a single example would be a wild update.
        batches = np.array_split(random.permutation(len(self.train)), self.updates)
        total = torch.zeros((), device=self.device)
        self.model.train()
        cuda = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=cuda), torch.enable_grad():
            torch.manual_seed(random.integers(1 << 62))  # For dropout in a user's module.
            shown = progress(batches, f"Epoch {len(self.rows) + 1}", "batch")
            for update, batch in enumerate(shown, len(self.rows) * len(batches) + 1):
                rate = self.config["learning_rate"] * min(update / _WARM_UP_UPDATES, 1)
                self.optimizer.param_groups[0]["lr"] = rate
                positions = self._tensor(batch)
                outputs = self.model(self._tensor(self.train._windows(batch)))
                losses = self.model.heads.loss(outputs, self.inputs[positions], self.class_weights)
                loss = (losses if self.weights is None else losses * self.weights[positions]).mean()
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
                total += loss.detach()
                if update % _AVERAGE_EVERY == 0 or batch is batches[-1]:
                    self._update_average(min(_AVERAGE_EVERY / (_AVERAGE_SPAN * update), 1))
        row = {"train_loss": total.item() / len(batches), **self._validate()}
        if not math.isfinite(row["val_loss"]):
            raise ValueError("The loss is no longer finite. Try a lower learning_rate.")
        if all(row["val_loss"] < earlier["val_loss"] for earlier in self.rows):
            self.best = copy.deepcopy(self.average)
        self.rows.append({**row, "seconds": time.perf_counter() - began})

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.model.parameters()), share)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        for mine, trained in zip(self.average.buffers(), self.model.buffers(), strict=True):
            mine.copy_(trained)  # Such as a user's batch norm statistics.
        heads = self.average.heads
        outputs = outputs_of(self.average, self.val)
        row = {"val_loss": heads.loss(outputs, self.val_inputs, self.class_weights).mean().item()}
        chosen, inputs = heads.choose(outputs.cpu().numpy()), self.val_inputs.cpu().numpy()
        for column, head in enumerate(heads.specs):
            wrong, error = misses(head, chosen[:, column], inputs[:, column])
            if head.discrete:
                row[f"val_accuracy_{head.name}"] = 1 - float(wrong.mean())
            else:
                row[f"val_error_{head.name}"] = float(error.mean())
        return row

    def state(self) -> str:
        losses = [row["val_loss"] for row in self.rows]
        if len(losses) >= self.config["epochs"]:
            return "finished"
        stale = len(losses) - 1 - int(np.argmin(losses)) if losses else -1
        return "early" if stale >= max(self.config["patience"], 1) else "running"

    def result(self, stopped: str | None = None) -> Run:
        data = self.train
        policy = Policy(
            data.spec, data.delay, data.history, copy.deepcopy(self.best), self.commonest
        )
        return Run(policy, runs.history_table(self.rows), self.config, stopped or self.state())

    def tensors(self) -> dict[str, torch.Tensor]:
        states = {name: getattr(self, name).state_dict() for name in ("model", "average", "best")}
        states |= {
            f"optimizer{n}": state for n, state in self.optimizer.state_dict()["state"].items()
        }
        return {f"{owner}/{key}": t for owner, state in states.items() for key, t in state.items()}

    def restore(self, tensors: dict[str, torch.Tensor], rows: list[dict[str, float]]) -> None:
        if not rows:
            return
        states: dict[str, dict[str, torch.Tensor]] = {}
        for name, tensor in tensors.items():
            owner, key = name.split("/", 1)
            states.setdefault(owner, {})[key] = tensor
        self.best, self.rows = copy.deepcopy(self.average), rows
        for name in ("model", "average", "best"):
            getattr(self, name).load_state_dict(states.pop(name))
        moments = {int(owner.removeprefix("optimizer")): state for owner, state in states.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
