import re

from rltoolkit.games import xenon
from rltoolkit.games.xenon.keys import DOCUMENTED_EVENTS, DOCUMENTED_KEYS, EVENTS, KEYS
from tests.games.xenon.folders import load_one
from tests.places import ROOT


def test_the_manual_lists_each_spelling_and_marks_the_documented_ones():
    keys = (ROOT / "docs/xenon.md").read_text(encoding="utf-8").partition("## Keys")[2]
    rows = re.findall(r"^\| `(\w+)`[^|]*\| (.*) \|$", keys, re.MULTILINE)
    assert [(name, re.findall("`(.+?)`", cell)) for name, cell in rows] == [
        *((name, spellings.split()) for name, (_, spellings) in KEYS.items()),
        *((name, spellings.split()) for name, spellings in EVENTS.items()),
    ]
    assert {name for name, cell in rows if "**" in cell} == {*DOCUMENTED_KEYS, *DOCUMENTED_EVENTS}


def test_the_committed_folder_of_format_1_still_loads():
    run = load_one(ROOT / "data/xenon")
    assert run.meta["synthetic"] and run.frames == 77
    assert xenon.damage(run, by="level").damage.tolist() == [8]
    assert xenon.shop_ledger(run).delta.tolist() == [-500]
