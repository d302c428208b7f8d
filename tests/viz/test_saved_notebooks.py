"""A notebook as a new user has it: started as the README says, and with progress bars on."""

# ruff: noqa: F811 (fixtures are imported by name)

import base64
import io
import re

import pytest
from PIL import Image

from tests.browser import browser, new_tab, wait_for_frame  # noqa: F401
from tests.places import ROOT
from tests.viz.lab import Notebook, jupyter_lab

pytestmark = pytest.mark.slow

SETUP, TRAIN, VIEWER, FOLLOW, EXPLORE = range(5)
CELLS = [
    "import time, numpy as np, rltoolkit as rl\n"
    "from tests.viz.plot import episodes\n"
    "match = episodes.match()\n"
    "states = list(np.random.default_rng(0).normal(size=(4, 50, 2)))\n"
    "data = rl.Dataset.from_arrays(states, [(s[:, 0] > 0) * 1 for s in states])",
    # A bar appears after a second.
    "live = rl.plot.live()\n"
    "slowly = lambda run: (live(run), time.sleep(0.6))[0]\n"
    "run = rl.clone(*data.split(), epochs=3, hidden=8, callback=slowly)",
    "viewer = rl.replay(match, frame=40, height=150)\nviewer",
    "rl.plot.follow(viewer, rl.plot.score(match))",
    "rl.explore(match)",
]
#: Collects in `seen` every text that a cell's outputs show, however briefly.
WATCH = """() => {
    window.seen = "";
    const note = () => document.querySelectorAll(".jp-OutputArea").forEach((outputs) => {
        if (!seen.includes(outputs.innerText)) seen += outputs.innerText;
    });
    new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
}"""


@pytest.fixture
def notebook(browser, tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    arguments = re.search(r"jupyter lab (.*)", readme)[1].split()
    for path in (tmp_path / arguments[-1], tmp_path / "docs" / "xenon.md"):
        path.parent.mkdir()
        path.write_text("# The manual", encoding="utf-8")
    size = {"width": 1200, "height": 2400}
    with jupyter_lab(tmp_path, arguments) as address_of, new_tab(browser, viewport=size) as page:
        link = "[A link](../docs/xenon.md)"
        yield Notebook(page, address_of, tmp_path / arguments[-1], CELLS, link)


def test_it_is_whole_after_a_restart_and_says_what_jupyterlab_lacks(notebook):
    page = notebook.page
    page.evaluate(WATCH)
    for position in range(len(CELLS)):
        notebook.run(position)
    wait_for_frame(notebook.cell(EXPLORE), 0)
    assert re.search(r"Training: +\d+%", page.evaluate("seen"))
    assert page.locator(".jp-RenderedImage img:visible").count() == 1
    assert page.locator(".rl-saved:visible").count() == 0

    # The plot moves the viewer that has replaced its own.
    notebook.run(VIEWER)
    wait_for_frame(notebook.cell(VIEWER), 40)
    notebook.cell(FOLLOW).locator(".rl-picture img").click()
    notebook.cell(VIEWER).locator('.rl-viewer[data-frame]:not([data-frame="40"])').wait_for()

    cells = notebook.save().cells
    assert not re.search("Training:", str([cell.get("outputs") for cell in cells]))
    still = base64.b64decode(cells[FOLLOW].outputs[-1].data["image/png"])
    assert Image.open(io.BytesIO(still)).width == 800

    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    page.reload()
    # Once JupyterLab has given up on all three widgets, read what is on view.
    page.get_by_text("model not found").nth(2).wait_for(state="attached")
    text = "".join(page.locator(".jp-OutputArea").all_inner_texts())
    assert page.locator(".jp-RenderedImage img:visible").count() == text.count("Run the cell") == 3
    assert not re.search("error|not found|Loading|pip install", text, re.IGNORECASE)

    # As where JupyterLab runs in one environment and the kernel in another.
    page.route("**/lab/extensions/anywidget/**", lambda route: route.abort())
    page.reload()
    notebook.wait_for_kernel()
    notebook.python(CELLS[SETUP].partition("states")[0])
    notebook.run(VIEWER)
    notebook.cell(VIEWER).get_by_text("pip install anywidget").wait_for()
    assert notebook.cell(VIEWER).locator(".jp-RenderedImage img").is_visible()

    page.get_by_role("link", name="A link").click()
    page.get_by_text("The manual").wait_for()
