"""The training loop.

The learning rate is constant and the policy is an exponential moving average (EMA) of the weights.
That gives what a decaying rate would, and no step depends on how many epochs were asked for, so a
run that is resumed, even for longer, is the run that never stopped.
"""

from __future__ import annotations

import copy
import math
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from rltoolkit._progress import progress
from rltoolkit.bc.model import Model, recorded
from rltoolkit.bc.objective import Objective, Optimizing
from rltoolkit.bc.run import Progress
from rltoolkit.bc.scores import batches, mean_of, misses
from rltoolkit.dataset.dataset import Dataset
from rltoolkit.dataset.probe import seeded

_AVERAGE_EVERY = 4
# The average spans this share of the updates so far. Values suffer more from the updates' noise.
_CLASS_SPAN, _VALUE_SPAN = 0.05, 0.25
# The read-out's loss only has to keep it a fair start for the rest of the model.
_READOUT_WEIGHT = 0.3
_LOSS_ROWS, _ACCURACY_ROWS, _ERROR_ROWS = 50_000, 4096, 256


class Trainer:
    """A run's changing state.

    Attributes:
        best: a copy of the averaged weights from the epoch that ``progress`` says is kept.
    """

    def __init__(
        self,
        model: Model,
        train: Dataset,
        val: Dataset,
        objective: Objective,
        optimizing: Optimizing,
        config: dict[str, Any],
    ) -> None:
        self.model, self.train, self.val, self.config = model, train, val, config
        self.objective, self.optimizing = objective, optimizing
        self.device = torch.device(config["device"])
        self.average, self.best = (copy.deepcopy(model).eval() for _ in range(2))
        self._runs_users_code = config["network"] == "custom" or bool(objective.losses)
        self.weights: np.ndarray = np.ones(len(train), np.float32)
        if train.weights is not None:
            self.weights = train.weights / train.weights.mean()
        self.progress = Progress()
        self._in_bfloat16 = not objective.losses and model.suits_bfloat16(config["batch_size"])

    def train_epoch(self) -> None:
        began, done = time.perf_counter(), len(self.progress.history) - self.progress.inherited
        random = np.random.default_rng([self.config["seed"], done])
        updates = math.ceil(len(self.train) / self.config["batch_size"])
        # Near-equal batches: a last one of a single example would be a wild update.
        shuffled = np.array_split(random.permutation(len(self.train)), updates)
        last_update = (self.config["epochs"] - self.progress.inherited) * updates
        total, seed = torch.zeros((), device=self.device), int(random.integers(1 << 62))
        span = _VALUE_SPAN if self.model.value_columns else _CLASS_SPAN
        noise = torch.Generator().manual_seed(seed)
        # Only a user's code, such as dropout, draws from torch's global generator. Runs on other
        # threads must then wait their turn.
        turn = seeded(seed, self.device) if self._runs_users_code else nullcontext()
        data, flipped = self.train, None
        if self.config["mirror"]:
            flipped = random.random(len(data)) < 0.5
            data = replace(data, mirrored=flipped)
        self.model.train()
        with turn, torch.enable_grad():
            shown = progress(shuffled, f"Epoch {len(self.progress.history) + 1}", "batch")
            for update, batch in enumerate(shown, done * updates + 1):
                windows, memory, actions = (t.to(self.device) for t in recorded(data, batch))
                memory = self.model.blurred(memory, noise)
                weights = torch.from_numpy(self.weights[batch]).to(self.device)
                marks = (
                    None if flipped is None else torch.from_numpy(flipped[batch]).to(self.device)
                )
                with torch.autocast("cpu", torch.bfloat16, enabled=self._in_bfloat16):
                    losses = self.model.loss(windows, memory, actions, self.objective, marks)
                full, habit, readout = (losses * weights).mean(dim=1)
                loss = full + habit + _READOUT_WEIGHT * readout
                self.optimizing.step(loss, update, last_update)
                total += full.detach()
                if update % _AVERAGE_EVERY == 0 or batch is shuffled[-1]:
                    self._update_average(min(_AVERAGE_EVERY / (span * update), 1))
        row = {"train_loss": total.item() / updates, **self._validate()}
        if not math.isfinite(row["val_loss"]):
            raise ValueError("The loss is no longer finite. Try a lower learning_rate.")
        self._keep({**row, "seconds": time.perf_counter() - began})

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        for mine, trained in zip(self.average.parameters(), self.model.parameters(), strict=True):
            mine.lerp_(trained, share)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        model, val = self.average, self.val
        for mine, trained in zip(model.buffers(), self.model.buffers(), strict=True):
            mine.copy_(trained)  # Such as a user's batch norm statistics.

        def on_device(positions: np.ndarray) -> Any:
            return ([each.to(self.device) for each in batch] for batch in batches(val, positions))

        losses = [
            model.loss(w, m, a, self.objective) for w, m, a in on_device(val.spread(_LOSS_ROWS))
        ]
        full, habit, _ = torch.cat(losses, dim=1).mean(dim=1).tolist()
        row = {"val_loss": full, "val_habit_loss": habit}
        some = val.spread(_ERROR_ROWS if model.value_columns else _ACCURACY_ROWS)
        chosen = torch.cat([model.step(w, m, None, 0).actions for w, m, _ in on_device(some)])
        for head, own, given in zip(
            model.heads, chosen.cpu().numpy().T, val.actions(some).T, strict=True
        ):
            wrong, error = misses(head, own, given)
            if head.discrete:
                row[f"val_accuracy_{head.name}"] = 1 - mean_of(wrong)
            else:
                row[f"val_error_{head.name}"] = mean_of(error)
        return row

    def _keep(self, row: dict[str, float]) -> None:
        history, kept, best = [*self.progress.history, row], self.progress.kept, self.best
        own = history[self.progress.inherited : -1]
        if self.config["patience"] is None or all(row["val_loss"] < r["val_loss"] for r in own):
            kept, best = len(history), copy.deepcopy(self.average)
        now = replace(self.progress, history=history, kept=kept, played=None)
        # In one statement, so that Ctrl+C finds a whole epoch or none of it.
        self.best, self.progress = best, self._with_state(now)

    def _with_state(self, now: Progress) -> Progress:
        done, patience, stopped = len(now.history), self.config["patience"], "running"
        if done >= self.config["epochs"]:
            stopped = "finished"
        elif patience is not None and done > now.inherited and done - now.kept >= max(patience, 1):
            stopped = "early"
        return replace(now, stopped=stopped)

    def tensors(self) -> dict[str, torch.Tensor]:
        states = {name: getattr(self, name).state_dict() for name in ("model", "average", "best")}
        states |= self.optimizing.states()
        return {f"{owner}/{key}": t for owner, state in states.items() for key, t in state.items()}

    def restore(self, tensors: dict[str, torch.Tensor], stored: Progress) -> None:
        self.progress = self._with_state(stored)
        if not tensors:
            return
        states: dict[str, dict[str, torch.Tensor]] = {}
        for name, tensor in tensors.items():
            owner, key = name.split("/", 1)
            states.setdefault(owner, {})[key] = tensor
        for name in "model", "average", "best":
            getattr(self, name).load_state_dict(states.pop(name))
        self.optimizing.restore(states)
