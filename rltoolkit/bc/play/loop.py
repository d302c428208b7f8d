"""The one play loop, for one seat or many. PettingZoo's parallel API is its contract."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from rltoolkit.bc.play.seat import Player, Seat, checked_player, decide
from rltoolkit.environment import AgentView
from rltoolkit.episode import some_of

#: An environment, a Gymnasium id, or a function of no arguments that makes one.
Env: TypeAlias = gymnasium.Env | ParallelEnv | str | Callable[[], Any]
#: One player for every seat, or each agent's.
Players: TypeAlias = "Player | Mapping[Any, Player]"
#: The agent of a Gymnasium environment.
ONLY = 0


def is_parallel(env: Any) -> bool:
    return callable(getattr(env, "action_space", None))


def make_env(env: Env) -> Any:
    try:
        made = gymnasium.make(env) if isinstance(env, str) else env() if callable(env) else env
    except gymnasium.error.Error as error:
        raise ValueError(f"Cannot make the environment {env!r}: {error}") from error
    if isinstance(made, AECEnv):
        raise TypeError(
            f"{made} takes turns. Give its parallel_env, or pettingzoo.utils.aec_to_parallel(env)."
        )
    if not (hasattr(made, "step") and hasattr(made, "action_space")):
        raise TypeError(
            "env is a Gymnasium environment or its id, a PettingZoo ParallelEnv, or a function "
            f"that makes either, not {made!r}."
        )
    return made


class Instances(ExitStack):
    """An environment, and more of it where that is safe. On exit it closes those that it made."""

    def __init__(self, env: Env) -> None:
        super().__init__()
        self._source, self.first = env, make_env(env)
        self._made, spec = [self.first], getattr(self.first, "spec", None)
        # An object may have been changed since it was made, and its owner may be watching it.
        self._remade = not (
            self.first is env
            or getattr(spec, "nondeterministic", False)
            or getattr(self.first, "metadata", {}).get("nondeterministic")
            or getattr(self.first, "render_mode", None) == "human"
        )
        if self.first is not env:
            self.callback(self.first.close)

    def up_to(self, count: int) -> list[Any]:
        while self._remade and len(self._made) < count:
            try:
                another = make_env(self._source)
            except Exception:  # The first may hold a port, a window or a device for itself.
                another = self.first
            self._remade = another.unwrapped is not self.first.unwrapped
            if self._remade:
                self._made.append(another)
                self.callback(another.close)
        return self._made[:count]


def sides_of(agents: Iterable[Any]) -> list[list[Any]]:
    """Agents are named as in PettingZoo: ``red_0``, ``red_1``, ``blue_0``. If all have the same
    name but for the number, each is a side.
    """
    sides = defaultdict(list)
    for agent in (agents := list(agents)):
        sides[re.sub(r"[\W_]?\d+$", "", str(agent))].append(agent)
    return list(sides.values()) if len(sides) > 1 else [[agent] for agent in agents]


def check_agents(named: Iterable[Any], agents: list[Any], what: str) -> None:
    if unknown := [agent for agent in named if agent not in agents]:
        raise ValueError(
            f"{what} names {some_of(map(repr, unknown))}, but the environment's agents are "
            f"{some_of(map(repr, agents), 12)}."
        )


class Loop:
    """An environment with its players: `reset`, and then `decide` and `advance` until `over`.

    Attributes:
        seats: by agent. Those that ``possible_agents`` does not foretell come as they join.
        playing: the seats of the agents that are in the episode at present.
        shown: the seats that the last step gave a reward, those that just left included.
    """

    def __init__(self, env: Any, players: Players) -> None:
        self.env, self.players, self.parallel = env, players, is_parallel(env)
        self.seats: dict[Any, Seat] = {}
        # A wrapper or a subclass may have a step of its own, which a batch would pass over.
        own = "step_together" in vars(type(env)) and "step" not in getattr(env, "__dict__", ())
        self.step_together = env.step_together if own else _step_in_turn
        if not self.parallel:
            if isinstance(players, Mapping):
                raise ValueError(f"{env} has one seat, so give one player, and not a mapping.")
            self.seats[ONLY] = Seat(env, players)
            return
        agents = list(getattr(env, "possible_agents", ()))
        if agents and isinstance(players, Mapping):
            check_agents(players, agents, "players")
        for agent in agents:
            self._add_seat(agent)

    def _add_seat(self, agent: Any) -> Seat:
        player = self.players
        if isinstance(player, Mapping):
            if agent not in player:
                raise ValueError(f"players has nobody for {agent!r}. Give every agent a player.")
            player = checked_player(player[agent], f"The player of {agent!r}")
        try:
            self.seats[agent] = Seat(AgentView(self.env, agent), player, alone=False)
        except ValueError as error:
            raise ValueError(f"In the seat of {agent!r}: {error}") from None
        return self.seats[agent]

    @property
    def seat(self) -> Seat:
        """A Gymnasium environment's only one."""
        return self.seats[ONLY]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.begin(seed)
        self.show(*self.env.reset(seed=seed, options=options))

    def begin(self, seed: int | None) -> None:
        """Make the players ready for an episode. Each seat's draws have a seed of their own."""
        self._seed = seed
        self.playing: dict[Any, Seat] = {}
        for number, seat in enumerate(self.seats.values()):
            seat.begin(self._seed_of(number))

    def _seed_of(self, number: int) -> int | None:
        if self._seed is None or not self.parallel:
            return self._seed
        return int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])

    def show(self, observations: Any, infos: Any, *outcome: Any) -> None:
        """Give the seats a frame. ``outcome`` is a step's rewards, terminations and truncations."""
        if not self.parallel:
            self.seat.see(observations, infos, *outcome)
            ended = self.seat.terminated or self.seat.truncated
            self.shown, self.playing = self.seats, {} if ended else self.seats
            return
        self.shown, agents = dict(self.playing), self.env.agents
        for agent in agents:
            if agent not in self.seats:
                self._add_seat(agent).begin(self._seed_of(len(self.seats) - 1))
            self.shown[agent] = self.seats[agent]
        self.playing = {}
        for agent, seat in self.shown.items():
            given = [each.get(agent, 0) for each in outcome]
            seat.see(observations.get(agent, seat.observation), infos.get(agent, {}), *given)
            if agent in agents and not (seat.terminated or seat.truncated):
                self.playing[agent] = seat
            else:
                seat.waiting = True

    @property
    def over(self) -> bool:
        return not self.playing

    def decide(self) -> None:
        decide(self.playing.values())

    @property
    def actions(self) -> dict[Any, Any]:
        return {agent: seat.action for agent, seat in self.playing.items() if not seat.waiting}

    def advance(self) -> None:
        """Apply the seats' actions."""
        advance([self])


def advance(loops: Iterable[Loop]) -> None:
    """Apply each one's seats' actions. Environments that can be are stepped as one batch."""
    batches = defaultdict(list)
    for loop in loops:
        batches[loop.step_together].append(loop)
    for step_together, batch in batches.items():
        actions = [loop.actions if loop.parallel else loop.seat.action for loop in batch]
        results = step_together([loop.env for loop in batch], actions)
        for loop, (observations, *outcome, infos) in zip(batch, results, strict=True):
            loop.show(observations, infos, *outcome)


def _step_in_turn(envs: Sequence[Any], actions: Sequence[Any]) -> Iterator[Any]:
    return (env.step(action) for env, action in zip(envs, actions, strict=True))
