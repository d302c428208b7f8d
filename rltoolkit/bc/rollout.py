"""`rollout`: playing a policy in a Gymnasium environment."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, Literal

import gymnasium
import numpy as np
import pandas as pd
from gymnasium import spaces

from rltoolkit._progress import progress
from rltoolkit.bc.policy import Policy, check_features
from rltoolkit.dataset.arrays import ARRAYS, class_limits
from rltoolkit.episode import Demos, Episode

Player = Policy | Literal["random", "scripted"]


def rollout(
    policy: Player,
    env: gymnasium.Env | str,
    *,
    episodes: int = 10,
    seed: int = 0,
    sample: bool | None = None,
    max_steps: int = 100_000,
) -> Demos:
    """Play, and return the episodes. Their `summary` has ``return``, ``seed`` and ``terminated``.

    Args:
        policy: a `Policy`, or a baseline: ``"random"``, or ``"scripted"`` in our environments.
        env: an environment, which is left open, or its id.
        seed: the first episode's; each later one takes the next.
        sample: as for `Policy.act`; by default the policy plays in its own way.
        max_steps: cut an episode here, in case the environment never does.
    """
    made = make_env(env)
    try:
        begin = _player(policy, made, sample)
        seeds = progress(range(seed, seed + episodes), "Playing", "episode")
        return Demos([_play(made, begin(each), each, max_steps) for each in seeds])
    finally:
        if made is not env:
            made.close()


def make_env(env: gymnasium.Env | str) -> gymnasium.Env:
    try:
        return gymnasium.make(env) if isinstance(env, str) else env
    except gymnasium.error.Error as error:
        raise ValueError(f"Cannot make the environment {env!r}: {error}") from error


def fit_to_policy(policy: Policy, env: gymnasium.Env) -> int:
    """Show ``env`` as the policy knows it, check that they fit, and return its steps per act."""
    game: Any = env.unwrapped
    steps = 1.0
    if hasattr(game, "feature_spec") and policy.spec.game != ARRAYS:
        if game.feature_spec.game == policy.spec.game:
            game.adapt(policy.spec)
        check_features(policy.spec, game.feature_spec, "this environment", live=True)
        steps = game.feature_spec.fps / (policy.spec.fps or game.feature_spec.fps)
        if steps != round(steps):
            raise ValueError(
                f"The policy acts {policy.spec.fps:g} times a second, so the environment's "
                f"{game.feature_spec.fps:g} fps must be a multiple of that."
            )
    space, heads = env.action_space, policy.spec.heads
    if isinstance(space, spaces.Box):
        fits = space.low.size == len(heads) and not policy.network.heads.discrete
    else:
        limits = class_limits(space)
        fits = len(limits) == len(heads) and all(
            head.discrete and head.size <= limit for head, limit in zip(heads, limits, strict=True)
        )
    if not fits:
        raise ValueError(f"The environment's actions, {space}, do not fit {policy.spec!r}.")
    return round(steps)


def _player(
    policy: Player, env: gymnasium.Env, sample: bool | None
) -> Callable[[int], Callable[..., Any]]:
    """A function from an episode's seed to that episode's function from observation to action."""
    space = env.action_space
    if policy == "random":

        def begin_random(seed: int) -> Callable[..., Any]:
            space.seed(seed)
            return lambda _: space.sample()

        return begin_random
    if policy == "scripted" and hasattr(env.unwrapped, "scripted_action"):
        game: Any = env.unwrapped
        return lambda _: lambda _: game.scripted_action()
    if not isinstance(policy, Policy):
        raise ValueError(
            f"policy must be a Policy, 'random' or, in our environments, 'scripted': {policy!r}."
        )
    hold = fit_to_policy(policy, env)
    presses = np.array([head.press for head in policy.spec.heads])

    def begin(seed: int) -> Callable[..., Any]:
        policy.reset(seed)
        steps = itertools.count()
        decided: Any = None

        def act(observation: Any) -> Any:
            nonlocal decided
            if next(steps) % hold:
                return _in_space(np.where(presses, 0, decided), env.action_space)
            decided = policy.act(_flat(observation, env), sample=sample)
            return _in_space(decided, env.action_space)

        return act

    return begin


def _flat(observation: Any, env: gymnasium.Env) -> np.ndarray:
    if isinstance(observation, dict):
        space: Any = env.observation_space
        return np.concatenate(
            [np.ravel(observation[key]) for key in space.spaces], dtype=np.float32
        )
    return np.array(observation, np.float32).reshape(-1)


def _in_space(action: Any, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(np.ravel(action)[0])
    shaped = np.asarray(action, space.dtype).reshape(space.shape or ())
    return shaped.clip(space.low, space.high) if isinstance(space, spaces.Box) else shaped


def _play(env: gymnasium.Env, act: Callable[..., Any], seed: int, max_steps: int) -> Episode:
    game: Any = env.unwrapped
    records_itself = hasattr(game, "feature_spec")
    observation, _ = env.reset(seed=seed, options={"record": True} if records_itself else None)
    rows = []
    rewards: list[float] = []
    terminated = truncated = False
    while not (terminated or truncated or len(rewards) >= max_steps):
        action = act(observation)
        if not records_itself:
            rows.append((_flat(observation, env), np.ravel(action)))
        observation, reward, terminated, truncated, _ = env.step(action)
        rewards.append(float(reward))
    episode = game.episode() if records_itself else _plain_episode(env, rows, rewards)
    episode.name = f"rollout {seed}"
    episode.meta |= {"return": sum(rewards), "seed": seed, "terminated": bool(terminated)}
    return episode


def _plain_episode(
    env: gymnasium.Env, rows: list[tuple[np.ndarray, np.ndarray]], rewards: list[float]
) -> Episode:
    """Its steps have ``observation0``..., and ``action`` or ``action0``..."""
    columns: dict[str, Any] = {"frame": np.arange(len(rows)), "actor": 0, "duration": 1}
    columns["reward"] = rewards
    for stem, values in zip(("observation", "action"), zip(*rows, strict=True), strict=True):
        table = np.stack(values).T
        columns |= {f"{stem}{n if len(table) > 1 else ''}": each for n, each in enumerate(table)}
    game = env.spec.id if env.spec else type(env.unwrapped).__name__
    return Episode(game, "", frames=len(rows), fps=None, steps=pd.DataFrame(columns))
