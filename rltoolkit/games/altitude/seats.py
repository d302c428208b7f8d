"""Policies in the seats of a match that something else steps: the stand-in, or a bot server."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np

from rltoolkit.bc.play import Loop, policy_choice
from rltoolkit.episode import Episode
from rltoolkit.games.altitude.features import FEATURES
from rltoolkit.games.altitude.live import present_of
from rltoolkit.games.altitude.schema import TICKS_PER_SECOND
from rltoolkit.spec import Spec

#: A `Policy`, a function from an observation to an action, ``"scripted"`` or ``"random"``.
Player = Any

# Each head's classes count up from its first bit of `Controls`: 1 is left and 2 is right, say.
_FIRST_BITS = (0, 2, 4, 5, 6)
_SIZES = [head.size for head in FEATURES.heads]
_KEYS = {
    action: sum(choice << bit for choice, bit in zip(action, _FIRST_BITS, strict=True))
    for action in itertools.product(*map(range, _SIZES))
}
_ACTIONS = {keys: action for action, keys in _KEYS.items()}


def keys_of(action: Any) -> int:
    """The `Controls` bits of an action."""
    choices = np.asarray(action)
    keys = _KEYS.get(tuple(choices.tolist())) if choices.ndim == 1 else None
    if keys is None:
        raise ValueError(f"The action {action!r} is not in MultiDiscrete({_SIZES}).")
    return keys


class Seats(Protocol):
    """A match as its pilots see it. A seat is a position among its pilots or bots."""

    def flying(self, seat: int, /) -> bool: ...
    def observation(self, seat: int, on_screen: bool, /) -> np.ndarray: ...
    def script(self, seat: int, /) -> int: ...
    def wire_id(self, seat: int, /) -> int: ...
    def opening_update(self) -> bytes: ...


class Cockpit(gymnasium.Env[np.ndarray, np.ndarray]):
    """What one seat of a match shows and takes."""

    def __init__(self, seat: int) -> None:
        self._seat = seat
        self.feature_spec = Spec(
            "altitude",
            FEATURES.version,
            FEATURES.groups,
            FEATURES.heads,
            fps=TICKS_PER_SECOND,
            view={"on_screen": True},
        )
        # Nothing is clipped, but no feature comes near this, even on a far larger map.
        shape = (self.feature_spec.full_width,)
        self.observation_space = gymnasium.spaces.Box(-1000, 1000, shape, np.float32)
        self.action_space = gymnasium.spaces.MultiDiscrete(_SIZES)

    def adapt(self, spec: Spec) -> None:
        """Show the world as it was shown to the policy with this ``spec``."""
        view = {"on_screen": bool(spec.view.get("on_screen", True))}
        self.feature_spec = dataclasses.replace(self.feature_spec, view=view)

    def _started(self) -> Seats:
        raise NotImplementedError

    def _observation(self) -> np.ndarray:
        return self._started().observation(self._seat, self.feature_spec.view["on_screen"])

    def scripted_action(self) -> np.ndarray:
        """What the scripted pilot would do in this seat."""
        return np.array(_ACTIONS[self._started().script(self._seat)], np.int64)

    def present(self) -> tuple[Episode, Any]:
        """This tick as an episode, and this seat's actor in it."""
        match = self._started()
        return present_of(match.opening_update(), match.wire_id(self._seat))

    def episode(self) -> Episode:
        raise NotImplementedError


def check_player(player: Player, name: str) -> Player:
    baseline = isinstance(player, str) and player in ("scripted", "random")
    if not (baseline or _is_policy(player) or callable(player)):
        raise ValueError(
            f"{name} must be a Policy, a function, 'scripted' or 'random', not {player!r}. "
            "Open a saved policy with load_policy."
        )
    return player


def _is_policy(player: Player) -> bool:
    """Told without importing `Policy`, and so torch, which scripted play does not need."""
    return hasattr(player, "act") and isinstance(getattr(player, "spec", None), Spec)


class _Flown(Cockpit):
    """A seat with a player in it. The play loop sees it as an environment of its own.

    Attributes:
        batched: whether its policy can decide for many seats at once. Otherwise ``choose`` decides.
    """

    def __init__(self, seat: int, player: Player) -> None:
        super().__init__(seat)
        self.player = player
        self.loop = Loop(self, player.spec if _is_policy(player) else None)

    def begin(self, match: Seats, seed: int) -> None:
        self._match, self._new_life = match, True
        self.choose = self._chooser(seed)
        self.batched = False
        if _is_policy(self.player):
            from rltoolkit.bc.rollout import Play, can_batch

            self.batched, self.play = can_batch(self.player), Play(self.loop, seed)

    def _chooser(self, seed: int) -> Callable[[Loop], Any]:
        player = self.player
        if _is_policy(player):
            own = copy.copy(player)  # It shares the weights, and `reset` gives it its own memory.
            own.reset(seed)
            return policy_choice(own)
        if callable(player):
            return lambda loop: player(loop.observation)
        self.action_space.seed(seed)
        act = self.action_space.sample if player == "random" else self.scripted_action
        return lambda _: act()

    def _started(self) -> Seats:
        return self._match

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """The match has already been stepped with this action."""
        return self._observation(), 0.0, False, False, {}

    def look(self) -> bool:
        """Show the loop this tick, and say whether the seat has a plane."""
        flying = self._match.flying(self._seat)
        if flying and self._new_life:
            self.loop.resume(self._observation(), {}, respawned=True)
        elif flying:
            self.loop.advance()
        self._new_life = not flying
        return flying


class Crew:
    """Players by seat. A policy that does not fit the game is refused here."""

    def __init__(self, players: Mapping[int, Player]) -> None:
        self.seats = {seat: _Flown(seat, player) for seat, player in players.items()}

    def begin(self, match: Seats, seed: int | None) -> None:
        for number, seat in self.seats.items():
            entropy = None if seed is None else [seed, number]
            seat.begin(match, int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def keys(self) -> dict[int, int]:
        """Each seat's `Controls` for the match's next step. Ask once a tick."""
        return keys_together([self])[0] if self.seats else {}


def keys_together(crews: Sequence[Crew]) -> list[dict[int, int]]:
    """`Crew.keys` of several matches. Seats that share a policy make one batch, as in `rollout`."""
    flying = [seat for crew in crews for seat in crew.seats.values() if seat.look()]
    choosers, batches = {seat: seat.choose for seat in flying}, defaultdict(list)
    for seat in flying:
        if seat.batched:
            batches[id(seat.player)].append(seat)
    for batch in batches.values():
        from rltoolkit.bc.rollout import decide_together

        choose = decide_together(batch[0].player, [seat.play for seat in batch])
        choosers |= dict.fromkeys(batch, choose)
    keys = {seat: keys_of(seat.loop.decide(choose)) for seat, choose in choosers.items()}
    return [{number: keys.get(seat, 0) for number, seat in crew.seats.items()} for crew in crews]
