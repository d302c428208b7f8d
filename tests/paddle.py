"""A whole synthetic game, defined outside the package with public names only.

A paddle follows a ball along a line. Its recordings are CSV files.
"""

import gymnasium
import numpy as np
import pandas as pd

import rltoolkit as rl

FPS, FRAMES = 30, 120
COLUMNS = ["frame", "ball", "paddle", "facing", "key"]
GROUPS = (
    rl.Group("ball", ("gap",), mirror={"gap": "-gap"}),
    rl.Group("paddle", ("facing",), categories=("facing",), mirror={"facing": {"left": "right"}}),
)
HEADS = (rl.Head("key", 2, labels=("left", "right"), mirror=(1, 0)),)


def observe(rows):
    facing = [rl.category_code(each) for each in rows["facing"]]
    return np.column_stack([rows["ball"] - rows["paddle"], facing]).astype(np.float32)


def episode_of(name, log):
    reward = -(log["ball"] - log["paddle"]).abs() / 100
    steps = log.assign(actor=0, duration=1, reward=reward, x=log["paddle"], y=0.0, health=np.nan)
    balls = pd.DataFrame({"frame": log["frame"], "kind": "ball", "x": log["ball"], "y": 50.0})
    first = log["frame"].iloc[0]
    return rl.Episode(
        "paddle", name, frames=len(log), first_frame=first, fps=FPS, steps=steps, entities=balls
    )


def find(files):
    return [rl.Recording(f.name[:-4], (f,)) for f in files if f.name.endswith(".csv")]


def read(recording):
    (file,) = recording.files
    try:
        with file.open() as stream:
            log = pd.read_csv(stream, usecols=COLUMNS).astype({"key": "int64"})
    except ValueError as error:
        raise rl.FormatError(file, "rows", str(error), "Record it again.") from error
    if len(log) < FRAMES:
        raise rl.FormatError(file, "end", "the rally is cut short", "Record it again.")
    yield episode_of(recording.name, log)


def tracks(episode):
    steps = episode.steps
    yield rl.Track(steps["frame"], observe(steps), {"key": steps["key"]}, steps["reward"])


class Rally(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    feature_spec = rl.Spec("paddle", 1, GROUPS, HEADS, fps=FPS)

    def adapt(self, spec):
        """There is only one way to show it."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._phase, self.rows = self.np_random.uniform(0, 6), []
        return self._show(0.0, "left"), {}

    def _show(self, paddle, facing):
        frame = len(self.rows)
        ball = round(100 * np.sin(frame / 20 + self._phase), 2)
        self._row = {"frame": frame, "ball": ball, "paddle": paddle, "facing": facing, "key": 0}
        return observe({name: np.array([value]) for name, value in self._row.items()})[0]

    def step(self, action):
        self.rows.append({**self._row, "key": int(action)})
        reward = -abs(self._row["ball"] - self._row["paddle"]) / 100
        seen = self._show(self._row["paddle"] + 12 * action - 6, HEADS[0].labels[action])
        return seen, reward, False, len(self.rows) >= FRAMES, {}

    def scripted_action(self):
        return int(self._row["ball"] > self._row["paddle"])

    def present(self):
        return episode_of("now", pd.DataFrame([self._row])), 0

    def episode(self):
        return episode_of("synthetic rally", pd.DataFrame(self.rows))


def write_sample(folder):
    for number, episode in enumerate(rl.rollout("scripted", Rally(), episodes=4, seed=100)):
        episode.steps[COLUMNS].to_csv(folder / f"synthetic_{number}.csv", index=False)


PADDLE = rl.Game(
    "paddle", find, read, rl.Features(GROUPS, HEADS, tracks), sample=write_sample, version=1
)
