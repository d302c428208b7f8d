"""Every Python snippet in the README and the docs runs, and every link leads somewhere."""

import ast
import re
import shlex
import subprocess
import sys

import matplotlib
import pandas as pd
import pytest
from matplotlib.axes import Axes

import rltoolkit as rl
from rltoolkit.cli import parser
from tests.places import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def is_blank(result):
    if isinstance(result, Axes):
        return not result.has_data()
    if isinstance(result, pd.DataFrame | pd.Series):
        return not result.notna().any(axis=None)
    return isinstance(result, rl.Demos | rl.Dataset) and not len(result)


@pytest.mark.slow
@pytest.mark.usefixtures("clean_registry")
@pytest.mark.filterwarnings("ignore::rltoolkit.errors.DataWarning")
@pytest.mark.filterwarnings("error:.*is out of date")
@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)
def test_a_page_s_snippets_run_in_order_and_each_result_has_content(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names, shown = {"__name__": "snippets"}, {}
    for statement in ast.parse("".join(snippets(page))).body:
        source = ast.unparse(statement)
        if isinstance(statement, ast.Expr):
            shown[source] = eval(source, names)
        else:
            exec(source, names)
    assert [source for source, result in (names | shown).items() if is_blank(result)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_command_lines_parse(page):
    text = "".join(
        re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    )
    for line in re.findall(r"(?:^|-n rltoolkit )rltoolkit (.*)", text, re.MULTILINE):
        assert callable(parser().parse_args(shlex.split(line, comments=True)).handler)


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in rl.__all__ if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    "notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name
)
def test_notebooks_are_small_and_have_their_outputs(notebook):
    assert notebook.stat().st_size < 1_000_000
    assert '"image/png"' in notebook.read_text("utf-8")


def test_public_modules_are_reached_either_way():
    program = (
        "import rltoolkit as rl; rl.scene.Scene; rl.games.ntt.NTT;"
        "import rltoolkit.plot; from rltoolkit.plot import campaign_timeline;"
        "print(rl.plot.campaign_timeline is campaign_timeline)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"
