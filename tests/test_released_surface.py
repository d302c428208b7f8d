"""A program written against a release keeps working."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.surface import surface

RELEASED = json.loads(Path(__file__).with_name("released_surface.json").read_bytes())


def accepts(now, released):
    """Whether every call that fitted the ``released`` arguments fits those of ``now``."""

    def positional(arguments):
        return [each.rstrip("=") for each in arguments if not each.startswith("*")]

    def names(arguments, required=False):
        kept = (a for a in arguments if not (required and (a.endswith("=") or "**" in a)))
        return {each.strip("*=") for each in kept}

    return (
        positional(now)[: len(positional(released))] == positional(released)
        and names(released) <= names(now)
        and names(now, required=True) <= names(released, required=True)
    )


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        (["a", "b=", "new=", "*c="], True),
        (["a", "b=", "c="], True),
        (["a", "new=", "b=", "*c="], False),
        (["a", "b", "*c="], False),
        (["a", "b="], False),
        (["a", "b=", "*c=", "*new"], False),
    ],
)
def test_the_comparison_itself(now, fits):
    assert accepts(now, ["a", "b=", "*c="]) == fits


def test_every_released_name_argument_flag_and_route_is_there():
    now = surface()
    assert [name for name in RELEASED if name not in now] == []
    assert {n: now[n] for n, given in RELEASED.items() if not accepts(now[n], given)} == {}


def test_public_modules_are_reached_either_way():
    program = (
        "import rltoolkit as rl; rl.scene.Scene; rl.games.ntt.NTT;"
        "import rltoolkit.plot; from rltoolkit.plot import campaign_timeline;"
        "print(rl.plot.campaign_timeline is campaign_timeline)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"
