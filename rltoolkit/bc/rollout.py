"""`rollout`: playing a policy in a Gymnasium environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import gymnasium
import numpy as np
import pandas as pd

from rltoolkit._progress import progress
from rltoolkit.bc.playing import Loop, make_env, policy_choice
from rltoolkit.bc.policy import Policy
from rltoolkit.environment import Scripted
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
        policy: a `Policy`, or a baseline: ``"random"``, or ``"scripted"`` where there is one.
        env: an environment, which is left open, or its id. See also `GameEnv`.
        seed: the first episode's; each later one takes the next.
        sample: as for `Policy.act`; by default the policy plays in its own way.
        max_steps: cut an episode here, in case the environment never does.
    """
    made = make_env(env)
    try:
        loop = Loop(made, policy.spec if isinstance(policy, Policy) else None)
        seeds = progress(range(seed, seed + episodes), "Playing", "episode")
        return Demos(
            [_play(loop, _begin(policy, loop, each, sample), each, max_steps) for each in seeds]
        )
    finally:
        if made is not env:
            made.close()


def _begin(policy: Player, loop: Loop, seed: int, sample: bool | None) -> Callable[[Loop], Any]:
    """Make the player ready for an episode, and return how it chooses."""
    space, inner = loop.env.action_space, loop.env.unwrapped
    if isinstance(policy, Policy):
        policy.reset(seed)
        return policy_choice(policy, sample)
    if policy == "random":
        space.seed(seed)
        return lambda _: space.sample()
    if policy == "scripted" and isinstance(inner, Scripted):
        return lambda _: inner.scripted_action()
    raise ValueError(
        "policy must be a Policy, 'random' or, where the environment has a scripted_action(), "
        f"'scripted': {policy!r}."
    )


def _play(loop: Loop, choose: Callable[[Loop], Any], seed: int, max_steps: int) -> Episode:
    loop.reset(seed, None if loop.game is None else {"record": True})
    rows = []
    rewards: list[float] = []
    while not loop.over and len(rewards) < max_steps:
        action = loop.decide(choose)
        if loop.game is None:
            rows.append((loop.state(), np.ravel(action)))
        rewards.append(loop.advance())
    episode = _plain_episode(loop.env, rows, rewards) if loop.game is None else loop.game.episode()
    episode.name = f"rollout {seed}"
    episode.meta |= {"return": sum(rewards), "seed": seed, "terminated": bool(loop.terminated)}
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
