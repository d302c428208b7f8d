"""A Stable-Baselines3 PPO that starts from a cloned policy."""

from __future__ import annotations

import copy
import math
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rltoolkit.bc.model import Model
from rltoolkit.bc.network import Network
from rltoolkit.bc.playing import DelayLine, Loop, make_env, moved_on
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


class _AsThePolicyPlays(gymnasium.Wrapper):
    """An environment at a policy's rate, with the history and delay that `Policy.act` keeps."""

    def __init__(self, loop: Loop, trained: Model) -> None:
        super().__init__(loop.env)
        self._loop, self._delay, self._history = loop, trained.delay, trained.history
        space: Any = loop.env.observation_space
        if loop.added_width:
            space = spaces.Box(-np.inf, np.inf, (space.low.size + loop.added_width,))
        self.observation_space = batch_space(space, self._history) if self._history > 1 else space

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._loop.reset(**arguments)
        return self._observation(forget=True), self._loop.info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        loop, delayed, reward = self._loop, self._actions.push(np.copy(action)), 0.0
        while True:
            loop.decide(lambda _: delayed)
            reward += loop.advance()
            if loop.due or loop.over:
                break
        return self._observation(loop.respawned), reward, loop.terminated, loop.truncated, loop.info

    def _observation(self, forget: bool) -> np.ndarray:
        if forget:
            self._actions: DelayLine[np.ndarray] = DelayLine(self._delay)
            self._window: np.ndarray | None = None
        self._window = moved_on(self._window, self._loop.state(), self._history)
        space: Any = self.observation_space
        return self._window.reshape(space.shape).astype(space.dtype)


def warm_start(trained: Model, env: gymnasium.Env | str, **options: Any) -> PPO:
    """``options`` go to ``PPO``."""
    spec = trained.spec
    if any(head.kind == "angle" for head in spec.heads):
        raise ValueError("PPO has no distribution for an angle. Clone with aim as bins.")
    loop = Loop(make_env(env), spec)
    space = loop.env.observation_space
    width = space.low.size + loop.added_width if isinstance(space, spaces.Box) else None
    if width not in (spec.width, spec.full_width):
        raise ValueError(f"The observations must be a Box of {spec.width} features, not {space}.")
    columns = range(spec.width) if width == spec.width else spec.kept_columns.tolist()
    env = _AsThePolicyPlays(loop, trained)
    architecture = {
        "features_extractor_class": ClonedFeatures,
        "features_extractor_kwargs": {
            "network": trained.network,
            "columns": list(columns),
            "history": trained.history,
        },
        "share_features_extractor": False,
        "net_arch": {"pi": [], "vf": [64, 64]},
        "ortho_init": False,  # It would overwrite the cloned weights.
    }
    architecture |= options.pop("policy_kwargs", {})
    options.setdefault("learning_rate", _LEARNING_RATE)
    model = PPO("MlpPolicy", env, policy_kwargs=architecture, **options)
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
