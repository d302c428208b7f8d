"""``rltoolkit/NTT-v0``."""

from __future__ import annotations

import math
import time
import warnings
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from rltoolkit._files.atomic import StrPath
from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning
from rltoolkit.games.ntt.bridge import rows
from rltoolkit.games.ntt.bridge.mail import Letter, Mailbox
from rltoolkit.games.ntt.bridge.timing import Timing
from rltoolkit.games.ntt.constants import MOVE_KEYS, NATIVE_FPS, Rewards
from rltoolkit.games.ntt.environment import ThroneEnv
from rltoolkit.games.ntt.features import kernel
from rltoolkit.games.ntt.features.way import Ground
from rltoolkit.games.ntt.install import data_folder
from rltoolkit.games.ntt.live import episode_of_lines

#: Steps that a state and its answer may need to get there and back.
LEAST_DELAY = 2
_END, _FINAL = b'{"end"', ("death", "win")
_KEYS = MOVE_KEYS.tolist()
_WARM_UP_FLOOR = [b'{"frame":0,"floor":[{"x":0,"y":0,"size":32}]}']


class BridgeEnv(ThroneEnv):
    """The real game, through the bridge mod, at 30 steps a second of real time.

    It can be neither paused nor seeded. ``reset`` waits for a run, or joins the one under way.
    While the person has the controls it goes on, and the actions given to it are ignored.

    An ``info`` has the ``run``, who it is ``played_by``, its ``area``, ``subarea``, ``loops`` and
    ``kills``, the ``levels`` passed, the ``threat`` that was nearest before the player was last
    hurt, and at last the ``ending``.

    Args:
        folder: the mod's data folder; by default it is looked for.
        delay: an action is applied this many steps after the observation that it answers.
            `rollout` sets it to the policy's delay, so that the two are not added.
        restart: ``reset`` starts a new run after a death, a win, or being stuck.
        seconds: when an episode is cut short; None for never.
        timeout: seconds of silence, as in a pause, that end an episode or fail a ``reset``.
        patience: an episode ends ``stuck`` after this many seconds of the game with no kill, new
            level or key of the person's.
        push: pixels a tick that a key adds to the speed. ``rltoolkit probe`` measures it.
        recorder, aim: as in the arena.
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        delay: int = 4,
        restart: bool = False,
        seconds: float | None = None,
        timeout: float = 300,
        push: float = 3,
        recorder: str = "rltoolkit",
        aim: str = "bins",
        render_mode: None = None,
        patience: float = 120,
    ) -> None:
        super().__init__(recorder, aim, NATIVE_FPS)
        if not (0 < push < math.inf and timeout > 0 and patience > 0):
            raise ValueError(
                f"push, timeout and patience must be over 0, not {push}, {timeout} and {patience}."
            )
        self.take_delay(delay)
        self._restart, self._timeout, self._push = restart, timeout, push
        self._most_ticks = math.inf if seconds is None else round(seconds * NATIVE_FPS)
        self.folder = data_folder("nt_bridge", folder)
        self._mail: Mailbox | None = None
        self._letter: Letter | None = None
        self._kept: list[bytes] | None = None
        self._patience = patience * NATIVE_FPS
        self._info: dict[str, Any] = {}

    def take_delay(self, steps: int) -> None:
        if steps < LEAST_DELAY:
            message = (
                f"A delay of {steps} leaves no time for the files to get to the game and back, so "
                f"every action comes {LEAST_DELAY - steps} later than was learned. Clone with "
                "featurize(demos, delay='auto'), or with a delay of 4 or more."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        self._delay = max(steps, LEAST_DELAY)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._warm_up()
        mail = self._mail = self._mail or Mailbox(self.folder)
        letter, deadline = self._letter, time.monotonic() + self._timeout
        stuck = letter.run if letter and self._info["ending"] == "stuck" else None
        while True:
            if self._restart and letter and (letter.run == stuck or _ending(letter) in _FINAL):
                mail.send(f"{letter.run} restart")
            if (left := deadline - time.monotonic()) <= 0 or not mail.wait(left):
                raise TimeoutError(
                    f"No new run was played in {self.folder} for {self._timeout:g} seconds. In the "
                    "game, type /loadmod nt_bridge in the chat, and start a run."
                )
            letter = mail.letters.pop()
            mail.letters.clear()
            if not _ending(letter) and letter.run != stuck:
                break
        self._plan: deque[str] = deque(maxlen=self._delay + 1)
        self._frame: list[bytes] = []
        self._own: rows.Row | None = None
        self._choice, self._progress_at, self._dead = (0, 0), letter.tick, False
        self._info = {"levels": 0, "threat": None, "played_by": "person"}
        self._floor: tuple[int | None, list[bytes]] = (None, [])
        self._ground: Ground | None = None
        self._kept = letter.lines[:1] if (options or {}).get("record") else None
        self._timing = Timing(letter, self._delay)
        self._take([letter])
        return self._observation, self._info

    def _warm_up(self) -> None:
        """Compiling later would make the first actions late."""
        ground, coarsen = rows.ground_in(_WARM_UP_FLOOR), self._view["recorder"] == "original"
        rows.observation_of([8.0] * len(kernel.STATE_COLUMNS), [], ground, self._version, coarsen)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        mail, last = self._mail, self._letter
        if mail is None or last is None:
            raise ValueError("Call reset() first.")
        given = self.input_of(action)
        east, south = _KEYS[given.move]
        buttons = " ".join(str(int(each)) for each in given[2:])
        self._plan.append(f"{last.tick + self._delay} {east} {south} {given.aim:.3f} {buttons}")
        if (offer := last.offer) and offer["number"] != self._choice[0]:
            chosen = (
                self._choice_among(offer["choice"], offer["offered"]) if offer["offered"] else 0
            )
            self._choice = offer["number"], chosen
        words = last.run, last.tick, f"{self._push:.3f}", *self._choice, *self._plan
        mail.send(" ".join(map(str, words)))
        self._timing.steps.append(1000 * (time.perf_counter() - self._taken_at))

        letters: list[Letter] = []
        mail.wait(self._timeout)
        # Once so far behind that an answer must be late, it skips to the present.
        skips = len(mail.letters) > self._delay - LEAST_DELAY + 1
        while mail.letters and mail.letters[0].run == last.run and (skips or not letters):
            letters.append(mail.letters.popleft())
        if not letters:  # The game has gone, or been launched again.
            return self._observation, 0.0, False, True, self._info
        reward = self._take(letters)
        ending, tick = self._info["ending"], letters[-1].tick
        terminated = ending in _FINAL
        cut = bool(ending) or tick - self._timing.first.tick >= self._most_ticks
        if cut and not _ending(letters[-1]):
            mail.send(f"{last.run} stop")
        return self._observation, reward, terminated, cut and not terminated, self._info

    def _take(self, letters: list[Letter]) -> float:
        """Move on to the last of them. Returns the reward since the letter before."""
        self._taken_at, letter = time.perf_counter(), letters[-1]
        self._letter, self._info = letter, self._info | {"run": letter.run}
        lines = [line for each in letters for line in each.lines[1:]]
        new_floor = self._follow_floor(letter)
        if self._kept is not None:
            self._kept += new_floor + lines
        for each in letters:
            if not _ending(each):
                self._timing.note(each)
        parsed = [(line, row) for line in lines if "slot" in (row := orjson.loads(line))]
        reward = sum(self._follow(row, letter.tick) for _, row in parsed if row["slot"] == 0)
        if frame := [pair for pair in parsed if pair[1]["frame"] == parsed[-1][1]["frame"]]:
            self._frame, newest = [line for line, _ in frame], [row for _, row in frame]
            self._observation = rows.observation_in(newest, self._ground, self._version, self._view)
        stuck = letter.tick - self._progress_at >= self._patience
        self._info["ending"] = _ending(letter) or ("stuck" if stuck else None)
        return reward + Rewards.death * (self._info["ending"] == "death" and not self._dead)

    def _follow_floor(self, letter: Letter) -> list[bytes]:
        """Returns the lines that are new."""
        assert self._mail is not None
        number, known = self._floor
        if number == letter.floor or not (lines := self._mail.floor_lines(letter)):
            return []
        self._floor, self._ground = (letter.floor, lines), rows.ground_in(lines)
        return lines[len(known) :] if lines[:1] == known[:1] else lines

    def _follow(self, row: rows.Row, tick: int) -> float:
        """Take in the first player's next row. Returns the reward for the one before."""
        before, signals, self._own, self._dead = (
            self._own,
            row["reward_signals"],
            row,
            "died" in row,
        )
        self._info |= {key: row["game"].get(key) for key in ("area", "subarea", "loops", "kills")}
        self._info["played_by"] = row["played_by"]
        self._info["levels"] += signals["level_changed"]
        if rows.shows_progress(row):
            self._progress_at = tick
        if before is None:
            return 0.0
        if signals["damage_this_frame"]:
            self._info["threat"] = rows.nearest_threat(before)
        return rows.reward_between(before, row) + Rewards.death * self._dead

    def timing(self) -> dict[str, Any]:
        """Since the ``reset``: ``actions`` that were due, those ``late``, and the times taken."""
        return self._timing.summary()

    def present(self) -> tuple[Episode, int]:
        assert self._letter is not None
        lines = [self._letter.lines[0], *self._floor[1], *self._frame]
        return episode_of_lines(b"\n".join(lines), "the live row"), 0

    def episode(self) -> Episode:
        """The play since a ``reset`` with ``options={"record": True}``. Its meta has `timing`."""
        if self._kept is None or self._letter is None:
            raise ValueError("Nothing was recorded. Reset with options={'record': True}.")
        episode = episode_of_lines(b"\n".join(self._kept), self._letter.run)
        remedy = f"Python missed them. The mod saved the whole run in {self.folder}."
        gaps = (p for p in episode.problems if not p.what.startswith("frames 0 to"))
        episode.problems = tuple(replace(p, remedy=remedy) for p in gaps)
        episode.meta |= self.timing() | {"ending": self._info["ending"] or episode.meta["ending"]}
        return episode

    def close(self) -> None:
        """Give the controls back."""
        if self._mail is not None:
            if self._letter is not None:
                self._mail.send(f"{self._letter.run} stop")
            self._mail.close()
        self._mail = self._letter = None


def _ending(letter: Letter) -> str | None:
    return orjson.loads(letter.lines[-1])["end"] if letter.lines[-1].startswith(_END) else None
