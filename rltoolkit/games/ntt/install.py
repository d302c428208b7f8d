"""Where Nuclear Throne and its recordings are on this computer, and installing our recorder."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rltoolkit._files.atomic import StrPath, write_bytes
from rltoolkit.errors import DataWarning, FormatError

_MOD_NAME = "nt_recorder.mod.gml"
_STEAM_APP = "242680"
# Below the home folder: the usual install and its links, Flatpak, and Snap.
_LINUX_STEAMS = (
    ".local/share/Steam",
    ".steam/steam",
    ".steam/root",
    ".var/app/com.valvesoftware.Steam/.local/share/Steam",
    ".var/app/com.valvesoftware.Steam/data/Steam",
    "snap/steam/common/.local/share/Steam",
)
_VDF_PAIR = re.compile(r'"([^"\n]*)"[ \t]+"((?:[^"\\\n]|\\.)*)"')


class Installed(NamedTuple):
    """The mod's ``path``, whether it was ``written``, and the ``backup`` of a file it replaced."""

    path: Path
    written: bool
    backup: Path | None = None


def mod_file() -> Path:
    """The recorder's source: a wheel has it beside this module, and a checkout in mods/."""
    here = Path(__file__).resolve()
    packaged = here.with_name(_MOD_NAME)
    return packaged if packaged.is_file() else here.parents[3] / "mods" / _MOD_NAME


def install_mod(game_folder: StrPath | None = None, *, replace: bool = False) -> Installed:
    """Copy the recorder into the game's ``mods`` folder.

    Args:
        game_folder: the folder that holds the game; by default, the one that Steam installed.
        replace: if a different file has the mod's name, keep that as a backup and go on.
            Otherwise it raises `FileExistsError`.
    """
    folder = _find_game() if game_folder is None else _given_game(game_folder)
    target = _child(_child(folder, "mods"), _MOD_NAME)
    content = mod_file().read_bytes()
    backup = None
    if target.exists():
        present = target.read_bytes()
        if present.removeprefix(b"\xef\xbb\xbf").splitlines() == content.splitlines():
            return Installed(target, written=False)
        if not replace:
            raise FileExistsError(
                f"{target} is a different file, perhaps the original recorder or another release "
                "of ours. To replace it and keep a backup, add --replace (replace=True in Python)."
            )
        names = (target.with_name(f"{target.name}.backup{number}") for number in count(1))
        backup = next(name for name in names if not name.exists())
        write_bytes(backup, present)
    write_bytes(target, content)
    return Installed(target, written=True, backup=backup)


def recordings_folder() -> list[Path]:
    """The folders in which NTT has saved recordings on this computer, by either recorder.

    Raises `FormatError`, listing where it looked, if there are none.
    """
    places = _distinct(_child(_child(local, "nuclearthrone"), "data") for local in _local_folders())
    found = [
        folder
        for place in places
        for folder in _entries(place)
        if any(file.name.lower().startswith("ntt_demo_") for file in _entries(folder))
    ]
    if not found:
        raise FormatError(
            "Nuclear Throne Together",
            "its save folder",
            f"there are no recordings in {_listed(places)}",
            "Give the path of your recordings, record some (rltoolkit install-mod), "
            "or try rltoolkit.sample('ntt').",
        )
    return found


def _find_game() -> Path:
    places = []
    for apps in _steam_libraries():
        manifest = dict(_vdf_pairs(apps / f"appmanifest_{_STEAM_APP}.acf"))
        places.append(apps / "common" / manifest.get("installdir", "Nuclear Throne"))
    # Steam leaves a folder with mods in it behind when it moves or uninstalls the game.
    if game := next(filter(_holds_game, places), None):
        return game
    raise FileNotFoundError(
        f"Nuclear Throne is not in {_listed(places)}. Give the game's folder, as in "
        "`rltoolkit install-mod FOLDER`; Steam shows it under Manage, Browse local files."
    )


def _given_game(given: StrPath) -> Path:
    folder = Path(given).expanduser().absolute()
    if folder.name.lower() == "mods" or (folder.suffix.lower() == ".exe" and folder.is_file()):
        folder = folder.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder. Give the one that holds the game.")
    if not _holds_game(folder):
        message = f"{folder} does not seem to hold Nuclear Throne, so NTT may not find the mod."
        warnings.warn(message, DataWarning, stacklevel=3)
    return folder


def _holds_game(folder: Path) -> bool:
    return any(file.name.lower().startswith("nuclearthrone") for file in _entries(folder))


def _local_folders() -> Iterator[Path]:
    """Whatever the game may know as %LOCALAPPDATA%: Windows' own, Proton's or Wine's."""
    if local := os.environ.get("LOCALAPPDATA"):
        yield Path(local)
    if sys.platform != "win32":
        for apps in _steam_libraries():
            yield apps / "compatdata" / _STEAM_APP / "pfx/drive_c/users/steamuser/AppData/Local"
        prefix = Path(os.environ.get("WINEPREFIX") or Path.home() / ".wine")
        for user in _entries(prefix / "drive_c/users"):
            yield user / "AppData/Local"


def _steam_folders() -> Iterator[Path]:
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, r"Software\Valve\Steam") as key:
                yield Path(winreg.QueryValueEx(key, "SteamPath")[0])
        except OSError:
            pass
        yield Path(os.environ.get("PROGRAMFILES(X86)", "C:/Program Files (x86)"), "Steam")
    else:
        if data := os.environ.get("XDG_DATA_HOME"):
            yield Path(data, "Steam")
        yield from (Path.home() / folder for folder in _LINUX_STEAMS)


def _steam_libraries() -> list[Path]:
    """The ``steamapps`` folder of each library, or where the usual one would be."""
    candidates = _distinct(_steam_folders())
    libraries = []
    for steam in list(filter(_entries, candidates)) or candidates:
        libraries.append(steam)
        for folder in (_child(steam, "steamapps"), steam / "config"):
            # Before 2021 a library's key was its number.
            libraries += [
                Path(value)
                for key, value in _vdf_pairs(folder / "libraryfolders.vdf")
                if (key == "path" or key.isdigit()) and Path(value).is_absolute()
            ]
    return _distinct(_child(library, "steamapps") for library in libraries)


def _vdf_pairs(path: Path) -> list[tuple[str, str]]:
    """Every key with a text value in one of Steam's files, at whatever depth."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")
    except OSError:
        return []
    return [(key.lower(), re.sub(r"\\(.)", r"\1", value)) for key, value in _VDF_PAIR.findall(text)]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # It is absent, private, or on a drive that is unplugged.
        return []


def _child(folder: Path, name: str) -> Path:
    """``folder / name`` in the letter case that it has, as Windows and Wine would find it."""
    return next((path for path in _entries(folder) if path.name.lower() == name), folder / name)


def _distinct(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _listed(places: Iterable[Path]) -> str:
    return " or ".join(map(str, places)) or "any known place"
