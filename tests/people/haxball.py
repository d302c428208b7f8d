"""HaxBall, one against one, added from outside the package as a user would add it.

The matches are real people's league and cup games, as kept in vkurenkov/haxball-chameleon (MIT),
and the physics is the ``haxballgym`` package. Everything here is as one player sees it: the pitch
is turned round for blue, so that both attack to the right. Lengths are pixels, with y down.
"""

import gymnasium
import numpy as np
import pandas as pd

import rltoolkit as rl

TICKS, FPS, POINT_STEPS = 60, 30, 900
GOAL = np.array([370.0, 0.0])
_UP, _DOWN, _LEFT, _RIGHT, _KICK = 1, 2, 4, 8, 16
_MOTION = ("x", "y", "vx", "vy")
_BODIES = ("me", "rival", "ball")
_PAIRS = {"me_to_ball": (0, 2), "rival_to_ball": (1, 2), "me_to_rival": (0, 1)}
# The pitch is symmetric from top to bottom, so that is its mirror.
_FLIP = {"y": "-y", "vy": "-vy"}
GROUPS = (
    *(rl.Group(name, _MOTION, mirror=_FLIP) for name in _BODIES),
    *(
        rl.Group(name, (*_MOTION, "cos", "sin", "nearness"), mirror={**_FLIP, "sin": "-sin"})
        for name in _PAIRS
    ),
)
HEADS = (
    rl.Head("across", 3, labels=("left", "none", "right")),
    rl.Head("along", 3, labels=("up", "none", "down"), mirror=(2, 1, 0)),
    rl.Head("kick", 2, labels=("no", "yes")),
)


def observe(bodies):
    """(N, 3, 4) positions and velocities of me, the rival and the ball, as (N, 33) features."""
    parts = [bodies.reshape(len(bodies), -1)]
    for origin, target in _PAIRS.values():
        difference = bodies[:, target] - bodies[:, origin]
        distance = np.hypot(difference[:, :1], difference[:, 1:2])
        parts += [difference, difference[:, :2] / (distance + 1e-6), np.exp(-distance / 50)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _side(ticks, me, rival, turn):
    columns = [f"{body}_{part}" for body in (me, rival, "ball") for part in _MOTION]
    names = [f"{body}_{part}".removeprefix("me_") for body in _BODIES for part in _MOTION]
    steps = pd.DataFrame(ticks[columns].to_numpy(np.float32) * (turn / 100), columns=names)
    # The next row's keys are the ones that were given on seeing this row.
    keys = np.roll(ticks[f"{me}_keys"].to_numpy(), -1)
    known = np.where(ticks["frame"].diff(-1) == -1, 1, np.nan)

    def held(key):
        return ((keys & key) > 0) * known

    return steps.assign(
        frame=ticks["frame"],
        actor=me,
        duration=1,
        reward=0.0,
        health=np.nan,
        across=1 + turn * (held(_RIGHT) - held(_LEFT)),
        along=1 + turn * (held(_DOWN) - held(_UP)),
        kick=held(_KICK),
    )


def _find(files):
    return [rl.Recording(f.name[:-8], (f,)) for f in files if f.name.endswith(".parquet")]


def _read(recording):
    ticks = pd.read_parquet(recording.files[0].path)
    sides = _side(ticks, "red", "blue", 1), _side(ticks, "blue", "red", -1)
    first, last = ticks["frame"].iloc[[0, -1]]
    steps = pd.concat(sides, ignore_index=True)
    yield rl.Episode(
        "haxball",
        recording.name,
        frames=last - first + 1,
        first_frame=first,
        fps=TICKS,
        steps=steps,
    )


def bodies_of(steps):
    return steps.iloc[:, :12].to_numpy(float).reshape(-1, 3, 4)


def _tracks(episode):
    for actor, steps in episode.steps.groupby("actor"):
        actions = {head.name: steps[head.name] for head in HEADS}
        yield rl.Track(steps["frame"], observe(bodies_of(steps)), actions, steps["reward"], actor)


GAME = rl.Game("haxball", _find, _read, rl.Features(GROUPS, HEADS, _tracks))


def matches(folder):
    """(30 matches to learn and tune on, 9 to report on)."""
    return [rl.load(folder / name, game=GAME) for name in ("haxball-human", "haxball-human-test")]


def moments(demos):
    """(N, 3, 4): both players' views of every second of these matches."""
    return np.concatenate([bodies_of(episode.steps[::TICKS]) for episode in demos])


def chaser(bodies):
    """(N, 3) keys of the fixed rival, which gets behind the ball and kicks it at the goal."""
    me, ball = bodies[:, 0], bodies[:, 2]
    to_ball, to_goal = ball[:, :2] - me[:, :2], GOAL - ball[:, :2]
    to_goal /= np.linalg.norm(to_goal, axis=1, keepdims=True) + 1e-9
    distance = np.linalg.norm(to_ball, axis=1)
    lined_up = (to_ball * to_goal).sum(axis=1) > 0.8 * distance
    steer = to_ball + 6 * (ball[:, 2:] - me[:, 2:]) - np.where(lined_up, 10, 35)[:, None] * to_goal
    keys = 1 + np.sign(steer) * (np.abs(steer) > 3)
    return np.column_stack([keys, lined_up & (distance < 29)]).astype(np.int64)


def turned(bodies):
    """As the rival sees them."""
    return -bodies[:, [1, 0, 2]]


def _engine_at(starts):
    from haxballgym import TransitionEngine

    def place(bodies):
        y_up = bodies * [1, -1, 1, -1]
        engine.set_state(y_up[:, 2, :2], y_up[:, 2, 2:], y_up[:, :2, :2], y_up[:, :2, 2:])

    engine = TransitionEngine(len(starts), tick_skip=TICKS // FPS, stadium="classic")
    engine.reset()
    place(np.broadcast_to([[-99, 0, 0, 0], [99, 0, 0, 0], [0, 0, 1, 0]], starts.shape))
    # The kick-off barrier goes only once the ball has moved.
    engine.step(np.zeros((len(starts), 2, 3)))
    place(starts)
    return engine


class Pitches:
    """N points at once, from (N, 3, 4) moments.

    Placing the bodies of one point lets go of the kick in all of its engine's. So points that will
    `restart` must be kept ``apart``, with an engine each.
    """

    def __init__(self, starts, apart=False):
        self._engines = [_engine_at(each) for each in (starts[:, None] if apart else [starts])]
        self.bodies = starts

    def restart(self, number, start):
        self._engines[number], self.bodies[number] = _engine_at(start[None]), start

    def step(self, keys, rival_keys=None):
        """Play (N, 3) keys, by default against the chaser's. Returns (N,) margins."""
        rival_keys = chaser(turned(self.bodies)) if rival_keys is None else rival_keys
        mine = (keys - [1, 1, 0]) * [1, -1, 1]
        theirs = (rival_keys - [1, 1, 0]) * [-1, 1, 1]
        given = np.stack([mine, theirs], axis=1).reshape(len(self._engines), -1, 2, 3)
        states = [engine.step(each) for engine, each in zip(self._engines, given, strict=True)]

        def joined(*names):
            return np.concatenate(
                [np.concatenate([getattr(state, name) for state in states]) for name in names], -1
            )

        players, ball = joined("player_pos", "player_vel"), joined("ball_pos", "ball_vel")
        self.bodies = np.concatenate([players, ball[:, None]], axis=1) * [1, -1, 1, -1]
        scored = joined("scored")
        return (scored >= 0) * np.where(scored == states[0].team[0, 0], -1, 1)


class Point(gymnasium.Env):
    """One point against the chaser, from one of ``starts``: to a goal, or for 30 seconds."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (33,), np.float32)
    action_space = gymnasium.spaces.MultiDiscrete([head.size for head in HEADS])

    def __init__(self, starts):
        self._starts = starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._pitch, self._steps = Pitches(self.np_random.choice(self._starts, 1)), 0
        return observe(self._pitch.bodies)[0], {}

    def step(self, action):
        goal = float(self._pitch.step(action[None])[0])
        self._steps += 1
        return observe(self._pitch.bodies)[0], goal, goal != 0, self._steps >= POINT_STEPS, {}


class Points(gymnasium.vector.VectorEnv):
    """``count`` of `Point` at once, which is many times quicker than a `SyncVectorEnv`."""

    metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_observation_space, single_action_space = Point.observation_space, Point.action_space

    def __init__(self, starts, count):
        self._starts, self.num_envs = starts, count

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._pitches = Pitches(self.np_random.choice(self._starts, self.num_envs), apart=True)
        self._steps = np.zeros(self.num_envs, int)
        return observe(self._pitches.bodies), {}

    def step(self, actions):
        goals = self._pitches.step(actions).astype(float)
        self._steps += 1
        cut = self._steps >= POINT_STEPS
        over = np.flatnonzero((goals != 0) | cut)
        info = {"final_obs": observe(self._pitches.bodies)} if len(over) else {}
        for number in over:
            self._pitches.restart(number, self.np_random.choice(self._starts))
        self._steps[over] = 0
        return observe(self._pitches.bodies), goals, goals != 0, cut, info


class Duels(Points):
    """``count`` points between two players, as a vector with a member for each seat."""

    possible_agents = ("red", "blue")

    def __init__(self, starts, count):
        super().__init__(starts, 2 * count)

    def _seen(self):
        bodies = self._pitches.bodies
        return observe(np.stack([bodies, turned(bodies)], axis=1).reshape(-1, 3, 4))

    def reset(self, *, seed=None, options=None):
        gymnasium.vector.VectorEnv.reset(self, seed=seed)
        self._steps = np.zeros(self.num_envs // 2, int)
        self._pitches = Pitches(self.np_random.choice(self._starts, len(self._steps)), apart=True)
        return self._seen(), {}

    def step(self, actions):
        goals = self._pitches.step(actions[::2], actions[1::2]).astype(float)
        self._steps += 1
        cut, seen = self._steps >= POINT_STEPS, self._seen()
        info, over = {"final_obs": seen}, np.flatnonzero((goals != 0) | cut)
        for number in over:
            self._pitches.restart(number, self.np_random.choice(self._starts))
        self._steps[over] = 0
        rewards = np.stack([goals, -goals], axis=1).ravel()
        return self._seen() if len(over) else seen, rewards, rewards != 0, cut.repeat(2), info


def style(points):
    """(changes a second, share of steps with no direction) of a list of (T, 3) keys."""
    changes = sum((keys[1:] != keys[:-1]).any(axis=1).sum() for keys in points)
    joined = np.concatenate(points)
    return FPS * changes / len(joined), (joined[:, :2] == 1).all(axis=1).mean()


def play_together(act, starts, points, seed=0, rival=chaser):
    """(N,) margins and N arrays of keys. Each player takes (N, 3, 4) bodies to (N, 3) keys."""
    pitches = Pitches(np.random.default_rng(seed).choice(starts, points))
    margins, lengths, keys = np.zeros(points), np.zeros(points, int), []
    for _ in range(POINT_STEPS):
        keys.append(act(pitches.bodies))
        lengths += margins == 0
        goals = pitches.step(keys[-1], rival(turned(pitches.bodies)))
        margins = np.where(margins == 0, goals, margins)
    return margins, [each[:n] for each, n in zip(np.stack(keys, axis=1), lengths, strict=True)]
