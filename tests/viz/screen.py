"""Where things are on a page that shows `episodes.duel`, and fingers to touch them with."""

import numpy as np


def settle(tab):
    tab.evaluate(
        "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
    )


def on_screen(tab, x, y):
    """Where a point of the duel's 1000 x 600 map is, while all of it is in view."""
    box = tab.locator(".rl-map").bounding_box()
    zoom = min(box["width"] / 1000, box["height"] / 600) / 1.03
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return middle[0] + (x - 500) * zoom, middle[1] - (y - 300) * zoom


def on_timeline(tab, share):
    box = tab.locator(".rl-scrubber canvas").bounding_box()
    return box["x"] + share * box["width"], box["y"] + 10


def tooltip(tab):
    settle(tab)
    tip = tab.locator(".rl-tooltip")
    return tip.inner_text() if tip.is_visible() else ""


def hovered(tab, x, y):
    tab.mouse.move(x, y)
    return tooltip(tab)


def tapped(tab, x, y):
    tab.touchscreen.tap(x, y)
    return tooltip(tab)


def swipe(tab, *fingers):
    """Move each finger from its first point to its second, through Chromium's own touch input."""
    session = tab.context.new_cdp_session(tab)
    for step, places in enumerate(np.linspace(*np.transpose(fingers, (1, 0, 2)), 9).tolist()):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places)]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()
    settle(tab)
