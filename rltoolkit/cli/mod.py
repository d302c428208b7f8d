"""``rltoolkit install-mod``."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "install-mod",
        help="copy our mods into Nuclear Throne Together",
        description="Copy the recorder, the bridge and the probe into the game's mods folder.",
    )
    parser.add_argument(
        "folder",
        nargs="?",
        metavar="FOLDER",
        help="the folder that holds the game (default: the one that Steam installed)",
    )
    parser.add_argument(
        "--replace",
        action="store_true",
        help="replace a different file of the same name, keeping it as a backup",
    )
    parser.set_defaults(handler=_install)


def _install(arguments: argparse.Namespace) -> None:
    from rltoolkit.games.ntt.install import install_all

    for installed in install_all(arguments.folder, arguments.replace):
        if installed.backup:
            print(f"Kept the file that was there as {installed.backup}")
        print(f"{'Installed' if installed.written else 'Already installed:'} {installed.path}")
    print("In the game, press T and type: /loadmod nt_recorder")
    print("To let a policy play, type /loadmod nt_bridge instead.")
