import pytest

from tests.browser import browser, new_tab, wait_for_frame  # noqa: F401
from tests.viz.lab import Notebook, jupyter_lab
from tests.viz.plot.episodes import HOSTILE_NICKS

pytestmark = pytest.mark.slow

HOSTILE_NAME = "<img src=x onerror=alert(1)> $x^2$"
SETUP, EXPLORE, FOLLOW = range(3)
CELLS = [
    "import ipywidgets, rltoolkit as rl\n"
    "from tests.viz.plot import episodes\n"
    f"demos = [episodes.match({HOSTILE_NICKS!r}, {HOSTILE_NAME!r}), episodes.walk()]",
    "panel = rl.explore(demos)\npanel",
    "viewer = rl.replay(demos[0], height=150)\n"
    "ipywidgets.VBox([viewer, rl.plot.follow(viewer, rl.plot.score(demos[0]))])",
]


@pytest.fixture(scope="module")
def notebook(browser, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("lab")
    size = {"width": 1200, "height": 1600}
    with jupyter_lab(folder) as address_of, new_tab(browser, viewport=size) as page:
        opened = Notebook(page, address_of, folder / "plots.ipynb", CELLS)
        opened.run(SETUP)
        yield opened
        assert page.errors == []


def test_the_panel_picks_filters_and_keeps_names_as_text(notebook):
    notebook.run(EXPLORE)
    cell = notebook.cell(EXPLORE)
    wait_for_frame(cell, 0)
    assert cell.locator("b", has_text=HOSTILE_NAME).count() == 1
    assert cell.locator("img[src=x], mjx-container").count() == 0

    cell.get_by_role("button", name="Possession", exact=True).click()
    cell.locator('.rl-picture img[alt*="the ball was held"]').wait_for()
    cell.locator("select[size] option").first.click()
    for key, position in [("ArrowDown", 1), ("ArrowUp", 0), ("ArrowDown", 1)]:
        notebook.page.keyboard.press(key)
        notebook.wait_until(f"panel.episode is demos[{position}]")
    cell.locator('.rl-picture img[alt="walk"]').wait_for()
    cell.get_by_placeholder("Search").fill("yard")
    notebook.wait_until("list(panel.selection) == [panel.episode] == demos[:1]")

    count = "print(len(ipywidgets.widgets.widget._instances))"
    before = notebook.python(count)
    notebook.run(EXPLORE)
    assert notebook.python(count) == before


def test_a_click_on_a_plot_seeks_and_its_cursor_lands_under_the_pointer(notebook):
    notebook.run(FOLLOW)
    cell = notebook.cell(FOLLOW)
    wait_for_frame(cell, 0)
    notebook.python("viewer.frame = 200")
    cursor = cell.locator('.rl-cursor[data-frame="200"]')
    cursor.scroll_into_view_if_needed()
    place = cursor.bounding_box()
    cell.get_by_role("button", name="Previous possession").click()
    cell.locator('.rl-cursor[data-frame="120"]').wait_for()

    notebook.page.mouse.click(place["x"] + 1, place["y"] + 20)
    notebook.wait_until("abs(viewer.frame - 200) <= 1")
    assert cell.locator(".jp-RenderedImage").count() == 0
