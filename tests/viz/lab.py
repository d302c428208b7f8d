"""A real JupyterLab on loopback, with its default settings and limits."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

from tests.places import ROOT


@contextmanager
def jupyter_lab(folder, arguments=()):
    """Start in ``folder``, and yield a function from a notebook's path to its address."""
    token, private = secrets.token_hex(16), folder / ".jupyter"
    environment = {
        **os.environ,
        **{
            name: str(private / name)
            for name in (
                *("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"),
                *("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"),
            )
        },
        "JUPYTER_TOKEN": token,
        "PYTHONPATH": str(ROOT),
    }
    environment.pop("TQDM_DISABLE", None)
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *("--port=0", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"),
        *arguments,
    ]
    # Like the extension manager, these would reach for the internet.
    settings = private / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True)
    quiet = json.dumps({"fetchNews": "false", "checkForUpdates": False})
    (settings / "notification.jupyterlab-settings").write_text(quiet, encoding="utf-8")
    with (folder / "lab.log").open("wb") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=folder)
    try:
        port = _port(server, private / "JUPYTER_RUNTIME_DIR", folder / "lab.log")
        tree = f"http://127.0.0.1:{port}/doc/tree"
        yield lambda path: f"{tree}/{path.relative_to(folder).as_posix()}?token={token}"
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def _port(server, runtime, log):
    for _ in range(1200):
        for path in runtime.glob("jpserver-*.json"):
            if (text := path.read_text(encoding="utf-8")).rstrip().endswith("}"):
                return json.loads(text)["port"]
        if server.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(encoding='utf-8')}")


class Notebook:
    """A new notebook of the given code cells and then Markdown ones, open in ``page``."""

    def __init__(self, page, address_of, path, cells, *prose):
        kernel = {"name": "python3", "display_name": "Python 3"}
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        cells += map(nbformat.v4.new_markdown_cell, prose)
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        self.page, self.path = page, path
        page.goto(address_of(path))
        self.wait_for_kernel()

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")

    def command(self, name):
        self.page.evaluate("async (name) => { await jupyterapp.commands.execute(name); }", name)

    def cell(self, position):
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{position}"]')

    def run(self, position):
        """Run a cell and wait for it to finish."""
        self.page.evaluate(
            "(at) => { jupyterapp.shell.currentWidget.content.activeCellIndex = at; }", position
        )
        self.command("notebook:run-cell")
        outputs = self.page.evaluate(
            "(at) => jupyterapp.shell.currentWidget.model.cells.get(at).outputs.toJSON()", position
        )
        assert not [output["evalue"] for output in outputs if "evalue" in output], outputs

    def python(self, code):
        """Run code in the kernel, outside any cell, and return what it prints."""
        return self.page.evaluate(
            """async (code) => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const request = kernel.requestExecute({ code, store_history: false });
                let printed = "";
                request.onIOPub = ({ content }) => {
                    printed += content.text ?? content.evalue ?? "";
                };
                await request.done;
                return printed.trim();
            }""",
            code,
        )

    def wait_until(self, expression):
        for _ in range(300):
            if self.python(f"print(bool({expression}))") == "True":
                return
            self.page.wait_for_timeout(100)
        raise AssertionError(f"{expression} never became true in the kernel")

    def save(self):
        self.command("docmanager:save")
        return nbformat.read(self.path, 4)
