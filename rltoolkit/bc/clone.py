"""`clone`: from its arguments to a trainer, and from the trainer to a run."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rltoolkit._files.atomic import StrPath
from rltoolkit._progress import progress
from rltoolkit.bc import migrate, objective
from rltoolkit.bc import run as runs
from rltoolkit.bc.encoder import Scaling
from rltoolkit.bc.heads import fit_values
from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Body, Network
from rltoolkit.bc.play.loop import Env, Instances, Loop
from rltoolkit.bc.play.selection import choose_guidance
from rltoolkit.bc.policy import Policy, checked_guidance, fingerprint_of, load_policy
from rltoolkit.bc.provenance import Provenance
from rltoolkit.bc.run import Run
from rltoolkit.bc.scores import check_fit
from rltoolkit.bc.train import Trainer
from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.dataset import Dataset, checked_dataset
from rltoolkit.dataset.labels import can_be_mirrored
from rltoolkit.dataset.probe import seeded

GUIDANCE = 2.0
# A batch grows with the data, from 256 up, while an epoch keeps this many updates.
_SMALLEST_BATCH, _LARGEST_BATCH, _UPDATES_AN_EPOCH = 256, 1024, 300
# The default length: so many updates, but within so many epochs.
_CLASS_UPDATES, _CLASS_EPOCHS = 2500, (8, 100)
_VALUE_UPDATES, _VALUE_EPOCHS = 10_000, (10, 300)
_MOST_UPDATES = 30_000


def clone(
    train: Dataset,
    val: Dataset,
    *,
    epochs: int | None = None,
    seed: int = 0,
    hidden: int | Sequence[int] = (256, 256),
    batch_size: int | None = None,
    learning_rate: objective.Rate = None,
    network: Body = "set",
    class_weights: objective.ClassWeights = None,
    patience: int | None = None,
    device: str | torch.device | None = None,
    folder: StrPath | None = None,
    resume: bool = False,
    callback: Callable[[Run], object] | None = None,
    init: Policy | None = None,
    play: Env | None = None,
    loss: objective.Losses = None,
    optimizer: objective.MakeOptimizer = None,
    weight_decay: float | None = None,
    guidance: float | None = None,
    mirror: bool = True,
) -> Run:
    """Train a policy to give the inputs in ``train``, and score each epoch on ``val``.

    Interrupting it returns the policy so far. docs/training.md has each default.

    Args:
        epochs: the most passes over ``train``; by default from its size and its heads' kinds.
        hidden: the hidden layers' widths; one number means two layers.
        batch_size: 256 by default, and up to 1,024 for much data.
        learning_rate: 0.004 by default. Or a function of the share of training done, from 0 to 1.
        network: ``"set"`` reads entities as a set, and ``"flat"`` as plain columns. Or a torch
            module, or a function of ``(inputs, outputs)`` or ``(history, inputs, outputs)`` that
            makes one.
        class_weights: ``"balanced"``, or for some heads ``"balanced"`` or a weight a class.
        patience: stop after this many epochs without a better ``val_loss``, and keep the best.
            By default it keeps the last: play goes on improving after ``val_loss`` has turned.
        device: by default CUDA if there is one. The policy always comes back on the CPU.
        folder: where to keep the run, after every epoch. ``resume`` goes on with the one there.
        callback: called with the run so far after every epoch, such as ``plot.live()``.
        init: a policy to fine-tune, in place of ``network`` and ``hidden``. It is not changed.
        play: an environment, as for `rollout`, in which to choose the guidance by return.
        loss: a function of a head's (outputs, targets), for all heads or for some by name.
        optimizer: a function from parameters to a torch optimizer, such as ``torch.optim.SGD``.
        weight_decay: by default it falls as the dataset grows.
        guidance: `Policy.guidance`; by default 2, or that of ``init``. Training does not use it.
        mirror: where the features say how, show half of each epoch as mirror images. They are
            marked as such, so the clone keeps the player's liking for one side.
    """
    _check_data(checked_dataset(train), checked_dataset(val), init)
    if any(count is not None and count < 1 for count in (epochs, batch_size)):
        raise ValueError("epochs, batch_size and learning_rate must be positive.")
    if resume and folder is None:
        raise ValueError("resume=True needs the run's folder.")
    if guidance is None:  # A model without a habit has no guidance to hand on.
        guidance = init.guidance if init is not None and init.model.has_habit else GUIDANCE
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("This PyTorch sees no CUDA device. Pass device='cpu', or leave it out.")
    path = None if folder is None else Path(folder).expanduser()
    tensors, stored = runs.read_checkpoint(path) if path and resume else ({}, runs.Progress())
    resumed = None
    if path and stored.history and (not tensors or (path / "best").exists()):
        resumed = load_policy(path / "best", network=network)
    if start := resumed or init:
        spaces = start.spec.spaces or train.spec.spaces
        train = replace(train, spec=replace(train.spec, heads=start.spec.heads, spaces=spaces))
    with seeded(seed):
        model = start.model.to_learn() if start else _new_model(train, network, hidden)
    model.to(device)
    # A checkpoint's own shape must be asked for again, so that a changed one is noticed.
    shape = model.network.recipe
    if tensors and not init:
        shape = {
            "body": network if isinstance(network, str) else "custom",
            "hidden": _widths(hidden),
        }

    given = {"epochs": epochs, "batch_size": batch_size}
    batch_size = batch_size or _default_batch(len(train))
    updates = math.ceil(len(train) / batch_size)
    aim = objective.Objective.of(train, class_weights, loss, device)
    optimizing = objective.Optimizing(
        model, optimizer, learning_rate, weight_decay, updates, fine_tuning=init is not None
    )
    config = {
        "seed": int(seed),
        "epochs": int(epochs or _default_epochs(model, updates)),
        "network": shape["body"],
        "hidden": shape["hidden"],
        "activation": model.network.recipe["activation"],
        "guidance": checked_guidance(guidance),
        "code_id": objective.code_id(model, aim),
        "init": init and fingerprint_of(init),
        "batch_size": int(batch_size),
        **optimizing.settings,
        **aim.settings(train.spec.heads),
        "mirror": bool(mirror and train.mirrored is None and can_be_mirrored(train.spec)),
        "patience": None if patience is None else int(patience),
        "play": None if play is None else objective.name_of(play) if callable(play) else str(play),
        "device": str(device),
        "automatic": [key for key, value in given.items() if value is None],
        **_data_config(train, val),
    }
    if stored.history and path:  # A run goes on as it began.
        config["mirror"] &= runs.config_in(path)["mirror"]
    if path:
        runs.check_folder(path, config, train, val, resume)
    trainer = Trainer(model, train, val, aim, optimizing, config)
    trainer.restore(tensors, stored)
    more = trainer.progress.stopped == "running" and (stored.stopped == "running" or bool(epochs))
    if (
        path
        and resumed
        and not migrate.prepared_to_resume(path, resumed, tensors, stored.kept, more)
    ):
        return Run.load(path, network=network)
    provenance = Provenance.of(
        train, model.network.recipe["scaling"], start.provenance if start else None
    )
    with nullcontext() if play is None else Instances(play) as env:
        if env is not None:  # A misfit should not wait for the end of training.
            Loop(env.first, _so_far(trainer, provenance))
        if path:
            runs.begin_folder(path, config, train, val)
        return _train(trainer, provenance, env, path, callback)


def _so_far(trainer: Trainer, provenance: Provenance) -> Policy:
    data, model = trainer.train, copy.deepcopy(trainer.best)
    window = data.delay, data.history
    return Policy(data.spec, *window, model, trainer.config["guidance"], provenance)


def _train(
    trainer: Trainer,
    provenance: Provenance,
    env: Instances | None,
    path: Path | None,
    callback: Callable[[Run], object] | None,
) -> Run:
    config, so_far = trainer.config, partial(_so_far, trainer, provenance)

    def keep(policy: Policy) -> Run:
        if path:
            runs.write_checkpoint(path, policy, trainer.tensors(), trainer.progress)
        return runs.run_of(policy, config, trainer.progress)

    done = len(trainer.progress.history)
    try:
        for _ in progress(range(done, config["epochs"]), "Training", "epoch"):
            if trainer.progress.stopped != "running":
                break
            trainer.train_epoch()
            if path or callback:
                run = keep(so_far())
                if callback and run.stopped == "running":
                    callback(run)
        policy = so_far()
        trainer.progress.played = choose_guidance(policy, env).to_dict("list") if env else None
        run = keep(policy)
        if callback and len(run.history) > done:
            callback(run)
    except KeyboardInterrupt:
        warnings.warn("Training was interrupted; keeping the policy so far.", stacklevel=3)
        run = runs.run_of(so_far(), config, replace(trainer.progress, stopped="interrupted"))
        if path:
            runs.write_interruption(path)
    return run


def _check_data(train: Dataset, val: Dataset, init: Policy | None) -> None:
    if init is not None:
        if not isinstance(init, Policy):
            raise TypeError("init takes a Policy, such as run.policy or load_policy(path).")
        check_fit(init, train, "train")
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


def _widths(hidden: int | Sequence[int]) -> list[int]:
    return np.broadcast_to(hidden, np.shape(hidden) or 2).tolist()


def _new_model(data: Dataset, body: Body, hidden: int | Sequence[int]) -> Model:
    # At our rate a third of ReLU's units die, but its sharp corners place a value more exactly.
    activation = "silu" if all(head.discrete for head in data.spec.heads) else "relu"
    network = Network(data.spec, data.history, Scaling.fit(data), body, _widths(hidden), activation)
    heads = zip(
        data.spec.heads, data.actions().T, data.actions(after=data.delay - 1).T, strict=True
    )
    values = [fit_values(head, *actions) for head, *actions in heads if not head.discrete]
    return Model(data.spec.heads, network, {"values": values})


def _default_batch(examples: int) -> int:
    fitting = 2 ** int(math.log2(max(examples / _UPDATES_AN_EPOCH, 1)))
    return min(max(fitting, _SMALLEST_BATCH), _LARGEST_BATCH)


def _default_epochs(model: Model, updates: int) -> int:
    wanted, (fewest, most) = (
        (_VALUE_UPDATES, _VALUE_EPOCHS) if model.value_columns else (_CLASS_UPDATES, _CLASS_EPOCHS)
    )
    epochs = min(max(math.ceil(wanted / updates), fewest), most)
    return min(epochs, max(_MOST_UPDATES // updates, 3))


def _data_config(train: Dataset, val: Dataset) -> dict[str, Any]:
    return {
        "game": train.spec.game,
        "data": train.origin.label,
        "val_data": val.origin.label,
        "data_id": train.origin.digest + val.origin.digest,
        "share": train.origin.share,
        "features": f"{train.spec.width}, version {train.spec.version}",
        "examples": len(train),
        "delay": train.delay,
        "history": train.history,
        "fps": train.spec.fps,
        "omit": list(train.spec.omitted),
        "continuous": [head.name for head in train.spec.heads if not head.discrete],
        **train.spec.view,
        "options": dict(train.spec.options),
    }
