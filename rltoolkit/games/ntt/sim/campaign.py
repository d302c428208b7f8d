"""A game of the arena with several lives, which can be saved at any frame and resumed."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from rltoolkit._files.atomic import write_json
from rltoolkit._files.content import read_text
from rltoolkit._files.inputs import File
from rltoolkit.bc.play.loop import Loop
from rltoolkit.errors import FormatError, check_format_version
from rltoolkit.games.ntt.constants import NATIVE_FPS, NO_MOVE, Input
from rltoolkit.games.ntt.sim.env import ArenaEnv
from rltoolkit.games.ntt.sim.recorders import FRAMES_A_PART, Recorder

# In place of a policy's path, the arena's own scripted player.
_SCRIPTED = "scripted"
_NOTE = "Synthetic: played in rltoolkit's arena, not in Xenon."
_SAVE_KEY, _SAVE_VERSION = "rltoolkit_save", 3
_SAFE_SECONDS = 2


def _read_save(path: Path) -> dict[str, Any]:
    try:
        save = json.loads(read_text(File(path), []))
    except (ValueError, RecursionError):
        save = None
    if not isinstance(save, dict) or _SAVE_KEY not in save:
        what = "not a save that `rltoolkit campaign run` made, or not all of one"
        raise FormatError(path, "start", what, "Xenon's own saves resume only in its emulator.")
    check_format_version(path, save[_SAVE_KEY], _SAVE_VERSION)
    if not isinstance(save.get("lives"), int) or save["lives"] < 1:
        remedy = "Choose a playable one from `rltoolkit campaign checkpoints`."
        raise FormatError(path, "lives", "this save has no life left", remedy)
    world = save.get("world")
    if save[_SAVE_KEY] == 1 and isinstance(world, dict) and world.get("enemies"):
        world["portal_in"] = 0  # It held the wait that would follow the last kill.
    if save[_SAVE_KEY] < 3 and isinstance(world, dict):
        world |= {"halted": False, "points": 0, "points_earned": 0, "offer": [], "mutations": []}
    return save


class ArenaCampaign:
    """The arena and who plays it, as a `Play` for the campaign driver.

    Args:
        policy: a saved policy's path, or ``"scripted"``. By default, the one that made ``resume``,
            or else the scripted player.
        resume: a save to start from. It takes the place of ``seed``, ``level`` and ``lives``.
    """

    def __init__(
        self,
        *,
        policy: str | None = None,
        resume: Path | None = None,
        seed: int = 0,
        level: int = 1,
        lives: int = 3,
    ) -> None:
        for name, value, lowest in (("seed", seed, 0), ("level", level, 1), ("lives", lives, 1)):
            if value < lowest:
                raise ValueError(f"{name} must be {lowest} or more, not {value!r}.")
        save = _read_save(resume) if resume else {}
        policy = policy or str(save.get("policy", _SCRIPTED))
        self.policy_path, self.lives = policy, lives
        self._scripted = policy == _SCRIPTED
        if self._scripted:
            self._env = ArenaEnv(seconds=None)
            self._loop = Loop(self._env, "scripted")
        else:
            from rltoolkit.bc.policy import load_policy  # It loads torch.

            self.policy_path = str(Path(policy).expanduser().resolve())
            clone = load_policy(policy)
            self._env = ArenaEnv(fps=max(round(clone.spec.fps or 0), NATIVE_FPS), seconds=None)
            self._loop = Loop(self._env, clone)
        self._loop.reset(seed, {"level": level})
        self.fps = round(self._env.world.physics.fps)
        self._recorder = Recorder("ntt_demo_synthetic_campaign", original=False)
        self._action: np.ndarray | None = None
        self._recorded = 0
        if resume:
            self._restore(save, resume)
        self.manifest = {
            "synthetic": True,
            "note": _NOTE,
            "fps": self.fps,
            "policy": self.policy_path,
            "seed": None if resume else seed,
            "resumed_from": str(resume.resolve()) if resume else None,
        }

    def _restore(self, save: dict[str, Any], path: Path) -> None:
        try:
            self._loop.show(*self._env.restore(save["world"]))
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            what = f"the saved game is damaged ({type(error).__name__}: {error})"
            raise FormatError(path, "world", what, "Choose another checkpoint.") from error
        if (fps := round(self._env.world.physics.fps)) != self.fps:
            if not self._scripted:
                raise ValueError(f"{path} runs at {fps} fps, but the policy at {self.fps}.")
            self.fps = fps
        self.lives = save["lives"]

    def write_save(self, path: Path) -> None:
        save = {"policy": self.policy_path, "lives": self.lives, "world": self._env.snapshot()}
        write_json(path, {_SAVE_KEY: _SAVE_VERSION, **save})

    def row(self) -> dict[str, Any]:
        """The present frame, for the trace."""
        info = self._loop.seat.info
        same = ("level", "health", "enemies", "loading", "wall_contact")
        return {
            "frame": self._env.world.frame,
            **{key: info[key] for key in same},
            "x": round(info["x"], 2),
            "y": round(info["y"], 2),
            "lives": self.lives,
            "score": info["kills"],
            "source": ", ".join(info["damage_sources"]) or None,
        }

    def decide(self) -> dict[str, Any]:
        """Choose the next input, and return what the trace says of that."""
        began, due = time.perf_counter(), self._loop.seat.due
        self._loop.decide()
        self._action = self._loop.seat.action
        took = round((time.perf_counter() - began) * 1000, 3) if due else None
        return {"decision_ms": took, "moving": self._input().move != NO_MOVE}

    def _input(self) -> Input:
        return Input() if self._action is None else self._env.input_of(self._action)

    def record(self, folder: Path, ending: str | None = None) -> None:
        """Add this frame to the replay, whose parts are written as they fill."""
        played_by = "person" if self._scripted else "policy"
        self._recorder.record(self._env.world, [self._input()], played_by)
        self._recorded += 1
        if ending:
            self._recorder.finish(ending)
        if ending or self._recorded % FRAMES_A_PART == 0:
            self._recorder.save(folder)

    def advance(self) -> None:
        self._loop.advance()
        died, self._action = self._loop.seat.terminated, None
        self.lives -= died
        if died and self.lives:
            world = self._env.world
            (player,) = world.players
            player.alive, player.health = True, player.max_health
            player.next_hurt = world.frame + _SAFE_SECONDS * self.fps
            observation, info = self._env.restore(world.snapshot())
            self._loop.show(observation, info | {"respawned": True})
