import itertools

import comm
import pandas as pd
import pytest

import rltoolkit as rl
from rltoolkit import plot
from rltoolkit.viz import notebook
from rltoolkit.viz.plot import following
from tests.viz.plot.episodes import walk


@pytest.fixture(autouse=True)
def _no_pixels(monkeypatch):
    monkeypatch.setattr(following, "png_of", lambda figure, dpi: b"")


@pytest.fixture
def demos():
    maps = {"Alpha": "cave", "Beta": "hill", "Gamma": "cave"}
    return rl.Demos(
        walk(frames, name=name, meta={"map": maps[name]})
        for name, frames in zip(maps, (30, 10, 20), strict=True)
    )


def names(panel):
    return [episode.name for episode in panel.selection]


def test_filters_combine_and_the_pick_stays_while_it_passes(demos):
    panel = rl.explore(demos)
    assert (panel.episode, names(panel)) == (demos[0], ["Alpha", "Beta", "Gamma"])
    viewer = panel.viewer
    panel._order.value = ("frames", True)
    assert (names(panel), panel._list.value) == (["Beta", "Gamma", "Alpha"], 0)
    panel._menus["map"].value = "cave"
    assert (names(panel), panel.viewer) == (["Gamma", "Alpha"], viewer)
    panel._query.value = "frames < 25"
    assert (names(panel), panel.episode) == (["Gamma"], demos[2])
    panel._search.value = "CAVE alp"
    assert (names(panel), panel.episode, panel.viewer) == ([], None, None)
    panel._search.value = "CAVE gam"
    assert panel.episode is demos[2]


def test_menus_say_what_they_are_before_they_are_used(demos):
    panel = rl.explore(demos)
    assert (panel._menus["map"].label, panel._order.label) == ("any map", "in the order loaded")


def test_a_filter_can_name_the_return():
    panel = rl.explore([walk(name=name, meta={"return": len(name)}) for name in ("a", "return")])
    panel._query.value = "return > 1 and `return` < 9 and name == 'return'"
    assert names(panel) == ["return"]


@pytest.mark.parametrize("query", ["<b> >", "mana > 3", "frames", "frames = 3"])
def test_a_bad_filter_is_explained_and_the_other_controls_still_work(demos, query):
    panel = rl.explore(demos)
    panel._query.value = query
    assert "The columns are game, name" in panel._status.value
    assert "<b>" not in panel._status.value
    assert len(panel.selection) == 3
    panel._menus["map"].value = "hill"
    assert names(panel) == ["Beta"] and "The filter is ignored" in panel._status.value


def test_a_pilot_is_found_and_called_by_their_nick(demos, match):
    panel = rl.explore([*demos, match])
    panel._search.value = "blue"
    assert names(panel) == ["match"]
    assert plot.inputs(match, actor=1)["turn"].figure.get_suptitle() == "match: Blue"


def test_picking_from_python_or_the_list_closes_the_last_replay(demos):
    panel = rl.explore(demos)
    first = panel.viewer
    panel._list.value = 1
    assert (panel.episode, first.comm) == (demos[1], None)
    panel.episode = demos[2]
    assert panel._list.value == 2
    panel.viewer.frame = 7
    assert panel._picture.frame == 7
    with pytest.raises(ValueError, match="not one of the episodes"):
        panel.episode = walk()


def test_each_episode_gets_the_tabs_that_suit_it_and_all_draw(match, damaged):
    empty = rl.Episode("ntt", "<script>alert(1)</script>", frames=0, fps=30)
    panel, tabs = rl.explore([match, damaged, empty, walk(1)]), []
    for episode in panel.selection:
        panel.episode = episode
        tabs.append(len(panel._tabs.options))
        for tab in panel._tabs.options:
            panel._tabs.value = tab
            assert panel._failure.value == ""
            assert panel._picture._geometry["width"] > 0
        assert "<script>" not in panel._facts.value
        assert ("60 frames" in panel._facts.value) == (episode is damaged)
    assert tabs == [7, 5, 1, 3]


def test_the_plot_follows_the_viewers_actor(match):
    panel = rl.explore(match)
    panel.viewer.actor = "Blue"
    assert panel._picture._geometry["title"] == "match: Blue"


def test_an_episode_that_cannot_be_shown_does_not_stop_the_panel(demos):
    broken = rl.Episode("toy", "broken", frames=5, fps=1, steps=lambda: 1 / 0)
    panel = rl.explore([broken, *demos])
    assert "ZeroDivisionError" in panel._failure.value
    panel.episode = demos[0]
    assert (panel._failure.value, panel._picture._geometry["title"]) == ("", "Alpha")


def test_a_large_archive_is_listed_in_part_but_selected_whole():
    panel = rl.explore(rl.Episode("toy", f"run {n}", frames=0, fps=1) for n in range(600))
    assert (len(panel._list.options), len(panel.selection)) == (500, 600)
    panel._search.value = "599"
    assert panel.episode.name == "run 599"


def test_no_episodes_and_a_path_are_met_with_words():
    assert "0 of 0 episodes" in rl.explore(rl.Demos())._status.value
    with pytest.raises(TypeError, match=r"rl\.explore\(rl\.load"):
        rl.explore("recordings")


def test_closing_leaves_no_widget_behind(demos):
    before = set(comm.get_comm_manager().comms)
    panel = rl.explore(demos)
    panel.episode = demos[1]
    panel.close()
    assert set(comm.get_comm_manager().comms) <= before


def test_a_cursor_follows_a_replay_and_a_click_seeks(demos):
    viewer = rl.replay(demos[0], frame=3)
    picture = plot.follow(viewer, plot.timeline(demos[0]))
    assert picture.frame == 3
    picture._handle_custom_msg({"frame": 999}, [])
    assert viewer.frame == picture.frame == 29
    picture.close()
    viewer.frame = 5
    assert picture.frame == 29


@pytest.fixture
def run_cell(monkeypatch):
    runs = itertools.count()

    def run_cell(name):
        place = (name, str(next(runs)))
        monkeypatch.setattr(notebook, "running_cell", lambda: place)

    return run_cell


def test_a_cursor_passes_to_the_next_viewer_of_its_episode_only(demos, run_cell):
    run_cell("viewer")
    viewer = rl.replay(demos[0])
    run_cell("plot")
    picture = plot.follow(viewer, plot.timeline(demos[0]))
    for episode, follows in [(demos[0], True), (walk(30, name="Alpha"), False), (demos[0], True)]:
        run_cell("viewer")
        viewer = rl.replay(episode)
        picture._handle_custom_msg({"frame": 7}, [])
        assert (picture._following, viewer.frame) == (follows, 7 * follows)


def test_the_panels_viewer_outlives_the_cell_that_picked_its_episode(demos, run_cell):
    run_cell("panel")
    panel = rl.explore(demos)
    for _ in range(2):
        run_cell("pick")
        panel.episode = demos[1]
        picture = plot.follow(panel.viewer, plot.timeline(demos[1]))
    assert panel._viewer_box.children == (panel.viewer,)
    panel.viewer.frame = 4
    assert picture.frame == 4


def test_search_ignores_accents_and_knows_a_player_s_other_nicks():
    def match(nick, account):
        players = pd.DataFrame({"actor": [0], "nick": nick, "account": account})
        return rl.Episode("mine", "match", frames=0, fps=None, tables={"players": players})

    panel = rl.explore([match("Pélican", "a1"), match("Łukasz", "a1"), match("wren", "b2")])
    for word in "pelican", "lukasz":
        panel._search.value = word
        assert len(panel.selection) == 2
