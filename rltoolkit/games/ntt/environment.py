"""What the arena and the real game share as environments: their observations and actions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltoolkit.games.ntt.constants import AIM_BINS, Input, option_name
from rltoolkit.games.ntt.features import GROUPS, HEADS, VERSION, WIDTHS
from rltoolkit.spec import Spec

BIN_DEGREES = 360 / AIM_BINS
_LARGEST = np.finfo(np.float32).max


class ThroneEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """An observation is NTT's features, every group included, and an action is (move, aim, fire,
    spec, swap, pick). The reward has the reader's default weights.
    """

    def __init__(self, recorder: str, aim: str, fps: float) -> None:
        self._fps = fps
        self._chooser: Callable[[Sequence[str]], int] | None = None
        self._configure(recorder, aim, VERSION, portal=recorder != "original")

    def _configure(self, recorder: str, aim: str, version: int, portal: bool) -> None:
        if recorder not in ("original", "rltoolkit") or aim not in ("bins", "angle"):
            raise ValueError("recorder is 'original' or 'rltoolkit', and aim 'bins' or 'angle'.")
        self._aims_in_bins, self._version = aim == "bins", version
        self._view: dict[str, Any] = {"recorder": recorder}
        if version > 1:
            self._view["portal"] = portal
        self.observation_space = spaces.Box(-_LARGEST, _LARGEST, (WIDTHS[version],), np.float32)
        sizes = np.array([head.size for head in HEADS])
        if self._aims_in_bins:
            self.action_space = spaces.MultiDiscrete(sizes)
        else:
            highest = np.array([sizes[0] - 1, 360, *(sizes[2:] - 1)], np.float32)
            self.action_space = spaces.Box(np.zeros_like(highest), highest)

    @property
    def feature_spec(self) -> Spec:
        move, aim, *buttons = HEADS
        if not self._aims_in_bins:
            aim = dataclasses.replace(aim, size=1, kind="angle")
        groups, heads = GROUPS[self._version], (move, aim, *buttons)
        return Spec("ntt", self._version, groups, heads, fps=self._fps, view=dict(self._view))

    def adapt(self, spec: Spec) -> None:
        """Show the world, and take the aim, as a policy with this spec learned them."""
        original = spec.view.get("recorder", self._view["recorder"]) == "original"
        self._configure(
            "original" if original else "rltoolkit",
            "angle" if any(head.kind == "angle" for head in spec.heads) else "bins",
            spec.version if spec.version in GROUPS else self._version,
            portal=not original or bool(spec.view.get("portal")),
        )

    def take_chooser(self, choose: Callable[[Sequence[str]], int] | None) -> None:
        """Who picks a mutation, ultra or crown, by its position among their names."""
        self._chooser = choose

    def _choice_among(self, kind: str, options: Sequence[Any]) -> int:
        if self._chooser is None:
            return int(self.np_random.integers(len(options)))
        return self._chooser([option_name(kind, option) for option in options])

    def input_of(self, action: np.ndarray) -> Input:
        move, aim, fire, spec, swap, pick = np.asarray(action).tolist()
        degrees = aim * BIN_DEGREES if self._aims_in_bins else aim
        return Input(round(move), float(degrees), fire > 0.5, spec > 0.5, swap > 0.5, pick > 0.5)
