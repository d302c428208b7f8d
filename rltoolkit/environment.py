"""`GameEnv`: what an environment tells the package about its game."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

from rltoolkit.episode import Episode
from rltoolkit.spec import Spec


@runtime_checkable
class GameEnv(Protocol):
    """A Gymnasium environment whose observations are a `Game`'s features, every group included.

    Any environment can be played. One with these three members is also checked against the policy,
    is played at the policy's rate, and gives episodes with the game's own tables. It need not
    inherit from this class.

    If a ``step`` ends one life and begins the next, its ``info`` has ``"respawned": True``.

    Four more methods are optional. ``scripted_action()`` gives a scripted player's action, for
    ``rollout("scripted", env)``. ``present()`` gives the present frame as an `Episode`, and the
    agent's ``actor`` in it, for a policy with features from `Game.with_group`. An environment
    that runs in real time has ``take_delay(steps)``, after which it applies each action that many
    of its steps late. The policy then hands over each decision at once. One with menus
    has ``take_chooser(choose)``, and is given `Policy.choose`, or None for any other player.

    Any environment's class may have a static ``step_together(envs, actions)``, which lists what
    each one's ``step`` would give. Episodes that are played at once are then stepped with one call,
    unless a wrapper or a subclass stands in between.

    A PettingZoo ``ParallelEnv`` can be one too. ``feature_spec`` is then a method, as its spaces
    are, and it, ``adapt``, ``scripted_action`` and ``present`` take the ``agent`` by keyword. An
    agent that has left cannot come back, so one between two lives stays, with ``"waiting": True``
    in its ``info``. It is given no action.
    """

    @property
    def feature_spec(self) -> Spec:
        """The meaning of its observations and actions, with ``fps`` as its steps a second."""

    def adapt(self, spec: Spec) -> None:
        """Show the world as ``spec.view`` says, and take actions as ``spec.heads`` do, if it can.

        It is called before ``reset``. Whatever still differs is refused afterwards.
        """

    def episode(self) -> Episode:
        """The play since a ``reset`` with ``options={"record": True}``.

        If others play too, its ``meta["agent"]`` is the agent's ``actor``.
        """


@runtime_checkable
class Scripted(Protocol):
    def scripted_action(self) -> Any: ...


@runtime_checkable
class ShowsPresent(Protocol):
    def present(self) -> tuple[Episode, Any]: ...


@runtime_checkable
class TakesDelay(Protocol):
    def take_delay(self, steps: int) -> None: ...


@runtime_checkable
class HasMenus(Protocol):
    def take_chooser(self, choose: Callable[[Sequence[str]], int] | None) -> None: ...


class AgentView:
    """One agent's spaces in a ``ParallelEnv``, and whatever that has of a `GameEnv`."""

    def __init__(self, env: Any, agent: Any) -> None:
        self._env, self._agent, inner = env, agent, env.unwrapped
        self.unwrapped = self
        for name in "scripted_action", "present":
            if hasattr(inner, name):
                setattr(self, name, partial(getattr(inner, name), agent=agent))
        if hasattr(inner, "feature_spec"):
            if not all(
                callable(getattr(inner, n, None)) for n in ("feature_spec", "adapt", "episode")
            ):
                raise TypeError(
                    f"{inner} has a feature_spec, so it needs the methods feature_spec(agent), "
                    "adapt(spec, agent) and episode(). See help(rltoolkit.GameEnv)."
                )
            self.feature_spec = inner.feature_spec(agent=agent)
            self.adapt, self.episode = self._adapt, inner.episode

    @property
    def observation_space(self) -> Any:
        return self._env.observation_space(self._agent)

    @property
    def action_space(self) -> Any:
        return self._env.action_space(self._agent)

    def _adapt(self, spec: Spec) -> None:
        self._env.unwrapped.adapt(spec, agent=self._agent)
        self.feature_spec = self._env.unwrapped.feature_spec(agent=self._agent)


def as_game_env(env: Any) -> GameEnv | None:
    """``env`` without its wrappers, or None if it is a plain environment."""
    inner = env.unwrapped
    if isinstance(inner, GameEnv):
        return inner
    if hasattr(inner, "feature_spec"):
        raise TypeError(
            f"{type(inner).__name__} has a feature_spec, so it also needs adapt(spec) and "
            "episode(). See help(rltoolkit.GameEnv)."
        )
    return None
