"""The exported page in Firefox, driven through geckodriver's WebDriver protocol."""

import json
import re
import shutil
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import rltoolkit as rl
from tests.browser import missing
from tests.viz import episodes

pytestmark = pytest.mark.slow

END, UP = "\ue010", "\ue013"


@pytest.fixture
def firefox(tmp_path):
    """A function that sends one command to a new headless session and returns its value."""
    if not (program := shutil.which("geckodriver")):
        missing("No geckodriver was found. conda-forge has it, and firefox.")
    command = [program, "--port=0", "--websocket-port=0", f"--profile-root={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = re.search(r"Listening on 127\.0\.0\.1:(\d+)", driver.stdout.readline())[1]

            def send(path, method="POST", **body):
                address = f"http://127.0.0.1:{port}/session{path}"
                headers = {"Content-Type": "application/json"}
                request = Request(address, json.dumps(body).encode(), headers, method=method)
                with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
                    return json.load(response)["value"]

            options = {"moz:firefoxOptions": {"args": ["-headless"]}}
            wanted = {"timeouts": {"implicit": 60_000}, **options}
            session = send("", capabilities={"alwaysMatch": wanted})["sessionId"]
            try:
                yield lambda path, **body: send(f"/{session}/{path}", **body)
            finally:
                send(f"/{session}", "DELETE")
        finally:
            driver.terminate()


def test_it_draws_plays_and_seeks(firefox, tmp_path):
    def find(selector):
        return next(iter(firefox("element", using="css selector", value=selector).values()))

    def press(key):
        keys = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        firefox("actions", actions=[{"type": "key", "id": "keys", "actions": keys}])

    firefox("url", url=rl.replay(episodes.duel(), frame=280).to_html(tmp_path / "a.html").as_uri())
    find('.rl-viewer[data-frame="280"]')
    press(" ")
    find('.rl-viewer[data-frame="299"]')
    press(UP)
    find('.rl-viewer[data-frame="120"]')
    strip = find(".rl-scrubber canvas")
    firefox(f"element/{strip}/click")
    find('.rl-viewer:is([data-frame="149"], [data-frame="150"])')
    press(END)
    find('.rl-viewer[data-frame="299"]')
    script = """
        const map = document.querySelector(".rl-map");
        const zoom = Math.min(map.width / 1000, map.height / 600) / 1.03;
        const blue = [map.width / 2 + 300 * zoom, map.height / 2];
        const scores = [...document.querySelectorAll(".rl-headline .rl-value")];
        const pixel = map.getContext("2d").getImageData(...blue, 1, 1).data;
        return [scores.map((node) => node.textContent), [...pixel]];
    """
    scores, (red, _, blue, _) = firefox("execute/sync", script=script, args=[])
    assert scores == ["1", "0"]
    assert blue > red + 80
