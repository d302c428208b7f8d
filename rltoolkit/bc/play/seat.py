"""`Seat`: a player in one agent's place. Scripted play through it loads no torch."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeGuard

import numpy as np

from rltoolkit.dataset.compatibility import check_features
from rltoolkit.dataset.mapping import Actions, labels_in, state_in
from rltoolkit.dataset.naming import ARRAYS
from rltoolkit.dataset.table import Table
from rltoolkit.dataset.tracks import added_features, added_groups
from rltoolkit.environment import GameEnv, HasMenus, Scripted, ShowsPresent, TakesDelay, as_game_env
from rltoolkit.game import AddedGroup
from rltoolkit.spec import Spec

if TYPE_CHECKING:
    from rltoolkit.bc.policy import Policy

Player: TypeAlias = "Policy | Callable[[Any], Any] | Literal['random', 'scripted']"


def is_policy(player: Any) -> TypeGuard[Policy]:
    return hasattr(player, "act") and isinstance(getattr(player, "spec", None), Spec)


def checked_player(player: Any, name: str = "A player") -> Player:
    baseline = isinstance(player, str) and player in ("scripted", "random")
    if baseline or is_policy(player) or callable(player):
        return player
    if hasattr(player, "rollout_buffer"):
        raise ValueError("To play a Stable-Baselines3 PPO, pass Policy.from_ppo(model).")
    raise ValueError(
        f"{name} must be a Policy, a function from observation to action, 'random' or 'scripted', "
        f"not {player!r}. Open a saved policy with load_policy."
    )


class Fit:
    """An environment, or one agent's view of it, checked against a policy and adapted to it.

    Attributes:
        actions: turns the policy's labels into the environment's actions.
        frames: how many of the environment's steps make one of the policy's.
        presses: for each head, whether it lasts only for the first of those.
    """

    def __init__(self, env: Any, spec: Spec) -> None:
        self._env, self._spec, self._game = env, spec, as_game_env(env)
        self.frames, self.presses = 1, [False] * len(spec.heads)
        self.added: tuple[AddedGroup, ...] = ()
        if self._game is not None and spec.game != ARRAYS:
            self._adapt(self._game, spec)
        self.actions = Actions(spec, env.action_space)

    def _adapt(self, game: GameEnv, spec: Spec) -> None:
        if game.feature_spec.game == spec.game:
            game.adapt(spec)
            self.added = added_groups(spec)
        offered = game.feature_spec
        groups = (*offered.groups, *(added.group for added in self.added))
        check_features(spec, replace(offered, groups=groups), "this environment", live=True)
        if self.added and not isinstance(game, ShowsPresent):
            raise ValueError("The policy has added features, so the environment needs present().")
        frames = offered.fps / spec.fps if offered.fps and spec.fps else 1
        if frames != round(frames):
            raise ValueError(
                f"The policy acts {spec.fps:g} times a second, so the environment's "
                f"{offered.fps:g} fps must be a multiple of that."
            )
        self.frames, self.presses = round(frames), [head.press for head in offered.heads]

    def state(self, observation: Any) -> np.ndarray:
        """(D,) float32: the present observation as the policy's features, and any added ones."""
        if isinstance(observation, np.ndarray) and observation.dtype == np.float32:
            state = observation.ravel()
        else:
            space = getattr(self._env, "observation_space", None)
            state = state_in(observation, self._spec, space)
        if not self.added:
            return state
        assert isinstance(self._game, ShowsPresent)
        episode, actor = self._game.present()
        return np.append(state, added_features(episode, actor, [episode.first_frame], self.added))


class Seat:
    """It is shown each frame with `see`. When it is `due`, `decide` or `take` sets its ``action``.

    A policy's decision is held for as many frames as make one of its steps.

    Args:
        env: a Gymnasium environment, or an `AgentView`.
        alone: whether nobody else plays. A policy with code of its own is then not copied.

    Attributes:
        observation, info, reward, terminated, truncated: as the environment last gave them.
        policy: the seat's own copy, which shares the weights; None for any other player.
        waiting: whether the environment takes no action from it at present.
        respawned: whether a new life has begun since the last decision. A policy then forgets the
            past, since no training example reaches across a death.
    """

    policy: Policy | None = None
    fit: Fit

    def __init__(self, env: Any, player: Player, alone: bool = True) -> None:
        self.env, self.game, self.player = env, as_game_env(env), checked_player(player)
        self.batched = is_policy(player) and player.batchable
        self._offered = self.game and self.game.feature_spec
        if is_policy(player):
            self.fit, shares_delay = Fit(env, player.spec), isinstance(self.game, TakesDelay)
            in_person = alone and not (self.batched or shares_delay)
            self.policy = player if in_person else copy.copy(player)
            if isinstance(self.game, TakesDelay):
                self.game.take_delay(player.delay * self.fit.frames)
                self.policy.delay = 0
        elif player == "scripted" and not isinstance(env.unwrapped, Scripted):
            raise ValueError("'scripted' needs an environment with a scripted_action().")
        elif player == "random":  # Agents may share a space, and each needs draws of its own.
            self._space = copy.deepcopy(env.action_space)
        if isinstance(self.game, HasMenus):
            self.game.take_chooser(self.policy and self.policy.choose)

    def begin(self, seed: int | None) -> None:
        """Make ready for an episode. Without a seed, the player's draws go on."""
        if self.policy:
            self.policy.reset(seed)
        elif self.player == "random" and seed is not None:
            self._space.seed(seed)
        self.observation: Any = None
        self.action: Any = None
        self.info: dict[str, Any] = {}
        self.terminated = self.truncated = self.respawned = False
        self.reward, self._frames_left, self.waiting = 0.0, 0, True

    def leave(self) -> None:
        """Undo what was adapted to this player, before another takes the seat."""
        if self.game and self._offered and self.policy:
            self.game.adapt(self._offered)

    def see(
        self,
        observation: Any,
        info: dict[str, Any],
        reward: float = 0.0,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        self.observation, self.info, self.reward = observation, info, float(reward)
        self.terminated, self.truncated = bool(terminated), bool(truncated)
        self.waiting = self.terminated or self.truncated
        if self.game is not None:
            self.waiting |= bool(info.get("waiting"))
            self.respawned |= bool(info.get("respawned"))
        self._frames_left = 0 if self.respawned or self.waiting else max(self._frames_left - 1, 0)
        if self._frames_left:
            self.action = self.fit.actions(np.where(self.fit.presses, 0, self._labels))

    @property
    def due(self) -> bool:
        """Whether this frame needs a new decision."""
        return not (self._frames_left or self.waiting)

    def state(self) -> np.ndarray:
        return self.fit.state(self.observation)

    def take(self, labels: np.ndarray) -> None:
        """A policy's decision, with a label for each head."""
        self._labels, self._frames_left, self.respawned = labels, self.fit.frames, False
        self.action = self.fit.actions(labels)

    def choose(self, sample: bool | None) -> None:
        """Decide without the others."""
        if policy := self.policy:
            action = policy.act(self.state().copy(), sample=sample)
            self.take(labels_in(Table.of([action], policy.action_space), policy.spec)[0])
            return
        if callable(self.player):
            self.action = self.player(self.observation)
        elif self.player == "random":
            self.action = self._space.sample()
        else:
            self.action = self.env.unwrapped.scripted_action()
        self._frames_left, self.respawned = 1, False


def decide(seats: Iterable[Seat], sample: bool | None = True) -> None:
    """Set the action of each seat that is due one. Those that share a policy make one batch."""
    batches = defaultdict(list)
    for seat in seats:
        if not seat.due:
            continue
        if seat.respawned and seat.policy:
            seat.policy.reset()
        if seat.batched:
            batches[id(seat.player)].append(seat)
        else:
            seat.choose(sample)
    for batch in batches.values():
        from rltoolkit.bc.past import act_together

        policies: Any = [seat.policy for seat in batch]
        chosen = act_together(policies, np.array([seat.state() for seat in batch]), sample)
        for seat, labels in zip(batch, chosen, strict=True):
            seat.take(labels)
