"""Episodes for the viewer's tests and benchmark. All are synthetic."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import rltoolkit as rl
from rltoolkit.games.altitude import Update, episode_from_updates
from rltoolkit.games.ntt.features import FEATURES
from rltoolkit.spec import Spec

HOSTILE_NICK = "</script><script>alert(1)</script>"
HOSTILE_CHAT = "<img src=x onerror=alert(2)><!-- & 'ü' \"隼\""
RED, BLUE, BALL = 3, 4, 14


def opening(nicks):
    ground = {"vertices_x": [0, 1000, 1000, 0], "vertices_y": [0, 0, 100, 100]}
    load = {"name": "yard", "map": {"max_x": 1000, "max_y": 600, "obstacles": [ground]}}
    players = [
        {"set_player": {"id": number, "name": nick, "team": RED + number % 2}}
        for number, nick in enumerate(nicks)
    ]
    return [{"map_load": load}, *players]


def plane(owner, x, y, **fields):
    place = {"position_x": 2 * x, "position_y": 2 * y, "angle": 0}
    state = {"health": 800, "ammo": 500, "throttle": 1000}
    return (
        {"type": 0, "uid": owner, "owner": owner, "team": RED + owner % 2} | place | state | fields
    )


def duel(ticks=300):
    """Red flies right along y = 500 from x = 100 at 2 px a tick. Blue hovers at (800, 300).

    Red chats at tick 30, kills at 90 and scores at 150. The ball rests at (500, 200).
    """
    events = {
        0: opening([HOSTILE_NICK, "Blue"]),
        30: [{"chat": {"sender": 0, "message": HOSTILE_CHAT}}],
        90: [{"kill": {"who_killed": 0, "who_died": 1}}],
        150: [{"goal": {"who_scored": [0]}}],
    }
    ball = {"type": BALL, "uid": 9, "position_x": 1000, "position_y": 400}
    updates = [
        Update(
            objects=[plane(0, 100 + 2 * tick, 500), plane(1, 800, 300), ball],
            events=events.get(tick, []),
        )
        for tick in range(ticks)
    ]
    return episode_from_updates(updates, "<b>duel</b></title>")


def lobby(ticks=2_000_000, updates=2000):
    """A server left idle, with a pilot parked on it."""
    each = ticks // updates
    first = Update(events=opening(["Idler"]), objects=[plane(0, 500, 300)], duration=each)
    rest = Update(objects=[plane(0, 500, 300)], duration=each).SerializeToString()
    return episode_from_updates([first, *[rest] * (updates - 1)], "lobby")


def long_ntt_run(short, frames, crowd=20):
    """``short``'s steps repeated at 60 fps, amid ``crowd`` enemies and as many projectiles.

    They wander at random, and are listed nearest first with no ids, as the original recorder does.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(frames) % len(short.steps)
    steps = short.steps.iloc[rows].reset_index(drop=True).assign(frame=np.arange(frames))
    turns = np.cumsum(rng.normal(0, 0.05, (frames, 2, crowd)), axis=0)
    speed = np.stack([np.cos(turns), np.sin(turns)]) * np.array([1, 4])[:, None]
    offset = (
        np.abs((np.cumsum(speed / 2, axis=1) + rng.uniform(0, 1200, (2, 1, 2, crowd))) % 1200 - 600)
        - 300
    )
    order = np.hypot(*offset).argsort(axis=-1)[None]
    offset, speed = (np.take_along_axis(each, order, axis=-1) for each in (offset, speed))
    place = offset + steps[["x", "y"]].to_numpy().T[:, :, None, None]
    place[:, :, 1] = (place[:, :, 1] / 100.8).round() * 100.8
    coarse = np.tile(np.repeat([False, True], crowd), frames)
    identity = order.ravel()
    numbers = {
        "x": place[0].ravel().round(2),
        "y": place[1].ravel().round(2),
        "hspeed": speed[0].ravel().round(2),
        "vspeed": speed[1].ravel().round(2),
        "health": np.where(coarse, np.nan, 1 + identity % 4),
        "max_health": np.where(coarse, np.nan, 4),
        "damage": np.where(coarse, 3, np.nan),
    }
    entities = pd.DataFrame(
        {
            "frame": np.arange(frames).repeat(2 * crowd),
            "kind": pd.Categorical.from_codes(coarse.astype(np.int8), ["enemy", "projectile"]),
            "type": pd.Categorical.from_codes(identity % 3, ["14", "15", "258"]),
            "coarse": coarse,
            **{name: values.astype(np.float32) for name, values in numbers.items()},
        }
    )
    events = pd.DataFrame({"frame": np.arange(0, frames, 150), "type": "kill", "amount": 1.0})
    events = events.assign(actor=0, target=None)
    return rl.Episode(
        "ntt", "long run", frames=frames, fps=60, steps=steps, entities=entities, events=events
    )


def scripted_policy(episode, surprised_at):
    """Predicts NTT's ``fire`` and ``aim`` rightly, but for ``fire`` at the frames given."""
    heads = {head.name: head for head in FEATURES.heads if head.name in ("aim", "fire")}
    rows = []
    for step in episode.steps.dropna(subset=["aim", "fire"]).itertuples():
        for name, human in [("aim", round(step.aim / 15) % 24), ("fire", int(step.fire))]:
            size = heads[name].size
            chosen = 1 - human if name == "fire" and step.frame in surprised_at else human
            chances = np.where(np.arange(size) == chosen, 0.9, 0.1 / (size - 1))
            rows.append((step.frame, step.actor, name, human, chosen, chances[human], chances))
    columns = ["frame", "actor", "head", "human", "policy", "likelihood", "probabilities"]
    return SimpleNamespace(
        spec=Spec("ntt", 1, (), tuple(heads.values()), fps=episode.fps),
        predict=lambda episode: pd.DataFrame(rows, columns=columns),
    )
