"""NTT's objects and constants, and its functions that need no game. From NTT's documentation."""

import math

from rltoolkit.games.ntt.sim.things import MACHINEGUN, SHOTGUN, SPECIES, WEAPONS
from tests.games.ntt.mod.gml import Instance, Object, number, string

SLOTS = 4
VIEW = (320, 240)
CURSOR_DISTANCE = 70
#: The game's ids after hours of play: too large for a float32.
FIRST_ID = 5 * 2**24
#: Each shooter's object and team. Only EnemyBullet1 is one that the original recorder saw.
SHOTS = {
    "": ("Bullet1", 2),
    "Bandit": ("EnemyBullet1", 1),
    "Scorpion": ("IDPDBullet", 3),
    "ScrapBoss": ("EnemyBullet1", 1),
}

_CHILDREN = {
    None: "Player GameCont GenCont LevCont Menu MenuGen PlayerSit Wall Floor enemy projectile "
    "Pickup chestprop RadChest Portal KeyCont InvisiWall mutbutton becomenemy SitDown CrownPickup "
    "BecomeScrapBoss RadMaggotChest NothingInactive BecomeNothing IceFlower CarVenusFixed",
    "mutbutton": "SkillIcon CrownIcon EGSkillIcon CustomButton",
    "becomenemy": "RavenFly",
    "Floor": "FloorExplo",
    "enemy": " ".join([*SPECIES, "Van"]),
    "projectile": "CustomProjectile " + " ".join(name for name, _ in SHOTS.values()),
    "Pickup": "AmmoPickup HPPickup WepPickup Rad BigRad",
    "chestprop": "AmmoChest WeaponChest",
}
OBJECTS = {}
for _parent, _names in _CHILDREN.items():
    for _name in _names.split():
        _number = SPECIES[_name].object_number if _name in SPECIES else 100 + len(OBJECTS)
        OBJECTS[_name] = Object(_name, _number, OBJECTS.get(_parent))

CONSTANTS = {
    "undefined": None,
    "maxp": float(SLOTS),
    "game_version": 100022.0,
    "game_width": float(VIEW[0]),
    "game_height": float(VIEW[1]),
    "current_time": 52310.5,
    "wep_shotgun": float(SHOTGUN),
    "wep_machinegun": float(MACHINEGUN),
    "crwn_haste": 4.0,
    "c_aqua": 16776960.0,
    "c_red": 255.0,
    "c_white": 16777215.0,
    "fa_left": 0.0,
    "fa_top": 0.0,
}

#: A mod's own weapon is this one in all but its name.
_MODDED = WEAPONS[MACHINEGUN]


def _real(text):
    """In the classic dialect, text that is no number is 0."""
    try:
        return float(text)
    except ValueError:
        return 0.0


def _weapon(weapon):
    return WEAPONS.get(weapon, _MODDED) if isinstance(weapon, float) else _MODDED


PURE_FUNCTIONS = {
    "abs": lambda value: abs(number(value)),
    "array_create": lambda size, value=0.0: [value] * int(size),
    "array_length": len,
    "array_push": list.append,
    "chr": lambda code: chr(int(code)),
    "ds_map_create": dict,
    "ds_map_find_value": dict.get,
    "ds_map_set": dict.__setitem__,
    "floor": lambda value: math.floor(number(value)),
    "frac": lambda value: math.modf(number(value))[0],
    "get_timer_nonsync": lambda: 52_310_807,
    "instance_is": lambda instance, kind: instance.variables["object_index"].is_a(kind),
    "int64": lambda reference: reference.number,
    "is_nan": lambda value: math.isnan(number(value)),
    "is_object": lambda value: isinstance(value, dict),
    "is_real": lambda value: isinstance(value, float),
    "is_string": lambda value: isinstance(value, str),
    "is_undefined": lambda value: value is None,
    "lengthdir_x": lambda length, degrees: length * math.cos(math.radians(degrees)),
    "lengthdir_y": lambda length, degrees: -length * math.sin(math.radians(degrees)),
    "lq_get": dict.get,
    "max": max,
    "min": min,
    "object_get_name": lambda kind: kind.name,
    "point_direction": lambda x, y, u, v: math.degrees(math.atan2(y - v, u - x)) % 360,
    "race_get_id": lambda race: 1,
    "real": _real,
    "round": lambda value: round(value, 0) + 0.0,
    "sign": lambda value: (value > 0) - (value < 0),
    "string": string,
    "string_char_at": lambda text, position: text[int(position) - 1],
    "string_format": lambda value, width, places: f"{number(value):{width:.0f}.{places:.0f}f}",
    "string_lpad": lambda text, padding, width: text.rjust(int(width), padding),
    "string_replace": lambda text, old, new: text.replace(old, new, 1),
    "string_replace_all": str.replace,
    "string_split": str.split,
    "variable_instance_get": lambda instance, name: instance.variables.get(name),
    "variable_instance_set": lambda instance, name, value: instance.variables.update({name: value}),
    "weapon_is_melee": lambda weapon: _weapon(weapon).ammo_kind == 0,
    "weapon_get_area": lambda weapon: _weapon(weapon).tier,
    "weapon_get_auto": lambda weapon: _weapon(weapon).automatic,
    "weapon_get_cost": lambda weapon: 1,
    "weapon_get_rads": lambda weapon: 0,
    "weapon_get_type": lambda weapon: _weapon(weapon).ammo_kind,
}


def instance(name, identity=0, **variables):
    """An instance of the object ``name``, with Python's numbers as GML's."""
    values = {"hspeed": 0, "vspeed": 0, **variables}
    values["speed"] = math.hypot(values["hspeed"], values["vspeed"])
    return Instance(OBJECTS[name], FIRST_ID + identity, **as_gml(values))


def as_gml(values):
    return {k: float(v) if isinstance(v, int | float) else v for k, v in values.items()}


def motion(thing):
    return {name: getattr(thing, name) for name in ("x", "y", "hspeed", "vspeed")}
