"""A policy as Stable-Baselines3's actor, with a critic, and back again."""

from __future__ import annotations

import copy
import io
import json
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn
from torch.distributions import Categorical

from rltoolkit.bc import migrate
from rltoolkit.bc.encoder import Encoder, Scaling
from rltoolkit.bc.model import Model, Step
from rltoolkit.bc.ppo.selfplay import PolicyView
from rltoolkit.errors import FormatError
from rltoolkit.spec import Spec

_CRITIC_WIDTHS, _KL_ROWS = [256, 256], 512


class _Critic(nn.Module):
    """From (B, D) states to values. It learns in units of the returns' size, whatever that is."""

    scale: torch.Tensor

    def __init__(self, document: dict[str, Any], widths: list[int], activation: Any) -> None:
        super().__init__()
        scaling = Scaling(**document["network"]["scaling"])
        self.encoder = Encoder(Spec.from_json(document["spec"]), scaling, 1, pool=False)
        self.layers = nn.Sequential(*create_mlp(self.encoder.width, 1, widths, activation))
        self.register_buffer("scale", torch.tensor(1e-6))

    def forward(self, states: torch.Tensor, in_bfloat16: bool) -> torch.Tensor:
        *layers, last = self.layers
        hidden = self.encoder.encode(states[:, None])
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            for layer in layers:
                hidden = layer(hidden)
        return last(hidden.float()) * self.scale

    @torch.no_grad()
    def cover(self, returns: np.ndarray) -> float:
        """Grow the scale to that of ``returns``, leaving the values as they are, and return it."""
        growth = max(math.sqrt(np.square(returns, dtype=float).mean()) / self.scale.item(), 1)
        self.scale *= growth
        for parameter in self.layers[-1].parameters():
            parameter.div_(growth)
        return self.scale.item()


class ClonedPolicy(BasePolicy):
    """The actor is a policy's model, with its guidance, and nothing more.

    Attributes:
        document: the policy as `Policy.save` describes it.
        clone: the model as it began.
        warming_up: while it is true, only the critic learns.
        divergence: from the clone on the last batch, in nats a step.
    """

    observation_space: PolicyView
    in_bfloat16 = False

    def __init__(
        self,
        observation_space: PolicyView,
        action_space: Any,
        lr_schedule: Any,
        *,
        model: Model,
        document: dict[str, Any],
        kl_coef: float,
        ent_coef: float,
        net_arch: Any = _CRITIC_WIDTHS,
        activation_fn: Any = nn.ReLU,
        use_sde: bool = False,
        **options: Any,
    ) -> None:
        if use_sde:
            raise ValueError("The policy explores by its own draws. Leave use_sde out.")
        options.setdefault(
            "optimizer_kwargs", {} if "optimizer_class" in options else {"eps": 1e-5, "fused": True}
        )
        super().__init__(observation_space, action_space, **options)
        self.document, self.kl_coef, self.ent_coef = document, kl_coef, ent_coef
        self.actor, self.clone = copy.deepcopy(model), copy.deepcopy(model).requires_grad_(False)
        widths = net_arch.get("vf", []) if isinstance(net_arch, dict) else net_arch
        self.critic = _Critic(document, widths, activation_fn)
        groups = [{"params": part.parameters()} for part in (self.actor, self.critic)]
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(groups, **settings)
        self.warming_up, self.divergence = False, 0.0

    def set_training_mode(self, mode: bool) -> None:
        """Dropout and batch norm stay as in play. cuDNN's RNNs learn only in training mode."""
        for module in self.modules():
            module.training = mode and isinstance(module, nn.RNNBase)

    def _step(self, model: Model, obs: Any, sample: bool = False, given: Any = None) -> Step:
        windows, memory = self.observation_space.parts(obs.float())
        noise = torch.randn(len(obs), model.noise_width, device=obs.device) if sample else None
        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
            return model.step(windows, memory, noise, self.document["guidance"], given=given)

    def _in_space(self, actions: torch.Tensor) -> torch.Tensor:
        actions = actions if self.actor.value_columns else actions.long()
        return actions.reshape(-1, *self.action_space.shape or ())

    def _predict(self, observation: Any, deterministic: bool = False) -> torch.Tensor:
        return self._in_space(self._step(self.actor, observation, not deterministic).actions)

    def forward(self, obs: torch.Tensor, deterministic: bool = False) -> tuple[torch.Tensor, ...]:
        step = self._step(self.actor, obs, not deterministic)
        log_prob = step.log_prob() * (obs[:, -1] >= 0)
        return self._in_space(step.actions), self.predict_values(obs), log_prob

    def predict_values(self, obs: torch.Tensor) -> torch.Tensor:
        """The critic sees only the newest state, so it also takes a dataset's observations."""
        obs, view = obs.float().flatten(1), self.observation_space
        if obs.shape[1:] == view.shape:
            return self.critic(obs[:, view.newest], self.in_bfloat16)
        return self.critic(obs.unflatten(1, view.window_shape)[:, -1], False)

    def evaluate_actions(self, obs: torch.Tensor, actions: torch.Tensor) -> Any:
        """The third result is what PPO adds to its objective, as it would an entropy bonus.

        Here that is the entropy relative to the clone: minus the KL divergence, head by head.
        Where the learner was not due a decision, only the critic learns.
        """
        due, given = obs[:, -1] >= 0, actions.float().reshape(len(obs), -1)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.warming_up):
            step = self._step(self.actor, obs, given=given)
        # The divergence is far less noisy than an advantage, so part of the batch tells enough.
        some = obs[:_KL_ROWS], given[:_KL_ROWS]
        cloned = step if self.warming_up else self._step(self.clone, some[0], given=some[1])
        entropy, divergence = obs.new_zeros(len(obs)), obs.new_zeros(len(some[0]))
        for column, logits in step.logits.items():
            own = logits[:_KL_ROWS].log_softmax(dim=1)
            other = cloned.logits[column][:_KL_ROWS].log_softmax(dim=1)
            divergence = divergence + (own.exp() * (own - other)).sum(dim=1)
            if self.ent_coef:
                entropy = entropy + Categorical(logits=logits).entropy()
        mean = divergence[due[:_KL_ROWS]].sum() / due[:_KL_ROWS].sum().clamp(min=1)
        self.divergence = mean.item()
        bonus = self.ent_coef * entropy - self.kl_coef * mean
        return self.predict_values(obs), step.log_prob() * due, bonus * due


def actor_of(model: Any) -> tuple[dict[str, Any], Model]:
    """The policy's document, and a copy of its model as it is now."""
    if not isinstance(policy := getattr(model, "policy", None), ClonedPolicy):
        raise TypeError(
            "from_ppo takes the PPO that policy.to_ppo(env) made, or the path that it was saved "
            f"to, not this {type(model).__name__}."
        )
    actor = copy.deepcopy(policy.actor)
    actor.zero_grad()
    return policy.document, actor


def read_saved(path: Path) -> tuple[Path, dict[str, Any], dict[str, torch.Tensor]]:
    """A saved PPO's file, and its policy's document and weights. Its pickles are left shut."""
    path = path if path.is_file() else Path(f"{path}.zip")  # As ``save`` completes a name.
    try:
        with zipfile.ZipFile(path) as archive:
            arguments = json.loads(archive.read("data"))["policy_kwargs"]
            tensors = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        if "document" not in arguments:
            return path, *migrate.policy_in_ppo(arguments, tensors)
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        KeyError,
        ValueError,
        RuntimeError,
    ) as error:
        what = f"it is not a whole PPO from policy.to_ppo ({error!r})"
        raise FormatError(path, "contents", what, "Give the file that model.save wrote.") from error
    actor = {n.removeprefix("actor."): t for n, t in tensors.items() if n.startswith("actor.")}
    return path, arguments["document"], actor
