"""The exported page at 390 px, by touch."""

# ruff: noqa: F811 (fixtures are imported by name)

import pytest

import rltoolkit as rl
from tests.browser import browser, phone, shown_frame, wait_for_frame  # noqa: F401
from tests.places import DATA
from tests.viz import episodes
from tests.viz.screen import on_screen, on_timeline, swipe, tapped

pytestmark = pytest.mark.slow


@pytest.fixture
def show(phone, tmp_path):
    def show(episode, frame):
        phone.goto(rl.replay(episode, frame=frame).to_html(tmp_path / "page.html").as_uri())
        wait_for_frame(phone, frame)
        return phone

    return show


def assert_whole(tab, selector):
    """Each match can be scrolled into view, and nothing clips it there."""
    parts = tab.locator(selector).all()
    assert parts, selector
    for part in parts:
        part.scroll_into_view_if_needed()
        share = part.evaluate(
            """(node) => new Promise((done) => new IntersectionObserver(
                ([seen]) => done(seen.intersectionRatio)).observe(node))"""
        )
        assert share > 0.97, part.inner_text()


def test_the_score_scoreboard_and_events_are_all_within_reach(show):
    tab = show(episodes.duel(), 200)
    assert_whole(tab, ".rl-headline .rl-item, .rl-header .rl-button, .rl-card, .rl-input")
    assert_whole(tab, ".rl-event:visible")
    tab.locator(".rl-event", has_text="Goal").tap()
    wait_for_frame(tab, 120)
    assert tab.locator(".rl-map").bounding_box()["y"] > 0


def test_weapons_and_a_battles_cards_are_within_reach(show, cases):
    tab = show(rl.load(cases / "ntt" / "chunked")[0], 10)
    assert_whole(tab, '.rl-card .rl-item:has-text("weapon"):visible, .rl-input')
    tab = show(rl.load(cases / "battle" / "b-17.json")[0], 3)
    assert_whole(tab, ".rl-card:visible, .rl-input, .rl-forward")


def test_a_tap_shows_values_a_swipe_pans_and_a_pinch_zooms(show):
    tab = show(episodes.duel(), 20)
    blue, (x, y) = on_screen(tab, 800, 300), on_screen(tab, 650, 300)
    assert "800  300" in tapped(tab, *blue)
    assert tab.locator(".rl-who").inner_text() == "Blue"
    assert tapped(tab, x, y + 80) == ""

    swipe(tab, [(x, y - 20), (x - 100, y + 20)])
    blue, x, y = (blue[0] - 100, blue[1] + 40), x - 100, y + 40
    assert "Blue" in tapped(tab, *blue)

    swipe(tab, [(x, y - 15), (x, y - 45)], [(x, y + 15), (x, y + 45)])
    assert tapped(tab, *blue) == ""
    assert "Blue" in tapped(tab, x + 3 * (blue[0] - x), y)
    assert tab.evaluate("visualViewport.scale") == 1


def test_a_tap_on_the_timeline_seeks_and_a_pinch_only_zooms_it(show):
    tab = show(episodes.duel(), 20)
    assert "Goal" in tapped(tab, *on_timeline(tab, 150.5 / 300))
    assert abs((frame := shown_frame(tab)) - 150) <= 1
    swipe(tab, *([on_timeline(tab, 0.5 + way * far) for far in (0.1, 0.4)] for way in (-1, 1)))
    assert shown_frame(tab) == frame
    tapped(tab, *on_timeline(tab, 0.9))
    assert abs(shown_frame(tab) - (150 + 0.4 * 300 / 4)) <= 3


@pytest.mark.parametrize("game", ["altitude", "ntt", "battle", "xenon"])
def test_held_sideways_it_can_be_played_without_scrolling(show, phone, game):
    phone.set_viewport_size({"width": 740, "height": 340})
    tab = show(rl.load(DATA / game)[0], 1)
    for part in ".rl-play", ".rl-scrubber":
        box = tab.locator(part).bounding_box()
        assert box["y"] + box["height"] <= 340
