"""What the viewer sends to a browser, and how fast it draws there.

The inputs are synthetic: a 10-minute 4v4 match on the Altitude stand-in; an hour of NTT at 60 fps
with the most that the original recorder logs, 20 enemies and 20 projectiles a frame; and a lobby of
2 million ticks, each an update of its own.

Size is the packed episode with the script and its style, which is all that a widget is sent.
Each exported page is then opened in headless Chromium, 1100 x 760 with no GPU. The frame rate is
the number of different frames drawn in 3 seconds: playing at 4x from the middle, so that every
refresh of the screen (60 a second at most) has a new frame, or dragging the scrubber to a random
place on every refresh. "Opens" is the time that `replay` takes, and then the page until it draws.
"""

import time

import rltoolkit as rl
from rltoolkit.games.altitude.sim.sample import record_match
from rltoolkit.viz.page import script, static_text
from tests.benchmarks.measure import Figure
from tests.browser import chromium, new_tab, shown_frame
from tests.viz import episodes

_COUNT_FRAMES = """async (scrub) => {
    const viewer = document.querySelector(".rl-viewer");
    const strip = document.querySelector(".rl-scrubber canvas");
    const { left, width } = strip.getBoundingClientRect();
    const start = performance.now();
    let [drawn, last] = [0, null];
    while (performance.now() - start < 3000) {
        const clientX = left + Math.random() * width;
        if (scrub) strip.dispatchEvent(new PointerEvent("pointermove", { clientX, pointerId: 1 }));
        await new Promise(requestAnimationFrame);
        drawn += viewer.dataset.frame !== last;
        last = viewer.dataset.frame;
    }
    return (1000 * drawn) / (performance.now() - start);
}"""


def _inputs(scratch):
    path = scratch / "viewer-4v4.pb"
    if not path.exists():
        record_match(path, ticks=18_000, team_size=4)
    yield "10-minute 4v4", rl.load(path)[0]
    yield "hour of NTT", episodes.long_ntt_run(rl.load(rl.sample("ntt"))[0], 216_000)
    yield "2M-tick lobby", episodes.lobby(updates=2_000_000)


def run(scratch):
    code = len(script("widget.js")) + len(static_text("viewer.css"))
    with chromium() as browser:
        for name, episode in _inputs(scratch):
            start = time.perf_counter()
            viewer = rl.replay(episode, frame=episode.frames // 2)
            in_python = time.perf_counter() - start
            megabytes = (len(viewer._content[1]) + code) / 1e6
            page = viewer.to_html(scratch / "viewer.html")
            viewer.close()
            with new_tab(browser) as tab:
                start = time.perf_counter()
                tab.goto(page.as_uri())
                shown_frame(tab)
                opens = f"opens in {in_python:.1f} + {time.perf_counter() - start:.1f} s"
                tab.locator(".rl-speed").select_option("4")
                tab.locator(".rl-play").click()
                playing = tab.evaluate(_COUNT_FRAMES, False)
                tab.locator(".rl-play").click()
                tab.locator(".rl-scrubber canvas").hover()
                tab.mouse.down()
                tab.locator(".rl-scrubber canvas").hover(position={"x": 5, "y": 5})
                scrubbing = tab.evaluate(_COUNT_FRAMES, True)
            if name == "10-minute 4v4":
                rows = f"{len(episode.entities):,} objects"
                yield Figure(f"{name}, sent", megabytes, 6, "MB", at_most=True, detail=rows)
            yield Figure(
                f"{name}, playing", playing, 30, "fps", detail=f"{megabytes:.1f} MB, {opens}"
            )
            yield Figure(f"{name}, scrubbing", scrubbing, 30, "fps")
