"""``replay(charts=)``, on a duel of two pilots and 300 frames."""

# ruff: noqa: F811 (fixtures are imported by name)

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rltoolkit as rl
from rltoolkit.scene import Chart
from rltoolkit.viz.charts import own_charts
from rltoolkit.viz.manifest import manifest_of
from rltoolkit.viz.picture.frame import View, png
from rltoolkit.viz.picture.pen import Pen
from tests.browser import browser, tab, wait_for_frame  # noqa: F401
from tests.viz import episodes


@pytest.fixture(scope="module")
def duel():
    return episodes.duel()


def at_frame_50(charts, duel):
    return {
        (chart.label, chart.actor): dict(zip(chart.frames, chart.values, strict=True))[50]
        for chart in own_charts(charts, duel, [0, 1])
    }


def test_each_form_puts_a_value_at_its_frame_and_actor(duel):
    steps, both = duel.steps, {("x", 0): 200, ("x", 1): 800}
    shuffled = steps.sample(frac=1, random_state=0)
    for given in (
        {"x": steps["x"].tolist()},
        {"x": steps[["x"]].to_numpy()},
        shuffled["x"],
        shuffled[["x", "frame", "actor"]],
        steps.set_index(["frame", "actor"])["x"],
    ):
        assert at_frame_50(given, duel) == both
    assert at_frame_50(steps.query("actor == 1")["x"], duel) == {("x", 1): 800}
    for given in (
        {"x": 2 * np.arange(300)},
        pd.DataFrame({"frame": [50, 90], "x": [100, None]}),
        Chart("x", [50], [100]),
        [Chart("x", [50], [100])],
    ):
        assert at_frame_50(given, duel) == {("x", None): 100}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"v": [1, 2]}, "'v' has 2 values, but .* 600 rows of steps and 300 frames"),
        ({"v": np.zeros((300, 2))}, r"'v' needs a row of numbers, not \(300, 2\)"),
        ({"v": ["high"] * 300}, "'v' has no numbers"),
        (pd.DataFrame({"frame": [900], "v": [1]}), "frames, which run from 0 to 299"),
        (pd.DataFrame({"frame": [9], "actor": [7], "v": [1]}), "of 7, who is no actor"),
        (pd.DataFrame({"frame": 9, "episode": [0, 1], "v": 1}), "several episodes"),
        (np.zeros(300), r'takes \{"label": values\}'),
    ],
)
def test_a_series_that_does_not_fit_is_refused(duel, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rl.replay(duel, charts=given)


def test_the_still_picture_of_a_game_without_a_map_reads_it_out(monkeypatch):
    steps = pd.DataFrame({"frame": range(3), "actor": 0, "duration": 1, "reward": 0, "cash": 5})
    episode, written = rl.Episode("shop", "a", frames=3, fps=None, steps=steps), []
    monkeypatch.setattr(Pen, "text", lambda _, x, y, text, *a, **k: written.append(text) or 0)
    rl.replay(episode, frame=1, charts={"hope": [10, 77, 30]})._ipython_display_()
    assert {"cash", "hope", "77"} <= set(written)


@pytest.mark.slow
def test_the_page_reads_out_the_chosen_actor_s_value(duel, tab, tmp_path):
    charts = {episodes.HOSTILE_NICK: duel.steps["x"], "clock": np.arange(300.0)}
    page = rl.replay(duel, frame=50, actor="Blue", charts=charts).to_html(tmp_path / "a.html")
    tab.goto(page.as_uri())
    wait_for_frame(tab, 50)
    shown = tab.locator(".rl-chart:visible .rl-gutter span").all_inner_texts()
    assert [text.strip() for text in shown] == [episodes.HOSTILE_NICK, "800", "clock", "50"]


def test_a_saved_still_keeps_the_lanes_and_your_charts():
    match = episodes.duel()

    def still(**options):
        shown = manifest_of(match, **options).contents
        return np.array(Image.open(io.BytesIO(png(shown, View(), 100))).convert("RGB"))

    rising, falling = (still(charts={"mine": way * np.arange(match.frames)}) for way in (1, -1))
    assert len(rising) > len(still()) and (rising != falling)[-50:, 200:].any()
