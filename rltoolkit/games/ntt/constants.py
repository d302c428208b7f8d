"""What is known of Nuclear Throne Together and of the original recorder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

#: Speeds and timers are per tick of this rate, whatever the frame rate.
NATIVE_FPS = 30

#: The newest version of the format that our own recorder writes, and the header that names it.
FORMAT_NAME, FORMAT_VERSION = "rltoolkit-ntt", 3

#: The original recorder divides a projectile's position, speed, damage and age by these.
POSITION_SCALE, SPEED_SCALE, DAMAGE_SCALE, LIFETIME_SCALE = 10080, 10, 10, 60
#: It logs this many enemies, and as many projectiles.
MOST_LOGGED = 20
#: Wall rays reach this far, in steps of this many pixels.
RAY_RANGE, RAY_STEP = 300, 8
#: Dialect D gives a portal's distance up to this many pixels.
PORTAL_RANGE = 300
#: The only shots that it logs: ``EnemyBullet1`` and its descendants.
LOGGED_SHOTS = (
    *("EnemyBullet1", "EnemyBullet2", "GuardianBullet", "BigGuardianBullet"),
    *("FrogQueenBall", "LastBall", "Throne2Ball", "ThroneBeam"),
)

WALLS = ("wall_east", "wall_north", "wall_west", "wall_south")
WEAPON_KINDS = ("melee", "bullets", "shells", "bolts", "explosives", "energy")
AMMO = tuple(f"ammo_{kind}" for kind in WEAPON_KINDS)
#: For each of the game's own weapons, by number: its kind, and whether it is automatic. A letter
#: stands for a kind, and is a capital if so.
WEAPON_FACTS = [
    ("mbsxge".index(letter.lower()), letter.isupper())
    for letter in "mbBmBsxgsBSXxmggBbXeEsSsesbmEGxxBsEeeGsbmBsxgemgEBGGgegEbeeessxx"
    "EBxmeBEBggmssSgggbgBGGBembBsmsxgEeEsxmgbXXbGbgBexxsmBBsgbmgXgemb"
]
BUTTONS = ("fire", "spec", "swap", "pick")

MOVES = ("E", "NE", "N", "NW", "W", "SW", "S", "SE", "none")
NO_MOVE = 8
#: Each move's (right, down) keys.
MOVE_KEYS = np.array(
    [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (0, 0)], dtype=np.int64
)
#: The move for ``[right + 1, down + 1]``.
MOVE_OF_KEYS = np.array([[3, 4, 5], [2, 8, 6], [1, 0, 7]], dtype=np.int64)
AIM_BINS = 24

AREAS = {
    0: "campfire",
    1: "desert",
    2: "sewers",
    3: "scrapyard",
    4: "caves",
    5: "frozen city",
    6: "labs",
    7: "palace",
    100: "vault",
    101: "oasis",
    102: "pizza sewers",
    103: "mansion",
    104: "cursed caves",
    105: "jungle",
    106: "HQ",
    107: "crib",
}
RACES = dict(
    enumerate(
        [
            "random",
            "fish",
            "crystal",
            "eyes",
            "melting",
            "plant",
            "venuz",
            "steroids",
            "robot",
            "chicken",
            "rebel",
            "horror",
            "rogue",
            "bigdog",
            "skeleton",
            "frog",
        ]
    )
)
MUTATIONS = (
    *("none", "rhino skin", "extra feet", "plutonium hunger", "rabbit paw", "throne butt"),
    *("lucky shot", "bloodlust", "gamma guts", "second stomach", "back muscle", "scarier face"),
    *("euphoria", "long arms", "boiling veins", "shotgun shoulders", "recycle gland"),
    *("laser brain", "last wish", "eagle eyes", "impact wrists", "bolt marrow", "stress"),
    *("trigger fingers", "sharp teeth", "patience", "hammerhead", "strong spirit", "open mind"),
    "heavy heart",
)
CROWNS = (
    *("random", "none", "death", "life", "haste", "guns", "hatred", "blood", "destiny", "love"),
    *("luck", "curses", "risk", "protection"),
)


def option_name(kind: str, value: object) -> str:
    """Such as ``"mutation rhino skin"``, from a kind of choice and a number or a mod's name."""
    names = dict(enumerate({"mutation": MUTATIONS, "crown": CROWNS}.get(kind, ())))
    return f"{kind} {names.get(value, value) if isinstance(value, int) else value}"


class Input(NamedTuple):
    """``move`` is 0 east to 7 counter-clockwise, or 8 for none; ``aim`` is degrees, 90 up."""

    move: int = NO_MOVE
    aim: float = 0.0
    fire: bool = False
    spec: bool = False
    swap: bool = False
    pick: bool = False


@dataclass(frozen=True)
class Rewards:
    """Reward weights. The defaults are the original converter's.

    Attributes:
        kill, level, death: for each kill, new level and death.
        heal: for a heal that leaves the player under half health.
        damage: for each point of health lost.
        row: for each recorded row of play, so twice as much a second at 60 fps.
    """

    kill: float = 5.0
    level: float = 10.0
    heal: float = 2.0
    damage: float = -1.0
    death: float = -15.0
    row: float = 0.01


def earned(
    weights: Rewards, *, kills: Any, damage: Any, healed: Any, levels: Any, health_share: Any
) -> Any:
    """The reward for what followed from a row, or from arrays of them, but for a death.

    ``health_share`` is the next row's, after any healing.
    """
    heal = weights.heal * healed * (health_share < 0.5)
    return weights.kill * kills + weights.damage * damage + heal + weights.level * levels


# A player's own keys score over 0.9 under any physics that was tried, and another's about 0.4.
_LEAST_MOVE_SCORE, _FEWEST_SCORED_ROWS = 0.75, 60


def keys_are_another_players(meta: Mapping[str, Any]) -> bool:
    """In co-op, the original recorder may log one player's state with another's keys."""
    move = meta.get("inferred", {}).get("move", {})
    scored = move.get("score") is not None and move["rows"] >= _FEWEST_SCORED_ROWS
    return bool(scored and move["score"] < _LEAST_MOVE_SCORE)
