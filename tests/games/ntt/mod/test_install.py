"""Finding the game and its recordings, in made-up home folders, and installing the mod."""

import contextlib
import gzip
import shutil
import sys
from types import SimpleNamespace

import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from rltoolkit.games.ntt import install, install_mod, recordings_folder
from tests.places import ROOT

MOD = install.mod_source("nt_recorder")
NATIVE = ".local/share/Steam"
FLATPAK = ".var/app/com.valvesoftware.Steam/.local/share/Steam"
PROTON = "steamapps/compatdata/242680/pfx/drive_c/users/steamuser/AppData/Local"
LIBRARIES = """"libraryfolders"
{
\t"0"
\t{
\t\t"path"\t\t"/an/unplugged/drive"
\t\t"label"\t\t""
\t}
\t"1"
\t{
\t\t"path"\t\t"%s"
\t\t"apps"
\t\t{
\t\t\t"242680"\t\t"112233"
\t\t}
\t}
}
"""
OLD_LIBRARIES = '"LibraryFolders"\n{\n\t"ContentStatsID"\t\t"-1"\n\t"1"\t\t"%s"\n}\n'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty Linux home folder, so that no test sees this computer's own game."""
    for name in ("LOCALAPPDATA", "XDG_DATA_HOME", "WINEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(install, "sys", SimpleNamespace(platform="linux"))
    return tmp_path


@pytest.fixture
def registry(home, monkeypatch):
    """Pretend to be Windows. Returns the values of Steam's registry key."""
    values = {}

    def open_key(root, path):
        if not values:
            raise FileNotFoundError(path)
        return contextlib.nullcontext()

    winreg = SimpleNamespace(
        HKEY_CURRENT_USER=1, OpenKey=open_key, QueryValueEx=lambda _, name: (values[name], 1)
    )
    monkeypatch.setitem(sys.modules, "winreg", winreg)
    monkeypatch.setattr(install, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("LOCALAPPDATA", str(home / "AppData/Local"))
    monkeypatch.setenv("PROGRAMFILES(X86)", str(home / "Program Files (x86)"))
    return values


def write(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def game_in(library, name="Nuclear Throne"):
    return write(library / "steamapps/common" / name / "nuclearthrone.exe").parent


def list_library(steam, library, template=LIBRARIES, encoding="utf-8"):
    text = (template % str(library).replace("\\", "\\\\")).replace("\n", "\r\n")
    write(steam / "steamapps/libraryfolders.vdf", text.encode(encoding))


def recorded_in(local, cases, mod="nt_recorder.mod", save="nuclearthrone"):
    return shutil.copytree(cases / "ntt/chunked", local / save / "data" / mod)


@pytest.mark.parametrize("steam", [NATIVE, FLATPAK, ".steam/steam"])
def test_the_game_and_recordings_are_found_under_proton(home, cases, steam):
    game, folder = game_in(home / steam), recorded_in(home / steam / PROTON, cases)
    assert install_mod() == (game / "mods/nt_recorder.mod.gml", True, None)
    assert (game / "mods/nt_recorder.mod.gml").read_bytes() == MOD
    assert recordings_folder() == [folder]


@pytest.mark.parametrize(
    ("template", "encoding"),
    [(LIBRARIES, "utf-8"), (OLD_LIBRARIES, "utf-8-sig")],
    ids=["new", "old"],
)
def test_another_library_is_found_and_a_leftover_folder_passed_over(
    home, cases, template, encoding
):
    library = home / "Jeux [2] é\\t"
    list_library(home / FLATPAK, library, template, encoding)
    write(home / FLATPAK / "steamapps/common/Nuclear Throne/mods/left.mod.gml")
    write(library / "steamapps/appmanifest_242680.acf", b'"AppState"\n{\n"installdir" "NT"\n}')
    game, folder = game_in(library, "NT"), recorded_in(library / PROTON, cases)
    assert install_mod().path.parent.parent == game
    assert recordings_folder() == [folder]


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_steams_links_do_not_list_a_folder_twice(home, cases):
    folder = recorded_in(home / NATIVE / PROTON, cases)
    (home / ".steam").mkdir()
    (home / ".steam/steam").symlink_to(home / NATIVE)
    list_library(home / NATIVE, home / ".steam/steam")
    assert recordings_folder() == [folder]


def test_windows_with_steam_in_the_usual_place(home, registry):
    game = game_in(home / "Program Files (x86)/Steam")
    assert install_mod().path.parent.parent == game


def test_windows_with_steam_and_the_game_elsewhere(home, registry):
    registry["SteamPath"] = str(home / "d/steam")
    list_library(home / "d/steam", home / "e/SteamLibrary")
    game = game_in(home / "e/SteamLibrary")
    assert install_mod().path.parent.parent == game


def test_windows_recordings_under_any_mods_name(home, registry, cases):
    local = home / "AppData/Local"
    folders = [recorded_in(local, cases, mod, "NuclearThrone") for mod in ("a.mod", "b.mod")]
    write(local / "NuclearThrone/data/other.mod/settings.json")
    assert recordings_folder() == folders
    for folder, part in zip(folders, (0, 3), strict=True):  # So that neither is a mere copy.
        next(folder.glob(f"*_part000{part}.jsonl")).unlink()
    assert len(rl.load()) == 2


def test_wine(home, cases):
    folder = recorded_in(home / ".wine/drive_c/users/player/AppData/Local", cases)
    assert recordings_folder() == [folder]


def test_failures_say_where_they_looked(home, capsys):
    write(home / FLATPAK / "steamapps/libraryfolders.vdf", b'\xff\0"path" "\n{{')
    with pytest.raises(rl.FormatError) as caught:
        recordings_folder()
    assert str(home / FLATPAK / PROTON / "nuclearthrone/data") in str(caught.value)
    assert main(["install-mod"]) == 2
    assert str(home / FLATPAK / "steamapps/common/Nuclear Throne") in capsys.readouterr().err
    assert main(["install-mod", str(home / "typo")]) == 2
    assert not (home / "typo").exists()


@pytest.mark.parametrize("given", ["", "Mods", "nuclearthrone.exe"])
def test_a_given_folder_its_mods_folder_or_the_program(home, given):
    game = game_in(home / "gog")
    (game / "Mods").mkdir()
    assert install_mod(game / given).path == game / "Mods/nt_recorder.mod.gml"


def test_a_folder_without_the_game_gets_a_warning(home, capsys):
    assert main(["install-mod", str(home)]) == 0
    assert (home / "mods/nt_recorder.mod.gml").read_bytes() == MOD
    assert "does not seem to hold Nuclear Throne" in capsys.readouterr().err


def test_the_same_mod_is_left_alone_even_if_notepad_saved_it(home, capsys):
    saved = b"\xef\xbb\xbf" + b"\r\n".join(MOD.splitlines())
    target = write(game_in(home / NATIVE) / "mods/nt_recorder.mod.gml", saved)
    assert main(["install-mod"]) == 0
    assert "Already installed" in capsys.readouterr().out
    assert target.read_bytes() == saved


def test_a_different_file_is_replaced_only_on_request_and_never_lost(home, capsys):
    target = write(game_in(home / NATIVE) / "mods/nt_recorder.mod.gml", b"first")
    assert main(["install-mod"]) == 2
    assert "--replace" in capsys.readouterr().err
    assert target.read_bytes() == b"first"
    assert main(["install-mod", "--replace"]) == 0
    assert "nt_recorder.mod.gml.backup1" in capsys.readouterr().out
    target.write_bytes(b"second")
    install_mod(replace=True)
    assert [path.read_bytes() for path in sorted(target.parent.glob("nt_recorder*"))] == [
        *(MOD, b"first", b"second")
    ]


def test_all_three_mods_are_installed_whole_or_none_is(home):
    bridge = write(game_in(home / NATIVE) / "mods/NT_Bridge.mod.gml", b"somebody's")
    with pytest.raises(FileExistsError, match="NT_Bridge"):
        install_mod()
    assert list(bridge.parent.iterdir()) == [bridge]
    install_mod(replace=True)
    installed = [path.read_bytes() for path in bridge.parent.glob("*.gml")]
    assert len(installed) == 3
    assert all(b"#define rec_frame" in mod and b"#pragma" not in mod for mod in installed)


def test_the_first_releases_recorder_is_upgraded_unasked(home):
    first = gzip.decompress((ROOT / "tests/games/ntt/mod/first_recorder.mod.gml.gz").read_bytes())
    write(game_in(home / NATIVE) / "mods/nt_recorder.mod.gml", first.replace(b"\n", b"\r\n"))
    installed = install_mod()
    assert installed.path.read_bytes() == MOD
    assert installed.backup.read_bytes().splitlines() == first.splitlines()


def test_the_bridges_folder_is_found_once_the_mod_has_made_it(home, capsys):
    game_in(home / NATIVE)
    assert main(["play", "policy"]) == 2
    assert "/loadmod nt_bridge" in capsys.readouterr().err
    folder = write(home / NATIVE / PROTON / "NuclearThrone/data/nt_bridge.mod/floor.mail").parent
    assert install.data_folder("nt_bridge") == folder
    assert install.data_folder("nt_bridge", folder.parent) == folder


def test_a_wheels_own_copy_comes_first(home, monkeypatch):
    package = home / "site-packages/rltoolkit/games/ntt"
    for name in install.MODS:
        write(package / f"mods/{name}.mod.gml", b"packaged")
    monkeypatch.setattr(install, "__file__", str(package / "install.py"))
    assert install_mod(game_in(home)).path.read_bytes() == b"packaged"
