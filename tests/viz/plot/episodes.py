"""Small synthetic episodes whose plots can be worked out on paper, and ways to read a plot."""

import numpy as np
import pandas as pd
from matplotlib.text import Text

import rltoolkit as rl
from rltoolkit.games.altitude import Update, episode_from_updates
from tests.viz.episodes import BALL, opening, plane

#: Bad mathematics, a legend's mark for "leave out", markup, and a character that no font has.
HOSTILE_NICKS = ["$\\frac{ $ <script>", "_under\U000f0000\nscore"]


def walk(frames=100, fps=10, name="walk", meta=None, **columns):
    """An actor of no known game, who moves right by a pixel a frame."""
    frames = np.arange(frames) if np.isscalar(frames) else np.asarray(frames)
    steps = {"frame": frames, "actor": 0, "duration": 1, "reward": 0.0, "x": frames * 1.0, "y": 5.0}
    span = int(frames.max(initial=-1)) + 1
    table = pd.DataFrame({**steps, **columns})
    return rl.Episode("toy", name, frames=span, fps=fps, steps=table, meta=meta)


def match(nicks=("Red", "Blue"), name="match"):
    """Ten seconds of Altitude. Red has the ball for ticks 0 to 89, and Blue for 120 to 149.

    Red kills Blue at 100 and 200, and crashes at 250. Blue scores at 150.
    """
    events = {
        0: opening(list(nicks)),
        100: [{"kill": {"who_killed": 0, "who_died": 1}}],
        150: [{"goal": {"who_scored": [1]}}],
        200: [{"kill": {"who_killed": 0, "who_died": 1}}],
        250: [{"kill": {"who_died": 0}}],
    }
    updates = [
        Update(
            objects=[
                plane(0, 100 + 2 * tick, 500, **({"powerup": BALL} if tick < 90 else {})),
                plane(1, 800, 300, **({"powerup": BALL} if 120 <= tick < 150 else {})),
            ],
            events=events.get(tick, []),
        )
        for tick in range(300)
    ]
    return episode_from_updates(updates, name)


def texts(ax):
    """Every text of the figure as its reader sees it. Drawing is what parses mathematics."""
    ax.figure.draw_without_rendering()
    found = [text.get_text() for text in ax.figure.findobj(Text) if text.get_visible()]
    return [text.replace("\\$", "$") for text in found if text]


def labels(ticks):
    return [tick.get_text() for tick in ticks]
