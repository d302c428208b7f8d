"""`rollout`: playing episodes, many at once where that is safe, and keeping them."""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rltoolkit._progress import progress
from rltoolkit.bc.play.loop import ONLY, Env, Instances, Loop, Players, advance
from rltoolkit.bc.play.seat import Seat, decide, is_policy
from rltoolkit.dataset.arrays import Played, with_inferred_spec
from rltoolkit.dataset.inference import Hints
from rltoolkit.dataset.mapping import labels_in
from rltoolkit.dataset.naming import feature_names, named_like
from rltoolkit.dataset.plain_episodes import ActorSteps, plain_episode
from rltoolkit.dataset.spaces import columns_in
from rltoolkit.dataset.table import Table
from rltoolkit.episode import Demos, Episode

_MOST_TOGETHER, MOST_STEPS = 32, 100_000


def rollout(
    players: Players,
    env: Env,
    *,
    episodes: int = 10,
    seed: int = 0,
    sample: bool | None = True,
    max_steps: int = MOST_STEPS,
    options: Mapping[str, Any] | None = None,
) -> Demos:
    """Play, and return the episodes. Their `summary` has ``return``, ``seed`` and ``terminated``.

    With several agents, each is an ``actor`` and has its ``return_<agent>``. ``return`` is then
    their mean.

    Args:
        players: a `Policy`; a function from the environment's observation to its action; or a
            baseline: ``"random"``, or ``"scripted"`` where there is one. It takes every seat. Or a
            mapping from agents to such players. A policy has a memory for each of its seats, but a
            function is called as it is.
        env: a Gymnasium environment or a PettingZoo ``ParallelEnv``, which is left open; or an id;
            or a function that makes either. Given one of the last two, policies play up to 32
            episodes at once, unless a function plays too, or the environment's registration or
            ``metadata`` has ``nondeterministic``. See `GameEnv`.
        seed: the first episode's; each later one takes the next.
        sample: as for `Policy.act`.
        max_steps: cut an episode here, in case the environment never does.
        options: for each ``reset``, such as a recorded state to start from.
    """
    if max_steps < 1:
        raise ValueError(f"max_steps must be 1 or more, not {max_steps}.")
    asked = [Play(players, seed + n, dict(options or {}), record=True) for n in range(episodes)]
    with Instances(env) as instances:
        ended = progress(
            played(asked, instances, sample, max_steps), "Playing", "episode", episodes
        )
        kept = {play.seed: play.episode() for play in ended}
    return Demos([kept[each] for each in sorted(kept)])


def returns_of(players: Players, instances: Instances, seeds: range) -> list[Play]:
    """Each seed's episode in `rollout`, without the work of recording it."""
    ended = played([Play(players, seed) for seed in seeds], instances)
    return sorted(ended, key=lambda play: play.seed)


@dataclass
class _Taken:
    """One seat's steps, where no game records them."""

    frames: list[int] = field(default_factory=list)
    observations: list[Any] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


@dataclass(eq=False)
class Play:
    """One episode: asked for, under way, and then over. Its ``loop`` soon goes on to another.

    Attributes:
        returns: by agent, for those that have taken part.
    """

    players: Players
    seed: int
    options: dict[str, Any] = field(default_factory=dict)
    record: bool = False
    steps: int = 0
    returns: dict[Any, float] = field(default_factory=lambda: defaultdict(float))
    _taken: dict[Any, _Taken] = field(default_factory=lambda: defaultdict(_Taken))

    @property
    def mean_return(self) -> float:
        return sum(self.returns.values()) / max(len(self.returns), 1)

    @property
    def batchable(self) -> bool:
        """A player whose own code is called may keep one episode's state."""
        players = self.players.values() if isinstance(self.players, Mapping) else [self.players]
        own = [each for each in players if not isinstance(each, str)]
        return bool(own) and all(is_policy(each) and each.batchable for each in own)

    def begin(self, loop: Loop) -> None:
        self.loop, self._game = loop, next((seat.game for seat in loop.seats.values()), None)
        # A copy, since an environment may take a state from them and then change it.
        options = copy.deepcopy(self.options)
        options |= {"record": True} if self.record and self._game else {}
        loop.reset(self.seed, options or None)

    def keep_actions(self) -> None:
        """Call it before the loop advances, and `count_step` after."""
        self._kept = self.loop.playing if self.record and not self._game else {}
        for agent, seat in self._kept.items():
            taken = self._taken[agent]
            taken.frames.append(self.steps)
            taken.observations.append(copy.deepcopy(seat.observation))
            taken.actions.append(copy.deepcopy(seat.action))

    def count_step(self) -> None:
        self.steps += 1
        for agent, seat in self.loop.shown.items():
            self.returns[agent] += seat.reward
        for agent, seat in self._kept.items():
            self._taken[agent].rewards.append(seat.reward)

    def episode(self) -> Episode:
        loop = self.loop
        episode = self._game.episode() if self._game else self._plain_episode()
        ended = [agent for agent in self.returns if loop.seats[agent].terminated]
        episode.name = f"rollout {self.seed}"
        episode.meta |= {"return": self.mean_return, "seed": self.seed}
        episode.meta["terminated"] = len(ended) == len(self.returns)
        if loop.parallel:
            episode.meta |= {f"return_{agent}": total for agent, total in self.returns.items()}
            episode.meta["terminated_agents"] = list(map(str, ended))
        return episode

    def _plain_episode(self) -> Episode:
        env, seats = self.loop.env, self.loop.seats
        if not self._taken:
            raise ValueError(f"{env} had no agent after its reset, so there was nothing to play.")
        # A policy's come first, so that its spec is the episode's.
        agents = sorted(self._taken, key=lambda agent: seats[agent].policy is None)
        actors = {a: _steps_of(self._taken[a], seats[a], seats[agents[0]]) for a in agents}
        if self.loop.parallel:
            return plain_episode(str(env.unwrapped), "", {str(a): actors[a] for a in agents})
        game = env.spec.id if env.spec else type(env.unwrapped).__name__
        return plain_episode(game, "", {ONLY: actors[ONLY]})


def played(
    asked: Sequence[Play],
    instances: Instances,
    sample: bool | None = True,
    max_steps: int = MOST_STEPS,
) -> Iterator[Play]:
    """Each play as it ends. Its environment is left as it ended until the next is asked for."""
    loops: dict[int, Loop] = {}

    def seated(env: Any, players: Players) -> Loop:
        if (loop := loops.get(id(env))) is None or loop.players is not players:
            for seat in loop.seats.values() if loop else ():
                seat.leave()
            loop = loops[id(env)] = Loop(env, players)
        return loop

    for batchable, most in (True, _MOST_TOGETHER), (False, 1):
        chosen = [play for play in asked if play.batchable == batchable]
        idle, waiting = instances.up_to(min(len(chosen), most)), iter(chosen)
        going: list[Play] = []
        while True:
            for play in itertools.islice(waiting, len(idle)):
                play.begin(seated(idle.pop(), play.players))
                going.append(play)
            if not going:
                break
            while not (ended := [p for p in going if p.loop.over or p.steps >= max_steps]):
                decide([seat for play in going for seat in play.loop.playing.values()], sample)
                for play in going:
                    play.keep_actions()
                advance([play.loop for play in going])
                for play in going:
                    play.count_step()
            for play in ended:
                yield play
                play._taken.clear()
                idle.append(play.loop.env)
                going.remove(play)


def _steps_of(taken: _Taken, seat: Seat, first: Seat) -> ActorSteps:
    """Under its policy's names; or else its spaces', or those of the ``first`` seat's policy."""
    env, space = seat.env, getattr(seat.env, "observation_space", None)
    seen, done = Table.of(taken.observations, space), Table.of(taken.actions, env.action_space)
    if seat.policy:
        spec = seat.policy.spec
    else:
        # Many an environment works well although its space has the wrong shape.
        fits = space is not None and len(columns_in(space)) == len(seen.keys)
        hints = Hints(space if fits else None, env.action_space)
        (ordered,), spec = with_inferred_spec([Played("the rollout", seen, done)], hints)
        seen, done = ordered.observations, ordered.actions
        if first.policy and first.env.observation_space == space:
            spec = named_like(first.policy.spec, spec)
    columns = list(seen.select(feature_names(spec), "x").columns())
    if len(columns) != spec.width:
        columns = [columns[place] for place in spec.kept_columns]
    return ActorSteps(spec, taken.frames, columns, labels_in(done, spec), taken.rewards)
