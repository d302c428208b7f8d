"""Each notebook ends with an answer, or a sentence on why there is none, on data that is poor."""

import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.places import DATA, ROOT

pytestmark = pytest.mark.slow

#: The notebook, its variable, a path under ``cases`` or ours, and words of its last output.
TRIALS = [
    ("01", "RECORDINGS", "ntt/damaged", "No run lasts ten seconds"),
    ("02", "RECORDINGS", "ntt", "No run is usable"),
    ("03", "REPLAYS", "altitude/game.pb", "nothing to rate"),
    ("05", "BATTLES", "battle", "too few"),
    ("06", "SOURCE", DATA / "xenon", "only one campaign"),
]


def outputs_of(number, variable, path, tmp_path):
    """The text of each output, when it is run with that path in its first cell."""
    notebook = nbformat.read(next((ROOT / "notebooks").glob(f"{number}_*.ipynb")), 4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    line = f"{variable} = {str(path)!r}"
    first.source, count = re.subn(rf"(?m)^{variable} = .*", lambda _: line, first.source)
    assert count == 1
    if number == "01":  # From there on it shows the sample, which its own test has run.
        last = next(n for n, cell in enumerate(notebook.cells) if "no_answer" in cell.source)
        notebook.cells[last].source += ";"
        del notebook.cells[last + 1 :]
    shutil.copytree(DATA, tmp_path / "data")
    (tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return [each.get("text") or each["data"].get("text/plain", "") for each in outputs]


@pytest.mark.parametrize(("number", "variable", "path", "words"), TRIALS)
def test_it_ends_in_words(cases, tmp_path, number, variable, path, words):
    assert words in outputs_of(number, variable, cases / path, tmp_path)[-1]
