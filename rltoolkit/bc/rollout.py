"""`rollout`: playing a policy in a Gymnasium environment."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium
import numpy as np

from rltoolkit._progress import progress
from rltoolkit.bc.past import Past, act_together, kept_features
from rltoolkit.bc.play import Loop, make_env, policy_choice
from rltoolkit.bc.policy import Policy
from rltoolkit.dataset.arrays import Played, with_inferred_spec
from rltoolkit.dataset.inference import Hints
from rltoolkit.dataset.mapping import labels_in
from rltoolkit.dataset.naming import feature_names
from rltoolkit.dataset.plain_episodes import plain_episode
from rltoolkit.dataset.spaces import columns_in
from rltoolkit.dataset.table import Table
from rltoolkit.environment import Scripted
from rltoolkit.episode import Demos, Episode
from rltoolkit.spec import Spec

Player = Policy | Callable[[Any], Any] | Literal["random", "scripted"]

_MOST_TOGETHER, _MOST_STEPS = 32, 100_000
_OWN_METHODS = {"act": Policy.act, "reset": Policy.reset}


def rollout(
    policy: Player,
    env: gymnasium.Env | str,
    *,
    episodes: int = 10,
    seed: int = 0,
    sample: bool | None = True,
    max_steps: int = _MOST_STEPS,
    options: Mapping[str, Any] | None = None,
) -> Demos:
    """Play, and return the episodes. Their `summary` has ``return``, ``seed`` and ``terminated``.

    Args:
        policy: a `Policy`; a function from the environment's observation to its action; or a
            baseline: ``"random"``, or ``"scripted"`` where there is one.
        env: an environment, which is left open, or its id. Given an id, a `Policy` plays up to 32
            episodes at once, unless the id is registered as ``nondeterministic``. See `GameEnv`.
        seed: the first episode's; each later one takes the next.
        sample: as for `Policy.act`.
        max_steps: cut an episode here, in case the environment never does.
        options: for each ``reset``, such as a recorded state to start from.
    """
    if max_steps < 1:
        raise ValueError(f"max_steps must be 1 or more, not {max_steps}.")
    spec, seeds = policy.spec if isinstance(policy, Policy) else None, range(seed, seed + episodes)
    with Instances(env) as instances:
        plays = _plays(policy, instances, seeds, sample, max_steps, True, options)
        played = {
            play.seed: play.episode(spec)
            for play in progress(plays, "Playing", "episode", episodes)
        }
    return Demos([played[each] for each in sorted(played)])


def rewards_of(policy: Player, instances: Instances, seeds: range) -> list[list[float]]:
    """Those of each seed's episode in `rollout`, without the work of recording it."""
    played = {p.seed: p.rewards for p in _plays(policy, instances, seeds, True, _MOST_STEPS, False)}
    return [played[seed] for seed in seeds]


class Instances(ExitStack):
    """An environment, and more of it where that is safe. On exit it closes those that it made."""

    def __init__(self, env: gymnasium.Env | str) -> None:
        super().__init__()
        self._id, self.first = env, make_env(env)
        self._made, spec = [self.first], self.first.spec
        # An object may have been changed since it was made, and its owner may be watching it.
        self._remade = (
            isinstance(env, str)
            and spec is not None
            and not spec.nondeterministic
            and self.first.render_mode != "human"
        )
        if self.first is not env:
            self.callback(self.first.close)

    def up_to(self, count: int) -> list[gymnasium.Env]:
        while self._remade and len(self._made) < count:
            try:
                another = make_env(self._id)
            except Exception:  # The first may hold a port, a window or a device for itself.
                another = self.first
            self._remade = another.unwrapped is not self.first.unwrapped
            if self._remade:
                self._made.append(another)
                self.callback(another.close)
        return self._made[:count]


@dataclass
class Play:
    """An episode under way. Observations and actions are kept only where no game records them."""

    loop: Loop
    seed: int
    rewards: list[float] = field(default_factory=list)
    observations: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    past: Past | None = None

    def step(self, choose: Callable[[Loop], Any], record: bool) -> None:
        action = self.loop.decide(choose)
        if record and self.loop.game is None:
            self.observations.append(copy.deepcopy(self.loop.observation))
            self.actions.append(copy.deepcopy(action))
        self.rewards.append(self.loop.advance())

    def episode(self, spec: Spec | None) -> Episode:
        """Ask for it before the loop begins another."""
        loop, rewards = self.loop, self.rewards
        episode = _plain_episode(self, spec) if loop.game is None else loop.game.episode()
        episode.name = f"rollout {self.seed}"
        ended = bool(loop.terminated)
        episode.meta |= {"return": sum(rewards), "seed": self.seed, "terminated": ended}
        return episode


def _plays(
    policy: Player,
    instances: Instances,
    seeds: range,
    sample: bool | None,
    max_steps: int,
    record: bool,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Play]:
    """Each seed's play, as it ends. An instance then begins the next seed."""
    spec, batched = policy.spec if isinstance(policy, Policy) else None, can_batch(policy)
    width = int(np.clip(len(seeds), 1, _MOST_TOGETHER)) if batched else 1
    idle, waiting = [Loop(env, spec) for env in instances.up_to(width)], iter(seeds)
    if spec is not None:
        policy = [loop.sharing_delay(policy) for loop in idle][0]  # noqa: RUF015 (each is told)
    playing: list[Play] = []
    while True:
        for seed in itertools.islice(waiting, len(idle)):
            playing.append(Play(loop := idle.pop(), seed))
            if not batched:
                choose = _begin(policy, loop, seed, sample)
            # A copy, since an environment may take a state from them and then change it.
            given = copy.deepcopy(dict(options or {}))
            given |= {"record": True} if record and loop.game is not None else {}
            loop.reset(seed, given or None)
        if not playing:
            return
        while not (ended := [p for p in playing if p.loop.over or len(p.rewards) >= max_steps]):
            if batched:
                choose = decide_together(policy, playing, sample)
            for play in playing:
                play.step(choose, record)
        yield from ended
        idle += [play.loop for play in ended]
        playing = [play for play in playing if play.loop not in idle]


def can_batch(policy: Player) -> bool:
    """False for a player whose own code must be called, which keeps one episode's state."""
    return isinstance(policy, Policy) and all(
        getattr(policy, name) == method.__get__(policy) for name, method in _OWN_METHODS.items()
    )


def decide_together(
    policy: Any, plays: Sequence[Play], sample: bool | None = True
) -> Callable[[Loop], Any]:
    """The ``choose`` of every loop that is due a decision."""
    loops, pasts = [], []
    for play in plays:
        if play.past is None or play.loop.respawned:
            random = play.past.random if play.past else np.random.default_rng(play.seed)
            play.past = Past(policy.model, policy.delay, policy.history, random)
        if play.loop.due:
            loops.append(play.loop)
            pasts.append(play.past)
    actions: dict[Loop, np.ndarray] = {}
    if loops:
        states = kept_features(policy.spec, np.array([loop.state() for loop in loops]))
        chosen = act_together(policy.model, policy.guidance, pasts, states, sample)
        actions = dict(zip(loops, chosen, strict=True))
    return actions.__getitem__


def _begin(policy: Player, loop: Loop, seed: int, sample: bool | None) -> Callable[[Loop], Any]:
    """Make the player ready for an episode, and return how it chooses."""
    space, inner = loop.env.action_space, loop.env.unwrapped
    if isinstance(policy, Policy):
        policy.reset(seed)
        return policy_choice(policy, sample)
    if callable(policy):
        return lambda _: policy(loop.observation)
    if policy == "random":
        space.seed(seed)
        return lambda _: space.sample()
    if policy == "scripted" and isinstance(inner, Scripted):
        return lambda _: inner.scripted_action()
    if hasattr(policy, "rollout_buffer"):
        raise ValueError("To play a Stable-Baselines3 PPO, pass Policy.from_ppo(model).")
    raise ValueError(
        "policy must be a Policy, a function from observation to action, 'random' or, where the "
        f"environment has a scripted_action(), 'scripted': {policy!r}."
    )


def _plain_episode(play: Play, spec: Spec | None) -> Episode:
    """Under the names of the policy's ``spec``, or else of the environment's spaces."""
    env = play.loop.env
    space = getattr(env, "observation_space", None)
    seen, done = Table.of(play.observations, space), Table.of(play.actions, env.action_space)
    if spec is None:
        # Many an environment works well although its space has the wrong shape.
        fits = space is not None and len(columns_in(space)) == len(seen.keys)
        hints = Hints(space if fits else None, env.action_space)
        (played,), spec = with_inferred_spec([Played("the rollout", seen, done)], hints)
        seen, done = played.observations, played.actions
    columns = list(seen.select(feature_names(spec), "x").columns())
    if len(columns) != spec.width:
        columns = [columns[place] for place in spec.kept_columns]
    game = env.spec.id if env.spec else type(env.unwrapped).__name__
    return plain_episode(game, "", spec, columns, labels_in(done, spec), play.rewards)
