"""The exported page in a real browser. Positions come from the description of `duel`."""

# ruff: noqa: F811 (fixtures are imported by name)

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rltoolkit as rl
from rltoolkit.games.altitude import Hitboxes, Update, episode_from_updates
from rltoolkit.scene import COLORS, Card, Scene, Text
from rltoolkit.viz.manifest import manifest_of
from rltoolkit.viz.packing import numbers, pack, texts, timed
from rltoolkit.viz.page import page, script
from rltoolkit.viz.picture.map import MapPainter
from tests.browser import browser, new_tab, shown_frame, tab, wait_for_frame  # noqa: F401
from tests.viz import episodes
from tests.viz.episodes import HOSTILE_CHAT, HOSTILE_NICK
from tests.viz.screen import hovered, on_screen, on_timeline, settle


@pytest.fixture(scope="module")
def duel_page(tmp_path_factory):
    return rl.replay(episodes.duel(), frame=20).to_html(tmp_path_factory.mktemp("page") / "a.html")


@pytest.fixture
def show(tab, tmp_path):
    def show(episode, **options):
        (tmp_path / "page.html").write_text(page(episode, **options), encoding="utf-8")
        tab.goto((tmp_path / "page.html").as_uri())
        shown_frame(tab)
        return tab

    return show


def middle_of_map(tab):
    return on_screen(tab, 500, 300)


def test_it_plays_offline_and_hostile_text_stays_text(tab, duel_page):
    requests = []
    tab.context.set_offline(True)
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(duel_page.as_uri())
    wait_for_frame(tab, 20)

    tab.keyboard.press("Space")
    tab.wait_for_selector('.rl-event.rl-latest:has-text("onerror")')
    tab.keyboard.press("k")
    settle(tab)
    paused = shown_frame(tab)
    tab.wait_for_timeout(100)
    assert shown_frame(tab) == paused >= 30

    assert [url for url in requests if not url.startswith(("blob:", "data:"))] == [
        duel_page.as_uri()
    ]
    assert tab.title() == tab.locator(".rl-title").text_content() == "<b>duel</b></title>"
    assert (
        tab.locator(".rl-event .rl-text").first.text_content() == f"{HOSTILE_NICK}: {HOSTILE_CHAT}"
    )
    assert tab.locator(".rl-actor option").all_text_contents() == [HOSTILE_NICK, "Blue"]
    assert hovered(tab, *on_screen(tab, 100 + 2 * paused, 500)).startswith(HOSTILE_NICK)
    assert tab.locator("main :is(script, img, b)").count() == 0


@pytest.mark.slow
def test_keys_scrubber_events_and_links_seek(tab, duel_page):
    tab.goto(f"{duel_page.as_uri()}?tick=100")
    wait_for_frame(tab, 100)
    for key, frame in [
        *(("ArrowRight", 101), ("Shift+ArrowLeft", 91), ("l", 121), ("Control+j", 120)),
        *(("ArrowUp", 60), ("ArrowDown", 120), ("End", 299), ("ArrowRight", 299), ("Home", 0)),
    ]:
        tab.keyboard.press(key)
        wait_for_frame(tab, frame)
    assert tab.locator(".rl-headline .rl-value").all_inner_texts() == ["0", "0"]

    tab.locator(".rl-event", has_text="Goal").click()
    wait_for_frame(tab, 120)  # A second before it.
    assert "Goal" in tab.locator(".rl-latest:visible").inner_text()
    tab.keyboard.press("l")
    wait_for_frame(tab, 150)
    assert tab.locator(".rl-headline .rl-value").all_inner_texts() == ["1", "0"]
    assert tab.locator(".rl-card .rl-value").all_inner_texts() == ["1 / 0 / 1", "0 / 1 / 0"]
    tab.locator(".rl-chips .rl-chip", has_text="kill").click()
    tab.keyboard.press("ArrowUp")
    wait_for_frame(tab, 0)
    assert "onerror" in tab.locator(".rl-latest:visible").inner_text()

    strip = tab.locator(".rl-scrubber canvas")
    strip.click(position={"x": strip.bounding_box()["width"] * 200.5 / 300, "y": 10})
    wait_for_frame(tab, 200)
    tab.locator(".rl-actor").select_option(label="Blue")
    tab.locator(".rl-link").click()
    assert tab.url.endswith("?tick=200&actor=1")
    tab.reload()
    wait_for_frame(tab, 200)
    assert tab.locator(".rl-who").inner_text() == "Blue"

    for text, frame in [("nonsense", 20), ("-5", 0), ("9" * 30, 299)]:
        tab.goto(f"{duel_page.as_uri()}?tick={text}")
        wait_for_frame(tab, frame)


@pytest.mark.slow
def test_the_camera_pans_zooms_follows_and_fits(tab, duel_page):
    tab.goto(duel_page.as_uri())
    wait_for_frame(tab, 20)
    blue = on_screen(tab, 800, 300)
    assert "800  300" in hovered(tab, *blue)
    assert hovered(tab, *middle_of_map(tab)) == ""

    tab.mouse.down()
    tab.mouse.move(middle_of_map(tab)[0] - 90, middle_of_map(tab)[1] + 60)
    tab.mouse.up()
    assert hovered(tab, *blue) == ""
    assert "Blue" in hovered(tab, blue[0] - 90, blue[1] + 60)

    assert hovered(tab, blue[0] - 90, blue[1] + 100) == ""
    tab.mouse.move(blue[0] - 90, blue[1] + 60)
    tab.mouse.wheel(0, -200)
    tab.mouse.wheel(0, -200)
    tab.wait_for_timeout(100)
    assert "Blue" in hovered(tab, blue[0] - 90, blue[1] + 100)

    tab.keyboard.press("f")
    settle(tab)
    tab.mouse.click(*blue)
    tab.locator(".rl-follow").select_option(label="Follow actor")
    assert "Blue" in hovered(tab, *middle_of_map(tab))
    tab.locator(".rl-follow").select_option(label="Follow ball")
    assert "500  200" in hovered(tab, *middle_of_map(tab))


@pytest.mark.slow
def test_the_keyboard_alone_pans_zooms_and_outlives_a_menu_and_escape(tab, duel_page):
    tab.goto(duel_page.as_uri())
    wait_for_frame(tab, 20)
    x, y = on_screen(tab, 800, 300)
    for key in "dddaws":
        tab.keyboard.press(key)
    tab.keyboard.press("w")
    assert "Blue" in hovered(tab, x - 120, y + 60)

    tab.keyboard.press("i")
    assert "tick 85" in hovered(tab, *on_timeline(tab, 0.502))  # Frames 10 to 160.
    tab.keyboard.press("0")
    assert "tick 150" in hovered(tab, *on_timeline(tab, 0.501))

    for key in ("Tab", "ArrowDown", "ArrowRight", "Escape", "ArrowRight"):
        tab.keyboard.press(key)
    wait_for_frame(tab, 22)
    assert tab.locator(".rl-who").inner_text() == "Blue"
    tab.keyboard.press("Space")
    tab.locator(".rl-playing").wait_for()


@pytest.mark.slow
def test_a_double_click_shows_the_whole_timeline_and_does_not_seek(tab, duel_page):
    tab.goto(duel_page.as_uri())
    wait_for_frame(tab, 20)
    tab.keyboard.press("i")
    tab.mouse.dblclick(*on_timeline(tab, 0.8))
    assert "tick 150" in hovered(tab, *on_timeline(tab, 0.501))
    assert shown_frame(tab) == 20


@pytest.mark.parametrize("scheme, terrain, red", [("light", 185, 213), ("dark", 59, 249)])
@pytest.mark.slow
def test_it_is_drawn_sharp_in_the_screens_theme(browser, duel_page, scheme, terrain, red):
    with new_tab(browser, device_scale_factor=2, color_scheme=scheme) as tab:
        tab.goto(duel_page.as_uri())
        wait_for_frame(tab, 20)
        settle(tab)
        assert tab.locator(".rl-map").evaluate("map => map.width / map.clientWidth") == 2
        screen = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
        ground, plane = (
            screen.getpixel([round(2 * at) for at in on_screen(tab, *point)])
            for point in [(700, 70), (140, 500)]
        )
    assert ground[0] == terrain
    assert abs(plane[0] - red) < 60 and plane[0] > plane[2] + 80


@pytest.mark.slow
def test_a_policy_is_shown_beside_the_human_with_a_lane_to_jump_along(show, cases):
    run = rl.load(cases / "ntt" / "chunked")[0]
    tab = show(run, policy=episodes.scripted_policy(run, surprised_at={40, 41, 120}))
    fire = tab.locator('.rl-input[title^="fire"]')
    for key, frame in [("n", 40), ("n", 120), ("p", 40)]:
        tab.keyboard.press(key)
        wait_for_frame(tab, frame)
    said, guessed = ("yes", "no") if run.steps.set_index("frame").fire[40] else ("no", "yes")
    assert fire.inner_text().split() == [said, guessed, "90%"]
    assert tab.locator(".rl-disagrees").all_inner_texts() == [fire.inner_text()]

    tab.locator("select.rl-name").select_option(label="on aim")
    tab.get_by_label("Next disagreement").click()
    settle(tab)
    assert shown_frame(tab) == 40


@pytest.mark.slow
def test_a_battle_steps_by_turns(show):
    battle = rl.load(rl.sample("battle"))[0]
    turns = battle.events.frame[battle.events.type == "TURN_START"].tolist()
    tab = show(battle)
    assert tab.locator(".rl-card:visible").count() == battle.entities.actor_id.nunique()
    for frame in turns[:4]:
        tab.get_by_label("Next turn (→)").click()
        wait_for_frame(tab, frame)
        action = battle.steps[battle.steps.frame > frame].iloc[0]
        assert tab.locator(".rl-who").inner_text() == action.actor_id
        assert tab.locator(".rl-input").get_attribute("title") == f"action: {action.action}"
    tab.keyboard.press("End")
    wait_for_frame(tab, battle.frames - 1)
    for name, rows in battle.entities.groupby("actor_id"):
        card = tab.locator(".rl-card", has_text=name)
        assert card.locator(".rl-value").first.inner_text() == f"{rows.health.iloc[-1]:g}"
    assert tab.locator(".rl-map").count() == 0


@pytest.mark.filterwarnings("ignore::rltoolkit.DataWarning")
@pytest.mark.slow
def test_empty_short_and_damaged_episodes(show, cases):
    tab = show(rl.Episode("ntt", "empty", frames=0, fps=30))
    tab.keyboard.press("Space")
    assert tab.locator(".rl-notice").inner_text() == "This episode has no frames."

    tab = show(episodes.duel(ticks=1))
    tab.keyboard.press("Space")
    assert "Blue" in hovered(tab, *on_screen(tab, 800, 300))
    assert shown_frame(tab) == 0

    damaged = rl.load(cases / "ntt" / "damaged")[0]
    tab = show(damaged, frame=90)
    assert tab.locator(".rl-notice").inner_text() == "Nothing was recorded here."
    tab.locator(".rl-problems").click()
    listed = tab.locator(".rl-sheet").inner_text()
    assert damaged.problems[0].what in listed
    assert str(cases) not in listed
    tab.keyboard.press("Home")
    tab.locator(".rl-notice").wait_for(state="hidden")


@pytest.mark.slow
def test_a_very_long_event_list_reaches_its_end(show):
    count = 400_000
    events = pd.DataFrame({"frame": np.arange(count), "type": "tick", "text": None})
    events.loc[count - 1, "text"] = "the last"
    scene = Scene(events=events, cards=[Card("c", [Text("t", [0], ["v"])])])
    episode = rl.Episode("mine", "long", frames=count, fps=None)
    episode._definition = rl.Game("mine", list, list, scene=lambda _: scene)
    tab = show(episode, frame=count - 1)
    settle(tab)
    last, box = (
        tab.locator(name).bounding_box() for name in (".rl-latest:visible", ".rl-event-list")
    )
    assert tab.locator(".rl-latest:visible .rl-text").inner_text() == "the last"
    assert box["y"] <= last["y"] <= box["y"] + box["height"] - 20
    assert tab.locator(".rl-event").count() < 50


def test_the_browser_reads_back_what_python_packed(tab):
    rng = np.random.default_rng(0)
    frames = np.sort(rng.integers(-5, 300, 1000)) * 20_000_000
    columns = {
        "small": rng.integers(-127, 128, 1000),
        "huge": rng.integers(-(2**48), 2**48, 1000),
        "halves": np.where(rng.random(1000) < 0.2, np.nan, rng.integers(0, 70_000, 1000) / 2),
        "zeros": np.zeros(1000),
        "unknown": np.full(1000, np.nan),
    }
    words = rng.choice(["a", "__proto__", "\ud800", None], 1000)
    table = timed(
        frames,
        {
            "words": texts(pd.Series(words, dtype=object)),
            **{k: numbers(v) for k, v in columns.items()},
        },
    )
    read = tab.evaluate(
        """async ([source, bytes]) => {
            const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
            const { table } = await (await import(url)).unpack(new Uint8Array(bytes));
            const rows = [...Array(table.length).keys()];
            const column = (name) => [name, rows.map((row) => table.get(name, row))];
            const frames = ["frame", rows.map((row) => table.frameOf(row))];
            const columns = [...table.columns.keys()].map(column);
            return JSON.stringify(Object.fromEntries([frames, ...columns]));
        }""",
        [script("data.js"), list(pack({"table": table}))],
    )
    read = json.loads(read)
    assert read.pop("frame") == frames.tolist()
    assert read.pop("words") == words.tolist()
    for name, values in columns.items():
        np.testing.assert_array_equal(np.array(read[name], dtype=float), values)


@pytest.mark.slow
def test_both_painters_place_a_hitbox_as_the_game_does(show, tmp_path, monkeypatch):
    hitboxes = Hitboxes({0: {0: np.float32([[100, 40], [160, 40], [160, 100], [100, 100]])}})
    monkeypatch.setenv("RLTOOLKIT_ALTITUDE_HITBOXES", str(hitboxes.save(tmp_path / "polys")))
    plane = episodes.plane(0, 500, 300, angle=300, flip_x=True, scale=1500)
    match = episode_from_updates([Update(events=episodes.opening(["A"]), objects=[plane])])
    x, y = hitboxes.place("loopy", 500, 300, angle=30, flip_x=True, scale=1.5).mean(axis=0)

    tab = show(match)
    settle(tab)
    in_browser = Image.open(io.BytesIO(tab.screenshot())).getpixel(on_screen(tab, x, y))
    colors = {**dict.fromkeys([*COLORS, "backdrop"], "#808080"), "red": "#ff0000"}
    painter = MapPainter(manifest_of(match).contents, 0, None, colors)
    in_still = painter.paint(0, 1030, 618).finish().getpixel((15 + x, 609 - y))
    for red, _, blue, *_ in (in_browser, in_still):
        assert red > blue + 80
