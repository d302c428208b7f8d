"""NTT's observation: the world as seen from the player. `kernel.observe` computes it.

x is east and y is south, as in the game. Distances are in units of 100 px and speeds in pixels a
30 Hz tick, so recordings at any frame rate agree.
"""

from __future__ import annotations

from rltoolkit.game import Features
from rltoolkit.games.ntt import constants
from rltoolkit.spec import Group, Head

NAMES = ("weapon", "back_weapon", "race", "area")
_PLACE = ("present", "dx", "dy", "distance", "toward_x", "toward_y")
_FLIP = {"dx": "-dx", "toward_x": "-toward_x"}

GROUPS = (
    Group(
        "player",
        ("health", "health_share", *constants.AMMO[1:], *NAMES),
        categories=NAMES,
        mirror={name: name for name in NAMES},
    ),
    Group(
        "walls",
        ("known", "east", "north", "west", "south"),
        mirror={"east": "west", "west": "east"},
    ),
    Group(
        "enemies",
        (*_PLACE, "hspeed", "vspeed", "health_share", "type"),
        slots=8,
        categories=("type",),
        mirror={**_FLIP, "hspeed": "-hspeed", "type": "type"},
    ),
    Group(
        "projectiles",
        (*_PLACE, "hspeed", "vspeed", "miss_x", "miss_y", "closing", "damage", "coarse"),
        slots=6,
        mirror={**_FLIP, "hspeed": "-hspeed", "miss_x": "-miss_x"},
    ),
    Group(
        "items", (*_PLACE, "type"), slots=3, categories=("type",), mirror={**_FLIP, "type": "type"}
    ),
    # These repeat the player's last input: a policy given them learns to carry on, not to play.
    Group(
        "echo",
        ("hspeed", "vspeed", "gun_x", "gun_y", "reload", "can_shoot", "roll"),
        mirror={"hspeed": "-hspeed", "gun_x": "-gun_x"},
        default=False,
    ),
)
HEADS = (
    Head("move", len(constants.MOVES), labels=constants.MOVES, mirror=(4, 3, 2, 1, 0, 7, 6, 5, 8)),
    Head("aim", constants.AIM_BINS, "circular"),
    *(
        Head(name, 2, labels=("no", "yes"), press=name in ("swap", "pick"))
        for name in constants.BUTTONS
    ),
)
WIDTH = sum(group.width for group in GROUPS)

FEATURES = Features(GROUPS, HEADS, "rltoolkit.games.ntt.features.tracks:tracks")
