"""The package as others get it: from a wheel or a git URL, in a new environment, far from here.

The new environment borrows this one's dependencies, so that torch is not downloaded again.
"""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from rltoolkit.games.ntt.install import MODS, mod_source
from tests.places import ROOT

pytestmark = pytest.mark.slow
PIP_OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "-q")


class Environment:
    def __init__(self, folder, requirement):
        self.folder = folder
        self.variables = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        for name in ("PYTHONPATH", "NUMBA_CACHE_DIR", "RLTOOLKIT_CACHE"):
            self.variables.pop(name, None)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        paths = sysconfig.get_paths("venv", {"base": folder / "venv", "platbase": folder / "venv"})
        self.scripts, self.package = Path(paths["scripts"]), Path(paths["purelib"], "rltoolkit")
        # A plain path, unlike system site packages, does not bring the editable install along.
        self.package.with_name("borrowed.pth").write_text(
            "\n".join(site.getsitepackages()), "utf-8"
        )
        self.run("python", "-m", "pip", "install", "--ignore-installed", *PIP_OFFLINE, requirement)

    def run(self, program, *arguments):
        command = [self.scripts / program, *arguments]
        options = {"cwd": self.folder, "env": self.variables, "encoding": "utf-8"}
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    def check_the_mod_and_the_viewer(self, recordings):
        (self.folder / "game").mkdir()
        (self.folder / "game/NuclearThrone.exe").touch()
        self.run("rltoolkit", "install-mod", "game")
        for name in MODS:
            assert (self.folder / f"game/mods/{name}.mod.gml").read_bytes() == mod_source(name)
        replay = f"rl.replay(rl.load({recordings})[0]).to_html('a.html')"
        shown = self.run("python", "-c", f"import rltoolkit as rl; {replay}; print(rl.__file__)")
        assert str(self.package) in shown
        assert "<script" in (self.folder / "a.html").read_text("utf-8")
        return shown


def test_a_wheel_in_a_read_only_install(tmp_path, cases):
    build = [sys.executable, "-m", "pip", "wheel", *PIP_OFFLINE, "-w", tmp_path, ROOT]
    subprocess.run(build, check=True)
    environment = Environment(tmp_path, next(tmp_path.glob("*.whl")))
    # Permissions do not stop root, but a file where numba wants its folder stops everyone.
    for source in list(environment.package.rglob("__init__.py")):
        shutil.rmtree(source.with_name("__pycache__"), ignore_errors=True)
        source.with_name("__pycache__").touch()

    run = cases / "ntt/chunked"
    first = environment.run("rltoolkit", "train", run, "--epochs", "1", "--delay", "6")
    assert "compiling" in first
    assert "change_accuracy" in first
    assert "compiling" not in environment.check_the_mod_and_the_viewer(repr(str(run)))
    assert (environment.package / "games/altitude/schema.binpb").exists()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url(tmp_path):
    environment = Environment(tmp_path, f"git+{ROOT.as_uri()}")
    assert "compiling" not in environment.check_the_mod_and_the_viewer("rl.sample('battle')")
