"""The training loop.

The learning rate is constant and the policy is a moving average of the weights. That gives what
a decaying rate would, and no step depends on how many epochs were asked for, so a run that is
resumed, even for longer, is the run that never stopped.
"""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from rltoolkit._progress import progress
from rltoolkit.bc.chunk_decoder import CHUNK
from rltoolkit.bc.class_decoder import MEMORY
from rltoolkit.bc.heads import Loss
from rltoolkit.bc.layers import bfloat16_pays
from rltoolkit.bc.model import outputs_of, readings
from rltoolkit.bc.objective import Optimizing
from rltoolkit.bc.player import Player, actions_around
from rltoolkit.bc.scores import misses
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.probe import seeded

_AVERAGE_EVERY, _AVERAGE_SPAN = 4, 0.05  # The average spans this share of the updates so far.
# On this share of examples the memory is blank, as it is at the start of every episode of play.
_BLANK_MEMORY = 0.1
# A chunk decoder's held-out loss chooses nothing, so a rough one will do.
_CLASS_VAL_ROWS, _CHUNK_VAL_ROWS = 50_000, 1024
_EARLIER_EPOCHS = 2


class Trainer:
    """A run's changing state.

    Attributes:
        kept: copies of the averaged weights. ``"best"`` is from the epoch with the lowest
            ``val_loss``, and ``"player"`` from the one that `player_epoch` names. For choosing by
            play there are also ``"epoch8"`` and the like, at the latest powers of two.
        rows: the history.
    """

    def __init__(
        self,
        model: Player,
        train: Examples,
        val: Examples,
        class_weights: Mapping[int, torch.Tensor],
        losses: Mapping[int, Loss],
        optimizing: Optimizing,
        config: dict[str, Any],
    ) -> None:
        self.model, self.train, self.val, self.config = model, train, val, config
        self.losses, self.optimizing = losses, optimizing
        self.device = torch.device(config["device"])
        self.average = copy.deepcopy(model).eval()
        self.kept = {"best": self.average, "player": self.average}
        self.class_weights = {column: w.to(self.device) for column, w in class_weights.items()}
        self.inputs, self.val_inputs = (self._tensor(data.actions()) for data in (train, val))
        self.weights = None
        if train.weights is not None:
            self.weights = self._tensor(train.weights / train.weights.mean())
        self.rows: list[dict[str, float]] = []

    def _precision(self) -> AbstractContextManager[object]:
        """Three digits do for classes, but perhaps not for a value or for a user's module."""
        network = self.model.network
        rows = min(self.config["batch_size"], len(self.train))
        coarse = network.heads.discrete and network.recipe["body"] != "custom"
        if coarse and bfloat16_pays(rows, min(network.recipe["hidden"], default=0)):
            return torch.autocast("cpu", torch.bfloat16)
        return nullcontext()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def _actions(self, data: Examples, positions: np.ndarray) -> np.ndarray:
        ahead = CHUNK if self.model.chunks else 1
        return actions_around(data, positions, -MEMORY, MEMORY + ahead)

    def train_epoch(self) -> None:
        began = time.perf_counter()
        random = np.random.default_rng([self.config["seed"], len(self.rows)])
        updates = math.ceil(len(self.train) / self.config["batch_size"])
        # Near-equal batches: a last one of a single example would be a wild update.
        batches = np.array_split(random.permutation(len(self.train)), updates)
        total, seed = torch.zeros((), device=self.device), int(random.integers(1 << 62))
        noise = torch.Generator().manual_seed(seed)
        # Only a user's code, such as dropout, draws from torch's global generator. Runs on other
        # threads must then wait their turn.
        draws = self.config["network"] == "custom" or self.losses
        self.model.train()
        with seeded(seed, self.device) if draws else nullcontext(), torch.enable_grad():
            shown = progress(batches, f"Epoch {len(self.rows) + 1}", "batch")
            for update, batch in enumerate(shown, len(self.rows) * updates + 1):
                loss, decoder_loss = self._losses(batch, random, noise)
                self.optimizing.step(loss + decoder_loss, update, self.config["epochs"] * updates)
                total += loss.detach()
                if update % _AVERAGE_EVERY == 0 or batch is batches[-1]:
                    self._update_average(min(_AVERAGE_EVERY / (_AVERAGE_SPAN * update), 1))
        row = {"train_loss": total.item() / updates, **self._validate()}
        if not math.isfinite(row["val_loss"] + row.get("val_decoder_loss", 0)):
            raise ValueError("The loss is no longer finite. Try a lower learning_rate.")
        self._keep({**row, "seconds": time.perf_counter() - began})

    def _losses(
        self, batch: np.ndarray, random: np.random.Generator, noise: torch.Generator
    ) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The network's and the decoders'."""
        positions, network = self._tensor(batch), self.model.network

        def mean(losses: torch.Tensor) -> torch.Tensor:
            return (losses if self.weights is None else losses * self.weights[positions]).mean()

        windows = self._tensor(self.train.windows(batch))
        with self._precision():
            read = network.read(windows) if self.model.recipe else (network(windows), None)
        (outputs, context), inputs = read, self.inputs[positions]
        loss = mean(network.heads.loss(outputs.float(), inputs, self.class_weights, self.losses))
        if context is None:
            return loss, 0.0
        actions = self._actions(self.train, batch)
        actions[random.random(len(batch)) < _BLANK_MEMORY, :MEMORY] = np.nan
        return loss, mean(
            self.model.decoder_loss(context, self._tensor(actions), self.losses, noise)
        )

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        torch._foreach_lerp_(list(self.average.parameters()), list(self.model.parameters()), share)

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        for mine, trained in zip(self.average.buffers(), self.model.buffers(), strict=True):
            mine.copy_(trained)  # Such as a user's batch norm statistics.
        heads = self.average.network.heads
        outputs = outputs_of(self.average.network, self.val)
        losses = heads.loss(outputs, self.val_inputs, self.class_weights, self.losses)
        row = {"val_loss": losses.mean().item()}
        chosen, inputs = heads.choose(outputs.cpu().numpy()), self.val_inputs.cpu().numpy()
        for column, head in enumerate(heads.specs):
            wrong, error = misses(head, chosen[:, column], inputs[:, column])
            if head.discrete:
                row[f"val_accuracy_{head.name}"] = 1 - float(wrong.mean())
            else:
                row[f"val_error_{head.name}"] = float(error.mean())
        if self.model.recipe is not None:
            rows = self.val.spread(_CHUNK_VAL_ROWS if self.model.chunks else _CLASS_VAL_ROWS)
            noise = torch.Generator().manual_seed(0)
            parts = [
                self.average.decoder_loss(
                    context, self._tensor(self._actions(self.val, batch)), self.losses, noise
                )
                for batch, _, context in readings(self.average.network, self.val, rows)
            ]
            row["val_decoder_loss"] = torch.cat(parts).mean().item()
        return row

    def _keep(self, row: dict[str, float]) -> None:
        weights, kept = copy.deepcopy(self.average), dict(self.kept)
        rows = [*self.rows, row]
        if _lowest(rows, "val_loss") == len(rows):
            kept["best"] = weights
        if self.player_epoch(rows) == len(rows):
            kept["player"] = weights
        if self.config["play"] and len(rows).bit_count() == 1:
            kept[f"epoch{len(rows)}"] = weights
            kept.pop(f"epoch{len(rows) >> _EARLIER_EPOCHS}", None)
        self.kept, self.rows = kept, rows

    def player_epoch(self, rows: list[dict[str, float]]) -> int:
        """The epoch whose decoders play, from 1.

        With chunks it is the last: they go on playing better long after their held-out loss rises.
        """
        if self.model.chunks:
            return len(rows)
        return _lowest(rows, "val_decoder_loss" if self.model.classes else "val_loss")

    def state(self) -> str:
        if len(self.rows) >= self.config["epochs"]:
            return "finished"
        improved = _lowest(self.rows, "val_loss")
        if self.config["waits_for_decoders"]:
            improved = max(improved, self.player_epoch(self.rows))
        return (
            "early" if len(self.rows) - improved >= max(self.config["patience"], 1) else "running"
        )

    def tensors(self) -> dict[str, torch.Tensor]:
        players = {"model": self.model, "average": self.average, **self.kept}
        states = {name: player.state_dict() for name, player in players.items()}
        states |= self.optimizing.states()
        return {f"{owner}/{key}": t for owner, state in states.items() for key, t in state.items()}

    def restore(self, tensors: dict[str, torch.Tensor], rows: list[dict[str, float]]) -> None:
        if not rows:
            return
        states: dict[str, dict[str, torch.Tensor]] = {}
        for name, tensor in tensors.items():
            owner, key = name.split("/", 1)
            states.setdefault(owner, {})[key] = tensor
        self.model.load_state_dict(states.pop("model"))
        self.average.load_state_dict(states.pop("average"))
        for name in [name for name in states if not name.startswith("optimizer")]:
            self.kept[name] = copy.deepcopy(self.average)
            self.kept[name].load_state_dict(states.pop(name))
        self.optimizing.restore(states)
        self.rows = rows


def _lowest(rows: list[dict[str, float]], column: str) -> int:
    """The epoch, from 1, at which ``column`` is lowest; 0 before the first."""
    return int(np.argmin([row[column] for row in rows])) + 1 if rows else 0
