"""``rltoolkit/NTT-v0``."""

from __future__ import annotations

import math
import time
import warnings
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from rltoolkit._files.atomic import StrPath
from rltoolkit.dataset.tracks import tracks_of
from rltoolkit.episode import Episode
from rltoolkit.errors import DataWarning
from rltoolkit.game import features_at
from rltoolkit.games.ntt.bridge.mail import Letter, Mailbox
from rltoolkit.games.ntt.bridge.timing import Timing
from rltoolkit.games.ntt.constants import MOVE_KEYS, NATIVE_FPS, Rewards
from rltoolkit.games.ntt.environment import ThroneEnv
from rltoolkit.games.ntt.features import FEATURES, WIDTHS
from rltoolkit.games.ntt.install import data_folder
from rltoolkit.games.ntt.live import episode_of_lines

#: Steps that a state and its answer may need to get there and back.
LEAST_DELAY = 2
_END, _DEATH = b'{"end"', b'{"end":"death"'
_WARM_UP = [b'{"frame":0,"player":{"x":8,"y":8},"human_action":{"east":false}}']
_WARM_UP_FLOOR = [b'{"frame":0,"floor":[{"x":0,"y":0,"size":32}]}']


class BridgeEnv(ThroneEnv):
    """The real game, through the bridge mod, at 30 steps a second of real time.

    It can be neither paused nor seeded. ``reset`` waits for a run, or joins the one under way.
    While the person has the controls it goes on, and the actions given to it are ignored.

    Args:
        folder: the mod's data folder; by default it is looked for.
        delay: an action is applied this many steps after the observation that it answers.
            `rollout` sets it to the policy's delay, so that the two are not added.
        restart: ``reset`` starts a new run after a death.
        seconds: when an episode is cut short; None for never.
        timeout: seconds of silence, as in a pause, that end an episode or fail a ``reset``.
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
    ) -> None:
        super().__init__(recorder, aim, NATIVE_FPS)
        if not (0 < push < math.inf and timeout > 0):
            raise ValueError(f"push and timeout must be positive, not {push} and {timeout}.")
        self.take_delay(delay)
        self._restart, self._timeout, self._push = restart, timeout, push
        self._most_ticks = math.inf if seconds is None else round(seconds * NATIVE_FPS)
        self.folder = data_folder("nt_bridge", folder)
        self._mail: Mailbox | None = None
        self._letter: Letter | None = None
        self._kept: list[bytes] | None = None
        self._read_floor: tuple[list[bytes], Any] = ([], None)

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
        self._observe(
            _WARM_UP, _WARM_UP_FLOOR
        )  # Compiling later would make the first actions late.
        mail = self._mail = self._mail or Mailbox(self.folder)
        letter, deadline = self._letter, time.monotonic() + self._timeout
        while True:
            if self._restart and letter and letter.lines[-1].startswith(_DEATH):
                mail.send(f"{letter.run} restart")
            if not mail.wait(deadline - time.monotonic()):
                raise TimeoutError(
                    f"No run was played in {self.folder} for {self._timeout:g} seconds. In the "
                    "game, type /loadmod nt_bridge in the chat, and start a run."
                )
            letter = mail.letters.pop()
            mail.letters.clear()
            if not _has_ended(letter):
                break
        self._plan: deque[str] = deque(maxlen=self._delay + 1)
        self._rows: list[bytes] = []
        self._floor: tuple[int | None, list[bytes]] = (None, [])
        self._kept = letter.lines[:1] if (options or {}).get("record") else None
        self._timing = Timing(letter, self._delay)
        self._take([letter])
        return self._observation, self._info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        mail, last = self._mail, self._letter
        if mail is None or last is None:
            raise ValueError("Call reset() first.")
        given = self.input_of(action)
        east, south = MOVE_KEYS[given.move]
        buttons = " ".join(str(int(each)) for each in (given.fire, given.spec, given.swap))
        self._plan.append(f"{last.tick + self._delay} {east} {south} {given.aim:.3f} {buttons}")
        mail.send(f"{last.run} {last.tick} {self._push:.3f} {' '.join(self._plan)}")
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
        ended = _has_ended(letters[-1])
        terminated = ended and self._info["ending"] in ("death", "win")
        cut = ended or letters[-1].tick - self._timing.first.tick >= self._most_ticks
        if cut and not ended:
            mail.send(f"{last.run} stop")
        return self._observation, reward, terminated, cut and not terminated, self._info

    def _take(self, letters: list[Letter]) -> float:
        """Move on to the last of them. Returns the reward since the letter before."""
        assert self._mail is not None
        self._taken_at, self._letter = time.perf_counter(), letters[-1]
        header, before = self._letter.lines[0], self._rows
        lines = [line for letter in letters for line in letter.lines[1:]]
        new_floor: list[bytes] = []
        if self._floor[0] != self._letter.floor:
            new_floor = self._mail.floor_lines(self._letter)
            self._floor = (self._letter.floor if new_floor else None), new_floor
        if self._kept is not None:
            self._kept += new_floor + lines
        if rows := [line for line in lines if not line.startswith(_END)]:
            frame = rows[-1][: rows[-1].index(b",") + 1]
            self._rows = [row for row in rows if row.startswith(frame)]
        for letter in letters:
            if not _has_ended(letter):
                self._timing.note(letter)
        episode, self._observation = self._observe([header, *before, *lines], self._floor[1])
        steps = episode.steps
        own = steps["actor"].to_numpy() == 0
        self._info = {
            "run": self._letter.run,
            "played_by": steps["played_by"].array[own.nonzero()[0].max(initial=0)],
            "ending": episode.meta["ending"] if _has_ended(self._letter) else None,
        }
        # The newest row's own share is counted with what follows from it.
        return float(steps["reward"].to_numpy()[own].sum() - Rewards.row * own.any())

    def _observe(self, lines: list[bytes], floor: list[bytes]) -> tuple[Episode, np.ndarray]:
        """The first player's last observation, which is all zeros if they lie dead in co-op."""
        known_floor, table = self._read_floor
        unread = [] if floor is known_floor else floor  # It is as long as several rows.
        episode = episode_of_lines(b"\n".join(unread + lines), str(self.folder / "state"))
        if unread:
            self._read_floor = floor, episode._tables.get("floor")
        elif floor and table is not None:
            episode._tables["floor"] = table
        for track in tracks_of(episode, features_at(FEATURES, self._version), self._view):
            if track.actor == 0:
                return episode, track.observations[-1]
        return episode, np.zeros(WIDTHS[self._version], np.float32)

    def timing(self) -> dict[str, Any]:
        """Since the ``reset``: ``actions`` that were due, those ``late``, and the times taken."""
        return self._timing.summary()

    def present(self) -> tuple[Episode, int]:
        assert self._letter is not None
        lines = [self._letter.lines[0], *self._floor[1], *self._rows]
        return episode_of_lines(b"\n".join(lines), "the live row"), 0

    def episode(self) -> Episode:
        """The play since a ``reset`` with ``options={"record": True}``. Its meta has `timing`."""
        if self._kept is None or self._letter is None:
            raise ValueError("Nothing was recorded. Reset with options={'record': True}.")
        episode = episode_of_lines(b"\n".join(self._kept), self._letter.run)
        remedy = f"Python missed them. The mod saved the whole run in {self.folder}."
        gaps = (p for p in episode.problems if not p.what.startswith("frames 0 to"))
        episode.problems = tuple(replace(p, remedy=remedy) for p in gaps)
        episode.meta |= self.timing()
        return episode

    def close(self) -> None:
        """Give the controls back."""
        if self._mail is not None:
            if self._letter is not None:
                self._mail.send(f"{self._letter.run} stop")
            self._mail.close()
        self._mail = self._letter = None


def _has_ended(letter: Letter) -> bool:
    return letter.lines[-1].startswith(_END)
