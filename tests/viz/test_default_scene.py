"""A user's game that has no scene of its own, in the viewer and in the plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import rltoolkit as rl
from rltoolkit.viz.manifest import manifest_of
from rltoolkit.viz.plot import style

PLAYERS = pd.DataFrame({"actor": [4, 7, 9], "nick": ["Fox", "Marth", "Peach"]})


def brawl(meta=None, players=None, **columns):
    """Synthetic: actors 4, 7 and 9 each walk right for five frames, and 4 then kills 7."""
    steps = pd.DataFrame({"frame": np.arange(5).repeat(3), "actor": [4, 7, 9] * 5, "duration": 1})
    steps = steps.assign(x=steps.frame * 10.0, y=steps.actor * 10.0, reward=1.0, action=0)
    steps = steps.assign(**{name: values * 5 for name, values in columns.items()})
    return rl.Episode(
        "brawl",
        "brawl",
        frames=5,
        fps=10,
        steps=steps,
        entities=pd.DataFrame({"frame": [0], "kind": "item", "x": 0.0, "y": 0.0}),
        events=pd.DataFrame({"frame": [4], "type": "kill", "actor": 4, "target": 7}),
        tables={} if players is None else {"players": players},
        meta=meta,
    )


def drawn(episode, column):
    table = manifest_of(episode).contents["world"]["layers"][-1]["table"]
    return [table.get(column, row) for row in table.rows_at(0)]


def new_axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("y_up", [False, True])
def test_the_viewer_and_the_maps_agree_on_which_way_is_up(y_up):
    episode = brawl({"y_up": True} if y_up else None)
    assert manifest_of(episode).contents["world"]["yUp"] is y_up
    for draw in (rl.plot.path, rl.plot.heatmap):
        assert draw(episode, ax=new_axes()).yaxis_inverted() != y_up


@pytest.mark.parametrize(
    "episode",
    [
        brawl(players=PLAYERS),
        brawl(players=PLAYERS.rename(columns={"nick": "name"})),
        brawl(nick=list(PLAYERS.nick)),
        brawl(players=PLAYERS[["actor"]], name=list(PLAYERS.nick)),
    ],
)
def test_actors_have_their_names_everywhere(episode):
    assert drawn(episode, "label") == list(PLAYERS.nick)
    assert rl.replay(episode, actor="Marth").actor == 7
    for actor in (7, "Marth"):
        for draw in (rl.plot.path, rl.plot.heatmap):
            assert draw(episode, actor=actor, ax=new_axes()).get_title("left") == "brawl: Marth"
        title = rl.plot.inputs(episode, "action", actor=actor, ax=new_axes()).get_title("left")
        assert title.startswith("brawl: Marth")
    killers = rl.plot.kills(episode, ax=new_axes()).get_yticklabels()
    assert killers[0].get_text().startswith("Fox")


def test_a_name_that_changes_is_not_an_actors():
    episode = brawl()
    episode.steps["name"] = ["jump", "duck"] * 7 + ["jump"]
    assert drawn(episode, "label")[0] == "actor 4"


def test_unnamed_actors_differ_from_each_other_and_from_objects():
    [item], _ = (layer["looks"] for layer in manifest_of(brawl()).contents["world"]["layers"])
    assert drawn(brawl(), "label") == ["actor 4", "actor 7", "actor 9"]
    assert len({item["color"], *drawn(brawl(), "color")}) == 4


@pytest.mark.parametrize(
    "episode, colors",
    [
        (brawl(team=[1, 2, 1]), ["blue", "orange", "blue"]),
        (brawl(team=["left", None, "Blue"]), ["orange", "green", "blue"]),
        (brawl(players=PLAYERS.assign(team=["red", "red", "blue"])), ["red", "red", "blue"]),
    ],
)
def test_a_team_shares_a_colour_on_the_map_and_in_the_score(episode, colors):
    assert drawn(episode, "color") == colors
    lines = rl.plot.score(episode, ax=new_axes()).lines
    assert [to_hex(line.get_color()) for line in lines] == list(map(style.color, colors))
