"""``rltoolkit/Arena-v1``."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from rltoolkit.episode import Episode
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.constants import Input
from rltoolkit.games.ntt.environment import BIN_DEGREES, ThroneEnv
from rltoolkit.games.ntt.live import episode_of_lines
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.correcting import Corrector
from rltoolkit.games.ntt.sim.played import Frame, episode_of_frames
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.scripted import HUMAN_DELAY_SECONDS, ScriptedPlayer
from rltoolkit.games.ntt.sim.things import Physics, Player
from rltoolkit.games.ntt.sim.world import World, Worlds

_REWARDS = constants.Rewards()
_Stepped = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class ArenaEnv(ThroneEnv):
    """A synthetic top-down shooter in NTT's units. ``reset`` takes ``level`` and ``record``.

    Its rows say who played: the scripted player stands for a person, and any other for a policy.
    If the scripted player never looked on, the episode's ``meta`` says that it was ``unattended``.

    Args:
        recorder: show the world as the ``"original"`` recorder would, with coarse projectiles,
            or exactly, as ours (``"rltoolkit"``) does.
        aim: ``"bins"`` for a MultiDiscrete action, or ``"angle"`` for a Box with aim in degrees.
        fps: frames a second.
        seconds: when an episode is cut short; None for never.
        corrections: the scripted player watches, and takes over for a second whenever the heading
            or the aim has been wrong for 0.2 s.
    """

    def __init__(
        self,
        recorder: str = "rltoolkit",
        aim: str = "bins",
        fps: int = 30,
        seconds: float | None = 60,
        corrections: bool = False,
        render_mode: None = None,
    ) -> None:
        super().__init__(recorder, aim, fps)
        self._physics, self._corrections = Physics(fps=fps), corrections
        self._last_frame = None if seconds is None else round(seconds * fps)
        self._recording: list[Frame] | None = None
        self._batch: Worlds | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        world_seed = int(self.np_random.integers(1 << 31)) if seed is None else int(seed)
        if (level := int(options.get("level", 1))) < 1:
            raise ValueError(f"The first level is 1, not {level}.")
        world = World(world_seed, self._physics, stage=level)
        self._begin(world, bool(options.get("record")))
        return self._shown()

    def _begin(self, world: World, record: bool) -> None:
        self.world, self._batch = world, world.alone
        delay = round(HUMAN_DELAY_SECONDS * world.physics.fps)
        self._scripted = ScriptedPlayer(world.frame, delay)
        self._recording = [] if record else None
        self._played_by, self._unattended = "person", True
        self._corrector = Corrector(world.physics.fps)
        self._taught: Input | None = None

    def step(self, action: np.ndarray) -> _Stepped:
        return self.step_together([self], [action])[0]

    @staticmethod
    def step_together(envs: Sequence[ArenaEnv], actions: Sequence[np.ndarray]) -> list[_Stepped]:
        """What each one's `step` would give."""
        worlds = _side_by_side(envs)
        worlds.step([[env._before(action)] for env, action in zip(envs, actions, strict=True)])
        views = [env._sight for env in envs]
        seen = {view: sight.observations(worlds, *view) for view in set(views)}
        return [(seen[views[n]][n], *env._after()) for n, env in enumerate(envs)]

    def _before(self, action: np.ndarray) -> Input:
        """Begin a step: choose in any menu, and return the input for the world."""
        world, given, chosen = self.world, self._applied(action), None
        if self._recording == []:
            self._first = copy.deepcopy(world)
        counts = world.kills, world.players[0].health, world.stage, not world.in_menu
        if offer := world.offer:
            if self._played_by == "person":
                chosen = self._scripted.choose(offer)
            else:
                chosen = self._choice_among("mutation", offer)
            world.choose(chosen)
        self._begun = given, chosen, counts
        return given

    def _after(self) -> tuple[float, bool, bool, dict[str, Any]]:
        world, (given, chosen, (kills, health, stage, playing)) = self.world, self._begun
        (me,) = world.players
        reward = _REWARDS.row * playing + _REWARDS.death * (over := not me.alive)
        reward += constants.earned(
            _REWARDS,
            kills=world.kills - kills,
            damage=max(health - me.health, 0),
            healed=me.health > health,
            levels=world.stage - stage,
            health_share=me.health / me.max_health,
        )
        if self._recording is not None:
            self._recording.append((tuple(given), self._played_by, chosen, reward))
        out_of_time = self._last_frame is not None and world.frame >= self._last_frame
        return reward, over, out_of_time and not over, self._info(me)

    def _applied(self, action: np.ndarray) -> Input:
        given, person = self.input_of(action), False
        if self._taught or self._corrections:
            asked, own = bool(self._taught), self._own_action()
            person, taught = asked and np.array_equal(action, own), self.input_of(own)
            if self._corrections and self._corrector.takes_over(given, taught):
                given, person = taught, True
        self._taught, self._played_by = None, "person" if person else "policy"
        return given

    def scripted_action(self) -> np.ndarray:
        """What the scripted player does now. Call it at every step: it reacts with a delay."""
        return self._own_action()

    def _own_action(self) -> np.ndarray:
        self._unattended = False
        given = self._taught = self._taught or self._scripted.act(self.world)
        if self._aims_in_bins:
            given = given._replace(aim=round(given.aim / BIN_DEGREES) % constants.AIM_BINS)
        return np.array(given, self.action_space.dtype)

    def episode(self) -> Episode:
        """The play since a ``reset`` with ``options={"record": True}``, in our mod's format."""
        if self._recording is None:
            raise ValueError("Nothing was recorded. Reset with options={'record': True}.")
        first = self._first if self._recording else copy.deepcopy(self.world)
        episode = episode_of_frames(first, [*self._recording, self._this_frame()], self.world)
        episode.meta["unattended"] = self._unattended
        return episode

    def present(self) -> tuple[Episode, int]:
        """This frame as the recorder would log it, and the agent's actor."""
        original = self._view["recorder"] == "original"
        recording = Recorder("the live row", original=original)
        recording.record(self.world, [Input(*self._this_frame()[0])], self._played_by)
        episode = episode_of_lines(recording.text(), recording.name)
        episode.fps = self._physics.fps
        return episode, 0

    def _this_frame(self) -> Frame:
        return Input(aim=self.world.players[0].gun_angle), self._played_by, None, 0.0

    def snapshot(self) -> dict[str, Any]:
        """The world as JSON values."""
        return self.world.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        """Go on from a `snapshot`, with a new recording if there was one. Returns as ``reset``."""
        self._begin(World.restore(snapshot), self._recording is not None)
        return self._shown()

    @property
    def _sight(self) -> tuple[bool, int, bool]:
        """How it is observed, as `sight.observations` takes that."""
        return self._view["recorder"] == "original", self._version, self._view.get("portal", False)

    def _shown(self) -> tuple[np.ndarray, dict[str, Any]]:
        (observation,) = sight.observations(self.world.alone, *self._sight)
        return observation, self._info(self.world.players[0])

    def _info(self, me: Player) -> dict[str, Any]:
        world = self.world
        return {
            "level": world.stage,
            "health": me.health,
            "x": me.x,
            "y": me.y,
            "enemies": world.enemies_count,
            "kills": world.kills,
            "loading": world.between_levels,
            "wall_contact": me.wall_contact,
            "damage_sources": world.damage_sources,
            "played_by": self._played_by,
        }


def _side_by_side(envs: Sequence[ArenaEnv]) -> Worlds:
    """Their worlds, which are moved next to each other unless they already lie so."""
    if not all(env._batch for env in envs):
        raise gymnasium.error.ResetNeeded("Call reset() first.")
    batch, worlds = envs[0]._batch, [env.world for env in envs]
    if batch and len(batch.members) == len(envs) and all(map(operator.is_, batch.members, worlds)):
        return batch
    batch = Worlds.copies_of(worlds)
    for env, world in zip(envs, batch.members, strict=True):
        env.world, env._batch = world, batch
    return batch
