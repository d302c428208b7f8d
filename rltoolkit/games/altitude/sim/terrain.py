"""Seeded maps for the stand-in: hills, and floating islands, the same for both teams."""

from __future__ import annotations

from typing import Any

import numpy as np

from rltoolkit.games.altitude.schema import MapGeometry

# Islands keep out of this strip at each end, where the goals are and planes spawn.
_HOME_STRIP = 640


def make_map(seed: int) -> Any:
    """A `MapGeometry` of about 2,500 by 1,300 pixels, symmetric left to right."""
    rng = np.random.default_rng(seed)
    width, height = 80 * int(rng.integers(30, 35)), 20 * int(rng.integers(60, 69))
    geometry = MapGeometry(max_x=width, max_y=height)

    heights = rng.integers(40, 240, size=6).tolist()
    heights += heights[-2::-1]
    xs = np.linspace(0, width, len(heights)).astype(int).tolist()
    ground = geometry.obstacles.add(
        vertices_x=[0, width, *xs[::-1]], vertices_y=[0, 0, *heights[::-1]]
    )
    for left, right, left_top, right_top in zip(xs, xs[1:], heights, heights[1:], strict=False):
        ground.decomposition.add(
            vertices_x=[left, right, right, left], vertices_y=[0, 0, right_top, left_top]
        )

    for low, high in [(0.34, 0.42), (0.66, 0.74)]:
        centre_x = rng.uniform(_HOME_STRIP + 90, width / 2 - 300)
        centre_y = height * rng.uniform(low, high)
        turns = (np.arange(6) + rng.uniform(-0.3, 0.3, size=6)) * np.pi / 3
        x = np.rint(centre_x + rng.uniform(60, 90) * np.cos(turns)).astype(int)
        y = np.rint(centre_y + rng.uniform(35, 55) * np.sin(turns)).astype(int)
        for side_x, side_y in [(x, y), (width - x[::-1], y[::-1])]:
            outline = {"vertices_x": side_x.tolist(), "vertices_y": side_y.tolist()}
            geometry.obstacles.add(**outline).decomposition.add(**outline)
    return geometry
