import base64
import gc
import io
import weakref

import comm
import ipywidgets
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence

import rltoolkit as rl
from rltoolkit.viz import notebook
from rltoolkit.viz import replay as replay_module
from rltoolkit.viz.picture.pen import Pen
from tests.viz import episodes


@pytest.fixture(scope="module")
def duel():
    return episodes.duel()


def outputs_of(viewer, monkeypatch):
    outputs = []
    monkeypatch.setattr(notebook, "publish_display_data", lambda data, _=None: outputs.append(data))
    viewer._ipython_display_()
    return outputs


def red_plane_x(picture):
    """The middle of the red pixels in the upper part of the duel's map."""
    pixels = np.asarray(picture.convert("RGB"), dtype=int)[60:110]
    return np.median(np.nonzero(pixels[..., 0] - pixels[..., 2] > 100)[1])


def test_the_frame_stays_within_the_episode(duel):
    viewer = rl.replay(duel, frame=np.int64(40))
    assert viewer.frame == 40
    for given, kept in [(10**9, 299), (-1, 0), (12.7, 12)]:
        viewer.frame = given
        assert viewer.frame == kept


def test_an_actor_is_chosen_by_id_or_name(duel):
    assert rl.replay(duel).actor == 0
    assert rl.replay(duel, actor=np.int64(1)).actor == 1
    viewer = rl.replay(duel, actor="Blue")
    assert viewer.actor == 1
    with pytest.raises(ValueError, match=r"no actor 7.*1 \(Blue\)"):
        viewer.actor = 7


def test_mistakes_are_named(duel):
    with pytest.raises(TypeError, match=r"one Episode, not a Demos.*\[0\]"):
        rl.replay(rl.Demos([duel]))
    with pytest.raises(TypeError, match=r"run\.policy"):
        rl.replay(duel, policy="policies/ntt")
    with pytest.raises(ValueError, match="auto, light, dark"):
        rl.replay(duel, theme="sepia")
    with pytest.raises(ValueError, match="100 or more"):
        rl.replay(duel, height=3)


def test_the_episode_travels_in_small_messages_and_not_in_the_state(duel, monkeypatch):
    sent = []
    monkeypatch.setattr(replay_module, "_PIECE_BYTES", 500)
    monkeypatch.setattr(replay_module.Replay, "send", lambda _, __, buffers: sent.extend(buffers))
    viewer = rl.replay(duel)
    assert max(map(len, sent)) == 500
    assert b"".join(sent) == viewer._content[1]
    state = {key: value for key, value in viewer.get_state().items() if key not in ("_esm", "_css")}
    assert len(repr(state)) < 1000


def test_closing_frees_it_even_inside_a_box(duel):
    others = ipywidgets.Label()
    box = ipywidgets.VBox([others])
    before = len(comm.get_comm_manager().comms)
    viewer = rl.replay(duel)
    box.children = [others, viewer]
    viewer.close()
    with pytest.raises(ValueError, match="closed"):
        viewer.to_html("never-written.html")
    reference = weakref.ref(viewer)
    del viewer
    gc.collect()
    assert reference() is None
    assert box.children == (others,)
    assert len(comm.get_comm_manager().comms) <= before


def test_only_an_earlier_run_of_the_same_cell_is_closed(duel, monkeypatch):
    def made_in(cell, run):
        monkeypatch.setattr(notebook, "running_cell", lambda: (cell, run))
        return rl.replay(duel)

    viewers = [made_in(*place) for place in ["a1", "a1", "b2", ("", "3"), ("", "4"), "a5", "a5"]]
    assert [viewer.comm is None for viewer in viewers] == [True, True, *[False] * 5]


def test_its_output_has_a_small_still_of_the_frame_on_show(duel, monkeypatch):
    places = []
    for frame in (0, 250):
        live, _, still = outputs_of(rl.replay(duel, frame=frame), monkeypatch)
        assert "application/vnd.jupyter.widget-view+json" in live
        assert live["text/plain"] == "<Replay of altitude '<b>duel</b></title>'>"
        assert len(still["image/png"]) < 50_000
        places.append(red_plane_x(Image.open(io.BytesIO(base64.b64decode(still["image/png"])))))
    assert places[1] - places[0] > 200


def test_an_editor_that_chooses_among_forms_gets_one_output(duel, monkeypatch):
    monkeypatch.setattr(notebook, "running_cell", lambda: ("vscode-notebook-cell:1", "run"))
    [output] = outputs_of(rl.replay(duel), monkeypatch)
    assert {"image/png", "application/vnd.jupyter.widget-view+json"} < set(output)


def test_a_gif_has_the_clips_motion_and_length(duel, tmp_path):
    viewer = rl.replay(duel, frame=30)
    with Image.open(viewer.to_gif(tmp_path / "new folder" / "clip.gif", stop=90, speed=2)) as gif:
        assert gif.width == 640
        frames = [
            (red_plane_x(each), each.info["duration"]) for each in ImageSequence.Iterator(gif)
        ]
    places, delays = zip(*frames, strict=True)
    assert sum(delays) == 1000
    assert places[-1] - places[0] > 40
    with Image.open(
        viewer.to_gif(tmp_path / "new folder" / "clip.gif", 30, 31, follow=True)
    ) as gif:
        red, _, blue = gif.convert("RGB").getpixel((320, 34 + 141))
    assert red > blue + 80
    with pytest.raises(ValueError, match="runs from 0 to 299"):
        viewer.to_gif(tmp_path / "late.gif", 400)
    with pytest.raises(ValueError, match="use to_html"):
        rl.replay(episodes.lobby(updates=2)).to_gif(tmp_path / "long.gif", 0, 2_000_000)
    assert [path.name for path in tmp_path.rglob("*.gif")] == ["clip.gif"]


def test_a_game_without_a_map_is_pictured_as_its_values_and_last_events(
    cases, tmp_path, monkeypatch
):
    battle, written, write = rl.load(cases / "battle" / "b-17.json")[0], [], Pen.text

    def spy(pen, x, y, text, *style, **options):
        written.append(text)
        return write(pen, x, y, text, *style, **options)

    monkeypatch.setattr(Pen, "text", spy)
    viewer = rl.replay(battle, frame=battle.frames - 1)
    outputs_of(viewer, monkeypatch)
    for name, rows in battle.entities.groupby("actor_id"):
        at = written.index(name)
        assert written[at + 1 : at + 3] == [f"{rows.health.iloc[-1]:g}", "health"]
    assert any(text.startswith("The battle ends") for text in written)
    with Image.open(viewer.to_gif(tmp_path / "battle.gif", 0, 4, width=240)) as gif:
        assert gif.n_frames == 4


@pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
def test_every_case_gives_a_still_at_both_ends(cases, monkeypatch):
    sources = [path for path in cases.glob("*/*") if path.suffix != ".csv"]
    loaded = [episode for source in sources for episode in rl.load(source)]
    assert {"ntt", "altitude", "battle"} <= {episode.game for episode in loaded}
    empty = [rl.Episode("ntt", "empty", frames=frames, fps=30) for frames in (0, 5)]
    for episode in [*loaded, *empty, episodes.duel(ticks=1)]:
        viewer = rl.replay(episode, theme="dark")
        for viewer.frame in (0, 10**9):
            assert outputs_of(viewer, monkeypatch)[-1]["image/png"].startswith("iVBOR")


def test_odd_columns_of_a_users_own_game_are_shown(monkeypatch):
    steps = pd.DataFrame(
        {
            "frame": [2, 0, 1],
            "actor": "me",
            "duration": 1,
            "reward": [1, np.nan, 2],
            "x": [0.1, np.inf, 0.3],
            "y": [0.5, 0.5, None],
            "color": ["mauve", None, "teal"],
            "bag": [[1], {"a": 2}, np.arange(3)],
            "when": pd.to_datetime(["2025-01-01"] * 3),
            "vast": [1e308, -1e308, 1e-320],
            7: True,
            "action": [0, 1, 2],
        }
    )
    viewer = rl.replay(rl.Episode("mine", "odd \udcff", frames=3, fps=None, steps=steps))
    assert viewer.actor == "me"
    assert outputs_of(viewer, monkeypatch)[-1]["image/png"].startswith("iVBOR")
