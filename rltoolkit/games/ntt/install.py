"""Where Nuclear Throne and its recordings are on this computer, and installing our mods."""

from __future__ import annotations

import hashlib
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

MODS = ("nt_recorder", "nt_bridge", "nt_probe")
_INCLUDE = re.compile(rb"^#pragma include (\S+)\r?\n", re.M)
#: The SHA-256 of the lines of each mod that an earlier release installed.
_EARLIER = {"72d8fe328df523651d7aab65fd317831e2272667ed81a898f35d5b982fa10c50"}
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


def mod_source(name: str) -> bytes:
    """One of `MODS` as a single file, so that it does not depend on how NTT includes another."""
    here = Path(__file__).resolve()
    # A wheel has the sources beside this module, and a checkout at its top.
    folder = here.with_name("mods") if here.with_name("mods").is_dir() else here.parents[3] / "mods"
    own = (folder / f"{name}.mod.gml").read_bytes()
    included = [(folder / each.decode()).read_bytes() for each in _INCLUDE.findall(own)]
    return b"\n".join([_INCLUDE.sub(b"", own), *included])


def install_mod(game_folder: StrPath | None = None, *, replace: bool = False) -> Installed:
    """Copy the recorder, the bridge and the probe into the game's ``mods`` folder.

    The result is the recorder's.

    Args:
        game_folder: the folder that holds the game; by default, the one that Steam installed.
        replace: if a different file has a mod's name, keep that as a backup and go on. Otherwise
            it raises `FileExistsError`, unless the file is an earlier release of ours.
    """
    return install_all(game_folder, replace)[0]


def install_all(game_folder: StrPath | None, replace: bool) -> list[Installed]:
    """`install_mod`, with a result for each of `MODS`."""
    folder = _find_game() if game_folder is None else _given_game(game_folder)
    sources = {_child(_child(folder, "mods"), f"{n}.mod.gml"): mod_source(n) for n in MODS}
    present = {target: target.read_bytes() for target in sources if target.exists()}
    for target, content in present.items():
        if not replace and _digest(content) not in (_digest(sources[target]), *_EARLIER):
            raise FileExistsError(
                f"{target} is a different file, perhaps the original recorder or one that was "
                "edited. To replace it and keep a backup, add --replace (replace=True in Python)."
            )
    return [_install(target, source, present.get(target)) for target, source in sources.items()]


def _digest(source: bytes) -> str:
    lines = source.removeprefix(b"\xef\xbb\xbf").splitlines()
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def _install(target: Path, source: bytes, present: bytes | None) -> Installed:
    backup = None
    if present is not None:
        if _digest(present) == _digest(source):
            return Installed(target, written=False)
        names = (target.with_name(f"{target.name}.backup{number}") for number in count(1))
        backup = next(name for name in names if not name.exists())
        write_bytes(backup, present)
    write_bytes(target, source)
    return Installed(target, written=True, backup=backup)


def data_folder(mod: str, given: StrPath | None = None) -> Path:
    """Where NTT keeps a mod's files. It exists once the mod has been loaded."""
    if given is None:
        places = [_child(place, f"{mod}.mod") for place in _data_folders()]
    else:
        folder = Path(given).expanduser().absolute()
        inner = _child(folder, f"{mod}.mod")  # NTT's data folder will do too.
        places = [inner if inner.is_dir() else folder]
    if found := [place for place in places if place.is_dir()]:
        return max(found, key=lambda place: place.stat().st_mtime)
    raise FileNotFoundError(
        f"There is no {_listed(places)}. Run `rltoolkit install-mod`, and in the game press T and "
        f"type /loadmod {mod}. If NTT saves elsewhere, give that folder (--folder)."
    )


def _data_folders() -> list[Path]:
    return _distinct(_child(_child(local, "nuclearthrone"), "data") for local in _local_folders())


def recordings_folder() -> list[Path]:
    """The folders in which NTT has saved recordings on this computer, by any mod.

    Raises `FormatError`, listing where it looked, if there are none.
    """
    places = _data_folders()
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
        warnings.warn(message, DataWarning, stacklevel=4)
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
