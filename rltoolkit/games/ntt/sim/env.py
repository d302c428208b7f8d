"""``rltoolkit/Arena-v0``."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltoolkit.episode import Episode
from rltoolkit.games.ntt import constants
from rltoolkit.games.ntt.features import FEATURES, WIDTH
from rltoolkit.games.ntt.live import episode_of_lines
from rltoolkit.games.ntt.sim import sight
from rltoolkit.games.ntt.sim.recorders import Recorder
from rltoolkit.games.ntt.sim.scripted import HUMAN_DELAY_SECONDS, ScriptedPlayer
from rltoolkit.games.ntt.sim.things import Input, Physics
from rltoolkit.games.ntt.sim.world import World
from rltoolkit.spec import Spec

_BIN_DEGREES = 360 / constants.AIM_BINS
_REWARDS = constants.Rewards()
_LARGEST = np.finfo(np.float32).max


class ArenaEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A synthetic top-down shooter whose observation is NTT's features, every group included.

    An action is (move, aim, fire, spec, swap, pick), and the reward has the reader's default
    weights. ``reset`` takes the options ``level`` and ``record``.

    Args:
        recorder: show the world as the ``"original"`` recorder would, with coarse projectiles,
            or exactly, as ours (``"rltoolkit"``) does.
        aim: ``"bins"`` for a MultiDiscrete action, or ``"angle"`` for a Box with aim in degrees.
        fps: frames a second.
        seconds: when an episode is cut short; None for never.
    """

    def __init__(
        self,
        recorder: str = "original",
        aim: str = "bins",
        fps: int = 30,
        seconds: float | None = 60,
        render_mode: None = None,
    ) -> None:
        self._physics = Physics(fps=fps)
        self._last_frame = None if seconds is None else round(seconds * fps)
        self.observation_space = spaces.Box(-_LARGEST, _LARGEST, (WIDTH,), np.float32)
        self._configure(recorder, aim)
        self._recording: Recorder | None = None

    def _configure(self, recorder: str, aim: str) -> None:
        if recorder not in ("original", "rltoolkit") or aim not in ("bins", "angle"):
            raise ValueError("recorder is 'original' or 'rltoolkit', and aim 'bins' or 'angle'.")
        self._recorder, self._aims_in_bins = recorder, aim == "bins"
        sizes = np.array([head.size for head in FEATURES.heads])
        if self._aims_in_bins:
            self.action_space = spaces.MultiDiscrete(sizes)
        else:
            highest = np.array([sizes[0] - 1, 360, *(sizes[2:] - 1)], np.float32)
            self.action_space = spaces.Box(np.zeros_like(highest), highest)

    @property
    def feature_spec(self) -> Spec:
        move, aim, *buttons = FEATURES.heads
        if not self._aims_in_bins:
            aim = dataclasses.replace(aim, size=1, kind="angle")
        return Spec(
            "ntt",
            FEATURES.version,
            FEATURES.groups,
            (move, aim, *buttons),
            fps=self._physics.fps,
            view={"recorder": self._recorder},
        )

    def adapt(self, spec: Spec) -> None:
        """Show the world, and take the aim, as a policy with this spec learned them."""
        recorder = spec.view.get("recorder", self._recorder)
        aims_freely = any(head.kind == "angle" for head in spec.heads)
        self._configure(
            "original" if recorder == "original" else "rltoolkit",
            "angle" if aims_freely else "bins",
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        world_seed = int(self.np_random.integers(1 << 31)) if seed is None else int(seed)
        if (level := int(options.get("level", 1))) < 1:
            raise ValueError(f"The first level is 1, not {level}.")
        self._begin(World(world_seed, self._physics, stage=level), bool(options.get("record")))
        return self._observe(), self._info()

    def _begin(self, world: World, record: bool) -> None:
        self.world = world
        delay = round(HUMAN_DELAY_SECONDS * world.physics.fps)
        self._scripted = ScriptedPlayer(world.frame, delay)
        self._recording = Recorder("ntt_demo_synthetic_arena", original=False) if record else None

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        world, me = self.world, self.world.players[0]
        given = [self.input_of(action)]
        if self._recording:
            self._recording.record(world, given)
        kills, health, stage = world.kills, me.health, world.stage
        world.step(given)
        reward = _REWARDS.row + _REWARDS.death * world.over
        reward += constants.earned(
            _REWARDS,
            kills=world.kills - kills,
            damage=max(health - me.health, 0),
            healed=me.health > health,
            levels=world.stage - stage,
            health_share=health / me.max_health,
        )
        out_of_time = self._last_frame is not None and world.frame >= self._last_frame
        return self._observe(), reward, world.over, out_of_time and not world.over, self._info()

    def input_of(self, action: np.ndarray) -> Input:
        move, aim, *buttons = np.asarray(action).tolist()
        degrees = aim * _BIN_DEGREES if self._aims_in_bins else aim
        fire, spec, swap, pick = (button > 0.5 for button in buttons)
        return Input(round(move), float(degrees), fire, spec, swap, pick)

    def scripted_action(self) -> np.ndarray:
        """What the scripted player does now. Call it once a step: it reacts with a delay."""
        given = self._scripted.act(self.world)
        if self._aims_in_bins:
            given = given._replace(aim=round(given.aim / _BIN_DEGREES) % constants.AIM_BINS)
        return np.array(given, self.action_space.dtype)

    def episode(self) -> Episode:
        """The play since a ``reset`` with ``options={"record": True}``, in our mod's format."""
        if self._recording is None:
            raise ValueError("Nothing was recorded. Reset with options={'record': True}.")
        recording = copy.deepcopy(self._recording)
        recording.record(self.world, [Input(aim=self.world.players[0].gun_angle)])
        recording.finish("death" if self.world.over else "quit")
        return episode_of_lines(recording.text(), recording.name)

    def present(self) -> tuple[Episode, int]:
        """This frame as the recorder would log it, and the agent's actor."""
        recording = Recorder("the live row", original=self._recorder == "original")
        recording.record(self.world, [Input(aim=self.world.players[0].gun_angle)])
        episode = episode_of_lines(recording.text(), recording.name)
        episode.fps = self._physics.fps
        return episode, 0

    def snapshot(self) -> dict[str, Any]:
        """The world as JSON values."""
        return self.world.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
        """Go on from a `snapshot`, with a new recording if there was one. Returns as ``reset``."""
        self._begin(World.restore(snapshot), self._recording is not None)
        return self._observe(), self._info()

    def _observe(self) -> np.ndarray:
        return sight.observation(self.world, self._recorder == "original")

    def _info(self) -> dict[str, Any]:
        world, me = self.world, self.world.players[0]
        return {
            "level": world.stage,
            "health": me.health,
            "x": me.x,
            "y": me.y,
            "enemies": len(world.enemies),
            "kills": world.kills,
            "loading": world.loading_for > 0,
            "wall_contact": me.wall_contact,
            "damage_sources": tuple(world.damage_sources),
        }
