"""`clone`: from its arguments to a trainer, and from the trainer to a run."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from rltoolkit._files.atomic import StrPath
from rltoolkit._progress import progress
from rltoolkit.bc import objective
from rltoolkit.bc import run as runs
from rltoolkit.bc.heads import value_ranges
from rltoolkit.bc.network import Body, Network
from rltoolkit.bc.player import Player
from rltoolkit.bc.policy import Policy, fingerprint_of, model_of, stored_scaling
from rltoolkit.bc.results import Results
from rltoolkit.bc.rollout import Instances
from rltoolkit.bc.run import Run
from rltoolkit.bc.scaling import Scaling
from rltoolkit.bc.trainer import Trainer
from rltoolkit.bc.training_data import TrainingData
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.dataset import Dataset, examples_of, origin_of
from rltoolkit.dataset.examples import Examples
from rltoolkit.dataset.probe import seeded

_FEWEST_EPOCHS = 5
_UPDATES, _MOST_EPOCHS = 2500, 150
_DECODER_EPOCHS, _MOST_DECODER_UPDATES = 10, 30_000
_CHUNK_UPDATES, _MOST_CHUNK_EPOCHS = 20_000, 500
_PATIENCE_UPDATES, _LEAST_PATIENCE = 400, 4


def clone(
    train: Dataset,
    val: Dataset,
    *,
    epochs: int | None = None,
    seed: int = 0,
    hidden: int | Sequence[int] = (256, 256),
    batch_size: int = 256,
    learning_rate: objective.Rate = None,
    network: Body = "set",
    class_weights: objective.ClassWeights = None,
    patience: int | None = None,
    device: str | torch.device | None = None,
    folder: StrPath | None = None,
    resume: bool = False,
    callback: Callable[[Run], object] | None = None,
    init: Policy | None = None,
    play: gymnasium.Env | str | None = None,
    loss: objective.Losses = None,
    optimizer: objective.MakeOptimizer = None,
    weight_decay: float | None = None,
    decoders: bool = True,
) -> Run:
    """Train a policy to give the inputs in ``train``, keeping the epoch that does best on ``val``.

    Interrupting it returns the best policy so far. docs/training.md has each default.

    Args:
        epochs: the most passes over ``train``; by default from its size and its heads' kinds.
        hidden: the hidden layers' widths; one number means two layers.
        learning_rate: 0.006 by default. Or a function of the share of training done, from 0 to 1.
        network: ``"set"`` reads entities as a set, and ``"flat"`` as plain columns. Or a torch
            module, or a function of ``(inputs, outputs)`` or ``(history, inputs, outputs)`` that
            makes one.
        class_weights: ``"balanced"``, or for some heads ``"balanced"`` or a weight a class.
        patience: stop after this many epochs without a better ``val_loss``.
        device: by default CUDA if there is one. The policy always comes back on the CPU.
        folder: where to keep the run, after every epoch. ``resume`` goes on with the one there.
        callback: called with the run so far after every epoch, such as ``plot.live()``.
        init: a policy to fine-tune, in place of ``network`` and ``hidden``. It is not changed.
        play: an environment or its id, in which to choose the epoch and the sampling by return.
        loss: a function of a head's (outputs, targets), for all heads or for some by name.
        optimizer: a function from parameters to a torch optimizer, such as ``torch.optim.SGD``.
        weight_decay: by default it falls as the dataset grows.
        decoders: False trains the network alone, several times as fast. The policy then gives its
            likeliest input, which does for a program's play but not for a person's.
    """
    taught, held_out = examples_of(train), examples_of(val)
    _check_data(taught, held_out, init)
    if batch_size < 1 or (epochs is not None and epochs < 1):
        raise ValueError("epochs, batch_size and learning_rate must be positive.")
    if resume and folder is None:
        raise ValueError("resume=True needs the run's folder.")
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("This PyTorch sees no CUDA device. Pass device='cpu', or leave it out.")
    path = None if folder is None else Path(folder).expanduser()
    # A run that was begun in version 1 goes on without them.
    stored = runs.stored_config(path) if path and resume else {}
    decoders = bool(decoders and stored.get("decoders", True))
    if init is not None:
        taught = replace(taught, spec=replace(taught.spec, heads=init.spec.heads))
    scaling = stored_scaling(path / "best") if path and resume else None
    model = _model(taught, seed, network, hidden, scaling, init, decoders).to(device)

    updates = math.ceil(len(taught) / batch_size)
    parts = model.network, model.classes, model.chunks
    optimizing = objective.Optimizing(
        parts, optimizer, learning_rate, weight_decay, updates, init is not None
    )
    weights = objective.class_weights_by_column(taught, class_weights)
    losses = objective.losses_by_column(taught, loss, bool(weights) or taught.weights is not None)
    heads = taught.spec.heads
    waited = max(math.ceil(_PATIENCE_UPDATES / updates), _LEAST_PATIENCE)
    config = {
        "seed": int(seed),
        "epochs": int(epochs or _default_epochs(model, updates)),
        "network": model.network.recipe["body"],
        "hidden": model.network.recipe["hidden"],
        "decoders": decoders,
        "init": init and fingerprint_of(init),
        "batch_size": int(batch_size),
        **optimizing.settings,
        "loss": {heads[c].name: f.name for c, f in losses.items()} or None,
        "class_weights": {heads[c].name: w.tolist() for c, w in weights.items()} or None,
        "patience": int(waited if patience is None else patience),
        "waits_for_decoders": decoders and patience is None,
        "play": None if play is None else str(play),
        "device": str(device),
        "automatic": ["epochs"] * (not epochs) + ["patience"] * (patience is None),
        **_data_config(train, val),
    }
    trainer = Trainer(model, taught, held_out, weights, losses, optimizing, config)
    with nullcontext() if play is None else Instances(play) as env:
        earlier = None if init is None else model_of(init).trained_on
        trained_on = TrainingData.of(taught, model.network.recipe["scaling"], earlier)
        results = Results(trainer, trained_on, env)
        if path:
            runs.begin_folder(path, config, taught, held_out, resume)
            trainer.restore(*runs.read_checkpoint(path)[:2])
        return _train(trainer, results, path, callback)


def _train(
    trainer: Trainer, results: Results, path: Path | None, callback: Callable[[Run], object] | None
) -> Run:
    def keep(run: Run) -> Run:
        if path:
            runs.write_checkpoint(path, run, trainer.tensors(), trainer.rows)
        return run

    done = len(trainer.rows)
    try:
        for _ in progress(range(done, trainer.config["epochs"]), "Training", "epoch"):
            if trainer.state() != "running":
                break
            trainer.train_epoch()
            if path or callback:
                run = keep(results.so_far())
                if callback and trainer.state() == "running":
                    callback(run)
        run = keep(results.final())
        if callback and len(trainer.rows) > done:
            callback(run)
    except KeyboardInterrupt:
        warnings.warn("Training was interrupted; keeping the best policy so far.", stacklevel=3)
        run = results.final(interrupted=True)
        if path:
            runs.write_interruption(path, run)
    return run


def _check_data(train: Examples, val: Examples, init: Policy | None) -> None:
    if init is not None:
        if not isinstance(init, Policy):
            raise TypeError("init takes a Policy, such as run.policy or load_policy(path).")
        model_of(init).check(train, "train")
    check_features((init or train).spec, val.spec, "val")
    if (train.delay, train.history) != (val.delay, val.history):
        raise ValueError(
            "train and val must have one delay and history. Use featurize(like=train)."
        )
    if train.weights is not None and not train.weights.any():
        raise ValueError(
            "Every example in train has weight 0: the split or a filter took all the others. "
            "Split first, and then weight the training part."
        )


def _model(
    train: Examples,
    seed: int,
    body: Body,
    hidden: int | Sequence[int],
    scaling: Scaling | None,
    init: Policy | None,
    decoders: bool,
) -> Player:
    if decoders and init is not None and model_of(init).player.recipe is not None:
        return copy.deepcopy(model_of(init).player)
    with seeded(seed):
        if init is None:
            ranges = value_ranges(train.spec.heads, train.actions())
            widths = np.broadcast_to(hidden, np.shape(hidden) or 2).tolist()
            scaling = scaling or Scaling.fit(train)
            network = Network(train.spec, train.history, scaling, ranges, body, widths)
        else:
            network = copy.deepcopy(init.network)
        if decoders:
            return Player.for_data(train, network)
        return Player(train.spec, train.history, network, None)


def _default_epochs(model: Player, updates: int) -> int:
    if model.chunks:
        return min(max(math.ceil(_CHUNK_UPDATES / updates), _FEWEST_EPOCHS), _MOST_CHUNK_EPOCHS)
    fewest = min(_DECODER_EPOCHS, _MOST_DECODER_UPDATES // updates) if model.classes else 0
    return min(max(math.ceil(_UPDATES / updates), fewest, _FEWEST_EPOCHS), _MOST_EPOCHS)


def _data_config(train: Dataset, val: Dataset) -> dict[str, Any]:
    origin = origin_of(train)
    return {
        "game": train.spec.game,
        "data": origin.label,
        "val_data": origin_of(val).label,
        "data_id": origin.digest + origin_of(val).digest,
        "share": origin.share,
        "examples": len(train),
        "delay": train.delay,
        "history": train.history,
        "fps": train.spec.fps,
        "omit": list(train.spec.omitted),
        "continuous": [head.name for head in train.spec.heads if not head.discrete],
        **train.spec.view,
        "options": dict(train.spec.options),
    }
