"""A Stable-Baselines3 PPO that starts from a cloned policy, and stays near it.

A saved PPO names `ClonedFeatures`, `ClonedPolicy`, `DelayedBuffer` and `falling_rate`, and holds
the classes' arguments and weights. None of those may be renamed.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.distributions import kl_divergence

from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Network
from rltoolkit.bc.ppo_envs import as_the_policy_plays
from rltoolkit.bc.sampling import Sampling
from rltoolkit.dataset.arrays import class_limits

# The logit of a class that the environment has and the demonstrations never reached.
_NEVER = -30.0
_KL_COEF = 0.01
_FIRST_RATE, _LAST_RATE = 4e-4, 2e-5
_ROLLOUT_STEPS, _FEWEST_STEPS, _BATCH = 4096, 32, 512
_WARMUP_SHARE, _MOST_WARMUP = 0.2, 40_000
_CRITIC_WIDTHS, _CRITIC_LEARNING_RATE = [256, 256], 5e-4


class ClonedFeatures(BaseFeaturesExtractor):
    """The cloned network's outputs, for the actor, then its scaled inputs, for the critic."""

    columns: torch.Tensor
    centre: torch.Tensor
    gain: torch.Tensor

    def __init__(
        self, observation_space: spaces.Space, network: Network, columns: list[int], history: int
    ) -> None:
        super().__init__(observation_space, network.heads.width + len(columns))
        self.network, self.history = copy.deepcopy(network), history
        self.register_buffer("columns", torch.tensor(columns))
        for name in ("centre", "gain"):
            self.register_buffer(name, torch.tensor(network.recipe["scaling"][name]))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        windows = observations.reshape(len(observations), self.history, -1)
        if windows.shape[2] > len(self.columns):  # A dataset's states have only these already.
            windows = windows[..., self.columns]
        scaled = ((windows[:, -1] - self.centre) * self.gain).clamp(-10, 10)
        return torch.cat([self.network(windows), scaled], dim=1)


class _Value(nn.Linear):
    """The critic's last layer. It learns in units of the returns' size, whatever the rewards'.

    Otherwise large returns take it long to reach, and their gradient crowds out the actor's when
    both are clipped together.
    """

    scale: torch.Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 1)
        self.register_buffer("scale", torch.tensor(1e-6))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        values = super().forward(hidden) * self.scale
        if values.requires_grad:
            values.register_hook(lambda gradient: gradient / self.scale**2)
        return values

    @torch.no_grad()
    def cover(self, returns: np.ndarray) -> None:
        """Grow the scale to that of ``returns``, and leave the values as they are."""
        growth = max(math.sqrt(np.square(returns, dtype=float).mean()) / self.scale.item(), 1)
        self.scale *= growth
        self.weight.div_(growth)
        self.bias.div_(growth)


class _WithPenalty(torch.autograd.Function):
    """Gives a tensor back, and adds ``penalty`` to whatever loss is made from it.

    PPO's loss has no place for another term, and this spares us a copy of its training loop.
    """

    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, penalty: torch.Tensor) -> torch.Tensor:
        return tensor.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        return gradient, gradient.new_ones(())


class ClonedPolicy(ActorCriticPolicy):
    """The actor is the clone's network and nothing more, so that it can become a `Policy` again.

    Attributes:
        stored: the clone as `Policy.save` writes it: its document, and its weights' bytes.
        kl_coef: the weight in the loss of the divergence from the clone.
        warming_up: while it is true, only the critic learns.
        divergence: that of the last batch, in nats a step.
    """

    value_net: _Value

    def __init__(
        self, *arguments: Any, stored: tuple[Any, np.ndarray], kl_coef: float, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.stored, self.kl_coef = stored, kl_coef
        self.warming_up, self.divergence = False, 0.0
        self.clone = copy.deepcopy(self.features_extractor).requires_grad_(False)

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net.requires_grad_(False)
        self.value_net = _Value(self.mlp_extractor.latent_dim_vf)
        critic = [*self.mlp_extractor.parameters(), *self.value_net.parameters()]
        actor = [each for each in self.parameters() if not any(each is c for c in critic)]
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class([{"params": actor}, {"params": critic}], **settings)
        # PPO gives every group its one rate, which is far too low for a critic that knows nothing.
        self.optimizer.register_step_pre_hook(
            lambda optimizer, *_: optimizer.param_groups[1].update(lr=_CRITIC_LEARNING_RATE)
        )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"stored": self.stored, "kl_coef": self.kl_coef}
        return super()._get_constructor_parameters() | own

    def set_training_mode(self, mode: bool) -> None:
        """A user's dropout or batch norm stays as in play. cuDNN's RNNs learn only in this mode."""
        for module in self.modules():
            module.training = mode and isinstance(module, nn.RNNBase)

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> Any:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.warming_up):
            features: Any = self.extract_features(obs)
            with torch.no_grad():
                cloned = self._get_action_dist_from_latent(self.clone(obs.float())).distribution
            actor = self._get_action_dist_from_latent(features)
            heads = actor.distribution
            pairs = (
                zip(heads, cloned, strict=True) if isinstance(heads, list) else [(heads, cloned)]
            )
            divergence = torch.stack([kl_divergence(*pair).sum() for pair in pairs]).sum() / len(
                obs
            )
            log_prob = _WithPenalty.apply(actor.log_prob(actions), self.kl_coef * divergence)
            entropy, self.divergence = actor.entropy(), divergence.item()
        values = self.value_net(self.mlp_extractor.forward_critic(features.detach()))
        return values, log_prob, entropy


class DelayedBuffer(RolloutBuffer):
    """Credits each action from the step at which it takes effect, ``delay`` steps after its choice.

    What happens before that is not its doing, and would only add noise to its advantage.
    """

    def __init__(self, *arguments: Any, delay: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.delay = delay

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        super().compute_returns_and_advantage(last_values, dones)
        if delay := self.delay:
            episodes = self.episode_starts.cumsum(axis=0)
            applied = episodes[delay:] == episodes[:-delay]
            self.advantages[:-delay] = self.advantages[delay:] * applied


class WarmedPPO(PPO):
    """PPO whose actor waits for ``warmup`` more steps. None is a share of the first `learn`."""

    policy: ClonedPolicy
    warmup: float | None = None

    def train(self) -> None:
        if self.warmup is None:
            self.warmup = min(_WARMUP_SHARE * self._total_timesteps, _MOST_WARMUP)
        self.policy.warming_up = self.warmup > 0
        self.warmup = max(self.warmup - self.n_steps * self.n_envs, 0)
        self.policy.value_net.cover(self.rollout_buffer.returns)
        try:
            super().train()
        finally:
            self.policy.warming_up = False
        self.logger.record("train/kl_to_clone", self.policy.divergence)


def falling_rate(share_left: float) -> float:
    """A rate that stayed high would leave the noise of the last few updates in the actor."""
    return max(_FIRST_RATE * share_left, _LAST_RATE)


def warm_start(
    trained: Model,
    stored: tuple[dict[str, Any], bytes],
    env: Any,
    *,
    kl_coef: float = _KL_COEF,
    warmup: int | None = None,
    **options: Any,
) -> PPO:
    """``options`` go to ``PPO``."""
    spec = trained.spec
    if any(head.kind == "angle" for head in spec.heads):
        raise ValueError("PPO has no distribution for an angle. Clone with aim as bins.")
    if len({head.discrete for head in spec.heads}) > 1:
        raise ValueError("PPO takes classes or continuous heads, not both. Clone with one kind.")
    if not (0 <= kl_coef < math.inf and (warmup is None or warmup >= 0)):
        raise ValueError(f"kl_coef and warmup must be 0 or more, not {kl_coef} and {warmup}.")
    env = as_the_policy_plays(env, trained)
    width = math.prod(env.observation_space.shape) // trained.history
    columns = range(spec.width) if width == spec.width else spec.kept_columns.tolist()
    given = options.pop("policy_kwargs", None) or {}
    critic = given.get("net_arch", _CRITIC_WIDTHS)
    architecture = {
        "features_extractor_class": ClonedFeatures,
        "features_extractor_kwargs": {
            "network": trained.network,
            "columns": list(columns),
            "history": trained.history,
        },
        "activation_fn": nn.ReLU,
        "ortho_init": False,  # It would overwrite the cloned weights.
        # As an array, since a saved PPO also holds each argument as text, and cuts arrays short.
        "stored": (stored[0], np.frombuffer(stored[1], np.uint8)),
        "kl_coef": kl_coef,
        **given,
        "share_features_extractor": True,
        "net_arch": {"pi": [], "vf": critic.get("vf", []) if isinstance(critic, dict) else critic},
    }
    count = getattr(env, "num_envs", 1)
    steps = options.setdefault("n_steps", max(_ROLLOUT_STEPS // count, _FEWEST_STEPS)) * count
    options.setdefault("batch_size", math.ceil(steps / math.ceil(steps / _BATCH)))
    if not options.keys() & {"rollout_buffer_class", "rollout_buffer_kwargs"}:
        options["rollout_buffer_class"] = DelayedBuffer
        options["rollout_buffer_kwargs"] = {"delay": trained.delay}
    options = {"learning_rate": falling_rate, "n_epochs": 4, "gae_lambda": 0.9, **options}
    model = WarmedPPO(ClonedPolicy, env, policy_kwargs=architecture, **options)
    model.warmup = warmup
    _pass_outputs_through(trained, model.policy, env.action_space)
    return model


@torch.no_grad()
def _pass_outputs_through(trained: Model, actor: Any, space: spaces.Space) -> None:
    heads, layer = trained.network.heads, actor.action_net
    layer.weight.zero_()
    if isinstance(space, spaces.Box):
        for column, (mean, spread, _, _) in enumerate(heads.ranges):
            layer.weight[column, column], layer.bias[column] = spread, mean
            actor.log_std[column] = heads.log_spread(column).item() + math.log(spread)
        return
    layer.bias.fill_(_NEVER)
    row = 0
    for place, limit in zip(heads.places, class_limits(space), strict=True):
        if isinstance(space, spaces.MultiBinary):  # One logit a head: yes against no.
            if place.stop - place.start == 2:
                layer.weight[row, place], layer.bias[row] = torch.tensor([-1.0, 1.0]), 0
            row += 1
            continue
        for offset, output in enumerate(range(place.start, place.stop)):
            layer.weight[row + offset, output], layer.bias[row + offset] = 1, 0
        row += limit


def stored_clone(model: Any) -> tuple[dict[str, Any], bytes, Network]:
    """The document and the weights of the clone that ``model`` began as, and a network for them."""
    actor = getattr(model, "policy", None)
    if not isinstance(actor, ClonedPolicy):
        if isinstance(getattr(actor, "features_extractor", None), ClonedFeatures):
            raise ValueError(
                "This PPO is from an earlier rltoolkit, whose actor had layers that a Policy "
                "lacks. Play it with model.predict, or train a new one from policy.to_ppo(env)."
            )
        raise TypeError(
            "from_ppo takes the PPO that policy.to_ppo(env) made, or PPO.load(path) of it, not "
            f"this {type(model).__name__}."
        )
    cloned: Any = actor.clone.network
    network = copy.deepcopy(cloned).cpu().requires_grad_()
    return actor.stored[0], actor.stored[1].tobytes(), network


@torch.no_grad()
def teach(model: Any, clone: Model) -> None:
    """Change ``clone``, which ``model`` began as, by what that has learned."""
    actor, heads, player = model.policy, clone.network.heads, clone.player
    learned = actor.features_extractor.network.parameters()
    # The decoders' network may be from another epoch, and they read its hidden layer. So it moves
    # as the other did, and does not become it.
    for new, old, own in zip(
        learned, clone.network.parameters(), player.network.parameters(), strict=True
    ):
        own.copy_(new if own.equal(old) else own + (new.cpu() - old))
        old.copy_(new)
    if not heads.discrete and not actor.use_sde:
        for column, (_, spread, _, _) in enumerate(heads.ranges):
            heads.set_log_spread(column, actor.log_std[column].item() - math.log(spread))
    # Only guidance lets the network steer a decoder, and chunks have none.
    if not (player.sampling.guidance and heads.discrete):
        player.use(Sampling())
