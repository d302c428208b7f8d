"""A Stable-Baselines3 PPO that trains the very distribution that a policy plays from."""

from __future__ import annotations

import copy
import io
import json
import math
import pickle
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from rltoolkit.bc import migrate
from rltoolkit.bc.encoder import Encoder, Scaling
from rltoolkit.bc.model import Model, Step
from rltoolkit.bc.ppo_envs import PolicyView, as_the_policy_plays
from rltoolkit.errors import FormatError
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

_KL_COEF = 0.01
_FIRST_RATE, _LAST_RATE = 2e-4, 2e-5
_ROLLOUT_STEPS, _FEWEST_STEPS, _BATCH = 4096, 32, 512
_WARMUP_SHARE, _MOST_WARMUP = 0.2, 40_000
_CRITIC_WIDTHS, _CRITIC_RATE = [256, 256], 5e-4


class _Critic(nn.Module):
    """From (B, D) states to values. It learns in units of the returns' size, whatever that is."""

    scale: torch.Tensor

    def __init__(self, document: dict[str, Any], widths: list[int], activation: Any) -> None:
        super().__init__()
        scaling = Scaling(**document["network"]["scaling"])
        self.encoder = Encoder(Spec.from_json(document["spec"]), scaling, 1, pool=False)
        self.layers = nn.Sequential(*create_mlp(self.encoder.width, 1, widths, activation))
        self.register_buffer("scale", torch.tensor(1e-6))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.layers(self.encoder.encode(states[:, None])) * self.scale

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
            "optimizer_kwargs", {} if "optimizer_class" in options else {"eps": 1e-5}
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
        return model.step(windows, memory, noise, self.document["guidance"], given=given)

    def _in_space(self, actions: torch.Tensor) -> torch.Tensor:
        actions = actions if self.actor.value_columns else actions.long()
        return actions.reshape(-1, *self.action_space.shape or ())

    def _predict(self, observation: Any, deterministic: bool = False) -> torch.Tensor:
        return self._in_space(self._step(self.actor, observation, not deterministic).actions)

    def forward(self, obs: torch.Tensor, deterministic: bool = False) -> tuple[torch.Tensor, ...]:
        step = self._step(self.actor, obs, not deterministic)
        return self._in_space(step.actions), self.predict_values(obs), step.log_prob()

    def predict_values(self, obs: torch.Tensor) -> torch.Tensor:
        """The critic sees only the newest state, so it also takes a dataset's observations."""
        obs, view = obs.float().flatten(1), self.observation_space
        if obs.shape[1:] == view.shape:
            return self.critic(view.parts(obs)[0][:, -1])
        return self.critic(obs.unflatten(1, view.window_shape)[:, -1])

    def evaluate_actions(self, obs: torch.Tensor, actions: torch.Tensor) -> Any:
        """The third result is what PPO adds to its objective, as it would an entropy bonus.

        Here that is the entropy relative to the clone: minus the KL divergence, head by head.
        """
        given = actions.float().reshape(len(obs), -1)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.warming_up):
            step = self._step(self.actor, obs, given=given)
        cloned = step if self.warming_up else self._step(self.clone, obs, given=given)
        entropy = divergence = obs.new_zeros(len(obs))
        for column, logits in step.logits.items():
            own, other = logits.log_softmax(dim=1), cloned.logits[column].log_softmax(dim=1)
            entropy = entropy - (own.exp() * own).sum(dim=1)
            divergence = divergence + (own.exp() * (own - other)).sum(dim=1)
        self.divergence = divergence.mean().item()
        bonus = self.ent_coef * entropy - self.kl_coef * divergence
        return self.predict_values(obs), step.log_prob(), bonus


class DelayedBuffer(RolloutBuffer):
    """Credits each action from the step at which it takes effect, ``delay`` steps after its choice.

    What happens before that is not its doing, and would only add noise to its advantage.
    """

    observation_space: PolicyView

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        super().compute_returns_and_advantage(last_values, dones)
        if delay := self.observation_space.delay:
            episodes = self.episode_starts.cumsum(axis=0)
            applied = episodes[delay:] == episodes[:-delay]
            self.advantages[:-delay] = self.advantages[delay:] * applied


class WarmedPPO(PPO):
    """PPO whose actor waits for ``warmup`` more steps. None is a share of the first `learn`."""

    policy: Any
    warmup: float | None = None
    critic_coef = 0.5

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        # The actor's rate is far too low for a critic that knows nothing.
        self.policy.optimizer.param_groups[1]["lr"] = _CRITIC_RATE

    def train(self) -> None:
        if self.warmup is None:
            self.warmup = min(_WARMUP_SHARE * self._total_timesteps, _MOST_WARMUP)
        self.policy.warming_up = self.warmup > 0
        self.warmup = max(self.warmup - self.n_steps * self.n_envs, 0)
        # With large returns, the critic's gradient would crowd out the actor's as both are clipped.
        self.vf_coef = self.critic_coef / self.policy.critic.cover(self.rollout_buffer.returns) ** 2
        try:
            super().train()
        finally:
            self.policy.warming_up = False
        self.logger.record("train/kl_to_clone", self.policy.divergence)


def falling_rate(share_left: float) -> float:
    """A rate that stayed high would leave the noise of the last few updates in the actor."""
    return max(_FIRST_RATE * share_left, _LAST_RATE)


def warm_start(
    policy: Policy,
    document: dict[str, Any],
    env: Any,
    *,
    kl_coef: float = _KL_COEF,
    warmup: int | None = None,
    ent_coef: float = 0.0,
    policy_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> PPO:
    """``options`` go to ``PPO``."""
    if not (0 <= kl_coef < math.inf and (warmup is None or warmup >= 0)):
        raise ValueError(f"kl_coef and warmup must be 0 or more, not {kl_coef} and {warmup}.")
    env = as_the_policy_plays(env, policy)
    count = getattr(env, "num_envs", 1)
    steps = options.setdefault("n_steps", max(_ROLLOUT_STEPS // count, _FEWEST_STEPS)) * count
    defaults: dict[str, Any] = {
        "batch_size": math.ceil(steps / math.ceil(steps / _BATCH)),
        "rollout_buffer_class": DelayedBuffer,
        "learning_rate": falling_rate,
        "n_epochs": 4,
        "gae_lambda": 0.9,
    }
    own = {"model": policy.model, "document": document, "kl_coef": kl_coef, "ent_coef": ent_coef}
    arguments: Any = {"policy_kwargs": own | (policy_kwargs or {}), **defaults, **options}
    # The actor weighs its own bonus.
    model = WarmedPPO(ClonedPolicy, env, ent_coef=1.0, **arguments)  # type: ignore[arg-type]
    model.warmup, model.critic_coef = warmup, model.vf_coef
    return model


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
