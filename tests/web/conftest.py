import shutil
import warnings

import pytest

import rltoolkit as rl
from rltoolkit.games.altitude import Update, write_replay


@pytest.fixture(scope="session")
def markup():
    return "</script><script>alert(1)</script>\"'><img src=x onerror=alert(2)>"


@pytest.fixture(scope="session")
def index(cases, markup, tmp_path_factory):
    """The cases, a broken file, and the newest replay, ``hostile``, whose every text is markup."""
    folder = shutil.copytree(cases, tmp_path_factory.mktemp("web") / "archive")
    (folder / "broken.pb").write_bytes(b"")
    quirks = folder / "altitude/quirks.pb"
    quirks.write_bytes(quirks.read_bytes()[:-4])
    updates = [Update() for _ in range(90)]
    load = {"name": markup, "server": markup, "datetime": "2030_01_01T00_00_00Z"}
    updates[0].events.add(map_load=load)
    updates[0].events.add(set_player={"id": 0, "name": markup, "team": 3, "vapor": markup})
    updates[0].events.add(set_player={"id": 1, "name": "Rivál Łukasz", "team": 4})
    updates[30].events.add(chat={"sender": 0, "message": markup})
    updates[60].events.add(goal={"who_scored": [0]})
    for tick, update in enumerate(updates):
        update.objects.add(type=0, owner=0, team=3, position_x=10 * tick, position_y=500)
        update.objects.add(type=1, owner=1, team=4, position_x=10 * tick, position_y=900)
    write_replay(folder / "hostile.pb", updates)
    updates[0].events[0].map_load.datetime = "2001_01_01T00_00_00Z"
    updates[0].events[1].set_player.name = "W" * 32
    write_replay(folder / f"{'long' * 25}.pb", updates)
    index = rl.Index(folder.parent)
    with warnings.catch_warnings(action="ignore", category=rl.DataWarning):
        index.add(folder)
    return index


@pytest.fixture(scope="session")
def ids(index):
    return dict(index.sql("SELECT name, replay FROM replays").values)
