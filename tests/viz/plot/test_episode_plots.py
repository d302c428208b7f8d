import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

import rltoolkit as rl
from rltoolkit import plot
from rltoolkit.games.xenon import plots as campaign
from rltoolkit.viz.plot import clock, sources, style
from tests.viz.plot import episodes
from tests.viz.plot.episodes import HOSTILE_NICKS, labels, texts, walk

PLOTS = [plot.timeline, plot.path, plot.heatmap, plot.kills, plot.score, plot.possession]


def collection(ax, kind):
    return next(each for each in ax.collections if isinstance(each, kind))


def test_every_campaign_plot_is_public():
    assert set(campaign.__all__) <= set(plot.__all__)


def test_a_timeline_has_the_scenes_rows_over_frames_labelled_as_time(run):
    ax = plot.timeline(run)
    rows = labels(ax.get_yticklabels())
    assert rows[:2] == ["health", "level"]
    assert {"kill (5)", "death (1)"} <= set(rows)
    assert dict(zip(ax.get_xticks(), labels(ax.get_xticklabels()), strict=True))[60] == "0:02"


def test_a_timeline_marks_what_was_lost_and_draws_no_line_through_it(damaged):
    for ax in (plot.timeline(damaged), plot.timeline(damaged, ["health", "fire", "weapon"])):
        assert "not recorded: 46.2%" in texts(ax)
        assert ax.get_title("left").endswith("(read with 2 problems)")
        frames, heights = ax.lines[0].get_data()
        assert set(frames[np.isnan(heights)]) - {130} == {60}


def test_a_boolean_column_becomes_stretches():
    ax = plot.timeline(walk(fire=np.arange(100) // 20 == 1), "fire")
    (bar,) = collection(ax, PolyCollection).get_paths()
    assert tuple(bar.get_extents().intervalx) == (20, 40)


def test_a_long_line_keeps_a_peak_of_one_frame():
    values = np.zeros(1_000_000)
    values[[123_457, 654_321]] = 9, -4
    frames, kept = clock.held(np.arange(len(values)), values, len(values))
    assert len(frames) < 10_000
    assert frames[[kept.argmax(), kept.argmin()]] == pytest.approx([123_457, 654_321], abs=501)
    assert (kept.max(), kept.min()) == (9, -4)


def test_many_spans_are_joined_only_where_no_pixel_lies_between():
    starts = np.r_[np.arange(0, 10_000, 2), np.arange(90_000, 100_000, 2)].astype(float)
    joined = clock.merged(starts, np.ones(len(starts)), 100_000)
    assert joined.tolist() == [[0, 9999], [90_000, 9999]]


def test_maps_have_the_games_orientation_and_terrain(match, run):
    for draw in (plot.path, plot.heatmap):
        ax = draw(match)
        assert (ax.get_xlim(), ax.get_ylim()) == ((0, 1000), (0, 600))
        assert collection(ax, PolyCollection).get_paths()[0].get_extents().y1 == 100
        assert draw(run).yaxis_inverted()


def test_a_path_is_one_actors_with_their_deaths(match):
    start, end, deaths = plot.path(match, start=10).lines
    assert [line.get_xydata().tolist() for line in (start, end)] == [[[120, 500]], [[698, 500]]]
    assert deaths.get_xydata().tolist() == [[600, 500]]
    assert "2 deaths" in texts(plot.path(match, actor="Blue"))


def test_a_path_crosses_no_gap_and_no_teleport():
    frames = np.r_[0:30, 35:100]
    ax = plot.path(walk(frames, x=frames + 500.0 * (frames >= 70)))
    pieces = collection(ax, LineCollection).get_segments()
    assert np.concatenate([np.diff(piece[:, 0]) for piece in pieces]).tolist() == [1] * 92


def test_a_path_keeps_to_one_level(run):
    later = run.steps.frame >= 100
    steps = run.steps.assign(subarea=1 + later, x=np.arange(200.0))
    levels = rl.Episode("ntt", "two", frames=200, fps=30, steps=steps)
    for frame, title, ends in [(None, "desert 1", [0, 99]), (150, "desert 2", [100, 199])]:
        ax = plot.path(levels, frame=frame)
        assert ax.get_title("left") == f"two: {title}"
        assert [line.get_xdata()[0] for line in ax.lines] == ends


def test_a_very_long_path_is_cells_with_the_time_of_the_last_visit():
    ax = plot.path(walk(100_000, x=np.arange(100_000) % 1000.0))
    visits = ax.images[0].get_array().compressed()
    assert 99_000 <= visits.min() < visits.max() == 99_999


def test_a_heat_map_adds_up_seconds_over_durations_and_rates():
    slow = walk(np.arange(0, 100, 50), duration=50)
    ax = plot.heatmap(iter([slow, walk(fps=50), walk(x=np.nan)]))
    assert ax.images[0].get_array().sum() == pytest.approx(10 + 2)
    assert any(text.startswith("seconds in a") for text in texts(ax))


def test_a_heat_map_puts_each_row_in_its_place(match):
    cells = plot.heatmap(match, actor="Blue", bins=10).images[0].get_array()
    assert cells.count() == 1
    assert cells[3, 8] == pytest.approx(10)
    assert plot.heatmap(match, table="kills", where="crash").images[0].get_array().sum() == 1


def test_a_heat_map_of_several_maps_draws_no_terrain(match):
    other = episodes.match()
    other.meta["map"] = "elsewhere"
    ax = plot.heatmap([match, other])
    assert ax.get_title("left") == "2 episodes on 2 maps"
    assert not ax.collections


def test_a_long_episodes_opening_is_that_of_its_whole_scene(match, monkeypatch):
    monkeypatch.setattr(sources, "_OPENING_ROWS", 10)
    opening, whole = sources.opening_scene(match), sources.scene_of(match)
    assert (opening.world.bounds, opening.actors) == (whole.world.bounds, whole.actors)
    assert len(opening.inputs.table) == 10 < len(match.steps)


def test_inputs_are_shares_of_the_known_time(run):
    panels = plot.inputs(run)
    assert list(panels) == ["move", "aim", "fire", "spec", "swap", "pick"]
    assert [bar.get_width() for bar in panels["fire"].patches] == pytest.approx(
        run.steps.fire.value_counts(normalize=True).sort_index().tolist()
    )
    held = walk(3, action=pd.array([0, 1, None]), duration=[6, 2, 2])
    ax = plot.inputs(held, "action")
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.75, 0.25])
    assert "20% unknown" in ax.get_title("left")


def test_aim_is_polar_with_bins_centred_on_its_classes(run):
    steps = run.steps[:4].assign(aim=[353.0, 7.0, 90.0, -90.0])
    figure = Figure()
    left, right = figure.subplots(1, 2)
    ax = plot.inputs(rl.Episode("ntt", "aim", frames=4, fps=30, steps=steps), "aim", ax=right)
    assert (ax.name, figure.axes) == ("polar", [left, ax])
    shares = {n * 15: bar.get_height() for n, bar in enumerate(ax.patches) if bar.get_height()}
    assert shares == pytest.approx({0: 0.5, 90: 0.25, 270: 0.25})


def test_very_many_classes_share_a_bar():
    ax = plot.inputs(walk(action=[f"move {n}" for n in range(100)]), "action")
    assert labels(ax.get_yticklabels())[-1] == "89 others"
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


def test_the_kill_matrix_counts_pairs_and_crashes(match):
    ax = plot.kills(match)
    assert labels(ax.get_yticklabels()) == ["Red (2)", "Blue (0)", "no player (1)"]
    assert ax.images[0].get_array().tolist() == [[0, 2], [0, 0], [1, 0]]


def test_kills_follow_players_across_matches(match):
    ax = plot.kills([match, episodes.match(["Blue", "Green"])])
    assert set(labels(ax.get_xticklabels())) == {"Red (1)", "Blue (3)", "Green (2)"}


def test_a_table_of_many_players_loses_no_kill():
    names = [f"p{n}" for n in range(200)]
    table = pd.DataFrame({"killer": [None, *names[:-1]], "victim": names, "kills": range(1, 201)})
    counts = plot.kills(table).images[0].get_array()
    assert (counts.shape, counts.sum()) == ((18, 17), table.kills.sum())


def test_the_score_is_each_teams_or_else_the_reward_so_far(match):
    ax = plot.score(match)
    assert labels(ax.get_legend().get_texts()) == ["red: 0", "blue: 1"]
    assert ax.lines[1].get_xydata().tolist() == [[0, 0], [150, 1], [300, 1]]
    assert ax.lines[1].get_color() == style.color("blue")
    assert plot.score(walk(reward=0.5)).lines[0].get_ydata()[-1] == 50


def test_possession_gives_each_carry_and_each_share(match):
    ax = plot.possession(match)
    assert labels(ax.get_legend().get_texts()) == ["red: 75%", "blue: 25%"]
    assert labels(ax.get_yticklabels()) == ["Red (75%)", "Blue (25%)"]
    assert tuple(ax.collections[1].get_paths()[0].get_extents().intervalx) == (120, 150)
    assert ax.get_title("left").endswith("held 40% of the time")


@pytest.mark.parametrize("draw", PLOTS)
def test_empty_and_one_frame_episodes_draw_on_the_axes_given(draw, run):
    empty = rl.Episode("altitude", "empty", frames=0, fps=30)
    ax = Figure().add_subplot()
    assert draw(empty, ax=ax) is ax
    assert "recorded" in ax.texts[0].get_text()
    assert "one" in texts(draw(rl.Episode("ntt", "one", frames=1, fps=None, steps=run.steps[:1])))


def test_no_episodes_and_no_inputs_say_so():
    assert "0 episodes" in texts(plot.heatmap([]))
    assert "0 episodes" in texts(plot.kills(rl.Demos()))
    assert plot.inputs(walk()) == {}
    assert "never known" in texts(plot.inputs(walk(action=np.nan), "action"))


@pytest.mark.parametrize("draw", [plot.timeline, plot.path, plot.kills, plot.possession])
def test_hostile_nicks_stay_text(draw):
    shown = " ".join(texts(draw(episodes.match(HOSTILE_NICKS, "$^$"))))
    assert "$^$" in shown
    assert HOSTILE_NICKS[0] in shown


def test_labels_stay_text_whatever_the_users_style():
    assert style.plain(HOSTILE_NICKS[1]) == "_under<U+F0000> score"
    assert style.plain("Pélican") == "Pélican"
    assert style.plain("\ud800" + "x" * 10**6, 12) == "<U+D800>xxxx…"
    with mpl.rc_context({"text.parse_math": False}):
        assert style.plain("$5") == "$5"
    ax = style.axes(None)
    style.legend(ax, ax.plot([0]), ["_nick"])
    assert "_nick" in texts(ax)
    with mpl.rc_context({"text.usetex": True}):
        ax = plot.kills(pd.DataFrame({"killer": ["50% #1"], "victim": ["b"]}))
        assert not any(label.get_usetex() for label in ax.get_yticklabels())


def test_mistakes_name_their_remedy(match, run):
    with pytest.raises(TypeError, match="Pick one"):
        plot.timeline(rl.Demos([match]))
    with pytest.raises(TypeError, match=r"rl\.load"):
        plot.heatmap("recordings")
    with pytest.raises(ValueError, match="two games"):
        plot.inputs([match, run])
    with pytest.raises(ValueError, match=r"It has 0 \(Red\), 1 \(Blue\)"):
        plot.path(match, actor="Green")
    with pytest.raises(ValueError, match=r"no 'mana'\. They have frame"):
        plot.timeline(run, "mana")
    with pytest.raises(ValueError, match="killer and victim"):
        plot.kills(match.table("kills"))
