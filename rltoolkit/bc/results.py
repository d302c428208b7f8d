"""From a trainer's weights to a `Run`: which epoch plays, and how it samples."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from rltoolkit.bc.calibration import calibrated
from rltoolkit.bc.default_sampling import default_sampling, plain_sampling
from rltoolkit.bc.network import Network
from rltoolkit.bc.player import Player
from rltoolkit.bc.playing import Loop
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.rollout import Instances
from rltoolkit.bc.run import Run, history_table
from rltoolkit.bc.sampling import Sampling
from rltoolkit.bc.selection import other_samplings, race
from rltoolkit.bc.trainer import Trainer
from rltoolkit.bc.training_data import TrainingData


class Results:
    """``env`` is where to choose by play, if anywhere."""

    def __init__(self, trainer: Trainer, trained_on: TrainingData, env: Instances | None) -> None:
        self._trainer, self._env = trainer, env
        self._trained_on = trained_on
        if env is not None:  # A misfit should not wait for the end of training.
            Loop(env.first, trainer.train.spec)

    def so_far(self) -> Run:
        """Its policy samples plainly, since calibration can take longer than an epoch."""
        network, player = self._copy("best").network, self._copy("player")
        return self._run(self._policy(network, player.use(plain_sampling(player))), "running")

    def final(self, interrupted: bool = False) -> Run:
        trainer, best, player = self._trainer, self._copy("best"), self._copy("player")
        default = default_sampling(player, best.network, trainer.val)
        if default.decided and not player.chunks:
            player = best  # It is the network's loss that matters for those heads.
        stopped = "interrupted" if interrupted else trainer.state()
        if self._env is None or interrupted:
            return self._run(self._calibrated(best.network, player, default), stopped)
        names = {int(n.removeprefix("epoch")): n for n in trainer.kept if n.startswith("epoch")}
        checkpoints = {"default": (best.network, player)}
        for epoch, name in sorted({**names, len(trainer.rows): "last"}.items()):
            other = self._copy(name)
            checkpoints[f"epoch {epoch}"] = other.network, other
        rows, policies = [], []
        for name, weights in checkpoints.items():
            for sampling in default, *other_samplings(player, default):
                rows.append((name, sampling.describe(best.network.heads)))
                policies.append(self._calibrated(*weights, sampling))
        played = pd.DataFrame(rows, columns=["checkpoint", "sampling"])
        played = played.join(race(policies, self._env))
        return self._run(policies[int(played["chosen"].argmax())], stopped, played)

    def _copy(self, name: str) -> Player:
        return copy.deepcopy(self._trainer.kept.get(name, self._trainer.average)).cpu()

    def _calibrated(self, network: Network, player: Player, sampling: Sampling) -> Policy:
        player, weights = copy.deepcopy(player), self._trainer.class_weights
        sampling = calibrated(player, sampling, self._trainer.train)
        if weights and sampling.enter:  # They ask for other rates than the player's own.
            sized = zip(player.class_columns, player.sizes, strict=True)
            factors = torch.cat([weights.get(n, torch.ones(size)).cpu() for n, size in sized])
            more = factors.clamp(min=1e-20).log().numpy()
            enter, stay = (np.add(more, each).tolist() for each in (sampling.enter, sampling.stay))
            sampling = replace(sampling, enter=enter, stay=stay)
        return self._policy(network, player.use(sampling))

    def _policy(self, network: Network, player: Player) -> Policy:
        data = self._trainer.train
        return Policy(data.spec, data.delay, data.history, network, self._trained_on, player)

    def _run(self, policy: Policy, stopped: str, played: pd.DataFrame | None = None) -> Run:
        return Run(policy, history_table(self._trainer.rows), self._trainer.config, stopped, played)
