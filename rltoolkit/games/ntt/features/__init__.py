"""NTT's observation: the world as seen from the player. `kernel.observe` computes it.

x is east and y is south, as in the game. Distances are in units of 100 px and speeds in pixels a
30 Hz tick, so recordings at any frame rate agree.
"""

from __future__ import annotations

from dataclasses import replace

from rltoolkit.game import Features
from rltoolkit.games.ntt import constants
from rltoolkit.spec import Group, Head

NAMES = ("weapon", "back_weapon", "race", "area")
KINDS = ("kind", "back_kind")
_PLACE = ("present", "dx", "dy", "distance", "toward_x", "toward_y")
_FLIP = {"dx": "-dx", "toward_x": "-toward_x"}


def _things(name: str, slots: int) -> Group:
    return Group(name, (*_PLACE, "type"), slots, ("type",), {**_FLIP, "type": "type"})


_PLAYER = Group(
    "player",
    ("health", "health_share", *constants.AMMO[1:], *NAMES),
    categories=NAMES,
    mirror={name: name for name in NAMES},
)
_WALLS = Group(
    "walls", ("known", "east", "north", "west", "south"), mirror={"east": "west", "west": "east"}
)
_ENEMIES = Group(
    "enemies",
    (*_PLACE, "hspeed", "vspeed", "health_share", "type"),
    slots=8,
    categories=("type",),
    mirror={**_FLIP, "hspeed": "-hspeed", "type": "type"},
)
_PROJECTILES = Group(
    "projectiles",
    (*_PLACE, "hspeed", "vspeed", "miss_x", "miss_y", "closing", "damage", "coarse"),
    slots=6,
    mirror={**_FLIP, "hspeed": "-hspeed", "miss_x": "-miss_x"},
)
# These repeat the player's last input: a policy given them learns to carry on, not to play.
_ECHO = Group(
    "echo",
    ("hspeed", "vspeed", "gun_x", "gun_y", "reload", "can_shoot", "roll"),
    mirror={"hspeed": "-hspeed", "gun_x": "-gun_x"},
    default=False,
)


def _way(name: str) -> Group:
    columns = ("known", "toward_x", "toward_y", "length", "straight")
    return Group(name, columns, mirror={"toward_x": "-toward_x"})


VERSION = 3
#: By version. Only stored policies and datasets ask for the earlier ones.
GROUPS: dict[int, tuple[Group, ...]] = {
    1: (_PLAYER, _WALLS, _ENEMIES, _PROJECTILES, _things("items", 3), _ECHO),
    2: (
        *(_PLAYER, _WALLS, replace(_ENEMIES, columns=(*_ENEMIES.columns, "behind_wall"))),
        *(_PROJECTILES, _things("items", 2)),
        *(_things(name, 1) for name in ("portal", "health", "ammo", "weapons", "rads")),
        Group(
            "weapon",
            (*KINDS, "automatic", "back_automatic", "rounds", "back_rounds", "can_pick"),
            categories=KINDS,
            mirror={name: name for name in KINDS},
        ),
        Group("target", (*_PLACE, "hspeed", "vspeed"), mirror={**_FLIP, "hspeed": "-hspeed"}),
        Group("level", ("enemies_left", "cleared")),
        _way("way"),
        _ECHO,
    ),
}
GROUPS[3] = (
    *GROUPS[2][:-1],
    *(
        _way("chest_way"),
        _way("weapon_way"),
        _things("chests", 1),
        _things("blockers", 1),
        _things("upgrades", 1),
        _ECHO,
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
WIDTHS = {version: sum(group.width for group in groups) for version, groups in GROUPS.items()}

_TRACKS = "rltoolkit.games.ntt.features.tracks"
FEATURES = Features(
    GROUPS[1],
    HEADS,
    f"{_TRACKS}:tracks_1",
    later=(
        Features(GROUPS[2], HEADS, f"{_TRACKS}:tracks_2", 2),
        Features(GROUPS[VERSION], HEADS, f"{_TRACKS}:tracks", VERSION),
    ),
)
