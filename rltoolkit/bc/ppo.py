"""A Stable-Baselines3 PPO that starts from a cloned policy."""

from __future__ import annotations

import copy
import math
from collections import deque
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rltoolkit.bc.network import Network
from rltoolkit.bc.policy import Policy
from rltoolkit.bc.rollout import fit_to_policy, make_env
from rltoolkit.dataset.arrays import class_limits

# The logit of a class that the environment has and the demonstrations never reached.
_NEVER = -30.0
# A tenth of PPO's usual rate: the critic starts untrained, and its noise would undo the cloning.
_LEARNING_RATE = 3e-5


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
        windows = observations.reshape(len(observations), self.history, -1)[..., self.columns]
        scaled = ((windows[:, -1] - self.centre) * self.gain).clamp(-10, 10)
        return torch.cat([self.network(windows), scaled], dim=1)


class _Delayed(gymnasium.Wrapper):
    """Applies each action ``delay`` steps late, as `Policy.act` does."""

    def __init__(self, env: gymnasium.Env, delay: int) -> None:
        super().__init__(env)
        self._decided: deque[Any] = deque(maxlen=delay + 1)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._decided.clear()
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._decided.append(np.copy(action)[()])
        return self.env.step(self._decided[0])


def warm_start(policy: Policy, env: gymnasium.Env | str, **options: Any) -> PPO:
    """``options`` go to ``PPO``. The environment is wrapped in the policy's delay and history."""
    env = make_env(env)
    if any(head.kind == "angle" for head in policy.spec.heads):
        raise ValueError("PPO has no distribution for an angle. Clone with aim as bins.")
    if fit_to_policy(policy, env) != 1:
        raise ValueError(f"Make the environment run at the policy's {policy.spec.fps:g} fps.")
    space, spec = env.observation_space, policy.spec
    if not isinstance(space, spaces.Box) or space.low.size not in (spec.width, spec.full_width):
        raise ValueError(f"The observations must be a Box of {spec.width} features, not {space}.")
    columns = range(spec.width) if space.low.size == spec.width else spec.kept_columns.tolist()
    if policy.delay:
        env = _Delayed(env, policy.delay)
    if policy.history > 1:
        env = gymnasium.wrappers.FrameStackObservation(env, policy.history)
    architecture = {
        "features_extractor_class": ClonedFeatures,
        "features_extractor_kwargs": {
            "network": policy.network,
            "columns": list(columns),
            "history": policy.history,
        },
        "share_features_extractor": False,
        "net_arch": {"pi": [], "vf": [64, 64]},
        "ortho_init": False,  # It would overwrite the cloned weights.
    }
    architecture |= options.pop("policy_kwargs", {})
    options.setdefault("learning_rate", _LEARNING_RATE)
    model = PPO("MlpPolicy", env, policy_kwargs=architecture, **options)
    _pass_outputs_through(policy, model.policy, env.action_space)
    return model


@torch.no_grad()
def _pass_outputs_through(policy: Policy, actor: Any, space: spaces.Space) -> None:
    heads, layer = policy.network.heads, actor.action_net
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
