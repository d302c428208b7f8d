import pytest

from tests.browser import browser, new_tab, shown_frame, wait_for_frame  # noqa: F401
from tests.viz.episodes import HOSTILE_CHAT, HOSTILE_NICK
from tests.viz.lab import Notebook, jupyter_lab

pytestmark = pytest.mark.slow

HOSTILE_NAME = "<img src=x onerror=alert(1)> $x^2$"
SETUP, SHOW, IN_A_BOX, HOUR, LOBBY, EXPLORE, FOLLOW = range(7)
CELLS = [
    "import comm, gc, ipywidgets, rltoolkit as rl\n"
    "from tests.viz import episodes\n"
    "from tests.viz.plot.episodes import HOSTILE_NICKS, match, walk\n"
    "duel = episodes.duel()\n"
    f"demos = [match(HOSTILE_NICKS, {HOSTILE_NAME!r}), walk()]",
    "viewer = rl.replay(duel, frame=10)\nviewer",
    "boxed, slider = rl.replay(duel, height=150), ipywidgets.IntSlider(max=299)\n"
    "ipywidgets.jslink((boxed, 'frame'), (slider, 'value'))\n"
    "ipywidgets.VBox([slider, boxed])",
    "hour = rl.replay(episodes.long_ntt_run(short, 216_000, crowd=10))\nhour",
    "lobby = rl.replay(episodes.lobby())\nlobby",
    "panel = rl.explore(demos)\npanel",
    "followed = rl.replay(demos[0], height=150)\n"
    "ipywidgets.VBox([followed, rl.plot.follow(followed, rl.plot.score(demos[0]))])",
]


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("lab")
    size = {"width": 1200, "height": 1600}
    with jupyter_lab(folder) as address_of, new_tab(browser, viewport=size) as page:
        yield Notebook(page, address_of, folder / "viewer.ipynb", CELLS)


@pytest.fixture
def notebook(opened):
    """With only the first two cells run, and the viewer drawn."""
    opened.command("notebook:clear-all-cell-outputs")
    opened.page.errors.clear()
    opened.run(SETUP)
    opened.run(SHOW)
    wait_for_frame(opened.cell(SHOW), 10)
    return opened


def test_it_draws_plays_and_seeks_from_python_and_back(notebook):
    cell = notebook.cell(SHOW)
    drawn = "canvas => canvas.toDataURL()"
    before = cell.locator(".rl-map").evaluate(drawn)

    notebook.python("viewer.frame = 200")
    wait_for_frame(cell, 200)
    assert cell.locator(".rl-map").evaluate(drawn) != before

    cell.locator(".rl-event", has_text="killed").click()
    notebook.wait_until("viewer.frame == 60")
    cell.locator(".rl-actor").select_option(label="Blue")
    notebook.wait_until("viewer.actor == 1")
    notebook.python("viewer.actor = 0")
    cell.locator(".rl-who", has_text=HOSTILE_NICK).wait_for()

    notebook.python("seen = []; viewer.observe(lambda change: seen.append(change.new), 'frame')")
    cell.locator(".rl-speed").select_option("4")
    cell.locator(".rl-play").click()
    notebook.wait_until("viewer.frame == 299")
    notebook.wait_until("seen == sorted(seen) and len(seen) < 100")

    assert f"{HOSTILE_NICK}: {HOSTILE_CHAT}" in cell.locator(".rl-event").all_text_contents()[0]
    assert cell.locator(".rl-viewer :is(script, img, b)").count() == 0
    assert notebook.page.errors == []


def test_its_keys_do_not_reach_jupyterlab_but_others_do(notebook):
    page, active = notebook.page, "jupyterapp.shell.currentWidget.content.activeCellIndex"
    notebook.cell(SHOW).locator(".rl-map").click()
    # In JupyterLab these move between cells, or show line numbers.
    for key, frame in [("l", 40), ("j", 10), ("ArrowDown", 0), ("Shift+L", 299), ("Home", 0)]:
        page.keyboard.press(key)
        wait_for_frame(page, frame)
        assert page.evaluate(active) == SHOW
    # These would cut the cell, add one, make it Markdown and delete it.
    for key in "xbmdd":
        page.keyboard.press(key)
    assert [cell.cell_type for cell in notebook.save().cells] == ["code"] * len(CELLS)
    assert page.locator(".cm-lineNumbers").count() == 0

    page.keyboard.press("Escape")
    page.keyboard.press("j")
    page.wait_for_function(f"{active} === {SHOW + 1}")
    assert shown_frame(page) == 0


def test_it_composes_with_other_widgets(notebook):
    notebook.run(IN_A_BOX)
    wait_for_frame(notebook.cell(IN_A_BOX), 0)
    notebook.python("slider.value = 123")
    wait_for_frame(notebook.cell(IN_A_BOX), 123)
    notebook.cell(IN_A_BOX).locator(".rl-forward").click()
    notebook.wait_until("slider.value == 124")
    notebook.python("boxed.close()")
    notebook.cell(IN_A_BOX).locator(".rl-viewer").wait_for(state="detached")


def test_running_the_cell_again_grows_neither_kernel_nor_notebook(notebook):
    alive = "gc.collect(); print(len(comm.get_comm_manager().comms))"
    notebook.save()
    widgets, size = notebook.python(alive), notebook.path.stat().st_size
    for _ in range(4):
        notebook.run(SHOW)
    wait_for_frame(notebook.cell(SHOW), 10)
    notebook.save()
    assert notebook.python(alive) == widgets
    assert notebook.path.stat().st_size < min(size + 100, 60_000)
    assert notebook.page.locator(".rl-viewer").count() == 1


def test_an_hour_of_ntt_and_the_lobby_open_and_scrub(notebook, cases):
    notebook.python(f"short = rl.load({str(cases / 'ntt' / 'chunked')!r})[0]")
    for position, name, frames in [(HOUR, "hour", 216_000), (LOBBY, "lobby", 2_000_000)]:
        notebook.run(position)
        wait_for_frame(notebook.cell(position), 0)
        strip = notebook.cell(position).locator(".rl-scrubber canvas")
        strip.click(position={"x": strip.bounding_box()["width"] * 0.75, "y": 10})
        notebook.wait_until(f"abs({name}.frame / {frames} - 0.75) < 0.01")
        notebook.python(f"{name}.frame = {frames}")
        wait_for_frame(notebook.cell(position), frames - 1)
    # Too large for one message under the default limit of the web server.
    notebook.wait_until("len(hour._content[1]) > 10 * 2**20")
    notebook.python("hour.close(); lobby.close()")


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

    count = "print(len(comm.get_comm_manager().comms))"
    before = notebook.python(count)
    notebook.run(EXPLORE)
    assert notebook.python(count) == before
    assert notebook.page.errors == []


def test_a_click_on_a_plot_seeks_and_its_cursor_lands_under_the_pointer(notebook):
    notebook.run(FOLLOW)
    cell = notebook.cell(FOLLOW)
    wait_for_frame(cell, 0)
    notebook.python("followed.frame = 200")
    cursor = cell.locator('.rl-cursor[data-frame="200"]')
    cursor.scroll_into_view_if_needed()
    place = cursor.bounding_box()
    cell.get_by_role("button", name="Previous possession").click()
    cell.locator('.rl-cursor[data-frame="120"]').wait_for()

    notebook.page.mouse.click(place["x"] + 1, place["y"] + 20)
    notebook.wait_until("abs(followed.frame - 200) <= 1")
    assert cell.locator(".jp-RenderedImage").count() == 0
    assert notebook.page.errors == []


def test_it_follows_the_theme(notebook):
    change = "theme => jupyterapp.commands.execute('apputils:change-theme', { theme })"
    notebook.page.locator('.rl-viewer[data-theme="light"]').wait_for()
    notebook.page.evaluate(change, "JupyterLab Dark")
    notebook.page.locator('.rl-viewer[data-theme="dark"]').wait_for()
    notebook.page.locator("#jupyterlab-splash").wait_for(state="detached")


def test_a_reload_finds_the_live_viewer_and_hides_its_still(notebook):
    page, still = notebook.page, notebook.cell(SHOW).locator(".jp-RenderedImage img")
    still.wait_for(state="attached")
    assert not still.is_visible()
    # The first run leaves a box behind, whose viewer the second closes.
    notebook.run(IN_A_BOX)
    notebook.run(IN_A_BOX)
    notebook.python("viewer.frame = 77")
    notebook.save()

    page.reload()
    wait_for_frame(notebook.cell(SHOW), 77)
    assert not still.is_visible()
