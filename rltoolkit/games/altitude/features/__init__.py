"""What a pilot sees and does: the names of Altitude's features and heads.

Other things are given in the plane's frame: ``ahead`` is along its nose and ``left`` is 90
degrees counter-clockwise from it, both in half screen widths (640 pixels). A bearing or heading
is the cosine and sine of an angle from the nose. Velocities are in tens of pixels a tick.
"""

from collections.abc import Iterable

from rltoolkit.game import Features
from rltoolkit.spec import Group, Head

#: The columns of the matrix of objects from which features are computed; NaN is absent.
OBJECT_COLUMNS = (
    *("uid", "type", "owner", "team", "x", "y", "angle"),
    *("health", "energy", "throttle", "powerup", "stalled"),
)
#: The `GameObject` field behind each of them, and how many of its wire units make one of ours.
OBJECT_FIELDS = {
    **{"uid": 1, "type": 1, "owner": 1, "team": 1, "position_x": 2, "position_y": 2, "angle": 10},
    **{"health": 1, "ammo": 1, "throttle": 1, "powerup": 1, "stalled": 1},
}
RAYS = 16

_PLACE = ("present", "ahead", "left", "distance", "bearing_cos", "bearing_sin")
_MOVING = (*_PLACE, "velocity_ahead", "velocity_left")
_OTHER_PLANE = (*_MOVING, "type", "heading_cos", "heading_sin", "has_ball")


def _things(name: str, slots: int, columns: tuple[str, ...]) -> Group:
    sided = [column for column in columns if column.endswith(("left", "_sin"))]
    categories = ("type",) if "type" in columns else ()
    return Group(name, columns, slots, categories, _mirror(sided, categories))


def _mirror(negated: Iterable[str], categories: Iterable[str]) -> dict[str, str]:
    return {**{name: f"-{name}" for name in negated}, **{name: name for name in categories}}


GROUPS = (
    Group(
        "plane",
        (
            *("type", "powerup", "has_ball", "health", "energy", "throttle", "stalled", "speed"),
            *("heading_cos", "heading_sin", "x", "y"),
            *("centre_ahead", "centre_left", "attack_ahead", "attack_left"),
        ),
        categories=("type", "powerup"),
        mirror=_mirror(("heading_cos", "x", "centre_left", "attack_left"), ("type", "powerup")),
    ),
    Group(
        "echo",
        ("turn_rate", "throttle_change", "energy_change"),
        mirror={"turn_rate": "-turn_rate"},
        # With it clones fly no better, beyond the spread of seeds, and `audit` finds a copycat.
        default=False,
    ),
    Group(
        "walls",
        tuple(f"ray_{ray}" for ray in range(RAYS)),
        mirror={f"ray_{ray}": f"ray_{RAYS - ray}" for ray in range(1, RAYS) if 2 * ray != RAYS},
    ),
    _things("allies", 3, _OTHER_PLANE),
    _things("enemies", 4, _OTHER_PLANE),
    _things("shots", 4, (*_MOVING, "type")),
    _things("ball", 1, (*_MOVING, "with_ally", "with_enemy")),
    _things("enemy_goal", 1, _PLACE),
    _things("own_goal", 1, _PLACE),
)

HEADS = (
    Head("turn", 3, labels=("none", "left", "right"), mirror=(0, 2, 1)),
    Head("throttle", 3, labels=("none", "up", "down"), mirror=(0, 1, 2)),
    Head("primary", 2, mirror=(0, 1)),
    Head("secondary", 2, mirror=(0, 1)),
    Head("powerup", 2, mirror=(0, 1), press=True),
)

FEATURES = Features(GROUPS, HEADS, tracks="rltoolkit.games.altitude.features.tracks:tracks")
