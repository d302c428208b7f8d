"""A real headless Chromium for tests.

Import the fixtures where they are needed: ``from tests.browser import browser, tab``.
"""

import os
import shutil
from contextlib import contextmanager

import pytest

#: Names a Chromium or Chrome program that is not on the PATH.
SETTING = "RLTOOLKIT_CHROMIUM"

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


class NoBrowserError(RuntimeError):
    pass


@contextmanager
def chromium():
    """A Playwright browser."""
    names = [os.environ[SETTING]] if os.environ.get(SETTING) else _PROGRAMS
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        raise NoBrowserError(f"No Chromium was found. Install one, or name it in {SETTING}.")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise NoBrowserError("Playwright is missing. Run: pip install playwright") from error
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


def missing(reason):
    """Skip on a machine with no browser, but fail in CI, where they are installed."""
    in_ci = os.environ.get("CI", "").lower() in ("true", "1")
    (pytest.fail if in_ci else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    """It lasts for a module, as Playwright's event loop must not be running during other tests."""
    try:
        with chromium() as launched:
            yield launched
    except NoBrowserError as error:
        missing(str(error))


@contextmanager
def new_tab(browser, **options):
    """A page in a fresh profile. Its ``errors`` lists uncaught exceptions and opened dialogs."""
    context = browser.new_context(**{"viewport": {"width": 1100, "height": 760}, **options})
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(error.stack or error.message))
    page.on("dialog", lambda dialog: (page.errors.append(dialog.message), dialog.dismiss()))
    try:
        yield page
    finally:
        context.close()


@pytest.fixture
def tab(browser):
    """A page that must end the test with no uncaught exception and no dialog."""
    with new_tab(browser) as page:
        yield page
        assert page.errors == []


@pytest.fixture
def phone(browser):
    """As `tab`, on a touch screen 390 px wide."""
    size = {"width": 390, "height": 760}
    with new_tab(browser, viewport=size, has_touch=True, is_mobile=True) as page:
        yield page
        assert page.errors == []


def shown_frame(page):
    """The frame that the viewer on a page, or in an iframe's locator, has drawn."""
    return int(page.locator(".rl-viewer[data-frame]").first.get_attribute("data-frame"))


def wait_for_frame(page, frame):
    page.locator(f'.rl-viewer[data-frame="{frame}"]').first.wait_for()
