"""``rltoolkit serve`` as a real process, in a real browser."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

import rltoolkit as rl
from tests.browser import browser, phone, tab, wait_for_frame  # noqa: F401
from tests.index.contents import copies

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@contextmanager
def serving(folder):
    command = [sys.executable, "-m", "rltoolkit", "serve", "--port", "0"]
    environment = {**os.environ, "DATA_DIR": str(folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            yield next(filter(None, addresses))[0]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def address(index):
    with serving(index.path.parent) as address:
        yield address


def test_it_lists_replays_and_opens_one_at_a_tick(tab, address):
    tab.goto(address)
    tab.get_by_role("searchbox").fill("zoe")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/?q=zoe")
    assert tab.locator("tbody tr").count() == 1
    tab.get_by_role("link", name="quirks").click()
    wait_for_frame(tab.frame_locator("iframe"), 0)
    tab.goto(f"{tab.url}?tick=12")
    wait_for_frame(tab.frame_locator("iframe"), 12)


def test_nicks_and_chat_stay_text(tab, address, ids, markup):
    tab.goto(f"{address}/replays/{ids['hostile']}")
    assert tab.locator("h1").inner_text() == markup
    assert tab.locator("td.prose").first.inner_text() == f"{markup}: {markup}"
    tab.get_by_role("link", name="0:01").click()
    viewer = tab.frame_locator("iframe")
    wait_for_frame(viewer, 30)
    assert markup in viewer.locator(".rl-viewer").inner_text()
    assert tab.locator("script, img").count() == viewer.locator('img[src="x"]').count() == 0
    tab.get_by_role("link", name=markup).click()
    tab.wait_for_url(re.compile(r"/player\?id="))
    assert tab.locator("h1").inner_text() == markup


def test_the_page_scrolls_until_the_viewer_is_clicked(tab, address, ids):
    tab.goto(f"{address}/replays/{ids['hostile']}")
    viewer = tab.frame_locator("iframe")
    wait_for_frame(viewer, 0)
    viewer.locator(".rl-map").hover()
    tab.mouse.wheel(0, 100)
    tab.wait_for_function("() => scrollY > 0")

    viewer.locator(".rl-map").click()
    is_kept = "map => !map.dispatchEvent(new WheelEvent('wheel', { cancelable: true }))"
    assert viewer.locator(".rl-map").evaluate(is_kept)
    for key in ("Escape", "ArrowRight"):
        tab.keyboard.press(key)
    wait_for_frame(viewer, 1)
    assert not viewer.locator(".rl-map").evaluate(is_kept)


def test_the_full_window_keeps_the_place_there_and_back(tab, address, ids):
    tab.goto(f"{address}/replays/{ids['hostile']}?tick=10")
    viewer = tab.frame_locator("iframe")
    viewer.locator(".rl-forward").click()
    viewer.get_by_role("link", name="Full window").click()
    wait_for_frame(tab, 11)
    tab.go_back()
    wait_for_frame(viewer, 11)
    viewer.get_by_role("link", name="Full window").click()
    tab.locator(".rl-forward").click()
    tab.get_by_role("link", name="Back").click()
    wait_for_frame(viewer, 12)


def test_every_page_fits_a_phone(phone, address, ids):
    for path in ("/", "/players", "/ratings", f"/replays/{ids['hostile']}", "/problems"):
        phone.goto(address + path)
        assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert phone.locator("td", has_text="broken.pb").first.bounding_box()["width"] > 300


def test_a_busy_server_does_not_block_the_index_command(cases, tmp_path):
    folder = copies(cases, tmp_path / "archive", 80)
    command = [sys.executable, "-m", "rltoolkit", "index", folder, "--index", tmp_path]
    with serving(tmp_path) as address, subprocess.Popen(command) as indexer:

        def browse(_):
            opener, statuses = build_opener(ProxyHandler({})), set()
            while indexer.poll() is None:
                with opener.open(address) as response:
                    statuses.add(response.status)
            return statuses

        with ThreadPoolExecutor(3) as pool:
            assert set().union(*pool.map(browse, range(3))) == {200}
    assert indexer.returncode == 0
    assert len(rl.Index(tmp_path).sql("FROM replays")) == 80


def test_the_address_follows_the_viewer_and_a_goal_s_link_keeps_the_actor(tab, address, ids):
    tab.goto(f"{address}/replays/{ids['hostile']}?tick=10")
    viewer = tab.frame_locator("iframe")
    viewer.locator(".rl-forward").click()
    viewer.locator(".rl-actor").select_option(index=1)
    tab.wait_for_url("**?tick=11&actor=1")
    tab.reload()
    wait_for_frame(viewer, 11)
    tab.get_by_role("link", name="0:02").click()
    wait_for_frame(viewer, 30)
    assert viewer.locator(".rl-actor").input_value() == "1"
    tab.keyboard.press("Space")
    wait_for_frame(viewer, 89)
    tab.get_by_role("link", name="Players").click()
    tab.go_back()
    wait_for_frame(viewer, 89)


@pytest.mark.parametrize("width", [320, 390, 1280])
def test_long_names_hide_no_figures(tab, address, width):
    tab.set_viewport_size({"width": width, "height": 700})
    for path, figure in ("/players", "td.number"), ("/ratings", "td.who + td"), ("/", "td.number"):
        tab.goto(address + path)
        for part in tab.locator(figure).first, tab.locator("header a").last:
            box = part.bounding_box()
            assert box["x"] + box["width"] <= width
